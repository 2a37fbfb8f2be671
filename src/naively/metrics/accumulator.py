"""Accumulating metrics over labelled rows, a batch at a time and in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from naively.arrays import Floats, Ids
from naively.curves import Curve, log_odds, rare_class
from naively.deciding.rule import Rule
from naively.display.formatting import short
from naively.errors import Message, NaivelyError
from naively.familiarity.unseen import watched
from naively.intervals import interval
from naively.metrics.positive import by_decile, by_threshold
from naively.metrics.ranking import RankingSample
from naively.metrics.results import ClassMetrics, CoveragePoint, Metrics, Mistake, ReliabilityBin
from naively.model import Model, positive_class
from naively.options import Label
from naively.schema import canonical
from naively.schema.labels import labelled
from naively.scorer import Posterior
from naively.sources import Batch, Source
from naively.tally.classes import Classes
from naively.training.passes import warn_of_unlabelled
from naively.tuning.leave_one_out import log_losses

_BINS = 10
_THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
_MISTAKES = 20
# The points in each class's curve, for the report.
_CURVE_POINTS = 150


def measure(model: Model, source: Source, threads: int = 1, positive: object = None) -> Metrics:
    """The metrics of a model on labelled rows."""
    sums, unlabelled = MetricsAccumulator(model.classes, positive), 0
    for rows in watched(model, model.read(source.batches())):
        data = labelled(rows)
        unlabelled += data.unlabelled
        if data.rows.size:
            posterior, truth = model.posterior(data.rows, threads), sums.numbers(data.values)
            weights = data.weights_or_ones
            sums.add(data.rows.batch, model.classes, posterior, truth[data.labels], weights)
    if not sums.total:
        cause = f"{source.name} has no row to test on."
        raise NaivelyError(cause, "Give rows that have a label, and a weight above 0.")
    warn_of_unlabelled(source.name, unlabelled)
    return sums.metrics("Test", rare_class(model.tally.weights))


def reliability_sums(probability: Floats, weights: Floats, right: Floats) -> Floats:
    """By bin of probability, the weighted sums of rows, probabilities and right answers."""
    bins = np.minimum(probability * _BINS, _BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, x, _BINS) for x in (weights, weights * probability, right)])


def reliability_bins(sums: Floats) -> tuple[ReliabilityBin, ...]:
    return tuple(
        ReliabilityBin(at / _BINS, (at + 1) / _BINS, rows, claimed / rows, right / rows)
        for at, (rows, claimed, right) in enumerate(sums.T.tolist())
        if rows
    )


class MetricsAccumulator:
    """Running sums over scored rows. Each model that scores them may lack some of the classes."""

    def __init__(self, classes: Classes, positive: object = None) -> None:
        self._classes, self._positive = classes, positive_class(positive, classes)
        # Labels that no model knows are numbered after the classes.
        self._labels = list(classes)
        self._numbers = {text: number for number, text in enumerate(classes.texts)}
        self.total = self._squares = self._loss = self._unseen = 0.0
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._bins = np.zeros((3, _BINS))
        self._answered = np.zeros((len(_THRESHOLDS), 2))
        self._ranking = RankingSample(len(classes))
        self._mistakes: list[tuple[float, Mistake]] = []

    def numbers(self, labels: Sequence[Label]) -> Ids:
        """Each label's class number. A label that is new gets the next number."""
        for label in labels:
            if self._numbers.setdefault(canonical(label), len(self._labels)) == len(self._labels):
                self._labels.append(label)
        return np.array([self._numbers[canonical(label)] for label in labels], np.int32)

    def add(
        self, batch: Batch, classes: Classes, posterior: Posterior, truth: Ids, weights: Floats
    ) -> None:
        """Add the posterior of a model with `classes`. `truth` is as `numbers` gives it."""
        self._unseen += weights[~np.isin(truth, self._classes.find(classes))].sum()
        posterior = self.widened(posterior, classes)
        right = weights * (posterior.winners == truth)
        probability = np.exp(posterior.log[np.arange(batch.size), posterior.winners])
        self.total += weights.sum()
        self._squares += float(weights @ weights)
        self._loss += float(weights @ log_losses(posterior, truth))

        pairs, places = np.unique(posterior.winners << 32 | truth, return_inverse=True)
        for pair, rows in zip(pairs.tolist(), np.bincount(places, weights).tolist(), strict=True):
            self._confusion[pair & 0xFFFFFFFF, pair >> 32] += rows
        self._bins += reliability_sums(probability, weights, right)
        for sums, threshold in zip(self._answered, _THRESHOLDS, strict=True):
            answered = Rule(threshold).answers(posterior, probability)
            sums += weights @ answered, right @ answered
        self._ranking.add(log_odds(posterior.log), truth, weights)
        self._keep_mistakes(batch, posterior, truth, probability)

    def widened(self, posterior: Posterior, classes: Classes) -> Posterior:
        """A posterior over `classes`, extended to all classes with probability 0 for the rest."""
        if classes == self._classes:
            return posterior
        columns = self._classes.find(classes).astype(np.int64)
        log = np.full((len(posterior.log), len(self._classes)), -np.inf)
        log[:, columns] = posterior.log
        return Posterior(log, columns[posterior.winners], posterior.known, posterior.impossible)

    def metrics(self, method: str, rare: int | None = None) -> Metrics:
        """`rare` is the number of the class that was rare in training, if one was."""
        curves = dict(self._ranking.curves())
        labels, total, classes = self._labels, float(self.total), self._by_class(curves)
        positive = self._class_of_interest(curves, rare)
        curve = None if positive is None else curves[positive]
        confusion: dict[Label, dict[Label, float]] = {}
        for (actual, predicted), rows in sorted(self._confusion.items()):
            confusion.setdefault(labels[actual], {})[labels[predicted]] = rows
        sizes, claimed, right = self._bins
        accuracy = float(right.sum() / sizes.sum())
        majority = max(classes, key=lambda each: each.support)
        effective_rows = total**2 / self._squares
        aucs = [each.auc for each in classes if each.auc is not None]
        return Metrics(
            method=method,
            rows=total,
            accuracy=accuracy,
            interval=interval(accuracy, effective_rows),
            baseline=majority.support / total,
            majority=majority.label,
            log_loss=float(self._loss / total),
            macro_f1=float(np.mean([each.f1 for each in classes])),
            auc=float(np.mean(aucs)) if aucs else None,
            ece=float(np.abs(claimed - right).sum() / total),
            unseen=float(self._unseen),
            classes=classes,
            confusion=confusion,
            reliability=reliability_bins(self._bins),
            coverage=tuple(
                CoveragePoint(least, min(size / total, 1), correct / size)
                for least, (size, correct) in zip(_THRESHOLDS, self._answered.tolist(), strict=True)
                if size
            ),
            mistakes=tuple(mistake for _, mistake in self._mistakes),
            positive=None if positive is None else labels[positive],
            average_precision=curve.average_precision() if curve else None,
            thresholds=by_threshold(curve) if curve else (),
            lift=by_decile(curve) if curve else (),
            _effective_rows=effective_rows,
            _curves={labels[n]: each.thinned(_CURVE_POINTS) for n, each in curves.items()},
        )

    def _class_of_interest(self, curves: dict[int, Curve], rare: int | None) -> int | None:
        """The class that the user named, or else one that is rare in training or in these rows."""
        if self._positive is not None and self._positive not in curves:
            cause = "No tested row is of class {}, so there is nothing to find."
            fix = Message("Test on rows that include it, or leave out {positive}.")
            raise NaivelyError(Message(cause, short(self._labels[self._positive])), fix)
        here = rare_class(np.array([curve.positives for curve in curves.values()] or [0]))
        candidates = self._positive, rare, None if here is None else list(curves)[here]
        return next((number for number in candidates if number in curves), None)

    def _by_class(self, curves: dict[int, Curve]) -> tuple[ClassMetrics, ...]:
        """The metrics of each class that has rows, or was predicted."""
        sums = np.zeros((len(self._labels), 2))
        for (actual, predicted), rows in self._confusion.items():
            sums[actual, 0] += rows
            sums[predicted, 1] += rows
        aucs = {number: curve.auc() for number, curve in curves.items()}
        metrics = []
        for number, (support, answers) in enumerate(sums.tolist()):
            if support or answers:
                right = self._confusion[number, number]
                precision = right / answers if answers else None
                recall = right / support if support else None
                f1 = 2 * right / (support + answers)
                label, auc = self._labels[number], aucs.get(number)
                metrics.append(ClassMetrics(label, support, precision, recall, f1, auc))
        return tuple(metrics)

    def _keep_mistakes(
        self, batch: Batch, posterior: Posterior, truth: Ids, probability: Floats
    ) -> None:
        wrong, margins = np.flatnonzero(posterior.winners != truth), posterior.margins()
        if len(self._mistakes) == _MISTAKES:
            wrong = wrong[margins[wrong] > self._mistakes[-1][0]]
        for row in wrong[np.argsort(-margins[wrong], kind="stable")[:_MISTAKES]].tolist():
            label, predicted = self._labels[truth[row]], self._labels[posterior.winners[row]]
            place, confidence = batch.place(row), float(probability[row])
            mistake = Mistake(place, label, predicted, confidence, batch.take([row]))
            self._mistakes.append((margins[row], mistake))
        self._mistakes = sorted(self._mistakes, key=lambda kept: -kept[0])[:_MISTAKES]

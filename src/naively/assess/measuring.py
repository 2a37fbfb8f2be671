"""Testing a model on labelled rows, a batch at a time and in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from naively.answer.display import Block, Printable, Table, amount, counted, short
from naively.answer.rule import Rule
from naively.assess.metrics import (
    ClassMetrics,
    CoveragePoint,
    LabelMetrics,
    Metrics,
    Mistake,
    ReliabilityBin,
    by_decile,
    by_threshold,
    precision_recall_f1,
)
from naively.base.arrays import Floats, Ids, sums_by
from naively.base.errors import Message, NaivelyError, Option
from naively.base.options import Label
from naively.base.statistics import Curve, interval, log_odds, rare_class
from naively.io.batch import Batch, Source
from naively.model.familiarity import watched
from naively.model.feature import Classes
from naively.model.model import Model, positive_class
from naively.model.target import Posterior, choose, target_of
from naively.schema import Rows, Schema, canonical
from naively.schema.labels import labelled
from naively.schema.multilabel import Multilabelled, multilabelled
from naively.training.data import warn_of_unlabelled
from naively.training.held_out import log_losses

_MAX_SCORES = 2**22

_BINS = 10
_THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
_MISTAKES = 20
# The points in each class's curve, for the report.
_CURVE_POINTS = 150

_RANKS, _LISTED = (1, 5), 40
# Nearly all pairs of a row and a label are below this, and would drown the others' calibration.
_LEAST_CALIBRATED = 0.1


class RankingSample:
    """Keeps rows' scores. Whenever they outgrow the bound, the largest classes lose a random half.

    So a rare class stays whole. The rows that are kept weigh as much as all of their class did.
    """

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._random = np.random.default_rng(0)
        # By true class, with one more for all unknown labels: the share kept, and the total weight.
        self._shares, self._totals = np.ones(classes + 1), np.zeros(classes + 1)
        self._size = 0
        # Each part holds rows of: a random number, the true class, the weight, the scores.
        self._parts: list[Floats] = []

    def add(self, scores: Floats, truth: Ids, weights: Floats) -> None:
        truth = truth.clip(0, self._classes)
        self._totals += sums_by(truth, weights, len(self._totals))
        draws = self._random.random(len(truth))
        self._parts.append(self._kept(np.column_stack([draws, truth, weights, scores])))
        self._size += self._parts[-1].size
        while self._size > _MAX_SCORES:
            rows = np.concatenate(self._parts)
            sizes = np.bincount(rows[:, 1].astype(np.intp), minlength=len(self._shares))
            self._shares[sizes > sizes.max() / 2] /= 2
            self._parts = [self._kept(rows)]
            self._size = self._parts[0].size

    def curves(self) -> Iterator[tuple[int, Curve]]:
        """The number and the curve of each class that has rows."""
        _, classes, weights, *scores = np.concatenate(self._parts).T
        truth = classes.astype(np.intp)
        kept = sums_by(truth, weights, len(self._totals))
        weights = weights * np.where(self._shares < 1, self._totals / kept.clip(1e-300), 1)[truth]
        for number in np.flatnonzero(kept[:-1]).tolist():
            yield number, Curve.of(scores[number], truth == number, weights)

    def _kept(self, rows: Floats) -> Floats:
        kept: Floats = rows[rows[:, 0] < self._shares[rows[:, 1].astype(np.intp)]]
        return kept


def metrics_of(
    model: Model, source: Source, threads: int = 1, positive: object = None
) -> Metrics | MultilabelMetrics:
    """The metrics of a model on labelled rows."""
    sums = accumulator(model.schema, model.classes, positive)
    batches = watched(model, model.read(source.batches()))
    unlabelled = sum(sums.test(model, rows, threads) for rows in batches)
    if not sums.total:
        cause = f"{source.name} has no row to test on."
        raise NaivelyError(cause, "Give rows that have a label, and a weight above 0.")
    warn_of_unlabelled(source.name, unlabelled)
    return sums.metrics("Test", rare_class(model.tally.weights))


def accumulator(
    schema: Schema, classes: Classes, positive: object
) -> MetricsAccumulator | MultilabelAccumulator:
    if positive is not None:
        fix = "Leave it out: every label is listed."
        target_of(schema).require_one_label(Option("positive"), fix)
    return MultilabelAccumulator() if schema.multilabel else MetricsAccumulator(classes, positive)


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

    def test(self, model: Model, rows: Rows, threads: int) -> int:
        """Score and add the rows, and say how many had no label."""
        data = labelled(rows)
        for label in data.values:
            if self._numbers.setdefault(canonical(label), len(self._labels)) == len(self._labels):
                self._labels.append(label)
        if data.rows.size:
            numbers = np.array([self._numbers[canonical(each)] for each in data.values], np.int32)
            self._add(model, data.rows, numbers[data.labels], data.weights_or_ones, threads)
        return data.unlabelled

    def _add(self, model: Model, rows: Rows, truth: Ids, weights: Floats, threads: int) -> None:
        batch, classes = rows.batch, model.classes
        self._unseen += weights[~np.isin(truth, self._classes.find(classes))].sum()
        posterior = self._widened(model.posterior(rows, threads), classes)
        right = weights * (posterior.winners == truth)
        probability = np.exp(posterior.log[np.arange(batch.size), posterior.winners])
        self.total += weights.sum()
        self._squares += float(weights @ weights)
        self._loss += float(weights @ log_losses(posterior, truth))

        pairs, places = np.unique(posterior.winners << 32 | truth, return_inverse=True)
        for pair, size in zip(pairs.tolist(), np.bincount(places, weights).tolist(), strict=True):
            self._confusion[pair & 0xFFFFFFFF, pair >> 32] += size
        self._bins += reliability_sums(probability, weights, right)
        for sums, threshold in zip(self._answered, _THRESHOLDS, strict=True):
            answered = Rule(threshold).answers(posterior, probability)
            sums += weights @ answered, right @ answered
        self._ranking.add(log_odds(posterior.log), truth, weights)
        self._keep_mistakes(batch, posterior, truth, probability)

    def _widened(self, posterior: Posterior, classes: Classes) -> Posterior:
        """A posterior over `classes`, extended to all classes with probability 0 for the rest."""
        if classes == self._classes:
            return posterior
        columns = self._classes.find(classes).astype(np.int64)
        log = self._classes.spread(posterior.log, classes, -np.inf)
        return posterior._replace(log=log, winners=columns[posterior.winners])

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
        aucs, right = {number: curve.auc() for number, curve in curves.items()}, self._confusion
        return tuple(
            ClassMetrics(label, n, *precision_recall_f1(n, given, right[at, at]), aucs.get(at))
            for at, (label, (n, given)) in enumerate(zip(self._labels, sums.tolist(), strict=True))
            if n or given
        )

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


@dataclass(frozen=True, kw_only=True, repr=False)
class MultilabelMetrics(Printable):
    """What `test` and `evaluate` return for several labels a row. Rows count by their weights.

    Attributes:
        micro_f1, precision, recall: Over all the labels given and all those wanted.
        macro_f1: The mean F1 of the labels that some row has or is given.
        precision_at_1, precision_at_5: The share of a row's 1 or 5 likeliest labels that it has.
        accuracy: The share of rows that get exactly their labels.
        ece, reliability: The calibration error and its bins, for probabilities from 0.1.
        unseen: How often a row has a label that was not in training. These count as missed.
        labels: Each one's `label`, `support`, `precision`, `recall` and `f1`, the commonest first.
    """

    method: str
    rows: float
    micro_f1: float
    precision: float
    recall: float
    macro_f1: float
    precision_at_1: float
    precision_at_5: float
    accuracy: float
    ece: float
    unseen: float
    labels: tuple[LabelMetrics, ...]
    reliability: tuple[ReliabilityBin, ...]

    def _blocks(self) -> Iterator[Block]:
        yield (
            f"{self.method} on {counted(self.rows, 'row')}.\n"
            f"Micro F1 {self.micro_f1:.2%} (precision {self.precision:.2%}, recall "
            f"{self.recall:.2%}), macro F1 {self.macro_f1:.2%}.\n"
            f"Precision at 1 {self.precision_at_1:.2%}, and at 5 {self.precision_at_5:.2%}.\n"
            f"{self.accuracy:.2%} of rows get exactly their labels. "
            f"Calibration error {self.ece:.3f}."
        )
        lines = [
            [short(each.label), amount(each.support)]
            + ["-" if x is None else f"{x:.1%}" for x in (each.precision, each.recall, each.f1)]
            for each in self.labels[:_LISTED]
        ]
        title = f"The commonest {_LISTED} of {len(self.labels):,}" if self.labels[_LISTED:] else ""
        yield Table(["label", "rows", "precision", "recall", "F1"], lines, "<>", title)
        if self.unseen:
            yield f"Labels that were not in training count as missed: {amount(self.unseen)}."


class MultilabelAccumulator:
    """Running sums over scored rows. The models that score them may differ in their labels."""

    def __init__(self) -> None:
        # By label: the weight of the rows that have it, that are given it, and that are both.
        self._labels, self._sums = Classes(), np.zeros((3, 0))
        self._hits, self._bins = np.zeros(len(_RANKS)), reliability_sums(*np.empty((3, 0)))
        self.total = self._exact = self._unseen = 0.0

    def test(self, model: Model, rows: Rows, threads: int) -> int:
        """Score and add the rows. None is skipped as unlabelled, since a row may have no label."""
        if (data := multilabelled(rows)).rows.size:
            self._add(model, data, model.posterior(data.rows, threads))
        return 0

    def metrics(self, method: str, rare: int | None = None) -> MultilabelMetrics:
        by_label = zip(self._labels, self._sums.T.tolist(), strict=True)
        labels = [LabelMetrics(c, x[0], *precision_recall_f1(*x)) for c, x in by_label if any(x)]
        wanted, given, right = self._sums.sum(axis=1).tolist()
        at_1, at_5 = (self._hits / _RANKS / self.total).tolist()
        return MultilabelMetrics(
            method=method,
            rows=self.total,
            micro_f1=_share(2 * right, wanted + given),
            precision=_share(right, given),
            recall=_share(right, wanted),
            macro_f1=_share(sum(each.f1 for each in labels), len(labels)),
            precision_at_1=at_1,
            precision_at_5=at_5,
            accuracy=self._exact / self.total,
            ece=_share(np.abs(self._bins[1] - self._bins[2]).sum(), self._bins[0].sum()),
            unseen=self._unseen,
            labels=tuple(sorted(labels, key=lambda each: -each.support)),
            reliability=reliability_bins(self._bins),
        )

    def _add(self, model: Model, data: Multilabelled, posterior: Posterior) -> None:
        p, (row, label) = posterior.probabilities, model.target.answers(model, posterior)
        weights, numbers = data.weights_or_ones, model.labels.find(data.values)
        has = data.has(numbers, p.shape[1])
        former, self._labels = self._labels, self._labels.including(model.labels)
        self._labels = self._labels.including(data.values)
        self._sums = self._labels.spread(self._sums, former)
        of_model, of_data = self._labels.find(model.labels), self._labels.find(data.values)
        listed = weights[data.sets.row_of_entries()]
        np.add.at(self._sums[0], of_data[data.sets.indices], listed)
        np.add.at(self._sums[1], of_model[label], weights[row])
        np.add.at(self._sums[2], of_model[label], weights[row] * has[row, label])
        self._exact += float(weights @ data.are_exactly(row, has[row, label]))
        self._unseen += float(listed[numbers[data.sets.indices] < 0].sum())
        self.total += float(weights.sum())
        for at, top in enumerate(_RANKS):
            row, label = choose(p, 0, top)
            self._hits[at] += weights[row] @ has[row, label]
        row, label = np.nonzero(p >= _LEAST_CALIBRATED)
        sums = reliability_sums(p[row, label], weights[row], weights[row] * has[row, label])
        self._bins = self._bins + sums


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0

"""Testing a model on labelled rows, a batch at a time and in bounded memory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import numpy as np

from naively.answer.display import short
from naively.assess import metrics
from naively.assess.metrics import LabelMetrics, Metrics, Mistake, MultilabelMetrics
from naively.base.errors import Message, NaivelyError, Option, warn
from naively.base.options import Label
from naively.base.statistics import Curve, interval, log_odds, rare_class
from naively.base.types import Floats, Ids, Mask, combined, sums_by
from naively.io.batch import Batch, Source
from naively.model import Classes, Model, Posterior, target_of
from naively.model.familiarity import watched
from naively.model.model import positive_class
from naively.model.target import are_exact, choose
from naively.schema import Labelled, Rows, Schema, canonical
from naively.training.data import warn_of_unlabelled
from naively.training.grouping import RowIndex
from naively.training.held_out import log_losses

_MAX_SCORES = 2**22

_BINS = 10
_THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
_MISTAKES = 20
# The points in each class's curve, for the report.
_CURVE_POINTS = 150
# Duplicates get a warning if this share of the rows has one.
_DUPLICATED = 0.05
_ROWS_BESIDE_COPIES = 300

_RANKS = 1, 5
# Nearly all pairs of a row and a label are below this, and would drown the others' calibration.
_LEAST_CALIBRATED = 0.1


class _RankingSample:
    """Keeps rows' scores. Whenever they outgrow the bound, the largest classes lose a random half.

    So a rare class stays whole. The rows that are kept weigh as much as all of their class did.
    """

    def __init__(self, classes: int) -> None:
        self._random = np.random.default_rng(0)
        # By true class, with one more for all unknown labels: the share kept, and the total weight.
        self._shares, self._totals = np.ones(classes + 1), np.zeros(classes + 1)
        self._size = 0
        # Each part holds rows of: a random number, the true class, the weight, the scores.
        self._parts: list[Floats] = []

    def add(self, scores: Floats, truth: Ids, weights: Floats) -> None:
        truth = truth.clip(0, len(self._totals) - 1)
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
        return np.asarray(rows[rows[:, 0] < self._shares[rows[:, 1].astype(np.intp)]])


def metrics_of(
    model: Model, source: Source, positive: object = None
) -> Metrics | MultilabelMetrics:
    """The metrics of a model on labelled rows."""
    sums = accumulator(model.schema, model.classes, positive)
    batches = watched(model, model.read(source.batches()))
    unlabelled = sum(sums.test(model, rows) for rows in batches)
    if not sums.total:
        cause = f"{source.name} has no row to test on."
        raise NaivelyError(cause, "Give rows that have a label, and a weight above 0.")
    warn_of_unlabelled(source.name, unlabelled)
    return sums.result("Test", rare_class(model.tally.weights))


def accumulator(schema: Schema, classes: Classes, positive: object) -> "Accumulator":
    if positive is not None:
        fix = "Leave it out: every label is listed."
        target_of(schema).require_one_label(Option("positive"), fix)
    return _LabelAccumulator() if schema.multilabel else _ClassAccumulator(classes, positive)


def reliability_sums(probability: Floats, weights: Floats, right: Floats) -> Floats:
    """By bin of probability, the weighted sums of rows, probabilities and right answers."""
    bins = np.minimum(probability * _BINS, _BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, x, _BINS) for x in (weights, weights * probability, right)])


def reliability_bins(sums: Floats) -> tuple[metrics.ReliabilityBin, ...]:
    return tuple(
        metrics.ReliabilityBin(at / _BINS, (at + 1) / _BINS, rows, claimed / rows, right / rows)
        for at, (rows, claimed, right) in enumerate(sums.T.tolist())
        if rows
    )


class Accumulator(ABC):
    """Running sums over scored rows. The models that score them may differ in their labels."""

    def __init__(self) -> None:
        # Labels are numbered as they arrive.
        self._labels: list[Label] = []
        self._numbers: dict[str, int] = {}
        # By label: the weight of the rows that have it, that are given it, and that are both.
        self._sums, self._bins = np.zeros((3, 0)), np.zeros((3, _BINS))
        self.total = self._unseen = 0.0

    def test(self, model: Model, rows: Rows) -> int:
        """Score and add the rows, and say how many were skipped for having no label."""
        data = model.target.read(rows)
        if data.rows.size:
            posterior, weights = model.posterior(data.rows), data.weights_or_ones
            row, label = model.target.answers(model, posterior)
            columns, listed = model.labels.find(data.values), weights[data.sets.row_of_entries()]
            has = data.has(columns, len(model.labels))
            given = self._numbered(model.labels)[label]
            wanted = self._numbered(data.values)[data.labels]
            parts = (wanted, listed), (given, weights[row]), (given, weights[row] * has[row, label])
            self._sums += [sums_by(*part, len(self._labels)) for part in parts]
            self.total += float(weights.sum())
            self._unseen += float(listed[columns[data.labels] < 0].sum())
            self._add(model, data, posterior, has)
        return data.unlabelled

    def test_copies(self, model: Model, index: RowIndex, training: Mask) -> None:  # noqa: B027
        """Score a fold's training rows with their near copies in the counts, for one label."""

    @abstractmethod
    def result(self, method: str, rare: int | None = None) -> Metrics | MultilabelMetrics:
        """`rare` is the number of the class that was rare in training, if one was."""

    @abstractmethod
    def _add(self, model: Model, data: Labelled, posterior: Posterior, has: Mask) -> None:
        """Add the sums that only this target has. `has` marks the true labels' columns."""

    def _numbered(self, labels: Iterable[Label]) -> Ids:
        numbers = []
        for label in labels:
            numbers.append(self._numbers.setdefault(canonical(label), len(self._labels)))
            if numbers[-1] == len(self._labels):
                self._labels.append(label)
        self._sums = np.pad(self._sums, [(0, 0), (0, len(self._labels) - self._sums.shape[1])])
        return np.array(numbers, np.int32)

    def _by_label(self) -> Iterator[tuple[int, LabelMetrics]]:
        """The number and the metrics of each label that some row has or is given."""
        for at, (label, sums) in enumerate(zip(self._labels, self._sums.T.tolist(), strict=True)):
            if any(sums):
                yield at, LabelMetrics(label, sums[0], *metrics.precision_recall_f1(*sums))

    def _ece(self) -> float:
        rows, claimed, right = self._bins
        return _share(np.abs(claimed - right).sum(), rows.sum())


class _ClassAccumulator(Accumulator):
    def __init__(self, classes: Classes, positive: object) -> None:
        super().__init__()
        self._numbered(classes)
        self._classes, self._positive = classes, positive_class(positive, classes)
        self._squares = self._loss = 0.0
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._answered = np.zeros((len(_THRESHOLDS), 2))
        self._ranking = _RankingSample(len(classes))
        self._mistakes: list[tuple[float, Mistake]] = []
        # The shares of the rows that have a copy, and a near copy.
        self._copied = self._grouped = 0.0
        # Of some rows that have a near copy in training: their weight, and that of the right ones.
        self._beside_copies = np.zeros(2)

    def _add(self, model: Model, data: Labelled, posterior: Posterior, has: Mask) -> None:
        # A class that this model lacks has probability 0.
        posterior = posterior._replace(
            log=self._classes.spread(posterior.log, model.classes, -np.inf),
            winners=self._classes.find(model.classes).astype(np.int64)[posterior.winners],
        )
        truth, weights = self._numbered(data.values)[data.labels], data.weights_or_ones
        right = weights * (posterior.winners == truth)
        probability = np.exp(posterior.log[np.arange(len(truth)), posterior.winners])
        self._squares += float(weights @ weights)
        self._loss += float(weights @ log_losses(posterior, truth))

        cells, examples = combined([truth, posterior.winners])
        for row, size in zip(examples, sums_by(cells, weights).tolist(), strict=True):
            self._confusion[int(truth[row]), int(posterior.winners[row])] += size
        self._bins += reliability_sums(probability, weights, right)
        for sums, threshold in zip(self._answered, _THRESHOLDS, strict=True):
            answered = model.target.is_sure(posterior, probability, threshold)
            sums += weights @ answered, right @ answered
        self._ranking.add(log_odds(posterior.log), truth, weights)
        self._keep_mistakes(data.rows.batch, posterior, truth, probability)

    def test_copies(self, model: Model, index: RowIndex, training: Mask) -> None:
        self._copied = float(np.average(index.is_copied, weights=index.weights))
        self._grouped = float(np.average(index.groups >= 0, weights=index.weights))
        grouped = training & (index.groups >= 0) & ~index.is_copied
        step = np.uint64(max(grouped.sum() // _ROWS_BESIDE_COPIES, 1))
        for left_out, positions in index.left_out(model, grouped & (index.hashes % step == 0)):
            right = model.posterior_leave_one_out(left_out).winners == left_out.labels
            self._beside_copies += index.weights[positions].sum(), index.weights[positions] @ right

    def result(self, method: str, rare: int | None = None) -> Metrics:
        curves = dict(self._ranking.curves())
        labels, total = self._labels, self.total
        aucs = {number: curve.auc() for number, curve in curves.items()}
        classes = [metrics.ClassMetrics(**asdict(c), auc=aucs.get(n)) for n, c in self._by_label()]
        positive = self._class_of_interest(curves, rare)
        curve = None if positive is None else curves[positive]
        confusion: dict[Label, dict[Label, float]] = {}
        for (actual, predicted), rows in sorted(self._confusion.items()):
            confusion.setdefault(labels[actual], {})[labels[predicted]] = rows
        accuracy = float(self._sums[2].sum() / self._sums[1].sum())
        majority = max(classes, key=lambda each: each.support)
        effective_rows = total**2 / self._squares
        ranked = [auc for auc in aucs.values() if auc is not None]
        duplicates = metrics.Duplicates(self._copied, accuracy, self._loss / total)
        if self._copied >= _DUPLICATED:
            fix = Message("If new rows will repeat them too, pass {independent}.", independent=True)
            warn(str(duplicates), fix)
        scored, right = self._beside_copies.tolist()
        return Metrics(
            method=method,
            rows=total,
            accuracy=accuracy,
            interval=interval(accuracy, effective_rows),
            baseline=majority.support / total,
            majority=majority.label,
            log_loss=self._loss / total,
            macro_f1=float(np.mean([each.f1 for each in classes])),
            auc=float(np.mean(ranked)) if ranked else None,
            ece=self._ece(),
            unseen=self._unseen,
            classes=tuple(classes),
            confusion=confusion,
            reliability=reliability_bins(self._bins),
            coverage=tuple(
                metrics.CoveragePoint(least, min(size / total, 1), correct / size)
                for least, (size, correct) in zip(_THRESHOLDS, self._answered.tolist(), strict=True)
                if size
            ),
            mistakes=tuple(mistake for _, mistake in self._mistakes),
            positive=None if positive is None else labels[positive],
            average_precision=curve.average_precision() if curve else None,
            thresholds=metrics.by_threshold(curve) if curve else (),
            lift=metrics.by_decile(curve) if curve else (),
            duplicates=duplicates if self._copied else None,
            near_copies=metrics.NearCopyMetrics(self._grouped, right / scored) if scored else None,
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

    def _keep_mistakes(
        self, batch: Batch, posterior: Posterior, truth: Ids, probability: Floats
    ) -> None:
        wrong, margins = np.flatnonzero(posterior.winners != truth), posterior.margins()
        if len(self._mistakes) == _MISTAKES:
            wrong = wrong[margins[wrong] > self._mistakes[-1][0]]
        for row in wrong[np.argsort(-margins[wrong], kind="stable")[:_MISTAKES]].tolist():
            labels = self._labels[truth[row]], self._labels[posterior.winners[row]]
            mistake = Mistake(batch.place(row), *labels, float(probability[row]), batch.take([row]))
            self._mistakes.append((margins[row], mistake))
        self._mistakes = sorted(self._mistakes, key=lambda kept: -kept[0])[:_MISTAKES]


class _LabelAccumulator(Accumulator):
    def __init__(self) -> None:
        super().__init__()
        self._hits, self._exact = np.zeros(len(_RANKS)), 0.0

    def _add(self, model: Model, data: Labelled, posterior: Posterior, has: Mask) -> None:
        p, weights = posterior.probabilities, data.weights_or_ones
        self._exact += float(weights @ are_exact(model.target.marks(model, data, posterior)))
        for at, top in enumerate(_RANKS):
            row, label = choose(p, 0, top)
            self._hits[at] += weights[row] @ has[row, label]
        row, label = np.nonzero(p >= _LEAST_CALIBRATED)
        self._bins += reliability_sums(p[row, label], weights[row], weights[row] * has[row, label])

    def result(self, method: str, rare: int | None = None) -> MultilabelMetrics:
        labels = [each for _, each in self._by_label()]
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
            ece=self._ece(),
            unseen=self._unseen,
            labels=tuple(sorted(labels, key=lambda each: -each.support)),
            reliability=reliability_bins(self._bins),
        )


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0

"""How well a model does on labelled rows. Counts of rows are sums of their weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from naively.answer.display import Block, Printable, Table, amount, counted, short, whole
from naively.answer.promises import how_to_flag
from naively.base.errors import inert
from naively.base.options import Label
from naively.base.statistics import Curve
from naively.io.batch import Batch, concatenate

_PROBABILITIES = (0.999, 0.99, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001)
_LISTED_CLASSES = 40
_MATRIX_CLASSES = 12
_LISTED_CONFUSIONS = 15


@dataclass(frozen=True, slots=True)
class ThresholdPoint:
    """The rows whose probability of the class reaches a threshold, and those in the class."""

    min_probability: float
    flagged: float
    caught: float
    precision: float
    recall: float


@dataclass(frozen=True, slots=True)
class Decile:
    """The `share` of rows with the highest probability of the class.

    They hold `gain` of the class, which is `lift` times what as many random rows would hold.
    """

    share: float
    flagged: float
    caught: float
    gain: float
    lift: float


def by_threshold(curve: Curve) -> tuple[ThresholdPoint, ...]:
    """At each of some round probabilities that flags any row, from the highest."""
    p = np.array(_PROBABILITIES)
    points = curve.at(np.log(p / (1 - p))).points()
    return tuple(
        ThresholdPoint(least, flagged, caught, min(caught / flagged, 1), caught / curve.positives)
        for least, (_, flagged, caught) in zip(_PROBABILITIES, points, strict=True)
        if flagged
    )


def by_decile(curve: Curve) -> tuple[Decile, ...]:
    gains = {tenths / 10: curve.gain(tenths / 10) for tenths in range(1, 11)}
    return tuple(
        Decile(share, share * curve.rows, gain * curve.positives, gain, gain / share)
        for share, gain in gains.items()
    )


@dataclass(frozen=True, slots=True)
class LabelMetrics:
    """Precision is None for a class that was never predicted, and recall for one with no rows."""

    label: Label
    support: float
    precision: float | None
    recall: float | None
    f1: float


@dataclass(frozen=True, slots=True)
class ClassMetrics(LabelMetrics):
    """The metrics of one class, with its ROC AUC against the rest."""

    auc: float | None


def precision_recall_f1(
    support: float, given: float, right: float
) -> tuple[float | None, float | None, float]:
    """From the weight of the rows that have a label, that are given it, and that are both."""
    precision, recall = (right / rows if rows else None for rows in (given, support))
    return precision, recall, 2 * right / (support + given or 1)


@dataclass(frozen=True, slots=True)
class ReliabilityBin:
    """One bin of a reliability diagram. `probability` is the mean of those predicted in it."""

    low: float
    high: float
    rows: float
    probability: float
    accuracy: float


@dataclass(frozen=True, slots=True)
class CoveragePoint:
    """The share of rows that a threshold answers, and the share of those that are right."""

    min_probability: float
    coverage: float
    precision: float


@dataclass(frozen=True, slots=True)
class Mistake:
    place: str
    label: Label
    predicted: Label
    probability: float
    _row: Batch = field(repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Duplicates:
    """The rows that have a copy, and the metrics, which are without those copies."""

    share: float
    accuracy: float
    log_loss: float

    def __str__(self) -> str:
        return (
            f"{self.share:.1%} of rows are duplicates, and share a fold with their copies, so the "
            "figures are for new rows that have none."
        )


@dataclass(frozen=True, slots=True)
class NearCopyMetrics:
    """The rows that have a near copy, and their accuracy when it is in training."""

    share: float
    accuracy: float

    def __str__(self) -> str:
        return (
            f"{self.share:.1%} of rows have a near copy, and share a fold with it, so the figures "
            "are for new rows that have none. With a near copy in training, accuracy is "
            f"{self.accuracy:.2%}."
        )


@dataclass(frozen=True, repr=False)
class Metrics(Printable):
    """What `NaiveBayes.test` and `naively.evaluate` return. Rows count by their weights.

    Attributes:
        accuracy, interval: The share of right answers, and its 95% Wilson interval.
        baseline, majority: The accuracy of always answering the most common class, and that class.
        log_loss: The mean of -ln P(true class).
        macro_f1, auc: F1 and one-vs-rest ROC AUC, averaged over the classes.
        ece: The expected calibration error, over the bins in `reliability`.
        unseen: The rows of a class that was not in training. They count as mistakes.
        classes: Each class's `label`, `support`, `precision`, `recall`, `f1` and `auc`.
        confusion: `{actual: {predicted: rows}}`, without the zeros.
        reliability: By bin of predicted probability, its mean and the accuracy.
        coverage: By `min_probability`, the share of rows answered and the precision on them.
        mistakes: The wrong answers with the highest confidence, the highest first.
        positive: The class that was named, or else the rare class. If there is neither, it and
            `average_precision` are None, and `thresholds` and `lift` are empty.
        average_precision: The area under its precision-recall curve, as scikit-learn computes it.
        thresholds: By `min_probability` of that class: `flagged`, `caught`, `precision`, `recall`.
        lift: For the top tenth of rows, the top two tenths, and so on: `share`, `flagged`,
            `caught`, `gain` and `lift`.
        duplicates: From `evaluate`, the `share` of rows that were kept in one fold with a copy.
        near_copies: From `evaluate`, the `share` of rows that were kept in one fold with a near
            copy, and their `accuracy` with it in training.
    """

    method: str
    rows: float
    accuracy: float
    interval: tuple[float, float]
    baseline: float
    majority: Label
    log_loss: float
    macro_f1: float
    auc: float | None
    ece: float
    unseen: float
    classes: tuple[ClassMetrics, ...]
    confusion: dict[Label, dict[Label, float]]
    reliability: tuple[ReliabilityBin, ...]
    coverage: tuple[CoveragePoint, ...]
    mistakes: tuple[Mistake, ...]
    positive: Label | None
    average_precision: float | None
    thresholds: tuple[ThresholdPoint, ...]
    lift: tuple[Decile, ...]
    # Kish's effective sample size: uneven weights lower it, at any scale.
    _effective_rows: float
    _curves: dict[Label, Curve] = field(compare=False)
    duplicates: Duplicates | None = None
    near_copies: NearCopyMetrics | None = None

    def _blocks(self) -> Iterator[Block]:
        title = f"{self.method}, {counted(self.rows, 'row')}"
        if self.positive is None:
            yield f"{title}\n{self._headline()}"
        else:
            yield from (title, *self._finding(self.positive), self._headline())
        if self.unseen:
            yield unseen_note(self)
        yield from (str(copies) for copies in (self.duplicates, self.near_copies) if copies)
        yield self._by_class()
        if len(self.classes) <= _MATRIX_CLASSES:
            yield self._matrix()
        elif self.mistakes:
            pairs = most_confused(self)[:_LISTED_CONFUSIONS]
            rows = [[short(actual), short(predicted), amount(n)] for actual, predicted, n in pairs]
            yield Table(["actual", "predicted", "rows"], rows, "<<>", "The most common confusions")
        rows = [
            [f"{b.low:.1f} to {b.high:.1f}", amount(b.rows), *_shares(b.probability, b.accuracy)]
            for b in self.reliability
        ]
        title = "Reliability: how often an answer of each probability is right"
        yield Table(["probability", "rows", "claimed", "right"], rows, "<>", title)
        if self.coverage:
            rows = [
                [f"{c.min_probability:g}", *_shares(c.coverage, c.precision)] for c in self.coverage
            ]
            title = "Precision against coverage"
            yield Table(["min probability", "answered", "right"], rows, "<>", title)

    def _finding(self, positive: Label) -> Iterator[Block]:
        name, (found,) = short(positive), (c for c in self.classes if c.label == positive)
        share, top = found.support / self.rows, self.lift[0]
        lines = [
            f"Finding {name}: {counted(found.support, 'row')} ({share:.1%})",
            f"Average precision  {self.average_precision:.3f} (guessing gives {share:.3f})",
            *([] if found.auc is None else [f"ROC AUC            {found.auc:.3f}"]),
            f"The top 10% hold   {top.gain:.1%} of them (a lift of {top.lift:.2f})",
        ]
        yield "\n".join(lines)
        rows = [
            [f"{d.share:.0%}", whole(d.flagged), whole(d.caught), f"{d.gain:.1%}", f"{d.lift:.2f}"]
            for d in self.lift
        ]
        title = f"Gains and lift, from the rows most likely to be {name}"
        yield Table(["top", "rows", "caught", "gain", "lift"], rows, "<>", title)
        if self.thresholds:
            rows = [
                [
                    f"{p.min_probability:g}",
                    amount(p.flagged),
                    amount(p.caught),
                    *_shares(p.precision, p.recall),
                ]
                for p in self.thresholds
            ]
            header = ["min probability", "flagged", "caught", "precision", "recall"]
            yield Table(header, rows, "<>", f"Flagging rows by their probability of {name}")
        yield how_to_flag(positive)

    def _headline(self) -> str:
        low, high = self.interval
        lines = [
            f"Accuracy  {self.accuracy:.2%} (95% interval {low:.2%} to {high:.2%})",
            f"Baseline  {self.baseline:.2%} (always {short(self.majority)})",
            f"Log loss  {self.log_loss:.3f}",
            f"Macro F1  {self.macro_f1:.3f}",
            *([] if self.auc is None else [f"ROC AUC   {self.auc:.3f}"]),
            f"ECE       {self.ece:.3f}",
        ]
        return "\n".join(lines)

    def _by_class(self) -> Table:
        classes, title = most_missed(self, _LISTED_CLASSES), ""
        if len(classes) < len(self.classes):
            title = f"The {len(classes)} of {len(self.classes):,} classes with the most rows missed"
        rows = [
            [short(c.label), amount(c.support), *map(_ratio, (c.precision, c.recall, c.f1, c.auc))]
            for c in classes
        ]
        return Table(["class", "rows", "precision", "recall", "F1", "AUC"], rows, "<>", title)

    def _matrix(self) -> Table:
        labels = [each.label for each in self.classes]
        header = names = [inert(label, 24) for label in labels]
        if sum(map(len, names)) > 50 or len(set(names)) < len(names):
            header = [f"({number})" for number in range(1, len(labels) + 1)]
            names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
        rows = [
            [name, *(amount(self.confusion.get(actual, {}).get(p, 0)) for p in labels)]
            for name, actual in zip(names, labels, strict=True)
        ]
        return Table(["", *header], rows, "<>", "Confusion: actual down, predicted across")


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
        listed, title = self.labels[:_LISTED_CLASSES], ""
        if len(listed) < len(self.labels):
            title = f"The commonest {len(listed)} of {len(self.labels):,}"
        lines = [
            [short(c.label), amount(c.support), *_shares(c.precision, c.recall, c.f1)]
            for c in listed
        ]
        yield Table(["label", "rows", "precision", "recall", "F1"], lines, "<>", title)
        if self.unseen:
            yield f"Labels that were not in training count as missed: {amount(self.unseen)}."


def most_missed(metrics: Metrics, most: int) -> Sequence[ClassMetrics]:
    """Every class or, if there are more than `most`, those with the most false negatives."""
    if len(metrics.classes) <= most:
        return metrics.classes
    return sorted(metrics.classes, key=lambda each: each.support * ((each.recall or 0) - 1))[:most]


def most_confused(metrics: Metrics) -> list[tuple[Label, Label, float]]:
    """The actual class, predicted class and rows of each kind of mistake, the most common first."""
    cells = ((a, p, rows) for a, line in metrics.confusion.items() for p, rows in line.items())
    return sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])


def unseen_note(metrics: Metrics) -> str:
    return f"Counted as wrong: {counted(metrics.unseen, 'row')} of a class not in training."


def rows_of(mistakes: Sequence[Mistake]) -> Batch:
    """The input rows on which these mistakes were made."""
    return concatenate([mistake._row for mistake in mistakes])


def _shares(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{share:.1%}" for share in shares]


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"

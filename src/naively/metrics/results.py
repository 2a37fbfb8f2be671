"""How well a model does on labelled rows. Counts of rows are sums of their weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from naively.display.blocks import Block, Printable, Table
from naively.display.formatting import amount, counted, inert, short
from naively.options import Label
from naively.sources import Batch

_LISTED_CLASSES = 40
_MATRIX_CLASSES = 12
_LISTED_CONFUSIONS = 15


@dataclass(frozen=True, slots=True)
class ClassMetrics:
    """Precision is None for a class that was never predicted, and recall for one with no rows."""

    label: Label
    support: float
    precision: float | None
    recall: float | None
    f1: float
    auc: float | None


@dataclass(frozen=True, slots=True)
class ReliabilityBin:
    """The answers given with a probability from `low` to `high`: its mean, and the share right."""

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
    """The rows that had a copy in training, and the figures had no such copy been counted."""

    share: float
    accuracy: float
    log_loss: float

    def __str__(self) -> str:
        return (
            f"{self.share:.1%} of rows have a copy among the rows that trained their fold. "
            f"Without those copies, accuracy is {self.accuracy:.2%} and log loss "
            f"{self.log_loss:.3f}."
        )


@dataclass(frozen=True, repr=False)
class Metrics(Printable):
    """The result of `NaiveBayes.test` and `naively.evaluate`. docs/decisions.md defines each."""

    method: str
    rows: float
    accuracy: float
    interval: tuple[float, float]
    # The accuracy of always answering `majority`, the most common class of these rows.
    baseline: float
    majority: Label
    log_loss: float
    macro_f1: float
    auc: float | None
    ece: float
    # Rows of a class that their model had never seen. They count as mistakes.
    unseen: float
    classes: tuple[ClassMetrics, ...]
    # By actual class, then by predicted class, without the zeros.
    confusion: dict[Label, dict[Label, float]]
    reliability: tuple[ReliabilityBin, ...]
    coverage: tuple[CoveragePoint, ...]
    # The surest first.
    mistakes: tuple[Mistake, ...]
    duplicates: Duplicates | None = None

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "interval": list(self.interval),
            "classes": [asdict(each) for each in self.classes],
            "confusion": {
                str(actual): {str(predicted): rows for predicted, rows in line.items()}
                for actual, line in self.confusion.items()
            },
            "reliability": [asdict(each) for each in self.reliability],
            "coverage": [asdict(each) for each in self.coverage],
            "mistakes": [
                {key: getattr(each, key) for key in ("place", "label", "predicted", "probability")}
                for each in self.mistakes
            ],
            "duplicates": self.duplicates and asdict(self.duplicates),
        }

    def _blocks(self) -> Iterator[Block]:
        yield self._headline()
        if self.unseen:
            yield f"Counted as wrong: {counted(self.unseen, 'row')} of a class not in training."
        if self.duplicates:
            yield str(self.duplicates)
        yield self._by_class()
        if len(self.classes) <= _MATRIX_CLASSES:
            yield self._matrix()
        elif self.mistakes:
            yield self._confusions()
        yield Table(
            ["probability", "rows", "claimed", "right"],
            [
                [
                    f"{b.low:.1f} to {b.high:.1f}",
                    amount(b.rows),
                    *_shares(b.probability, b.accuracy),
                ]
                for b in self.reliability
            ],
            "<>",
            "Reliability: how often an answer of each probability is right",
        )
        if self.coverage:
            yield Table(
                ["min probability", "answered", "right"],
                [
                    [f"{c.min_probability:g}", *_shares(c.coverage, c.precision)]
                    for c in self.coverage
                ],
                "<>",
                "Precision against coverage",
            )

    def _headline(self) -> str:
        low, high = self.interval
        lines = [
            f"{self.method}, {counted(self.rows, 'row')}",
            f"Accuracy  {self.accuracy:.2%} (95% interval {low:.2%} to {high:.2%})",
            f"Baseline  {self.baseline:.2%} (always {short(self.majority)})",
            f"Log loss  {self.log_loss:.3f}",
            f"Macro F1  {self.macro_f1:.3f}",
            *([] if self.auc is None else [f"ROC AUC   {self.auc:.3f}"]),
            f"ECE       {self.ece:.3f}",
        ]
        return "\n".join(lines)

    def _by_class(self) -> Table:
        classes, title = list(self.classes), ""
        if len(classes) > _LISTED_CLASSES:
            title = f"The {_LISTED_CLASSES} of {len(classes):,} classes with the most rows missed"
            classes.sort(key=lambda each: each.support * ((each.recall or 0) - 1))
        rows = [
            [short(c.label), amount(c.support), *map(_ratio, (c.precision, c.recall, c.f1, c.auc))]
            for c in classes[:_LISTED_CLASSES]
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

    def _confusions(self) -> Table:
        wrong = [
            (rows, actual, predicted)
            for actual, line in self.confusion.items()
            for predicted, rows in line.items()
            if predicted != actual
        ]
        wrong.sort(key=lambda pair: -pair[0])
        rows = [[short(a), short(p), amount(n)] for n, a, p in wrong[:_LISTED_CONFUSIONS]]
        return Table(["actual", "predicted", "rows"], rows, "<<>", "The most common confusions")


def _shares(*shares: float) -> list[str]:
    return [f"{share:.1%}" for share in shares]


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"

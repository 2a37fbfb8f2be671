"""The metrics of a model of several labels: micro and macro F1, and precision at 1 and 5."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Ids
from naively.deciding.tagging import choose
from naively.display.blocks import Block, Printable, Table
from naively.display.formatting import amount, counted, short
from naively.errors import NaivelyError, Option
from naively.familiarity.unseen import watched
from naively.metrics.accumulator import reliability_bins, reliability_sums
from naively.metrics.results import ReliabilityBin
from naively.model import Model, refuse_multilabel
from naively.options import Label
from naively.schema.label_sets import Tagged, tagged
from naively.sources import Batch, Source
from naively.tally.classes import Classes

_RANKS, _LISTED = (1, 5), 40
# Nearly all pairs of a row and a label are below this, and would drown the others' calibration.
_LEAST_CALIBRATED = 0.1


@dataclass(frozen=True, slots=True)
class LabelMetrics:
    """Precision is None for a label that was never given, and recall for one that no row has."""

    label: Label
    support: float
    precision: float | None
    recall: float | None
    f1: float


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


class LabelAccumulator:
    """Running sums over scored rows. The models that score them may differ in their labels."""

    def __init__(self) -> None:
        self._labels = Classes()
        # By label: the weight of the rows that have it, that are given it, and that are both.
        self._sums = np.zeros((3, 0))
        self._hits, self._bins = np.zeros(len(_RANKS)), reliability_sums(*np.empty((3, 0)))
        self.rows = self._exact = self._unseen = 0.0

    def add(self, model: Model, batches: Iterable[Batch], threads: int) -> None:
        for rows in watched(model, model.read(batches)):
            if (data := tagged(rows)).rows.size:
                self._add(model, data, model.posterior(data.rows, threads).probabilities)

    def metrics(self, method: str) -> MultilabelMetrics:
        labels = [
            LabelMetrics(
                label, n, both / k if k else None, both / n if n else None, 2 * both / (n + k)
            )
            for label, (n, k, both) in zip(self._labels, self._sums.T.tolist(), strict=True)
            if n + k
        ]
        wanted, given, right = self._sums.sum(axis=1).tolist()
        at_1, at_5 = (self._hits / _RANKS / self.rows).tolist()
        return MultilabelMetrics(
            method=method,
            rows=self.rows,
            micro_f1=_share(2 * right, wanted + given),
            precision=_share(right, given),
            recall=_share(right, wanted),
            macro_f1=_share(sum(each.f1 for each in labels), len(labels)),
            precision_at_1=at_1,
            precision_at_5=at_5,
            accuracy=self._exact / self.rows,
            ece=_share(np.abs(self._bins[1] - self._bins[2]).sum(), self._bins[0].sum()),
            unseen=self._unseen,
            labels=tuple(sorted(labels, key=lambda each: -each.support)),
            reliability=reliability_bins(self._bins),
        )

    def _add(self, model: Model, data: Tagged, p: Floats) -> None:
        weights, numbers = data.weights_or_ones, model.labels.find(data.values)
        has, (row, label) = data.has(numbers, p.shape[1]), choose(p, model.cuts)
        of_model, of_data = self._admit(model.labels, data.values)
        listed = weights[data.sets.row_of_entries()]
        np.add.at(self._sums[0], of_data[data.sets.indices], listed)
        np.add.at(self._sums[1], of_model[label], weights[row])
        np.add.at(self._sums[2], of_model[label], weights[row] * has[row, label])
        given, right = (np.bincount(row, each, len(p)) for each in (None, has[row, label]))
        self._exact += float(weights @ ((given == right) & (right == np.diff(data.sets.offsets))))
        self._unseen += float(listed[numbers[data.sets.indices] < 0].sum())
        self.rows += float(weights.sum())
        for at, top in enumerate(_RANKS):
            row, label = choose(p, 0, top)
            self._hits[at] += weights[row] @ has[row, label]
        row, label = np.nonzero(p >= _LEAST_CALIBRATED)
        sums = reliability_sums(p[row, label], weights[row], weights[row] * has[row, label])
        self._bins = self._bins + sums

    def _admit(self, known: Classes, values: list[Label]) -> tuple[Ids, Ids]:
        """Make room for the labels of a model and of some rows, and give the numbers of both."""
        labels = self._labels.including(known).including(values)
        sums = np.zeros((3, len(labels)))
        sums[:, labels.find(self._labels)] = self._sums
        self._labels, self._sums = labels, sums
        return labels.find(known), labels.find(values)


def measure_labels(
    model: Model, source: Source, threads: int, positive: object = None
) -> MultilabelMetrics:
    if positive is not None:
        refuse_multilabel(model.schema, Option("positive"), "Leave it out: every label is listed.")
    sums = LabelAccumulator()
    sums.add(model, source.batches(), threads)
    if not sums.rows:
        raise NaivelyError(f"{source.name} has no row to test on.", "Give rows that weigh above 0.")
    return sums.metrics("Test")


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0

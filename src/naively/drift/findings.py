"""What `NaiveBayes.drift` returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from naively.display.blocks import Block, Printable, Table
from naively.display.formatting import counted, short


@dataclass(frozen=True, slots=True)
class Change:
    """A difference from training that is both large and unlikely to be chance."""

    # "gaps", "new values", "new words", "range", "unusual", "mix", "shift" or "classes".
    kind: str
    description: str
    # The share of rows that it amounts to.
    size: float
    p_value: float


@dataclass(frozen=True, slots=True)
class ColumnDrift:
    name: str
    drifted: bool
    # The column's share of the model's evidence.
    importance: float
    changes: tuple[Change, ...]


@dataclass(frozen=True, repr=False)
class Drift(Printable):
    """What `NaiveBayes.drift` returns.

    Attributes
    ----------
    drifted : bool
        Whether any column has drifted, or the mix of predicted classes has.
    rows : int
        The size of the batch.
    columns : tuple
        For each column, the most important first: `name`, `drifted`, `importance` and `changes`.
    predictions : Change or None
        The change in the mix of predicted classes.
    """

    drifted: bool
    rows: int
    columns: tuple[ColumnDrift, ...]
    predictions: Change | None

    def _blocks(self) -> Iterator[Block]:
        rows, drifted = counted(self.rows, "row"), sum(each.drifted for each in self.columns)
        if self.drifted:
            yield f"Drift in {rows}: {drifted:,} of {counted(len(self.columns), 'column')} changed."
        else:
            yield f"No drift in {rows}."
        lines = [
            (short(column.name), f"{column.importance:.0%}", change.description)
            for column in self.columns
            for change in column.changes
        ]
        if lines:
            yield Table(("column", "share of evidence", "what changed"), lines, "<><")
        if self.predictions:
            yield f"The mix of predicted classes changed: {self.predictions.description}."

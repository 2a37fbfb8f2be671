"""Predictions held in memory, for a Python caller."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from naively.deciding.decider import Decider
from naively.deciding.flagging import ClassPromise
from naively.deciding.precision import Promise
from naively.display.blocks import Block, Printable
from naively.display.formatting import counted
from naively.display.result_tables import first_rows
from naively.options import Label
from naively.sources import Batch
from naively.sources.cells import as_array, join
from naively.writers.json_writer import as_json


@dataclass(frozen=True, repr=False)
class Decisions(Printable):
    """What `NaiveBayes.decide` returns. `table` has the columns that `naively predict` writes."""

    table: pa.Table
    promise: Promise | ClassPromise | None

    @property
    def predictions(self) -> list[Label | Any | None]:
        """Each row's class, or None where it was withheld; or each row's list of labels."""
        return self._column("prediction")

    @property
    def probabilities(self) -> list[float]:
        """The probability of each row's class, also where it was withheld."""
        return self._column("probability")

    @property
    def notes(self) -> list[str]:
        return self._column("note")

    @property
    def coverage(self) -> float:
        """The share of rows that have a prediction."""
        return self._answered / len(self) if len(self) else 0.0

    def to_dict(self) -> dict[str, Any]:
        return {
            "coverage": self.coverage,
            "promise": self.promise and asdict(self.promise),
            "rows": json.loads(as_json(self.table.to_pylist())),
        }

    def __len__(self) -> int:
        return len(self.table)

    def _blocks(self) -> Iterator[Block]:
        yield first_rows(self.table)
        yield f"Answered {self._answered:,} of {counted(len(self), 'row')} ({self.coverage:.1%})."
        if self.promise:
            yield str(self.promise)

    @property
    def _answered(self) -> int:
        return len(self) - int(self.table["prediction"].null_count)

    def _column(self, name: str) -> list[Any]:
        values: list[Any] = self.table[name].to_pylist()
        return values


def decide(decider: Decider, batches: Iterable[Batch], threads: int) -> Decisions:
    tables = list(decider.tables(batches, threads))
    if not tables:
        return Decisions(pa.Table.from_batches([], decider.schema()), decider.promise)
    if all(table.schema == tables[0].schema for table in tables):
        return Decisions(pa.Table.from_batches(tables), decider.promise)
    # A kept column of Python values can have another type in each batch.
    columns = [as_array(join(pieces)) for pieces in zip(*(t.columns for t in tables), strict=True)]
    return Decisions(pa.Table.from_arrays(columns, tables[0].schema.names), decider.promise)

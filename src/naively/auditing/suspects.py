"""The result of an audit: the rows whose labels are in doubt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from naively.display.blocks import Block, Printable, Table
from naively.display.formatting import counted, short
from naively.display.result_tables import label_array, reason_arrays, text_array
from naively.errors import Message
from naively.explaining.reasons import Reason
from naively.options import Label
from naively.sources.buffers import from_numpy


@dataclass(frozen=True, slots=True)
class Suspect:
    """A row's label and its likeliest other class, with their leave-one-out probabilities.

    `row` counts from 1 in the file `origin`, as messages do, and `position` from 0 in the whole
    input. `reasons` are for `likely` against `label`, the strongest first.
    """

    origin: str
    row: int
    position: int
    label: Label
    label_probability: float
    likely: Label
    probability: float
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, repr=False)
class Audit(Printable):
    """What `naively.audit` returns. `suspects` is ranked, the most doubtful first.

    Of all `rows`, `disputed` is the number for which another class is more probable than the label.
    """

    rows: int
    disputed: int
    suspects: tuple[Suspect, ...]
    # How many of the suspects to print.
    _shown: int

    @property
    def table(self) -> pa.Table:
        """The suspects, with a column for each reason."""
        return pa.Table.from_batches([suspects_batch(self.suspects)])

    def to_dict(self) -> dict[str, Any]:
        result = super().to_dict()
        for entry, suspect in zip(result["suspects"], self.suspects, strict=True):
            entry["reasons"] = [str(reason) for reason in suspect.reasons]
        return result

    def _blocks(self) -> Iterator[Block]:
        yield (
            f"For {self.disputed:,} of {counted(self.rows, 'row')}, the other rows point to "
            "another class than the label."
        )
        if not self.suspects:
            return
        several = len({suspect.origin for suspect in self.suspects}) > 1
        rows = [
            [
                f"{s.origin}, {s.row}" if several else str(s.row),
                short(s.label),
                short(s.likely),
                f"{s.probability:.4f}",
                "; ".join(map(str, s.reasons)),
            ]
            for s in self.suspects[: self._shown]
        ]
        header = ["row", "label", "likely", "probability", "reasons"]
        yield Table(header, rows, "><<><", "The most doubtful first")
        if len(rows) < self.disputed:
            rest = self.disputed - len(rows)
            yield Message("To see the other {:,}, pass {top}.", rest, top=self.disputed)


def suspects_batch(suspects: Sequence[Suspect]) -> pa.RecordBatch:
    reasons = [suspect.reasons for suspect in suspects]
    columns = {
        "origin": text_array([s.origin for s in suspects]),
        "row": from_numpy(np.array([s.row for s in suspects], np.int64)),
        "label": label_array([s.label for s in suspects]),
        "label_probability": from_numpy(np.array([s.label_probability for s in suspects])),
        "likely": label_array([s.likely for s in suspects]),
        "probability": from_numpy(np.array([s.probability for s in suspects])),
    }
    for place, column in enumerate(reason_arrays(reasons, max(map(len, reasons), default=0))):
        columns[f"reason_{place + 1}"] = column
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

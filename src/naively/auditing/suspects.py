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
from naively.explaining.reasons import Reason
from naively.options import Label
from naively.sources.buffers import from_numpy


@dataclass(frozen=True, slots=True)
class Suspect:
    """A row, its label, and the likeliest other class, as the rest of the data sees them."""

    origin: str
    # Counted from 1 in its own file, as in messages; and from 0 in the whole input, as an index.
    row: int
    position: int
    label: Label
    label_probability: float
    likely: Label
    probability: float
    # For `likely` against `label`, the strongest first.
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, repr=False)
class Audit(Printable):
    """`suspects` is ranked, the most doubtful first. `disputed` counts the rows of all `rows` for
    which another class is more probable than their label.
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
        suspects = [
            {name: getattr(suspect, name) for name in _FIELDS}
            | {"reasons": [str(reason) for reason in suspect.reasons]}
            for suspect in self.suspects
        ]
        return {"rows": self.rows, "disputed": self.disputed, "suspects": suspects}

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
            yield f"To see the other {self.disputed - len(rows):,}, set top (--top)."


_FIELDS = ("origin", "row", "position", "label", "label_probability", "likely", "probability")


def suspects_batch(suspects: Sequence[Suspect]) -> pa.RecordBatch:
    fields = {name: [getattr(s, name) for s in suspects] for name in _FIELDS}
    reasons = [suspect.reasons for suspect in suspects]
    columns = {
        "origin": text_array(fields["origin"]),
        "row": from_numpy(np.array(fields["row"], np.int64)),
        "label": label_array(fields["label"]),
        "label_probability": from_numpy(np.array(fields["label_probability"])),
        "likely": label_array(fields["likely"]),
        "probability": from_numpy(np.array(fields["probability"])),
    }
    for place, column in enumerate(reason_arrays(reasons, max(map(len, reasons), default=0))):
        columns[f"reason_{place + 1}"] = column
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

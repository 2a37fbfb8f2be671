"""A run of rows from any input, and the protocol of an input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from naively.arrays import Floats, Sparse


@dataclass(frozen=True, slots=True)
class Batch:
    """Named columns of equal length. Cells from a text file are strings, as written."""

    columns: Mapping[str, pa.Array]
    size: int
    origin: str = "the data"
    first_row: int = 1
    # A numeric matrix stays whole, since it is far faster to count than its columns are.
    matrix: Sparse | Floats | None = None

    def place(self, row: int) -> str:
        """Where a row of this batch is, for a message."""
        return f"{self.origin}, row {self.first_row + row}"


class Source(Protocol):
    """An input that gives batches, in order."""

    @property
    def name(self) -> str: ...

    @property
    def repeatable(self) -> bool:
        """Whether `batches` can be called again. A pipe or an iterator cannot."""

    def batches(self) -> Iterator[Batch]: ...

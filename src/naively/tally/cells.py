"""Features that take one value from each cell of a column."""

from __future__ import annotations

from typing import ClassVar

import msgspec
import numpy as np

from naively.schema import Coded, Rows
from naively.tally.counts import Counts
from naively.tally.feature import Labelled
from naively.tally.moments import Moments
from naively.tally.terms import TermTally


class Categories(msgspec.Struct, frozen=True, tag="categories"):
    """How often each value occurs. A binary column has the values 0 and 1, seen or not."""

    column: str
    binary: bool = False

    tally_type: ClassVar = TermTally

    @property
    def name(self) -> str:
        return self.column

    def read(self, rows: Rows) -> Coded:
        if not self.binary:
            return rows.categories(self.column)
        codes = np.nan_to_num(rows.numbers(self.column), nan=-1).astype(np.int32)
        return Coded(codes=codes, values=["0", "1"])

    def count(self, tally: TermTally, data: Labelled, threads: int) -> None:
        cells = self.read(data.rows)
        tally.count_values(cells.values, cells.codes, data.labels, data.weights)


class Numbers(msgspec.Struct, frozen=True, tag="numbers"):
    """The mean and spread of a column of numbers or dates."""

    column: str

    tally_type: ClassVar = Moments

    @property
    def name(self) -> str:
        return self.column

    def count(self, tally: Moments, data: Labelled, threads: int) -> None:
        tally.count(data.rows.numbers(self.column), data.labels, data.weights)


class Documents(msgspec.Struct, frozen=True, tag="documents"):
    """How many cells of a text column are not empty."""

    column: str

    tally_type: ClassVar = Counts

    @property
    def name(self) -> str:
        return self.column

    def count(self, tally: Counts, data: Labelled, threads: int) -> None:
        keys = data.rows.has_text(self.column).astype(np.int32) - 1
        tally.count(keys, data.labels, data.weights)

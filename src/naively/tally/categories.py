"""The feature of a categorical or binary column."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from naively.arrays import Floats, Offsets
from naively.schema import Coded, Rows
from naively.schema.labels import Labelled
from naively.tally.feature import ColumnFeature, Distribution, rarity
from naively.tally.term_novelty import respelled, unseen_terms
from naively.tally.term_tally import TermTally

_MAX_LISTED = 200


class Categories(ColumnFeature[TermTally], frozen=True, tag="categories"):
    """How often each value occurs. A binary column always has the values 0 and 1."""

    binary: bool = False

    tally_type: ClassVar = TermTally

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("binary" if self.binary else "category",)

    def read(self, rows: Rows) -> Coded:
        if not self.binary:
            return rows.categories(self.column)
        codes = np.nan_to_num(rows.numbers(self.column), nan=-1).astype(np.int32)
        return Coded(codes=codes, values=["0", "1"])

    def count(self, tally: TermTally, data: Labelled, threads: int) -> None:
        cells = self.read(data.rows)
        tally.count_values(cells.values, cells.codes, data.labels, data.weights)

    def distribution(self, tally: TermTally) -> Distribution:
        if self.binary:
            return Distribution(np.array([0.0, 1.0]), tally.key_totals(tally.find(["0", "1"])))
        rows = tally.key_totals()
        live = int(np.count_nonzero(rows))
        keys = np.argsort(-rows, kind="stable")[: min(live, _MAX_LISTED)].astype(np.int32)
        return Distribution(tally.terms(keys), rows[keys], live - len(keys))

    def novelty(
        self, tally: TermTally, rows: Rows, own: Floats, unit: float, threads: int
    ) -> Floats:
        cells = self.read(rows)
        counts = np.append(tally.key_totals(tally.find(cells.values)), 0)[cells.codes]
        return np.where(cells.codes < 0, np.nan, rarity(counts - own, unit))

    def unseen(self, tally: TermTally, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        if self.binary:
            # A third value reads as NaN, as an empty cell does.
            gaps = picks[np.isnan(rows.numbers(self.column)[picks])]
            others = _values(rows.categories(self.column), gaps) if len(gaps) else []
            return others, len(picks) - len(gaps) + len(others)
        return unseen_terms(tally, _values(self.read(rows), picks))

    def respelled(self, tally: TermTally, new: Rows | TermTally) -> tuple[str, str] | None:
        if self.binary:
            return None
        return respelled(tally, self.read(new).values if isinstance(new, Rows) else new.terms())


def _values(cells: Coded, picks: Offsets) -> list[str]:
    return [cells.values[code] for code in cells.codes[picks].tolist() if code >= 0]

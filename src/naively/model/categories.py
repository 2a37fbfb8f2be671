"""Categories and binary features: their counts, the textbook's evidence, and their tuned lift."""

from typing import ClassVar

import numpy as np

from naively.base.options import Amount
from naively.base.types import Floats, Ids, Offsets
from naively.model.counts import rarity
from naively.model.evidence import Ratio
from naively.model.lift import CellFamily, Layout, Reading, counts_at, lift, shares, without
from naively.model.shapes import Axis
from naively.model.tally import ColumnFeature, Distribution, Tally
from naively.model.vocabulary import TermTally, unseen_terms
from naively.schema import Labelled, Rows
from naively.schema.coding import Coded

_MAX_LISTED = 200
# The key of an empty cell. It is past the end of any tally, and so has no counts.
_EMPTY = np.int32(2**31 - 1)


class Categories(ColumnFeature[TermTally], tag="categories"):
    """How often each value occurs. A binary column always has the values 0 and 1.

    Among numbers or dates, the values are the words, and one more for every other cell. The
    column's evidence is then P(word or not | class) × P(number | not a word, class).
    """

    binary: bool = False

    tally_type: ClassVar = TermTally

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("binary",) if self.binary else ("category", "number", "date")

    def read(self, rows: Rows) -> Coded:
        if not self.binary:
            return rows.categories(self.column)
        codes = np.fmax(rows.numbers(self.column), -1).astype(np.int32)
        return Coded(codes=codes, values=["0", "1"])

    def count(self, tally: TermTally, data: Labelled) -> None:
        cells = self.read(data.rows)
        tally.count_values(cells.values, cells.codes, data.labels, data.weights)

    def distribution(self, tally: TermTally) -> Distribution:
        if self.binary:
            return Distribution(np.array([0.0, 1.0]), tally.key_totals(tally.find(["0", "1"])))
        rows = tally.key_totals()
        live = int(np.count_nonzero(rows))
        keys = np.argsort(-rows, kind="stable")[: min(live, _MAX_LISTED)].astype(np.int32)
        return Distribution(tally.terms(keys), rows[keys], live - len(keys))

    def novelty(self, tally: TermTally, rows: Rows, own: Floats, unit: float) -> Floats:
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


def _values(cells: Coded, picks: Offsets) -> list[str]:
    return [cells.values[code] for code in cells.codes[picks].tolist() if code >= 0]


class _ByValue(CellFamily):
    """A key is the id of a value, -1 for one that was never seen, or `_EMPTY`."""

    feature: Categories
    smoothing: Amount

    def locate(self, tally: Tally, rows: Rows) -> tuple[Offsets, Ids]:
        cells = self.feature.read(rows)
        keys = np.append(_EMPTY, tally[self.feature].find(cells.values))
        return np.add(cells.codes, 1, dtype=np.int64), keys

    def layout(self, tally: Tally) -> Layout:
        column, table = self.feature.column, tally[self.feature]
        if self.feature.binary:
            values, axis = ["0", "1"], Axis(column, points=np.array([0.0, 1.0]))
        else:
            values = sorted(table.terms(table.live()))
            axis = Axis(column, values=values)
        return (axis,), np.arange(len(values), dtype=np.int32)[:, None], table.find(values)


class Categorical(_ByValue, tag="categorical"):
    weights: ClassVar = (1,)

    def read(self, tally: Tally, keys: Ids, own: Floats | None) -> Reading:
        counts = counts_at(tally[self.feature], keys, own)
        known = keys != _EMPTY if self.feature.binary else counts.sum(axis=0) > 0
        log = self._log(self.ratio(tally, counts.T, None if own is None else own.T))
        return Reading([np.where(known, log.T, 0)], counts, known)

    def ratio(self, tally: Tally, counts: Floats, own: Floats | None = None) -> Ratio:
        table = tally[self.feature]
        outcomes = 2 if self.feature.binary else int(table.sizes().sum())
        return Ratio(counts, without(table.totals().sum(axis=0), own), self.smoothing, outcomes)

    def _log(self, ratio: Ratio) -> Floats:
        return ratio.log()


class CategoryLift(_ByValue, tag="levels"):
    weights: tuple[Amount] = (1,)

    def read(self, tally: Tally, keys: Ids, own: Floats | None) -> Reading:
        counts = counts_at(tally[self.feature], keys, own)
        totals = without(tally[self.feature].totals().sum(axis=0)[:, None], own)
        log = np.log(lift(counts, shares(totals), self.smoothing))
        return Reading([log], counts, counts.sum(axis=0) > 0)

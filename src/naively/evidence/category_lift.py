"""Categories and binary features in a tuned model: the lift of each value."""

from __future__ import annotations

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Offsets
from naively.evidence.categorical import laid_out
from naively.evidence.lift import CellLifts, LiftFamily, Weight, lift, shares, without
from naively.evidence.shapes import Axis
from naively.options import Amount
from naively.schema import Rows
from naively.tally.categories import Categories
from naively.tally.tally import Tally


class CategoryLift(LiftFamily, msgspec.Struct, frozen=True, tag="levels"):
    feature: Categories
    smoothing: Amount
    weights: tuple[Weight] = (1,)

    def sources(self, tally: Tally) -> CategorySources:
        return CategorySources(self, tally)


class CategorySources:
    def __init__(self, settings: CategoryLift, tally: Tally) -> None:
        self._feature, self._smoothing = settings.feature, settings.smoothing
        self._tally = tally[self._feature]
        self._totals = self._tally.totals().sum(axis=0)[:, None]

    def locate(self, rows: Rows) -> tuple[Offsets, Ids]:
        cells = self._feature.read(rows)
        # An empty cell has the code -1, and so the last key.
        return cells.codes.astype(np.int64), np.append(self._tally.find(cells.values), np.int32(-1))

    def read(self, keys: Ids, own: Floats | None) -> CellLifts:
        counts = without(np.ascontiguousarray(self._tally.dense(keys).T), own)
        log = np.log(lift(counts, shares(without(self._totals, own)), self._smoothing))
        return CellLifts([log], counts, counts.sum(axis=0) > 0)

    def layout(self) -> tuple[tuple[Axis, ...], Ids, Ids]:
        axis, slots, keys = laid_out(self._feature, self._tally)
        return (axis,), slots, keys

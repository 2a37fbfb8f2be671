"""Categories and binary features: P(value | c) = (n_vc + α) / (n_c + α × values)."""

from __future__ import annotations

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Mask
from naively.evidence.protocol import Evidence, Family, LeftOut, Part
from naively.evidence.ratio import Ratio
from naively.evidence.shapes import Axis, Lookup
from naively.options import Amount, Options
from naively.schema import Rows, Schema
from naively.tally.categories import Categories
from naively.tally.tally import Tally
from naively.tally.term_tally import TermTally


class Categorical(Family, msgspec.Struct, frozen=True, tag="categorical"):
    feature: Categories
    smoothing: Amount

    @classmethod
    def offer(cls, schema: Schema, options: Options) -> list[Categorical]:
        return [
            cls(Categories(column.name, column.kind == "binary"), options.smoothing_or(1.0))
            for column in schema.columns
            if options.plain and column.kind in ("category", "binary")
        ]

    def estimate(self, tally: Tally) -> CategoricalEvidence:
        return CategoricalEvidence(self, tally)


def laid_out(feature: Categories, tally: TermTally) -> tuple[Axis, Ids, Ids]:
    """The axis of a column's values, their slots, and their keys in the tally."""
    if feature.binary:
        values, axis = ["0", "1"], Axis(feature.column, points=np.array([0.0, 1.0]))
    else:
        values = sorted(tally.terms(tally.live()))
        axis = Axis(feature.column, values=values)
    return axis, np.arange(len(values), dtype=np.int32)[:, None], tally.find(values)


class CategoricalEvidence(Evidence):
    def __init__(self, settings: Categorical, tally: Tally) -> None:
        self._feature, self._smoothing = settings.feature, settings.smoothing
        self._tally = tally[self._feature]
        self._totals = self._tally.totals().sum(axis=0)
        self._outcomes = 2 if self._feature.binary else int(self._tally.sizes().sum())

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        codes, counts, known = self._look_up(rows)
        table = np.where(known, self._ratio(counts).log().T, 0)
        return table.take(codes, axis=1).T, known[codes]

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        codes, counts, known = self._look_up(left_out.rows)
        own = left_out.own * known[codes, None]
        counts, totals = np.maximum(counts[codes] - own, 0), np.maximum(self._totals - own, 0)
        known = known[codes] & (self._feature.binary | counts.any(axis=1))
        log = Ratio(counts, totals, self._smoothing, self._outcomes).log()
        return np.where(known[:, None], log, 0), known

    def parts(self, row: Rows) -> list[Part]:
        (code,), counts, known = self._look_up(row)
        column = self._feature.column
        if not known[code]:
            return [Part(column, row.cell(column, 0))]
        ratio = self._ratio(counts[code])
        return [Part(column, row.cell(column, 0), ratio.log(), counts=counts[code], ratio=ratio)]

    def shape(self) -> Lookup:
        axis, slots, keys = laid_out(self._feature, self._tally)
        counts = self._tally.dense(keys)
        return Lookup((axis,), slots, self._ratio(counts).log(), counts)

    def _ratio(self, counts: Floats) -> Ratio:
        return Ratio(counts, self._totals, self._smoothing, self._outcomes)

    def _look_up(self, rows: Rows) -> tuple[Ids, Floats, Mask]:
        """Each row's code, and by code the counts and whether they are evidence.

        The last entry stands for an empty cell, whose code is -1.
        """
        cells = self._feature.read(rows)
        keys = np.append(self._tally.find(cells.values), np.int32(-1))
        known = keys >= 0
        known[:-1] |= self._feature.binary
        return cells.codes, self._tally.dense(keys), known

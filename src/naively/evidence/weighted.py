"""Any family's evidence, times the one weight that tuning gives it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

import msgspec

from naively.arrays import Floats, Mask
from naively.evidence.protocol import Evidence, Family, LeftOut, Part, Table
from naively.evidence.shapes import Lexicon, Shape
from naively.schema import Rows
from naively.tally.feature import Feature, Plan
from naively.tally.tally import Tally


class Weighted(Family, msgspec.Struct, frozen=True, tag="weighted"):
    """weight × the evidence of `inner`. The weight is above 0, since evidence may be infinite."""

    inner: Family
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e100)]

    @property
    def feature(self) -> Feature[Any]:
        return self.inner.feature

    @property
    def plan(self) -> Plan:
        return self.inner.plan

    def estimate(self, tally: Tally) -> WeightedEvidence:
        return WeightedEvidence(self, tally)


class WeightedEvidence(Evidence):
    def __init__(self, settings: Weighted, tally: Tally) -> None:
        self._inner, self._weight = settings.inner.estimate(tally), settings.weight

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        log, known = self._inner.score(rows, threads)
        return self._weight * log, known

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        log, known = self._inner.leave_one_out(left_out, threads)
        return self._weight * log, known

    def parts(self, row: Rows) -> list[Part]:
        return [self._weigh(part) for part in self._inner.parts(row)]

    def by_column(self, rows: Rows, threads: int) -> Iterable[tuple[str, Floats]] | None:
        parts = self._inner.by_column(rows, threads)
        return parts and ((column, self._weight * log) for column, log in parts)

    def novelty(self, rows: Rows, own: Floats | None, threads: int) -> Floats | None:
        return self._inner.novelty(rows, own, threads)

    def shape(self) -> Shape | None:
        shape = self._inner.shape()
        return shape and shape.times(self._weight)

    def table(self) -> Table | None:
        table = self._inner.table()
        return table and table.times(self._weight)

    def lexicon(self) -> Lexicon | None:
        if not (lexicon := self._inner.lexicon()):
            return None
        return replace(lexicon, log=lambda terms: self._weight * lexicon.log(terms))

    def _weigh(self, part: Part) -> Part:
        if part.log is None:
            return part
        inner = part.expand
        expand = None if inner is None else lambda: [self._weigh(each) for each in inner()]
        return replace(part, log=self._weight * part.log, ratio=None, expand=expand)

"""Any family's evidence in a tuned model of several labels, with a weight for each label."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from naively.arrays import Floats, Mask
from naively.evidence.protocol import Evidence, Family, LeftOut, Part
from naively.evidence.shapes import Lookup
from naively.options import Amount
from naively.schema import Rows
from naively.tally.feature import Feature, Plan
from naively.tally.tally import Tally


class ByLabel(Family, msgspec.Struct, frozen=True, tag="by_label"):
    """weight × the label's factor × (its evidence under `inner` - that of every row).

    `factors` go by canonical text, and are 1 for a label that tuning has not seen.
    """

    inner: Family
    weight: Amount
    factors: dict[str, Amount] = {}

    @property
    def feature(self) -> Feature[Any]:
        return self.inner.feature

    @property
    def plan(self) -> Plan:
        return self.inner.plan

    def estimate(self, tally: Tally) -> ByLabelEvidence:
        factors = np.array([self.factors.get(text, 1.0) for text in tally.classes.texts])
        return ByLabelEvidence(self.inner.estimate(tally), self.weight * factors)


class ByLabelEvidence(Evidence):
    def __init__(self, inner: Evidence, weights: Floats) -> None:
        self._inner, self._weights = inner, weights

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        log, known = self._inner.score(rows, threads)
        return self._weigh(log), known

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        log, known = self._inner.leave_one_out(left_out, threads)
        return self._weigh(log), known

    def parts(self, row: Rows) -> list[Part]:
        parts = self._inner.parts(row)
        return [p if p.log is None else replace(p, log=self._weigh(p.log)) for p in parts]

    def shape(self) -> Lookup | None:
        shape = self._inner.shape()
        return replace(shape, log=self._weigh(shape.log)) if isinstance(shape, Lookup) else None

    def _weigh(self, log: Floats) -> Floats:
        weighted: Floats = self._weights * (log - log[..., -1:])
        return weighted

"""A textbook model of terms that the user chose, with the one weight that tuning gives it."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import msgspec

from naively.arrays import Floats, Mask
from naively.evidence.bernoulli import Bernoulli
from naively.evidence.multinomial import Multinomial
from naively.evidence.protocol import LeftOut, Part
from naively.evidence.shapes import Lexicon
from naively.schema import Rows
from naively.tally.bags import Bag, Words
from naively.tally.whole import Tally


class Weighted(msgspec.Struct, frozen=True, tag="weighted"):
    """weight × the evidence of `inner`. The weight is above 0, since evidence may be infinite."""

    inner: Multinomial | Bernoulli
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e100)]

    @property
    def feature(self) -> Words | Bag:
        return self.inner.feature

    def estimate(self, tally: Tally) -> WeightedEvidence:
        return WeightedEvidence(self, tally)


class WeightedEvidence:
    def __init__(self, settings: Weighted, tally: Tally) -> None:
        self._inner, self._weight = settings.inner.estimate(tally), settings.weight

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        log, known = self._inner.score(rows, threads)
        return self._weight * log, known

    def held_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        log, known = self._inner.held_out(left_out, threads)
        return self._weight * log, known

    def parts(self, row: Rows) -> list[Part]:
        return [self._weigh(part) for part in self._inner.parts(row)]

    def shape(self) -> Lexicon:
        lexicon = self._inner.shape()
        return replace(lexicon, log=lambda terms: self._weight * lexicon.log(terms))

    def _weigh(self, part: Part) -> Part:
        if part.log is None:
            return part
        inner = part.expand
        expand = None if inner is None else lambda: [self._weigh(each) for each in inner()]
        return replace(part, log=self._weight * part.log, ratio=None, expand=expand)

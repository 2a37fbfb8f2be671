"""The textbook classifier for several labels: each label against the rows that lack it.

A label's evidence is log P(x | label) - log P(x | not label), exactly as a plain model of those
two classes gives it.
"""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
import numpy as np

from naively.arrays import Floats, Mask
from naively.evidence.categorical import laid_out
from naively.evidence.gaussian import FARTHEST, usable_normals
from naively.evidence.label_sums import LabelSums, TermCounts
from naively.evidence.protocol import Evidence, Family, LeftOut, Part
from naively.evidence.ratio import Ratio
from naively.evidence.shapes import Lexicon, Lookup, log_density
from naively.evidence.term_sums import Vocabulary
from naively.evidence.term_table import TermTable
from naively.schema import Rows
from naively.tally.bags import Bag, Words
from naively.tally.categories import Categories
from naively.tally.feature import Feature
from naively.tally.moments import Numbers
from naively.tally.tally import Tally


class OneVsRest(Family, msgspec.Struct, frozen=True, tag="one_vs_rest"):
    """The multinomial, categorical or normal likelihood ratio, whichever fits the feature."""

    feature: Words | Bag | Categories | Numbers
    smoothing: Annotated[float, msgspec.Meta(gt=0, le=1e100)]

    def estimate(self, tally: Tally) -> Evidence:
        if isinstance(self.feature, Categories):
            return _CategoryRatios(self.feature, tally, self.smoothing)
        if isinstance(self.feature, Numbers):
            return _NormalRatios(self.feature, tally)
        return _TermRatios(self.feature, tally, self.smoothing)


def _rest(counts: Floats) -> Floats:
    """For each class along the last axis, the count in the rows that lack it."""
    return np.maximum(counts[..., -1:] - counts, 0)


class _Ratios(Evidence):
    def __init__(self, feature: Feature[Any]) -> None:
        self._name, self._cell = feature.name, feature.cell

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        raise ValueError("a plain model of several labels has no leave-one-out scores")

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row, 1)
        return [Part(self._name, self._cell(row, 0), log if known else None)]


class _TermRatios(_Ratios):
    def __init__(self, feature: Words | Bag, tally: Tally, smoothing: float) -> None:
        super().__init__(feature)
        self._vocabulary, self._smoothing = Vocabulary(feature, tally, 0), smoothing
        totals, added = self._vocabulary.totals, smoothing * max(self._vocabulary.size, 1)
        unlisted = np.log(_rest(totals) + added) - np.log(totals + added)
        unlisted[-1] = 0
        self._sums = LabelSums(self._vocabulary, self._log, unlisted)

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        return self._sums(rows, threads)

    def parts(self, row: Rows) -> list[Part]:
        vocabulary = self._vocabulary
        terms, repeats, unknown = vocabulary.split(row)
        logs, counts = self._sums.log(terms) * repeats[:, None], vocabulary.counts.dense(terms)
        found = zip(vocabulary.reader.names(terms), logs, repeats.tolist(), counts, strict=True)
        return [Part(vocabulary.name, *each) for each in found] + unknown

    def table(self) -> TermTable:
        return self._sums.table()

    def lexicon(self) -> Lexicon:
        return self._sums.lexicon()

    def _log(self, found: TermCounts) -> Floats:
        """log (n + α) / (total - n + α), less its value at n = 0, which the last class negates."""
        smoothing = self._smoothing
        absent = np.log(smoothing) - np.log(found.totals + smoothing)
        odds = np.log(found.counts + smoothing) - np.log(found.totals - found.counts + smoothing)
        log: Floats = found.is_label * odds - absent
        return log


class _CategoryRatios(_Ratios):
    def __init__(self, feature: Categories, tally: Tally, smoothing: float) -> None:
        super().__init__(feature)
        self._feature, self._tally, self._smoothing = feature, tally[feature], smoothing
        self._totals = self._tally.totals().sum(axis=0)
        self._outcomes = 2 if feature.binary else int(self._tally.sizes().sum())

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        cells = self._feature.read(rows)
        keys = np.append(self._tally.find(cells.values), np.int32(-1))
        known = keys >= 0
        known[:-1] |= self._feature.binary
        log = self._log(self._tally.dense(keys)) * known[:, None]
        return log[cells.codes], known[cells.codes]

    def shape(self) -> Lookup:
        axis, slots, keys = laid_out(self._feature, self._tally)
        counts = self._tally.dense(keys)
        return Lookup((axis,), slots, self._log(counts), counts)

    def _log(self, counts: Floats) -> Floats:
        log = Ratio(counts, self._totals, self._smoothing, self._outcomes).log()
        log -= Ratio(_rest(counts), _rest(self._totals), self._smoothing, self._outcomes).log()
        log[:, -1] = 0
        return log


class _NormalRatios(_Ratios):
    def __init__(self, feature: Numbers, tally: Tally) -> None:
        super().__init__(feature)
        self._column, own = feature.column, tally[feature].by_class()
        self._centre, self._deviation = float(own[1][-1]), float(own[2][-1])
        sides = own, tally[feature].last_less_each()
        self._normals = [usable_normals(*s, self._centre, self._deviation or 1.0) for s in sides]

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        reach = FARTHEST * self._deviation
        x = rows.numbers(self._column).clip(self._centre - reach, self._centre + reach)[:, None]
        own, rest = (log_density(x, *normal) for normal in self._normals)
        known = ~np.isnan(x) & (self._deviation > 0)
        return np.where(known, own - rest, 0), known[:, 0]

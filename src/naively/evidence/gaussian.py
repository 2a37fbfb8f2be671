"""Numbers: P(x | c) is the normal density with the class's mean and variance."""

from __future__ import annotations

import math
import sys
from typing import TypeAlias

import msgspec
import numpy as np

from naively.arrays import Floats, Mask
from naively.evidence.protocol import Evidence, Family, LeftOut, Part
from naively.evidence.shapes import Normal, log_density
from naively.options import Options
from naively.schema import Rows, Schema
from naively.tally.moments import Numbers
from naively.tally.tally import Tally

# Both are in standard deviations of the whole column, so that its unit does not matter.
_NARROWEST = math.sqrt(1e-9)
FARTHEST = 1e6
# Below this share of a variance, what a subtraction leaves is rounding error.
_ROUNDING = 1e-9

Stat: TypeAlias = Floats | float


class Gaussian(Family, msgspec.Struct, frozen=True, tag="gaussian"):
    feature: Numbers

    @classmethod
    def offer(cls, schema: Schema, options: Options) -> list[Gaussian]:
        names = (*schema.names("number"), *schema.names("date")) if options.plain else ()
        return [cls(Numbers(name)) for name in names]

    def estimate(self, tally: Tally) -> GaussianEvidence:
        return GaussianEvidence(self, tally)


def usable_normals(
    weights: Floats, means: Floats, deviations: Floats, centre: Stat, deviation: Stat
) -> tuple[Floats, Floats]:
    """Means and standard deviations by class. A class that lacks one gets the whole column's."""
    return (
        np.where(weights > 0, means, centre),
        np.where(deviations > 0, np.maximum(deviations, _NARROWEST * deviation), deviation),
    )


def _without(
    x: Floats, own: Floats, weights: Stat, means: Stat, deviations: Stat
) -> tuple[Floats, Floats, Floats]:
    """Weights, means and standard deviations once the value x, of weight `own`, is removed."""
    left = np.maximum(weights - own, 0)
    share = np.divide(own, left, out=np.zeros_like(left), where=left > 0)
    variances = np.square(deviations) * (1 + share) - share * (1 + share) * np.square(x - means)
    real = (left > 0) & (variances > _ROUNDING * np.square(deviations) * (1 + share))
    return left, means - share * (x - means), np.sqrt(np.where(real, variances, 0))


class GaussianEvidence(Evidence):
    def __init__(self, settings: Gaussian, tally: Tally) -> None:
        self._column = settings.feature.column
        moments = tally[settings.feature]
        self._by_class = moments.by_class()
        self._weight, self._centre, deviation = moments.pooled()
        # A column that never varied cannot tell classes apart.
        self._varies = deviation > 0
        weight = float(self._varies)
        self._deviation = deviation or 1.0
        normals = usable_normals(*self._by_class, self._centre, self._deviation)
        # Clipping keeps a far outlier's score finite, and still on the side that it lies on.
        low = max(self._centre - FARTHEST * self._deviation, -sys.float_info.max)
        high = min(self._centre + FARTHEST * self._deviation, sys.float_info.max)
        self._normal = Normal(self._column, *normals, low, high, self._by_class[0], weight)
        self._high = min(self._centre + FARTHEST * self._deviation, sys.float_info.max)

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        x, normal = self._read(rows), self._normal
        known = ~np.isnan(x) & self._varies
        log = log_density(x, normal.means[:, None], normal.deviations[:, None]).T
        if not known.all():
            log[~known] = 0
        return log, known

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        # In standard units the squares cannot overflow.
        def standard(x: Floats) -> Floats:
            return (x / 2 - self._centre / 2) / self._deviation * 2

        x = standard(self._read(left_out.rows))[:, None]
        own = left_out.own * ~np.isnan(x)
        x = np.nan_to_num(x)
        weights, means, deviations = self._by_class
        means = standard(np.where(weights > 0, means, self._centre))
        _, centre, deviation = _without(x, own.sum(axis=1, keepdims=True), self._weight, 0, 1)
        known = (deviation[:, 0] > 0) & own.any(axis=1) & self._varies
        deviation[~known] = 1
        by_class = _without(x, own, weights, means, deviations / self._deviation)
        log = log_density(x, *usable_normals(*by_class, centre, deviation))
        log -= math.log(self._deviation)
        return np.where(known[:, None], log, 0), known

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row, 1)
        value = row.cell(self._column, 0)
        if not known:
            return [Part(self._column, value)]
        return [Part(self._column, value, log, counts=self._by_class[0])]

    def shape(self) -> Normal:
        return self._normal

    def _read(self, rows: Rows) -> Floats:
        return rows.numbers(self._column).clip(self._normal.low, self._normal.high)

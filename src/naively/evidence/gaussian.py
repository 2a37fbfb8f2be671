"""Numbers: P(x | c) is the normal density with the class's mean and variance."""

from __future__ import annotations

import math
import sys

import msgspec
import numpy as np

from naively.arrays import Floats, Mask
from naively.evidence.protocol import LeftOut, Part
from naively.evidence.shapes import Bell
from naively.schema import Rows
from naively.tally.cells import Numbers
from naively.tally.whole import Tally

# Both are in units of the column's own spread, so that its unit of measure does not matter.
_NARROWEST = math.sqrt(1e-9)
_FARTHEST = 1e6
# Below this share of a variance, what a subtraction leaves is rounding error.
_ROUNDING = 1e-9
_LOG_ROOT_TAU = math.log(math.tau) / 2


class Gaussian(msgspec.Struct, frozen=True, tag="gaussian"):
    feature: Numbers

    def estimate(self, tally: Tally) -> GaussianEvidence:
        return GaussianEvidence(self, tally)


def log_density(x: Floats, means: Floats, spreads: Floats) -> Floats:
    """log N(x; mean, spread) = -z²/2 - log spread - log √(2π), over arrays that broadcast."""
    # Halving first keeps the difference of two huge numbers finite.
    log: Floats = x / 2 - means / 2
    log /= spreads
    log *= log
    log *= -2
    log -= np.log(spreads) + _LOG_ROOT_TAU
    return log


def usable_bells(
    weights: Floats, means: Floats, spreads: Floats, centre: Floats | float, spread: Floats | float
) -> tuple[Floats, Floats]:
    """Means and spreads by class, where a class that lacks one borrows the whole column's."""
    return (
        np.where(weights > 0, means, centre),
        np.where(spreads > 0, np.maximum(spreads, _NARROWEST * spread), spread),
    )


def _without(
    x: Floats, own: Floats, weights: Floats | float, means: Floats | float, spreads: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Weights, means and spreads once the value x, with weight `own`, is taken out."""
    left = np.maximum(weights - own, 0)
    share = np.divide(own, left, out=np.zeros_like(left), where=left > 0)
    variances = np.square(spreads) * (1 + share) - share * (1 + share) * np.square(x - means)
    real = (left > 0) & (variances > _ROUNDING * np.square(spreads) * (1 + share))
    return left, means - share * (x - means), np.sqrt(np.where(real, variances, 0))


class GaussianEvidence:
    def __init__(self, settings: Gaussian, tally: Tally) -> None:
        self._column = settings.feature.column
        moments = tally[settings.feature]
        self._by_class = moments.by_class()
        self._weight, self._centre, spread = moments.pooled()
        # A column that never varied cannot tell classes apart.
        self._varies = spread > 0
        self._spread = spread or 1.0
        self._means, self._spreads = usable_bells(*self._by_class, self._centre, self._spread)
        # Clipping keeps a far outlier's score finite, and still on the side that it lies on.
        self._low = max(self._centre - _FARTHEST * self._spread, -sys.float_info.max)
        self._high = min(self._centre + _FARTHEST * self._spread, sys.float_info.max)

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        x = rows.numbers(self._column).clip(self._low, self._high)
        known = ~np.isnan(x) & self._varies
        log = log_density(x, self._means[:, None], self._spreads[:, None]).T
        if not known.all():
            log[~known] = 0
        return log, known

    def held_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        # In standard units the squares cannot overflow.
        def standard(x: Floats) -> Floats:
            return (x / 2 - self._centre / 2) / self._spread * 2

        x = standard(left_out.rows.numbers(self._column).clip(self._low, self._high))[:, None]
        own = left_out.own * ~np.isnan(x)
        x = np.nan_to_num(x)
        weights, means, spreads = self._by_class
        means = standard(np.where(weights > 0, means, self._centre))
        _, centre, spread = _without(x, own.sum(axis=1, keepdims=True), self._weight, 0, 1)
        known = (spread[:, 0] > 0) & own.any(axis=1) & self._varies
        spread[~known] = 1
        by_class = _without(x, own, weights, means, spreads / self._spread)
        log = log_density(x, *usable_bells(*by_class, centre, spread)) - math.log(self._spread)
        return np.where(known[:, None], log, 0), known

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row, 1)
        value = row.cell(self._column, 0)
        if not known:
            return [Part(self._column, value)]
        return [Part(self._column, value, log, counts=self._by_class[0])]

    def shape(self) -> Bell:
        return Bell(
            self._column,
            self._means,
            self._spreads,
            self._low,
            self._high,
            self._by_class[0],
            weight=float(self._varies),
        )

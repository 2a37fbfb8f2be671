"""Confidence bounds for a proportion, and the curve of rows flagged and caught by threshold."""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from naively.base.types import Floats, Mask, Record, sums_by

# A `Curve` as a model file holds it.
Points: TypeAlias = tuple[tuple[float, float, float], ...]

# Infinite log odds are clipped to this, which a model file can hold.
_MAX_LOG_ODDS = 1e300
# Log odds that are equal as fractions can differ by this much as floats.
ROUNDING = 1e-9
# Past these log odds, a probability is too near 0 or 1 to be written in decimals.
_WRITABLE = 11
# A class is rare if the next smallest is this many times as large, and it has this many rows.
_RARE_RATIO, _RARE_ROWS = 4, 10


def lower_bound(share: Floats | float, rows: Floats | float, confidence: float) -> Floats:
    """The one-sided Wilson lower bound on the true proportion, at this confidence level."""
    z = NormalDist().inv_cdf(confidence)
    margin = z * np.sqrt(np.maximum(rows * share * (1 - share), 0) + z**2 / 4)
    return np.clip((rows * share + z**2 / 2 - margin) / (rows + z**2), 0, share)


def exceeds(share: Floats, rows: Floats | float, level: float, confidence: float) -> Mask:
    """Whether the true proportion is above `level`, by a one-sided likelihood-ratio test.

    With its continuity correction it is near the exact binomial test, also for a share near 1 at a
    high confidence level, where Wilson's bound asks for far more rows.
    """
    p = np.clip(share - 0.5 / np.maximum(rows, 1e-300), 1e-12, 1 - 1e-12)
    with np.errstate(divide="ignore", invalid="ignore"):
        divergence = p * np.log(p / level) + (1 - p) * np.log((1 - p) / (1 - level))
        shown: Mask = 2 * rows * divergence >= NormalDist().inv_cdf(confidence) ** 2
    return shown & (p > level)


def interval(share: float, rows: float) -> tuple[float, float]:
    """The two-sided 95% interval."""
    return float(lower_bound(share, rows, 0.975)), 1 - float(lower_bound(1 - share, rows, 0.975))


def rare_class(rows: Floats) -> int | None:
    """The number of the one class that has far fewer rows than every other, if there is one."""
    smallest, *others = np.argsort(rows, kind="stable").tolist()
    if others and _RARE_ROWS <= rows[smallest] <= rows[others[0]] / _RARE_RATIO:
        return int(smallest)
    return None


def log_odds(log: Floats) -> Floats:
    """Each class against the rest, from log probabilities. These do not round to a tie at 1."""
    rows, best, others = np.arange(len(log)), log.argmax(axis=1), log.copy()
    others[rows, best] = -np.inf
    odds: Floats = log - np.log1p(-np.exp(others))
    odds[rows, best] -= np.logaddexp.reduce(others, axis=1)
    return odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)


class Curve(Record):
    """By descending threshold in log odds: the weight of the rows that reach it, and of the hits.

    A hit is a row of one class, whose last threshold flags every row; or else a right answer.
    """

    thresholds: Floats
    flagged: Floats
    caught: Floats

    @classmethod
    def of(cls, scores: Floats, positive: Mask, weights: Floats) -> "Curve":
        """The exact curve, with a threshold at every distinct score."""
        negated, ranks = np.unique(-scores, return_inverse=True)
        flagged, caught = (sums_by(ranks, w).cumsum() for w in (weights, weights * positive))
        return cls(-negated, flagged, caught)

    @classmethod
    def from_points(cls, points: Points) -> "Curve":
        return cls(*np.reshape(points, (-1, 3)).T)

    def points(self, most: int | None = None) -> Points:
        """All the points, or at most so many that are evenly spaced among them."""
        points = np.column_stack([self.thresholds, self.flagged, self.caught])
        if most and len(points) > most:
            points = points[np.linspace(0, len(points) - 1, most).round().astype(int)]
        return tuple(map(tuple, points.tolist()))

    @property
    def rows(self) -> float:
        return float(self.flagged[-1])

    @property
    def positives(self) -> float:
        return float(self.caught[-1])

    @property
    def probabilities(self) -> Floats:
        return np.exp(-np.logaddexp(0, -self.thresholds))

    @property
    def precisions(self) -> Floats:
        precisions: Floats = self.caught / self.flagged.clip(1e-300)
        return precisions.clip(0, 1)

    @property
    def recalls(self) -> Floats:
        return self.caught / self.positives

    def auc(self) -> float | None:
        """The chance that a row of the class outscores another row, with a tie as half."""
        others = self.flagged - self.caught
        pairs = self.positives * others[-1]
        below = others[-1] - others + np.diff(others, prepend=0) / 2
        if pairs <= 0:
            return None
        return float(np.clip(np.diff(self.caught, prepend=0) @ below / pairs, 0, 1))

    def average_precision(self) -> float:
        """The mean, over the rows of the class, of the precision at that row's score."""
        return min(float(np.diff(self.recalls, prepend=0) @ self.precisions), 1)

    def gain(self, share: float) -> float:
        """The recall in this share of the rows, from the top. Tied rows count pro rata."""
        flagged, recalls = np.append(0, self.flagged), np.append(0, self.recalls)
        return float(np.interp(share * self.rows, flagged, recalls))

    def at(self, thresholds: Floats) -> "Curve":
        """The curve at other thresholds, in descending order."""
        reached = np.searchsorted(-self.thresholds, ROUNDING - thresholds, "right")
        return Curve(thresholds, *(np.append(0, x)[reached] for x in (self.flagged, self.caught)))

    def thinned(self, most: int) -> "Curve":
        """At most `most` thresholds at round probabilities, spread over recall and over rows."""
        steps = [(self.caught, most - most // 3 - 1), (self.flagged, most // 3)]
        picks = [np.searchsorted(x, np.linspace(0, x[-1], n + 1)[1:]) for x, n in steps]
        scores = self.thresholds[np.unique(np.concatenate(picks))].tolist()
        thresholds = {-_MAX_LOG_ODDS, *map(_rounded_down, scores)}
        return self.at(np.array(sorted(thresholds, reverse=True)))


def _rounded_down(odds: float) -> float:
    """The log odds of the next probability down that has three digits, in itself or in 1 - it."""
    if abs(odds) > _WRITABLE:
        return math.floor(odds * 100) / 100 if abs(odds) < 1e12 else odds
    lesser = 1 / (1 + math.exp(abs(odds)))
    unit = 10.0 ** (math.floor(math.log10(lesser)) - 2)
    lesser = unit * (math.ceil if odds > 0 else math.floor)(round(lesser / unit, 8))
    return math.copysign(math.log((1 - lesser) / lesser), odds)

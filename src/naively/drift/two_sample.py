"""Two-sample tests. Each gives an effect size, as a share of rows from 0 to 1, and a p-value.

The training side comes first, as shares and an effective number of rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from naively.arrays import Floats, sums_by

# The chi-squared approximation needs about this many rows in each cell.
_MIN_EXPECTED = 5


class Difference(NamedTuple):
    size: float
    p_value: float


def rise(share: float, rows: float, hits: float, size: float) -> Difference:
    """Whether `hits` of `size` rows is a higher share: Fisher's exact test, one-sided."""
    before, draws = round(share * rows), round(size)
    p = stats.hypergeom.sf(round(hits) - 1, round(rows) + draws, before + round(hits), draws)
    return Difference(max(hits / size - share, 0), float(p))


def mix(shares: Floats, rows: float, counts: Floats) -> Difference:
    """Whether values occur in other shares: Pearson's test, and the total variation distance."""
    size = counts.sum()
    # Rare values are pooled, in an order that the batch has no say in.
    order, cells = np.argsort(-shares, kind="stable"), np.empty(len(shares), np.intp)
    cell, expected = 0, 0.0
    for value in order.tolist():
        cells[value] = cell
        expected += shares[value] * min(rows, size)
        if expected >= _MIN_EXPECTED:
            cell, expected = cell + 1, 0.0
    # What is left over is one more cell, which may be small, and so has an exact test.
    before, after = sums_by(cells, shares, cell + 1), sums_by(cells, counts, cell + 1)
    distance = float(np.abs(after / size - before).sum() / 2)
    p = 2 * rise(before[-1], rows, after[-1], size).p_value
    table = np.array([before[:-1] * rows, after[:-1]])
    if cell > 1 and table[1].any():
        p = min(p, 2 * float(stats.chi2_contingency(table).pvalue))
    return Difference(distance, min(p, 1))


def shift(shares: Floats, rows: float, counts: Floats) -> Difference:
    """Whether numbers moved among ordered bins: the Kolmogorov-Smirnov test and distance."""
    size = counts.sum()
    distance = float(np.abs(np.cumsum(counts / size - shares)).max())
    return Difference(
        distance, float(stats.kstwobign.sf(distance / math.hypot(*_errors(rows, size))))
    )


def mean_shift(rows: float, mean: float, deviation: float, size: float) -> Difference:
    """Whether numbers moved, given their mean and deviation in training's standard units: a z-test.

    The size is the Kolmogorov-Smirnov distance of two normals that far apart.
    """
    before, after = _errors(rows, size)
    # A small batch of skewed numbers often understates their spread.
    z = abs(mean) / math.hypot(before, after * max(deviation, 1))
    return Difference(math.erf(abs(mean) / math.sqrt(8)), math.erfc(z / math.sqrt(2)))


def _errors(rows: float, size: float) -> tuple[float, float]:
    return 1 / math.sqrt(rows), 1 / math.sqrt(size)

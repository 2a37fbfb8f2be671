"""Near copies among numbers and vectors: repeated measurements, or embeddings of similar texts.

In any data some rows are close by chance, and then more are a little further apart. Near copies
show as a gap: many rows have a neighbour within some radius, and hardly more just beyond it.
Or most rows have the same number of neighbours within some radius, which chance would not give.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from naively.arrays import Floats, Offsets
from naively.schema import Rows

# With fewer dimensions, or fewer values in a column, rows are close by chance.
_MIN_DIMENSIONS, _MIN_VALUES = 3, 20
# The radius is found from this many rows, and this many of the neighbours of each.
_PROBES, _NEIGHBOURS = 64, 32
# This share of those rows must have a neighbour within it, making this many pairs,
_MIN_SHARE, _MIN_PAIRS = 0.2, 20
# and a radius so many times larger may add only this share of pairs.
_GAP, _MAX_GROWTH = 1.5, 0.05
# It is at most this share of the distance between two typical rows.
_MAX_RADIUS = 0.4
# By chance, at most 37% of rows have the same number of neighbours, unless that number is 0.
_SAME_NUMBER, _RADIUS_STEP = 0.65, 8
_BLOCK, _SAMPLED_ROWS = 256, 500
# A difference projects onto a random direction within this many standard deviations.
_DEVIATIONS = 4


def close_pairs(rows: Rows) -> Iterator[Offsets]:
    """Pairs of positions, as (2, pairs): for the numbers together, and for each vector column."""
    for points in _spaces(rows):
        filled = np.flatnonzero(~np.isnan(points).any(axis=1))
        if len(filled) > _NEIGHBOURS and points.shape[1] >= _MIN_DIMENSIONS:
            points = _standardised(points[filled])
            if radius := _radius(points):
                yield filled[_within(points, radius)]


def _spaces(rows: Rows) -> Iterator[Floats]:
    columns = map(rows.numbers, sorted(rows.schema.names("number")))
    if varied := [x for x in columns if _is_continuous(x[:_SAMPLED_ROWS])]:
        yield np.array(varied).T
    yield from map(rows.vectors, sorted(rows.schema.names("vector")))


def _is_continuous(values: Floats) -> bool:
    """Whether a column has many values, and is not mostly one value or empty."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(len(counts) >= _MIN_VALUES and counts.max() <= len(values) / 4)


def _standardised(points: Floats) -> Floats:
    """The points, scaled so that two typical ones are about 1 apart. Outliers set no scale."""
    low, middle, high = np.quantile(points[:_SAMPLED_ROWS], [0.1, 0.5, 0.9], axis=0)
    # Those quantiles of a normal distribution are 2.56 standard deviations apart.
    scale = np.where(high > low, high - low, 1) / 2.56 * np.sqrt(2 * points.shape[1])
    return np.asarray(((points - middle) / scale).clip(-1e3, 1e3), float)


def _squared_distances(some: Floats, others: Floats) -> Floats:
    squares: Floats = some @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", others, others)
    squares += np.einsum("ij,ij->i", some, some)[:, None]
    return squares


def _radius(points: Floats) -> float:
    """A distance that parts near copies from other rows, or 0 if there is none."""
    squares = _squared_distances(points[:: len(points) // _PROBES + 1], points)
    squares.partition(_NEIGHBOURS, axis=1)
    # Each row's nearest point is itself, and distances under a millionth are rounding errors.
    near = np.sqrt(np.sort(squares[:, : _NEIGHBOURS + 1], axis=1)[:, 1:].clip(1e-12))
    radii = np.sort(near, axis=None)
    within, beyond = (np.searchsorted(radii, radii * times, "right") for times in (1, _GAP))
    is_gap = (beyond <= within * (1 + _MAX_GROWTH)) & (within >= _MIN_PAIRS)
    is_gap &= (radii >= np.quantile(near[:, 0], _MIN_SHARE)) & (radii <= _MAX_RADIUS)
    # A row with no further neighbours listed would make any radius look like a gap.
    is_gap &= radii * _GAP < np.quantile(near[:, -1], _MIN_SHARE)
    if is_gap.any():
        return float(radii[is_gap].max()) * (1 + _GAP) / 2
    radii = radii[radii <= _MAX_RADIUS][::_RADIUS_STEP]
    counts = (near <= radii[:, None, None]).sum(axis=2)
    shares = [np.bincount(each, minlength=2)[1:_NEIGHBOURS].max() / len(near) for each in counts]
    return float(radii[np.argmax(shares)]) if max(shares, default=0) >= _SAME_NUMBER else 0


def _within(points: Floats, radius: float) -> Offsets:
    """Pairs that link each point to the next one within `radius`, along a random direction."""
    direction = np.random.RandomState(0).standard_normal(points.shape[1])
    order = np.argsort(places := points @ direction, kind="stable")
    points, places, pairs = points[order], places[order], []
    for start in range(0, len(points), _BLOCK):
        block = slice(start, start + _BLOCK)
        end = np.searchsorted(places, places[block][-1] + _DEVIATIONS * radius, "right")
        close = np.triu(_squared_distances(points[block], points[start:end]) <= radius**2, 1)
        linked = np.flatnonzero(close.any(axis=1))
        pairs.append(start + np.array([linked, close[linked].argmax(axis=1)]))
    return np.asarray(order[np.concatenate(pairs, axis=1)])

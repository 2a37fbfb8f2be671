"""Choosing the grid on which vectors are counted, from the tuning sample."""

from __future__ import annotations

import math

import numpy as np

from naively.arrays import Floats
from naively.tally.vectors import LARGEST_SCALE, SMALLEST_SCALE, STEPS, Grid, Surrogate

# In standard deviations. Anything farther is an outlier, which would swamp a covariance.
_REACH = 8
_TAILS = 0.01
_SURROGATES = 3
_MIN_PAIRS = 5
# A shared scale is a power of this, and its grid reaches this many scales.
_COARSE, _FAR = 16.0, 64
_MIN_ROWS = 4


def standard_grid(vectors: Floats) -> Grid:
    """A grid of each component's mean and standard deviation, with its tails winsorised."""
    centres, scales = zip(*map(_centre_and_scale, vectors.T), strict=True)
    return Grid(centres, scales, _REACH)


def vector_grid(vectors: Floats) -> Grid:
    """The grid for a column of vectors.

    If the components are alike in size, as an embedding's are, they share one scale. That keeps
    their geometry, and it is coarse so that models of like data have one plan, and can be merged.
    """
    vectors = vectors[~np.isnan(vectors).all(axis=1)].clip(-LARGEST_SCALE, LARGEST_SCALE)
    own, width = standard_grid(vectors), vectors.shape[1]
    lengths = np.sqrt(np.nansum(np.square(vectors), axis=1))
    length = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    scale = _COARSE ** round(math.log(length, _COARSE)) / math.sqrt(width)
    shared = Grid((0.0,) * width, (min(max(scale, SMALLEST_SCALE), LARGEST_SCALE),) * width, _FAR)
    varies = np.fmax.reduce(vectors, initial=-np.inf) > np.fmin.reduce(vectors, initial=np.inf)
    if len(vectors) < _MIN_ROWS or not varies.any():
        return shared
    centres, scales = (np.array(each)[varies] for each in (own.centres, own.scales))
    is_resolved = np.quantile(scales, 0.1, method="lower") >= length / math.sqrt(width) / _COARSE
    return shared if is_resolved and (abs(centres) + 3 * scales).max() <= _FAR * scale else own


def with_surrogates(grid: Grid, vectors: Floats) -> Grid:
    """The grid, with the components that best predict each one, by their correlation."""
    filled = ~np.isnan(vectors)
    values, mask = grid.points(vectors).values / STEPS, filled.astype(float)
    # Over the rows that have both components.
    squares = np.square(values).T @ mask
    correlations = values.T @ values / np.sqrt(squares * squares.T).clip(1e-12)
    correlations[mask.T @ mask < _MIN_PAIRS] = 0
    correlations = correlations.clip(-1, 1).round(3)
    strengths = np.abs(correlations) - 2 * np.eye(len(correlations))
    best = np.argsort(-strengths, kind="stable")[:, : min(_SURROGATES, len(strengths) - 1)]
    surrogates: list[tuple[Surrogate, ...]] = [
        tuple(zip(others.tolist(), (slopes[others] + 0.0).tolist(), strict=True))
        for others, slopes in zip(best, correlations, strict=True)
    ]
    return Grid(grid.centres, grid.scales, grid.reach, tuple(surrogates))


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    values = np.sort(values[~np.isnan(values)]).clip(-LARGEST_SCALE, LARGEST_SCALE)
    if not len(values):
        return 0.0, 1.0
    tail = int(np.ceil(_TAILS * len(values))) if len(values) > 2 else 0
    if values[tail] < values[-1 - tail]:
        values = values.clip(values[tail], values[-1 - tail])
    centre = float(values.mean())
    scale = float(values.std()) if values[0] < values[-1] else abs(centre) or 1.0
    # A step must be wider than the spacing of floats near the centre.
    return centre, min(max(scale, abs(centre) * 2**-40, SMALLEST_SCALE), LARGEST_SCALE)

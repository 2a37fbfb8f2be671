"""Choosing the grid on which vectors are counted, from the tuning sample."""

from __future__ import annotations

import numpy as np

from naively.arrays import Floats
from naively.tally.vectors import LARGEST_SCALE, SMALLEST_SCALE, STEPS, Grid, Surrogate

# In standard deviations. Anything farther is an outlier, which would swamp a covariance.
_REACH = 8
_TAILS = 0.01
_SURROGATES = 3
_MIN_PAIRS = 5


def standard_grid(vectors: Floats) -> Grid:
    """A grid of each component's mean and standard deviation, with its tails winsorised."""
    centres, scales = zip(*map(_centre_and_scale, vectors.T), strict=True)
    return Grid(centres, scales, _REACH)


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

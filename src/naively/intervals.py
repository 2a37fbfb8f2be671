"""Confidence bounds and tests for a proportion."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from naively.arrays import Floats, Mask


def lower_bound(share: Floats | float, rows: Floats | float, confidence: float) -> Floats:
    """The one-sided Wilson lower bound on the true proportion, at this confidence level."""
    z = NormalDist().inv_cdf(confidence)
    margin = z * np.sqrt(np.maximum(rows * share * (1 - share), 0) + z**2 / 4)
    bound: Floats = np.clip((rows * share + z**2 / 2 - margin) / (rows + z**2), 0, share)
    return bound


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

"""Wilson score intervals for a proportion."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from naively.arrays import Floats


def lower_bound(share: Floats | float, rows: Floats | float, confidence: float) -> Floats:
    """The one-sided lower bound on the true proportion, at this confidence level."""
    z = NormalDist().inv_cdf(confidence)
    margin = z * np.sqrt(np.maximum(rows * share * (1 - share), 0) + z**2 / 4)
    bound: Floats = np.clip((rows * share + z**2 / 2 - margin) / (rows + z**2), 0, share)
    return bound


def interval(share: float, rows: float) -> tuple[float, float]:
    """The two-sided 95% interval."""
    return float(lower_bound(share, rows, 0.975)), 1 - float(lower_bound(1 - share, rows, 0.975))

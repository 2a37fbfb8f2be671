"""How far a share that was measured on some rows can be from the true one."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from naively.arrays import Floats


def lower_bound(share: Floats | float, rows: Floats | float, confidence: float) -> Floats:
    """Wilson's bound: with this confidence, the true share is at least this high."""
    z = NormalDist().inv_cdf(confidence)
    spread = z * np.sqrt(np.maximum(rows * share * (1 - share), 0) + z**2 / 4)
    bound: Floats = np.clip((rows * share + z**2 / 2 - spread) / (rows + z**2), 0, share)
    return bound


def interval(share: float, rows: float) -> tuple[float, float]:
    """Wilson's two-sided 95% interval."""
    return float(lower_bound(share, rows, 0.975)), 1 - float(lower_bound(1 - share, rows, 0.975))

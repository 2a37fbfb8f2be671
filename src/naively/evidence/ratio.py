"""The smoothed fraction that every textbook probability is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from naively.arrays import Floats


class Ratio(NamedTuple):
    """((count + α) / (total + α × outcomes)) ** power, over arrays that broadcast."""

    counts: Floats
    totals: Floats
    smoothing: float
    outcomes: Floats | int
    power: int = 1

    def log(self) -> Floats:
        """The logarithm. 0/0 is taken as 1/outcomes, its limit as α falls to 0."""
        below = self.totals + self.smoothing * self.outcomes
        with np.errstate(divide="ignore", invalid="ignore"):
            log: Floats = np.log(self.counts + self.smoothing) - np.log(below)
            if not below.all():
                log = np.where(below > 0, log, -np.log(np.maximum(self.outcomes, 1)))
        return log if self.power == 1 else self.power * log

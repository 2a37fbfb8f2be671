"""Quantile bins, computed from a column's value counts, and kernel smoothing across them."""

from __future__ import annotations

import numpy as np

from naively.arrays import Floats, Offsets, sums_by
from naively.tally.histogram import Histogram

# The quantiles are denser towards both ends, which is where a rare class usually lies.
_RANKS = (1 - np.cos(np.pi * np.arange(1, 64) / 64)) / 2
_TAIL = 0.01


def rank_cuts(weights: Floats, ranks: Floats) -> Offsets:
    """Cut points near the quantiles `ranks`, as indexes into ascending values of these weights.

    A value that alone spans two of the quantiles gets a bin to itself.
    """
    if len(weights) <= len(ranks) + 1:
        return np.arange(1, len(weights))
    through = np.cumsum(weights)
    holders = np.searchsorted(through, ranks * through[-1])
    nearer_end = ranks * through[-1] > through[holders] - weights[holders] / 2
    heavy = holders[1:][holders[1:] == holders[:-1]]
    cuts = np.unique(np.concatenate([holders + nearer_end, heavy, heavy + 1]))
    return cuts[(cuts > 0) & (cuts < len(weights))]


def edges_at(tally: Histogram, cuts: Offsets) -> Floats:
    """The bin edge at each cut point: half way between the values on its two sides."""
    lowest, highest = tally.bounds()
    below, above = highest[cuts - 1], lowest[cuts]
    middle = below / 2 + above / 2
    return np.where(middle > below, middle, above)


def binned_counts(tally: Histogram, cuts: Offsets) -> Floats:
    """The counts between cut points, as (classes, bins)."""
    counts, bins = tally.rows(), len(cuts) + 1
    of_entries = np.searchsorted(cuts, counts.row_of_entries(), "right")
    cells = counts.indices.astype(np.int64) * bins + of_entries
    return sums_by(cells, counts.values, tally.classes * bins).reshape(-1, bins)


class Bins:
    """A column's bins. They depend on the order of its values and never on its classes."""

    def __init__(self, tally: Histogram) -> None:
        self._tally, self._weights = tally, tally.key_totals()
        self.cuts = rank_cuts(self._weights, _RANKS)
        self.edges = edges_at(tally, self.cuts)
        self.counts = binned_counts(tally, self.cuts)
        self.totals: Floats = self.counts.sum(axis=1, keepdims=True)
        sizes = self.counts.sum(axis=0)
        self._shares = shares = sizes / (sizes.sum() or 1)
        self._ranks = np.cumsum(shares) - shares / 2

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def smoothed(self, width: float) -> Floats:
        """The bins' counts, smoothed by a Gaussian kernel of bandwidth `width`."""
        # By rank alone, a value that most rows hold would push all the others together.
        places = (self._ranks + (np.arange(len(self)) + 0.5) / len(self)) / 2
        smoothed: Floats = self.counts @ np.exp(-np.square((places[:, None] - places) / width) / 2)
        return smoothed

    def standard_values(self) -> Floats:
        """Each bin's median, with far outliers clipped, standardised to mean 0 and variance 1."""
        if len(self) == 1:
            return np.zeros(1)
        through = np.cumsum(self._weights) / self._weights.sum()
        ranks = np.append(self._ranks, [_TAIL, 1 - _TAIL])
        # Quartering keeps the sums below finite.
        values = self._tally.bounds()[0][np.searchsorted(through[:-1], ranks)] / 4
        medians, (low, high) = values[:-2], values[-2:]
        if low < high:
            medians = medians.clip(low - (high - low), high + (high - low))
        medians = medians / (np.abs(medians).max() or 1)
        centred: Floats = medians - self._shares @ medians
        return centred / (float(np.sqrt(self._shares @ np.square(centred))) or 1)

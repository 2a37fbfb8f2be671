"""Cached aggregates of a count table, which are updated incrementally as its counts change."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from naively.arrays import Floats, Sparse, sums_by


class Totals:
    """How many keys there are, and their count in each class."""

    def __init__(self, classes: int) -> None:
        self.size, self.by_class = 0, np.zeros(classes)

    def change(self, rows: Sparse, sign: int) -> None:
        """Add these keys' counts, or subtract them if `sign` is -1."""
        self.size += sign * len(rows)
        self.by_class = self.by_class + sign * sums_by(rows.indices, rows.values, rows.width)


class CountsOfCounts:
    """For each class, the distinct counts above zero, and how many keys have each."""

    def __init__(self, classes: int) -> None:
        self.by_class: list[tuple[Floats, Floats]] = [(np.zeros(0), np.zeros(0))] * classes

    def change(self, rows: Sparse, sign: int) -> None:
        sizes = np.bincount(rows.indices, minlength=rows.width)
        values, ends = rows.values[np.argsort(rows.indices, kind="stable")], sizes.cumsum()
        for number in sizes.nonzero()[0]:
            counts, keys = self.by_class[number]
            more, times = np.unique(values[: ends[number]][-sizes[number] :], return_counts=True)
            counts, places = np.unique(np.append(counts, more), return_inverse=True)
            keys = sums_by(places, np.append(keys, sign * times))
            self.by_class[number] = counts[keys > 0], keys[keys > 0]


Aggregate: TypeAlias = Totals | CountsOfCounts

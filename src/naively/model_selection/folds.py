"""Which rows train and which are tested, in each fold of a cross-validation."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import numpy as np

from naively.arrays import Floats, Ids, Mask, Offsets
from naively.training.row_index import RowIndex


def by_group(index: RowIndex, groups: Offsets, folds: int) -> Ids:
    """Each row's fold, or -1 if it does not count. `groups` numbers the usable rows' groups.

    Each group is assigned to the fold with the fewest rows so far, in order of size and then class.
    When every row is its own group, that is stratification.
    """
    labels, sizes = index.labels[index.usable], np.bincount(groups)
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    rarest = np.zeros(len(sizes), np.int64)
    np.maximum.at(rarest, groups, rarity[labels])
    # The legacy generator's numbers are the same in every release of NumPy.
    shuffled = np.random.RandomState(0).permutation(len(sizes))
    order = np.lexsort((shuffled, rarest, -sizes))

    loads = [(0, fold) for fold in range(folds)]
    assigned = np.empty(len(sizes), np.int32)
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, assigned[group] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return _for_all_rows(index, assigned[groups])


def by_content(index: RowIndex) -> Offsets:
    """A group for each usable row and its near copies, numbered whatever the order of the rows."""
    keys = [array[index.usable] for array in (index.weights, index.labels, index.hashes)]
    ranks, copies = np.argsort(np.lexsort(keys)), index.groups[index.usable]
    return np.unique(np.where(copies < 0, ranks, len(ranks) + copies), return_inverse=True)[1]


def by_time(index: RowIndex, times: Floats, folds: int) -> Ids:
    """Each row's period, from 0 to `folds`. Sizes are near equal, and equal times stay together."""
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    before = np.cumsum(sizes) - sizes
    starts: list[int] = []
    for period in range(1, folds + 1):
        even = int(np.searchsorted(before, len(times) * period / (folds + 1)))
        earliest, latest = starts[-1] + 1 if starts else 1, len(sizes) - 1 - (folds - period)
        starts.append(min(max(even, earliest), latest))
    return _for_all_rows(index, np.searchsorted(starts, moments, "right").astype(np.int32))


def k_fold_splits(assigned: Ids, folds: int) -> Iterator[tuple[Mask, Mask]]:
    """The training rows and the test rows of each fold."""
    for fold in range(folds):
        yield (assigned >= 0) & (assigned != fold), assigned == fold


def time_series_splits(
    periods: Ids, folds: int, groups: Offsets | None
) -> Iterator[tuple[Mask, Mask]]:
    """Tests each period but the first, training on earlier rows that share no group with it."""
    usable = periods >= 0
    for period in range(1, folds + 1):
        training, test = usable & (periods < period), periods == period
        if groups is not None:
            training[usable] &= ~np.isin(groups, groups[test[usable]])
        yield training, test


def _for_all_rows(index: RowIndex, of_usable: Ids) -> Ids:
    every = np.full(len(index.labels), -1, np.int32)
    every[index.usable] = of_usable
    return every

"""Sharing a lookup table's evidence among its axes, by Shapley values.

The value of a set of axes is the evidence that the table would give if only they were known: the
mean of its factors over the training rows that agree on those axes. So an axis that makes no
difference gets nothing, and two axes that matter only together get half each.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from naively.arrays import Floats, Offsets, renumbered, sums_by
from naively.evidence.shapes import Lookup


def shapley_values(table: Lookup) -> Floats:
    """Each axis's part of each line, as (axes, lines, classes). The parts sum to `table.log`."""
    count, rows, weight = len(table.axes), table.counts.sum(axis=1), table.weight or 1
    factors = np.exp(table.log.T / weight) * rows
    values = np.zeros((count, *table.log.shape))
    for size in range(1, count):
        for known in itertools.combinations(range(count), size):
            groups = _groups(table, known)
            means = np.array([sums_by(groups, each) for each in factors]) / sums_by(groups, rows)
            value = (weight * np.log(means.T))[groups]
            # Shapley's sum, by set: an axis gains the sets that it is in, and loses the others.
            gained = value / (size * math.comb(count, size))
            lost = value / ((count - size) * math.comb(count, size))
            for axis in range(count):
                values[axis] += gained if axis in known else -lost
    values += table.log / count
    return values


def by_axis(table: Lookup) -> list[Lookup]:
    """For each axis, a table of the mean Shapley value of the training rows in each slot."""
    rows, tables = table.counts.sum(axis=1), []
    for axis, slots, values in zip(table.axes, table.slots.T, shapley_values(table), strict=True):
        used, groups = np.unique(slots, return_inverse=True)
        counts = np.column_stack([sums_by(groups, each) for each in table.counts.T])
        sums = np.column_stack([sums_by(groups, each * rows) for each in values.T])
        log = sums / counts.sum(axis=1, keepdims=True)
        tables.append(Lookup((axis,), used[:, None], log, counts, table.weight))
    return tables


def _groups(table: Lookup, axes: tuple[int, ...]) -> Offsets:
    """A number for each line, which is the same for lines that agree on these axes."""
    groups, size = np.zeros(len(table.slots), np.int64), 1
    for axis in axes:
        slots = table.slots[:, axis] + 1
        width = int(slots.max(initial=0)) + 1
        groups, used = renumbered(groups * width + slots, size * width)
        size = len(used)
    return groups

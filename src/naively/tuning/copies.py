"""The one rule for which rows are left out together, in tuning, `evaluate` and `audit`.

A row's copies are left out with it, since they would leak its label. The exception is a
*pattern*: content that recurs by chance, as in a table of a few coarse columns. New rows will
repeat a pattern too, so only one row of it is left out.

Near copies, which `near_copies.py` finds, are left out together too: `copy_groups.py` makes them
exact copies for tuning, and `evaluate` and `audit` keep each group whole.
"""

from __future__ import annotations

import numpy as np

from naively.arrays import Floats, Ids, Mask
from naively.evidence.protocol import LeftOut
from naively.schema import Rows
from naively.schema.hashing import Hashes


def weights_with_copies(hashes: Hashes, weights: Floats) -> Floats:
    """For each row, the total weight of the rows with the same content."""
    groups = np.unique(hashes, return_inverse=True)[1]
    return np.asarray(np.bincount(groups, weights)[groups])


class Copies:
    """The rows that a model has counted, to be looked up by content."""

    def __init__(self, hashes: Hashes, labels: Ids, weights: Floats, classes: int) -> None:
        rows = np.lexsort((labels, hashes))
        hashes, labels = hashes[rows], labels[rows]
        starts = np.flatnonzero(np.append(True, (np.diff(hashes) != 0) | (np.diff(labels) != 0)))
        self._hashes, self._labels, self._classes = hashes[starts], labels[starts], classes
        self._weights = np.add.reduceat(weights[rows], starts)

    def left_out(
        self, rows: Rows, hashes: Hashes, labels: Ids, counted: Floats, is_pattern: Mask
    ) -> LeftOut:
        """What to subtract before scoring each row. `counted` is its own weight in the model."""
        first = np.searchsorted(self._hashes, hashes, "left")
        sizes = (np.searchsorted(self._hashes, hashes, "right") - first) * ~is_pattern
        row = np.repeat(np.arange(rows.size), sizes)
        entries = (first - np.cumsum(sizes) + sizes)[row] + np.arange(len(row))
        own = np.zeros((rows.size, self._classes))
        own[row, self._labels[entries]] = self._weights[entries]
        own[is_pattern, labels[is_pattern]] = counted[is_pattern].clip(0, 1)
        return LeftOut(rows, labels, own)

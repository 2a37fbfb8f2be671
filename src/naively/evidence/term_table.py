"""The evidence of a whole vocabulary as plain data, for exports."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from naively.arrays import Floats, Ids, Offsets, Sparse
from naively.tally.bags import Bag, Words


@dataclass(frozen=True, slots=True)
class TermTable:
    """baseline + Σ repeats × (unlisted + log[rows[term]]), over the terms of a row that it has.

    With `feature.presence`, a term's repeats are 1. With `damped`, the sum is divided by
    √(Σ repeats). A row has evidence if it has any of the terms, and an empty text gets no baseline.
    The result is the source's score plus a constant for each row, which normalising removes.
    """

    feature: Words | Bag
    # For a bag, the names of its columns, or x0, x1 and so on for a matrix.
    terms: list[str]
    # Rare terms mostly have the same counts, and so share a row.
    rows: Ids
    log: Sparse  # (rows, classes), which may hold minus infinity
    unlisted: Floats
    baseline: Floats
    damped: bool = False

    @classmethod
    def of(cls, feature: Words | Bag, terms: list[str], log: Sparse, unlisted: Floats) -> TermTable:
        """The table for a `log` with one row for each term."""
        rows, firsts = _distinct_rows(log)
        sizes = np.diff(log.offsets)[firsts]
        offsets = np.concatenate([[0], sizes.cumsum()])
        entries = np.arange(offsets[-1]) + (log.offsets[firsts] - offsets[:-1]).repeat(sizes)
        distinct = log.with_entries(offsets, entries)
        return cls(feature, terms, rows, distinct, unlisted, np.zeros(log.width))

    def times(self, weight: float) -> TermTable:
        log = replace(self.log, values=weight * self.log.values)
        return replace(
            self, log=log, unlisted=weight * self.unlisted, baseline=weight * self.baseline
        )


def _distinct_rows(matrix: Sparse) -> tuple[Ids, Offsets]:
    """Each row's number among the distinct ones, and the first row that has each number."""
    entries = np.column_stack([matrix.indices, matrix.values])
    buffers = [None, pa.py_buffer(16 * matrix.offsets), pa.py_buffer(entries.tobytes())]
    as_bytes = pa.Array.from_buffers(pa.large_binary(), len(matrix), buffers)
    numbers = as_bytes.dictionary_encode().indices.to_numpy()
    return numbers, np.unique(numbers, return_index=True)[1]

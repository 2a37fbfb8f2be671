"""The rows of a sample that inference reads in Python."""

from __future__ import annotations

import numpy as np

from naively.arrays import Offsets

_SCATTERED_ROWS = 1024
_END_ROWS = 64


def probe_rows(size: int) -> Offsets:
    """A bounded number of rows from all over a sample, in order.

    The first and last rows are always among them: units and totals are there, and so are rows
    that were appended because they contradicted an earlier inference.
    """
    if size <= _SCATTERED_ROWS + 2 * _END_ROWS:
        return np.arange(size)
    # Golden-ratio steps do not alias with periodic data, as even steps would.
    scattered = np.arange(_SCATTERED_ROWS) * 0.6180339887498949 % 1 * size
    # A set, because np.unique would load numpy.ma, which adds 5% to a short command's time.
    rows = {*range(_END_ROWS), *scattered.astype(int).tolist(), *range(size - _END_ROWS, size)}
    return np.array(sorted(rows), np.int64)

"""Columns of text built straight from the UTF-8 bytes that the readers work in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

# For formats in which a short row can stand for very many cells.
CELLS_PER_BATCH = 2**22


def strings(cells: Sequence[bytes | None]) -> pa.Array:
    """A column of text from UTF-8 cells."""
    present = None
    if None in cells:
        present = pa.py_buffer(np.packbits([cell is not None for cell in cells], bitorder="little"))
    filled = [cell or b"" for cell in cells]
    offsets = np.zeros(len(filled) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, filled), np.int32, len(filled)), out=offsets[1:])
    buffers = [present, pa.py_buffer(offsets), pa.py_buffer(b"".join(filled))]
    return pa.Array.from_buffers(pa.string(), len(filled), buffers)

"""Arrow arrays to and from NumPy and Python, by their buffers.

PyArrow's own conversions import pandas where it is installed, which would double start-up.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from naively.arrays import Floats, Mask
from naively.errors import NaivelyError


def from_numpy(values: NDArray[Any], empty: Mask | None = None) -> pa.Array:
    """A 1-D array of numbers or booleans, with nulls where `empty`."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = _bits(values) if values.dtype == np.bool_ else pa.py_buffer(values)
    validity = None if empty is None else _bits(~empty)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_strings(texts: Sequence[str]) -> pa.Array:
    try:
        encoded = [text.encode() for text in texts]
    except UnicodeEncodeError as error:
        raise NaivelyError(
            f"The text {error.object[:40]!a} is not valid Unicode: it holds half of a surrogate "
            "pair. Read the data again with the encoding it was written in."
        ) from None
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def to_numpy(array: pa.Array, dtype: type[np.generic], null: float) -> NDArray[Any]:
    """The values of an array whose type is `dtype`, with `null` for nulls. May be a view."""
    if len(array) == 0 or array.null_count == len(array):
        return np.full(len(array), null, dtype)
    validity, data = array.buffers()
    values = np.frombuffer(data, dtype, array.offset + len(array))[array.offset :]
    if array.null_count == 0:
        return values
    return np.where(_mask(validity, array), values, np.array(null, dtype))


def to_floats(array: pa.Array) -> Floats:
    """Numbers or booleans as floats, with NaN for nulls. May be a view."""
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    return to_numpy(array, np.float64, np.nan)


def to_mask(array: pa.Array) -> Mask:
    """Booleans, with False for nulls."""
    mask: Mask = to_numpy(array.cast(pa.uint8()), np.uint8, 0).view(np.bool_)
    return mask


def _bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _mask(bits: pa.Buffer, array: pa.Array) -> Mask:
    stop = array.offset + len(array)
    unpacked = np.unpackbits(np.frombuffer(bits, np.uint8), count=stop, bitorder="little")
    return unpacked[array.offset :].view(np.bool_)

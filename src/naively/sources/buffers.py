"""Arrow arrays to and from NumPy and Python, converted through their buffers.

PyArrow's own conversions import pandas where it is installed, which doubles start-up time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from naively.arrays import Floats, Mask, Offsets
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
            f"The text {error.object[:40]!a} is not valid Unicode: it has an unpaired surrogate.",
            "Read the data again with the encoding it was written in.",
        ) from None
    return _string_array(pa.large_string(), encoded, None)


def from_utf8(cells: Sequence[bytes | None]) -> pa.Array:
    """A string array with 32-bit offsets. The bytes are not validated."""
    validity = _bits(np.array([cell is not None for cell in cells])) if None in cells else None
    return _string_array(pa.string(), [cell or b"" for cell in cells], validity)


def _string_array(kind: pa.DataType, cells: list[bytes], validity: pa.Buffer | None) -> pa.Array:
    offsets = offsets_of(np.fromiter(map(len, cells), np.int64, len(cells)))
    ends = offsets.astype(np.int32) if kind == pa.string() else offsets
    buffers = [validity, pa.py_buffer(ends), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(kind, len(cells), buffers)


def offsets_of(lengths: Offsets) -> Offsets:
    """Where consecutive items of these lengths start, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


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

"""One column's cells, as an Arrow array or a list of strings, and what can be done with them."""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from naively.base.errors import NaivelyError
from naively.base.types import Array, Floats, Ids, Mask, Offsets, offsets_of

# Arrow arrays to and from NumPy and Python, converted through their buffers.
#
# PyArrow's own conversions import pandas where it is installed, which doubles start-up time.


def from_numpy(values: Array, empty: Mask | None = None) -> pa.Array:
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


def scalar(text: str | None) -> pa.Scalar:
    return from_utf8([None if text is None else text.encode(errors="replace")])[0]


def _string_array(kind: pa.DataType, cells: list[bytes], validity: pa.Buffer | None) -> pa.Array:
    offsets = offsets_of(np.fromiter(map(len, cells), np.int64, len(cells)))
    ends = offsets.astype(np.int32) if kind == pa.string() else offsets
    buffers = [validity, pa.py_buffer(ends), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(kind, len(cells), buffers)


def from_lists(lengths: ArrayLike, items: pa.Array, empty: Mask | None = None) -> pa.Array:
    """Lists of these lengths, which hold the items in turn, with nulls where `empty`."""
    offsets = from_numpy(offsets_of(np.asarray(lengths, np.int64)))
    mask = None if empty is None else from_numpy(empty)
    return pa.LargeListArray.from_arrays(offsets, items, mask=mask)


def to_numpy(array: pa.Array, dtype: type[np.generic], null: float) -> Array:
    """The values of an array whose type is `dtype`, with `null` for nulls. May be a view."""
    if len(array) == 0 or array.null_count == len(array):
        return np.full(len(array), null, dtype)
    (validity, data), stop = array.buffers(), array.offset + len(array)
    values = np.frombuffer(data, dtype, stop)[array.offset :]
    if array.null_count == 0:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=stop, bitorder="little")
    return np.where(is_valid[array.offset :].view(np.bool_), values, np.array(null, dtype))


def to_floats(array: pa.Array) -> Floats:
    """Numbers or booleans as floats, with NaN for nulls. May be a view."""
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    return to_numpy(array, np.float64, np.nan)


def to_seconds(array: pa.Array) -> Floats:
    """Durations in seconds, or dates in seconds since 1970, with NaN for nulls."""
    if pa.types.is_interval(array.type):
        # As in DuckDB, whose durations these are, a month is 30 days.
        spans = array.to_pylist()
        seconds = [s and (30 * s.months + s.days) * 86_400 + s.nanoseconds / 10**9 for s in spans]
        return np.array(seconds, np.float64)
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    per_second = 1000 ** ("s", "ms", "us", "ns").index(array.type.unit)
    whole, part = np.divmod(to_numpy(array.view(pa.int64()), np.int64, 0), per_second)
    return np.where(to_mask(array.is_valid()), whole + part / per_second, np.nan)


def is_duration(array: pa.Array) -> bool:
    return bool(pa.types.is_duration(array.type) or pa.types.is_interval(array.type))


def to_mask(array: pa.Array) -> Mask:
    """Booleans, with False for nulls."""
    return to_numpy(array.cast(pa.uint8()), np.uint8, 0).view(np.bool_)


def _bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


# Python strings stay in a list: the kernel reads them in place, and one row costs no conversion.
Cells: TypeAlias = pa.Array | list[str]

EMPTY_TYPES = {"NoneType", "NAType", "NaTType"}
_STRINGS = pa.string().id, pa.large_string().id
_SIMPLER = {
    pa.string_view().id: pa.large_string(),
    pa.binary_view().id: pa.large_binary(),
    pa.float16().id: pa.float32(),
}


class Numeral(str):
    """The text of a number that its source stores as a number, among cells of text.

    Its point is a decimal point, however the column's other cells are written.
    """

    __slots__ = ()


class _Null(str):
    """An empty text that stands for a null in a list of cells."""

    __slots__ = ()


def with_numerals(texts: pa.Array, is_number: Mask) -> Cells:
    """Cells of text, in which the fractions that were stored as numbers become `Numeral`s."""
    fractions = is_number & to_mask(pc.match_substring(texts, "."))
    if not fractions.any():
        return texts
    pairs = zip(texts.to_pylist(), fractions.tolist(), strict=True)
    return [Numeral(text) if typed else _Null() if text is None else text for text, typed in pairs]


def has_numerals(cells: Cells) -> bool:
    return isinstance(cells, list) and Numeral in set(map(type, cells))


def without_numerals(cells: Cells) -> Cells:
    """The cells that were written as text, with the others empty."""
    if not has_numerals(cells):
        return cells
    return ["" if type(cell) is Numeral else cell for cell in cells]


def is_empty(value: object) -> bool:
    """Whether this is None, NaN or one of pandas' missing values."""
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return type(value).__name__ in EMPTY_TYPES


def is_nested(cells: Cells) -> bool:
    """Whether some cell is a list or an object."""
    return not isinstance(cells, list) and bool(pa.types.is_nested(cells.type))


def is_lists(cells: Cells | pa.ChunkedArray) -> bool:
    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return not isinstance(cells, list) and isinstance(cells.type, kinds)


def is_strings(cells: Cells) -> bool:
    return isinstance(cells, list) or cells.type.id in _STRINGS


def spell(value: object) -> str:
    """A value formatted as it would be in a CSV file."""
    if isinstance(value, str):
        return str.__str__(value)
    if is_empty(value):
        return ""
    if isinstance(value, Decimal):
        whole = value.is_finite() and value == value.to_integral_value()
        return str(int(value) if whole else float(value))
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    if isinstance(value, datetime.datetime):
        if value.tzinfo is not None:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_array(cells: Cells) -> pa.Array:
    if not isinstance(cells, list):
        return cells
    array = from_strings(cells)
    if "" in cells and _Null in set(map(type, cells)):
        nulls = np.array([type(cell) is _Null for cell in cells])
        return array.take(from_numpy(np.arange(len(cells)), nulls))
    return array


def size_of(cells: Cells | pa.ChunkedArray) -> int:
    """About how many bytes the cells take."""
    if isinstance(cells, list):
        return sum(map(len, cells))
    try:
        return int(cells.nbytes)
    # PyArrow before 24 cannot size a slice of string views, which Polars uses.
    except pa.ArrowTypeError:
        return int(cells.get_total_buffer_size())


def cut(cells: Cells | pa.ChunkedArray, start: int, stop: int) -> Cells:
    """Rows `start` to `stop`, as a single chunk."""
    if isinstance(cells, list):
        return cells[start:stop]
    piece = cells.slice(start, stop - start)
    if isinstance(piece, pa.ChunkedArray):
        if pa.types.is_string(piece.type) and piece.num_chunks > 1:
            # Joined, the chunks may be too long for 32-bit offsets.
            piece = piece.cast(pa.large_string())
        piece = piece.chunk(0) if piece.num_chunks == 1 else piece.combine_chunks()
    return piece


def take(cells: Cells, indices: Offsets) -> Cells:
    if isinstance(cells, list):
        return [cells[index] for index in indices.tolist()]
    return cells.take(from_numpy(indices))


def distinct(cells: Cells) -> tuple[Ids, list[Any]]:
    """Each row's index into the values that occur, in order of appearance; -1 for a null."""
    if isinstance(cells, list):
        index: dict[str, int] = defaultdict(count().__next__)
        return np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)), list(index)
    if cells.null_count == len(cells):
        return np.full(len(cells), -1, np.int32), []
    if pa.types.is_dictionary(cells.type):
        # A dictionary may list values that no row holds, so its indices are encoded again.
        codes, used = numbered(cells.indices)
        return codes, _to_python(cells.dictionary.take(used))
    codes, values = numbered(cells)
    return codes, _to_python(values)


def numbered(array: pa.Array) -> tuple[Ids, pa.Array]:
    """`distinct`, with the values left in Arrow."""
    encoded = array.dictionary_encode()
    return to_numpy(encoded.indices, np.int32, -1), encoded.dictionary


def _to_python(values: pa.Array) -> list[Any]:
    if pa.types.is_float32(values.type):
        # By way of its shortest text, so that 0.1 does not become 0.10000000149.
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_decimal(values.type):
        return [int(v) if v == v.to_integral_value() else float(v) for v in values.to_pylist()]
    python: list[Any] = values.to_pylist()
    return python


def simplified(array: Cells) -> Cells:
    """The same values in a type that Arrow's compute functions support."""
    if isinstance(array, list):
        return array
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return _uuid_texts(array.storage) if kind == pa.uuid() else simplified(array.storage)
    if isinstance(array, pa.RunEndEncodedArray):
        return simplified(pc.run_end_decode(array))
    if isinstance(array, pa.DictionaryArray) and kind.value_type.id in _SIMPLER:
        return pa.DictionaryArray.from_arrays(array.indices, simplified(array.dictionary))
    if kind.id in _SIMPLER:
        return array.cast(_SIMPLER[kind.id])
    if isinstance(kind, pa.ListType | pa.LargeListType) and kind.value_type.id in _SIMPLER:
        return array.cast(pa.large_list(_SIMPLER[kind.value_type.id]))
    if pa.types.is_nested(kind) and array.null_count == len(array):
        return pa.nulls(len(array))
    return array


def _uuid_texts(uuids: pa.Array) -> pa.Array:
    """UUIDs of 16 bytes, as a database writes them."""
    validity, data = pa.concat_arrays([uuids]).buffers()
    buffers = [validity, pa.py_buffer(data.hex().lower())]
    texts = pa.Array.from_buffers(pa.binary(32), len(uuids), buffers).cast(pa.large_string())
    for at in (8, 13, 18, 23):
        texts = pc.binary_replace_slice(texts, at, at, "-")
    return texts


# A spreadsheet runs a CSV cell such as =1+1 as a formula, unless a quote comes first. A cell that
# already has such quotes gets one more, so that reading can always take one away.
# A lone "+" or "-" is not a formula, and is a common class name.
_FORMULA = r"(?s:\s*[=@+-].|[\t\r])"
# A carriage return is read as a line feed.
_GUARDED = rf"^'+(?:{_FORMULA}|\n)"
_SIGNED_NUMBER = r"^ *[+-](\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%? *$"


def guarded(texts: pa.Array) -> pa.Array:
    """The cells as CSV holds them, with a quote before each that a spreadsheet would run."""
    found = pc.match_substring_regex(texts, f"^{_FORMULA}|{_GUARDED}")
    if not found.true_count:
        return texts
    found = pc.and_not(found, pc.match_substring_regex(texts, _SIGNED_NUMBER))
    return pc.if_else(found, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def unguarded(texts: pa.Array) -> pa.Array:
    """The inverse of `guarded`."""
    found = pc.starts_with(texts, "'")
    if found.true_count:
        found = pc.match_substring_regex(texts, _GUARDED)
    if not found.true_count:
        return texts
    return pc.if_else(found, pc.utf8_replace_slice(texts, 0, 1, ""), texts)

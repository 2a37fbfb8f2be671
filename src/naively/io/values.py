"""Lists, arrays, Series and Arrow columns as cells, in the one type that holds all their values."""

import datetime
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from naively.base.errors import NaivelyError
from naively.base.types import Array, Mask
from naively.io import cells
from naively.io.cells import Cells, Numeral, as_array, from_lists, from_numpy, is_empty, spell

# Python's lists and objects that have no one type in Arrow are kept as JSON, in this type.
NESTED = pa.struct({"nested": pa.large_string()})

_NESTED = (list, tuple, set, frozenset, Mapping, np.ndarray)
_NUMBERS = (int, float, np.bool_, np.integer, np.floating)
_FRACTIONS = (Numeral, float, np.floating, Decimal, datetime.timedelta)
_decoded = lru_cache(1)(json.loads)


def to_cells(values: Any) -> Cells | pa.ChunkedArray:
    """A list, a 1-D array or a Series as cells. Values of mixed types become their text."""
    if isinstance(values, list):
        return _from_objects(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "pandas", "Series"):
        return _from_series(values)
    if is_a(values, "pandas", "Categorical"):
        return _from_extension(values)
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    return _from_ndarray(np.asarray(values))


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing: no value has a class of a module that is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def refuse_complex(types: Iterable[type]) -> None:
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        fix = "Pass the real and imaginary parts as two columns."
        raise NaivelyError("Complex data not supported.", fix)


def joined(pieces: Sequence[Cells]) -> Cells:
    """Concatenate cells. Integers mixed with floats become floats; any other mix becomes text."""
    if all(isinstance(piece, list) for piece in pieces):
        return [cell for piece in pieces for cell in piece]
    if any(map(cells.has_numerals, pieces)):
        lists = (piece if isinstance(piece, list) else piece.to_pylist() for piece in pieces)
        return _from_objects([value for values in lists for value in values])
    arrays = [as_array(piece) for piece in pieces]
    encoded = [pa.types.is_dictionary(array.type) for array in arrays]
    if any(encoded):
        plain = [a.dictionary_decode() if e else a for a, e in zip(arrays, encoded, strict=True)]
        # Dictionary encoding marks a column as categorical, so it is restored.
        return as_array(joined(plain)).dictionary_encode() if all(encoded) else joined(plain)
    types = {array.type for array in arrays if array.null_count < len(array)} or {pa.null()}
    if types <= {pa.string(), pa.large_string()}:
        common = pa.large_string()
    elif len(types) == 1:
        (common,) = types
    else:
        return _from_objects([value for array in arrays for value in array.to_pylist()])
    return pa.concat_arrays(
        [pa.nulls(len(a), common) if a.null_count == len(a) else a.cast(common) for a in arrays]
    )


def _from_series(series: Any) -> Cells | pa.ChunkedArray:
    if not isinstance(series.dtype, np.dtype):
        return _from_extension(series)
    values = series.to_numpy()
    first = [v for v in values[:32] if not is_empty(v)] if values.dtype == object else []
    # Arrow finds the distinct values among short strings faster than Python does, copy included.
    if first and all(type(value) is str and len(value) < 64 for value in first):
        with suppress(pa.ArrowException, UnicodeError, OverflowError):
            return pa.array(values, pa.large_string(), from_pandas=True)
    return _from_ndarray(values)


def _from_extension(series: Any) -> Cells | pa.ChunkedArray:
    try:
        array = pa.array(series)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return _from_objects(series.tolist())
    # Arrow cannot compute on pandas' periods and intervals, so they are converted to text.
    stored = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    return _from_objects(series.tolist()) if isinstance(stored, pa.BaseExtensionType) else array


def _from_ndarray(values: Array) -> Cells:
    refuse_complex([values.dtype.type])
    if values.dtype.kind in "biu" or values.dtype in (np.float32, np.float64):
        return from_numpy(values)
    if values.dtype.kind == "f":
        return from_numpy(values.astype(np.float64))
    if values.dtype.kind == "M":
        micros = values.astype("datetime64[us]").view(np.int64)
        return from_numpy(micros, np.isnat(values)).view(pa.timestamp("us"))
    if values.dtype.kind == "m":
        return from_numpy(values / np.timedelta64(1, "s"))
    return _from_objects(values.tolist())


def _from_objects(values: list[Any]) -> Cells:
    types = set(map(type, values))
    if types <= {str}:
        return values
    refuse_complex(types)
    if any(hasattr(kind, "toArray") for kind in types):
        # Spark's vectors, as `toPandas` and `collect` give them.
        return _from_objects([v.toArray() if hasattr(v, "toArray") else v for v in values])
    if any(issubclass(kind, _NESTED) for kind in types):
        empty = np.array([*map(is_empty, values)])
        for as_lists in (_lists_of_numbers, _lists_of_values):
            if (lists := as_lists(values, empty)) is not None:
                return lists
        texts = [_as_json(v) if isinstance(v, _NESTED) else spell(v) for v in values]
        return pa.StructArray.from_arrays([as_array(texts)], fields=NESTED, mask=from_numpy(empty))
    typed = _typed(values, {kind for kind in types if kind.__name__ not in cells.EMPTY_TYPES})
    if typed is not None:
        return typed
    return [value if type(value) is str else _as_text(value) for value in values]


def _as_json(value: object) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, _NESTED):
            return dict(item) if isinstance(item, Mapping) else [*item]
        return spell(item)

    return json.dumps(value, default=plain, skipkeys=True, ensure_ascii=False)


def _lists_of_numbers(values: list[Any], empty: Mask) -> pa.Array | None:
    """The values as an array of lists, if each is empty or is a flat sequence of numbers."""
    lists = []
    for value, gap in zip(values, empty, strict=True):
        if isinstance(value, list | tuple) and set(map(type, value)) - {int, float}:
            if not all(item is None or isinstance(item, _NUMBERS) for item in value):
                return None
            value = [np.nan if item is None else item for item in value]
        lists.append(np.asarray(() if gap else value))
        if lists[-1].ndim != 1 or lists[-1].dtype.kind not in "iuf":
            return None
    numbers = from_numpy(np.concatenate([each for each in lists if len(each)] or [np.empty(0)]))
    return from_lists([*map(len, lists)], numbers, empty)


def _lists_of_values(values: list[Any], empty: Mask) -> pa.Array | None:
    """The values as an array of lists, if each is empty or is a flat collection, such as labels."""
    items, sizes = list[Any](), []
    for value in values:
        is_flat = isinstance(value, list | tuple | set | frozenset) or np.ndim(value) == 1
        if not is_flat and not is_empty(value):
            return None
        items += [*value] if is_flat else []
        sizes.append(len(value) if is_flat else 0)
    types = set(map(type, items))
    # Fractions beside text are vectors with a bad cell, which an error must be able to point to.
    if any(issubclass(kind, _NESTED) for kind in types) or types >= {float, str}:
        return None
    return from_lists(sizes, as_array(_from_objects(items)), empty)


def _as_text(value: object) -> str:
    text = spell(value)
    return Numeral(text) if isinstance(value, _FRACTIONS) and "." in text else text


def _typed(values: list[Any], types: set[type]) -> pa.Array | None:
    """The values as booleans, integers or floats, if one of these holds them all exactly."""
    if np.timedelta64 in types or not all(issubclass(kind, _NUMBERS) for kind in types):
        return None
    empty = [is_empty(value) for value in values]
    mask = np.array(empty) if any(empty) else None
    if mask is not None:
        types = {type(value) for value, gap in zip(values, empty, strict=True) if not gap}
        values = [0 if gap else value for value, gap in zip(values, empty, strict=True)]
    if not types:
        return pa.nulls(len(values))
    if not types.isdisjoint((bool, np.bool_)):
        return from_numpy(np.array(values, np.bool_), mask) if types <= {bool, np.bool_} else None
    if all(issubclass(kind, int | np.integer) for kind in types):
        fits = min(values) >= -(2**63) and max(values) < 2**63
        return from_numpy(np.array(values, np.int64), mask) if fits else None
    if any(isinstance(value, int | np.integer) and abs(int(value)) > 2**53 for value in values):
        return None
    return from_numpy(np.array(values, np.float64), mask)


def with_class_names(table: pa.Table | pa.RecordBatch) -> list[Any]:
    """The columns, with names for the numbers of each `ClassLabel` in Hugging Face's metadata."""
    columns, metadata = list(table.columns), (table.schema.metadata or {}).get(b"huggingface")
    for at, name in enumerate(table.schema.names if metadata else ()):
        # A table that was edited may keep metadata that no longer fits it.
        with suppress(AttributeError, LookupError, TypeError, ValueError, pa.ArrowException):
            if "ClassLabel" in str(feature := _decoded(metadata)["info"]["features"][name]):
                columns[at] = _named(cells.cut(columns[at], 0, len(table)), feature)
    return columns


def _named(column: pa.Array, feature: Any) -> pa.Array:
    """A negative number, which stands for no label, is empty."""
    if "ClassLabel" not in str(feature):
        return column
    if cells.is_lists(column):
        item = feature[0] if isinstance(feature, list) else feature["feature"]
        lengths = cells.to_numpy(column.value_lengths().cast(pa.int64()), np.int64, 0)
        return from_lists(lengths, _named(column.flatten(), item))
    if isinstance(column, pa.StructArray):
        # A `Sequence` of objects is stored as an object of lists.
        if feature.get("_type") == "Sequence":
            feature = {name: [item] for name, item in feature["feature"].items()}
        names = column.type.names
        fields = map(_named, column.flatten(), map(feature.get, names))
        return pa.StructArray.from_arrays([*fields], names, mask=column.is_null())
    numbers = cells.to_numpy(column.cast(pa.int64()), np.int64, -1)
    return cells.from_strings([*map(str, feature["names"])]).take(from_numpy(numbers, numbers < 0))

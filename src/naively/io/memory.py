"""Frames, arrays, dicts, lists and mail messages as sources. Their libraries are never imported."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from naively.base.errors import Message, NaivelyError, Option
from naively.base.limits import MAX_COLUMNS
from naively.base.types import Sparse, runs
from naively.io.batch import TEXT, Batch, Matrix, Source, position_name, tidied
from naively.io.cells import cut, is_empty, is_nested, is_strings, size_of
from naively.io.values import is_a, refuse_complex, to_cells, with_class_names

_BATCH_ROWS = 2**17
_BATCH_CELLS = 2**22
_FLOAT_BYTES = 8
_ITERATOR_ROWS = 2**14
_ARROW = (pa.Table, pa.RecordBatch)
_ROW = (Sequence, np.ndarray)


def from_memory(X: Any) -> Source:
    """The rows of a data frame, an Arrow stream, an array, a sparse matrix, dicts or lists."""
    X = X.collect() if type(X).__name__ == "LazyFrame" else X
    if is_a(X, "pandas", "DataFrame"):
        return _table(X.columns, [column for _, column in X.items()], len(X))
    # Before dicts, since one sparse format is a dict.
    if hasattr(X, "tocsr"):
        return _from_matrix(X)
    if isinstance(X, Mapping):
        return _from_columns(X)
    if isinstance(X, list | tuple):
        return _from_rows(X if isinstance(X, list) else list(X))
    if isinstance(X, pa.Array | pa.ChunkedArray) or type(X).__name__ == "Series":
        return _from_series(X)
    if isinstance(X, _ARROW):
        return _table(X.schema.names, with_class_names(X), len(X))
    if hasattr(X, "__arrow_c_stream__"):
        # A frame or a query has a length and can be exported again. A reader is consumed.
        return _streamed(X, pa.RecordBatchReader.from_stream, repeatable=hasattr(X, "__len__"))
    if hasattr(X, "__array__"):
        return _from_array(X)
    if isinstance(X, Iterable) and not isinstance(X, str | bytes | os.PathLike | set | frozenset):
        return _streamed(X, iter, repeatable=not isinstance(X, Iterator))
    raise NaivelyError(
        f"Expected rows of data, but got a {type(X).__name__}.",
        "Pass a data frame, an array, or a list of strings or dicts; put a single row in a list.",
    )


def one_row(row: Any) -> Batch:
    """A batch of one row: a text, cells by name, or cells by position."""
    if isinstance(row, str):
        return Batch({TEXT: [row]}, 1, "the input", named=False)
    if hasattr(row, "tocsr") or (isinstance(row, np.ndarray) and row.dtype.kind in "biuf"):
        if row.shape[:-1] not in ((), (1,)):
            raise NaivelyError(f"Expected one row, but got data of shape {row.shape}.")
        return next(from_memory(row.reshape(1, -1)).batches()).replace(origin="the input")
    named = isinstance(row, Mapping) or is_a(row, "pandas", "Series")
    if not named and (isinstance(row, bytes) or not isinstance(row, _ROW)):
        cause = f"Expected one row, but got a {type(row).__name__}."
        raise NaivelyError(cause, "Pass a string, a dict or a list.")
    pairs = list(row.items() if named else enumerate(row))
    keys = [key for key, _ in pairs]
    names = _column_names(keys) if named else map(position_name, keys)
    cells = [[value] if type(value) is str else to_cells([value]) for _, value in pairs]
    return Batch(dict(zip(names, cells, strict=True)), 1, "the input", named=named, ragged=named)


def _in_parts(size: int, width: int, part: Callable[[int, int], Batch]) -> Source:
    """Rows of `width` floats each, as the `part` from each start to its stop."""
    step = min(_BATCH_ROWS, max(_BATCH_CELLS // max(width, 1), 1024))
    return Source(lambda: (part(run.start, run.stop) for run in runs(size, step)), size=size)


def _from_matrix(X: Any) -> Source:
    """A 2-D array of numbers or a SciPy sparse matrix, made floats a batch at a time."""
    refuse_complex([X.dtype.type])
    _check_shape(X.shape)
    is_sparse, size = hasattr(X, "tocsr"), X.shape[0]
    rows = X.tocsr() if is_sparse else X

    def part(start: int, stop: int) -> Batch:
        matrix = _between(rows, start, stop) if is_sparse else np.asarray(X[start:stop], np.float64)
        return Batch({}, stop - start, first_row=start + 1, matrix=matrix, named=False)

    # Each column of a dense batch costs some time in Python, so those batches are larger.
    return _in_parts(size, rows.nnz // max(size, 1) if is_sparse else X.shape[1] // 4, part)


def _between(rows: Any, start: int, stop: int) -> Matrix:
    offsets = rows.indptr[start : stop + 1].astype(np.int64)
    entries = slice(offsets[0], offsets[-1])
    matrix = Sparse(
        offsets - offsets[0],
        rows.indices[entries].astype(np.int32, copy=False),
        rows.data[entries],
        int(rows.shape[1]),
        may_repeat=not rows.has_canonical_format,
    )
    # Integer sums are exact in any order, so duplicate entries need not be summed first.
    return matrix if rows.dtype == np.int64 else tidied(matrix)


def _table(names: Iterable[object], columns: Iterable[Any], size: int, **form: Any) -> Source:
    """Columns of this size, each a list, an array or a Series. `form` holds fields of `Batch`."""
    cells = dict(zip(_column_names(names), map(to_cells, columns), strict=True))
    if not form.get("ragged"):
        _check_shape((size, len(cells)))

    def part(start: int, stop: int) -> Batch:
        some = {name: cut(column, start, stop) for name, column in cells.items()}
        return Batch(some, stop - start, first_row=start + 1, **form)

    return _in_parts(size, sum(map(_cell_size, cells.values())), part)


def _column_names(keys: Iterable[object]) -> list[str]:
    """Names as trimmed text, checked to be distinct and not too many."""
    names = [str(key).strip() for key in keys]
    check_width("The data", len(names))
    if len(set(names)) < len(names):
        name, times = Counter(names).most_common(1)[0]
        raise NaivelyError(f"The data has {times} columns named {name!r}.", "Rename or drop one.")
    return names


def check_width(place: str | Option, width: int) -> None:
    """Refuse more columns than the limit."""
    if width > MAX_COLUMNS:
        cause = Message("{} has more than the limit of {:,} columns.", place, MAX_COLUMNS)
        raise NaivelyError(cause, "Give data this wide as a sparse matrix or an svmlight file.")


def _cell_size(cells: Any) -> int:
    """The mean cell's size, in floats. Long texts get smaller batches, so that Ctrl-C is prompt."""
    some = cells[:: 1 + len(cells) // 257] if isinstance(cells, list) else cells
    return max(size_of(some) // max(len(some), 1) // _FLOAT_BYTES, 1)


def _streamed(X: Any, start: Callable[[Any], Iterable[Any]], *, repeatable: bool) -> Source:
    """Data that can only be read in order. `start` gives its rows or its frames."""

    def batches() -> Iterator[Batch]:
        items, first_row = iter(start(X)), 1
        for item in items:
            is_frame = is_a(item, "pandas", "DataFrame") or isinstance(item, _ARROW)
            part = item if is_frame else [item, *islice(items, _ITERATOR_ROWS - 1)]
            for batch in from_memory(part).batches():
                yield batch.replace(first_row=first_row)
                first_row += batch.size

    return Source(batches, repeatable=repeatable)


def _from_columns(X: Mapping[Any, Any]) -> Source:
    columns: list[Any] = []
    for name, values in X.items():
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise NaivelyError(
                f"Expected a list of values for column {name!r}, but got {values!r:.40}.",
                "For a single row, put the dict in a list.",
            )
        flat = getattr(values, "ndim", 1) == 1 and isinstance(values, Sized)
        is_array = flat and (hasattr(values, "__array__") or isinstance(values, list))
        columns.append(values if is_array else list(values))
        if len(columns[-1]) != len(columns[0]):
            raise NaivelyError(
                f"Column {next(iter(X))!r} has {len(columns[0])} values but column {name!r} has "
                f"{len(columns[-1])}.",
                "Give every column one value per row.",
            )
    return _table(X, columns, max(map(len, columns), default=0))


def _from_rows(rows: list[Any]) -> Source:
    first = next((row for row in rows if not is_empty(row)), "")
    if not rows or isinstance(first, Mapping):
        return _from_dicts(rows)
    if isinstance(first, _ROW) and not isinstance(first, str | bytes):
        return _from_lists(rows, first)
    cells = to_cells(rows)
    if is_nested(cells):
        index = next(i for i, row in enumerate(rows) if is_nested(to_cells([row])))
        raise _mixed_rows_error(index, "a string", rows[index])
    return _from_texts(cells)


def _from_dicts(rows: list[Any]) -> Source:
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        index = next(i for i, row in enumerate(rows) if not isinstance(row, Mapping))
        raise _mixed_rows_error(index, "a dict", rows[index])
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    return _table(keys, ([row.get(key) for row in rows] for key in keys), len(rows), ragged=True)


def _from_lists(rows: list[Any], first: Any) -> Source:
    for index, row in enumerate(rows):
        if isinstance(row, str) or not isinstance(row, _ROW) or len(row) != len(first):
            raise _mixed_rows_error(index, f"{len(first)} cells", row)
    named = hasattr(first, "_fields")
    names = first._fields if named else map(position_name, range(len(first)))
    return _table(names, map(list, zip(*rows, strict=True)), len(rows), named=named)


def _mixed_rows_error(index: int, expected: str, row: object) -> NaivelyError:
    return NaivelyError(
        f"the data, row {index + 1}: expected {expected} like the first row, but got {row!r:.40}.",
        "Give every row the same form: a string, a dict, or a list with a cell for each column.",
    )


def _from_series(series: Any) -> Source:
    cells = to_cells(series)
    if not isinstance(cells, list) and is_nested(cells):
        return _from_rows(series.to_list() if hasattr(series, "to_list") else cells.to_pylist())
    return _from_texts(cells)


def _from_texts(cells: Any) -> Source:
    if not isinstance(cells, list):
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        is_text = is_strings(pa.nulls(0, kind)) or pa.types.is_string_view(kind)
        if not is_text and cells.null_count < len(cells):
            _check_shape((len(cells),))
    return _table([TEXT], [cells], len(cells), named=False)


def _from_array(X: Any) -> Source:
    array = np.asarray(X)
    if isinstance(X, np.ma.MaskedArray):
        array = np.where(X.mask, np.nan if array.dtype.kind in "biuf" else None, array)  # type: ignore[arg-type]
    if array.ndim == 1 and array.dtype.names:
        return _table(array.dtype.names, [array[name] for name in array.dtype.names], len(array))
    if array.ndim == 1 and array.dtype.kind in "OSTU":
        return _from_rows(array.tolist())
    if array.dtype.kind in "biufc":
        return _from_matrix(array)
    _check_shape(array.shape)
    return _table(map(position_name, range(array.shape[1])), array.T, len(array), named=False)


def _check_shape(shape: tuple[int, ...]) -> None:
    """Refuse data that is not a table. scikit-learn's estimator checks match these messages."""
    if len(shape) != 2:
        raise NaivelyError(
            f"Expected a 2D array or a list of strings, but got {len(shape)}D data of shape "
            f"{shape}.",
            "Reshape your data: X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row.",
        )
    if shape[1] == 0:
        raise NaivelyError(
            f"Found data with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


# Each column has its own weights to tune, and a mailbox has few hard messages to tune them on. So
# the sender, link hosts and attachments share the column of the headers.
COLUMNS = ("subject", "headers", "body", "capitals")


def are_mail_columns(names: Collection[str]) -> bool:
    """Whether these are the columns of a message. A saved model may lack the last."""
    return len(names) <= len(COLUMNS) and tuple(names) in (COLUMNS, COLUMNS[:3])


def _is_message(value: object) -> bool:
    """Whether this is bytes, a string or an `email.message.Message`."""
    return isinstance(value, bytes | str) or is_a(value, "email.message", "Message")


def as_mail_rows(X: Any, mail: tuple[str, ...] | None) -> Any:
    """A row of cells for each message in a list, Series or `mailbox.Mailbox`. Other data stays.

    Strings and bytes are messages only if `mail` names the columns, and nothing is if it is empty.
    """
    is_flat = isinstance(X, list | tuple) or (hasattr(X, "tolist") and getattr(X, "ndim", 0) == 1)
    if mail == () or not (is_flat or is_a(X, "mailbox", "Mailbox")):
        return X
    first = next(iter(X), None)
    if is_a(first, "email.message", "Message") or (mail and _is_message(first)):
        from naively.io.message import message_cells

        messages = list(X)
        if all(map(_is_message, messages)):
            return [message_cells(message, mail or COLUMNS) for message in messages]
    return X

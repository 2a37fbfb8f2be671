"""Parquet and Arrow files. Their columns keep their types, and are validated before use."""

import os
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from naively.base.errors import NaivelyError
from naively.base.limits import MAX_CELL_BYTES
from naively.base.types import runs
from naively.io.batch import Batch
from naively.io.cells import is_strings
from naively.io.header import checked_names
from naively.io.opened import FIX_OR_SET_FORMAT, OpenFile
from naively.io.stream import BLOCK_BYTES, PAST_CELL_LIMIT
from naively.io.values import with_class_names

# The row numbers that pandas saves beside a frame that was filtered or shuffled.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def read_parquet(file: OpenFile) -> Iterator[Batch]:
    return _read(file, "Parquet", _parquet_rows(file))


def read_arrow(file: OpenFile) -> Iterator[Batch]:
    return _read(file, "Arrow", _arrow_rows(file))


def _read(file: OpenFile, format: str, stored: Iterator[pa.RecordBatch]) -> Iterator[Batch]:
    try:
        for rows in stored:
            yield from _typed_batches(file, rows)
    except (pa.ArrowException, UnicodeDecodeError, MemoryError) as error:
        raise NaivelyError(
            f"{file.name} is damaged, cut short or not in {format} format ({str(error)[:200]!r}).",
            FIX_OR_SET_FORMAT,
        ) from error


def _native(file: OpenFile) -> pa.OSFile:
    """Arrow's own file. A thread of Arrow's that holds a Python file aborts an exiting process."""
    return file.enter_context(pa.OSFile(os.fsencode(file.on_disk(file.stream))))


def rows_per_batch(rows: int, size: int, width: int) -> int:
    """How many of `rows`, which take `size` bytes, make a batch of a few megabytes."""
    wanted = 2 * BLOCK_BYTES * max(1, min(width // 500, 8))
    return max(1, min(wanted * rows // max(size, 1), 2**16))


def _typed_batches(file: OpenFile, rows: pa.RecordBatch) -> Iterator[Batch]:
    """Stored rows as batches of a few megabytes."""
    # Only full validation catches offsets that point outside their buffer.
    rows.validate(full=True)
    names = checked_names(file, rows.schema.names)
    columns = {
        name: column
        for name, column in zip(names, with_class_names(rows), strict=True)
        if name and not _PANDAS_INDEX.fullmatch(name)
    }
    size = rows.get_total_buffer_size()
    for name, column in columns.items() if size > MAX_CELL_BYTES else ():
        if is_strings(column) and (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_BYTES:
            cause = f"{file.name}: a cell of column {name!r} is {PAST_CELL_LIMIT}."
            raise NaivelyError(cause, "Split it.")
    for some in runs(len(rows), rows_per_batch(len(rows), size, len(columns))):
        yield file.batch({name: column[some] for name, column in columns.items()})


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    """The columns, for a file that may hold no batch."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def _arrow_rows(file: OpenFile) -> Iterator[pa.RecordBatch]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if file.stream.peek(6).startswith(b"ARROW1"):
        reader = pa.ipc.open_file(_native(file), options=options)
        for number in range(reader.num_record_batches):
            yield reader.get_batch(number)
            file.report_fraction((number + 1) / reader.num_record_batches)
    else:
        reader = pa.ipc.open_stream(file.stream, options=options)
        yield from reader
    yield _no_rows(reader.schema)


def _parquet_rows(file: OpenFile) -> Iterator[pa.RecordBatch]:
    # Importing it takes 40 ms, which a command that reads CSV should not pay.
    from pyarrow.parquet import ParquetFile

    # With a buffer size, a column is read a page at a time and not whole.
    parquet = ParquetFile(
        _native(file), buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
    )
    # These come first, so that too many columns are refused before any is read.
    yield _no_rows(parquet.schema_arrow)
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        # The stored size is that of encoded values, which are often a few bits each.
        size = max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
        step = rows_per_batch(group.num_rows, size, group.num_columns)
        for rows in parquet.iter_batches(step, [number], use_threads=False):
            yield rows
            file.report_fraction(file.rows / max(parquet.metadata.num_rows, file.rows, 1))

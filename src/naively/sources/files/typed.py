"""What Parquet and Arrow files share: typed columns that are checked before they are trusted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from naively.errors import NaivelyError
from naively.limits import MAX_CELL_BYTES
from naively.sources.batch import Batch
from naively.sources.files.header import checked_names
from naively.sources.files.labels import is_label, one_label
from naively.sources.files.opened import Opened
from naively.sources.files.text import BLOCK_BYTES

# The row numbers that pandas saves beside a frame that was filtered or shuffled.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@contextmanager
def reading_as(format: str, file: Opened) -> Iterator[None]:
    """Turn Arrow's complaints into a message that names the file."""
    try:
        yield
    except (pa.ArrowException, UnicodeDecodeError, MemoryError) as error:
        raise NaivelyError(
            f"{file.name} is damaged, cut short or not in {format} format ({str(error)[:200]!r}). "
            "Save it again, or name another --format."
        ) from error


def rows_per_batch(rows: int, size: int, width: int) -> int:
    """How many of `rows`, which take `size` bytes, make a batch of a few megabytes."""
    wanted = 2 * BLOCK_BYTES * max(1, min(width // 500, 8))
    return max(1, min(wanted * rows // max(size, 1), 2**16))


def typed_batches(file: Opened, rows: pa.RecordBatch) -> Iterator[Batch]:
    """Stored rows as batches of a few megabytes; one empty batch if there are none."""
    # The quick check passes offsets that point outside their buffer.
    rows.validate(full=True)
    names = checked_names(file.name, rows.schema.names)
    columns = {
        name: _single_labels(file, column) if _is_list(column) and is_label(file, name) else column
        for name, column in zip(names, rows.columns, strict=True)
        if name and not _PANDAS_INDEX.fullmatch(name)
    }
    size = rows.get_total_buffer_size()
    if size > MAX_CELL_BYTES:
        for name, column in columns.items():
            _check_cell_sizes(file, name, column)
    step = rows_per_batch(len(rows), size, len(columns))
    for start in range(0, max(len(rows), 1), step):
        yield file.batch({name: column.slice(start, step) for name, column in columns.items()})


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    """The columns of a file that holds no batch."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def _is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def _single_labels(file: Opened, lists: pa.Array) -> pa.Array:
    """Each list's label, in the type that it was stored in."""
    chosen = []
    for number, items in enumerate(lists.to_pylist(), file.rows + 1):
        labels = {str(item).encode(): item for item in items or () if item not in (None, "")}
        label = one_label(file, f"{file.name}, row {number}", list(labels))
        chosen.append(None if label is None else labels[label])
    return pa.array(chosen, lists.type.value_type)


def _check_cell_sizes(file: Opened, name: str, column: pa.Array) -> None:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return
    if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_BYTES:
        raise NaivelyError(
            f"{file.name}: a cell of column {name!r} is past the limit of "
            f"{MAX_CELL_BYTES // 2**20} MB. Split it."
        )

"""Writing tables as JSON, CSV, Excel or Parquet. The output file's extension chooses the format."""

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base.atomic import replacing
from naively.base.errors import NaivelyError, missing_extra
from naively.base.options import FilePath
from naively.io.batch import in_groups
from naively.io.cells import from_numpy, from_utf8, guarded, is_duration, scalar, spell, to_seconds

# Batches that have the same columns. The first, even if it is empty, sets the header.
Tables: TypeAlias = Iterable[pa.RecordBatch]


def write_table(path: FilePath | None, tables: Tables) -> None:
    """Write a file, which appears only when it is complete, or CSV to standard output."""
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        _write_delimited(sys.stdout.buffer, tables, ",")
        return
    check_format(path)
    with replacing(path) as file:
        _WRITERS[Path(path).suffix.lower()](file, tables)


def check_format(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise NaivelyError(
            f"Cannot tell which format to write from the name {os.fspath(path)!r}.",
            f"End it with one of: {', '.join(_WRITERS)}.",
        )


def as_text(column: pa.Array) -> pa.Array:
    """Each cell as text. Lists, records and bytes that are not text are given as JSON."""
    column = _with_plain_times(column)
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return from_utf8([None if cell is None else as_json(cell) for cell in column.to_pylist()])


def _with_plain_times(column: pa.Array) -> pa.Array:
    """Durations and times of day as a model reads them. Arrow's text would be another value."""
    if is_duration(column):
        seconds = to_seconds(column)
        return from_numpy(seconds, np.isnan(seconds))
    if pa.types.is_time(column.type):
        times = column.cast(pa.time64("us"), safe=False).to_pylist()
        return from_utf8([None if time is None else spell(time).encode() for time in times])
    return column


_ENCODER = msgspec.json.Encoder(enc_hook=str)
# A value as JSON, with null for NaN and text for whatever JSON has no type for.
as_json = _ENCODER.encode


def _write_json_lines(file: BinaryIO, tables: Tables) -> None:
    file.writelines(_ENCODER.encode_lines(_records(table)) for table in tables)


def _write_json(file: BinaryIO, tables: Tables) -> None:
    rows = chain.from_iterable(map(_records, tables))
    file.write(b"[")
    file.writelines((b",\n" if at else b"\n") + as_json(row) for at, row in enumerate(rows))
    file.write(b"\n]\n")


def _records(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    columns = [*map(_with_plain_times, batch.columns)]
    records: list[dict[str, Any]] = pa.record_batch(columns, batch.schema.names).to_pylist()
    return records


# A spreadsheet in another locale splits at semicolons, which could start a cell with "=".
_NEEDS_QUOTES = '[",;\t\r\n]'
# Codes that move the cursor, change colours or reverse the direction of the text.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def _write_delimited(file: BinaryIO, tables: Tables, delimiter: str) -> None:
    """Each batch is flushed, so that a reader of the pipe gets it at once."""
    written = partial(_csv_cells, terminal=file.isatty())
    for at, table in enumerate(tables):
        if at == 0:
            _send(file, [written(from_utf8([n.encode()])) for n in table.schema.names], delimiter)
        if len(table):
            _send(file, [*map(written, table.columns)], delimiter)


def _csv_cells(column: pa.Array, *, terminal: bool) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _csv_cells(column.dictionary, terminal=terminal).take(column.indices)
    cells = as_text(column)
    if pa.types.is_primitive(column.type):
        return cells
    cells = guarded(pc.replace_substring_regex(cells, _CONTROL, "\ufffd") if terminal else cells)
    special = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if not special.true_count:
        return cells
    quoted = _joined(scalar('"'), pc.replace_substring(cells, '"', '""'), scalar('"'))
    return pc.if_else(special, quoted, cells)


def _send(file: BinaryIO, columns: list[pa.Array], delimiter: str) -> None:
    lines = _joined(*columns[:-1], _joined(columns[-1], scalar("\n")), between=delimiter)
    _, offsets, data = lines.buffers()
    unsent = memoryview(data)[: np.frombuffer(offsets, np.int32)[len(lines)]]
    try:
        # Unbuffered standard output may take only part of what it is given.
        while unsent:
            unsent = unsent[file.write(unsent) :]
        file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise NaivelyError(f"Cannot write the output: {error.strerror}.") from error


def _joined(*parts: pa.Array | pa.Scalar, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, scalar(between), null_handling="replace")


_MAX_ROWS = 2**20
_MAX_COLUMNS = 2**14
_MAX_CHARACTERS = 2**15 - 1
# Excel keeps 15 digits, so it would round a longer id. It has no infinity and no NaN.
_LARGEST = {int: 10**15, float: math.inf}
_INSTEAD = "Write .csv or .parquet instead."


def _write_workbook(file: BinaryIO, tables: Tables) -> None:
    try:
        from xlsxwriter import Workbook
        from xlsxwriter.exceptions import FileCreateError
    except ImportError:
        raise missing_extra("excel", "Writing a workbook") from None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, "draft.xlsx")
        book = Workbook(draft, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        # The sheet's scratch file is otherwise closed only by finishing the workbook.
        with sheet.row_data_fh:
            for row, values in enumerate(_sheet_rows(tables)):
                for column, value in enumerate(values):
                    if value is not None:
                        _write_cell(sheet, row, column, value)
            try:
                book.close()
            except FileCreateError as error:
                raise OSError(*error.args[0].args) from error
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _sheet_rows(tables: Tables) -> Iterator[Iterable[Any]]:
    rows = 1
    for at, table in enumerate(tables):
        if (rows := rows + len(table)) > _MAX_ROWS or table.num_columns > _MAX_COLUMNS:
            cause = f"An Excel sheet holds at most {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns."
            raise NaivelyError(cause, _INSTEAD)
        if at == 0:
            yield table.schema.names
        yield from zip(*map(_values, table.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    native = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    values: list[Any] = (column if native else as_text(column)).to_pylist()
    return values


def _write_cell(sheet: Any, row: int, column: int, value: str | float) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif not isinstance(value, str) and abs(value) < _LARGEST[type(value)]:
        sheet.write_number(row, column, value)
    elif len(text := str(value)) > _MAX_CHARACTERS:
        raise NaivelyError(
            f"Row {row} has a text of {len(text):,} characters, and an Excel cell holds at most "
            f"{_MAX_CHARACTERS:,}.",
            _INSTEAD,
        )
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for its own markup, unless it is given in pieces.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


# Rows from a pipe may come one at a time, and every row group costs space and reading time.
_GROUP_BYTES = 16 * 2**20
# Counted for each batch beside its cells, so that a group holds at most 1,024 of them.
_OVERHEAD = _GROUP_BYTES // 1024


def _write_parquet(file: BinaryIO, tables: Tables) -> None:
    # Importing it takes 40 ms, which a command that writes CSV should not pay.
    from pyarrow.parquet import ParquetWriter

    rest = iter(tables)
    first = next(rest, pa.record_batch({}))
    schema, tables = first.schema, chain([first], rest)
    groups = in_groups(tables, lambda t: t.get_total_buffer_size() + _OVERHEAD, _GROUP_BYTES)
    with ParquetWriter(file, schema) as writer:
        for group in groups:
            try:
                alike = [table if table.schema == schema else table.cast(schema) for table in group]
            except (ValueError, pa.ArrowNotImplementedError) as error:
                raise NaivelyError(
                    f"A Parquet column has one type, but a kept column changes type ({error}).",
                    "Write CSV or JSON Lines instead.",
                ) from error
            writer.write_table(pa.Table.from_batches(alike))


_WRITERS: dict[str, Callable[[BinaryIO, Tables], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".jsonl": _write_json_lines,
    ".json": _write_json,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}

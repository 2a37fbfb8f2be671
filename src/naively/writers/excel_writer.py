"""An Excel workbook of one sheet, in which text is never stored as a formula or a link."""

from __future__ import annotations

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from naively.errors import NaivelyError, missing_extra
from naively.writers.csv_writer import as_text

_MAX_ROWS = 2**20
_MAX_COLUMNS = 2**14
_MAX_CHARACTERS = 2**15 - 1
# Excel keeps 15 digits, so it would round a longer id.
_MAX_INTEGER = 10**15
_INSTEAD = "Write .csv or .parquet instead."


class _SheetWriter:
    def __init__(self, sheet: Any) -> None:
        self._sheet = sheet
        self._row = 0

    def write(self, batch: pa.RecordBatch) -> None:
        if max(self._row, 1) + len(batch) > _MAX_ROWS or batch.num_columns > _MAX_COLUMNS:
            raise NaivelyError(
                f"An Excel sheet holds at most {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns.",
                _INSTEAD,
            )
        rows = list(zip(*map(_values, batch.columns), strict=True))
        for row in rows if self._row else [batch.schema.names, *rows]:
            for column, value in enumerate(row):
                if value is not None:
                    self._cell(column, value)
            self._row += 1

    def _cell(self, column: int, value: str | float) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._row, column, value)
        elif (isinstance(value, int) and abs(value) < _MAX_INTEGER) or (
            isinstance(value, float) and math.isfinite(value)
        ):
            self._sheet.write_number(self._row, column, value)
        else:
            self._text(column, str(value))

    def _text(self, column: int, text: str) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise NaivelyError(
                f"Row {self._row} has a text of {len(text):,} characters, and an Excel cell holds "
                f"at most {_MAX_CHARACTERS:,}.",
                _INSTEAD,
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for its own markup, unless it is given in pieces.
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, column, text)


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    native = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    values: list[Any] = (column if native else as_text(column)).to_pylist()
    return values


@contextmanager
def excel_writer(file: BinaryIO) -> Iterator[_SheetWriter]:
    """Writes rows to scratch files, and the workbook to `file` if the block succeeds."""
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
            yield _SheetWriter(sheet)
            try:
                book.close()
            except FileCreateError as error:
                raise OSError(*error.args[0].args) from error
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)

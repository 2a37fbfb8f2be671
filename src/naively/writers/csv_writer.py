"""CSV and TSV, quoted only where needed, and escaped against spreadsheet formula injection."""

from __future__ import annotations

import re
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.errors import NaivelyError
from naively.sources.buffers import from_utf8
from naively.writers.json_writer import as_json

# A lone "+" or "-" is not a formula, and is a common class name.
_FORMULA = r"(?s)^(\s*[=@+-].|[\t\r])"
_NUMBER = r"^ *[+-](\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%? *$"
# A spreadsheet in another locale splits at semicolons, which could start a cell with "=".
_NEEDS_QUOTES = '[",;\t\r\n]'
# Codes that move the cursor, change colours or reverse the direction of the text.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]"


class DelimitedWriter:
    """Writes and flushes each batch, so that a reader of the pipe gets it at once."""

    def __init__(self, file: BinaryIO, delimiter: str) -> None:
        self._file = file
        self._delimiter = delimiter
        self._terminal = file.isatty()
        self._started = False

    def write(self, batch: pa.RecordBatch) -> None:
        if not self._started:
            self._started = True
            self._send([self._cells(from_utf8([name.encode()])) for name in batch.schema.names])
        if len(batch):
            self._send([self._cells(column) for column in batch.columns])

    def _cells(self, column: pa.Array) -> pa.Array:
        kind = column.type
        if pa.types.is_dictionary(kind):
            return self._cells(column.dictionary).take(column.indices)
        cells = as_text(column)
        if pa.types.is_primitive(kind):
            return cells
        if self._terminal:
            cells = pc.replace_substring_regex(cells, _CONTROL, "\ufffd")
        formulas = like_formulas(cells)
        if formulas.true_count:
            cells = pc.if_else(formulas, _joined(_scalar("'"), cells), cells)
        special = pc.match_substring_regex(cells, _NEEDS_QUOTES)
        if special.true_count:
            quoted = _joined(_scalar('"'), pc.replace_substring(cells, '"', '""'), _scalar('"'))
            cells = pc.if_else(special, quoted, cells)
        return cells

    def _send(self, columns: list[pa.Array]) -> None:
        last = _joined(columns[-1], _scalar("\n"))
        lines = _joined(*columns[:-1], last, between=self._delimiter)
        _, offsets, data = lines.buffers()
        unsent = memoryview(data)[: np.frombuffer(offsets, np.int32)[len(lines)]]
        try:
            # Unbuffered standard output may take only part of what it is given.
            while unsent:
                unsent = unsent[self._file.write(unsent) :]
            self._file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise NaivelyError(f"Cannot write the output: {error.strerror}.") from error


def like_formulas(texts: pa.Array) -> pa.Array:
    """Which cells a spreadsheet would run, and so are written after a quote."""
    found = pc.match_substring_regex(texts, _FORMULA)
    return (
        pc.and_not(found, pc.match_substring_regex(texts, _NUMBER)) if found.true_count else found
    )


def unescaped(text: str) -> str:
    """A cell that was read back, without the quote that kept it from being a formula."""
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text[1:]) else text


def as_text(column: pa.Array) -> pa.Array:
    """Each cell as text. Lists, records and bytes that are not text are given as JSON."""
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return from_utf8([None if cell is None else as_json(cell) for cell in column.to_pylist()])


def _scalar(text: str) -> pa.Scalar:
    return from_utf8([text.encode()])[0]


def _joined(*parts: pa.Array | pa.Scalar, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, _scalar(between), null_handling="replace")

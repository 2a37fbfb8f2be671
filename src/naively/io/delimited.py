"""CSV and TSV: find the delimiter and the header, then read the rows."""

from __future__ import annotations

import re
from collections.abc import Iterator

from naively.base.errors import Message, NaivelyError
from naively.io import header
from naively.io.batch import Batch
from naively.io.cells import from_strings, unguarded
from naively.io.csv_rows import CsvDialect, RowParser
from naively.io.opened import OpenFile
from naively.io.stream import BLOCK_BYTES, DecodedText

_DELIMITERS = ",;\t|"
_TOP_BYTES = 2**16
_HEADER_BYTES = 2**20
_BLANK = b" \t\n,;|"
# Each column of each batch has a fixed cost, so a wide table is read in larger blocks.
_BYTES_PER_COLUMN = 2**11
# Excel's way to state the delimiter, on a line above the header.
_SEP_LINE = re.compile(rb'"?sep=([^\w"\n\0\x80-\xff])"?[,;\t]*\n')


def read_csv(file: OpenFile, delimiters: str = _DELIMITERS) -> Iterator[Batch]:
    """Rows split by whichever of `delimiters` fits best, the earliest on a tie."""
    text = file.text
    if stated := _SEP_LINE.match(text.peek()):
        delimiters = stated[1].decode()
        text.skip(1)
    dialect, top = _choose(file, file.options.delimiter or delimiters)
    names = header.header_names(file, top, "line")
    if file.options.names is None:
        if not file.options.ragged:
            _check_no_row_names(file, top, names)
        line, rows = header.last_header_rows(file, top, "line")
        text.skip(line - text.line)
        _skip_rows(text, dialect, rows)
    text.block_bytes = min(max(BLOCK_BYTES, len(names) * _BYTES_PER_COLUMN), 16 * BLOCK_BYTES)
    for columns in RowParser(file, dialect, names).columns():
        yield header.table_batch(file, names, columns)


def read_tsv(file: OpenFile) -> Iterator[Batch]:
    return read_csv(file, "\t,;|")


def holds_table(file: OpenFile) -> bool:
    """Whether some delimiter splits each of the first rows into the same several cells."""
    widths = {len(cells) for _, cells in _choose(file, _DELIMITERS)[1]}
    return len(widths) == 1 and widths != {1}


def _skip_rows(text: DecodedText, dialect: CsvDialect, count: int) -> None:
    for _, block in text.blocks():
        at = 0
        while count and at < len(block) and (record := dialect.record(block, at, text.more)):
            at, count = record.end, count - 1
        text.unread(block[at:])
        if not count:
            return


def _choose(file: OpenFile, delimiters: str) -> tuple[CsvDialect, header.TopRows]:
    """The best dialect, and the top rows in it."""
    dialects = [CsvDialect(mark, file.options.quotes is not False) for mark in delimiters]

    def has_first_row(start: bytes) -> bool:
        """It may follow blank lines, or have a line break in a name."""
        rows = start.lstrip(_BLANK)
        return bool(rows) and all(dialect.record(rows, 0, more=True) for dialect in dialects)

    start = file.text.peek_until(lambda start: len(start) >= _TOP_BYTES or has_first_row(start))
    tried = [(dialect, _top(start, file.text.line, dialect)) for dialect in dialects]
    return max(tried, key=lambda option: _score(file, option[1]))


def _top(data: bytes, line: int, dialect: CsvDialect) -> header.TopRows:
    top: list[tuple[int, list[str]]] = []
    at = 0
    while at < len(data) and len(top) < header.TOP_ROWS:
        if not (record := dialect.record(data, at, more=bool(top))):
            break
        if any(cell.strip(_BLANK) for cell in record.cells):
            cells = [cell[:_TOP_BYTES].decode(errors="ignore") for cell in record.cells]
            top.append((line, cells if top else unguarded(from_strings(cells)).to_pylist()))
        line += data.count(b"\n", at, record.end)
        at = record.end
        # This runs once per dialect, so rows are split only if they end early. The rows of a
        # header may be long.
        if len(top) in (1, header.MOST_HEADER_ROWS):
            near = _HEADER_BYTES if len(top) == 1 else _TOP_BYTES
            data = data[: data.rfind(b"\n", 0, near) + 1]
    return top


def _score(file: OpenFile, top: header.TopRows) -> tuple[float, ...]:
    """A sort key for dialects: first the expected names found, then rows of equal width."""
    if not top:
        return ()
    widths = [len(cells) for _, cells in top]
    if file.options.names is not None:
        return (widths.count(len(file.options.names)), min(widths))
    found = [header.count_expected(cells, file.request.expect) for _, cells in top]
    width = widths[0]
    return found[0], width > 1 and found[0] > 0, max(found), width > 1, widths.count(width), width


def _check_no_row_names(file: OpenFile, top: header.TopRows, names: list[str]) -> None:
    """Refuse a header that lacks a name for the first column, as R's `write.table` leaves it."""
    rows = [cells for _, cells in top[1:]]
    are_wider = len(rows) > 2 and all(len(row) == len(names) + 1 and row[-1] for row in rows)
    if are_wider and len(names) > 1 and len({row[0] for row in rows}) == len(rows):
        fix = (
            "If they start with row names, pass {skip} and {names}. If the last column holds the "
            "delimiter, pass {ragged}."
        )
        raise NaivelyError(
            f"{file.name}: the header has {len(names)} names, but rows have one cell more.",
            Message(fix, skip=top[1][0] - 1, names=",".join(["", *names]), ragged="fit"),
        )

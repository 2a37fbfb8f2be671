"""CSV and TSV: find the delimiter and the header, then split the rest into rows and cells."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from naively.base.errors import Message, NaivelyError, Option, shown, warn
from naively.base.limits import MAX_COLUMNS
from naively.io import header
from naively.io.batch import Batch
from naively.io.cells import from_strings, from_utf8, unguarded
from naively.io.opened import OpenFile
from naively.io.stream import BLOCK_BYTES, DecodedText, count_lines

_DELIMITERS = ",;\t|"
_TOP_BYTES = 2**16
_HEADER_BYTES = 2**20
_BLANK = b" \t\n,;|"
# Each column of each batch has a fixed cost, so a wide table is read in larger blocks.
_BYTES_PER_COLUMN = 2**11
# Excel's way to state the delimiter, on a line above the header.
_SEP_LINE = re.compile(rb'"?sep=([^\w"\n\0\x80-\xff])"?[,;\t]*\n')
_ESCAPE = re.compile(rb'\\(["\\])|"(")')
_QUOTE = ord('"')
_LINE_FEED = ord("\n")


def read_csv(file: OpenFile, delimiters: str = _DELIMITERS) -> Iterator[Batch]:
    """Rows split by whichever of `delimiters` fits best, the earliest on a tie."""
    text = file.text
    if stated := _SEP_LINE.match(text.peek()):
        delimiters = stated[1].decode()
        text.skip(1)
    dialect, top = _choose(file, file.options["delimiter"] or delimiters)
    names = header.header_names(file, top, "line")
    if file.options["names"] is None:
        if not file.options["ragged"]:
            _check_no_row_names(file, top, names)
        line, rows = header.last_header_rows(file, top, "line")
        text.skip(line - text.line)
        _skip_rows(text, dialect, rows)
    text.block_bytes = min(max(BLOCK_BYTES, len(names) * _BYTES_PER_COLUMN), 16 * BLOCK_BYTES)
    for columns in _RowParser(file, dialect, names).columns():
        yield header.table_batch(file, names, columns)


def read_tsv(file: OpenFile) -> Iterator[Batch]:
    return read_csv(file, "\t,;|")


def holds_table(file: OpenFile) -> bool:
    """Whether some delimiter splits each of the first rows into the same several cells."""
    widths = {len(cells) for _, cells in _choose(file, _DELIMITERS)[1]}
    return len(widths) == 1 and widths != {1}


def _skip_rows(text: DecodedText, dialect: "_Dialect", count: int) -> None:
    for _, block in text.blocks():
        at = 0
        while count and at < len(block) and (record := dialect.record(block, at, text.more)):
            at, count = record.end, count - 1
        text.unread(block[at:])
        if not count:
            return


def _choose(file: OpenFile, delimiters: str) -> "tuple[_Dialect, header.TopRows]":
    """The best dialect, and the top rows in it."""
    dialects = [_Dialect(mark, file.options["quotes"] is not False) for mark in delimiters]

    def has_first_row(start: bytes) -> bool:
        """It may follow blank lines, or have a line break in a name."""
        rows = start.lstrip(_BLANK)
        return bool(rows) and all(dialect.record(rows, 0, more=True) for dialect in dialects)

    start = file.text.peek_until(lambda start: len(start) >= _TOP_BYTES or has_first_row(start))
    tried = [(dialect, _top(start, file.text.line, dialect)) for dialect in dialects]
    return max(tried, key=lambda option: _score(file, option[1]))


def _top(data: bytes, line: int, dialect: "_Dialect") -> header.TopRows:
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
    if file.options["names"] is not None:
        return (widths.count(len(file.options["names"])), min(widths))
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


class _Record(NamedTuple):
    """The cells of one row, and where the next row starts."""

    cells: list[bytes]
    end: int
    # True if a cell starts with an unclosed quote, which was kept as text.
    stray: bool = False


class _Dialect:
    """A delimiter, with or without quoting, over text in which every line ends with a line feed.

    A cell is quoted if, spaces aside, it starts with a quote and ends with the first quote that
    is not doubled. Any other quote is text. If `escaped`, a backslash in a quoted cell also
    protects a quote or a backslash, as in Spark's files.
    """

    def __init__(self, delimiter: str, quoted: bool, escaped: bool = False) -> None:
        self.delimiter = delimiter.encode()
        self.quoted = quoted
        self.escaped = escaped
        mark = re.escape(self.delimiter)
        spaces = b"" if delimiter == " " else b" *+"
        inside = rb'(?:[^"\\]++|""|\\["\\]?)*+' if escaped else rb'[^"]*+(?:""[^"]*+)*+'
        self._opening = re.compile(spaces + b'"')
        self._quoted = re.compile(rb'(%s)(?:"%s(?=[%s\n])|(\Z))' % (inside, spaces, mark))
        self._plain = re.compile(rb"[^%s\n]*+" % mark)
        ordinary = rb'[^"\\\n]*+' if escaped else rb'[^"\n]*+'
        one_line = rb'"%s(?:""%s)*+"' % (ordinary, ordinary)
        self._regular_cell = rb'(?:%s|(?!%s")%s)' % (one_line, spaces, self._plain.pattern)

    def record(self, data: bytes, start: int, more: bool) -> _Record | None:
        """The row at `start`, or None if a quote is open where `data` ends and `more` follows.

        A row with more cells than any table may have gets the rest of its line as one last cell.
        """
        end = data.index(b"\n", start)
        if not self.quoted or data.find(b'"', start, end) < 0:
            return _Record(data[start:end].split(self.delimiter, MAX_COLUMNS), end + 1)
        cells: list[bytes] = []
        stray = False
        at = start
        while len(cells) < MAX_COLUMNS:
            opening = self._opening.match(data, at)
            quoted = self._quoted.match(data, opening.end()) if opening else None
            if quoted and quoted[2] is None:
                cells.append(self._unescaped(quoted[1]))
                at = quoted.end()
            elif quoted and more:
                return None
            else:
                stray |= opening is not None
                plain = self._plain.match(data, at)
                assert plain
                cells.append(plain[0])
                at = plain.end()
            at += 1
            if data[at - 1] == _LINE_FEED:
                return _Record(cells, at, stray)
        end = data.index(b"\n", at)
        return _Record([*cells, data[at:end]], end + 1, stray)

    def _unescaped(self, cell: bytes) -> bytes:
        return _ESCAPE.sub(rb"\1\2", cell) if self.escaped else cell.replace(b'""', b'"')

    def line(self, line: bytes) -> list[bytes]:
        """The cells of a line on its own, without its line feed."""
        record = self.record(line + b"\n", 0, more=False)
        assert record
        return record.cells

    def regular_rows(self, width: int) -> re.Pattern[bytes]:
        """Matches a run of one-line rows of this width that Arrow reads as `record` does."""
        cell, mark = self._regular_cell, re.escape(self.delimiter)
        return re.compile(rb"(?:(?:%s%s){%d}%s\n)*+" % (cell, mark, width - 1, cell))

    def is_strict(self, data: bytes) -> bool:
        """Whether every quote opens a cell, closes it on the same line, or is doubled in one."""
        if not self.quoted or b'"' not in data:
            return True
        if self.escaped and b"\\" in data:
            return False
        # A huge cell of many lines comes first in its block, and is not worth indexing.
        if data.count(b'"', 0, data.index(b"\n")) % 2:
            return False
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE)
        if (np.searchsorted(quotes, np.flatnonzero(codes == _LINE_FEED)) % 2).any():
            return False
        # Before a quote at the very start comes index -1, which is the final line feed.
        outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        return bool(
            ((outside == ord(self.delimiter)) | (outside == _LINE_FEED) | (outside == _QUOTE)).all()
        )


# The rows of delimited text, as columns.
#
# Arrow is fast, but it merges rows at a stray quote and cannot say where a row is. So it is only
# given blocks that are strict CSV: in any other block, irregular rows are rewritten first.

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
# A longer cell is free text, so whether it recurs in its column is no evidence.
_VALUE_BYTES = 64
_SAMPLE_LINES = 50
_NO_QUOTES = "Pass {quotes} if the file does not quote its cells"


class _SpanningRow(NamedTuple):
    """A row of several lines, which may be rows joined by stray quotes."""

    # Its position among the block's rewritten pieces.
    piece: int
    line: int
    text: bytes
    cells: list[bytes]


class _RowParser:
    """Reads the rest of a file into one column of text for each name."""

    def __init__(self, file: OpenFile, dialect: _Dialect, names: Sequence[str]) -> None:
        self._file = file
        self._text = file.text
        self._dialect = dialect
        self._width = len(names)
        # A row may omit the unnamed columns that a trailing delimiter in the header creates.
        self._min_width = max((at + 1 for at, name in enumerate(names) if name), default=1)
        # For a row that is broken in the file's dialect, but whole with or without escapes.
        self._other = _Dialect(dialect.delimiter.decode(), dialect.quoted, escaped=True)
        self._regular = dialect.regular_rows(self._width)
        self._ragged_rows = 0
        self._first_ragged = 0

    def columns(self) -> Iterator[list[pa.Array]]:
        """The columns of each block."""
        for line, block in self._text.blocks():
            columns, used = self._parse(self._without_blank_end(block), line)
            self._text.unread(block[used:])
            # The block may be one huge cell, which should not be held twice while it is counted.
            del block
            yield columns
        if self._ragged_rows:
            done = "left out" if self._file.options["ragged"] == "skip" else "made to fit"
            warn(
                f"{self._file.name}: rows without {self._width} cells were {done}: "
                f"{self._ragged_rows:,}, the first on line {self._first_ragged}."
            )

    def _without_blank_end(self, block: bytes) -> bytes:
        """In a table of one column a blank line is an empty cell, unless no row follows it."""
        if self._width > 1:
            return block
        end = len(block.rstrip())
        return block[: block.index(b"\n", end) + 1] if end else b""

    def _parse(self, block: bytes, line: int) -> tuple[list[pa.Array], int]:
        """The block's whole rows, and how many bytes they take."""
        if not self._has_endless_row(block) and self._dialect.is_strict(block):
            # This fails if some row has another width, which rewriting then finds.
            with suppress(pa.ArrowInvalid):
                return self._arrow(block, quoted=self._dialect.quoted), len(block)
        pieces, spanning, used = self._rewrite(block, line)
        columns = self._arrow(b"".join(pieces))
        values = cache(lambda at: _short_values(columns[at]))
        merged = [row for row in spanning if self._is_merged(row, values)]
        for row in merged:
            lines = enumerate(row.text.split(b"\n"), row.line)
            pieces[row.piece] = b"".join(self._written(self._dialect.line(t), n) for n, t in lines)
        return self._arrow(b"".join(pieces)) if merged else columns, used

    def _has_endless_row(self, block: bytes) -> bool:
        """Whether a row may have so many cells that Arrow would run out of memory on it."""
        if len(block) <= 2 * self._text.block_bytes:
            return False
        return block.count(self._dialect.delimiter) > MAX_COLUMNS + self._width * count_lines(block)

    def _rewrite(self, block: bytes, line: int) -> tuple[list[bytes], list[_SpanningRow], int]:
        """Pieces of strict CSV, the rows that span lines, and how many bytes were used.

        Rewritten rows are quoted, so in a file without quoting every row must be rewritten.
        """
        pieces: list[bytes] = []
        spanning = []
        at = 0
        while at < len(block):
            if self._dialect.quoted and (run := self._regular.match(block, at)) and run.end() > at:
                piece, end = run[0], run.end()
            elif record := self._record(block, at):
                piece, end = self._written(record.cells, line, record.stray), record.end
                if b"\n" in (text := block[at : end - 1]):
                    spanning.append(_SpanningRow(len(pieces), line, text, record.cells))
            else:
                break
            pieces.append(piece)
            line += block.count(b"\n", at, end)
            at = end
        return pieces, spanning, at

    def _record(self, block: bytes, at: int) -> _Record | None:
        """The row at `at`. If it parses only with backslash escapes, the file switches to those."""
        record = self._dialect.record(block, at, self._text.more)
        if record is None or self._is_whole(record):
            return record
        if self._is_whole(other := self._other.record(block, at, self._text.more)):
            if self._other.escaped:
                self._dialect, self._other = self._other, self._dialect
                self._regular = self._dialect.regular_rows(self._width)
            return other
        # A stray quote may have paired up with one in another column, further down.
        end = block.index(b"\n", at)
        is_paired = end + 1 < record.end and not self._fits(record.cells)
        if is_paired and self._fits(cells := self._dialect.line(block[at:end])):
            return _Record(cells, end + 1, stray=True)
        return record

    def _is_whole(self, record: _Record | None) -> bool:
        return record is not None and not record.stray and self._fits(record.cells)

    def _is_merged(self, row: _SpanningRow, in_column: Callable[[int], set[bytes]]) -> bool:
        """Whether stray quotes joined several rows into this one. Warns if there is any sign.

        A sign is a piece of the quoted cell that matches another column's values. Half must do so.
        """
        inside = self._cells_inside(row)
        signs = [cell for at, cell in inside if cell.translate(_DIGITS_AS_ZEROS) in in_column(at)]
        if not signs or 2 * len(signs) < len(inside):
            return False
        # One number is weak evidence: a text may well have a line that starts with "1,000".
        merged = len(signs) > 1 or any(map(str.isalpha, signs[0].decode()))
        rows = row.text.count(b"\n") + 1
        cause = (
            f"stray quotes would join {rows} rows into one, so they are read as text."
            if merged
            else f"a quoted cell is read as one, but may be {rows} rows and stray quotes."
        )
        fix = Message(_NO_QUOTES + ", or {} if it does.", Option("quotes", True), quotes=False)
        self._file.warn_once(f"merged {merged}", f"{self._text.place(row.line)}: {cause}", fix)
        return merged

    def _cells_inside(self, row: _SpanningRow) -> list[tuple[int, bytes]]:
        """What the quoted cell would give other columns, if each line is as wide as the table."""
        if self._file.options["quotes"] or self._width == 1:
            return []
        *lines, rest = row.text.split(b"\n", _SAMPLE_LINES)
        sample = []
        for line in filter(bytes.strip, [*lines, rest[rest.rfind(b"\n") + 1 :]]):
            sample.append([*enumerate(self._dialect.line(line))])
            if len(sample[-1]) != self._width:
                return []
        quoted = next(at for at, cell in enumerate(row.cells) if b"\n" in cell)
        first, *middle, last = sample
        inside = chain(first[quoted:], *middle, last[:quoted])
        return [(at, cell) for at, cell in inside if at != quoted and cell.strip()]

    def _fits(self, cells: list[bytes]) -> bool:
        return len(cells) >= self._min_width and not b"".join(cells[self._width :]).strip()

    def _written(self, cells: list[bytes], line: int, stray: bool = False) -> bytes:
        """Cells as a strict row of the right width, or nothing if it is left out."""
        width = self._width
        if not self._fits(cells):
            if not b"".join(cells).strip():
                return b""
            self._note_ragged(cells, line, stray)
            if self._file.options["ragged"] == "skip":
                return b""
            if len(cells) > width:
                cells = [*cells[: width - 1], self._dialect.delimiter.join(cells[width - 1 :])]
        if stray:
            cause = f"{self._text.place(line)}: a cell starts with a stray quote, kept as text."
            self._file.warn_once("stray", cause, Message(_NO_QUOTES + ".", quotes=False))
        quoted = [b'"%s"' % cell.replace(b'"', b'""') for cell in cells[:width]]
        return self._dialect.delimiter.join(quoted + [b""] * (width - len(cells))) + b"\n"

    def _note_ragged(self, cells: list[bytes], line: int, stray: bool) -> None:
        if self._file.options["ragged"] is None:
            note = " It has a stray quote; a quote inside a quoted cell is written twice."
            count = len(cells) if len(cells) <= MAX_COLUMNS else f"over {MAX_COLUMNS:,}"
            raise NaivelyError(
                f"{self._text.place(line)}: the table has {self._width} columns, but this row has "
                f"{count}: {shown(self._dialect.delimiter.join(cells))}.{note if stray else ''}",
                Message(
                    "Pass {} to leave such rows out, or {} to pad short rows and keep extra cells "
                    "in the last column.",
                    Option("ragged", "skip"),
                    Option("ragged", "fit"),
                ),
            )
        self._ragged_rows += 1
        self._first_ragged = self._first_ragged or line

    def _arrow(self, data: bytes, *, quoted: bool = True) -> list[pa.Array]:
        if not data:
            return [from_utf8([])] * self._width
        names = [str(at) for at in range(self._width)]
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._dialect.delimiter.decode(),
                quote_char='"' if quoted else False,
                newlines_in_values=True,
                ignore_empty_lines=self._width > 1,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        columns = [column.chunk(0) if len(column) else from_utf8([]) for column in table.columns]
        return [*map(unguarded, columns)] if b"'" in data else columns


def _short_values(column: pa.Array) -> set[bytes]:
    """With every digit masked, so that ids match."""
    cells = column.unique().cast(pa.binary()).to_pylist()
    return {cell.translate(_DIGITS_AS_ZEROS) for cell in cells if len(cell) <= _VALUE_BYTES}

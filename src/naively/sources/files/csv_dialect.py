"""Splitting delimited text into cells, for a given delimiter and quoting."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from naively.limits import MAX_COLUMNS

_ESCAPE = re.compile(rb'\\(["\\])|"(")')
_QUOTE = ord('"')
_LINE_FEED = ord("\n")


@dataclass(frozen=True, slots=True)
class Record:
    """The cells of one row, and where the next row starts."""

    cells: list[bytes]
    end: int
    # True if a cell starts with an unclosed quote, which was kept as text.
    stray: bool = False


class CsvDialect:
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

    def record(self, data: bytes, start: int, more: bool) -> Record | None:
        """The row at `start`, or None if a quote is open where `data` ends and `more` follows.

        A row with more cells than any table may have gets the rest of its line as one last cell.
        """
        end = data.index(b"\n", start)
        if not self.quoted or data.find(b'"', start, end) < 0:
            return Record(data[start:end].split(self.delimiter, MAX_COLUMNS), end + 1)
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
                return Record(cells, at, stray)
        end = data.index(b"\n", at)
        return Record([*cells, data[at:end]], end + 1, stray)

    def _unescaped(self, cell: bytes) -> bytes:
        return _ESCAPE.sub(rb"\1\2", cell) if self.escaped else cell.replace(b'""', b'"')

    def line(self, line: bytes) -> list[bytes]:
        """The cells of a line on its own, without its line feed."""
        record = self.record(line + b"\n", 0, more=False)
        assert record
        return record.cells

    def written(self, cells: Collection[bytes]) -> bytes:
        """A row as strict CSV, with every cell quoted."""
        return self.delimiter.join([b'"%s"' % cell.replace(b'"', b'""') for cell in cells]) + b"\n"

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

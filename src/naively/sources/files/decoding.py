"""A file's text, a block at a time."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from naively.errors import Message, NaivelyError, Option
from naively.limits import MAX_CELL_BYTES
from naively.sources.buffers import from_utf8

BLOCK_BYTES = 2 * 2**20
# Bounds a batch in formats where a short row can stand for very many cells.
CELLS_PER_BATCH = 2**22
PAST_CELL_LIMIT = f"past the limit of {MAX_CELL_BYTES // 2**20} MB"
_PEEK_BYTES = 2**16


class DecodedText:
    """Blocks of valid UTF-8 with no byte-order mark, in which every line ends with a line feed."""

    def __init__(
        self, name: str, stream: io.BufferedIOBase, encoding: str | None, live: bool
    ) -> None:
        self.name = name
        # The number of the line that the next block starts in.
        self.line = 1
        self.block_bytes = BLOCK_BYTES
        self._stream = stream
        self._live = live
        self._encoding = encoding
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        self._held = b""
        self._last_byte = b""
        self._ended = False

    def read(self, until: bytes = b"\n") -> bytes:
        """The next block, cut after its last `until` or at the end of the file; then b""."""
        parts = [self._held]
        size = len(self._held)
        while not (cut := parts[-1].rfind(until) + 1) and not self._ended:
            parts.append(self._next())
            size += len(parts[-1])
            self._check_row_size(size - len(parts[-1]))
        last = parts.pop()
        cut = cut or len(last)
        block, self._held = b"".join([*parts, memoryview(last)[:cut]]), last[cut:]
        self._check_utf8(block)
        self.line += count_lines(block)
        return block

    def read_past(self, size: int, until: bytes = b"\n") -> tuple[bytes, bool]:
        """A block longer than the `size` bytes that `keep` put back, and whether more may come."""
        # An unfinished row is scanned again from its start, so doubling keeps the work linear.
        wanted = 2 * size if size > BLOCK_BYTES // 16 else size + 1
        blocks = []
        while wanted > 0 and (block := self.read(until)):
            blocks.append(block)
            wanted -= len(block)
        return b"".join(blocks), wanted <= 0

    def keep(self, unfinished: bytes) -> int:
        """Put back the start of a row whose end has not been read, and give its size."""
        self.unread(unfinished)
        self._check_row_size(len(unfinished))
        return len(unfinished)

    def unread(self, end: bytes) -> None:
        """Put back the end of what was read."""
        self._held = end + self._held
        self.line -= count_lines(end)

    def peek(self) -> bytes:
        """At least the next non-blank line, or 64 KB of it. It is not consumed or validated."""
        while b"\n" not in (start := self._held[:_PEEK_BYTES].lstrip()):
            if self._ended or len(self._held) >= _PEEK_BYTES:
                break
            self._held += self._next()
        return start

    def skip(self, lines: int) -> None:
        """Discard the next `lines` lines."""
        goal = self.line + lines
        while self.line < goal:
            left = goal - self.line
            if not (block := self.read()):
                raise NaivelyError(
                    Message("{} has fewer lines than {skip}.", self.name, skip=lines)
                )
            self.unread(block.split(b"\n", min(left, len(block)))[-1])

    def lines(self) -> Iterator[tuple[int, list[bytes]]]:
        """For each block, the number of its first line, and its lines."""
        while True:
            first = self.line
            if not (block := self.read()):
                return
            yield first, block.split(b"\n")[:-1]

    def place(self, line: int) -> str:
        """Where a line is, for a message."""
        return f"{self.name}, line {line}"

    def _check_row_size(self, size: int) -> None:
        """Refuse a row, starting at the next line, that has grown past the limit."""
        if size > MAX_CELL_BYTES:
            raise NaivelyError(
                f"{self.place(self.line)}: this row runs {PAST_CELL_LIMIT}.",
                Message("Split it or, if a quote here is unclosed, pass {quotes}.", quotes=False),
            )

    def _next(self) -> bytes:
        data = (self._stream.read1 if self._live else self._stream.read)(self.block_bytes)
        self._ended = len(data) < (1 if self._live else self.block_bytes)
        data = self._as_utf8(data)
        if not self._last_byte:
            data = data.removeprefix(codecs.BOM_UTF8)
        # A read may stop between the two bytes of a Windows line end.
        split_line_end = self._last_byte == b"\r" and data.startswith(b"\n")
        self._last_byte = data[-1:] or self._last_byte
        if self._ended and self._last_byte not in b"\r\n":
            data += b"\n"
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data[1:] if split_line_end else data

    def _as_utf8(self, data: bytes) -> bytes:
        if self._decoder is None:
            return data
        try:
            return self._decoder.decode(data, self._ended).encode()
        except UnicodeError as error:
            cause = f"{self.name} is not {self._encoding} text ({error})."
            raise NaivelyError(cause, Message("Pass another {encoding}.")) from None

    def _check_utf8(self, block: bytes) -> None:
        if self.line == 1 and 0 in block[:2]:
            raise NaivelyError(
                f"{self.name} starts with a zero byte, so it is not UTF-8 text.",
                Message("If it is text, set its encoding, as in {encoding}.", encoding="utf-16-le"),
            )
        try:
            # Several times as fast as decoding, which is used only to locate an error.
            from_utf8([block]).validate(full=True)
        except pa.ArrowInvalid:
            valid = block.decode(errors="surrogateescape")
            at = next(i for i, character in enumerate(valid) if "\udc80" <= character <= "\udcff")
            if self.line == 1 and _is_binary(block + self._held):
                raise NaivelyError(
                    f"{self.name} is not text, nor in a format or a compression that is read.",
                    "Unpack it, or save it as CSV or Parquet.",
                ) from None
            line = self.line + valid.count("\n", 0, at)
            fix = "Pass {} for most Windows files, or {} for a spreadsheet's 'Unicode text'."
            raise NaivelyError(
                f"{self.place(line)}: the byte 0x{ord(valid[at]) & 0xFF:02X} is not UTF-8.",
                Message(fix, Option("encoding", "cp1252"), Option("encoding", "utf-16")),
            ) from None


def _is_binary(start: bytes) -> bool:
    """Whether a file that is not UTF-8 has control codes, and is not UTF-16 or UTF-32 either."""
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not is_wide and re.search(rb"[\x01-\x08]", start[:1024]) is not None


def count_lines(data: bytes) -> int:
    """The number of line feeds, found several times as fast as by `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

"""A file or a pipe as bytes, decompressed, and as text a block at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any, cast

import numpy as np
import pyarrow as pa

from naively.base.errors import Message, NaivelyError
from naively.base.limits import MAX_CELL_BYTES
from naively.io.cells import from_utf8

BLOCK_BYTES = 2 * 2**20
# Bounds a batch in formats where a short row can stand for very many cells.
CELLS_PER_BATCH = 2**22
PAST_CELL_LIMIT = f"past the limit of {MAX_CELL_BYTES // 2**20} MB"
_PEEK_BYTES = 2**16
# A spreadsheet's "Unicode text" has the byte-order mark, and a database's export may lack it.
_WIDE = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"\0": "utf-16-be",
    rb".\0": "utf-16-le",
}

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")

_XZ = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY&SY": lambda file: io.BufferedReader(_Streams(file, bz2.BZ2Decompressor)),
    b"\xfd7zXZ\0": lambda file: io.BufferedReader(_Streams(file, _XZ)),
    b"[(]\xb5/\xfd": lambda file: io.BufferedReader(pa.input_stream(file, "zstd")),
    b'\x04"M\x18': lambda file: io.BufferedReader(pa.input_stream(file, "lz4")),
}
# A read from a live pipe returns after a pause in the input, or after the longest wait.
_PAUSE_SECONDS = 0.002
_WAIT_SECONDS = 0.1


class ProgressReader(io.RawIOBase):
    """Reads a file and reports progress. When `live`, a read returns what has arrived so far."""

    def __init__(self, file: io.BufferedIOBase, live: bool, report: Callable[[int], None]) -> None:
        self._file = file
        self._live = live
        self._report = report
        self._done = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # One system call at a time: Python notices Ctrl-C only between its own steps.
        size = self._arrived(memoryview(buffer)) if self._live else self._file.readinto1(buffer)
        self._done += size
        self._report(self._done)
        return size

    def _arrived(self, buffer: memoryview) -> int:
        size = 0
        deadline = None
        # Unlike readinto1, read1 never waits on the pipe while it holds buffered bytes.
        while size < len(buffer) and (data := self._file.read1(len(buffer) - size)):
            buffer[size : size + len(data)] = data
            size += len(data)
            deadline = deadline or time.monotonic() + _WAIT_SECONDS
            if time.monotonic() > deadline or not self._more_is_coming():
                break
        return size

    def _more_is_coming(self) -> bool:
        # Windows cannot poll a pipe, and a stand-in for standard input may have no descriptor.
        if sys.platform == "win32" or not isinstance(self._file, io.BufferedReader):
            return False
        return bool(select.select([self._file], [], [], _PAUSE_SECONDS)[0])


class _Streams(io.RawIOBase):
    """Compressed streams, one after another, with any zero bytes of padding between them.

    `bz2.open` and `lzma.open` take padding, or a damaged later stream, for the end of the file.
    """

    def __init__(self, file: io.BufferedReader, decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._new = decompressor
        self._current = decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._current.eof:
                packed = self._current.unused_data.lstrip(b"\0")
                while not packed:
                    if not (more := self._file.read1()):
                        return 0
                    packed = more.lstrip(b"\0")
                self._current = self._new()
            elif self._current.needs_input and not (packed := self._file.read1()):
                raise EOFError("a compressed stream has no end")
            data = self._current.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def plain_name(path: str | PurePath) -> PurePath:
    """A path without the extension of its compression."""
    path = PurePath(path)
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path


def decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """The contents of a compressed file; any other file is given back as it is."""
    for signature, decompressor in _DECOMPRESSORS.items():
        if re.match(signature, file.peek()):
            return cast("io.BufferedReader", decompressor(file))
    return file


class DecodedText:
    """Blocks of valid UTF-8 with no byte-order mark, in which every line ends with a line feed."""

    def __init__(
        self, name: str, stream: io.BufferedReader, encoding: str | None, live: bool
    ) -> None:
        self.name = name
        # The number of the line that the next block starts in.
        self.line = 1
        self.block_bytes = BLOCK_BYTES
        # False once the end of the file has been reached.
        self.more = True
        self._stream, self._live, self._encoding = stream, live, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        self._held = self._last_byte = b""
        self._refuse_wide()

    def blocks(self, until: bytes = b"\n") -> Iterator[tuple[int, bytes]]:
        """Each block, with the number of its first line. It ends with `until` or with the file.

        A reader may `unread` an unfinished row, which then starts the next block.
        """
        yield self.line, self._read(until, unfinished=0)
        while self.more:
            yield self.line, self._read(until, unfinished=len(self._held))

    def lines(self) -> Iterator[list[tuple[int, bytes]]]:
        """The lines of each block that are not blank, with their numbers."""
        for first, block in self.blocks():
            yield [each for each in enumerate(block.split(b"\n"), first) if each[1].strip()]

    def unread(self, end: bytes) -> None:
        """Put back the end of the last block."""
        self._held = end + self._held
        self.line -= count_lines(end)

    def peek(self) -> bytes:
        """At least the next non-blank line, or 64 KB of it. It is not consumed or validated."""
        while b"\n" not in (start := self._held[:_PEEK_BYTES].lstrip()):
            if not self.more or len(self._held) >= _PEEK_BYTES:
                break
            self._held += self._next()
        return start

    def peek_until(self, is_enough: Callable[[bytes], object]) -> bytes:
        """The next lines, as many blocks of them as are enough, or all. They are not consumed."""
        for _, block in self.blocks():
            self.unread(block)
            if is_enough(block):
                break
        return block

    def skip(self, lines: int) -> None:
        """Discard the next `lines` lines."""
        goal = self.line + lines
        for first, block in self.blocks():
            if self.line >= goal:
                self.unread(block.split(b"\n", goal - first)[-1])
                return
        raise NaivelyError(Message("{} has fewer lines than {skip}.", self.name, skip=lines))

    def place(self, line: int) -> str:
        """Where a line is, for a message."""
        return f"{self.name}, line {line}"

    def _read(self, until: bytes, unfinished: int) -> bytes:
        """The next block, which is longer than the row that is `unfinished`."""
        # That row is scanned again from its start, so doubling keeps the work linear.
        doubled = min(2 * unfinished, MAX_CELL_BYTES) if unfinished > BLOCK_BYTES // 16 else 0
        parts, size = [self._held], len(self._held)
        while self.more and (size <= max(unfinished, doubled) or until not in parts[-1]):
            if size > MAX_CELL_BYTES:
                fix = "Split it or, if a quote here is unclosed, pass {quotes}."
                cause = f"{self.place(self.line)}: this row runs {PAST_CELL_LIMIT}."
                raise NaivelyError(cause, Message(fix, quotes=False))
            parts.append(self._next())
            size += len(parts[-1])
        last = parts.pop()
        cut = last.rfind(until) + 1 if self.more else len(last)
        block, self._held = b"".join([*parts, memoryview(last)[:cut]]), last[cut:]
        self._check_utf8(block)
        self.line += count_lines(block)
        return block

    def _next(self) -> bytes:
        data = (self._stream.read1 if self._live else self._stream.read)(self.block_bytes)
        self.more = len(data) >= (1 if self._live else self.block_bytes)
        try:
            data = self._decoder.decode(data, not self.more).encode() if self._decoder else data
        except UnicodeError as error:
            cause = f"{self.name} is not {self._encoding} text ({error})."
            raise NaivelyError(cause, Message("Pass another {encoding}.")) from None
        if not self._last_byte:
            data = data.removeprefix(codecs.BOM_UTF8)
        # A read may stop between the two bytes of a Windows line end.
        split_line_end = self._last_byte == b"\r" and data.startswith(b"\n")
        self._last_byte = data[-1:] or self._last_byte
        if not self.more and self._last_byte not in b"\r\n":
            data += b"\n"
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data[1:] if split_line_end else data

    def _refuse_wide(self) -> None:
        """An encoding of single bytes would accept UTF-16, and find a zero in every cell."""
        start = self._stream.peek(4) if "\0".encode(self._encoding or "utf-8") == b"\0" else b""
        if wide := next((name for mark, name in _WIDE.items() if re.match(mark, start)), None):
            raise NaivelyError(
                f"{self.name} starts as {wide} does, with a byte-order mark or a zero byte.",
                Message("If it is text, pass {encoding}.", encoding=wide),
            )

    def _check_utf8(self, block: bytes) -> None:
        # Arrow is quicker, but does not say where the fault is.
        with suppress(pa.ArrowInvalid):
            from_utf8([block]).validate(full=True)
            return
        if 0 in (block + self._held)[:1024]:
            cause = f"{self.name} is not text, nor in a format or a compression that is read."
            raise NaivelyError(cause, "Unpack it, or save it as CSV or Parquet.")
        try:
            block.decode()
        except UnicodeDecodeError as error:
            line = self.line + block.count(b"\n", 0, error.start)
            fix = "Name its encoding. For most Windows files, pass {encoding}."
            raise NaivelyError(
                f"{self.place(line)}: the byte 0x{block[error.start]:02X} is not UTF-8.",
                Message(fix, encoding="cp1252"),
            ) from None


def count_lines(data: bytes) -> int:
    """The number of line feeds, found several times as fast as by `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

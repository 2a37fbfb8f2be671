"""The bytes of a file or a pipe, decompressed."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import select
import sys
import time
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, cast

import pyarrow as pa

from naively.errors import NaivelyError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
# What reading raises when a disk fails or a compressed file is cut short or altered.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): lambda file: io.BufferedReader(pa.input_stream(file, "zstd")),
    (b"\x04\x22\x4d\x18",): lambda file: io.BufferedReader(pa.input_stream(file, "lz4")),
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


def decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """The contents of a compressed file; any other file is given back as it is."""
    start = file.peek()
    for signatures, decompressor in _DECOMPRESSORS.items():
        if start.startswith(signatures):
            return cast("io.BufferedReader", decompressor(file))
    return file


def only_member(file: io.BufferedReader, name: str) -> io.BufferedReader:
    """The contents of a zip archive of one file."""
    archive = zipfile.ZipFile(file)
    members = [path for path in archive.namelist() if not re.search("^__MACOSX/|/$", path)]
    if len(members) != 1:
        raise NaivelyError(f"{name} holds {len(members)} files.", "Unzip it, and pass the files.")
    try:
        return cast("io.BufferedReader", archive.open(members[0]))
    except RuntimeError as error:
        raise NaivelyError(f"Cannot read {name}: {error}.", "Unzip it first.") from error

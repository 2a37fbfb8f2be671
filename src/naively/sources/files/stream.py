"""The bytes of a file or a pipe, decompressed and unpacked."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import select
import shutil
import sys
import time
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import IO, Any, cast

import pyarrow as pa

from naively.errors import NaivelyError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
# What reading raises when a disk fails or a compressed file is cut short or altered.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): lambda file: io.BufferedReader(
        _Streams(file, bz2.BZ2Decompressor)
    ),
    (b"\xfd7zXZ\0",): lambda file: io.BufferedReader(
        _Streams(file, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ))
    ),
    (b"\x28\xb5\x2f\xfd",): lambda file: io.BufferedReader(pa.input_stream(file, "zstd")),
    (b"\x04\x22\x4d\x18",): lambda file: io.BufferedReader(pa.input_stream(file, "lz4")),
}
# A read from a live pipe returns after a pause in the input, or after the longest wait.
_PAUSE_SECONDS = 0.002
_WAIT_SECONDS = 0.1
# Folders, and the metadata that macOS adds to an archive.
_NOT_DATA = re.compile(r"^__MACOSX/|/$|(?:^|/)\.(?:_[^/]*|DS_Store)$")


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
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path


def decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """The contents of a compressed file; any other file is given back as it is."""
    start = file.peek()
    for signatures, decompressor in _DECOMPRESSORS.items():
        if start.startswith(signatures):
            return cast("io.BufferedReader", decompressor(file))
    return file


def zip_member(file: io.BufferedReader, name: str) -> tuple[str, io.BufferedReader]:
    """The name and contents of the only file in a zip archive."""
    archive = zipfile.ZipFile(file)
    members = [path for path in archive.namelist() if not _NOT_DATA.search(path)]
    if len(members) != 1:
        raise NaivelyError(f"{name} holds {len(members)} files.", "Unzip it, and pass the files.")
    try:
        return members[0], cast("io.BufferedReader", archive.open(members[0]))
    except RuntimeError as error:
        raise NaivelyError(f"Cannot read {name}: {error}.", "Unzip it first.") from error


def is_tar(file: io.BufferedReader) -> bool:
    return file.peek(512)[257:263] in (b"ustar\0", b"ustar ") and 0 in file.peek(512)[:257]


def copy_tar_member(file: io.BufferedReader, name: str, copy: IO[bytes]) -> str:
    """Copy the only file in a tar archive, and give its name."""
    import tarfile

    try:
        with tarfile.open(fileobj=file, mode="r|") as archive:
            members = (m for m in archive if m.isfile() and not _NOT_DATA.search(m.name))
            if first := next(members, None):
                shutil.copyfileobj(cast("IO[bytes]", archive.extractfile(first)), copy)
            if not first or next(members, None):
                cause = f"{name} is a tar archive of {'several' if first else 'no'} files."
                raise NaivelyError(cause, "Unpack it, and pass the files or their folder.")
    except tarfile.TarError as error:
        raise EOFError(error) from error
    # The compression's checksum comes after the end of the archive.
    while file.read(io.DEFAULT_BUFFER_SIZE):
        pass
    return first.name

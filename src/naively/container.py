"""The bytes of a model file: a compressed body that is read whole, then indexes read on demand.

docs/reference/model-format.md describes the layout.
"""

from __future__ import annotations

import hashlib
import io
import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from naively import _kernel
from naively.errors import DamagedError, Either, Message, NaivelyError
from naively.text.tokenizer import TOKENIZER_VERSION

FORMAT_VERSION = 2

MAGIC = b"\x89naively"
# Magic, format version, tokenizer version, and the sizes of the header and of the unpacked body.
_PREAMBLE = struct.Struct("<8sIIQQ")
# From version 2 on, the size of the packed body follows.
_PACKED_SIZE = struct.Struct("<Q")
_DIGEST_SIZE = hashlib.sha256().digest_size
# Counts do not compress this well, so a file that claims more is refused before any allocation.
_MAX_EXPANSION, _EXPANSION_SLACK = 1000, 2**26
# A smaller index is read at once, which takes a few milliseconds and needs no open file.
_ON_DEMAND_FROM = 2**24
# Windows cannot replace a file that is open, so there a model never holds on to its file.
_CAN_HOLD_FILES = os.name != "nt"


def write(
    file: BinaryIO, body: bytes | bytearray, header_size: int, indexes: Sequence[NDArray[np.uint8]]
) -> None:
    packed = pa.compress(body, "zstd", asbytes=True)
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, TOKENIZER_VERSION, header_size, len(body))
    signed = preamble + _PACKED_SIZE.pack(len(packed)) + packed
    file.write(signed + hashlib.sha256(signed).digest())
    for index in indexes:
        file.write(index.data)


def checksums(index: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """One for each page. They belong in the body, whose own checksum then covers the index."""
    return _kernel.checksums(index)


class Container:
    """An opened file, with its body checked and unpacked. Its indexes are then taken in order."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        # Checked first, so that a huge file of another kind is not read.
        if file.read(len(MAGIC)) != MAGIC:
            fix = Message("Give a file that `{}` wrote.", Either("save", "naively train"))
            raise NaivelyError(f"{name} is not a naively model.", fix)
        self._file = file if file.seekable() else io.BytesIO(MAGIC + file.read())
        self._name, self._size = name, self._file.seek(0, os.SEEK_END)
        self._position = 0

        signed = self._read(_PREAMBLE.size).tobytes()
        _, self.version, tokenizer, self.header_size, body_size = _PREAMBLE.unpack(signed)
        _check_versions(name, self.version, tokenizer)
        packed_size = self._size - self._position - _DIGEST_SIZE
        if self.version > 1:
            signed += self._read(_PACKED_SIZE.size).tobytes()
            (packed_size,) = _PACKED_SIZE.unpack_from(signed, _PREAMBLE.size)
        packed, digest = self._read(packed_size).data, hashlib.sha256(signed)
        digest.update(packed)
        if digest.digest() != self._read(_DIGEST_SIZE).tobytes():
            raise DamagedError.of(
                name, "its checksum does not match, so it was cut short or altered"
            )
        if not self.header_size <= body_size <= _MAX_EXPANSION * packed_size + _EXPANSION_SLACK:
            raise DamagedError.of(name, "the sizes that it states are impossible")
        try:
            self.body = memoryview(pa.decompress(packed, body_size, "zstd"))
        except (ValueError, OSError) as error:
            raise DamagedError.of(name, f"its body cannot be unpacked: {error}") from error

    def next_index(self, checksums: NDArray[Any]) -> _kernel.Pages:
        """The pages that have these checksums. They can be used after the file is closed."""
        if checksums.dtype != np.uint64:
            raise ValueError("the checksums of an index are of the wrong type")
        size, name = len(checksums) * _kernel.PAGE_SIZE, os.fsencode(self._name)
        if _CAN_HOLD_FILES and size >= _ON_DEMAND_FROM and not isinstance(self._file, io.BytesIO):
            return _kernel.Pages(self._file.fileno(), self._advance(size), checksums, name)
        return _kernel.Pages(self._read(size), checksums, name)

    def check_end(self) -> None:
        if self._position != self._size:
            raise DamagedError.of(self._name, "there are bytes after its end")

    def _advance(self, size: int) -> int:
        """Pass over some bytes, and give their offset."""
        if not 0 <= size <= self._size - self._position:
            raise DamagedError.of(self._name, "it is cut short")
        self._position += size
        return self._position - size

    def _read(self, size: int) -> NDArray[np.uint8]:
        self._file.seek(self._advance(size))
        # NumPy asks for huge pages, which make look-ups in an index much faster.
        content = np.empty(size, np.uint8)
        if self._file.readinto(content) != size:  # type: ignore[attr-defined]
            raise DamagedError.of(self._name, "it is cut short")
        return content


def _check_versions(name: str, version: int, tokenizer: int) -> None:
    if version > FORMAT_VERSION or tokenizer > TOKENIZER_VERSION:
        raise NaivelyError(
            f"{name} was saved by a newer naively (format version {version}, tokenizer version "
            f"{tokenizer}; this one reads up to {FORMAT_VERSION} and {TOKENIZER_VERSION}).",
            "Upgrade naively to open it.",
        )
    if not version or not tokenizer:
        raise DamagedError.of(name, "it has no version")

"""JSON Lines, and one JSON array."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec
import pyarrow as pa

_ENCODER = msgspec.json.Encoder(enc_hook=str)


def as_json(value: object) -> bytes:
    """A value as JSON, with null for NaN and text for whatever JSON has no type for."""
    return _ENCODER.encode(value)


class JsonLinesWriter:
    """Writes an object on each line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, batch: pa.RecordBatch) -> None:
        self._file.write(_ENCODER.encode_lines(batch.to_pylist()))


class _ItemWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._before = b"\n"

    def write(self, batch: pa.RecordBatch) -> None:
        for row in batch.to_pylist():
            self._file.write(self._before + as_json(row))
            self._before = b",\n"


@contextmanager
def json_array_writer(file: BinaryIO) -> Iterator[_ItemWriter]:
    """Writes one array of objects."""
    file.write(b"[")
    yield _ItemWriter(file)
    file.write(b"\n]\n")

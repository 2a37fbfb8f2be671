"""Writers of predictions. The output file's extension chooses the format."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, Protocol

import pyarrow as pa

from naively.atomic import replacing
from naively.errors import NaivelyError
from naively.writers.csv_writer import DelimitedWriter
from naively.writers.excel_writer import excel_writer
from naively.writers.json_writer import JsonLinesWriter, json_array_writer
from naively.writers.parquet_writer import ParquetWriter

__all__ = ["Writer", "check_format", "open_writer"]


class Writer(Protocol):
    """Writes batches that have the same columns. The first, even if empty, sets the header."""

    def write(self, batch: pa.RecordBatch) -> None: ...


_WRITERS: dict[str, Callable[[BinaryIO], AbstractContextManager[Writer]]] = {
    ".csv": lambda file: nullcontext(DelimitedWriter(file, ",")),
    ".tsv": lambda file: nullcontext(DelimitedWriter(file, "\t")),
    ".jsonl": lambda file: nullcontext(JsonLinesWriter(file)),
    ".json": json_array_writer,
    ".parquet": ParquetWriter,
    ".xlsx": excel_writer,
}


@contextmanager
def open_writer(path: str | os.PathLike[str] | None) -> Iterator[Writer]:
    """Write to a file, which appears only if the block succeeds, or as CSV to standard output."""
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        yield DelimitedWriter(sys.stdout.buffer, ",")
        return
    check_format(path)
    with replacing(path) as file, _WRITERS[Path(path).suffix.lower()](file) as writer:
        yield writer


def check_format(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise NaivelyError(
            f"Cannot tell which format to write from the name {os.fspath(path)!r}.",
            f"End it with one of: {', '.join(_WRITERS)}.",
        )

"""Parquet, with the types of the first batch."""

from __future__ import annotations

from typing import Any, BinaryIO, Self

import pyarrow as pa

from naively.errors import NaivelyError

# Rows from a pipe may come one at a time, and every row group costs space and reading time.
_GROUP_BYTES = 16 * 2**20
_GROUP_BATCHES = 1024


class ParquetWriter:
    """Gathers batches into row groups. Leaving its `with` block finishes the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._writer: Any = None
        self._held: list[pa.RecordBatch] = []
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None and self._writer is None:
            self._start(pa.schema([]))
        if self._writer is not None:
            with self._writer:
                if failure is None:
                    self._flush()

    def write(self, batch: pa.RecordBatch) -> None:
        if self._writer is None:
            self._start(batch.schema)
        schema = self._writer.schema
        try:
            self._held.append(batch if batch.schema == schema else batch.cast(schema))
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise NaivelyError(
                f"A Parquet column has one type, but a kept column changes type ({error}).",
                "Write CSV or JSON Lines instead.",
            ) from error
        self._size += batch.get_total_buffer_size()
        if self._size > _GROUP_BYTES or len(self._held) >= _GROUP_BATCHES:
            self._flush()

    def _start(self, schema: pa.Schema) -> None:
        # Importing it takes 40 ms, which a command that writes CSV should not pay.
        import pyarrow.parquet

        self._writer = pyarrow.parquet.ParquetWriter(self._file, schema)

    def _flush(self) -> None:
        if self._held:
            self._writer.write_table(pa.Table.from_batches(self._held))
        self._held, self._size = [], 0

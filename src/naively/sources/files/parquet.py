"""Parquet, a row group at a time."""

from __future__ import annotations

from collections.abc import Iterator

from naively.sources.batch import Batch
from naively.sources.files.header import checked_names
from naively.sources.files.opened import Opened
from naively.sources.files.typed import no_rows, reading_as, rows_per_batch, typed_batches


def read_parquet(file: Opened) -> Iterator[Batch]:
    # Importing it takes 40 ms, which a command that reads CSV should not pay.
    from pyarrow.parquet import ParquetFile

    with reading_as("Parquet", file):
        # With a buffer size, a column is read a page at a time and not whole.
        parquet = ParquetFile(
            file.seekable, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        )
        checked_names(file.name, parquet.schema_arrow.names)
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            # The stored size is that of encoded values, which are often a few bits each.
            size = max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
            step = rows_per_batch(group.num_rows, size, group.num_columns)
            for rows in parquet.iter_batches(step, [number], use_threads=False):
                yield from typed_batches(file, rows)
                file.report_share(file.rows / max(parquet.metadata.num_rows, file.rows, 1))
        if not file.rows:
            yield from typed_batches(file, no_rows(parquet.schema_arrow))

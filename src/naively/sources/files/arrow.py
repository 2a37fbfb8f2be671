"""Arrow's own two formats: the file, also called Feather, and the stream."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from naively.sources.batch import Batch
from naively.sources.files.opened import Opened
from naively.sources.files.typed import no_rows, reading_as, typed_batches


def read_arrow(file: Opened) -> Iterator[Batch]:
    with reading_as("Arrow", file):
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if file.stream.peek(6).startswith(b"ARROW1"):
            reader = pa.ipc.open_file(file.seekable, options=options)
            for number in range(reader.num_record_batches):
                yield from typed_batches(file, reader.get_batch(number))
                file.report_share((number + 1) / reader.num_record_batches)
        else:
            reader = pa.ipc.open_stream(file.stream, options=options)
            for rows in reader:
                yield from typed_batches(file, rows)
        if not file.rows:
            yield from typed_batches(file, no_rows(reader.schema))

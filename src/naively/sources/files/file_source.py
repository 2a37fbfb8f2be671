"""Files, one after another, as one source."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from naively.errors import NaivelyError, warn
from naively.names import fold, listed
from naively.sources.batch import Batch
from naively.sources.files.decoding import BLOCK_BYTES
from naively.sources.files.formats import format_of
from naively.sources.files.opened import STANDARD_INPUT, Opened, Request
from naively.sources.files.read_options import ReadOptions

Progress = Callable[[int, int | None], None]


def open_files(
    paths: Sequence[str | os.PathLike[str]],
    reading: ReadOptions,
    *,
    expect: Sequence[str] = (),
    text_column: str | None = None,
    live: bool = False,
    progress: Progress | None = None,
    threads: int = 1,
) -> Files:
    """A source over files, folders and pipes. "-", or no path at all, is standard input.

    `expect` holds names that the caller will look for, which help to find the header.
    `text_column` says that one text is all the caller needs, so plain lines will do, under that
    name. With `live`, a pipe's rows are handed on as they arrive. `progress` is told the bytes
    read so far and, unless there is a pipe, the total. With `threads` to spare, a file's next
    batch is read while the caller works on the last.
    """
    names = [os.fspath(path) for path in paths] or [STANDARD_INPUT]
    for name in names:
        if name != STANDARD_INPUT and not os.path.exists(name):  # noqa: PTH110 (never raises)
            raise NaivelyError(f"There is no file {name!r}.")
    if names.count(STANDARD_INPUT) > 1:
        raise NaivelyError("Standard input can be read only once. Give '-' once.")
    requests = [Request(name, reading, tuple(expect), text_column, live) for name in names]
    return Files(requests, progress, threads)


class Files:
    """Gives each file's batches in turn, with the columns named as in the first file."""

    def __init__(
        self, requests: Sequence[Request], progress: Progress | None = None, threads: int = 1
    ) -> None:
        self._requests = requests
        self._progress = progress
        self._threads = threads
        # A pipe cannot be opened twice, so one that `label` has looked into is kept.
        self._started: Opened | None = None

    @property
    def name(self) -> str:
        first, *others = self._requests
        return f"{first.name} and {len(others)} more" if others else first.name

    @property
    def repeatable(self) -> bool:
        return not any(request.is_pipe for request in self._requests)

    @property
    def label(self) -> str | None:
        """The label column, if the first file's format defines one."""
        file = self._started or Opened(self._requests[0])
        try:
            with file.guarded():
                return format_of(file).label(file)
        finally:
            if file.request.is_pipe:
                self._started = file
            else:
                file.close()

    def parts(self) -> list[Files]:
        """A source for each file, which can be pickled and read in another process."""
        return [Files([request]) for request in self._requests]

    def batches(self) -> Iterator[Batch]:
        # A thread that waited on a pipe could not be stopped.
        return _ahead(self._read()) if self._threads > 1 and self.repeatable else self._read()

    def _read(self) -> Generator[Batch]:
        _keep_freed_blocks()
        sizes = [0 if r.is_pipe else Path(r.path).stat().st_size for r in self._requests]
        total = sum(sizes) if self.repeatable else None
        before = 0
        first: _Columns | None = None
        for request, size in zip(self._requests, sizes, strict=True):
            file, self._started = self._started or Opened(request), None
            file.report = partial(self._report, before, total)
            batch = None
            with closing(file), file.guarded():
                for batch in format_of(file).read(file):
                    first = first or _Columns(request, batch)
                    yield batch if request is first.request else first.matched(batch)
            if batch is None:
                raise NaivelyError(f"{file.name} is empty.")
            before += size

    def _report(self, before: int, total: int | None, done: int) -> None:
        if self._progress:
            self._progress(before + done, total)


def _ahead(batches: Generator[Batch]) -> Iterator[Batch]:
    """The same batches, each after the first read on another thread before it is asked for."""
    with closing(batches), ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)
        while batch is not None:
            following = reader.submit(lambda: next(batches, None))
            yield batch
            batch = following.result()


def _keep_freed_blocks() -> None:
    # glibc hands freed memory back to the system unless it has seen a larger piece freed, and
    # faulting it in again for every block is a third of the time to read CSV. No page is touched.
    bytes(8 * BLOCK_BYTES)


class _Columns:
    """The first file's columns, which the other files are held to."""

    def __init__(self, request: Request, batch: Batch) -> None:
        self.request = request
        self._names = dict.fromkeys(batch.columns)
        self._by_key = {fold(name): name for name in batch.columns}

    def matched(self, batch: Batch) -> Batch:
        columns = {self._spelling(name, batch): cells for name, cells in batch.columns.items()}
        absent = [name for name in self._names if name not in columns]
        extra = [name for name in columns if name not in self._names]
        if (absent or extra) and batch.first_row == 1:
            differences = [f"lacks {listed(absent)}"] if absent else []
            differences += [f"adds {listed(extra)}"] if extra else []
            warn(
                f"{batch.origin} does not have the same columns as {self.request.name}: "
                f"it {' and '.join(differences)}."
            )
        return dataclasses.replace(batch, columns=columns)

    def _spelling(self, name: str, batch: Batch) -> str:
        known = name if name in self._names else self._by_key.get(fold(name), name)
        return name if known in batch.columns else known

"""Training data, as the pipeline sees it: its first rows, and passes that fold over its batches."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import chain
from typing import Protocol, TypeVar

from naively.errors import NaivelyError
from naively.sources.batch import Batch, Source, concatenate

HEAD_ROWS = 50_000
HEAD_BYTES = 8 * 2**20

Folded = TypeVar("Folded")


class Data(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def repeatable(self) -> bool:
        """Whether `fold` can be called more than once."""

    def head(self) -> Batch | None:
        """The first rows, from which columns get their kinds. None if there is nothing."""

    def fold(
        self, job: Callable[[Iterable[Batch]], Folded], merge: Callable[[Folded, Folded], Folded]
    ) -> Folded:
        """Run `job` on each shard and merge the results, in any order.

        Both functions and the results pickle. `merge` may consume its arguments.
        """


def first_batches(batches: Iterator[Batch]) -> list[Batch]:
    """Take batches until there are enough rows to infer the columns' kinds."""
    taken, rows, size = [], 0, 0
    for batch in batches:
        taken.append(batch)
        rows, size = rows + batch.size, size + batch.nbytes
        if rows > HEAD_ROWS or size > HEAD_BYTES:
            break
    return taken


class Local:
    """A source on this machine, as one shard. The rows of `head` are not read twice."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._started: Iterator[Batch] | None = None
        self.name, self.repeatable = source.name, source.repeatable

    def head(self) -> Batch | None:
        batches = self._batches()
        first = first_batches(batches)
        self._started = chain(_draining(first), batches)
        return concatenate(first) if first else None

    def fold(
        self, job: Callable[[Iterable[Batch]], Folded], merge: Callable[[Folded, Folded], Folded]
    ) -> Folded:
        return job(self._batches())

    def _batches(self) -> Iterator[Batch]:
        batches, self._started = self._started or self._source.batches(), None
        return batches


def _draining(batches: list[Batch]) -> Iterator[Batch]:
    """The batches, each released from the list as it is yielded."""
    while batches:
        yield batches.pop(0)


def spooled(source: Source) -> AbstractContextManager[Source]:
    """The source, in a form that can be read more than once."""
    return nullcontext(source) if source.repeatable else closing(Spool(source))


class Spool:
    """Makes a source that can be read only once repeatable, through a temporary file."""

    repeatable = True

    def __init__(self, source: Source) -> None:
        self.name = source.name
        self._unread = source.batches()
        self._starts: list[int] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `close`)

    def batches(self) -> Iterator[Batch]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
        for batch in self._unread:
            self._keep(batch)
            yield batch

    def close(self) -> None:
        self._file.close()

    def _keep(self, batch: Batch) -> None:
        try:
            self._starts.append(self._file.seek(0, 2))
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise NaivelyError(
                f"{self.name} must be read twice, but cannot be copied to {tempfile.gettempdir()} "
                f"({error.strerror}).",
                "Give a file instead, or set TMPDIR to a larger disk.",
            ) from error

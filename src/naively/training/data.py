"""Training data, and the two passes over it: one samples it, the other counts it."""

from __future__ import annotations

import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol, TypeAlias, TypeVar

from naively.base.errors import NaivelyError, NaivelyWarning, warn
from naively.io.batch import Batch, Batches, Source, concatenate
from naively.model.feature import Classes, Plan
from naively.model.held_rows import HeldRows
from naively.model.tally import Tally
from naively.model.target import target_of
from naively.schema import Rows, Schema
from naively.schema.labels import Labelled
from naively.training.sample import Sample, Sampler

HEAD_ROWS = 50_000
HEAD_BYTES = 8 * 2**20

Folded = TypeVar("Folded")
# Both pickle, as do their results. A merge may consume its arguments.
Job: TypeAlias = Callable[[Iterable[Batch]], Folded]
Merge: TypeAlias = Callable[[Folded, Folded], Folded]


class Data(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def repeatable(self) -> bool:
        """Whether `fold` can be called more than once."""

    def head(self) -> Batch | None:
        """The first rows, from which columns get their kinds. None if there is nothing."""

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        """Run `job` on each shard and merge the results, in any order."""


def _first_batches(batches: Iterator[Batch]) -> tuple[list[Batch], bool]:
    """Enough batches to infer the columns' kinds, and whether they are all that there are."""
    taken, rows, size = [], 0, 0
    for batch in batches:
        taken.append(batch)
        rows, size = rows + batch.size, size + batch.nbytes
        if rows > HEAD_ROWS or size > HEAD_BYTES:
            return taken, False
    return taken, True


class Local:
    """A source on this machine, as one shard. What fits in `head` is read only once."""

    def __init__(self, source: Source, head: Batch | None = None) -> None:
        """`head` has other rows to take the columns' kinds from."""
        self._source, self._head = source, head
        self._started: Iterator[Batch] | None = None
        self._whole: list[Batch] = []
        self.name, self.repeatable = source.name, source.repeatable

    def head(self) -> Batch | None:
        if self._head:
            return self._head
        batches = self._batches()
        first, is_whole = _first_batches(batches)
        self._whole = [*first] if is_whole else []
        self._started = chain(_draining(first), batches)
        return concatenate(first) if first else None

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        return job(self._batches())

    def _batches(self) -> Iterator[Batch]:
        started, self._started = self._started, None
        return iter(self._whole) if self._whole else started or self._source.batches()


def _draining(batches: list[Batch]) -> Iterator[Batch]:
    """The batches, each released from the list as it is yielded."""
    while batches:
        yield batches.pop(0)


@contextmanager
def spooled(source: Source) -> Iterator[Source]:
    """The source, which is copied to a temporary file as it is read if it cannot be reread."""
    if source.repeatable:
        yield source
        return
    unread, starts = source.batches(), list[int]()

    def batches() -> Iterator[Batch]:
        for start in starts:
            file.seek(start)
            yield pickle.load(file)
        for batch in unread:
            try:
                starts.append(file.seek(0, os.SEEK_END))
                pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)
                file.flush()
            except OSError as error:
                raise NaivelyError(
                    f"{source.name} must be read twice, but cannot be copied to "
                    f"{tempfile.gettempdir()} ({error.strerror}).",
                    "Give a file instead, or set TMPDIR to a larger disk.",
                ) from error
            yield batch

    with tempfile.TemporaryFile() as file:
        yield Batches(batches, source.name)


@contextmanager
def warning_once() -> Iterator[None]:
    """A warning that several passes or shards repeat is given once, after the block."""
    with warnings.catch_warnings(record=True, action="always", category=NaivelyWarning) as caught:
        yield
    for warning in {str(each.message): each for each in caught}.values():
        warnings.warn(warning.message, stacklevel=3)


@dataclass
class Counted:
    tally: Tally
    rows: int = 0
    unlabelled: int = 0


@dataclass(frozen=True)
class Counting:
    """How to count rows into a new tally, which has their hashes too if `hashed`."""

    schema: Schema
    plan: Plan
    max_terms: int | None
    threads: int
    hashed: bool = False

    def of(self, data: Data) -> Counted:
        counted = data.fold(self._count, self._add)
        counted.tally.prune(self.max_terms)
        if counted.unlabelled and not counted.tally.classes:
            raise nothing_to_learn(data)
        warn_of_unlabelled(data.name, counted.unlabelled)
        return counted

    def _count(self, batches: Iterable[Batch]) -> Counted:
        schema, counted = self.schema, Counted(Tally(self.plan))
        held = counted.tally.held = HeldRows() if self.hashed else None
        for batch in batches:
            data = target_of(schema).to_count(rows := _checked(schema, batch))
            counted.tally.count(data, self.threads)
            if held:
                held.count(target_of(schema).to_sample(rows))
            counted.unlabelled += data.unlabelled
            if not counted.rows and schema.weight is not None and data.weights is None:
                cause = f"{batch.origin} has no column {schema.weight!r} of weights"
                warn(f"{cause}, so each row weighs 1.", "To weight the rows, add that column.")
            counted.rows += batch.size
            self._bound(counted.tally)
        return counted

    def _add(self, one: Counted, other: Counted) -> Counted:
        one.tally.add(other.tally)
        self._bound(one.tally)
        return Counted(one.tally, one.rows + other.rows, one.unlabelled + other.unlabelled)

    def _bound(self, tally: Tally) -> None:
        # The slack gives a term that arrives late the time to prove frequent.
        if self.max_terms:
            tally.prune(2 * self.max_terms, above=4 * self.max_terms)


def warn_of_unlabelled(name: str, rows: int) -> None:
    if rows:
        subject = "1 row has" if rows == 1 else f"{rows:,} rows have"
        warn(f"{name}: {subject} no label, skipped.")


def draw(data: Data, schema: Schema, classes: Classes | None = None) -> Sample:
    """The tuning sample."""
    sampler = data.fold(partial(sampler_of, schema), Sampler.merge)
    if (sample := sampler.sample(target_of(schema).sample_classes(classes))) is None:
        raise nothing_to_learn(data)
    return sample


def nothing_to_learn(data: Data) -> NaivelyError:
    fix = "A row needs a label and a weight above zero."
    return NaivelyError(f"{data.name} has no rows to learn from.", fix)


def checked_rows(schema: Schema, batch: Batch) -> Labelled:
    """A batch's labelled rows. Raises KindError if a cell does not fit its column's kind.

    With several labels a row, each set of them is a class.
    """
    return target_of(schema).to_sample(_checked(schema, batch))


def _checked(schema: Schema, batch: Batch) -> Rows:
    rows = Rows(schema, batch)
    rows.check_kinds()
    return rows


def sampler_of(schema: Schema, batches: Iterable[Batch], scale: int = 1) -> Sampler:
    sampler = Sampler(schema, scale)
    for batch in batches:
        sampler.add(checked_rows(schema, batch))
    return sampler

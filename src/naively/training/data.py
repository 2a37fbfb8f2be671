"""A training task, its data, and a pass over that, which counts, hashes and samples its rows."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from naively.base.errors import NaivelyError, Option, shown, warn
from naively.base.options import Label, Options
from naively.base.types import Record
from naively.io.batch import Batch, Source, concatenate
from naively.model import Classes, Model, Plan, Tally
from naively.model.history import MAX_SCORED, HeldRows
from naively.schema import KindError, LabelForm, Labelled, Schema
from naively.schema.coding import row_of
from naively.schema.inference import widened, with_codes_as_written
from naively.schema.parsing import column_error
from naively.training.sample import Sample, Sampler, checked_rows

HEAD_ROWS = 50_000
HEAD_BYTES = 8 * 2**20

Folded = TypeVar("Folded")
# Both pickle, as do their results. A merge may consume its arguments.
Job: TypeAlias = Callable[[Iterable[Batch]], Folded]
Merge: TypeAlias = Callable[[Folded, Folded], Folded]


class Task(Record):
    """What to learn, and how."""

    # None when the labels are passed beside the data.
    label: str | None
    weight: str | None
    options: Options
    # A model whose plan and tuning to reuse.
    like: Model | None = None
    # False when more rows will follow, so that tuning waits and classes may be yet to come.
    complete: bool = True
    # The columns' kinds, where they were inferred from more rows than are labelled.
    schema: Schema | None = None
    # Opens the rows without labels, given the model that is to read them.
    unlabelled: Callable[[Model], Source] | None = None
    # Set when a row may have any number of labels.
    multilabel: LabelForm | None = None
    # The base names of the files, for the model's history.
    files: tuple[str, ...] = ()
    # The column that ties rows together.
    group: str | None = None
    # Each class's name and describing words, to start from. `label` may then be None.
    classes: Mapping[Label, str] = {}

    @property
    def guessing(self) -> Option | None:
        """The option that asks for labels to be guessed, if one does."""
        return Option("classes") if self.classes else self.unlabelled and Option("unlabelled")


class Data(Protocol):
    name: str
    # Whether `fold` can be called more than once.
    repeatable: bool

    def head(self) -> Batch | None:
        """The first rows, from which columns get their kinds. None if there is nothing."""

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        """Run `job` on each shard and merge the results, in any order."""


class Local:
    """A source on this machine, as one shard. Its first pass reuses the batches `head` read."""

    def __init__(self, source: Source, head: Batch | None = None) -> None:
        """`head`, if given, replaces the first rows for inferring the columns' kinds."""
        self._source, self._head = source, head
        self._started: Iterator[Batch] | None = None
        self.name, self.repeatable = source.name, source.repeatable

    def head(self) -> Batch | None:
        if self._head:
            return self._head
        batches, first, rows, size = self._batches(), [], 0, 0
        for batch in batches:
            first.append(batch)
            rows, size = rows + batch.size, size + batch.nbytes
            if not fits_head(rows, size):
                break
        # Popping frees each of the first batches as the pass goes by it.
        self._started = chain((first.pop(0) for _ in range(len(first))), batches)
        return concatenate(first) if first else None

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        return job(self._batches())

    def _batches(self) -> Iterator[Batch]:
        started, self._started = self._started, None
        return started or self._source.batches()


def fits_head(rows: int, size: int) -> bool:
    """Whether this many rows and bytes are within the limits of `Data.head`."""
    return rows <= HEAD_ROWS and size <= HEAD_BYTES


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
        yield Source(batches, source.name)


@dataclass
class Counted:
    tally: Tally
    sampler: Sampler
    rows: int = 0
    unlabelled: int = 0
    # All the rows that were counted, if they were sampled, are few, and were read in this process.
    parsed: list[Labelled] = field(default_factory=list)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"parsed": []}

    def to_score(self) -> Sample | None:
        """The rows to score before they are learned. None if they were not sampled."""
        return (sample := self.sampler.sample()) and sample.first(MAX_SCORED)


class Counting(Record):
    """How to count rows into a new tally, which has their hashes too if `hashed`."""

    schema: Schema
    plan: Plan = ()
    max_terms: int | None = None
    hashed: bool = False
    sampled: bool = False
    # True for rows that the model has learned, whose codes it has therefore settled.
    are_learned: bool = False

    @staticmethod
    def more(model: Model, data: Data, schema: Schema) -> tuple[Schema, Counted]:
        """Count rows by a model's plan. Also gives `schema`, widened for their words and codes."""
        if any((c.layout or "").isdigit() for c in schema.columns) and (head := data.head()):
            schema = with_codes_as_written(schema, head)
        plan, terms, is_measured = model.tally.plan, model.options.max_terms, bool(model.held_out)
        hashed = is_measured or bool(model.tally.held)
        try:
            return schema, Counting(schema, plan, terms, hashed, is_measured).of(data)
        except KindError as error:
            head = data.head() if data.repeatable else None
            wider = widened(schema, concatenate([head, error.batch])) if head else schema
            if wider == schema:
                raise
        return Counting.more(model, data, wider)

    def of(self, data: Data) -> Counted:
        counted = data.fold(self._count, self._add)
        counted.tally.prune(self.max_terms)
        if counted.unlabelled and not counted.tally.classes:
            raise nothing_to_learn(data.name)
        warn_of_unlabelled(data.name, counted.unlabelled)
        return counted

    def with_sample(self, data: Data, classes: Classes | None = None) -> tuple[Counted, Sample]:
        """As `of`, with the tuning sample too. Its `classes` default to those that were counted."""
        counted = self.replace(sampled=True).of(data)
        if not (sample := counted.sampler.sample(classes or counted.tally.classes)):
            raise nothing_to_learn(data.name)
        return counted, sample

    def again(self, data: Data, first: Counted) -> Tally:
        """Count the plan in a second pass. It reuses the hashes and parsed rows of the `first`."""
        tally = Tally(self.plan) if first.parsed else data.fold(self._count, self._add).tally
        while first.parsed:
            tally.count(first.parsed.pop(0).to_count())
            self._bound(tally)
        ours, theirs = tally.weights, first.tally.weights
        if tally.classes != first.tally.classes or not np.allclose(ours, theirs, 1e-12, 0):
            raise changed_error(data.name)
        tally.prune(self.max_terms)
        tally.held = first.tally.held
        return tally

    def _count(self, batches: Iterable[Batch]) -> Counted:
        schema, size = self.schema, 0
        counted = Counted(Tally(self.plan), Sampler(schema))
        held = counted.tally.held = HeldRows() if self.hashed else None
        for batch in batches:
            data = checked_rows(schema, batch)
            for column, text in () if self.are_learned else data.rows.other_codes():
                row = row_of(data.rows.cells(column.name), text)
                problem = f"has had codes of one width, but this cell is {shown(text)}"
                fix = "Give every code the same leading zeros, or train from a file."
                raise data.rows.kind_error(column_error(row, column.name, problem, fix))
            counted.tally.count(data.to_count())
            self._bound(counted.tally)
            if held:
                held.count(data)
            if self.sampled:
                counted.sampler.add(data)
                size += batch.nbytes
                counted.parsed = [*counted.parsed, data] if size <= HEAD_BYTES else []
            if not counted.rows and schema.weight is not None and data.weights is None:
                cause = f"{batch.origin} has no column {schema.weight!r} of weights"
                warn(f"{cause}, so each row weighs 1.", "To weight the rows, add that column.")
            counted.rows += batch.size
            counted.unlabelled += data.unlabelled
        return counted

    def _add(self, one: Counted, other: Counted) -> Counted:
        one.tally.add(other.tally)
        self._bound(one.tally)
        rows, unlabelled = one.rows + other.rows, one.unlabelled + other.unlabelled
        return Counted(one.tally, one.sampler.merge(other.sampler), rows, unlabelled)

    def _bound(self, tally: Tally) -> None:
        # Pruning to twice the cap lets a term that first appears late still reach the top.
        if self.max_terms:
            tally.prune(2 * self.max_terms, above=4 * self.max_terms)


def warn_of_unlabelled(name: str, rows: int) -> None:
    if rows:
        subject = "1 row has" if rows == 1 else f"{rows:,} rows have"
        warn(f"{name}: {subject} no label, skipped.")


def changed_error(name: str) -> NaivelyError:
    fix = "Use a copy, or cache a frame whose rows are random."
    return NaivelyError(f"{name} changed while it was being read.", fix)


def nothing_to_learn(name: str) -> NaivelyError:
    fix = "A row needs a label and a weight above zero."
    return NaivelyError(f"{name} has no rows to learn from.", fix)


def sampler_of(schema: Schema, batches: Iterable[Batch], scale: int = 1) -> Sampler:
    sampler = Sampler(schema, scale)
    for batch in batches:
        sampler.add(checked_rows(schema, batch))
    return sampler

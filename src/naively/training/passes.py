"""The two passes over the data: one samples it, the other counts it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from naively.errors import NaivelyError, warn
from naively.schema import Rows, Schema
from naively.schema.label_sets import tagged
from naively.schema.labels import Labelled, labelled
from naively.sources.batch import Batch
from naively.tally.classes import Classes
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.training.data import Data
from naively.tuning.sample import Sample
from naively.tuning.sampler import Sampler


@dataclass
class Counted:
    tally: Tally
    rows: int = 0
    unlabelled: int = 0


def count(data: Data, schema: Schema, plan: Plan, max_terms: int | None, threads: int) -> Counted:
    """Count all the data into a new tally."""
    each = partial(_count, schema, plan, max_terms, threads)
    counted: Counted = data.fold(each, partial(_add, max_terms))
    if max_terms:
        counted.tally.prune(max_terms, above=max_terms)
    if counted.unlabelled and not counted.tally.classes:
        raise nothing_to_learn(data)
    warn_of_unlabelled(data.name, counted.unlabelled)
    return counted


def warn_of_unlabelled(name: str, rows: int) -> None:
    if rows:
        subject = "1 row has" if rows == 1 else f"{rows:,} rows have"
        warn(f"{name}: {subject} no label, skipped.")


def draw(data: Data, schema: Schema, classes: Classes | None = None) -> Sample:
    """The tuning sample of the data."""
    sample = data.fold(partial(sampler_of, schema), Sampler.merge).sample(classes)
    if sample is None:
        raise nothing_to_learn(data)
    return sample


def nothing_to_learn(data: Data) -> NaivelyError:
    fix = "A row needs a label and a weight above zero."
    return NaivelyError(f"{data.name} has no rows to learn from.", fix)


def checked_rows(schema: Schema, batch: Batch) -> Labelled:
    """A batch's labelled rows. Raises KindError if a cell does not fit its column's kind.

    With several labels a row, each set of them is a class.
    """
    rows = _checked(schema, batch)
    return tagged(rows).by_set() if schema.multilabel else labelled(rows)


def _checked(schema: Schema, batch: Batch) -> Rows:
    rows = Rows(schema, batch)
    rows.check_kinds()
    return rows


def _count(
    schema: Schema, plan: Plan, max_terms: int | None, threads: int, batches: Iterable[Batch]
) -> Counted:
    counted = Counted(Tally(plan))
    for batch in batches:
        rows = _checked(schema, batch)
        data = tagged(rows).to_count() if schema.multilabel else labelled(rows)
        counted.tally.count(data, threads)
        counted.unlabelled += data.unlabelled
        if not counted.rows and schema.weight is not None and data.weights is None:
            cause = f"{batch.origin} has no column {schema.weight!r} of weights"
            warn(f"{cause}, so each row weighs 1.", "To weight the rows, add that column.")
        counted.rows += batch.size
        _bound(counted.tally, max_terms)
    return counted


def _add(max_terms: int | None, one: Counted, other: Counted) -> Counted:
    one.tally.add(other.tally)
    _bound(one.tally, max_terms)
    return Counted(one.tally, one.rows + other.rows, one.unlabelled + other.unlabelled)


def _bound(tally: Tally, max_terms: int | None) -> None:
    # The slack gives a term that arrives late the time to prove frequent.
    if max_terms:
        tally.prune(2 * max_terms, above=4 * max_terms)


def sampler_of(schema: Schema, batches: Iterable[Batch]) -> Sampler:
    sampler = Sampler(schema)
    for batch in batches:
        sampler.add(checked_rows(schema, batch))
    return sampler

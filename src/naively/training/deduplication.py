"""Tuning and measuring a model with each group of near copies left out together.

Leave-one-out already leaves a row's exact copies out with it. So, for as long as it takes, near
copies are made exact: in the sample and in the counts, a group's first row stands for all of them.
No source of evidence has to know of this.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from naively.arrays import Floats, Ids, Mask, Offsets, sums_by
from naively.errors import NaivelyError, warn
from naively.model import Model, NearCopyScores
from naively.schema import Rows, row_hashes
from naively.schema.labels import Labelled
from naively.sources.batch import Batch, concatenate
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.tally.term_tally import TermTally
from naively.training.data import Data
from naively.training.passes import checked_rows
from naively.tuning.near_copies import near_copy_groups
from naively.tuning.sample import Sample

# Near copies in a smaller share of the rows than this move the accuracy by about a point at most.
_MIN_SHARE = 0.03
# The input is read again only if this share of its rows has near copies that the sample lacks,
# and the sample is this fraction of it: a larger input would take several times as long to train.
_MIN_SHARE_OUTSIDE, MIN_FRACTION = 0.08, 0.08
# A large sample is searched only if a pilot of this part of it has near copies enough.
_PILOT, _MIN_PILOT = 4, 1000
_PATTERN_SHARE, _MIN_PATTERN, _EQUAL_SIZES = 0.01, 4, 0.4
_ROWS_SCORED = 300
# How much near copies must add to the accuracy on all rows, for a warning.
_WARNING_GAIN = 0.05


@dataclass(frozen=True)
class NearCopies:
    """The groups of near copies in a sample."""

    sample: Sample
    # For each row of the sample, the position of the first row of its group.
    groups: Offsets

    @classmethod
    def among(cls, sample: Sample, threads: int) -> NearCopies | None:
        """None if there are too few to matter."""
        if len(sample) >= _PILOT * _MIN_PILOT:
            pilot = cls._found(sample.first(len(sample) // _PILOT), threads)
            if pilot.share < _MIN_SHARE:
                return None
        found = cls._found(sample, threads)
        return found if found.share >= _MIN_SHARE else None

    @classmethod
    def _found(cls, sample: Sample, threads: int) -> NearCopies:
        groups = near_copy_groups(sample.rows, sample.labels, threads)
        return cls(sample, np.where(sample.is_pattern, np.arange(len(sample)), groups))

    @cached_property
    def firsts(self) -> Offsets:
        """For each row, the first that has its group and its class."""
        return _firsts(self.groups, self.sample.labels)

    @cached_property
    def has_copy(self) -> Mask:
        return np.asarray(np.bincount(self.firsts)[self.firsts] > 1)

    @property
    def share(self) -> float:
        """The share of the input's rows that have a near copy, if they come in pairs."""
        return min(float(self.has_copy.mean()) / self.sample.fraction, 1)

    @cached_property
    def recur(self) -> bool:
        """Whether the groups are patterns: a few templates, which new rows will follow too.

        Then the typical group is large, and sizes vary, as they do when rows arrive by chance.
        """
        sample = self.sample
        sizes = sums_by(self.firsts, sample.weights)[self.firsts] / sample.weights.min()
        commonest = np.unique(sizes[self.has_copy].round(), return_counts=True)[1].max()
        is_large = np.median(sizes) >= max(_MIN_PATTERN, _PATTERN_SHARE * len(sample))
        return bool(is_large and commonest < _EQUAL_SIZES * self.has_copy.sum())

    def merged(self, more_weights: Floats | float = 0) -> Sample:
        """The sample with one row for each group and class, which has the weight of them all."""
        weights = sums_by(self.firsts, self.sample.weights + more_weights, len(self.sample))
        kept = np.flatnonzero(weights)
        return replace(self.sample.take(kept), weights=weights[kept])


def _firsts(groups: Offsets, labels: Ids) -> Offsets:
    keys = groups * (int(labels.max()) + 1) + labels
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[numbers])


def without_near_copies(
    measure: Callable[[Model, Sample, int], Model],
    model: Model,
    data: Data | None,
    sample: Sample,
    copies: NearCopies | None,
    threads: int,
    *,
    shared: bool = True,
) -> Model:
    """What `measure` makes of the model, with near copies left out together.

    The counts change meanwhile, so they are copied first if they are `shared` with the user.
    """
    if copies is None:
        return measure(model, sample, threads)
    plan = model.tally.plan
    merging = np.flatnonzero(copies.firsts != np.arange(len(sample)))
    gone, outside = sample.take(merging).counted(plan, threads), np.zeros(len(sample))
    missed = copies.share * (1 - sample.fraction) >= _MIN_SHARE_OUTSIDE and not copies.recur
    if missed and data and sample.fraction >= MIN_FRACTION:
        # A fresh `Sample` has cached nothing, and so is smaller to send to a cluster.
        search = partial(_outside, sample.take(np.arange(len(sample))), plan, threads)
        (more, outside), missed = data.fold(search, _added), False
        gone.add(more)
    gained = sums_by(copies.firsts[merging], sample.weights[merging], len(sample))
    gained += sums_by(copies.firsts, outside, len(sample))
    standing = np.flatnonzero(gained)
    come = replace(sample.take(standing), weights=gained[standing]).counted(plan, threads)

    merged, tally = copies.merged(outside), copy.deepcopy(model.tally) if shared else model.tally
    measured = measure(model, sample, threads) if copies.recur else None
    tally.add(come)
    with subtracted(tally, gone):
        measured = measured or measure(model.with_tally(tally), merged, threads)
        groups = np.flatnonzero(np.isin(merged.hashes, sample.hashes[standing]))
        without = _accuracy(measured.with_tally(tally), merged, groups, threads)
    tally.subtract(come)
    measured = measured.with_tally(model.tally)
    with_copy = _accuracy(measured, sample, np.flatnonzero(copies.has_copy), threads)
    scores = NearCopyScores(copies.share, with_copy, without, missed, copies.recur)
    if scores.gain >= _WARNING_GAIN and not copies.recur:
        warn(
            "Many rows have a near copy, such as a reply or the same text with another id.",
            "Accuracy and precision are measured for a new row, which has none.",
        )
    return measured.with_near_copies(scores)


def _outside(
    sample: Sample, plan: Plan, threads: int, batches: Iterable[Batch]
) -> tuple[Tally, Floats]:
    """The counts of the near copies that the sample lacks, and their weight for each row."""
    schema, size, tally, weights = (
        sample.rows.schema,
        len(sample),
        Tally(plan),
        np.zeros(len(sample)),
    )
    tally.admit(sample.classes)
    for batch in _rebatched(batches, size):
        data = checked_rows(schema, batch)
        rest = np.flatnonzero(row_hashes(data.rows) > sample.hashes[-1])
        both = concatenate([sample.rows.batch, data.rows.batch.take(rest)])
        labels = np.append(sample.labels, sample.classes.find(data.values)[data.labels[rest]])
        firsts = _firsts(near_copy_groups(Rows(schema, both), labels, threads), labels)[size:]
        found = (firsts < size) & ~sample.is_pattern.take(firsts, mode="clip")
        rows, own = (
            Rows(schema, data.rows.batch.take(rest[found])),
            data.weights_or_ones[rest[found]],
        )
        tally.count(Labelled(rows, data.labels[rest[found]], own, data.values), threads)
        weights += sums_by(firsts[found], own, size)
    return tally, weights


def _added(one: tuple[Tally, Floats], other: tuple[Tally, Floats]) -> tuple[Tally, Floats]:
    one[0].add(other[0])
    return one[0], one[1] + other[1]


def _rebatched(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """The same rows in batches of `size`, and a smaller last one."""
    held: list[Batch] = []
    for batch in batches:
        held.append(batch)
        if (count := sum(each.size for each in held)) >= size:
            joined, whole = concatenate(held), count - count % size
            yield from (joined.slice(start, start + size) for start in range(0, whole, size))
            held = [joined.slice(whole)]
    if any(each.size for each in held):
        yield concatenate(held)


@contextmanager
def subtracted(tally: Tally, gone: Tally) -> Iterator[None]:
    """Inside the block, the tally lacks these counts, unless they are all that it has."""
    for feature in filter(lambda feature: feature.prunable and tally.pruned, tally.plan):
        gone.parts[feature] = _still_counted(gone[feature], tally[feature])
    try:
        tally.subtract(gone)
    except NaivelyError:
        gone = Tally(tally.plan)
    yield
    tally.add(gone)


def _still_counted(terms: TermTally, pruned: TermTally) -> TermTally:
    """Those of the terms whose counts `max_terms` did not throw away."""
    ids = pruned.find(terms.terms())
    kept = np.flatnonzero(ids >= 0).astype(np.int32)
    return terms.select(kept[(terms.dense(kept) <= pruned.dense(ids[kept])).all(axis=1)])


def _accuracy(model: Model, sample: Sample, rows: Offsets, threads: int) -> float:
    """The leave-one-out accuracy on some of these rows of the sample."""
    rows = rows[:: max(len(rows) // _ROWS_SCORED, 1)]
    winners = model.posterior_leave_one_out(sample.left_out.take(rows), threads).winners
    return min(float(np.average(winners == sample.labels[rows], weights=sample.weights[rows])), 1)

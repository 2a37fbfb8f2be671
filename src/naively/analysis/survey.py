"""What is held in memory about every row, when the rows themselves are too many to hold."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from naively.arrays import Floats, Ids, Mask, Offsets
from naively.errors import NaivelyError, NaivelyWarning
from naively.evidence.protocol import LeftOut
from naively.schema import Rows, Schema, read_labels, row_hashes
from naively.schema.hashing import Hashes
from naively.sources import Batch, Source
from naively.tally.classes import Classes
from naively.tally.counts import fixed
from naively.training.data import Spool
from naively.tuning.sample import Sample, Sampler, common_weight


@contextmanager
def rereading(source: Source) -> Iterator[Source]:
    """The source, to be read many times. What each reading would warn of is said once."""
    with warnings.catch_warnings(record=True) as caught, ExitStack() as stack:
        warnings.simplefilter("always", NaivelyWarning)
        yield source if source.repeatable else stack.enter_context(closing(Spool(source)))
    for warning in {str(each.message): each for each in caught}.values():
        warnings.warn(warning.message, stacklevel=3)


@dataclass(frozen=True)
class Survey:
    """Each row's class, weight and content hash. A row that does not count has class -1."""

    classes: Classes
    labels: Ids
    weights: Floats
    hashes: Hashes
    unlabelled: int
    # The hashes of rows that are identical by chance, and so not copies.
    patterns: Hashes

    @classmethod
    def of(cls, schema: Schema, batches: Iterable[Batch]) -> Survey:
        classes, parts, unlabelled, sampler = Classes(), [], 0, Sampler(schema)
        for batch in batches:
            rows = Rows(schema, batch)
            rows.check_kinds()
            sampler.add(rows)
            labels = read_labels(rows)
            weights = np.ones(rows.size) if labels.weights is None else fixed(labels.weights)
            unlabelled += int(np.count_nonzero(labels.codes < 0))
            codes = np.where(weights > 0, labels.codes, -1)
            classes = classes.including(labels.values[c] for c in np.unique(codes[codes >= 0]))
            parts.append((labels.values, codes, weights, row_hashes(rows)))
        numbered = [(np.append(classes.find(v), np.int32(-1))[c], w, h) for v, c, w, h in parts]
        numbers, weights, hashes = map(np.concatenate, zip(*numbered, strict=True))
        patterns = _patterns(hashes, weights * (numbers >= 0), sampler.sample())
        return cls(classes, numbers, weights, hashes, unlabelled, patterns)

    @cached_property
    def usable(self) -> Mask:
        return self.labels >= 0


def _patterns(hashes: Hashes, weights: Floats, sample: Sample | None) -> Hashes:
    """The rows whose like tuning does not leave out with them, or else the very frequent ones."""
    distinct, groups = np.unique(hashes[weights > 0], return_inverse=True)
    together = np.bincount(groups, weights[weights > 0])
    if sample is None or len(np.unique(sample.hashes)) < len(distinct):
        return np.asarray(distinct[together >= common_weight(together.sum())])
    left_out = sample.left_out.own.sum(axis=1)
    staying = ~np.isclose(left_out, together[distinct.searchsorted(sample.hashes)])
    return np.asarray(sample.hashes[staying])


@dataclass(frozen=True)
class Subset:
    """The rows of a source that `chosen` marks, which keep their row numbers."""

    source: Source
    chosen: Mask
    repeatable: bool = True

    @property
    def name(self) -> str:
        return self.source.name

    def batches(self) -> Iterator[Batch]:
        start = 0
        for batch in self.source.batches():
            chosen, start = self.chosen[start : start + batch.size], start + batch.size
            if len(chosen) < batch.size:
                break
            if chosen.any():
                yield batch if chosen.all() else batch.take(np.flatnonzero(chosen))
        if start != len(self.chosen):
            raise NaivelyError(f"{self.name} changed while it was being read. Run this on a copy.")

    def numbered(self, runs: Iterable[Rows]) -> Iterator[tuple[Rows, Offsets]]:
        """Runs of these rows, each with its rows' positions in the whole source."""
        positions, start = np.flatnonzero(self.chosen), 0
        for rows in runs:
            yield rows, positions[start : start + rows.size]
            start += rows.size


class Copies:
    """The rows that a model has counted, to be looked up by content."""

    def __init__(self, survey: Survey, learned: Mask, classes: Classes) -> None:
        self._survey, self._learned, self._classes = survey, learned, classes
        self._numbers = classes.find(survey.classes)
        rows = np.flatnonzero(learned)
        rows = rows[np.lexsort((survey.labels[rows], survey.hashes[rows]))]
        hashes, labels = survey.hashes[rows], survey.labels[rows]
        starts = np.flatnonzero(np.append(True, (np.diff(hashes) != 0) | (np.diff(labels) != 0)))
        self._hashes, self._labels = hashes[starts], self._numbers[labels[starts]]
        self._weights = np.add.reduceat(survey.weights[rows], starts)

    def left_out(self, rows: Rows, positions: Offsets) -> LeftOut:
        """What to subtract so that neither these rows nor their copies have a say in their scores.

        As in tuning, the copies of a common pattern stay, since new rows will repeat it too.
        """
        survey = self._survey
        first = np.searchsorted(self._hashes, survey.hashes[positions], "left")
        sizes = np.searchsorted(self._hashes, survey.hashes[positions], "right") - first
        row = np.repeat(np.arange(rows.size), sizes)
        entries = (first - np.cumsum(sizes) + sizes)[row] + np.arange(len(row))
        own = np.zeros((rows.size, len(self._classes)))
        own[row, self._labels[entries]] = self._weights[entries]

        labels = self._numbers[survey.labels[positions]]
        common = np.flatnonzero(np.isin(survey.hashes[positions], survey.patterns))
        own[common] = 0
        itself = survey.weights[positions] * self._learned[positions]
        own[common, labels[common]] = itself[common].clip(0, 1)
        return LeftOut(rows, labels.clip(0), own)

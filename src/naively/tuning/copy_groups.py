"""A sample's groups of near copies, and the sample in which they are exact copies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from naively.arrays import Floats, Mask, Offsets, sums_by
from naively.schema.hashing import column_hashes
from naively.tuning.near_copies import near_copy_groups
from naively.tuning.sample import Sample

# Near copies in a smaller share of the rows than this move the accuracy by under two points.
_MIN_SHARE = 0.05
# A large sample is searched only if a pilot of this part of it has near copies enough.
_PILOT, _MIN_PILOT = 4, 2000
# The pilot is drawn by the rows' categories if those form this many combinations.
_MIN_COMBINATIONS = 100
# Groups are templates if the typical one has this share of the rows, and at least this many,
_TEMPLATE_SHARE, _MIN_TEMPLATE = 0.01, 4
# unless this share of their rows is in groups of one size, which chance would not give.
_EQUAL_SIZES = 0.4


@dataclass(frozen=True)
class CopyGroups:
    sample: Sample
    # For each row of the sample, the position of the row that stands for its group.
    leaders: Offsets

    @classmethod
    def among(cls, sample: Sample, threads: int) -> CopyGroups | None:
        """None if there are too few near copies to matter."""
        if len(sample) >= _PILOT * _MIN_PILOT:
            pilot = cls._found(_pilot(sample), threads)
            if pilot.share < _MIN_SHARE:
                return None
        found = cls._found(sample, threads)
        return found if found.share >= _MIN_SHARE else None

    @classmethod
    def _found(cls, sample: Sample, threads: int) -> CopyGroups:
        firsts = near_copy_groups(sample.rows, sample.labels, threads)
        is_pattern = sample.is_pattern | sample.is_pattern[firsts]
        firsts = np.where(is_pattern, np.arange(len(sample)), firsts)
        # The low bits of the hash choose the leader. Were it the first row, large groups would
        # crowd the start of the merged sample, and a prefix of that would be no fair sample.
        order = np.lexsort((sample.hashes.astype(np.uint32), firsts))
        return cls(sample, order[np.searchsorted(firsts[order], firsts)])

    @cached_property
    def is_copy(self) -> Mask:
        """The rows that differ from their group's leader."""
        return np.asarray(self.sample.hashes != self.sample.hashes[self.leaders])

    @cached_property
    def has_copy(self) -> Mask:
        return np.asarray(np.bincount(self.leaders, self.is_copy)[self.leaders] > 0)

    @property
    def share(self) -> float:
        """The share of the input's rows that have a near copy, if they come in pairs."""
        return min(float(self.has_copy.mean()) / self.sample.fraction, 1)

    @cached_property
    def sizes(self) -> Floats:
        """For each row, the distinct rows in its group. Weights say nothing of how it arose."""
        return np.asarray(np.bincount(self.leaders)[self.leaders], float)

    @cached_property
    def are_templates(self) -> bool:
        """Whether the rows follow a few templates, which new rows will follow too."""
        commonest = np.unique(self.sizes[self.has_copy], return_counts=True)[1].max()
        is_large = np.median(self.sizes) >= max(_MIN_TEMPLATE, _TEMPLATE_SHARE * len(self.sample))
        return bool(is_large and commonest < _EQUAL_SIZES * self.has_copy.sum())

    @property
    def agreement(self) -> float:
        """How often a near copy has the label of its group's leader."""
        labels = self.sample.labels
        return float(np.mean((labels == labels[self.leaders])[self.is_copy]))

    def weights_of(self, rows: Mask | slice = slice(None)) -> Floats:
        """The weight of these rows, by leader and by class."""
        sample, classes = self.sample, len(self.sample.classes)
        cells = self.leaders[rows] * classes + sample.labels[rows]
        return sums_by(cells, sample.weights[rows], len(sample) * classes).reshape(-1, classes)

    def with_weights(self, weights: Floats) -> Sample:
        """The sample's rows, each in every class where it has some of these weights."""
        rows, labels = np.nonzero(weights)
        taken = self.sample.take(rows)
        return replace(taken, labels=labels.astype(np.int32), weights=weights[rows, labels])

    @cached_property
    def merged(self) -> Sample:
        """The sample in which each group's leader stands for all of its rows."""
        return self.with_weights(self.weights_of())


def _pilot(sample: Sample) -> Sample:
    """A part of the sample. Rows with the same categories stay together, to keep groups whole."""
    schema, size = sample.rows.schema, len(sample) // _PILOT
    if not schema.names("category") or schema.names("text"):
        return sample.first(size)
    keys = np.sum([*column_hashes(sample.rows, schema.names("category"))], axis=0)
    order = np.argsort(keys, kind="stable")[:size]
    if np.count_nonzero(np.diff(keys[order])) < _MIN_COMBINATIONS / _PILOT:
        return sample.first(size)
    return sample.take(np.sort(order))

"""The tuning sample: its rows, their weights, and what is left out with each."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from naively.arrays import Floats, Ids, Mask, Offsets
from naively.evidence.protocol import LeftOut
from naively.schema import Rows, Schema
from naively.schema.hashing import Hashes
from naively.schema.labels import Labelled
from naively.tally.categories import Categories
from naively.tally.classes import Classes
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.tuning.copies import Copies, weights_with_copies
from naively.tuning.weights import FitTargets

# Keeps the log prior finite for a class that is not among the rows.
_MIN_SHARE = 1e-30
_MIN_REPEATED, _NEARLY_ALL = 10, 0.9
# A number with more distinct values than this is continuous, and does not repeat by chance.
_MAX_LEVELS = 10
# A value that occurs in more patterns than this is still well estimated without one of them.
_MAX_PATTERNS = 20


@dataclass(frozen=True)
class Sample:
    """Distinct labelled rows in hash order, so that any prefix of it is a sample too."""

    rows: Rows
    classes: Classes
    labels: Ids
    weights: Floats  # of each row together with its copies in the same class
    hashes: Hashes  # equal for rows that differ only in their label
    total: float  # the weight of the whole input

    def __len__(self) -> int:
        return self.rows.size

    def first(self, size: int) -> Sample:
        """About `size` rows: a few more where the last one has copies in other classes."""
        if size >= len(self):
            return self
        size = int(np.searchsorted(self.hashes, self.hashes[max(size, 1) - 1], "right"))
        rows = Rows(self.rows.schema, self.rows.batch.slice(0, size))
        labels, weights, hashes = self.labels[:size], self.weights[:size], self.hashes[:size]
        return Sample(rows, self.classes, labels, weights, hashes, self.total)

    def take(self, positions: Offsets) -> Sample:
        """The rows at these ascending positions, as a sample of the same input."""
        rows = Rows(self.rows.schema, self.rows.batch.take(positions))
        labels, weights = self.labels[positions], self.weights[positions]
        return Sample(rows, self.classes, labels, weights, self.hashes[positions], self.total)

    @property
    def fraction(self) -> float:
        """The share of the input's weight that is in the sample."""
        return min(float(self.weights.sum()) / self.total, 1)

    @cached_property
    def groups(self) -> Offsets:
        """A number for each row, which only rows of the same content share."""
        return np.unique(self.hashes, return_inverse=True)[1]

    @cached_property
    def pattern_weight(self) -> float:
        """The weight from which identical rows are a pattern, not copies: see `copies.py`."""
        if self._coarse():
            return 0
        frequent = max(10, 0.01 * self.total)
        recurs = np.bincount(self.groups, self.weights).max() >= frequent
        return math.inf if recurs and self._repeated() else frequent

    @cached_property
    def is_pattern(self) -> Mask:
        return weights_with_copies(self.hashes, self.weights) >= self.pattern_weight

    def _coarse(self) -> bool:
        """Whether the columns allow so few patterns that rows are identical by chance.

        Then most patterns occur, and their weights are counts with no factor in common.
        """
        schema, patterns = self.rows.schema, int(self.groups.max()) + 1
        if _has_rich_columns(schema) or (self.weights % 1).any():
            return False
        if len(self) >= _MIN_REPEATED and math.gcd(*map(int, np.unique(self.weights))) > 1:
            return False
        possible, widest, partitions = 1, 1, set()
        for name, kind in ((c.name, c.kind) for c in schema.columns if c.kind != "ignore"):
            if kind in ("category", "binary"):
                cells = Categories(name, kind == "binary").read(self.rows).codes
                firsts, numbers = np.unique(cells, True, True)[1:]
            else:
                firsts, numbers = np.unique(self.rows.numbers(name), True, True)[1:]
                if len(firsts) > _MAX_LEVELS:
                    return False
            # A copy of another column allows no more patterns.
            size = 1 if (partition := firsts[numbers].tobytes()) in partitions else len(firsts)
            partitions.add(partition)
            possible, widest = possible * size, max(widest, size)
            if possible >= 2 * patterns:
                return False
        return possible <= _MAX_PATTERNS * widest

    def _repeated(self) -> bool:
        """Whether this is a small table duplicated many times, rather than a coarse one.

        Then identical rows agree on the label, and hold text or a number that others lack.
        """
        schema, nearly_all = self.rows.schema, _NEARLY_ALL * len(self)
        if len(self) < _MIN_REPEATED or self.groups.max() + 1 < nearly_all:
            return False
        numbers = map(self.rows.numbers, (*schema.names("number"), *schema.names("date")))
        varied = any(len(np.unique(column)) >= nearly_all for column in numbers)
        return varied or _has_rich_columns(schema)

    @cached_property
    def left_out(self) -> LeftOut:
        """What to subtract before scoring each row."""
        rows = self.hashes, self.labels, self.weights
        return Copies(*rows, len(self.classes)).left_out(self.rows, *rows, self.is_pattern)

    @cached_property
    def scaled_weights(self) -> Floats:
        """Sample weights for a fit, scaled so that duplicating the data adds no confidence."""
        return self.weights / self.unit

    @cached_property
    def unit(self) -> float:
        """The mean weight of a distinct row: 3 if every row is there three times."""
        rare = self.weights[~self.is_pattern]
        return float(rare.mean()) if len(rare) else 1.0

    def targets(self, tally: Tally) -> FitTargets:
        """The labels and weights to fit, with the class shares of `tally` as the prior.

        A row that is its whole class weighs nothing. It cannot be right when it is left out, and
        would teach the fit that all evidence misleads.
        """
        shares = np.maximum(tally.weights / tally.weights.sum(), _MIN_SHARE)
        weights = np.where(self.is_whole_class(tally.weights), 0, self.scaled_weights)
        return FitTargets(self.labels, weights, np.log(shares))

    def is_whole_class(self, class_weights: Floats) -> Mask:
        """The rows that take their whole class with them when left out, and so cannot be right."""
        own = self.left_out.own[np.arange(len(self)), self.labels]
        return np.asarray(own >= class_weights[self.labels] * (1 - 1e-9))

    def counted(self, plan: Plan, threads: int) -> Tally:
        """The tally of these rows alone, with every class of the sample, even an empty one."""
        tally = Tally(plan)
        tally.admit(self.classes)
        tally.count(Labelled(self.rows, self.labels, self.weights, self.classes.labels), threads)
        return tally


def _has_rich_columns(schema: Schema) -> bool:
    """Whether some column holds so much that two rows would not share it by chance."""
    return any(column.kind in ("text", "counts", "vector") for column in schema.columns)

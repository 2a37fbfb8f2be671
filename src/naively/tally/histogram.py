"""Counts of a column's numbers by class, in bounded memory, from which bins are made later.

Values are counted exactly until there are too many. Then they are quantised: low bits of their
order-preserving integer form are dropped until they fit. The number of bits, the *level*, depends
only on the set of values, so any split of the rows gives the same tally. It never falls.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from naively import _kernel
from naively.arrays import Floats, Ids, Offsets
from naively.schema import Rows
from naively.schema.labels import Labelled
from naively.tally.counts import CountTable
from naively.tally.feature import ColumnFeature, Distribution, rarity
from naively.tally.packing import Arrays, stored

Keys: TypeAlias = NDArray[np.int64]

MAX_VALUES = 2048
# At this level every finite number fits.
_HIGHEST_LEVEL = 53
_LARGEST_KEY = 0x7FEF_FFFF_FFFF_FFFF


def _mirrored(bits: Keys) -> Keys:
    """A float's bits as an integer that sorts as the float does. It is its own inverse."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _keys_of(values: Floats) -> Keys:
    # Adding 0 turns -0.0 into 0.0.
    return _mirrored((values + 0.0).view(np.int64))


def _values_of(keys: Keys) -> Floats:
    return _mirrored(keys.clip(~_LARGEST_KEY, _LARGEST_KEY)).view(np.float64)


def _without_repeats(ascending: Keys) -> Keys:
    first = np.ones(len(ascending), bool)
    first[1:] = ascending[1:] != ascending[:-1]
    return ascending[first]


def _bits_to_drop(keys: Keys) -> int:
    """How many low bits to drop so that distinct, ascending keys number at most MAX_VALUES."""
    if len(keys) <= MAX_VALUES:
        return 0
    # Two neighbours become one when the highest bit in which they differ is dropped.
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    return int(np.partition(differences, -MAX_VALUES)[-MAX_VALUES]).bit_length()


class Histogram(CountTable[_kernel.Counts]):
    """A table whose keys are *runs*, ascending ranges of numbers. At level 0 a run is one value."""

    def __init__(self, classes: int) -> None:
        self._native = _kernel.Counts(classes)
        self._runs: Keys = np.empty(0, np.int64)
        self.level = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self.arrays(), self.classes)

    def count(self, values: Floats, labels: Ids, weights: Floats | None) -> None:
        """Add each row's weight to its value and class. A NaN is skipped."""
        self._admit(np.sort(_keys_of(values[~np.isnan(values)])), 0)
        with self._writing():
            self._native.count(self.find(values), labels, weights)

    def find(self, values: Floats) -> Ids:
        """The key of each value's run, or -1."""
        keys = self._find_runs(_keys_of(values) >> self.level)
        keys[np.isnan(values)] = -1
        return keys

    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest number that each run can hold."""
        lowest = self._runs << self.level
        return _values_of(lowest), _values_of(lowest + ((1 << self.level) - 1))

    def add(self, other: Self) -> None:
        self._admit(other._runs, other.level)
        super().add(other)

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        if other.level > self.level:
            return "this many different numbers", int(other.totals().argmax())
        return super().shortfall(other._at(self.level))

    def subtract(self, other: Self) -> None:
        if other.level > self.level:
            raise ValueError("these are more values than were counted")
        super().subtract(other._at(self.level))
        self._lay_out(self._runs[self.live()], self.level)

    def arrays(self) -> Arrays:
        return {"level": np.array([self.level], np.uint8), "runs": self._runs, **self._pack(None)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], classes: int) -> Self:
        """The tally that gave `arrays`. Raises ValueError if no tally could have."""
        level, runs = stored(arrays, "level", np.uint8), stored(arrays, "runs", np.int64)
        if len(level) != 1 or level[0] > _HIGHEST_LEVEL or len(runs) > MAX_VALUES:
            raise ValueError("the value counts have the wrong size or level")
        tally = cls(classes)
        tally._runs, tally.level = runs.copy(), int(level[0])
        tally._unpack(arrays)
        largest = _LARGEST_KEY >> tally.level
        if (runs[1:] <= runs[:-1]).any() or (runs > largest).any() or (runs < ~largest).any():
            raise ValueError("the values are not finite numbers in order")
        if not len(runs) == len(arrays["sizes"]) == len(tally.live()):
            raise ValueError("there is not one value for each row of counts")
        return tally

    def _find_runs(self, runs: Keys) -> Ids:
        if not len(self._runs):
            return np.full(len(runs), -1, np.int32)
        keys = np.searchsorted(self._runs[:-1], runs).astype(np.int32)
        keys[self._runs[keys] != runs] = -1
        return keys

    def _at(self, level: int) -> Self:
        """These counts, quantised to a level that is no lower."""
        coarser = type(self)(self.classes)
        coarser.level = level
        coarser.add(self)
        return coarser

    def _admit(self, ascending: Keys, level: int) -> None:
        """Add keys for these runs, which are of `level`, and quantise further if need be."""
        common = max(level, self.level)
        theirs = _without_repeats(ascending >> (common - level))
        both = np.concatenate([self._runs >> (common - self.level), theirs])
        runs = _without_repeats(np.sort(both))
        extra = _bits_to_drop(runs)
        self._lay_out(_without_repeats(runs >> extra), common + extra)

    def _lay_out(self, runs: Keys, level: int) -> None:
        """Move the counts to these runs, which must cover every value that has any."""
        if level != self.level or len(runs) != len(self._runs):
            former = type(self)(self.classes)
            with self._writing():
                former._native, self._native = self._native, former._native
            former._runs, former.level = self._runs, self.level
            self._runs, self.level = runs, level
            CountTable.add(self, former)

    def _matching(self, other: Self, keys: Ids, *, create: bool) -> Ids:
        return self._find_runs(other._runs[keys] >> (self.level - other.level))

    def _name(self, key: int) -> str:
        return repr(float(self.bounds()[0][key]))


class Values(ColumnFeature[Histogram], frozen=True, tag="values"):
    """How often each number or date occurs."""

    tally_type: ClassVar = Histogram
    kinds: ClassVar = ("number", "date")

    def count(self, tally: Histogram, data: Labelled, threads: int) -> None:
        tally.count(data.rows.numbers(self.column), data.labels, data.weights)

    def distribution(self, tally: Histogram) -> Distribution:
        return Distribution(tally.bounds()[0], tally.key_totals())

    def novelty(
        self, tally: Histogram, rows: Rows, own: Floats, unit: float, threads: int
    ) -> Floats:
        """The rarity of a number this far out, plus the log of its distance beyond the range."""
        x = rows.numbers(self.column)
        if not len(tally):
            return np.where(np.isnan(x), np.nan, 1)
        lowest, highest = tally.bounds()
        before = np.append(0, np.cumsum(tally.key_totals()))
        start, stop = np.searchsorted(highest, x), np.searchsorted(lowest, x, "right")
        low, high = rarity(before[stop] - own, unit), rarity(before[-1] - before[start] - own, unit)
        # The range of the other rows. Quartering keeps the differences finite.
        first = lowest[np.where(low < 1, 0, stop).clip(max=len(tally) - 1)] / 4
        last = highest[np.where(high < 1, len(tally) - 1, start - 1).clip(0)] / 4
        beyond = np.maximum(first - x / 4, x / 4 - last).clip(0)
        with np.errstate(over="ignore"):
            ranges = beyond / np.where(last > first, last - first, np.inf)
        novelty: Floats = np.maximum(low, high) + np.log1p(ranges.clip(max=1e6))
        return novelty

    def unseen(self, tally: Histogram, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        """The numbers outside the range."""
        x, (lowest, highest) = rows.numbers(self.column)[picks], tally.bounds()
        outside = (x < lowest.min(initial=np.inf)) | (x > highest.max(initial=-np.inf))
        cells = [rows.cell(self.column, row) for row in picks[outside].tolist()]
        return cells, int(np.count_nonzero(~np.isnan(x)))

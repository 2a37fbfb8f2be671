"""Numbers and dates in a tuned model: counts by value, quantile bins, and their smoothed lift."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from naively import _kernel
from naively.base.options import Amount
from naively.base.types import Arrays, Floats, Ids, Offsets, renumbered, sorted_unique, sums_by
from naively.model.counts import CountTable, rarity, stored
from naively.model.lift import CellFamily, Layout, Reading, counts_at, lift, shares, without
from naively.model.shapes import Axis
from naively.model.tally import ColumnFeature, Distribution, Tally
from naively.schema import Labelled, Rows

Keys: TypeAlias = Offsets

MAX_VALUES = 2048
# At this level every finite number fits.
_HIGHEST_LEVEL = 53
_LARGEST_KEY = 0x7FEF_FFFF_FFFF_FFFF

# The quantiles are denser towards both ends, which is where a rare class usually lies.
_RANKS = (1 - np.cos(np.pi * np.arange(1, 64) / 64)) / 2
_TAIL = 0.01

_BANDWIDTHS = 0.05, 0.2
# Real data has heavier tails than a normal, so its log evidence against a class has this floor.
_MIN_LOG_NORMAL = -12
_MIN_VARIANCE = 1e-6


def _mirrored(bits: Keys) -> Keys:
    """A float's bits as an integer that sorts as the float does. It is its own inverse."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _values_of(keys: Keys) -> Floats:
    return _mirrored(keys.clip(~_LARGEST_KEY, _LARGEST_KEY)).view(np.float64)


def _bits_to_drop(keys: Keys) -> int:
    """How many low bits to drop so that distinct, ascending keys number at most MAX_VALUES."""
    if len(keys) <= MAX_VALUES:
        return 0
    # Two neighbours become one when the highest bit in which they differ is dropped.
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    return int(np.partition(differences, -MAX_VALUES)[-MAX_VALUES]).bit_length()


class Histogram(CountTable[_kernel.Counts]):
    """A table whose keys are *runs*, ascending ranges of numbers. At level 0 a run is one value.

    Values are counted exactly until there are too many. Then they are quantised: low bits of their
    order-preserving integer form are dropped until they fit. The number of bits, the *level*, never
    falls, and depends only on the set of values, so any split of the rows gives the same tally.
    """

    def __init__(self, classes: int) -> None:
        self._native = _kernel.Counts(classes)
        self._runs: Keys = np.empty(0, np.int64)
        self.level = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self.arrays(), self.classes)

    def count(self, values: Floats, labels: Ids, weights: Floats | None) -> None:
        """Add each row's weight to its value and class. A NaN is skipped."""
        # Adding 0 turns -0.0 into 0.0.
        self._admit(_mirrored((values[~np.isnan(values)] + 0.0).view(np.int64)), 0)
        with self._writing():
            self._native.count(self.find(values), labels, weights)

    def find(self, values: Floats) -> Ids:
        """The key of each value's run, or -1."""
        lowest, highest = self.bounds
        keys = _kernel.find_bins(lowest, values) - 1
        # The keys -1 (below every run) and -2 (a NaN) index the appended NaNs, and so become -1.
        keys[~(values <= np.append(highest, [np.nan, np.nan]).take(keys))] = -1
        return keys

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest number that each run can hold."""
        lowest = self._runs << self.level
        return _values_of(lowest), _values_of(lowest + ((1 << self.level) - 1))

    @cached_property
    def bins(self) -> "Bins":
        return Bins(self)

    def edges_at(self, cuts: Offsets) -> Floats:
        """The bin edge at each cut point: half way between the values on its two sides."""
        lowest, highest = self.bounds
        below, above = highest[cuts - 1], lowest[cuts]
        middle = below / 2 + above / 2
        return np.where(middle > below, middle, above)

    def binned_counts(self, cuts: Offsets) -> Floats:
        """The counts between cut points, as (classes, bins)."""
        counts, bins = self.rows(), len(cuts) + 1
        of_entries = np.searchsorted(cuts, counts.row_of_entries(), "right")
        cells = counts.indices.astype(np.int64) * bins + of_entries
        return sums_by(cells, counts.values, self.classes * bins).reshape(-1, bins)

    @contextmanager
    def _writing(self, keys: Ids | None = None) -> Iterator[None]:
        vars(self).pop("bins", None)
        with super()._writing(keys):
            yield

    def add(self, other: Self) -> None:
        self._admit(other._runs, other.level)
        super().add(other)

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        if other.level > self.level:
            return "this many different numbers", int(other.totals().argmax())
        return super().shortfall(other._at(self.level))

    def subtract(self, other: Self) -> None:
        super().subtract(other._at(self.level))
        self._lay_out(self._runs[self.live()], self.level)

    def arrays(self) -> Arrays:
        return {"level": np.array([self.level], np.uint8), "runs": self._runs, **self._pack(None)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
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

    def _matching(self, other: Self, keys: Ids, *, create: bool) -> Ids:
        return self.find(other.bounds[0][keys])

    def _at(self, level: int) -> Self:
        """These counts, quantised to a level that is no lower."""
        coarser = type(self)(self.classes)
        coarser.level = level
        coarser.add(self)
        return coarser

    def _admit(self, theirs: Keys, level: int) -> None:
        """Add keys for these runs, which are of `level`, and quantise further if need be."""
        common = max(level, self.level)
        both = np.append(self._runs >> (common - self.level), theirs >> (common - level))
        runs = sorted_unique(both)
        extra = _bits_to_drop(runs)
        self._lay_out(sorted_unique(runs >> extra), common + extra)

    def _lay_out(self, runs: Keys, level: int) -> None:
        """Move the counts to these runs, which must cover every value that has any."""
        if level != self.level or len(runs) != len(self._runs):
            # Swap state with an empty histogram, which drops every cache, then add the counts back.
            former = type(self)(self.classes)
            former.__dict__, self.__dict__ = self.__dict__, former.__dict__
            self._runs, self.level = runs, level
            CountTable.add(self, former)

    def _name(self, key: int) -> str:
        return repr(float(self.bounds[0][key]))


class Values(ColumnFeature[Histogram], tag="values"):
    """How often each number or date occurs."""

    tally_type: ClassVar = Histogram
    kinds: ClassVar = ("number", "date")

    def count(self, tally: Histogram, data: Labelled) -> None:
        tally.count(data.rows.numbers(self.column), data.labels, data.weights)

    def distribution(self, tally: Histogram) -> Distribution:
        return Distribution(tally.bounds[0], tally.key_totals())

    def novelty(self, tally: Histogram, rows: Rows, own: Floats, unit: float) -> Floats:
        """The rarity of a number's tail, plus the log of its distance beyond the range, if any."""
        x = rows.numbers(self.column)
        if not len(tally):
            return np.where(np.isnan(x), np.nan, 1)
        lowest, highest = tally.bounds
        before = np.append(0, np.cumsum(tally.key_totals()))
        start = _kernel.find_bins(highest, np.nextafter(x, -np.inf)).clip(0)
        stop = _kernel.find_bins(lowest, x).clip(0)
        low, high = rarity(before[stop] - own, unit), rarity(before[-1] - before[start] - own, unit)
        # The range of the other rows. Dividing by 4 keeps the differences finite.
        first = lowest[np.where(low < 1, 0, stop).clip(max=len(tally) - 1)] / 4
        last = highest[np.where(high < 1, len(tally) - 1, start - 1).clip(0)] / 4
        beyond = np.maximum(first - x / 4, x / 4 - last).clip(0)
        with np.errstate(over="ignore"):
            ranges = beyond / np.where(last > first, last - first, np.inf)
        novelty: Floats = np.maximum(low, high) + np.log1p(ranges.clip(max=1e6))
        return novelty

    def unseen(self, tally: Histogram, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        """The numbers outside the range."""
        x, (lowest, highest) = rows.numbers(self.column)[picks], tally.bounds
        outside = (x < lowest.min(initial=np.inf)) | (x > highest.max(initial=-np.inf))
        cells = [rows.cell(self.column, row) for row in picks[outside].tolist()]
        return cells, int(np.count_nonzero(~np.isnan(x)))


def rank_cuts(weights: Floats, ranks: Floats) -> Offsets:
    """Cut points near the quantiles `ranks`, as indexes into ascending values of these weights.

    A value that alone spans two of the quantiles gets a bin to itself.
    """
    if len(weights) <= len(ranks) + 1:
        return np.arange(1, len(weights))
    through = np.cumsum(weights)
    holders = np.searchsorted(through, ranks * through[-1])
    nearer_end = ranks * through[-1] > through[holders] - weights[holders] / 2
    heavy = holders[1:][holders[1:] == holders[:-1]]
    cuts = np.unique(np.concatenate([holders + nearer_end, heavy, heavy + 1]))
    return cuts[(cuts > 0) & (cuts < len(weights))]


class Bins:
    """A column's bins. They depend on the order of its values and never on its classes."""

    def __init__(self, tally: Histogram) -> None:
        self.cuts = rank_cuts(tally.key_totals(), _RANKS)
        self.edges = tally.edges_at(self.cuts)
        self.counts = tally.binned_counts(self.cuts)
        self.totals: Floats = self.counts.sum(axis=1, keepdims=True)
        sizes = self.counts.sum(axis=0)
        shares = sizes / (sizes.sum() or 1)
        ranks = np.cumsum(shares) - shares / 2
        # Average rank and bin number. By rank alone, one huge bin would push the others together.
        places = (ranks + (np.arange(len(sizes)) + 0.5) / len(sizes)) / 2
        # The counts, smoothed by a Gaussian kernel of each bandwidth.
        self.narrow, self.wide = (
            self.counts @ np.exp(-np.square((places[:, None] - places) / width) / 2)
            for width in _BANDWIDTHS
        )
        self.keys = np.arange(-1, len(sizes), dtype=np.int32)
        # Each bin's standardised value z, then Σz and Σz² by class.
        self.z = z = _standard_values(tally, ranks, shares) if len(self.cuts) else np.zeros(1)
        self.sums, self.squares = (self.counts @ z)[:, None], (self.counts @ np.square(z))[:, None]


def _standard_values(tally: Histogram, ranks: Floats, shares: Floats) -> Floats:
    """Each bin's median, with far outliers clipped, standardised to mean 0 and variance 1."""
    weights = tally.key_totals()
    through, ranks = np.cumsum(weights) / weights.sum(), np.append(ranks, [_TAIL, 1 - _TAIL])
    # Dividing by 4 keeps the sums that follow finite.
    values = tally.bounds[0][np.searchsorted(through[:-1], ranks)] / 4
    medians, (low, high) = values[:-2], values[-2:]
    if low < high:
        medians = medians.clip(low - (high - low), high + (high - low))
    medians = medians / (np.abs(medians).max() or 1)
    centred: Floats = medians - shares @ medians
    return centred / (float(np.sqrt(shares @ np.square(centred))) or 1)


class BinnedLift(CellFamily, tag="binned"):
    """Three lifts: bins under narrow and wide kernel smoothing, and pooled-variance normals.

    A key is a bin, or -1 for an empty cell.
    """

    feature: Values
    smoothing: Amount
    weights: tuple[Amount, Amount, Amount] = (1, 1, 1)

    def locate(self, tally: Tally, rows: Rows) -> tuple[Offsets, Ids]:
        bins = tally[self.feature].bins
        found = _kernel.find_bins(bins.edges, rows.numbers(self.feature.column))
        return np.add(found, 1, dtype=np.int64), bins.keys

    def read(self, tally: Tally, keys: Ids, own: Floats | None) -> Reading:
        bins = tally[self.feature].bins
        z, totals = bins.z[keys], without(bins.totals, own)
        sums, squares = bins.sums, bins.squares
        known = (keys >= 0) & (len(bins.cuts) > 0) & totals.any(axis=0)
        if own is not None:
            sums, squares = sums - own * z, squares - own * np.square(z)
        logs = [
            np.log(lift(without(smooth.take(keys, axis=1), own), shares(totals), self.smoothing))
            for smooth in (bins.narrow, bins.wide)
        ]
        logs.append(_log_pooled_normals(z, totals, sums, squares, self.smoothing))
        counts = without(bins.counts.take(keys, axis=1), own)
        return Reading([log * known for log in logs], counts, known)

    def layout(self, tally: Tally) -> Layout:
        bins = tally[self.feature].bins
        return (Axis(self.feature.column, edges=bins.edges),), bins.keys[1:, None], bins.keys[1:]


def _log_pooled_normals(
    z: Floats, weights: Floats, sums: Floats, squares: Floats, prior: float
) -> Floats:
    """log P(c|z) / P(c) for normal classes of one variance, from Σw, Σwz and Σwz² by class.

    `prior` is the weight of a pseudo-row with the whole column's mean and variance.
    """
    present = weights > 0
    means = sums / np.where(present, weights + prior, 1)
    scatter = (squares - sums * means).sum(axis=0) + prior
    total = weights.sum(axis=0) + prior
    variance = np.maximum(scatter / np.where(total > 0, total, 1), _MIN_VARIANCE)
    distances = np.square(z - means) / (2 * variance)
    log = np.where(present, distances, distances.max(axis=0)).min(axis=0) - distances
    log = np.where(present, log, 0)
    mixture = (shares(weights) * np.exp(log)).sum(axis=0)
    log -= np.log(np.where(mixture > 0, mixture, 1))
    return np.where(present, np.maximum(log, _MIN_LOG_NORMAL), 0)


class ExactValueLift(CellFamily, tag="spikes"):
    """How each exact value differs from the values around it, as a list price or a code does.

    A key is one of the tally's runs of values, or -1.
    """

    feature: Values
    smoothing: Amount
    weights: tuple[Amount] = (1,)

    qualifier: ClassVar = "exact value"

    def locate(self, tally: Tally, rows: Rows) -> tuple[Offsets, Ids]:
        values = tally[self.feature]
        keys = values.find(rows.numbers(self.feature.column))
        codes, used = renumbered(np.add(keys, 1, dtype=np.int64), len(values) + 1)
        return codes, (used - 1).astype(np.int32)

    def read(self, tally: Tally, keys: Ids, own: Floats | None) -> Reading:
        counts, bins = counts_at(tally[self.feature], keys, own), tally[self.feature].bins
        around = bins.narrow.take(np.searchsorted(bins.cuts, keys, "right"), axis=1)
        log = np.log(lift(counts, shares(without(around, own)), self.smoothing))
        return Reading([log], counts, counts.sum(axis=0) > 0)

    def layout(self, tally: Tally) -> Layout:
        column, (lowest, highest) = self.feature.column, tally[self.feature].bounds
        keys = np.arange(len(lowest), dtype=np.int32)
        if not tally[self.feature].level:
            return (Axis(column, points=lowest),), keys[:, None], keys
        beyond = np.nextafter(highest[highest < np.finfo(np.float64).max], np.inf)
        edges = np.union1d(lowest, beyond)
        slots = np.searchsorted(edges, lowest, "right").astype(np.int32)
        return (Axis(column, edges=edges),), slots[:, None], keys

"""Numbers in a plain model: each class's exact moments, and the normal density that they give."""

import math
import sys
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import ClassVar, Self, TypeAlias

import numpy as np

from naively import _kernel
from naively.base.options import threads
from naively.base.types import Arrays, Floats, Ids, Mask, Offsets, Record
from naively.model.counts import Addable, narrow, stored, stored_offsets, stored_whole
from naively.model.evidence import Block, Evidence, Family, LeftOut, Part
from naively.model.shapes import Normal, log_density
from naively.model.tally import ColumnFeature, Distribution, Parts, Tally
from naively.schema import Labelled, Rows
from naively.schema.rows import NumberBlock

# Σw, Σwx and Σwx², as whole numbers: w in units of 2**-32, and x in units of 2**-places.
Sums: TypeAlias = tuple[int, int, int]
# A weight, a mean and a population standard deviation. All are 0 if there are no numbers.
Summary: TypeAlias = tuple[float, float, float]

_EMPTY: Sums = (0, 0, 0)
_WEIGHT_UNITS = 2**32
_MAX_PLACES = 1074  # of the smallest double
_LARGEST = int(sys.float_info.max)
# Moments keep no range, so a number counts as out of range from this many standard deviations.
_FAR = 4

# Both are in standard deviations of the whole column, so that its unit does not matter.
_NARROWEST = math.sqrt(1e-9)
_FARTHEST = 1e6
# Below this share of a variance, what a subtraction leaves is rounding error.
_ROUNDING = 1e-9

Stat: TypeAlias = Floats | float


class Moments(Addable):
    """Exact sums by class, so that order does not matter and forgetting leaves no trace.

    Raw sums of squares lose the variance only when they are rounded, and these are not.
    """

    def __init__(self, classes: int) -> None:
        self._places = 0
        self._sums = [_EMPTY] * classes

    def count(self, values: Floats, labels: Ids, weights: Floats | None) -> None:
        """Add rows. A NaN is skipped; any other value must be finite."""
        _count([self], (values[:, None], np.zeros(1, np.int32)), labels, weights)

    def totals(self) -> Floats:
        """Each class's weight."""
        return np.array([weight / _WEIGHT_UNITS for weight, _, _ in self._sums])

    def add(self, other: "Moments") -> None:
        """Add moments that have the same classes."""
        self._places, self._sums = self._combined(other._places, other._sums, 1)

    def shortfall(self, other: "Moments") -> tuple[str, int] | None:
        """The first class that `subtract` would leave with sums that no data could give.

        Moments have no keys, so the text that comes with the class is empty.
        """
        places, left = self._combined(other._places, other._sums, -1)
        return next((("", i) for i, sums in enumerate(left) if not _possible(sums, places)), None)

    def subtract(self, other: "Moments") -> None:
        if self.shortfall(other):
            raise ValueError("subtracting would leave moments that no numbers have")
        self._places, self._sums = self._combined(other._places, other._sums, -1)

    def move_classes(self, positions: Ids, classes: int) -> None:
        moved = dict(zip(positions.tolist(), self._sums, strict=True))
        sums = [moved.get(position, _EMPTY) for position in range(classes)]
        if classes - sums.count(_EMPTY) < len(self._sums) - self._sums.count(_EMPTY):
            raise ValueError("a class that has counts cannot be dropped")
        self._sums = sums

    def summaries(self) -> list[Summary]:
        """That of each class, and last that of them all."""
        return [*(_summary(sums, self._places) for sums in self._sums), self.pooled()]

    def pooled(self) -> Summary:
        weight, total, squares = map(sum, zip(_EMPTY, *self._sums, strict=True))
        return _summary((weight, total, squares), self._places)

    def with_and_without(self) -> list[list[Summary]]:
        """For a multilabel model: `summaries` of the rows with each label, and of those without."""
        every = self._sums[-1]
        rests = ((every[0] - w, every[1] - x, every[2] - xx) for w, x, xx in self._sums)
        sides = self._sums, [sums if _possible(sums, self._places) else _EMPTY for sums in rests]
        return [[_summary(sums, self._places) for sums in (*side, every)] for side in sides]

    def arrays(self) -> Arrays:
        """Flat arrays to save, which are equal for equal moments: `places` is minimal."""
        spare = self._places
        for _, total, squares in self._sums:
            spare = _trailing_zeros(total | 1 << spare)
            spare = _trailing_zeros(squares | 1 << 2 * spare) // 2
        numbers = [
            number.to_bytes(number.bit_length() // 8 + 1, "little", signed=True)
            for weight, total, squares in self._sums
            for number in (weight, total >> spare, squares >> 2 * spare)
        ]
        return {
            "places": np.array([self._places - spare], np.uint16),
            "lengths": narrow(np.array([len(number) for number in numbers], np.int64)),
            "digits": np.frombuffer(b"".join(numbers), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
        """The moments that gave `arrays`. Raises ValueError if no numbers could have."""
        digits = stored(arrays, "digits", np.uint8).tobytes()
        offsets = stored_offsets(arrays, "lengths", len(digits))
        places = stored_whole(arrays, "places")
        if len(offsets) != 3 * classes + 1 or len(places) != 1 or places[0] > _MAX_PLACES:
            raise ValueError("the moments have the wrong shape or scale")
        numbers = [
            int.from_bytes(digits[start:end], "little", signed=True)
            for start, end in pairwise(offsets.tolist())
        ]
        moments = cls(0)
        moments._places = int(places[0])
        moments._sums = list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))
        if not all(_possible(sums, moments._places) for sums in moments._sums):
            raise ValueError("no numbers have these moments")
        return moments

    def _combined(self, places: int, sums: list[Sums], sign: int) -> tuple[int, list[Sums]]:
        if sign > 0 and self._sums == [_EMPTY] * len(sums):
            return places, sums
        common = max(self._places, places)
        mine, theirs = common - self._places, common - places
        return common, [
            (
                a[0] + sign * b[0],
                (a[1] << mine) + sign * (b[1] << theirs),
                (a[2] << 2 * mine) + sign * (b[2] << 2 * theirs),
            )
            for a, b in zip(self._sums, sums, strict=True)
        ]


def _count(parts: list[Moments], block: NumberBlock, labels: Ids, weights: Floats | None) -> None:
    """For each class, the kernel gives Σw, Σwx above and below 0, and Σwx², as `size` bytes."""
    counted = _kernel.sum_moments(*block, labels, weights, len(parts[0]._sums), threads())
    for moments, (exponent, size, data) in zip(parts, counted, strict=True):
        numbers = (
            int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)
        )
        sums = [(w, up - down, xx) for w, up, down, xx in zip(*[numbers] * 4, strict=True)]
        moments._places, moments._sums = moments._combined(-exponent, sums, 1)


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1


def _possible(sums: Sums, places: int) -> bool:
    """Whether some finite numbers, with weights that are not negative, have these sums."""
    weight, total, squares = sums
    if not 0 < weight <= _LARGEST * _WEIGHT_UNITS:
        return sums == _EMPTY
    largest = _LARGEST << places
    # Bound the mean first, so that a damaged file cannot make this square a huge number.
    return (
        abs(total) <= weight * largest
        and 0 <= squares <= weight * largest * largest
        and total * total <= weight * squares
    )


def _summary(sums: Sums, places: int) -> Summary:
    """Σw, Σwx / Σw and √(Σw Σwx² - (Σwx)²) / Σw. Dividing Python ints rounds only once."""
    weight, total, squares = sums
    if not weight:
        return 0.0, 0.0, 0.0
    # 64 more bits put the whole-number root's error below a double's.
    root = math.isqrt((weight * squares - total * total) << 128)
    return weight / _WEIGHT_UNITS, total / (weight << places), root / (weight << places + 64)


class Numbers(ColumnFeature[Moments], tag="numbers"):
    """The mean and standard deviation of a column of numbers or dates."""

    tally_type: ClassVar = Moments
    kinds: ClassVar = ("number", "date")

    def count(self, tally: Moments, data: Labelled) -> None:
        tally.count(data.rows.numbers(self.column), data.labels, data.weights)

    @classmethod
    def count_together(cls, parts: Parts, data: Labelled) -> Parts:
        # The columns of a table are quicker one by one, since threads then parse them too.
        if not isinstance(data.rows.batch.matrix, np.ndarray):
            return parts
        own = cls.among(tuple(parts))
        block = data.rows.number_block([feature.column for feature in own])
        _count([parts[feature] for feature in own], block, data.labels, data.weights)
        return {feature: part for feature, part in parts.items() if not isinstance(feature, cls)}

    def distribution(self, tally: Moments) -> Distribution:
        """Points along the normal curve, since moments keep no single value."""
        total, mean, deviation = tally.pooled()
        z = np.linspace(-2, 2, 21)
        heights = np.exp(-np.square(z) / 2)
        with np.errstate(over="ignore"):
            points = (mean + deviation * z).clip(-sys.float_info.max, sys.float_info.max)
        return Distribution(points, total * heights / heights.sum(), moments=(mean, deviation))

    def novelty(self, tally: Moments, rows: Rows, own: Floats, unit: float) -> Floats:
        """log₂(1 + (z / 4)²), for a number z standard deviations from the other rows' mean."""
        x, (total, mean, deviation) = rows.numbers(self.column), tally.pooled()
        if not deviation:
            return np.where(np.isnan(x), np.nan, (x != mean) | (total <= own))
        with np.errstate(over="ignore"):
            z = ((x / 2 - mean / 2) / deviation * 2).clip(-1e6, 1e6)
        share = own / np.maximum(total - own, 1e-9 * total)
        squares = (1 + share) * np.square(z) / np.maximum(1 - share * np.square(z), 1e-9)
        novelty: Floats = np.log2(1 + squares / _FAR**2)
        return novelty

    def unseen(self, tally: Moments, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        x, (_, mean, deviation) = rows.numbers(self.column)[picks], tally.pooled()
        far = _is_far(x, mean, deviation)
        cells = [rows.cell(self.column, row) for row in picks[far].tolist()]
        return cells, int(np.count_nonzero(~np.isnan(x)))


def _is_far(x: Floats, mean: Stat, deviation: Stat) -> Mask:
    return np.asarray(np.abs(x / 2 - mean / 2) / _FAR > deviation / 2)


class Gaussian(Family, Record, tag="gaussian"):
    feature: Numbers

    def estimate(self, tally: Tally) -> "_GaussianEvidence":
        return _GaussianEvidence(self.feature.column, tally[self.feature])


def _usable_normals(
    weights: Floats, means: Floats, deviations: Floats, centre: Stat, deviation: Stat
) -> tuple[Floats, Floats]:
    """Means and standard deviations by class. A class that lacks one gets the whole column's."""
    return (
        np.where(weights > 0, means, centre),
        np.where(deviations > 0, np.maximum(deviations, _NARROWEST * deviation), deviation),
    )


def _without(
    x: Floats, own: Floats, weights: Stat, means: Stat, deviations: Stat
) -> tuple[Floats, Floats, Floats]:
    """Weights, means and standard deviations once the value x, of weight `own`, is removed."""
    left = np.maximum(weights - own, 0)
    share = np.divide(own, left, out=np.zeros_like(left), where=left > 0)
    variances = np.square(deviations) * (1 + share) - share * (1 + share) * np.square(x - means)
    real = (left > 0) & (variances > _ROUNDING * np.square(deviations) * (1 + share))
    return left, means - share * (x - means), np.sqrt(np.where(real, variances, 0))


class Normals(Block):
    """The normal densities of some columns. Each array has a row for each column."""

    def __init__(self, columns: list[str], summaries: list[list[Summary]]) -> None:
        self._columns = columns
        numbers = np.fromiter(chain.from_iterable(chain.from_iterable(summaries)), float)
        table = numbers.reshape(len(columns), -1, 3).transpose(2, 0, 1)
        self.by_class, (self.weight, self.centre, spread) = table[..., :-1], table[..., -1:]
        # A column that never varied cannot tell classes apart.
        self.varies = spread[:, 0] > 0
        self.deviation = np.where(spread > 0, spread, 1.0)
        weights, means, deviations = self.by_class
        self.normals = _usable_normals(weights, means, deviations, self.centre, self.deviation)
        # Clipping keeps a far outlier's score finite, and still on the side that it lies on.
        with np.errstate(over="ignore"):
            limits = self.centre + self.deviation * [-_FARTHEST, _FARTHEST]
        self.limits = limits.clip(-sys.float_info.max, sys.float_info.max)
        peaks = log_density(self.normals[0], *self.normals)
        self._distances = [each[self.varies] for each in (self.limits, *self.normals, -peaks)]

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        matrix, positions = rows.number_block(self._columns)
        limits, means, deviations, offsets = self._distances
        sums = _kernel.sum_distances(
            matrix, positions[self.varies], limits, means, deviations, offsets, threads()
        ).reshape(means.shape[1] + 1, rows.size)
        return 0 - sums[:-1].T, sums[-1] > 0

    def familiar(self, rows: Rows, picks: Offsets) -> set[str]:
        matrix, positions = rows.number_block(self._columns)
        x = matrix[picks][:, positions].T
        far = _is_far(x, self.centre, self.deviation).sum(axis=1)
        filled = np.count_nonzero(~np.isnan(x), axis=1)
        return set(compress(self._columns, self.varies & (2 * far <= filled)))


class _GaussianEvidence(Evidence):
    def __init__(self, column: str, moments: Moments) -> None:
        self._column, self._moments = column, moments

    @classmethod
    def together(cls, run: Sequence[Self]) -> list[Block]:
        summaries = [each._moments.summaries() for each in run]
        return [Normals([each._column for each in run], summaries)]

    @cached_property
    def _own(self) -> Normals:
        return Normals([self._column], [self._moments.summaries()])

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        return self._own.score(rows)

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        column = self._own
        middle, unit = column.centre.item(), column.deviation.item()

        # In standard units the squares cannot overflow.
        def standard(x: Floats) -> Floats:
            return np.asarray((x / 2 - middle / 2) / unit * 2)

        x = standard(left_out.rows.numbers(self._column).clip(*column.limits[0]))[:, None]
        filled = ~np.isnan(x)
        own, x = left_out.own * filled, np.nan_to_num(x)
        weights, means, deviations = column.by_class[:, 0]
        means = standard(np.where(weights > 0, means, middle))
        _, centre, deviation = _without(x, own.sum(axis=1, keepdims=True), column.weight, 0, 1)
        known = (deviation[:, 0] > 0) & filled[:, 0] & column.varies
        deviation[~known] = 1
        by_class = _without(x, own, weights, means, deviations / unit)
        log = log_density(x, *_usable_normals(*by_class, centre, deviation))
        log -= math.log(unit)
        return np.where(known[:, None], log, 0), known

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row)
        value = row.cell(self._column, 0)
        if not known:
            return [Part(self._column, value)]
        return [Part(self._column, value, log, counts=self._own.by_class[0, 0])]

    def shape(self) -> Normal:
        own = self._own
        ((means,), (deviations,)), (low, high) = own.normals, own.limits[0].tolist()
        counts, weight = own.by_class[0, 0].copy(), float(own.varies[0])
        return Normal(self._column, means, deviations, low, high, counts, weight)

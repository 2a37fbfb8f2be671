"""Features that read each row as one vector, rounded to a grid so that its sums are exact."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, TypeAlias

import msgspec
import numpy as np

from naively.arrays import Floats, Offsets
from naively.schema import Rows
from naively.schema.labels import Labelled
from naively.tally.feature import EMPTY_CELL, Feature
from naively.tally.outer_products import OuterProducts

# Steps of the grid to one unit of scale, which is about a standard deviation.
STEPS = 2**10
SMALLEST_SCALE, LARGEST_SCALE = 1e-100, 1e100
_NAMED = 3

Centre: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e200, le=1e200)]
Scale: TypeAlias = Annotated[float, msgspec.Meta(ge=SMALLEST_SCALE, le=LARGEST_SCALE)]
# The position of another component, and the slope of the regression on it.
Surrogate: TypeAlias = tuple[
    Annotated[int, msgspec.Meta(ge=0)], Annotated[float, msgspec.Meta(ge=-1, le=1)]
]


class Points(NamedTuple):
    """Some rows' vectors on a grid."""

    values: Floats  # (rows, width), whole numbers
    # The share of each row's components that were not gaps. A row with none has no vector.
    filled: Floats


class Grid(msgspec.Struct, frozen=True, dict=True, cache_hash=True):
    """How vectors become whole numbers: each component is clipped, standardised and rounded.

    A gap is filled from the first of its surrogates that has a value, or else is at the centre.
    """

    centres: tuple[Centre, ...]
    scales: tuple[Scale, ...]
    # Components are clipped to this many scales from their centres.
    reach: Annotated[int, msgspec.Meta(ge=1, le=64)]
    # Equally many for each component, or none at all.
    surrogates: tuple[tuple[Surrogate, ...], ...] = ()

    def __post_init__(self) -> None:
        width = len(self.centres)
        if not 0 < width == len(self.scales) == (len(self.surrogates) or width):
            raise ValueError("the parts of a grid differ in length")
        counts = set(map(len, self.surrogates))
        if len(counts) > 1 or any(at >= width for each in self.surrogates for at, _ in each):
            raise ValueError("the surrogates do not fit their grid")

    @cached_property
    def bounds(self) -> tuple[Floats, Floats, Floats]:
        """Each component's lowest value, highest value and step."""
        centres, scales = np.array(self.centres), np.array(self.scales)
        return centres - self.reach * scales, centres + self.reach * scales, scales / STEPS

    @property
    def middle(self) -> int:
        """How many steps there are from the lowest value to the centre."""
        return self.reach * STEPS

    def points(self, vectors: Floats) -> Points:
        """The points of vectors given as (rows, width), with NaN for a gap."""
        low, high, step = self.bounds
        values = vectors.clip(low, high)
        values -= low
        values /= step
        values += 0.5
        np.floor(values, out=values)
        values -= self.middle
        if not (gaps := np.isnan(values)).any():
            return Points(values, np.ones(len(values)))
        rows, places = np.nonzero(gaps)
        guesses = np.zeros(len(rows))
        for others, slopes in reversed(self._surrogates_by_rank):
            guess = np.floor(slopes[places] * values[rows, others[places]] + 0.5)
            guesses = np.where(np.isnan(guess), guesses, guess)
        values[rows, places] = guesses
        return Points(values, 1 - np.bincount(rows, minlength=len(values)) / len(low))

    @cached_property
    def _surrogates_by_rank(self) -> list[tuple[Offsets, Floats]]:
        ranks = (np.array(rank).T for rank in zip(*self.surrogates, strict=True))
        return [(others.astype(np.int64), slopes) for others, slopes in ranks]


class VectorFeature(Feature[OuterProducts]):
    """A feature whose tally is the sums and outer products of the rows' vectors."""

    __slots__ = ()
    tally_type: ClassVar = OuterProducts

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def points(self, rows: Rows, threads: int) -> Points: ...

    def layout(self) -> Grid | None:
        """The grid, if its components are the feature's columns, which an export can read."""
        return None

    def count(self, tally: OuterProducts, data: Labelled, threads: int) -> None:
        values, filled = self.points(data.rows, threads)
        rows = slice(None) if filled.all() else filled > 0
        weights = None if data.weights is None else data.weights[rows]
        tally.count(values[rows], data.labels[rows], weights)


class NumberColumns(VectorFeature, msgspec.Struct, frozen=True, tag="number_columns"):
    """Several columns of numbers, read together."""

    names: tuple[str, ...]
    grid: Grid
    kinds: ClassVar = ("number",)

    def __post_init__(self) -> None:
        if not 1 < len(set(self.names)) == len(self.names) == len(self.grid.centres):
            raise ValueError("the number columns do not fit their grid")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def name(self) -> str:
        return together(self.names)

    def cell(self, rows: Rows, row: int) -> str:
        cells = [rows.cell(name, row) or EMPTY_CELL for name in self.names[:_NAMED]]
        return ", ".join(cells + ["…"] * (self.width > _NAMED))

    def vectors(self, rows: Rows) -> Floats:
        return np.array([rows.numbers(name) for name in self.names]).T

    def points(self, rows: Rows, threads: int) -> Points:
        return self.grid.points(self.vectors(rows))

    def layout(self) -> Grid:
        return self.grid


class VectorColumn(VectorFeature, msgspec.Struct, frozen=True, tag="vector"):
    """A column whose cells are vectors."""

    column: str
    grid: Grid
    kinds: ClassVar = ("vector",)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return len(self.grid.centres)

    def points(self, rows: Rows, threads: int) -> Points:
        return self.grid.points(rows.vectors(self.column))


def together(columns: tuple[str, ...]) -> str:
    """What to call columns that are read as one vector."""
    more = f" and {len(columns) - _NAMED:,} more" if len(columns) > _NAMED else ""
    return f"{', '.join(columns[:_NAMED])}{more} together"

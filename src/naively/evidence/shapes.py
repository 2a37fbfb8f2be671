"""Evidence laid out as data, for code that shows or exports it without knowing its family."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from naively.arrays import Floats, Ids, Mask, Offsets, Sparse
from naively.evidence.covariances import Covariances
from naively.schema import Rows
from naively.tally.bags import BagReader, WordReader
from naively.tally.vectors import Grid

EMPTY_SLOT, NO_SLOT = -1, -2

Calendar: TypeAlias = Literal["weekday", "hour", "month"]
_LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass(frozen=True, slots=True)
class Axis:
    """How the cells of a column are sorted into numbered slots. An empty cell is in slot -1.

    - With `values`, slot i is the canonical text `values[i]`, and other texts are in no slot.
    - With `points`, slot i is exactly the number `points[i]`, and other numbers are in no slot.
    - With `edges`, slot i holds the numbers with edges[i - 1] <= x < edges[i].
    - With none of them, every cell that is not empty is in slot 0.

    A binary column is the numbers 0 and 1. A date is its seconds since 1970 in UTC, or with
    `calendar` its weekday (Monday is 0), hour or month (January is 1).
    """

    column: str
    values: list[str] | None = None
    points: Floats | None = None
    edges: Floats | None = None
    calendar: Calendar | None = None

    def slots_of(self, cells: list[str] | Floats) -> Offsets:
        """The slots of canonical texts or of numbers, unless the axis goes by the calendar."""
        if isinstance(cells, list):
            if self.values is None:
                return np.array([0 if cell else EMPTY_SLOT for cell in cells], np.int64)
            slots = {value: slot for slot, value in enumerate(self.values)} | {"": EMPTY_SLOT}
            return np.array([slots.get(cell, NO_SLOT) for cell in cells], np.int64)
        if self.points is not None:
            found = np.searchsorted(self.points[:-1], cells)
            found[self.points[found] != cells] = NO_SLOT
        else:
            found = np.searchsorted(() if self.edges is None else self.edges, cells, "right")
        return np.where(np.isnan(cells), EMPTY_SLOT, found)


@dataclass(frozen=True, slots=True)
class Lookup:
    """Evidence for combinations of slots. A combination that is not listed is no evidence."""

    axes: tuple[Axis, ...]
    slots: Ids  # (combinations, axes)
    log: Floats  # (combinations, classes), weighted
    counts: Floats  # (combinations, classes)
    weight: float = 1
    qualifier: str = ""

    def times(self, weight: float) -> Lookup:
        return replace(self, log=weight * self.log, weight=weight * self.weight)

    def log_at(self, cells: list[str] | Floats) -> Floats:
        """The evidence of values of its one column, as (cells, classes)."""
        lines = {slot: line for line, slot in enumerate(self.slots[:, 0].tolist())}
        found = np.array([lines.get(s, -1) for s in self.axes[0].slots_of(cells).tolist()], int)
        return np.where(found[:, None] < 0, 0, self.log[found])


@dataclass(frozen=True, slots=True)
class Normal:
    """weight × log N(x; mean, deviation) for each class, after x is clipped to [low, high].

    An empty cell is no evidence, and at weight 0 no cell is.
    """

    column: str
    means: Floats
    deviations: Floats
    low: float
    high: float
    counts: Floats
    weight: float = 1

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (Axis(self.column),)

    def times(self, weight: float) -> Normal:
        return replace(self, weight=weight * self.weight)

    def log_at(self, cells: list[str] | Floats) -> Floats:
        """The evidence of numbers, as (cells, classes)."""
        x = np.clip(cells, self.low, self.high)[:, None]
        return np.where(np.isnan(x), 0, self.weight * log_density(x, self.means, self.deviations))


@dataclass(frozen=True, slots=True)
class Multivariate:
    """weight × share × (constant + `log_kernel`(scale × distance)) for each class, less its mean.

    `grid` turns a row's cells into a point, and gives the share of them that are filled.
    `covariances` gives the point's distance from each class.
    """

    columns: tuple[str, ...]
    grid: Grid
    centres: Floats  # (classes, columns): the classes' mean points
    covariances: Covariances
    scales: Floats
    constants: Floats
    freedom: float
    counts: Floats
    weight: float = 1

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(map(Axis, self.columns))

    @property
    def size(self) -> int:
        """About how many numbers an export of it holds."""
        ranks = sum(axes.shape[1] for axes in self.covariances.axes.values())
        return len(self.columns) * (len(self.columns) + len(self.counts) + ranks)

    def times(self, weight: float) -> Multivariate:
        return replace(self, weight=weight * self.weight)

    def log_alone(self, column: str, cells: Floats) -> Floats:
        """The evidence of rows that have only this column, as (cells, classes)."""
        vectors = np.full((len(cells), len(self.columns)), np.nan)
        vectors[:, self.columns.index(column)] = cells
        points, shares = self.grid.points(vectors)
        log: Floats = shares[:, None] * self.log_at_points(points)
        return log

    def log_at_points(self, points: Floats) -> Floats:
        """The evidence of points with no gaps, as (points, classes)."""
        log = self.constants + self._kernel(self.covariances.distances(points).T)
        centred: Floats = self.weight * (log - log.mean(axis=1, keepdims=True))
        return centred

    def by_column(self, cells: Floats) -> Iterator[tuple[str, Floats]]:
        """Each column's part of the evidence of cells, which are (rows, columns).

        A distance vᵀPv is the sum of the terms v_j (Pv)_j, and the kernel is split in proportion.
        The filled cells get equal parts of the rest: the constant, and the terms of the gaps.
        """
        (points, shares), filled = self.grid.points(cells), ~np.isnan(cells)
        covariances, whitened = self.covariances, points @ self.covariances.whitening
        distances = covariances.distances(points).T.clip(1e-300)
        rates = self._kernel(distances) / distances

        def part(place: int, rows: Mask | slice) -> Floats:
            precisions = covariances.precision_rows(place)
            pulls = whitened[rows] @ precisions.T - (covariances.means * precisions).sum(axis=1)
            terms: Floats = rates[rows] * (points[rows, place, None] - self.centres[:, place])
            terms *= pulls
            return terms

        rest = np.tile(self.constants, (len(points), 1))
        for place in np.flatnonzero(~filled.all(axis=0)).tolist():
            rest[~filled[:, place]] += part(place, ~filled[:, place])
        rest /= filled.sum(axis=1, keepdims=True).clip(1)
        for place, column in enumerate(self.columns):
            log = part(place, slice(None)) + rest
            log -= log.mean(axis=1, keepdims=True)
            yield column, self.weight * (shares * filled[:, place])[:, None] * log

    def _kernel(self, distances: Floats) -> Floats:
        return log_kernel(self.scales * distances, self.freedom, len(self.columns))


@dataclass(frozen=True, slots=True)
class Lexicon:
    """Evidence for terms, which are too many to lay out and so are looked up by id."""

    column: str
    size: int
    # The weight of every term id, over all classes. It is 0 for an id not in use.
    frequencies: Callable[[], Floats]
    reader: WordReader | BagReader
    counts: Callable[[Ids], Floats]  # (terms, classes)
    nonzeros: Callable[[Ids], Sparse]  # the same counts, for when classes are many
    log: Callable[[Ids], Floats]  # (terms, classes), for one occurrence, weighted
    # Given rows and threads: their terms, with what each term's `log` is multiplied by.
    matrix: Callable[[Rows, int], Sparse]


Shape: TypeAlias = Lookup | Normal | Multivariate


def has_evidence(shape: Shape) -> bool:
    """Whether any row can get evidence from it."""
    return bool(shape.weight and shape.counts.any())


def log_density(x: Floats, means: Floats, deviations: Floats) -> Floats:
    """log N(x; μ, σ) = -z²/2 - log σ - log √(2π), over arrays that broadcast."""
    # Halving first keeps the difference of two huge numbers finite.
    log: Floats = x / 2 - means / 2
    log /= deviations
    log *= log
    log *= -2
    log -= np.log(deviations) + _LOG_ROOT_TAU
    return log


def log_kernel(distances: Floats, freedom: float, width: int) -> Floats:
    """-(ν + d)/2 × log(1 + distance/ν): how Student's t falls with the Mahalanobis distance."""
    log: Floats = -(freedom + width) / 2 * np.log1p(distances.clip(0) / freedom)
    return log

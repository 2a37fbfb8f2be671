"""Evidence laid out as data, for code that shows or exports it without knowing its family."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from naively.base.types import Array, Floats, Ids, Mask, Offsets, Record, Sparse, combined, sums_by
from naively.model.covariances import Covariances
from naively.schema import Rows

if TYPE_CHECKING:
    from naively.model.term_sums import Vocabulary
    from naively.model.trees import Forest
    from naively.model.vectors import Grid
    from naively.model.words import Bag, Words

EMPTY_SLOT, NO_SLOT = -1, -2

Calendar: TypeAlias = Literal["weekday", "hour", "month"]
_LOG_ROOT_TAU = math.log(math.tau) / 2


class Axis(Record):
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


class Lookup(Record):
    """Evidence for combinations of slots. A combination that is not listed is no evidence."""

    axes: tuple[Axis, ...]
    slots: Ids  # (combinations, axes)
    log: Floats  # (combinations, classes), weighted
    counts: Floats  # (combinations, classes)
    weight: float = 1
    qualifier: str = ""

    def log_at(self, cells: list[str] | Floats) -> Floats:
        """The evidence of values of its one column, as (cells, classes)."""
        lines = {slot: line for line, slot in enumerate(self.slots[:, 0].tolist())}
        found = np.array([lines.get(s, -1) for s in self.axes[0].slots_of(cells).tolist()], int)
        log: Floats = np.pad(self.log, [(0, 1), (0, 0)])[found]
        return log

    def shapley_values(self) -> Floats:
        """Each axis's part of each line, as (axes, lines, classes). The parts sum to `log`.

        The value of a set of axes is the evidence that the table would give if only they were
        known: the mean of its factors over the training rows that agree on those axes. So an axis
        that makes no difference gets nothing, and two that matter only together get half each.
        """
        count, rows, weight = len(self.axes), self.counts.sum(axis=1), self.weight or 1
        factors = np.exp(self.log.T / weight) * rows
        values = np.zeros((count, *self.log.shape))
        for size in range(1, count):
            for known in itertools.combinations(range(count), size):
                groups, _ = combined([self.slots[:, axis] - EMPTY_SLOT for axis in known])
                sums = np.array([sums_by(groups, each) for each in factors])
                value = weight * np.log(sums / sums_by(groups, rows)).T[groups]
                # Shapley's formula by coalition: it adds to its members, and takes from the others.
                gained = value / (size * math.comb(count, size))
                lost = value / ((count - size) * math.comb(count, size))
                for axis in range(count):
                    values[axis] += gained if axis in known else -lost
        values += self.log / count
        return values

    def by_axis(self) -> list[Lookup]:
        """For each axis, a table of the mean Shapley value of the training rows in each slot."""
        rows, tables = self.counts.sum(axis=1), []
        for axis, slots, values in zip(self.axes, self.slots.T, self.shapley_values(), strict=True):
            used, groups = np.unique(slots, return_inverse=True)
            counts = np.column_stack([sums_by(groups, each) for each in self.counts.T])
            sums = np.column_stack([sums_by(groups, each * rows) for each in values.T])
            log = sums / counts.sum(axis=1, keepdims=True)
            tables.append(Lookup((axis,), used[:, None], log, counts, self.weight))
        return tables


class Normal(Record):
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

    def log_at(self, cells: list[str] | Floats) -> Floats:
        """The evidence of numbers, as (cells, classes)."""
        x = np.clip(cells, self.low, self.high)[:, None]
        return np.where(np.isnan(x), 0, self.weight * log_density(x, self.means, self.deviations))


class Multivariate(Record):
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

    def log_alone(self, column: str, cells: Floats) -> Floats:
        """The evidence of rows that have only this column, as (cells, classes)."""
        vectors = np.full((len(cells), len(self.columns)), np.nan)
        vectors[:, self.columns.index(column)] = cells
        points, shares = self.grid.points(vectors)
        return shares[:, None] * self.log_at_points(points)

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


class Votes(Record):
    """weight × the log lift of the mean vote of the nodes where a row ends, one in each tree.

    A node's vote is (counts + smoothing × prior) / (Σ counts + smoothing). A row with no known
    cell has no evidence.
    """

    forest: Forest
    axes: tuple[Axis, ...]
    counts: Floats  # (nodes, classes): the rows that reach each node
    prior: Floats
    smoothing: float
    weight: float = 1

    @property
    def size(self) -> int:
        """About its size in an export, in doubles. It is mostly short integers."""
        return (self.counts.size + len(self.forest.ranks)) // 8 + len(self.counts)

    @property
    def short_counts(self) -> Array:
        """The counts as integers if they are such, which an export writes in less room."""
        is_whole = self.counts.max() < 2**31 and not (self.counts % 1).any()
        return self.counts.astype(np.int64) if is_whole else self.counts


class Lexicon(Record):
    """Evidence for terms, which are too many to lay out and so are looked up by id."""

    vocabulary: Vocabulary
    log: Callable[[Ids], Floats]  # (terms, classes), for one occurrence, weighted
    # Given rows: their terms, with what each term's `log` is multiplied by.
    matrix: Callable[[Rows], Sparse]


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


class TermTable(Record):
    """baseline + Σ repeats × (unlisted + log[rows[term]]), over the terms of a row that it has.

    With `feature.presence`, a term's repeats are 1. With `damped`, the sum is divided by
    √(Σ repeats). A row has evidence if it has any of the terms, and an empty text gets no baseline.
    The result is the family's score plus a constant for each row, which normalising removes.
    """

    feature: Words | Bag
    # For a bag, the names of its columns, or x0, x1 and so on for a matrix.
    terms: list[str]
    # Rare terms mostly have the same counts, and so share a row.
    rows: Ids
    log: Sparse  # (rows, classes), which may hold minus infinity
    unlisted: Floats
    baseline: Floats
    damped: bool = False

    @classmethod
    def of(cls, feature: Words | Bag, terms: list[str], log: Sparse, unlisted: Floats) -> TermTable:
        """The table for a `log` with one row for each term."""
        # Arrow numbers the distinct rows, each taken as the bytes of its entries.
        entries = np.column_stack([log.indices, log.values])
        buffers = [None, pa.py_buffer(16 * log.offsets), pa.py_buffer(entries.tobytes())]
        as_bytes = pa.Array.from_buffers(pa.large_binary(), len(log), buffers)
        rows = as_bytes.dictionary_encode().indices.to_numpy()
        firsts = np.unique(rows, return_index=True)[1]
        return cls(feature, terms, rows, log[firsts], unlisted, np.zeros(log.width))


Shape: TypeAlias = Lookup | Normal | Multivariate | Votes
Table: TypeAlias = Shape | TermTable


def has_evidence(table: Table) -> bool:
    """Whether any row can get evidence from it."""
    return isinstance(table, TermTable) or bool(table.weight and table.counts.any())


def times(table: Table, weight: float) -> Table:
    """The same evidence, multiplied by a weight."""
    if isinstance(table, TermTable):
        log = table.log.replace(values=weight * table.log.values)
        unlisted, baseline = weight * table.unlisted, weight * table.baseline
        return table.replace(log=log, unlisted=unlisted, baseline=baseline)
    if isinstance(table, Lookup):
        table = table.replace(log=weight * table.log)
    return table.replace(weight=weight * table.weight)

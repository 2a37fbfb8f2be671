"""Vectors: counted on a grid so that their sums are exact, and scored by a heavy-tailed normal.

docs/methods/multivariate.md has the equations.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, TypeAlias

import msgspec
import numpy as np

from naively.base.errors import NaivelyError, some
from naively.base.limits import MAX_VECTOR_WIDTH
from naively.base.options import Amount
from naively.base.types import Floats, Mask, Offsets, Record
from naively.model.covariances import Covariances, OuterProducts, Whitened
from naively.model.encoder import Encoder, EncoderId, load, recorded
from naively.model.evidence import Evidence, Family, LeftOut, Part
from naively.model.shapes import Multivariate, log_kernel
from naively.model.tally import EMPTY_CELL, ColumnFeature, Feature, Tally
from naively.schema import Labelled, Rows

# Steps of the grid to one unit of scale, which is about a standard deviation.
STEPS = 2**10
SMALLEST_SCALE, LARGEST_SCALE = 1e-100, 1e100
_NAMED = 3
# Student's t has this many degrees of freedom more than the vectors have components.
_EXTRA_FREEDOM = 10
_NUMBERS_AT_ONCE = 2**19

Centre: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e200, le=1e200)]
Positive: TypeAlias = Annotated[float, msgspec.Meta(ge=SMALLEST_SCALE, le=LARGEST_SCALE)]
Width: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_VECTOR_WIDTH)]
# The position of another component, and the slope of the regression on it.
Surrogate: TypeAlias = tuple[
    Annotated[int, msgspec.Meta(ge=0)], Annotated[float, msgspec.Meta(ge=-1, le=1)]
]


class Points(NamedTuple):
    """Some rows' vectors on a grid."""

    values: Floats  # (rows, width), whole numbers
    # The share of each row's components that were not gaps. A row with none has no vector.
    filled: Floats


class Grid(Record, dict=True, cache_hash=True):
    """How vectors become whole numbers: each component is clipped, standardised and rounded.

    A gap is filled from the first of its surrogates that has a value, or else is at the centre.
    """

    centres: tuple[Centre, ...]
    scales: tuple[Positive, ...]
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
    def points(self, rows: Rows) -> Points: ...

    def influence(self, values: Floats) -> Floats | None:
        """A factor for each point's weight, which is below 1 for an outlier. None if all are 1."""
        return None

    def count(self, tally: OuterProducts, data: Labelled) -> None:
        values, filled = self.points(data.rows)
        rows = slice(None) if filled.all() else filled > 0
        shares = self.influence(values)
        weights = data.weights if shares is None else data.weights_or_ones * shares
        weights = None if weights is None else weights[rows]
        # With guessed labels, all classes share one sum of outer products, however few they are.
        is_pooled = isinstance(self, Embedding) and self.guessed
        tally.count(values[rows], data.labels[rows], weights, pool=is_pooled)


class NumberColumns(VectorFeature, Record, tag="number_columns"):
    """Several columns of numbers, read together."""

    columns: tuple[str, ...] = msgspec.field(name="names")
    grid: Grid
    # The directions in which the tuning sample varied least, as rows of 16-bit integers, each in
    # inverse proportion to that spread; and the largest squared length that they gave its points.
    axes: bytes = b""
    radius: Amount = 0
    kinds: ClassVar = ("number",)

    def __post_init__(self) -> None:
        if not 1 < len(set(self.columns)) == self.width == len(self.grid.centres):
            raise ValueError("the number columns do not fit their grid")
        if len(self.axes) % (2 * self.width):
            raise ValueError("the axes do not fit the number columns")

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def name(self) -> str:
        return together(self.columns)

    def cell(self, rows: Rows, row: int) -> str:
        cells = [rows.cell(name, row) or EMPTY_CELL for name in self.columns[:_NAMED]]
        return ", ".join(cells + ["…"] * (self.width > _NAMED))

    def points(self, rows: Rows) -> Points:
        return self.grid.points(side_by_side(rows, self.columns))

    def lengths(self, values: Floats) -> Floats:
        axes = np.frombuffer(self.axes, "<i2").reshape(-1, self.width).astype(float)
        return np.asarray(np.square(values @ axes.T).sum(axis=1))

    def influence(self, values: Floats) -> Floats | None:
        # As in Huber's estimator, an outlier then sways a covariance no more than a point at the
        # radius does. Powers of two keep the sums exact.
        if not self.radius or (excess := self.lengths(values) / self.radius).max(initial=0) <= 1:
            return None
        return np.asarray(np.exp2(-np.ceil(np.log2(excess.clip(1, 2**16)))))


class VectorColumn(ColumnFeature[OuterProducts], VectorFeature, tag="vector"):
    """A column whose cells are vectors."""

    grid: Grid
    kinds: ClassVar = ("vector",)

    @property
    def width(self) -> int:
        return len(self.grid.centres)

    def points(self, rows: Rows) -> Points:
        return self.grid.points(rows.vectors(self.column))


def side_by_side(rows: Rows, columns: Iterable[str]) -> Floats:
    """The numbers of these columns, as (rows, columns)."""
    return np.array([rows.numbers(name) for name in columns]).T


def together(columns: tuple[str, ...]) -> str:
    """What to call columns that are read as one vector."""
    return f"{some(columns, _NAMED)} together"


class Embedding(ColumnFeature[OuterProducts], VectorFeature, dict=True, tag="embedding"):
    """The sentence vector of a text column. A blank text has none."""

    encoder: EncoderId
    width: Width = msgspec.field(name="dimensions")
    guessed: bool = False
    kinds: ClassVar = ("text",)
    threaded: ClassVar = True

    def cell(self, rows: Rows, row: int) -> str:
        return "(meaning)"

    def points(self, rows: Rows) -> Points:
        key = "points", self.column, self.encoder.sha256, self.encoder.usage
        return rows.cached(key, lambda: self._embedded(rows))

    @cached_property
    def _loaded(self) -> Encoder:
        return load(self.encoder, recorded(self.encoder))

    def _embedded(self, rows: Rows) -> Points:
        values = np.zeros((rows.size, self.width))
        if len(filled := np.flatnonzero(rows.has_text(self.column))):
            cells = rows.texts(self.column)
            texts = cells if isinstance(cells, list) else cells.to_pylist()
            vectors = self._loaded.embed([texts[r].strip() for r in filled])
            if vectors.shape[1] != self.width:
                cause = "The model is damaged: its vectors are not as long as its encoder's."
                raise NaivelyError(cause, "Restore it from a copy, or train again.")
            # A vector of length 1 has components of about 1 / √width.
            values[filled] = np.rint(vectors * (STEPS * self.width**0.5))
        return Points(values, values.any(axis=1).astype(float))


class MultivariateNormal(Family, Record, tag="multivariate_normal"):
    """`covariances.py` defines the settings. With no `pooling`, classes share one covariance."""

    feature: VectorFeature
    variance: Positive
    ridge: Positive
    pooling: Positive | None = None
    # The weight of one distinct row.
    unit: Positive = 1

    def __post_init__(self) -> None:
        if not isinstance(self.feature, VectorFeature):
            raise ValueError("a multivariate normal needs vectors")

    def estimate(self, tally: Tally) -> "MultivariateEvidence":
        return MultivariateEvidence(self, tally[self.feature])


class MultivariateEvidence(Evidence):
    """The log density less its mean over the classes, times the share of components filled."""

    def __init__(
        self, settings: MultivariateNormal, tally: OuterProducts, whitened: Whitened | None = None
    ) -> None:
        """Settings that differ only in their pooling can share `whitened`."""
        self.settings, self._feature, self._tally = settings, settings.feature, tally
        self._shared, self._freedom = whitened, self._feature.width + _EXTRA_FREEDOM
        if not tally.width:
            self._tally = OuterProducts(len(tally.weights))
            self._tally.sums = np.zeros((len(tally.weights), self._feature.width))
        elif tally.width != self._feature.width:
            raise ValueError("the vectors that were counted have another width")

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        return self._score(self._feature.points(rows), None)

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        points = self._feature.points(left_out.rows)
        shares = self._feature.influence(points.values)
        return self._score(points, left_out.own * (1 if shares is None else shares[:, None]))

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row)
        return [Part(self._feature.name, self._feature.cell(row, 0), log if known else None)]

    def by_column(self, rows: Rows) -> Iterator[tuple[str, Floats]] | None:
        shape = self.shape()
        return None if shape is None else shape.by_column(side_by_side(rows, shape.columns))

    def novelty(self, rows: Rows, own: Floats | None) -> Floats | None:
        if isinstance(self._feature, NumberColumns):
            # Number columns each say how new their own cells are.
            return None
        points, found = self._feature.points(rows), np.full(rows.size, np.nan)
        for chunk, distances, _, left in self._distances(points, own):
            found[chunk] = np.where(left > 0, distances, np.inf).min(axis=0)
        # A typical row's distance is about the width.
        found /= 4 * self._feature.width
        return found

    def shape(self) -> Multivariate | None:
        if not isinstance(feature := self._feature, NumberColumns):
            return None
        weights, means, covariances = self._tally.weights, self._tally.means(), self._covariances
        scales, constants = self._normalisers(weights, covariances.log_determinants)
        density = scales, constants, self._freedom
        return Multivariate(feature.columns, feature.grid, means, covariances, *density, weights)

    @cached_property
    def whitened(self) -> Whitened:
        return self._shared or Whitened(self._tally, self.settings.ridge * self.settings.variance)

    @cached_property
    def _covariances(self) -> Covariances:
        pooling = None if self._tally.is_pooled else self.settings.pooling
        return Covariances(self.whitened, pooling or np.inf)

    def _score(self, points: Points, own: Floats | None) -> tuple[Floats, Mask]:
        size = len(points.filled)
        log, known = np.zeros((len(self._tally.weights), size)), np.zeros(size, bool)
        for rows, distances, constants, _ in self._distances(points, own):
            density = constants + log_kernel(distances, self._freedom, self._feature.width)
            log[:, rows] = (density - density.mean(axis=0)) * points.filled[rows]
            known[rows] = True
        return log.T, known

    def _distances(
        self, points: Points, own: Floats | None
    ) -> Iterator[tuple[Offsets, Floats, Floats, Floats]]:
        """For some rows at a time: distances under Σ_c, -log det Σ_c / 2, and the class weights.

        They are (classes, rows). Rows that have no vector, or leave none counted, are skipped.
        """
        weights = self._tally.weights[:, None]
        some_left = weights.any() if own is None else (own < weights.T).any(axis=1)
        known = np.flatnonzero((points.filled > 0) & some_left)
        step = max(_NUMBERS_AT_ONCE // (len(weights) + self._feature.width), 1)
        for rows in (known[start : start + step] for start in range(0, len(known), step)):
            covariances, values = self._covariances, points.values[rows]
            if own is None:
                left, determinants = weights, covariances.log_determinants[:, None]
                distances = covariances.distances(values)
            else:
                taken = np.minimum(own[rows].T, weights)
                left = weights - taken
                distances, determinants = covariances.without(values, taken, weights[:, 0])
            scales, constants = self._normalisers(left, determinants)
            yield rows, scales * distances, constants, left

    def _normalisers(self, weights: Floats, determinants: Floats) -> tuple[Floats, Floats]:
        """What turns a distance under M_c into one under Σ_c, and -log det Σ_c / 2."""
        unit = self.settings.unit
        freedom = (weights - unit).clip(0)
        scales = freedom.sum(axis=0) + self.settings.ridge + freedom / self._covariances.pooling
        constants = (self._feature.width * np.log(scales) - determinants) / 2
        # The mean of n rows is itself uncertain, which makes a new row seem 1 + 1/n times as far.
        uncertainty = 1 + unit / np.maximum(weights, unit) * (weights > 0)
        return scales / uncertainty, constants

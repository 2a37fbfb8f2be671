"""Vectors: P(x | c) is a multivariate normal density, given heavy tails as Student's t.

docs/methods/multivariate.md has the equations.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from naively.arrays import Floats, Mask, Offsets
from naively.evidence.covariances import Covariances, Whitened
from naively.evidence.protocol import Evidence, Family, LeftOut, Part
from naively.evidence.shapes import Multivariate, log_kernel
from naively.schema import Rows
from naively.tally.outer_products import OuterProducts
from naively.tally.tally import Tally
from naively.tally.vectors import Points, VectorFeature

# Student's t has this many degrees of freedom more than the vectors have components.
_EXTRA_FREEDOM = 10
_NUMBERS_AT_ONCE = 2**19

Positive: TypeAlias = Annotated[float, msgspec.Meta(ge=1e-100, le=1e100)]


class MultivariateNormal(Family, msgspec.Struct, frozen=True, tag="multivariate_normal"):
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

    def estimate(self, tally: Tally) -> MultivariateEvidence:
        return MultivariateEvidence(self, tally[self.feature])


class MultivariateEvidence(Evidence):
    """The log density less its mean over the classes, times the share of components filled."""

    def __init__(
        self, settings: MultivariateNormal, tally: OuterProducts, whitened: Whitened | None = None
    ) -> None:
        """Settings that differ only in their pooling can share `whitened`."""
        self._settings, self._tally, self._whitened = settings, tally, whitened
        self._feature = settings.feature
        if tally.width not in (0, self._feature.width):
            raise ValueError("the vectors that were counted have another width")
        self._freedom = self._feature.width + _EXTRA_FREEDOM

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        return self._score(self._feature.points(rows, threads), None)

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        return self._score(self._feature.points(left_out.rows, threads), left_out.own)

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row, 1)
        return [Part(self._feature.name, self._feature.cell(row, 0), log if known else None)]

    def by_column(self, rows: Rows, threads: int) -> Iterator[tuple[str, Floats]] | None:
        if (shape := self.shape()) is None:
            return None
        return shape.by_column(np.array([*map(rows.numbers, shape.columns)]).T)

    def novelty(self, rows: Rows, own: Floats | None, threads: int) -> Floats | None:
        if self._feature.layout():
            # Number columns each say how new their own cells are.
            return None
        points, found = self._feature.points(rows, threads), np.full(rows.size, np.nan)
        for chunk, distances, _, left in self._distances(points, own):
            found[chunk] = np.where(left > 0, distances, np.inf).min(axis=0)
        # A typical row's distance is about the width.
        found /= 4 * self._feature.width
        return found

    def shape(self) -> Multivariate | None:
        if (grid := self._feature.layout()) is None:
            return None
        weights, columns = self._tally.weights, self._feature.columns
        covariances = self._covariances
        scales, constants = self._normalisers(
            weights[:, None], covariances.log_determinants[:, None]
        )
        centres = self._counted.means()
        return Multivariate(
            columns,
            grid,
            centres,
            covariances,
            scales[:, 0],
            constants[:, 0],
            self._freedom,
            weights,
        )

    @cached_property
    def _counted(self) -> OuterProducts:
        """The tally, with its width even if it is empty."""
        if self._tally.width:
            return self._tally
        empty = OuterProducts(len(self._tally.weights))
        empty.sums = np.zeros((len(empty.weights), self._feature.width))
        return empty

    @cached_property
    def _covariances(self) -> Covariances:
        settings = self._settings
        whitened = self._whitened or Whitened(self._counted, settings.ridge * settings.variance)
        pooling = None if self._tally.is_pooled else settings.pooling
        return Covariances.of(whitened, pooling or np.inf)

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
        unit = self._settings.unit
        freedom = (weights - unit).clip(0)
        scales = freedom.sum(axis=0) + self._settings.ridge + freedom / self._covariances.pooling
        constants = (self._feature.width * np.log(scales) - determinants) / 2
        # The mean of n rows is itself uncertain, which makes a new row seem 1 + 1/n times as far.
        uncertainty = 1 + unit / np.maximum(weights, unit) * (weights > 0)
        return scales / uncertainty, constants

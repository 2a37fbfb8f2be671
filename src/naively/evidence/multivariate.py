"""Vectors: P(x | c) is a multivariate normal density, given heavy tails as Student's t.

docs/method-vectors.md has the equations.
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

    def whitened(self, tally: OuterProducts) -> Whitened:
        return Whitened(tally, self.ridge * self.variance)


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
        whitened = self._whitened or self._settings.whitened(self._counted)
        pooling = None if self._tally.is_pooled else self._settings.pooling
        return Covariances.of(whitened, pooling or np.inf)

    def _score(self, points: Points, own: Floats | None) -> tuple[Floats, Mask]:
        weights = self._tally.weights[:, None]
        known = points.filled > 0
        known &= weights.any() if own is None else (own < weights.T).any(axis=1)
        log = np.zeros((len(weights), len(known)))
        for rows in self._chunks(known):
            covariances, left = self._covariances, weights
            if own is None:
                distances = covariances.distances(points.values[rows])
                determinants = covariances.log_determinants[:, None]
            else:
                taken = np.minimum(own[rows].T, weights)
                distances, determinants = covariances.without(
                    points.values[rows], taken, weights[:, 0]
                )
                left = weights - taken
            scales, constants = self._normalisers(left, determinants)
            density = constants + log_kernel(scales * distances, self._freedom, self._feature.width)
            log[:, rows] = (density - density.mean(axis=0)) * points.filled[rows]
        return log.T, known

    def _normalisers(self, weights: Floats, determinants: Floats) -> tuple[Floats, Floats]:
        """What turns a distance under M_c into one under Σ_c, and -log det Σ_c / 2."""
        unit = self._settings.unit
        freedom = (weights - unit).clip(0)
        scales = freedom.sum(axis=0) + self._settings.ridge + freedom / self._covariances.pooling
        constants = (self._feature.width * np.log(scales) - determinants) / 2
        # The mean of n rows is itself uncertain, which makes a new row seem 1 + 1/n times as far.
        uncertainty = 1 + unit / np.maximum(weights, unit) * (weights > 0)
        return scales / uncertainty, constants

    def _chunks(self, known: Mask) -> Iterator[Offsets]:
        rows = np.flatnonzero(known)
        step = max(_NUMBERS_AT_ONCE // (len(self._tally.weights) + self._feature.width), 1)
        return (rows[start : start + step] for start in range(0, len(rows), step))

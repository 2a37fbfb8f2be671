"""Class covariances shrunk towards the pooled one, and the Mahalanobis distances under them.

With scatter matrices S_c, their sum S, and the degrees of freedom n_c and their sum n:

    B   = S + ridge × variance × I
    Σ_c = (S_c + pooling × B) / (n_c + pooling × (n + ridge))

In coordinates where B is the identity, Σ_c is a multiple of M_c = I + S_c / pooling. Taking a row
away changes each M_c by rank one, so the Sherman-Morrison formula gives leave-one-out exactly.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from naively.arrays import Floats, Offsets
from naively.tally.outer_products import OuterProducts

# Below this share of the largest, a pivot is rounding error.
_RANK_TOLERANCE = 1e-10
_SMALLEST_RATIO = 1e-12


class Whitened:
    """A tally's means and scatter matrices, in coordinates where B is the identity."""

    def __init__(
        self, tally: OuterProducts, diagonal: float, pooled: tuple[Floats, Floats] | None = None
    ) -> None:
        """`pooled` is the eigendecomposition of the pooled scatter, if that is at hand."""
        self._tally = tally
        values, vectors = pooled or np.linalg.eigh(tally.pooled_scatter())
        self.whitening: Floats = vectors / np.sqrt(values.clip(0) + diagonal)
        self.means: Floats = tally.means() @ self.whitening

    @cached_property
    def principal_axes(self) -> dict[int, tuple[Floats, Floats]]:
        """For each class, the eigenvalues of its scatter, and F with orthogonal columns: S_c = FFᵀ.

        A class of n rows has under n of them, so a small class is cheap however wide the vectors.
        """
        found = {}
        for number in range(len(self.means)):
            if (scatter := self._tally.scatter(number)) is not None:
                mean = self._tally.sums[number] / self._tally.weights[number]
                squares = (scatter.diagonal() + self._tally.sums[number] * mean).max()
                root = _pivoted_cholesky(scatter, _RANK_TOLERANCE * squares) @ self.whitening
                values, rotation = np.linalg.eigh(root @ root.T)
                found[number] = values.clip(0), root.T @ rotation
        return found


def _pivoted_cholesky(matrix: Floats, tolerance: float) -> Floats:
    """R with RᵀR = matrix, and as many rows as the matrix has rank."""
    left, root = matrix.diagonal().copy(), np.empty_like(matrix)
    for rank in range(len(matrix)):
        if (pivot := left[at := left.argmax()]) <= tolerance:
            return root[:rank]
        # No entry exceeds the pivot, unless rounding has made the matrix indefinite.
        column = (matrix[at] - root[:rank, at] @ root[:rank]).clip(-pivot, pivot)
        root[rank] = column / np.sqrt(pivot)
        left -= np.square(root[rank])
    return root


@dataclass(frozen=True, slots=True)
class Covariances:
    """Each class's mean and M_c, whitened: M_c⁻¹ = I - AAᵀ, where A is its `axes`."""

    whitening: Floats  # (width, width), which multiplies a row of points from the right
    means: Floats  # (classes, width)
    axes: dict[int, Floats]  # (width, rank), for the classes that have any
    log_determinants: Floats
    # Infinite when all classes share the pooled covariance.
    pooling: float

    @staticmethod
    def of(whitened: Whitened, pooling: float) -> Covariances:
        axes, logs = {}, np.zeros(len(whitened.means))
        own = whitened.principal_axes if pooling < np.inf else {}
        for number, (values, root) in own.items():
            if len(values):
                axes[number] = root / np.sqrt(values + pooling)
                logs[number] = np.log1p(values / pooling).sum()
        return Covariances(whitened.whitening, whitened.means, axes, logs, pooling)

    def distances(self, points: Floats) -> Floats:
        """(x - mean)ᵀ M_c⁻¹ (x - mean), as (classes, rows)."""
        none = np.empty((0, len(points)), np.int64)
        distances: Floats = self._gram(points @ self.whitening, self.means, none)[0, 0]
        return distances

    def without(self, points: Floats, own: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The distances, and log det M_c, if each point had been counted `own` times less.

        `own` and the results are (classes, rows), and `weights` are the classes' in the tally.
        """
        x, sizes = points @ self.whitening, np.count_nonzero(own, axis=0)
        distances, logs = np.empty((2, *own.shape))
        # Nearly every row is in one class, but a row's copies may be in others.
        for size in set(sizes.tolist()):
            rows = np.flatnonzero(sizes == size)
            classes = np.nonzero(own[:, rows].T)[1].reshape(len(rows), size).T
            distances[:, rows], logs[:, rows] = self._downdated(
                x[rows], classes, own[classes, rows], weights[classes]
            )
        return distances, logs

    def precision_rows(self, component: int) -> Floats:
        """One row of each class's M_c⁻¹ in the points' own coordinates, whitened on the right."""
        direction = self.whitening[component]
        rows = np.tile(direction, (len(self.means), 1))
        for number, axes in self.axes.items():
            rows[number] -= axes @ (direction @ axes)
        return rows

    def _downdated(
        self, x: Floats, classes: Offsets, own: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """`without`, where each row leaves the same number of `classes`: (leaving, rows)."""
        # A class that is left with no vectors lies at the origin, which is scored as a last class.
        means, rows = np.pad(self.means, [(0, 1), (0, 0)]), np.arange(len(x))
        gram = self._gram(x, means, classes)
        logs = np.repeat(np.append(self.log_determinants, 0)[:, None], len(x), axis=1)
        emptied = own >= weights
        # Without the point, u = x - mean grows by this factor, and S_c loses own × growth × uuᵀ.
        growth = weights / np.where(emptied, np.inf, weights - own)
        for leaving, loss in zip(classes, own * growth, strict=True):
            losses = np.tile(loss, (len(means), 1))
            losses[leaving, rows] *= 1 + 1 / self.pooling
            ratio = np.maximum(1 - losses * gram[0, 0], _SMALLEST_RATIO)
            logs += np.log(ratio)
            gram = gram[1:, 1:] + gram[1:, :1] * gram[:1, 1:] * (losses / ratio)
        distances = gram[0, 0]
        grown = distances[classes, rows] * np.square(growth)
        distances[classes, rows] = np.where(emptied, distances[-1], grown)
        return distances[:-1], logs[:-1]

    def _gram(self, x: Floats, means: Floats, classes: Offsets) -> Floats:
        """Inner products under each M_c⁻¹, as (vectors, vectors, classes, rows).

        A row's vectors are x less the mean of each of its `classes`, and then x less that of c.
        """
        u = np.concatenate([x - means[classes], x[None]])
        gram = np.repeat(np.einsum("ard,brd->abr", u, u)[:, :, None], len(means), axis=2)
        along_means = means @ u.transpose(0, 2, 1)
        gram[-1] -= along_means
        gram[:, -1] -= along_means
        gram[-1, -1] += np.einsum("cd,cd->c", means, means)[:, None]
        for number, axes in self.axes.items():
            along_axes = u @ axes
            along_axes[-1] -= means[number] @ axes
            gram[:, :, number] -= np.einsum("ark,brk->abr", along_axes, along_axes)
        return gram

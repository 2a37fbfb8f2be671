"""Each class's sums of vectors and outer products, and the shrunk covariances that they give.

With scatter matrices S_c, their sum S, and the degrees of freedom n_c and their sum n:

    B   = S + ridge × variance × I
    Σ_c = (S_c + pooling × B) / (n_c + pooling × (n + ridge))

In coordinates where B is the identity, Σ_c is a multiple of M_c = I + S_c / pooling. Taking a row
away changes each M_c by rank one, so the Sherman-Morrison formula gives leave-one-out exactly.
"""

from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from naively.base.types import Array, Arrays, Floats, Ids, Mask, Offsets
from naively.model.counts import Addable, stored

# Past this many numbers (64 to 128 MB), all classes share one sum of outer products.
MAX_PRODUCTS = 2**24
_POOLED = -1
# An encoder may round a vector differently on another processor, so forgetting may take a class's
# scatter below zero by this share of its sum of squares.
_ROUNDING = 1e-3
# Rounding may move a weight by this share of it.
_RESIDUE = 2**-48
_LARGEST = 1e100

# Below this share of the largest, a pivot is rounding error.
_RANK_TOLERANCE = 1e-10
_SMALLEST_RATIO = 1e-12


class OuterProducts(Addable):
    """Σw, Σwx and Σwxxᵀ by class, for vectors x of small whole numbers.

    With whole weights the sums are exact up to 2⁵³, so they do not depend on the order of the rows.
    Matrices are symmetric, and are held as their upper triangles.
    """

    def __init__(self, classes: int) -> None:
        self.weights: Floats = np.zeros(classes)
        # The width is 0 until a vector is counted.
        self.sums: Floats = np.zeros((classes, 0))
        # For each class that has vectors, or for _POOLED alone. The arrays are never written to.
        self._products: dict[int, Array] = {}

    @property
    def width(self) -> int:
        return int(self.sums.shape[1])

    @property
    def is_pooled(self) -> bool:
        """Whether the classes' own outer products were given up, to bound memory."""
        return _POOLED in self._products

    def count(
        self, vectors: Floats, labels: Ids, weights: Floats | None, *, pool: bool = False
    ) -> None:
        """Add vectors, given as (rows, width). With `pool`, classes share their products."""
        if not len(vectors):
            return
        self.weights += np.bincount(labels, weights, len(self.weights))
        self._make_room(vectors.shape[1], pool=pool)
        order = np.argsort(labels, kind="stable")
        weighted = vectors if weights is None else vectors * weights[:, None]
        pooled, upper = self.is_pooled, _upper(self.width)
        for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            number, own = int(labels[rows[0]]), weighted[rows]
            self.sums[number] += np.ones(len(rows)) @ own
            if not pooled:
                self._add(number, (own.T @ (own if weights is None else vectors[rows]))[upper])
        if pooled:
            self._add(_POOLED, (weighted.T @ vectors)[upper])

    def totals(self) -> Floats:
        return self.weights

    def means(self) -> Floats:
        """Each class's mean, as (classes, width). It is the origin for a class with no vectors."""
        return self.sums / np.where(self.weights > 0, self.weights, np.inf)[:, None]

    def scatter(self, number: int) -> Floats | None:
        """Σ w (x - mean)(x - mean)ᵀ over one class. None if it is empty, or was not kept."""
        if (products := self._products.get(number)) is None:
            return None
        sums = self.sums[number]
        scatter: Floats = self._unpacked(products) - np.outer(sums, sums / self.weights[number])
        return scatter

    def pooled_scatter(self) -> Floats:
        """The sum of the classes' scatter matrices."""
        return self._unpacked(self._total()) - self.sums.T @ self.means()

    def add(self, other: "OuterProducts", sign: float = 1.0) -> None:
        if other.width:
            self.weights += sign * other.weights
            self._make_room(other.width, pool=other.is_pooled)
            self.sums += sign * other.sums
            for number, products in other._products.items():
                self._add(_POOLED if self.is_pooled else number, sign * products)

    def shortfall(self, other: "OuterProducts") -> tuple[str, int] | None:
        """The first class that `subtract` would leave with sums that no vectors could give."""
        left = self.weights - other.weights
        short = left < -_RESIDUE * self.weights
        if other.width and not short.any() and not other.is_pooled:
            diagonal = np.eye(self.width, dtype=bool)[_upper(self.width)]
            for number in other._products.keys() & self._products.keys():
                held = self._products[number][diagonal].sum(dtype=float)
                taken = other._products[number][diagonal].sum(dtype=float)
                sums = self.sums[number] - other.sums[number]
                least = sums @ sums / left[number] if left[number] > 0 else 0
                short[number] = held - taken < least - _ROUNDING * held
        return ("", int(short.argmax())) if short.any() else None

    def subtract(self, other: "OuterProducts") -> None:
        if self.shortfall(other):
            raise ValueError("subtracting would leave sums that no vectors have")
        residue = _RESIDUE * self.weights
        self.add(other, -1.0)
        emptied = self.weights <= residue
        self.weights[emptied], self.sums[emptied] = 0, 0
        self._products = {n: p for n, p in self._products.items() if n < 0 or not emptied[n]}
        if emptied.all():
            self.sums, self._products = self.sums[:, :0], {}

    def move_classes(self, positions: Ids, classes: int) -> None:
        kept = positions >= 0
        if self.weights[~kept].any():
            raise ValueError("a class that has counts cannot be dropped")
        weights, sums = np.zeros(classes), np.zeros((classes, self.width))
        weights[positions[kept]], sums[positions[kept]] = self.weights[kept], self.sums[kept]
        self.weights, self.sums = weights, sums
        self._products = {n if n < 0 else int(positions[n]): p for n, p in self._products.items()}

    def arrays(self) -> Arrays:
        matrices = [self._products[number] for number in sorted(self._products)]
        return {
            "weights": self.weights.copy(),
            "sums": _narrowed(self.sums.ravel()),
            "products": np.concatenate([np.empty(0, np.int32), *matrices]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
        weights = stored(arrays, "weights", np.float64)
        sums, products = (stored(arrays, n, np.int32, np.float64) for n in ("sums", "products"))
        for array in (weights, sums, products):
            if not -_LARGEST <= array.min(initial=0) <= array.max(initial=0) <= _LARGEST:
                raise ValueError("the sums of vectors are out of range")
        tally = cls(classes)
        tally.weights, tally.sums = weights.copy(), sums.reshape(classes, -1).astype(np.float64)
        owners, size = np.flatnonzero(weights).tolist(), _triangle(tally.width)
        if len(owners) > 1 and len(products) == size:
            owners = [_POOLED]
        if len(weights) != classes or weights.min() < 0 or bool(owners) != bool(size):
            raise ValueError("the weights of the vectors do not fit their sums")
        matrices = products.reshape(len(owners), size)
        tally._products = dict(zip(owners, matrices, strict=True))
        return tally

    def _make_room(self, width: int, *, pool: bool) -> None:
        """Take on the vectors' width, and pool the products if the classes' would not all fit."""
        if not self.width:
            self.sums = np.zeros((len(self.weights), width))
        is_too_large = np.count_nonzero(self.weights) * _triangle(width) > MAX_PRODUCTS
        if not self.is_pooled and (pool or is_too_large):
            self._products = {_POOLED: _narrowed(self._total())}

    def _add(self, number: int, products: Floats) -> None:
        """Add to a class's products. `products` is consumed."""
        if number in self._products:
            products += self._products[number]
        self._products[number] = _narrowed(products)

    def _total(self) -> Floats:
        matrices = (self._products[number] for number in sorted(self._products))
        return sum(matrices, np.zeros(_triangle(self.width)))

    def _unpacked(self, triangle: Array) -> Floats:
        matrix, upper = np.empty((self.width, self.width)), _upper(self.width)
        matrix[upper] = matrix.T[upper] = triangle
        return matrix


def _triangle(width: int) -> int:
    return width * (width + 1) // 2


@lru_cache(4)
def _upper(width: int) -> Mask:
    return np.triu(np.ones((width, width), bool))


def _narrowed(numbers: Floats) -> Array:
    """The numbers as 32-bit integers, if that loses nothing."""
    whole = numbers.clip(-(2**31), 2**31 - 1).astype(np.int32)
    # Adding 0 turns -0.0 into 0.0.
    return whole if np.array_equal(whole, numbers) else numbers + 0.0


class Whitened:
    """A tally's means and scatter matrices, in coordinates where B is the identity."""

    def __init__(
        self, tally: OuterProducts, diagonal: float, pooled: tuple[Floats, Floats] | None = None
    ) -> None:
        """`pooled` is the eigendecomposition of the pooled scatter, if that is at hand."""
        self._tally = tally
        values, vectors = pooled or np.linalg.eigh(tally.pooled_scatter())
        # It multiplies a row of points from the right.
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


class Covariances:
    """Each class's mean and M_c, whitened: M_c⁻¹ = I - AAᵀ, where A is its `axes`."""

    def __init__(self, whitened: Whitened, pooling: float) -> None:
        """`pooling` is infinite when all classes share the pooled covariance."""
        self.whitening, self.means, self.pooling = whitened.whitening, whitened.means, pooling
        self.axes: dict[int, Floats] = {}  # (width, rank), for the classes that have any
        self.log_determinants = np.zeros(len(self.means))
        for number, (values, root) in whitened.principal_axes.items() if pooling < np.inf else ():
            if len(values):
                self.axes[number] = root / np.sqrt(values + pooling)
                self.log_determinants[number] = np.log1p(values / pooling).sum()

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

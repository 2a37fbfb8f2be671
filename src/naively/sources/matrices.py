"""Numeric matrices, dense or sparse: sliced and joined by rows, or read by columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from naively import _kernel
from naively.arrays import Floats, Offsets, Sparse
from naively.sources.buffers import offsets_of

Matrix: TypeAlias = Sparse | Floats


def position_name(position: int) -> str:
    """What a column is called when the input gives it no name."""
    return f"x{position}"


def width(matrix: Matrix) -> int:
    return matrix.width if isinstance(matrix, Sparse) else int(matrix.shape[1])


def nbytes(matrix: Matrix) -> int:
    if isinstance(matrix, Sparse):
        return matrix.offsets.nbytes + matrix.indices.nbytes + matrix.values.nbytes
    return matrix.nbytes


def tidied(matrix: Matrix) -> Matrix:
    """The matrix as floats, with duplicate entries of a sparse matrix summed."""
    if not isinstance(matrix, Sparse):
        return matrix
    unchecked, values = matrix.may_repeat, matrix.values.astype(np.float64, copy=False)
    matrix = replace(matrix, values=values, may_repeat=False)
    if not unchecked or not _may_repeat(matrix):
        return matrix
    from scipy.sparse import csr_array

    parts = matrix.values, matrix.indices, matrix.offsets
    summed = csr_array(parts, (len(matrix), matrix.width), copy=True)
    summed.sum_duplicates()
    offsets, indices = summed.indptr.astype(np.int64), summed.indices.astype(np.int32)
    return Sparse(offsets, indices, summed.data, matrix.width)


def _may_repeat(matrix: Sparse) -> bool:
    """False if no row stores a column twice. Checking is far cheaper than sorting the rows."""
    if matrix.width > 16 * len(matrix.indices):
        return True
    return _kernel.has_repeats((matrix.offsets, matrix.indices, matrix.values, matrix.width))


def cut(matrix: Matrix, start: int, stop: int) -> Matrix:
    return matrix.between(start, stop) if isinstance(matrix, Sparse) else matrix[start:stop]


def take(matrix: Matrix, rows: Offsets) -> Matrix:
    if not isinstance(matrix, Sparse):
        return matrix[rows]
    starts = matrix.offsets[rows]
    lengths = matrix.offsets[rows + 1] - starts
    offsets = offsets_of(lengths)
    entries = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return matrix.with_entries(offsets, entries)


def join(matrices: Sequence[Matrix]) -> Matrix:
    """Stack matrices by rows. Sparse ones may differ in width: the result takes the largest."""
    dense = [matrix for matrix in matrices if not isinstance(matrix, Sparse)]
    if len(dense) == len(matrices):
        return np.concatenate(dense)
    parts = [Sparse.of(tidied(matrix)) for matrix in matrices]
    return Sparse(
        offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        np.concatenate([part.indices for part in parts]),
        np.concatenate([part.values for part in parts]),
        max(part.width for part in parts),
    )


class MatrixColumns:
    """A matrix read a column at a time. Entries that a sparse one does not store are 0."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix = tidied(matrix)
        if isinstance(matrix, Sparse):
            order = np.argsort(matrix.indices, kind="stable")
            self._indices = matrix.indices[order]
            self._rows = matrix.row_of_entries()[order]
            self._values = matrix.values[order]
        else:
            self._values = _transposed(matrix)

    def __getitem__(self, position: int) -> Floats:
        if not isinstance(self._matrix, Sparse):
            column: Floats = self._values[position]
            return column
        start, stop = np.searchsorted(self._indices, np.array([position, position + 1], np.int32))
        column = np.zeros(len(self._matrix))
        column[self._rows[start:stop]] = self._values[start:stop]
        return column


def _transposed(matrix: Floats) -> Floats:
    if matrix.strides[0] == matrix.itemsize:
        return matrix.T
    columns = np.empty(matrix.shape[::-1])
    # A few rows at a time stay in the cache, which makes the copy several times as fast.
    for start in range(0, len(matrix), 256):
        columns[:, start : start + 256] = matrix[start : start + 256].T
    return columns

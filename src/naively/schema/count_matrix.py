"""Building and validating a batch's matrix of counts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from naively.arrays import Floats, Sparse
from naively.names import shown
from naively.schema.coding import canonical
from naively.schema.columns import CellError
from naively.schema.parsing import without_missing
from naively.sources.matrices import Matrix

_INFINITY_BITS = np.float64(np.inf).view(np.uint64)


def scattered(columns: Sequence[Floats], positions: Sequence[int], rows: int, width: int) -> Sparse:
    """A matrix that has these columns at these positions, and zeros elsewhere."""
    stacked = Sparse.of(np.column_stack(columns) if columns else np.zeros((rows, 0)))
    indices = np.array(positions, np.int32)[stacked.indices]
    return Sparse(stacked.offsets, indices, stacked.values, width)


def as_counts(matrix: Matrix, name_of: Callable[[int], str], missing: Collection[str]) -> Matrix:
    """The matrix with 0 for its empty cells. Raises CellError for a negative or infinite count."""
    values = without_missing(matrix.values if isinstance(matrix, Sparse) else matrix, missing)
    # As unsigned integers, NaN and negative floats exceed infinity, so one max finds all three.
    if values.view(np.uint64).max(initial=0) >= _INFINITY_BITS:
        wrong = (values < 0) | np.isinf(values)
        if wrong.any():
            raise _count_error(matrix, int(wrong.argmax()), name_of)
        values = np.nan_to_num(values)
    if isinstance(matrix, Sparse):
        return Sparse(matrix.offsets, matrix.indices, values, matrix.width)
    return values


def _count_error(matrix: Matrix, entry: int, name_of: Callable[[int], str]) -> CellError:
    if isinstance(matrix, Sparse):
        row, position = int(matrix.row_of_entries()[entry]), int(matrix.indices[entry])
        value = matrix.values[entry]
    else:
        row, position = divmod(entry, matrix.shape[1])
        value = matrix[row, position]
    what = "Negative values in data" if value < 0 else "Infinite values"
    return CellError(
        row,
        f"column {shown(name_of(position))} holds counts, but this cell is {canonical(value)}. "
        f"{what} cannot be counts.",
        "Correct the cell, or train with the kind 'number'.",
    )

"""A batch of rows, as named columns or one numeric matrix, and a source of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from naively import _kernel
from naively.base.errors import NaivelyError, match
from naively.base.types import Array, Floats, Mask, Offsets, Record, Sparse, offsets_of
from naively.io import cells
from naively.io.cells import Cells
from naively.io.values import joined

Matrix: TypeAlias = Sparse | Floats
_Item = TypeVar("_Item")


def position_name(position: int) -> str:
    """What a column is called when the input gives it no name."""
    return f"x{position}"


def tidied(matrix: Matrix) -> Matrix:
    """The matrix as floats, with duplicate entries of a sparse matrix summed."""
    if not isinstance(matrix, Sparse):
        return matrix
    unchecked, values = matrix.may_repeat, matrix.values.astype(np.float64, copy=False)
    matrix = matrix.replace(values=values, may_repeat=False)
    parts = matrix.offsets, matrix.indices, matrix.values, matrix.width
    # Unless the matrix is very wide, checking for repeats is far cheaper than sorting the rows.
    if not unchecked or (matrix.width <= 16 * len(values) and not _kernel.has_repeats(parts)):
        return matrix
    from scipy.sparse import csr_array

    summed = csr_array((values, matrix.indices, matrix.offsets), matrix.shape, copy=True)
    summed.sum_duplicates()
    offsets, indices = summed.indptr.astype(np.int64), summed.indices.astype(np.int32)
    return Sparse(offsets, indices, summed.data, matrix.width)


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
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


# The column name given to an input that is just a list of strings.
TEXT = "text"
_BESIDE = "labels", "weights", "groups"
_ARRAYS = "matrix", "row_numbers", "origins"


class Batch(Record):
    """Named columns of equal length. Cells from a text file are strings, as written."""

    columns: Mapping[str, Cells]
    size: int
    origin: str = "the data"
    first_row: int = 1
    # A numeric matrix stays whole, since it is far faster to count than its columns are.
    matrix: Matrix | None = None
    # False when the input has no names, so that its columns are known by position.
    named: bool = True
    # True when each row lists only the cells it has, as dicts do: an absent column is then empty.
    ragged: bool = False
    # Each row's number and origin, set when the rows are not consecutive rows of one input.
    row_numbers: Offsets | None = None
    origins: Array | None = None
    # What was passed separately, as `y`, `sample_weight` and `groups`.
    labels: Cells | None = None
    weights: Cells | None = None
    groups: Cells | None = None
    # Columns of text in which every "." is the decimal point of a cell that was stored as a number.
    numeric: frozenset[str] = frozenset()
    # True if a column that the model lacks is of no concern, even in a ragged batch.
    ignore_extra: bool = False

    def __post_init__(self) -> None:
        simpler = {name: cells.simplified(column) for name, column in self.columns.items()}
        msgspec.structs.force_setattr(self, "columns", simpler)

    def __reduce__(self) -> "tuple[type[Batch], tuple[object, ...]]":
        # Arrow pickles the whole of the array that a slice is cut from, unless it is copied first.
        copy = self._mapped(
            lambda c: c if isinstance(c, list) else pa.concat_arrays([c]), slice(0, self.size)
        )
        return Batch, msgspec.structs.astuple(copy)

    def location(self, row: int) -> tuple[str, int]:
        """The file that a row of this batch came from, and its number there."""
        number = self.first_row + row if self.row_numbers is None else int(self.row_numbers[row])
        return self.origin if self.origins is None else self.origins[row], number

    def place(self, row: int) -> str:
        """Where a row of this batch is, for a message."""
        return "{}, row {}".format(*self.location(row))

    def name_of(self, wanted: str | None) -> str | None:
        """Its own spelling of a column's name, or None if it has no such column."""
        return None if wanted is None else match([wanted], self.columns).get(wanted)

    @property
    def nbytes(self) -> int:
        """About how much memory the cells take."""
        columns = (*self.columns.values(), self.labels, self.weights)
        sizes = (cells.size_of(column) for column in columns if column is not None)
        return sum(sizes) + (0 if self.matrix is None else self.matrix.nbytes)

    def with_columns(self, columns: Mapping[str, Cells]) -> "Batch":
        """This batch with columns added or replaced."""
        return self.replace(columns={**self.columns, **columns}, numeric=self.numeric - {*columns})

    def with_stored_numbers(self, are_numbers: Mapping[str, Mask]) -> "Batch":
        """This batch, knowing which cells of some columns of text its file stores as numbers."""
        mixed = {
            name: cells.with_numerals(self.columns[name], mask)
            for name, mask in are_numbers.items()
            if (cells.to_mask(pc.match_substring_regex(self.columns[name], "[.,]")) & ~mask).any()
        }
        numeric = frozenset(are_numbers) - {*mixed}
        return self.with_columns(mixed).replace(numeric=numeric) if are_numbers else self

    def slice(self, start: int, stop: int | None = None) -> "Batch":
        """A view of the rows from `start` up to `stop`, as in `rows[start:stop]`."""
        start, stop, _ = slice(start, stop).indices(self.size)
        stop = max(start, stop)
        where = {"size": stop - start, "first_row": self.first_row + start}
        return self._mapped(lambda c: cells.cut(c, start, stop), slice(start, stop), **where)

    def take(self, indices: ArrayLike) -> "Batch":
        """A copy of the rows at these indices, which remember where they came from."""
        rows = np.asarray(indices, np.int64)
        where = {"row_numbers": self.first_row + rows} if self.row_numbers is None else {}
        return self._mapped(lambda c: cells.take(c, rows), rows, size=len(rows), **where)

    def _mapped(self, change: Callable[[Cells], Cells], rows: Any, **others: Any) -> "Batch":
        """The batch with `change` applied to all its cells, and these `rows` of its arrays."""
        others |= {name: a[rows] for name in _ARRAYS if (a := getattr(self, name)) is not None}
        others |= {name: change(c) for name in _BESIDE if (c := getattr(self, name)) is not None}
        columns = {name: change(column) for name, column in self.columns.items()}
        return self.replace(columns=columns, **others)


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join one or more batches. A column that a batch lacks is empty in its rows."""
    first = batches[0]
    if len(batches) == 1:
        return first
    parts = [batch.matrix for batch in batches if batch.matrix is not None]
    if 0 < len(parts) < len(batches):
        raise NaivelyError("A matrix and a table cannot be read together.", "Pass only one kind.")
    names = dict.fromkeys(name for batch in batches for name in batch.columns)
    numeric = first.numeric.intersection(*(batch.numeric for batch in batches))
    one_origin = all(batch.origins is None and batch.origin == first.origin for batch in batches)
    origins = ([b.origin] * b.size if b.origins is None else b.origins for b in batches)
    given = (name for name in _BESIDE if getattr(first, name) is not None)
    beside: dict[str, Any] = {n: joined([getattr(b, n) for b in batches]) for n in given}
    return first.replace(
        columns={name: joined([_column(b, name, numeric) for b in batches]) for name in names},
        numeric=numeric,
        size=sum(batch.size for batch in batches),
        matrix=_stacked(parts) if parts else None,
        row_numbers=np.concatenate([_row_numbers(batch) for batch in batches]),
        origins=None if one_origin else np.fromiter(chain(*origins), object),
        **beside,
    )


def _column(batch: Batch, name: str, numeric: frozenset[str]) -> Cells:
    if name in batch.numeric and name not in numeric:
        return cells.with_numerals(batch.columns[name], np.ones(batch.size, np.bool_))
    return batch.columns[name] if name in batch.columns else pa.nulls(batch.size)


def _row_numbers(batch: Batch) -> Offsets:
    if batch.row_numbers is not None:
        return batch.row_numbers
    return np.arange(batch.first_row, batch.first_row + batch.size, dtype=np.int64)


@dataclass(eq=False)
class Source:
    """An input, as a function that gives its batches in order."""

    batches: Callable[[], Iterator[Batch]]
    name: str = "the data"
    # Whether `batches` can be called again. A pipe or an iterator cannot.
    repeatable: bool = True
    # How many rows there are, if that is known before they are read.
    size: int | None = None


def mapped(rows: Source, change: Callable[[Batch], Batch]) -> Source:
    """The source with each batch changed in its columns, and not in its rows."""
    return Source(lambda: map(change, rows.batches()), rows.name, rows.repeatable, rows.size)


def in_groups(
    items: Iterable[_Item], size_of: Callable[[_Item], int], size: int
) -> Iterator[list[_Item]]:
    """Consecutive items, in groups that each end as soon as they have this size."""
    group, held = [], 0
    for item in items:
        group.append(item)
        if (held := held + size_of(item)) >= size:
            yield group
            group, held = [], 0
    if group:
        yield group

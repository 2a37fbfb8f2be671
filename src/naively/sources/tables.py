"""In-memory columns and matrices as sources, which yield them a slice at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from naively.arrays import Sparse
from naively.errors import Message, NaivelyError, Option
from naively.limits import MAX_COLUMNS
from naively.sources.batch import Batch
from naively.sources.cells import cut, refuse_complex, to_cells
from naively.sources.matrices import tidied

_BATCH_ROWS = 2**17
_BATCH_CELLS = 2**22
_FLOAT_BYTES = 8


@dataclass(frozen=True, slots=True)
class ColumnSource:
    """Columns of equal length. With no rows, it yields one empty batch that has the columns."""

    columns: Mapping[str, Any]
    size: int
    named: bool = True
    ragged: bool = False
    name: str = "the data"
    repeatable: bool = True

    def batches(self) -> Iterator[Batch]:
        for start, stop in _spans(self.size, sum(map(_cell_size, self.columns.values()))):
            columns = {name: cut(cells, start, stop) for name, cells in self.columns.items()}
            yield Batch(columns, stop - start, self.name, start + 1, None, self.named, self.ragged)


@dataclass(frozen=True, slots=True)
class DenseMatrix:
    """A 2-D array of numbers, turned into floats a batch at a time."""

    array: NDArray[Any]
    name: str = "the data"
    repeatable: bool = True

    @property
    def size(self) -> int:
        return len(self.array)

    def batches(self) -> Iterator[Batch]:
        for start, stop in _spans(*self.array.shape):
            matrix = self.array[start:stop].astype(np.float64, copy=False)
            yield Batch({}, stop - start, self.name, start + 1, matrix, named=False)


class SparseMatrix:
    """A SciPy sparse matrix or array, in any format."""

    name = "the data"
    repeatable = True

    def __init__(self, matrix: Any) -> None:
        refuse_complex(matrix.dtype)
        self._rows = matrix.tocsr()
        self.size: int = matrix.shape[0]

    def batches(self) -> Iterator[Batch]:
        rows = self._rows
        for start, stop in _spans(self.size, rows.nnz // max(self.size, 1)):
            matrix = _between(rows, start, stop)
            # Integer sums are exact in any order, so duplicate entries need not be summed first.
            usable = matrix if rows.dtype == np.int64 else tidied(matrix)
            yield Batch({}, stop - start, self.name, start + 1, usable, named=False)


def _between(rows: Any, start: int, stop: int) -> Sparse:
    offsets = rows.indptr[start : stop + 1].astype(np.int64)
    entries = slice(offsets[0], offsets[-1])
    return Sparse(
        offsets - offsets[0],
        rows.indices[entries].astype(np.int32, copy=False),
        rows.data[entries],
        int(rows.shape[1]),
        may_repeat=not rows.has_canonical_format,
    )


def table(
    names: Iterable[object], columns: Sequence[Any], *, named: bool = True, ragged: bool = False
) -> ColumnSource:
    """A table of one or more columns, each a list, an array or a Series."""
    cells = dict(zip(column_names(names), map(to_cells, columns), strict=True))
    first, size = next((name, len(column)) for name, column in cells.items())
    for name, column in cells.items():
        if len(column) != size:
            raise NaivelyError(
                f"Column {first!r} has {size} values but column {name!r} has {len(column)}.",
                "Give every column one value per row.",
            )
    return ColumnSource(cells, size, named, ragged)


def column_names(keys: Iterable[object]) -> list[str]:
    """Names as trimmed text, checked to be distinct and not too many."""
    names = [str(key).strip() for key in keys]
    check_width("The data", len(names))
    if len(set(names)) < len(names):
        name, times = Counter(names).most_common(1)[0]
        raise NaivelyError(f"The data has {times} columns named {name!r}.", "Rename or drop one.")
    return names


def check_width(place: str | Option, width: int) -> None:
    """Refuse more columns than the limit."""
    if width > MAX_COLUMNS:
        raise NaivelyError(
            Message("{} has {:,} columns, and the limit is {:,}.", place, width, MAX_COLUMNS),
            "Give data this wide as a sparse matrix or an svmlight file.",
        )


def _cell_size(cells: Any) -> int:
    """The mean cell's size, in floats. Long texts get smaller batches, so that Ctrl-C is prompt."""
    if not isinstance(cells, list):
        return max(int(cells.nbytes) // max(len(cells), 1) // _FLOAT_BYTES, 1)
    some = cells[:: 1 + len(cells) // 257]
    return max(sum(map(len, some)) // max(len(some), 1) // _FLOAT_BYTES, 1)


def _spans(size: int, width: int) -> Iterator[tuple[int, int]]:
    step = min(_BATCH_ROWS, max(_BATCH_CELLS // max(width, 1), 1024))
    for start in range(0, max(size, 1), step):
        yield start, min(start + step, size)

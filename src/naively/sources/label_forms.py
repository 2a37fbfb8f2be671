"""The forms in which `y` gives each row several labels: lists or sets, or a matrix of 0 and 1."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from naively.errors import NaivelyError
from naively.options import Label
from naively.sources.cells import Cells, to_cells
from naively.sources.targets import as_column

Columns = tuple[Label, ...]


def is_lists(cells: Cells | pa.ChunkedArray) -> bool:
    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return not isinstance(cells, list) and isinstance(cells.type, kinds)


def new_labels(y: Any) -> tuple[Any, Columns]:
    """The cells of a `y` of unknown form and, if it is a matrix, the labels of its columns."""
    y = list(y) if isinstance(y, Iterator) else y
    if (found := _indicators(y, from_lists=True)) is None:
        return as_column(y, "y"), ()
    columns = _names(y) or tuple(range(y.shape[1] if hasattr(y, "shape") else len(y[0])))
    return _as_lists(*found, columns), columns


def label_sets(y: Any, columns: Sequence[Label], *, is_matrix: bool) -> Any:
    """The cells of a `y` for a model of several labels. A matrix has these `columns`."""
    y = list(y) if isinstance(y, Iterator | tuple) else y
    if (found := _indicators(y, from_lists=is_matrix)) is None:
        # Here [["a"], ["b"]] is not a column vector.
        return to_cells(y) if isinstance(y, list) else y
    columns, width = _names(y) or columns, y.shape[1] if hasattr(y, "shape") else len(y[0])
    if width != len(columns):
        cause = f"y is a matrix of {width:,} columns, but the model has {len(columns):,} labels."
        raise NaivelyError(cause, "Give a column for each of classes_, or lists of labels.")
    return _as_lists(*found, columns)


def _indicators(y: Any, *, from_lists: bool) -> tuple[Iterable[int], Any] | None:
    """If `y` is 0 and 1 in several columns: where each row's 1s start, and their columns."""
    if from_lists and isinstance(y, list | tuple) and y and _are_rows(y):
        y = np.array(y, object)
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] < 2:
        return None
    is_sparse = hasattr(y, "tocsr")
    values = y.tocsr().data if is_sparse else np.asarray(y)
    if values.dtype.kind not in "biufO" or not set(values.ravel().tolist()) <= {0, 1}:
        return None
    rows, columns = (y.tocsr() if is_sparse else values).nonzero()
    return np.searchsorted(rows, np.arange(y.shape[0] + 1)).tolist(), columns


def _are_rows(y: Sequence[Any]) -> bool:
    return all(
        isinstance(row, list | tuple | np.ndarray)
        and len(row) == len(y[0])
        and all(isinstance(cell, int | float | np.number | np.bool_) for cell in row)
        for row in y
    )


def _names(y: Any) -> Columns:
    """The names of a data frame's columns."""
    names = getattr(y, "column_names", getattr(y, "columns", ()))
    return tuple(name if isinstance(name, int) else str(name) for name in names)


def _as_lists(starts: Iterable[int], ones: Any, columns: Sequence[Label]) -> Any:
    labels = [columns[column] for column in ones.tolist()]
    return to_cells([labels[start:stop] for start, stop in pairwise(starts)])

"""Attaching `y` and `sample_weight` to a source's batches, with one label a row or several."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from naively.base.errors import Either, NaivelyError, NaivelyWarning, invalid
from naively.base.options import Label
from naively.io.batch import Batch, Source, mapped
from naively.io.cells import cut, simplified, spell
from naively.io.values import to_cells

# The labels of the columns of a matrix `y`.
Columns = tuple[Label, ...]


class DataConversionWarning(NaivelyWarning):
    """An input was reshaped. The name is the one scikit-learn gives the same warning."""


def with_target(source: Source, y: Any, sample_weight: Any = None) -> Source:
    """The source with `y` as the labels of its batches, and `sample_weight` as their weights."""
    if y is None:
        raise NaivelyError("NaiveBayes requires y to be passed, but the target y is None.")
    return with_weights(_attach(source, "labels", "y", y), sample_weight)


def with_label(source: Source, label: Any) -> Source:
    """The source with one label for every row, whatever its rows hold."""
    if not isinstance(label, str | Real | np.bool_) or not spell(label).strip():
        raise invalid(Either("as_", "--as"), label, "Give one class.")
    return mapped(source, lambda batch: batch.replace(labels=to_cells([label] * batch.size)))


def with_weights(source: Source, sample_weight: Any) -> Source:
    """The source with `sample_weight` as the weights of its rows: one for each, or one for all."""
    if isinstance(sample_weight, Real | np.bool_) or getattr(sample_weight, "shape", None) == ():
        weight = float(sample_weight)
        return mapped(source, lambda b: b.replace(weights=to_cells(np.full(b.size, weight))))
    return _attach(source, "weights", "sample_weight", sample_weight)


def with_groups(source: Source, groups: Any) -> Source:
    """The source with a group for each row, unless `groups` is None or names a column."""
    return source if isinstance(groups, str) else _attach(source, "groups", "groups", groups)


def _attach(source: Source, field: str, argument: str, values: Any) -> Source:
    """The source with the caller's `argument`, if it was given, in this field of its batches."""
    if values is None:
        return source
    cells, size = as_column(values, argument), source.size

    def length_error(rows: str) -> NaivelyError:
        cause = f"X has {rows} rows but {argument} has {len(cells):,} values"
        return NaivelyError(f"{cause}: inconsistent numbers of samples.", "Give one value per row.")

    def batches() -> Iterator[Batch]:
        stop = 0
        for batch in source.batches():
            start, stop = stop, stop + batch.size
            if stop > len(cells):
                raise length_error(f"at least {stop:,}")
            yield batch.replace(**{field: simplified(cut(cells, start, stop))})
        if stop < len(cells):
            raise length_error(f"{stop:,}")

    if size not in (None, len(cells)):
        raise length_error(f"{size:,}")
    return Source(batches, source.name, source.repeatable, size)


def as_column(values: Any, name: str) -> Any:
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        values = np.asarray(values)
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise NaivelyError(f"{name} should hold one value per row, but it is {values!r:.40}.")
    if not hasattr(values, "__array__") and not hasattr(values, "shape"):
        values = list(values)
        if values and all(isinstance(value, list) and len(value) == 1 for value in values):
            values = np.array(values, object)
    shape = getattr(values, "shape", None)
    if shape is None or len(shape) == 1:
        return to_cells(values)
    if shape[1:] != (1,) or hasattr(values, "tocsr"):
        cause = f"{name} should be a 1d array, but its shape is {shape}."
        raise NaivelyError(cause, "Give one value per row.")
    cause = f"A column-vector {name} was passed when a 1d array was expected, so it is flattened."
    warnings.warn(DataConversionWarning(cause), stacklevel=2)
    return to_cells(np.asarray(values)[:, 0])


def new_labels(y: Any) -> tuple[Any, Columns]:
    """The cells of a `y` of unknown form and, if it is a matrix, the labels of its columns."""
    y = list(y) if isinstance(y, Iterator) else y
    if (matrix := _indicators(y, from_lists=True)) is None:
        return as_column(y, "y"), ()
    columns = _names(y) or tuple(range(matrix.shape[1]))
    return _as_lists(matrix, columns), columns


def multilabel_cells(y: Any, columns: Columns, *, is_matrix: bool) -> Any:
    """The cells of a `y` for a model of several labels. A matrix has these `columns`."""
    y = list(y) if isinstance(y, Iterator | tuple) else y
    if (matrix := _indicators(y, from_lists=is_matrix)) is not None:
        return _as_lists(matrix, _names(y) or columns)
    # Here [["a"], ["b"]] is not a column vector.
    return to_cells(y) if isinstance(y, list) else as_column(y, "y")


def _indicators(y: Any, *, from_lists: bool) -> Any:
    """`y` as an array or a CSR matrix, if it is 0 and 1 in several columns. Otherwise None."""
    is_flat = isinstance(y, list | tuple) or (getattr(y, "ndim", 0) == 1 and y.dtype == object)
    if from_lists and is_flat and len(y) and _are_rows(lists := list(y)):
        y = np.array(lists, object)
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] < 2:
        return None
    matrix: Any = y.tocsr() if hasattr(y, "tocsr") else np.asarray(y)
    values = matrix.data if hasattr(y, "tocsr") else matrix.ravel()
    return matrix if values.dtype.kind in "biufO" and set(values.tolist()) <= {0, 1} else None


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


def _as_lists(matrix: Any, columns: Columns) -> Any:
    size, width = matrix.shape
    if width != len(columns):
        cause = f"y is a matrix of {width:,} columns, but the model has {len(columns):,} labels."
        raise NaivelyError(cause, "Give a column for each of classes_, or lists of labels.")
    lists: list[list[Label]] = [[] for _ in range(size)]
    for row, column in np.transpose(matrix.nonzero()).tolist():
        lists[row].append(columns[column])
    return to_cells(lists)

"""Attaching `y` and `sample_weight` to the batches of a source."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from naively.errors import Either, Message, NaivelyError, NaivelyWarning
from naively.sources.batch import Batch, Source
from naively.sources.cells import cut, simplified, spell, to_cells


class DataConversionWarning(NaivelyWarning):
    """An input was reshaped. The name is the one scikit-learn gives the same warning."""


def with_target(source: Source, y: Any, sample_weight: Any = None) -> Source:
    """The source with `y` as the labels of its batches, and `sample_weight` as their weights."""
    if y is None:
        raise NaivelyError("NaiveBayes requires y to be passed, but the target y is None.")
    return _attach(source, as_column(y, "y"), sample_weight)


def with_label(source: Source, label: Any, sample_weight: Any = None) -> Source:
    """The source with one label for every row, whatever its rows hold."""
    if not isinstance(label, str | Real | np.bool_) or not spell(label).strip():
        cause = Message("{} is {!r:.40}.", Either("as_", "--as"), label)
        raise NaivelyError(cause, "Give one class.")
    return _attach(source, _Repeated(label), sample_weight)


def with_weights(source: Source, sample_weight: Any) -> Source:
    """The source with `sample_weight` as the weights of rows that hold their own labels."""
    return source if sample_weight is None else _attach(source, None, sample_weight)


def _attach(source: Source, labels: Any, weights: Any) -> Source:
    if isinstance(weights, Real | np.bool_) or getattr(weights, "shape", None) == ():
        weights = float(weights)
    elif weights is not None:
        weights = as_column(weights, "sample_weight")
    attached = _Attached(source, labels, weights, source.name, source.repeatable)
    if hasattr(source, "size"):
        attached.check_length(source.size, at_end=True)
    return attached


@dataclass(frozen=True, slots=True)
class _Repeated:
    """One value for every row."""

    value: Any


@dataclass(frozen=True, slots=True)
class _Attached:
    source: Source
    labels: Any
    # One weight for each row, or a float for them all.
    weights: Any
    name: str
    repeatable: bool

    def batches(self) -> Iterator[Batch]:
        start = 0
        for batch in self.source.batches():
            stop = start + batch.size
            self.check_length(stop, at_end=False)
            labels, weights = (_part(cells, start, stop) for cells in (self.labels, self.weights))
            yield replace(batch, labels=labels, weights=weights)
            start = stop
        self.check_length(start, at_end=True)

    def check_length(self, rows: int, *, at_end: bool) -> None:
        for name, cells in ("y", self.labels), ("sample_weight", self.weights):
            if isinstance(cells, Sized) and (len(cells) < rows or (at_end and len(cells) > rows)):
                raise NaivelyError(
                    f"X has {'' if at_end else 'at least '}{rows:,} rows but {name} has "
                    f"{len(cells):,} values: inconsistent numbers of samples.",
                    "Give one value per row.",
                )


def _part(cells: Any, start: int, stop: int) -> Any:
    if isinstance(cells, _Repeated):
        return to_cells([cells.value] * (stop - start))
    if isinstance(cells, float):
        return to_cells(np.full(stop - start, cells))
    return None if cells is None else simplified(cut(cells, start, stop))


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

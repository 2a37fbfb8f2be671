"""The option `costs`: a mapping or a file, as the matrix of what each mistake costs."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from naively.base import errors
from naively.base.errors import Message, NaivelyError, invalid, listed, match, shown
from naively.base.options import Costs, FilePath
from naively.base.types import Floats
from naively.io.batch import Batch, concatenate
from naively.io.cells import as_array, spell
from naively.model import Classes
from naively.model.model import check_named
from naively.schema.numbers import is_ambiguous, number_readings

# Where a cost was given, the actual class, the predicted class, and the cost.
_Entry: TypeAlias = tuple[str, Any, Any, Any]

_MAX_CLASSES = 5_000
_PAIR_COLUMNS = ("actual", "predicted", "cost")
_LAYOUTS = (
    "Give the columns actual, predicted and cost; or a matrix with the actual classes in its "
    "first column and the predicted classes in its header."
)


def cost_matrix(costs: Costs, classes: Classes) -> Floats:
    """Costs as (actual, predicted). Unless given, a mistake costs 1 and a right answer 0."""
    if len(classes) > _MAX_CLASSES:
        cause = "{costs} applies to at most {:,} classes, and the model has {:,}."
        raise NaivelyError(Message(cause, _MAX_CLASSES, len(classes)), "Leave it out.")
    matrix = 1 - np.eye(len(classes))
    given = np.zeros(matrix.shape, bool)
    entries = _of_file(costs, classes) if isinstance(costs, str | os.PathLike) else _of_dict(costs)
    for place, actual, predicted, cost in entries:
        check_named(place, (actual, predicted), classes)
        pair = tuple(classes.find((actual, predicted)))
        what = f"{place}: the cost of predicting {predicted!r} for {actual!r}"
        if given[pair]:
            raise NaivelyError(f"{what} is given twice.", "Keep one.")
        matrix[pair], given[pair] = _number(what, cost), True
    if not given.any():
        raise NaivelyError(Message("{costs} holds no cost."), "Give at least one, or leave it out.")
    return matrix


def _number(what: str, cost: Any) -> float:
    text = spell(cost).strip()
    readings = number_readings(text)
    if not readings or ("," in text and is_ambiguous(readings)):
        raise NaivelyError(
            f"{what} is {shown(text) if text else 'empty'}.",
            "Give a finite number without a thousands separator, such as 5 or 0.5.",
        )
    return readings["point" if "point" in readings else "comma"]


def _of_dict(costs: object) -> Iterator[_Entry]:
    for key, value in costs.items() if isinstance(costs, Mapping) else [(None, None)]:
        if isinstance(value, Mapping):
            yield from (("costs", key, predicted, cost) for predicted, cost in value.items())
        elif isinstance(key, tuple) and len(key) == 2:
            yield "costs", key[0], key[1], value
        else:
            fix = "Give {actual: {predicted: cost}}, {(actual, predicted): cost}, or a file's path."
            raise invalid("costs", costs, fix)


def _of_file(path: FilePath, classes: Classes) -> Iterator[_Entry]:
    with errors.collected_warnings(quiet=True):
        # A matrix's top left cell is often empty, and the reader would warn of an unnamed column.
        table = _read(path)
    if len(found := match(_PAIR_COLUMNS, table.columns)) == len(_PAIR_COLUMNS):
        columns = (_values(table, found[name]) for name in _PAIR_COLUMNS)
        yield from zip(map(table.place, range(table.size)), *columns, strict=True)
        return
    names = list(table.columns)
    known = classes.find(names) >= 0
    unclear = NaivelyError(f"{table.origin} has the columns {listed(names)}.", _LAYOUTS)
    if not known.any():
        raise unclear
    if known[0]:
        # The reader dropped the unnamed first column, so read the file again with a name for it.
        try:
            table = _read(path, skip=1, names=["\\", *names])
        except NaivelyError:
            raise unclear from None
    corner, *answers = table.columns
    check_named(f"The header of {table.origin}", answers, classes)
    for predicted in answers:
        pairs = zip(_values(table, corner), _values(table, predicted), strict=True)
        for row, (actual, cost) in enumerate(pairs):
            yield table.place(row), actual, predicted, cost


def _read(path: FilePath, **reading: Any) -> Batch:
    from naively.io.files import open_files
    from naively.io.opened import read_options

    try:
        return concatenate(list(open_files([path], read_options(**reading)).batches()))
    except NaivelyError as error:
        if not error.fix.options:
            raise
        # Options for reading apply to the data, and cannot be given for this file.
        raise NaivelyError(error.cause, "Save the costs as a plain UTF-8 CSV file.") from error


def _values(table: Batch, name: str) -> list[Any]:
    return list(as_array(table.columns[name]).to_pylist())

"""Warnings about values that a model has not seen, and so cannot use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from naively.arrays import Offsets
from naively.errors import warn
from naively.model import Model
from naively.names import listed, shown
from naively.schema import Rows
from naively.tally.feature import Feature
from naively.tally.tally import Tally

# A column is judged on about this many rows, evenly spaced in the first chunks of the input.
_PICKS, _MIN_CELLS = 32, 10
_NEARLY_ALL = 0.9
_EXAMPLES = 3
_NEW = {
    "text": "words are new",
    "number": "numbers are out of range",
    "date": "dates are out of range",
}


def watched(model: Model, chunks: Iterable[Rows]) -> Iterator[Rows]:
    """The chunks to predict, with at most one warning for each column.

    A chunk is checked after its use, when its cells are already parsed.
    """
    warned: set[str] = set()
    first: list[Rows] | None = []
    for rows in chunks:
        yield rows
        check_spelling(model, rows, warned)
        if first is not None:
            first.append(rows)
            if sum(each.size for each in first) >= _PICKS:
                _warn_of_unseen(model, first, warned)
                first = None
    _warn_of_unseen(model, first or [], warned)


def check_spelling(model: Model, rows: Rows, warned: set[str]) -> None:
    """The one check that even a single row can fail. It adds the columns that do to `warned`."""
    for feature, _ in model.sources():
        if feature.name not in warned and _warn_of_spelling(model, feature, rows):
            warned.add(feature.name)


def check_update(model: Model, first: Rows | None, more: Tally) -> None:
    """The same warnings for rows to learn, given the first of them and the counts of all."""
    warned = {f.name for f, part in more.parts.items() if _warn_of_spelling(model, f, part)}
    if first and first.size >= _MIN_CELLS:
        _warn_of_unseen(model, [_thinned(first)], warned)


def unseen_in(
    model: Model, feature: Feature[Any], chunks: Iterable[Rows], most: int
) -> tuple[Counter[str], int]:
    """The unseen values among `most` rows of each chunk, and how many values those rows hold."""
    unseen, total = Counter[str](), 0
    for rows in chunks:
        values, size = feature.unseen(model.tally[feature], rows, _spaced(rows.size, most))
        unseen.update(values)
        total += size
    return unseen, total


def examples(unseen: Counter[str]) -> str:
    return listed([value for value, _ in unseen.most_common(_EXAMPLES)])


def _warn_of_spelling(model: Model, feature: Feature[Any], new: object) -> bool:
    if pair := feature.respelled(model.tally[feature], new):
        warn(
            f"Column {shown(feature.name)} has {shown(pair[0])}, but the model learned "
            f"{shown(pair[1])}, and takes them for two values.",
            "If they are one, spell them alike.",
        )
    return bool(pair)


def _warn_of_unseen(model: Model, chunks: list[Rows], warned: set[str]) -> None:
    if sum(rows.size for rows in chunks) < _MIN_CELLS:
        return
    read = {column for family in model.tuning.estimators for column in family.feature.columns}
    thinned: list[Rows] = []
    for feature in model.tally.plan:
        column = model.schema.by_name[feature.columns[0]]
        if column.name in warned or not _is_watched(model, column.name, column.name in read):
            continue
        # Scoring has not parsed a column that it does not read, so only a few cells of it are.
        if column.name not in read:
            thinned = thinned or [_thinned(rows) for rows in chunks]
        unseen, total = unseen_in(
            model, feature, chunks if column.name in read else thinned, _PICKS
        )
        if total >= _MIN_CELLS and unseen.total() >= _NEARLY_ALL * total:
            warned.add(column.name)
            warn(
                f"Column {shown(column.name)} is unlike its training data: nearly all of its "
                f"{_NEW.get(column.kind, 'values are new')}, such as {examples(unseen)}.",
                "Check that it holds the same thing, written in the same way.",
            )


def _is_watched(model: Model, column: str, is_read: bool) -> bool:
    """Dates and counters leave their range as a matter of course, which is news only if used."""
    kind, reference = model.schema.by_name[column].kind, model.tuning.reference
    if kind not in ("number", "date", "binary"):
        return True
    return is_read and (kind != "date" or reference is None or reference.relies_on(column))


def _thinned(rows: Rows) -> Rows:
    return Rows(rows.schema, rows.batch.take(_spaced(rows.size, _PICKS)), partial=rows.partial)


def _spaced(size: int, most: int) -> Offsets:
    count = min(size, most)
    return np.arange(count) * size // max(count, 1)

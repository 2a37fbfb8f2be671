"""Each row's labels, for a model that gives a row any number of them."""

import re
import zlib
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np

from naively.base.errors import Message, NaivelyError, shown
from naively.base.options import Label
from naively.base.types import Offsets, Sparse, sums_by
from naively.io.batch import Batch
from naively.io.cells import as_array, distinct, is_lists, is_nested
from naively.io.label_paths import written_list
from naively.schema.coding import canonical
from naively.schema.columns import LabelForm, Schema
from naively.schema.labels import Joined, Labelled, as_labels, joined_labels, label_cells, weighted
from naively.schema.numbers import ANSWERS
from naively.schema.rows import Rows

# The class under which every row is counted, beside its labels. No label can be empty, and it
# sorts last. A label's negatives are this class's counts less the label's own.
EVERY_ROW = ""

_SEPARATOR = re.compile("[,;|\\n]")
_INFINITE = (float("inf"), float("-inf"))
_SET_HASHES = 4096


class Multilabelled(Labelled, kw_only=True):
    """Rows that each have a set of labels, which may be empty. `labels` has the sets end to end."""

    offsets: Offsets

    @property
    def sets(self) -> Sparse:
        return Sparse(self.offsets, self.labels, np.ones(len(self.labels)), len(self.values))

    def by_set(self) -> Labelled:
        """The rows with a hash of their set of labels for a class, for sampling and folds."""
        hashes = np.array([zlib.crc32(canonical(value).encode()) for value in self.values], float)
        sums = sums_by(self.sets.row_of_entries(), hashes[self.labels], self.rows.size)
        values, codes = np.unique(sums.astype(np.int64) % _SET_HASHES, return_inverse=True)
        return Labelled(self.rows, codes.astype(np.int32), self.weights, values.tolist(), self.kept)

    def to_count(self) -> Labelled:
        """Each row once for each of its labels, and once for EVERY_ROW."""
        size = self.rows.size
        picks = np.append(self.sets.row_of_entries(), np.arange(size))
        labels = np.append(self.labels, np.full(size, len(self.values), np.int32))
        rows = Rows(self.rows.schema, self.rows.batch.take(picks))
        weights = None if self.weights is None else self.weights[picks]
        return Labelled(rows, labels, weights, [*self.values, EVERY_ROW])


def multilabelled(rows: Rows) -> Multilabelled:
    """The rows that have a positive weight, with their labels. An empty cell holds none."""
    rows, weights, kept = weighted(rows, np.ones(rows.size, bool))
    lists, form = _items(rows), _form(rows)
    if rows.batch.labels is None and form.matrix:
        lists = [_by_position(items, form.matrix, rows, row) for row, items in enumerate(lists)]
    items = _distinct_items(lists, rows)
    column, values = as_labels(np.arange(len(items), dtype=np.int32), items, rows.schema)
    numbers = dict(zip(items, column.codes.tolist(), strict=True))
    sets = [{numbers[item] for item in each} - {-1} for each in lists]
    labels = np.array(list(chain.from_iterable(sets)), np.int32)
    offsets = np.cumsum([0, *map(len, sets)])
    return Multilabelled(rows, labels, weights, values, kept, offsets=offsets)


def with_label_form(schema: Schema, sample: Batch, form: LabelForm) -> Schema:
    """The schema for rows of several labels. Lists such as [1, 0, 1] give labels by position."""
    schema = schema.replace(multilabel=form)
    if sample.labels is None:
        lists = [items for items in _items(Rows(schema, sample)) if items]
        if len(widths := set(map(len, lists))) == 1 and all(map(_flags, lists)):
            return schema.replace(multilabel=form.replace(matrix=tuple(range(*widths))))
    return schema


def _flags(items: list[Any]) -> list[float | None]:
    """Two or more items as numbers, if all are flags such as 1 or t. Otherwise none."""
    flags = [ANSWERS.get(canonical(item).lower()) for item in items]
    return flags if len(flags) > 1 and None not in flags else []


def _by_position(items: list[Any], columns: tuple[Label, ...], rows: Rows, row: int) -> list[Any]:
    """The labels that a list of 0 and 1 stands for. Any other list names its labels."""
    flags = _flags(items)
    if len(flags) == len(columns):
        return list(compress(columns, flags))
    if len(flags) > len(set(flags)):
        cause = f"this list has {len(flags):,} places, but there are {len(columns):,} labels."
        raise NaivelyError(f"{rows.batch.place(row)}: {cause}", "Give a 0 or a 1 for each.")
    return items


def check_multilabels(sample: Rows) -> None:
    """Refuse cells that hold several labels between separators, unless that one was named."""
    form, cells = _form(sample), label_cells(sample)[0]
    if sample.schema.label_asked or is_nested(cells):
        return
    codes, values = distinct(cells)
    texts = [canonical(value) for value in values]
    if any(written_list(text) is not None for text in texts):
        return
    if form.separator and any(form.separator in text for text in texts):
        return
    marks = ((code, _SEPARATOR.search(text)) for code, text in enumerate(texts))
    marked = (Joined(code, mark[0], True) for code, mark in marks if mark and not form.separator)
    if joined := joined_labels(texts) or next(marked, None):
        place = sample.batch.place(int((codes == joined.code).argmax()))
        cause = f"{place}: {shown(texts[joined.code])} looks like several labels."
        raise NaivelyError(cause, Message("Pass {}.", joined.option))


def _form(rows: Rows) -> LabelForm:
    return rows.schema.multilabel or LabelForm()


def _distinct_items(lists: list[list[Any]], rows: Rows) -> list[Any]:
    """The items of all the lists, each once. Raises if one is no label."""
    with suppress(TypeError):
        items = dict.fromkeys(chain.from_iterable(lists))
        if items.keys().isdisjoint(_INFINITE):
            return list(items)
    row = next(
        row
        for row, each in enumerate(lists)
        if any(isinstance(item, list | tuple | set | dict) or item in _INFINITE for item in each)
    )
    cause = f"{rows.batch.place(row)}: {lists[row]!r:.60} is not a list of labels."
    raise NaivelyError(cause, "Give strings or finite numbers, in a flat list.")


def _items(rows: Rows) -> list[list[Any]]:
    """What each label cell lists, before any of it is checked."""
    cells, separator = label_cells(rows)[0], _form(rows).separator
    if is_lists(cells):
        return [items or [] for items in as_array(cells).to_pylist()]
    if is_nested(cells):
        return [[] if cell is None else [cell] for cell in as_array(cells).to_pylist()]
    codes, values = distinct(cells)
    lists = [*(_split(value, separator, rows.schema.missing) for value in values), []]
    return [lists[code] for code in codes.tolist()]


def _split(value: Any, separator: str | None, missing: tuple[str, ...]) -> list[Any]:
    """The items of a written list, or else those between separators."""
    if not isinstance(value, str) or canonical(value) in missing:
        return [value]
    text = value.strip()
    # Beside another separator, brackets without quotes are part of a label.
    items = written_list(text, unquoted=separator in (None, ","))
    if items is not None:
        return items
    return text.split(separator) if separator else [text]

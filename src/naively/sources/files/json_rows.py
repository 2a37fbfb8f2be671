"""JSON Lines and JSON arrays: an object for each row, a column for each key."""

from __future__ import annotations

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from naively.errors import NaivelyError
from naively.limits import MAX_NESTING
from naively.names import shown
from naively.sources.batch import Batch
from naively.sources.buffers import from_utf8
from naively.sources.files.decoding import BLOCK_BYTES, CELLS_PER_BATCH
from naively.sources.files.header import count_expected
from naively.sources.files.json_values import json_values, too_deep
from naively.sources.files.label_lists import is_label, one_label
from naively.sources.files.opened import OpenFile
from naively.sources.tables import check_width

FlatRow = dict[str, bytes | None]
Columns = dict[str, pa.Array]


def read_json(file: OpenFile) -> Iterator[Batch]:
    """Every batch has a column for every key in the file, unless it is read live."""
    names: dict[str, None] = {}
    blocks = _columns(file, names)
    for columns in blocks if file.live else _spooled(blocks):
        gaps = pa.nulls(len(next(iter(columns.values()))), pa.string())
        unseen = _unseen_keys(file, names) if file.live else []
        yield file.batch({name: columns.get(name, gaps) for name in [*names, *unseen]})


def _spooled(blocks: Iterable[Columns]) -> Iterator[Columns]:
    """The same blocks, spooled to disk until all have been read and so every key is known."""
    with tempfile.SpooledTemporaryFile(4 * BLOCK_BYTES) as spool:
        count = 0
        for columns in blocks:
            pickle.dump(columns, spool)
            count += 1
        spool.seek(0)
        for _ in range(count):
            yield pickle.load(spool)


def _unseen_keys(file: OpenFile, names: dict[str, None]) -> list[str]:
    """The expected keys that no row has had yet, provided that at least one has appeared."""
    expect, known = file.request.expect, list(names)
    if not 0 < count_expected(known, expect) < len(expect):
        return []
    unseen = [name for name in expect if name not in names and not count_expected(known, [name])]
    for name in unseen:
        file.warn_once(name, f"{file.name}: no row so far has the key {name!r}, so it is empty.")
    return unseen


def _columns(file: OpenFile, names: dict[str, None]) -> Iterator[Columns]:
    """Blocks of rows, as columns. Each new key is added to `names`."""
    number = 0
    for values in _row_values(file):
        rows: list[FlatRow] = []
        keys: dict[str, Any] = {}
        for count, value in enumerate(values, 1):
            number += 1
            rows.append(_Flattener(file, number).row(value))
            keys |= rows[-1]
            if count == len(values) or len(rows) * len(keys) > CELLS_PER_BATCH:
                names |= dict.fromkeys(keys)
                check_width(file.name, len(names))
                # Rows that are all {} still need a column, to carry the row count.
                yield {key: from_utf8([row.get(key) for row in rows]) for key in keys or [""]}
                rows, keys = [], {}


def _row_values(file: OpenFile) -> Iterator[list[Any]]:
    if file.live or not file.text.peek().startswith(b"{"):
        return json_values(file.text)
    blocks = json_values(file.text)
    start = list(itertools.islice(blocks, 2))
    if len(start) == 1 and len(start[0]) == 1:
        return iter([_rows_inside(file, start[0][0])])
    return itertools.chain(start, blocks)


def _rows_inside(file: OpenFile, whole: dict[str, Any]) -> list[Any]:
    """The rows of a file that is one object: a wrapped array, a set of columns, or one row."""
    tables = [
        value
        for value in whole.values()
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value)
    ]
    if len(tables) == 1 and not count_expected(list(whole), file.request.expect):
        return tables[0]
    # pandas writes each column as an object keyed by row number, unless told otherwise.
    columns = [
        list(value.values()) if isinstance(value, dict) and all(map(str.isdigit, value)) else value
        for value in whole.values()
    ]
    if all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True)]
    return [whole]


class _Flattener:
    """Turns one row's value into cells of text."""

    def __init__(self, file: OpenFile, number: int) -> None:
        self._file = file
        self._number = number
        self._cells: FlatRow = {}

    @property
    def _place(self) -> str:
        return f"{self._file.name}, row {self._number}"

    def row(self, value: Any) -> FlatRow:
        """Nested keys are joined with dots. A bare string is a text."""
        if isinstance(value, str):
            value = {self._file.request.text_name: value}
        if not isinstance(value, dict):
            raise NaivelyError(
                f"{self._place} is {shown(self._text(value, 1) or 'null')}, not a JSON object.",
                'Write each row with its column names, as in {"text": "hello", "label": "a"}.',
            )
        self._add("", value, 1)
        return self._cells

    def _add(self, prefix: str, members: dict[str, Any], depth: int) -> None:
        if depth > MAX_NESTING:
            raise too_deep(self._place)
        for key, value in members.items():
            name = prefix + (key if key.isascii() else _utf8(key).decode()).strip()
            if name in self._cells:
                raise NaivelyError(f"{self._place} has the key {shown(name)} twice.", "Rename one.")
            if isinstance(value, str):
                self._cells[name] = _utf8(value)
            elif isinstance(value, dict):
                self._add(f"{name}.", value, depth + 1)
            elif isinstance(value, list) and is_label(self._file, name):
                labels = [text for item in value if (text := self._text(item, depth + 1))]
                self._cells[name] = one_label(self._file, self._place, labels)
            else:
                self._cells[name] = self._text(value, depth)

    def _text(self, value: Any, depth: int) -> bytes | None:
        """A value as one cell. The items of a list are joined with commas."""
        if value is None or isinstance(value, str):
            return value if value is None else _utf8(value)
        if isinstance(value, bool):
            return b"true" if value else b"false"
        if depth >= MAX_NESTING:
            raise too_deep(self._place)
        items = value.values() if isinstance(value, dict) else value
        return b", ".join(filter(None, (self._text(item, depth + 1) for item in items)))


def _utf8(text: str) -> bytes:
    # Truncated text may end in an unpaired surrogate, which UTF-8 cannot encode.
    return text.encode(errors="replace")

"""A column's distinct values, the canonical text that matches them, and cells as strings."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from naively.base.arrays import Ids
from naively.io.cells import Cells, distinct, from_numpy, from_strings, is_strings, spell, take

_SCATTERED_ROWS = 1024
_END_ROWS = 64
_WHOLE = re.compile(r"\+?(-?(?:0|[1-9][0-9]*))(?:\.0+)?")


@dataclass(frozen=True, slots=True)
class Coded:
    """A column as distinct canonical texts, and each row's index into them; -1 if empty."""

    codes: Ids
    values: list[str]

    def first_row(self, code: int) -> int:
        return int((self.codes == code).argmax())


def canonical(value: object) -> str:
    """A value's normalised text: 1, 1.0 and "1" are one value, "01" another.

    Text never passes through a float, so long ids and codes such as "1.10" stay as they are.
    An empty cell gives "".
    """
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    text = spell(value).strip()
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    if whole := _WHOLE.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if len(text) in (4, 5) and text.lower() in ("true", "false"):
        return text.lower()
    return text


def text_at(cells: Cells, row: int) -> str:
    """One cell as it was written, trimmed."""
    value = cells[row] if isinstance(cells, list) else cells[row].as_py()
    return value.strip() if isinstance(value, str) else canonical(value)


def coded(cells: Cells, missing: Collection[str]) -> Coded:
    codes, values = distinct(cells)
    return merged(codes, [canonical(value) for value in values], missing)


def value_counts(cells: Cells, missing: Collection[str]) -> Counter[str]:
    """How often each canonical text occurs, in order of appearance."""
    column = coded(cells, missing)
    counts = np.bincount(column.codes + 1)[1:].tolist()
    return Counter(dict(zip(column.values, counts, strict=True)))


def row_of(cells: Cells, text: str) -> int:
    """The first row that has this value."""
    column = coded(cells, ())
    return column.first_row(column.values.index(canonical(text)))


def merged(codes: Ids, texts: list[str], missing: Collection[str]) -> Coded:
    """Renumber codes into `texts` so that equal texts share a code, and empty ones get -1."""
    index: dict[str, int] = {}
    renumbered = [
        index.setdefault(text, len(index)) if text and text not in missing else -1 for text in texts
    ]
    if len(index) < len(texts):
        codes = np.array([*renumbered, -1], np.int32)[codes]
    return Coded(codes, list(index))


def as_texts(cells: Cells, missing: Collection[str]) -> Cells:
    """Strings without nulls, "" where empty. Raises ArrowInvalid if the buffers are damaged."""
    if isinstance(cells, list):
        return ["" if text.strip() in missing else text for text in cells] if missing else cells
    if not is_strings(cells):
        column = coded(cells, missing)
        cells = from_strings(column.values).take(from_numpy(column.codes, column.codes < 0))
    cells.validate(full=True)
    if missing or cells.null_count:
        empty = from_strings(["", *missing]).cast(cells.type)
        if missing:
            is_missing = pc.is_in(pc.utf8_trim_whitespace(cells), value_set=empty)
            cells = pc.if_else(is_missing, empty[0], cells)
        cells = cells.fill_null(empty[0])
    return cells


def probe(cells: Cells) -> Cells:
    """A bounded number of cells from all over a sample, in order.

    The first and last rows are always among them: units and totals are there, and so are rows
    that were appended because they contradicted an earlier inference.
    """
    size = len(cells)
    if size <= _SCATTERED_ROWS + 2 * _END_ROWS:
        return cells
    # Golden-ratio steps do not alias with periodic data, as even steps would.
    scattered = np.arange(_SCATTERED_ROWS) * 0.6180339887498949 % 1 * size
    # A set, because np.unique would load numpy.ma, which adds 5% to a short command's time.
    rows = {*range(_END_ROWS), *scattered.astype(int).tolist(), *range(size - _END_ROWS, size)}
    return take(cells, np.array(sorted(rows), np.int64))

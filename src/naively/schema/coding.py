"""A column's distinct values, the text and the layout that match them, and cells as strings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from naively.base.types import Ids, Record
from naively.io.cells import Cells, distinct, from_numpy, from_strings, is_strings, spell, take
from naively.schema.numbers import PADDED, TRUTHS

_SCATTERED_ROWS = 1024
_END_ROWS = 64
_WHOLE = re.compile(r"\+?(-?(?:0|[1-9][0-9]*))(?:\.0+)?")
_ANSWER_PAIRS = ("no/yes", "n/y", "false/true", "f/t", "0/1")
_CODE = re.compile(r"[0-9]+")
_CLOCK = re.compile(r"([0-9]?[0-9]:[0-9][0-9])(?::00)?")


class Coded(Record):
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


def in_layout(text: str, layout: str) -> str:
    """A canonical text as a category of this layout has it: true as Yes, or 2134 as 02134."""
    if "/" in layout:
        return layout.split("/")[int(TRUTHS[text])] if text in TRUTHS else text
    if ":" in layout:
        clock = _CLOCK.fullmatch(text)
        return clock[1].zfill(5) + layout[5:] if clock else text
    return text.lstrip("0").zfill(len(layout)) if _CODE.fullmatch(text) else text


def layout_of(cells: Cells, missing: Collection[str]) -> str | None:
    """How a category writes its answers, codes or times, if one layout fits all its values."""
    values = coded(cells, missing).values
    spellings = {text.lower(): text for text in values}
    # Among many letters, Y and N are no answers.
    letters = {text for text in spellings if len(text) == 1 and text.isalnum()}
    layouts = [
        "/".join(map(spellings.__getitem__, words))
        for words in (pair.split("/") for pair in _ANSWER_PAIRS)
        if letters <= {*words} <= spellings.keys() and len(spellings) == len(values)
    ]
    if any(map(_CLOCK.fullmatch, values)):
        layouts += ["00:00", "00:00:00"]
    if padded := next(filter(PADDED.match, values), None):
        layouts.append("0" * len(padded))
    elif values and not is_strings(cells) and all(map(_CODE.fullmatch, values)):
        layouts.append("0")  # Integers may have lost their zeros before training.
    return next((each for each in layouts if all(in_layout(v, each) == v for v in values)), None)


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

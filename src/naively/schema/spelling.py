"""Decimal marks and the order of day and month, settled from the cells that show them."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec
import pyarrow.compute as pc

from naively.errors import NaivelyError
from naively.schema.coding import distinct
from naively.schema.columns import Column, Spelling
from naively.schema.kinds import probe_rows
from naively.schema.numbers import Readings, evident_spelling, is_ambiguous
from naively.schema.parsing import ambiguity, readings_of
from naively.schema.units import without_unit
from naively.sources.batch import Batch
from naively.sources.buffers import to_mask
from naively.sources.cells import Cells, as_array, is_strings, take

# Cells such as 0.5 or 12.25, which only a decimal point explains.
_POINTED = r"\.([0-9]{1,2}|[0-9]{4,})$|^-?0\."


def with_spellings(columns: list[Column], sample: Batch) -> list[Column]:
    """The columns with their spellings. One that shows none follows the table's other columns."""
    written = {
        column.name: _readings(column, sample.columns[column.name])
        for column in columns
        if column.kind in ("number", "counts", "date")
        and column.spelling is None
        and column.name in sample.columns
        and is_strings(sample.columns[column.name])
    }
    own = {name: evident_spelling(cells.values()) for name, cells in written.items()}
    shown = {*own.values(), *(column.spelling for column in columns)}
    settled = []
    for column in columns:
        if column.name in written:
            spelling = own[column.name] or _borrowed(column, written[column.name], shown, sample)
            column = msgspec.structs.replace(column, spelling=spelling)
        settled.append(column)
    return settled


def _readings(column: Column, cells: Cells) -> dict[str, Readings]:
    part = take(cells, probe_rows(len(cells)))
    if column.kind != "date":
        # Most tables are settled here, without reading any cell in Python.
        texts = as_array(part)
        if not to_mask(pc.match_substring(texts, ",")).any():
            pointed = texts.filter(pc.match_substring_regex(texts, _POINTED))
            if len(pointed):
                part = pointed.slice(0, 8)
            elif not to_mask(pc.match_substring(texts, ".")).any():
                return {}
    readings = _read(column, part)
    if _doubtful(column, readings) and not evident_spelling(readings.values()):
        return _read(column, cells)
    return readings


def _read(column: Column, cells: Cells) -> dict[str, Readings]:
    return {text: readings_of(text.strip(), column) for text in distinct(cells)[1]}


def _doubtful(column: Column, cells: Mapping[str, Readings]) -> list[str]:
    """The cells that must not be read without knowing the column's spelling."""
    ambiguous = [text for text, readings in cells.items() if is_ambiguous(readings)]
    # 1.234 is nearly always what it seems, but not beside 950, which suggests thousands.
    bare = (without_unit(text.strip(), column.unit) for text in cells)
    if column.kind == "date" or any(re.fullmatch(r"[0-9]{3}", text) for text in bare):
        return ambiguous
    return [text for text in ambiguous if "," in text]


def _borrowed(
    column: Column, cells: Mapping[str, Readings], shown: set[Spelling | None], sample: Batch
) -> Spelling | None:
    options: set[Spelling] = {"dmy", "mdy"} if column.kind == "date" else {"point", "comma"}
    if len(options & shown) == 1:
        return next(option for option in options if option in shown)
    doubtful = _doubtful(column, cells)
    if not doubtful:
        return None
    codes, values = distinct(sample.columns[column.name])
    place = sample.place(int((codes == values.index(doubtful[0])).argmax()))
    raise NaivelyError(f"{place}: {ambiguity(column, doubtful[0].strip())}")

"""Inferring each column's format: its decimal separator, or the order of day and month."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec
import pyarrow.compute as pc

from naively.errors import Message, NaivelyError
from naively.names import shown
from naively.schema.coding import distinct
from naively.schema.columns import CellError, Column, ValueFormat
from naively.schema.dates import layout_readings
from naively.schema.numbers import Readings, evident_format, is_ambiguous, without_unit
from naively.schema.parsing import ambiguity_error, kind_option, readings_of
from naively.schema.probing import probe_rows
from naively.sources.batch import Batch
from naively.sources.buffers import to_mask
from naively.sources.cells import Cells, as_array, is_strings, take, without_numerals

# Cells such as 0.5 or 12.25, in which the point cannot be a thousands separator.
_DECIMAL_POINT = r"\.([0-9]{1,2}|[0-9]{4,})$|^-?0\."
_THREE_PAIRS = re.compile(r"\d\d([-/.])\d\d\1\d\d")
_YEAR = 365 * 86_400


def with_formats(columns: list[Column], sample: Batch) -> list[Column]:
    """The columns with their formats set. One whose cells do not show it follows the others."""
    written = {
        column.name: _readings(column, without_numerals(sample.columns[column.name]))
        for column in columns
        if column.kind in ("number", "counts", "date")
        and column.spelling is None
        and column.layout is None
        and (column.kind == "date" or column.name not in sample.numeric)
        and column.name in sample.columns
        and is_strings(sample.columns[column.name])
    }
    own = {name: evident_format(cells.values()) for name, cells in written.items()}
    seen = {*own.values(), *(column.spelling for column in columns)}
    settled = []
    for column in columns:
        if column.name in written:
            _check_year_is_last(column, written[column.name], sample)
            form = own[column.name] or _fallback_format(column, written[column.name], seen, sample)
            column = msgspec.structs.replace(column, spelling=form)
        settled.append(column)
    return settled


def _readings(column: Column, cells: Cells) -> dict[str, Readings]:
    part = take(cells, probe_rows(len(cells)))
    if column.kind != "date":
        # Most tables are settled here, without reading any cell in Python.
        texts = as_array(part)
        if not to_mask(pc.match_substring(texts, ",")).any():
            pointed = texts.filter(pc.match_substring_regex(texts, _DECIMAL_POINT))
            if len(pointed):
                part = pointed.slice(0, 8)
            elif not to_mask(pc.match_substring(texts, ".")).any():
                return {}
    readings = _read(column, part)
    if _ambiguous_cells(column, readings) and not evident_format(readings.values()):
        return _read(column, cells)
    return readings


def _read(column: Column, cells: Cells) -> dict[str, Readings]:
    return {text: readings_of(text.strip(), column) for text in distinct(cells)[1]}


def _check_year_is_last(column: Column, cells: Mapping[str, Readings], sample: Batch) -> None:
    """Refuse dates such as 24-05-06 that span decades, but far less if the year comes first."""
    dates = {text.strip(): readings for text, readings in cells.items() if readings}
    found = column.kind == "date" and dates and _THREE_PAIRS.fullmatch(next(iter(dates)))
    if not found:
        return
    layout = found[1].join(["%y", "%m", "%d"])
    year_first = [layout_readings(text, layout).get("dmy") for text in dates]
    if None in year_first:
        return
    spans = [
        max(seconds) - min(seconds)
        for seconds in ([s or 0 for s in year_first], [max(r.values()) for r in dates.values()])
    ]
    if spans[1] > max(10 * _YEAR, 2 * spans[0]):
        cause = f"column {shown(column.name)} holds dates, but {shown(found[0])} could start with "
        options = (kind_option(column.name, f"date:{each}") for each in (layout, "dmy", "mdy"))
        fix = Message("Pass {} for year first, {} for day first, or {} for month first.", *options)
        codes, values = distinct(sample.columns[column.name])
        row = int((codes == [text.strip() for text in values].index(found[0])).argmax())
        raise NaivelyError(*CellError(row, f"{cause}the year.", fix).located(sample))


def _ambiguous_cells(column: Column, cells: Mapping[str, Readings]) -> list[str]:
    """The cells that must not be read without knowing the column's format."""
    ambiguous = [text for text, readings in cells.items() if is_ambiguous(readings)]
    # 1.234 is nearly always a decimal, unless values such as 950 suggest thousands.
    bare = (without_unit(text.strip(), column.unit) for text in cells)
    if column.kind == "date" or any(re.fullmatch(r"[0-9]{3}", text) for text in bare):
        return ambiguous
    return [text for text in ambiguous if "," in text]


def _fallback_format(
    column: Column, cells: Mapping[str, Readings], seen: set[ValueFormat | None], sample: Batch
) -> ValueFormat | None:
    options: set[ValueFormat] = {"dmy", "mdy"} if column.kind == "date" else {"point", "comma"}
    if len(options & seen) == 1:
        return next(option for option in options if option in seen)
    doubtful = _ambiguous_cells(column, cells)
    if not doubtful:
        return None
    codes, values = distinct(sample.columns[column.name])
    row = int((codes == values.index(doubtful[0])).argmax())
    raise NaivelyError(*ambiguity_error(row, column, doubtful[0].strip()).located(sample))

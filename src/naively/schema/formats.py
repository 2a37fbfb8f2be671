"""Inferring how a column is written: its decimal separator, order of dates, or layout of codes."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from naively.base.errors import shown
from naively.io.batch import Batch
from naively.io.cells import Cells, as_array, distinct, is_nested, is_strings, without_numerals
from naively.schema import numbers
from naively.schema.coding import coded, probe, row_of
from naively.schema.columns import Column, ValueFormat
from naively.schema.dates import layout_readings, zones_in
from naively.schema.numbers import PADDED, TRUTHS, Readings
from naively.schema.parsing import column_error, readings_of, unreadable_error

# Cells such as 0.5 or 12.25, in which the point cannot be a thousands separator.
_DECIMAL_POINT = r"\.([0-9]{1,2}|[0-9]{4,})$|^-?0\."
_THREE_PAIRS = re.compile(r"\d\d([-/.])\d\d\1\d\d")
_YEAR = 365 * 86_400
_ANSWER_PAIRS = ("no/yes", "n/y", "false/true", "f/t", "0/1")
_CODE = re.compile(r"[0-9]+")
_CLOCK = re.compile(r"([0-9]?[0-9]:[0-9][0-9])(?::00)?")


def with_formats(columns: list[Column], sample: Batch, missing: Collection[str]) -> list[Column]:
    """The columns with their formats set. One whose cells do not show it follows the others.

    Raises CellError if none shows it.
    """
    written = {
        column.name: _readings(column, without_numerals(sample.columns[column.name]))
        for column in columns
        if column.kind in ("number", "counts", "date")
        and not (column.spelling or column.layout)
        and (column.kind == "date" or column.name not in sample.numeric)
        and is_strings(sample.columns[column.name])
    }
    own = {name: numbers.evident_format(readings.values()) for name, readings in written.items()}
    seen = {*own.values(), *(column.spelling for column in columns)}
    settled = []
    for column in columns:
        cells = sample.columns[column.name]
        if column.name in written:
            _check_year_is_last(column, written[column.name], cells)
            form = own[column.name] or _fallback_format(column, written[column.name], seen, cells)
            column = replace(column, spelling=form)
        if column.kind == "date":
            column = replace(column, zoned=_is_zoned(cells))
        if column.kind == "category" and not is_nested(cells) and _layout(probe(cells), missing):
            column = replace(column, layout=_layout(cells, missing))
        settled.append(column)
    return settled


def in_layout(text: str, layout: str) -> str:
    """A canonical text as a category of this layout has it: true as Yes, or 2134 as 02134."""
    if "/" in layout:
        return layout.split("/")[int(TRUTHS[text])] if text in TRUTHS else text
    if ":" in layout:
        clock = _CLOCK.fullmatch(text)
        return clock[1].zfill(5) + layout[5:] if clock else text
    return text.lstrip("0").zfill(len(layout)) if _CODE.fullmatch(text) else text


def _layout(cells: Cells, missing: Collection[str]) -> str | None:
    """How a category writes what a typed table would write otherwise. It changes no value here."""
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


def _is_zoned(cells: Cells) -> bool:
    if not is_strings(cells):
        return bool(getattr(as_array(cells).type, "tz", None))
    return True in zones_in("\n".join(distinct(probe(cells))[1]))


def _readings(column: Column, cells: Cells) -> dict[str, Readings]:
    """What some of the cells can mean: as many as it takes to show their format."""
    part = as_array(probe(cells))
    # Most tables are settled here, without reading more than a few cells in Python.
    if column.kind != "date" and not pc.match_substring(part, ",").true_count:
        if not pc.match_substring(part, ".").true_count:
            return {}
        part = part.filter(pc.match_substring_regex(part, _DECIMAL_POINT))[:8] or part
    for some in (part, cells):
        readings = {text.strip(): readings_of(text.strip(), column) for text in distinct(some)[1]}
        if numbers.evident_format(readings.values()) or not _ambiguous_cells(column, readings):
            break
    return readings


def _check_year_is_last(column: Column, readings: Mapping[str, Readings], cells: Cells) -> None:
    """Refuse dates such as 24-05-06 that span decades, but far less if the year comes first."""
    dates = {text: max(found.values()) for text, found in readings.items() if found}
    first = _THREE_PAIRS.fullmatch(next(iter(dates), ""))
    if not first:
        return
    layout = first[1].join(["%y", "%m", "%d"])
    year_first = np.array([layout_readings(text, layout).get("dmy", np.nan) for text in dates])
    if np.ptp([*dates.values()]) > np.maximum(10 * _YEAR, 2 * np.ptp(year_first)):
        problem = f"holds dates, but {shown(first[0])} could start with the year"
        fix = "Pass {} for year first, {} for day first, or {} for month first."
        kinds = f"date:{layout}", "date:dmy", "date:mdy"
        raise column_error(row_of(cells, first[0]), column.name, problem, fix, *kinds)


def _ambiguous_cells(column: Column, readings: Mapping[str, Readings]) -> list[str]:
    """The cells that must not be read without knowing the column's format."""
    ambiguous = [text for text in readings if numbers.is_ambiguous(readings[text])]
    # 1.234 is nearly always a decimal, unless values such as 950 suggest thousands.
    bare = (numbers.without_unit(text, column.unit) for text in readings)
    if column.kind == "date" or any(re.fullmatch(r"[0-9]{3}", text) for text in bare):
        return ambiguous
    return [text for text in ambiguous if "," in text]


def _fallback_format(
    column: Column, readings: Mapping[str, Readings], seen: set[ValueFormat | None], cells: Cells
) -> ValueFormat | None:
    formats = seen & ({"dmy", "mdy"} if column.kind == "date" else {"point", "comma"})
    if len(formats) == 1:
        return formats.pop()
    if doubtful := _ambiguous_cells(column, readings):
        raise unreadable_error(row_of(cells, doubtful[0]), column, doubtful[0])
    return None

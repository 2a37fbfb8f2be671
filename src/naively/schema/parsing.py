"""Cells read as floats: the numbers, dates and truth values of one column."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.arrays import Floats
from naively.errors import Message, Notice
from naively.names import column_flag, flag, shown
from naively.schema.coding import canonical, distinct
from naively.schema.columns import Column, Spelling
from naively.schema.dates import date_readings
from naively.schema.numbers import ANSWERS, GAPS, Readings, evident_spelling, number_readings
from naively.schema.units import without_unit
from naively.sources.buffers import from_strings, to_floats, to_mask, to_numpy
from naively.sources.cells import Cells, as_array, is_strings, spell

# Below this many rows, reading each cell in Python is faster than calling Arrow.
_FEW = 16
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TIMESTAMPS = (pa.timestamp("us"), pa.timestamp("us", "UTC"))
_HOLDS = {"binary": "true or false", "date": "dates", "counts": "counts"}


class Misfit(Notice):
    """A cell that does not fit its column's kind. `row` is its position in the batch."""

    def __init__(self, row: int, cause: str | Message, fix: str | Message = "") -> None:
        super().__init__(cause, fix)
        self.row = row


def parse(cells: Cells, column: Column, missing: Collection[str]) -> Floats:
    """The cells as finite floats, NaN where empty. Raises Misfit."""
    values = quick_floats(cells, column, missing)
    return _read_distinct(cells, column, missing) if values is None else checked(values, column)


def checked(values: Floats, column: Column) -> Floats:
    """The values, if each is empty or one that the column can hold. Raises Misfit."""
    wrong = np.isinf(values)
    if column.kind == "binary":
        wrong = (values != 0) & (values != 1) & ~np.isnan(values)
    if np.count_nonzero(wrong):
        row = int(wrong.argmax())
        raise Misfit(row, misfit(column, canonical(values[row])))
    return values


def without_missing(values: Floats, missing: Collection[str]) -> Floats:
    """The values with NaN for those, such as -999, that the user says stand for an empty cell."""
    for text in missing:
        try:
            values = np.where(values == float(text), np.nan, values)
        except ValueError:
            continue
    return values


def misfit(column: Column, text: str) -> str:
    """What to say of a cell that does not fit its column."""
    holds = f"numbers in {shown(column.unit)}" if column.unit else "numbers"
    problem = (
        f"column {shown(column.name)} holds {_HOLDS.get(column.kind, holds)}, but this cell is "
        f"{shown(text)}. Pass {flag('missing', text)} to treat it as empty"
    )
    if column.asked:
        return problem + "."
    kind = "number" if column.kind == "binary" and number_readings(text) else "category"
    return f"{problem}, or train with {column_flag(column.name, kind)}."


def padded_misfit(name: str, text: str) -> str:
    """What to say of a lone cell with zeros in front among numbers."""
    return (
        f"column {shown(name)} holds numbers, but {shown(text)} looks like a code. Train with "
        f"{column_flag(name, 'category')} to keep its zeros, or {column_flag(name, 'number')}."
    )


def ambiguity(column: Column, text: str) -> str:
    """What to say of a cell that can be read two ways."""
    name = column.name
    if column.kind == "date":
        return (
            f"column {shown(name)} holds dates, but {shown(text)} could have the day or the month "
            f"first. Train with {column_flag(name, 'date:dmy')} for day first, or "
            f"{column_flag(name, 'date:mdy')} for month first."
        )
    return (
        f"column {shown(name)} holds numbers, but the mark in {shown(text)} could be a decimal "
        f"mark or a thousands mark. Train with {column_flag(name, 'number:point')} if numbers are "
        f"written as 1,234.5, or {column_flag(name, 'number:comma')} if as 1.234,5."
    )


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_boolean(kind)
    )


def is_dated(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def quick_floats(cells: Cells, column: Column, missing: Collection[str]) -> Floats | None:
    """The cells as floats, if they are typed or so plainly written that Arrow can read them."""
    if is_strings(cells):
        if len(cells) < _FEW or column.spelling == "comma" or column.kind == "binary":
            return None
        typed = _cast(as_array(cells), column, missing)
        return None if typed is None else quick_floats(typed, column, missing)
    cells = as_array(cells)
    if column.kind == "date":
        return _seconds(cells) if is_dated(cells.type) else None
    if pa.types.is_duration(cells.type):
        return _seconds(cells)
    if pa.types.is_interval(cells.type):
        return _interval_seconds(cells)
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())  # The direct cast does not round right.
    return without_missing(to_floats(cells), missing) if _is_numeric(cells.type) else None


def _cast(texts: pa.Array, column: Column, missing: Collection[str]) -> pa.Array | None:
    targets = _TIMESTAMPS if column.kind == "date" else (pa.float64(),)
    typed = None if missing else _first_cast(texts, targets)
    if typed is None:
        texts = pc.utf8_trim_whitespace(texts)
        gaps = from_strings([*GAPS, *map(str.upper, GAPS), *missing]).cast(texts.type)
        texts = pc.if_else(pc.is_in(texts, value_set=gaps), pa.nulls(1, texts.type)[0], texts)
        typed = _first_cast(texts, targets)
    return typed


def _first_cast(texts: pa.Array, targets: Iterable[pa.DataType]) -> pa.Array | None:
    for target in targets:
        with suppress(pa.ArrowInvalid):
            # A cast reads on past the cells that fail, and slowly, so a few are tried first.
            texts.slice(0, _FEW).cast(target)
            return texts.cast(target)
    return None


def _seconds(cells: pa.Array) -> Floats:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = to_numpy(cells.view(pa.int64()), np.int64, 0)
    whole, part = np.divmod(ticks, _PER_SECOND[cells.type.unit])
    seconds = whole + part / _PER_SECOND[cells.type.unit]
    return np.where(to_mask(cells.is_valid()), seconds, np.nan)


def _interval_seconds(cells: pa.Array) -> Floats:
    """DuckDB's durations, with a month of 30 days as it has."""
    return np.array(
        [
            span and (30 * span.months + span.days) * 86_400 + span.nanoseconds / 10**9
            for span in cells.to_pylist()
        ],
        np.float64,
    )


def readings_of(text: str, column: Column) -> Readings:
    if column.kind == "date":
        return date_readings(text)
    if column.kind != "binary" and text.lower() not in ("true", "false"):
        return number_readings(without_unit(text, column.unit))
    answer = ANSWERS.get(canonical(text).lower())
    return {} if answer is None else {"point": answer, "comma": answer}


def _read_distinct(cells: Cells, column: Column, missing: Collection[str]) -> Floats:
    codes, values = distinct(cells)
    texts = [spell(value).strip() for value in values]
    known = {
        code: readings_of(text, column)
        for code, text in enumerate(texts)
        if text.lower() not in GAPS and not (missing and canonical(text) in missing)
    }
    # A model may be asked about a file that is written the other way, and that shows it.
    spelling = column.spelling
    if spelling is None or (column.kind != "date" and not column.asked):
        spelling = evident_spelling(known.values()) or spelling
    floats = [math.nan] * (len(texts) + 1)
    for code, readings in known.items():
        value = _choose(readings, spelling, texts[code])
        if value is None:
            raise Misfit(int((codes == code).argmax()), _refusal(column, texts[code], readings))
        floats[code] = value
    read = np.array(floats)
    return (read if column.kind == "date" else without_missing(read, missing))[codes]


def _choose(readings: Readings, spelling: Spelling | None, text: str) -> float | None:
    if spelling is not None and spelling in readings:
        return readings[spelling]
    if "dmy" in readings or "mdy" in readings:
        # One date against the column's order casts doubt on all that could go either way.
        agreed = spelling is None and readings.get("dmy") == readings.get("mdy")
        return readings["dmy"] if agreed else None
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    return None if "," in text else readings.get("point")


def _refusal(column: Column, text: str, readings: Readings) -> str:
    if not readings:
        return misfit(column, text)
    if len(readings) > 1:
        return ambiguity(column, text)
    first = "day" if "dmy" in readings else "month"
    return (
        f"column {shown(column.name)} holds dates, and {shown(text)} has the {first} first, but "
        "others do not. Write them all one way, such as 2024-12-31."
    )

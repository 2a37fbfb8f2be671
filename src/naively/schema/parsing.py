"""Parsing a column of numbers, dates or booleans into floats, and inferring how it is written."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base.errors import Message, Option, shortened, shown
from naively.base.types import Floats
from naively.io import cells as io_cells
from naively.io.batch import Batch
from naively.io.cells import Cells, as_array, distinct, is_strings, to_seconds, without_numerals
from naively.schema import numbers
from naively.schema.coding import canonical, layout_of, probe, row_of
from naively.schema.columns import CellError, Column, ValueFormat
from naively.schema.dates import date_readings, layout_readings, likely_layout, zones_in
from naively.schema.numbers import ANSWERS, GAPS, Readings, amount_readings, evident_format

# Below this many rows, reading each cell in Python is faster than calling Arrow.
_FEW_ROWS = 16
_TIMESTAMPS = (pa.timestamp("us"), pa.timestamp("us", "UTC"))
DATE_ARRAYS = pa.TimestampArray, pa.Date32Array, pa.Date64Array
_HOLDS = {"binary": "true or false", "date": "dates", "counts": "counts"}
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)
_BOUND = r"[<>≤≥]|\d+\+|.*\b(?:less|more|over|under|before|after)\b"
_BOUND_OR_NO_DIGIT = re.compile(rf"(?:{_BOUND}).*|\D*", re.DOTALL | re.IGNORECASE)
# Cells such as 0.5 or 12.25, in which the point cannot be a thousands separator.
_DECIMAL_POINT = r"\.([0-9]{1,2}|[0-9]{4,})$|^-?0\."
_THREE_PAIRS = re.compile(r"\d\d([-/.])\d\d\1\d\d")
_YEAR = 365 * 86_400


def parse(cells: Cells, column: Column, missing: Collection[str]) -> Floats:
    """The cells as finite floats, NaN where empty or a word. Raises CellError."""
    values = quick_floats(cells, column, missing)
    if values is not None:
        return checked(values, column)
    if column.kind not in ("number", "counts") or not io_cells.has_numerals(cells):
        return _read_distinct(cells, column, missing)
    typed = np.array([float(cell) if type(cell) is io_cells.Numeral else np.nan for cell in cells])
    written = _read_distinct(without_numerals(cells), column, missing)
    return checked(np.fmax(without_missing(typed, missing), written), column)


def checked(values: Floats, column: Column) -> Floats:
    """The values, if each is empty or one that the column can hold. Raises CellError."""
    wrong = np.isinf(values)
    if column.kind == "binary":
        wrong = (values != 0) & (values != 1) & ~np.isnan(values)
    if np.count_nonzero(wrong):
        row = int(wrong.argmax())
        raise mismatch_error(row, column, canonical(values[row]))
    return values


def without_missing(values: Floats, missing: Collection[str]) -> Floats:
    """The values with NaN for those, such as -999, that the user says stand for an empty cell."""
    for text in missing:
        with suppress(ValueError):
            values = np.where(values == float(text), np.nan, values)
    return values


def kind_option(name: str, kind: str) -> Option:
    """The option that sets one column's kind, for a message."""
    return Option("columns", {shortened(name): kind})


def column_error(row: int, name: str, problem: str, fix: str, *kinds: str) -> CellError:
    """`fix` is a template, whose fields are the options that give the column these kinds."""
    options = (kind_option(name, kind) for kind in kinds)
    return CellError(row, f"column {shown(name)} {problem}.", Message(fix, *options))


def mismatch_error(row: int, column: Column, text: str) -> CellError:
    """The error for a cell that does not parse as its column's kind."""
    in_unit = f" in {shown(unit)}" if (unit := column.unit or column.symbol) else ""
    holds = _HOLDS.get(column.kind, f"numbers{in_unit}")
    cause = f"column {shown(column.name)} holds {holds}, but this cell is {shown(text)}."
    kind = "number" if column.kind == "binary" and amount_readings(text, None, None) else "category"
    other = "" if column.asked else Message(", or train with {}", kind_option(column.name, kind))
    fix = Message("Pass {missing} to treat it as empty{}.", other, missing=shortened(text))
    if column.kind == "date" and text.lower() not in GAPS and any(map(str.isdigit, text)):
        if layout := likely_layout(text):
            meaning = "Excel's day numbers" if layout == "excel" else "Unix times"
            option = kind_option(column.name, f"date:{layout}")
            fix = Message("Pass {} if such cells are {}. {}", option, meaning, fix)
        else:
            option = kind_option(column.name, "date:PATTERN")
            fix = Message("{} If it is a date, pass {}, such as %Y-%m for 2024-03.", fix, option)
    return CellError(row, cause, fix)


def leading_zeros_error(row: int, name: str, text: str) -> CellError:
    """The error for a lone cell with leading zeros among numbers."""
    problem = f"holds numbers, but {shown(text)} looks like a code"
    fix = "Train with {} to keep its zeros, or {}."
    return column_error(row, name, problem, fix, "category", "number")


def _unreadable_error(row: int, column: Column, text: str) -> CellError:
    """The error for a cell that has no value, two values, or one in the wrong format."""
    readings = _readings_of(text, column)
    if not readings:
        return mismatch_error(row, column, text)
    kind = "date" if column.kind == "date" else "number"
    if kind == "number":
        doubt = f"the separator in {shown(text)} could mark decimals or thousands"
        fix = "Pass {} for 1,234.5, or {} for 1.234,5."
    elif len(readings) > 1:
        doubt = f"{shown(text)} could have the day or the month first"
        fix = "Pass {} for day first, or {} for month first."
    else:
        first = "day" if "dmy" in readings else "month"
        doubt = f"{shown(text)} has the {first} first, unlike others"
        fix = "Write all dates one way, such as 2024-12-31, or pass {} if all of these are like it."
    kinds = (f"{kind}:{value_format}" for value_format in readings)
    return column_error(row, column.name, f"holds {kind}s, but {doubt}", fix, *kinds)


def quick_floats(cells: Cells, column: Column, missing: Collection[str]) -> Floats | None:
    """The cells as floats, if they are typed or Arrow can cast them. Otherwise None."""
    if is_strings(cells):
        is_special = column.spelling == "comma" or column.layout or column.kind == "binary"
        if len(cells) < _FEW_ROWS or is_special:
            return None
        typed = _cast(as_array(cells), column, missing)
        return None if typed is None else quick_floats(typed, column, missing)
    cells = as_array(cells)
    if pa.types.is_dictionary(cells.type) and not is_strings(cells.dictionary):
        cells = cells.dictionary_decode()
    if column.kind == "date":
        return to_seconds(cells) if isinstance(cells, DATE_ARRAYS) else None
    if io_cells.is_duration(cells):
        return to_seconds(cells)
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())  # The direct cast does not round right.
    is_numeric = isinstance(cells, pa.IntegerArray | pa.FloatingPointArray | pa.BooleanArray)
    return without_missing(io_cells.to_floats(cells), missing) if is_numeric else None


def _cast(texts: pa.Array, column: Column, missing: Collection[str]) -> pa.Array | None:
    missing = (*missing, *column.all_words)
    # Clearing the gaps takes longer than the cast, so the texts are first tried as they are.
    for has_gaps in (True,) if missing else (False, True):
        if has_gaps:
            texts = pc.utf8_trim_whitespace(texts)
            gaps = io_cells.from_strings([*GAPS, *map(str.upper, GAPS), *missing]).cast(texts.type)
            texts = pc.if_else(pc.is_in(texts, value_set=gaps), pa.nulls(1, texts.type)[0], texts)
        for target in _TIMESTAMPS if column.kind == "date" else (pa.float64(),):
            with suppress(pa.ArrowInvalid):
                # A failing cast is slow and does not stop early, so a few cells are tried first.
                texts.slice(0, _FEW_ROWS).cast(target)
                return texts.cast(target)
    return None


def _readings_of(text: str, column: Column) -> Readings:
    """What a trimmed text can mean in this column, by format."""
    if column.kind == "date":
        return layout_readings(text, column.layout) if column.layout else date_readings(text)
    if column.kind == "binary" or text.lower() in ("true", "false"):
        answer = ANSWERS.get(canonical(text).lower())
        return {} if answer is None else {"point": answer, "comma": answer}
    # An amount in another currency is on another scale.
    if column.symbol and not column.asked and numbers.symbols([text]).keys() - {column.symbol}:
        return {}
    return amount_readings(text, column.unit, column.minus)


def is_word(text: str, column: Column) -> bool:
    """Whether a trimmed text is a word among numbers or dates, such as "<1" or "never".

    Digits beside another unit, or in a date that does not parse, are a mistake and no word.
    """
    is_infinite = column.kind == "number" and _INFINITY.fullmatch(text)
    if column.kind not in ("number", "date") or text.lower() in GAPS or is_infinite:
        return False
    if (column.unit or column.kind == "date") and not _BOUND_OR_NO_DIGIT.fullmatch(text):
        return False
    return not _readings_of(text, column)


def _read_distinct(cells: Cells, column: Column, missing: Collection[str]) -> Floats:
    codes, values = distinct(cells)
    texts = [io_cells.spell(value).strip() for value in values]
    known = {
        code: _readings_of(text, column)
        for code, text in enumerate(texts)
        if text.lower() not in GAPS and not (missing and canonical(text) in missing)
    }
    # Data to predict may use the other decimal separator, so its own cells take precedence.
    value_format = column.spelling
    if value_format is None or (column.kind != "date" and not column.asked):
        value_format = evident_format(known.values()) or value_format
    floats = [math.nan] * (len(texts) + 1)
    for code, readings in known.items():
        value = _choose(readings, value_format, texts[code])
        if value is not None:
            floats[code] = value
        elif not (column.all_words and is_word(texts[code], column)):
            rows = np.flatnonzero(codes == code)[:2].tolist()
            error = _unreadable_error(rows[0], column, texts[code])
            error.rows = rows  # A second row tells a word that recurs from a stray one.
            raise error
    read = np.array(floats)
    return (read if column.kind == "date" else without_missing(read, missing))[codes]


def _choose(readings: Readings, value_format: ValueFormat | None, text: str) -> float | None:
    if value_format is not None and value_format in readings:
        return readings[value_format]
    if "dmy" in readings or "mdy" in readings:
        # A date in the other order is refused, since it makes every ambiguous date suspect.
        agreed = value_format is None and readings.get("dmy") == readings.get("mdy")
        return readings["dmy"] if agreed else None
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    return None if "," in text else readings.get("point")


def with_formats(columns: list[Column], sample: Batch, missing: Collection[str]) -> list[Column]:
    """The columns with their formats set. One whose cells do not show it follows the others.

    Raises CellError if none shows it.
    """
    written = {
        column.name: _sampled_readings(column, without_numerals(sample.columns[column.name]))
        for column in columns
        if column.kind in ("number", "counts", "date")
        and not (column.spelling or column.layout)
        and (column.kind == "date" or column.name not in sample.numeric)
        and is_strings(sample.columns[column.name])
    }
    own = {name: evident_format(readings.values()) for name, readings in written.items()}
    seen = {*own.values(), *(column.spelling for column in columns)}
    settled = []
    for column in columns:
        cells = sample.columns[column.name]
        if column.name in written:
            _check_year_is_last(column, written[column.name], cells)
            form = own[column.name] or _fallback_format(column, written[column.name], seen, cells)
            column = column.replace(spelling=form)
        if column.kind == "date":
            column = column.replace(zoned=_is_zoned(cells))
        if (
            column.kind == "category"
            and not io_cells.is_nested(cells)
            and layout_of(probe(cells), missing)
        ):
            column = column.replace(layout=layout_of(cells, missing))
        settled.append(column)
    return settled


def _is_zoned(cells: Cells) -> bool:
    if not is_strings(cells):
        return bool(getattr(as_array(cells).type, "tz", None))
    return True in zones_in("\n".join(distinct(probe(cells))[1]))


def _sampled_readings(column: Column, cells: Cells) -> dict[str, Readings]:
    """What some of the cells can mean: as many as it takes to show their format."""
    part = as_array(probe(cells))
    # Most tables are settled here, without reading more than a few cells in Python.
    if column.kind != "date" and not pc.match_substring(part, ",").true_count:
        if not pc.match_substring(part, ".").true_count:
            return {}
        part = part.filter(pc.match_substring_regex(part, _DECIMAL_POINT))[:8] or part
    for some in (part, cells):
        readings = {text.strip(): _readings_of(text.strip(), column) for text in distinct(some)[1]}
        if evident_format(readings.values()) or not _ambiguous_cells(column, readings):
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
        raise _unreadable_error(row_of(cells, doubtful[0]), column, doubtful[0])
    return None

"""Rows below the header that describe the columns: questions, units, or types and roles."""

from __future__ import annotations

import re
from collections.abc import Sequence

Row = Sequence[str]

# Including the row of names.
MOST_HEADER_ROWS = 4
_FEWEST_DATA_ROWS = 3
_QUALTRICS = re.compile(r"""\{\s*["']ImportId["']""")
_SURVEY_MONKEY = frozenset(["Response", "Open-Ended Response"])
_ORANGE_TYPE = re.compile(r"c|continuous|d|discrete|s|string|text|t|time|basket")
_ORANGE_ROLE = re.compile(r"(?:(?:c|class|m|meta|i|ignore|w|weight|\S+=\S*)(?: +|$))*")
_NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£]?\d[-+\d.,:/ TZeE%)]*")
_NO_ANSWER = re.compile(r"\W*|#?n/?a|nan|null|none|missing|unknown|-?inf", re.IGNORECASE)


def extra_header_rows(rows: Sequence[Row], *, tab_file: bool) -> int:
    """How many of the first non-blank `rows` below the names are not data."""
    rows = [[cell.strip() for cell in row] for row in rows]
    known = _qualtrics(rows) or _orange(rows, tab_file) or _known_second_row(rows)
    return known or _unlike_the_data(rows)


def _known_second_row(rows: Sequence[Row]) -> int:
    """SurveyMonkey's row of answer types, or the dashes with which SQL clients underline names."""
    if not rows:
        return 0
    is_survey = not rows[0][0] and not _SURVEY_MONKEY.isdisjoint(rows[0])
    is_rule = all(set(cell) == {"-"} for cell in rows[0]) and max(map(len, rows[0])) > 2
    return int(is_survey or is_rule)


def _qualtrics(rows: Sequence[Row]) -> int:
    """Up to the row that has an import id for each question."""
    marked = (at for at, row in enumerate(rows[:2], 1) if all(map(_QUALTRICS.match, row[:2])))
    return next(marked, 0)


def _orange(rows: Sequence[Row], tab_file: bool) -> int:
    """A row of types, where a category may list its values instead, and a row of roles."""
    if not rows or not all(_ORANGE_TYPE.fullmatch(c) or " " in c or not c for c in rows[0]):
        return 0
    roles = rows[1] if len(rows) > 1 and all(map(_ORANGE_ROLE.fullmatch, rows[1])) else []
    # A single letter may well be a value, so some cell must be a whole keyword.
    if {"class", "meta", "ignore"}.intersection(" ".join(roles).split()):
        return 2 if tab_file or any(map(_ORANGE_TYPE.fullmatch, rows[0])) else 0
    if tab_file and {"continuous", "discrete", "string"}.intersection(rows[0]):
        return 2 if roles else 1
    return 0


def _unlike_the_data(rows: Sequence[Row]) -> int:
    for count in range(min(MOST_HEADER_ROWS - 1, len(rows) - _FEWEST_DATA_ROWS), 0, -1):
        if all(_describes(row, rows[count:]) for row in rows[:count]):
            return count
    return 0


def _describes(row: Row, data: Sequence[Row]) -> bool:
    """Whether a row fits none of the columns that hold numbers, dates or a few recurring values.

    One must have a word above numbers, or a question, and another must miss too or be blank.
    """
    misfits, clear = 0, False
    for at, cell in enumerate(row):
        if _NO_ANSWER.fullmatch(cell):
            continue
        if _NUMBER_OR_DATE.fullmatch(cell):
            return False
        below = [r[at] for r in data if at < len(r) and not _NO_ANSWER.fullmatch(r[at])]
        if cell in below:
            return False
        if len(below) >= _FEWEST_DATA_ROWS:
            numeric = all(map(_NUMBER_OR_DATE.fullmatch, below))
            misfits += numeric or 2 * len(set(below)) <= len(below)
            # A cell such as "<5" or "12 kg" is a value that is written another way.
            clear |= numeric and not re.match(r"\W*\d", cell)
            clear |= cell.endswith("?") and len(set(below)) <= len(below) // 3 and misfits > 2
    return clear and (misfits > 1 or (len(row) > 2 and sum(map(bool, row)) == 1))

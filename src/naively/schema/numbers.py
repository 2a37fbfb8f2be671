"""Numbers and truth values, as people write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from naively.schema.columns import Spelling

# What people and spreadsheets put where a number or a date is not known. Among words these are
# values like any other: NA is also Namibia.
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_UNKNOWN = ("na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "\\n")
GAPS = frozenset(["", "?", "-", "--", "–", "—", ".", *_UNKNOWN, *SPREADSHEET_ERRORS])
TRUTHS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
# Read in a binary column, but not enough to make a column binary: "f" is also a sex.
ANSWERS = TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}

# So that no whole number overflows a float, and prose is turned down at once.
_LONGEST = 300
_CURRENCY = r"(?:[$€£¥₹]\s?)?"
_DRESSED = re.compile(
    rf"(?P<open>\()?{_CURRENCY}(?P<sign>[-+−])?{_CURRENCY}"
    r"(?P<digits>[0-9.,](?:[0-9.,'’ \u00a0\u202f]*[0-9.])?)(?P<power>[eE][-+]?[0-9]+)?"
    r"(?:\s?(?P<unit>[$€£¥₹%]))?(?(open)\))"
)
# Money that is written with a decimal point, so that $1,200 is not in doubt.
_POINTED_MONEY = re.compile(r"[-+−(]?[$£¥₹]")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋％￥", "0123456789.,-+%¥")
_SEPARATORS = re.compile(r"[^0-9]")
_PLAIN = re.compile(r"-?[0-9]+")


def _marked(mark: str, group: str) -> re.Pattern[str]:
    """Digits ungrouped, in threes, or in India's twos and a three; then the fraction."""
    return re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'’ \u00a0\u202f][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}})"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?"
    )


_MARKED: dict[Spelling, re.Pattern[str]] = {"point": _marked(".", ","), "comma": _marked(",", ".")}
# Zeros in front, which a number would lose.
PADDED = r"^0[0-9]+$"

# What a text means under each spelling that can read it. Empty if none can.
Readings = dict[Spelling, float]


def number_readings(text: str) -> Readings:
    """The finite numbers that a trimmed text can mean, with a decimal point or a decimal comma."""
    if len(text) > _LONGEST:
        return {}
    if _PLAIN.fullmatch(text):
        return {"point": float(text), "comma": float(text)}
    dressed = _DRESSED.fullmatch(text if text.isascii() else text.translate(_FULL_WIDTH))
    if dressed is None:
        return {}
    sign = "-" if dressed["open"] or dressed["sign"] in ("-", "−") else ""
    readings: Readings = {}
    for spelling, pattern in _MARKED.items():
        parts = pattern.fullmatch(dressed["digits"])
        if parts and (parts["whole"] or parts["fraction"]):
            whole = _SEPARATORS.sub("", parts["whole"])
            value = float(f"{sign}{whole}.{parts['fraction'] or ''}{dressed['power'] or ''}")
            if math.isfinite(value):
                readings[spelling] = value / 100 if dressed["unit"] == "%" else value
    if "," in text and is_ambiguous(readings) and _POINTED_MONEY.match(text):
        del readings["comma"]
    return readings


def is_ambiguous(readings: Readings) -> bool:
    return len(set(readings.values())) > 1


def evident_spelling(cells: Iterable[Readings]) -> Spelling | None:
    """The spelling of the cells that can be read only one way, if there are some and all agree."""
    spellings = {next(iter(readings)) for readings in cells if len(readings) == 1}
    return spellings.pop() if len(spellings) == 1 else None

"""The unit that a column's numbers are written with, as in "5 kg" or "USD 12"."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from naively.schema.numbers import PADDED, number_readings

_LONGEST = 48
_LETTER = r"[^\W\d_]"
# Other letters in front of digits, as in "INV 1001", make a code.
_BEFORE = re.compile(
    r"(?P<unit>USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|[A-Z]{1,2}\$)\s?(?P<n>.+)"
)
_AFTER = re.compile(rf"(?P<n>.*[0-9])\s?(?P<unit>°?{_LETTER}{{1,8}}(?:/{_LETTER}{{1,4}})?\.?|°)")
# These change what the digits mean: 1.5k is more than 900.
_NOT_UNITS = frozenset(["k", "K", "M", "B", "mn", "bn", "st", "nd", "rd", "th", "am", "pm"])


def without_unit(text: str, unit: str | None) -> str:
    """A trimmed text without this unit. Any other stays, so that it is not read as a number."""
    if unit is None:
        return text
    number, own = _split(text)
    return number if own == unit else text


def commonest_unit(texts: Iterable[str]) -> tuple[str | None, int]:
    """The unit that the most of these trimmed texts have after or before a number, and how many."""
    units = Counter(
        unit
        for number, unit in map(_split, texts)
        if unit and number_readings(number) and not re.match(PADDED, number)
    )
    # Ties go by name, so that the order of the rows plays no part.
    return max(sorted(units.items()), key=lambda pair: pair[1], default=(None, 0))


def _split(text: str) -> tuple[str, str | None]:
    found = len(text) <= _LONGEST and (_BEFORE.fullmatch(text) or _AFTER.fullmatch(text))
    if not found or found["unit"] in _NOT_UNITS:
        return text, None
    # "1 day" and "2 days" have one unit, but "m" and "ms" are two.
    unit = found["unit"].removesuffix(".")
    return found["n"], unit.removesuffix("s") if len(unit) > 2 else unit

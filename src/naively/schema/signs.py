"""The ways that banks and ledgers write the sign of an amount."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from naively.schema.columns import Mark

_LONGEST = 64
_AROUND_DIGITS = re.compile(r"(\D*)(\d(?:.*\d)?)(\D*)", re.DOTALL)
_SIGN = re.compile(r"[-+−–()]|(?<![^\W\d])[CD]R(?![^\W\d])\.?", re.IGNORECASE)
_CENTS = re.compile(r"[.,]\d\d$")
# A dash after digits that is no minus: 12.- is a round price, and 36-month an adjective.
_DASH = re.compile(r"[.,]| ?[-−–][^\W\d]")
_MINUS = ("-", "−", "–", "()")


class Signed(NamedTuple):
    """A cell split into its sign, such as "-", "()" or "CR", and the rest. The sign may be ""."""

    sign: str
    amount: str

    def is_negative(self, minus: Mark | None) -> bool:
        """Unless a column says otherwise, a debit is negative, as on a bank statement."""
        return self.sign in _MINUS or self.sign == (minus or "DR")


def split_sign(text: str) -> Signed:
    """A trimmed text without its one sign, which may stand on either side of digits and units."""
    found = len(text) <= _LONGEST and _AROUND_DIGITS.fullmatch(text)
    if not found:
        return Signed("", text)
    start, digits, end = found.groups()
    before, after = ("".join(_SIGN.findall(part)).upper().rstrip(".") for part in (start, end))
    sign = before + after
    if (before, after) == ("(", ")"):
        is_sign = True
    elif (before and after) or sign not in ("+", "-", "−", "–", "CR", "DR"):
        is_sign = False
    elif after == "+" or before.isalpha():
        is_sign = bool(_CENTS.search(digits))  # 65+ is an age group, and CR 1001 a code.
    else:
        # 2- is a grade.
        is_sign = after not in _MINUS or (len(digits) > 1 and not _DASH.match(end))
    if not is_sign:
        return Signed("", text)
    return Signed(sign, (_SIGN.sub("", start) + digits + _SIGN.sub("", end)).strip())


def minus_mark(cells: Iterable[Signed]) -> Mark | None:
    """Which of CR and DR is negative in a column: DR if it has one. Unmarked cells are positive."""
    signs = {cell.sign for cell in cells}
    return "DR" if "DR" in signs else "CR" if "CR" in signs else None


def has_cents(cell: Signed) -> bool:
    return re.search(r"\d[.,]\d", cell.amount) is not None

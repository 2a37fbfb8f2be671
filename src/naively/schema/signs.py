"""The ways that banks and ledgers write the sign of an amount."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from naively.schema.columns import Mark

_LONGEST = 64
_AROUND_DIGITS = re.compile(r"(\D*)(\d(?:.*\d)?)(\D*)", re.DOTALL)
# The capital of DB tells it from decibels.
_MARK = r"(?:[CcDd][Rr]|D[Bb]|[Cc]redit|CREDIT|[Dd]ebit|DEBIT)(?![^\W\d])\.?"
_SIGN = re.compile(rf"\({_MARK}\)|(?<![^\W\d]){_MARK}|[-+−–()]")
# Debit and credit as one letter, in English and the Romance languages, and in German.
_LETTERS: dict[Mark, str] = {"D": "C", "S": "H"}
_LETTERED = re.compile(r"(.*[.,][0-9]{2}) ?([CDHS])")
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
        return self.sign in _MINUS or self.sign in (minus, "CR" if minus == "CR" else "DR")


def split_sign(text: str, minus: Mark | None = None) -> Signed:
    """A trimmed text without its one sign, which may stand on either side of digits and units.

    A single letter may be a unit, so it is a sign only if it is `minus` or its opposite.
    """
    lettered = minus in _LETTERS and _LETTERED.fullmatch(text)
    if minus and lettered and lettered[2] in (minus, _LETTERS[minus]):
        return Signed(lettered[2], lettered[1])
    found = len(text) <= _LONGEST and _AROUND_DIGITS.fullmatch(text)
    if not found:
        return Signed("", text)
    start, digits, end = found.groups()
    before, after = ("".join(map(_standard, _SIGN.findall(part))) for part in (start, end))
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


def _standard(sign: str) -> str:
    """CR or DR for any spelling of credit or debit. Other signs are unchanged."""
    return sign if len(sign) == 1 else sign.lstrip("(")[0].upper() + "R"


def split_signs(texts: Collection[str]) -> tuple[list[Signed], Mark | None]:
    """A column's texts without their signs, and its negative mark: the debit if it has one.

    Unmarked cells are positive.
    """
    letters = {found[2] for found in map(_LETTERED.fullmatch, texts) if found}
    lettered = next((mark for mark, credit in _LETTERS.items() if letters == {mark, credit}), None)
    signed = [split_sign(text, lettered) for text in texts]
    signs = {cell.sign for cell in signed}
    return signed, lettered or ("DR" if "DR" in signs else "CR" if "CR" in signs else None)


def has_cents(cell: Signed) -> bool:
    return re.search(r"\d[.,]\d", cell.amount) is not None

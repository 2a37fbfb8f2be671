"""Numbers and booleans in text, with their separators, currency signs and marks of sign."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from naively.schema.columns import Mark, ValueFormat

# Markers of a missing number or date. In a column of strings they are ordinary values: NA is also
# Namibia.
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_UNKNOWN = ("na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "\\n")
GAPS = frozenset(["", "?", "-", "--", "–", "—", ".", *_UNKNOWN, *SPREADSHEET_ERRORS])
TRUTHS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
# Read in a binary column, but not enough to make a column binary: "f" is also a sex.
ANSWERS = TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0, "on": 1.0}

# So that no integer overflows a float, and long text is rejected at once.
_LONGEST = 300
_CURRENCY_SIGNS = r"$£¥฿\u20a0-\u20c0"
_CURRENCY = rf"(?:[{_CURRENCY_SIGNS}]\s?)?"
# An apostrophe before the sign keeps a spreadsheet from running the cell as a formula.
_FORMATTED = re.compile(
    r"(?:'(?=[-+]))?"
    rf"(?P<open>\()?{_CURRENCY}(?P<sign>[-+−])?{_CURRENCY}"
    r"(?P<digits>[0-9.,](?:[0-9.,'’ \u00a0\u202f]*[0-9.])?)(?P<power>[eE][-+]?[0-9]+)?"
    rf"(?:\s?(?P<unit>[{_CURRENCY_SIGNS}%]))?(?P<close>\))?"
)
# Currencies that are written with a decimal point, so that $1,200 is not ambiguous.
_POINT_CURRENCY = re.compile(r"[-+−(]?[$£¥₹]")
# Zero, in a spreadsheet's accounting format.
_DASH_FOR_ZERO = re.compile(rf"[{_CURRENCY_SIGNS}]\s*-|-\s+[{_CURRENCY_SIGNS}]")
# Full-width, Arabic and Persian forms. Direction marks are dropped.
_TO_ASCII = str.maketrans(
    "".join(chr(zero + digit) for zero in (0xFF10, 0x660, 0x6F0) for digit in range(10))
    + "．，－＋％￥\u066b\u066c\u066a",
    "0123456789" * 3 + ".,-+%¥.,%",
    "\u200e\u200f\u061c",
)
_SYMBOL = re.compile(rf"[{_CURRENCY_SIGNS}%]")
_SEPARATORS = re.compile(r"[^0-9]")
_PLAIN = re.compile(r"-?[0-9]+")


def _digits_pattern(mark: str, group: str) -> re.Pattern[str]:
    """Digits with no grouping, thousands grouping or Indian grouping, then any fraction."""
    return re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'’ \u00a0\u202f][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}})"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?"
    )


_DIGITS: dict[ValueFormat, re.Pattern[str]] = {
    "point": _digits_pattern(".", ","),
    "comma": _digits_pattern(",", "."),
}
# Leading zeros, which a number would lose.
PADDED = re.compile(r"^0[0-9]+$")

_LONGEST_WITH_UNIT = 48
_LETTER = r"[^\W\d_]"
# A major currency, or a few letters before an amount with cents, as in "kr 12,50" or "R 12.50".
# Other letters in front of digits, as in "INV 1001" or "E11.65", make a code.
_UNIT_BEFORE = re.compile(
    r"(?P<unit>USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|[A-Z]{1,2}\$"
    rf"|(?:{_LETTER}{{2,3}}\.?|{_LETTER}(?=\s))(?=\s?-?[0-9][0-9.,'’\s]*(?<=[.,][0-9]{{2}})$))"
    r"\s?(?P<n>.+)"
)
_UNIT_AFTER = re.compile(
    rf"(?P<n>.*[0-9])\s?(?P<unit>°?{_LETTER}{{1,8}}(?:/{_LETTER}{{1,4}})?\.?|°)"
)
# These change what the digits mean: 1.5k is more than 900.
_NOT_UNITS = frozenset(["k", "K", "M", "B", "mn", "bn", "st", "nd", "rd", "th", "am", "pm"])

# A text's value in each format that can parse it. Empty if none can.
Readings = dict[ValueFormat, float]


def number_readings(text: str) -> Readings:
    """The finite numbers that a trimmed text can mean, with a decimal point or a decimal comma."""
    if len(text) > _LONGEST:
        return {}
    if _PLAIN.fullmatch(text):
        return {"point": float(text), "comma": float(text)}
    found = _FORMATTED.fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if found is None or bool(found["open"]) != bool(found["close"]):
        return {"point": 0.0, "comma": 0.0} if _DASH_FOR_ZERO.fullmatch(text) else {}
    sign = "-" if found["open"] or found["sign"] in ("-", "−") else ""
    readings: Readings = {}
    for value_format, pattern in _DIGITS.items():
        parts = pattern.fullmatch(found["digits"])
        if parts and (parts["whole"] or parts["fraction"]):
            whole = _SEPARATORS.sub("", parts["whole"])
            value = float(f"{sign}{whole}.{parts['fraction'] or ''}{found['power'] or ''}")
            if math.isfinite(value):
                readings[value_format] = value / 100 if found["unit"] == "%" else value
    if "," in text and is_ambiguous(readings) and _POINT_CURRENCY.match(text):
        del readings["comma"]
    return readings


def is_ambiguous(readings: Readings) -> bool:
    return len(set(readings.values())) > 1


def evident_format(cells: Iterable[Readings]) -> ValueFormat | None:
    """The format of the cells that parse in only one, if there are some and they all agree."""
    formats = {next(iter(readings)) for readings in cells if len(readings) == 1}
    return formats.pop() if len(formats) == 1 else None


def without_unit(text: str, unit: str | None) -> str:
    """A trimmed text without this unit. Any other unit stays, so that the text fails to parse."""
    if unit is None:
        return text
    number, own = _split_unit(text)
    return number if own == unit else text


def commonest_unit(texts: Iterable[str]) -> tuple[str | None, int]:
    """The most frequent unit in trimmed texts such as "5 kg" or "USD 12", and its count."""
    units = Counter(
        unit
        for number, unit in map(_split_unit, texts)
        if unit and number_readings(number) and not PADDED.match(number)
    )
    # Ties go by name, so that the order of the rows plays no part.
    return max(sorted(units.items()), key=lambda pair: pair[1], default=(None, 0))


def symbols(texts: Iterable[str]) -> Counter[str]:
    """How often each percent or currency sign occurs."""
    return Counter(_SYMBOL.findall("".join(texts)))


def usual_symbol(texts: Collection[str]) -> str | None:
    """The percent or currency sign that most of these numbers have, if there is one."""
    return next((symbol for symbol, n in symbols(texts).most_common(1) if 2 * n > len(texts)), None)


def _split_unit(text: str) -> tuple[str, str | None]:
    is_short = len(text) <= _LONGEST_WITH_UNIT
    found = is_short and (_UNIT_BEFORE.fullmatch(text) or _UNIT_AFTER.fullmatch(text))
    if not found or found["unit"] in _NOT_UNITS:
        return text, None
    # "1 day" and "2 days" have one unit, but "m" and "ms" are two.
    unit = found["unit"].removesuffix(".")
    return found["n"], unit.removesuffix("s") if len(unit) > 2 else unit


_LONGEST_SIGNED = 64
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


def split_sign(text: str, minus: Mark | None = None) -> Signed:
    """A trimmed text without its one sign, which may stand on either side of digits and units.

    A single letter may be a unit, so it is a sign only if it is `minus` or its opposite.
    """
    lettered = minus in _LETTERS and _LETTERED.fullmatch(text)
    if minus and lettered and lettered[2] in (minus, _LETTERS[minus]):
        return Signed(lettered[2], lettered[1])
    found = len(text) <= _LONGEST_SIGNED and _AROUND_DIGITS.fullmatch(text)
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


def amount_readings(text: str, unit: str | None, minus: Mark | None) -> Readings:
    """The numbers that a trimmed text can mean, which may have this unit and a bank's sign."""
    if readings := number_readings(without_unit(text, unit)):
        return readings
    sign, amount = split_sign(text, minus)
    readings = number_readings(without_unit(amount, unit)) if sign else {}
    # Unless a column says otherwise, a debit is negative, as on a bank statement.
    factor = -1 if sign in (*_MINUS, minus, "CR" if minus == "CR" else "DR") else 1
    return {value_format: factor * value for value_format, value in readings.items()}

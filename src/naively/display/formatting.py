"""Formatting of numbers and names. Control characters in users' text are escaped."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal, localcontext
from fractions import Fraction

# Controls, line breaks, and the marks that reverse the direction of the text after them.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
# Users' names and values are truncated to this many characters.
_NAME_WIDTH = 40
_READABLE = 10**40


def inert(value: object, most: int | None = None) -> str:
    """A value as one line of text with controls escaped, truncated to `most` characters."""
    text = str(value)
    if most is not None and len(text) > most:
        text = text[: most - 1] + "…"
    return text.translate(_ESCAPES)


def written(number: Fraction, longest: int = _READABLE) -> str:
    """A fraction in lowest terms, or rounded if its numerator or denominator reaches `longest`."""
    if max(number.numerator, number.denominator) < longest:
        return str(number)
    return f"≈{rounded(number)}"


def rounded(number: Fraction) -> str:
    # A float would round the product for a long document to 0.
    with localcontext(prec=4):
        return f"{Decimal(number.numerator) / Decimal(number.denominator):g}"


def short(value: object) -> str:
    return inert(value, _NAME_WIDTH)


def negated(label: object) -> str:
    """What to call the rows that lack a label, where a row may have several."""
    return f"not {label}"


def amount(count: float) -> str:
    """A count, which has a fraction only if rows were weighted."""
    if not 0.01 <= count < 1e15:
        return f"{count:.3g}"
    return f"{count:,.2f}".rstrip("0").rstrip(".")


def counted(count: float, one: str, many: str = "") -> str:
    return f"{amount(count)} {one if count == 1 else many or one + 's'}"


def some(names: Sequence[str], most: int) -> str:
    """The first names, and how many more there are."""
    first = ", ".join(names[:most])
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"

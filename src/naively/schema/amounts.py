"""Inferring the unit and the marks of sign that a column's numbers are written with."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from naively.schema.columns import Column
from naively.schema.numbers import Readings, commonest_unit, number_readings, symbols, without_unit
from naively.schema.parsing import readings_of
from naively.schema.signs import has_cents, split_sign, split_signs

# The most levels of an ordinal scale such as 1, 2, 3, "more", in which words are not mistakes.
MAX_LEVELS = 12
# The share of cells that may leave out the unit of the others.
BARE_SHARE = 0.05
_FEW_TEXTS = 32


def may_be_amounts(texts: Collection[str]) -> bool:
    """Whether any of a few of these texts is a number with a sign or a unit. It is quick."""
    some = sorted(texts)[:: max(len(texts) // _FEW_TEXTS, 1)]
    amounts = [cell.amount for cell in split_signs(some)[0]]
    return any(map(number_readings, amounts)) or commonest_unit(amounts)[1] > 0


def with_signs_and_unit(guess: Column, texts: Collection[str]) -> Column:
    """A column of numbers, with the unit and the marks of sign that these texts have."""
    signed, minus = split_signs(texts)
    marked = [cell for cell in signed if cell.sign.isalpha()]
    # A few values, as "36 months" and "60 months", or "2dr" and "4dr", do as well as categories.
    has_marks = len(marked) > MAX_LEVELS or any(map(has_cents, marked))
    # On every cell, Cr may be the Indian crore.
    if has_marks and {cell.sign for cell in signed} != {"CR"}:
        guess = replace(guess, reason=f"numbers, negative with {minus}", minus=minus)
        texts = [cell.amount for cell in signed]
    else:
        texts = [
            text if c.sign.isalpha() else c.amount for text, c in zip(texts, signed, strict=True)
        ]
    unit, times = commonest_unit(texts)
    if times <= MAX_LEVELS:
        return guess
    reason = guess.reason.replace("numbers", f"numbers in {unit}")
    return replace(guess, reason=reason, unit=unit)


def amount_readings(text: str, guess: Column) -> Readings:
    """The numbers that a text can mean, counting neither true and false nor a stray CR or DR."""
    if text in ("true", "false") or (not guess.minus and split_sign(text).sign.isalpha()):
        return number_readings(without_unit(text, guess.unit))
    return readings_of(text, guess)


def unless_unit_is_partial(column: Column, present: dict[str, int]) -> Column:
    """The column, or text if many cells lack its unit, which may then tell classes apart.

    It is marked as doubtful if a few cells lack the unit, or if their symbols differ.
    """
    if column.unit is None:
        return _doubtful_if_mixed(column, present)
    unitless = replace(column, unit=None)
    bare = sum(n for text, n in present.items() if any(amount_readings(text, unitless).values()))
    if bare > BARE_SHARE * sum(present.values()):
        reason = f"numbers, of which only some have {column.unit!r}"
        return Column(column.name, "text", reason, alternative="number")
    if bare:
        reason = f"{column.reason}, which a few of them lack"
        return replace(column, reason=reason, alternative="text")
    return column


def _doubtful_if_mixed(column: Column, texts: Collection[str]) -> Column:
    found = symbols(texts)
    if len(found) > 1:
        mixed = f"a mix of {' and '.join(sorted(found))}, which are not converted"
    elif found["%"] and any(
        "%" not in text and min(map(abs, number_readings(text).values()), default=0) > 1
        for text in texts
    ):
        mixed = "% on only some, which are divided by 100"
    else:
        return column
    return replace(column, reason=f"{column.reason}, with {mixed}", alternative="text")

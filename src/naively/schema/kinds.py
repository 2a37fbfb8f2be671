"""Inferring one column's kind, with any unit, signs and words, and checking later cells by it."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base.errors import Message, fold, listed, shown, warn
from naively.base.types import Floats
from naively.io.cells import Cells, as_array, from_numpy, is_nested, is_strings, to_floats, to_mask
from naively.schema import identifiers, numbers, parsing
from naively.schema.coding import probe, row_of, value_counts
from naively.schema.columns import Column
from naively.schema.dates import date_readings
from naively.schema.identifiers import ENOUGH_ROWS, are_unique, identifier, is_id_name
from naively.schema.numbers import GAPS, PADDED, TRUTHS, number_readings
from naively.schema.parsing import is_word

# The share of cells that may leave out the unit of the others.
_BARE_SHARE = 0.05
# The most levels of an ordinal scale such as 1, 2, 3, "more", in which words are not mistakes.
_MAX_LEVELS = 12
# Floats stop holding every integer exactly at about this size.
_LONG = 1e15
_MAX_WORDS = 100
_FEW_TEXTS = 32
_DECIMALS, _LIMIT = re.compile(r"\d[.,]\d"), re.compile(r"^([<>≤≥]=?) ?[\d.,]+")


def infer_kind(name: str, cells: Cells, missing: Collection[str], *, alone: bool) -> Column:
    """The column's kind. Raises CellError for a mistake among numbers or dates.

    `alone` says that the table has no other column to learn from.
    """
    if not isinstance(cells, list) and (typed := _typed_kind(name, cells, missing)):
        return typed
    for part in (probe(cells), cells):
        if (values := _plain_numbers(part, missing)) is not None:
            column = infer_float_kind(name, values)
        else:
            column = _written_kind(name, value_counts(part, missing), cells, alone)
        # One rare value would change these kinds, and a full scan of so few values is quick.
        if part is cells or not (column.kind == "binary" or column.blank):
            break
    return _with_words(column, cells, missing) if column.all_words else column


def infer_float_kind(name: str, values: Floats) -> Column:
    """The kind of a column of numbers, with NaN for its empty cells."""
    present = values[~np.isnan(values)]
    if len(present) == 0:
        return _empty(name)
    # A single row, as when learning row by row, is no sign that 0 and 1 are all there is.
    if len(values) > 1 and ((present == 0) | (present == 1)).all():
        zeros = not present.any()
        return Column(name, "binary", "only 0" if zeros else "only 0 and 1", blank=zeros)
    return Column(name, "number", "numbers")


def with_unit_and_words(column: Column, cells: Cells, missing: Collection[str]) -> Column:
    """A column whose kind the user set, with the unit, signs and words that its cells have."""
    if column.kind not in ("number", "date") or not is_strings(cells):
        return column
    texts = value_counts(probe(cells), missing)
    if column.kind == "number":
        column = _with_marks(column, texts)
    words = sum(is_word(text, column) for text in texts)
    are_few = 0 < words <= min(_MAX_LEVELS, len(texts) / 2)
    return _with_words(column, cells, missing) if are_few else column


def word_counts(column: Column, cells: Cells, missing: Collection[str]) -> dict[str, int]:
    """How often the commonest words occur among a column's numbers or dates, in sorted order."""
    counts = value_counts(cells, missing).most_common()
    return dict(sorted(islice((each for each in counts if is_word(each[0], column)), _MAX_WORDS)))


def _with_words(column: Column, cells: Cells, missing: Collection[str]) -> Column:
    counts = word_counts(column, cells, missing)
    words = tuple(text for text in counts if counts[text] > 1)
    strays = tuple(text for text in counts if counts[text] == 1)
    reason = f"{column.reason}, and {listed(words)}" if words else column.reason
    return column.replace(reason=reason, words=words, strays=strays)


def _empty(name: str) -> Column:
    return Column(name, "ignore", "every cell is empty", blank=True)


def _typed_kind(name: str, cells: pa.Array, missing: Collection[str]) -> Column | None:
    """The kind that an array's type settles, if it does."""
    if cells.null_count == len(cells):
        return _empty(name)
    if is_nested(cells):
        reason = "lists or objects, which cannot be counted"
        return Column(name, "ignore", reason, alternative="ignore")
    if isinstance(cells, parsing.DATE_ARRAYS):
        return Column(name, "date", "dates")
    if pa.types.is_boolean(cells.type):
        return Column(name, "binary", "true or false")
    counts = value_counts(cells, missing) if pa.types.is_dictionary(cells.type) else Counter()
    if counts.keys() <= TRUTHS.keys():
        return None
    # Prose is stored in a pandas Categorical too, to save memory.
    column = _string_kind(name, counts, alone=False)
    is_prose = column.kind != "category" and len(counts) >= ENOUGH_ROWS
    return column if is_prose else Column(name, "category", "stored as categories")


def _plain_numbers(cells: Cells, missing: Collection[str]) -> Floats | None:
    """The cells as floats, if it is quick to see that they are numbers and not codes."""
    if isinstance(cells, list) and not number_readings(cells[0].strip()):
        return None
    values = parsing.quick_floats(cells, Column("", "number"), missing)
    if values is None or pa.types.is_floating((cells := as_array(cells)).type):
        return values
    if is_strings(cells):
        texts = pc.utf8_trim_whitespace(cells)
        if pc.match_substring_regex(texts, PADDED.pattern).true_count:
            return None
    return None if (np.abs(values) >= _LONG).any() else values


def _written_kind(name: str, counts: Counter[str], cells: Cells, alone: bool) -> Column:
    """The kind that these values, counted in some of the `cells`, show."""
    present = {text: n for text, n in counts.items() if len(text) > 8 or text.lower() not in GAPS}
    if present.keys() <= {"0", "1"}:
        # The distinct values stand for the column. The NaN shows that it has more than one row.
        return infer_float_kind(name, np.array([*map(float, present), np.nan][: len(cells)]))
    if present.keys() <= TRUTHS.keys():
        return Column(name, "binary", "true or false")
    plain = [*filter(number_readings, present)]
    if reason := _why_codes(name, present, plain, cells):
        if are_unique(len(counts), counts.total()):
            return identifier(name)
        if len(plain) > len(present) / 2:
            return Column(name, "category", reason)
    elif column := _as_numbers(name, present, plain, cells):
        return column
    dates = [*filter(date_readings, present)]
    column = _if_most_fit(Column(name, "date", "dates"), present, dates, cells)
    return column or _string_kind(name, counts, alone=alone)


def _why_codes(name: str, present: dict[str, int], plain: list[str], cells: Cells) -> str | None:
    """Why these `plain` numbers are codes, or None. Raises CellError if only one cell says so."""
    if padded := [*filter(PADDED.match, plain)]:
        is_lone = len(padded) == 1 and present[padded[0]] == 1 and len(plain) > _MAX_LEVELS
        if is_lone and len(plain) == len(present) and len(set(map(len, plain))) > 1:
            raise parsing.leading_zeros_error(row_of(cells, padded[0]), name, padded[0])
        return "codes: numbers would lose their leading zeros"
    if plain and all(text.isdigit() and float(text) >= _LONG for text in plain):
        return "codes: too long to be quantities"
    return None


def _as_numbers(
    name: str, present: dict[str, int], plain: list[str], cells: Cells
) -> Column | None:
    """The column as numbers, if most cells are `plain` ones or have one unit or a bank's signs.

    It is text if many cells lack the unit, which may then tell classes apart.
    """
    guess, fitting = Column(name, "number", "numbers", symbol=numbers.usual_symbol(present)), plain
    # A few of the others show quickly whether any has a sign or a unit.
    others = sorted({*present} - {*plain})
    signed, _ = numbers.split_signs(others[:: max(len(others) // _FEW_TEXTS, 1)])
    amounts = [cell.amount for cell in signed]
    if any(map(number_readings, amounts)) or numbers.commonest_unit(amounts)[1]:
        guess = _with_marks(guess, present)
        fitting = [text for text in present if _amount_readings(text, guess)]
    if not (column := _if_most_fit(guess, present, fitting, cells)):
        return None
    reason = f"numbers in {column.unit}" if column.unit else "numbers"
    reason += f", negative with {column.minus}" if column.minus else ""
    if not column.unit:
        return _on_one_scale(column.replace(reason=reason), fitting, cells)
    unitless = column.replace(unit=None)
    bare = sum(present[text] for text in fitting if any(_amount_readings(text, unitless).values()))
    if bare > _BARE_SHARE * sum(present[text] for text in fitting):
        reason = f"numbers, of which only some have {column.unit!r}"
        return Column(name, "text", reason, alternative="number")
    if bare:
        return column.replace(reason=f"{reason}, which a few of them lack", alternative="text")
    return column.replace(reason=reason)


def _with_marks(column: Column, texts: Collection[str]) -> Column:
    """A column of numbers, with the unit, the symbol and the marks of sign of these texts."""
    # A few values, as "36 months" and "60 months", or "2dr" and "4dr", do as well as categories.
    few = 0 if column.asked else _MAX_LEVELS
    signed, minus = numbers.split_signs(texts)
    marked = [amount for sign, amount in signed if sign.isalpha()]
    # On every cell, Cr may be the Indian crore.
    is_crore = not column.asked and {cell.sign for cell in signed} == {"CR"}
    if is_crore or not (len(marked) > few or any(map(_DECIMALS.search, marked))):
        minus = None
    unit, times = numbers.commonest_unit(
        text if cell.sign.isalpha() and not minus else cell.amount
        for text, cell in zip(texts, signed, strict=True)
    )
    symbol = numbers.usual_symbol(texts)
    return column.replace(unit=unit if times > few else None, minus=minus, symbol=symbol)


def _amount_readings(text: str, guess: Column) -> numbers.Readings:
    """The numbers that a text can mean, unless it has a stray CR or DR."""
    if not guess.minus and numbers.split_sign(text).sign.isalpha():
        return number_readings(numbers.without_unit(text, guess.unit))
    return numbers.amount_readings(text, guess.unit, guess.minus)


def _on_one_scale(column: Column, texts: list[str], cells: Cells) -> Column:
    """The column, unless it mixes currencies, or 12 and 12%. Raises CellError for that.

    A few such values, as a coupon's $5 and 10%, are categories instead.
    """
    if not (signs := numbers.symbols(texts)):
        return column
    [(usual, _)] = signs.most_common(1)
    for text in texts:
        own = numbers.symbols([text])
        size = min(map(abs, number_readings(text).values()), default=0)
        if own.keys() - {usual} or (usual == "%" and not own and size > 1):
            if len(texts) <= _MAX_LEVELS:
                return Column(column.name, "category", "a mix of units", alternative="number")
            other = next(each for each in texts if usual in each)
            problem = f"holds numbers such as {shown(other)}, but this cell is {shown(text)}"
            fix = "Write them all in one unit, or pass {} to use them as they are."
            raise parsing.column_error(row_of(cells, text), column.name, problem, fix, "number")
    return column


def _if_most_fit(
    guess: Column, present: dict[str, int], fitting: list[str], cells: Cells
) -> Column | None:
    """The guess, if all but a few words fit it. Raises CellError if the rest look like mistakes."""
    known = set(fitting)
    others = [text for text in present if text not in known]
    unfit, fit = (sum(present[text] for text in texts) for texts in (others, fitting))
    # A laboratory writes <0.3, <0.4 and so on, which are one kind of word.
    words = len({_LIMIT.sub(r"\1", text) for text in others})
    if len(fitting) > _MAX_LEVELS:
        are_few = unfit <= fit / 10 or words <= min(_MAX_LEVELS, len(fitting) / 4)
    else:
        # The words of an ordinal scale recur, so words that each occur once are likelier typos.
        most = max(fit / 10, fit >= 3) if unfit == len(others) else fit / 100
        are_few = len(fitting) > 1 and unfit <= most
    if others and not are_few:
        return None
    mistakes = [text for text in others if words > _MAX_LEVELS or not is_word(text, guess)]
    if not mistakes:
        return guess.replace(strays=tuple(others))
    # So many cells are no mistakes, but a sign that the guess is wrong.
    if unfit > fit / 10 and len(fitting) > _MAX_LEVELS and (len(others) > 3 or unfit >= fit):
        return None
    raise parsing.mismatch_error(row_of(cells, mistakes[0]), guess, mistakes[0])


_SAMPLED_VALUES = 200
_TEXT_NAME = re.compile(
    r"(?:^|[\W_])(?:text|body|message|subject|review|comment|description|sentence|document|note)s?$"
)
# Thai, Lao, Burmese, Khmer, kana and Han: scripts that put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")
_QUANTITY = re.compile(r"[\d.,]+ ?[^\W\d_]{1,2}")


def _string_kind(name: str, counts: Counter[str], *, alone: bool) -> Column:
    """Text, a category or an identifier, by these values and how often each occurs."""
    values, filled = list(counts), counts.total()
    some = values[:: max(len(values) // _SAMPLED_VALUES, 1)]
    lengths = [_words(text) for text in some]
    phrases = [text for text, words in zip(some, lengths, strict=True) if words >= 2]
    mean = sum(lengths) / len(some)
    varied = len(values) > filled / 2
    # "New York" is a name, and "red wine" is not.
    sentences = sum(not text.istitle() or _words(text) > 2 for text in phrases)
    if filled < ENOUGH_ROWS:
        is_prose = varied and sentences > 0
    else:
        is_prose = (varied and len(phrases) >= 0.3 * len(some)) or (len(values) > 100 and mean >= 3)
    named = _TEXT_NAME.search(fold(name)) is not None
    unique = are_unique(len(values), filled)
    if unique and not (alone or named) and identifiers.differ_in_a_number(some):
        return identifier(name)
    if is_prose or mean >= 8 or ((alone or named) and sentences >= len(some) / 3):
        return Column(name, "text", "phrases or sentences")
    # With one cell, as when learning row by row, the name is the better evidence.
    if fold(name) == "text" or (named and filled == 1):
        return Column(name, "text", "named like a text")
    if varied and filled >= ENOUGH_ROWS and _are_names(name, values, unique=unique):
        return Column(name, "text", "words that recur, beside numbers or codes", looks_like="names")
    if not unique:
        if varied:
            return Column(name, "category", "a set of values", looks_like="varied")
        return Column(name, "category", "values that repeat")
    if alone and not is_id_name(name):
        return Column(name, "text", "the only column, with values that never repeat")
    return identifier(name)


def _are_names(name: str, values: list[str], *, unique: bool) -> bool:
    """Whether words sort the values into groups, as a shop's name does in `FRESHCO #77`.

    A word that nearly every value has, as in `Order 1001`, tells nothing.
    """
    if is_id_name(name) or (not unique and all(map(_QUANTITY.fullmatch, values))):
        return False
    words = [set(_WORD.findall(text.casefold())) for text in values]
    counts = Counter(word for some in words for word in some)
    telling = {word for word, count in counts.items() if 1 < count < 0.98 * len(values)}
    return sum(not telling.isdisjoint(some) for some in words) >= len(values) / 2


def _words(text: str) -> float:
    """About how many words the start of a text has, at two characters a word where unspaced."""
    text = text[:200]
    spaced, characters = (text, 0) if text.isascii() else _UNSPACED.subn(" ", text)
    return sum(1 for word in spaced.split()[:30] if _LETTER.search(word)) + characters / 2


def check_empty(name: str, cells: Cells, missing: Collection[str]) -> None:
    """Raises CellError for a value in a column that had none."""
    if is_nested(cells):
        return
    for text in value_counts(cells, missing):
        if text.lower() not in GAPS:
            problem = f"was empty in earlier rows, but this cell is {shown(text)}"
            fix = "Train with {} to say what it holds, or {}."
            raise parsing.column_error(row_of(cells, text), name, problem, fix, "KIND", "ignore")


def check_numbers(column: Column, cells: Cells, missing: Collection[str]) -> None:
    """Raises CellError for a code such as 02134 among numbers, or for their first CR or DR."""
    if not is_strings(cells):
        return
    name, texts = column.name, as_array(cells)
    # A search takes longer than parsing does, so only the cells that could match are searched.
    could_match = to_mask(pc.starts_with(texts, "0")) & (to_floats(pc.binary_length(texts)) > 1)
    zeros = texts.filter(from_numpy(could_match))
    for text in () if column.asked else _matching(zeros, PADDED.pattern):
        if text not in missing:
            raise parsing.leading_zeros_error(row_of(texts, text), name, text)
    has_letters = not pc.ascii_lower(texts).equals(pc.ascii_upper(texts))
    for text in _matching(texts, "(?i)[cd]r|de?b") if has_letters and not column.minus else ():
        is_marked = numbers.split_sign(text).sign.isalpha()
        if is_marked and numbers.without_unit(text, column.unit) == text:
            problem = f"had no CR or DR in earlier rows, so the sign of {shown(text)} is unknown"
            fix = "Write it as a positive or negative number, or train on all the rows from a file."
            raise parsing.column_error(row_of(texts, text), name, problem, fix)
    if column.unit and not (column.asked or column.alternative):
        bare = pc.match_substring_regex(texts, r"^[-+(\s0.,]*[1-9][0-9.,)\s]*$").true_count
        if bare >= max(ENOUGH_ROWS, _BARE_SHARE * len(texts)):
            as_text = parsing.kind_option(name, "text")
            warn(
                f"In earlier rows, column {shown(name)} has {shown(column.unit)} after or before "
                "every number. Later rows lack it, and are read as if they had it.",
                Message("If it tells rows apart, train with {}.", as_text),
            )


def _matching(texts: pa.Array, pattern: str) -> list[str]:
    found = texts.filter(pc.match_substring_regex(texts, pattern)).to_pylist() if texts else []
    return [text.strip() for text in found]

"""Inferring whether a column of strings holds text, categories or identifiers."""

from __future__ import annotations

import re
from collections import Counter

from naively.names import fold
from naively.schema.columns import Column
from naively.schema.identifiers import (
    ENOUGH_ROWS,
    NAMES,
    are_unique,
    differ_in_a_number,
    identifier,
    is_id_name,
)

VARIED = "a set of values"

_SAMPLED_VALUES = 200
_TEXT_NAME = re.compile(
    r"(?:^|[\W_])(?:text|body|message|subject|review|comment|description|sentence|document|note)s?$"
)
# Thai, Lao, Burmese, Khmer, kana and Han: scripts that put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")
_QUANTITY = re.compile(r"[\d.,]+ ?[^\W\d_]{1,2}")


def infer_string_kind(name: str, values: list[str], filled: int, *, alone: bool) -> Column:
    """The kind of a column whose `filled` cells hold these distinct values.

    `alone` says that the table has no other column to learn from.
    """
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
    if unique and not (alone or named) and differ_in_a_number(some):
        return identifier(name)
    if is_prose or mean >= 8 or ((alone or named) and sentences >= len(some) / 3):
        return Column(name, "text", "phrases or sentences")
    # With one cell, as when learning row by row, the name is the better evidence.
    if fold(name) == "text" or (named and filled == 1):
        return Column(name, "text", "named like a text")
    if varied and filled >= ENOUGH_ROWS and _are_names(name, values, unique=unique):
        return Column(name, "text", NAMES)
    if not unique:
        return Column(name, "category", VARIED if varied else "values that repeat")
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

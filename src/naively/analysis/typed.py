"""Folding a tuned model's terms into the words and phrases that a text has.

An opening (`^card`) and a stem (`decl-`) belong to their word, and an n-gram with the text's start
or end (`<s> i was`) to its phrase. Words of one row that have the same stem share it equally.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from naively.arrays import Floats, Ids, Offsets
from naively.tally.terms import TermTally
from naively.text.strings import Strings
from naively.text.tokenizer import Tokenizer


class Shares(NamedTuple):
    """Parallel arrays: `fractions` of the `entries` go to the words or phrases `names[owners]`."""

    entries: Offsets
    owners: Offsets
    fractions: Floats
    names: list[str]


def has_marks(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.markers or tokenizer.opening or tokenizer.stem)


def is_marked(term: str) -> bool:
    """Whether a term is a stem, an opening word or the edge of a text: a word said over again."""
    return _unmarked(term) != term or _is_stem(term)


def shares(
    tokenizer: Tokenizer, texts: Strings, terms: Sequence[str], rows: Offsets, places: Offsets
) -> Shares:
    """Whom each entry belongs to, where entry i is `terms[places[i]]` in `texts[rows[i]]`."""
    numbers: dict[str, int] = {}

    def numbered(names: Sequence[str]) -> Offsets:
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)

    unmarked = [_unmarked(term) for term in terms]
    owners = numbered(unmarked)[places]
    stemmed = np.array([_is_stem(term) for term in unmarked], bool)[places]
    whole, stems = np.flatnonzero(~stemmed), np.flatnonzero(stemmed)

    words, word_rows, word_places = _words(tokenizer, texts)
    size = tokenizer.stem
    of_words = numbered([f"{word[:size]}-" if len(word) > size else "" for word in words])
    keys = word_rows * len(numbers) + of_words[word_places]
    wanted = rows[stems] * len(numbers) + owners[stems]
    order = np.argsort(keys, kind="stable")
    first, last = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    many = last - first
    matches = order[np.repeat(last - np.cumsum(many), many) + np.arange(many.sum())]
    return Shares(
        np.append(whole, np.repeat(stems, many)),
        np.append(owners[whole], numbered(words)[word_places[matches]]),
        np.append(np.ones(len(whole)), 1 / np.repeat(many, many)),
        list(numbers),
    )


def _unmarked(term: str) -> str:
    if " " in term:
        return term.removeprefix("<s> ").removesuffix(" </s>")
    return term.removeprefix("^") or term


def _is_stem(term: str) -> bool:
    return term[-1:] == "-" and len(term) > 1 and " " not in term


def _words(tokenizer: Tokenizer, texts: Strings) -> tuple[list[str], Offsets, Ids]:
    """The distinct words of the texts, known or not, and the row and number of each that occurs."""
    splitter = Tokenizer(stop_words=tokenizer.stop_words, punctuation=tokenizer.punctuation)
    tally, labels = TermTally(1), np.zeros(len(texts), np.int32)
    tally.count_texts(splitter, texts, labels, None, presence=True, threads=1)
    matrix, _ = tally.encode(splitter, texts, presence=True, threads=1)
    return tally.terms(), matrix.row_of_entries(), matrix.indices

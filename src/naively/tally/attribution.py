"""Crediting each term's evidence to the words and phrases that the user wrote.

A term derived from a word, such as its stem or a character n-gram, belongs in equal parts to the
words of the row that give it. An n-gram with the start or the end of the text goes to its phrase.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from naively.arrays import Floats, Ids, Offsets, Sparse
from naively.sources import matrices
from naively.tally.term_tally import TermTally
from naively.text.strings import Strings
from naively.text.tokenizer import Tokenizer, is_derived, without_markers


class Attribution(NamedTuple):
    """Parallel arrays: a share `fractions[i]` of `entries[i]` is credited to `names[owners[i]]`."""

    entries: Offsets
    owners: Offsets
    fractions: Floats
    names: list[str]


def to_own_terms(matrix: Sparse, names_of: Callable[[Ids], list[str]]) -> Attribution:
    """The attribution that credits each entry wholly to its own term."""
    terms, owners = np.unique(matrix.indices, return_inverse=True)
    return Attribution(np.arange(len(owners)), owners, np.ones(len(owners)), names_of(terms))


def to_words(matrix: Sparse, texts: Strings, tokenizer: Tokenizer, tally: TermTally) -> Attribution:
    """The attribution of `matrix`, which holds the ids in `tally` of the terms of `texts`."""
    numbers: dict[str, int] = {}

    def numbered(names: Iterable[str]) -> Offsets:
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)

    own = to_own_terms(matrix, tally.terms)
    owners = numbered(map(without_markers, own.names))[own.owners]
    words, in_texts = _words(tokenizer, texts)
    derived, _ = tally.encode(tokenizer, words, presence=True, threads=1)
    if not tokenizer.characters:
        groups = tally.groups(derived.indices)
        # Beside the word itself, the single words that it gives include its unaccented spelling.
        derived = derived.where(is_derived(groups) | (groups == 0))
    # One row for each word of each text, holding the terms that are derived from that word.
    pairs = Sparse.of(matrices.take(derived, in_texts.indices.astype(np.int64)))
    pair = pairs.row_of_entries()
    keys = in_texts.row_of_entries()[pair] * matrix.width + pairs.indices
    wanted = matrix.row_of_entries() * matrix.width + matrix.indices
    entries, matches, fractions = _shares(wanted, keys)
    word = in_texts.indices[pair[matches]]
    if tokenizer.pair_window:
        halves = _halves_of_pairs(matrix, own, [w[: tokenizer.stem] for w in words], in_texts)
        entries, word = np.append(entries, halves[0]), np.append(word, halves[1])
        fractions = np.append(fractions, halves[2])
    whole = np.flatnonzero(np.bincount(entries, minlength=len(owners)) == 0)
    return Attribution(
        np.append(whole, entries),
        np.append(owners[whole], numbered(words)[word]),
        np.append(np.ones(len(whole)), fractions),
        list(numbers),
    )


def _halves_of_pairs(
    matrix: Sparse, own: Attribution, stems: list[str], in_texts: Sparse
) -> tuple[Offsets, Ids, Floats]:
    """The entries, words and fractions that give half of a pair to the words of each stem."""
    numbers = {stem: number for number, stem in enumerate(stems)}
    split = (name[1:].split(" ") if " " in name else ["", ""] for name in own.names)
    of_terms = np.array([[numbers.get(stem, -1) for stem in two] for two in split], np.int64)
    of_entries = of_terms.reshape(-1, 2)[own.owners]
    entries, sides = np.nonzero(of_entries >= 0)
    of_words = np.array([numbers[stem] for stem in stems], np.int64)[in_texts.indices]
    halves, matches, fractions = _shares(
        matrix.row_of_entries()[entries] * len(stems) + of_entries[entries, sides],
        in_texts.row_of_entries() * len(stems) + of_words,
    )
    return entries[halves], in_texts.indices[matches], fractions / 2


def _shares(wanted: Offsets, keys: Offsets) -> tuple[Offsets, Offsets, Floats]:
    """Every match: its position in `wanted`, that in `keys`, and 1 / the former's matches."""
    order = np.argsort(keys)
    first, last = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    many = last - first
    matches = order[np.repeat(last - np.cumsum(many), many) + np.arange(many.sum())]
    return np.repeat(np.arange(len(wanted)), many), matches, 1 / np.repeat(many, many)


def _words(tokenizer: Tokenizer, texts: Strings) -> tuple[list[str], Sparse]:
    """The distinct words of the texts, known or not, and which of them each text has."""
    splitter, tally, labels = tokenizer.words_only(), TermTally(1), np.zeros(len(texts), np.int32)
    tally.count_texts(splitter, texts, labels, None, presence=True, threads=1)
    return tally.terms(), tally.encode(splitter, texts, presence=True, threads=1)[0]

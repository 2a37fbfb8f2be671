"""How new the terms of a row are to a vocabulary."""

from __future__ import annotations

from itertools import compress

import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Sparse, sums_by
from naively.names import squeeze
from naively.tally.feature import rarity
from naively.tally.term_tally import TermTally
from naively.text.strings import Strings
from naively.text.tokenizer import Tokenizer

# Unseen words are sought among this many of a text's first characters.
_OPENING = 200
_FEW_TERMS, _MOSTLY_DISTINCT = 10, 0.7
# Comparing spellings takes a pass over the terms: at most this many, and this many for each value.
_RESPELLED_TERMS, _TERMS_PER_VALUE = 2000, 20


def mean_rarity(known: Sparse, counts: Floats, lengths: Floats, unit: float) -> Floats:
    """The mean rarity of each row's `lengths` terms. Those in `known` have these counts."""
    seen = sums_by(known.row_of_entries(), known.values * (1 - rarity(counts, unit)), len(known))
    return 1 - seen / np.where(lengths > 0, lengths, np.nan)


def words_and_pairs(
    tally: TermTally, tokenizer: Tokenizer, texts: Strings, threads: int
) -> tuple[Sparse, Floats]:
    """Each text's known words and, if they were counted, word pairs; and how many it has in all.

    A tally of character n-grams has no words, and gives its own terms instead.
    """
    if tokenizer.characters:
        every, labels = TermTally(1), np.zeros(len(texts), np.int32)
        every.count_texts(tokenizer, texts, labels, None, presence=False, threads=threads)
        known, own = (
            each.encode(tokenizer, texts, presence=False, threads=threads)[0]
            for each in (tally, every)
        )
        return known, sums_by(own.row_of_entries(), own.values, len(own))
    ngrams = min(tokenizer.ngrams, 2)
    tokenizer = replace(tokenizer.words_only(), ngrams=ngrams)
    known, words = tally.encode(tokenizer, texts, presence=False, threads=threads)
    return known, words + (ngrams - 1) * (words - 1).clip(0)


def unseen_words(tally: TermTally, tokenizer: Tokenizer, texts: list[str]) -> tuple[list[str], int]:
    """The unseen words near the start of the texts, and how many words are there."""
    openings = (
        text if len(text) <= _OPENING else text[:_OPENING].rsplit(" ", 1)[0] for text in texts
    )
    # Punctuation is known in any language.
    words = replace(tokenizer.words_only(), punctuation=False).terms("\n".join(openings))
    return unseen_terms(tally, words)


def unseen_terms(tally: TermTally, terms: list[str]) -> tuple[list[str], int]:
    """As `Feature.unseen`, for these words or values."""
    unseen = list(compress(terms, (tally.find(terms) < 0).tolist()))
    return ([], 0) if unseen and _rarely_repeats(tally) else (unseen, len(terms))


def _rarely_repeats(tally: TermTally) -> bool:
    """Whether most words or values were seen only once, as an identifier's are."""
    return bool(tally.sizes()[0] > max(_FEW_TERMS, _MOSTLY_DISTINCT * tally.totals()[0].sum()))


def respelled(tally: TermTally, values: list[str]) -> tuple[str, str] | None:
    """The first unknown value that is a known one but for case or spacing, and that one."""
    if len(tally) > _RESPELLED_TERMS + _TERMS_PER_VALUE * len(values):
        return None
    unknown = [term < 0 for term in tally.find(values).tolist()]
    if not any(unknown):
        return None
    known = {squeeze(term): term for term in tally.terms(tally.live())}
    pairs = ((value, known.get(squeeze(value))) for value in compress(values, unknown))
    return next(((value, term) for value, term in pairs if term), None)

"""The terms and values that are most informative about a class."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from naively.arrays import Floats, Ids, Offsets
from naively.display.terms import as_written
from naively.evidence.shapes import Lexicon
from naively.model import Model
from naively.text.tokenizer import is_derived, without_markers

# For each class, only this many terms are scored: those that it uses most, and most exclusively.
_CANDIDATES = 500
_TERMS_AT_ONCE = 2**16
# For ranking terms: the letters in a long word, those that a sign of an unspaced script counts as,
# and what each further word of a phrase multiplies its score by.
_LONG_WORD, _LETTERS_IN_A_SIGN, _PHRASE = 5, 2.5, 0.7
# In a small corpus one class can own a word of grammar by chance. These rank lower, in lists only.
_ENGLISH_GRAMMAR = """
a about again all also an and any are as at be been but by can could did do does for from had has
have here i if in into is it its just me my of on or our should since so still than that the their
them then there these they this to us very was we were will with would you your
"""
_GRAMMAR = frozenset(_ENGLISH_GRAMMAR.split())
_GRAMMAR_WEIGHT = 0.5
_PRIOR_COUNT = 2
# Stands in for the logarithm of a factor of 0, so that sums and ranks stay finite.
_RULED_OUT = -1e3
_ONE_WORD = 1.5


@dataclass(frozen=True, slots=True)
class InformativeTerm:
    term: str
    # For the class, against the mean of the other classes.
    log_odds: float
    count: float


def listed_lexicons(model: Model) -> list[Lexicon]:
    """A lexicon for each column: its words, or its character n-grams if a row is about one word."""
    listed: dict[tuple[str, ...], Lexicon] = {}
    for lexicon in model.lexicons():
        first = listed.setdefault(lexicon.reader.feature.columns, lexicon)
        words = np.atleast_2d(first.reader.tally.totals())[0].sum()
        if words < _ONE_WORD * model.tally.total:
            listed[lexicon.reader.feature.columns] = lexicon
    return list(listed.values())


def informative_terms(
    lexicon: Lexicon, classes: Sequence[int], most: int
) -> list[list[InformativeTerm]]:
    """For each of these classes, the `most` terms that best mark it, and that are evidence for it.

    They are chosen by their counts, since a tuned weight also depends on the phrases around a word.
    """
    found, reader, totals = [], lexicon.reader, lexicon.reader.totals()
    for number, terms in zip(classes, _candidates(lexicon, classes), strict=True):
        terms = terms[~is_derived(reader.groups(terms))]
        odds, counts = against_rest(lexicon.log(terms), number), lexicon.counts(terms)
        names, own = reader.names(terms), counts[:, number]
        score = _distinctiveness(own, counts.sum(axis=1), totals[number] / (totals.sum() or 1))
        score[~(odds > 1e-12)] = 0
        best = best_first(lexicon, names, score)
        columns = odds[best].tolist(), own[best].tolist()
        ranked = map(InformativeTerm, (names[at] for at in best), *columns)
        distinct: Iterable[InformativeTerm] = ranked
        if tokenizer := reader.feature.tokenizer:
            distinct = (_without_nested if tokenizer.characters else _without_overlaps)(ranked)
        found.append(list(itertools.islice(distinct, most)))
    return found


def best_first(lexicon: Lexicon, names: Sequence[str], score: Floats) -> Offsets:
    """The positions of the terms that score above 0, with words that are hard to read put lower."""
    if lexicon.reader.feature.tokenizer:
        score = score * np.array([*map(_readability, names)])
    # Ties go by name, since the terms' ids change when a model is saved.
    return np.lexsort((np.array(names, object), -score))[: np.count_nonzero(score > 0)]


def _distinctiveness(own: Floats, everywhere: Floats, share: float) -> Floats:
    """The squared log lift times √count, of terms in a class that has this share of all terms."""
    lift = (own + _PRIOR_COUNT * share) / (everywhere + _PRIOR_COUNT) / (share or 1)
    score: Floats = np.square(np.log(lift.clip(1))) * np.sqrt(own)
    return score


def _readability(term: str) -> float:
    """From 0 to 1. Readers look for long words: in most languages the short ones are grammar.

    A phrase with punctuation, or with a marker of the text's start or end, gets 0.
    """
    tokens = term.split()
    is_wordy = all(any(map(str.isalnum, token)) for token in tokens)
    if without_markers(term) != term or (len(tokens) > 1 and not is_wordy):
        return 0
    words = as_written(term).split()
    letters = min(map(len, words)) * (_LETTERS_IN_A_SIGN if len(words) < len(tokens) else 1)
    parts = max(len(words), len(tokens) - 1)
    grammar = 1 if _GRAMMAR.isdisjoint(words) else _GRAMMAR_WEIGHT
    return grammar * min(letters / _LONG_WORD, 1) * _PHRASE ** (parts - 1)


def _without_overlaps(terms: Iterable[InformativeTerm]) -> Iterator[InformativeTerm]:
    """Skips terms that repeat an earlier term's word, or one word's n-grams would fill the list."""
    seen: set[str] = set()
    for term in terms:
        if seen.isdisjoint(words := term.term.split()):
            seen.update(words)
            yield replace(term, term=as_written(term.term))


def _without_nested(terms: Iterable[InformativeTerm]) -> Iterator[InformativeTerm]:
    """Skips character n-grams that hold an earlier one, or are part of one."""
    seen: list[str] = []
    for term in terms:
        run = term.term[1:-1]
        if not any(run in other or other in run for other in seen):
            seen.append(run)
            yield term


def informativeness(log: Floats, counts: Floats) -> Floats:
    """For each class, the log lift under a uniform prior, times log(1 + count)."""
    strengths = lifts(log, np.full(log.shape[1], 1 / log.shape[1]))
    score: Floats = strengths.round(12) * np.log1p(counts)
    return score


def lifts(log: Floats, prior: Floats) -> Floats:
    """The log lift, log P(c | x) / P(c), for each line of evidence taken alone."""
    log = (log - log.max(axis=1, keepdims=True, initial=-1e300)).clip(_RULED_OUT)
    lift: Floats = log - np.log((np.exp(log) @ prior).clip(1e-300))[:, None]
    return lift


def against_rest(log: Floats, number: int) -> Floats:
    """The log odds that each line of evidence gives one class, against the mean of the others."""
    others = np.delete(log, number, axis=1)
    rest = np.logaddexp.reduce(others, axis=1) - np.log(max(others.shape[1], 1))
    odds: Floats = log[:, number] - rest
    return odds


def _candidates(lexicon: Lexicon, classes: Sequence[int]) -> list[Ids]:
    frequencies = lexicon.frequencies()
    live = np.flatnonzero(frequencies).astype(np.int32)
    kept = [(live[:0], frequencies[:0]) for _ in classes]
    for start in range(0, len(live), _TERMS_AT_ONCE):
        run = live[start : start + _TERMS_AT_ONCE]
        counts = lexicon.nonzeros(run)
        wanted = np.flatnonzero(np.isin(counts.indices, classes))
        terms = run[np.searchsorted(counts.offsets, wanted, "right") - 1]
        owners, values = counts.indices[wanted], counts.values[wanted]
        uses = values * (values / frequencies[terms])
        for place, number in enumerate(classes):
            selected = owners == number
            ids = np.append(kept[place][0], terms[selected])
            use = np.append(kept[place][1], uses[selected])
            best = np.argsort(-use, kind="stable")[:_CANDIDATES]
            kept[place] = ids[best], use[best]
    return [terms for terms, _ in kept]

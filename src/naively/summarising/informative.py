"""The words and values that tell most about a class."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Ids
from naively.evidence.shapes import Lexicon
from naively.text.tokenizer import is_derived, without_markers

# Only the terms that a class uses most, and most exclusively, are estimated.
_CANDIDATES = 500
_TERMS_AT_ONCE = 2**16
# Stands in for the logarithm of a factor of 0, so that sums and ranks stay finite.
_RULED_OUT = -1e3


@dataclass(frozen=True, slots=True)
class InformativeTerm:
    term: str
    # For the class, against the mean of the other classes.
    log_odds: float
    count: float


def informative_terms(
    lexicon: Lexicon, classes: Sequence[int], most: int
) -> list[list[InformativeTerm]]:
    """For each of these classes, the terms that point to it most, of those that it often has."""
    found = []
    for number, terms in zip(classes, _candidates(lexicon, classes), strict=True):
        log, counts = lexicon.log(terms), lexicon.counts(terms)[:, number]
        merit = merits(log, counts[:, None])[:, number]
        best = np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 0)]
        reader = lexicon.reader
        best = best[~is_derived(reader.groups(terms[best]))]
        columns = against_rest(log[best], number).tolist(), counts[best].tolist()
        ranked = map(InformativeTerm, reader.names(terms[best]), *columns)
        distinct = _of_new_words(ranked) if reader.feature.tokenizer else ranked
        found.append(list(itertools.islice(distinct, most)))
    return found


def _of_new_words(terms: Iterable[InformativeTerm]) -> Iterator[InformativeTerm]:
    """Without the terms that repeat an earlier one's word, as the phrases around it all do."""
    said: set[str] = set()
    for term in terms:
        if without_markers(term.term) == term.term and said.isdisjoint(words := term.term.split()):
            said.update(words)
            yield term


def merits(log: Floats, counts: Floats) -> Floats:
    """How telling evidence is for each class: its strength, more so the more often it was seen."""
    strengths = lifts(log, np.full(log.shape[1], 1 / log.shape[1]))
    merit: Floats = strengths.round(12) * np.log1p(counts)
    return merit


def lifts(log: Floats, prior: Floats) -> Floats:
    """log P(c | x) / P(c), for each line of evidence taken alone."""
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
            its = owners == number
            ids, use = np.append(kept[place][0], terms[its]), np.append(kept[place][1], uses[its])
            best = np.argsort(-use, kind="stable")[:_CANDIDATES]
            kept[place] = ids[best], use[best]
    return [terms for terms, _ in kept]

"""The words that point to each label, in a model of several labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from naively.model import Model
from naively.summarising.highlights import TopTerms
from naively.summarising.informative import InformativeTerm, best_first, listed_lexicons

_CANDIDATES, _TERMS = 200, 6


def commonest(model: Model, most: int) -> list[int]:
    """The numbers of the labels with the most rows."""
    return [int(n) for n in np.argsort(-model.tally.weights[:-1], kind="stable")[:most]]


def top_terms(model: Model, labels: Sequence[int]) -> Iterator[TopTerms]:
    """For each text column, the strongest of the single words that each label has most often."""
    for lexicon in listed_lexicons(model):
        terms = np.flatnonzero(lexicon.frequencies()).astype(np.int32)
        terms = terms[lexicon.reader.groups(terms) == 0]
        table = lexicon.nonzeros(terms)
        of_entries, telling = terms[table.row_of_entries()], {}
        for label in labels:
            own = np.flatnonzero(table.indices == label)
            own = own[np.argsort(-table.values[own], kind="stable")[:_CANDIDATES]]
            log, counts = lexicon.log(of_entries[own]), table.values[own]
            odds, names = log[:, label] - log[:, -1], lexicon.reader.names(of_entries[own])
            score = np.square(odds.clip(0)) * np.sqrt(counts)
            telling[model.labels[label]] = tuple(
                InformativeTerm(term=names[at], log_odds=float(odds[at]), count=float(counts[at]))
                for at in best_first(lexicon, names, score)[:_TERMS].tolist()
            )
        yield TopTerms(lexicon.column, lexicon.size, telling)

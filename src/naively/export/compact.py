"""A smaller model that only predicts: the same tuning over the most frequent terms."""

from __future__ import annotations

import numpy as np

from naively.model import Model
from naively.tally.bags import Words
from naively.tally.terms import TermTally
from naively.tally.whole import Tally

# Non-zero counts to keep over all text columns. Each takes about 4 bytes of a file, with its term.
MOST_COUNTS = 1_500_000


def compact(model: Model, most_counts: int = MOST_COUNTS) -> Model:
    """The model without its rarest terms. One that is small enough keeps its answers exactly."""
    whole = model.tally
    tally = Tally(())
    tally.classes, tally.rows, tally.pruned = whole.classes, whole.rows, whole.pruned
    tally.parts = dict(whole.parts)
    texts = {feature: whole[feature] for feature in whole.plan if isinstance(feature, Words)}
    held = sum(terms.nonzeros for terms in texts.values())
    if held > most_counts:
        for feature, terms in texts.items():
            tally.parts[feature] = _most_frequent(terms, terms.nonzeros * most_counts // held)
    return Model(model.schema, model.options, tally, model.tuning, compact=True)


def _most_frequent(terms: TermTally, counts: int) -> TermTally:
    """The most frequent terms that have no more than so many non-zero counts together."""
    # Terms are numbered as they came, so in a sorted file ties would all go to the first class.
    shuffled = np.random.default_rng(0).permutation(len(terms)).astype(np.int32)
    order = shuffled[np.argsort(-terms.key_totals()[shuffled], kind="stable")[:counts]]
    taken = terms.rows(order).offsets[1:]
    return terms.select(order[taken <= counts])

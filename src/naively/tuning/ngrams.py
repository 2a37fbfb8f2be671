"""The longest n-gram that a tuned model can afford, since their number grows with the text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from naively.arrays import Floats, sums_by
from naively.errors import Message, warn
from naively.tally.term_tally import TermTally
from naively.text.tokenizer import GROUPS, Tokenizer
from naively.tuning.sample import Sample

# From 1 GB with two classes to 3 GB with thousands.
MAX_TERMS = 15_000_000
_PILOT = 16


def affordable_ngrams(tokenizer: Tokenizer, sample: Sample, threads: int) -> int:
    """The tokenizer's `ngrams`, or fewer with a warning if the input would have too many terms."""
    # A small pilot sample overestimates, so it can clear most inputs at little cost.
    pilot, columns = sample.first(len(sample) // _PILOT), sample.rows.schema.names("text")
    if expected_terms(tokenizer, pilot, threads, columns).sum() <= MAX_TERMS:
        return tokenizer.ngrams
    terms, longest = expected_terms(tokenizer, sample, threads, columns), tokenizer.ngrams
    while longest > 1 and terms.sum() - terms[longest : tokenizer.ngrams].sum() > MAX_TERMS:
        longest -= 1
    if longest < tokenizer.ngrams:
        fix = (
            "To keep the commonest runs instead, which is often more accurate, pass {max_terms}. "
            "To keep all, pass {ngrams}."
        )
        warn(
            f"Runs of up to {tokenizer.ngrams} words would come to about "
            f"{terms.sum() / 1e6:,.0f} million terms, so to bound memory the model counts "
            f"{'single words' if longest == 1 else f'runs of up to {longest}'}.",
            Message(fix, max_terms=2_000_000, ngrams=tokenizer.ngrams),
        )
    return longest


def expected_terms(
    tokenizer: Tokenizer, sample: Sample, threads: int, columns: Sequence[str]
) -> Floats:
    """How many terms of each group these columns of the whole input have, by Heaps' law.

    Terms grow as rows ** β, where β is the share of them that only one row has.
    """
    # The sample is the smallest hashes, so its last one tells what share of the rows it is.
    growth = max((1 - 1 / len(sample)) * 2.0**64 / (float(sample.hashes[-1]) + 1), 1)
    expected, labels = np.zeros(GROUPS), np.zeros(len(sample), np.int32)
    for name in columns:
        tally, texts = TermTally(1), sample.rows.texts(name)
        tally.count_texts(tokenizer, texts, labels, None, presence=True, threads=threads)
        groups = tally.groups()
        terms = np.bincount(groups, minlength=GROUPS)
        lone = sums_by(groups, (tally.key_totals() == 1).astype(float), GROUPS)
        expected += terms * growth ** (lone / terms.clip(1))
    return expected

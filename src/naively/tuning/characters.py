"""Which text columns a tuned model also reads by their character n-grams.

They cost several times as much as words do, so a large input gets them only if a trial shows that
they pay. docs/method-text.md gives the rule.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from naively.options import Options
from naively.tally.bags import Words
from naively.tally.feature import Plan
from naively.tuning.ngrams import MAX_TERMS, expected_terms
from naively.tuning.sample import Sample
from naively.tuning.text_sources import TEXTBOOK_MODELS, log_likelihood, untuned_evidence

LONGEST = 5
# Pairs of letters say much about a name or a code, and nothing more about a phrase.
_NAME_TOKENS, _SHORTEST_IN_NAMES, _SHORTEST_IN_PHRASES = 3, 2, 3
# Longer rows have words enough, and are never slowed down.
_MAX_TOKENS = 40
_MEASURED_ROWS = 200
# Up to this many characters in a column, a trial would cost about as much as it could save.
_FREE_CHARACTERS = 250_000
# A trial counts this many characters, and scores more of those rows when classes are few.
_TRIAL_CHARACTERS, _TRIAL_SCORES, _TRIAL_ROWS = 1_000_000, 40_000, (500, 2000)
# The share of the log loss that they must remove.
MIN_GAIN = 0.04


def plan(terms: Plan, options: Options, sample: Sample, threads: int) -> Plan:
    """A feature of character n-grams for each feature of words in `terms` that should have one."""
    asked = options.char_ngrams
    # A second vocabulary would undo a cap on the first, and a textbook model has no additions.
    ruled_out = options.max_terms or options.text_model in TEXTBOOK_MODELS
    if asked == 0 or (asked is None and ruled_out):
        return ()
    chosen = []
    for words in Words.among(terms):
        tokens, size = row_length(words, sample)
        characters = characters_of(words, asked or LONGEST, tokens)
        if asked or (tokens <= _MAX_TOKENS and size * len(sample) <= _FREE_CHARACTERS):
            chosen.append(characters)
        elif tokens <= _MAX_TOKENS:
            trial = sample.first(int(_TRIAL_CHARACTERS / size))
            if _pay(words, characters, options, trial, threads):
                chosen += _affordable(characters, trial, threads)
    return tuple(chosen)


def row_length(words: Words, sample: Sample) -> tuple[float, float]:
    """The mean number of tokens in a row, and of the characters in those."""
    rows, splitter = sample.first(_MEASURED_ROWS).rows, words.tokenizer.words_only()
    tokens = size = 0
    for row in range(rows.size):
        split = splitter.terms(rows.cell(words.column, row))
        tokens, size = tokens + len(split), size + sum(map(len, split))
        if tokens > _MAX_TOKENS * rows.size:
            break
    return tokens / rows.size, size / rows.size


def characters_of(words: Words, longest: int, tokens: float) -> Words:
    """The feature that counts the character n-grams of rows with so many `tokens`."""
    shortest = min(_SHORTEST_IN_NAMES if tokens <= _NAME_TOKENS else _SHORTEST_IN_PHRASES, longest)
    tokenizer = replace(words.tokenizer.words_only(), characters=longest, min_characters=shortest)
    return replace(words, tokenizer=tokenizer)


def _pay(words: Words, characters: Words, options: Options, sample: Sample, threads: int) -> bool:
    """Whether the two features together have clearly less log loss than the words alone."""
    features = words, characters
    tally = sample.counted(features, threads)
    scored = sample.first(int(np.clip(_TRIAL_SCORES // len(sample.classes), *_TRIAL_ROWS)))
    both = np.concatenate([untuned_evidence(f, options, tally, scored, threads) for f in features])
    before, after = (-log_likelihood(sources, tally, scored) for sources in (both[:1], both))
    return after <= (1 - MIN_GAIN) * before


def _affordable(characters: Words, sample: Sample, threads: int) -> list[Words]:
    """The feature without the lengths that would give the whole input too many terms."""
    tokenizer = characters.tokenizer
    terms = expected_terms(tokenizer, sample, threads, characters.columns)
    longest = int(np.count_nonzero(terms[: tokenizer.characters].cumsum() <= MAX_TERMS))
    shortened = replace(characters, tokenizer=replace(tokenizer, characters=longest))
    return [shortened] if longest >= tokenizer.min_characters else []

"""Which text columns a tuned model also reads by their character n-grams.

They cost several times as much as words do, so a large input gets them only if a trial shows that
they pay. docs/methods/text.md gives the rule.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from naively.options import Options
from naively.tally.bags import Words
from naively.tally.feature import Plan
from naively.tuning.ngrams import MAX_TERMS, expected_terms
from naively.tuning.sample import Sample
from naively.tuning.text_sources import (
    TEXTBOOK_MODELS,
    is_numbered,
    log_likelihood,
    untuned_evidence,
    word_tokenizer,
)

_LONGEST = 5
# Pairs of letters say much about a name or a code, and nothing more about a phrase.
_NAME_TOKENS, _SHORTEST_IN_NAMES, _SHORTEST_IN_PHRASES = 3, 2, 3
_PAIR_WINDOW = 10
# Longer rows have words enough, and are never slowed down.
_MAX_TOKENS = 40
_MEASURED_ROWS = 200
# Up to this many characters in a column, a trial would cost about as much as it could save.
_FREE_CHARACTERS = 250_000
# A trial counts this many characters, and scores more of those rows when classes are few.
_TRIAL_CHARACTERS, _TRIAL_SCORES, _TRIAL_ROWS = 1_000_000, 40_000, (500, 2000)
# The share of the log loss that they must remove, and a gain that chance seldom gives.
_MIN_GAIN, _SIGNIFICANT = 0.04, 5.0


def plan(terms: Plan, options: Options, sample: Sample, threads: int) -> Plan:
    """A feature of character n-grams for each feature of words in `terms` that should have one."""
    asked = options.char_ngrams
    if not _are_allowed(options):
        return ()
    chosen = []
    for words in Words.among(terms):
        if not asked and is_numbered(words.column, sample):
            continue
        tokens, size = _row_length(words, sample)
        characters = _characters_of(words, asked or _LONGEST, tokens)
        if asked or (tokens <= _MAX_TOKENS and size * len(sample) <= _FREE_CHARACTERS):
            chosen.append(characters)
        elif tokens <= _MAX_TOKENS:
            trial = sample.first(int(_TRIAL_CHARACTERS / size))
            before, after = _losses([words, characters], options, trial, threads)
            if before - after >= _MIN_GAIN * before:
                chosen += _affordable(characters, trial, threads)
    return tuple(chosen)


def gain(sample: Sample, options: Options, threads: int) -> float:
    """The share of the prior's log loss that the characters of the one text column remove.

    It is 0 if chance could explain it, or if the options rule characters out.
    """
    if not _are_allowed(options):
        return 0
    (name,) = sample.rows.schema.names("text")
    words = Words(name, word_tokenizer(options), presence=True)
    tokens, size = _row_length(words, sample)
    characters = _characters_of(words, options.char_ngrams or _LONGEST, tokens)
    trial = sample.first(int(_TRIAL_CHARACTERS / max(size, 1)))
    before, after = _losses([characters], options, trial, threads)
    return 1 - after / before if before - after >= _SIGNIFICANT else 0


def _are_allowed(options: Options) -> bool:
    if options.char_ngrams is not None:
        return options.char_ngrams > 0
    # A second vocabulary would undo a cap on the first, and a textbook model has no additions.
    return not options.max_terms and options.text_model not in TEXTBOOK_MODELS


def _row_length(words: Words, sample: Sample) -> tuple[float, float]:
    """The mean number of tokens in a row, and of the characters in those."""
    rows, splitter = sample.first(_MEASURED_ROWS).rows, words.tokenizer.words_only()
    tokens = size = 0
    for row in range(rows.size):
        split = splitter.terms(rows.cell(words.column, row))
        tokens, size = tokens + len(split), size + sum(map(len, split))
        if tokens > _MAX_TOKENS * rows.size:
            break
    return tokens / rows.size, size / rows.size


def _characters_of(words: Words, longest: int, tokens: float) -> Words:
    """The feature that counts the character n-grams of rows with so many `tokens`."""
    shortest = min(_SHORTEST_IN_NAMES if tokens <= _NAME_TOKENS else _SHORTEST_IN_PHRASES, longest)
    tokenizer = replace(words.tokenizer.words_only(), characters=longest, min_characters=shortest)
    if tokens > _NAME_TOKENS and (stem := words.tokenizer.stem):
        tokenizer = replace(tokenizer, stem=stem, pair_window=_PAIR_WINDOW)
    return replace(words, tokenizer=tokenizer)


def _losses(
    features: list[Words], options: Options, sample: Sample, threads: int
) -> tuple[float, float]:
    """The leave-one-out log loss of some of the rows, without the last feature and with it."""
    tally = sample.counted(tuple(features), threads)
    scored = sample.first(int(np.clip(_TRIAL_SCORES // len(sample.classes), *_TRIAL_ROWS)))
    every = np.concatenate([untuned_evidence(f, options, tally, scored, threads) for f in features])
    return -log_likelihood(every[:-1], tally, scored), -log_likelihood(every, tally, scored)


def _affordable(characters: Words, sample: Sample, threads: int) -> list[Words]:
    """The feature without the pairs, and then the lengths, that would give it too many terms."""
    tokenizer = characters.tokenizer
    terms = expected_terms(tokenizer, sample, threads, characters.columns)
    if terms.sum() <= MAX_TERMS:
        return [characters]
    longest = int(np.count_nonzero(terms[: tokenizer.characters].cumsum() <= MAX_TERMS))
    shortened = replace(characters, tokenizer=replace(tokenizer, characters=longest, pair_window=0))
    return [shortened] if longest >= tokenizer.min_characters else []

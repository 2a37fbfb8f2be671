"""Terms as a reader would write them."""

from __future__ import annotations

import itertools

from naively.text.tokenizer import Tokenizer

_WORDS = Tokenizer()


def as_written(term: str) -> str:
    """An n-gram without the spaces between tokens that need none, as Chinese characters do."""
    tokens = term.split(" ")
    pairs = itertools.pairwise(tokens)
    return tokens[0] + "".join(b if _WORDS.terms(a + b) == [a, b] else f" {b}" for a, b in pairs)

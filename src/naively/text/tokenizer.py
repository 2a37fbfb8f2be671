"""How text becomes terms. docs/tokens.md gives the rules."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from naively import _kernel
from naively.errors import NaivelyError

# A saved model records this. It goes up whenever any text would give other terms.
TOKENIZER_VERSION = 1


class Tokenizer(msgspec.Struct, frozen=True):
    """Splits text into tokens, drops the stop words, and joins what is left into n-grams."""

    ngrams: int = 1
    stop_words: tuple[str, ...] = ()
    punctuation: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.ngrams <= _kernel.MAX_NGRAMS:
            raise NaivelyError(
                f"ngrams is {self.ngrams}, but must be from 1 to {_kernel.MAX_NGRAMS}."
            )

    def terms(self, text: str) -> list[str]:
        """Every term, with repeats: the tokens in order, then the pairs in order, and so on."""
        return compiled(self).terms(text)

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Each token that is not a stop word, after its start and end in `text`."""
        return compiled(self).spans(text)


@lru_cache(maxsize=64)
def compiled(tokenizer: Tokenizer) -> _kernel.Tokenizer:
    """The tokenizer as the kernel takes it."""
    return _kernel.Tokenizer(tokenizer.ngrams, list(tokenizer.stop_words), tokenizer.punctuation)

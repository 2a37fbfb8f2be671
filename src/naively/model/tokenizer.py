"""How text becomes terms. docs/reference/tokens.md gives the rules."""

from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np

from naively import _kernel
from naively.base.types import Record
from naively.io.cells import Cells, to_mask

_OFFSET_TYPES = {"string": np.int32, "large_string": np.int64}

# The newest rules. Each Tokenizer names its own, so a saved model keeps splitting as it did.
TOKENIZER_VERSION = 2

# An n-gram is in group n - 1, and the other two kinds of term come after the longest.
OPENING_GROUP = _kernel.OPENING_GROUP
STEM_GROUP = _kernel.STEM_GROUP
GROUPS = STEM_GROUP + 1
# The groups of terms that are derived from one word, rather than n-grams.
DERIVED_GROUPS = OPENING_GROUP, STEM_GROUP
# A regular expression, for both Python and Arrow.
MARKERS = f"^{_kernel.START_MARKER} | {_kernel.END_MARKER}$"


def in_place(strings: Cells) -> "_kernel.Texts":
    """The list itself, or views of the array's buffers, which the kernel checks. Null is empty."""
    if isinstance(strings, list):
        return strings
    offset_type = _OFFSET_TYPES.get(str(strings.type))
    if offset_type is None:
        raise TypeError(f"expected an array of strings, not of {strings.type}")
    if len(strings) == 0:
        return []
    _, offsets, data = strings.buffers()
    start, stop = strings.offset, strings.offset + len(strings)
    return (
        np.frombuffer(offsets, offset_type, stop + 1)[start:].astype(np.int64),
        np.frombuffer(data or b"", np.uint8),
        to_mask(strings.is_valid()).view(np.uint8) if strings.null_count else None,
    )


class Tokenizer(Record):
    """Splits text into tokens, drops the stop words, and forms terms from what is left."""

    ngrams: Annotated[int, msgspec.Meta(ge=1, le=_kernel.MAX_NGRAMS)] = 1
    stop_words: tuple[str, ...] = ()
    punctuation: bool = False
    """Whether each punctuation mark or symbol is a token."""
    markers: bool = False
    """Whether bigrams and longer n-grams include the text's start and end: `<s> who`, `? </s>`."""
    opening: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    """How many of the first tokens count once more, as in `^who`."""
    stem: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    """How many characters of a longer token count as its stem, as in `walk-`; 0 for no stems."""
    version: Annotated[int, msgspec.Meta(ge=1, le=TOKENIZER_VERSION)] = 1
    """The rules of normalising. Version 2 drops optional marks and merges letter variants."""
    unaccented: bool = False
    """Whether a Latin word with accents also counts without them, as `café` does as `cafe`."""
    characters: Annotated[int, msgspec.Meta(ge=0, le=_kernel.MAX_NGRAMS)] = 0
    """Above 0, the terms are instead each token's character n-grams, up to this length."""
    min_characters: Annotated[int, msgspec.Meta(ge=1, le=_kernel.MAX_NGRAMS)] = 1
    """The length of the shortest of those."""
    pair_window: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    """With `characters`: each token's stem is also paired with those of this many after it."""

    @property
    def groups(self) -> list[int]:
        """The groups that its terms can be in."""
        if self.characters:
            pairs = [STEM_GROUP] if self.pair_window else []
            return [*range(self.min_characters - 1, self.characters), *pairs]
        derived = {OPENING_GROUP: self.opening, STEM_GROUP: self.stem}
        return [*range(self.ngrams), *(group for group, used in derived.items() if used)]

    def terms(self, text: str) -> list[str]:
        """Every term, with repeats: tokens, longer n-grams, openings, stems, unaccented words."""
        return compiled(self).terms(text)

    def term_spans(self, text: str) -> list[tuple[int, int, str]]:
        """(start, end, term) for each of `terms`, where the span is that of its tokens."""
        return compiled(self).spans(text)

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """(start, end, token) for each token that is not a stop word."""
        return self.words_only().term_spans(text)

    def spellings(self, token: str) -> list[str]:
        """The terms that spell the token: itself, with and without accents, or its characters."""
        if self.characters:
            return self.terms(token)
        return [token, *Tokenizer(unaccented=self.unaccented).terms(token)[1:]]

    def words_only(self) -> "Tokenizer":
        """The tokenizer whose terms are just this one's tokens."""
        return Tokenizer(1, self.stop_words, self.punctuation, version=self.version)


def displayed(term: str) -> str:
    """A term as the user sees it. A character n-gram is in brackets, as in `[ing_]`."""
    return f"[{term[1:]}]" if term.startswith(_kernel.CHARACTERS_SIGN) else term


@lru_cache(maxsize=64)
def compiled(tokenizer: Tokenizer) -> _kernel.Tokenizer:
    """The tokenizer as the kernel takes it."""
    # It takes the fields in their order, and of the version only whether to merge variants.
    fields = msgspec.structs.asdict(tokenizer)
    fields.update(stop_words=list(tokenizer.stop_words), version=tokenizer.version >= 2)
    return _kernel.Tokenizer(*fields.values())

"""Generated input for the kernel, with its awkward cases made likely."""

import unicodedata

import numpy as np
from hypothesis import strategies as st

from naively.base.types import Sparse
from naively.model.tokenizer import Tokenizer

# The kernel's tables are those of this version. A newer Python knows more characters.
SAME_UNICODE = unicodedata.unidata_version == "14.0.0"

PIECES = [
    *"aAbZ09'' .,!_-\n\t\0\x7f@[`{/:",
    *"’ʼ´‘éÉßẞİıǅﬁ½™ΣςᾳᾼÅÅ\x85\xa0\xad",
    *"\u0301\u0308\u0323\u0327\u0338\u0344\u0345\u0f73\u20e3=",
    *"किताबक़\u093c\u09c7\u09be\u0b47\u0b57",
    *"今天，。Ａｶﾞかがーกำ้๑한가\u1112\u1161\u11ab\u11a7ㄱ\U00020000\U0002f800\U00030000",
    *"👎❤👩🏽🇩🇪🏴\u200d\u200d\ufe0f\u200b\u200c\U000e0067\U000e007f",
    *"\ud800\udfff\ufffd\ufeff\ue000\U0010ffff\ufdfa",
    *"ёйӧѓίΐộøǿœłأیکةـ\u064e\u05b8\u0306\u0307\u0483\u0901",
    "the",
    "Can't",
    "x" * 15,
    "y" * 16,
    "Long" * 20,
    " plain words in a row " * 3,
]
characters = st.characters() if SAME_UNICODE else st.characters(max_codepoint=0x52F)
ascii_texts = st.text("aZ9''  .!", max_size=300)
texts = ascii_texts | st.lists(st.sampled_from(PIECES) | characters, max_size=60).map("".join)
tokenizers = st.builds(
    Tokenizer,
    ngrams=st.integers(1, 3),
    stop_words=st.sampled_from([(), ("THE", "a", "can’t", "今", "!")]),
    punctuation=st.booleans(),
    markers=st.booleans(),
    opening=st.sampled_from([0, 2, 100]),
    stem=st.sampled_from([0, 1, 4]),
    characters=st.sampled_from([0, 0, 0, 3, 8]),
    pair_window=st.sampled_from([0, 2]),
    min_characters=st.sampled_from([1, 3]),
    version=st.sampled_from([1, 2]),
    unaccented=st.booleans(),
)

# Both sides of the switch from full rows to sparse ones.
class_counts = st.sampled_from([1, 2, 8, 9, 40])
weights = st.sampled_from([0.0, 1.0, 2.0, 0.5, 2.0**-32, 1000.25])


@st.composite
def labelled(draw, items, classes, max_size=12):
    """Items, their labels, and their weights or None."""
    rows = draw(st.lists(st.tuples(items, st.integers(0, classes - 1), weights), max_size=max_size))
    return (
        [row[0] for row in rows],
        ids([row[1] for row in rows]),
        np.array([row[2] for row in rows]) if draw(st.booleans()) else None,
    )


def ids(numbers):
    return np.array(numbers, np.int32)


def each_row(items, labels, weights):
    weights = np.ones(len(labels)) if weights is None else weights
    return zip(items, labels.tolist(), weights.tolist(), strict=True)


def compress(matrix):
    rows, columns = matrix.nonzero()
    offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(matrix, axis=1))])
    return Sparse(offsets, ids(columns), matrix[rows, columns], matrix.shape[1])


def expand(sparse):
    matrix = np.zeros((len(sparse), sparse.width))
    np.add.at(matrix, (sparse.row_of_entries(), sparse.indices), sparse.values)
    return matrix

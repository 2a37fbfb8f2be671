"""Rows as sparse unit vectors of their content, whether or not a model knows that content."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from naively.arrays import Offsets, Sparse
from naively.schema import Rows
from naively.tally.term_tally import TermTally
from naively.text.tokenizer import TOKENIZER_VERSION, Tokenizer

_WORDS = Tokenizer(version=TOKENIZER_VERSION, stem=4)
# Numbers are alike if they fall in the same one of this many quantile bins.
_BINS = 5
# The weight of a term that one row alone has. It is low, or a ticket number would hide a copy.
_UNIQUE = 1.0


def content_vectors(rows: Rows, threads: int) -> sparse.csr_array:
    """TF-IDF over each row's words, stems and cells, so that a product is a cosine similarity."""
    blocks = [sparse.csr_array((rows.size, 1)), *map(_weighted, _columns(rows, threads))]
    matrix = sparse.hstack(blocks, "csr")
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    return sparse.csr_array(matrix.multiply(1 / lengths.clip(1e-300)[:, None]))


def _columns(rows: Rows, threads: int) -> Iterator[Sparse]:
    schema = rows.schema
    for name in schema.names("text"):
        tally, texts, labels = TermTally(1), rows.texts(name), np.zeros(rows.size, np.int32)
        tally.count_texts(_WORDS, texts, labels, None, presence=True, threads=threads)
        yield tally.encode(_WORDS, texts, presence=True, threads=threads)[0]
    for name in schema.names("category"):
        yield _one_hot(rows.categories(name).codes.astype(np.int64))
    for name in (*schema.names("number"), *schema.names("date"), *schema.names("binary")):
        numbers = rows.numbers(name)
        bins = np.searchsorted(np.sort(numbers), numbers) * _BINS // rows.size
        yield _one_hot(np.where(np.isnan(numbers), -1, bins))
    if schema.names("counts"):
        bag = Sparse.of(rows.bag())
        yield bag.where(bag.values > 0)


def _one_hot(codes: Offsets) -> Sparse:
    """A column for each code, and one for an empty cell's -1."""
    columns, size = (codes + 1).astype(np.int32), len(codes)
    return Sparse(np.arange(size + 1), columns, np.ones(size), int(columns.max()) + 1)


def _weighted(matrix: Sparse) -> sparse.csr_array:
    """Each entry as its column's inverse document frequency."""
    _, columns, frequencies = np.unique(matrix.indices, return_inverse=True, return_counts=True)
    weights = np.where(frequencies > 1, 1 + np.log(len(matrix) / frequencies), _UNIQUE)[columns]
    return sparse.csr_array((weights, columns, matrix.offsets), (len(matrix), len(frequencies)))

"""Sums of per-term evidence over rows, by whichever route is cheapest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from naively.arrays import Floats, Ids, Mask, Sparse
from naively.evidence.protocol import LeftOut, Part
from naively.evidence.shapes import Lexicon
from naively.schema import Rows
from naively.tally.bags import Bag, BagReader, WordReader, Words
from naively.tally.counts import sum_rows
from naively.tally.whole import Tally

# A term's evidence for some classes, from its count in each and its count in all.
Formula: TypeAlias = Callable[[Floats, Floats, "Ids | slice"], Floats]

_CACHE_CELLS = 2**24
_WORKING_CELLS = 2**20
# A sparse lookup costs about as much as tabulating this many cells, before it does any work.
_LOOKUP_CELLS = 4096
_EVERY_CLASS = slice(None)


class Vocabulary:
    """The terms of a feature that score: all of them, or those seen `min_count` times."""

    def __init__(self, feature: Words | Bag, tally: Tally, min_count: int) -> None:
        self.reader = (
            WordReader(feature, tally[feature])
            if isinstance(feature, Words)
            else BagReader(feature, tally[feature])
        )
        self.name, self.classes = feature.name, len(tally.classes)
        self.counts = self.reader.tally
        self._min_count, self._keeps_unused = min_count, isinstance(feature, Bag)
        self.size, self.totals = self.reader.size(), self.reader.totals()
        if min_count:
            terms = self.terms()
            counts = self.counts.rows(terms)
            self.size = len(terms)
            self.totals = np.bincount(counts.indices, counts.values, self.classes).astype(float)

    def scores(self, frequencies: Floats) -> Mask:
        """Which terms score, given how often each was seen."""
        return (frequencies >= self._min_count) & ((frequencies > 0) | self._keeps_unused)

    def terms(self) -> Ids:
        return np.flatnonzero(self.scores(self.counts.key_totals())).astype(np.int32)

    def split(self, row: Rows) -> tuple[Ids, Floats, list[Part]]:
        """A single row's terms that score, their repeats, and parts for what is no evidence."""
        matrix = self.reader.matrix(row, 1)
        scores = self.scores(self.counts.key_totals(matrix.indices))
        unknown = self.reader.unknown(row) + self.reader.names(matrix.indices[~scores])
        if not unknown and not scores.any():
            unknown = [""]
        return matrix.indices[scores], matrix.values[scores], [Part(self.name, t) for t in unknown]

    def held_out(self, left_out: LeftOut, threads: int) -> Iterator[tuple[slice, Sparse, Floats]]:
        """Runs of rows, their terms that score, and those terms' counts without the row."""
        matrix = self.reader.matrix(left_out.rows, threads)
        matrix = matrix.where(self.scores(self.counts.key_totals(matrix.indices)))
        start, budget = 0, _WORKING_CELLS // self.classes
        while start < len(matrix):
            fitting = np.searchsorted(matrix.offsets, matrix.offsets[start] + budget, "right")
            stop = max(int(fitting) - 1, start + 1)
            run = matrix.between(start, stop)
            own = left_out.own[start:stop][run.row_of_entries()] * run.values[:, None]
            counts = self.counts.dense(run.indices) - own
            # Counts are rounded to fixed point, so a fractional one leaves a trace.
            yield slice(start, stop), run, np.where(counts > 1e-9, counts, 0)
            start = stop


def sum_entries(matrix: Sparse, entries: Floats) -> Floats:
    """Sum, within each row, an array that has a line for every entry of the matrix."""
    lines = np.arange(len(entries), dtype=np.int32)
    ones = Sparse(matrix.offsets, lines, np.ones(len(entries)), len(entries))
    return sum_rows(ones, entries, threads=1)


class TermSums:
    """Σ repeats × formula(term) for each row and class.

    Each call estimates only the terms that it meets, so a model that has just learned a row
    answers at once. When calls have cost as much as a whole table would, one is made and kept.

    If `separable`, the evidence of a class that never had a term is a part for the term plus
    a part for the class. Many classes then cost only as much as their non-zero counts.
    """

    def __init__(self, vocabulary: Vocabulary, formula: Formula, *, separable: bool) -> None:
        self._vocabulary, self._formula, self._separable = vocabulary, formula, separable
        self._cells = len(vocabulary.counts) * vocabulary.classes
        self._spent = 0
        self._cache: Floats | None = None

    def __call__(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        """The sums, and which rows had a term that scores."""
        reader = self._vocabulary.reader
        if self._cache is None and self._cells <= _CACHE_CELLS:
            self._spent += _LOOKUP_CELLS + rows.batch.nbytes
            if self._spent >= self._cells:
                self._cache = self._table(None)
        if self._cache is not None:
            sums = reader.sum(rows, self._cache, threads)
        else:
            sums = self._sum_sparsely(reader.matrix(rows, threads), threads)
        return sums[:, :-1], sums[:, -1] > 0

    def lexicon(self) -> Lexicon:
        vocabulary = self._vocabulary

        def frequencies() -> Floats:
            seen = vocabulary.counts.key_totals()
            return np.where(vocabulary.scores(seen), seen, 0)

        return Lexicon(
            vocabulary.name,
            vocabulary.size,
            frequencies,
            vocabulary.reader.names,
            vocabulary.counts.dense,
            lambda terms: self._table(terms)[:, :-1],
        )

    def _table(self, terms: Ids | None) -> Floats:
        """Evidence as (terms, classes), and a last column that is 1 for a term that scores."""
        counts = self._vocabulary.counts.dense(terms)
        frequencies = self._vocabulary.counts.key_totals(terms)
        table = np.ones((len(counts), counts.shape[1] + 1))
        table[:, :-1] = self._formula(counts, frequencies[:, None], _EVERY_CLASS)
        table[~self._vocabulary.scores(frequencies)] = 0
        return table

    def _sum_sparsely(self, matrix: Sparse, threads: int) -> Floats:
        terms, places = np.unique(matrix.indices, return_inverse=True)
        matrix = Sparse(matrix.offsets, places.astype(np.int32), matrix.values, len(terms))
        step = max(_WORKING_CELLS // self._vocabulary.classes, 1)
        if len(terms) <= step:
            return sum_rows(matrix, self._table(terms), threads=threads)
        if self._separable:
            return self._sum_non_zeros(matrix, terms, threads)
        sums = np.zeros((len(matrix), self._vocabulary.classes + 1))
        for start in range(0, len(terms), step):
            table = self._table(terms[start : start + step])
            block = matrix.where(matrix.indices // step == start // step)
            block = Sparse(block.offsets, block.indices - start, block.values, len(table))
            sums += sum_rows(block, table, threads=threads)
        return sums

    def _sum_non_zeros(self, matrix: Sparse, terms: Ids, threads: int) -> Floats:
        vocabulary, formula = self._vocabulary, self._formula
        frequencies = vocabulary.counts.key_totals(terms)
        matrix = matrix.where(vocabulary.scores(frequencies)[matrix.indices])
        zero = np.zeros(1)
        of_term = formula(np.zeros(len(terms)), frequencies, slice(1))
        of_class = formula(zero, zero, _EVERY_CLASS) - formula(zero, zero, slice(1))
        shared = sum_rows(matrix, np.column_stack([of_term, np.ones(len(terms))]), threads=threads)

        counts = vocabulary.counts.rows(terms)
        for start in range(0, len(counts.values), _WORKING_CELLS):
            run = slice(start, start + _WORKING_CELLS)
            values, classes = counts.values[run], counts.indices[run]
            term = np.searchsorted(counts.offsets, np.arange(start, start + len(values)), "right")
            values[:] = formula(values, frequencies[term - 1], classes)
            values -= of_term[term - 1] + of_class[classes]
        sums = sum_rows(matrix, counts, threads=threads) + shared[:, :1] + shared[:, 1:] * of_class
        return np.column_stack([sums, shared[:, 1]])

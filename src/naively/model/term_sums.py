"""Evidence that is a sum over the terms of a row, and the vocabulary of the terms that score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from naively.base.options import in_parallel
from naively.base.types import Floats, Ids, Mask, Offsets, Sparse, renumbered, runs, sums_by
from naively.model.counts import Counts, Totals, sum_rows
from naively.model.evidence import Evidence, LeftOut, Part
from naively.model.shapes import Lexicon, TermTable
from naively.model.tally import Tally
from naively.model.tokenizer import displayed
from naively.model.vocabulary import Attribution, TermTally
from naively.schema import Rows

if TYPE_CHECKING:
    from naively.model.words import Bag, Words

_CACHE_CELLS = 2**24
_WORKING_CELLS = 2**20
# A table is filled in chunks that stay in the processor's cache.
_CHUNK_CELLS = 2**17
# A sparse lookup costs about as much as tabulating this many cells, before it does any work.
_LOOKUP_CELLS = 4096
# With more classes than this, most of a term's counts are 0.
_FEW_CLASSES = 8


class Vocabulary(ABC):
    """A feature's terms, and rows read as terms. A term *scores* if seen `min_count` times.

    The textbook also smooths over a matrix's columns that were always 0, unless `seen_only`.
    """

    def __init__(self, feature: Words | Bag, tally: Tally, min_count: int, seen_only: bool) -> None:
        self.feature, self.name, self.classes = feature, feature.name, len(tally.classes)
        self.counts: TermTally | Counts = tally.parts[feature]
        # One more than the largest term id, whether or not every id is in use.
        self.span = feature.width or len(self.counts)
        self.min_count, self._keeps_unused = min_count, feature.width > 0 and not seen_only

    @abstractmethod
    def spelled(self, terms: Ids) -> pa.Array:
        """The terms as the tokenizer gives them, or the names of their columns."""

    @abstractmethod
    def read(self, rows: Rows) -> Sparse:
        """The rows' terms that have ids, with their repeats."""

    @abstractmethod
    def sum(self, rows: Rows, table: Floats) -> Floats:
        """Each row's sum of its terms' rows in a table, which has one for each of `patterns`."""

    @abstractmethod
    def patterns(self) -> Ids:
        """A key for each distinct group and counts, or for each term if that is quicker."""

    @abstractmethod
    def unknown(self, row: Rows, known: Ids) -> list[str]:
        """The words or columns of a single row that are not among its `known` terms."""

    def attribute(self, rows: Rows, matrix: Sparse) -> Attribution:
        """The words and phrases to which the entries of the rows' `matrix` belong."""
        owners, terms = renumbered(matrix.indices, matrix.width)
        entries = np.arange(len(owners))
        return Attribution(entries, owners, np.ones(len(owners)), self.spelled(terms))

    def names(self, terms: Ids) -> list[str]:
        """The terms as the user sees them."""
        return list(map(displayed, self.spelled(terms).to_pylist()))

    @cached_property
    def size(self) -> int:
        """How many terms score."""
        if not self.min_count:
            return self.feature.width or int(self.counts.sizes().sum())
        return self.counts.aggregate(Totals, self.min_count).size

    @cached_property
    def totals(self) -> Floats:
        """The count of all the terms that score, in each class."""
        if not self.min_count:
            return np.asarray(self.group_totals.sum(axis=0))
        return self.counts.aggregate(Totals, self.min_count).by_class.clip(0)

    @cached_property
    def group_totals(self) -> Floats:
        """The count of all terms, however rare, as (groups, classes). A bag is one group."""
        return np.atleast_2d(self.counts.totals())

    def scores(self, frequencies: Floats) -> Mask:
        """Which terms score, given how often each was seen."""
        return (frequencies >= self.min_count) & ((frequencies > 0) | self._keeps_unused)

    def terms(self) -> Ids:
        """The ids of the terms that score."""
        ids = np.arange(self.span, dtype=np.int32)
        return ids[self.scores(self.counts.key_totals(ids))]

    def matrix(self, rows: Rows) -> Sparse:
        """The rows' terms that score, with their repeats."""
        matrix = self.read(rows)
        if self.feature.tokenizer and not self.min_count:
            return matrix  # A text is read as the terms that have counts.
        return matrix.where(self.scores(self.counts.key_totals(matrix.indices)))

    def split(self, row: Rows) -> tuple[Sparse, list[Part]]:
        """A single row's `matrix`, and parts for what is no evidence."""
        matrix = self.matrix(row)
        unknown = self.unknown(row, matrix.indices)
        if not unknown and not len(matrix.indices):
            unknown = [""]
        return matrix, [Part(self.name, term) for term in unknown]

    def leave_one_out(self, left_out: LeftOut) -> Iterator[tuple[slice, Sparse, Floats]]:
        """Chunks of rows, their terms that score, and those terms' leave-one-out counts."""
        matrix = self.matrix(left_out.rows)
        for rows in chunks(matrix.offsets, _WORKING_CELLS // self.classes):
            chunk = matrix[rows]
            own = left_out.own[rows][chunk.row_of_entries()] * chunk.values[:, None]
            counts = self.counts.dense(chunk.indices) - own
            # Counts are rounded to fixed point, so subtracting a fraction leaves a residue.
            yield rows, chunk, np.where(counts > 1e-9, counts, 0)


def chunks(before: Offsets, budget: int) -> Iterator[slice]:
    """Slices of rows that fit the budget, or hold one row. `before` is the cumulative cost."""
    start = 0
    while start < len(before) - 1:
        fitting = np.searchsorted(before, before[start] + budget, "right")
        stop = max(int(fitting) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def sum_entries(matrix: Sparse, entries: Floats) -> Floats:
    """Sum, within each row, an array that has a line for every entry of the matrix."""
    lines = np.arange(len(entries), dtype=np.int32)
    ones = Sparse(matrix.offsets, lines, np.ones(len(entries)), len(entries))
    return sum_rows(ones, entries)


class TermEvidence(Evidence):
    """Σ repeats × evidence(term) for each row and class, at the cost of the non-zero counts.

    Each call estimates only the terms that it meets, so a model that has just learned a row
    answers at once. Once calls have cost as much as a dense table of all terms, one is cached.
    Evidence depends only on a term's group and counts, so terms that share those may share a row.
    """

    # Whether a row's sum is multiplied by its `damping`.
    _is_damped = False
    # Whether `_of_zero` can give the evidence of a count of 0. If not, sums are dense.
    _is_separable = True

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._cache: Floats | None = None
        cells = (vocabulary.feature.width or vocabulary.counts.patterns()) * vocabulary.classes
        # With few classes, a table is smaller than its tally, and so may be large.
        room = _CACHE_CELLS * (8 if vocabulary.classes <= _FEW_CLASSES else 1)
        self._until_cached = cells if cells <= room else np.inf

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        vocabulary = self._vocabulary
        if self._cache is None:
            self._until_cached -= _LOOKUP_CELLS + rows.batch.nbytes
            if self._until_cached <= 0:
                self._cache = self._table(vocabulary.patterns())
        if self._cache is None:
            sums = self._sum_uncached(vocabulary.matrix(rows))
        else:
            sums = vocabulary.sum(rows, self._cache)
        log, lengths = sums[:, :-1], sums[:, -1]
        return log * damping(lengths)[:, None] if self._is_damped else log, lengths > 0

    def parts(self, row: Rows) -> list[Part]:
        vocabulary = self._vocabulary
        matrix, unknown = vocabulary.split(row)
        terms, repeats = matrix.indices, matrix.values
        logs = self._log(terms) * self._damped(matrix).values[:, None]
        counts = vocabulary.counts.dense(terms)
        found = zip(vocabulary.names(terms), logs, repeats.tolist(), counts, strict=True)
        return [Part(vocabulary.name, *each) for each in found] + unknown

    def lexicon(self) -> Lexicon:
        vocabulary = self._vocabulary

        def log(terms: Ids) -> Floats:
            keys, places = np.unique(vocabulary.counts.pattern_keys(terms), return_inverse=True)
            return self._table(keys)[:, :-1].take(places, axis=0)

        def matrix(rows: Rows) -> Sparse:
            return self._damped(vocabulary.matrix(rows))

        return Lexicon(vocabulary, log, matrix)

    def shape(self) -> TermTable | None:
        vocabulary, terms = self._vocabulary, self._vocabulary.terms()
        log = self._sparse(terms) if self._is_separable else Sparse.of(self._log(terms))
        texts, unlisted = vocabulary.spelled(terms).to_pylist(), self._of_zero(terms[:0])[1]
        table = TermTable.of(vocabulary.feature, texts, log, unlisted)
        return table.replace(damped=self._is_damped)

    @abstractmethod
    def _of_counts(self, terms: Ids, counts: Sparse) -> Floats:
        """The evidence of each of the terms' non-zero `counts`."""

    def _of_zero(self, terms: Ids) -> tuple[Floats, Floats]:
        """The evidence of a count of 0, as a part for each term plus a part for each class."""
        return np.zeros(len(terms)), np.zeros(self._vocabulary.classes)

    def _log(self, terms: Ids) -> Floats:
        """The evidence of one occurrence of each term, as (terms, classes)."""
        counts = self._vocabulary.counts.rows(terms)
        log: Floats = np.add.outer(*self._of_zero(terms))
        cells = counts.row_of_entries() * counts.width + counts.indices
        log.ravel()[cells] = self._of_counts(terms, counts)
        return log

    def _sparse(self, terms: Ids) -> Sparse:
        """`_log` less `_of_zero`."""
        log, (of_term, of_class) = self._vocabulary.counts.rows(terms), self._of_zero(terms)
        for chunk in chunks(log.offsets, _CHUNK_CELLS):
            part = log[chunk]
            of_zero = of_term[chunk].repeat(np.diff(part.offsets)) + of_class.take(part.indices)
            part.values[:] = self._of_counts(terms[chunk], part) - of_zero
        return log if log.values.all() else log.where(log.values != 0)

    def _table(self, terms: Ids) -> Floats:
        """Evidence as (terms, classes), and a last column that is 1 for a term that scores."""
        vocabulary = self._vocabulary
        table = np.empty((len(terms), vocabulary.classes + 1))

        def fill(run: slice) -> None:
            keys, rows = terms[run], table[run]
            rows[:, :-1], rows[:, -1] = self._log(keys), 1
            rows[~vocabulary.scores(vocabulary.counts.key_totals(keys))] = 0

        in_parallel(fill, runs(len(terms), max(_CHUNK_CELLS // vocabulary.classes, 1)))
        return table

    def _sum_uncached(self, matrix: Sparse) -> Floats:
        """`matrix @ _table`, estimating only the terms in the matrix, all of which must score."""
        places, terms = renumbered(matrix.indices, matrix.width)
        met = Sparse(matrix.offsets, places, matrix.values, len(terms))
        step = max(_WORKING_CELLS // self._vocabulary.classes, 1)
        if len(terms) <= step or (len(matrix) == 1 and not self._is_separable):
            return sum_rows(met, self._table(terms))
        if not self._is_separable:
            runs = chunks(matrix.offsets, step)
            return np.vstack([self._sum_uncached(matrix[rows]) for rows in runs])
        of_term, of_class = self._of_zero(terms)
        shared = sum_rows(met, np.column_stack([of_term, np.ones(len(terms))]))
        sums = sum_rows(met, self._sparse(terms))
        # Most families' parts are 0, and then cost no pass over the sums.
        if of_class.any() or of_term.any():
            sums += shared[:, :1] + shared[:, 1:] * of_class
        return np.column_stack([sums, shared[:, 1]])

    def _damped(self, matrix: Sparse) -> Sparse:
        """What each term's evidence is multiplied by."""
        if not self._is_damped:
            return matrix
        row = matrix.row_of_entries()
        return matrix.replace(values=matrix.values * damping(sums_by(row, matrix.values))[row])


def damping(lengths: Floats) -> Floats:
    """Length normalisation, 1 / √length, since the terms of one row are far from independent."""
    return np.where(lengths > 0, lengths, np.inf) ** -0.5


class FormulaEvidence(TermEvidence):
    """Evidence from a formula that needs only a term's count in a class and its count in all."""

    @abstractmethod
    def _formula(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Floats: ...

    def _of_counts(self, terms: Ids, counts: Sparse) -> Floats:
        frequencies = self._vocabulary.counts.key_totals(terms).repeat(np.diff(counts.offsets))
        return self._formula(counts.values, frequencies, counts.indices)

    def _of_zero(self, terms: Ids) -> tuple[Floats, Floats]:
        if not self._is_separable:
            return super()._of_zero(terms)
        # A term's part is its evidence in the first class, from which each class then differs.
        formula, zero = self._formula, np.zeros(1)
        of_term = formula(np.zeros(len(terms)), self._vocabulary.counts.key_totals(terms), slice(1))
        return of_term, formula(zero, zero, slice(None)) - formula(zero, zero, slice(1))

    def _log(self, terms: Ids) -> Floats:
        counts, classes = self._vocabulary.counts, self._vocabulary.classes
        if self._is_separable and classes > _FEW_CLASSES and len(terms) * classes >= _LOOKUP_CELLS:
            return super()._log(terms)
        return self._formula(counts.dense(terms), counts.key_totals(terms)[:, None], slice(None))

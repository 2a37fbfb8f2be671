"""Sums of term evidence for several labels, at the cost of the non-zero counts.

The last class counts every row. A label's log odds are its score less that class's score, so the
last class carries whatever a term means for all the labels that never had it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Ids, Mask, Offsets, Sparse, sums_by
from naively.evidence.term_sums import RowSums, Vocabulary
from naively.tally.counts import sum_rows


@dataclass(frozen=True, slots=True)
class TermCounts:
    """The non-zero counts of some terms. There is one of each field for every count."""

    terms: Ids
    classes: Ids
    counts: Floats
    # The term's count in every row.
    totals: Floats
    is_label: Mask


def term_totals(table: Sparse) -> Floats:
    """The last column of a table of counts."""
    last = table.indices == table.width - 1
    return sums_by(table.row_of_entries()[last], table.values[last], len(table))


class LabelSums(RowSums):
    """Each term that scores adds `unlisted`, and `formula` to the classes that had it."""

    def __init__(
        self, vocabulary: Vocabulary, formula: Callable[[TermCounts], Floats], unlisted: Floats
    ) -> None:
        super().__init__(vocabulary)
        self._formula, self._unlisted = formula, unlisted

    def log(self, terms: Ids) -> Floats:
        evidence, unlisted = self._sparse(terms)
        log = np.tile(unlisted, (len(terms), 1))
        log[evidence.row_of_entries(), evidence.indices] += evidence.values
        return log

    def _sparse(self, terms: Ids) -> tuple[Sparse, Floats]:
        table = self._vocabulary.counts.rows(terms)
        term: Offsets = table.row_of_entries()
        totals = np.maximum(term_totals(table)[term], table.values)
        is_label = table.indices < table.width - 1
        found = TermCounts(terms[term], table.indices, table.values, totals, is_label)
        evidence = Sparse(table.offsets, table.indices, self._formula(found), table.width)
        return evidence.where(evidence.values != 0), self._unlisted

    def _sum_many(self, matrix: Sparse, terms: Ids, threads: int) -> Floats:
        vocabulary = self._vocabulary
        matrix = matrix.where(
            vocabulary.scores(vocabulary.counts.key_totals(terms))[matrix.indices]
        )
        lengths = sum_rows(matrix, np.ones((len(terms), 1)), threads=threads)
        sums = sum_rows(matrix, self._sparse(terms)[0], threads=threads)
        if self._unlisted.any():
            sums += lengths * self._unlisted
        return np.column_stack([sums, lengths])

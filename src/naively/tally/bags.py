"""Features that take many terms from each row: the words of a text, or ready-made counts."""

from __future__ import annotations

from typing import Annotated, ClassVar

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Sparse
from naively.limits import MAX_FEATURES
from naively.schema import Rows, Schema
from naively.tally.counts import Counts, sum_rows
from naively.tally.feature import Labelled
from naively.tally.terms import TermTally
from naively.text.tokenizer import Tokenizer


class Words(msgspec.Struct, frozen=True, tag="words"):
    """The terms of a text column. With `presence`, a term counts once in a document."""

    column: str
    tokenizer: Tokenizer
    presence: bool = False

    tally_type: ClassVar = TermTally

    @property
    def name(self) -> str:
        return self.column

    def count(self, tally: TermTally, data: Labelled, threads: int) -> None:
        texts = data.rows.texts(self.column)
        tally.count_texts(
            self.tokenizer,
            texts,
            data.labels,
            data.weights,
            presence=self.presence,
            threads=threads,
        )


class Bag(msgspec.Struct, frozen=True, tag="bag"):
    """Counts made elsewhere. `terms` names their columns in order; a matrix has no names.

    All `width` columns are in the vocabulary, even one that is always 0. A sparse file states no
    width, so its vocabulary is the columns that were used, as with words.
    """

    terms: tuple[str, ...] = ()
    width: Annotated[int, msgspec.Meta(ge=0, le=MAX_FEATURES)] = 0
    presence: bool = False

    name: ClassVar = "counts"
    tally_type: ClassVar = Counts

    def count(self, tally: Counts, data: Labelled, threads: int) -> None:
        bag = self.to_add(data.rows)
        tally.count_matrix(bag, data.labels, data.weights, presence=self.presence, threads=threads)

    def to_add(self, rows: Rows) -> Sparse | Floats:
        """The matrix for the kernel to add up. Presence needs each column once in a row."""
        return rows.bag() if self.presence else rows.bag_to_add()


def bag_of(schema: Schema, *, presence: bool) -> Bag:
    """The feature that holds all of a schema's counts columns."""
    if schema.matrix_width is not None:
        return Bag((), 0 if schema.named else schema.matrix_width, presence)
    names = tuple(sorted(schema.names("counts")))
    return Bag(names, len(names), presence)


class WordReader:
    """Reads rows as the terms that a `Words` tally knows."""

    def __init__(self, feature: Words, tally: TermTally) -> None:
        self.feature, self.tally = feature, tally

    def span(self) -> int:
        """How many numbers terms may have, in use or not."""
        return len(self.tally)

    def size(self) -> int:
        """How many terms the vocabulary has."""
        return int(self.tally.sizes().sum())

    def totals(self) -> Floats:
        totals: Floats = self.tally.totals().sum(axis=0)
        return totals

    def names(self, terms: Ids) -> list[str]:
        return self.tally.terms(terms)

    def unknown(self, row: Rows) -> list[str]:
        """The distinct terms of a single row that have no counts."""
        feature = self.feature
        terms = list(dict.fromkeys(feature.tokenizer.terms(row.cell(feature.column, 0))))
        return [term for term, key in zip(terms, self.tally.find(terms), strict=True) if key < 0]

    def matrix(self, rows: Rows, threads: int) -> Sparse:
        feature = self.feature
        texts = rows.texts(feature.column)
        return self.tally.encode(
            feature.tokenizer, texts, presence=feature.presence, threads=threads
        )[0]

    def sum(self, rows: Rows, table: Floats, threads: int) -> Floats:
        """`matrix(rows) @ table`, without making the matrix."""
        feature = self.feature
        texts = rows.texts(feature.column)
        return self.tally.sum(
            feature.tokenizer, texts, table, presence=feature.presence, threads=threads
        )[0]


class BagReader:
    """Reads rows as the terms that a `Bag` tally knows."""

    def __init__(self, feature: Bag, tally: Counts) -> None:
        self.feature, self.tally = feature, tally

    def span(self) -> int:
        return self.feature.width or len(self.tally)

    def size(self) -> int:
        return self.feature.width or int(np.count_nonzero(self.tally.key_totals()))

    def totals(self) -> Floats:
        return self.tally.totals()

    def names(self, terms: Ids) -> list[str]:
        named = self.feature.terms
        return [named[term] if named else f"x{term}" for term in terms.tolist()]

    def unknown(self, row: Rows) -> list[str]:
        """The columns of a single row that lie past the widest row counted."""
        terms = Sparse.of(row.bag()).indices
        return self.names(terms[terms >= self.span()])

    def matrix(self, rows: Rows, threads: int) -> Sparse:
        matrix = Sparse.of(self._read(rows.bag()))
        return matrix if matrix.values.all() else matrix.where(matrix.values != 0)

    def sum(self, rows: Rows, table: Floats, threads: int) -> Floats:
        """`matrix(rows) @ table`."""
        return sum_rows(self._read(self.feature.to_add(rows)), table, threads=threads)

    def _read(self, bag: Sparse | Floats) -> Sparse | Floats:
        span = self.span()
        if not isinstance(bag, Sparse):
            return (bag > 0).astype(np.float64) if self.feature.presence else bag
        if bag.width > span:
            bag = bag.where(bag.indices < span)
        values = (bag.values > 0).astype(np.float64) if self.feature.presence else bag.values
        return Sparse(bag.offsets, bag.indices, values, span)

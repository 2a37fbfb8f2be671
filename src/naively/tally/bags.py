"""Features that take many terms from each row: the words of a text, or ready-made counts."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Offsets, Sparse, sums_by
from naively.limits import MAX_FEATURES
from naively.options import Options
from naively.schema import MATRIX, Rows, Schema
from naively.schema.labels import Labelled
from naively.tally.attribution import Attribution, to_own_terms, to_words
from naively.tally.counts import Counts, sum_rows
from naively.tally.feature import ColumnFeature, Feature, Plan
from naively.tally.term_novelty import mean_rarity, unseen_words, words_and_pairs
from naively.tally.term_tally import TermTally
from naively.text.tokenizer import Tokenizer, displayed


class Words(ColumnFeature[TermTally], frozen=True, tag="words"):
    """The terms of a text column. With `presence`, a term counts once in a document."""

    tokenizer: Tokenizer
    presence: bool = False
    guessed: bool = False

    tally_type: ClassVar = TermTally
    kinds: ClassVar = ("text",)
    threaded: ClassVar = True
    prunable: ClassVar = True

    def reader(self, tally: TermTally) -> WordReader:
        return WordReader(self, tally)

    def count(self, tally: TermTally, data: Labelled, threads: int) -> None:
        texts, labels, weights = data.rows.texts(self.column), data.labels, data.weights
        tally.count_texts(
            self.tokenizer, texts, labels, weights, presence=self.presence, threads=threads
        )

    def novelty(
        self, tally: TermTally, rows: Rows, own: Floats, unit: float, threads: int
    ) -> Floats | None:
        known, lengths = words_and_pairs(tally, self.tokenizer, rows.texts(self.column), threads)
        taken = own[known.row_of_entries()] * (1 if self.presence else known.values)
        return mean_rarity(known, tally.key_totals(known.indices) - taken, lengths, unit)

    def unseen(self, tally: TermTally, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        # A tally of characters holds no words, so every word would seem new.
        if self.tokenizer.characters:
            return [], 0
        texts = [rows.cell(self.column, row) for row in picks.tolist()]
        return unseen_words(tally, self.tokenizer, texts)


class Bag(Feature[Counts], msgspec.Struct, frozen=True, tag="bag"):
    """Ready-made counts. `terms` names their columns in order; a matrix has no names.

    All `width` columns are in the vocabulary, even one that is always 0. A sparse file states no
    width, so its vocabulary is the columns that were used, as with words.
    """

    terms: tuple[str, ...] = ()
    width: Annotated[int, msgspec.Meta(ge=0, le=MAX_FEATURES)] = 0
    presence: bool = False
    guessed: bool = False

    name: ClassVar = "counts"
    tally_type: ClassVar = Counts
    kinds: ClassVar = ("counts",)
    threaded: ClassVar = True
    tokenizer: ClassVar = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.terms or (MATRIX,)

    def reader(self, tally: Counts) -> BagReader:
        return BagReader(self, tally)

    def count(self, tally: Counts, data: Labelled, threads: int) -> None:
        bag = self.to_add(data.rows)
        tally.count_matrix(bag, data.labels, data.weights, presence=self.presence, threads=threads)

    def novelty(self, tally: Counts, rows: Rows, own: Floats, unit: float, threads: int) -> Floats:
        bag = Sparse.of(rows.bag())
        if self.presence:
            bag = replace(bag, values=(bag.values > 0).astype(np.float64))
        row = bag.row_of_entries()
        counts = tally.key_totals(bag.indices) - own[row] * bag.values
        return mean_rarity(bag, counts, sums_by(row, bag.values, len(bag)), unit)

    def to_add(self, rows: Rows) -> Sparse | Floats:
        """The matrix for the kernel to add up. Presence needs each column once in a row."""
        return rows.bag() if self.presence else rows.bag_to_add()


def term_features(plan: Plan) -> list[Words | Bag]:
    return [*Words.among(plan), *Bag.among(plan)]


def guessed_features(plan: Plan) -> list[Words | Bag]:
    """The copies of features whose tallies also hold rows with guessed labels."""
    return [feature for feature in term_features(plan) if feature.guessed]


def textbook_features(schema: Schema, options: Options) -> list[Words | Bag]:
    """What a plain model counts for its text and counts columns."""
    presence = options.text_model in ("binarized", "bernoulli")
    tokenizers = []
    if options.ngrams or not options.char_ngrams:
        tokenizers.append(Tokenizer(options.ngrams or 1, options.stop_words))
    if options.char_ngrams:
        tokenizers.append(Tokenizer(1, options.stop_words, characters=options.char_ngrams))
    texts = [Words(name, each, presence) for name in schema.names("text") for each in tokenizers]
    bags = [bag_of(schema, presence=presence)] if schema.names("counts") else []
    return [*texts, *bags]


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
        """One more than the largest term id, whether or not every id is in use."""
        return len(self.tally)

    def patterns(self) -> int:
        return self.tally.patterns()

    def pattern_keys(self) -> Ids:
        """The keys of the rows of the table that `sum` takes. Terms with equal counts may share."""
        return self.tally.pattern_keys()

    def size(self) -> int:
        """How many terms the vocabulary has."""
        return int(self.tally.sizes().sum())

    def totals(self) -> Floats:
        totals: Floats = self.tally.totals().sum(axis=0)
        return totals

    def texts(self, terms: Ids) -> list[str]:
        """The terms as the tokenizer gives them, where `names` gives them for display."""
        return self.tally.terms(terms)

    def names(self, terms: Ids) -> list[str]:
        names = self.texts(terms)
        return list(map(displayed, names)) if self.feature.tokenizer.characters else names

    def groups(self, terms: Ids) -> Ids:
        return self.tally.groups(terms).astype(np.int32)

    def unknown(self, row: Rows, known: Ids) -> list[str]:
        """The words of a single row that are not among its `known` terms."""
        tokenizer, skipped = self.feature.tokenizer, set(self.tally.terms(known))
        words = dict.fromkeys(w for _, _, w in tokenizer.spans(row.cell(self.feature.column, 0)))
        return [word for word in words if skipped.isdisjoint(tokenizer.spellings(word))]

    def attribute(self, rows: Rows, matrix: Sparse) -> Attribution:
        """The words and phrases to which the entries of the rows' `matrix` belong."""
        tokenizer = self.feature.tokenizer
        if not (tokenizer.markers or tokenizer.opening or tokenizer.stem or tokenizer.characters):
            return to_own_terms(matrix, self.names)
        return to_words(matrix, rows.texts(self.feature.column), tokenizer, self.tally)

    def matrix(self, rows: Rows, threads: int) -> Sparse:
        feature = self.feature
        texts = rows.texts(feature.column)
        return self.tally.encode(
            feature.tokenizer, texts, presence=feature.presence, threads=threads
        )[0]

    def sum(self, rows: Rows, table: Floats, threads: int) -> Floats:
        """Each row's sum of its terms' rows in a table, which has one for each pattern."""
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

    def patterns(self) -> int:
        return self.span()

    def pattern_keys(self) -> Ids:
        return np.arange(self.span(), dtype=np.int32)

    def size(self) -> int:
        return self.feature.width or int(np.count_nonzero(self.tally.key_totals()))

    def totals(self) -> Floats:
        return self.tally.totals()

    def names(self, terms: Ids) -> list[str]:
        named = self.feature.terms
        return [named[term] if named else f"x{term}" for term in terms.tolist()]

    texts = names

    def groups(self, terms: Ids) -> Ids:
        return np.zeros_like(terms)

    def unknown(self, row: Rows, known: Ids) -> list[str]:
        """The columns with counts in a single row that are not among its `known` terms."""
        bag = Sparse.of(row.bag())
        return self.names(bag.indices[(bag.values != 0) & ~np.isin(bag.indices, known)])

    def attribute(self, rows: Rows, matrix: Sparse) -> Attribution:
        return to_own_terms(matrix, self.names)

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


class Documents(ColumnFeature[Counts], frozen=True, tag="documents"):
    """How many cells of a text column are not empty."""

    tally_type: ClassVar = Counts
    kinds: ClassVar = ("text",)

    def count(self, tally: Counts, data: Labelled, threads: int) -> None:
        keys = data.rows.has_text(self.column).astype(np.int32) - 1
        tally.count(keys, data.labels, data.weights)

"""Words and ready-made counts: how they are counted, and the textbook's evidence from them."""

from functools import cached_property
from typing import Annotated, ClassVar

import msgspec
import numpy as np
import pyarrow as pa

from naively.base.limits import MAX_FEATURES
from naively.base.options import Amount, Options
from naively.base.types import Floats, Ids, Mask, Offsets, Record, Sparse, sums_by
from naively.io.cells import from_strings
from naively.model.counts import Counts, CountsOfCounts, sum_shared_rows
from naively.model.evidence import Family, LeftOut, Part, Ratio
from naively.model.shapes import TermTable
from naively.model.tally import ColumnFeature, Feature, Plan, Tally
from naively.model.term_sums import FormulaEvidence, TermEvidence, Vocabulary, sum_entries
from naively.model.tokenizer import Tokenizer
from naively.model.vocabulary import Attribution, TermTally, mean_rarity, to_words, unseen_terms
from naively.schema import Labelled, Rows, Schema
from naively.schema.columns import MATRIX

# Unseen words are sought among this many of a text's first characters.
_OPENING = 200


class Words(ColumnFeature[TermTally], tag="words"):
    """The terms of a text column. With `presence`, a term counts once in a document."""

    tokenizer: Tokenizer
    presence: bool = False
    guessed: bool = False

    tally_type: ClassVar = TermTally
    kinds: ClassVar = ("text",)
    threaded: ClassVar = True
    prunable: ClassVar = True
    # As in a `Bag` of no stated width, the vocabulary is the terms that were used.
    width: ClassVar = 0

    @property
    def groups(self) -> list[int]:
        """The groups that its terms can be in, in ascending order."""
        return self.tokenizer.groups

    def count(self, tally: TermTally, data: Labelled) -> None:
        texts, labels, weights = data.rows.texts(self.column), data.labels, data.weights
        tally.count_texts(self.tokenizer, texts, labels, weights, presence=self.presence)

    def novelty(self, tally: TermTally, rows: Rows, own: Floats, unit: float) -> Floats | None:
        """The mean rarity of a row's words and any bigrams, or else of its character n-grams."""
        tokenizer, texts = self.tokenizer, rows.texts(self.column)
        if tokenizer.characters:
            known, every = (
                each.encode(tokenizer, texts, presence=False)[0]
                for each in (tally, TermTally.of(tokenizer, texts))
            )
            lengths = sums_by(every.row_of_entries(), every.values, len(every))
        else:
            short = tokenizer.words_only().replace(ngrams=min(tokenizer.ngrams, 2))
            known, words = tally.encode(short, texts, presence=False)
            lengths = words + (short.ngrams - 1) * (words - 1).clip(0)
        taken = own[known.row_of_entries()] * (1 if self.presence else known.values)
        return mean_rarity(known, tally.key_totals(known.indices) - taken, lengths, unit)

    def unseen(self, tally: TermTally, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        # A tally of characters holds no words, so every word would seem new.
        if self.tokenizer.characters:
            return [], 0
        texts = (rows.cell(self.column, row) for row in picks.tolist())
        starts = (t if len(t) <= _OPENING else t[:_OPENING].rsplit(" ", 1)[0] for t in texts)
        # Punctuation is known in any language.
        splitter = self.tokenizer.words_only().replace(punctuation=False)
        return unseen_terms(tally, splitter.terms("\n".join(starts)))


class Bag(Feature[Counts], Record, tag="bag"):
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
    groups: ClassVar = (0,)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.terms or (MATRIX,)

    def count(self, tally: Counts, data: Labelled) -> None:
        bag = self.to_add(data.rows)
        tally.count_matrix(bag, data.labels, data.weights, presence=self.presence)

    def novelty(self, tally: Counts, rows: Rows, own: Floats, unit: float) -> Floats:
        bag = Sparse.of(self.read(rows.bag()))
        row = bag.row_of_entries()
        counts = tally.key_totals(bag.indices) - own[row] * bag.values
        return mean_rarity(bag, counts, sums_by(row, bag.values, len(bag)), unit)

    def to_add(self, rows: Rows) -> Sparse | Floats:
        """The matrix for the kernel to add up. Presence needs each column once in a row."""
        return rows.bag() if self.presence else rows.bag_to_add()

    def read(self, bag: Sparse | Floats) -> Sparse | Floats:
        """What each cell counts for: its value or, with `presence`, 1 if that is above 0."""
        if not self.presence:
            return bag
        if isinstance(bag, Sparse):
            return bag.replace(values=(bag.values > 0).astype(np.float64))
        return (bag > 0).astype(np.float64)


def term_features(plan: Plan) -> list[Words | Bag]:
    return [*Words.among(plan), *Bag.among(plan)]


def bag_of(schema: Schema, *, presence: bool) -> Bag:
    """The feature that holds all of a schema's counts columns."""
    if schema.matrix_width is not None:
        return Bag((), 0 if schema.named else schema.matrix_width, presence)
    names = tuple(sorted(schema.names("counts")))
    return Bag(names, len(names), presence)


def vocabulary_of(
    feature: Words | Bag, tally: Tally, min_count: int = 0, *, seen_only: bool = False
) -> Vocabulary:
    kind = _WordVocabulary if isinstance(feature, Words) else _BagVocabulary
    return kind(feature, tally, min_count, seen_only)


class _WordVocabulary(Vocabulary):
    feature: Words
    counts: TermTally

    def spelled(self, terms: Ids) -> pa.Array:
        return self.counts.term_array(terms)

    def read(self, rows: Rows) -> Sparse:
        tokenizer, presence = self.feature.tokenizer, self.feature.presence
        texts = rows.texts(self.name)
        return self.counts.encode(tokenizer, texts, presence=presence)[0]

    def sum(self, rows: Rows, table: Floats) -> Floats:
        tokenizer, presence = self.feature.tokenizer, self.feature.presence
        texts = rows.texts(self.name)
        return self.counts.sum(tokenizer, texts, table, presence=presence)[0]

    def patterns(self) -> Ids:
        return self.counts.pattern_keys()

    def unknown(self, row: Rows, known: Ids) -> list[str]:
        tokenizer, skipped = self.feature.tokenizer, set(self.counts.terms(known))
        words = dict.fromkeys(tokenizer.words_only().terms(row.cell(self.name, 0)))
        return [word for word in words if skipped.isdisjoint(tokenizer.spellings(word))]

    def attribute(self, rows: Rows, matrix: Sparse) -> Attribution:
        own, tokenizer = super().attribute(rows, matrix), self.feature.tokenizer
        if not (tokenizer.markers or tokenizer.opening or tokenizer.stem or tokenizer.characters):
            return own
        return to_words(own, matrix, rows.texts(self.name), tokenizer, self.counts)


class _BagVocabulary(Vocabulary):
    feature: Bag
    counts: Counts

    def spelled(self, terms: Ids) -> pa.Array:
        named = self.feature.terms
        return from_strings([named[term] if named else f"x{term}" for term in terms.tolist()])

    def read(self, rows: Rows) -> Sparse:
        matrix = Sparse.of(self._within_span(rows.bag()))
        return matrix if matrix.values.all() else matrix.where(matrix.values != 0)

    def sum(self, rows: Rows, table: Floats) -> Floats:
        bag = self._within_span(self.feature.to_add(rows))
        return sum_shared_rows(bag, self._alike[0], table)

    def patterns(self) -> Ids:
        return self._alike[1]

    def unknown(self, row: Rows, known: Ids) -> list[str]:
        bag = Sparse.of(row.bag())
        return self.names(bag.indices[(bag.values != 0) & ~np.isin(bag.indices, known)])

    @cached_property
    def _alike(self) -> tuple[Ids, Ids]:
        return self.counts.alike(self.span)

    def _within_span(self, bag: Sparse | Floats) -> Sparse | Floats:
        if isinstance(bag, Sparse):
            known = bag.where(bag.indices < self.span) if bag.width > self.span else bag
            bag = known.replace(width=self.span)
        return self.feature.read(bag)


class Documents(ColumnFeature[Counts], tag="documents"):
    """How many cells of a text column are not empty."""

    tally_type: ClassVar = Counts
    kinds: ClassVar = ("text",)

    def count(self, tally: Counts, data: Labelled) -> None:
        keys = data.rows.has_text(self.column).astype(np.int32) - 1
        tally.count(keys, data.labels, data.weights)


class Textbook(Family, Record):
    """One of the textbook's ways to read terms, which the option `text_model` names."""

    feature: Words | Bag
    smoothing: Amount
    min_count: Annotated[int, msgspec.Meta(ge=0)] = 0

    @staticmethod
    def named(feature: Words | Bag, options: Options, smoothing: float) -> "Textbook":
        settings = feature, smoothing, options.min_count or 0
        if options.text_model == "bernoulli":
            return Bernoulli(*settings)
        return Multinomial(*settings, complement=options.text_model == "complement")


class Multinomial(Textbook, tag="multinomial"):
    """P(w | c) = (n_wc + α) / (n_c + αV).

    With `complement`, the factor is instead 1 / P(w | not c): a class is likely when the other
    classes rarely use the word.
    """

    complement: bool = False

    def estimate(self, tally: Tally) -> "MultinomialEvidence":
        return MultinomialEvidence(self, tally)


def _bounded(log: Floats) -> Floats:
    """Unsmoothed, a complement factor can be infinite. It then rules out the other classes."""
    certain = np.isposinf(log)
    if not certain.any():
        return log
    return np.where(certain.any(axis=-1, keepdims=True), np.where(certain, 0, -np.inf), log)


class MultinomialEvidence(FormulaEvidence):
    def __init__(self, settings: Multinomial, tally: Tally) -> None:
        super().__init__(vocabulary_of(settings.feature, tally, settings.min_count))
        self._smoothing, self._is_separable = settings.smoothing, settings.smoothing > 0
        self.multinomial = not settings.complement
        self._totals = self._divisors(self._vocabulary.totals)

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        vocabulary = self._vocabulary
        sums = np.zeros((left_out.rows.size, vocabulary.classes + 1))
        for chunk, matrix, counts in vocabulary.leave_one_out(left_out):
            row, repeats = matrix.row_of_entries(), matrix.values[:, None]
            frequencies = counts.sum(axis=1, keepdims=True)
            stays = vocabulary.scores(frequencies)
            gone = sum_entries(matrix, left_out.own[chunk][row] * repeats + counts * ~stays)
            totals = self._divisors((vocabulary.totals - gone).clip(0))
            size = vocabulary.size - sum_entries(matrix, (~stays).astype(float))
            ratio = self._ratio(counts, frequencies, totals[row], size[row])
            log = np.where(stays, _bounded(ratio.log()), 0) * repeats
            sums[chunk] = sum_entries(matrix, np.column_stack([log, stays]))
        return sums[:, :-1], sums[:, -1] > 0

    def parts(self, row: Rows) -> list[Part]:
        parts, size = super().parts(row), self._vocabulary.size
        for at, part in enumerate(parts):
            if (counts := part.counts) is not None:
                ratio = self._ratio(counts, counts.sum(), self._totals, size)
                parts[at] = part.replace(ratio=ratio)
        return parts

    def _divisors(self, totals: Floats) -> Floats:
        """Each class's count of all terms or, for the complement, that of the other classes."""
        return totals if self.multinomial else (totals.sum(-1, keepdims=True) - totals).clip(0)

    def _ratio(self, counts: Floats, overall: Floats, totals: Floats, size: Floats | int) -> Ratio:
        """The terms' factors. `overall` is their counts summed over the classes."""
        if self.multinomial:
            return Ratio(counts, totals, self._smoothing, size)
        return Ratio((overall - counts).clip(0), totals, self._smoothing, size, power=-1)

    def _formula(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Floats:
        ratio = self._ratio(counts, frequencies, self._totals[classes], self._vocabulary.size)
        return _bounded(ratio.log())


class Bernoulli(Textbook, tag="bernoulli"):
    """P(w present | c) = (documents of c with w + α) / (documents of c + 2α)."""

    @property
    def plan(self) -> Plan:
        feature = self.feature
        return (feature, Documents(feature.name)) if feature.tokenizer else (feature,)

    def estimate(self, tally: Tally) -> "BernoulliEvidence":
        return BernoulliEvidence(self, tally)


class _RequiredTerms(TermEvidence):
    """Its score is how many of a row's terms are in every one of a class's documents."""

    def __init__(self, vocabulary: Vocabulary, documents: Floats) -> None:
        super().__init__(vocabulary)
        self._documents = documents

    def _of_counts(self, terms: Ids, counts: Sparse) -> Floats:
        return (counts.values >= self._documents[counts.indices]).astype(float)


class BernoulliEvidence(FormulaEvidence):
    """Scores a document as if every term were absent, then corrects for those that it has.

    Unsmoothed, the absence of a term that a class always has is impossible, and an infinity
    cannot be corrected. So a factor of 0 for an absence is counted apart from the logarithms.
    """

    def __init__(self, settings: Bernoulli, tally: Tally) -> None:
        super().__init__(vocabulary_of(settings.feature, tally, settings.min_count))
        self._smoothing, self._is_separable = settings.smoothing, settings.smoothing > 0
        self._column = settings.feature.name if settings.feature.tokenizer else None
        self._documents = tally[Documents(self._column)].totals() if self._column else tally.weights
        self._required_terms = _RequiredTerms(self._vocabulary, self._documents)

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        all_absent, required = self._all_absent
        log, known = super().score(rows)
        if required.any():
            log[self._required_terms.score(rows)[0] < required] = -np.inf
        return np.where(self._filled(rows)[:, None], log + all_absent, 0), known

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        vocabulary, filled = self._vocabulary, self._filled(left_out.rows)
        documents = (self._documents - left_out.own * filled[:, None]).clip(0)
        log, zeros = self._all_absent_among(documents)
        known = np.zeros(len(log), bool)
        for chunk, matrix, counts in vocabulary.leave_one_out(left_out):
            among = documents[chunk][matrix.row_of_entries()]
            stays = vocabulary.scores(counts.sum(axis=1, keepdims=True))
            absent, impossible = self._absence(vocabulary.counts.dense(matrix.indices), among)
            present = np.where(stays, self._ratio(counts, among).log(), 0)
            log[chunk] += sum_entries(matrix, present - absent)
            zeros[chunk] -= sum_entries(matrix, impossible)
            known[chunk] = sum_entries(matrix, stays.astype(float))[:, 0] > 0
        log[zeros > 0] = -np.inf
        log[~filled] = 0
        return log, known

    def parts(self, row: Rows) -> list[Part]:
        vocabulary = self._vocabulary
        matrix, unknown = vocabulary.split(row)
        if not self._filled(row)[0]:
            return unknown
        terms = matrix.indices
        present = self._parts(terms, present=True)
        if len(terms) == vocabulary.size:
            return present + unknown
        all_absent, required = self._all_absent
        absent, met = self._absence(vocabulary.counts.dense(terms), self._documents)
        others = Part(
            vocabulary.name,
            f"({vocabulary.size - len(terms):,} absent)",
            np.where(met.sum(axis=0) < required, -np.inf, all_absent - absent.sum(axis=0)),
            expand=lambda: self._parts(np.setdiff1d(vocabulary.terms(), terms), present=False),
        )
        return [*present, others, *(part for part in unknown if part.value)]

    def shape(self) -> TermTable | None:
        """None if a class requires some term, which only an unsmoothed model can."""
        all_absent, required = self._all_absent
        table = None if required.any() else super().shape()
        return table and table.replace(baseline=all_absent)

    def _filled(self, rows: Rows) -> Mask:
        return rows.has_text(self._column) if self._column else np.ones(rows.size, bool)

    def _parts(self, terms: Ids, *, present: bool) -> list[Part]:
        vocabulary, documents, parts = self._vocabulary, self._documents, []
        names = vocabulary.names(terms)
        for name, having in zip(names, vocabulary.counts.dense(terms), strict=True):
            counts = having if present else documents - having
            ratio, value = self._ratio(counts, documents), name if present else f"no {name}"
            parts.append(Part(vocabulary.name, value, ratio.log(), counts=counts, ratio=ratio))
        return parts

    def _ratio(self, counts: Floats, documents: Floats) -> Ratio:
        return Ratio(counts, documents, self._smoothing, 2)

    def _absence(self, counts: Floats, documents: Floats) -> tuple[Floats, Floats]:
        """log P(absent) where it is finite, and 1 where it is not."""
        log = self._ratio((documents - counts).clip(0), documents).log()
        impossible = np.isinf(log)
        return np.where(impossible, 0, log), impossible.astype(np.float64)

    def _formula(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Floats:
        documents = self._documents[classes]
        return self._ratio(counts, documents).log() - self._absence(counts, documents)[0]

    @cached_property
    def _all_absent(self) -> tuple[Floats, Floats]:
        (log,), (required,) = self._all_absent_among(self._documents[None])
        return log, required

    def _all_absent_among(self, documents: Floats) -> tuple[Floats, Floats]:
        """`_absence` summed over the vocabulary, for each row of document counts by class."""
        log, required = np.empty_like(documents), np.empty_like(documents)
        vocabulary = self._vocabulary
        by_class = vocabulary.counts.aggregate(CountsOfCounts, vocabulary.min_count).by_class
        for number, (counts, terms) in enumerate(by_class):
            counts, terms = np.append(counts, 0), np.append(terms, vocabulary.size - terms.sum())
            distinct, places = np.unique(documents[:, number], return_inverse=True)
            sums = np.array([np.stack(self._absence(counts, n)) @ terms for n in distinct[:, None]])
            log[:, number], required[:, number] = sums[places].T
        return log, required

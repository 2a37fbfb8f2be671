"""Word presence: every term of the vocabulary is in a document or not, and both are evidence."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Mask
from naively.evidence.protocol import Evidence, Family, LeftOut, Part
from naively.evidence.ratio import Ratio
from naively.evidence.shapes import Lexicon
from naively.evidence.term_sums import TermSums, Vocabulary, sum_entries
from naively.evidence.term_table import TermTable
from naively.options import Amount, Options
from naively.schema import Rows, Schema
from naively.tally.bags import Bag, Documents, Words, textbook_features
from naively.tally.feature import Plan
from naively.tally.tally import Tally


class Bernoulli(Family, msgspec.Struct, frozen=True, tag="bernoulli"):
    """P(w present | c) = (documents of c with w + α) / (documents of c + 2α)."""

    feature: Words | Bag
    smoothing: Amount
    min_count: Annotated[int, msgspec.Meta(ge=0)] = 0

    @classmethod
    def offer(cls, schema: Schema, options: Options) -> list[Bernoulli]:
        if not options.plain or options.text_model != "bernoulli":
            return []
        settings = options.smoothing_or(1.0), options.min_count or 0
        return [cls(feature, *settings) for feature in textbook_features(schema, options)]

    @property
    def plan(self) -> Plan:
        feature = self.feature
        return (feature, Documents(feature.name)) if feature.tokenizer else (feature,)

    def estimate(self, tally: Tally) -> BernoulliEvidence:
        return BernoulliEvidence(self, tally)


class BernoulliEvidence(Evidence):
    """Scores a document as if every term were absent, then corrects for those that it has.

    Unsmoothed, the absence of a term that a class always has is impossible, and an infinity
    cannot be corrected. So a factor of 0 for an absence is counted apart from the logarithms.
    """

    def __init__(self, settings: Bernoulli, tally: Tally) -> None:
        feature, self._smoothing = settings.feature, settings.smoothing
        self._column = feature.name if feature.tokenizer else None
        self._documents = tally[Documents(self._column)].totals() if self._column else tally.weights
        self._vocabulary = vocabulary = Vocabulary(feature, tally, settings.min_count)
        self._corrections = TermSums(vocabulary, self._correction, separable=self._smoothing > 0)
        self._required = TermSums(vocabulary, self._is_required, separable=False)

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        log, known = self._corrections(rows, threads)
        all_absent, required = self._all_absent
        log = log + all_absent
        if required.any():
            log[self._required(rows, threads)[0] < required] = -np.inf
        log[~self._filled(rows)] = 0
        return log, known

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        vocabulary, filled = self._vocabulary, self._filled(left_out.rows)
        documents = (self._documents - left_out.own * filled[:, None]).clip(0)
        log, zeros = self._all_absent_among(documents)
        known = np.zeros(len(log), bool)
        for chunk, matrix, counts in vocabulary.leave_one_out(left_out, threads):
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
        terms, _, unknown = vocabulary.split(row)
        if not self._filled(row)[0]:
            return unknown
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

    def table(self) -> TermTable | None:
        """None if a class requires some term, which only an unsmoothed model can."""
        all_absent, required = self._all_absent
        return None if required.any() else replace(self._corrections.table(), baseline=all_absent)

    def lexicon(self) -> Lexicon:
        return self._corrections.lexicon()

    def _filled(self, rows: Rows) -> Mask:
        return rows.has_text(self._column) if self._column else np.ones(rows.size, bool)

    def _parts(self, terms: Ids, *, present: bool) -> list[Part]:
        vocabulary, documents, parts = self._vocabulary, self._documents, []
        names = vocabulary.reader.names(terms)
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

    def _correction(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Floats:
        documents = self._documents[classes]
        return self._ratio(counts, documents).log() - self._absence(counts, documents)[0]

    def _is_required(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Floats:
        return self._absence(counts, self._documents[classes])[1]

    @cached_property
    def _all_absent(self) -> tuple[Floats, Floats]:
        (log,), (required,) = self._all_absent_among(self._documents[None])
        return log, required

    def _all_absent_among(self, documents: Floats) -> tuple[Floats, Floats]:
        """`_absence` summed over the vocabulary, for each row of document counts by class."""
        log, required = np.empty_like(documents), np.empty_like(documents)
        for number, (counts, terms) in enumerate(self._vocabulary.counts_of_counts):
            distinct, places = np.unique(documents[:, number], return_inverse=True)
            sums = np.array([np.stack(self._absence(counts, n)) @ terms for n in distinct[:, None]])
            log[:, number], required[:, number] = sums[places].T
        return log, required

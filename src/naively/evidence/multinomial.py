"""Word counts: each occurrence of a term is one draw from its class's distribution of terms."""

from __future__ import annotations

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
from naively.tally.bags import Bag, Words, textbook_features
from naively.tally.tally import Tally


class Multinomial(Family, msgspec.Struct, frozen=True, tag="multinomial"):
    """P(w | c) = (n_wc + α) / (n_c + αV).

    With `complement`, the factor is instead 1 / P(w | not c): a class is likely when the other
    classes rarely use the word.
    """

    feature: Words | Bag
    smoothing: Amount
    min_count: Annotated[int, msgspec.Meta(ge=0)] = 0
    complement: bool = False

    @classmethod
    def offer(cls, schema: Schema, options: Options) -> list[Multinomial]:
        if not options.plain or options.text_model == "bernoulli":
            return []
        complement = options.text_model == "complement"
        settings = options.smoothing_or(1.0), options.min_count or 0, complement
        return [cls(feature, *settings) for feature in textbook_features(schema, options)]

    def estimate(self, tally: Tally) -> MultinomialEvidence:
        return MultinomialEvidence(self, tally)

    def ratio(
        self,
        counts: Floats,
        frequencies: Floats,
        totals: Floats,
        overall: Floats,
        size: Floats | int,
    ) -> Ratio:
        """The terms' factors. `frequencies` and `overall` are summed over the classes."""
        if self.complement:
            others, other_totals = frequencies - counts, overall - totals
            return Ratio(others.clip(0), other_totals.clip(0), self.smoothing, size, power=-1)
        return Ratio(counts, totals, self.smoothing, size)


def _bounded(log: Floats) -> Floats:
    """Unsmoothed, a complement factor can be infinite. It then rules out the other classes."""
    certain = np.isposinf(log)
    if not certain.any():
        return log
    return np.where(certain.any(axis=-1, keepdims=True), np.where(certain, 0, -np.inf), log)


class MultinomialEvidence(Evidence):
    def __init__(self, settings: Multinomial, tally: Tally) -> None:
        self._settings, self.multinomial = settings, not settings.complement
        self._vocabulary = Vocabulary(settings.feature, tally, settings.min_count)
        self._sums = TermSums(self._vocabulary, self._log, separable=settings.smoothing > 0)

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        return self._sums(rows, threads)

    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        vocabulary = self._vocabulary
        sums = np.zeros((left_out.rows.size, vocabulary.classes + 1))
        for chunk, matrix, counts in vocabulary.leave_one_out(left_out, threads):
            row, repeats = matrix.row_of_entries(), matrix.values[:, None]
            frequencies = counts.sum(axis=1, keepdims=True)
            stays = vocabulary.scores(frequencies)
            gone = sum_entries(matrix, left_out.own[chunk][row] * repeats + counts * ~stays)
            totals = (vocabulary.totals - gone).clip(0)
            overall = totals.sum(axis=1, keepdims=True)
            size = vocabulary.size - sum_entries(matrix, (~stays).astype(float))
            ratio = self._settings.ratio(counts, frequencies, totals[row], overall[row], size[row])
            log = np.where(stays, _bounded(ratio.log()), 0) * repeats
            sums[chunk] = sum_entries(matrix, np.column_stack([log, stays]))
        return sums[:, :-1], sums[:, -1] > 0

    def parts(self, row: Rows) -> list[Part]:
        vocabulary = self._vocabulary
        terms, repeats, unknown = vocabulary.split(row)
        names, parts = vocabulary.reader.names(terms), []
        for name, times, counts in zip(names, repeats, vocabulary.counts.dense(terms), strict=True):
            ratio = self._ratio(counts, counts.sum(keepdims=True), slice(None))
            log = times * _bounded(ratio.log())
            parts.append(Part(vocabulary.name, name, log, float(times), counts, ratio))
        return parts + unknown

    def table(self) -> TermTable:
        return self._sums.table()

    def lexicon(self) -> Lexicon:
        return self._sums.lexicon()

    def _ratio(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Ratio:
        totals, size = self._vocabulary.totals, self._vocabulary.size
        overall = totals.sum(keepdims=True)
        return self._settings.ratio(counts, frequencies, totals[classes], overall, size)

    def _log(self, counts: Floats, frequencies: Floats, classes: Ids | slice) -> Floats:
        return _bounded(self._ratio(counts, frequencies, classes).log())

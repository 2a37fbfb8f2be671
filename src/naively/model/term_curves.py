"""Tuned evidence for text: a monotone piecewise-linear curve of each term's log odds.

docs/methods/text.md has the equations.
"""

from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from naively._kernel import sum_overlaps
from naively.base.options import Amount, in_parallel
from naively.base.types import Floats, Ids, Mask, Reals, Record, Sparse, sums_by
from naively.model.evidence import Family, LeftOut
from naively.model.tally import Tally
from naively.model.term_sums import TermEvidence, Vocabulary, chunks, damping
from naively.model.tokenizer import GROUPS
from naively.model.words import Bag, Words, vocabulary_of

# A curve is linear between these log odds, and constant beyond them. A *step* is one segment.
KNOTS = np.array([-20, -2, -0.7, 0, 0.7, 2, 20])
STEPS = len(KNOTS) - 1
# Frequency bands: terms seen 1, 10 and 100 times each have a curve, and others interpolate.
BANDS = 3

_CELLS_AT_ONCE, _CELLS_PER_TERM = 2**17, 2
# The non-zero counts of a term are estimated from this many.
_PROBES = 1000
_TINY = 1e-300
# For `sum_overlaps`: the curves that have a next one, and slots that add up all their steps.
_LOWER_CURVES = GROUPS * BANDS - 1
_ONE_SLOT = np.zeros(GROUPS * BANDS * STEPS, np.int32)

TermGroup: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=GROUPS)]
Slopes: TypeAlias = Annotated[
    tuple[Amount, ...], msgspec.Meta(min_length=BANDS * STEPS, max_length=BANDS * STEPS)
]


class TermCurves(Family, Record, tag="curves"):
    """Σ curve(log odds of the term in the class) / √(terms in the row).

    `slopes` has the curves of each group of terms, band after band. `unit` is the count of a term
    that was seen once, which is 1 unless rows are weighted or repeated. `totals` is set in a
    compact model: the count of all terms by group and class, before any were dropped.
    """

    feature: Words | Bag
    slopes: dict[TermGroup, Slopes]
    smoothing: Amount
    unit: Annotated[float, msgspec.Meta(ge=1e-100, le=1e300)] = 1
    min_count: Annotated[int, msgspec.Meta(ge=0)] = 0
    totals: tuple[tuple[Amount, ...], ...] = ()

    def estimate(self, tally: Tally) -> "TermCurvesEvidence":
        return TermCurvesEvidence(self, tally)

    def times(self, factor: float) -> "TermCurves":
        slopes = {group: tuple(factor * x for x in each) for group, each in self.slopes.items()}
        return self.replace(slopes=slopes)


def _row_sums(counts: Sparse) -> Floats:
    sums, filled = np.zeros(len(counts)), np.flatnonzero(np.diff(counts.offsets))
    sums[filled] = np.add.reduceat(counts.values, counts.offsets[filled])
    return sums


def _balance(totals: Floats) -> Floats:
    """What to multiply each class's counts by, as if all classes had equally much text."""
    present = totals > 0
    mean = totals.sum(axis=-1, keepdims=True) / present.sum(axis=-1, keepdims=True).clip(1)
    factors: Floats = mean / np.where(present, totals, np.inf)
    return factors


def remainder(counts: Floats, taken: Floats) -> Floats:
    """counts - taken, without the residue that fixed-point rounding leaves of a fraction."""
    left = counts - taken
    return np.where(left > 1e-7 * counts, left, 0)


class CurveEvidence(TermEvidence):
    """A damped sum of each term's evidence along the curve of its group and band."""

    _is_damped = True

    def __init__(self, vocabulary: Vocabulary, slopes: dict[int, Slopes]) -> None:
        super().__init__(vocabulary)
        table = np.zeros((GROUPS, BANDS * STEPS))
        for group, curves in slopes.items():
            table[group] = curves
        self._slopes = table.ravel()


class TermCurvesEvidence(CurveEvidence):
    def __init__(self, settings: TermCurves, tally: Tally) -> None:
        vocabulary = vocabulary_of(settings.feature, tally, settings.min_count, seen_only=True)
        super().__init__(vocabulary, settings.slopes)
        own = vocabulary.group_totals
        totals = np.reshape(settings.totals[: len(own)], own.shape) if settings.totals else own
        self._settings, self._balance = settings, _balance(totals)

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        if not left_out.own.any():
            return self.score(left_out.rows)
        log = np.empty(left_out.own.shape)
        return log, self.sum_steps(left_out, _ONE_SLOT, self._slopes, log.T[None])

    def sum_steps(self, left_out: LeftOut, slots: Ids, scales: Floats, into: Reals) -> Mask:
        """Write the leave-one-out basis as (slots, classes, rows), and say which rows have any.

        Each step of each group and band is multiplied by its scale, and added to its slot.
        """
        vocabulary, known = self._vocabulary, np.empty(left_out.rows.size, bool)
        matrix = vocabulary.read(left_out.rows)
        some = vocabulary.counts.rows(matrix.indices[:: len(matrix.indices) // _PROBES + 1])
        # A row costs its terms' non-zero counts and, even if it is empty, its own class totals.
        before = matrix.offsets * (len(some.values) // max(len(some), 1) + _CELLS_PER_TERM)
        before += vocabulary.group_totals.size * np.arange(len(before))

        def work(rows: slice) -> None:
            chunk = matrix[rows]
            groups = vocabulary.counts.groups(chunk.indices)
            balanced, frequencies = self._without(chunk, groups, left_out.own[rows])
            row, repeats = chunk.row_of_entries(), chunk.values * vocabulary.scores(frequencies)
            lengths = sums_by(row, repeats, len(chunk))
            curves, blend = self._curves(groups, frequencies)
            terms = chunk.offsets, curves, repeats * damping(lengths)[row], _LOWER_CURVES
            unseen, odds = self._log_odds(balanced)
            sum_overlaps(terms, blend, unseen, odds.parts, KNOTS, slots, scales, into[:, :, rows])
            known[rows] = lengths > 0

        in_parallel(work, chunks(before, _CELLS_AT_ONCE))
        return known

    def _of_counts(self, terms: Ids, counts: Sparse) -> Floats:
        groups, term = self._vocabulary.counts.groups(terms), counts.row_of_entries()
        factors = self._balance.take((groups * counts.width).take(term) + counts.indices)
        unseen, odds = self._log_odds(counts.replace(values=counts.values * factors))
        curves, blend = self._curves(groups, _row_sums(counts))
        # Reuse the kernel's sum: pass the terms as one row, with a separate class for each count.
        row = np.array([0, len(terms)]), curves, np.ones(len(terms)), _LOWER_CURVES
        apart = odds.offsets, np.arange(len(term), dtype=np.int32), odds.values, len(term)
        evidence = np.empty((1, len(term), 1))
        sum_overlaps(row, blend, unseen, apart, KNOTS, _ONE_SLOT, self._slopes, evidence)
        return evidence.ravel()

    def _curves(self, groups: Ids, frequencies: Floats) -> tuple[Ids, Floats]:
        """The curve of the band below each frequency, and the share that goes to the next curve."""
        place = np.log10(np.maximum(frequencies / self._settings.unit, 1)).clip(max=BANDS - 1)
        below = np.minimum(place.astype(np.int32), BANDS - 2)
        return groups * BANDS + below, place - below

    def _log_odds(self, counts: Sparse) -> tuple[Floats, Sparse]:
        """Each term's log odds in a class where its count is 0, and in each that has a count."""
        overall, smoothing = _row_sums(counts), max(self._settings.smoothing, _TINY)
        others = overall.repeat(np.diff(counts.offsets))
        others -= counts.values
        others += smoothing
        odds = np.log(counts.values + smoothing)
        odds -= np.log(others, out=others)
        return np.log(smoothing) - np.log(overall + smoothing), counts.replace(values=odds)

    def _without(self, matrix: Sparse, groups: Ids, own: Floats) -> tuple[Sparse, Floats]:
        """Each entry's balanced counts by class, and its frequency, once its row is left out."""
        totals, size = self._vocabulary.group_totals, len(matrix)
        block = matrix.row_of_entries() * len(totals) + groups
        held = sums_by(block, matrix.values, size * len(totals)).reshape(size, -1, 1)
        factors, own = _balance(remainder(totals, held * own[:, None])), own.repeat(len(totals), 0)

        # Flat indices and `take` are several times as fast as indexing by two arrays.
        counts = self._vocabulary.counts.rows(matrix.indices)
        sizes, values = np.diff(counts.offsets), counts.values
        cells = (block * counts.width).repeat(sizes)
        cells += counts.indices
        mine = np.flatnonzero((own > 0).take(cells))
        repeats = matrix.values.repeat(sizes).take(mine)
        values[mine] = remainder(values.take(mine), own.take(cells.take(mine)) * repeats)
        frequencies = _row_sums(counts)
        values *= factors.take(cells)
        return counts, frequencies

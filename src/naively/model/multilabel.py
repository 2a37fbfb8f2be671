"""The families of a multilabel model, which set each label against the rows that lack it.

The last class counts every row, and a label's log odds are its score less that class's. So the last
class carries whatever a term means for all the labels that never had it, and sums stay sparse.
docs/methods/several-labels.md has the equations.
"""

from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np

from naively.base.options import Amount
from naively.base.types import Floats, Ids, Mask, Offsets, Record, Sparse, renumbered, sums_by
from naively.model import evidence
from naively.model.categories import Categorical, Categories
from naively.model.evidence import Evidence, Family, LeftOut, Part, Ratio, Weighted
from naively.model.numbers import Normals, Numbers
from naively.model.shapes import Lookup
from naively.model.tally import Tally
from naively.model.term_curves import BANDS, STEPS, CurveEvidence, Slopes, TermGroup, remainder
from naively.model.term_sums import TermEvidence, chunks, damping
from naively.model.tokenizer import GROUPS
from naively.model.words import Bag, Words, vocabulary_of
from naively.schema import Rows

# A label's curve is linear between these log odds. There is one curve, or band, for terms in none,
# in a quarter and in all of the label's rows, and other terms interpolate between them.
_KNOTS = np.array([-20, -3.5, -2, -0.7, 0.5, 2, 20])
_LOOKUPS_AT_ONCE, _LABELS_LEFT_OUT = 2**16, 32
_TINY = 1e-300


class ByLabel(Weighted, tag="by_label"):
    """weight × the label's factor × (its evidence under `inner` - that of every row).

    `factors` go by canonical text, and are 1 for a label that tuning has not seen.
    """

    weight: Amount
    factors: dict[str, Amount] = msgspec.field(default_factory=dict)

    def estimate(self, tally: Tally) -> "ByLabelEvidence":
        factors = np.array([self.factors.get(text, 1.0) for text in tally.classes.texts])
        return ByLabelEvidence(self.inner.estimate(tally), self.weight, factors)


class ByLabelEvidence(evidence.WeightedEvidence):
    def __init__(self, inner: Evidence, weight: float, factors: Floats) -> None:
        super().__init__(inner, weight)
        self._weights = weight * factors

    def shape(self) -> Lookup | None:
        shape = self._inner.shape()
        return shape.replace(log=self._weighted(shape.log)) if isinstance(shape, Lookup) else None

    def _weighted(self, log: Floats) -> Floats:
        return np.asarray(self._weights * (log - log[..., -1:]))


class OneVsRest(Family, Record, tag="one_vs_rest"):
    """The textbook's log P(x | label) - log P(x | not label), as in a plain model of those two.

    It is multinomial, categorical or normal, whichever fits the feature.
    """

    feature: Words | Bag | Categories | Numbers
    smoothing: Annotated[float, msgspec.Meta(gt=0, le=1e100)]

    leaves_out = False

    def estimate(self, tally: Tally) -> Evidence:
        if isinstance(self.feature, Categories):
            return _CategoryRatios(self.feature, self.smoothing).estimate(tally)
        if isinstance(self.feature, Numbers):
            return _NormalRatios(self.feature, tally)
        return _TermRatios(self.feature, tally, self.smoothing)


def _rest(counts: Floats) -> Floats:
    """For each class along the last axis, the count in the rows that lack it."""
    return np.maximum(counts[..., -1:] - counts, 0)


def _term_totals(counts: Sparse) -> Floats:
    """Each term's count in every row: the last column of its counts."""
    last = counts.indices == counts.width - 1
    return sums_by(counts.row_of_entries()[last], counts.values[last], len(counts))


def _beside_totals(counts: Sparse) -> tuple[Floats, Mask]:
    """For each non-zero count: its term's total, and whether it is a label's."""
    totals = np.maximum(_term_totals(counts)[counts.row_of_entries()], counts.values)
    return totals, counts.indices < counts.width - 1


class _TermRatios(TermEvidence):
    def __init__(self, feature: Words | Bag, tally: Tally, smoothing: float) -> None:
        super().__init__(vocabulary_of(feature, tally))
        totals, added = self._vocabulary.totals, smoothing * max(self._vocabulary.size, 1)
        self._unseen = np.log(_rest(totals) + added) - np.log(totals + added)
        self._unseen[-1], self._smoothing = 0, smoothing

    def _of_zero(self, terms: Ids) -> tuple[Floats, Floats]:
        return np.zeros(len(terms)), self._unseen

    def _of_counts(self, terms: Ids, counts: Sparse) -> Floats:
        """log (n + α) / (total - n + α), less its value at n = 0, which the last class negates."""
        (totals, is_label), smoothing = _beside_totals(counts), self._smoothing
        absent = np.log(smoothing) - np.log(totals + smoothing)
        odds = np.log(counts.values + smoothing) - np.log(totals - counts.values + smoothing)
        return np.asarray(is_label * odds - absent + self._unseen[counts.indices])


class _CategoryRatios(Categorical):
    def _log(self, ratio: Ratio) -> Floats:
        rest = ratio._replace(counts=_rest(ratio.counts), totals=_rest(ratio.totals))
        log = ratio.log() - rest.log()
        log[..., -1] = 0
        return log


class _NormalRatios(Evidence):
    def __init__(self, feature: Numbers, tally: Tally) -> None:
        self._column = feature.column
        self._sides = [
            Normals([self._column], [side]) for side in tally[feature].with_and_without()
        ]

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        (own, known), (rest, _) = (side.score(rows) for side in self._sides)
        return own - rest, known

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row)
        return [Part(self._column, row.cell(self._column, 0), log if known else None)]


class MultilabelCurves(Family, Record, tag="label_curves"):
    """Σ (factor × curve(log odds of the label given the term) - cost) / √(terms in the row).

    `slopes` has the curves of each group of terms, band after band. `factors` has, by a label's
    canonical text, a number for each of those groups in ascending order, which is 1 by default.
    `unit` is the weight of one row.
    """

    feature: Words | Bag
    slopes: dict[TermGroup, Slopes]
    cost: Amount
    unit: Annotated[float, msgspec.Meta(ge=1e-100, le=1e300)] = 1
    factors: dict[str, tuple[Amount, ...]] = {}

    def __post_init__(self) -> None:
        if any(len(each) != len(self.slopes) for each in self.factors.values()):
            raise ValueError("a label does not have one factor for each group of terms")

    def estimate(self, tally: Tally) -> "MultilabelCurvesEvidence":
        return MultilabelCurvesEvidence(self, tally)


def _basis(
    counts: Floats, totals: Floats, label_rows: Floats, prior: Floats, unit: float
) -> tuple[Floats, Offsets, Floats]:
    """How far each count lifts its label above the prior in each step, as (steps, counts).

    Also the band of each, and the share that goes to the band above.
    """
    prior = prior.clip(1e-12, 1 - 1e-12)
    odds = np.log((counts + unit * prior) / ((totals - counts).clip(0) + unit * (1 - prior)))
    lifts = np.minimum(odds, _KNOTS[1:, None])
    lifts -= np.maximum(np.log(prior / (1 - prior)), _KNOTS[:-1, None])
    place = (BANDS - 1) * np.sqrt((counts / (label_rows + 2 * unit)).clip(max=1))
    band = np.minimum(place.astype(np.int64), BANDS - 2)
    return np.maximum(lifts, 0, out=lifts), band, place - band


class MultilabelCurvesEvidence(CurveEvidence):
    def __init__(self, settings: MultilabelCurves, tally: Tally) -> None:
        super().__init__(vocabulary_of(settings.feature, tally, seen_only=True), settings.slopes)
        self._settings, self._weights, self._texts = settings, tally.weights, tally.classes.texts
        # Each group's place among those that have curves. Any other has the last, of slope 0.
        self._places = np.full(GROUPS, len(settings.slopes))
        self._places[sorted(settings.slopes)] = np.arange(len(settings.slopes))

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        """Exact for a row's own labels and the likeliest others. The rest are not left out."""
        log, own = self.score(left_out.rows)[0], left_out.own[:, :-1]
        counted = np.flatnonzero(left_out.own[:, -1])
        ranked = np.lexsort((-log[counted, :-1], -own[counted]))[:, :_LABELS_LEFT_OUT]
        rows, labels = counted.repeat(ranked.shape[1]), ranked.ravel()
        basis, roots = self.basis_without(left_out, rows, labels, exact=True)
        slopes = np.array([curves for _, curves in sorted(self._settings.slopes.items())])
        log[rows, labels] = np.einsum("pgk,gk,pg->p", basis, slopes, self._factors[labels, :-1])
        log[:, -1] = self._settings.cost * roots
        return log, roots > 0

    def basis_without(
        self, left_out: LeftOut, rows: Offsets, labels: Offsets, exact: bool = False
    ) -> tuple[Floats, Floats]:
        """For pairs of a row and a label, with the row left out: what each slope multiplies.

        That is (pairs, groups, bands × steps). Also, for each row, what the cost multiplies.

        Unless `exact`, lifts start from the prior of all rows. The prior without a row is lower
        just for its own labels, which raises every term's lift, and a fit would learn that leak.
        """
        # Imported late, because SciPy is slow to load and a prediction does not need it.
        from scipy.sparse import csc_array, csr_array

        tally, own, unit = self._vocabulary.counts, left_out.own, self._settings.unit
        matrix = self._vocabulary.read(left_out.rows)
        places, terms = renumbered(matrix.indices, matrix.width)
        table = tally.rows(terms)
        totals = remainder(_term_totals(table)[places], own[matrix.row_of_entries(), -1])
        matrix = Sparse(matrix.offsets, places, totals, len(terms)).where(totals > 0)
        sizes, groups = np.diff(matrix.offsets), self._places[tally.groups(terms)]
        lookup = csr_array((table.values, table.indices, table.offsets), (len(terms), table.width))
        basis = np.zeros((len(rows), len(self._settings.slopes) + 1, BANDS, STEPS))
        before = np.append(0, sizes[rows].cumsum())
        for chunk in chunks(before, _LOOKUPS_AT_ONCE) if before[-1] else ():
            row, label, part = rows[chunk], labels[chunk], basis[chunk]
            entries = matrix[row]
            if not len(pair := entries.row_of_entries()):
                continue
            counts = remainder(lookup[entries.indices, label[pair]], own[row, label][pair])
            label_rows = remainder(self._weights[label], own[row, label])
            all_rows = np.maximum(self._weights[-1] - own[row, -1], _TINY)
            prior = label_rows / all_rows if exact else self._weights[label] / self._weights[-1]
            at = np.flatnonzero(counts * all_rows[pair] > entries.values * label_rows[pair])
            pair, lifting = pair[at], (counts[at], entries.values[at])
            lifts, band, blend = _basis(*lifting, label_rows[pair], prior[pair], unit)
            # Each count's lifts are shared between two bands of its pair and group.
            cell = (pair * part.shape[1] + groups[entries.indices[at]]) * BANDS + band
            shares = np.column_stack([1 - blend, blend]).ravel()
            cells, columns = np.column_stack([cell, cell + 1]).ravel(), np.arange(len(at) + 1)
            spread = csc_array((shares, cells, 2 * columns), (part.size // STEPS, len(at)))
            part[:] = (spread @ lifts.T).reshape(part.shape)
        basis *= damping(sizes.astype(float))[rows, None, None, None]
        return basis.reshape(*basis.shape[:2], BANDS * STEPS)[:, :-1], np.sqrt(sizes)

    @cached_property
    def _factors(self) -> Floats:
        """As (classes, groups)."""
        factors, ones = self._settings.factors, (1.0,) * len(self._settings.slopes)
        return np.array([(*factors.get(text, ones), 1.0) for text in self._texts])

    def _of_counts(self, terms: Ids, counts: Sparse) -> Floats:
        (totals, is_label), unit = _beside_totals(counts), self._settings.unit
        label_rows, rows = self._weights[counts.indices], self._weights[-1]
        at = np.flatnonzero(counts.values * rows > totals * label_rows)
        lifting = counts.values[at], totals[at], label_rows[at]
        lifts, band, blend = _basis(*lifting, label_rows[at] / rows, unit)
        groups = self._vocabulary.counts.groups(terms)[counts.row_of_entries()[at]]
        factors = self._factors[counts.indices[at], self._places[groups]]
        log = np.zeros(len(totals))
        slopes, below = self._slopes.reshape(-1, STEPS).T, groups * BANDS + band
        lower, upper = (np.einsum("sn,sn->n", slopes.take(below + n, 1), lifts) for n in (0, 1))
        log[at] = (lower + blend * (upper - lower)) * factors
        return np.where(is_label, log, self._settings.cost)

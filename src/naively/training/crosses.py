"""The search for features that read several columns, and the recipe for feature crosses.

Each round extends a discretizer, or an earlier cross, by one discretizer, and fits all the weights
again. A cheap screen looks for cells in which the residuals agree. The best few extensions get
their real leave-one-out evidence, and are kept if its z-score passes a threshold.
"""

import math
from functools import cached_property
from itertools import chain, compress
from typing import cast, get_args

import msgspec
import numpy as np

from naively import _kernel
from naively.base.options import threads
from naively.base.types import Floats, Offsets, Reals, Record, renumbered, sums_by
from naively.model import Categories, Model, Plan, Tally, Tokenizer, Tuning, Weighted
from naively.model.bins import Histogram, Values, rank_cuts
from naively.model.crosses import MAX_CROSSED, Discretizer, FeatureCross
from naively.model.lift import SMOOTHING, cross_logs, shares, without
from naively.model.shapes import Calendar
from naively.model.vectors import NumberColumns
from naively.model.words import Multinomial, Words
from naively.schema import Rows
from naively.training import lift, vectors, weights
from naively.training.recipe import Planning, Recipe, one_weight
from naively.training.sample import Sample
from naively.training.weights import Candidate, Fit, FitTargets, z_score

_LIFTS = lift.LiftRecipe()

_ROUNDS, _PER_ROUND = 6, 12
# Spare predictors in the search's fit: for the crosses, the joint number columns and the trees.
_ROOM = _ROUNDS * _PER_ROUND + 2
_MAX_ROWS, _MIN_CLASS_ROWS = 2**15, 5
_MAX_COLUMNS = 64
_TEXT_WEIGHT = 0.3
_DAMPING = 0.7
# Number columns are read together if that gains this much log likelihood, and this share of it.
_MIN_GAIN, _MIN_GAIN_SHARE = 2.0, 0.005
# The search ends after a round of crosses that takes less than this share off the log loss.
_MIN_ROUND_SHARE = 0.002
# A fit here ends at a step that gains less than this share of the loss.
_TOLERANCE = 0.002
_PROHIBITIVE_RIDGE = 1e9

_MAX_VALUES = 500
_RANK_BINS = (3, 8)
_SUPERVISED_BINS, _SUPERVISED_CHOICES = 4, 256
# A supervised edge biases its own leave-one-out evidence upwards, so it must gain this much log
# likelihood, which is more than chance gives.
_MIN_CUT_GAIN = 10

# The best extensions on the screen are tested in turn, until this many in a row have failed.
_SHORTLIST, _PATIENCE = 36, 10
# Bounds a cross's tally, however many rows come.
_MAX_CELLS = 2**16
_MAX_RESIDUALS, _MAX_SCREENED = 2**13, 2**23
_MIN_RESIDUAL, _SCREEN_RIDGE = 0.03, 0.3
# The best of m independent, useless crosses reaches a z-score of about √(2 log m) by chance.
# Candidates are correlated, so the threshold is this share of that.
_THRESHOLD = 0.8
_MAX_SMOOTHING = 1e30


class CrossRecipe(Recipe):
    """Finds crosses and joint number columns. `LiftRecipe` and `VectorRecipe` weight them."""

    searched = FeatureCross, NumberColumns

    def plan(self, planning: Planning) -> Plan:
        search = Search.of(planning)
        return () if search is None else (*search.numbers, *search.crosses)


class Search:
    """Forward selection: a running fit, which each new feature of several columns must improve.

    It starts from the single columns, and every recipe that searches adds to the same one.
    """

    @classmethod
    def of(cls, planning: Planning) -> "Search | None":
        """None if there is no table, or too few rows to search on."""
        if cls not in planning.shared:
            schema, classes = planning.sample.rows.schema, len(planning.sample.classes)
            features = _LIFTS.plan(planning)
            model = Model(schema, planning.options, Tally(features), Tuning(estimators=()))
            affordable = weights.affordable_rows(_LIFTS.size(model) + _ROOM, len(features), classes)
            sample = planning.sample.first(min(_MAX_ROWS, affordable))
            enough = classes > 1 and sample.scaled_weights.sum() >= _MIN_CLASS_ROWS * classes
            search = cls(model, sample) if features and enough else None
            planning.shared[cls] = search
        return cast("Search | None", planning.shared[cls])

    def __init__(self, model: Model, sample: Sample) -> None:
        self._smoothing = model.options.smoothing_or(SMOOTHING * sample.unit)
        # Include the texts as unigrams, so that no feature is chosen for what they already predict.
        words = [Words(c, Tokenizer(), True) for c in sorted(model.schema.names("text"))]
        self.sample, self.tally = sample, sample.counted((*model.tally.plan, *words))
        self.targets = sample.targets(self.tally)
        offer = _LIFTS.offer(model.replace(tally=self.tally), sample)
        # The columns worth reading, from the strongest down.
        self.columns = sorted(offer.strengths, key=lambda name: -offer.strengths[name])
        texts = (Weighted(Multinomial(each, self._smoothing), _TEXT_WEIGHT) for each in words)
        singles = [*offer.candidates, *(one_weight(t, self.tally, sample) for t in texts)]
        self._evidence = weights.stacked(singles, self.targets, _ROOM)
        self._default, self._ridge = (np.pad(p, (0, _ROOM)) for p in weights.penalties(singles))
        prior = np.broadcast_to(self.targets.log_prior[:, None], self._evidence.shape[1:])
        self.fit = Fit(np.zeros(len(self._evidence) - _ROOM), np.zeros(len(prior)), prior)
        self.fit = self._fitted(self.fit.weights)
        self.numbers: Plan = ()
        if numbers := vectors.number_columns(sample, offer.strengths):
            tally = sample.counted((numbers,))
            gain = max(_MIN_GAIN, _MIN_GAIN_SHARE * self.targets.loss(self.fit.log))
            if self.add(vectors.candidate(numbers, tally, sample), gain):
                self.numbers = (numbers,)

    def add(self, candidate: Candidate, min_gain: float) -> bool:
        """Add a one-predictor candidate if the loss falls by `min_gain`, and say whether it did."""
        self._put(len(self.fit.weights), candidate.evidence[0], candidate.ridge[0])
        trial = self._fitted(np.append(self.fit.weights, 0))
        if pays := self._gain(self.fit, trial) >= min_gain:
            self.fit = trial
        return pays

    def needs(self, place: int, min_gain: float) -> bool:
        """Whether the predictor at `place` still gains `min_gain` once the crosses are added."""
        if not self.crosses:
            return True
        start, ridge = self.fit.weights.copy(), self._ridge.copy()
        start[place], ridge[place, place] = 0, _PROHIBITIVE_RIDGE
        return self._gain(self._fitted(start, ridge), self.fit) >= min_gain

    @cached_property
    def crosses(self) -> Plan:
        sample, targets, singles = self.sample, self.targets, len(self.fit.weights)
        columns = self.columns[:_MAX_COLUMNS]
        by_column = (_discretizers_of(c, sample.rows, self.tally, sample.unit) for c in columns)
        search = _CrossSearch([*chain(*by_column)], sample, self._smoothing, self.tally.weights)
        ridge, found = lift.ridge_of(sample, extra=True), list[FeatureCross]()
        for _ in range(_ROUNDS if search.discretizers else 0):
            p, before = np.exp(self.fit.log).astype(np.float32), self.fit
            starts: list[float] = []
            for proposal in search.proposals(p, targets):
                if len(starts) < _PER_ROUND and proposal.z_score(p, targets) >= search.threshold:
                    # Updating p at once keeps near-duplicates of this cross from passing too.
                    starts.append(proposal.first_weight(p, targets, ridge))
                    p = shares(p * np.exp(starts[-1] * proposal.log))
                    self._put(singles + len(found), proposal.log, ridge)
                    found.append(search.keep(proposal.cross))
            if starts:
                self.fit = self._fitted(np.append(before.weights, starts))
            pays = self._gain(before, self.fit) > _MIN_ROUND_SHARE * targets.loss(before.log)
            if not pays and (starts or search.has_screened_all()):
                break
        return tuple(dict.fromkeys(compress(found, self.fit.weights[singles:] > 0)))

    def _put(self, place: int, evidence: Reals, ridge: float) -> None:
        self._evidence[place], self._ridge[place, place] = evidence, ridge

    def _fitted(self, start: Floats, ridge: Floats | None = None) -> Fit:
        """The fit of as many predictors as `start` has weights."""
        used = slice(len(start))
        penalty = self._default[used], (self._ridge if ridge is None else ridge)[used, used]
        point = np.append(start, self.fit.offsets)
        gain = _TOLERANCE * self.targets.loss(self.fit.log)
        return weights.fit_weights(self._evidence[used], self.targets, *penalty, point, gain)

    def _gain(self, without: Fit, with_it: Fit) -> float:
        return self.targets.loss(without.log) - self.targets.loss(with_it.log)


def _discretizers_of(column: str, rows: Rows, tally: Tally, unit: float) -> list[Discretizer]:
    """The discretizers worth trying for a column, given the tally of `rows`."""
    kind = rows.schema.by_name[column].kind
    if kind == "binary":
        return [Discretizer(column, "edges", (0.5,))]
    if kind == "category":
        few = tally[Categories(column)].sizes().sum() <= _MAX_VALUES
        return [Discretizer(column, "filled"), *([Discretizer(column, "value")] if few else [])]
    values = tally[Values(column)]
    choices = [rank_cuts(values.key_totals(), np.arange(1, bins) / bins) for bins in _RANK_BINS]
    choices.append(_supervised_cuts(values, unit))
    edges = dict.fromkeys([(), *(tuple(values.edges_at(at).tolist()) for at in choices)])
    calendars = get_args(Calendar) if kind == "date" else ()
    binned = [Discretizer(column, "edges", some) for some in edges]
    return binned + [Discretizer(column, by) for by in calendars]


def _supervised_cuts(values: Histogram, unit: float) -> Offsets:
    """Cut points chosen greedily, each for the largest gain in log likelihood."""
    ranks = np.arange(1, _SUPERVISED_CHOICES) / _SUPERVISED_CHOICES
    choices = rank_cuts(values.key_totals(), ranks)
    before = np.pad(values.binned_counts(choices).cumsum(axis=1) / unit, ((0, 0), (1, 0)))
    places = np.arange(1, len(choices) + 1)
    bounds = np.array([0, len(choices) + 1])
    while len(places) and len(bounds) <= _SUPERVISED_BINS:
        after = np.searchsorted(bounds, places)
        left = before[:, places] - before[:, bounds[after - 1]]
        right = before[:, bounds[after]] - before[:, places]
        gains = _log_likelihood(left) + _log_likelihood(right) - _log_likelihood(left + right)
        if gains.max() < _MIN_CUT_GAIN:
            break
        bounds = np.sort(np.append(bounds, places[gains.argmax()]))
    return np.asarray(choices[bounds[1:-1] - 1])


def _log_likelihood(counts: Floats) -> Floats:
    """Σ n_c log (n_c / n), for counts as (classes, bins)."""
    shares = np.divide(counts, counts.sum(axis=0), out=np.ones_like(counts), where=counts > 0)
    total: Floats = (counts * np.log(shares)).sum(axis=0)
    return total


class _Cross(msgspec.Struct):
    """A candidate cross: indexes into the search's discretizers, and each row's cell."""

    members: tuple[int, ...]
    cells: Offsets
    size: int  # the number of cells
    # The best screen score of its extensions when it was last screened.
    best_score: float = math.inf


class _Proposal(Record):
    """One predictor of evidence from a candidate cross."""

    cross: _Cross
    log: Reals
    # For each row: one over the count of its class in its cell, or 0 where it is alone there.
    leverage: Reals

    def z_score(self, p: Reals, targets: FitTargets) -> float:
        """The z-score of its gain over the probabilities `p`."""
        # A cell's rows are scored by each other's labels, and that correlation adds variance.
        cells = targets.sample_weights @ (self.leverage * (1 - targets.at_labels(p)))
        return z_score(self.log, p, targets, extra_variance=2 * float(cells))

    def first_weight(self, p: Reals, targets: FitTargets, ridge: float) -> float:
        """A weight for it, with the others fixed: a damped Newton step."""
        centred = self.log - (p * self.log).sum(axis=0)
        gradient = targets.sample_weights @ targets.at_labels(centred)
        hessian = targets.sample_weights @ (p * np.square(centred)).sum(axis=0) + ridge
        return _DAMPING * min(float(gradient / hessian), 1)


class _CrossSearch:
    """The discretizers of a sample's columns, and the crosses that may yet be extended."""

    def __init__(
        self, discretizers: list[Discretizer], sample: Sample, smoothing: float, totals: Floats
    ) -> None:
        self._sample, self._smoothing = sample, min(smoothing / sample.unit, _MAX_SMOOTHING)
        # Single precision is twice as fast and enough to search. Scaled weights cannot overflow.
        self._own = np.ascontiguousarray(sample.left_out.own.T / sample.unit, np.float32)
        self._totals = (totals[:, None] / sample.unit).astype(np.float32)
        self.discretizers: list[Discretizer] = []
        self._singles: list[_Cross] = []
        for discretizer in discretizers:
            codes, slots = discretizer.read(sample.rows)
            codes, used = renumbered(codes.astype(np.int64), len(slots))
            if len(used) > 1:
                self._singles.append(_Cross((len(self.discretizers),), codes, len(used)))
                self.discretizers.append(discretizer)
        self._sizes = np.array([single.size for single in self._singles], np.int64)
        # Each row's slot under each discretizer, numbered across them all.
        self._starts = np.cumsum(self._sizes) - self._sizes
        by_single = np.array([single.cells for single in self._singles], np.uint16)
        self._slots = (by_single.T + self._starts.astype(np.uint16)).copy()
        self._columns = np.unique([d.column for d in self.discretizers], return_inverse=True)[1]
        self.threshold = _THRESHOLD * math.sqrt(2 * math.log(len(self._sizes) ** 2 / 2 + 20))
        self._parents = [_Cross((), np.zeros(len(sample), np.int64), 1), *self._singles]

    def keep(self, cross: _Cross) -> FeatureCross:
        """The feature of a cross, which is first in line to be extended from now on."""
        known = any(parent.members == cross.members for parent in self._parents)
        if len(cross.members) < MAX_CROSSED and not known:
            self._parents.insert(0, cross)
        return FeatureCross(tuple(self.discretizers[at] for at in cross.members))

    def has_screened_all(self) -> bool:
        return all(parent.best_score < math.inf for parent in self._parents)

    def proposals(self, p: Reals, targets: FitTargets) -> list[_Proposal]:
        """The predictors that pass the threshold, by descending z-score."""
        shortlist: dict[frozenset[int], tuple[_Cross, int]] = {}
        scores = self._screened(p, targets)
        # A cross is reached from at most two parents, as a rule.
        best = np.argsort(-scores, axis=None, kind="stable")[: 3 * _SHORTLIST]
        for at in best[scores.take(best) > 0].tolist():
            parent, added = self._parents[at // scores.shape[1]], at % scores.shape[1]
            if len(shortlist) < _SHORTLIST:
                shortlist.setdefault(frozenset((*parent.members, added)), (parent, added))
        passed: list[tuple[float, _Proposal]] = []
        failures = 0
        for parent, added in shortlist.values():
            scored = ((each.z_score(p, targets), each) for each in self._extended(parent, added))
            passed += (good := [entry for entry in scored if entry[0] >= self.threshold])
            if (failures := 0 if good else failures + 1) == _PATIENCE:
                break
        return [proposal for _, proposal in sorted(passed, key=lambda entry: -entry[0])]

    def _screened(self, p: Reals, targets: FitTargets) -> Reals:
        """A score for each discretizer as an extension of each of the most promising parents.

        It is Σ ((Σe)² - Σe²) / (Σe² + ridge) over the cells and classes, which is about 0 where
        the residuals e of different rows are unrelated.
        """
        rows, classes, residuals = self._residuals(p, targets)
        # A distinct row may stand for many independent draws, so subtract only one draw's square.
        alone = self._own[self._sample.labels[rows], rows] / self._sample.scaled_weights[rows]
        values = residuals.astype(np.float32), (residuals**2 * alone).astype(np.float32)
        slots, width = self._slots.take(rows, axis=0), int(self._sizes.sum())
        self._parents.sort(key=lambda parent: -parent.best_score)
        parents = self._parents[: _MAX_SCREENED // max(slots.size, 1)]
        groups = np.empty((len(parents), len(rows)), np.int32)
        for own, parent in zip(groups, parents, strict=True):
            pairs = parent.cells.take(rows) * len(p) + classes
            own[:] = renumbered(pairs, parent.size * len(p))[0]
        sums = _kernel.sum_agreement(groups, slots, *values, width, _SCREEN_RIDGE, threads())
        scores: Reals = np.add.reduceat(sums.reshape(-1, width), self._starts, axis=1)
        for own, parent in zip(scores, parents, strict=True):
            own *= self._allowed(parent)
            parent.best_score = own.max()
        return scores

    def _residuals(self, p: Reals, targets: FitTargets) -> tuple[Offsets, Offsets, Floats]:
        """Rows, classes and values of a bounded sample of the residuals, drawn by their size."""
        sample = self._sample
        residuals = targets.truth - p.astype(np.float64)
        residuals[np.abs(residuals) < _MIN_RESIDUAL] = 0
        # With two classes, the second's residuals are the first's, negated.
        residuals = (residuals[: 1 if len(p) == 2 else None] * sample.scaled_weights).ravel()
        drawn, scale = weights.systematic_sample(np.abs(residuals), _MAX_RESIDUALS)
        classes, rows = np.divmod(drawn, len(sample))
        return rows, classes, residuals[drawn] * scale

    def _allowed(self, parent: _Cross) -> Floats:
        """1 for each discretizer that may extend a cross, and otherwise 0."""
        taken = list(parent.members)
        fits = self._sizes * self._sizes[taken].prod() <= _MAX_CELLS
        # By itself, a category's value is a predictor already.
        new = True if taken else np.array([d.by != "value" for d in self.discretizers], bool)
        of_other_column = (self._columns != self._columns[taken, None]).all(axis=0)
        return np.where(fits & new & of_other_column, 1.0, 0.0)

    def _extended(self, parent: _Cross, added: int) -> list[_Proposal]:
        """The leave-one-out predictors of a cross with one more discretizer."""
        last, size = self._singles[added].cells, self._singles[added].size
        cells = parent.cells * size + last
        # Rows that are alike have the same evidence, which is computed for one of them.
        numbers, examples = self._sample.left_out.alike(cells)
        own, labels = self._own.take(examples, axis=1), self._sample.labels.take(examples)
        rows = sums_by(numbers, self._sample.scaled_weights)

        def counts_in(codes: Offsets) -> Reals:
            width = int(codes.max()) + 1
            counts = sums_by(labels * np.int64(width) + codes, rows, len(own) * width)
            return without(counts.astype(np.float32).reshape(-1, width).take(codes, axis=1), own)

        joint, used = renumbered(cells.take(examples), parent.size * size)
        cell, *marginals = map(counts_in, (joint, *np.divmod(used.take(joint), size)))
        prior = shares(without(self._totals, own))
        logs = cross_logs(cell, marginals[0], marginals[1], prior, self._smoothing)
        leverage = cell.any(axis=0) / (cell[labels, np.arange(len(labels))] + 1)
        cross = _Cross((*parent.members, added), joint.take(numbers), len(used))
        kept, leverage = logs if parent.members else logs[:1], leverage.take(numbers)
        return [_Proposal(cross, log.take(numbers, axis=1), leverage) for log in kept]

"""Logistic regression on leave-one-out evidence, for its weights and the class offsets.

    minimise  -Σ sample weight × log P(label | row)  +  dᵀ ridge d / 2  +  Σ offset² / 2

where d = weights - defaults, with no weight below zero. The problem is convex, and predictors are
often nearly collinear, which suits Newton's method far better than a first-order one.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from naively.base.types import Floats, Ids, Mask, Offsets, Reals, Record
from naively.model import Family

# Unweighted leave-one-out evidence as (predictors, classes, rows).
Stack: TypeAlias = NDArray[np.float32]

# Predictors × classes × rows that one fit may hold.
_MAX_EVIDENCE = 2**26

_MIN_GAIN_PER_ROW = 1e-5
_PEER_RIDGE = 10
# With more classes than this, a sample has too few rows of each to move its prior.
_MAX_OFFSETS = 256
# The Hessian only sets the steps' direction, so a sample of pairs of classes in a row will do.
_MIN_PAIRS, _PAIRS_PER_UNKNOWN = 1024, 16
_MIN_FREE = 1e-9
# The solver needs a lower bound on every unknown, and no offset comes near this one.
LOWEST_OFFSET = -100.0

_MAX_STEPS, _SHORTEST_STEP = 40, 1e-6
# A fit ends when a step gains less log likelihood than this.
_MIN_GAIN = 0.02
# In `bounded_step`: this many block pivots may fail to help before it pivots one unknown at a time.
_PATIENCE = 3
_EXCHANGES_PER_UNKNOWN, _ROUNDING = 10, 1e-10


class Candidate(Record):
    """Predictors whose weights are to be fitted. `build` turns those weights into families."""

    evidence: Stack
    known: Mask  # the rows that have any of this evidence
    default: Floats
    ridge: Floats
    build: Callable[[Floats], Iterable[Family]]
    # Peers are penalised more for changing their proportions than their common scale, so that a
    # few rows can set the overall weight of many columns.
    peer: bool = False
    # Whether the evidence is weaker for these rows than it will be for new ones.
    is_understated: bool = False


class FitTargets(Record, dict=True):
    """The labels to predict, their sample weights, and the log prior."""

    labels: Ids
    sample_weights: Floats
    log_prior: Floats

    def at_labels(self, values: Reals) -> Reals:
        """Each row's value for its own class, from values as (classes, rows)."""
        return values.take(self._flat_positions)

    def loss(self, log: Floats) -> float:
        """The weighted log loss of log probabilities as (classes, rows)."""
        return -float(self.sample_weights @ self.at_labels(log))

    @cached_property
    def truth(self) -> Reals:
        """1 for a row's own class and 0 for the others, as (classes, rows)."""
        return np.asarray(np.arange(len(self.log_prior))[:, None] == self.labels, np.float32)

    @cached_property
    def _flat_positions(self) -> Offsets:
        return self.labels.astype(np.intp) * len(self.labels) + np.arange(len(self.labels))


class Fit(Record):
    weights: Floats
    offsets: Floats
    log: Floats  # log P(c | row), as (classes, rows)


def log_softmax(scores: Floats) -> Floats:
    """Scores as (classes, rows), turned in place into log probabilities."""
    scores -= scores.max(axis=0)
    scores -= np.log(np.exp(scores).sum(axis=0))
    return scores


def fit_weights(
    evidence: Stack,
    targets: FitTargets,
    default: Floats,
    ridge: Floats,
    start: Floats | None = None,
    min_gain: float = 0,
) -> Fit:
    """The best weights and offsets. The ridge is a positive definite matrix, or its diagonal.

    `start` has weights, and may go on to offsets. A step that gains under `min_gain` is the last.
    """
    return _Problem(evidence, targets, default, ridge).solve(start, min_gain)


def affordable_rows(predictors: int, features: int, classes: int) -> int:
    """How many rows a fit can afford: in memory, and in time to scan every feature."""
    return _MAX_EVIDENCE // (max(predictors, features // 2, 1) * classes)


def stacked(candidates: Sequence[Candidate], targets: FitTargets, room: int = 0) -> Stack:
    """The predictors of all the candidates, and then unset `room` for more."""
    stacks = [candidate.evidence for candidate in candidates]
    if len(stacks) == 1 and not room:
        return stacks[0]
    size = sum(map(len, stacks))
    evidence = np.empty((size + room, len(targets.log_prior), len(targets.labels)), np.float32)
    np.concatenate([evidence[:0], *stacks], out=evidence[:size])
    return evidence


def fit_candidates(
    candidates: Sequence[Candidate], targets: FitTargets
) -> tuple[Fit, list[Floats]]:
    """One fit over all the candidates' predictors, and each candidate's share of the weights.

    Each row's probabilities exclude its own influence on the weights, which would inflate them.
    """
    problem = _Problem(stacked(candidates, targets), targets, *penalties(candidates))
    start = min(0 * problem.centre, problem.centre, key=lambda point: problem.loss(point)[0])
    fit = problem.solve(start)
    ends = accumulate((len(candidate.default) for candidate in candidates), initial=0)
    weights = [fit.weights[start:end] for start, end in pairwise(ends)]
    used = (candidate for candidate, own in zip(candidates, weights, strict=True) if own.any())
    # A row sways the weights twice: by its own loss, and by its counts in other rows' evidence. So
    # the correction is doubled, unless understated evidence already costs the row about as much.
    times = 1 if any(candidate.is_understated for candidate in used) else 2
    return fit.replace(log=problem.leave_one_out(fit, times)), weights


def penalties(candidates: Sequence[Candidate]) -> tuple[Floats, Floats]:
    """The default weights of all the candidates' predictors, and their ridge as a matrix."""
    default = np.concatenate([[], *(candidate.default for candidate in candidates)])
    ridge = np.diag(np.concatenate([[], *(candidate.ridge for candidate in candidates)]))
    peers = np.array([candidate.peer for candidate in candidates for _ in candidate.default], bool)
    if peers.any():
        along = peers * default / np.linalg.norm(peers * default)
        ridge += _PEER_RIDGE * (np.diag(peers) - np.outer(along, along))
    return default, ridge


def z_score(predictor: Reals, p: Reals, targets: FitTargets, extra_variance: float = 0) -> float:
    """The z-score of the gain from adding a predictor to the probabilities `p`: a score test.

    `extra_variance` is added to the variance that the rows' gains show.
    """
    gains = targets.at_labels(predictor) - (p * predictor).sum(axis=0)
    # The added 1 keeps a few tiny gains from seeming significant.
    variance = targets.sample_weights @ np.square(gains) + extra_variance + 1
    return float(targets.sample_weights @ gains / np.sqrt(variance))


class _Problem:
    """The objective, over a point that holds the weights and then the offsets."""

    def __init__(
        self, evidence: Stack, targets: FitTargets, default: Floats, ridge: Floats
    ) -> None:
        self._predictors, self._classes, rows = evidence.shape
        self._evidence, self._targets = evidence, targets
        self._flat = evidence.reshape(self._predictors, self._classes * rows)
        self._offsets = self._classes if self._classes <= _MAX_OFFSETS else 0
        self.centre = np.append(default, np.zeros(self._offsets))
        self._ridge, weights = np.eye(len(self.centre)), slice(self._predictors)
        self._ridge[weights, weights] = np.diag(ridge) if ridge.ndim == 1 else ridge

    def solve(self, start: Floats | None, min_gain: float = 0) -> Fit:
        # With no weight every class is still possible, so the first Hessian is well conditioned.
        point = np.zeros(len(self.centre))
        if start is not None:
            point[: len(start)] = start[: len(point)]
        lowest = np.append(np.zeros(self._predictors), np.full(self._offsets, LOWEST_OFFSET))
        min_gain = max(min_gain, _MIN_GAIN_PER_ROW * len(self._targets.labels))
        point, log = minimise(self.loss, self._derivatives, point, lowest, min_gain)
        return Fit(*self._split(point), log)

    def _split(self, point: Floats) -> tuple[Floats, Floats]:
        offsets = point[self._predictors :] if self._offsets else np.zeros(self._classes)
        return point[: self._predictors], offsets

    def loss(self, point: Floats) -> tuple[float, Floats]:
        """The objective, and the log probabilities behind it."""
        weights, offsets = self._split(point)
        scores = (weights.astype(np.float32) @ self._flat).reshape(self._classes, -1)
        log = log_softmax(scores + (self._targets.log_prior + offsets)[:, None])
        penalty = (point - self.centre) @ self._ridge @ (point - self.centre) / 2
        return float(penalty) + self._targets.loss(log), log

    def _derivatives(self, point: Floats, log: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian, given the log probabilities at the point."""
        p = np.exp(log)
        residuals = (p - self._targets.truth) * self._targets.sample_weights
        by_weight = self._flat @ residuals.astype(np.float32).ravel()
        gradient = np.append(by_weight, residuals.sum(axis=1)[: self._offsets])
        return gradient + self._ridge @ (point - self.centre), self._hessian(p)

    def leave_one_out(self, fit: Fit, times: int) -> Floats:
        """Each row's log probabilities after a Newton step that takes it out so many `times`."""
        p, free = np.exp(fit.log), np.flatnonzero(fit.weights > _MIN_FREE)
        residuals = (self._targets.truth - p).astype(np.float32)
        inverse = np.zeros((self._predictors,) * 2, np.float32)
        inverse[np.ix_(free, free)] = np.linalg.inv(self._hessian(p)[np.ix_(free, free)])
        steps = inverse @ np.einsum("scr,cr->sr", self._evidence, residuals)
        return log_softmax(fit.log - times * np.einsum("scr,sr->cr", self._evidence, steps))

    def _hessian(self, p: Floats) -> Floats:
        """Σ weight × p_c p_d (e_c - e_d)(e_c - e_d)ᵀ + ridge, from a sample of its terms d < c."""
        rows, draws = p.shape[1], _MIN_PAIRS + _PAIRS_PER_UNKNOWN * len(self.centre)
        below = np.array([*accumulate(p)])
        sizes = (p[1:] * below[:-1] * self._targets.sample_weights).ravel()
        if not sizes.any():
            return self._ridge
        # Systematic sampling picks a row and a class c. The offset within that interval picks d.
        through = np.cumsum(sizes)
        marks = (np.arange(draws) + 0.5) / draws * through[-1]
        at = np.searchsorted(through, marks)
        within = below.take(at) * ((through[at] - marks) / sizes[at]).clip(max=1)
        lower = (below.take(at % rows, axis=1) < within).sum(axis=0)
        terms, times = np.unique(at * self._classes + lower, return_counts=True)
        at, lower = np.divmod(terms, self._classes)
        gaps = np.zeros((len(self.centre), len(terms)), np.float32)
        first, second = (self._flat.take(i, axis=1) for i in (at + rows, lower * rows + at % rows))
        np.subtract(first, second, out=gaps[: self._predictors])
        if self._offsets:
            gaps[self._predictors + at // rows + 1, np.arange(len(at))] = 1
            gaps[self._predictors + lower, np.arange(len(at))] = -1
        gaps *= np.sqrt(times, dtype=np.float32)
        hessian: Floats = (gaps @ gaps.T).astype(float) * (through[-1] / draws)
        # The jitter keeps it positive definite, despite rounding, when predictors are collinear.
        hessian += self._ridge + np.diag(1e-5 * hessian.diagonal())
        return hessian


def systematic_sample(sizes: Floats, most: int) -> tuple[Offsets, Floats]:
    """Up to `most` positions, drawn in proportion to size, and 1 / each one's probability."""
    if np.count_nonzero(sizes) <= most:
        chosen = np.flatnonzero(sizes)
        return chosen, np.ones(len(chosen))
    chances = np.minimum(sizes * (most / sizes.sum()), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
    return chosen, 1 / chances[chosen]


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]],
    derivatives: Callable[[Floats, Floats], tuple[Floats, Floats]],
    point: Floats,
    lowest: Floats,
    min_gain: float,
) -> tuple[Floats, Floats]:
    """The point ≥ `lowest` with the least loss, and the scores there.

    `loss` gives its value and the scores behind it. `derivatives` takes a point and its scores,
    and gives the gradient and a positive definite Hessian.
    """
    least, scores = loss(point)
    for _ in range(_MAX_STEPS if len(point) else 0):
        step, length = bounded_step(*derivatives(point, scores), point - lowest), 1.0
        while (trial := loss(point + length * step))[0] > least and length > _SHORTEST_STEP:
            length /= 3
        if (gain := least - trial[0]) > 0:
            point, (least, scores) = point + length * step, trial
        if gain < max(_MIN_GAIN, min_gain) * length:
            break
    return np.maximum(point, lowest), scores


def bounded_step(gradient: Floats, hessian: Floats, room: Floats) -> Floats:
    """The step to the minimum of a quadratic, in which no unknown falls by more than its `room`.

    This is block principal pivoting. SciPy's `nnls` gives the same answer, but importing it takes
    longer than training on a small table does.
    """
    at_bound = (room <= _ROUNDING) & (gradient > 0)
    fewest, patience = len(room) + 1, _PATIENCE
    for _ in range(_EXCHANGES_PER_UNKNOWN * (len(room) + 1)):
        step, free = np.where(at_bound, -room, 0), np.flatnonzero(~at_bound)
        aim = -(gradient + hessian @ step)[free]
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], aim)
        slack = np.where(at_bound, (gradient + hessian @ step) / hessian.diagonal(), step + room)
        if not len(wrong := np.flatnonzero(slack < -_ROUNDING)):
            break
        patience = _PATIENCE if len(wrong) < fewest else patience - 1
        fewest = min(fewest, len(wrong))
        at_bound[wrong if patience >= 0 else wrong[-1]] ^= True
    return np.maximum(step, -room)

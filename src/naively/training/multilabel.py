"""The fit of a multilabel model: shared weights, a few for each label, a calibration and the cuts.

It is fitted to pairs of a held-out row and a label: all of a row's own labels, and a weighted
sample of the others. docs/methods/several-labels.md has the method.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from naively.base.types import Floats, Mask, Offsets, Reals, sums_by
from naively.model import Family, Model, Plan, Posterior, Tuning
from naively.model.history import LeaveOneOutScores
from naively.schema import EVERY_ROW
from naively.training.held_out import UNMEASURED
from naively.training.recipe import PairCandidate, Planning, Recipe
from naively.training.sample import Sample
from naively.training.tuner import RECIPES, Fitted, Fitter
from naively.training.weights import LOWEST_OFFSET, minimise

# Negative sampling: a label that a row lacks is always drawn up to this rank, then by a power law.
_SURE_RANKS, _DECAY = 3, 1.4
_CELLS_AT_ONCE, _MAX_ROWS_AT_ONCE = 2**22, 4096
# Bounds on a fit: rows × labels, the terms looked up for all pairs, and pairs × unknowns.
_MAX_SCORES, _MAX_LOOKUPS, _MAX_EVIDENCE = 2**25, 30_000_000, 2**25
_TRIAL_ROWS = 200

_MAX_SHARED_PAIRS = 50_000
# The ridge on the shared weights doubles at this many rows, as leave-one-out grows unreliable.
_FEW_ROWS = 100
_OFFSET_RIDGE, _FACTOR_RIDGE = 1.0, 10.0
# A label needs this many rows for its own offset and factors, and for its own cut.
_ROWS_FOR_FACTORS, _ROWS_FOR_CUT = 5, 50
# A label's cut is shrunk towards the shared one, and that towards 0.5: by half at this many rows.
_OWN_CUT_ROWS, _SHARED_CUT_ROWS = 500, 30
_CUTS, _CUT_SOFTNESS = np.arange(5, 96) / 100, 0.2
# The calibration curve is linear between these log odds, and never quite flat.
_KNOTS = np.array([-1e4, -6, -4, -2.5, -1, 0.5, 2, 4, 1e4])
_CURVE_RIDGE, _LEAST_SLOPE = 10.0, 0.02
_MIN_ROWS_TO_MEASURE = 10
_MIN_GAIN_PER_CASE = 2e-5


class _Pairs(NamedTuple):
    """(row, label) pairs, by row. Each is weighted by the inverse of its sampling probability."""

    rows: Offsets
    labels: Offsets
    truth: Mask
    weights: Floats


class MultilabelFitter(Fitter):
    """A logistic regression for each label, in which the labels share most of their weights."""

    def plan(self, recipe: Recipe) -> Callable[[Planning], Plan]:
        return recipe.multilabel_plan

    def defaults(self, recipe: Recipe, model: Model, sample: Sample) -> list[Family]:
        return [candidate.untuned for candidate in recipe.multilabel_offer(model, sample.unit)]

    def fit(self, model: Model, sample: Sample) -> Fitted:
        candidates = [c for recipe in RECIPES for c in recipe.multilabel_offer(model, sample.unit)]
        model = model.replace(tuning=Tuning(estimators=tuple(c.untuned for c in candidates)))
        sample = _affordable(sample, model, sum(len(c.default) for c in candidates) + 2)
        tuning, pairs, odds = _fit_pairs(model, candidates, sample)
        tuning = tuning.replace(abstains=all(recipe.may_abstain(model) for recipe in RECIPES))

        cuts = np.array([tuning.cut(text) for text in model.labels.texts])
        chosen, weights = expit(odds) >= cuts[pairs.labels], sample.scaled_weights
        by_pair = pairs.truth, chosen, pairs.truth & chosen
        marks = np.array([sums_by(pairs.rows, pairs.weights * x, len(sample)) for x in by_pair])
        loss = pairs.weights @ np.logaddexp(0, np.where(pairs.truth, -odds, odds))
        scores = _scores(sample, marks / weights, loss)
        return Fitted(tuning, sample, marks / weights, lambda tuned: tuned.replace(scores=scores))

    def summarise(
        self, model: Model, posterior: Posterior, sample: Sample, groups: Offsets | None = None
    ) -> LeaveOneOutScores:
        data = sample.label_sets
        has = data.has(model.labels.find(data.values), len(model.labels))
        losses = -np.log(np.abs(posterior.probabilities - ~has).clip(1e-15)).sum(axis=1)
        marks = model.target.marks(model, data, posterior)
        return _scores(sample, marks, sample.scaled_weights @ losses)


def _scores(sample: Sample, marks: Floats, loss: Floats) -> LeaveOneOutScores:
    """The micro F1 and the log loss. Subset accuracy cannot be estimated from sampled pairs."""
    if len(sample) < _MIN_ROWS_TO_MEASURE or not marks[0].any():
        return UNMEASURED
    rows, micro_f1 = float(sample.scaled_weights.sum()), sample.micro_f1(marks)
    return UNMEASURED.replace(rows=rows, log_loss=float(loss / rows), micro_f1=micro_f1)


def _fit_pairs(
    model: Model, candidates: list[PairCandidate], sample: Sample
) -> tuple[Tuning, _Pairs, Floats]:
    """The tuning, the pairs that it was fitted to, and their held-out log odds."""
    pairs, columns, is_alone = _evidence(model, candidates, sample)
    texts, base = model.labels.texts, model.log_prior[pairs.labels]
    # The last two columns are an intercept, and a slope on the label's log prior odds.
    has_rows = model.tally.weights[:-1] > 0
    centred = (model.log_prior[:-1] - model.log_prior[:-1][has_rows].mean()) * has_rows
    columns[:, -1] *= centred[pairs.labels]
    # Leaving out a label's only row leaves it no counts, so that pair gets no weight in the fit.
    truth, weights = pairs.truth.astype(float), pairs.weights * ~is_alone

    default = np.concatenate([[], *(candidate.default for candidate in candidates), [0, 0]])
    ridge = np.concatenate([[], *(np.full(len(c.default), c.ridge) for c in candidates), [0.5, 10]])
    ridge *= 1 + _FEW_ROWS / len(sample)
    lowest = np.append(-default[:-2], [LOWEST_OFFSET] * 2)
    some, odds = slice(_MAX_SHARED_PAIRS), base + columns @ default.astype(np.float32)
    cases = columns[some], odds[some], truth[some], weights[some]
    change, shift = _fit_logistic(*cases, ridge, lowest)
    shared = (default + change).astype(np.float32)
    odds = base + columns @ shared

    ends = np.cumsum([0, *(len(candidate.default) for candidate in candidates)])
    blocks = [
        slice(start + block * candidate.block_size, start + (block + 1) * candidate.block_size)
        for candidate, start in zip(candidates, ends, strict=False)
        for block in range(candidate.blocks)
    ]
    parts = np.column_stack([columns[:, -2], *(columns[:, b] @ shared[b] for b in blocks)])
    own = _fit_labels(parts.astype(float), odds, pairs, weights)
    odds[some] += shift
    odds[is_alone & pairs.truth] = LOWEST_OFFSET
    calibration = _calibration(odds, truth, weights * columns[:, -2])
    odds = np.where(columns[:, -2], np.interp(odds, *np.transpose(calibration)), odds)

    offsets = dict(zip(texts, (shared[-1] * centred).tolist(), strict=True))
    offsets[EVERY_ROW] = -float(shared[-2])
    for label, numbers in own.items():
        offsets[texts[label]] += float(numbers[0])
    firsts = np.cumsum([1, *(candidate.blocks for candidate in candidates)])
    estimators = tuple(
        candidate.build(
            shared[ends[at] : ends[at + 1]].astype(float).clip(0),
            {texts[n]: (1 + each[firsts[at] : firsts[at + 1]]).round(3) for n, each in own.items()},
        )
        for at, candidate in enumerate(candidates)
    )
    cuts = _cuts(odds, pairs, texts)
    tuning = Tuning(estimators=estimators, offsets=offsets, calibration=calibration, cuts=cuts)
    return tuning, pairs, odds


def _evidence(
    model: Model, candidates: list[PairCandidate], sample: Sample
) -> tuple[_Pairs, Reals, Mask]:
    """The pairs, their design matrix, and which pairs' labels have no row but the one left out."""
    found, columns, alone, start = [], [], [], 0
    step = min(max(_CELLS_AT_ONCE // len(model.classes), 1), _MAX_ROWS_AT_ONCE)
    random = np.random.default_rng(0)
    while start < len(sample):
        # Copies have one hash, and `first` keeps them in one chunk.
        chunk = sample.take(np.arange(start, len(sample.first(start + step))))
        left_out, pairs = chunk.left_out_of(model.classes), _pairs(model, chunk, random)
        read = [each.read(left_out, pairs.rows, pairs.labels) for each in candidates]
        known = np.any([np.zeros(len(chunk)), *(had for _, had in read)], axis=0)
        ones = known[pairs.rows, None].repeat(2, axis=1)
        columns.append(np.hstack([*(each for each, _ in read), ones], dtype=np.float32))
        counted = model.tally.weights[pairs.labels]
        alone.append(left_out.own[pairs.rows, pairs.labels] >= counted * (1 - 1e-9))
        rows = pairs.rows + start
        found.append(pairs._replace(rows=rows, weights=pairs.weights * sample.scaled_weights[rows]))
        start += len(chunk)
    pairs = _Pairs(*map(np.concatenate, zip(*found, strict=True)))
    return pairs, np.concatenate(columns), np.concatenate(alone)


def _affordable(sample: Sample, model: Model, unknowns: int) -> Sample:
    """As much of the sample as can be fitted in a few seconds."""
    first, labels = sample.first(_TRIAL_ROWS), len(model.labels)
    pairs = _chances(labels).sum() + len(first.label_sets.sets.indices) / len(first)
    vocabularies = (lexicon.vocabulary for lexicon in model.lexicons())
    terms = sum(len(each.read(first.rows).indices) for each in vocabularies) / len(first)
    loads = labels / _MAX_SCORES, pairs * terms / _MAX_LOOKUPS, pairs * unknowns / _MAX_EVIDENCE
    return sample.first(max(int(1 / max(loads)), _TRIAL_ROWS))


def _chances(labels: int) -> Floats:
    """By rank, the chance that a label which a row lacks is paired with it."""
    return np.asarray(np.minimum(_SURE_RANKS / np.arange(1, labels + 1), 1) ** _DECAY)


def _pairs(model: Model, sample: Sample, random: np.random.Generator) -> _Pairs:
    """Each row with its own labels, and with a sample of the others that favours the likeliest."""
    scores = np.tile(model.log_prior.astype(np.float32), (len(sample), 1))
    for evidence in model.evidence:
        scores += evidence.score(sample.rows)[0]
    has = sample.label_sets.has(model.labels.find(sample.label_sets.values), len(model.labels))
    chances = _chances(has.shape[1])
    ranked = np.argsort(np.where(has, np.float32(np.inf), -scores[:, :-1]), axis=1)
    rows, ranks = np.nonzero(random.random(has.shape, np.float32) < chances)
    labels = ranked[rows, ranks]
    lacks, own = ~has[rows, labels], np.nonzero(has)
    rows, labels = np.append(rows[lacks], own[0]), np.append(labels[lacks], own[1])
    weights = np.append(1 / chances[ranks[lacks]], np.ones(len(own[0])))
    order = np.argsort(rows, kind="stable")
    return _Pairs(rows[order], labels[order], has[rows, labels][order], weights[order])


def _by_label(pairs: _Pairs, least: int) -> dict[int, Offsets]:
    """The pairs of each label that at least `least` rows have."""
    order, ends = np.argsort(pairs.labels, kind="stable"), np.bincount(pairs.labels).cumsum()
    by_label = enumerate(np.split(order, ends[:-1]))
    return {label: at for label, at in by_label if np.count_nonzero(pairs.truth[at]) >= least}


def _fit_labels(parts: Floats, odds: Floats, pairs: _Pairs, weights: Floats) -> dict[int, Floats]:
    """Each common label's offset and (factors - 1). It updates `odds` to their held-out values."""
    ridge, lowest = np.full(parts.shape[1], _FACTOR_RIDGE), np.full(parts.shape[1], -1.0)
    ridge[0], lowest[0] = _OFFSET_RIDGE, LOWEST_OFFSET
    found = {}
    for label, at in _by_label(pairs, _ROWS_FOR_FACTORS).items():
        truth = pairs.truth[at].astype(float)
        found[label], shift = _fit_logistic(parts[at], odds[at], truth, weights[at], ridge, lowest)
        odds[at] += parts[at] @ found[label] + shift
    return found


def _calibration(odds: Floats, truth: Floats, weights: Floats) -> tuple[tuple[float, float], ...]:
    """The knots of a monotone curve from raw to calibrated log odds, fitted to held-out pairs."""

    def basis(x: Floats) -> Floats:
        steps = x[:, None].clip(_KNOTS[:-1], _KNOTS[1:]) - np.clip(0, _KNOTS[:-1], _KNOTS[1:])
        return np.column_stack([steps, np.ones(len(x))])

    ridge, lowest = np.full(len(_KNOTS), _CURVE_RIDGE), np.full(len(_KNOTS), _LEAST_SLOPE - 1)
    lowest[-1] = LOWEST_OFFSET
    change = _fit_logistic(basis(odds), odds, truth, weights, ridge, lowest)[0]
    return tuple(zip(_KNOTS.tolist(), (_KNOTS + basis(_KNOTS) @ change).tolist(), strict=True))


def _cuts(odds: Floats, pairs: _Pairs, texts: tuple[str, ...]) -> dict[str, float]:
    """The cut with the best micro F1, under EVERY_ROW; and that of each label with many rows."""

    def sums(at: Offsets | slice) -> tuple[Floats, Floats, float]:
        """The predicted and the true positives at each cut, and the actual positives, by weight."""
        weights, right = pairs.weights[at], pairs.weights[at] * pairs.truth[at]
        places, codes = np.unique(odds[at].clip(-9, 9).round(1), return_inverse=True)
        # A soft step keeps a few rows beside the cut from deciding it.
        chosen = expit((places - np.log(_CUTS / (1 - _CUTS))[:, None]) / _CUT_SOFTNESS)
        return chosen @ sums_by(codes, weights), chosen @ sums_by(codes, right), float(right.sum())

    chosen, right, wanted = sums(slice(None))
    f1 = 2 * right / (chosen + wanted)
    shared = 0.5 + (_CUTS[f1.argmax()] - 0.5) * wanted / (wanted + _SHARED_CUT_ROWS)
    cuts = {EVERY_ROW: round(float(shared), 3)}
    for label, at in _by_label(pairs, _ROWS_FOR_CUT).items():
        chosen, right, wanted = sums(at)
        # Choosing a pair raises the micro F1 if its chance of being right exceeds half that F1.
        best = _CUTS[(right - f1.max() / 2 * chosen).argmax()]
        cut = shared + (best - shared) * wanted / (wanted + _OWN_CUT_ROWS)
        cuts[texts[label]] = round(float(cut), 3)
    return cuts


def _fit_logistic(
    columns: Reals, base: Floats, truth: Floats, weights: Floats, ridge: Floats, lowest: Floats
) -> tuple[Floats, Floats]:
    """The b ≥ lowest that best predicts `truth` by the log odds base + columns @ b.

    Also how far each case's log odds would move if it were left out of the fit.
    """
    hessian = np.diag(ridge)

    def loss(point: Floats) -> tuple[float, Floats]:
        odds = base + columns @ point.astype(columns.dtype)
        return float(weights @ (np.logaddexp(0, odds) - truth * odds) + ridge @ point**2 / 2), odds

    def derivatives(point: Floats, odds: Floats) -> tuple[Floats, Floats]:
        nonlocal hessian
        p = expit(odds)
        scaled = columns * np.sqrt(weights * p * (1 - p)).astype(columns.dtype)[:, None]
        hessian = (scaled.T @ scaled).astype(float)
        # The jitter keeps it positive definite, despite rounding, when columns are collinear.
        hessian += np.diag(ridge + 1e-4 * hessian.diagonal())
        return (weights * (p - truth)).astype(columns.dtype) @ columns + ridge * point, hessian

    start = np.zeros(len(ridge))
    point, odds = minimise(loss, derivatives, start, lowest, _MIN_GAIN_PER_CASE * len(truth))
    free = point > lowest + 1e-9
    inverse = np.zeros(hessian.shape, columns.dtype)
    inverse[np.ix_(free, free)] = np.linalg.inv(hessian[np.ix_(free, free)])
    leverage, p = np.einsum("ck,ck->c", columns @ inverse, columns), expit(odds)
    return point, leverage * (p - truth) / (1 - leverage * p * (1 - p)).clip(0.1)

"""Tuning a model of several labels: shared weights, a few for each label, a curve and the cuts.

docs/guides/several-labels.md has the method.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from naively.arrays import Floats, Mask, Offsets, sums_by
from naively.evidence.lift import Reals
from naively.model import LeaveOneOutScores, Model, Tuning
from naively.schema.label_sets import EVERY_ROW
from naively.tuning import label_sources
from naively.tuning.label_pairs import Pairs, affordable, held_out_pairs
from naively.tuning.label_sources import LabelSource
from naively.tuning.logistic import fit_logistic
from naively.tuning.sample import Sample
from naively.tuning.tuner import one_blas_thread

_MAX_SHARED_PAIRS = 50_000
# The ridge on the shared weights doubles at this many rows, as leave-one-out grows unreliable.
_FEW_ROWS = 100
_OFFSET_RIDGE, _FACTOR_RIDGE = 1.0, 10.0
_LOWEST_OFFSET = -100.0
# A label needs this many rows for its own offset and factors, and for its own cut.
_ROWS_FOR_FACTORS, _ROWS_FOR_CUT = 5, 50
# A cut moves half way from the shared one, or from 0.5, when it rests on this many labelled rows.
_OWN_CUT_ROWS, _SHARED_CUT_ROWS = 500, 30
_CUTS, _CUT_SOFTNESS = np.arange(5, 96) / 100, 0.2
# The calibration curve is linear between these log odds, and never quite flat.
_KNOTS = np.array([-1e4, -6, -4, -2.5, -1, 0.5, 2, 4, 1e4])
_CURVE_RIDGE, _LEAST_SLOPE = 10.0, 0.02
_MIN_ROWS_TO_MEASURE = 10


@one_blas_thread()
def tune(model: Model, sample: Sample, threads: int) -> Model:
    """The same counts under the tuning that best predicts a sample of the rows behind them."""
    schema, options, tally, texts = model.schema, model.options, model.tally, model.labels.texts
    families = label_sources.defaults(schema, options, tally, sample.unit)
    model = Model(schema, options, tally, Tuning(estimators=tuple(families)))
    sources = label_sources.sources(model, families)
    default = np.concatenate([[], *(source.default for source in sources), [0, 0]])
    sample = affordable(sample, model, len(default), threads)
    pairs, columns, is_alone = _evidence(model, sources, sample, threads)
    base = model.log_prior[pairs.labels]
    # The last two columns are an intercept, and a slope on the label's log prior odds.
    centred = model.log_prior[:-1] - model.log_prior[:-1].mean()
    columns[:, -1] *= centred[pairs.labels]
    # A label's only row leaves nothing to know the label by, so its pair is not fitted.
    truth, weights = pairs.truth.astype(float), pairs.weights * ~is_alone

    ridge = np.concatenate([[], *(np.full(len(s.default), s.ridge) for s in sources), [0.5, 10]])
    ridge *= 1 + _FEW_ROWS / len(sample)
    lowest = np.append(-default[:-2], [_LOWEST_OFFSET] * 2)
    some, odds = slice(_MAX_SHARED_PAIRS), base + columns @ default.astype(np.float32)
    change, shift = fit_logistic(
        columns[some], odds[some], truth[some], weights[some], ridge, lowest
    )
    shared = (default + change).astype(np.float32)
    odds = base + columns @ shared

    ends = np.cumsum([0, *(len(source.default) for source in sources)])
    blocks = [
        slice(start + block * source.block_size, start + (block + 1) * source.block_size)
        for source, start in zip(sources, ends, strict=False)
        for block in range(source.blocks)
    ]
    parts = np.column_stack([columns[:, -2], *(columns[:, b] @ shared[b] for b in blocks)])
    own = _fit_labels(parts.astype(float), odds, pairs, weights)
    odds[some] += shift
    odds[is_alone & pairs.truth] = _LOWEST_OFFSET
    calibration = _calibration(odds, truth, weights * columns[:, -2])
    odds = np.where(columns[:, -2], np.interp(odds, *np.transpose(calibration)), odds)

    offsets = dict(zip(texts, (shared[-1] * centred).tolist(), strict=True))
    for label, numbers in own.items():
        offsets[texts[label]] += float(numbers[0])
    firsts = np.cumsum([1, *(source.blocks for source in sources)])
    estimators = tuple(
        source.build(
            shared[ends[at] : ends[at + 1]].astype(float).clip(0),
            {texts[n]: (1 + each[firsts[at] : firsts[at + 1]]).round(3) for n, each in own.items()},
        )
        for at, source in enumerate(sources)
    )
    cuts = _cuts(odds, pairs, texts)
    offsets[EVERY_ROW] = -float(shared[-2])
    tuning = Tuning(
        estimators=estimators, offsets=offsets, calibration=calibration, cuts=cuts, fitted=True
    )
    by_label = np.array([cuts.get(text, cuts[EVERY_ROW]) for text in texts])
    scores = _scores(odds, pairs, by_label, sample.scaled_weights)
    return Model(schema, options, tally, tuning, scores)


def _evidence(
    model: Model, sources: list[LabelSource], sample: Sample, threads: int
) -> tuple[Pairs, Reals, Mask]:
    """The pairs, their columns, and which pairs' labels have no row but the one left out."""
    found, columns, alone, start = [], [], [], 0
    for left_out, pairs in held_out_pairs(sample, model, threads):
        read = [source.read(left_out, pairs, threads) for source in sources]
        known = np.any([np.zeros(left_out.rows.size), *(had for _, had in read)], axis=0)
        ones = known[pairs.rows, None].repeat(2, axis=1)
        columns.append(np.hstack([*(each for each, _ in read), ones], dtype=np.float32))
        counted = model.tally.weights[pairs.labels]
        alone.append(left_out.own[pairs.rows, pairs.labels] >= counted * (1 - 1e-9))
        found.append((pairs.rows + start, pairs.labels, pairs.truth, pairs.weights))
        start += left_out.rows.size
    pairs = Pairs(*map(np.concatenate, zip(*found, strict=True)))
    return pairs, np.concatenate(columns), np.concatenate(alone)


def _by_label(pairs: Pairs, least: int) -> dict[int, Offsets]:
    """The pairs of each label that at least `least` rows have."""
    order, ends = np.argsort(pairs.labels, kind="stable"), np.bincount(pairs.labels).cumsum()
    common = np.flatnonzero(np.bincount(pairs.labels, pairs.truth) >= least).tolist()
    return {label: order[ends[label - 1] if label else 0 : ends[label]] for label in common}


def _fit_labels(parts: Floats, odds: Floats, pairs: Pairs, weights: Floats) -> dict[int, Floats]:
    """Each common label's offset and factors less 1. It moves `odds` to their held-out values."""
    ridge, lowest = np.full(parts.shape[1], _FACTOR_RIDGE), np.full(parts.shape[1], -1.0)
    ridge[0], lowest[0] = _OFFSET_RIDGE, _LOWEST_OFFSET
    found = {}
    for label, at in _by_label(pairs, _ROWS_FOR_FACTORS).items():
        truth = pairs.truth[at].astype(float)
        found[label], shift = fit_logistic(parts[at], odds[at], truth, weights[at], ridge, lowest)
        odds[at] += parts[at] @ found[label] + shift
    return found


def _calibration(odds: Floats, truth: Floats, weights: Floats) -> tuple[tuple[float, float], ...]:
    """The knots of a rising curve from summed log odds to those that held-out pairs bear out."""

    def basis(x: Floats) -> Floats:
        low, high = _KNOTS[:-1], _KNOTS[1:]
        return np.column_stack(
            [x[:, None].clip(low, high) - np.clip(0, low, high), np.ones(len(x))]
        )

    ridge, lowest = np.full(len(_KNOTS), _CURVE_RIDGE), np.full(len(_KNOTS), _LEAST_SLOPE - 1)
    lowest[-1] = _LOWEST_OFFSET
    change = fit_logistic(basis(odds), odds, truth, weights, ridge, lowest)[0]
    return tuple(zip(_KNOTS.tolist(), (_KNOTS + basis(_KNOTS) @ change).tolist(), strict=True))


def _cuts(odds: Floats, pairs: Pairs, texts: tuple[str, ...]) -> dict[str, float]:
    """The cut with the best micro F1, under EVERY_ROW; and that of each label with many rows."""

    def sums(at: Offsets | slice) -> tuple[Floats, Floats, float]:
        """At each cut, the weight chosen and the weight chosen rightly; and the weight to find."""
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


def _scores(odds: Floats, pairs: Pairs, cuts: Floats, rows: Floats) -> LeaveOneOutScores:
    """The micro F1 and the log loss. The sampled pairs could not tell any accuracy without bias."""
    right, total = pairs.weights * pairs.truth, float(rows.sum())
    if len(rows) < _MIN_ROWS_TO_MEASURE or not right.any():
        return LeaveOneOutScores(rows=0, accuracy=0, baseline=0, log_loss=0, curve=())
    chosen = expit(odds) >= cuts[pairs.labels]
    return LeaveOneOutScores(
        rows=total,
        accuracy=0,
        baseline=0,
        log_loss=float(pairs.weights @ np.logaddexp(0, np.where(pairs.truth, -odds, odds)) / total),
        curve=(),
        micro_f1=min(float(2 * right @ chosen / (pairs.weights @ chosen + right.sum())), 1),
    )

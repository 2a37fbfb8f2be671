"""The threshold at which a model reaches a target precision, from its leave-one-out scores."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from naively.errors import Either, Message, NaivelyError, Option
from naively.intervals import lower_bound
from naively.model import LeaveOneOutScores, Model

# The confidence level at which the true precision must reach the target. It is high because
# the best of many thresholds is taken.
_CONFIDENCE = 0.99
# Users judge the target on a batch of new rows, which adds its own sampling error. To allow for
# that, up to this much coverage is traded for the far higher, "safe" confidence level.
_SPARE_COVERAGE, _SAFE_CONFIDENCE = 0.03, 1 - 1e-6
# Thresholds with less coverage than this are many and noisy, so one often passes by chance.
# They must pass at the safe level.
_LOW_COVERAGE = 0.1
# No row is answered at a probability below this share of the target precision.
_LEAST_PROBABILITY = 0.5

RUN_TUNE = Message(
    "Run {} on rows that it has learned.", Either("model.tune", "'naively tune MODEL DATA'")
)


@dataclass(frozen=True, slots=True)
class Promise:
    """Answers whose log odds reach `margin` are right at least `precision` of the time.

    By leave-one-out, `coverage` is the share of training rows that reach the margin, and `measured`
    is the precision on those.
    """

    precision: float
    margin: float
    coverage: float
    measured: float

    def __str__(self) -> str:
        return (
            f"For a precision of {self.precision * 100:g}%, rows are answered from a probability "
            f"of {written_probability(self.margin)}. That covered {self.coverage:.1%} of "
            f"held-out rows, and {self.measured:.1%} of those were right."
        )


def precision_threshold(model: Model, precision: float) -> Promise:
    """A threshold at which the held-out rows support `precision`. Raises if none does."""
    held_out = held_out_scores(model, "precision")
    margins, reached, right = np.array(held_out.curve).reshape(-1, 3).T
    precisions = (right / np.maximum(reached, 1e-300)).clip(0, 1)
    effective_rows = reached * held_out.independence
    safe = lower_bound(precisions, effective_rows, _SAFE_CONFIDENCE)
    usual = lower_bound(precisions, effective_rows, _CONFIDENCE)
    bounds = np.where(reached < _LOW_COVERAGE * held_out.rows, safe, usual)
    # The sure rows could carry the average for mere guesses, which are not worth answering.
    bounds = np.minimum(bounds, np.exp(-np.logaddexp(0, -margins)) / _LEAST_PROBABILITY)
    supported = np.flatnonzero(bounds >= precision)
    if not len(supported):
        best = math.floor(bounds.max(initial=0) * 1000) / 1000
        lower = f"Ask for {best:g} or less, or train" if best else "Train"
        raise NaivelyError(
            f"The data cannot support a precision of {precision:g}: the {held_out.rows:,.0f} "
            "held-out rows do not show it at any threshold.",
            f"{lower} on more rows.",
        )
    fewest = reached[supported[-1]] - _SPARE_COVERAGE * held_out.rows
    near = supported[reached[supported] >= fewest][::-1]
    # The lowest threshold that passes at the safe level or, if none does, the closest to passing.
    last = near[safe[near].clip(0, precision).argmax()]
    coverage = min(float(reached[last]) / held_out.rows, 1) if held_out.rows else 0
    return Promise(precision, float(margins[last]), coverage, float(precisions[last]))


def written_probability(margin: float) -> str:
    """The probability that has these log odds, with enough digits to tell it from 0 and 1."""
    if margin < 0:
        return f"{math.exp(margin - float(np.logaddexp(0, margin))):.3g}"
    log_error = -float(np.logaddexp(0, margin)) / math.log(10)
    if log_error > -5:
        return f"{1 - 10**log_error:.{2 + math.ceil(-log_error)}f}"
    return f"1 - {10**log_error:.1e}" if log_error > -300 else "1"


def held_out_scores(model: Model, option: str) -> LeaveOneOutScores:
    """The scores that a promise rests on. Raises, naming the `option`, if there are none."""
    if model.held_out is not None and not model.held_out.rows:
        cause = "{} needs leave-one-out scores, but the rows are too few to measure them."
        raise NaivelyError(Message(cause, Option(option)), "Train on more rows of each class.")
    if model.held_out is not None:
        return model.held_out
    if model.compact:
        raise NaivelyError(
            Message("{} needs leave-one-out scores, and a compact model has none.", Option(option)),
            Message("Use the full model, or set {min_probability}."),
        )
    if model.tuning.learned or model.tuning.forgotten:
        why = "rows were learned, forgotten or merged since they were measured"
    else:
        why = "this model has none, as it learned incrementally, or in one pass over a large input"
    raise NaivelyError(
        Message("{} needs leave-one-out scores, but {}.", Option(option), why),
        RUN_TUNE,
    )

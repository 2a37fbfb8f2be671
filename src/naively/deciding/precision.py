"""The threshold at which a model's answers reach a precision, from its held-out scores."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from naively.errors import NaivelyError
from naively.intervals import lower_bound
from naively.model import LeaveOneOutScores, Model

# The confidence with which the true precision must reach the promise.
_CONFIDENCE = 0.975
# But a promise is judged on a batch of new rows, which has chance of its own. To allow for that, up
# to this share of rows is given up on the way to a far higher confidence.
_SPARE_COVERAGE, _SAFE_CONFIDENCE = 0.03, 1 - 1e-6
# Narrow cuts are many and noisy, so one is often lucky. Under this share of rows, it must be safe.
_NARROW = 0.1

_TUNE = "Run `naively tune MODEL DATA` (model.tune in Python) on rows that it has learned."


@dataclass(frozen=True, slots=True)
class Promise:
    """Answers whose log odds reach `margin` are right at least `precision` of the time."""

    precision: float
    margin: float
    # On the held-out rows: the share that reach the margin, and the share of those that are right.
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
    held_out = _held_out(model)
    margins, reached, right = np.array(held_out.curve).reshape(-1, 3).T
    shares = (right / np.maximum(reached, 1e-300)).clip(0, 1)
    draws = reached * held_out.independence
    safe = lower_bound(shares, draws, _SAFE_CONFIDENCE)
    narrow = reached < _NARROW * held_out.rows
    bounds = np.where(narrow, safe, lower_bound(shares, draws, _CONFIDENCE))
    supported = np.flatnonzero(bounds >= precision)
    if not len(supported):
        best = math.floor(bounds.max(initial=0) * 1000) / 1000
        lower = f"Ask for {best:g} or less, or train" if best else "Train"
        raise NaivelyError(
            f"The data cannot support a precision of {precision:g}: the {held_out.rows:,.0f} "
            f"held-out rows do not show it at any threshold. {lower} on more rows."
        )
    narrowest = reached[supported[-1]] - _SPARE_COVERAGE * held_out.rows
    near = supported[reached[supported] >= narrowest][::-1]
    # The widest cut that is safe or, if none is, the one that comes closest.
    last = near[safe[near].clip(0, precision).argmax()]
    coverage = min(float(reached[last]) / held_out.rows, 1) if held_out.rows else 0
    return Promise(precision, float(margins[last]), coverage, float(shares[last]))


def written_probability(margin: float) -> str:
    """The probability that has these log odds, told apart from 1 however near it is."""
    log_doubt = -float(np.logaddexp(0, margin)) / math.log(10)
    if log_doubt > -5:
        return f"{1 - 10**log_doubt:.{2 + math.ceil(-log_doubt)}f}"
    return f"1 - {10**log_doubt:.1e}" if log_doubt > -300 else "1"


def _held_out(model: Model) -> LeaveOneOutScores:
    if model.held_out is not None:
        return model.held_out
    if model.compact:
        raise NaivelyError(
            "precision needs held-out scores, and this compact model has none. "
            "Use the full model, or set min_probability (--min-probability)."
        )
    if model.tuning.learned or model.tuning.forgotten:
        why = "rows were learned, forgotten or merged since they were measured"
    else:
        why = (
            "this model has none, because it was built by partial_fit, or is plain and was "
            "trained in one pass over a large input"
        )
    raise NaivelyError(f"precision needs held-out scores, but {why}. {_TUNE}")

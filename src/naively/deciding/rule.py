"""The decision rule: the class of least cost, a flagged class, or no answer when unsure."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import cast

import numpy as np

from naively.arrays import Floats, Mask, Offsets
from naively.curves import ROUNDING, log_odds, rare_class
from naively.deciding.costs import Costs, cost_matrix
from naively.deciding.flagging import ClassPromise, Target, class_threshold
from naively.deciding.precision import Promise, precision_threshold
from naively.display.formatting import short
from naively.errors import Message, NaivelyError, Option, warn
from naively.explaining.reasons import runners_up
from naively.model import Model
from naively.scorer import Posterior

MAX_REASONS = 100
# Values that are equal as fractions can have this relative error as floats.
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Rule:
    """Which class to answer, and whether to. With nothing set, always the most probable one."""

    min_probability: float | None = None
    promise: Promise | None = None
    costs: Floats | None = None  # (actual, predicted)

    def choose(self, posterior: Posterior) -> tuple[Offsets, Floats | None]:
        """Each row's class and, with costs, its expected cost. The most probable wins a tie."""
        if self.costs is None:
            return posterior.winners, None
        expected = posterior.probabilities @ self.costs
        least = expected.min(axis=1)
        usual = expected[np.arange(len(expected)), posterior.winners]
        tied = usual - least <= _ROUNDING * np.abs(least)
        return np.where(tied, posterior.winners, expected.argmin(axis=1)), least

    def answers(self, posterior: Posterior, probability: Floats) -> Mask:
        """Which rows are answered, given the probability of each row's chosen class."""
        if self.promise is not None:
            reaches = posterior.margins() >= self.promise.margin
        elif self.min_probability is not None:
            reaches = probability >= self.min_probability * (1 - _ROUNDING)
        else:
            return np.ones(len(probability), bool)
        return reaches & posterior.known & ~posterior.impossible


@dataclass(frozen=True, slots=True)
class FlaggingRule:
    """Answers the class numbered `positive` from a threshold on, and below it the best other."""

    positive: int
    min_probability: float = 0
    promise: ClassPromise | None = None

    def choose(self, posterior: Posterior) -> tuple[Offsets, None]:
        if self.promise:
            flagged = log_odds(posterior.log)[:, self.positive] >= self.promise.margin - ROUNDING
        else:
            probability = np.exp(posterior.log[:, self.positive])
            flagged = probability >= self.min_probability * (1 - _ROUNDING)
        (others,) = runners_up(posterior.log, np.full(len(flagged), self.positive))
        others = np.where(posterior.winners == self.positive, others, posterior.winners)
        return np.where(flagged, self.positive, others), None

    def answers(self, posterior: Posterior, probability: Floats) -> Mask:
        return np.ones(len(probability), bool)


def checked_rule(
    model: Model, positive: int | None, costs: Costs | None, **thresholds: object
) -> Rule | FlaggingRule:
    """The rule for a user's options. `thresholds` are min_probability, precision and recall."""
    given = [
        (name, checked_share(name, level))
        for name, level in thresholds.items()
        if level is not None
    ]
    matrix = None if costs is None else cost_matrix(costs, model.classes)
    if not given:
        return Rule(costs=matrix)
    (name, level), *others = given
    for other, _ in others:
        cause = Message("{} and {} both set the threshold.", Option(other), Option(name))
        raise NaivelyError(cause, "Give one.")
    if name == "min_probability" and positive is None:
        return Rule(level, costs=matrix)
    if costs is not None:
        raise NaivelyError(
            Message("{} is for one class, and {costs} chooses another.", Option(name)),
            Message("Give one of them, or use {min_probability} with {costs} and no {positive}."),
        )
    if positive is None:
        return _overall_rule(model, name, level)
    if name == "min_probability":
        return FlaggingRule(positive, level)
    promise = class_threshold(model, positive, cast("Target", name), level)
    return FlaggingRule(positive, promise=promise)


def _overall_rule(model: Model, name: str, level: float) -> Rule:
    """The rule for a promise that names no class."""
    rows = model.tally.weights
    if name == "recall":
        fix = Message("Name it, as in {positive}.", positive=model.classes[int(rows.argmin())])
        raise NaivelyError(Message("{recall} is the share of one class that is found."), fix)
    promise = precision_threshold(model, level)
    if (rare := rare_class(rows)) is not None and 0 < level <= 1 - rows[rare] / rows.sum():
        label = model.classes[rare]
        cause = "{precision} is over all answers, and can be met without ever answering {}."
        fix = Message("For a promise about that rare class, add {positive}.", positive=label)
        warn(Message(cause, short(label)), fix)
    return Rule(promise=promise)


def checked_share(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        cause = Message("{} is {}.", Option(name), repr(value))
        raise NaivelyError(cause, "Give a number from 0 to 1, such as 0.95.")
    return float(value)

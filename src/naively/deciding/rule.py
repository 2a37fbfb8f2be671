"""The decision rule: the class of least expected cost, or no answer below a threshold."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np

from naively.arrays import Floats, Mask, Offsets
from naively.deciding.costs import Costs, cost_matrix
from naively.deciding.precision import Promise, precision_threshold
from naively.errors import Message, NaivelyError, Option
from naively.model import Model, Posterior

MAX_REASONS = 100
# Values that are equal as fractions can have this relative error as floats.
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Rule:
    """Which class to answer, and whether to. With nothing set, always the most probable one."""

    min_probability: float | None = None
    promise: Promise | None = None
    costs: Floats | None = None  # (actual, predicted)

    @classmethod
    def checked(
        cls, model: Model, min_probability: object, precision: object, costs: Costs | None
    ) -> Rule:
        """The rule for a user's options, which are validated here."""
        if precision is None:
            least = None if min_probability is None else _share("min_probability", min_probability)
            return cls(least, None, None if costs is None else cost_matrix(costs, model.classes))
        if min_probability is not None:
            cause = Message("{precision} and {min_probability} both set the threshold.")
            raise NaivelyError(cause, "Give one.")
        if costs is not None:
            raise NaivelyError(
                Message("{precision} is for the most probable class, and {costs} chooses another."),
                Message("Give one of them, or use {min_probability} with {costs}."),
            )
        return cls(promise=precision_threshold(model, _share("precision", precision)))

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


def _share(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        cause = Message("{} is {}.", Option(name), repr(value))
        raise NaivelyError(cause, "Give a number from 0 to 1, such as 0.95.")
    return float(value)

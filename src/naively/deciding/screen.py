"""Withholding the rows that are unlike the training rows."""

from __future__ import annotations

from dataclasses import dataclass

from naively.arrays import Floats, Mask
from naively.deciding.rule import FlaggingRule, Rule, checked_share
from naively.errors import Message, NaivelyError
from naively.familiarity.novelty import judge, reference_for
from naively.model import Model
from naively.reference import Reference
from naively.schema import Rows
from naively.scorer import Posterior


@dataclass(frozen=True, slots=True)
class Screen:
    """Stops a row below the familiarity `least` and, under a promise, a plainly unfamiliar one."""

    reference: Reference
    least: float | None
    is_promised: bool

    def passes(
        self, model: Model, rows: Rows, posterior: Posterior, threads: int
    ) -> tuple[Mask, Floats | None]:
        """Which rows pass and, if `least` is set, their familiarity."""
        familiarity, is_strange = judge(model, self.reference, rows, posterior, threads)
        passes = (familiarity >= (self.least or 0)) & ~(is_strange & self.is_promised)
        return passes, None if self.least is None else familiarity


def checked_screen(
    model: Model, rule: Rule | FlaggingRule, min_familiarity: object, recall: object
) -> Screen | None:
    """The screen for a user's options, if they call for one."""
    # The rows of a rare class are often unfamiliar, so a promise about one class withholds none.
    is_promised = isinstance(rule, Rule) and rule.promise is not None
    if min_familiarity is None:
        return Screen(model.reference, None, True) if is_promised and model.reference else None
    least = checked_share("min_familiarity", min_familiarity)
    if least and recall is not None:
        cause = Message("{min_familiarity} would withhold rows that {recall} promises to find.")
        raise NaivelyError(cause, "Give one of them.")
    return Screen(reference_for(model, "familiarity"), least, is_promised)

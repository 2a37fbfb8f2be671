"""The threshold at which one class reaches a target recall or precision, from held-out scores."""

from __future__ import annotations

import bisect
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from naively.arrays import Mask
from naively.curves import Curve
from naively.deciding.precision import RUN_TUNE, held_out_scores, written_probability
from naively.display.formatting import counted, short
from naively.errors import Either, Message, NaivelyError, Option
from naively.intervals import exceeds
from naively.model import Model
from naively.names import listed
from naively.options import Label
from naively.tuning.leave_one_out import MAX_RANKED_CLASSES

Target: TypeAlias = Literal["recall", "precision"]

# Users judge a target on a batch of new rows, whose own sampling error is the larger. And among
# many thresholds, one reaches a precision by chance. This confidence level allows for both.
_CONFIDENCE = 0.9998
# The last rows of a class can lie far down the ranking. So a recall is granted at a lower level,
# and at most this share of all rows is then flagged in addition, to come near the level above.
_RECALL_CONFIDENCE, _SPARE_ROWS = 0.95, 0.04


@dataclass(frozen=True, slots=True)
class ClassPromise:
    """Flagging the rows whose log odds of `positive` reach `margin` gives the `target` its `level`.

    On held-out rows, that flagged the share `flagged`, with this `recall` and `precision`.
    """

    positive: Label
    target: Target
    level: float
    margin: float
    flagged: float
    recall: float
    precision: float

    def __str__(self) -> str:
        name = short(self.positive)
        return (
            f"For a {self.target} of {self.level * 100:g}%, rows are flagged as {name} from a "
            f"probability of {written_probability(self.margin)}. That flagged {self.flagged:.1%} "
            f"of held-out rows, with a recall of {self.recall:.1%} and a precision of "
            f"{self.precision:.1%}."
        )


def class_threshold(model: Model, number: int, target: Target, level: float) -> ClassPromise:
    """A threshold at which the held-out rows support the target. Raises if none does."""
    curve, independence = _held_out(model, number, target)

    def reaches(level: float) -> Mask:
        if target == "recall":
            return exceeds(curve.recalls, curve.positives * independence, level, _RECALL_CONFIDENCE)
        return exceeds(curve.precisions, curve.flagged * independence, level, _CONFIDENCE)

    supported = np.flatnonzero(reaches(level))
    if not len(supported):
        best = (
            bisect.bisect(range(1, 1000), False, key=lambda n: not reaches(n / 1000).any()) / 1000
        )
        name = short(model.classes[number])
        raise NaivelyError(
            f"The data cannot support a {target} of {level:g} for class {name}: "
            f"the {counted(round(curve.rows), 'held-out row')}, {curve.positives:,.0f} of them in "
            "that class, do not show it at any threshold.",
            f"{f'Ask for {best:g} or less, or train' if best else 'Train'} on more rows.",
        )
    if target == "recall":
        most = curve.flagged[supported[0]] + _SPARE_ROWS * curve.rows
        near = supported[curve.flagged[supported] <= most]
        safe = exceeds(curve.recalls[near], curve.positives * independence, level, _CONFIDENCE)
        # The highest threshold that passes at the safe level or, if none does, the lowest of all.
        at = near[np.append(safe[:-1], True).argmax()]
    else:
        # Of those that catch the most, the one that flags the fewest.
        at = supported[curve.caught[supported].argmax()]
    measured = curve.thresholds, curve.flagged / curve.rows, curve.recalls, curve.precisions
    return ClassPromise(model.classes[number], target, level, *(float(x[at]) for x in measured))


def how_to_flag(label: Label) -> Message:
    advice = "To flag such rows, {} with {positive} and {recall}, {precision} or {min_probability}."
    return Message(advice, Either("decide", "predict"), positive=label)


def _held_out(model: Model, number: int, target: Target) -> tuple[Curve, float]:
    """A class's curve, and the effective sample size as a share of its rows."""
    scores = held_out_scores(model, target)
    if scores.neighbours:
        # Unlike a promise over all answers, this one withholds no row from a later period.
        ignored = dict.fromkeys(scores.neighbours.columns, "ignore")
        cause = "{} cannot be promised for later rows, as neighbours in {} share a label."
        fix = Message("Train with {columns}, or set {min_probability}.", columns=ignored)
        raise NaivelyError(Message(cause, Option(target), listed(list(ignored))), fix)
    if ranking := scores.by_class.get(model.classes.texts[number]):
        return Curve.from_points(ranking.curve), ranking.independence
    cause = "{} needs held-out scores for {}, and the model has none: {}."
    name, fix = short(model.classes[number]), Message("Set {min_probability} instead.")
    if scores.by_class:
        why = "no row of that class was among those scored"
    elif not 1 < len(model.classes) <= MAX_RANKED_CLASSES:
        why = f"they are kept for 2 to {MAX_RANKED_CLASSES} classes"
    else:
        why, fix = "it is from an earlier release", RUN_TUNE
    raise NaivelyError(Message(cause, Option(target), name, why), fix)

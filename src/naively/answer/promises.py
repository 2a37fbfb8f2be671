"""The thresholds at which a model can promise a precision or a recall, from its held-out scores."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from naively.answer.display import counted, short
from naively.base.arrays import Floats, Mask
from naively.base.errors import Either, Message, NaivelyError, Option, listed
from naively.base.options import Label
from naively.base.statistics import ROUNDING, Curve, exceeds, lower_bound
from naively.model.held_out import MAX_RANKED_CLASSES, LeaveOneOutScores
from naively.model.held_rows import label_hashes
from naively.model.history import Scored, accuracy_of, margins_of, odds_of
from naively.model.model import Model
from naively.schema import canonical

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
# A refusal names the effective sample size if it is under this share of the rows.
_DEPENDENT = 0.5
# Rows scored without their groups had fewer counts, so new rows may reach this many times their
# log odds. A threshold within that reach must show its precision on them too.
_FAR_ABOVE = 1.6

# Users judge a target on a batch of new rows, whose own sampling error is the larger. And among
# many thresholds, one reaches a precision by chance. This confidence level allows for both.
_CLASS_CONFIDENCE = 0.9998
# The last rows of a class can lie far down the ranking. So a recall is granted at a lower level,
# and at most this share of all rows is then flagged in addition, to come near the level above.
_RECALL_CONFIDENCE, _SPARE_ROWS = 0.95, 0.04

# The confidence level at which the latest rows must break a promise, to outweigh all before them.
_CHANGE_CONFIDENCE = 0.999
_POINTS, _MIN_HALF, _MIN_RECOVERED = 200, 100, 500
# A class's words grow with its rows, so its log odds move up to this many times its prior's.
_PRIOR_GAIN = 2
# Rows were picked by class if a run of one class has less than this chance, even had drift
# given that class half of the other rows.
_UNLIKELY_RUN = 1e-6

Target: TypeAlias = Literal["recall", "precision"]
_Promise = TypeVar("_Promise", "Promise", "ClassPromise")

_RUN_TUNE = Message(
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


def written_probability(margin: float) -> str:
    """The probability that has these log odds, with enough digits to tell it from 0 and 1."""
    if margin < 0:
        return f"{math.exp(margin - float(np.logaddexp(0, margin))):.3g}"
    log_error = -float(np.logaddexp(0, margin)) / math.log(10)
    if log_error > -5:
        return f"{1 - 10**log_error:.{2 + math.ceil(-log_error)}f}"
    return f"1 - {10**log_error:.1e}" if log_error > -300 else "1"


def how_to_flag(label: Label) -> Message:
    advice = "To flag such rows, {} with {positive} and {recall}, {precision} or {min_probability}."
    return Message(advice, Either("decide", "predict"), positive=label)


class _Evidence(NamedTuple):
    """Held-out rows by threshold, their total weight, and the effective sample size's share."""

    curve: Curve
    total: float
    independence: float = 1
    spare_coverage: float = _SPARE_COVERAGE


class _Latest(NamedTuple):
    """Rows that were scored before they were learned, oldest first. A hit is one to be flagged."""

    odds: Floats
    hits: Mask
    weights: Floats

    @classmethod
    def of(cls, rows: Scored, label: Label | None = None) -> _Latest:
        """A hit is a right answer or, given a `label`, a row of that class."""
        if label is None:
            return cls(margins_of(rows), rows["right"], rows["weight"].astype(float))
        (key,) = label_hashes([label])
        return cls(odds_of(rows, key), rows["label"] == key, rows["weight"].astype(float))

    def take(self, rows: Mask | slice) -> _Latest:
        return _Latest(self.odds[rows], self.hits[rows], self.weights[rows])

    def alone(self) -> _Evidence:
        curve = Curve.of(*self.take(self.odds > -np.inf))
        return _Evidence(
            curve.thinned(_POINTS) if len(curve.flagged) else curve, self.weights.sum()
        )

    def added_to(self, stored: _Evidence) -> _Evidence:
        if not len(self.odds):
            return stored
        ours, scale = Curve.of(*self).at(stored.curve.thresholds), stored.independence
        flagged, caught = scale * stored.curve.flagged, scale * stored.curve.caught
        curve = Curve(ours.thresholds, flagged + ours.flagged, caught + ours.caught)
        return _Evidence(curve, scale * stored.total + self.weights.sum())

    def failing_from(self, threshold: float, target: Target, level: float) -> int | None:
        """The row from which on the precision or the recall is most clearly too low."""
        flagged = self.odds >= threshold - ROUNDING
        trials, kept = (
            (self.weights * rows)[::-1].cumsum()[::-1]
            for rows in (self.hits if target == "recall" else flagged, self.hits & flagged)
        )
        fails = exceeds(1 - kept / trials.clip(1e-300), trials, 1 - level, _CHANGE_CONFIDENCE)
        shortfalls = fails * (level * trials - kept) / np.sqrt(trials.clip(1e-300))
        return int(shortfalls.argmax()) if fails.any() else None


def precision_threshold(model: Model, precision: float) -> Promise:
    """A threshold at which the held-out rows support `precision`. Raises if none does."""
    scores = _held_out_scores(model, "precision")
    curve = Curve(*np.reshape(scores.curve, (-1, 3)).T)
    stored = _Evidence(curve, scores.rows, scores.independence)
    choose = partial(_overall_promise, scores, precision)
    return _Aim(model, scores, stored, choose, "precision", precision).promise()


def class_threshold(model: Model, number: int, target: Target, level: float) -> ClassPromise:
    """A threshold at which the held-out rows support a class's target. Raises if none does."""
    scores = _held_out_scores(model, target)
    stored = _class_scores(model, scores, number, target)
    choose = partial(_class_promise, scores, model.classes[number], target, level)
    return _Aim(model, scores, stored, choose, target, level, number).promise()


@dataclass(frozen=True)
class _Aim(Generic[_Promise]):
    """A promise to keep as a model learns, over all answers or for the class of this `number`."""

    model: Model
    scores: LeaveOneOutScores
    # The rows that were held out in tuning.
    stored: _Evidence
    # Gives the promise that some rows support, or raises.
    choose: Callable[[_Evidence], _Promise]
    target: Target
    level: float
    number: int | None = None

    def promise(self) -> _Promise:
        """If the latest rows are clearly less accurate than all, or break it, only they count."""
        rows, moved = _representative(self.model)
        latest = _Latest.of(rows, None if self.number is None else self.model.classes[self.number])
        if (start := self._change_point(_Latest.of(rows))) is None:
            promise = self._pooled(latest, accuracy_of(rows[len(rows) // 2 :]) or 0)
            start = latest.failing_from(promise.margin, self.target, self.level)
        while start is not None:
            promise, latest = self._after_change(latest.take(slice(start, None)))
            start = latest.failing_from(promise.margin, self.target, self.level)
        allowance = self._allowance(promise.margin, moved)
        return replace(promise, margin=promise.margin + self._stricter * allowance)

    @property
    def _stricter(self) -> int:
        """The direction in which a threshold is safer."""
        return -1 if self.target == "recall" else 1

    def _change_point(self, answers: _Latest) -> int | None:
        """The row from which on the answers are clearly less accurate than all scored rows."""
        earlier = 0 if self.model.history.is_stale else self.scores.rows * self.scores.independence
        right = earlier * self.scores.accuracy + answers.weights @ answers.hits
        accuracy = float(right / (earlier + answers.weights.sum() or 1))
        return answers.failing_from(-np.inf, "precision", accuracy)

    def _pooled(self, latest: _Latest, recent_accuracy: float) -> _Promise:
        """The promise of all the scores, or of the latest rows' later half if that is laxer."""
        whole = latest.alone() if self.model.history.is_stale else latest.added_to(self.stored)
        # A model that has grown is better shown by that half alone.
        half = latest.take(slice(len(latest.odds) // 2, None)).alone()
        if exceeds(np.array(recent_accuracy), half.total, self.scores.accuracy, _CHANGE_CONFIDENCE):
            # It is still improving, so it will do better than those scores, which is margin enough.
            half = half._replace(spare_coverage=0)
        found = []
        for rows in (half, whole) if half.total >= _MIN_HALF else ():
            with suppress(NaivelyError):
                found.append(self.choose(rows))
        return min(found or [self.choose(whole)], key=lambda each: self._stricter * each.margin)

    def _after_change(self, latest: _Latest) -> tuple[_Promise, _Latest]:
        """The promise of the rows since a change, and those of them that it rests on."""
        try:
            return self.choose(latest.alone()), latest
        except NaivelyError as error:
            if (half := len(latest.odds) // 2) >= _MIN_RECOVERED:
                # The bad spell may be over.
                return self._after_change(latest.take(slice(half, None)))
            cause = "The latest rows that the model learned went worse than the earlier ones. {}"
            raise NaivelyError(Message(cause, error.cause), error.fix) from None

    def _allowance(self, margin: float, moved: Floats) -> float:
        """The log odds that changes which no scored row has checked may have added to a row's."""
        # Evidence can grow in proportion to the counts.
        unchecked = self.model.history.unchecked
        if self.number is None:
            shift = np.average(np.abs(moved), weights=self.model.tally.weights)
        else:
            shift = max(self._stricter * moved[self.number], 0)
        return abs(margin) * unchecked / (1 - unchecked) + _PRIOR_GAIN * float(shift)


def _representative(model: Model) -> tuple[Scored, Floats]:
    """The scored rows, and how far unmeasured changes have moved each class's prior log odds.

    If rows came a class at a time, these are the latest that make up the training rows' shares.
    """
    rows, now = model.history.scored, model.tally.weights
    ranked = model.held_out.by_class if model.held_out else {}
    then = np.array([ranked[c].curve[-1][2] if c in ranked else 0 for c in model.classes.texts])
    if np.count_nonzero(then) < 2:
        return rows, np.zeros(len(now))
    labels = label_hashes(model.classes)
    is_new = np.isin(rows["label"], labels[then == 0])
    then = np.where(then, then / then.sum() * now[then > 0].sum(), now)
    runs = np.cumsum(np.diff(rows["label"], prepend=0) != 0)
    ages, logs, span = np.zeros(len(rows)), np.zeros(len(rows)), np.inf
    for label, share in zip(labels, then / then.sum(), strict=True):
        # A row's age is how long a random stream takes to bring it and its class's later rows.
        at = np.flatnonzero(rows["label"] == label)[::-1]
        ages[at], logs[at] = rows["weight"][at].cumsum() / share, np.log((1 + share) / 2)
        span = min(span, (rows["weight"][at].sum() + 1) / share)
    if is_picked := (np.bincount(runs, logs) < np.log(_UNLIKELY_RUN)).any():
        # A new class's rows all stay, since no earlier score tells of it.
        ages[is_new] = ages[is_new].clip(max=span)
        rows = rows[np.argsort(-ages, kind="stable")[np.count_nonzero(ages > span) :]]
    moved = np.log(now / (now.sum() - now)) - np.log(then / (then.sum() - then))
    moved -= moved.clip(-(now**-0.5), now**-0.5)  # Less its standard error.
    return rows, moved * bool(is_picked or model.history.unchecked)


def _overall_promise(scores: LeaveOneOutScores, precision: float, rows: _Evidence) -> Promise:
    margins, reached, precisions = rows.curve.thresholds, rows.curve.flagged, rows.curve.precisions
    effective_rows = reached * rows.independence
    safe = lower_bound(precisions, effective_rows, _SAFE_CONFIDENCE)
    usual = lower_bound(precisions, effective_rows, _CONFIDENCE)
    bounds = np.where(reached < _LOW_COVERAGE * rows.total, safe, usual)
    # Set a floor on the probability, or confident rows would let unlikely ones meet the precision.
    bounds = np.minimum(bounds, np.exp(-np.logaddexp(0, -margins)) / _LEAST_PROBABILITY)
    if apart := _apart(scores):
        there = Curve.from_points(apart.curve).at(margins)
        bounds = np.minimum(bounds, _precisions_apart(apart, there))
    supported = np.flatnonzero(bounds >= precision)
    if not len(supported):
        best = math.floor(bounds.max(initial=0) * 1000) / 1000
        raise _unsupported(f"a precision of {precision:g}", scores, rows, best, scores.baseline)
    fewest = reached[supported[-1]] - rows.spare_coverage * rows.total
    near = supported[reached[supported] >= fewest][::-1]
    # The lowest threshold that passes at the safe level or, if none does, the closest to passing.
    last = near[safe[near].clip(0, precision).argmax()]
    coverage = min(float(reached[last]) / rows.total, 1)
    return Promise(precision, float(margins[last]), coverage, float(precisions[last]))


def _class_promise(
    scores: LeaveOneOutScores, label: Label, target: Target, level: float, rows: _Evidence
) -> ClassPromise:
    curve, asked = rows.curve, f"a {target} of {level:g} for class {short(label)}"
    if not curve.caught.any():
        raise _unsupported(f"{asked}, which has no row", scores, rows, 0, 0)
    is_recall, ceilings, apart = target == "recall", np.ones(len(curve.thresholds)), _apart(scores)
    if apart and (ranking := apart.by_class.get(canonical(label))):
        other = Curve.from_points(ranking.curve)
        there = other.at(curve.thresholds)
        ceilings = there.caught / other.positives if is_recall else _precisions_apart(apart, there)

    def shows(level: float, confidence: float) -> Mask:
        trials = curve.positives if is_recall else curve.flagged
        shares = curve.recalls if is_recall else curve.precisions
        return exceeds(shares, trials * rows.independence, level, confidence) & (ceilings >= level)

    usual = _RECALL_CONFIDENCE if is_recall else _CLASS_CONFIDENCE
    supported = np.flatnonzero(shows(level, usual))
    if not len(supported):
        best = bisect.bisect(range(1, 1000), False, key=lambda n: not shows(n / 1000, usual).any())
        asked += f", which has {counted(round(curve.positives), 'row')}"
        share = 0 if is_recall else curve.positives / curve.rows
        raise _unsupported(asked, scores, rows, best / 1000, share)
    if is_recall:
        most = curve.flagged[supported[0]] + _SPARE_ROWS * curve.rows
        near = supported[curve.flagged[supported] <= most]
        # The highest threshold that passes at the safe level or, if none does, the lowest of all.
        at = near[np.append(shows(level, _CLASS_CONFIDENCE)[near[:-1]], True).argmax()]
    else:
        # Of those that catch the most, the one that flags the fewest.
        at = supported[curve.caught[supported].argmax()]
    measured = curve.thresholds, curve.flagged / curve.rows, curve.recalls, curve.precisions
    return ClassPromise(label, target, level, *(float(x[at]) for x in measured))


def _apart(scores: LeaveOneOutScores) -> LeaveOneOutScores | None:
    """Rows scored without groups that may not recur. They must not contradict a promise."""
    apart = scores.near_copies.apart if scores.near_copies else None
    return apart if apart and apart.curve else None


def _precisions_apart(apart: LeaveOneOutScores, at: Curve) -> Floats:
    """The precision that those rows allow at each threshold: any, if it is far above them all."""
    bounds = lower_bound(at.precisions, at.flagged * apart.independence, _CONFIDENCE)
    return np.where(at.thresholds > _FAR_ABOVE * abs(apart.curve[0][0]), 1, bounds)


def _unsupported(
    asked: str, scores: LeaveOneOutScores, evidence: _Evidence, best: float, trivial: float
) -> NaivelyError:
    """Says what stands in the way. It advises `best` only above what needs no model, `trivial`."""
    _, total, independence, _ = evidence
    rows, fix = counted(round(total), "held-out row"), "Train on more rows."
    cause = f"The data cannot support {asked}: no threshold shows it on the {rows}."
    if best > trivial:
        fix = f"Ask for {best:g} or less, or train on more rows."
    if independence < _DEPENDENT:
        worth = counted(max(round(total * independence), 1), "independent row")
        cause += f" Copies, groups or uneven weights make them worth only {worth}."
    if not _apart(scores):
        return NaivelyError(cause, fix)
    more = Message(
        "{} If new rows will have near copies too, use {independent}.", fix, independent=True
    )
    return NaivelyError(f"{cause} It must also hold for rows without their near copies.", more)


def _held_out_scores(model: Model, option: str) -> LeaveOneOutScores:
    """The scores that a promise rests on. Raises, naming the `option`, if there are none."""
    if model.held_out is not None and not model.held_out.rows:
        cause = "{} needs leave-one-out scores, but the rows are too few to measure them."
        raise NaivelyError(Message(cause, Option(option)), "Train on more rows of each class.")
    is_lapsed = model.history.is_stale and not model.history.accepted
    if model.held_out is not None and not is_lapsed:
        return model.held_out
    if model.compact:
        raise NaivelyError(
            Message("{} needs leave-one-out scores, and a compact model has none.", Option(option)),
            Message("Use the full model, or set {min_probability}."),
        )
    if model.tuning.names and model.held_out is None:
        cause = "{} needs labelled rows to measure the model on, and it started from class names."
        learn = Either("model.partial_fit", "'naively learn'")
        fix = Message(
            "Label some rows picked at random, and add them with {}. {}", learn, _RUN_TUNE
        )
        raise NaivelyError(Message(cause, Option(option)), fix)
    if is_lapsed:
        why = (
            "since they were measured it has forgotten most of its rows, or learned many that were "
            "repeats, or all its own answers, or all its mistakes"
        )
    else:
        why = "this model has none, as it learned incrementally, or in one pass over a large input"
    cause = "{} needs leave-one-out scores, but {}."
    raise NaivelyError(Message(cause, Option(option), why), _RUN_TUNE)


def _class_scores(
    model: Model, scores: LeaveOneOutScores, number: int, target: Target
) -> _Evidence:
    """The held-out rows by their log odds of one class. Raises if no promise can rest on them."""
    if scores.neighbours and scores.neighbours.later < (scores.accuracy + 2 * scores.baseline) / 3:
        # Unlike a promise over all answers, this one withholds no row from a later period.
        ignored = dict.fromkeys(scores.neighbours.columns, "ignore")
        cause = "{} cannot be promised for later rows, as the labels change with {}."
        fix = Message("Train with {columns}, or set {min_probability}.", columns=ignored)
        raise NaivelyError(Message(cause, Option(target), listed(list(ignored))), fix)
    if ranking := scores.by_class.get(model.classes.texts[number]):
        curve = Curve.from_points(ranking.curve)
        return _Evidence(curve, curve.rows, ranking.independence)
    cause = "{} needs held-out scores for {}, and the model has none: {}."
    name, why, fix = short(model.classes[number]), "it is from an earlier release", _RUN_TUNE
    if not 1 < len(model.classes) <= MAX_RANKED_CLASSES:
        why = f"they are kept for 2 to {MAX_RANKED_CLASSES} classes"
        fix = Message("Set {min_probability} instead.")
    elif scores.by_class or scores.baseline == 1:
        why = "no row of that class was among those scored"
    raise NaivelyError(Message(cause, Option(target), name, why), fix)

"""The thresholds at which a model can promise a precision or a recall, from its held-out scores."""

import bisect
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from naively.answer.display import counted, short
from naively.base.errors import Either, Message, NaivelyError, Option, listed
from naively.base.options import Label
from naively.base.statistics import ROUNDING, Curve, Points, exceeds, lower_bound
from naively.base.types import Floats, Mask
from naively.model import Model, history
from naively.model.history import RUN_TUNE, LeaveOneOutScores, Scored, label_hashes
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
# highest log odds. Up to there, a threshold must reach its precision on those rows too.
_FAR_ABOVE = 1.6

# Users judge a target on a batch of new rows, whose own sampling error is the larger. And among
# many thresholds, one reaches a precision by chance. This confidence level allows for both.
_CLASS_CONFIDENCE = 0.9998
# A class's last rows can lie far down the ranking, so a recall is granted at a lower confidence.
# Up to this share of all rows is then flagged in addition, to approach `_CLASS_CONFIDENCE`.
_RECALL_CONFIDENCE, _SPARE_ROWS = 0.95, 0.04

# The confidence level at which the latest rows must break a promise, to outweigh all before them.
_CHANGE_CONFIDENCE = 0.999
_POINTS, _MIN_HALF, _MIN_RECOVERED = 200, 100, 500
# A class's evidence grows with its rows, so its log odds shift up to this many times its prior's.
_PRIOR_GAIN = 2
# Rows are taken to be sorted by class if a run of one class has less than this probability, even
# supposing that drift had given that class half of the other rows.
_UNLIKELY_RUN = 1e-6

Metric: TypeAlias = Literal["recall", "precision"]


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
    target: Metric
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


class _HeldOut(NamedTuple):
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
    def of(cls, rows: Scored, label: Label | None = None) -> "_Latest":
        """A hit is a right answer or, given a `label`, a row of that class."""
        weights = rows["weight"].astype(float)
        if label is None:
            return cls(history.margins_of(rows), rows["right"], weights)
        (key,) = label_hashes([label])
        # Where the class is neither a row's own nor its rival, this is an upper bound.
        others = np.where(rows["rival"] == key, rows["rival_odds"], rows["next_odds"])
        hits = rows["label"] == key
        return cls(np.where(hits, rows["own_odds"], others), hits, weights)

    def take(self, rows: Mask | slice) -> "_Latest":
        return _Latest(self.odds[rows], self.hits[rows], self.weights[rows])

    def alone(self) -> _HeldOut:
        curve, total = Curve.of(*self.take(self.odds > -np.inf)), self.weights.sum()
        return _HeldOut(curve.thinned(_POINTS) if len(curve.flagged) else curve, total)

    def added_to(self, stored: _HeldOut) -> _HeldOut:
        if not len(self.odds):
            return stored
        ours, scale = Curve.of(*self).at(stored.curve.thresholds), stored.independence
        flagged, caught = scale * stored.curve.flagged, scale * stored.curve.caught
        curve = Curve(ours.thresholds, flagged + ours.flagged, caught + ours.caught)
        return _HeldOut(curve, scale * stored.total + self.weights.sum())

    def failing_from(self, threshold: float, target: Metric, level: float) -> int | None:
        """The change point after which the precision or recall is most clearly too low, if any."""
        flagged = self.odds >= threshold - ROUNDING
        trials, kept = (
            (self.weights * rows)[::-1].cumsum()[::-1]
            for rows in (self.hits if target == "recall" else flagged, self.hits & flagged)
        )
        fails = exceeds(1 - kept / trials.clip(1e-300), trials, 1 - level, _CHANGE_CONFIDENCE)
        shortfalls = fails * (level * trials - kept) / np.sqrt(trials.clip(1e-300))
        return int(shortfalls.argmax()) if fails.any() else None


class Aim:
    """A `level` of precision over all answers, or of precision or recall for the class `label`."""

    def __init__(self, model: Model, target: Metric, level: float, label: Label | None) -> None:
        self._model, self._target, self._level, self._label = model, target, level, label
        self._scores = scores = _held_out_scores(model, target)
        # Rows scored without groups that may not recur. They must not contradict a promise.
        apart = scores.near_copies and scores.near_copies.apart
        self._apart = apart if apart and apart.curve else None
        # The direction in which a threshold is safer.
        self._stricter = -1 if target == "recall" else 1

    def promise(self) -> Promise | ClassPromise:
        """A threshold at which the held-out rows support the aim. Raises if none does.

        If the latest rows are clearly less accurate than all, or break it, only they count.
        """
        self._check_later_rows()
        stored, (rows, moved) = self._stored(), _representative(self._model)
        latest = _Latest.of(rows, self._label)
        if (start := self._change_point(_Latest.of(rows))) is None:
            promise = self._pooled(stored, latest, history.accuracy_of(rows[len(rows) // 2 :]) or 0)
            start = latest.failing_from(promise.margin, self._target, self._level)
        while start is not None:
            promise, latest = self._after_change(latest.take(slice(start, None)))
            start = latest.failing_from(promise.margin, self._target, self._level)
        allowance = self._allowance(promise.margin, moved)
        return replace(promise, margin=promise.margin + self._stricter * allowance)

    def _check_later_rows(self) -> None:
        """Refuse what later rows are known to break."""
        scores, neighbours = self._scores, self._scores.neighbours
        if not neighbours:
            return
        if self._label is None:
            # Without runs, new rows may well be of the training period, as with a date of birth.
            is_broken = neighbours.in_runs and neighbours.later < self._level
        else:
            # A promise about one class withholds no later row as unfamiliar.
            is_broken = neighbours.later < (scores.accuracy + 2 * scores.baseline) / 3
        if is_broken:
            ignored = dict.fromkeys(neighbours.columns, "ignore")
            cause = "{} cannot be promised for later rows, as the labels change with {}."
            fix = Message("Train with {columns}, or set {min_probability}.", columns=ignored)
            raise NaivelyError(Message(cause, Option(self._target), listed(list(ignored))), fix)

    def _stored(self) -> _HeldOut:
        """The rows that were held out in tuning. Raises if the class has none."""
        scores, label = self._scores, self._label
        if label is None:
            return _HeldOut(Curve.from_points(scores.curve), scores.rows, scores.independence)
        if ranking := scores.by_class.get(canonical(label)):
            curve = Curve.from_points(ranking.curve)
            return _HeldOut(curve, curve.rows, ranking.independence)
        cause = "{} needs held-out scores for {}, and the model has none: {}."
        why, fix = "it is from an earlier release", RUN_TUNE
        if not 1 < len(self._model.classes) <= history.MAX_RANKED_CLASSES:
            why = f"they are kept for 2 to {history.MAX_RANKED_CLASSES} classes"
            fix = Message("Set {min_probability} instead.")
        elif scores.by_class or scores.baseline == 1:
            why = "no row of that class was among those scored"
        raise NaivelyError(Message(cause, Option(self._target), short(label), why), fix)

    def _change_point(self, answers: _Latest) -> int | None:
        """The row after which accuracy is significantly below that of all scored rows, if any."""
        scores = self._scores
        earlier = 0 if self._model.history.is_stale else scores.rows * scores.independence
        right = earlier * scores.accuracy + answers.weights @ answers.hits
        accuracy = float(right / (earlier + answers.weights.sum() or 1))
        return answers.failing_from(-np.inf, "precision", accuracy)

    def _pooled(self, stored: _HeldOut, latest: _Latest, recent: float) -> Promise | ClassPromise:
        """The promise from all the scores or, if it is laxer, from the newer half of `latest`."""
        whole = latest.alone() if self._model.history.is_stale else latest.added_to(stored)
        # That half, whose accuracy is `recent`, better describes a model that has grown.
        half = latest.take(slice(len(latest.odds) // 2, None)).alone()
        if exceeds(np.array(recent), half.total, self._scores.accuracy, _CHANGE_CONFIDENCE):
            # It is still improving, so those scores are conservative, and need no safety margin.
            half = half._replace(spare_coverage=0)
        found = []
        for rows in (half, whole) if half.total >= _MIN_HALF else ():
            with suppress(NaivelyError):
                found.append(self._choose(rows))
        return min(found or [self._choose(whole)], key=lambda each: self._stricter * each.margin)

    def _after_change(self, latest: _Latest) -> tuple[Promise | ClassPromise, _Latest]:
        """The promise of the rows since a change, and those of them that it rests on."""
        try:
            return self._choose(latest.alone()), latest
        except NaivelyError as error:
            if (half := len(latest.odds) // 2) >= _MIN_RECOVERED:
                # The bad spell may be over.
                return self._after_change(latest.take(slice(half, None)))
            cause = "The latest rows that the model learned went worse than the earlier ones. {}"
            raise NaivelyError(Message(cause, error.cause), error.fix) from None

    def _allowance(self, margin: float, moved: Floats) -> float:
        """A safety margin, in log odds, for the changes to the model that no scored row covers."""
        model, unchecked = self._model, self._model.history.unchecked
        if self._label is None:
            shift = np.average(np.abs(moved), weights=model.tally.weights)
        else:
            shift = max(self._stricter * moved[model.classes.find([self._label])[0]], 0)
        # Evidence can grow in proportion to the counts.
        return abs(margin) * unchecked / (1 - unchecked) + _PRIOR_GAIN * float(shift)

    def _choose(self, rows: _HeldOut) -> Promise | ClassPromise:
        return self._for_all(rows) if self._label is None else self._for_class(rows, self._label)

    def _for_all(self, rows: _HeldOut) -> Promise:
        curve, level, apart = rows.curve, self._level, self._apart
        reached, precisions = curve.flagged, curve.precisions
        safe = lower_bound(precisions, reached * rows.independence, _SAFE_CONFIDENCE)
        usual = lower_bound(precisions, reached * rows.independence, _CONFIDENCE)
        bounds = np.where(reached < _LOW_COVERAGE * rows.total, safe, usual)
        # Set a floor on the probability, or confident rows would let unlikely ones meet the level.
        bounds = np.minimum(bounds, curve.probabilities / _LEAST_PROBABILITY)
        if apart:
            bounds = np.minimum(bounds, self._ceilings(apart, apart.curve, curve.thresholds))
        if not len(supported := np.flatnonzero(bounds >= level)):
            best = math.floor(bounds.max(initial=0) * 1000) / 1000
            raise self._unsupported("", rows, best, self._scores.baseline)
        fewest = reached[supported[-1]] - rows.spare_coverage * rows.total
        near = supported[reached[supported] >= fewest][::-1]
        # The lowest threshold that passes at the safe level or else the closest to passing.
        at = near[safe[near].clip(0, level).argmax()]
        coverage = min(float(reached[at]) / rows.total, 1)
        return Promise(level, float(curve.thresholds[at]), coverage, float(precisions[at]))

    def _for_class(self, rows: _HeldOut, label: Label) -> ClassPromise:
        curve, level, is_recall = rows.curve, self._level, self._target == "recall"
        which = f" for class {short(label)}, which has "
        if not curve.caught.any():
            raise self._unsupported(which + "no row", rows)
        ceilings = np.ones(len(curve.thresholds))
        if self._apart and (ranking := self._apart.by_class.get(canonical(label))):
            ceilings = self._ceilings(self._apart, ranking.curve, curve.thresholds)
        trials = (curve.positives if is_recall else curve.flagged) * rows.independence
        shares = curve.recalls if is_recall else curve.precisions
        usual = _RECALL_CONFIDENCE if is_recall else _CLASS_CONFIDENCE

        def shows(level: float, confidence: float = usual) -> Mask:
            return exceeds(shares, trials, level, confidence) & (ceilings >= level)

        if not len(supported := np.flatnonzero(shows(level))):
            best = bisect.bisect(range(1, 1000), False, key=lambda n: not shows(n / 1000).any())
            which += counted(round(curve.positives), "row")
            share = 0 if is_recall else curve.positives / curve.rows
            raise self._unsupported(which, rows, best / 1000, share)
        if is_recall:
            most = curve.flagged[supported[0]] + _SPARE_ROWS * curve.rows
            near = supported[curve.flagged[supported] <= most]
            # The highest threshold that passes at the safe level or, if none does, the lowest.
            at = near[np.append(shows(level, _CLASS_CONFIDENCE)[near[:-1]], True).argmax()]
        else:
            # Of those that catch the most, the one that flags the fewest.
            at = supported[curve.caught[supported].argmax()]
        measured = curve.thresholds, curve.flagged / curve.rows, curve.recalls, curve.precisions
        return ClassPromise(label, self._target, level, *(float(x[at]) for x in measured))

    def _ceilings(self, apart: LeaveOneOutScores, points: Points, thresholds: Floats) -> Floats:
        """The level that each threshold reaches on rows scored without groups; 1 far above them."""
        there = Curve.from_points(points).at(thresholds)
        if self._target == "recall":
            return there.caught / points[-1][2]
        bounds = lower_bound(there.precisions, there.flagged * apart.independence, _CONFIDENCE)
        return np.where(thresholds > _FAR_ABOVE * abs(apart.curve[0][0]), 1, bounds)

    def _unsupported(
        self, which: str, rows: _HeldOut, best: float = 0, trivial: float = 0
    ) -> NaivelyError:
        """The refusal. It suggests the level `best`, if that beats the `trivial` base rate."""
        cause = f"The data cannot support a {self._target} of {self._level:g}{which}: "
        cause += f"no threshold shows it on the {counted(round(rows.total), 'held-out row')}."
        fix = "Train on more rows."
        if best > trivial:
            fix = f"Ask for {best:g} or less, or train on more rows."
        if rows.independence < _DEPENDENT:
            worth = counted(max(round(rows.total * rows.independence), 1), "independent row")
            cause += f" Copies, groups or uneven weights make them worth only {worth}."
        if not self._apart:
            return NaivelyError(cause, fix)
        cause += " It must also hold for rows without their near copies."
        more = "{} If new rows will have near copies too, use {independent}."
        return NaivelyError(cause, Message(more, fix, independent=True))


def _representative(model: Model) -> tuple[Scored, Floats]:
    """The scored rows, and how far unmeasured changes have moved each class's prior log odds.

    If rows came a class at a time, it keeps the latest ones in the training rows' class shares.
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
        # A row's age is how many rows ago it would have come, had the classes been shuffled.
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


def _held_out_scores(model: Model, option: str) -> LeaveOneOutScores:
    """The scores that a promise rests on. Raises, naming the `option`, if there are none."""
    scores, is_lapsed = model.held_out, model.history.is_stale and not model.history.accepted
    if scores and scores.rows and not is_lapsed:
        return scores
    needs, fix = "leave-one-out scores", RUN_TUNE
    if scores and not scores.rows:
        needs += ", but the rows are too few to measure them"
        fix = Message("Train on more rows of each class.")
    elif model.compact:
        needs += ", and a compact model has none"
        fix = Message("Use the full model, or set {min_probability}.")
    elif model.tuning.names and not scores:
        needs = "labelled rows to measure the model on, and it started from class names"
        learn = Either("model.partial_fit", "'naively learn'")
        fix = Message("Label some rows picked at random, and add them with {}. {}", learn, fix)
    elif is_lapsed:
        needs += ", but since they were measured it has forgotten most of its rows, or learned "
        needs += "many that were repeats, or all its own answers, or all its mistakes"
    else:
        needs += ", but this model has none, as it learned incrementally, or in one pass over a "
        needs += "large input"
    raise NaivelyError(Message("{} needs {}.", Option(option), needs), fix)

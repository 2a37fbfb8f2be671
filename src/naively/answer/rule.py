"""The decision rule: the class of least cost, a flagged class, or no answer for a doubtful row."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np

from naively.answer.display import short
from naively.answer.promises import (
    ClassPromise,
    Promise,
    Target,
    class_threshold,
    precision_threshold,
)
from naively.base.arrays import Floats, Mask, Offsets
from naively.base.errors import (
    Message,
    NaivelyError,
    NaivelyWarning,
    Option,
    listed,
    match,
    shown,
    warn,
)
from naively.base.keywords import RowKeywords
from naively.base.options import Costs
from naively.base.statistics import ROUNDING, log_odds, rare_class
from naively.io.batch import Batch, concatenate
from naively.io.cells import as_array, spell
from naively.model.familiarity import judge, reference_for
from naively.model.feature import Classes
from naively.model.held_out import Reference
from naively.model.model import Model, check_named
from naively.model.target import Posterior, choose, runners_up
from naively.schema import Rows
from naively.schema.numbers import is_ambiguous, number_readings

# Where a cost was given, the actual class, the predicted class, and the cost.
_Entry: TypeAlias = tuple[str, Any, Any, Any]

_MAX_CLASSES = 5_000
_PAIR_COLUMNS = ("actual", "predicted", "cost")
_LAYOUTS = (
    "Give the columns actual, predicted and cost; or a matrix with the actual classes in its "
    "first column and the predicted classes in its header."
)


def cost_matrix(costs: Costs, classes: Classes) -> Floats:
    """Costs as (actual, predicted). Unless given, a mistake costs 1 and a right answer 0."""
    if len(classes) > _MAX_CLASSES:
        cause = "{costs} applies to at most {:,} classes, and the model has {:,}."
        raise NaivelyError(Message(cause, _MAX_CLASSES, len(classes)), "Leave it out.")
    matrix = 1 - np.eye(len(classes))
    given = np.zeros(matrix.shape, bool)
    entries = _of_file(costs, classes) if isinstance(costs, str | os.PathLike) else _of_dict(costs)
    for place, actual, predicted, cost in entries:
        check_named(place, (actual, predicted), classes)
        pair = tuple(classes.find((actual, predicted)))
        what = f"{place}: the cost of predicting {predicted!r} for {actual!r}"
        if given[pair]:
            raise NaivelyError(f"{what} is given twice.", "Keep one.")
        matrix[pair], given[pair] = _number(what, cost), True
    if not given.any():
        raise NaivelyError(Message("{costs} holds no cost."), "Give at least one, or leave it out.")
    return matrix


def _number(what: str, cost: Any) -> float:
    text = spell(cost).strip()
    readings = number_readings(text)
    if not readings or ("," in text and is_ambiguous(readings)):
        raise NaivelyError(
            f"{what} is {shown(text) if text else 'empty'}.",
            "Give a finite number without a thousands separator, such as 5 or 0.5.",
        )
    return readings["point" if "point" in readings else "comma"]


def _of_dict(costs: object) -> Iterator[_Entry]:
    for key, value in costs.items() if isinstance(costs, Mapping) else [(None, None)]:
        if isinstance(value, Mapping):
            yield from (("costs", key, predicted, cost) for predicted, cost in value.items())
        elif isinstance(key, tuple) and len(key) == 2:
            yield "costs", key[0], key[1], value
        else:
            raise NaivelyError(
                Message("{costs} is {:.60}.", repr(costs)),
                "Give {actual: {predicted: cost}}, {(actual, predicted): cost}, or a file's path.",
            )


def _of_file(path: str | os.PathLike[str], classes: Classes) -> Iterator[_Entry]:
    with warnings.catch_warnings():
        # A matrix's top left cell is often empty, and the reader would warn of an unnamed column.
        warnings.simplefilter("ignore", NaivelyWarning)
        table = _read(path)
    if len(found := match(_PAIR_COLUMNS, table.columns)) == len(_PAIR_COLUMNS):
        columns = (_values(table, found[name]) for name in _PAIR_COLUMNS)
        for row, (actual, predicted, cost) in enumerate(zip(*columns, strict=True)):
            yield table.place(row), actual, predicted, cost
        return
    names = list(table.columns)
    known = classes.find(names) >= 0
    unclear = NaivelyError(f"{table.origin} has the columns {listed(names)}.", _LAYOUTS)
    if not known.any():
        raise unclear
    if known[0]:
        # The reader dropped the unnamed first column, so read the file again with a name for it.
        try:
            table = _read(path, skip=1, names=["\\", *names])
        except NaivelyError:
            raise unclear from None
    corner, *answers = table.columns
    check_named(f"The header of {table.origin}", answers, classes)
    for predicted in answers:
        pairs = zip(_values(table, corner), _values(table, predicted), strict=True)
        for row, (actual, cost) in enumerate(pairs):
            yield table.place(row), actual, predicted, cost


def _read(path: str | os.PathLike[str], **reading: Any) -> Batch:
    from naively.io.files import open_files
    from naively.io.opened import ReadOptions

    try:
        return concatenate(list(open_files([path], ReadOptions(**reading)).batches()))
    except NaivelyError as error:
        if not error.fix.options:
            raise
        # Options for reading apply to the data, and cannot be given for this file.
        raise NaivelyError(error.cause, "Save the costs as a plain UTF-8 CSV file.") from error


def _values(table: Batch, name: str) -> list[Any]:
    values: list[Any] = as_array(table.columns[name]).to_pylist()
    return values


MAX_REASONS = 100
# Values that are equal as fractions can have this relative error as floats.
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Rule:
    """Which class to answer, and whether to. With nothing set, always the most probable one."""

    min_probability: float | None = None
    promise: Promise | ClassPromise | None = None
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

    def listed(self, model: Model, posterior: Posterior, best: Offsets) -> tuple[Offsets, Offsets]:
        """The rows and the labels to list, given the `best` of each row from `choose`."""
        return np.arange(len(best)), best


@dataclass(frozen=True, slots=True)
class MultilabelRule(Rule):
    """Gives the labels that reach their tuned cuts.

    `min_probability` replaces the cuts, and `top` keeps that many labels. With `top` alone, every
    row gets that many. Reasons are those for the most probable label.
    """

    least: float | None = None
    top: int | None = None

    def listed(self, model: Model, posterior: Posterior, best: Offsets) -> tuple[Offsets, Offsets]:
        if self.least is None and self.top is None:
            return model.target.answers(model, posterior)
        return choose(posterior.probabilities, self.least or 0, self.top)


@dataclass(frozen=True, slots=True)
class FlaggingRule(Rule):
    """Answers the class numbered `positive` from a threshold on, and below it the best other."""

    positive: int = 0
    least: float = 0

    def choose(self, posterior: Posterior) -> tuple[Offsets, None]:
        if self.promise:
            flagged = log_odds(posterior.log)[:, self.positive] >= self.promise.margin - ROUNDING
        else:
            probability = np.exp(posterior.log[:, self.positive])
            flagged = probability >= self.least * (1 - _ROUNDING)
        (others,) = runners_up(posterior.log, np.full(len(flagged), self.positive))
        others = np.where(posterior.winners == self.positive, others, posterior.winners)
        return np.where(flagged, self.positive, others), None

    def answers(self, posterior: Posterior, probability: Floats) -> Mask:
        return np.ones(len(probability), bool)


def checked_rule(model: Model, positive: int | None, top: int | None, options: RowKeywords) -> Rule:
    """The rule for a user's options."""
    costs, thresholds = options.get("costs"), ("min_probability", "precision", "recall")
    given = [(n, _share(n, level)) for n in thresholds if (level := options.get(n)) is not None]
    if model.schema.multilabel:
        return MultilabelRule(least=dict(given).get("min_probability"), top=top)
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
        return FlaggingRule(positive=positive, least=level)
    promise = class_threshold(model, positive, cast("Target", name), level)
    return FlaggingRule(positive=positive, promise=promise)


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


def _share(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        cause = Message("{} is {}.", Option(name), repr(value))
        raise NaivelyError(cause, "Give a number from 0 to 1, such as 0.95.")
    return float(value)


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


def checked_screen(model: Model, rule: Rule, options: RowKeywords) -> Screen | None:
    """The screen for a user's options, if they call for one."""
    # The rows of a rare class are often unfamiliar, so a promise about one class withholds none.
    is_promised = isinstance(rule.promise, Promise)
    if (min_familiarity := options.get("min_familiarity")) is None:
        return Screen(model.reference, None, True) if is_promised and model.reference else None
    least = _share("min_familiarity", min_familiarity)
    if least and options.get("recall") is not None:
        cause = Message("{min_familiarity} would withhold rows that {recall} promises to find.")
        raise NaivelyError(cause, "Give one of them.")
    return Screen(reference_for(model, "familiarity"), least, is_promised)

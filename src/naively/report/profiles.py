"""What each column, and each join of columns, says about the classes, in a few lines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Offsets
from naively.display.slot_names import axis_name, number_name, slot_names
from naively.evidence.bins import rank_cuts
from naively.evidence.shapes import EMPTY_SLOT, Lookup, Normal, Shape
from naively.model import Model
from naively.options import Kind
from naively.report.groups import Group, values_of
from naively.report.markup import clipped
from naively.report.wording import AND
from naively.summarising.informative import against_rest, lifts
from naively.tally.feature import EMPTY_CELL, Distribution

LINES = 12
_COMBINATIONS = 8
# Where a run of numbers is cut: more often towards both ends, as the model's own bins are.
_RANKS = (1 - np.cos(np.pi * np.arange(1, 24) / 24)) / 2


@dataclass(frozen=True, slots=True)
class Profile:
    """Some values of a group, each with its training rows and its summed evidence."""

    group: Group
    title: str
    names: list[str]
    rows: Floats
    lift: Floats  # log P(c | value) / P(c), as (values, classes)
    # How much probability the group alone moves between classes, in the average training row.
    strength: float
    # How many values, from the first, are numbers in order. An empty cell may follow them.
    ordered: int = 0
    omitted: int = 0

    def log_odds(self, number: int) -> Floats:
        """What each value adds to the log odds of a class, against the average other class."""
        return against_rest(self.lift, number)


def profiles(model: Model, groups: list[Group]) -> list[Profile]:
    """A profile of each group that is evidence, the strongest first."""
    found = []
    for group in groups:
        if shapes := group.shapes():
            found.append((_of_join if group.crossed else _of_column)(model, group, shapes))
    return sorted(found, key=lambda profile: -profile.strength)


def _of_join(model: Model, group: Group, shapes: list[Shape]) -> Profile:
    (shape,) = shapes
    assert isinstance(shape, Lookup)
    rows = shape.counts.sum(axis=1)
    lift, moves = _lifts(model, shape.log, rows)
    ordered = len(rows) if len(shape.axes) == 1 else 0
    lines = _by_calendar(shape) if ordered else _most(moves, _COMBINATIONS)
    by_axis = [slot_names(axis, model.schema) for axis in shape.axes]
    names = [
        AND.join(clipped(named[slot]) for named, slot in zip(by_axis, slots, strict=True))
        for slots in shape.slots[lines].tolist()
    ]
    title = AND.join(clipped(axis_name(axis)) for axis in shape.axes)
    ordered -= ordered and EMPTY_SLOT in shape.slots
    omitted = len(rows) - len(lines)
    return Profile(group, title, names, rows[lines], lift[lines], moves.sum(), ordered, omitted)


def _of_column(model: Model, group: Group, shapes: list[Shape]) -> Profile:
    (column,) = group.columns
    values, kind = values_of(model, column), model.schema.by_name[column].kind
    log = np.sum([shape.log_at(values.values) for shape in shapes], axis=0)
    lift, moves = _lifts(model, log, values.rows)
    if isinstance(values.values, list):
        lines = _most(moves, LINES)
        names = [clipped(values.values[line]) for line in lines]
        rows, lift, ordered = values.rows[lines], lift[lines], 0
        omitted = len(values.values) + values.omitted - len(lines)
    else:
        names, rows, lift = _runs(values, lift, kind, bell=isinstance(shapes[0], Normal))
        ordered, omitted = len(names), 0
    strength = moves.sum()

    if empties := [s for s in shapes if isinstance(s, Lookup) and EMPTY_SLOT in s.slots]:
        log = np.sum([s.log[s.slots[:, 0] == EMPTY_SLOT] for s in empties], axis=0)
        blank = empties[0].counts[empties[0].slots[:, 0] == EMPTY_SLOT].sum(axis=1)
        its_lift, moves = _lifts(model, log, blank)
        names, rows, lift = (
            [*names, EMPTY_CELL],
            np.append(rows, blank),
            np.vstack([lift, its_lift]),
        )
        strength += moves.sum()
    return Profile(group, clipped(column), names, rows, lift, strength, ordered, omitted)


def _runs(
    values: Distribution, lift: Floats, kind: Kind, *, bell: bool
) -> tuple[list[str], Floats, Floats]:
    """Numbers in a few runs: the name and the rows of each, and its mean lift."""
    starts = np.append(0, rank_cuts(values.rows, _RANKS))[: len(lift)]
    ends = np.append(starts[1:], len(lift))[: len(starts)] - 1
    numbers = np.asarray(values.values)
    names = []
    for low, high in zip(numbers[starts].tolist(), numbers[ends].tolist(), strict=True):
        pair = (_number(number, numbers, kind, rough=bell) for number in (low, high))
        names.append(" to ".join(dict.fromkeys(pair)))
    if len(starts) == len(lift):
        return names, values.rows, lift
    rows = np.add.reduceat(values.rows, starts)
    return names, rows, np.add.reduceat(lift * values.rows[:, None], starts) / rows[:, None]


def _number(number: float, among: Floats, kind: Kind, *, rough: bool) -> str:
    """A number's name. One of many, or one that no row had, loses the digits that say nothing."""
    span = float(among[-1] / 2 - among[0] / 2)
    if kind == "date":
        # A bell's tail can lie outside the years 1 to 9999, which are all that have a name.
        written = number_name(min(max(number, -6e10), 2.5e11), kind)
        return written[:10] if span > 15 * 86400 else written
    if span and (rough or (len(among) > LINES and not number.is_integer())):
        digits = (1 if rough else 3) - int(np.floor(np.log10(span)))
        number = round(number, digits) + 0.0 if abs(number) < 1e300 else number
    return number_name(number, kind)


def _lifts(model: Model, log: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Each value's lifts, and its part of the strength."""
    weights = model.tally.weights
    shares = weights / weights.sum()
    lift = lifts(log, shares)
    return lift, np.abs(np.expm1(lift)) @ shares / 2 * rows / weights.sum()


def _most(moves: Floats, most: int) -> Offsets:
    return np.argsort(-moves, kind="stable")[:most]


def _by_calendar(shape: Lookup) -> Offsets:
    """The lines of weekdays, hours or months in their order, and then that of an empty cell."""
    slots = shape.slots[:, 0]
    return np.lexsort((slots, slots == EMPTY_SLOT))

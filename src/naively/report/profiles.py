"""The evidence of each column and each feature cross, condensed to a few values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sized
from dataclasses import dataclass, replace

import numpy as np

from naively.arrays import Floats, Offsets
from naively.display.slot_names import axis_name, combination_names, number_name
from naively.evidence.bins import rank_cuts
from naively.evidence.protocol import Evidence
from naively.evidence.shapes import EMPTY_SLOT, Lookup, Multivariate, Normal, has_evidence
from naively.model import Model
from naively.options import Kind
from naively.report.markup import AND, clipped
from naively.summarising.informative import against_rest, lifts
from naively.tally.feature import EMPTY_CELL, Distribution
from naively.tally.vectors import VectorFeature

LINES = 12
_COMBINATIONS = 8
# The quantiles at which numbers are binned: denser in both tails, like the model's own bins.
_RANKS = (1 - np.cos(np.pi * np.arange(1, 24) / 24)) / 2
# A shape holds a number for each value and class: these bound one shape, and all together.
_NUMBERS_AT_ONCE = 2**22
_NUMBERS = 2**25
_POINTS_ON_A_CURVE = 21


@dataclass(frozen=True, slots=True)
class Group:
    """Sources that are shown as one: all those of a single column, or of a feature cross."""

    columns: tuple[str, ...]
    crossed: bool
    evidence: list[Evidence]
    # The number columns read together, if this column is among them.
    joint: Multivariate | None = None

    def shapes(self) -> list[Lookup | Normal]:
        """The shapes that can be evidence. They are not kept, since they may be large."""
        shapes = (evidence.shape() for evidence in self.evidence)
        return [s for s in shapes if isinstance(s, Lookup | Normal) and has_evidence(s)]


def grouped(model: Model) -> tuple[list[Group], list[str]]:
    """The groups that can be laid out in bounded time and memory, and the other groups' columns."""
    found: dict[Hashable, Group] = {}
    sizes: dict[Hashable, int] = defaultdict(int)
    key: Hashable
    for feature, evidence in model.sources():
        if isinstance(feature, VectorFeature) and isinstance(
            joint := evidence.shape(), Multivariate
        ):
            for column in joint.columns:
                key = (column,)
                found[key] = replace(found.get(key, Group((column,), False, [])), joint=joint)
                sizes[key] = max(sizes[key], joint.size // len(joint.columns))
        elif not evidence.lexicon():
            crossed, tally = feature.columns != (feature.name,), model.tally[feature]
            key = feature if crossed else feature.columns
            found.setdefault(key, Group(feature.columns, crossed, [])).evidence.append(evidence)
            values = len(tally) if isinstance(tally, Sized) else _POINTS_ON_A_CURVE
            sizes[key] = max(sizes[key], values * len(model.classes))
    groups, left_out, room = [], list[str](), _NUMBERS
    for group, size in zip(found.values(), sizes.values(), strict=True):
        if size <= min(room, _NUMBERS_AT_ONCE) and all(e.shape() for e in group.evidence):
            room -= size
            groups.append(group)
        else:
            left_out += group.columns
    return groups, list(dict.fromkeys(left_out))


def values_of(model: Model, column: str) -> Distribution:
    distribution = model.tally.distribution(column)
    assert distribution is not None, "every column that is not text has a feature of its own"
    return distribution


@dataclass(frozen=True, slots=True)
class Profile:
    """Some values of a group, each with its training rows and its summed evidence."""

    group: Group
    title: str
    names: list[str]
    rows: Floats
    lift: Floats  # log P(c | value) / P(c), as (values, classes)
    # The total variation distance of its posterior from the prior, averaged over training rows.
    strength: float
    # How many of the leading values are in numeric order. An empty cell may follow them.
    ordered: int = 0
    omitted: int = 0

    def log_odds(self, number: int) -> Floats:
        """What each value adds to the log odds of a class, against the average other class."""
        return against_rest(self.lift, number)


def profiles(model: Model, groups: list[Group]) -> list[Profile]:
    """A profile of each group that is evidence, the strongest first."""
    found = []
    for group in groups:
        if (shapes := group.shapes()) or group.joint:
            found.append((_of_cross if group.crossed else _of_column)(model, group, shapes))
    return sorted(found, key=lambda profile: -profile.strength)


def _of_cross(model: Model, group: Group, shapes: list[Lookup | Normal]) -> Profile:
    (shape,) = shapes
    assert isinstance(shape, Lookup)
    rows = shape.counts.sum(axis=1)
    lift, strengths = _lifts(model, shape.log, rows)
    ordered = len(rows) if len(shape.axes) == 1 else 0
    lines = _by_calendar(shape) if ordered else _strongest(strengths, _COMBINATIONS)
    names = [AND.join(map(clipped, n)) for n in combination_names(shape, lines, model.schema)]
    title = AND.join(clipped(axis_name(axis)) for axis in shape.axes)
    ordered -= ordered and EMPTY_SLOT in shape.slots
    strength, omitted = strengths.sum(), len(rows) - len(lines)
    return Profile(group, title, names, rows[lines], lift[lines], strength, ordered, omitted)


def _of_column(model: Model, group: Group, shapes: list[Lookup | Normal]) -> Profile:
    (column,) = group.columns
    values, kind = values_of(model, column), model.schema.by_name[column].kind
    log = np.sum([shape.log_at(values.values) for shape in shapes], axis=0)
    if group.joint:
        log = log + group.joint.log_alone(column, np.asarray(values.values))
    lift, strengths = _lifts(model, log, values.rows)
    if isinstance(values.values, list):
        lines = _strongest(strengths, LINES)
        names = [clipped(values.values[line]) for line in lines]
        rows, lift, ordered = values.rows[lines], lift[lines], 0
        omitted = len(values.values) + values.omitted - len(lines)
    else:
        names, rows, lift = _binned(values, lift, kind, rough=values.moments is not None)
        ordered, omitted = len(names), 0
    strength = strengths.sum()

    if empties := [s for s in shapes if isinstance(s, Lookup) and EMPTY_SLOT in s.slots]:
        log = np.sum([s.log[s.slots[:, 0] == EMPTY_SLOT] for s in empties], axis=0)
        blank = empties[0].counts[empties[0].slots[:, 0] == EMPTY_SLOT].sum(axis=1)
        blank_lift, strengths = _lifts(model, log, blank)
        names.append(EMPTY_CELL)
        rows, lift = np.append(rows, blank), np.vstack([lift, blank_lift])
        strength += strengths.sum()
    return Profile(group, clipped(column), names, rows, lift, strength, ordered, omitted)


def _binned(
    values: Distribution, lift: Floats, kind: Kind, *, rough: bool
) -> tuple[list[str], Floats, Floats]:
    """Numbers in a few bins: each bin's name, rows and mean lift."""
    starts = np.append(0, rank_cuts(values.rows, _RANKS))[: len(lift)]
    ends = np.append(starts[1:], len(lift))[: len(starts)] - 1
    numbers = np.asarray(values.values)
    names = []
    for low, high in zip(numbers[starts].tolist(), numbers[ends].tolist(), strict=True):
        pair = (_number(number, numbers, kind, rough=rough) for number in (low, high))
        names.append(" to ".join(dict.fromkeys(pair)))
    if len(starts) == len(lift):
        return names, values.rows, lift
    rows = np.add.reduceat(values.rows, starts)
    return names, rows, np.add.reduceat(lift * values.rows[:, None], starts) / rows[:, None]


def _number(number: float, among: Floats, kind: Kind, *, rough: bool) -> str:
    """A number as text, rounded if it is one of many or is `rough`: a point on a fitted normal."""
    span = float(among[-1] / 2 - among[0] / 2)
    if kind == "date":
        # A normal's tail can lie outside the years 1 to 9999, which `datetime` cannot hold.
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


def _strongest(strengths: Floats, most: int) -> Offsets:
    return np.argsort(-strengths, kind="stable")[:most]


def _by_calendar(shape: Lookup) -> Offsets:
    """The lines of weekdays, hours or months in their order, and then that of an empty cell."""
    slots = shape.slots[:, 0]
    return np.lexsort((slots, slots == EMPTY_SLOT))

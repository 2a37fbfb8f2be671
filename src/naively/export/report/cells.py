"""A model's evidence about cells: which sources read which columns, and what they give a value."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias, cast

import numpy as np

from naively.analysis.reasons import columns_of
from naively.arrays import Floats, Offsets
from naively.evidence.gaussian import log_density
from naively.evidence.protocol import Evidence
from naively.evidence.shapes import Axis, Bell, Lookup
from naively.model import Model
from naively.tally.bags import Bag, Words
from naively.tally.cells import Categories, Numbers
from naively.tally.joined import CALENDARS, Joined
from naively.tally.plan import AnyFeature
from naively.tally.values import Values

# Canonical texts with "" for an empty cell, or numbers with NaN.
Cells: TypeAlias = list[str] | Floats

EMPTY_SLOT, NO_SLOT = -1, -2

# A shape holds a number for each value and class: these bound one shape, and all together.
_NUMBERS_AT_ONCE = 2**22
_NUMBERS = 2**25
_CATEGORIES = 200
_BELL_POINTS = 21


@dataclass(frozen=True, slots=True)
class Group:
    """Sources that a reader takes as one: all of a column's own, or those of one join."""

    columns: tuple[str, ...]
    joined: bool
    evidence: list[Evidence]

    def shapes(self) -> list[Lookup | Bell]:
        """The shapes that can be evidence. They are laid out anew, since they may be large."""
        shapes = [cast("Lookup | Bell", evidence.shape()) for evidence in self.evidence]
        return [s for s in shapes if (s.weight if isinstance(s, Bell) else len(s.slots))]


@dataclass(frozen=True, slots=True)
class Seen:
    """Values that a column had in training, with their rows, and how many rarer ones it had."""

    cells: Cells
    rows: Floats
    omitted: int = 0


def grouped(model: Model) -> tuple[list[Group], list[str]]:
    """The groups that can be laid out in bounded time and memory, and the other groups' columns."""
    evidence: dict[tuple[tuple[str, ...], Joined | None], list[Evidence]] = defaultdict(list)
    sizes: dict[tuple[tuple[str, ...], Joined | None], int] = defaultdict(int)
    for estimator, source in zip(model.tuning.estimators, model.evidence, strict=True):
        feature = estimator.feature
        if not isinstance(feature, Words | Bag):
            key = columns_of(feature), _join(feature)
            evidence[key].append(source)
            sizes[key] = max(sizes[key], _values(model, feature) * len(model.classes))
    groups, oversized, left = [], list[str](), _NUMBERS
    for (columns, join), size in sizes.items():
        if size <= min(left, _NUMBERS_AT_ONCE):
            left -= size
            groups.append(Group(columns, join is not None, evidence[columns, join]))
        else:
            oversized += columns
    return groups, list(dict.fromkeys(oversized))


def _values(model: Model, feature: AnyFeature) -> int:
    """How many values a feature's evidence is laid out for."""
    if isinstance(feature, Categories | Joined):
        return len(model.tally[feature])
    return len(model.tally[feature]) if isinstance(feature, Values) else _BELL_POINTS


def _join(feature: AnyFeature) -> Joined | None:
    """The feature, unless it only reads one column's value, or whether it has one."""
    if isinstance(feature, Joined) and (len(feature.cuts) > 1 or feature.cuts[0].by in CALENDARS):
        return feature
    return None


def seen(model: Model, column: str) -> Seen:
    """A column's most common categories, or its numbers in order.

    A plain model keeps no numbers, so there they are points along its bell curve.
    """
    kind = model.schema.by_name[column].kind
    if kind == "binary":
        counts = model.tally[Categories(column, binary=True)]
        return Seen(np.array([0.0, 1.0]), counts.dense(counts.find(["0", "1"])).sum(axis=1))
    if kind == "category":
        counts = model.tally[Categories(column)]
        rows = counts.key_totals()
        live = int(np.count_nonzero(rows))
        keys = np.argsort(-rows, kind="stable")[: min(live, _CATEGORIES)].astype(np.int32)
        return Seen(counts.terms(keys), rows[keys], live - len(keys))
    if Values(column) in model.tally.parts:
        values = model.tally[Values(column)]
        return Seen(values.bounds()[0], values.key_totals())
    total, mean, spread = model.tally[Numbers(column)].pooled()
    z = np.linspace(-2, 2, _BELL_POINTS)
    heights, most = np.array([*map(NormalDist().pdf, z)]), np.finfo(np.float64).max
    with np.errstate(over="ignore"):
        return Seen((mean + spread * z).clip(-most, most), total * heights / heights.sum())


def slots_of(axis: Axis, cells: Cells) -> Offsets:
    """The slot of each cell, on an axis that does not go by the calendar."""
    if isinstance(cells, list):
        if axis.values is None:
            return np.array([0 if cell else EMPTY_SLOT for cell in cells], np.int64)
        slots = {value: slot for slot, value in enumerate(axis.values)} | {"": EMPTY_SLOT}
        return np.array([slots.get(cell, NO_SLOT) for cell in cells], np.int64)
    if axis.points is not None:
        found = np.searchsorted(axis.points[:-1], cells)
        found[axis.points[found] != cells] = NO_SLOT
    else:
        found = np.searchsorted(() if axis.edges is None else axis.edges, cells, "right")
    return np.where(np.isnan(cells), EMPTY_SLOT, found)


def log_of(shape: Lookup | Bell, cells: Cells) -> Floats:
    """What a shape of one column gives each cell, as (cells, classes)."""
    if isinstance(shape, Bell):
        x = np.clip(cells, shape.low, shape.high)[:, None]
        return np.where(np.isnan(x), 0, shape.weight * log_density(x, shape.means, shape.spreads))
    lines = {slot: line for line, slot in enumerate(shape.slots[:, 0].tolist())}
    found = np.array([lines.get(slot, -1) for slot in slots_of(shape.axes[0], cells).tolist()], int)
    return np.where(found[:, None] < 0, 0, shape.log[found])

"""A model's sources of evidence about cells, grouped by the columns that they read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sized
from dataclasses import dataclass

from naively.evidence.protocol import Evidence
from naively.evidence.shapes import Shape, has_evidence
from naively.model import Model
from naively.tally.feature import Distribution

# A shape holds a number for each value and class: these bound one shape, and all together.
_NUMBERS_AT_ONCE = 2**22
_NUMBERS = 2**25
_POINTS_ON_A_CURVE = 21


@dataclass(frozen=True, slots=True)
class Group:
    """Sources that a reader takes as one: all of a column's own, or those of one feature cross."""

    columns: tuple[str, ...]
    crossed: bool
    evidence: list[Evidence]

    def shapes(self) -> list[Shape]:
        """The shapes that can be evidence. They are not kept, since they may be large."""
        return [shape for e in self.evidence if (shape := e.shape()) and has_evidence(shape)]


def grouped(model: Model) -> tuple[list[Group], list[str]]:
    """The groups that can be laid out in bounded time and memory, and the other groups' columns."""
    found: dict[Hashable, Group] = {}
    sizes: dict[Hashable, int] = defaultdict(int)
    for feature, evidence in model.sources():
        if not evidence.lexicon():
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

"""A model's sources of evidence, grouped by the columns that they read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sized
from dataclasses import dataclass, replace

import numpy as np

from naively.evidence.protocol import Evidence
from naively.evidence.shapes import Lookup, Multivariate, Normal, has_evidence
from naively.model import Model
from naively.tally.feature import Distribution
from naively.tally.vectors import VectorFeature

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
    """A column's values. Where the counts keep only moments, those of the sample if it has any."""
    values = model.tally.distribution(column)
    assert values is not None, "every column that is not text has a feature of its own"
    if values.moments and model.held_out and (sampled := model.held_out.quantiles.get(column)):
        numbers, repeats = np.unique(sampled, return_counts=True)
        return Distribution(numbers, repeats * values.rows.sum() / len(sampled))
    return values

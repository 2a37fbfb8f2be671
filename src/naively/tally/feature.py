"""What it takes to be counted: a feature, and the tally that holds its counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

from numpy.typing import NDArray

from naively.arrays import Floats, Ids
from naively.schema import Rows


@dataclass(frozen=True, slots=True)
class Labelled:
    """Rows that each have a class number and a weight above zero. No weights means ones."""

    rows: Rows
    labels: Ids
    weights: Floats | None


class Addable(Protocol):
    """Counts by class that add and subtract in place, at a cost set by the other side."""

    def __init__(self, classes: int) -> None: ...

    def totals(self) -> Floats:
        """The weight counted, with the classes along the last axis."""

    def add(self, other: Self) -> None: ...

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        """A value, and its class, whose count subtracting `other` would take below zero."""

    def subtract(self, other: Self) -> None: ...

    def move_classes(self, positions: Ids, classes: int) -> None:
        """Renumber class i as `positions[i]`. An empty class is dropped by -1."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The counts in the form that is saved, which is equal for equal counts."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], classes: int) -> Self:
        """The inverse of `arrays`. Raises ValueError on arrays that it cannot have given."""


Held = TypeVar("Held", bound=Addable)


class Feature(Protocol[Held]):
    """One thing that is counted, as an immutable value. A plan is a set of features."""

    @property
    def name(self) -> str:
        """What to call it in a message."""

    @property
    def tally_type(self) -> type[Held]: ...

    def count(self, tally: Held, data: Labelled, threads: int) -> None:
        """Add the rows to the tally."""

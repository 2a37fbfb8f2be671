"""The protocol for counting: a feature, and the tally that holds its counts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively._kernel import Pages
from naively.arrays import Floats, Ids, Offsets
from naively.schema import Rows
from naively.schema.labels import Labelled

# Between the names of crossed columns, and between their values.
CROSS = " × "
EMPTY_CELL = "(empty)"


@dataclass(frozen=True, slots=True)
class Distribution:
    """The values that a column had in training, and the weight of the rows with each."""

    # Categories from the most frequent down, or numbers in ascending order.
    values: list[str] | Floats
    rows: Floats
    # How many rarer categories are not listed.
    omitted: int = 0
    # The mean and standard deviation, if only those were kept. The values then trace a normal.
    moments: tuple[float, float] | None = None


def rarity(counts: Floats, unit: float) -> Floats:
    """1 for a value that was never seen, 1/2 for one that one row had, 1/3 for two, and so on."""
    # Counts are in fixed point, so subtracting a fractional weight can leave a residue.
    rarities: Floats = 1 / (1 + np.where(counts > 1e-6 * unit, counts / unit, 0))
    return rarities


class Addable(Protocol):
    """Counts by class that add and subtract in place, in time proportional to the operand."""

    def __init__(self, classes: int) -> None: ...

    def totals(self) -> Floats:
        """The weight counted, with the classes along the last axis."""

    def add(self, other: Self) -> None: ...

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        """A value, and its class, whose count subtracting `other` would take below zero."""

    def subtract(self, other: Self) -> None: ...

    def move_classes(self, positions: Ids, classes: int) -> None:
        """Renumber class i as `positions[i]`. -1 drops an empty class, or raises ValueError."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The counts in the form that is saved, which is equal for equal counts."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], classes: int) -> Self:
        """The inverse of `arrays`. Raises ValueError on arrays that it cannot have given."""


@runtime_checkable
class Indexable(Protocol):
    """A tally that can be saved as an index, which is used in place and read only as needed."""

    def index(self, threads: int) -> NDArray[np.uint8] | None:
        """Whole pages, which are equal for equal counts. None if `arrays` serve better."""

    @classmethod
    def from_index(cls, pages: Pages, classes: int) -> Self:
        """The inverse of `index`, in a time that does not grow with the tally."""

    def read_for(self, other: Self) -> None:
        """Read the pages that adding `other` will need."""


Held = TypeVar("Held", bound=Addable)


class Feature(Generic[Held]):
    """One thing to count. A subclass is a frozen, tagged `msgspec.Struct`, and so can be saved."""

    __slots__ = ()

    # Whether `count` uses the threads it is given. Other features are counted in parallel.
    threaded: ClassVar[bool] = False
    # Whether its tally is a `TermTally` from which `max_terms` and compacting may drop terms.
    prunable: ClassVar[bool] = False

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""

    @property
    @abstractmethod
    def kinds(self) -> tuple[str, ...]:
        """The kinds that those columns may have."""

    @property
    @abstractmethod
    def tally_type(self) -> type[Held]: ...

    @abstractmethod
    def count(self, tally: Held, data: Labelled, threads: int) -> None:
        """Add the rows to the tally. `data.labels` are the tally's class numbers."""

    @property
    def name(self) -> str:
        """What a message or an explanation calls it."""
        return CROSS.join(self.columns)

    def cell(self, rows: Rows, row: int) -> str:
        """A row's value in its columns, for display."""
        cells = [rows.cell(column, row) for column in self.columns]
        return cells[0] if len(cells) == 1 else CROSS.join(cell or EMPTY_CELL for cell in cells)

    def distribution(self, tally: Held) -> Distribution | None:
        """The values of its one column over all classes, if the tally can tell."""
        return None

    def novelty(
        self, tally: Held, rows: Rows, own: Floats, unit: float, threads: int
    ) -> Floats | None:
        """How unlike the counted rows each row is, whatever its class. None if it cannot tell.

        It is near 0 for a common value, 1 or more for one never seen, and NaN for an empty cell.
        Each row's `own` weight is first taken from the counts. `unit` is the weight of one row.
        """
        return None

    def unseen(self, tally: Held, rows: Rows, picks: Offsets) -> tuple[list[str], int]:
        """The values or words of the picked rows that were never counted, and how many they hold.

        It gives nothing for an identifier, whose values are expected to be new. Every prediction
        calls it, so its cost must not grow with the tally.
        """
        return [], 0

    def respelled(self, tally: Held, new: Rows | Held) -> tuple[str, str] | None:
        """An unseen value in `new`, and a counted one that differs only in case or spacing."""
        return None

    @classmethod
    def among(cls, plan: Plan) -> list[Self]:
        """The features of this type in a plan."""
        return [feature for feature in plan if isinstance(feature, cls)]


class ColumnFeature(Feature[Held], msgspec.Struct, frozen=True):
    """A feature of a single column."""

    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


# The features that a model counts. Tallies with the same plan can be added.
Plan: TypeAlias = tuple[Feature[Any], ...]

"""The protocol for counting: a model's classes, a feature, and the tally that holds its counts."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from naively.base.errors import NaivelyError
from naively.base.limits import MAX_CLASSES
from naively.base.options import Label
from naively.base.types import Arrays, Floats, Ids, Offsets, Record
from naively.schema import EVERY_ROW, Labelled, Rows, canonical

_NOT_FINITE = {"nan", "inf", "-inf"}

# Between the names of crossed columns, and between their values.
CROSS = " × "
EMPTY_CELL = "(empty)"


class Classes:
    """An immutable, sorted set of labels, in which 1, 1.0 and "1" are one class.

    Each row is in exactly one class of the `partition`: all of them, or else EVERY_ROW alone.
    """

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.labels = tuple(sorted(labels, key=_rank))
        self.texts = tuple(canonical(label) for label in self.labels)
        self._numbers = {text: number for number, text in enumerate(self.texts)}
        self.partition = range(self._numbers.get(EVERY_ROW, 0), len(self.labels))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Label]:
        return iter(self.labels)

    def __getitem__(self, number: int) -> Label:
        return self.labels[number]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Classes) and self.texts == other.texts

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must not walk the attributes, to which another reader may be adding `named`.
        return Classes, (self.labels,)

    @cached_property
    def named(self) -> "Classes":
        """These classes without EVERY_ROW."""
        return Classes(self.labels[: self._numbers.get(EVERY_ROW)])

    def find(self, labels: Iterable[Label]) -> Ids:
        """The number of each label's class, or -1."""
        texts = labels.texts if isinstance(labels, Classes) else map(canonical, labels)
        return np.array([self._numbers.get(text, -1) for text in texts], np.int32)

    def including(self, labels: Iterable[Label]) -> "Classes":
        """These classes and any new ones among `labels`. The same object if none is new."""
        arrivals = {canonical(label): label for label in labels}
        new = [self._coerced(v, text) for text, v in arrivals.items() if text not in self._numbers]
        if len(self) + len(new) > MAX_CLASSES:
            cause = f"The label has more than {MAX_CLASSES:,} different values"
            fix = "Check that the label is the column to predict."
            raise NaivelyError(f"{cause}, which is the limit on classes.", fix)
        return Classes([*self.labels, *new]) if new else self

    def overall(self, counts: Floats) -> Floats:
        """The count in all rows, from those in each class along the last axis."""
        return np.asarray(counts[..., self.partition.start :].sum(axis=-1))

    def spread(self, values: Floats, fewer: "Classes", fill: float = 0) -> Floats:
        """Widen `values` from the classes in `fewer` to these, with `fill` in the new columns."""
        wider = np.full((len(values), len(self)), fill, float)
        wider[:, self.find(fewer)] = values
        return wider

    def _coerced(self, label: Label, text: str) -> Label:
        """A new label cast to the type of the others: beside 1 and 2, a file's "3" becomes 3."""
        kind = type(self.labels[0]) if self.labels and self.texts[0] else type(label)
        if kind is type(label) or kind is str:
            return kind(label)
        try:
            converted = text == "true" if kind is bool else kind(text)
        except ValueError:
            return label
        return converted if canonical(converted) == text and text not in _NOT_FINITE else label


def _rank(label: Label) -> tuple[bool, bool, Label]:
    """Numbers come first, then strings, and last the class that counts every row."""
    return label == EVERY_ROW, isinstance(label, str), label


class Distribution(Record):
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

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or other.totals().shape != self.totals().shape:
            return False
        theirs = other.arrays()
        return all(np.array_equal(array, theirs[name]) for name, array in self.arrays().items())

    def totals(self) -> Floats:
        """The weight counted, with the classes along the last axis."""

    def add(self, other: Self) -> None: ...

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        """A value, and its class, whose count subtracting `other` would take below zero."""

    def subtract(self, other: Self) -> None: ...

    def move_classes(self, positions: Ids, classes: int) -> None:
        """Renumber class i as `positions[i]`. -1 drops an empty class, or raises ValueError."""

    def arrays(self) -> Arrays:
        """The counts in the form that is saved, which is equal for equal counts."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
        """The inverse of `arrays`. Raises ValueError on arrays that it cannot have given."""


Held = TypeVar("Held", bound=Addable)


class Feature(Generic[Held]):
    """One thing to count. A subclass is a tagged `Record`, and so can be saved."""

    __slots__ = ()

    tally_type: ClassVar[type[Addable]]
    # Whether `count` uses several threads. Other features are counted in parallel.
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

    @abstractmethod
    def count(self, tally: Held, data: Labelled) -> None:
        """Add the rows to the tally. `data.labels` are the tally's class numbers."""

    @classmethod
    def count_together(cls, parts: "Parts", data: Labelled) -> "Parts":
        """Count all the features of this type at once, if that is quicker. Returns those left."""
        return parts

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

    def novelty(self, tally: Held, rows: Rows, own: Floats, unit: float) -> Floats | None:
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

    @classmethod
    def among(cls, plan: "Plan") -> list[Self]:
        """The features of this type in a plan."""
        return [feature for feature in plan if isinstance(feature, cls)]


class ColumnFeature(Feature[Held], Record):
    """A feature of a single column."""

    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


# The features that a model counts. Tallies with the same plan can be added.
Plan: TypeAlias = tuple[Feature[Any], ...]
# Each feature with its tally.
Parts: TypeAlias = dict[Feature[Any], Any]

"""What a model counts: its classes, its features, and the tally, which adds and subtracts."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np

from naively.base.errors import NaivelyError
from naively.base.limits import MAX_CLASSES
from naively.base.options import Label, in_parallel
from naively.base.types import Floats, Ids, Mask, Offsets, Record
from naively.model.counts import Addable, Counts, CountTable
from naively.model.history import HeldRows
from naively.model.vocabulary import TermTally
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


# From this total on, its rounding error can be as large as the smallest possible count.
_ROUNDING_FROM = 2**16
# On fewer rows, threads spend their time waiting for the GIL.
_ROWS_FOR_THREADS = 2**14


class Tally:
    """The weight of each class, and one tally for each feature of a plan.

    Every class in `classes` has a weight above zero. `pruned` says that rare terms were thrown
    away, so that the counts are no longer exact. `held` has the rows' hashes, for a tuned model.
    """

    def __init__(self, plan: Plan) -> None:
        self.classes = Classes()
        self.rows = Counts(0)
        self.parts: Parts = {f: f.tally_type(0) for f in plan}
        self.pruned = False
        self.held: HeldRows | None = None

    @property
    def plan(self) -> Plan:
        return tuple(self.parts)

    @property
    def weights(self) -> Floats:
        """The weight of each class, which is its number of rows unless rows were weighted."""
        return self.rows.totals()

    @property
    def total(self) -> float:
        """The weight of all rows, of which each counts once, however many labels it has."""
        return float(self.classes.overall(self.weights))

    def __getitem__(self, feature: Feature[Held]) -> Held:
        return cast("Held", self.parts[feature])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Tally)
            and self.classes == other.classes
            and self.rows == other.rows
            and self.parts == other.parts
            and (self.held == other.held or not (self.held and other.held))
        )

    def count(self, data: Labelled) -> None:
        """Count labelled rows, adding any new class."""
        if not data.rows.size:
            return
        self.admit(data.values)
        data = data.replace(labels=self.classes.find(data.values)[data.labels])
        self.rows.count(np.zeros(data.rows.size, np.int32), data.labels, data.weights)
        waiting = dict(self.parts)
        for kind in {type(feature) for feature in self.parts}:
            waiting = kind.count_together(waiting, data)
        # A threaded feature is counted by all threads, and any other by one of them.
        if data.rows.size >= _ROWS_FOR_THREADS:
            serial = [(f, waiting.pop(f)) for f in [*waiting] if not f.threaded]
            in_parallel(lambda pair: pair[0].count(pair[1], data), serial)
        for feature, part in waiting.items():
            feature.count(part, data)

    def distribution(self, column: str) -> Distribution | None:
        """The values that a column had, if any feature keeps them. Numbers go before words."""
        found = (f.distribution(part) for f, part in self.parts.items() if f.columns == (column,))
        return min(filter(None, found), key=lambda d: isinstance(d.values, list), default=None)

    def without(self, features: Collection[Feature[Any]]) -> "Tally":
        """A tally of the other features, which shares their counts with this one."""
        rest = copy.copy(self)
        rest.parts = {f: part for f, part in self.parts.items() if f not in features}
        return rest

    def without_guesses(self) -> "Tally":
        """A tally without the copies of features that also count rows with guessed labels."""
        return self.without([f for f in self.parts if getattr(f, "guessed", False)])

    def add(self, other: "Tally") -> None:
        """Add a tally with the same plan. `other` is consumed."""
        # Read an index's pages first, so that a damaged file is found before any count changes.
        for feature, part in self.parts.items():
            if isinstance(part, TermTally):
                part.read_for(other.parts[feature])
        self.admit(other.classes)
        other._renumber(self.classes)
        self.rows.add(other.rows)
        for feature, part in self.parts.items():
            part.add(other.parts[feature])
        self.pruned |= other.pruned
        if self.held and other.held:
            self.held.add(other.held)

    def shortfall(self, other: "Tally") -> str | None:
        """Why `other` cannot be subtracted, or None if it can. This renumbers its classes."""
        for label, number in zip(other.classes, self.classes.find(other.classes), strict=True):
            if number < 0:
                return f"the model has no class {label!r}"
        other._renumber(self.classes)
        if short := self.rows.shortfall(other.rows):
            return f"class {self.classes[short[1]]!r} has fewer rows than these"
        lacking = self.held.lacks(other.held).sum() if self.held and other.held else 0
        for feature, part in other.parts.items():
            # The hashes give a plainer reason than the key of a cross or of a tree's node would.
            if lacking and len(feature.columns) > 1:
                continue
            if short := self.parts[feature].shortfall(part):
                value = repr(short[0]) if short[0] else "these numbers"
                return (
                    f"in {feature.name!r}, class {self.classes[short[1]]!r} does not have "
                    f"{value} as often as these rows do"
                )
        if lacking:
            return f"at least {lacking:,} of them {'was' if lacking == 1 else 'were'} not learned"
        return None

    def classes_without(self, other: "Tally") -> Classes:
        """The classes that subtracting `other` would leave. Raises if it cannot be subtracted."""
        if reason := self.shortfall(other):
            raise _never_learned(reason)
        emptied = _emptied(self.weights, other.weights)
        if len(self.classes.partition) < len(self.classes):
            self._check_labels_left(other, emptied)
        if not emptied.any():
            return self.classes
        if emptied.all():
            fix = "Keep some rows, or train a new model."
            raise NaivelyError("Forgetting these rows would leave the model with none.", fix)
        for feature, part in self.parts.items():
            left = emptied & _left_over(part, other.parts[feature], emptied)
            if left.any():
                raise _never_learned(
                    f"class {self.classes[int(left.argmax())]!r} would have no rows left, "
                    f"yet still have counts in {feature.name!r}"
                )
        return Classes(compress(self.classes, ~emptied))

    def subtract(self, other: "Tally", staying: Classes | None = None) -> None:
        """Subtract a tally with the same plan, which is consumed. A refusal changes nothing here.

        A caller that has just asked `classes_without` passes its answer as `staying`.
        """
        staying = self.classes_without(other) if staying is None else staying
        self.rows.subtract(other.rows)
        for feature, part in self.parts.items():
            part.subtract(other.parts[feature])
        self._renumber(staying)
        if self.held and other.held:
            self.held.subtract(other.held)

    def prune(self, keep: int | None, above: int = 0) -> None:
        """Cut each vocabulary of over `above` terms to its `keep` most frequent. None keeps all."""
        for feature, part in self.parts.items():
            if keep and feature.prunable and part.sizes().sum() > max(above, keep):
                self.pruned |= part.prune(keep)

    def _check_labels_left(self, other: "Tally", emptied: Mask) -> None:
        """Refuse to forget rows with fewer labels than they were learned with, or every label."""
        parts = ((part, other[feature]) for feature, part in self.parts.items())
        for mine, theirs in [(self.rows, other.rows), *parts]:
            if isinstance(mine, CountTable) and (number := mine.above_last(theirs)) is not None:
                label = self.classes[number]
                raise _never_learned(f"the model learned them with the label {label!r}")
        if emptied[:-1].all() and not emptied[-1]:
            fix = "Keep some rows that have one, or train a new model."
            raise NaivelyError("Forgetting these rows would leave the model with no label.", fix)

    def admit(self, labels: Iterable[Label]) -> None:
        self._renumber(self.classes.including(labels))

    def _renumber(self, classes: Classes) -> None:
        if classes != self.classes:
            positions = classes.find(self.classes)
            for part in (self.rows, *self.parts.values()):
                part.move_classes(positions, len(classes))
        self.classes = classes


def _emptied(held: Floats, taken: Floats) -> Mask:
    """For each class, whether subtracting `taken` leaves nothing, to within rounding."""
    is_exact = (held < 2**53) & (held % 1 == 0) & (taken % 1 == 0)
    residue = np.where(is_exact, 0, held * 2**-48)
    return held - taken <= residue


def _left_over(part: Any, taken: Any, leaving: Mask) -> Mask:
    """Which classes would keep some count in `part`."""
    held = part.totals()
    if held[..., leaving].max(initial=0) < _ROUNDING_FROM:
        # The tallies may differ in their groups of terms, so only their sums are compared.
        return ~_emptied(*(np.atleast_2d(each).sum(axis=0) for each in (held, taken.totals())))
    # Rounding in a large total can hide a small count, so subtract on a copy and see.
    trial = copy.deepcopy(part)
    trial.subtract(taken)
    positions = np.where(leaving, -1, np.cumsum(~leaving) - 1).astype(np.int32)
    try:
        trial.move_classes(positions, int(np.count_nonzero(~leaving)))
    except ValueError:
        return leaving
    return np.zeros_like(leaving)


def _never_learned(reason: str) -> NaivelyError:
    return NaivelyError(
        f"These rows cannot be forgotten: {reason}. Nothing was changed.",
        "Give only rows that the model has learned, with the same labels and weights.",
    )

"""All the counts of a model: its persistent state, which adds and subtracts."""

import copy
from collections.abc import Collection, Iterable
from itertools import compress
from typing import Any, cast

import numpy as np

from naively.base.errors import NaivelyError
from naively.base.options import Label, in_parallel
from naively.base.types import Floats, Mask
from naively.model.counts import Counts, CountTable
from naively.model.feature import Classes, Distribution, Feature, Held, Parts, Plan
from naively.model.history import HeldRows
from naively.model.vocabulary import TermTally
from naively.schema import Labelled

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

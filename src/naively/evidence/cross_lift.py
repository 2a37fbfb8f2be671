"""Feature crosses in a tuned model: the lift of a combination, and of its interaction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Offsets
from naively.evidence.lift import (
    CellLifts,
    LiftEvidence,
    LiftFamily,
    Reals,
    Weight,
    lift,
    shares,
    without,
)
from naively.evidence.shapes import Axis, Lookup
from naively.evidence.shapley import shapley_values
from naively.options import Amount
from naively.schema import Rows
from naively.tally.crosses import Discretizer, FeatureCross, Slot, terms_of
from naively.tally.tally import Tally


class CrossLift(LiftFamily, msgspec.Struct, frozen=True, tag="joint"):
    """Two sources: the lift over the class shares, and over what independence would predict."""

    feature: FeatureCross
    smoothing: Amount
    weights: tuple[Weight, Weight] = (1, 1)

    def sources(self, tally: Tally) -> CrossSources:
        return CrossSources(self, tally)

    def estimate(self, tally: Tally) -> CrossEvidence:
        return CrossEvidence(self, tally)


class CrossEvidence(LiftEvidence):
    def by_column(self, rows: Rows, threads: int) -> Iterator[tuple[str, Floats]]:
        codes, keys = self._sources.locate(rows)
        terms, values = self._shapley_values
        lines = np.searchsorted(terms, keys[:, 0])
        lines[np.append(terms, -1)[lines] != keys[:, 0]] = len(terms)
        return zip(self._family.feature.columns, values[:, lines[codes]], strict=True)

    @cached_property
    def _shapley_values(self) -> tuple[Ids, Floats]:
        """The ids of the combinations in order, and their values, then zeros for an unseen one."""
        axes, slots, keys = self._sources.layout()
        order = np.argsort(keys[:, 0])
        reading = self._sources.read(keys[order], None)
        log, counts = self._sum(reading).T, reading.counts.T
        values = shapley_values(Lookup(axes, slots[order], log, counts, sum(self._weights)))
        return keys[order, 0], np.pad(values, [(0, 0), (0, 1), (0, 0)])


def cross_logs(
    cell: Reals, first: Reals, last: Reals, prior: Reals, smoothing: float
) -> list[Reals]:
    """The two sources of a cross, from the counts of its cells and of their two marginals."""
    if_independent = shares(prior * lift(first, prior, smoothing) * lift(last, prior, smoothing))
    return [np.log(lift(cell, expected, smoothing)) for expected in (prior, if_independent)]


class CrossSources:
    """A key is the ids of three terms: a combination and its two marginals."""

    def __init__(self, settings: CrossLift, tally: Tally) -> None:
        self._feature, self._smoothing = settings.feature, settings.smoothing
        self._tally, self._totals = tally[self._feature], tally.weights[:, None]

    def locate(self, rows: Rows) -> tuple[Offsets, Ids]:
        # A column that the caller left out is unknown, whereas an empty cell can be evidence.
        if rows.partial and not set(rows.absent).isdisjoint(self._feature.columns):
            return np.zeros(rows.size, np.int64), np.full((1, 3), -1, np.int32)
        codes, terms = self._feature.read(rows)
        return codes, self._tally.find(terms).reshape(-1, 3)

    def read(self, keys: Ids, own: Floats | None) -> CellLifts:
        cell, first, last = (
            without(np.ascontiguousarray(self._tally.dense(ids).T), own) for ids in keys.T.copy()
        )
        prior = shares(without(self._totals, own))
        logs = cross_logs(cell, first, last, prior, self._smoothing)
        return CellLifts(logs, cell, cell.sum(axis=0) > 0)

    def layout(self) -> tuple[tuple[Axis, ...], Ids, Ids]:
        discretizers = self._feature.cuts
        terms = sorted(self._tally.terms(self._tally.live()))
        found = [slots for term in terms if (slots := _combination(term, discretizers))]
        columns = [[slots[at] for slots in found] for at in range(len(discretizers))]
        axes, numbers = zip(*map(_axis, discretizers, columns), strict=True)
        return axes, np.column_stack(numbers), self._tally.find(terms_of(columns)).reshape(-1, 3)


def _combination(term: str, discretizers: Sequence[Discretizer]) -> list[Slot]:
    """The slots that a term stands for. There are none for a marginal or an invalid term."""
    with suppress(msgspec.DecodeError):
        slots: list[Slot] = msgspec.json.decode(term, type=list[Slot])
        if len(slots) == len(discretizers) and all(map(Discretizer.has, discretizers, slots)):
            return slots
    return []


def _axis(discretizer: Discretizer, slots: Sequence[Slot]) -> tuple[Axis, Ids]:
    """A discretizer's axis, and the slots as positions on it."""
    values = sorted({slot for slot in slots if isinstance(slot, str)})
    numbers: dict[Slot, int] = {None: -1, **{value: at for at, value in enumerate(values)}}
    numbered = np.array([numbers.get(slot, slot) for slot in slots], np.int32)
    column, by, edges = discretizer.column, discretizer.by, discretizer.edges
    if by == "value":
        return Axis(column, values=values), numbered
    if by == "edges" or by == "filled":
        return Axis(column, edges=np.array(edges) if edges else None), numbered
    return Axis(column, calendar=by), numbered

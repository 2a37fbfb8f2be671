"""Feature crosses: discretized columns counted jointly, and the lift of each combination."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Annotated, ClassVar, Literal, TypeAlias

import msgspec
import numpy as np

from naively.base.errors import DamagedError
from naively.base.options import Amount
from naively.base.types import Floats, Ids, Integers, Offsets, Record, combined, renumbered
from naively.model import lift
from naively.model.lift import CellEvidence, CellFamily, Layout, Reading
from naively.model.shapes import EMPTY_SLOT, Axis
from naively.model.tally import CROSS, Feature, Tally
from naively.model.vocabulary import TermTally
from naively.schema import Labelled, Rows

# A category's text, or the number of a bin or of a day, hour or month. None is an empty cell.
Slot: TypeAlias = str | int | None

MAX_CROSSED = 6
_MAX_EDGES = 16
_CALENDARS = {"weekday": 7, "hour": 24, "month": 13}

_DAY, _HOUR = 86_400, 3_600
# The first day of 1970 was a Thursday.
_FIRST_WEEKDAY = 3


class Discretizer(Record, omit_defaults=True):
    """Maps a column's cells to a few discrete *slots*.

    A category is split by its `value`, or by whether it is `filled`. A number or date is binned by
    `edges`, and a date may instead be split by a calendar unit in UTC.
    """

    column: str
    by: Literal["value", "filled", "edges", "weekday", "hour", "month"]
    edges: Annotated[tuple[float, ...], msgspec.Meta(max_length=_MAX_EDGES)] = ()

    def __post_init__(self) -> None:
        if list(self.edges) != sorted(set(self.edges)):
            raise ValueError("the edges of a crossed column are not in order")

    @property
    def size(self) -> int:
        """How many slots it numbers, unless it goes by value."""
        return _CALENDARS.get(self.by, len(self.edges) + 1)

    def read(self, rows: Rows) -> tuple[Integers, Sequence[Slot]]:
        """Each row's index into a list of slots, the first of which is the empty cell."""
        if self.by == "value":
            cells = rows.categories(self.column)
            return cells.codes + 1, [None, *cells.values]
        if self.by == "filled":
            return (rows.categories(self.column).codes >= 0).view(np.uint8), [None, 0]
        x, slots = rows.numbers(self.column), [None, *range(self.size)]
        filled = ~np.isnan(x)
        if self.by != "edges":
            return (_by_calendar(np.where(filled, x, 0), self.by) + 1) * filled, slots
        # With so few edges, comparing with each is faster than a search.
        codes = filled.view(np.uint8)
        for edge in self.edges:
            codes += x >= edge
        return codes, slots

    def lay_out(self, slots: Sequence[Slot]) -> tuple[Axis, list[int]]:
        """Its axis, and the slots as positions on it. Raises KeyError for a slot that it lacks."""
        listed: Sequence[Slot] = range(self.size)
        if self.by == "value":
            listed = sorted({slot for slot in slots if isinstance(slot, str)})
            axis = Axis(self.column, values=listed)
        elif self.by == "edges" or self.by == "filled":
            axis = Axis(self.column, edges=np.array(self.edges) if self.edges else None)
        else:
            axis = Axis(self.column, calendar=self.by)
        positions = {slot: at for at, slot in enumerate([None, *listed], EMPTY_SLOT)}
        return axis, [positions[slot] for slot in slots]


def _by_calendar(seconds: Floats, unit: str) -> Offsets:
    days, rest = np.divmod(np.floor(seconds).astype(np.int64), _DAY)
    if unit == "month":
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        return np.asarray(months % 12 + 1)
    return np.asarray(rest // _HOUR if unit == "hour" else (days + _FIRST_WEEKDAY) % 7)


class FeatureCross(Feature[TermTally], Record, tag="joined"):
    """How often each combination of slots occurs.

    A combination is counted under its JSON text, such as `["red",2]`. Its two marginals, all but
    the last slot and the last slot alone, are counted too, as `<["red"]` and `>[2]`, so that
    scoring a row takes three look-ups and never a pass over the table.
    """

    cuts: Annotated[tuple[Discretizer, ...], msgspec.Meta(min_length=1, max_length=MAX_CROSSED)]

    tally_type: ClassVar = TermTally
    kinds: ClassVar = ("category", "binary", "number", "date")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(each.column for each in self.cuts)

    @property
    def name(self) -> str:
        names = (f"{d.column} ({d.by})" if d.by in _CALENDARS else d.column for d in self.cuts)
        return CROSS.join(names)

    def read(self, rows: Rows) -> tuple[Offsets, list[str]]:
        """Each row's combination, and three terms for each combination: see `_terms_of`."""
        read = [discretizer.read(rows) for discretizer in self.cuts]
        codes, examples = combined([own for own, _ in read])
        columns = [[slots[code] for code in own[examples].tolist()] for own, slots in read]
        return codes, _terms_of(columns)

    def count(self, tally: TermTally, data: Labelled) -> None:
        (codes, terms), classes = self.read(data.rows), tally.classes
        # Summing first saves two of three passes over the rows, and sums of weights are exact.
        codes, pairs = renumbered(codes * classes + data.labels, len(terms) * classes)
        weights = np.bincount(codes, data.weights).astype(np.float64).repeat(3)
        combinations, labels = np.divmod(pairs.astype(np.int64), classes)
        keys = (3 * combinations[:, None] + np.arange(3)).ravel().astype(np.int32)
        tally.count_values(terms, keys, labels.astype(np.int32).repeat(3), weights)


def _terms_of(columns: Sequence[Sequence[Slot]]) -> list[str]:
    """For each combination, given by column: its own term, then those of its marginals."""
    *firsts, last = (map(_spelled, slots) for slots in columns)
    heads = map(",".join, zip(*firsts, strict=True)) if firsts else repeat("")
    terms, comma = list[str](), "," * bool(firsts)
    for head, tail in zip(heads, last, strict=False):
        terms += f"[{head}{comma}{tail}]", f"<[{head}]", f">[{tail}]"
    return terms


@lru_cache(maxsize=4096)
def _spelled(slot: Slot) -> str:
    return json.dumps(slot)


class CrossLift(CellFamily, tag="joint"):
    """Two lifts: over the class shares, and over what independence would predict.

    A key is the ids of three terms: a combination and its two marginals.
    """

    feature: FeatureCross
    smoothing: Amount
    weights: tuple[Amount, Amount] = (1, 1)

    def locate(self, tally: Tally, rows: Rows) -> tuple[Offsets, Ids]:
        # A column that the caller left out is unknown, whereas an empty cell can be evidence.
        if rows.partial and not set(rows.absent).isdisjoint(self.feature.columns):
            return np.zeros(rows.size, np.int64), np.full((1, 3), -1, np.int32)
        codes, terms = self.feature.read(rows)
        return codes, tally[self.feature].find(terms).reshape(-1, 3)

    def read(self, tally: Tally, keys: Ids, own: Floats | None) -> Reading:
        table = tally[self.feature]
        cell, first, last = (lift.counts_at(table, ids, own) for ids in keys.T.copy())
        prior = lift.shares(lift.without(tally.weights[:, None], own))
        logs = lift.cross_logs(cell, first, last, prior, self.smoothing)
        return Reading(logs, cell, cell.sum(axis=0) > 0)

    def layout(self, tally: Tally) -> Layout:
        table, discretizers = tally[self.feature], self.feature.cuts
        terms = sorted(term for term in table.terms(table.live()) if term[:1] == "[")
        try:
            found = msgspec.convert(json.loads(f"[{','.join(terms)}]"), list[list[Slot]])
            columns = [[slots[at] for slots in found] for at in range(len(discretizers))]
            axes, positions = zip(*map(Discretizer.lay_out, discretizers, columns), strict=True)
        except (ValueError, LookupError) as error:
            raise DamagedError.of("The model", "a cross has a value that it cannot have") from error
        keys = table.find(_terms_of(columns)).reshape(-1, 3)
        return axes, np.array(positions, np.int32).T, keys

    def estimate(self, tally: Tally) -> "_CrossEvidence":
        return _CrossEvidence(self, tally)


class _CrossEvidence(CellEvidence):
    def by_column(self, rows: Rows) -> Iterator[tuple[str, Floats]]:
        codes, keys = self._family.locate(self._tally, rows)
        lines, values = self._shapley_values
        return zip(self._family.feature.columns, values[:, lines[keys[codes, 0]]], strict=True)

    @cached_property
    def _shapley_values(self) -> tuple[Offsets, Floats]:
        """Each term id's line, and the lines' Shapley values. Unseen ids get a last line of 0."""
        shape, keys = self._laid_out()
        lines = np.full(len(self._tally[self._family.feature]) + 1, -1)
        lines[keys[:, 0]] = np.arange(len(keys))
        return lines, np.pad(shape.shapley_values(), [(0, 0), (0, 1), (0, 0)])

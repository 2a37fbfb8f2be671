"""Each column's whole effect, with its part of every feature cross, condensed for a chart."""

import calendar
from collections import defaultdict
from collections.abc import Iterator, Sequence, Sized
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from naively.answer.display import as_cell, clipped, column_names, distinct, in_brackets, range_name
from naively.answer.reasons import double_counting, marginals
from naively.base.types import Floats, Offsets, Record, sums_by
from naively.model import Categories, Model
from naively.model.bins import rank_cuts
from naively.model.familiarity import RULED_OUT
from naively.model.shapes import EMPTY_SLOT, Axis, Lookup, Multivariate, Normal, Shape, has_evidence
from naively.model.tally import EMPTY_CELL, Distribution
from naively.model.trees import mean_effects
from naively.schema import Column

# A shape holds a number for each value and class: these bound one shape, and all together.
_NUMBERS_AT_ONCE = 2**22
_NUMBERS = 2**25
_POINTS_ON_A_CURVE = 21
LINES = 12
# The quantiles at which numbers are binned: denser in both tails, like the model's own bins.
_RANKS = (1 - np.cos(np.pi * np.arange(1, 24) / 24)) / 2
# A value is rare if it has fewer rows than this. That limit is clipped to these shares of all rows.
_RARE_ROWS, _RARE_SHARES = 20, (0.005, 0.025)
_CALENDARS = {
    "weekday": list(calendar.day_name),
    "hour": [f"{hour:02}:00" for hour in range(24)],
    "month": list(calendar.month_name),
}

_Part: TypeAlias = Lookup | Normal | Multivariate


def laid_out(model: Model) -> tuple[list[Shape], list[str]]:
    """All the evidence but terms, in bounded time and memory, and the columns of what is not."""
    shapes, left_out, room = [], list[str](), _NUMBERS
    for feature, evidence in model.by_feature:
        if evidence.lexicon():
            continue
        tally = model.tally[feature]
        values = len(tally) if isinstance(tally, Sized) else _POINTS_ON_A_CURVE
        size = values * len(model.classes) // len(feature.columns)
        if size > min(room, _NUMBERS_AT_ONCE) or not isinstance(shape := evidence.shape(), Shape):
            left_out += feature.columns
        elif has_evidence(shape):
            shapes.append(shape)
            room -= size
    return shapes, list(dict.fromkeys(left_out))


def values_of(model: Model, column: str) -> Distribution:
    """A column's values. Where the counts keep only moments, those of the sample if it has any."""
    values = model.tally.distribution(column)
    assert values is not None, "every column that is not text has a feature of its own"
    if values.moments and model.held_out and (sampled := model.held_out.quantiles.get(column)):
        numbers, repeats = np.unique(sampled, return_counts=True)
        return Distribution(numbers, repeats * values.rows.sum() / len(sampled))
    return values


def axis_name(axis: Axis) -> str:
    return f"{axis.column} ({axis.calendar})" if axis.calendar else axis.column


def line_names(model: Model, table: Lookup, lines: Offsets) -> list[list[str]]:
    """For each of these lines, what it holds in each of the table's columns."""
    # The slot of an empty cell is -1.
    by_axis = [[*_slot_names(model, axis), EMPTY_CELL] for axis in table.axes]
    return [[*map(list.__getitem__, by_axis, slots)] for slots in table.slots[lines].tolist()]


def _slot_names(model: Model, axis: Axis) -> list[str]:
    column = model.schema.by_name[axis.column]
    if axis.calendar:
        return _CALENDARS[axis.calendar]
    if axis.points is not None:
        return [as_cell(point, column) for point in axis.points.tolist()]
    if axis.edges is None or not len(axis.edges):
        return ["(not empty)"] if axis.values is None else distinct(axis.values)
    # A bin is named by the numbers that it held, since its edges lie between them.
    # If the counts have rounded those away, it is named by the two around it.
    numbers = np.asarray(values_of(model, axis.column).values)
    bounds = pairwise([0, *np.searchsorted(numbers, axis.edges), len(numbers)])
    ends = np.sort([(start, end - 1) for start, end in bounds]).clip(0, len(numbers) - 1)
    return [range_name(numbers, first, last, column) for first, last in ends]


class Profile(Record, eq=False):
    """Some values of a column, each with its training rows and its summed evidence."""

    column: str
    title: str
    names: list[str]
    rows: Floats
    lift: Floats  # log P(c | value) / P(c), as (values, classes)
    # The total variation distance of its posterior from the prior, averaged over training rows.
    strength: float
    # How many of the leading values are in numeric order. Words and an empty cell may follow them.
    ordered: int = 0
    omitted: int = 0
    # Whether the values are the classes' means, as the model knows no value that occurred.
    means: bool = False
    # As `lift`, if crosses have a part in it: that part, and what each value says by itself.
    shared: tuple[Floats, Floats] | None = None

    def common(self, total: float) -> list[int]:
        """The values that are not rare among this many rows. Chance sets a rare value's effect."""
        least = total * np.clip(_RARE_ROWS / total, *_RARE_SHARES)
        return [line for line, rows in enumerate(self.rows.tolist()) if rows >= least]

    def log_odds(self, number: int) -> Floats:
        """What each value adds to the log odds of a class, against the average other class."""
        odds = _against_rest(self.lift, number)
        if self.shared is None:
            return odds
        return odds - double_counting(odds, *(_against_rest(log, number) for log in self.shared))


def profiles(model: Model, shapes: Sequence[Shape], left_out: Sequence[str]) -> list[Profile]:
    """A profile of each column and calendar unit that is evidence, the strongest first."""
    # By column: its own evidence, and its part of what it gives with others.
    own, shared = (defaultdict[str, list[_Part]](list) for _ in range(2))
    by_calendar = defaultdict[Axis, list[Lookup]](list)
    drawn = set(model.schema.used) - {*left_out, *model.schema.names("text")}
    for shape in shapes:
        if isinstance(shape, Lookup) and (shape.axes[1:] or shape.axes[0].calendar):
            for axis, table in zip(shape.axes, shape.by_axis(), strict=True):
                (by_calendar[axis] if axis.calendar else shared[axis.column]).append(table)
        elif isinstance(shape, Lookup | Normal):
            own[shape.axes[0].column].append(shape)
        elif isinstance(shape, Multivariate):
            for column in shape.columns:
                shared[column].append(shape)
        else:
            for column in drawn.intersection(shape.forest.columns):
                shared[column].append(mean_effects(shape, column, values_of(model, column)))
    found = [_of_calendar(model, axis, tables) for axis, tables in by_calendar.items()]
    for column, title in column_names(model.schema).items():
        if column in drawn and (own[column] or shared[column]):
            found.append(_of_column(model, column, title, own[column], shared[column]))
    return sorted(found, key=lambda profile: -profile.strength)


def lifts(log: Floats, prior: Floats) -> Floats:
    """The log lift, log P(c | x) / P(c), for each line of evidence taken alone."""
    log = (log - log.max(axis=1, keepdims=True, initial=-1e300)).clip(RULED_OUT)
    lift: Floats = log - np.log((np.exp(log) @ prior).clip(1e-300))[:, None]
    return lift


def _against_rest(log: Floats, number: int) -> Floats:
    """The log odds that each line of evidence gives one class, against the mean of the others."""
    others = np.delete(log, number, axis=1)
    rest = np.logaddexp.reduce(others, axis=1) - np.log(max(others.shape[1], 1))
    odds: Floats = log[:, number] - rest
    return odds


def lifts_and_strengths(model: Model, log: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Each value's lifts, and its part of the strength."""
    weights = model.tally.weights
    shares = weights / weights.sum()
    lift = lifts(log, shares)
    return lift, np.abs(np.expm1(lift)) @ shares / 2 * rows / weights.sum()


def _of_calendar(model: Model, axis: Axis, tables: Sequence[Lookup]) -> Profile:
    """Weekdays, hours or months in their order, and then an empty cell."""
    names = [*_slot_names(model, axis), EMPTY_CELL]
    log, rows = np.zeros((len(names), len(model.classes))), np.zeros(len(names))
    for table in tables:
        log[table.slots[:, 0]] += table.log
        rows[table.slots[:, 0]] = table.counts.sum(axis=1)
    seen = np.flatnonzero(rows)
    lift, strengths = lifts_and_strengths(model, log[seen], rows[seen])
    shown, ordered = [names[at] for at in seen], int(np.count_nonzero(rows[:-1]))
    title = clipped(axis_name(axis))
    return Profile(axis.column, title, shown, rows[seen], lift, strengths.sum(), ordered)


def _of_column(
    model: Model, column: str, title: str, own: Sequence[_Part], parts: Sequence[_Part]
) -> Profile:
    marginal = marginals(model)[column].shape() if parts else None
    values, described = values_of(model, column), model.schema.by_name[column]

    def read(cells: list[str] | Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Strengths, and as (values, 3, classes): the lifts, their shared part and the marginal."""
        texts = numbers = cells
        if described.words and isinstance(cells, list):
            numbers = np.full(len(cells), np.nan)
        elif described.words:
            texts = np.where(np.isnan(cells), "", described.non_word).tolist()

        def log_of(shape: _Part) -> Floats:
            if isinstance(shape, Multivariate):
                return shape.log_alone(column, np.asarray(numbers))
            return shape.log_at(numbers if shape.axes[0].values is None else texts)

        zeros = np.zeros((len(cells), len(model.classes)))
        shared = sum(map(log_of, parts), zeros)
        alone = log_of(marginal) if isinstance(marginal, Lookup) else zeros
        lift, strengths = lifts_and_strengths(model, sum(map(log_of, own), shared), rows)
        return strengths, np.stack([lift, shared, alone], axis=1)

    title += in_brackets(described.unit or described.symbol)
    strengths, logs = read(values.values, values.rows)
    strength, means = strengths.sum(), values.moments is not None
    if means:
        values = _class_means(own)
        _, logs = read(values.values, values.rows)
    if isinstance(values.values, list):
        lines = np.argsort(-strengths, kind="stable")[:LINES]
        names = distinct([values.values[line] for line in lines])
        rows, logs, ordered = values.rows[lines], logs[lines], 0
        omitted = len(values.values) + values.omitted - len(lines)
    else:
        names, rows, logs = _binned(values, logs, described, rough=means)
        names = [f"a mean of {name}" for name in names] if means else names
        ordered, omitted = len(names), 0

    for more, cells, counts in _other_values(model, described, [*own, *parts]):
        strengths, log = read(cells, counts)
        names += more
        rows, logs = np.append(rows, counts), np.vstack([logs, log])
        strength += strengths.sum()
    shared = (logs[:, 1], logs[:, 2]) if marginal else None
    return Profile(
        column, title, names, rows, logs[:, 0], strength, ordered, omitted, means, shared
    )


def _other_values(
    model: Model, column: Column, shapes: Sequence[_Part]
) -> Iterator[tuple[list[str], list[str] | Floats, Floats]]:
    """The names, cells and rows of the words among a column's numbers, then of its empty cell."""
    word_rows = 0.0
    if column.words:
        tally, words = model.tally[Categories(column.name)], [*column.words[:LINES]]
        yield distinct(words), words, (rows := tally.key_totals(tally.find(words)))
        word_rows = rows.sum()
    if empties := [s for s in shapes if isinstance(s, Lookup) and EMPTY_SLOT in s.slots]:
        rows = empties[0].counts[empties[0].slots[:, 0] == EMPTY_SLOT].sum(axis=1)
        # A table of numbers counts the words as empty.
        rows -= word_rows if empties[0].axes[0].values is None else 0
        if rows.any():
            yield [EMPTY_CELL], [""] if column.kind == "category" else np.array([np.nan]), rows


def _class_means(shapes: Sequence[_Part]) -> Distribution:
    """The only numbers that are sure to lie within a column's range, given its moments alone."""
    normal = next(shape for shape in shapes if isinstance(shape, Normal))
    means, places = np.unique(normal.means[normal.counts > 0], return_inverse=True)
    return Distribution(means, sums_by(places, normal.counts[normal.counts > 0]))


def _binned(
    values: Distribution, lift: Floats, column: Column, *, rough: bool
) -> tuple[list[str], Floats, Floats]:
    """Numbers in a few bins: each bin's name, its rows and the mean of their `lift`."""
    starts = np.append(0, rank_cuts(values.rows, _RANKS))[: len(lift)]
    ends = np.append(starts[1:], len(lift))[: len(starts)] - 1
    numbers = np.asarray(values.values)
    runs = zip(starts, ends, strict=True)
    names = [range_name(numbers, *run, column, rough=rough) for run in runs]
    if len(starts) == len(lift):
        return names, values.rows, lift
    rows, weights = np.add.reduceat(values.rows, starts), values.rows[:, None, None]
    return names, rows, np.add.reduceat(lift * weights, starts) / rows[:, None, None]

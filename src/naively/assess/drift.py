"""Drift: the differences between a batch and the training rows that are significant and large."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import stats

from naively.answer.display import Block, Printable, Table, counted, number_name, short
from naively.base.errors import Either, NaivelyError, shown
from naively.base.types import Floats, Ids, Offsets, sums_by
from naively.io.batch import Batch
from naively.model import Feature, Model, TermTally
from naively.model.familiarity import examples, novelties, reference_for, signal_name, unseen_in
from naively.model.history import Reference
from naively.model.tally import Distribution
from naively.schema import Rows
from naively.schema.labels import read_weights
from naively.training.data import Data

# The chance of any false alarm, shared among all the tests. It is below the 5% that is promised,
# since most of the tests are approximate.
_FALSE_ALARMS = 0.02
# The smallest effect sizes, as shares of rows: for rows that became empty or novel, and for a shift
# among familiar values, which the model can still read.
_MIN_LOST, _MIN_MOVED = 0.05, 0.1
_MOVED = ("mix", "shift", "classes")
_DAY = 86_400
# The chi-squared approximation needs about this many rows in each cell.
_MIN_EXPECTED = 5
# Examples come from this many rows of each chunk, and this many of them are kept.
_EXAMPLE_ROWS, _EXAMPLES_KEPT = 1000, 100
_FARTHEST = 1e100


@dataclass(frozen=True, slots=True)
class Change:
    """A difference from training that is both large and unlikely to be chance."""

    # "gaps", "new values", "new words", "range", "unusual", "mix", "shift" or "classes".
    kind: str
    description: str
    # The share of rows that it amounts to.
    size: float
    p_value: float


@dataclass(frozen=True, slots=True)
class ColumnDrift:
    name: str
    drifted: bool
    # The column's share of the model's evidence.
    importance: float
    changes: tuple[Change, ...]


@dataclass(frozen=True, repr=False)
class Drift(Printable):
    """What `NaiveBayes.drift` returns.

    Attributes
    ----------
    drifted : bool
        Whether any column has drifted, or the mix of predicted classes has.
    rows : int
        The size of the batch.
    columns : tuple
        For each column, the most important first: `name`, `drifted`, `importance` and `changes`.
    predictions : Change or None
        The change in the mix of predicted classes.
    """

    drifted: bool
    rows: int
    columns: tuple[ColumnDrift, ...]
    predictions: Change | None

    def _blocks(self) -> Iterator[Block]:
        rows, drifted = counted(self.rows, "row"), sum(each.drifted for each in self.columns)
        if self.drifted:
            yield f"Drift in {rows}: {drifted:,} of {counted(len(self.columns), 'column')} changed."
        else:
            yield f"No drift in {rows}."
        lines = [
            (short(column.name), f"{column.importance:.0%}", change.description)
            for column in self.columns
            for change in column.changes
        ]
        if lines:
            yield Table(("column", "share of evidence", "what changed"), lines, "<><")
        if self.predictions:
            yield f"The mix of predicted classes changed: {self.predictions.description}."


class _Observed(NamedTuple):
    """A batch's sums for one feature, in which rows count by their weights, and its new values."""

    # The rows that are filled, those that are unusual, and then those of `_value_sums`.
    sums: Floats
    unseen: Counter[str]


# The sums under None are the number of rows, their squared weights, and the weight of each answer.
_Observation: TypeAlias = dict[Feature[Any] | None, _Observed]


def compare(model: Model, data: Data, *, distributed: bool = False) -> Drift:
    model, reference = model.without_guesses, reference_for(model, Either("drift", "naively drift"))
    # Pickling renumbers categories, so this machine must read the copy that the others get.
    model = copy.deepcopy(model) if distributed else model
    seen = data.fold(partial(_observe, model, reference), _added)
    (rows, squares), predicted = np.split(seen[None].sums, [2])
    if not squares:
        raise NaivelyError(f"{data.name} has no rows to compare.", "Give some rows.")

    # In this unit, the weights sum to Kish's effective sample size.
    unit = squares / predicted.sum()
    tested, read = defaultdict[str, list[Change]](list), defaultdict[str, set[str]](set)
    for feature in filter(None, seen):
        observed, size = seen[feature], float(predicted.sum() / unit)
        observed.sums[:] /= unit
        tested[feature.name] += _changes(model, reference, feature, observed, size)
        read[feature.name].update(feature.columns)
    level = _FALSE_ALARMS / (1 + sum(map(len, tested.values())))
    columns = [
        _column(model, reference, name, read[name], [c for c in changes if _is_drift(c, level)])
        for name, changes in tested.items()
    ]
    classes = _classes(model, reference, predicted / unit)
    predictions = classes if _is_drift(classes, level) else None
    drifted = bool(predictions) or any(column.drifted for column in columns)
    columns.sort(key=lambda column: -column.importance)
    return Drift(drifted, int(rows), tuple(columns), predictions)


def _observe(model: Model, reference: Reference, batches: Iterable[Batch]) -> _Observation:
    total: _Observation = {None: _Observed(np.zeros(2 + len(model.classes)), Counter())}
    training = {feature: feature.distribution(model.tally[feature]) for feature in model.tally.plan}
    for rows in model.read(batches):
        posterior, weights = model.posterior(rows), _weights(rows)
        predicted = sums_by(posterior.winners, weights, len(model.classes))
        total[None].sums[:] += np.append([rows.size, weights @ weights], predicted)
        for feature, scores in novelties(model, rows, posterior, reference.unit):
            if feature and (signal := reference.signals.get(signal_name(feature))):
                unseen, _ = unseen_in(model, feature, [rows], _EXAMPLE_ROWS)
                sums = np.array([~np.isnan(scores), scores > signal.limit]) @ weights
                if (values := training[feature]) and values.rows.any():
                    sums = np.append(sums, _value_sums(model, feature, values, rows, weights))
                _added(total, {feature: _Observed(sums, unseen)})
    return total


def _added(total: _Observation, more: _Observation) -> _Observation:
    for feature, (sums, unseen) in more.items():
        if own := total.get(feature):
            commonest = (own.unseen + unseen).most_common(_EXAMPLES_KEPT)
            sums, unseen = own.sums + sums, Counter(dict(commonest))
        total[feature] = _Observed(sums, unseen)
    return total


def _weights(rows: Rows) -> Floats:
    """Those of the model's weight column, unless new rows lack it or have left it unfilled."""
    with suppress(NaivelyError):
        if (weights := read_weights(rows)) is not None:
            return weights
    return np.ones(rows.size)


def _value_sums(
    model: Model, feature: Feature[Any], training: Distribution, rows: Rows, weights: Floats
) -> Floats:
    """For categories, the rows with each. For numbers, Σz and Σz² in the standard units of
    training, the rows below its values, and then those from each value up to the next.
    """
    if isinstance(training.values, list):
        cells, tally = rows.categories(feature.name), model.tally[feature]
        keys = np.append(tally.find(cells.values), -1)[cells.codes]
        return np.where(tally.key_totals() > 0, sums_by(keys + 1, weights, len(tally) + 1)[1:], 0)
    x, (mean, deviation) = rows.numbers(feature.name), _moments(training)
    x, weights = x[~np.isnan(x)], weights[~np.isnan(x)]
    bins = sums_by(np.searchsorted(training.values, x, "right"), weights, len(training.rows) + 1)
    with np.errstate(over="ignore"):
        z = ((x - mean) / (deviation or 1)).clip(-_FARTHEST, _FARTHEST)
    return np.append([weights @ z, weights @ np.square(z)], bins)


def _moments(training: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation of a column of numbers."""
    if training.moments:
        return training.moments
    shares, largest = training.rows / training.rows.sum(), float(np.abs(training.values).max()) or 1
    values = np.asarray(training.values) / largest
    mean = float(shares @ values)
    return mean * largest, float(np.sqrt(shares @ np.square(values - mean))) * largest


def _is_drift(change: Change, level: float) -> bool:
    least = _MIN_MOVED if change.kind in _MOVED else _MIN_LOST
    return change.p_value < level and change.size >= least


def _column(
    model: Model, reference: Reference, name: str, read: set[str], changes: list[Change]
) -> ColumnDrift:
    importance = min(sum(reference.importance.get(column, 0) for column in sorted(read)), 1)
    # Two features of one column can find the same thing.
    changes = list({change.kind: change for change in reversed(changes)}.values())[::-1]
    # Dates always move on, and a scheduled job should not fail for that alone.
    is_excused = name in model.schema.names("date") and not reference.relies_on(name)
    alarms = [change for change in changes if change.kind == "gaps" or not is_excused]
    changes = [
        c if c in alarms else replace(c, description=f"{c.description} (no alarm)") for c in changes
    ]
    return ColumnDrift(name, bool(alarms), importance, tuple(changes))


def _changes(
    model: Model, reference: Reference, feature: Feature[Any], observed: _Observed, rows: float
) -> Iterator[Change]:
    """Every difference in one feature, however small."""
    (filled, unusual), values = observed.sums[:2].tolist(), observed.sums[2:]
    signal, gaps = reference.signals[signal_name(feature)], max(rows - filled, 0)
    difference = _rise(signal.empty, reference.rows, gaps, rows)
    yield Change("gaps", f"empty cells: {_from_to(signal.empty, gaps / rows)}", *difference)
    if not filled:
        return

    kind = model.schema.by_name[feature.columns[0]].kind
    training = feature.distribution(model.tally[feature])
    held_out = max(reference.rows * (1 - signal.empty), 1)
    name, what = _unusual(kind, training)
    what += f": {_from_to(signal.unusual, unusual / filled)}"
    if observed.unseen:
        what += f", such as {examples(observed.unseen)}"
    yield Change(name, what, *_rise(signal.unusual, held_out, unusual, filled))

    if training is None or not training.rows.any():
        return
    tally = model.tally[feature]
    size = max(float(tally.totals().sum()) / reference.unit, 1)
    if isinstance(training.values, list):
        yield _remixed(tally, size, values, filled)
    elif training.moments is None or training.moments[1]:
        yield _shifted(training, size, values, is_date=kind == "date")


def _unusual(kind: str, training: Distribution | None) -> tuple[str, str]:
    """The kind of change, and its wording, when more rows have a high novelty."""
    if kind in ("text", "counts"):
        return "new words", "rows with many new or rare terms"
    if training is None or training.moments:
        return "unusual", "unusual values"
    if isinstance(training.values, list):
        return "new values", "new values"
    return "range", "values out of range"


def _remixed(tally: TermTally, size: float, after: Floats, filled: float) -> Change:
    before = tally.key_totals() / tally.totals().sum()
    what = _most_moved(tally.terms, before, after / filled)
    # New values are counted as one, so every value that training could well have missed joins them.
    is_rare = (before * size + after).round() * size / (size + filled) < _MIN_EXPECTED
    before, after = before[~is_rare], after[~is_rare]
    counts = np.append(after, filled - after.sum())
    return Change("mix", what, *_mix(np.append(before, max(1 - before.sum(), 0)), size, counts))


def _shifted(training: Distribution, size: float, sums: Floats, *, is_date: bool) -> Change:
    bins, filled = sums[2:], float(sums[2:].sum())
    z, square = (sums[:2] / filled).tolist()
    spread, (mean, deviation) = math.sqrt(max(square - z * z, 0)), _moments(training)
    if training.moments:
        difference = _mean_shift(size, z, spread, filled)
    else:
        difference = _shift(np.append(0, training.rows / training.rows.sum()), size, bins)
    moved, spread = mean + z * (deviation or 1), spread * (deviation or 1)
    if is_date:
        start, end = (number_name(each, "date")[:10] for each in (mean, moved))
        what = f"mean {start} → {end}"
        what += f", standard deviation {deviation / _DAY:,.0f} → {spread / _DAY:,.0f} days"
    else:
        what = f"mean {mean:,.5g} → {moved:,.5g}"
        what += f", standard deviation {deviation:,.3g} → {spread:,.3g}"
    return Change("shift", what, *difference)


def _classes(model: Model, reference: Reference, predicted: Floats) -> Change:
    """The mix of predictions, against that which the classes' present shares lead one to expect."""
    weights, texts = model.tally.weights, model.classes.texts
    shares = (weights / weights.sum() + [reference.bias.get(text, 0) for text in texts]).clip(1e-12)
    shares /= shares.sum()
    what = _most_moved(lambda at: [texts[n] for n in at], shares, predicted / predicted.sum())
    return Change("classes", what, *_mix(shares, reference.rows, predicted))


def _most_moved(names: Callable[[Ids], list[str]], before: Floats, after: Floats) -> str:
    """The value whose share rose most, and the one whose share fell most, unless by far less."""
    rises = after - before
    ends = np.array([rises.argmax(), rises.argmin()], np.int32)
    ends = ends[np.abs(rises[ends]) >= np.abs(rises).max() / 10]
    pairs = zip(names(ends), ends, strict=True)
    return ", ".join(f"{shown(name)} {_from_to(before[at], after[at])}" for name, at in pairs)


def _from_to(before: float, after: float) -> str:
    digits = int(abs(after - before) < _MIN_LOST)
    return f"{before:.{digits}%} → {after:.{digits}%}"


# Two-sample tests. Each takes the training side first, as shares and an effective number of rows,
# and gives an effect size, as a share of rows, and a p-value.


def _rise(share: float, rows: float, hits: float, size: float) -> tuple[float, float]:
    """Whether `hits` of `size` rows is a higher share: Fisher's exact test, one-sided."""
    before, draws = round(share * rows), round(size)
    p = stats.hypergeom.sf(round(hits) - 1, round(rows) + draws, before + round(hits), draws)
    return max(hits / size - share, 0), float(p)


def _mix(shares: Floats, rows: float, counts: Floats) -> tuple[float, float]:
    """Whether values occur in other shares: Pearson's test, and the total variation distance.

    The distance is less what sampling alone would give, which grows with the number of values.
    """
    size = counts.sum()
    common = (shares * rows + counts) / (rows + size)
    cells = _pooled(common, _MIN_EXPECTED / min(rows, size))
    before, after, common = (sums_by(cells, x) for x in (shares, counts / size, common))
    variances = common * (1 / rows + 1 / size)
    noise = np.sqrt(2 / np.pi * variances * (1 - common).clip(0)).sum()
    statistic = (np.square(after - before) / variances).sum()
    p = stats.chi2.sf(statistic, max(len(common) - 1, 1))
    return max(float(np.abs(after - before).sum() - noise) / 2, 0), float(p)


def _pooled(shares: Floats, least: float) -> Offsets:
    """A cell for each value, such that each cell holds at least this share.

    Values are taken in random order. In order of frequency, one side's chance excesses would be
    pooled apart from its chance deficits, and would look like a change.
    """
    cells, cell, held = np.zeros(len(shares), np.int64), 0, 0.0
    for value in np.random.default_rng(0).permutation(np.flatnonzero(shares)).tolist():
        if held >= least:
            cell, held = cell + 1, 0
        cells[value], held = cell, held + shares[value]
    return cells if held >= least else cells.clip(0, max(cell - 1, 0))


def _shift(shares: Floats, rows: float, counts: Floats) -> tuple[float, float]:
    """Whether numbers moved among ordered bins: the Kolmogorov-Smirnov distance and test."""
    size = counts.sum()
    distance = float(np.abs(np.cumsum(counts / size - shares)).max())
    return distance, float(stats.kstwobign.sf(distance / math.sqrt(1 / rows + 1 / size)))


def _mean_shift(rows: float, mean: float, deviation: float, size: float) -> tuple[float, float]:
    """Whether numbers moved, given their mean and deviation in training's standard units: a z-test.

    The size is the Kolmogorov-Smirnov distance of two normals that far apart.
    """
    # A small batch of skewed numbers often understates their spread.
    z = abs(mean) / math.sqrt(1 / rows + max(deviation, 1) ** 2 / size)
    return math.erf(abs(mean) / math.sqrt(8)), math.erfc(z / math.sqrt(2))

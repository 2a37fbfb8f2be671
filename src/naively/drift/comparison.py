"""Finding drift: the differences from training that are both significant and large."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import numpy as np

from naively import store
from naively.arrays import Floats
from naively.drift import two_sample
from naively.drift.findings import Change, ColumnDrift, Drift
from naively.drift.observation import Observation, Observed, moments, observe
from naively.errors import Either, NaivelyError
from naively.familiarity.novelty import reference_for
from naively.familiarity.unseen import examples
from naively.model import Model
from naively.names import shown
from naively.reference import Reference, Signal
from naively.sources import Batch
from naively.tally.feature import Distribution
from naively.training.data import Data

# The chance of any false alarm, shared among all the tests. It is below the 5% that is promised,
# since most of the tests are approximate.
_FALSE_ALARMS = 0.02
# The smallest change that counts, as a share of rows: that are empty or novel, or that moved
# among familiar values, which the model can still read.
_MIN_LOST, _MIN_MOVED = 0.05, 0.1
_MOVED = ("mix", "shift", "classes")
_NAME = Either("drift", "naively drift")
_DAY = 86_400


def compare(model: Model, data: Data, threads: int, *, distributed: bool = False) -> Drift:
    model, reference = model.without_guesses, reference_for(model, _NAME)
    if distributed:
        job = partial(_observe_on_worker, store.to_bytes(model), threads)
    else:
        job = partial(observe, model, reference, threads)
    seen = data.fold(job, Observation.add)
    if not seen.rows:
        raise NaivelyError(f"{data.name} has no rows to compare.", "Give some rows.")

    tested: dict[str, list[Change]] = {}
    for key, observed in seen.features.items():
        found = _changes(model, reference, reference.signals[key], observed, seen.rows)
        tested.setdefault(observed.feature.name, []).extend(found)
    level = _FALSE_ALARMS / (1 + sum(map(len, tested.values())))
    columns = [
        _column(model, reference, seen, name, [each for each in changes if _counts(each, level)])
        for name, changes in tested.items()
    ]
    classes = _classes(model, reference, seen.predicted)
    predictions = classes if _counts(classes, level) else None
    drifted = bool(predictions) or any(column.drifted for column in columns)
    columns.sort(key=lambda column: -column.importance)
    return Drift(drifted, seen.rows, tuple(columns), predictions)


def _observe_on_worker(saved: bytes, threads: int, batches: Iterable[Batch]) -> Observation:
    model = store.from_bytes(saved)
    return observe(model, reference_for(model, _NAME), threads, batches)


def _counts(change: Change, level: float) -> bool:
    least = _MIN_MOVED if change.kind in _MOVED else _MIN_LOST
    return change.p_value < level and change.size >= least


def _column(
    model: Model, reference: Reference, seen: Observation, name: str, changes: list[Change]
) -> ColumnDrift:
    read = {c for o in seen.features.values() if o.feature.name == name for c in o.feature.columns}
    importance = min(sum(reference.importance.get(column, 0) for column in sorted(read)), 1)
    # Two features of one column can find the same thing.
    changes = list({change.kind: change for change in reversed(changes)}.values())[::-1]
    # Dates always move on, and a scheduled job should not fail for that alone.
    excused = name in model.schema.names("date") and not reference.relies_on(name)
    if excused:
        changes = [
            c if c.kind == "gaps" else replace(c, description=f"{c.description} (no alarm)")
            for c in changes
        ]
    drifted = any(change.kind == "gaps" or not excused for change in changes)
    return ColumnDrift(name, drifted, importance, tuple(changes))


def _changes(
    model: Model, reference: Reference, signal: Signal, observed: Observed, rows: int
) -> Iterator[Change]:
    """Every difference in one feature, however small."""
    feature, filled, gaps = observed.feature, observed.filled, rows - observed.filled
    difference = two_sample.rise(signal.empty, reference.rows, gaps, rows)
    yield Change("gaps", f"empty cells: {_from_to(signal.empty, gaps / rows)}", *difference)
    if not filled:
        return

    kind = model.schema.by_name[feature.columns[0]].kind
    training = feature.distribution(model.tally[feature])
    held_out = max(reference.rows * (1 - signal.empty), 1)
    name, what = _unusual(kind, training)
    what += f": {_from_to(signal.unusual, observed.unusual / filled)}"
    if observed.unseen:
        what += f", such as {examples(observed.unseen)}"
    yield Change(name, what, *two_sample.rise(signal.unusual, held_out, observed.unusual, filled))

    if training is None or not observed.counts.any():
        return
    total = float(model.tally[feature].totals().sum())
    size = max(total / reference.unit, 1)
    if isinstance(training.values, list):
        # Values that are new to a row are left out on both sides.
        shares = np.append(training.rows, max(total - training.rows.sum(), 0)) / total
        if signal.unusual < _MIN_LOST:
            names = [*map(shown, training.values), "rarer values"]
            what = f"among known values: {_most_moved(names, shares, observed.counts)}"
            yield Change("mix", what, *two_sample.mix(shares, size, observed.counts))
    else:
        yield from _shift(training, size, observed, is_date=kind == "date")


def _unusual(kind: str, training: Distribution | None) -> tuple[str, str]:
    """The kind of change, and its wording, when more rows have a high novelty."""
    if kind in ("text", "counts"):
        return "new words", "rows with many new or rare terms"
    if training is None or training.moments:
        return "unusual", "unusual values"
    if isinstance(training.values, list):
        return "new values", "new values"
    return "range", "values out of range"


def _shift(
    training: Distribution, size: float, observed: Observed, *, is_date: bool
) -> Iterator[Change]:
    z, square = (observed.sums / observed.filled).tolist()
    spread, (mean, deviation) = math.sqrt(max(square - z * z, 0)), moments(training)
    if not training.moments:
        shares = np.append(0, training.rows / training.rows.sum())
        difference = two_sample.shift(shares, size, observed.counts)
    elif deviation:
        difference = two_sample.mean_shift(size, z, spread, observed.filled)
    else:
        return
    moved, spread = mean + z * (deviation or 1), spread * (deviation or 1)
    if is_date:
        what = f"mean {_day(mean)} → {_day(moved)}"
        what += f", standard deviation {deviation / _DAY:,.0f} → {spread / _DAY:,.0f} days"
    else:
        what = (
            f"mean {mean:,.5g} → {moved:,.5g}, standard deviation {deviation:,.3g} → {spread:,.3g}"
        )
    yield Change("shift", what, *difference)


def _classes(model: Model, reference: Reference, predicted: Floats) -> Change:
    """The mix of predictions, against that which the classes' present shares lead one to expect."""
    weights, texts = model.tally.weights, model.classes.texts
    shares = (weights / weights.sum() + [reference.bias.get(text, 0) for text in texts]).clip(1e-12)
    shares /= shares.sum()
    what = _most_moved([shown(text) for text in texts], shares, predicted)
    return Change("classes", what, *two_sample.mix(shares, reference.rows, predicted))


def _most_moved(names: Sequence[str], before: Floats, counts: Floats) -> str:
    """The value whose share rose most, and the one whose share fell most."""
    after = counts / counts.sum()
    ends = dict.fromkeys([int((after - before).argmax()), int((after - before).argmin())])
    return ", ".join(f"{names[at]} {_from_to(before[at], after[at])}" for at in ends)


def _from_to(before: float, after: float) -> str:
    return f"{before:.0%} → {after:.0%}"


def _day(seconds: float) -> str:
    return str((datetime(1970, 1, 1) + timedelta(seconds=seconds)).date())

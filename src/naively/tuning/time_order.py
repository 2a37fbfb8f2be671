"""Dates and counters that predict only because neighbouring rows share a label.

Leave-one-out scores each row between its neighbours. A later row has none, so such a column tells
nothing about it.
"""

from __future__ import annotations

import re

import numpy as np

from naively.arrays import Floats, Ids
from naively.errors import Either, Message, warn
from naively.model import Model, NeighbourScores
from naively.names import shown
from naively.schema import Rows
from naively.tuning.sample import Sample

_MIN_ROWS, _MIN_STEPS = 50, 30
# How much more than chance neighbours must agree, as Cohen's kappa and in standard errors.
_MIN_KAPPA, _MIN_Z = 0.15, 4
# Under a trend, rows this share of the table apart still agree over 0.7 as much as neighbours do.
_DISTANCES, _MAX_PERSISTENCE = np.linspace(0.05, 0.15, 5), 0.6
# A day, a week and a year, in seconds. One counts if it is at most this share of the span.
_PERIODS, _LONGEST_PERIOD = (86_400.0, 7 * 86_400.0, 365.25 * 86_400), 0.6
_NEARLY_ALL = 0.98
# A month, week or quarter after its year, as in 2024-05, 2024-W19 or 2024Q2. These sort by time.
_PERIOD_NAME = re.compile(r"(?:19|20)\d\d[-/ .]?[WQM]?\d\d?")


def neighbour_scores(model: Model, sample: Sample, threads: int) -> NeighbourScores | None:
    """Any such columns, with a warning, and the accuracy that later rows can expect."""
    columns = _neighbour_columns(model, sample)
    fix = "To measure it on later rows, run {} with {time}. To leave it out, pass {columns}."
    evaluate = Either("naively.evaluate", "naively evaluate")
    for name in columns:
        warn(
            f"Column {shown(name)} predicts only because neighbouring rows share a label, so it "
            "will not help with later rows.",
            Message(fix, evaluate, time=name, columns={name: "ignore"}),
        )
    if not columns:
        return None
    return NeighbourScores(tuple(columns), _accuracy_without(model, sample, columns, threads))


def _neighbour_columns(model: Model, sample: Sample) -> list[str]:
    """The dates and counters that the model reads, and whose effect fades with distance."""
    read = {column for family in model.tuning.estimators for column in family.feature.columns}
    schema, found = model.schema, []
    for name in sorted(read.intersection([*schema.names("date"), *schema.names("number")])):
        filled = ~np.isnan(values := sample.rows.numbers(name))
        is_date = schema.by_name[name].kind == "date"
        is_time = is_date or _is_counter(values, sample)
        if is_time and _fades(values[filled], sample.labels[filled], _PERIODS if is_date else ()):
            found.append(name)
    for name in sorted(read.intersection(schema.names("category"))):
        coded = sample.rows.categories(name)
        if all(map(_PERIOD_NAME.fullmatch, coded.values)):
            filled = coded.codes >= 0
            ranks = np.argsort(np.argsort(coded.values))[coded.codes[filled]].astype(float)
            if _fades(ranks, sample.labels[filled], ()):
                found.append(name)
    return found


def _accuracy_without(model: Model, sample: Sample, columns: list[str], threads: int) -> float:
    """The leave-one-out accuracy if these columns are still believed, but tell nothing.

    Their evidence is taken from another row. The sample is in hash order, so any row will do.
    """
    others = Rows(model.schema, sample.rows.batch.take(np.roll(np.arange(len(sample)), 7)))
    scores = model.log_prior + model.offsets + np.zeros((len(sample), 1))
    for feature, evidence in model.sources():
        if set(columns).isdisjoint(feature.columns):
            scores += evidence.leave_one_out(sample.left_out, threads)[0]
        else:
            scores += evidence.score(others, threads)[0]
    return min(float(np.average(scores.argmax(axis=1) == sample.labels, weights=sample.weights)), 1)


def _is_counter(values: Floats, sample: Sample) -> bool:
    """Whole numbers that occur more evenly than by chance, or numbers that order the rows."""
    filled = ~np.isnan(values)
    counts = np.bincount(np.unique(values[filled], return_inverse=True)[1], sample.weights[filled])
    if len(counts) < _MIN_STEPS:
        return False
    are_whole = (values[filled] == np.floor(values[filled])).all()
    if are_whole and counts.var() < counts.mean() * sample.weights.min() / 2:
        return True
    numbers = sample.rows.batch.row_numbers
    assert numbers is not None, "rows that were taken remember their numbers"
    steps = np.diff(values[filled][np.argsort(numbers[filled])])
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _NEARLY_ALL)


def _fades(values: Floats, labels: Ids, periods: tuple[float, ...]) -> bool:
    """Whether rows share a label with their neighbours, but not with rows that are further off.

    That includes rows a whole number of `periods` away, so that a calendar effect does not fade.
    """
    if len(labels) < _MIN_ROWS:
        return False
    order = np.argsort(values, kind="stable")
    values, labels = values[order], labels[order]
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    near = np.mean(labels[1:] == labels[:-1]) - chance
    if near <= max(
        _MIN_KAPPA * (1 - chance), _MIN_Z * np.sqrt(chance * (1 - chance) / len(labels))
    ):
        return False
    lags = (_DISTANCES * len(labels)).astype(int)
    far = [np.mean([np.mean(labels[lag:] == labels[:-lag]) for lag in lags])]
    span = values[-1] - values[0]
    for period in (period for period in periods if period <= span * _LONGEST_PERIOD):
        later = np.searchsorted(
            values, values + np.ceil(_DISTANCES[:, None] * span / period) * period
        )
        agree = labels.take(later, mode="clip") == labels
        far.append(agree[later < len(labels)].mean())
    return bool(max(far) - chance < _MAX_PERSISTENCE * near)

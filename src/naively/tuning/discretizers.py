"""The candidate discretizers of a column, from which feature crosses are built."""

from __future__ import annotations

from typing import get_args

import numpy as np

from naively.arrays import Floats, Offsets
from naively.evidence.bins import binned_counts, edges_at, rank_cuts
from naively.evidence.shapes import Calendar
from naively.schema import Rows
from naively.tally.categories import Categories
from naively.tally.crosses import Discretizer
from naively.tally.histogram import Histogram, Values
from naively.tally.tally import Tally

_MAX_VALUES = 64
_RANK_BINS = (3, 8)
_SUPERVISED_BINS, _SUPERVISED_CHOICES = 4, 256
# A supervised edge biases its own leave-one-out evidence upwards, so it must gain this much log
# likelihood, which is more than chance gives.
_MIN_GAIN = 10


def discretizers_of(column: str, rows: Rows, tally: Tally, unit: float) -> list[Discretizer]:
    """The discretizers worth trying for a column, given the tally of `rows`."""
    kind = rows.schema.by_name[column].kind
    if kind == "binary":
        return [Discretizer(column, "edges", (0.5,))]
    if kind == "category":
        few = tally[Categories(column)].sizes().sum() <= _MAX_VALUES
        return [Discretizer(column, "filled"), *([Discretizer(column, "value")] if few else [])]
    values = tally[Values(column)]
    weights = values.key_totals()
    choices = [rank_cuts(weights, np.arange(1, bins) / bins) for bins in _RANK_BINS]
    choices.append(_supervised_cuts(values, unit))
    edges = dict.fromkeys([(), *(tuple(edges_at(values, at).tolist()) for at in choices)])
    calendars = get_args(Calendar) if kind == "date" else ()
    binned = [Discretizer(column, "edges", some) for some in edges]
    return binned + [Discretizer(column, by) for by in calendars]


def _supervised_cuts(values: Histogram, unit: float) -> Offsets:
    """Cut points chosen greedily, each for the largest gain in log likelihood."""
    ranks = np.arange(1, _SUPERVISED_CHOICES) / _SUPERVISED_CHOICES
    choices = rank_cuts(values.key_totals(), ranks)
    before = np.pad(binned_counts(values, choices).cumsum(axis=1) / unit, ((0, 0), (1, 0)))
    places = np.arange(1, len(choices) + 1)
    bounds = np.array([0, len(choices) + 1])
    while len(places) and len(bounds) <= _SUPERVISED_BINS:
        after = np.searchsorted(bounds, places)
        left = before[:, places] - before[:, bounds[after - 1]]
        right = before[:, bounds[after]] - before[:, places]
        gains = _log_likelihood(left) + _log_likelihood(right) - _log_likelihood(left + right)
        if gains.max() < _MIN_GAIN:
            break
        bounds = np.sort(np.append(bounds, places[gains.argmax()]))
    return np.asarray(choices[bounds[1:-1] - 1])


def _log_likelihood(counts: Floats) -> Floats:
    """Σ n_c log (n_c / n), for counts as (classes, bins)."""
    shares = np.divide(counts, counts.sum(axis=0), out=np.ones_like(counts), where=counts > 0)
    total: Floats = (counts * np.log(shares)).sum(axis=0)
    return total

"""What a batch holds, as sums that add across shards and take bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from naively.arrays import Floats, Offsets
from naively.familiarity.novelty import Novelty, novelties
from naively.familiarity.unseen import unseen_in
from naively.model import Model
from naively.reference import Reference, Signal
from naively.schema import Rows
from naively.sources import Batch
from naively.tally.feature import Distribution, Feature

# Examples come from this many rows of each chunk, and this many of them are kept.
_EXAMPLE_ROWS, _EXAMPLES_KEPT = 1000, 100
_FARTHEST = 1e100


@dataclass
class Observed:
    """The sums for one feature."""

    feature: Feature[Any]
    filled: int
    unusual: int
    unseen: Counter[str]
    # Rows in each of the training distribution's cells: see `_observed`.
    counts: Floats = field(default_factory=lambda: np.zeros(0))
    # Σz and Σz², in the standard units of training.
    sums: Floats = field(default_factory=lambda: np.zeros(2))

    def add(self, other: Observed) -> None:
        self.filled += other.filled
        self.unusual += other.unusual
        self.unseen = Counter(dict((self.unseen + other.unseen).most_common(_EXAMPLES_KEPT)))
        self.counts += other.counts
        self.sums += other.sums


@dataclass
class Observation:
    rows: int
    predicted: Floats
    features: dict[str, Observed]

    def add(self, other: Observation) -> Observation:
        self.rows += other.rows
        self.predicted += other.predicted
        for key, observed in other.features.items():
            if self.features.setdefault(key, observed) is not observed:
                self.features[key].add(observed)
        return self


def observe(
    model: Model, reference: Reference, threads: int, batches: Iterable[Batch]
) -> Observation:
    classes = len(model.classes)
    total = Observation(0, np.zeros(classes), {})
    training = {feature: feature.distribution(model.tally[feature]) for feature in model.tally.plan}
    for rows in model.read(batches):
        posterior = model.posterior(rows, threads)
        features = {
            each.key: _observed(model, each, signal, training[each.feature], rows)
            for each in novelties(model, rows, posterior, reference.unit, threads)
            if each.feature and (signal := reference.signals.get(each.key))
        }
        predicted = np.bincount(posterior.winners, minlength=classes).astype(float)
        total.add(Observation(rows.size, predicted, features))
    return total


def moments(training: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation of a column of numbers."""
    if training.moments:
        return training.moments
    shares, largest = training.rows / training.rows.sum(), float(np.abs(training.values).max()) or 1
    values = np.asarray(training.values) / largest
    mean = float(shares @ values)
    return mean * largest, float(np.sqrt(shares @ np.square(values - mean))) * largest


def _observed(
    model: Model, novelty: Novelty, signal: Signal, training: Distribution | None, rows: Rows
) -> Observed:
    feature, scores = novelty.feature, novelty.scores
    assert feature is not None, "only a feature has columns to compare"
    unseen, _ = unseen_in(model, feature, [rows], _EXAMPLE_ROWS)
    filled, unusual = int(np.sum(~np.isnan(scores))), int(np.sum(scores > signal.limit))
    observed = Observed(feature, filled, unusual, unseen)
    if training is None or not training.rows.any():
        return observed
    if isinstance(training.values, list):
        # A cell for each listed value, then one for the rarer ones. New values are left out.
        cells = rows.categories(feature.name)
        places = {value: place for place, value in enumerate(training.values)}
        codes = np.array([places.get(value, len(places)) for value in cells.values], np.intp)
        observed.counts = _counted(codes[cells.codes[scores < 1]], len(places) + 1)
        return observed
    # A cell below the range, then one from each value up to the next.
    x = rows.numbers(feature.name)
    x, (mean, deviation) = x[~np.isnan(x)], moments(training)
    observed.counts = _counted(np.searchsorted(training.values, x, "right"), len(training.rows) + 1)
    with np.errstate(over="ignore"):
        z = ((x - mean) / (deviation or 1)).clip(-_FARTHEST, _FARTHEST)
    observed.sums = np.array([z.sum(), z @ z])
    return observed


def _counted(cells: Offsets, size: int) -> Floats:
    return np.bincount(cells, minlength=size).astype(float)

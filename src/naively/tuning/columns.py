"""What a tuned model counts for each category, number and date, and the sources that it offers."""

from __future__ import annotations

import hashlib
import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import msgspec
import numpy as np

from naively.arrays import Floats, Mask
from naively.evidence.binned import Binned, Spikes
from naively.evidence.joint import Joint
from naively.evidence.levels import Levels
from naively.evidence.lift import read_held_out
from naively.options import Options
from naively.schema import Schema
from naively.tally.cells import Categories
from naively.tally.joined import Joined
from naively.tally.plan import Plan
from naively.tally.values import Values
from naively.tally.whole import Tally
from naively.tuning.sample import Sample
from naively.tuning.weights import MOST_EVIDENCE, Candidate, Stack, Targets, log_softmax, promise

TableEstimator: TypeAlias = Levels | Binned | Spikes | Joint

_SMOOTHING = 0.4
# Most exact values are seen too seldom to go by.
_SPIKE_SMOOTHING = 1.5
# In standard errors: how surely exact values must add to their column's curve.
_LEAST_SPIKE = 2
_RIDGE, _TINY_TABLE = 3, 100
# Joins and spikes are many and mostly idle, so they are held closer to their default of 0.
_EXTRA_RIDGE = 2
# In a table with more columns than this, only those that stand out have weights of their own.
_MOST_APART = 100
_LEAST_WEIGHT = 1e-6
# Among fewer rows, a column can look like a constant, an identifier or a copy by chance.
_ROWS_TO_DROP = 20
_IDENTIFIER_REPEATS = 0.02


def plan(schema: Schema) -> Plan:
    """One feature a column, by name, so that the order of the columns plays no part."""
    return tuple(
        Values(name) if kind in ("number", "date") else Categories(name, binary=kind == "binary")
        for name, kind in sorted((column.name, column.kind) for column in schema.columns)
        if kind in ("number", "date", "category", "binary")
    )


def smoothing_of(options: Options, unit: float, usual: float = _SMOOTHING) -> float:
    """The user's smoothing, or else one that follows the weight of a distinct row."""
    return usual * unit if options.smoothing is None else options.smoothing


def ridge_of(sample: Sample, *, extra: bool) -> float:
    """Leaving one row out of a handful misleads, so there the defaults hold more firmly."""
    return (_RIDGE + _TINY_TABLE / float(sample.votes.sum())) * (_EXTRA_RIDGE if extra else 1)


def defaults(features: Plan, options: Options, unit: float = 1) -> list[Levels | Binned]:
    """Every column by itself. Real columns overlap, so d of them weigh as much as √d."""
    smoothing = smoothing_of(options, unit)
    single = [feature for feature in features if isinstance(feature, Categories | Values)]
    weight = 1 / math.sqrt(len(single) or 1)
    return [
        Levels(feature, smoothing, (weight,))
        if isinstance(feature, Categories)
        else Binned(feature, smoothing, (weight / 3, weight / 3, weight / 3))
        for feature in single
    ]


def source_count(features: Plan) -> int:
    """At least as many sources as `offer` gives."""
    sizes = [
        4 if isinstance(f, Values) else 1 for f in features if isinstance(f, Values | Categories)
    ]
    joins = sum(isinstance(feature, Joined) for feature in features)
    return sum(sorted(sizes)[-_MOST_APART - 2 :]) + 2 * joins


def most_rows(features: Plan, classes: int, more_sources: int) -> int:
    """How many rows a fit can afford: in memory, and in time to read every column."""
    sources = max(source_count(features) + more_sources, len(features) // 2, 1)
    return MOST_EVIDENCE // (sources * classes)


@dataclass
class Offer:
    """The sources of a table."""

    candidates: list[Candidate] = field(default_factory=list)
    # Columns that offer nothing, with the reason.
    dropped: dict[str, str] = field(default_factory=dict)
    # For the columns that may be joined: how clearly each tells the classes apart.
    strengths: dict[str, float] = field(default_factory=dict)
    # For the columns with weights of their own: the share of the rows that each gets right alone.
    accuracies: dict[str, float] = field(default_factory=dict)


@dataclass
class _Read:
    """The summed held-out evidence of estimators that will share their weights."""

    estimators: list[TableEstimator]
    evidence: Stack
    known: Mask


def offer(tally: Tally, sample: Sample, options: Options) -> Offer:
    """The sources of every category, number, date and join, for a sample that was counted."""
    result, targets = Offer(), sample.targets(tally)
    singles = defaults(tally.plan, options, sample.unit)
    reads = _informative(singles, tally, sample, result)
    apart, pools = _strongest(reads, targets, len(singles))
    weight = 1 / math.sqrt(len(singles) - len(result.dropped) or 1)
    ridge = ridge_of(sample, extra=False)
    for read in (*(read for _, read in apart), *pools):
        result.candidates.append(_candidate(read, weight / len(read.evidence), ridge))

    smoothing = smoothing_of(options, sample.unit)
    joins = (Joint(feature, smoothing) for feature in tally.plan if isinstance(feature, Joined))
    extras = [_read(joint, tally, sample) for joint in joins]
    smoothing = smoothing_of(options, sample.unit, _SPIKE_SMOOTHING)
    for strength, read in apart:
        feature = read.estimators[0].feature
        result.strengths[feature.name] = strength
        result.accuracies[feature.name] = _accuracy(read, targets)
        if isinstance(feature, Values):
            spikes = _read(Spikes(feature, smoothing), tally, sample)
            by_curve = np.exp(log_softmax(read.evidence[0] + targets.log_prior[:, None]))
            if promise(spikes.evidence[0], by_curve, targets) >= _LEAST_SPIKE:
                extras.append(spikes)
    result.candidates += [_candidate(read, 0, ridge_of(sample, extra=True)) for read in extras]
    return result


def _read(estimator: TableEstimator, tally: Tally, sample: Sample) -> _Read:
    reading = read_held_out(estimator.sources(tally), sample.left_out)
    return _Read([estimator], np.array(reading.logs, np.float32), reading.known)


def _informative(
    singles: Iterable[Levels | Binned], tally: Tally, sample: Sample, result: Offer
) -> Iterator[_Read]:
    """The evidence of all but constants, identifiers and copies, which are noted as dropped."""
    may_drop = len(sample.rows.schema.used) > 1 and sample.votes.sum() >= _ROWS_TO_DROP
    first_with: dict[bytes, Levels | Binned] = {}
    for single in singles:
        read, feature = _read(single, tally, sample), single.feature
        first = first_with.setdefault(hashlib.sha256(read.evidence.data).digest(), single)
        if may_drop and np.count_nonzero(tally.parts[feature].key_totals()) <= 1:
            result.dropped[feature.name] = "its value never varies"
            # Whether it is filled may still tell, which is for a join to find.
            result.strengths[feature.name] = 0
        elif may_drop and isinstance(feature, Categories) and _identifies(feature, read, sample):
            result.dropped[feature.name] = "an identifier: its values hardly ever repeat"
        elif may_drop and first is not single and _sort_alike(first, single, tally, sample):
            result.dropped[feature.name] = f"it says the same as {first.feature.name!r}"
        else:
            yield read


def _sort_alike(one: TableEstimator, other: TableEstimator, tally: Tally, sample: Sample) -> bool:
    """Whether rows share a cell of one just when they share a cell of the other."""
    cells = np.array([e.sources(tally).locate(sample.rows)[0] for e in (one, other)])
    return np.unique(cells, axis=1).shape[1] == len(np.unique(cells[0])) == len(np.unique(cells[1]))


def _identifies(feature: Categories, read: _Read, sample: Sample) -> bool:
    """Whether many cells are filled, and hardly any has a value that another row has too."""
    filled = np.count_nonzero(feature.read(sample.rows).codes >= 0)
    return bool(filled >= _ROWS_TO_DROP and read.known.sum() < _IDENTIFIER_REPEATS * filled)


def _strongest(
    reads: Iterable[_Read], targets: Targets, count: int
) -> tuple[list[tuple[float, _Read]], list[_Read]]:
    """The columns that get weights of their own, with their strengths; and pools of the rest."""
    # Among this many columns of noise, the strongest would reach about this by chance.
    chance = math.sqrt(2 * math.log(count)) if count > _MOST_APART else -math.inf
    prior = np.exp(targets.log_prior)[:, None]
    apart: list[tuple[float, int, _Read]] = []
    pools: dict[int, _Read] = {}
    for position, read in enumerate(reads):
        strength = promise(read.evidence.mean(axis=0), prior, targets)
        heapq.heappush(apart, (strength, position, read))
        if len(apart) > _MOST_APART or apart[0][0] < chance:
            weakest = heapq.heappop(apart)[2]
            pool = pools.setdefault(len(weakest.evidence), weakest)
            if pool is not weakest:
                pool.estimators += weakest.estimators
                pool.evidence += weakest.evidence
                pool.known |= weakest.known
    apart.sort(key=lambda entry: entry[1])
    return [(strength, read) for strength, _, read in apart], list(pools.values())


def _accuracy(read: _Read, targets: Targets) -> float:
    winners = (read.evidence + targets.log_prior[:, None]).argmax(axis=1)
    return float(np.average(winners == targets.labels, axis=1, weights=targets.votes).max())


def _candidate(read: _Read, default: float, ridge: float) -> Candidate:
    ones, build = np.ones(len(read.evidence)), partial(_weighted, read.estimators)
    return Candidate(read.evidence, read.known, default * ones, ridge * ones, build, default > 0)


def _weighted(estimators: Sequence[TableEstimator], weights: Floats) -> list[TableEstimator]:
    if weights.max() < _LEAST_WEIGHT:
        return []
    return [msgspec.structs.replace(e, weights=tuple(weights.tolist())) for e in estimators]

"""What a tuned model counts for each category, number and date, and the sources that it offers."""

from __future__ import annotations

import hashlib
import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from naively.arrays import Floats, Mask
from naively.evidence.binned_lift import BinnedLift, ExactValueLift
from naively.evidence.category_lift import CategoryLift
from naively.evidence.cross_lift import CrossLift
from naively.evidence.lift import LiftFamily, read_leave_one_out
from naively.options import Options
from naively.schema import Schema
from naively.tally.categories import Categories
from naively.tally.crosses import FeatureCross
from naively.tally.feature import Plan
from naively.tally.histogram import Values
from naively.tally.tally import Tally
from naively.tuning.sample import Sample
from naively.tuning.weights import MAX_EVIDENCE, Candidate, FitTargets, Stack, log_softmax, z_score

_SMOOTHING = 0.4
# Most exact values are seen too seldom to go by.
_SPIKE_SMOOTHING = 1.5
# In standard errors: how surely exact values must add to their column's curve.
_MIN_SPIKE = 2
_RIDGE, _TINY_TABLE = 3, 100
# Joins and spikes are many and mostly idle, so they are held closer to their default of 0.
_EXTRA_RIDGE = 2
# In a table with more columns than this, only those that stand out have weights of their own.
_MAX_APART = 100
_MIN_WEIGHT = 1e-6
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


def defaults(schema: Schema, options: Options, unit: float = 1) -> list[LiftFamily]:
    """Every column by itself. Real columns overlap, so d of them weigh as much as √d."""
    smoothing, features = smoothing_of(options, unit), plan(schema)
    weight = 1 / math.sqrt(len(features) or 1)
    families = [
        *(CategoryLift(feature, smoothing, (weight,)) for feature in Categories.among(features)),
        *(BinnedLift(feature, smoothing, (weight / 3,) * 3) for feature in Values.among(features)),
    ]
    return sorted(families, key=lambda family: family.feature.name)


def most_rows(features: Plan, classes: int, more_sources: int) -> int:
    """How many rows a fit can afford: in memory, and in time to read every column."""
    sizes = [4] * len(Values.among(features)) + [1] * len(Categories.among(features))
    offered = sum(sizes[: _MAX_APART + 2]) + 2 * len(FeatureCross.among(features))
    return MAX_EVIDENCE // (max(offered + more_sources, len(features) // 2, 1) * classes)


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

    estimators: list[LiftFamily]
    evidence: Stack
    known: Mask


def offer(tally: Tally, sample: Sample, options: Options) -> Offer:
    """The sources of every category, number, date and join, for a sample that was counted."""
    result, targets = Offer(), sample.targets(tally)
    singles = defaults(sample.rows.schema, options, sample.unit)
    reads = _informative(singles, tally, sample, result)
    apart, pools = _strongest(reads, targets, len(singles))
    weight = 1 / math.sqrt(len(singles) - len(result.dropped) or 1)
    ridge = ridge_of(sample, extra=False)
    for read in (*(read for _, read in apart), *pools):
        result.candidates.append(_candidate(read, weight / len(read.evidence), ridge))

    smoothing = smoothing_of(options, sample.unit)
    joins = (CrossLift(feature, smoothing) for feature in FeatureCross.among(tally.plan))
    extras = [_read(joint, tally, sample) for joint in joins]
    smoothing = smoothing_of(options, sample.unit, _SPIKE_SMOOTHING)
    for strength, read in apart:
        feature = read.estimators[0].feature
        result.strengths[feature.name] = strength
        result.accuracies[feature.name] = _accuracy(read, targets)
        if Values(feature.name) in tally.parts:
            spikes = _read(ExactValueLift(Values(feature.name), smoothing), tally, sample)
            by_curve = np.exp(log_softmax(read.evidence[0] + targets.log_prior[:, None]))
            if z_score(spikes.evidence[0], by_curve, targets) >= _MIN_SPIKE:
                extras.append(spikes)
    result.candidates += [_candidate(read, 0, ridge_of(sample, extra=True)) for read in extras]
    return result


def _read(estimator: LiftFamily, tally: Tally, sample: Sample) -> _Read:
    reading = read_leave_one_out(estimator.sources(tally), sample.left_out)
    return _Read([estimator], np.array(reading.logs, np.float32), reading.known)


def _informative(
    singles: Iterable[LiftFamily], tally: Tally, sample: Sample, result: Offer
) -> Iterator[_Read]:
    """The evidence of all but constants, identifiers and copies, which are noted as dropped."""
    may_drop = len(sample.rows.schema.used) > 1 and sample.votes.sum() >= _ROWS_TO_DROP
    first_with: dict[bytes, LiftFamily] = {}
    for single in singles:
        read, feature = _read(single, tally, sample), single.feature
        first = first_with.setdefault(hashlib.sha256(read.evidence.data).digest(), single)
        if may_drop and np.count_nonzero(tally.parts[feature].key_totals()) <= 1:
            result.dropped[feature.name] = "its value never varies"
            # Whether it is filled may still tell, which is for a join to find.
            result.strengths[feature.name] = 0
        elif may_drop and _identifies(feature.name, read, sample):
            result.dropped[feature.name] = "an identifier: its values hardly ever repeat"
        elif may_drop and first is not single and _sort_alike(first, single, tally, sample):
            result.dropped[feature.name] = f"it says the same as {first.feature.name!r}"
        else:
            yield read


def _sort_alike(one: LiftFamily, other: LiftFamily, tally: Tally, sample: Sample) -> bool:
    """Whether rows share a cell of one just when they share a cell of the other."""
    cells = np.array([e.sources(tally).locate(sample.rows)[0] for e in (one, other)])
    return np.unique(cells, axis=1).shape[1] == len(np.unique(cells[0])) == len(np.unique(cells[1]))


def _identifies(column: str, read: _Read, sample: Sample) -> bool:
    """Whether many cells are filled, and hardly any has a value that another row has too."""
    if sample.rows.schema.by_name[column].kind != "category":
        return False
    filled = np.count_nonzero(sample.rows.categories(column).codes >= 0)
    return bool(filled >= _ROWS_TO_DROP and read.known.sum() < _IDENTIFIER_REPEATS * filled)


def _strongest(
    reads: Iterable[_Read], targets: FitTargets, count: int
) -> tuple[list[tuple[float, _Read]], list[_Read]]:
    """The columns that get weights of their own, with their strengths; and pools of the rest."""
    # Among this many columns of noise, the strongest would reach about this by chance.
    chance = math.sqrt(2 * math.log(count)) if count > _MAX_APART else -math.inf
    prior = np.exp(targets.log_prior)[:, None]
    apart: list[tuple[float, int, _Read]] = []
    pools: dict[int, _Read] = {}
    for position, read in enumerate(reads):
        strength = z_score(read.evidence.mean(axis=0), prior, targets)
        heapq.heappush(apart, (strength, position, read))
        if len(apart) > _MAX_APART or apart[0][0] < chance:
            weakest = heapq.heappop(apart)[2]
            pool = pools.setdefault(len(weakest.evidence), weakest)
            if pool is not weakest:
                pool.estimators += weakest.estimators
                pool.evidence += weakest.evidence
                pool.known |= weakest.known
    apart.sort(key=lambda entry: entry[1])
    return [(strength, read) for strength, _, read in apart], list(pools.values())


def _accuracy(read: _Read, targets: FitTargets) -> float:
    winners = (read.evidence + targets.log_prior[:, None]).argmax(axis=1)
    return float(np.average(winners == targets.labels, axis=1, weights=targets.votes).max())


def _candidate(read: _Read, default: float, ridge: float) -> Candidate:
    ones, build = np.ones(len(read.evidence)), partial(_weighted, read.estimators)
    return Candidate(read.evidence, read.known, default * ones, ridge * ones, build, default > 0)


def _weighted(estimators: Sequence[LiftFamily], weights: Floats) -> list[LiftFamily]:
    if weights.max() < _MIN_WEIGHT:
        return []
    return [family.with_weights(weights.tolist()) for family in estimators]

"""Tuning for vectors: which are counted, and how far their covariances are shrunk.

docs/method-vectors.md has the equations.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Mask
from naively.evidence.covariances import Whitened
from naively.evidence.multivariate import MultivariateEvidence, MultivariateNormal
from naively.evidence.weighted import Weighted
from naively.options import Options
from naively.schema import Schema
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.tally.vectors import STEPS, NumberColumns, VectorColumn, VectorFeature
from naively.tuning.grids import standard_grid, vector_grid, with_surrogates
from naively.tuning.sample import Sample
from naively.tuning.weights import Candidate, Stack, log_softmax

# The ridge, as a multiple of the degrees of freedom.
_RIDGES = (10.0, 1.0, 0.1, 0.01)
# What the pooled covariance counts for in a class's own, in rows for each component.
_POOLED_ROWS = (0.25, 1.0, 4.0)
# Settings are compared on at most this many rows, and this many multiplications.
_TRIAL_ROWS, _TRIAL_WORK = 3000, 2**33
_MIN_TRIAL_ROWS = 300
# Number columns go into a query or a page, which these bound: the columns, and the axes' numbers.
_MAX_COLUMNS, _MAX_AXES = 512, 2**18
# The variance within a class is taken to be at least this share of one unit of scale squared.
_MIN_VARIANCE = 1e-3
_DEFAULT_VARIANCE = STEPS**2 / 2
_WEIGHT_RIDGE = 1.0
_TEMPERATURE_STEPS = 8


def plan(schema: Schema, options: Options, sample: Sample) -> Plan:
    """What to count for the columns of vectors and, with an encoder, for the texts."""
    rows = sample.first(_TRIAL_ROWS).rows
    features: Plan = tuple(
        VectorColumn(name, vector_grid(rows.vectors(name))) for name in schema.names("vector")
    )
    return features


def defaults(plan: Plan) -> list[Weighted]:
    """Settings that are sound before any tuning: a wide ridge, and one covariance."""
    return [
        Weighted(MultivariateNormal(f, _DEFAULT_VARIANCE, f.width), _scale(f))
        for f in among(plan)
        if f.layout() is None
    ]


def number_columns(sample: Sample, strengths: Mapping[str, float]) -> NumberColumns | None:
    """The table's number columns as one vector. `strengths` has the columns worth reading."""
    numbers = [name for name in sample.rows.schema.names("number") if name in strengths]
    names = sorted(sorted(numbers, key=lambda name: (-strengths[name], name))[:_MAX_COLUMNS])
    if len(names) < 2:
        return None
    vectors = np.array([*map(sample.first(_TRIAL_ROWS).rows.numbers, names)]).T
    return NumberColumns(tuple(names), with_surrogates(standard_grid(vectors), vectors))


def among(plan: Plan) -> list[VectorFeature]:
    return [feature for feature in plan if isinstance(feature, VectorFeature)]


def candidate(feature: VectorFeature, tally: Tally, sample: Sample, threads: int) -> Candidate:
    """The leave-one-out evidence of a vector, under the shrinkage that predicts best alone."""
    family, evidence = _shrunk(feature, tally, sample, threads)
    log, known = _held_out(evidence, tally[feature].weights, sample, threads)
    scale = _scale(feature)
    stack: Stack = (scale * log[None]).astype(np.float32)

    def build(weights: Floats) -> list[Weighted]:
        return [Weighted(family, scale * float(weights[0]))] if weights[0] > 0 else []

    # Number columns are also read one by one, so they start with no weight together.
    default = np.array([float(feature.layout() is None)])
    return Candidate(stack, known, default, np.array([_WEIGHT_RIDGE]), build)


def _scale(feature: VectorFeature) -> float:
    """The default weight. A log density's noise grows with the root of the width."""
    return float(feature.width**-0.5)


def _shrunk(
    feature: VectorFeature, tally: Tally, sample: Sample, threads: int
) -> tuple[MultivariateNormal, MultivariateEvidence]:
    """Chooses the ridge with one covariance for all classes, and then the pooling."""
    sums, unit, width = tally[feature], sample.unit, feature.width
    freedom = (sums.weights - unit).clip(0)
    total = float(freedom.sum())
    spectrum = np.linalg.eigh(sums.pooled_scatter()) if sums.width else None
    if spectrum is None or not total:
        untuned = MultivariateNormal(feature, _DEFAULT_VARIANCE, width * unit, None, unit)
        return untuned, untuned.estimate(tally)
    variance = float(spectrum.eigenvalues.mean()) / total
    variance = max(variance, _MIN_VARIANCE * STEPS**2)
    axes = int(np.minimum(freedom / unit, width).sum()) * width
    rows = _TRIAL_WORK // (axes + width * (width + len(freedom)))
    trial = sample.first(min(max(rows, _MIN_TRIAL_ROWS), _TRIAL_ROWS))

    def best(
        options: Iterable[tuple[MultivariateNormal, MultivariateEvidence]],
    ) -> tuple[MultivariateNormal, MultivariateEvidence]:
        return min(
            options,
            key=lambda pair: _loss(
                _held_out(pair[1], sums.weights, trial, threads)[0], tally, trial
            ),
        )

    def whitened_for(family: MultivariateNormal) -> Whitened:
        return Whitened(sums, family.ridge * variance, spectrum)

    families = (MultivariateNormal(feature, variance, r * total, None, unit) for r in _RIDGES)
    pooled, evidence = best((f, MultivariateEvidence(f, sums, whitened_for(f))) for f in families)
    if sums.is_pooled or (feature.layout() and axes > _MAX_AXES):
        return pooled, evidence
    whitened, prior = whitened_for(pooled), total + pooled.ridge
    poolings = (None, *(rows * width * unit / prior for rows in _POOLED_ROWS))
    families = (replace(pooled, pooling=pooling) for pooling in poolings)
    return best((family, MultivariateEvidence(family, sums, whitened)) for family in families)


def _held_out(
    evidence: MultivariateEvidence, weights: Floats, sample: Sample, threads: int
) -> tuple[Floats, Mask]:
    """Leave-one-out evidence as (classes, rows), and which rows have any.

    The only row of a class has none: its class would stand out as the one that has no vectors.
    """
    log, known = evidence.leave_one_out(sample.left_out, threads)
    known &= sample.left_out.own[np.arange(len(sample)), sample.labels] < weights[sample.labels]
    return log.T * known, known


def _loss(log: Floats, tally: Tally, sample: Sample) -> float:
    """The log loss of one source at its best weight, which Newton's method finds from below."""
    targets = sample.targets(tally)
    rows, gains, weight, losses = targets.sample_weights, targets.at_labels(log), 0.0, []
    for _ in range(_TEMPERATURE_STEPS):
        posterior = log_softmax(weight * log + targets.log_prior[:, None])
        losses.append(-rows @ targets.at_labels(posterior))
        weighted = np.exp(posterior) * log
        means = weighted.sum(axis=0)
        curvature = rows @ ((weighted * log).sum(axis=0) - np.square(means))
        weight = max(weight + rows @ (gains - means) / (curvature + 1e-9), weight / 2)
    return float(min(losses))

"""The recipe for vectors: their grids, and how far their covariances are shrunk.

docs/methods/multivariate.md has the equations.
"""

import math
from collections.abc import Mapping
from functools import partial
from itertools import chain
from operator import itemgetter

import numpy as np

from naively.base.types import Floats, Mask
from naively.model import Model, Plan, Tally, Weighted, encoder
from naively.model.covariances import Whitened
from naively.model.multilabel import ByLabel
from naively.model.vectors import (
    LARGEST_SCALE,
    SMALLEST_SCALE,
    STEPS,
    Embedding,
    Grid,
    MultivariateEvidence,
    MultivariateNormal,
    NumberColumns,
    VectorColumn,
    VectorFeature,
    side_by_side,
)
from naively.training import recipe
from naively.training.recipe import Offer, PairCandidate, Planning, Recipe
from naively.training.sample import Sample
from naively.training.weights import Candidate, log_softmax

# In standard deviations. Anything farther is an outlier, which would swamp a covariance.
_REACH = 8
_TAILS = 0.01
_SURROGATES = 3
# Outliers are sought on this many axes of least variance, past this × the sample's squared radius.
_THIN_AXES, _ROOM = 32, 1.5
_MIN_PAIRS = 5
# A shared scale is rounded to a power of this, and its grid clips at this many scales.
_COARSE, _FAR = 16.0, 64
_MIN_GRID_ROWS = 4
# An embedding's length may differ from 1 by this much, and this share of its numbers may be gaps.
_SLIGHT = 0.01

# The ridge, as a multiple of the degrees of freedom.
_RIDGES = (10.0, 1.0, 0.1, 0.01)
# What the pooled covariance counts for in a class's own, in rows for each component.
# None gives every class the pooled covariance.
_POOLED_ROWS = (1.0, 0.25, 4.0, None)
# A fit scores as many rows as this many multiplications allow. Settings are compared on fewer.
_MAX_WORK, _MIN_ROWS, _TRIAL_ROWS, _NUMBER_TRIAL_ROWS = 2**34, 1000, 3000, 1000
# Bounds on the size of an export: the number columns, and the numbers in their principal axes.
_MAX_COLUMNS, _MAX_AXES = 512, 2**18
# The floor on the variance within a class, in squared units of scale.
_MIN_VARIANCE = 1e-3
_DEFAULT_VARIANCE = STEPS**2 / 2
_WEIGHT_RIDGE = 1.0
_TEMPERATURE_STEPS, _SETTLED = 8, 1e-4
# The one ridge of a multilabel model, as a multiple of the degrees of freedom.
_MULTILABEL_RIDGE = 0.5


class VectorRecipe(Recipe):
    """For columns of vectors, the texts under an encoder, and number columns read together."""

    def plan(self, planning: Planning) -> Plan:
        rows, schema = planning.sample.first(_TRIAL_ROWS).rows, planning.sample.rows.schema
        features: Plan = tuple(
            VectorColumn(name, _vector_grid(rows.vectors(name))) for name in schema.names("vector")
        )
        if planning.options.encoder is not None:
            identity, files = encoder.named(planning.options.encoder)
            width = encoder.load(identity, files).width
            features += tuple(Embedding(n, identity, width) for n in schema.names("text"))
        return features

    def defaults(self, model: Model) -> list[Weighted]:
        """A wide ridge, and one covariance for all classes."""
        return [
            Weighted(MultivariateNormal(f, _DEFAULT_VARIANCE, f.width), _scale(f))
            for f in _vectors(model)
            if not isinstance(f, NumberColumns)
        ]

    def size(self, model: Model) -> int:
        return len(_vectors(model))

    def most_rows(self, model: Model, sample: Sample) -> int:
        return min([len(sample), *(_most_rows(f, model.tally, sample) for f in _vectors(model))])

    def offer(self, model: Model, sample: Sample) -> Offer:
        return Offer([candidate(f, model.tally, sample) for f in _vectors(model)])

    def multilabel_offer(self, model: Model, unit: float) -> list[PairCandidate]:
        return [_discriminant(f, model.tally, unit) for f in _vectors(model)]


def _vectors(model: Model) -> list[VectorFeature]:
    return [feature for feature in model.tally.plan if isinstance(feature, VectorFeature)]


def _discriminant(feature: VectorFeature, tally: Tally, unit: float) -> PairCandidate:
    """One covariance for all the labels of a multilabel model, which makes each one linear."""
    sums = tally[feature]
    freedom = max(float((sums.weights - unit).clip(0).sum()), unit)
    variance = float(sums.pooled_scatter().diagonal().mean()) / freedom if sums.width else 0
    variance = max(variance, _MIN_VARIANCE * STEPS**2)
    ridge = _MULTILABEL_RIDGE * freedom + feature.width * unit
    family = MultivariateNormal(feature, variance, ridge, None, unit)
    return recipe.by_label(ByLabel(family, feature.width**-0.25), tally)


def number_columns(sample: Sample, strengths: Mapping[str, float]) -> NumberColumns | None:
    """The table's number columns as one vector. `strengths` has the columns worth reading."""
    numbers = [name for name in sample.rows.schema.names("number") if name in strengths]
    names = sorted(sorted(numbers, key=lambda name: (-strengths[name], name))[:_MAX_COLUMNS])
    if len(names) < 2:
        return None
    vectors = side_by_side(sample.first(_TRIAL_ROWS).rows, names)
    grid = _with_surrogates(_standard_grid(vectors), vectors)
    points = grid.points(vectors).values
    # The identity adds the variance of one step of the grid, to which points are rounded.
    variances, axes = np.linalg.eigh(points.T @ points / len(points) + np.eye(len(names)))
    whitening = (axes * np.sqrt(variances[0] / variances)).T[:_THIN_AXES]
    feature = NumberColumns(tuple(names), grid, np.rint(2**14 * whitening).astype("<i2").tobytes())
    return feature.replace(radius=_ROOM * float(feature.lengths(points).max()))


def candidate(feature: VectorFeature, tally: Tally, sample: Sample) -> Candidate:
    """The leave-one-out evidence of a vector, under the shrinkage that predicts best alone."""

    def compute() -> Candidate:
        evidence, scale = _shrunk(feature, tally, sample), _scale(feature)
        log, known = _held_out(evidence, tally, sample)
        stack = (scale * log[None]).astype(np.float32)
        build = partial(recipe.weighted, evidence.settings, scale)
        # Number columns are also read one by one, so their joint evidence has a default of 0.
        default = np.array([0.0 if isinstance(feature, NumberColumns) else 1.0])
        return Candidate(stack, known, default, np.array([_WEIGHT_RIDGE]), build)

    return recipe.reused(feature, tally, sample, compute)


def _scale(feature: VectorFeature) -> float:
    """The default weight. A log density's noise grows with the root of the width."""
    return float(feature.width**-0.5)


def _most_rows(feature: VectorFeature, tally: Tally, sample: Sample) -> int:
    """How many rows there is time to score."""
    work = _axes(feature, tally, sample) + feature.width * (feature.width + len(tally.classes))
    return max(_MAX_WORK // work, _MIN_ROWS)


def _axes(feature: VectorFeature, tally: Tally, sample: Sample) -> int:
    """About how many numbers the classes' principal axes hold."""
    ranks = (tally[feature].weights / sample.unit - 1).clip(0, feature.width)
    return 0 if tally[feature].is_pooled else int(ranks.sum()) * feature.width


def _shrunk(feature: VectorFeature, tally: Tally, sample: Sample) -> MultivariateEvidence:
    """Chooses the ridge at a middling pooling, and then the pooling."""
    sums, unit, width = tally[feature], sample.unit, feature.width
    if not (freedom := float((sums.weights - unit).clip(0).sum())):
        untuned = MultivariateNormal(feature, _DEFAULT_VARIANCE, width * unit, None, unit)
        return untuned.estimate(tally)
    spectrum, is_table = np.linalg.eigh(sums.pooled_scatter()), isinstance(feature, NumberColumns)
    variance = max(float(spectrum.eigenvalues.mean()) / freedom, _MIN_VARIANCE * STEPS**2)
    most = _NUMBER_TRIAL_ROWS if is_table else _TRIAL_ROWS
    rows = sample.first(min(_most_rows(feature, tally, sample) // 2, most))

    def trial(
        ridge: float, pooled_rows: float | None, whitened: Whitened | None = None
    ) -> tuple[float, MultivariateEvidence]:
        pooling = pooled_rows and pooled_rows * width * unit / (freedom + ridge)
        family = MultivariateNormal(feature, variance, ridge, pooling, unit)
        whitened = whitened or Whitened(sums, ridge * variance, spectrum)
        evidence = MultivariateEvidence(family, sums, whitened)
        return _loss(_held_out(evidence, tally, rows)[0], tally, rows), evidence

    too_large = is_table and _axes(feature, tally, sample) > _MAX_AXES
    first, *others = (None,) if sums.is_pooled or too_large else _POOLED_ROWS
    loss, best = min((trial(ridge * freedom, first) for ridge in _RIDGES), key=itemgetter(0))
    more = (trial(best.settings.ridge, pooled_rows, best.whitened) for pooled_rows in others)
    return min(chain([(loss, best)], more), key=itemgetter(0))[1]


def _held_out(evidence: MultivariateEvidence, tally: Tally, sample: Sample) -> tuple[Floats, Mask]:
    """Leave-one-out evidence as (classes, rows), and which rows have any.

    The only row of a class has none: its class would stand out as the one that has no vectors.
    """
    log, known = evidence.leave_one_out(sample.left_out)
    known &= ~sample.is_whole_class(tally[evidence.settings.feature].weights)
    return log.T * known, known


def _loss(log: Floats, tally: Tally, sample: Sample) -> float:
    """The log loss of one predictor at its best weight, which Newton's method finds from below."""
    targets = sample.targets(tally)
    rows, gains, weight, losses = targets.sample_weights, targets.at_labels(log), 0.0, []
    for _ in range(_TEMPERATURE_STEPS):
        posterior = log_softmax(weight * log + targets.log_prior[:, None])
        losses.append(targets.loss(posterior))
        if len(losses) > 1 and math.isclose(*losses[-2:], rel_tol=_SETTLED):
            break
        terms = np.exp(posterior) * log
        means = terms.sum(axis=0)
        curvature = rows @ ((terms * log).sum(axis=0) - np.square(means))
        weight = max(weight + rows @ (gains - means) / (curvature + 1e-9), weight / 2)
    return float(min(losses))


def _standard_grid(vectors: Floats) -> Grid:
    """A grid of each component's mean and standard deviation, with its tails winsorised."""
    centres, scales = zip(*map(_centre_and_scale, vectors.T), strict=True)
    return Grid(centres, scales, _REACH)


def _vector_grid(vectors: Floats) -> Grid:
    """The grid for a column of vectors.

    If the components are alike in size, as an embedding's are, they share one scale. That keeps
    their geometry, and it is coarse so that models of like data have one plan, and can be merged.
    But it fills a gap with 0, which does not suit measurements far from 0, or with many gaps.
    """
    vectors = vectors[~np.isnan(vectors).all(axis=1)].clip(-LARGEST_SCALE, LARGEST_SCALE)
    own, width = _standard_grid(vectors), vectors.shape[1]
    lengths = np.sqrt(np.nansum(np.square(vectors), axis=1))
    length = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    scale = _COARSE ** round(math.log(length, _COARSE)) / math.sqrt(width)
    shared = Grid((0.0,) * width, (min(max(scale, SMALLEST_SCALE), LARGEST_SCALE),) * width, _FAR)
    varies = np.fmax.reduce(vectors, initial=-np.inf) > np.fmin.reduce(vectors, initial=np.inf)
    if len(vectors) < _MIN_GRID_ROWS or not varies.any():
        return shared
    centres, scales = (np.array(each)[varies] for each in (own.centres, own.scales))
    is_resolved = np.quantile(scales, 0.1, method="lower") >= length / math.sqrt(width) / _COARSE
    is_within = (abs(centres) + 3 * scales).max() <= _FAR * scale
    is_centred = centres @ centres <= math.sqrt(width) * (scales @ scales)
    is_normalised = np.median(abs(lengths - 1)) < _SLIGHT
    has_few_gaps = np.isnan(vectors).mean() < _SLIGHT
    if is_resolved and is_within and (is_centred or is_normalised) and has_few_gaps:
        return shared
    return _with_surrogates(own, vectors) if width <= _MAX_COLUMNS else own


def _with_surrogates(grid: Grid, vectors: Floats) -> Grid:
    """The grid, with the components that best predict each one, by their correlation."""
    filled = ~np.isnan(vectors)
    values, mask = grid.points(vectors).values / STEPS, filled.astype(float)
    # Over the rows that have both components.
    squares = np.square(values).T @ mask
    correlations = values.T @ values / np.sqrt(squares * squares.T).clip(1e-12)
    correlations[mask.T @ mask < _MIN_PAIRS] = 0
    correlations = correlations.clip(-1, 1).round(3)
    strengths = np.abs(correlations) - 2 * np.eye(len(correlations))
    best = np.argsort(-strengths, kind="stable")[:, : min(_SURROGATES, len(strengths) - 1)]
    slopes = np.take_along_axis(correlations, best, axis=1) + 0.0
    return grid.replace(surrogates=tuple(map(tuple, map(zip, best.tolist(), slopes.tolist()))))


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    values = np.sort(values[~np.isnan(values)]).clip(-LARGEST_SCALE, LARGEST_SCALE)
    if not len(values):
        return 0.0, 1.0
    tail = int(np.ceil(_TAILS * len(values))) if len(values) > 2 else 0
    if values[tail] < values[-1 - tail]:
        values = values.clip(values[tail], values[-1 - tail])
    centre = float(values.mean())
    scale = float(values.std()) if values[0] < values[-1] else abs(centre) or 1.0
    # A step must be wider than the spacing of floats near the centre.
    return centre, min(max(scale, abs(centre) * 2**-40, SMALLEST_SCALE), LARGEST_SCALE)

"""The sources of a tuned model of several labels: what they count, and what is fitted to each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Mask
from naively.evidence.by_label import ByLabel
from naively.evidence.label_curves import BANDS, STEPS, LabelCurves
from naively.evidence.multivariate import MultivariateNormal
from naively.evidence.protocol import Family, LeftOut
from naively.model import Model
from naively.options import Options
from naively.schema import Schema
from naively.tally.bags import Bag, Words, term_features
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.tally.vectors import STEPS as GRID_STEPS
from naively.tally.vectors import VectorFeature
from naively.tuning import characters, table_sources, text_sources, vector_sources
from naively.tuning.label_pairs import Pairs
from naively.tuning.sample import Sample

# On more rows, character n-grams take three times as long and add almost nothing.
_MAX_ROWS_FOR_CHARACTERS = 5000
# Before tuning, the terms of a typical row together cost each label this much log odds.
_SLOPE, _ROW_COST = 1.8, 5.0
_SLOPE_RIDGE, _WEIGHT_RIDGE = 0.5, 1.0
# The ridge on the covariance of vectors, as a multiple of the degrees of freedom.
_COVARIANCE_RIDGE = 0.5


@dataclass(frozen=True, slots=True)
class LabelSource:
    """Columns of held-out evidence whose weights all labels share.

    The columns come in `blocks` equal runs, each of which a label may scale by its own factor.
    Any column past the last whole run has no factor.
    """

    default: Floats
    ridge: float
    blocks: int
    block_size: int
    # The columns as (pairs, weights), and which rows have any evidence.
    read: Callable[[LeftOut, Pairs, int], tuple[Floats, Mask]]
    # The family for the weights, and for the factors of some labels, by canonical text.
    build: Callable[[Floats, dict[str, Floats]], Family]


def plan(schema: Schema, options: Options, sample: Sample, threads: int) -> Plan:
    """What to count. A term counts once in a row, since its count is compared with the rows'."""
    terms = text_sources.plan(schema, replace(options, text_model="binarized"), sample, threads)
    if options.char_ngrams or len(sample) <= _MAX_ROWS_FOR_CHARACTERS:
        terms += characters.plan(terms, options, sample, threads)
    return (*table_sources.plan(schema), *terms, *vector_sources.plan(schema, options, sample))


def defaults(
    schema: Schema, options: Options, tally: Tally, unit: float
) -> list[LabelCurves | ByLabel]:
    """Settings that are sound before any tuning. `unit` is the weight of one row."""
    terms = term_features(tally.plan)
    return [
        *(ByLabel(family, 1) for family in table_sources.defaults(schema, options, unit)),
        *(_linear(feature, len(terms), tally, unit) for feature in terms),
        *(_normal(feature, tally, unit) for feature in vector_sources.among(tally.plan)),
    ]


def sources(model: Model, families: Sequence[LabelCurves | ByLabel]) -> list[LabelSource]:
    return [
        _curves(family, model.tally) if isinstance(family, LabelCurves) else _one(family, model)
        for family in families
    ]


def _linear(feature: Words | Bag, columns: int, tally: Tally, unit: float) -> LabelCurves:
    groups = feature.tokenizer.groups if feature.tokenizer else [0]
    slopes = (_SLOPE * (len(groups) * columns) ** -0.5,) * (BANDS * STEPS)
    terms = max(float(feature.reader(tally.parts[feature]).totals()[-1]) / tally.total, 1)
    # On very few rows no term can lift a label by that much.
    cost = min(_ROW_COST, math.log1p(tally.total / unit)) / (columns * terms**0.5)
    return LabelCurves(feature, dict.fromkeys(sorted(groups), slopes), cost, unit)


def _normal(feature: VectorFeature, tally: Tally, unit: float) -> ByLabel:
    """One covariance for all labels, which makes each a linear discriminant."""
    sums = tally[feature]
    freedom = max(float((sums.weights - unit).clip(0).sum()), unit)
    variance = float(sums.pooled_scatter().diagonal().mean()) / freedom if sums.width else 0
    variance = max(variance, 1e-3 * GRID_STEPS**2)
    ridge = _COVARIANCE_RIDGE * freedom + feature.width * unit
    return ByLabel(MultivariateNormal(feature, variance, ridge, None, unit), feature.width**-0.25)


def _curves(untuned: LabelCurves, tally: Tally) -> LabelSource:
    evidence, groups = untuned.estimate(tally), list(untuned.slopes)

    def read(left_out: LeftOut, pairs: Pairs, threads: int) -> tuple[Floats, Mask]:
        basis, roots = evidence.basis_without(left_out, pairs.rows, pairs.labels, threads)
        return np.column_stack([basis.reshape(len(basis), -1), -roots[pairs.rows]]), roots > 0

    def build(weights: Floats, factors: dict[str, Floats]) -> LabelCurves:
        slopes = map(tuple, weights[:-1].reshape(len(groups), -1).tolist())
        return replace(
            untuned,
            slopes=dict(zip(groups, slopes, strict=True)),
            cost=float(weights[-1]),
            factors={text: tuple(each.tolist()) for text, each in factors.items()},
        )

    default = np.append(list(untuned.slopes.values()), untuned.cost)
    return LabelSource(default, _SLOPE_RIDGE, len(groups), BANDS * STEPS, read, build)


def _one(untuned: ByLabel, model: Model) -> LabelSource:
    evidence = untuned.estimate(model.tally)

    def read(left_out: LeftOut, pairs: Pairs, threads: int) -> tuple[Floats, Mask]:
        log, known = evidence.leave_one_out(left_out, threads)
        return log[pairs.rows, pairs.labels, None], known

    def build(weights: Floats, factors: dict[str, Floats]) -> ByLabel:
        own = {text: float(each[0]) for text, each in factors.items()}
        return ByLabel(untuned.inner, untuned.weight * float(weights[0]), own)

    return LabelSource(np.ones(1), _WEIGHT_RIDGE, 1, 1, read, build)

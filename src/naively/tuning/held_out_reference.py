"""Measuring a model's `Reference` on its tuning sample, each row without its own counts."""

from __future__ import annotations

from dataclasses import replace

import msgspec
import numpy as np

from naively.arrays import Floats, sums_by
from naively.familiarity.novelty import RULED_OUT, Novelty, novelties, totals
from naively.model import Model
from naively.reference import Reference, Signal
from naively.scorer import Posterior
from naively.tuning.sample import Sample

_ROWS, _IMPORTANCE_ROWS = 4000, 200
# The points of the scale are denser at its unfamiliar end, where thresholds are set.
_SHARES = np.linspace(1, 0, 101) ** 2
# The share of held-out rows that are plainly unfamiliar, and that are unusual in one column.
_PLAINLY, _UNUSUAL = 0.005, 0.05
# A novelty above this is that of a value never seen.
_UNSEEN = 1 - 1e-9


def measure_reference(
    model: Model, sample: Sample, posterior: Posterior, threads: int
) -> Reference | None:
    """The reference, given the sample's leave-one-out posterior. None if every cell is empty."""
    part = sample.first(_ROWS)
    size, weights = len(part), part.weights / sample.unit
    head = replace(posterior, log=posterior.log[:size])
    own = sample.left_out.own[:size]
    found = list(novelties(model, part.rows, head, sample.unit, threads, own))
    # Kish's effective sample size. Rows that are left out together count as one draw.
    draws = part.weights.sum() / np.average(own.sum(axis=1), weights=part.weights)
    shares = sample.weights / sample.weights.sum()
    classes = len(model.classes)
    bias = sums_by(posterior.winners, shares, classes) - sums_by(sample.labels, shares, classes)
    draft = Reference(
        unit=sample.unit,
        rows=float(draws),
        signals={each.key: _signal(model, each, weights, draws) for each in found},
        scale=((0, 1),),
        cutoff=0,
        importance=_importance(model, sample.first(_IMPORTANCE_ROWS), threads),
        bias=dict(zip(model.classes.texts, bias.tolist(), strict=True)),
    )
    total, relevant = totals(found, draft, size)
    if not (filled := np.isfinite(total)).any():
        return None
    points, reached = _survival(relevant[filled], weights[filled])
    cutoff = float(np.interp(-_PLAINLY, -reached, points))
    points, reached = _survival(total[filled], weights[filled])
    # Both ends of each jump are kept, so that interpolating does not spread a tie.
    after = np.searchsorted(-reached, -_SHARES)
    kept = np.unique(np.append(after, (after - 1).clip(0)))
    scale = tuple(zip(points[kept].tolist(), reached[kept].tolist(), strict=True))
    return msgspec.structs.replace(draft, scale=scale, cutoff=cutoff)


def _survival(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Ascending values, and the share of the weight at or above each. It ends at a share of 0."""
    points, places = np.unique(values.round(9), return_inverse=True)
    reached = np.cumsum(sums_by(places, weights)[::-1])[::-1]
    # A row just beyond the last is no stranger than a tie with it, so the share falls gradually.
    return np.append(points, points[-1] + 1), np.append(reached / reached[0], 0)


def _signal(model: Model, novelty: Novelty, weights: Floats, draws: float) -> Signal:
    filled = ~np.isnan(novelty.scores)
    if not filled.any():
        return Signal(0, draws**-0.5, 1, _UNSEEN, 0)
    scores, shares = novelty.scores[filled], weights[filled] / weights[filled].sum()
    median, high = np.quantile(scores, [0.5, 1 - _UNUSUAL], weights=shares, method="inverted_cdf")
    # As if one more row were wholly new, since a column may have had no new value at all.
    deviation = float(np.sqrt(shares @ np.square(scores - shares @ scores) + 1 / draws))
    # Only a tally that keeps each value can say for certain that one is new.
    values = novelty.feature and novelty.feature.distribution(model.tally[novelty.feature])
    limit = _UNSEEN if values and not values.moments else float(high)
    empty, unusual = weights[~filled].sum() / weights.sum(), shares[scores > limit].sum()
    return Signal(float(median), deviation, min(float(empty), 1), limit, min(float(unusual), 1))


def _importance(model: Model, sample: Sample, threads: int) -> dict[str, float]:
    """Each column's share of the evidence: of its standard deviation from row to row."""
    sizes, shares = dict.fromkeys(model.schema.used, 0.0), sample.weights / sample.weights.sum()
    for feature, evidence in model.sources():
        log = evidence.score(sample.rows, threads)[0]
        log = (log - log.max(axis=1, keepdims=True, initial=-1e300)).clip(RULED_OUT)
        log -= (log @ model.prior)[:, None]
        size = float(np.sqrt(shares @ np.square(log - shares @ log) @ model.prior))
        for column in feature.columns:
            sizes[column] += size / len(feature.columns)
    total = sum(sizes.values()) or 1
    return {column: size / total for column, size in sizes.items()}

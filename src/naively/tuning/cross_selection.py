"""Forward selection of features that read several columns, on a sample, before the full count.

The number columns are first tried together. Then each round adds the crosses that best reduce
the residuals, and fits all the weights again.
"""

from __future__ import annotations

from itertools import chain, compress
from typing import Any

import numpy as np

from naively.arrays import Floats
from naively.evidence.lift import Reals, shares
from naively.options import Options
from naively.tally.crosses import FeatureCross
from naively.tally.feature import Feature, Plan
from naively.tuning import table_sources, vector_sources
from naively.tuning.cross_search import CrossSearch
from naively.tuning.discretizers import discretizers_of
from naively.tuning.sample import Sample
from naively.tuning.weights import Candidate, Fit, FitTargets, fit_weights, penalties

_ROUNDS, _PER_ROUND = 6, 12
_MAX_CROSSES = _ROUNDS * _PER_ROUND
_MAX_ROWS, _MIN_CLASS_ROWS = 2**15, 5
_MAX_COLUMNS = 64
_DAMPING = 0.7
# Number columns are read together if that gains this much log likelihood, and this share of it.
_MIN_GAIN, _MIN_GAIN_SHARE = 2.0, 0.005


def select_crosses(
    features: Plan, sample: Sample, options: Options, threads: int
) -> list[Feature[Any]]:
    """The crosses, and the vector of number columns, that add to the single `features`."""
    classes = len(sample.classes)
    sample = sample.first(min(_MAX_ROWS, table_sources.most_rows(features, classes, _MAX_CROSSES)))
    if not features or classes < 2 or sample.scaled_weights.sum() < _MIN_CLASS_ROWS * classes:
        return []
    tally = sample.counted(features, threads)
    offer = table_sources.offer(tally, sample, options)
    strongest = sorted(offer.strengths, key=lambda name: -offer.strengths[name])[:_MAX_COLUMNS]
    by_column = (discretizers_of(name, sample.rows, tally, sample.unit) for name in strongest)
    smoothing = options.smoothing_or(table_sources.SMOOTHING * sample.unit)
    search = CrossSearch([*chain(*by_column)], sample, smoothing, tally.weights)
    if not search.discretizers:
        return []

    targets, extra_ridge = sample.targets(tally), table_sources.ridge_of(sample, extra=True)
    candidates, together = offer.candidates, []
    fit = _fit(candidates, targets)
    if numbers := vector_sources.number_columns(sample, offer.strengths):
        tally.parts |= sample.counted((numbers,), threads).parts
        wider = [*candidates, vector_sources.candidate(numbers, tally, sample, threads)]
        trial = _fit(wider, targets, fit.weights)
        before, after = (
            -float(targets.sample_weights @ targets.at_labels(each.log)) for each in (fit, trial)
        )
        if before - after >= max(_MIN_GAIN, _MIN_GAIN_SHARE * before):
            candidates, together, fit = wider, [numbers], trial
    singles = len(fit.weights)
    room = np.broadcast_to(np.float32(0), (_MAX_CROSSES, classes, len(sample)))
    evidence = np.concatenate([*(candidate.evidence for candidate in candidates), room])
    default, ridge = (np.pad(part, (0, _MAX_CROSSES)) for part in penalties(candidates))
    ridge[singles:, singles:] = extra_ridge * np.eye(_MAX_CROSSES)
    found: list[FeatureCross] = []
    for _ in range(_ROUNDS):
        p = np.exp(fit.log).astype(np.float32)
        starts: list[float] = []
        for proposal in search.proposals(p, targets):
            if len(starts) < _PER_ROUND and proposal.z_score(p, targets) >= search.threshold:
                # Updating p at once keeps near-duplicates of this cross from passing too.
                starts.append(_first_weight(proposal.log, p, targets, extra_ridge))
                p = shares(p * np.exp(starts[-1] * proposal.log))
                evidence[singles + len(found)] = proposal.log
                found.append(search.keep(proposal.cross))
        if starts:
            used, start = slice(singles + len(found)), np.append(fit.weights, starts)
            fit = fit_weights(evidence[used], targets, default[used], ridge[used, used], start)
        elif search.has_seen_all():
            break
    return [*together, *dict.fromkeys(compress(found, fit.weights[singles:] > 0))]


def _fit(candidates: list[Candidate], targets: FitTargets, start: Floats | None = None) -> Fit:
    none = np.empty((0, len(targets.log_prior), len(targets.labels)), np.float32)
    evidence = np.concatenate([none, *(candidate.evidence for candidate in candidates)])
    return fit_weights(evidence, targets, *penalties(candidates), start)


def _first_weight(source: Reals, p: Reals, targets: FitTargets, ridge: float) -> float:
    """A weight for one new source, with the others fixed: a damped Newton step."""
    centred = source - (p * source).sum(axis=0)
    gradient = targets.sample_weights @ targets.at_labels(centred)
    hessian = targets.sample_weights @ (p * np.square(centred)).sum(axis=0) + ridge
    return _DAMPING * min(float(gradient / hessian), 1)

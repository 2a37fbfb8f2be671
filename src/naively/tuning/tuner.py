"""The tuned classifier: what it counts, and how its sources are weighted together."""

from __future__ import annotations

import warnings

import numpy as np

from naively.errors import NaivelyWarning
from naively.evidence.families import AnyEstimator
from naively.model import Model, Tuning
from naively.options import Options
from naively.schema import Schema
from naively.schema.names import column_flag, shown
from naively.tally.joined import Joined
from naively.tally.plan import Plan
from naively.tuning import columns, terms
from naively.tuning.blas import one_blas_thread
from naively.tuning.held_out import summarise
from naively.tuning.joins import find_joins
from naively.tuning.sample import Sample
from naively.tuning.weights import fit_candidates

# A column gives the label away if, over enough rows, it alone mends this share of the baseline's
# mistakes.
_GIVEAWAY, _GIVEAWAY_MISTAKES = 0.98, 20


@one_blas_thread()
def plan(schema: Schema, options: Options, sample: Sample, threads: int) -> Plan:
    """What to count, settled on the sample."""
    singles = columns.plan(schema)
    joins = find_joins(singles, sample, options, threads)
    return (*singles, *joins, *terms.plan(schema, options, sample, threads))


def defaults(schema: Schema, options: Options, plan: Plan) -> Tuning:
    """A sound tuning that needs no rows."""
    estimators = (*columns.defaults(plan, options), *terms.defaults(schema, options, plan))
    return Tuning(estimators=estimators)


@one_blas_thread()
def tune(model: Model, sample: Sample, threads: int) -> Model:
    """The same counts under the tuning that best predicts a sample of the rows behind them."""
    tally = model.tally
    affordable = columns.most_rows(tally.plan, len(tally.classes), terms.source_count(model))
    sample = sample.first(min(affordable, terms.most_rows(model, sample, threads)))
    offer = columns.offer(tally, sample, model.options)
    _warn_of_giveaways(offer.accuracies, sample)
    candidates = [*offer.candidates, *terms.candidates(model, sample, threads)]
    targets = sample.targets(tally)
    fit, weights = fit_candidates(candidates, targets)

    estimators: list[AnyEstimator] = []
    known = np.zeros(len(sample), bool)
    for candidate, own in zip(candidates, weights, strict=True):
        estimators += candidate.build(own)
        known |= candidate.known & own.any()
    tuning = Tuning(
        estimators=tuple(estimators),
        offsets=dict(zip(tally.classes.texts, fit.offsets.tolist(), strict=True)),
        dropped=_dropped(model.schema, estimators, offer.dropped),
        fitted=True,
    )
    log_joint = np.where(known, fit.log - targets.log_prior[:, None], 0).T + model.log_prior
    held_out = summarise(model.normalise(log_joint, known), sample)
    return Model(model.schema, model.options, tally, tuning, held_out)


def _dropped(
    schema: Schema, estimators: list[AnyEstimator], reasons: dict[str, str]
) -> dict[str, str]:
    """The categories, numbers, dates and texts that no estimator reads, each with the reason."""
    read: set[str] = set()
    for estimator in estimators:
        feature = estimator.feature
        read.update(feature.columns if isinstance(feature, Joined) else [feature.name])
    names = [*(feature.name for feature in columns.plan(schema)), *schema.names("text")]
    return {
        n: reasons.get(n, "it adds nothing to the other columns") for n in names if n not in read
    }


def _warn_of_giveaways(accuracies: dict[str, float], sample: Sample) -> None:
    total = sample.votes.sum()
    mistakes = total - np.bincount(sample.labels, sample.votes).max()
    if mistakes < _GIVEAWAY_MISTAKES or len(sample.rows.schema.used) == 1:
        return
    for name, accuracy in accuracies.items():
        if (1 - accuracy) * total <= (1 - _GIVEAWAY) * mistakes:
            warnings.warn(
                f"Column {shown(name)} gives the label away: by itself it gets {accuracy:.1%} of "
                "the rows right. If it is not known when a prediction is needed, leave it out "
                f"with {column_flag(name, 'ignore')}.",
                NaivelyWarning,
                stacklevel=2,
            )

"""The tuned classifier: what it counts, and how its sources are weighted together."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
from threadpoolctl import ThreadpoolController

from naively.errors import warn
from naively.evidence.protocol import Family
from naively.evidence.registry import offers
from naively.evidence.weighted import Weighted
from naively.model import Model, Tuning
from naively.names import column_flag, shown
from naively.options import Options
from naively.schema import Schema
from naively.tally.feature import Plan
from naively.tuning import single_weight, table_sources, text_sources
from naively.tuning.cross_selection import select_crosses
from naively.tuning.leave_one_out import summarise
from naively.tuning.sample import Sample
from naively.tuning.weights import fit_candidates

# A column gives the label away if, over enough rows, it alone mends this share of the baseline's
# mistakes.
_GIVEAWAY, _GIVEAWAY_MISTAKES = 0.98, 20
# The limit is on the whole process, and only the thread that set it can lift it. So fits on
# several threads take turns to tune.
_TURN = threading.RLock()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _TURN, _controller().limit(limits=1, user_api="blas"):
        yield


@one_blas_thread()
def plan(schema: Schema, options: Options, sample: Sample, threads: int) -> Plan:
    """What to count, settled on the sample."""
    singles = table_sources.plan(schema)
    joins = select_crosses(singles, sample, options, threads)
    offered = (feature for family in offers(schema, options) for feature in family.plan)
    terms = text_sources.plan(schema, options, sample, threads)
    return tuple(dict.fromkeys((*singles, *joins, *terms, *offered)))


def defaults(schema: Schema, options: Options, plan: Plan) -> Tuning:
    """A sound tuning that needs no rows."""
    tables, texts = table_sources.defaults(schema, options), text_sources.defaults(options, plan)
    return Tuning(estimators=(*tables, *texts, *_offered(schema, options, plan)))


def _offered(schema: Schema, options: Options, plan: Plan) -> list[Weighted]:
    """The families' own offers, apart from any that an older model did not count."""
    return [Weighted(each, 1) for each in offers(schema, options) if set(each.plan) <= set(plan)]


@one_blas_thread()
def tune(model: Model, sample: Sample, threads: int) -> Model:
    """The same counts under the tuning that best predicts a sample of the rows behind them."""
    tally, offered = model.tally, _offered(model.schema, model.options, model.tally.plan)
    affordable = table_sources.most_rows(
        tally.plan, len(tally.classes), text_sources.source_count(model) + len(offered)
    )
    sample = sample.first(min(affordable, text_sources.most_rows(tally, sample, threads)))
    offer = table_sources.offer(tally, sample, model.options)
    _warn_of_giveaways(offer.accuracies, sample)
    candidates = [*offer.candidates, *text_sources.candidates(model, sample, threads)]
    candidates += [single_weight.candidate(each, tally, sample, threads) for each in offered]
    targets = sample.targets(tally)
    fit, weights = fit_candidates(candidates, targets)

    estimators: list[Family] = []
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


def _dropped(schema: Schema, estimators: list[Family], reasons: dict[str, str]) -> dict[str, str]:
    """The categories, numbers, dates and texts that no estimator reads, each with the reason."""
    read = {column for family in estimators for column in family.feature.columns}
    names = [*(feature.name for feature in table_sources.plan(schema)), *schema.names("text")]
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
            warn(
                f"Column {shown(name)} gives the label away: by itself it gets {accuracy:.1%} of "
                "the rows right. If it is not known when a prediction is needed, leave it out "
                f"with {column_flag(name, 'ignore')}."
            )

"""The tuned classifier: what it counts, and how its sources are weighted together."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
from threadpoolctl import ThreadpoolController

from naively.errors import Message, warn
from naively.evidence.protocol import Family
from naively.evidence.registry import offers
from naively.evidence.weighted import Weighted
from naively.model import Model, Tuning
from naively.names import shown
from naively.options import Options
from naively.schema import Schema
from naively.tally.feature import Plan
from naively.tuning import single_weight, table_sources, text_sources
from naively.tuning.cross_selection import select_crosses
from naively.tuning.leave_one_out import summarise
from naively.tuning.sample import Sample
from naively.tuning.weights import fit_candidates

# Target leakage: a column that alone corrects this share of the baseline's mistakes, if the
# baseline makes at least this many.
_LEAK, _LEAK_MISTAKES = 0.98, 20
# The limit is on the whole process, and only the thread that set it can lift it. So fits on
# several threads take turns to tune.
_BLAS_LOCK = threading.RLock()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _BLAS_LOCK, _controller().limit(limits=1, user_api="blas"):
        yield


@one_blas_thread()
def plan(schema: Schema, options: Options, sample: Sample, threads: int) -> Plan:
    """What to count, chosen on the sample."""
    singles = table_sources.plan(schema)
    crosses = select_crosses(singles, sample, options, threads)
    offered = (feature for family in offers(schema, options) for feature in family.plan)
    terms = text_sources.plan(schema, options, sample, threads)
    return tuple(dict.fromkeys((*singles, *crosses, *terms, *offered)))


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
    _warn_of_leakage(offer.accuracies, sample)
    candidates = [*offer.candidates, *text_sources.candidates(model, sample, threads)]
    candidates += [single_weight.candidate(each, tally, sample, threads) for each in offered]
    targets = sample.targets(tally)
    fit, weights = fit_candidates(candidates, targets)

    families: list[Family] = []
    known = np.zeros(len(sample), bool)
    for candidate, own in zip(candidates, weights, strict=True):
        families += candidate.build(own)
        known |= candidate.known & own.any()
    tuning = Tuning(
        estimators=tuple(families),
        offsets=dict(zip(tally.classes.texts, fit.offsets.tolist(), strict=True)),
        dropped=_dropped(model.schema, families, offer.dropped),
        fitted=True,
    )
    log_joint = np.where(known, fit.log - targets.log_prior[:, None], 0).T + model.log_prior
    held_out = summarise(model.normalise(log_joint, known), sample)
    return Model(model.schema, model.options, tally, tuning, held_out)


def _dropped(schema: Schema, families: list[Family], reasons: dict[str, str]) -> dict[str, str]:
    """The categories, numbers, dates and texts that no family reads, each with the reason."""
    read = {column for family in families for column in family.feature.columns}
    names = [*(feature.name for feature in table_sources.plan(schema)), *schema.names("text")]
    return {
        n: reasons.get(n, "it adds nothing to the other columns") for n in names if n not in read
    }


def _warn_of_leakage(accuracies: dict[str, float], sample: Sample) -> None:
    total = sample.scaled_weights.sum()
    mistakes = total - np.bincount(sample.labels, sample.scaled_weights).max()
    if mistakes < _LEAK_MISTAKES or len(sample.rows.schema.used) == 1:
        return
    fix = "If it is not known when a prediction is needed, leave it out with {columns}."
    for name, accuracy in accuracies.items():
        if (1 - accuracy) * total <= (1 - _LEAK) * mistakes:
            warn(
                f"Column {shown(name)} gives the label away: by itself it gets {accuracy:.1%} of "
                "the rows right.",
                Message(fix, columns={name: "ignore"}),
            )

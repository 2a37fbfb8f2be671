"""Nested cross-validation, for tables small enough that the search itself can fit noise.

Among many columns and crosses, some look good by chance, and leave-one-out scores cannot tell: the
same rows chose them. So each row is scored under a tuning that was searched for without it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from naively.model import Model
from naively.scorer import Posterior
from naively.tuning import table_sources
from naively.tuning.sample import Sample

_FOLDS, _MIN_ROWS = 3, 12
# With more rows than both of these, the search adds under half a point to the accuracy on noise.
_MAX_ROWS, _MAX_ROWS_PER_COLUMN = 1000, 40


def is_needed(model: Model, sample: Sample) -> bool:
    columns = len(table_sources.plan(model.schema))
    most = max(_MAX_ROWS, _MAX_ROWS_PER_COLUMN * columns) if columns else 0
    is_all = np.isclose(sample.total, model.tally.weights.sum())
    return bool(is_all and _MIN_ROWS <= np.count_nonzero(~sample.is_pattern) <= most)


def nested_posterior(
    posterior: Posterior, sample: Sample, search: Callable[[Sample], Model], threads: int
) -> Posterior:
    """The sample's leave-one-out posterior, with each fold under the tuning that the others give.

    A pattern stands for many rows, and so stays in every search and keeps its `posterior`.
    """
    folds = np.where(sample.is_pattern, -1, sample.groups % _FOLDS)
    log, winners, known = posterior.log.copy(), posterior.winners.copy(), posterior.known.copy()
    for fold in np.unique(folds[folds >= 0]):
        if (folds == fold).all():
            break
        searched = search(sample.take(np.flatnonzero(folds != fold)))
        tally = sample.counted(searched.tally.plan, threads)
        model = Model(searched.schema, searched.options, tally, searched.tuning)
        if model.options.prior == "empirical":
            # In a small table, the fold's own rows could decide which class is the largest.
            weights = searched.tally.weights.clip(sample.weights.min() / 2).tolist()
            model = model.with_prior(tuple(zip(model.classes, weights, strict=True)))
        rows = np.flatnonzero(folds == fold)
        scored = model.posterior_leave_one_out(sample.left_out.take(rows), threads)
        log[rows], winners[rows], known[rows] = scored.log, scored.winners, scored.known
    return Posterior(log, winners, known, posterior.impossible)

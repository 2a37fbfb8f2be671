"""Planning and tuning a model of one label a row, by the recipe for each kind of evidence."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from naively.base.arrays import Floats, sums_by
from naively.base.errors import Message, shown, warn
from naively.base.options import Options
from naively.model.evidence import Family
from naively.model.feature import Plan
from naively.model.held_out import LeaveOneOutScores, NearCopyScores, NeighbourScores
from naively.model.model import Model, Tuning, Unscored
from naively.model.target import Posterior
from naively.training.crosses import CrossRecipe
from naively.training.held_out import (
    measure_reference,
    needs_nested_folds,
    neighbour_scores,
    nested_posterior,
    summarise,
)
from naively.training.lift import LiftRecipe
from naively.training.recipe import OfferedRecipe, Planning, Recipe
from naively.training.sample import Sample
from naively.training.trees import TreeRecipe
from naively.training.vectors import VectorRecipe
from naively.training.weights import affordable_rows, fit_candidates
from naively.training.words import WordRecipe

RECIPES: list[Recipe] = [
    LiftRecipe(),
    TreeRecipe(),
    CrossRecipe(),
    WordRecipe(),
    VectorRecipe(),
    OfferedRecipe(),
]

# Target leakage: a column that alone corrects this share of the baseline's mistakes, if the
# baseline makes at least this many.
_LEAK, _LEAK_MISTAKES = 0.97, 20
# The limit is on the whole process, and only the thread that set it can lift it. So fits on
# several threads take turns to tune.
_BLAS_LOCK = threading.RLock()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _BLAS_LOCK, _controller().limit(limits=1, user_api="blas"):
        yield


@one_blas_thread()
def plan(sample: Sample, options: Options, threads: int) -> Plan:
    """What to count, chosen on the sample."""
    return Planning(sample, options, threads).by(recipe.plan for recipe in RECIPES)


def defaults(model: Model, sample: Sample) -> tuple[Family, ...]:
    """Families that are sound before any tuning."""
    return tuple(family for recipe in RECIPES for family in recipe.defaults(model))


@one_blas_thread()
def tune(model: Model, sample: Sample, threads: int) -> Model:
    """The same counts under the tuning that best predicts a sample of the rows behind them."""
    tuned, rows, posterior, accuracies = _fit(model, sample, threads)
    _warn_of_leakage(accuracies, rows)
    neighbours = neighbour_scores(tuned, rows, posterior, threads)
    tuning = replace(tuned.tuning, reference=measure_reference(tuned, rows, posterior, threads))
    features, weights = model.tally.plan, model.tally.weights
    if needs_nested_folds(model, sample):
        folds = NestedFolds(features, rows, posterior, weights, threads, neighbours)
        return model.replace(tuning=tuning, scores=folds)
    scores = replace(summarise(posterior, rows, weights), neighbours=neighbours)
    return model.replace(tuning=tuning, scores=scores)


class NestedFolds(Unscored, frozen=True):
    """A small table's rows and leave-one-out posterior, which nested folds have yet to correct."""

    plan: Plan
    sample: Sample
    posterior: Posterior
    class_weights: Floats
    threads: int
    neighbours: NeighbourScores | None
    near_copies: NearCopyScores | None = None

    @one_blas_thread()
    def score(self, model: Model) -> LeaveOneOutScores:
        search = partial(searched_again, self.plan, model, self.threads)
        posterior = nested_posterior(self.posterior, self.sample, search, self.threads)
        scores = summarise(posterior, self.sample, self.class_weights)
        return replace(scores, neighbours=self.neighbours, near_copies=self.near_copies)


@one_blas_thread()
def searched_again(former: Plan, model: Model, threads: int, rows: Sample) -> Model:
    """A model of these rows alone, whose searched features and weights are chosen afresh."""
    # A search that found nothing has fitted no noise.
    searching = [r for r in RECIPES if any(isinstance(each, r.searched) for each in former)]
    types = tuple(each for recipe in searching for each in recipe.searched)
    fixed = tuple(feature for feature in former if not isinstance(feature, types))
    features = Planning(rows, model.options, threads, fixed).by(r.plan for r in searching)
    return _fit(model.replace(tally=rows.counted(features, threads)), rows, threads).model


class _Fitted(NamedTuple):
    """A tuned model, the rows that it was fitted to, and their leave-one-out posterior."""

    model: Model
    sample: Sample
    posterior: Posterior
    # The share of the rows that each column gets right alone.
    accuracies: dict[str, float]


def _fit(whole: Model, sample: Sample, threads: int) -> _Fitted:
    copied = _copied_texts(sample)
    tally = whole.tally.without([f for f in whole.tally.plan if copied.keys() & f.columns])
    model = whole.replace(tally=tally)
    predictors = sum(recipe.size(model) for recipe in RECIPES)
    in_memory = affordable_rows(predictors, len(tally.plan), len(tally.classes))
    sample = sample.first(min(in_memory, *(r.most_rows(model, sample, threads) for r in RECIPES)))
    offers = [recipe.offer(model, sample, threads) for recipe in RECIPES]
    candidates = [candidate for offer in offers for candidate in offer.candidates]
    targets = sample.targets(tally)
    fit, weights = fit_candidates(candidates, targets)

    families: list[Family] = []
    known = np.zeros(len(sample), bool)
    for candidate, own in zip(candidates, weights, strict=True):
        families += candidate.build(own)
        known |= candidate.known & own.any()
    reasons = {name: why for offer in offers for name, why in offer.dropped.items()} | copied
    tuning = Tuning(
        estimators=tuple(families),
        offsets=dict(zip(tally.classes.texts, fit.offsets.tolist(), strict=True)),
        dropped=_dropped(whole, families, reasons),
        fitted=True,
    )
    tuned = whole.replace(tuning=tuning, scores=None)
    log_joint = np.where(known, fit.log - targets.log_prior[:, None], 0).T + model.log_prior
    accuracies = {name: share for offer in offers for name, share in offer.accuracies.items()}
    posterior = tuned.target.normalise(tuned, log_joint, known)
    return _Fitted(tuned, sample, posterior, accuracies)


def _copied_texts(sample: Sample) -> dict[str, str]:
    """The text columns that repeat another cell for cell, each with the reason to drop it."""
    rows, copied = sample.rows, {}
    for first, other in combinations(sorted(rows.schema.names("text")), 2):
        if other not in copied and rows.texts(first) == rows.texts(other):
            copied[other] = f"it says the same as {first!r}"
    return copied


def _dropped(model: Model, families: list[Family], reasons: dict[str, str]) -> dict[str, str]:
    """The columns, apart from counts, that no family reads, each with the reason."""
    read = {column for family in families for column in family.feature.columns}
    read.update(model.schema.names("counts"))
    unread = (name for feature in model.tally.plan for name in feature.columns if name not in read)
    return {name: reasons.get(name, "it adds nothing to the other columns") for name in unread}


def _warn_of_leakage(accuracies: dict[str, float], sample: Sample) -> None:
    total = sample.scaled_weights.sum()
    mistakes = total - np.bincount(sample.labels, sample.scaled_weights).max()
    if mistakes < _LEAK_MISTAKES or len(sample.rows.schema.used) == 1:
        return
    fix = (
        "That is fine if it is known when a prediction is needed. If it is not, it leaks the "
        "label: leave it out with {columns}."
    )
    for name in sample.rows.schema.used:
        accuracy = max(accuracies.get(name, 0), _accuracy_by_gaps(sample, name))
        if (1 - accuracy) * total <= (1 - _LEAK) * mistakes:
            cause = f"Column {shown(name)} by itself gets {accuracy:.1%} of the rows right."
            warn(cause, Message(fix, columns={name: "ignore"}))


def _accuracy_by_gaps(sample: Sample, name: str) -> float:
    """The accuracy of knowing only whether the column's cell is empty."""
    rows, kind, classes = sample.rows, sample.rows.schema.by_name[name].kind, len(sample.classes)
    if kind in ("counts", "vector"):
        return 0
    is_text = kind in ("text", "category")
    empty = rows.categories(name).codes < 0 if is_text else np.isnan(rows.numbers(name))
    weights = sums_by(empty * classes + sample.labels, sample.weights, 2 * classes)
    return float(weights.reshape(2, -1).max(axis=1).sum() / weights.sum())

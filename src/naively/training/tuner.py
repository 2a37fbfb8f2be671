"""Planning, tuning and measuring a model, by the recipe for each kind of evidence."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from naively.base.errors import Message, shown, warn
from naively.base.options import Options
from naively.base.types import Floats, Offsets, sums_by
from naively.model import Family, Model, Plan, Posterior, Tuning
from naively.model.history import LeaveOneOutScores, NearCopyScores, NeighbourScores
from naively.model.model import Unscored
from naively.schema import Schema
from naively.training import held_out
from naively.training.crosses import CrossRecipe
from naively.training.lift import LiftRecipe
from naively.training.recipe import Planning, Recipe
from naively.training.sample import Sample
from naively.training.trees import TreeRecipe
from naively.training.vectors import VectorRecipe
from naively.training.weights import affordable_rows, fit_candidates
from naively.training.words import WordRecipe

RECIPES: list[Recipe] = [LiftRecipe(), TreeRecipe(), CrossRecipe(), WordRecipe(), VectorRecipe()]

_FOLDS, _MIN_ROWS = 3, 12
# Above both of these, the search overstates accuracy by under half a point, so no folds are nested.
_MAX_ROWS, _MAX_ROWS_PER_COLUMN = 1000, 40
# Target leakage: a column that alone corrects this share of the baseline's mistakes, if the
# baseline makes at least this many.
_LEAK, _LEAK_MISTAKES = 0.97, 20
# The limit on BLAS threads is process-wide, and only the thread that set it can lift it. So fits on
# several threads take turns to tune.
_BLAS_LOCK = threading.RLock()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _BLAS_LOCK, _controller().limit(limits=1, user_api="blas"):
        yield


@one_blas_thread()
def plan(sample: Sample, options: Options) -> Plan:
    """What to count, chosen on the sample."""
    return Planning(sample, options).by(map(fitter_of(sample.rows.schema).plan, RECIPES))


def defaults(model: Model, sample: Sample) -> tuple[Family, ...]:
    """Families that are sound before any tuning."""
    fitter = fitter_of(model.schema)
    return tuple(family for recipe in RECIPES for family in fitter.defaults(recipe, model, sample))


@one_blas_thread()
def tune(model: Model, sample: Sample) -> Model:
    """The same counts under the tuning that best predicts a sample of the rows behind them."""
    tuned, fitted = _fit(model, sample)
    return _with_later_rows(fitted.measure(tuned), fitted.sample, fitted.marks)


def score_leave_one_out(model: Model, sample: Sample) -> Model:
    """The model as it is, with its scores on a sample of its rows."""
    sample = sample.affordable(model.classes)
    posterior = held_out.leave_one_out(model, sample)
    scores = fitter_of(model.schema).summarise(model, posterior, sample)
    if not model.tuning.fitted:
        reference = held_out.measure_reference(model, sample, posterior)
        quantiles = dict(held_out.quantiles(model, sample))
        scores = scores.replace(reference=reference, quantiles=quantiles)
    marks = model.target.marks(model, sample.label_sets, posterior)
    return _with_later_rows(model.replace(scores=scores), sample, marks)


def _with_later_rows(model: Model, sample: Sample, marks: Floats) -> Model:
    again = partial(retrained, model)
    neighbours = held_out.neighbour_scores(model, sample, marks, again)
    return model.with_scores(neighbours=neighbours)


def remembering(features: Plan) -> Plan:
    """Those of the features that remember the rows that planned them, as trees do."""
    types = tuple(each for recipe in RECIPES if recipe.remembers for each in recipe.searched)
    return tuple(feature for feature in features if isinstance(feature, types))


def remembers(model: Model) -> bool:
    return bool(remembering(tuple(family.feature for family in model.tuning.estimators)))


def retrained(model: Model, sample: Sample) -> Model:
    """A model of these rows alone. If it has trees, they and the crosses are chosen afresh."""
    if remembers(model):
        return _searched_again(model.tally.plan, model, sample)
    return held_out.counting_only(model, sample)


class Fitted(NamedTuple):
    """A tuning, the rows that it was fitted to, and their `Target.marks` when each is left out."""

    tuning: Tuning
    sample: Sample
    marks: Floats
    # Gives the tuned model its scores.
    measure: Callable[[Model], Model]


class Fitter:
    """The part of tuning that depends on the target. For one label, a softmax regression."""

    def plan(self, recipe: Recipe) -> Callable[[Planning], Plan]:
        return recipe.plan

    def defaults(self, recipe: Recipe, model: Model, sample: Sample) -> Sequence[Family]:
        return recipe.defaults(model)

    def fit(self, model: Model, sample: Sample) -> Fitted:
        tally, predictors = model.tally, sum(recipe.size(model) for recipe in RECIPES)
        in_memory = affordable_rows(predictors, len(tally.plan), len(tally.classes))
        rows = sample.first(min(in_memory, *(r.most_rows(model, sample) for r in RECIPES)))
        offers = [recipe.offer(model, rows) for recipe in RECIPES]
        candidates = [candidate for offer in offers for candidate in offer.candidates]
        targets = rows.targets(tally)
        fit, weights = fit_candidates(candidates, targets)

        families: list[Family] = []
        known = np.zeros(len(rows), bool)
        for candidate, own in zip(candidates, weights, strict=True):
            families += candidate.build(own)
            known |= candidate.known & own.any()
        tuning = Tuning(
            estimators=tuple(families),
            offsets=dict(zip(tally.classes.texts, fit.offsets.tolist(), strict=True)),
            dropped={name: why for offer in offers for name, why in offer.dropped.items()},
        )
        log_joint = np.where(known, fit.log - targets.log_prior[:, None], 0).T + model.log_prior
        posterior = model.target.normalise(model, log_joint, known, np.ones_like(known))
        accuracies = {name: share for offer in offers for name, share in offer.accuracies.items()}

        def measure(tuned: Model) -> Model:
            _warn_of_leakage(accuracies, rows)
            reference = held_out.measure_reference(tuned, rows, posterior)
            tuned = tuned.with_tuning(reference=reference)
            if _needs_nested_folds(tuned, sample):
                folds = NestedFolds(tuned.tally.plan, rows, posterior, tally.weights)
                return tuned.replace(scores=folds)
            return tuned.replace(scores=held_out.summarise(posterior, rows, tally.weights))

        marks = np.ones((3, len(rows)))
        marks[2] = posterior.winners == rows.labels
        return Fitted(tuning, rows, marks, measure)

    def summarise(
        self, model: Model, posterior: Posterior, sample: Sample, groups: Offsets | None = None
    ) -> LeaveOneOutScores:
        """The scores of held-out rows, which may come in `groups`."""
        return held_out.summarise(posterior, sample, model.tally.weights, groups)


def fitter_of(schema: Schema) -> Fitter:
    if not schema.multilabel:
        return Fitter()
    # Imported late, to spare a model of one label the time that SciPy takes.
    from naively.training.multilabel import MultilabelFitter

    return MultilabelFitter()


def _fit(model: Model, sample: Sample) -> tuple[Model, Fitted]:
    """The tuned model, without scores, and its fit."""
    copied = _copied_texts(sample)
    tally = model.tally.without([f for f in model.tally.plan if copied.keys() & f.columns])
    fitted = fitter_of(model.schema).fit(model.replace(tally=tally), sample)
    dropped = _dropped(model, fitted.tuning.estimators, fitted.tuning.dropped | copied)
    tuning = fitted.tuning.replace(dropped=dropped, fitted=True)
    return model.replace(tuning=tuning, scores=None), fitted


@one_blas_thread()
def _searched_again(former: Plan, model: Model, rows: Sample) -> Model:
    """A model of these rows alone, whose searched features and weights are chosen afresh."""
    # A search that found nothing has fitted no noise.
    searching = [r for r in RECIPES if any(isinstance(each, r.searched) for each in former)]
    types = tuple(each for recipe in searching for each in recipe.searched)
    fixed = tuple(feature for feature in former if not isinstance(feature, types))
    features = Planning(rows, model.options, fixed).by(r.plan for r in searching)
    return _fit(model.replace(tally=rows.counted(features)), rows)[0]


def _needs_nested_folds(model: Model, sample: Sample) -> bool:
    """Whether the table is so small that the search itself can fit noise.

    Among many columns and crosses, some look good by chance. Leave-one-out scores cannot tell,
    since the same rows chose them.
    """
    columns = sum(c.kind in ("number", "date", "category", "binary") for c in model.schema.columns)
    most = max(_MAX_ROWS, _MAX_ROWS_PER_COLUMN * columns) if columns else 0
    is_all = np.isclose(sample.total, model.tally.weights.sum())
    is_small = np.count_nonzero(~sample.recurs) >= _MIN_ROWS and sample.draws.sum() <= most
    return bool(is_all and is_small)


class NestedFolds(Unscored):
    """A small table's rows and leave-one-out posterior, which nested folds have yet to correct."""

    plan: Plan
    sample: Sample
    posterior: Posterior
    class_weights: Floats
    neighbours: NeighbourScores | None = None
    near_copies: NearCopyScores | None = None

    @one_blas_thread()
    def score(self, model: Model) -> LeaveOneOutScores:
        """Each fold is scored by leave-one-out, under the tuning that the other folds give."""
        sample, posterior = self.sample, deepcopy(self.posterior)
        # A row that recurs stands for several, and so stays in every search and keeps its score.
        folds = np.where(sample.recurs, -1, sample.contents % _FOLDS)
        for fold in np.unique(folds[folds >= 0]):
            rows, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if not len(others):
                break
            searched = _searched_again(self.plan, model, sample.take(others))
            whole = searched.replace(tally=sample.counted(searched.tally.plan))
            if model.options.prior == "empirical":
                # In a small table, the fold's own rows could decide which class is the largest.
                weights = searched.tally.weights.clip(sample.weights.min() / 2).tolist()
                whole = whole.with_prior(tuple(zip(whole.classes, weights, strict=True)))
            scored = whole.posterior_leave_one_out(sample.left_out.take(rows))
            for field, part in zip(posterior, scored, strict=True):
                field[rows] = part
        scores = held_out.summarise(posterior, sample, self.class_weights)
        return scores.replace(neighbours=self.neighbours, near_copies=self.near_copies)


def _copied_texts(sample: Sample) -> dict[str, str]:
    """The text columns that repeat another cell for cell, each with the reason to drop it."""
    rows, copied = sample.rows, {}
    for first, other in combinations(sorted(rows.schema.names("text")), 2):
        if other not in copied and rows.texts(first) == rows.texts(other):
            copied[other] = f"it says the same as {first!r}"
    return copied


def _dropped(model: Model, families: Sequence[Family], reasons: dict[str, str]) -> dict[str, str]:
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

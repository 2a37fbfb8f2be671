"""The protocol by which a tuned model plans and weighs each kind of evidence.

The tuner fits one weight to each *predictor*: some evidence for the sample, each row left out.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from naively.base.options import Options
from naively.base.types import Floats, Mask, Offsets, Record
from naively.model import Family, Feature, LeftOut, Model, Plan, Tally, Weighted
from naively.model.multilabel import ByLabel
from naively.training.sample import Sample
from naively.training.weights import Candidate, Stack

# L2 regularisation of each weight towards its default, before dividing by √rows.
_RIDGE = 20.0
# An unsmoothed model rules classes out, which a fit can only take as a large finite gap.
_WIDEST_GAP = 1e4
_PAIR_RIDGE = 1.0

_Result = TypeVar("_Result")
_KEPT: WeakKeyDictionary[LeftOut, dict[Hashable, Any]] = WeakKeyDictionary()


class Planning(msgspec.Struct):
    """What the recipes plan from. They all get the same one, in turn."""

    sample: Sample
    options: Options
    # What the earlier recipes have chosen, and any work that they leave for the later ones.
    features: Plan = ()
    shared: dict[type, object] = {}

    def by(self, planners: "Iterable[Callable[[Planning], Plan]]") -> Plan:
        """The features, once each of these has added its own."""
        for plan in planners:
            self.features += plan(self)
        return tuple(dict.fromkeys(self.features))


class Offer(Record):
    """A recipe's candidates for the fit, and what it found out about the columns."""

    candidates: list[Candidate] = []
    # Columns that offer nothing, with the reason.
    dropped: dict[str, str] = {}
    # For the columns that may be crossed: the z-score of each one's evidence.
    strengths: dict[str, float] = {}
    # For the columns with weights of their own: the share of the rows that each gets right alone.
    accuracies: dict[str, float] = {}


class PairCandidate(Record):
    """Predictors for pairs of a row and a label, in a multilabel fit. Labels share their weights.

    They come in `blocks` runs of `block_size`, each of which a label may scale by its own factor.
    Any predictor past the last run has no factor.
    """

    untuned: Family
    default: Floats
    ridge: float
    blocks: int
    block_size: int
    # For the pairs' rows and labels: the predictors as (pairs, weights), and which rows have any.
    read: Callable[[LeftOut, Offsets, Offsets], tuple[Floats, Mask]]
    # The family for the weights, and for the factors of some labels, by canonical text.
    build: Callable[[Floats, dict[str, Floats]], Family]


class Recipe(ABC):
    """How one kind of evidence is planned and tuned. `tuner.RECIPES` lists them all.

    A `model` here has the counts of the whole plan, of which a recipe picks out its own features.
    """

    # The types of feature that `plan` chooses by searching the labels. They have seen the sample's
    # rows, so a nested fold drops them and calls `plan` again without its own rows.
    searched: ClassVar[tuple[type[Feature[Any]], ...]] = ()
    # Whether those features remember the very rows that planned them, as the splits of trees do.
    remembers: ClassVar[bool] = False

    @abstractmethod
    def plan(self, planning: Planning) -> Plan:
        """What to count."""

    def defaults(self, model: Model) -> Sequence[Family]:
        """Families that are sound before any tuning."""
        return ()

    def size(self, model: Model) -> int:
        """At most how many predictors `offer` gives, which bounds the rows that fit in memory."""
        return len(self.defaults(model))

    def most_rows(self, model: Model, sample: Sample) -> int:
        """How many of the sample's rows `offer` has the time to score."""
        return len(sample)

    def offer(self, model: Model, sample: Sample) -> Offer:
        """The candidates for the fit. Unless overridden, one weight for each of the `defaults`."""
        untuned = (Weighted(family, 1) for family in self.defaults(model))
        return Offer([one_weight(each, model.tally, sample) for each in untuned])

    def multilabel_plan(self, planning: Planning) -> Plan:
        """The `plan` of a multilabel model. Its sample has one class, so nothing is searched."""
        return self.plan(planning)

    def multilabel_offer(self, model: Model, unit: float) -> list[PairCandidate]:
        """The candidates of a multilabel model, in which one row weighs `unit`."""
        return [by_label(ByLabel(family, 1), model.tally) for family in self.defaults(model)]

    def may_abstain(self, model: Model) -> bool:
        """Whether a row may be left without labels, if it has no known word or value."""
        return True


def reused(key: Hashable, tally: Tally, sample: Sample, compute: Callable[[], _Result]) -> _Result:
    """The result of `compute`, cached in planning and reused once in tuning, if it is the same.

    A search counts the sample alone. If that is all of the data, the model's counts are the same.
    """
    if not (sample.is_counted and math.isclose(tally.total, sample.weights.sum())):
        return compute()
    kept = _KEPT.setdefault(sample.left_out, {})
    result: _Result = kept.pop(key) if key in kept else kept.setdefault(key, compute())
    return result


def ridge_for(predictors: int, sample: Sample) -> Floats:
    return np.full(predictors, _RIDGE / np.sqrt(sample.scaled_weights.sum()))


def one_predictor(family: Family, tally: Tally, sample: Sample) -> tuple[Stack, Mask]:
    """A family's leave-one-out evidence, and which rows have any."""
    log, known = family.estimate(tally).leave_one_out(sample.left_out)
    log = log.clip(-1e300)
    gaps = (log - log.max(axis=1, keepdims=True)).clip(-_WIDEST_GAP)
    return np.ascontiguousarray(gaps.T[None], np.float32), known


def one_weight(untuned: Weighted, tally: Tally, sample: Sample) -> Candidate:
    """The candidate of the inner family, with `untuned.weight` as its default."""
    evidence, known = one_predictor(untuned.inner, tally, sample)
    build = partial(weighted, untuned.inner, 1)
    return Candidate(evidence, known, np.array([untuned.weight]), ridge_for(1, sample), build)


def weighted(family: Family, scale: float, weights: Floats) -> list[Weighted]:
    """The `build` of a candidate of one predictor, which is `scale` × the family's evidence."""
    return [Weighted(family, scale * float(weights[0]))] if weights[0] > 0 else []


def by_label(untuned: ByLabel, tally: Tally) -> PairCandidate:
    """The multilabel candidate of one shared weight, and one factor for each label."""
    evidence = untuned.estimate(tally)

    def read(left: LeftOut, rows: Offsets, labels: Offsets) -> tuple[Floats, Mask]:
        log, known = evidence.leave_one_out(left)
        return log[rows, labels, None], known

    def build(weights: Floats, factors: dict[str, Floats]) -> ByLabel:
        own = {text: float(each[0]) for text, each in factors.items()}
        return ByLabel(untuned.inner, untuned.weight * float(weights[0]), own)

    return PairCandidate(untuned, np.ones(1), _PAIR_RIDGE, 1, 1, read, build)

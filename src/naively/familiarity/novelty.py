"""A row's novelty scores, their total, and its rank among the held-out rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from naively.arrays import Floats, Mask
from naively.errors import Either, Message, NaivelyError, Option
from naively.model import Model, refuse_multilabel
from naively.reference import Reference
from naively.schema import Rows
from naively.scorer import Posterior
from naively.tally.feature import Feature

# Stands in for the logarithm of a likelihood of 0.
RULED_OUT = -1e3
# Keeps the square of a distance finite.
_MAX_NOVELTY = 1e6


@dataclass(frozen=True, slots=True)
class Novelty:
    """One score for each of some rows. It has no `feature` if it is about the whole row."""

    feature: Feature[Any] | None
    scores: Floats

    @property
    def key(self) -> str:
        """Its name among the signals of a `Reference`."""
        return f"{type(self.feature).__name__} {self.feature.name}" if self.feature else "evidence"

    def matters(self, reference: Reference) -> bool:
        return self.feature is None or any(map(reference.relies_on, self.feature.columns))


def novelties(
    model: Model,
    rows: Rows,
    posterior: Posterior,
    unit: float,
    threads: int,
    own: Floats | None = None,
) -> Iterator[Novelty]:
    """Every novelty score of the rows. For training rows, `own` is as in `LeftOut`."""
    weights = np.zeros(rows.size) if own is None else own.sum(axis=1)
    refined = {
        feature: evidence.novelty(rows, own, threads) for feature, evidence in model.sources()
    }
    firsts: dict[tuple[type, str], Feature[Any]] = {}
    for feature in model.tally.plan:
        # A column's words speak for it, and its character n-grams only if it has no words.
        if firsts.setdefault((type(feature), feature.name), feature) is not feature:
            continue
        scores = refined.get(feature)
        if scores is None:
            scores = feature.novelty(model.tally[feature], rows, weights, unit, threads)
        if scores is not None:
            yield Novelty(feature, scores.clip(max=_MAX_NOVELTY))
    # Common words can make up a text of no class. In a table, a row between classes is ordinary.
    if model.lexicons():
        yield Novelty(None, _weakness(model, posterior))


def _weakness(model: Model, posterior: Posterior) -> Floats:
    """-log(1 + s), where s is the best class's log evidence above that of the average class."""
    possible = model.prior > 0
    log = (posterior.log[:, possible] - model.log_prior[possible]).clip(RULED_OUT)
    weakness: Floats = -np.log1p((log.max(axis=1) - log.mean(axis=1)).clip(0))
    return weakness


def totals(found: Iterable[Novelty], reference: Reference, size: int) -> tuple[Floats, Floats]:
    """The sum of each row's z-scores: all of them, and those that matter to the prediction.

    They are centred on the median, so that an empty cell, which adds nothing, is a typical one.
    The first sum is infinite for a row that has only empty cells.
    """
    total, relevant, filled = np.zeros(size), np.zeros(size), np.zeros(size, bool)
    for novelty in found:
        if signal := reference.signals.get(novelty.key):
            z = np.nan_to_num((novelty.scores - signal.median) / signal.deviation)
            total += z
            relevant += z * novelty.matters(reference)
            if novelty.feature:
                filled |= ~np.isnan(novelty.scores)
    return np.where(filled, total, np.inf), relevant


def judge(
    model: Model, reference: Reference, rows: Rows, posterior: Posterior, threads: int
) -> tuple[Floats, Mask]:
    """Each row's familiarity, and which rows are plainly unfamiliar."""
    if model.tuning.guesses:
        # The reference is of the labelled rows alone.
        model = model.without_guesses
        posterior = model.posterior(rows, threads)
    found = novelties(model, rows, posterior, reference.unit, threads)
    total, relevant = totals(found, reference, rows.size)
    points, shares = np.array(reference.scale).T
    return np.interp(total, points, shares), relevant > reference.cutoff


def reference_for(model: Model, need: str | Option | Either) -> Reference:
    """The model's reference, or an error that names what needs it and says how to get one."""
    refuse_multilabel(model.schema, need)
    if model.reference is not None:
        return model.reference
    cause = "{} compares rows with held-out training rows, and this {}model has no record of those."
    if model.compact:
        raise NaivelyError(Message(cause, need, "compact "), "Use the full model.")
    tune = Either("model.tune", "'naively tune MODEL DATA'")
    fix = Message("Run {} on rows that it has learned.", tune)
    raise NaivelyError(Message(cause, need, ""), fix)

"""Summarising leave-one-out scores: accuracy, log loss, and accuracy by margin."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Ids, Mask
from naively.curves import Curve, log_odds
from naively.model import ClassRanking, LeaveOneOutScores, Model
from naively.scorer import Posterior
from naively.tally.moments import Numbers
from naively.tuning.held_out_reference import measure_reference
from naively.tuning.sample import Sample

_CURVE_POINTS = 200
# The points in the curve of one class, and in those of all classes together.
_CLASS_POINTS, _ALL_CLASS_POINTS = 250, 6000
MAX_RANKED_CLASSES = 300
# If this share of the rows are alone in their class, the rows are too few to measure the model.
_MAX_ALONE = 0.5
_QUANTILES, _COLUMNS_WITH_QUANTILES = np.linspace(0.02, 0.98, 25), 1000
_LOG_LEAST = np.log(1e-15)


def score_leave_one_out(model: Model, sample: Sample, threads: int) -> Model:
    """The model as it is, with its scores on a sample of its rows."""
    posterior = model.posterior_leave_one_out(sample.left_out, threads)
    reference = measure_reference(model, sample, posterior, threads)
    held_out = replace(summarise(posterior, sample, model.tally.weights), reference=reference)
    held_out = msgspec.structs.replace(held_out, quantiles=dict(_quantiles(model, sample)))
    return Model(model.schema, model.options, model.tally, model.tuning, held_out)


def summarise(posterior: Posterior, sample: Sample, class_weights: Floats) -> LeaveOneOutScores:
    """The summary of a sample's leave-one-out posterior. It holds no row."""
    if np.average(sample.is_whole_class(class_weights), weights=sample.weights) >= _MAX_ALONE:
        return LeaveOneOutScores(rows=0, accuracy=0, baseline=0, log_loss=0, curve=())
    weights, right = sample.scaled_weights, posterior.winners == sample.labels
    losses = log_losses(posterior, sample.labels)

    answerable = np.flatnonzero(posterior.known & ~posterior.impossible)
    margins = posterior.margins()
    order = answerable[np.argsort(-margins[answerable], kind="stable")]
    # A threshold cannot separate rows of equal margin, so only the last of them gets a point.
    ends = np.flatnonzero(np.diff(margins[order], append=-np.inf))
    if len(ends) > _CURVE_POINTS:
        ends = ends[np.linspace(0, len(ends) - 1, _CURVE_POINTS).round().astype(int)]
    columns = margins[order], np.cumsum(weights[order]), np.cumsum((weights * right)[order])
    return LeaveOneOutScores(
        rows=float(weights.sum()),
        accuracy=min(float(np.average(right, weights=weights)), 1),
        baseline=min(float(np.bincount(sample.labels, weights).max() / weights.sum()), 1),
        log_loss=float(np.average(losses, weights=weights)),
        curve=tuple(zip(*(column[ends].tolist() for column in columns), strict=True)),
        independence=_independence(sample),
        by_class=dict(_rankings(posterior, sample)),
    )


def log_losses(posterior: Posterior, truth: Ids) -> Floats:
    """-log P(true class), with P at least 1e-15. A number past the classes has P = 0."""
    known = truth < posterior.log.shape[1]
    log = np.where(known, posterior.log[np.arange(len(truth)), truth * known], -np.inf)
    losses: Floats = np.abs(log.clip(_LOG_LEAST, 0))
    return losses


def _quantiles(model: Model, sample: Sample) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Values that occur, since a mean and a deviation do not say which can."""
    for feature in Numbers.among(model.tally.plan)[:_COLUMNS_WITH_QUANTILES]:
        x = sample.rows.numbers(feature.column)
        if (filled := ~np.isnan(x)).any():
            weights = sample.weights[filled]
            found = np.quantile(x[filled], _QUANTILES, method="inverted_cdf", weights=weights)
            yield feature.column, tuple(found.tolist())


def _rankings(posterior: Posterior, sample: Sample) -> Iterator[tuple[str, ClassRanking]]:
    """The canonical text and the ranking of each class that has some of the rows, but not all."""
    classes = posterior.log.shape[1]
    if classes > MAX_RANKED_CLASSES:
        return
    points, overall = min(_CLASS_POINTS, _ALL_CLASS_POINTS // classes), _independence(sample)
    for number, scores in enumerate(log_odds(posterior.log).T):
        positive = sample.labels == number
        curve = Curve.of(scores, positive, sample.scaled_weights)
        if (auc := curve.auc()) is not None:
            ranking = ClassRanking(
                curve=curve.thinned(points).points(),
                auc=auc,
                average_precision=curve.average_precision(),
                independence=min(_independence(sample, positive), overall),
            )
            yield sample.classes.texts[number], ranking


def _independence(sample: Sample, rows: Mask | slice = slice(None)) -> float:
    """Kish's effective sample size, as a share. Rows left out together count as one draw."""
    together = sample.left_out.own[np.arange(len(sample)), sample.labels]
    draws = sample.weights[rows].sum() / np.average(together[rows], weights=sample.weights[rows])
    return min(float(draws / sample.scaled_weights[rows].sum()), 1)

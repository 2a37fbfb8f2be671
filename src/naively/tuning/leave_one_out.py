"""Summarising leave-one-out scores: accuracy, log loss, and accuracy by margin."""

from __future__ import annotations

import numpy as np

from naively.arrays import Floats, Ids
from naively.model import LeaveOneOutScores, Posterior
from naively.tuning.sample import Sample

_CURVE_POINTS = 200
_LOG_LEAST = np.log(1e-15)


def summarise(posterior: Posterior, sample: Sample) -> LeaveOneOutScores:
    """The summary of a sample's leave-one-out posterior. It holds no row."""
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
    )


def log_losses(posterior: Posterior, truth: Ids) -> Floats:
    """-log P(true class), with P at least 1e-15. A number past the classes has P = 0."""
    known = truth < posterior.log.shape[1]
    log = np.where(known, posterior.log[np.arange(len(truth)), truth * known], -np.inf)
    losses: Floats = np.abs(log.clip(_LOG_LEAST, 0))
    return losses


def _independence(sample: Sample) -> float:
    """Kish's effective sample size, as a share. Rows left out together count as one draw."""
    together = sample.left_out.own[np.arange(len(sample)), sample.labels]
    draws = sample.weights.sum() / np.average(together, weights=sample.weights)
    return min(float(draws / sample.scaled_weights.sum()), 1)

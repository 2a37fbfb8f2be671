"""Summarising leave-one-out scores, so that a model knows how far to trust itself."""

from __future__ import annotations

import numpy as np

from naively.arrays import Floats, Ids
from naively.model import LeaveOneOutScores, Posterior
from naively.tuning.sample import Sample

_CURVE_POINTS = 200
_LOG_LEAST = np.log(1e-15)


def summarise(posterior: Posterior, sample: Sample) -> LeaveOneOutScores:
    """The summary of a sample's held-out posterior. It holds no row."""
    votes, right = sample.votes, posterior.winners == sample.labels
    losses = log_losses(posterior, sample.labels)

    answerable = np.flatnonzero(posterior.known & ~posterior.impossible)
    margins = posterior.margins()
    order = answerable[np.argsort(-margins[answerable], kind="stable")]
    # A threshold cannot part rows of equal margin, so the curve has a point only after the last.
    ends = np.flatnonzero(np.diff(margins[order], append=-np.inf))
    if len(ends) > _CURVE_POINTS:
        ends = ends[np.linspace(0, len(ends) - 1, _CURVE_POINTS).round().astype(int)]
    columns = margins[order], np.cumsum(votes[order]), np.cumsum((votes * right)[order])
    return LeaveOneOutScores(
        rows=float(votes.sum()),
        accuracy=min(float(np.average(right, weights=votes)), 1),
        baseline=min(float(np.bincount(sample.labels, votes).max() / votes.sum()), 1),
        log_loss=float(np.average(losses, weights=votes)),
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
    """Kish's effective size over the votes. Rows that are left out together count as one draw."""
    together = sample.left_out.own[np.arange(len(sample)), sample.labels]
    draws = sample.weights.sum() / np.average(together, weights=sample.weights)
    return min(float(draws / sample.votes.sum()), 1)

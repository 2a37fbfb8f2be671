"""Ridge logistic regression with lower bounds, by Newton's method."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import expit

from naively.arrays import Floats
from naively.evidence.lift import Reals

_MAX_STEPS, _SHORTEST_STEP = 30, 1e-6
# A fit ends when a step gains less log likelihood than this, in all and for each case.
_MIN_GAIN, _MIN_GAIN_PER_CASE = 0.02, 2e-5


def fit_logistic(
    columns: Reals, base: Floats, truth: Floats, weights: Floats, ridge: Floats, lowest: Floats
) -> tuple[Floats, Floats]:
    """The b ≥ lowest that best predicts `truth` by the log odds base + columns @ b.

    Also how far each case's log odds would move if it were left out of the fit.
    """

    def loss(point: Floats) -> tuple[float, Floats]:
        odds = base + columns @ point.astype(columns.dtype)
        return float(weights @ (np.logaddexp(0, odds) - truth * odds) + ridge @ point**2 / 2), odds

    point, enough = np.zeros(len(ridge)), max(_MIN_GAIN, _MIN_GAIN_PER_CASE * len(truth))
    least, odds = loss(point)
    for _ in range(_MAX_STEPS):
        p = expit(odds)
        gradient = (weights * (p - truth)).astype(columns.dtype) @ columns + ridge * point
        scaled = columns * np.sqrt(weights * p * (1 - p)).astype(columns.dtype)[:, None]
        hessian = (scaled.T @ scaled).astype(float)
        # The jitter keeps it positive definite, despite rounding, when columns are collinear.
        hessian += np.diag(ridge + 1e-4 * hessian.diagonal())
        step, length = _step(hessian, gradient, point - lowest), 1.0
        while (trial := loss(point + length * step))[0] > least and length > _SHORTEST_STEP:
            length /= 3
        if (gain := least - trial[0]) > 0:
            point, (least, odds) = point + length * step, trial
        if gain < enough * length:
            break
    free = point > lowest + 1e-9
    inverse = np.zeros(hessian.shape, columns.dtype)
    inverse[np.ix_(free, free)] = np.linalg.inv(hessian[np.ix_(free, free)])
    leverage, p = np.einsum("ck,ck->c", columns @ inverse, columns), expit(odds)
    return np.maximum(point, lowest), leverage * (p - truth) / (1 - leverage * p * (1 - p)).clip(
        0.1
    )


def _step(hessian: Floats, gradient: Floats, room: Floats) -> Floats:
    """To the minimum of the quadratic model, where no unknown falls by more than its `room`."""
    step = np.asarray(-np.linalg.solve(hessian, gradient), np.float64)
    if (step < -room).any():
        root = np.linalg.cholesky(hessian)
        aim = root.T @ room - solve_triangular(root, gradient, lower=True)
        step = nnls(root.T, aim, maxiter=30 * len(room))[0] - room
    return step

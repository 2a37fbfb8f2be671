"""Ridge logistic regression with lower bounds."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from naively.arrays import Floats
from naively.evidence.lift import Reals
from naively.tuning.newton import minimise

_MIN_GAIN_PER_CASE = 2e-5


def fit_logistic(
    columns: Reals, base: Floats, truth: Floats, weights: Floats, ridge: Floats, lowest: Floats
) -> tuple[Floats, Floats]:
    """The b ≥ lowest that best predicts `truth` by the log odds base + columns @ b.

    Also how far each case's log odds would move if it were left out of the fit.
    """
    hessian = np.diag(ridge)

    def loss(point: Floats) -> tuple[float, Floats]:
        odds = base + columns @ point.astype(columns.dtype)
        return float(weights @ (np.logaddexp(0, odds) - truth * odds) + ridge @ point**2 / 2), odds

    def derivatives(point: Floats, odds: Floats) -> tuple[Floats, Floats]:
        nonlocal hessian
        p = expit(odds)
        scaled = columns * np.sqrt(weights * p * (1 - p)).astype(columns.dtype)[:, None]
        hessian = (scaled.T @ scaled).astype(float)
        # The jitter keeps it positive definite, despite rounding, when columns are collinear.
        hessian += np.diag(ridge + 1e-4 * hessian.diagonal())
        return (weights * (p - truth)).astype(columns.dtype) @ columns + ridge * point, hessian

    start = np.zeros(len(ridge))
    point, odds = minimise(loss, derivatives, start, lowest, _MIN_GAIN_PER_CASE * len(truth))
    free = point > lowest + 1e-9
    inverse = np.zeros(hessian.shape, columns.dtype)
    inverse[np.ix_(free, free)] = np.linalg.inv(hessian[np.ix_(free, free)])
    leverage, p = np.einsum("ck,ck->c", columns @ inverse, columns), expit(odds)
    return point, leverage * (p - truth) / (1 - leverage * p * (1 - p)).clip(0.1)

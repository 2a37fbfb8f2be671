"""The fit of weights, against a general optimiser."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from naively.training.weights import FitTargets, bounded_step, fit_weights, systematic_sample


@pytest.mark.parametrize(("classes", "rows"), [(2, 300), (5, 3000)])
def test_the_fit_reaches_the_minimum(classes, rows):
    random = np.random.default_rng(0)
    labels, sample_weights = random.integers(classes, size=rows), random.uniform(0.5, 2, rows)
    truth = np.eye(classes)[labels].T
    evidence = random.normal(size=(4, classes, rows)) + np.multiply.outer([1, 0.3, -1, 0], truth)
    evidence[3] = evidence[0]
    log_prior = np.log(random.dirichlet(np.full(classes, 5)))
    default, ridge = np.array([0.5, 0, 0.5, 0.5]), np.array([1, 30, 3, 1.0])

    def objective(point):
        weights, offsets = point[:4], point[4:]
        scores = np.tensordot(weights, evidence, 1) + (log_prior + offsets)[:, None]
        loss = -(log_softmax(scores, axis=0) * truth).sum(axis=0) @ sample_weights
        return loss + ridge @ (weights - default) ** 2 / 2 + offsets @ offsets / 2

    bounds = [(0, None)] * 4 + [(None, None)] * classes
    best = minimize(objective, np.zeros(4 + classes), bounds=bounds)
    fit = fit_weights(
        evidence.astype(np.float32), FitTargets(labels, sample_weights, log_prior), default, ridge
    )
    assert objective(np.append(fit.weights, fit.offsets)) < best.fun + 0.05
    assert fit.weights[2] == 0


def test_a_systematic_sample_estimates_the_total():
    sizes = np.random.default_rng(0).exponential(size=10_000) ** 3
    chosen, scale = systematic_sample(sizes, 500)
    assert len(chosen) <= 500
    assert sizes[chosen] @ scale == pytest.approx(sizes.sum(), rel=0.01)


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 60))
def test_a_bounded_step_equals_scipys(seed, size, rank):
    dice = np.random.default_rng(seed)
    # With a low rank the unknowns are nearly collinear, as sources are.
    columns = dice.normal(size=(rank, size)) * 10 ** dice.uniform(-1, 2, size)
    hessian = columns.T @ columns
    hessian += np.diag(1 + 1e-5 * hessian.diagonal())
    gradient = dice.normal(size=size) * hessian.diagonal() ** 0.5 * 10
    room = dice.uniform(-1, 2, size).clip(0)

    root = np.linalg.cholesky(hessian)
    aim = root.T @ room - np.linalg.solve(root, gradient)
    expected = nnls(root.T, aim, maxiter=100 * size)[0] - room
    np.testing.assert_allclose(bounded_step(gradient, hessian, room), expected, 1e-5, 1e-6)

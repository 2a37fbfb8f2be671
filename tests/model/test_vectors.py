"""The multivariate density against SciPy's, and number columns read together in a whole model."""

import copy

import numpy as np
import pytest
from scipy.stats import multivariate_t

from naively import NaiveBayes
from naively.io.memory import from_memory
from naively.model.covariances import OuterProducts
from naively.model.vectors import (
    Grid,
    MultivariateEvidence,
    MultivariateNormal,
    NumberColumns,
    Points,
)
from tests.model.measurements import joint_shape, measurements

WIDTH = 6
FEATURE = NumberColumns(tuple("abcdef"), Grid((0.0,) * WIDTH, (1.0,) * WIDTH, 8))


def evidence(vectors, labels, weights, pooling):
    tally = OuterProducts(4)
    tally.count(vectors, labels, weights)
    return MultivariateEvidence(MultivariateNormal(FEATURE, 900.0, 2.0, pooling), tally)


def scores(evidence, vectors, own=None):
    return evidence._score(Points(vectors, np.ones(len(vectors))), own)[0]


@pytest.fixture
def rows():
    """Classes of 20, 4, 2 and 1 rows: with more rows than components, and with fewer."""
    labels = np.repeat(np.arange(4, dtype=np.int32), [20, 4, 2, 1])
    noise = np.random.default_rng(0).integers(-60, 60, (len(labels), WIDTH))
    return noise.cumsum(axis=1) + 40.0 * labels[:, None], labels


def test_it_is_students_t_with_a_shrunk_covariance(rows):
    vectors, labels = rows
    groups = [vectors[labels == c] for c in range(4)]
    scatters = [len(group) * np.cov(group.T, bias=True) for group in groups]
    pooled, expected = sum(scatters) + 2 * 900 * np.eye(WIDTH), []
    for group, scatter in zip(groups, scatters, strict=True):
        covariance = (scatter + 0.3 * pooled) / (len(group) - 1 + 0.3 * (len(vectors) - 4 + 2))
        nearer = (vectors - group.mean(axis=0)) / np.sqrt(1 + 1 / len(group))
        expected.append(multivariate_t(shape=covariance, df=WIDTH + 10).logpdf(nearer))
    found = scores(evidence(vectors, labels, None, 0.3), vectors)
    np.testing.assert_allclose(found.T, expected - np.mean(expected, axis=0), atol=1e-9)


@pytest.mark.parametrize("pooling", [None, 0.01, 0.3])
@pytest.mark.parametrize("copies", [[0], [0, 3], [1, 2, 3]])
def test_leaving_out_copies_in_several_classes_equals_a_refit(rows, pooling, copies):
    vectors, labels = rows[0][:-1], rows[1][:-1]
    row, own = rows[0][-1:], np.zeros((1, 4))
    own[0, copies] = np.arange(len(copies)) + 0.5
    whole = evidence(
        np.vstack([vectors, row.repeat(len(copies), axis=0)]),
        np.append(labels, copies),
        np.append(np.ones(len(labels)), own[0, copies]),
        pooling,
    )
    expected = scores(evidence(vectors, labels, None, pooling), row)
    np.testing.assert_allclose(scores(whole, row, own), expected, atol=1e-8)


@pytest.fixture(scope="module")
def model():
    return NaiveBayes().fit(*measurements(300, 0, gaps=0.05))


@pytest.mark.parametrize(("gaps", "least"), [(0, 0.8), (0.2, 0.68)])
def test_related_measurements_are_read_together(model, gaps, least):
    rows, labels = measurements(1000, 1, gaps)
    assert NaiveBayes(plain=True).fit(*measurements(300, 0)).score(rows, labels) < 0.45
    assert model.score(rows, labels) > least


def test_unrelated_numbers_are_not():
    random = np.random.default_rng(0)
    model = NaiveBayes().fit(random.normal(size=(300, 4)), random.integers(2, size=300))
    assert not NumberColumns.among(model._model.tally.plan)


def test_the_columns_parts_sum_to_the_evidence_and_a_gap_has_none(model):
    rows = next(model._model.read(from_memory(measurements(30, 1, 0.3)[0]).batches()))
    evidence = model._model.evidence[-1]
    parts = dict(evidence.by_column(rows))
    np.testing.assert_allclose(sum(parts.values()), evidence.score(rows)[0], atol=1e-9)
    assert not any(log[np.isnan(rows.numbers(name))].any() for name, log in parts.items())


def test_units_and_offsets_do_not_matter(model):
    def moved(rows):
        return [{k: x and 1e9 + 1000 * x for k, x in row.items()} for row in rows]

    (rows, labels), asked = measurements(300, 0, gaps=0.05), measurements(300, 1)[0]
    other = NaiveBayes().fit(moved(rows), labels)
    assert np.mean(other.predict(moved(asked)) == model.predict(asked)) > 0.97


@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")
def test_forgetting_a_huge_outlier_leaves_no_trace():
    model, asked = NaiveBayes().fit(*measurements(200, 0)), measurements(20, 1)[0]
    assert joint_shape(model)
    before, outlier = model.predict_proba(asked), [asked[0] | {"part0": 1e300, "part1": None}]
    model.partial_fit(outlier, ["new"]).forget(outlier, ["new"])
    np.testing.assert_allclose(model.predict_proba(asked), before, atol=1e-12)


@pytest.mark.parametrize("typed", [501.2, 5.012, 70.12])
def test_one_mistyped_number_does_not_ruin_a_model(typed):
    def rows(seed):
        random = np.random.RandomState(seed)
        y, x = random.randint(2, size=1000), random.normal(50, 10, 1000)
        return np.c_[x, x + 0.2 * y + random.normal(0, 0.05, 1000)], y

    (X, y), new, typo = rows(0), rows(1), ([[typed, 50.1]], [0])
    model = NaiveBayes().fit(X, y)
    before, counts = model.score(*new), copy.deepcopy(model._model.tally)
    assert before > 0.96
    assert model.partial_fit(*typo).score(*new) > before - 0.01
    assert model.forget(*typo)._model.tally == counts
    model.partial_fit(*typo).tune(np.r_[X, typo[0]], [*y, 0])
    assert model.score(*new) > before - 0.01

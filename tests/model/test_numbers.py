import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import softmax
from scipy.stats import norm

from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.model.numbers import Moments
from tests.kernel.strategies import each_row, ids, labelled


def counted(values, weights=None):
    moments = Moments(1)
    moments.count(np.array(values, float), ids([0] * len(values)), weights)
    return moments


@settings(max_examples=150)
@given(labelled(st.floats(allow_infinity=False), 2), st.sampled_from([1, 2.0**40, 2.0**900]))
def test_summaries_are_the_exact_ones_rounded(rows, heavier):
    values, labels, weights = rows
    weights = None if weights is None else weights * heavier
    moments = Moments(2)
    moments.count(np.array(values, float), labels, weights)
    summaries = moments.summaries()
    for classes, (weight, mean, deviation) in zip([{0}, {1}, {0, 1}], summaries, strict=True):
        kept = [
            (Fraction(x), Fraction(w))
            for x, label, w in each_row(values, labels, weights)
            if label in classes and not np.isnan(x)
        ]
        total = sum(w for _, w in kept)
        centre = sum(w * x for x, w in kept) / total if total else 0
        variance = sum(w * (x - centre) ** 2 for x, w in kept) / total if total else 0
        assert (weight, mean) == (float(total), float(centre))
        root, step = Fraction(deviation), Fraction(deviation) / 2**52 + Fraction(5e-324)
        assert max(root - step, 0) ** 2 <= variance <= (root + step) ** 2


@pytest.mark.parametrize("outlier", [1e9, 1e200, -sys.float_info.max, 5e-324])
def test_a_forgotten_outlier_leaves_no_trace(outlier):
    moments = counted([1, 2, outlier, 3])
    moments.subtract(counted([outlier]))
    assert moments == counted([1, 2, 3])
    assert moments.pooled() == pytest.approx((3, 2, (2 / 3) ** 0.5), rel=1e-15)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_units_neither_overflow_nor_underflow(scale):
    assert counted([-scale, scale]).pooled() == (2, 0, scale)


def test_carries_run_through_many_rows():
    value = np.nextafter(2.0, 0)
    assert counted([value] * 100_000).pooled() == (100_000, value, 0)


@pytest.mark.parametrize("never_learned", [[1, 2, 3, 4], [100], [1, 2, 4]])
def test_numbers_that_cannot_have_been_learned_are_a_shortfall(never_learned):
    assert counted([1, 2, 3]).shortfall(counted(never_learned)) == ("", 0)


def test_an_infinite_value_is_refused():
    with pytest.raises(ValueError, match="infinite"):
        counted([1, np.inf])


def matrix_with_gaps():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(700, 19)), random.integers(3, size=700)
    X[random.random(X.shape) < 0.1], X[5], X[:, 4], X[:100, 7] = np.nan, np.nan, 2.5, 1
    X[::9, 2] = -999
    return X, y


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda X: X[::-1].copy()[::-1]])
def test_a_matrix_gives_what_its_columns_give_one_by_one(layout):
    X, y = matrix_with_gaps()
    table = {f"x{at}": column for at, column in enumerate(X.T)}
    whole = NaiveBayes(plain=True, missing=["-999"]).fit(layout(X), y)
    apart = NaiveBayes(plain=True, missing=["-999"]).fit(table, y)
    assert whole._model.tally == apart._model.tally
    assert np.array_equal(whole.predict_log_proba(layout(X)), apart.predict_log_proba(table))

    X[X == -999] = np.nan
    varied = np.delete(X, 4, axis=1)
    joint = np.log(np.bincount(y)) + np.column_stack(
        [
            np.nansum(norm.logpdf(varied, np.nanmean(own, 0), np.nanstd(own, 0)), axis=1)
            for own in (varied[y == label] for label in range(3))
        ]
    )
    assert whole.predict_proba(X) == pytest.approx(softmax(joint, axis=1), abs=1e-12)


def test_one_column_of_a_matrix_is_named_in_a_warning_and_in_an_error():
    X, y = matrix_with_gaps()
    model = NaiveBayes(plain=True).fit(X, y)
    X[:, 11] += 100
    with pytest.warns(NaivelyWarning, match="'x11' is unlike its training data"):
        model.predict(X)
    X[40, 12] = np.inf
    for call in (model.predict, lambda X: NaiveBayes(plain=True).fit(X, y)):
        with pytest.raises(NaivelyError, match=r"row 41.*'x12'"):
            call(X)

"""The laws of the sums of vectors, by class and once they are pooled to bound memory."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively.model import covariances
from naively.model.covariances import OuterProducts

CLASSES, WIDTH = 3, 2
numbers = st.integers(-(2**16), 2**16)
rows = st.lists(st.tuples(numbers, numbers, st.integers(0, 2), st.integers(1, 9)), max_size=8)
# The second limit leaves room for the products of one class only.
limits = st.sampled_from([covariances.MAX_PRODUCTS, 3])


def counted(given_rows):
    tally, table = OuterProducts(CLASSES), np.array(given_rows, float).reshape(-1, 4)
    tally.count(table[:, :WIDTH], table[:, 2].astype(np.int32), table[:, 3])
    return tally


@given(rows, rows, limits)
def test_adding_equals_counting_together(one, other, limit):
    with mock.patch.object(covariances, "MAX_PRODUCTS", limit):
        total = counted(other)
        total.add(counted(one))
        assert total == counted(one + other)
        assert OuterProducts.from_arrays(total.arrays(), CLASSES) == total


@given(rows, rows, limits)
def test_forgetting_equals_never_seeing(kept, dropped, limit):
    with mock.patch.object(covariances, "MAX_PRODUCTS", limit):
        total = counted(kept + dropped)
        total.subtract(counted(dropped))
        assert total == counted(kept)


def test_scatter_matrices_are_those_of_numpy():
    random = np.random.default_rng(0)
    table = np.column_stack([random.integers(-99, 99, (40, 2)), np.arange(40) % 2, np.ones(40)])
    tally, expected = counted(table), [20 * np.cov(table[c::2, :2].T, bias=True) for c in (0, 1)]
    np.testing.assert_allclose([tally.scatter(0), tally.scatter(1)], expected)
    np.testing.assert_allclose(tally.pooled_scatter(), sum(expected))
    assert tally.scatter(2) is None


def test_memory_is_bounded_as_classes_grow(monkeypatch):
    monkeypatch.setattr(covariances, "MAX_PRODUCTS", 6)
    given_rows = [(1, 2, 0, 1), (3, 1, 0, 1), (5, 5, 1, 1), (7, 2, 2, 1)]
    assert counted(given_rows[:3]).arrays()["products"].size == 6
    tally = counted(given_rows)
    assert tally.is_pooled
    assert tally.arrays()["products"].size == 3
    np.testing.assert_allclose(tally.pooled_scatter(), [[2, -1], [-1, 0.5]])


@pytest.mark.parametrize("stranger", [(900, 900, 0, 1), (1, 2, 1, 1), (1, 2, 0, 5)])
def test_a_vector_that_was_never_counted_is_refused(stranger):
    learned = [(1, 2, 0, 1), (3, 1, 0, 1), (2, 2, 0, 1)]
    tally = counted(learned)
    with pytest.raises(ValueError, match="no vectors have"):
        tally.subtract(counted([stranger]))
    assert tally == counted(learned)


def test_a_vector_that_was_rounded_differently_is_forgotten():
    tally = counted([(1000, 2000, 0, 1), (1500, 900, 0, 1), (5, 5, 1, 1)])
    tally.subtract(counted([(1001, 2000, 0, 1)]))
    tally.subtract(counted([(1500, 899, 0, 1)]))
    assert tally == counted([(5, 5, 1, 1)])


@pytest.mark.parametrize(
    "damage",
    [
        {"weights": np.array([1.0, -1, 0])},
        {"weights": np.zeros(3)},
        {"sums": np.full(6, np.nan)},
        {"sums": np.zeros(7)},
        {"products": np.zeros(4)},
    ],
)
def test_damaged_arrays_are_refused(damage):
    arrays = counted([(1, 2, 0, 1), (5, 5, 1, 1)]).arrays() | damage
    with pytest.raises(ValueError, match=r"vectors|reshape"):
        OuterProducts.from_arrays(arrays, CLASSES)

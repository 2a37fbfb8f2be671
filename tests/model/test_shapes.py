import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively.model.shapes import Axis, Lookup


def table_of(slots, log, counts, weight=1.0):
    axes = tuple(Axis(f"x{number}") for number in range(slots.shape[1]))
    return Lookup(axes, slots, log, counts, weight)


@given(st.integers(1, 4), st.integers(0, 99), st.sampled_from([0.3, 1, 2]))
def test_a_value_is_the_mean_gain_over_every_order_of_the_axes(count, seed, weight):
    random = np.random.default_rng(seed)
    slots = np.unique(random.integers(-1, 2, (12, count)), axis=0)
    log, counts = random.normal(size=(len(slots), 2)), random.integers(1, 9, (len(slots), 2))

    def evidence(line, known):
        alike = (slots[:, known] == slots[line, known]).all(axis=1)
        mean = np.average(np.exp(log[alike] / weight), 0, counts[alike].sum(axis=1))
        return weight * np.log(mean) if known else 0

    orders, expected = list(itertools.permutations(range(count))), np.zeros((count, *log.shape))
    for order, line, at in itertools.product(orders, range(len(slots)), range(count)):
        gain = evidence(line, list(order[: at + 1])) - evidence(line, list(order[:at]))
        expected[order[at], line] += gain / len(orders)
    values = table_of(slots, log, counts, weight).shapley_values()
    assert values == pytest.approx(expected)
    assert values.sum(axis=0) == pytest.approx(log)


def test_an_axis_that_makes_no_difference_gets_nothing():
    slots = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    counts = np.array([[9.0, 1], [9, 1], [1, 9], [1, 9]])
    first, second = table_of(slots, np.log(counts / 5), counts).by_axis()
    assert np.exp(first.log) == pytest.approx(np.array([[1.8, 0.2], [0.2, 1.8]]))
    assert second.log == pytest.approx(np.zeros((2, 2)))
    assert second.counts.tolist() == [[10, 10], [10, 10]]

import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively import _kernel
from naively.base.types import Sparse, fixed_point
from naively.model.counts import Counts, sum_rows, sum_shared_rows
from tests.kernel.strategies import class_counts, compress, each_row, expand, ids, labelled


def test_fixed_rounds_to_the_nearest_unit():
    unit = 2.0**-32
    given = np.array([0.4 * unit, 0.6 * unit, 1.5 * unit, 0.1, 3.0, 1e308])
    assert fixed_point(given).tolist() == [0, unit, 2 * unit, round(0.1 / unit) * unit, 3.0, 1e308]


@given(st.data(), class_counts)
def test_every_view_agrees_with_a_dense_table(data, classes):
    keys, labels, weights = data.draw(labelled(st.integers(-1, 5), classes, max_size=40))
    expected = np.zeros((8, classes))
    for key, label, weight in each_row(keys, labels, weights):
        expected[key, label] += weight * (key >= 0)
    counts = Counts(classes)
    counts.count(ids(keys), labels, weights)

    asked = ids([3, -1, 7, 0, 3])
    rows = counts.rows(asked)
    assert np.array_equal(counts.dense(), expected[: len(counts)])
    assert np.array_equal(counts.dense(asked), expected[asked])
    assert np.array_equal(expand(rows), expected[asked])
    assert np.array_equal(rows.indices, expected[asked].nonzero()[1])
    assert np.array_equal(counts.key_totals(asked), expected[asked].sum(axis=1))
    assert np.array_equal(counts.totals(), expected.sum(axis=0))
    assert counts._native.nonzeros() == np.count_nonzero(expected)


@pytest.mark.parametrize("presence", [False, True])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, compress])
@pytest.mark.parametrize(("rows", "width", "classes"), [(1, 500, 2), (60, 9, 12), (4000, 200, 3)])
def test_a_matrix_is_counted_entry_by_entry(rows, width, classes, form, presence):
    random = np.random.default_rng(0)
    matrix = random.random((rows, width)) * (random.random((rows, width)) < 0.1)
    labels, weights = ids(random.integers(classes, size=rows)), fixed_point(random.random(rows))
    expected = np.zeros((classes, width))
    np.add.at(
        expected, labels, fixed_point(weights[:, None] * (matrix > 0 if presence else matrix))
    )
    counts = Counts(classes)
    counts.count_matrix(form(matrix), labels, weights, presence=presence)
    assert np.array_equal(counts.dense(ids(range(width))), expected.T)
    assert np.array_equal(counts.totals(), expected.sum(axis=1))


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, compress])
def test_a_matrix_with_a_bad_value_changes_nothing(form, bad):
    counts = Counts(2)
    matrix = form(np.array([[1.0, 2.0], [3.0, bad]]))
    with pytest.raises(ValueError, match="negative, or too large"):
        counts.count_matrix(matrix, ids([0, 1]), None, presence=False)
    assert counts == Counts(2)


def test_a_rounding_residue_is_not_left_behind():
    large, small = fixed_point(np.array([1e9 + 0.1, 0.3]))
    counts = Counts(1)
    counts.count(ids([0, 0]), ids([0, 0]), np.array([large, small]))
    both = Counts(1)
    both.count(ids([0]), ids([0]), np.array([np.nextafter(large + small, 0)]))
    counts.subtract(both)
    assert (counts._native.nonzeros(), counts.totals().tolist()) == (0, [0])


@pytest.mark.parametrize("table_form", [np.asarray, compress])
@pytest.mark.parametrize("matrix_form", [np.asarray, compress])
class TestSumRows:
    @pytest.mark.parametrize("columns", [1, 2, 8, 9, 31])
    def test_is_the_product(self, matrix_form, table_form, columns):
        random = np.random.default_rng(0)
        matrix = random.poisson(0.5, (3000, 40)).astype(float)
        table = random.integers(-3, 3, (40, columns)).astype(float)
        found = sum_rows(matrix_form(matrix), table_form(table))
        assert np.array_equal(found, matrix @ table)

    def test_zero_times_infinity_adds_nothing(self, matrix_form, table_form):
        matrix = np.array([[0.0, 2.0], [1.0, 0.0]])
        table = np.array([[-np.inf, 1.0], [3.0, 4.0]])
        found = sum_rows(matrix_form(matrix), table_form(table))
        assert found.tolist() == [[6, 8], [-np.inf, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_overlaps_are_summed_by_slot_and_class(dtype):
    rows, later = (np.array([0, 0, 2]), ids([0, 0]), np.array([2.0, 4]), 1), np.array([0.25, 0])
    intervals = np.array([-5, 0.5]), Sparse.of(np.array([[1.5, -1], [0.75, 9]])).parts
    knots, slots, scales = np.array([0.0, 1, 3]), ids([0, 1, 2, 2]), np.array([1.0, 1, 1, 10])
    sums = np.ones((3, 2, 2), dtype)
    _kernel.sum_overlaps(rows, later, *intervals, knots, slots, scales, sums)
    assert not sums[:, :, 0].any()
    assert sums[:, :, 1].tolist() == [[2.5, 2], [0.75, 8], [3, 0]]
    with pytest.raises(ValueError, match="do not fit"):
        _kernel.sum_overlaps(rows, later, *intervals, knots, slots + 1, scales, sums)


@pytest.mark.parametrize("classes", [2, 20, 30])
def test_keys_that_are_alike_share_a_row_of_a_table(classes):
    random, counts = np.random.default_rng(0), Counts(classes)
    keys, labels = random.integers(900, size=1200), random.integers(classes, size=1200)
    counts.count(ids(keys), ids(labels), random.choice([1, 1, 1, 1.5, 9], 1200))
    places, firsts = counts.alike(1000)
    table, matrix = counts.dense(ids(range(1000))), random.poisson(0.05, (40, 1000)).astype(float)
    assert len(firsts) < 900
    assert np.array_equal(table[firsts][places], table)
    for form in (matrix, Sparse.of(matrix)):
        assert np.array_equal(sum_shared_rows(form, places, table[firsts]), matrix @ table)

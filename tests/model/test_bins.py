"""The laws of value counts."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively.model.bins import MAX_VALUES, Bins, Histogram


@st.composite
def columns(draw):
    """A few awkward numbers, and sometimes more ordinary ones than can be counted exactly."""
    random = np.random.default_rng(draw(st.integers(0, 9)))
    size = draw(st.sampled_from([0, 5, MAX_VALUES - 2, 3 * MAX_VALUES]))
    bulk = random.normal(draw(st.sampled_from([0, -1e9])), 1, size)
    values = np.append(bulk, draw(st.lists(st.floats(allow_infinity=False), max_size=6)))
    labels = random.integers(3, size=len(values), dtype=np.int32)
    return values, labels, random.integers(1, 9, len(values)) / 4


def counted(*parts):
    tally = Histogram(3)
    for part in parts:
        tally.count(*part)
    return tally


@given(columns(), columns())
def test_any_split_gives_the_tally_of_one_pass(one, other):
    whole = counted(tuple(map(np.concatenate, zip(one, other, strict=True))))
    added = counted(other)
    added.add(counted(one))
    assert whole == added == counted(one, other)
    assert len(whole) <= MAX_VALUES


@given(columns(), columns())
def test_forgetting_is_never_seeing_at_the_coarser_level(kept, dropped):
    tally, expected = counted(kept, dropped), Histogram(3)
    expected.level = tally.level
    expected.count(*kept)
    assert tally.shortfall(counted(dropped)) is None
    tally.subtract(counted(dropped))
    assert tally == expected


@given(columns())
def test_every_value_lies_in_its_run_and_is_counted_in_its_bin(column):
    tally = Histogram.from_arrays(counted(column).arrays(), 3)
    values, labels, weights = (part[~np.isnan(column[0])] for part in column)
    (lowest, highest), keys = tally.bounds, tally.find(values)
    assert ((lowest[keys] <= values) & (values <= highest[keys])).all()
    bins = Bins(tally)
    expected = np.zeros_like(bins.counts)
    np.add.at(expected, (labels, np.searchsorted(bins.edges, values, "right")), weights)
    assert np.array_equal(bins.counts, expected)
    assert np.isfinite(bins.z).all()


def test_a_value_never_counted_cannot_be_subtracted():
    def one(value):
        return counted((np.array([value]), np.array([1], np.int32), None))

    assert one(2.0).shortfall(one(2.5)) == ("2.5", 1)
    assert one(0.0).shortfall(one(-0.0)) is None


@pytest.mark.parametrize(
    "damage",
    [
        {"level": np.array([60], np.uint8)},
        {"runs": np.array([5, 4])},
        {"runs": np.array([5])},
        {"runs": np.array([5, 2**63 - 1])},
    ],
)
def test_arrays_that_no_tally_gives_are_refused(damage):
    arrays = counted((np.array([1.0, 2.0]), np.array([0, 1], np.int32), None)).arrays()
    with pytest.raises(ValueError, match="value"):
        Histogram.from_arrays(arrays | damage, 3)

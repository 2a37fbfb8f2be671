"""The laws of the `Addable` protocol, for every tally, and its checks of a damaged file."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from naively.model.counts import Counts
from naively.model.numbers import Moments
from naively.model.tokenizer import Tokenizer
from naively.model.vocabulary import TermTally
from tests.kernel.strategies import class_counts, ids, labelled

ITEMS = {
    Counts: st.integers(-1, 6),
    TermTally: st.text("ab é", max_size=8),
    Moments: st.floats(allow_infinity=False),
}
ONE_ITEM = {Counts: 3, TermTally: "red", Moments: 1.5}

pytestmark = pytest.mark.parametrize("kind", ITEMS)


def learn(tally, items, labels, weights):
    if isinstance(tally, TermTally):
        tally.count_texts(Tokenizer(ngrams=2), items, labels, weights, presence=False)
    else:
        tally.count(ids(items) if isinstance(tally, Counts) else np.array(items), labels, weights)


def counted(kind, classes, *batches):
    tally = kind(classes)
    for batch in batches:
        learn(tally, *batch)
    return tally


def assert_same(first, second):
    assert first == second
    if isinstance(first, Moments):
        assert first.summaries() == second.summaries()
    else:
        assert np.array_equal(first.totals(), second.totals())
        assert first._native.nonzeros() == second._native.nonzeros()


@given(st.data(), class_counts)
def test_adding_equals_counting_in_any_order(kind, data, classes):
    a, b = (data.draw(labelled(ITEMS[kind], classes)) for _ in range(2))
    tally = counted(kind, classes, a)
    tally.add(counted(kind, classes, b))
    assert_same(tally, counted(kind, classes, b, a))
    tally.add(tally)
    assert_same(tally, counted(kind, classes, a, a, b, b))


@given(st.data(), class_counts)
def test_forgetting_equals_never_seeing(kind, data, classes):
    kept, dropped = (data.draw(labelled(ITEMS[kind], classes)) for _ in range(2))
    tally = counted(kind, classes, dropped, kept)
    assert tally.shortfall(counted(kind, classes, dropped)) is None
    tally.subtract(counted(kind, classes, dropped))
    assert_same(tally, counted(kind, classes, kept))
    tally.subtract(tally)
    assert_same(tally, kind(classes))


@pytest.mark.parametrize("classes", [2, 20])
def test_a_shortfall_is_refused_whole(kind, classes):
    rows = [ONE_ITEM[kind]] * 2
    tally = counted(kind, classes, (rows, ids([0, 0]), None))
    other = counted(kind, classes, (rows, ids([0, 1]), None))
    assert tally != other
    assert tally.shortfall(other)[1] == 1
    with pytest.raises(ValueError, match="subtracting would"):
        tally.subtract(other)
    assert_same(tally, counted(kind, classes, (rows, ids([0, 0]), None)))


@given(st.data(), class_counts, st.integers(0, 9))
def test_moving_classes_equals_counting_with_the_new_numbers(kind, data, classes, more):
    items, labels, weights = data.draw(labelled(ITEMS[kind], classes))
    wider = classes + more
    positions = ids(data.draw(st.permutations(range(wider)))[:classes])
    later = data.draw(labelled(ITEMS[kind], wider))
    tally = counted(kind, classes, (items, labels, weights))
    tally.move_classes(positions, wider)
    learn(tally, *later)
    assert_same(tally, counted(kind, wider, (items, positions[labels], weights), later))

    tally.subtract(counted(kind, wider, later))
    back = np.full(wider, -1, np.int32)
    back[positions] = np.arange(classes)
    tally.move_classes(back, classes)
    assert_same(tally, counted(kind, classes, (items, labels, weights)))


@pytest.mark.parametrize("positions", [[-1, 0], [1, 1], [2, 0], [-2, 0], [0]])
def test_a_move_that_would_lose_counts_is_refused(kind, positions):
    rows = ([ONE_ITEM[kind]], ids([0]), None)
    tally = counted(kind, 2, rows)
    with pytest.raises(ValueError, match=r"position|dropped|longer"):
        tally.move_classes(ids(positions), 2)
    assert_same(tally, counted(kind, 2, rows))


@given(st.data(), class_counts)
def test_copies_are_equal_and_independent(kind, data, classes):
    tally = counted(kind, classes, data.draw(labelled(ITEMS[kind], classes)))
    saved = kind.from_arrays(tally.arrays(), classes)
    for twin in saved, pickle.loads(pickle.dumps(tally)), copy.deepcopy(tally):
        assert_same(twin, tally)
        learn(twin, [ONE_ITEM[kind]], ids([0]), None)
        assert twin != tally


@pytest.mark.parametrize(
    ("labels", "weights"),
    [
        ([2], None),
        ([-1], None),
        ([0, 0], None),
        ([0], []),
        ([0], [-1]),
        ([0], [np.nan]),
        ([0], [0.1]),
    ],
)
def test_bad_labels_and_weights_change_nothing(kind, labels, weights):
    tally = kind(2)
    weights = None if weights is None else np.array(weights, float)
    with pytest.raises(ValueError, match=r"label|weight"):
        learn(tally, [ONE_ITEM[kind]], ids(labels), weights)
    assert_same(tally, kind(2))


@st.composite
def damaged(draw, array):
    dtype = draw(st.sampled_from([array.dtype] * 4 + [np.uint32, np.float64, np.int64]))
    array = array.astype(dtype)
    data = bytearray(array.tobytes())
    if data:
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return np.frombuffer(data, dtype)[: draw(st.sampled_from([None, None, None, -1]))]


@settings(max_examples=120)
@given(st.data(), class_counts)
def test_damaged_arrays_are_refused_or_make_a_sound_tally(kind, data, classes):
    arrays = counted(kind, classes, data.draw(labelled(ITEMS[kind], classes))).arrays()
    name = data.draw(st.sampled_from(sorted(arrays)))
    arrays[name] = data.draw(damaged(arrays[name]))
    try:
        tally = kind.from_arrays(arrays, classes)
    except ValueError:
        return
    assert_same(kind.from_arrays(tally.arrays(), classes), tally)
    tally.subtract(copy.deepcopy(tally))
    assert_same(tally, kind(classes))

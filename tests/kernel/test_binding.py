"""Buffers that are wrong are refused, never read past. .ci/sanitize makes a stray read fail."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from naively import _kernel
from naively.base.types import Sparse
from naively.model.counts import Counts, sum_rows
from naively.model.tokenizer import Tokenizer
from naively.model.vocabulary import TermTally
from tests.kernel.strategies import SAME_UNICODE, ids
from tests.model import twin
from tests.threads import on_threads

positions = st.integers(-1, 5) | st.sampled_from([2**31 - 1, -(2**31)])
offset_lists = st.lists(positions | st.sampled_from([2**63 - 1, -(2**63)]), min_size=2, max_size=4)
offset_lists |= offset_lists.map(sorted)
BROKEN = [b"\x80", b"\xc3", b"\xe2\x82", b"\xf0\x9f\x91", b"\xc0\xaf", b"\xed\xa0\x80", b"\xff"]
BROKEN += [b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"a", b" ", "é".encode()]


def unchecked_array(data):
    """One string over a buffer of exactly its size, which Arrow has not checked for UTF-8."""
    offsets, text = ids([0, len(data)]), np.frombuffer(data, np.uint8).copy()
    return pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)])


def in_order(offsets, size):
    return offsets == sorted(offsets) and offsets[0] >= 0 and offsets[-1] <= size


@settings(max_examples=300)
@given(st.lists(st.sampled_from(BROKEN) | st.binary(max_size=3 * SAME_UNICODE)).map(b"".join))
def test_bytes_that_are_not_utf8_separate_words(data):
    tally = TermTally(1)
    tally.count_texts(Tokenizer(), unchecked_array(data), ids([0]), None, presence=False)
    assert tally.terms() == list(twin.bag(Tokenizer(), data.decode(errors="replace"), False))


def test_a_value_that_is_not_utf8_is_refused():
    with pytest.raises(ValueError, match="not UTF-8"):
        TermTally(1).count_values(unchecked_array(b"caf\xe9"), ids([0]), ids([0]), None)


@settings(max_examples=200)
@given(offset_lists)
def test_string_offsets_are_checked(offsets):
    strings = (np.array(offsets), np.frombuffer(b"abcd", np.uint8).copy(), None)
    if in_order(offsets, 4):
        assert len(_kernel.Terms(1).intern(strings)) == len(offsets) - 1
    else:
        with pytest.raises(ValueError, match="offsets"):
            _kernel.Terms(1).intern(strings)


@settings(max_examples=300)
@given(offset_lists, st.lists(st.integers(0, 3) | positions, min_size=4, max_size=4))
@on_threads(4)
def test_sparse_offsets_and_indices_are_checked(offsets, indices):
    matrix = Sparse(np.array(offsets), ids(indices), np.ones(4), 4)
    used = indices[offsets[0] : offsets[-1]]

    def count():
        counts = Counts(1)
        counts.count_matrix(matrix, ids([0] * len(matrix)), None, presence=False)
        return counts.totals()

    def as_matrix():
        return sum_rows(matrix, np.ones((4, 1)))

    def as_table():
        return sum_rows(np.ones((1, len(matrix))), matrix)

    for use in count, as_matrix, as_table:
        if in_order(offsets, 4) and all(0 <= index < 4 for index in used):
            assert use().sum() == len(used)
        else:
            with pytest.raises(ValueError, match="out of range"):
                use()


@on_threads(4)
def test_an_error_in_another_thread_reaches_the_caller():
    rows = 1_000_000
    indices = np.zeros(rows, np.int32)
    indices[rows // 2 :] = 1
    with pytest.raises(ValueError, match="out of range"):
        sum_rows(Sparse(np.arange(rows + 1), indices, np.ones(rows), 1), np.ones((1, 1)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tally: tally.terms(ids([1])), "no term has this id"),
        (lambda tally: tally.select(ids([-1])), "no term has this id"),
        (lambda tally: tally.select(ids([0, 0])), "distinct"),
        (lambda tally: tally.count_values(["a"], ids([1]), ids([0]), None), "a code"),
        (lambda tally: tally.count_values(["a"], ids([-2]), ids([0]), None), "a code"),
        (lambda tally: tally.add(TermTally(2)), "different numbers of classes"),
        (lambda tally: tally.add(counted(classes=2)), "different numbers of classes"),
        (on_threads(0)(lambda tally: tally.encode(Tokenizer(), [], presence=False)), "threads"),
        (lambda tally: tally.sum(Tokenizer(), [], np.eye(2), presence=False), "a row"),
        (lambda tally: tally.find([b"a"]), "a str or None"),
        (lambda tally: tally.find(pa.array([1])), "array of strings"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(counted(classes=1))


def counted(classes):
    tally = TermTally(classes)
    tally.count_values(["a"], ids([0]), ids([0]), None)
    return tally

import numpy as np
from hypothesis import given, strategies as st

from naively.base.types import combined

codes = st.sampled_from([0, 1, 2, 2**20])


@given(st.integers(1, 6).flatmap(lambda width: st.lists(st.tuples(*[codes] * width), min_size=1)))
def test_combinations_are_numbered_in_sorted_order(rows):
    table = np.array(rows)
    numbers, examples = combined(list(table.T))
    distinct, expected = np.unique(table, axis=0, return_inverse=True)
    assert numbers.tolist() == expected.ravel().tolist()
    assert table[examples].tolist() == distinct.tolist()

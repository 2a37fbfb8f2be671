import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, strategies as st

from naively.base.errors import NaivelyError
from naively.base.types import Sparse
from naively.io.batch import Batch
from naively.io.memory import one_row
from naively.schema import KindError, Rows, infer_schema, row_hashes
from tests.schema.reading import decoded, rows_of, schema_of, whole

SHOP = {"Note": ["red red", "blue"], "Café": ["n", "s"], "price": [2.5, 3]}


def dense(bag):
    if not isinstance(bag, Sparse):
        return bag.tolist()
    parts = (bag.values, bag.indices, bag.offsets)
    return scipy.sparse.csr_array(parts, (len(bag), bag.width)).toarray().tolist()


def test_columns_match_by_loose_name_in_any_order():
    batch = whole({"id": [7], " PRICE ": ["4"], "cafe\u0301": ["n"], "note": ["red"]})
    rows = Rows(schema_of(SHOP), batch)
    assert (rows.texts("Note"), rows.numbers("price")[0]) == (["red"], 4)
    assert decoded(rows.categories("Café")) == ["n"]
    assert (rows.absent, rows.extra) == ((), ("id",))


def test_an_absent_column_is_an_error_in_a_table_and_empty_in_a_dict():
    table = whole({"Note": ["red"], "Café": ["n"], "prize": [1]})
    with pytest.raises(NaivelyError, match=r"no column 'price'.* Did you mean 'prize'"):
        Rows(schema_of(SHOP), table)
    for batch, partial in [(table, True), (whole([{"Note": "red", "Café": "n"}]), False)]:
        rows = Rows(schema_of(SHOP), batch, partial=partial)
        assert rows.absent == ("price",)
        assert np.isnan(rows.numbers("price")).all()


def test_input_without_names_matches_by_position():
    assert Rows(schema_of(SHOP), one_row(["red", "n", 4])).cell("price", 0) == "4"
    assert Rows(schema_of(np.eye(2) * 3), whole({"a": [5], "b": [6]})).numbers("x1")[0] == 6
    with pytest.raises(NaivelyError, match="X has 1 features, but NaiveBayes is expecting 3"):
        Rows(schema_of(SHOP), whole(np.ones((2, 1))))


def test_a_string_is_the_only_text_column():
    assert Rows(schema_of(SHOP), one_row("red"), partial=True).texts("Note") == ["red"]
    with pytest.raises(NaivelyError, match="reads the columns 'a', 'b'"):
        Rows(schema_of({"a": ["x y"], "b": ["x y"]}), one_row("red"), partial=True)


def test_a_list_of_strings_is_text_and_stays_a_list():
    texts = ["u", "u", "v"]
    assert rows_of(texts).texts("text") == texts


@given(st.lists(st.none() | st.text(" \n\u00a0a", max_size=3), min_size=1))
def test_text_is_empty_when_null_or_blank(cells):
    for column in (cells, pa.array(cells, pa.string()), pd.Categorical(cells)):
        rows = rows_of({"c": column}, columns="text")
        assert rows.has_text("c").tolist() == [bool(cell and cell.strip()) for cell in cells]


def test_damaged_strings_never_reach_the_tokenizer():
    buffers = [None, pa.py_buffer(np.array([0, 1], np.int32)), pa.py_buffer(b"\xff")]
    rows = Rows(
        schema_of(["a"]), Batch({"text": pa.Array.from_buffers(pa.string(), 1, buffers)}, 1)
    )
    with pytest.raises(NaivelyError, match="damaged"):
        rows.texts("text")


def test_categories_are_distinct_and_omit_unused_values():
    cells = pd.Categorical(["1.0", " 1", None, "u"], categories=["u", "never", " 1", "1.0"])
    coded = rows_of({"c": cells}).categories("c")
    assert (coded.values, coded.codes.tolist()) == (["1", "u"], [0, 0, -1, 1])


def test_a_nested_cell_is_refused_where_a_value_is_needed():
    with pytest.raises(KindError, match="row 1: column 'price' holds a list"):
        Rows(schema_of(SHOP), one_row({"price": [1, 2]})).numbers("price")


def test_counts_columns_form_a_bag_in_the_order_of_their_names():
    bag = rows_of({"dog": [1, None], "cat": ["2", "3"]}, columns="counts").bag()
    assert dense(bag) == [[2, 1], [3, 0]]


@pytest.mark.parametrize(
    "row",
    [[0, 0, 2], np.array([0, 0, 2]), scipy.sparse.csr_array([[0, 0, 2]]), {2: 2}, {"x2": "2"}],
)
def test_a_matrix_model_takes_a_row_in_any_form(row):
    assert dense(Rows(schema_of(scipy.sparse.eye(3)), one_row(row)).bag()) == [[0, 0, 2]]


def test_a_matrix_model_refuses_names_it_does_not_have():
    schema = schema_of(scipy.sparse.eye(3))
    assert dense(Rows(schema, one_row({})).bag()) == [[0, 0, 0]]
    with pytest.raises(NaivelyError, match="no column 'x3'"):
        Rows(schema, one_row({"x3": 1})).bag()


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, list])
def test_negative_counts_are_refused(form):
    with pytest.raises(KindError, match=r"row 2: column 'x1' .* -3\. Negative values in data"):
        rows_of(form([[1, 0], [0, -3]]), columns="counts").bag()


def sparse_file(*rows):
    return Batch({"label": ["a"] * len(rows)}, len(rows), matrix=Sparse.of(np.array(rows, float)))


def test_a_sparse_file_may_change_width():
    counts = infer_schema(sparse_file([1, 0]), label="label")
    assert dense(Rows(counts, sparse_file([0, 0, 4])).bag()) == [[0, 0, 4]]
    numbers = infer_schema(sparse_file([1, -1]), label="label")
    assert Rows(numbers, sparse_file([5])).numbers("x1").tolist() == [0]
    with pytest.raises(KindError, match="feature 2"):
        Rows(numbers, sparse_file([0, 0, 4])).check_kinds()
    with pytest.raises(NaivelyError, match="lacks the columns"):
        Rows(schema_of(SHOP), sparse_file([1, 2, 3]))


ROW = st.fixed_dictionaries(
    {
        "t": st.sampled_from(["", "red red", "é"]),
        "c": st.none() | st.integers(0, 2),
        "n": st.none() | st.sampled_from([0.0, 0.1, 7]),
        "k": st.integers(0, 2),
    }
)
HASHED = {"t": "text", "c": "category", "n": "number", "k": "counts"}


@given(st.lists(ROW, min_size=1, max_size=25))
def test_hashes_follow_content_not_types_order_or_batches(records):
    rows = rows_of(records, columns=HASHED)
    hashes = row_hashes(rows).tolist()
    written = [{k: f" {'' if v is None else v}" for k, v in reversed(r.items())} for r in records]
    for data in (pd.DataFrame(records), pa.Table.from_pylist(written)):
        assert row_hashes(Rows(rows.schema, whole(data))).tolist() == hashes
    assert [row_hashes(Rows(rows.schema, one_row(record)))[0] for record in records] == hashes
    assert len(set(hashes)) == len({tuple(record[k] for k in HASHED) for record in records})


def test_hashes_are_spread_evenly_and_tell_columns_apart():
    grid = np.indices((100, 100)).reshape(2, -1).T
    hashes = row_hashes(rows_of(grid))
    assert len(set(hashes.tolist())) == len(grid)
    assert np.bincount((hashes >> np.uint64(62)).astype(int)) == pytest.approx(2500, abs=150)


def test_dense_and_sparse_counts_hash_alike():
    counts = np.array([[0, 2], [2, 0], [0, 0]])
    one, other = (rows_of(m, columns="counts") for m in (counts, scipy.sparse.coo_array(counts)))
    assert row_hashes(one).tolist() == row_hashes(other).tolist()

import pickle
import subprocess
import sys
from collections import namedtuple
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, strategies as st

from naively.base.errors import NaivelyError
from naively.io.batch import Batch, concatenate, tidied
from naively.io.memory import from_memory
from naively.schema import Rows, canonical
from naively.schema.coding import text_at
from tests.schema.reading import decoded, kinds, rows_of, schema_of, whole

COLUMNS = {
    "note": ["red red", None, "blue sky"],
    "shop": ["n", "s", None],
    "price": [2.5, None, 4.0],
    "member": [True, False, None],
}
RECORDS = pa.table(COLUMNS).to_pylist()
FORMS = {
    "dict of lists": lambda: COLUMNS,
    "dicts": lambda: [{k: v for k, v in row.items() if v is not None} for row in RECORDS],
    "iterator": lambda: iter(RECORDS),
    "named tuples": lambda: [namedtuple("Row", COLUMNS)(**row) for row in RECORDS],
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 3, 5]),
    "pandas objects": lambda: pd.DataFrame(COLUMNS).astype(object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas chunks": lambda: (pd.DataFrame([row]) for row in RECORDS),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "arrow": lambda: pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
    "arrow stream": lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
    "duckdb": lambda: duckdb.from_arrow(pa.table(COLUMNS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    batch = whole(FORMS[form]())
    assert kinds(FORMS[form]()) == kinds(COLUMNS)
    rows = Rows(schema_of(COLUMNS), pickle.loads(pickle.dumps(batch)))
    assert rows.has_text("note").tolist() == [True, False, True]
    assert decoded(rows.categories("shop")) == COLUMNS["shop"]
    np.testing.assert_array_equal(rows.numbers("price"), [2.5, np.nan, 4])
    np.testing.assert_array_equal(rows.numbers("member"), [1, 0, np.nan])
    assert batch.place(2) == "the data, row 3"


@pytest.mark.parametrize(
    "value",
    [
        Decimal("1.50"),
        Decimal("1200.00"),
        timedelta(minutes=90),
        datetime(2024, 5, 1, 9, tzinfo=timezone(timedelta(hours=2))),
    ],
    ids=str,
)
def test_a_python_object_gives_the_same_category_as_its_arrow_value(value):
    forms = [[{"x": value}], pa.table({"x": [value]})]
    in_dict, in_arrow = (decoded(rows_of(X, columns="category").categories("x")) for X in forms)
    assert in_dict == in_arrow


@pytest.mark.parametrize("form", [list, pa.array])
def test_long_texts_come_in_batches_of_bounded_size(form):
    sizes = [batch.nbytes for batch in from_memory(form(["word " * 1000] * 10_000)).batches()]
    assert max(sizes) < 2**25.1 < sum(sizes)


@pytest.mark.parametrize("form", FORMS)
def test_a_source_knows_whether_it_can_be_read_again(form):
    source = from_memory(FORMS[form]())
    assert source.repeatable == (form not in ("iterator", "pandas chunks", "arrow stream"))
    for _ in range(1 + source.repeatable):
        assert sum(batch.size for batch in source.batches()) == 3


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, pd.Series, pl.Series, pa.array])
def test_flat_strings_are_one_text_column(form):
    rows = rows_of(form(["u", None, "v"]))
    assert rows.schema.names("text") == ("text",)
    assert [rows.cell("text", row) for row in range(3)] == ["u", "", "v"]


@pytest.mark.parametrize("form", [list, np.array, lambda rows: np.array(rows, object)])
def test_lists_of_lists_are_a_table(form):
    assert kinds(form([["u", 2.5], ["v", 3]])) == {"x0": "category", "x1": "number"}


def test_mixed_objects_and_names_that_are_not_strings():
    frame = pd.DataFrame({0: ["u", 1, 1.0, None], ("a", 1): pd.cut([1, 2, 3, 4], 2)})
    rows = rows_of(frame)
    assert rows.schema.names("category") == ("0", "('a', 1)")
    assert decoded(rows.categories("0")) == ["u", "1", "1", None]


def test_long_ids_beside_nulls_keep_every_digit():
    rows = rows_of({"c": [2**62 + 1, float("nan"), 2**70 + 1]}, columns="category")
    assert rows.categories("c").values == [str(2**62 + 1), str(2**70 + 1)]


def test_masked_cells_are_empty():
    rows = rows_of(np.ma.masked_equal([[2], [9]], 9))
    np.testing.assert_array_equal(rows.numbers("x0"), [2, np.nan])


def test_big_inputs_come_in_views_of_bounded_size():
    matrix = np.zeros((300_000, 2))
    batches = list(from_memory(matrix).batches())
    assert [batch.first_row for batch in batches] == [1, 2**17 + 1, 2**18 + 1]
    assert all(np.shares_memory(batch.matrix, matrix) for batch in batches)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dok", "lil", "dia", "bsr"])
def test_every_sparse_format_reads_alike(form):
    matrix = whole(scipy.sparse.csr_array([[0, 2], [3, 0]]).asformat(form)).matrix
    assert (matrix.indices.tolist(), matrix.values.tolist()) == ([1, 0], [2, 3])


@pytest.mark.parametrize("width", [3, 1000])
@pytest.mark.parametrize("last", [0, 2])
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_unsorted_sparse_rows_have_each_column_once(width, last, dtype):
    values = np.arange(1, 6, dtype=dtype)
    given = scipy.sparse.csr_array((values, [2, 0, 2, 1, last], [0, 2, 5]), (2, width))
    read = tidied(whole(given).matrix)
    cells = dict(
        zip(zip(read.row_of_entries(), read.indices, strict=True), read.values, strict=True)
    )
    assert cells == dict(given.copy().todok())


def test_repeated_sparse_entries_are_summed_in_a_copy():
    matrix = scipy.sparse.csr_array(([1, 2], [0, 0], [0, 2]), shape=(1, 2))
    assert (tidied(whole(matrix).matrix).values.tolist(), matrix.nnz) == ([3], 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.arange(3.0), "Reshape your data"),
        ([1, 2, 3], "Reshape your data"),
        (pd.Series([1.5]), "Reshape your data"),
        (np.zeros((2, 2, 2)), "3D"),
        (np.empty((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        ("one text", "put a single row in a list"),
        ({"a": "u"}, "put the dict in a list"),
        ({"a": [1], "b": [1, 2]}, "'a' has 1 values but column 'b' has 2"),
        ([[1, 2], [3]], "row 2: expected 2 cells"),
        ([{"a": 1}, "u"], "row 2: expected a dict"),
        (["u", ["v"]], "row 2: expected a string"),
        (pd.DataFrame([[1, 2]], columns=["a", "a "]), "2 columns named 'a'"),
    ],
)
def test_what_is_not_a_table_is_refused(data, message):
    with pytest.raises(NaivelyError, match=message):
        from_memory(data)


@given(st.lists(st.integers(0, 5)), st.integers(0, 6))
def test_rows_keep_their_cells_and_places_when_sliced_joined_and_taken(indices, split):
    counts = np.arange(18).reshape(6, 3) % 4
    batch = whole(scipy.sparse.csr_array(counts)).with_columns({"c": list("abcdef")})
    taken = concatenate([batch.slice(0, split), batch.slice(split)]).take(indices)
    assert taken.columns["c"] == ["abcdef"[index] for index in indices]
    assert [taken.place(row) for row in range(taken.size)] == list(map(batch.place, indices))
    rows = Rows(schema_of(counts, columns="number"), taken)
    assert rows.numbers("x1").tolist() == counts[indices, 1].tolist()


def test_joined_batches_unify_types_and_remember_their_files():
    one = Batch({"n": pa.array([1]), "c": pa.array([7])}, 1, "one.csv")
    other = Batch({"c": ["u"], "n": pa.array([2.5]), "late": pa.array([True])}, 1, "two.csv", 9)
    joined = concatenate([one, other])
    assert joined.columns["n"].to_pylist() == [1, 2.5]
    assert joined.columns["c"] == ["7", "u"]
    assert joined.columns["late"].to_pylist() == [None, True]
    assert joined.take([1]).place(0) == "two.csv, row 9"


def test_a_slice_pickles_only_its_own_rows():
    assert len(pickle.dumps(whole({"c": np.zeros(100_000)}).slice(5, 7))) < 1000


def test_reading_imports_no_data_frame_library():
    script = """
import sys
from naively.schema import Rows, infer_schema, row_hashes
from naively.schema.labels import labelled
from naively.io.memory import from_memory, one_row
data = [{"t": "a b c", "n": "2.5", "i": 3, "d": "2024-01-31", "c": None, "y": True}] * 40
batch = next(from_memory(data).batches())
schema = infer_schema(batch, label="y", missing=["x"], columns={"t": "text"})
for rows in Rows(schema, batch), Rows(schema, one_row(data[0])):
    rows.check_kinds(), row_hashes(rows), labelled(rows), rows.has_text("t")
print(sorted({"pandas", "polars", "scipy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("last", ["b", 12, 1.5, True])
def test_an_object_column_with_nulls_reads_like_a_list(gap, last):
    cells = [gap, "a"] * 20 + [last]
    frame = pd.DataFrame({"shop": pd.Series(cells, dtype=object)})
    expected = ["", "a"] * 20 + [canonical(last)]
    column = whole(frame).columns["shop"]
    assert [canonical(text_at(column, row)) for row in range(len(cells))] == expected


def test_a_lazy_frame_is_collected():
    batch = whole(pl.LazyFrame({"n": [1, 2]}).filter(pl.col("n") > 1))
    assert batch.columns["n"].to_pylist() == [2]


def test_a_duckdb_interval_is_seconds():
    query = "SELECT unnest([INTERVAL '1 month 2 days 1.5 seconds', NULL, INTERVAL 0 DAY]) AS wait"
    seconds = rows_of(duckdb.sql(query)).numbers("wait")
    np.testing.assert_array_equal(seconds, [32 * 86_400 + 1.5, np.nan, 0])

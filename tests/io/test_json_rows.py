import json

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from naively.base.errors import NaivelyError, NaivelyWarning
from naively.schema import Column, Rows, Schema
from tests.io.reader import batches, in_blocks_of, table

ROWS = [{"text": "red, [ripe]", "label": "a"}, {"text": 'café "}', "label": "b"}]
CELLS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
LAYOUTS = {
    "lines": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    "array": json.dumps,
    "indented array": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
    "indented objects": lambda rows: "\r\n".join(json.dumps(row, indent=1) for row in rows),
}


@given(
    rows=st.lists(st.fixed_dictionaries({"k": st.text(), "n": st.integers()}), min_size=1),
    layout=st.sampled_from(list(LAYOUTS)),
    size=st.sampled_from([1, 9, 2**20]),
)
def test_any_layout_and_block_size_gives_the_rows(tmp_path_factory, rows, layout, size):
    path = tmp_path_factory.mktemp("json") / "data.json"
    path.write_bytes(LAYOUTS[layout](rows).encode())
    with in_blocks_of(size):
        assert table(path) == {name: [str(row[name]) for row in rows] for name in "kn"}


@pytest.mark.parametrize(
    "whole",
    [
        {"count": 2, "data": ROWS},
        CELLS,
        {name: dict(enumerate(cells)) for name, cells in CELLS.items()},
    ],
)
def test_a_table_inside_one_object_is_found(saved, whole):
    assert table(saved(json.dumps(whole), "data.json"), expect=["label"]) == CELLS


@pytest.mark.parametrize("index", [[0, 1], ["x", "y"]])
@pytest.mark.parametrize("orient", ["split", "index", "columns", "records", "table"])
def test_each_layout_of_pandas_gives_the_frame(saved, orient, index):
    path = saved(pd.DataFrame(ROWS, index).to_json(orient=orient), "data.json")
    assert table(path, expect=["label"]) == CELLS


def test_one_row_of_objects_is_not_taken_for_a_layout(saved):
    path = saved('{"user": {"age": "old"}, "shop": {"age": "new"}}', "data.json")
    assert table(path, expect=["user.age"]) == {"user.age": ["old"], "shop.age": ["new"]}


def test_a_new_key_in_every_row_does_not_make_a_column_for_each(saved, monkeypatch):
    path = saved("".join(f'{{"label": "a", "k{n}": "v"}}\n' for n in range(2000)), "data.jsonl")
    with pytest.warns(NaivelyWarning, match="2,001 keys.*left out: 'k0'"):
        read = table(path, expect=["K7"])
    assert read == {"label": ["a"] * 2000, "k7": [None] * 7 + ["v"] + [None] * 1992}
    monkeypatch.setattr("naively.io.memory.MAX_COLUMNS", 1000)
    with pytest.raises(NaivelyError, match="limit of 1,000"):
        table(path)


def test_values_stay_as_written(saved):
    values = ['"02134"', "12345678901234567890123", "1.50", "1e3", "true", "null", "NaN", '"x"']
    read = table(saved("".join(f'{{"v": {value}}}\n' for value in values), "data.jsonl"))
    assert read["v"] == ["02134", values[1], "1.50", "1e3", "true", None, "NaN", "x"]


def test_a_late_key_is_a_column_of_every_batch(saved):
    with in_blocks_of(16):
        read = batches(saved('{"a": 1}\n' * 9 + '{}\n{"b": 2}\n', "data.jsonl"))
    assert len(read) > 2
    assert {tuple(batch.columns) for batch in read} == {("a", "b")}
    assert sum(batch.size for batch in read) == 11
    assert read[-1].columns["b"][-1].as_py() == "2"


def test_rows_without_keys_keep_their_place(saved):
    with in_blocks_of(2):
        assert table(saved('{}\n{}\n{"a": 1}\n', "data.jsonl")) == {"a": [None, None, "1"]}


def test_nested_values_are_flattened(saved):
    row = '{"user": {"age": 3}, "tags": ["x", 1], "cut": "a\\ud83d"}'
    assert table(saved(row, "data.json")) == {"user.age": ["3"], "tags": ["x, 1"], "cut": ["a?"]}


def test_an_array_of_strings_is_a_text_column(saved):
    assert table(saved('["a", "b, c"]', "data.json")) == {"text": ["a", "b, c"]}


def test_several_labels_are_refused_and_the_option_works(saved):
    path = saved('{"y": ["a"]}\n{"y": ["b", "c"]}\n', "data.jsonl")
    with pytest.raises(NaivelyError, match=r"row 2.*several labels.*multilabel="):
        table(path, expect=["y"])
    assert table(path, expect=["y"], multilabel="first") == {"y": ["a", "b"]}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"a": 1}\n{"a": oops}\n', "line 2.*not valid JSON.*oops"),
        ('{"a": 1}\n{"a": \n', "line 2.*cut short"),
        ('[{"a": 1}, {"a": 2}', "cut short"),
        ('[{"a": 1}]\n[{"a": 2}]', "more follows"),
        ('{"a": 1}]', "closes no array"),
        ('{"a": 1, "a": 2}', "'a' twice"),
        ('{"a.b": 1, "a": {"b": 2}}', "'a.b' twice"),
        ("[[1, 2]]", "not a JSON object"),
        ("[]", "is empty"),
        ('{"a":' * 40 + "1" + "}" * 40, "32 levels"),
        ('{"b": 1, "a":' + "[" * 40 + "]" * 40 + "}", "32 levels"),
        pytest.param("[" * 200_000, "32 levels", id="very deep"),
    ],
)
def test_bad_json_is_explained(saved, contents, message):
    with pytest.raises(NaivelyError, match=message):
        table(saved(contents, "data.json"))


@pytest.mark.parametrize(
    "text",
    [
        '{"meta": {"count": 2}, "result": {"items": [{"y": "a"}, {"y": "b"}]}}',
        '{"fields": [{"id": "y"}], "data": [{"y": "a"}, {"y": "b"}]}',
    ],
)
def test_the_rows_of_an_api_response_are_found_by_their_keys(saved, text):
    assert table(saved(text, "data.json"), expect=["y"]) == {"y": ["a", "b"]}


def test_a_later_files_stored_numbers_keep_their_point_under_the_first_files_name(saved):
    first = saved('{"Amount": "1,5", "label": "a"}', "first.jsonl")
    later = saved('{"amount": 1.234, "label": "b"}', "later.jsonl")
    schema = Schema((Column("Amount", "number", spelling="comma"),), "label")
    amounts = [Rows(schema, batch).numbers("Amount")[0] for batch in batches(first, later)]
    assert amounts == [1.5, 1.234]

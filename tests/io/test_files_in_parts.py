"""Patterns, and folders that are one table."""

import gzip
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import naively
from naively.apps.cli.flags import check_path
from naively.base.errors import NaivelyError
from naively.io.files import open_files
from naively.io.opened import read_options
from tests.io.reader import table

pytestmark = pytest.mark.filterwarnings("error")

CELLS = {"x": ["1", "2", "3"], "label": ["a/b", "c", "c"], "day": ["01", "01", None]}


@pytest.fixture
def out(saved, tmp_path):
    """A folder as Spark writes it."""
    saved("x\n1\n", "out/label=a%2Fb/day=01/part-0.csv")
    saved(gzip.compress(b"x\n2\n"), "out/label=c/day=01/part-0.csv.gz")
    saved("x\n3\n", "out/label=c/day=__HIVE_DEFAULT_PARTITION__/part-0.csv")
    saved("", "out/label=c/day=01/part-1.csv")
    saved("", "out/_SUCCESS")
    saved("x\n9\n", "out/_temporary/0/part-0.csv")
    saved(b"\xff", "out/label=c/day=01/.part-0.csv.crc")
    return tmp_path / "out"


@pytest.mark.parametrize("pattern", ["", "label=*/*/part-*", "label=*/**/*.csv*", "label=*"])
def test_a_partitioned_folder_is_one_table_however_it_is_named(out, pattern):
    assert table(out / pattern) == CELLS


def test_each_file_is_a_shard_with_its_partition(out):
    parts = open_files([out], read_options()).parts()
    assert [next(p.batches()).columns["label"][0].as_py() for p in parts] == CELLS["label"]


def test_a_folder_above_the_data_gives_a_column_only_if_it_is_expected(out):
    path = out / "label=c/day=01/part-0.csv.gz"
    assert table(path) == {"x": ["2"]}
    assert table(path, expect=["x", "Day"]) == {"x": ["2"], "day": ["01"]}


def test_a_partition_can_be_the_label(tmp_path):
    rows = pa.table({"text": ["red wine", "blue sky"] * 3, "topic": ["food", "weather"] * 3})
    pq.write_to_dataset(rows, tmp_path, partition_cols=["topic"])
    model = naively.train(tmp_path, label="topic", plain=True, columns="text")
    assert list(model.predict(["sky", "wine"])) == ["weather", "food"]


@pytest.mark.parametrize("order", ["01", "10"])
def test_a_part_of_json_may_lack_a_key(saved, tmp_path, order):
    saved('{"x": "p", "y": "a"}\n{"x": "q", "y": "b"}\n', f"part-{order[0]}.json")
    saved('{"y": "a"}\n{"y": "b"}\n', f"part-{order[1]}.json")
    model = naively.train(tmp_path, label="y", plain=True)
    assert list(model.predict([{"x": "q"}, {"x": "p"}])) == ["b", "a"]
    assert len(model.predict(tmp_path)) == 4


def test_a_trained_model_ignores_a_new_key_in_a_part(saved):
    first = saved('{"x": "p", "y": "a"}\n{"x": "q", "y": "b"}\n', "part-0.json")
    parts = [first, saved('{"x": "p", "new": 1, "y": "a"}\n', "part-1.json")]
    model = naively.train(first, label="y", plain=True)
    assert model.partial_fit(parts).tune(parts).show().rows == 5
    assert model.forget(parts).show().rows == 2
    assert naively.train(parts, "y", like=model).show().rows == 3
    assert "new" in naively.train(parts, "y", plain=True).feature_names_in_


def test_parts_without_a_header_need_names_for_their_own_columns(saved, tmp_path):
    saved("1,red\n2,blue\n", "label=a/part-0.csv")
    with pytest.raises(NaivelyError, match=r"name its 2 columns.*names="):
        table(tmp_path, expect=["label"])
    assert table(tmp_path, expect=["label"], names="n,colour")["label"] == ["a", "a"]


def test_a_name_that_exists_is_no_pattern(saved, tmp_path):
    saved("x\n1\n", "a1.csv")
    assert table(saved("x\n2\n", "a[1].csv")) == {"x": ["2"]}
    with pytest.raises(NaivelyError, match="none matches it as a pattern"):
        table(tmp_path / "*.tsv")


def test_tables_in_ordinary_subfolders_are_refused_and_both_fixes_work(saved, tmp_path):
    saved("x,y\n1,a\n", "2023/sales.csv")
    saved("x,y\n2,b\n", "2024/sales.csv")
    with pytest.raises(NaivelyError, match="format='folder'") as caught:
        table(tmp_path)
    assert table(re.search(r"as in (\S+),", str(caught.value))[1])["x"] == ["1", "2"]
    assert table(tmp_path, format="folder")["label"] == ["2023", "2024"]


@pytest.mark.parametrize("pattern", ["", "*/*/*.csv"])
def test_a_part_of_the_input_is_not_overwritten(out, pattern):
    with pytest.raises(NaivelyError, match="also an input"):
        check_path(out / "label=a%2Fb/day=01/part-0.csv", [out / pattern])


def test_a_table_with_a_log_is_refused_by_name(out, saved):
    saved("{}", "out/_delta_log/0.json")
    with pytest.raises(NaivelyError, match="Delta Lake"):
        table(out)

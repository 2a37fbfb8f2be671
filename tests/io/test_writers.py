import csv
import io
import json
import sys
import uuid
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, strategies as st

import naively
from naively.base.errors import NaivelyError
from naively.io.batch import concatenate
from naively.io.writers import write_table
from naively.schema import Rows, row_hashes
from tests.io.reader import batches, table
from tests.schema.reading import rows_of

ROWS = pa.record_batch(
    {
        "id": ["02134", 'a,"b"\nc'],
        "prediction": pa.array(["café", None]).dictionary_encode(),
        "probability": [0.25, 1e-300],
    }
)
SUFFIXES = [".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"]


def write(path, *batches):
    write_table(path, batches)
    return path


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_reads_back(tmp_path, suffix):
    read = table(write(tmp_path / f"out{suffix.upper()}", ROWS[:0], ROWS[:1], ROWS[1:]))
    assert read["id"] == ["02134", 'a,"b"\nc']
    assert [cell or None for cell in read["prediction"]] == ["café", None]
    assert [float(cell) for cell in read["probability"]] == [0.25, 1e-300]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_interruption_leaves_no_file(tmp_path, suffix):
    def interrupted():
        yield ROWS
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / f"out{suffix}", interrupted())
    assert list(tmp_path.iterdir()) == []


@given(st.lists(st.tuples(st.text('aé ,;"\n'), st.text('b\r"').map("x".__add__))))
def test_csv_text_survives(tmp_path_factory, rows):
    columns = [pa.array([row[at] for row in rows], pa.large_string()) for at in (0, 1)]
    path = write(tmp_path_factory.mktemp("out") / "out.csv", pa.record_batch(columns, ["a", "b"]))
    assert csv_rows(path) == [["a", "b"], *map(list, rows)]


def test_csv_text_is_never_a_formula_and_numbers_are_left_alone(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-1\n=2", "\n=1"]
    plain = ["-1", "+1", "-1.5e-3", "-", "+", "a=b", "<=50K"]
    path = write(tmp_path / "out.csv", pa.record_batch({"=name": formulas + plain}))
    assert [cell for [cell] in csv_rows(path)] == ["'" + f for f in ["=name", *formulas]] + plain


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@given(st.lists(st.text("'=@+- \t\n1a°", max_size=5), min_size=1), st.text("'=@-a", min_size=1))
def test_what_is_guarded_against_formulas_reads_back_unchanged(
    tmp_path_factory, suffix, texts, name
):
    cells = {"row": [*map(str, range(len(texts)))], name: texts}
    path = write(tmp_path_factory.mktemp("out") / f"out{suffix}", pa.record_batch(cells))
    assert table(path, header_rows=1) == cells


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_typed_cells_read_back_as_the_same_values(tmp_path, suffix):
    ticks = pa.array([0, 30_600_000_000, 30_600_500_000, None])
    moments = ticks.cast(pa.timestamp("us"))
    rows = pa.record_batch(
        {
            "time": ticks.cast(pa.time64("us")),
            "span": ticks.cast(pa.duration("us")),
            "naive": moments.cast(pa.timestamp("ns")),
            "zoned": moments.cast(pa.timestamp("ms", "Asia/Kolkata")),
            "day": moments.cast(pa.date32()),
            "y": list("abab"),
        }
    )
    typed = rows_of(rows)
    read = Rows(typed.schema, concatenate(batches(write(tmp_path / f"out{suffix}", rows))))
    assert len(typed.schema.used) == 6
    assert row_hashes(read).tolist() == row_hashes(typed).tolist()


def test_kept_columns_of_any_type_are_written(tmp_path):
    rows = pa.record_batch({"a": [[1, 2]], "b": [True], "c": [-(2**62)], "d": [None]})
    assert csv_rows(write(tmp_path / "out.csv", rows))[1] == ["[1,2]", "true", str(-(2**62)), ""]
    assert json.loads(write(tmp_path / "out.json", rows).read_bytes()) == rows.to_pylist()
    assert pq.read_table(write(tmp_path / "out.parquet", rows)).to_pylist() == rows.to_pylist()


def test_a_workbook_holds_text_as_text(tmp_path):
    texts = ["=1+1", "{=A1}", "https://example.com", "<r><t>x</t></r>"]
    path = write(tmp_path / "out.xlsx", pa.record_batch({"text": texts, "id": [2**62 + 1] * 4}))
    assert table(path) == {"text": texts, "id": [str(2**62 + 1)] * 4}
    with zipfile.ZipFile(path) as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"</f>" not in sheet
    assert b"hyperlink" not in sheet


@pytest.mark.parametrize("cells", [pa.array(["x" * 40_000]), pa.nulls(2**20)])
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, cells):
    with pytest.raises(NaivelyError, match=r"at most.*\.csv"):
        write(tmp_path / "out.xlsx", pa.record_batch({"a": cells}))


def test_a_parquet_column_that_changes_type_is_refused(tmp_path):
    with pytest.raises(NaivelyError, match="changes type"):
        write(tmp_path / "out.parquet", pa.record_batch({"a": [1]}), pa.record_batch({"a": ["x"]}))


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(NaivelyError, match=r"one of: \.csv"):
        write(tmp_path / "out.pdf")


@pytest.mark.parametrize(
    ("terminal", "shown"), [(True, "\ufffd[2Ja\ufffd"), (False, "\x1b[2Ja\x9b")]
)
def test_standard_output_is_flushed_and_a_terminal_gets_no_control_codes(
    monkeypatch, terminal, shown
):
    class Screen(io.BytesIO):
        def isatty(self):
            return terminal

    screen = Screen()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(screen)))

    def tables():
        yield pa.record_batch({"a": ["\x1b[2Ja\x9b"]})
        assert screen.getvalue().decode() == f"a\n{shown}\n"

    write_table(None, tables())
    assert screen.getvalue()


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_uuid_is_kept_and_matched_as_a_database_writes_it(tmp_path, suffix):
    ids = [uuid.UUID(int=0xABC << 100), None, uuid.UUID(int=7)] * 4
    stored = pa.table({"shop": pa.array([each and each.bytes for each in ids], pa.uuid())})[1:]
    model = naively.NaiveBayes(plain=True).fit(stored, list("bca" * 4)[:-1])
    assert model.predict({"shop": [str(ids[0]), str(ids[2])]}).tolist() == ["a", "c"]
    kept = model.decide(stored, keep=["shop"]).table.to_batches()[0]
    assert str(ids[0]) in write(tmp_path / f"out.{suffix}", kept).read_text()

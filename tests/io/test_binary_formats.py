"""Parquet, Arrow and Excel."""

import datetime
import random
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt

from naively.base.errors import NaivelyError, NaivelyWarning
from tests.io.reader import batches, table

TYPED = pa.table(
    {
        "id": [2**62 + 1, None, 3],
        "zip": ["02134", "café", None],
        "label": pa.array(["a", "b", "a"]).dictionary_encode(),
    }
)


def stored(rows, kind):
    sink = pa.BufferOutputStream()
    if kind == "parquet":
        pq.write_table(rows, sink, row_group_size=2)
    else:
        with (pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream)(sink, rows.schema) as out:
            out.write_table(rows, max_chunksize=2)
    return sink.getvalue().to_pybytes()


KINDS = pytest.mark.parametrize("kind", ["parquet", "arrow", "arrows"])


@KINDS
def test_types_are_kept_whatever_the_file_is_called(saved, kind):
    assert table(saved(stored(TYPED, kind), "wrong.csv")) == TYPED.to_pydict()


@KINDS
def test_a_file_without_rows_gives_its_columns(saved, kind):
    assert table(saved(stored(TYPED.slice(0, 0), kind))) == {"id": [], "zip": [], "label": []}


@KINDS
def test_a_list_of_labels_is_one_label_or_needs_an_option(saved, kind):
    path = saved(stored(pa.table({"y": [[3], [], None, [2, 1]]}), kind))
    with pytest.raises(
        NaivelyError, match=r"row 4: .* several labels, '2, 1'.* multilabel='first'"
    ):
        table(path, expect=["Y"])
    assert table(path, expect=["y"], multilabel="first") == {"y": [3, None, None, 2]}
    assert table(path, expect=["y"], multilabel="skip") == {"y": [3, None, None, None]}


@KINDS
def test_repeated_names_are_numbered(saved, kind):
    with pytest.warns(NaivelyWarning, match=r"read as 'a\.1'"):
        read = table(saved(stored(TYPED.rename_columns(["a", "a", "b"]), kind)))
    assert read == TYPED.rename_columns(["a", "a.1", "b"]).to_pydict()


def test_the_row_numbers_that_pandas_saves_are_not_a_column(saved):
    rows = pa.table({"x": [1], "__index_level_0__": [7]})
    assert table(saved(stored(rows, "parquet"))) == {"x": [1]}


def test_one_large_stored_batch_is_split_into_smaller_batches(tmp_path):
    rows = pa.table({"text": ["x" * 1000] * 20_000})
    with pa.ipc.new_file(tmp_path / "data.arrow", rows.schema) as out:
        out.write_table(rows)
    sizes = [batch.size for batch in batches(tmp_path / "data.arrow")]
    assert sum(sizes) == 20_000
    assert max(sizes) < 5000


@KINDS
def test_a_corrupt_file_gives_an_error_or_valid_columns(saved, kind):
    whole = stored(TYPED, kind)
    chance = random.Random(1)
    refused = 0
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        try:
            for batch in batches(saved(bytes(damaged), f"data.{kind}")):
                for column in batch.columns.values():
                    column.validate(full=True)
        except NaivelyError:
            refused += 1
    assert refused > 10
    with pytest.raises(NaivelyError, match="cut short"):
        table(saved(whole[:-20], f"data.{kind}"))


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 1, row)
        return path

    return save


def test_a_sheet_reads_like_its_csv(workbook):
    rows = [
        [],
        ["code", "size", "day", "ok"],
        ["02134", 12, datetime.date(2024, 1, 2), True],
        [],
        ["12345678901234567891", 1.25e-12, None, False],
        [7, 0.1 + 0.2, None, "NA"],
    ]
    assert table(workbook(Empty=[], Data=rows)) == {
        "code": ["02134", "12345678901234567891", "7"],
        "size": ["12", "1.25e-12", "0.3"],
        "day": ["2024-01-02", "", ""],
        "ok": ["true", "false", "NA"],
    }


def test_a_title_on_a_sheet_is_reported_with_the_rows_to_skip(workbook):
    path = workbook(Data=[[], ["Report"], ["x", "label"], [1, "a"]])
    with pytest.raises(NaivelyError, match=r"row 2.*skip=2 "):
        table(path, expect=["label"])
    assert (
        table(path, skip=2) == table(path, skip=3, names="x,label") == {"x": ["1"], "label": ["a"]}
    )


def test_the_sheet_is_chosen_by_the_user_or_by_the_expected_names(workbook):
    path = workbook(Notes=[["about"], ["this"]], Data=[["label"], ["a"]])
    for choice in [{"sheet": "data"}, {"sheet": "2"}, {"expect": ["label"]}]:
        assert table(path, **choice) == {"label": ["a"]}
    with pytest.warns(NaivelyWarning, match="only the sheet 'Notes'.*Set sheet"):
        assert table(path) == {"about": ["this"]}
    with pytest.raises(NaivelyError, match=r"no sheet 'x'.*'Notes', 'Data'"):
        table(path, sheet="x")


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_raised_is_not_taken_for_damage(workbook):
    with pytest.raises(NaivelyWarning, match="only the sheet 'Notes'"):
        table(workbook(Notes=[["about"], ["this"]], Data=[["label"], ["a"]]))


def with_format(path, code, value):
    """A workbook whose second sheet has one row of data, away from its corner."""
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        _, sheet = book.add_sheet("Empty"), book.add_sheet("Data")
        style = xlwt.easyxf(num_format_str="h:mm" if code == 20 else code)
    else:
        book = xlsxwriter.Workbook(path)
        _, sheet = book.add_worksheet(), book.add_worksheet()
        style = book.add_format({"num_format": code})
    for at, cell in enumerate(["label", "x", "a", value]):
        sheet.write(1 + at // 2, 2 + at % 2, cell, style)
    book.save(path) if path.suffix == ".xls" else book.close()
    return path


@pytest.mark.parametrize("name", ["book.xlsx", "book.xls"])
@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("00000", 2134, "02134"),
        ("00000", 1234567, "1234567"),
        ("00000", 21.5, "21.5"),
        ("000\\-00\\-0000", 12345678, "012-34-5678"),
        ('"ID-"0000', 7, "ID-0007"),
        ("hh:mm", 0.5, "12:00"),
        (20, 9.5 / 24, "9:30"),
        ("[$-409]h:mm:ss\\ AM/PM;@", 45557.75, "6:00:00 PM"),
        ("[h]:mm", 1.5, "36:00"),
        ("[mm]:ss.0", 3725.5 / 86400, "62:05.5"),
        ("yyyy-mm-dd hh:mm", 45557.5, "2024-09-22 12:00:00"),
        ("mmm-yy", 45557, "2024-09-22"),
        ('yyyy"年"m"月"d"日"', 45557, "2024-09-22"),
        ("0.0", 1.26, "1.26"),
        ("0%", 0.12, "0.12"),
        ('0 "hours"', 3, "3"),
    ],
)
def test_codes_times_and_durations_are_read_as_the_sheet_shows_them(
    tmp_path, name, code, value, shown
):
    assert table(with_format(tmp_path / name, code, value)) == {"label": ["a"], "x": [shown]}


ODS = """<office:document-content {}><office:body><office:spreadsheet>
<table:table table:name="Empty"><table:table-row><table:table-cell/></table:table-row></table:table>
<table:table table:name="Data">
<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>
<table:table-row><table:table-cell table:number-columns-repeated="3"/>
<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>
<table:table-cell office:value-type="string"><text:p>y</text:p></table:table-cell></table:table-row>
<table:table-row table:number-rows-repeated="2">
<table:table-cell table:number-columns-repeated="3"/>
<table:table-cell table:number-columns-repeated="2" {}><text:p>{}</text:p></table:table-cell>
</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"""


@pytest.mark.parametrize(
    ("kind", "value", "shown", "read"),
    [
        ("float", "2134", "02134", "02134"),
        ("float", "12345678", "012-34-5678", "012-34-5678"),
        ("float", "7", "ID-0007", "ID-0007"),
        ("float", "1234", "1,234", "1234"),
        ("float", "21.5", "00022", "21.5"),
        ("float", "0.5", "1/2", "0.5"),
        ("time", "PT36H00M00S", "36:00", "36:00"),
        ("date", "2024-09-22", "22/09/24", "2024-09-22"),
    ],
)
def test_an_open_document_sheet_is_read_in_the_same_way(tmp_path, kind, value, shown, read):
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text"))
    key = "value" if kind == "float" else f"{kind}-value"
    content = ODS.format(spaces, f'office:value-type="{kind}" office:{key}="{value}"', shown)
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", content.replace("\n", ""))
    assert table(tmp_path / "book.ods") == {"x": [read] * 2, "y": [read] * 2}


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        for name in ["Old", "New"]:
            book.add_worksheet(name).write_column("A1", ["label", name])
        book.worksheets()[1].activate()
        book.worksheets()[0].hide()
    assert table(path) == table(path, expect=["label"]) == {"label": ["New"]}
    assert table(path, sheet="Old") == {"label": ["Old"]}


def test_a_sheet_may_have_several_header_rows(workbook):
    ids = ['{"ImportId":"QID1"}', '{"ImportId":"QID2"}']
    path = workbook(Data=[[], ["Q1", "Q2"], ["Why?", "Who?"], ids, ["so", "me"]])
    with pytest.warns(NaivelyWarning, match="row 3: 2 rows"):
        assert table(path) == table(path, header_rows=3) == {"Q1": ["so"], "Q2": ["me"]}


def test_a_damaged_workbook_is_refused(workbook, saved):
    with pytest.raises(NaivelyError, match="damaged"):
        table(saved(workbook(Data=[["x"]]).read_bytes()[:-100], "cut.xlsx"))


def test_a_value_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "label")
        sheet.write("XFD9000", "oops")
    with pytest.raises(NaivelyError, match="row 9,000 and column 16,384"):
        table(tmp_path / "far.xlsx")


def test_the_missing_extra_is_named(workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(NaivelyError, match="'excel' extra"):
        table(workbook(Data=[["x"]]))

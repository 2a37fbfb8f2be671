import csv
import io
import tracemalloc
import warnings

import pytest
from hypothesis import given, strategies as st

from naively.base.errors import NaivelyError, NaivelyWarning
from naively.base.limits import MAX_COLUMNS
from tests.io.reader import batches, in_blocks_of, table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = 'zip,text,label\n02134,"red, ripe",a\n10001,café,b\n'
CELLS = {"zip": ["02134", "10001"], "text": ["red, ripe", "café"], "label": ["a", "b"]}

SAME = {
    "clean": CLEAN,
    "semicolons": "zip;text;label\n02134;red, ripe;a\n10001;café;b\n",
    "tabs": "zip\ttext\tlabel\n02134\tred, ripe\ta\n10001\tcafé\tb\n",
    "bars": "zip|text|label\n02134|red, ripe|a\n10001|café|b\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n   \n"),
    "rows of delimiters": ",,\n" + CLEAN + ',,\n , ,\n"","",""\n,\n',
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing delimiter in the header": CLEAN.replace("label", "label,"),
    "trailing delimiter in a row": CLEAN.replace(",a", ",a,"),
    "spaces around names": CLEAN.replace("zip,text", " zip , text "),
    "spaces around quotes": CLEAN.replace('"red, ripe"', ' "red, ripe" '),
    "everything quoted": '"zip";"text";"label"\n"02134";"red, ripe";"a"\n"10001";"café";"b"\n',
    "a sep line": "sep=;\nzip;text;label\n02134;red, ripe;a\n10001;café;b\n",
}


@pytest.mark.parametrize("size", [5, 2**20])
@pytest.mark.parametrize("expect", [(), ("LABEL",)])
@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_gives_the_clean_cells(saved, variant, expect, size):
    with in_blocks_of(size):
        assert table(saved(SAME[variant]), expect=expect) == CELLS


@given(
    rows=st.lists(st.tuples(st.text('a1é ,;\t"\n', max_size=8), st.text('b ,"\n', max_size=8))),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    size=st.sampled_from([1, 7, 40, 2**20]),
)
def test_whatever_the_csv_module_writes_is_read_back(
    tmp_path_factory, rows, delimiter, quoting, line_end, size
):
    written = io.StringIO()
    writer = csv.writer(written, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerows([("x", "y", "label"), *[(*row, "k") for row in rows]])
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_bytes(written.getvalue().encode())
    with in_blocks_of(size):
        read = table(path, expect=["label"])
    assert list(zip(read["x"], read["y"], strict=True)) == rows


@given(st.lists(st.text('xy "', max_size=6), min_size=1))
def test_quotes_in_a_file_without_quoting_never_lose_a_row(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("tsv") / "data.tsv"
    path.write_text("label\ttext\n" + "".join(f"ham\t{text}\n" for text in texts))
    with warnings.catch_warnings(action="ignore", category=NaivelyWarning):
        assert table(path)["label"] == ["ham"] * len(texts)
    assert table(path, quotes=False)["text"] == texts


def test_rows_are_numbered_through_the_batches(saved):
    with in_blocks_of(8):
        read = batches(saved("x,y\n" + "".join(f"{n},a\n\n" for n in range(1, 300))))
    assert len(read) > 3
    assert all(batch.first_row == int(batch.columns["x"][0].as_py()) for batch in read)


def test_a_quote_inside_a_cell_is_text(saved):
    assert table(saved('x,y\n5" disk,a\n3" nail,b\n'))["x"] == ['5" disk', '3" nail']


@pytest.mark.parametrize("cell", ['"never closed', '"Hi" she said'])
def test_a_stray_quote_is_kept_beside_real_quoting(saved, cell):
    with pytest.warns(NaivelyWarning, match="line 3.*stray quote.*quotes=False"):
        read = table(saved(f'x,y\nfine,a\n{cell},b\nnext,a\n"one, two",b\n'))
    assert read["x"] == ["fine", cell, "next", "one, two"]


def test_two_stray_quotes_do_not_join_the_rows_between_them(saved):
    path = saved('y,x\nham,"so\nspam,win\nham,bye"\nspam,now\n')
    with pytest.warns(NaivelyWarning, match="line 2.*join 3 rows.*quotes=True"):
        assert table(path)["x"] == ['"so', "win", 'bye"', "now"]
    assert table(path, quotes=True)["x"] == ["so\nspam,win\nham,bye", "now"]


def test_stray_quotes_in_different_columns_do_not_join_rows(saved):
    with pytest.warns(NaivelyWarning, match="stray quote"):
        assert table(saved('x,y\n"a,b\nc,d"\n')) == {"x": ['"a', "c"], "y": ["b", 'd"']}


def test_a_quoted_line_break_is_one_cell_even_if_its_lines_are_as_wide_as_rows(saved):
    read = table(saved('text,label\n"Hello, Ann\nThanks",a\nbye,b\n'))
    assert read["text"] == ["Hello, Ann\nThanks", "bye"]


def test_a_cell_that_may_be_two_rows_stays_one_with_a_warning(saved):
    with pytest.warns(NaivelyWarning, match="line 2.*may be 2 rows"):
        assert table(saved('y,x\n0,"over\n1,000 came"\n'))["x"] == ["over\n1,000 came"]


def test_a_name_may_hold_a_line_break(saved):
    assert table(saved('"unit\nprice",y\n1,a\n')) == {"unit\nprice": ["1"], "y": ["a"]}


def test_ragged_rows_are_refused_and_both_fixes_work(saved):
    path = saved('y,x\na,"two\nlines"\nb\nc,one, two\n')
    with pytest.raises(NaivelyError, match=r"line 4.*2 columns.*has 1.*ragged='skip'.*fit"):
        table(path)
    with pytest.warns(NaivelyWarning, match="left out: 2, the first on line 4"):
        assert table(path, ragged="skip")["y"] == ["a"]
    with pytest.warns(NaivelyWarning, match="made to fit: 2"):
        assert table(path, ragged="fit")["x"] == ["two\nlines", "", "one, two"]


@pytest.mark.parametrize(
    ("title", "skip"),
    [("Sales\n", 1), ("Sales, 2024,\n,,\n", 2), ("By: me\nOn,Monday\n\n", 3), ("Who,,What\n", 1)],
)
def test_a_title_is_reported_with_the_rows_to_skip(saved, title, skip):
    path = saved(title + CLEAN)
    with pytest.raises(NaivelyError, match=f"line 1.*title.*skip={skip} "):
        table(path, expect=["label"])
    assert table(path, skip=skip) == CELLS


def test_a_title_does_not_decide_the_delimiter(saved):
    with pytest.raises(NaivelyError, match="skip=1 "):
        table(saved("Sales, all of them\n" + SAME["semicolons"]), expect=["label"])


def test_a_missing_header_is_named_and_names_work(saved):
    path = saved(CLEAN.partition("\n")[2])
    with pytest.raises(NaivelyError, match=r"looks like data.*3 columns.*names="):
        table(path, expect=["label"])
    assert table(path, names="zip,text,label") == CELLS
    assert list(table(path, names=["", "text", "label"])) == ["text", "label"]
    with pytest.raises(NaivelyError, match=r"2 names.*3 cells"):
        table(path, names="text,label")


def test_a_misspelt_label_is_not_taken_for_a_missing_header(saved):
    assert list(table(saved("2023,2024,label\n1,2,a\n"), expect=["lable"]))[2] == "label"


@pytest.mark.parametrize(
    ("header", "names"),
    [("a,b, a,a", ["a", "b", "a.1", "a.2"]), ("a,a,a.1,a.1", ["a", "a.2", "a.1", "a.1.1"])],
)
def test_repeated_names_are_numbered(saved, header, names):
    with pytest.warns(NaivelyWarning, match="repeat (a name|the header)"):
        read = table(saved(f"{header}\n1,2,3,4\n" * 2))
    assert read == {name: [cell] * 2 for name, cell in zip(names, "1234", strict=True)}


@given(
    rows=st.lists(st.tuples(st.text('a,"\\\n', max_size=6), st.text('b,"\\', max_size=6))),
    size=st.sampled_from([7, 2**20]),
)
def test_quotes_escaped_as_spark_does_are_read_back(tmp_path_factory, rows, size):
    def written(cell):
        escaped = cell.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if {",", '"', "\n"} & set(cell) else cell

    rows = [('say "hi", ok', "C:\\"), *rows]
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_text("x,y,label\n" + "".join(f"{written(x)},{written(y)},k\n" for x, y in rows))
    with in_blocks_of(size):
        read = table(path, expect=["label"], quotes=True)
    assert list(zip(read["x"], read["y"], strict=True)) == rows


def test_a_backslash_before_a_closing_quote_is_text_in_an_ordinary_file(saved):
    read = table(saved('x,y\n"C:\\",a\n"\\\\host, \\""q\n""",b\n'))
    assert read["x"] == ["C:\\", '\\\\host, \\"q\n"']


def test_an_unnamed_column_with_values_is_reported(saved):
    with pytest.warns(NaivelyWarning, match="column 1 has values but no name"):
        assert table(saved(",x\n0,a\n")) == {"x": ["a"]}


@pytest.mark.parametrize("second", [CLEAN, "\ufeff" + CLEAN])
def test_a_repeated_header_in_concatenated_files_is_not_a_row(saved, second):
    with pytest.warns(NaivelyWarning, match="repeat the header"):
        assert table(saved(CLEAN + second))["label"] == ["a", "b", "a", "b"]


@pytest.mark.parametrize("quotes", [None, False])
@pytest.mark.parametrize("size", [1, 2**20])
def test_a_blank_line_between_rows_of_one_column_is_an_empty_cell(saved, size, quotes):
    with in_blocks_of(size):
        read = table(saved('\ntext\nred\n\n \n5" nail\nblue\n\n \n'), quotes=quotes)
    assert read == {"text": ["red", "", " ", '5" nail', "blue"]}


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("cp1252", "line 3: the byte 0xE9"),
        ("utf-16", "byte-order"),
        ("utf-32", "byte-order"),
        ("utf-16-le", "zero byte"),
    ],
)
def test_another_encoding_is_named_and_the_option_works(saved, encoding, message):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(NaivelyError, match=message) as caught:
        table(path)
    assert caught.value.fix.options == [("encoding", encoding)]
    with in_blocks_of(3):
        assert table(path, encoding=encoding) == CELLS


def test_a_wrong_encoding_is_refused(saved):
    with pytest.raises(NaivelyError, match="pass encoding='utf-16'"):
        table(saved(CLEAN.encode("utf-16")), encoding="cp1252")
    with pytest.raises(NaivelyError, match="not ascii text"):
        table(saved(CLEAN), encoding="ascii")


def test_a_given_delimiter_wins(saved):
    assert table(saved("a,b:c\n1,2:3\n"), delimiter=":") == {"a,b": ["1,2"], "c": ["3"]}


def test_a_header_alone_gives_its_columns_and_an_empty_file_is_refused(saved):
    assert table(saved("a,b\n")) == {"a": [], "b": []}
    with pytest.raises(NaivelyError, match="is empty"):
        table(saved("\n"))


@pytest.mark.parametrize("piece", ["word ", 'a ""b"", c\n'])
def test_a_cell_may_be_larger_than_a_block(saved, piece):
    cell = piece * 50_000
    with in_blocks_of(2**14):
        read = table(saved(f'text,y\n"{cell}",a\nnext,b\n'))
    assert read["text"] == [cell.replace('""', '"'), "next"]


@pytest.mark.parametrize("row", ["x" * 5000, '"open,a\n' + "x,a\n" * 2000])
def test_a_row_past_the_limit_is_refused(saved, monkeypatch, row):
    monkeypatch.setattr("naively.io.stream.MAX_CELL_BYTES", 1000)
    with in_blocks_of(100), pytest.raises(NaivelyError, match=r"line 3.*past the limit"):
        table(saved("x,y\nfine,a\n" + row))


def test_thousands_of_columns_are_read_and_too_many_are_refused(saved):
    def wide(width):
        return saved(",".join(f"c{at}" for at in range(width)) + "\n" + "1," * (width - 1) + "2\n")

    assert table(wide(6000))["c5999"] == ["2"]
    with pytest.raises(NaivelyError, match="limit of 100,000 columns"):
        table(wide(MAX_COLUMNS + 1))


@pytest.mark.parametrize("cell", ["", "a", '"a"'])
@pytest.mark.parametrize("above", ["", "x,y\n"])
def test_an_endless_row_is_refused_without_being_split(saved, monkeypatch, above, cell):
    for module in ("delimited", "memory"):
        monkeypatch.setattr(f"naively.io.{module}.MAX_COLUMNS", 50)
    monkeypatch.setattr("naively.io.files.BLOCK_BYTES", 0)
    path = saved(above + f"{cell}," * 300_000 + "z\n")
    tracemalloc.start()
    try:
        with in_blocks_of(2**12), pytest.raises(NaivelyError, match=r"(over|limit of) 50"):
            table(path)
        assert tracemalloc.get_traced_memory()[1] < 8 * path.stat().st_size
    finally:
        tracemalloc.stop()


def test_a_header_without_a_name_for_the_row_names_has_advice_that_works(saved):
    path = saved("a,y\n1,x,p\n2,x,q\n3,z,p\n", "data.csv")
    with pytest.raises(NaivelyError, match="skip=1 and names=',a,y'"):
        table(path)
    assert table(path, skip=1, names=",a,y") == {"a": ["x", "x", "z"], "y": ["p", "q", "p"]}


def test_a_binary_file_is_not_blamed_on_its_encoding(saved):
    with pytest.raises(NaivelyError, match="is not text"):
        table(saved(b"7z\xbc\xaf\x27\x1c\x00\x04\n", "data.7z"))

"""ARFF, fastText, svmlight, folders and plain lines."""

import pyarrow as pa
import pytest

from naively.base.errors import NaivelyError, NaivelyWarning
from naively.io.files import open_files
from naively.io.opened import read_options
from tests.io.reader import batches, in_blocks_of, table

ARFF = """% made up
@RELATION 'a test'
@attribute 'the note' string
@attribute size REAL % in cm
@attribute day date "yyyy-MM-dd"
@attribute class {0, 'a b', '?'}
@data
"""


@pytest.mark.parametrize("size", [10, 2**20])
def test_arff_rows_dense_and_sparse(saved, size):
    rows = "'it\\'s 5%,\\nok', 1.5, 2024-01-02, 'a b' % remark\n\n?,?,?,?\n{1 2}\n{0 x, 3 '?'}\n"
    with in_blocks_of(size):
        assert table(saved(ARFF + rows, "data.arff")) == {
            "the note": ["it's 5%,\nok", None, None, "x"],
            "size": [1.5, None, 2, 0],
            "day": ["2024-01-02", None, None, None],
            "class": ["a b", None, "0", "?"],
        }


@pytest.mark.parametrize(
    ("pattern", "cell", "date"),
    [
        ("yy-MM-dd", "05-06-07", "2005-06-07"),
        ("MM/dd/yy", "05/06/2007", "2007-05-06"),
        ("yyyy", "1999", "1999-01-01"),
        ("yyyyMMdd'T'HHmm", "20240102T0304", "2024-01-02 03:04:00"),
        ("EEE, d MMMM yyyy h:mm a z", "Sat, 8 April 2023 8:11 PM EST", "2023-04-09 01:11:00"),
        ("HH:mm", "12:30", "12:30"),
    ],
)
def test_an_arff_date_is_read_by_its_declared_pattern(saved, pattern, cell, date):
    path = saved(f'@relation r\n@attribute day date "{pattern}"\n@data\n"{cell}"\n?\n')
    assert table(path, format="arff") == {"day": [date, None]}


def test_an_arff_comment_needs_no_space_before_it(saved):
    contents = (
        "@relation r%n\n@attribute x real%cm\n@attribute y string\n@data%n\n1,a% note, more\n"
    )
    assert table(saved(contents, "data.arff")) == {"x": [1], "y": ["a"]}


def test_arff_declares_its_label_and_its_categories(saved):
    source = open_files([saved(ARFF, "no-ending")], read_options())
    assert source.label == "class"
    assert pa.types.is_dictionary(next(source.batches()).columns["class"].type)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (ARFF + "x,big,?,0\n", "line 8.*'size' is 'big'"),
        (ARFF + "x,1,?,0\nx,1,?,c\n", "line 9.*declared values"),
        (ARFF + "x,1,?\n", "4 attributes.*3 values"),
        (ARFF + "{9 1}\n", "not a sparse row"),
        (ARFF + "x,1,?,0,{2}\n", "weight"),
        (ARFF.replace("@data", ""), "no @data"),
        (ARFF.replace("REAL", "relational"), "line 4"),
        (ARFF + "x,1,02/01/2024,0\n", "line 8.*not a date in its pattern"),
        pytest.param(ARFF + "1," * 600_000, "over 100,000 values", id="endless row"),
    ],
)
def test_bad_arff_is_explained(saved, contents, message):
    with pytest.raises(NaivelyError, match=message):
        table(saved(contents, "data.arff"))


def test_fasttext_labels_may_be_anywhere_or_absent(saved):
    path = saved("__label__a\xa0red wine\n\nblue __label__b\nno__label__here\n", "train.txt")
    assert open_files([path], read_options()).label == "label"
    assert table(path) == {
        "label": ["a", "b", None],
        "text": ["red wine", "blue ", "no__label__here"],
    }


@pytest.mark.parametrize(
    "contents", ["__label__1 x\n__label__2 __label__3 y\n", "1 1:1\n2,3 1:1\n"]
)
def test_several_labels_are_refused_unless_labels_are_not_needed(saved, contents):
    path = saved(contents, "train.txt")
    with pytest.raises(NaivelyError, match=r"line 2.*several labels, '2, 3'.*multilabel="):
        table(path)
    assert table(path, multilabel="first")["label"] == ["1", "2"]
    assert table(path, multilabel="skip")["label"] == ["1", None]
    assert len(table(path, expect=["text"])["label"]) == 2


@pytest.mark.parametrize("name", ["train.ft", "train.svm"])
def test_a_file_of_blank_lines_is_empty(saved, name):
    with pytest.raises(NaivelyError, match="is empty"):
        table(saved("\n \n", name))


def test_svmlight_gives_a_sparse_matrix(saved):
    [batch] = batches(saved("# made up\n+1 qid:3 4:-.5 1:2e1 # a remark\n-1\n0:7\n", "data"))
    assert batch.columns["label"].to_pylist() == ["+1", "-1", None]
    assert batch.matrix.offsets.tolist() == [0, 2, 2, 3]
    assert batch.matrix.indices.tolist() == [1, 4, 0]
    assert batch.matrix.values.tolist() == [20, -0.5, 7]
    assert batch.matrix.width == 5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 2:x", "'2:x' is not an index and a number"),
        ("1 2:1 2:3", "feature 2 is given twice"),
        ("1 99999999999:1", "feature 99999999999 is past the limit"),
        ("1 2:1e999", "feature 2 has a value too large"),
    ],
)
def test_bad_svmlight_is_explained(saved, row, message):
    with pytest.raises(NaivelyError, match=f"line 2: {message}"):
        table(saved(f"1 1:1\n{row}\n", "data.svm"))


def test_a_folder_has_a_class_for_each_subfolder(saved, tmp_path):
    for name in ["b/1.txt", "a/deep/2", "a/1.txt", "a/.DS_Store", ".git/x", "README"]:
        saved(f"in\r\n{name}\r\n", name)
    saved("", "b/empty.txt")
    with pytest.warns(NaivelyWarning, match="left out: 1, such as 'README'"):
        assert table(tmp_path) == {
            "label": ["a", "a", "b", "b"],
            "text": ["in\na/1.txt", "in\na/deep/2", "in\nb/1.txt", ""],
        }
    assert table(tmp_path / "b", expect=["text", "file"]) == {
        "text": ["in\nb/1.txt", ""],
        "file": ["1.txt", "empty.txt"],
    }


def test_a_folder_names_the_file_that_is_not_utf8(saved, tmp_path):
    saved("café".encode("latin-1"), "a/bad.txt")
    with pytest.raises(NaivelyError, match=r"bad\.txt, line 1.*encoding="):
        table(tmp_path)
    assert table(tmp_path, encoding="latin-1")["text"] == ["café"]


def test_a_blank_line_is_a_row_of_plain_lines(saved):
    path = saved('\nred, "wine\r\n\r\nblue', "lines.txt")
    assert table(path, format="lines") == {"text": ["", 'red, "wine', "", "blue"]}
    assert table(path, text_column="body") == {"body": ["", 'red, "wine', "", "blue"]}


@pytest.mark.parametrize("line", ['["quoted"] words', "{name} wrote", "10 12:30 is fine", "%"])
def test_a_line_that_only_starts_like_another_format_is_a_line(saved, line):
    assert table(saved(line, "lines.txt"), text_column="text") == {"text": [line]}


def test_a_header_with_the_text_column_makes_it_a_table(saved):
    path = saved("id,Body\n1,red\n", "rows.txt")
    assert table(path, text_column="body") == {"id": ["1"], "Body": ["red"]}

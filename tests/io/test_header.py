"""Rows below the header that are not data."""

import pytest

from naively.base.errors import NaivelyWarning
from tests.io.reader import table

pytestmark = pytest.mark.filterwarnings("error")

NAMES = "age,size,label\n"
DATA = "31,1.5,yes\n45,2,no\n52,,yes\n28,3.25,no\n39,1,no\n"
CELLS = {"age": ["31", "45", "52", "28", "39"], "label": ["yes", "no", "yes", "no", "no"]}
IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(3)) + "\n"
QUESTIONS = 'How old are you?,"Size,\nin m",Would you return?\n'


@pytest.mark.parametrize(
    ("extra", "rows", "name"),
    [
        (QUESTIONS + IDS, 2, "data.csv"),
        (QUESTIONS, 1, "data.csv"),
        ("years,m,\n", 1, "data.csv"),
        (",m,\n", 1, "data.csv"),
        (",Response,yes\n", 1, "data.csv"),
        ("---,----,-----\n", 1, "data.csv"),
        ("Open-Ended Response,Response,Response\n", 1, "data.csv"),
        ("continuous,c,yes no\n,,class\n", 2, "data.tab"),
        ("c,c,d\nmeta,,class\n", 2, "data.csv"),
        ("continuous,continuous,discrete\n,,\n", 1, "data.tab"),
    ],
)
def test_they_are_left_out_with_a_warning_and_the_option_overrules(saved, extra, rows, name):
    path = saved(NAMES + extra + DATA, name)
    with pytest.warns(NaivelyWarning, match="line 2.*left out.*header_rows=1"):
        read = table(path, expect=["label"])
    assert {name: read[name] for name in CELLS} == CELLS
    assert table(path, header_rows=1 + rows) == read
    assert len(table(path, header_rows=1)["age"]) == 5 + rows


def test_orange_may_leave_off_its_empty_roles(saved):
    with pytest.warns(NaivelyWarning, match="2 rows"):
        read = table(saved("y\tx\nd\tstring\nclass\na\tb\n", "data.tab"), expect=["y"])
    assert read == {"y": ["a"], "x": ["b"]}


@pytest.mark.parametrize(
    "first", ["NA,?,maybe", "ask,ask,yes", "old,2,maybe", "<18,12 m,maybe", "unknown,n/a,maybe"]
)
def test_an_odd_first_row_is_data(saved, first):
    assert len(table(saved(f"{NAMES}{first}\n{DATA}"))["age"]) == 6


def test_single_letters_are_data(saved):
    assert table(saved("x\ty\nc\td\nm\tc\nt\ts\n", "data.tab"))["x"] == ["c", "m", "t"]


@pytest.mark.parametrize("row", [",<1,\n", ",2 m,\n", ",,yes\n", ",tall,yes\n"])
def test_a_first_row_with_one_odd_cell_is_data(saved, row):
    assert len(table(saved(NAMES + row + DATA, "data.csv"))["age"]) == 6

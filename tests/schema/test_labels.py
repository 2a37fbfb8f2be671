import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import naively
from naively.base.errors import NaivelyError, NaivelyWarning
from naively.io.batch import concatenate
from naively.io.labels import with_target
from naively.io.memory import from_memory
from naively.schema import Rows, infer_schema
from naively.schema.labels import check_labels, labelled, near_twins
from tests.schema.reading import whole


def with_labels(y, weights=None, size=None, **options):
    source = with_target(from_memory(["a"] * (size or len(y))), y, weights)
    batch = concatenate(list(source.batches()))
    return Rows(infer_schema(batch, label=None, **options), batch)


@pytest.mark.parametrize(
    ("y", "values", "codes"),
    [
        (["a", "", " a ", None, "b"], ["a", "b"], [0, -1, 0, -1, 1]),
        (["1.0", "1", "01", "+2"], ["1.0", "01", "+2"], [0, 0, 1, 2]),
        (np.array([3, 1, 3]), [3, 1], [0, 1, 0]),
        (np.array([1.0, np.nan]), [1.0], [0, -1]),
        (np.array(["u", "v"]), ["u", "v"], [0, 1]),
        (pd.Series([2, None], dtype="Int64"), [2], [0, -1]),
        (pd.Series([2, 5], index=[9, 0], dtype="category"), [2, 5], [0, 1]),
        (pl.Series([True, False]), [True, False], [0, 1]),
        (pl.Series(["u", "v"], dtype=pl.Categorical), ["u", "v"], [0, 1]),
        (range(2), [0, 1], [0, 1]),
        (["e\u0301", "\xe9"], ["\xe9"], [0, 0]),
    ],
)
def test_labels_keep_their_type(y, values, codes):
    data = labelled(with_labels(y))
    assert repr(data.values) == repr(values)
    assert data.kept.tolist() == [code >= 0 for code in codes]
    assert data.labels.tolist() == [code for code in codes if code >= 0]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 30), "Unknown label type: continuous"),
        ([str(n * 997) for n in range(200)], "Unknown label type: continuous"),
        ([1.0, np.inf], "row 2: y is inf"),
        ([["a", "b"], ["a"]], "row 1: y holds a list"),
        (["a", "b", "a; b"], "row 3: 'a; b' looks like several labels"),
        *((["a", "b", f"b{between}a"], "several labels") for between in ["/", " ", " + ", "&"]),
        (["lost card", "new pin", "lost card / new pin"], "several labels"),
        (
            ["0", "1", "NA", "1"],
            "row 3: the label 'NA' looks like an empty cell. Pass missing='NA'",
        ),
        (["TRUE", "?", "FALSE"], "row 2: the label '.' looks like an empty cell"),
        (["a", "#N/A", "b"], "row 2: the label '#N/A' looks like an empty cell"),
        (["a", "b", "a", "Total"], "row 4: the label 'Total' looks like a row of totals"),
        ([0, 1] * 30 + [30], "row 61: the label '30' looks like a row of totals"),
        (["TRUE", "FALSE"] * 9 + ["9"], "row 19: the label '9' looks like a row of totals"),
        (np.array([1j, 2j]), "Complex data not supported"),
        (np.ones((3, 2)), "should be a 1d array"),
        ("ab", "one value per row"),
    ],
)
def test_what_is_not_a_label_is_refused(y, message):
    with pytest.raises(NaivelyError, match=message):
        check_labels(with_labels(y))


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ([0.5, 1, 1.5, 2, 2.5] * 5, {}),
        (range(2000), {}),
        (["Food, drink", "Travel"], {}),
        (["A", "A+", "A/V", "A B C"], {}),
        (["NA", "EU", "none", "-"], {}),
        (["date", "total", "date", "total"], {}),
        ([0] * 8 + [1, 1, 2], {}),
        ([0, 1] * 30 + [99], {}),
        (["0", "1", "?"], {"columns": {"y": "category"}}),
        (np.linspace(0, 1, 30), {"columns": {"y": "category"}}),
    ],
)
def test_unusual_classes_are_accepted(y, options):
    rows = with_labels(y, **options)
    check_labels(rows)
    assert len(labelled(rows).values) == len(set(y))


def test_one_class_among_many_that_is_made_of_two_others_is_only_a_warning():
    with pytest.warns(NaivelyWarning, match="'Science Fiction' looks like several labels"):
        check_labels(with_labels([*"abcdefghij", "Science", "Fiction", "Science Fiction"]))


def test_y_must_be_given_and_as_long_as_the_data():
    with pytest.raises(NaivelyError, match="requires y to be passed, but the target y is None"):
        with_labels(None, size=1)
    with pytest.raises(NaivelyError, match="X has 3 rows but y has 2"):
        with_labels([1, 2], size=3)
    with pytest.raises(NaivelyError, match="sample_weight has 1"):
        with_labels([1, 2], [1.0])
    for y in ([1], [1, 2, 3]):
        with pytest.raises(NaivelyError, match=f"2 rows but y has {len(y)}"):
            list(with_target(from_memory(iter("ab")), y).batches())


@pytest.mark.parametrize("y", [np.array([[1], [2]]), [[1], [2]], pd.DataFrame({"y": [1, 2]})])
def test_a_column_vector_is_used_with_a_warning(y):
    with pytest.warns(NaivelyWarning, match="A column-vector y was passed"):
        assert labelled(with_labels(y)).values == [1, 2]


def test_weights_come_from_a_column_or_from_sample_weight():
    batch = whole({"x": ["u", "v"], "W": ["0,5", "2"], "y": ["a", "b"]})
    rows = Rows(infer_schema(batch, label="y", weight="w"), batch)
    assert (labelled(rows).weights.tolist(), rows.schema.used) == ([0.5, 2], ("x",))
    assert labelled(with_labels([1, 2], 3)).weights.tolist() == [3, 3]
    assert labelled(with_labels([1, 2])).weights is None


@pytest.mark.parametrize("weight", [-1, np.inf, None, "heavy"])
def test_a_bad_weight_is_refused_with_its_place(weight):
    with pytest.raises(NaivelyError, match="row 2: sample_weight is"):
        labelled(with_labels([1, 2], [1, weight]))


def test_nearly_identical_labels_are_paired():
    labels = ["billing", "Billing", "tech support", "tech_support", "A-", "A", "1-2", "12", 3]
    assert near_twins(labels) == [("Billing", "billing"), ("tech support", "tech_support")]
    assert near_twins(["\uff41", "a"]) == [("a", "\uff41")]


@pytest.mark.parametrize(("form", "mark"), [("|{}|", "|"), ("{};", ";"), (";#{};#", ";#")])
def test_a_joiner_is_noticed_where_it_also_stands_around_the_labels(form, mark):
    labels = [form.format(mark.join(some)) for some in (["fish"], ["rice"], ["fish", "rice"])]
    data = {"text": ["salmon", "risotto", "sushi"], "y": labels}
    with pytest.raises(NaivelyError, match=f"label_separator='{re.escape(mark)}'"):
        naively.train(data, "y")
    assert naively.train(data, "y", label_separator=mark).classes_.tolist() == ["fish", "rice"]


def test_an_array_of_booleans_from_postgres_gives_labels_by_position():
    data = {"text": ["salmon", "risotto", "sushi"], "y": ["{t,f,f}", "{f,t,f}", "{t,f,t}"]}
    assert naively.train(data, "y", multilabel="all").classes_.tolist() == [0, 1, 2]

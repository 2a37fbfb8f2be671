from datetime import UTC, datetime, time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

import naively
from naively.base.errors import NaivelyError
from naively.schema import KindError, Rows, canonical
from tests.export.node import assert_agrees
from tests.schema.reading import decoded, rows_of, schema_of, whole

SWAP_MARKS = str.maketrans(".,", ",.")


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "same",
    [
        [1, 1.0, "1", " 1.0 ", "+1", np.int8(1), np.float32(1)],
        [0, -0.0, "-0", "0.00"],
        [True, "TRUE", "true", np.True_],
        ["café", "cafe\u0301"],
        [None, float("nan"), pd.NA, pd.NaT, " "],
        [2**70, str(2**70)],
    ],
)
def test_equivalent_values_have_one_canonical_text(same):
    assert len(set(map(canonical, same))) == 1


def test_codes_are_not_merged():
    values = ["01", "1", "1.1", "1.10", "1e3", "1000", str(2**53), str(2**53 + 1), True, "a", "A"]
    assert len(set(map(canonical, values))) == len(values)


@given(st.text() | st.integers() | st.floats() | st.booleans())
def test_canonical_is_idempotent(value):
    assert canonical(canonical(value)) == canonical(value)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "1.234,5", "2.000"], [1.5, 1234.5, 2000]),
        (["1.5", "1,234.5", "2,000"], [1.5, 1234.5, 2000]),
        (["1 234,5", "1'000", "−3"], [1234.5, 1000, -3]),
        (["12,34,567", "2"], [1234567, 2]),
        (["€5", "(€2.50)", "-€1", "1e3"], [5, -2.5, -1, 1000]),
        (["50%", "0.25"], [0.5, 0.25]),
        (["1.234", "2"], [1.234, 2]),
        (["１２．５", "2"], [12.5, 2]),
    ],
)
@pytest.mark.parametrize("copies", [1, 20])
def test_numbers_as_people_write_them(cells, numbers, copies):
    assert rows_of({"c": cells * copies}).numbers("c").tolist() == numbers * copies


@pytest.mark.parametrize("cells", [["1,234", "950"], ["1.234", "950"]])
def test_an_ambiguous_separator_names_options_that_work(cells):
    with pytest.raises(NaivelyError, match=r"row 1: .*'c': 'number:point'.*'c': 'number:comma'"):
        schema_of({"c": cells})
    read = [rows_of({"c": cells}, columns=f"number:{mark}") for mark in ("point", "comma")]
    assert sorted(rows.numbers("c")[0] for rows in read) == [1.234, 1234]


def test_other_columns_settle_an_ambiguous_separator():
    assert rows_of({"c": ["1.234"], "d": ["0,5"]}).numbers("c")[0] == 1234
    assert rows_of({"c": ["1,234"], "d": ["0.5"]}).numbers("c")[0] == 1234


def test_a_model_reads_a_table_with_the_other_decimal_separator():
    rows = Rows(schema_of({"c": ["0.5", "2.25"]}), whole({"c": ["0,5", "1,441"]}))
    assert rows.numbers("c").tolist() == [0.5, 1.441]


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=30), st.booleans())
def test_grouped_numbers_read_back(cents, comma):
    written = [f"{amount / 100:,.2f}" for amount in cents]
    written = [text.translate(SWAP_MARKS) for text in written] if comma else written
    assert rows_of({"c": written}, columns="number").numbers("c").tolist() == [
        amount / 100 for amount in cents
    ]


def outcome(schema, cells):
    try:
        return repr(Rows(schema, whole({"c": cells})).numbers("c")[0] + 0.0)
    except KindError:
        return "refused"


@given(
    st.text("0123456789.,-+eE nainfx", max_size=6)
    | st.floats().map(repr)
    | st.sampled_from(["NA", "1e999", "-nan", "0x10", "1_0", ".5", "5.", "+.5e+1", "-9.00"])
)
def test_a_number_reads_the_same_alone_and_in_a_long_column(text):
    schema = schema_of({"c": ["2.5"]}, missing=["-9"])
    assert outcome(schema, [text]) == outcome(schema, [text] * 20)


@given(
    st.datetimes(datetime(1000, 1, 1), datetime(9999, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H+02"]),
)
def test_a_date_reads_the_same_alone_and_in_a_long_column(moment, form):
    schema, text = schema_of({"c": ["2024-01-31"]}), moment.strftime(form)
    assert outcome(schema, [text]) == outcome(schema, [text] * 20) != "refused"


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-03-05T12:00:00+02:00", (2024, 3, 5, 10)),
        ("2024-03-05 12:00-0330", (2024, 3, 5, 15, 30)),
        ("2024/3/5", (2024, 3, 5)),
        ("2024年3月5日", (2024, 3, 5)),
        ("25.03.2024", (2024, 3, 25)),
        ("3/25/24 12:05 AM", (2024, 3, 25, 0, 5)),
        ("05-Mar-99", (1999, 3, 5)),
        ("Tue, 05 Mar 2024 13:00:00 GMT", (2024, 3, 5, 13)),
        (pd.Timestamp("2024-03-05 12:00", tz="Europe/Paris"), (2024, 3, 5, 11)),
        (np.datetime64("2024-03-05"), (2024, 3, 5)),
    ],
)
def test_dates_as_people_write_them(cell, moment):
    assert rows_of({"c": [cell]}).numbers("c")[0] == seconds(*moment)


def test_an_ambiguous_date_names_options_that_work():
    data = {"c": ["01/02/2024", "03/04/2024"]}
    with pytest.raises(NaivelyError, match=r"row 1: .*'c': 'date:dmy'.*'c': 'date:mdy'"):
        schema_of(data)
    assert rows_of(data, columns="date:dmy").numbers("c")[0] == seconds(2024, 2, 1)
    assert rows_of(data, columns="date:mdy").numbers("c")[0] == seconds(2024, 1, 2)


def test_eight_digits_are_a_date_only_when_asked():
    assert rows_of({"c": [20240305]}).numbers("c")[0] == 20240305
    assert rows_of({"c": [20240305]}, columns="date").numbers("c")[0] == seconds(2024, 3, 5)


def test_dates_in_the_other_order_are_refused():
    rows = Rows(schema_of({"c": ["31/01/2024"]}), whole({"c": ["02/01/2024", "02/13/2024"]}))
    with pytest.raises(KindError, match=r"row 2: .*month first"):
        rows.numbers("c")


def test_dates_in_both_orders_are_refused():
    with pytest.raises(KindError, match="Write all dates one way"):
        rows_of({"c": ["31/01/2024", "01/31/2024"]}).numbers("c")


@pytest.mark.parametrize("cells", [[2.5, np.inf], ["2.5", "inf"], np.array([[2.5], [np.inf]])])
def test_infinity_is_refused(cells):
    data = cells if isinstance(cells, np.ndarray) else {"x0": cells}
    with pytest.raises(KindError, match=r"row 2: .*'inf'"):
        rows_of(data, columns="number").numbers("x0")


def test_the_missing_option_applies_to_every_kind():
    data = pd.DataFrame({"n": [2.0, -9.0], "c": ["u", "-9.0"], "t": ["a b", " -9"]})
    rows = rows_of(data, missing=["-9"], columns={"t": "text"})
    assert_array_equal(rows.numbers("n"), [2, np.nan])
    assert decoded(rows.categories("c")) == ["u", None]
    assert rows.has_text("t").tolist() == [True, False]


def test_a_third_value_is_unseen_if_binary_was_inferred_and_refused_if_it_was_asked():
    later = whole({"c": ["1", "2", "FALSE"]})
    assert_array_equal(Rows(schema_of({"c": [0, 1]}), later).numbers("c"), [1, np.nan, 0])
    with pytest.raises(KindError, match="row 2"):
        Rows(schema_of({"c": ["yes", "no"]}, columns="binary"), later).numbers("c")


@pytest.mark.parametrize(
    ("codes", "given"),
    [(["02134", "501"], 2134), (["1.10", "2.50"], 2.5), (["7", "12"], "007")],
)
def test_zeros_that_the_training_values_do_not_settle_are_warned_of(codes, given):
    model = naively.train({"code": codes * 9, "y": ["a", "b"] * 9}, "y", columns="category")
    with pytest.warns(naively.NaivelyWarning, match=f"has '{given}', but the model learned"):
        model.predict({"code": [given]})


RETYPED = [
    (["Yes", "No", "No internet"], [True, False]),
    (["Y", "N", "?"], [np.True_, np.False_]),
    (["t", "f"], [1, 0.0]),
    (["1", "0"], ["TRUE", False]),
    (["02134", "00000", "90210", "SW1A"], [2134.0, 0]),
    ([2134, 501], ["02134", "00501"]),
    (["08:30", "17:00"], [time(8, 30), "17:00:00"]),
    ([time(8, 30), time(17)], ["8:30", "17:00"]),
]


def model_of_values(values, **options):
    labels = [f"is {value}" for value in values] * 30
    return naively.NaiveBayes(columns="category", **options).fit({"c": values * 30}, labels)


@pytest.mark.parametrize(("values", "given"), RETYPED)
@pytest.mark.parametrize("plain", [True, False])
def test_a_value_matches_however_it_is_typed(values, given, plain):
    model = model_of_values(values, plain=plain)
    expected = model.predict_proba({"c": values[:2]})
    assert expected.max(axis=1).min() > 0.8
    assert_array_equal(model.predict_proba({"c": given}), expected)
    labels = [f"is {value}" for value in values[:2]]
    model.forget({"c": given}, labels).partial_fit({"c": values[:2]}, labels, again=True)
    assert_array_equal(model.predict_proba({"c": given}), expected)


@pytest.mark.parametrize("values", [RETYPED[at][0] for at in (0, 4, 5, 6, 7)])
def test_javascript_matches_the_same_values(values):
    cells = [True, False, 1, "0", 2134, "002134", "00", "8:30", "08:30:00", "08:30:01", "x", None]
    assert_agrees(model_of_values(values, plain=True), [{"c": cell} for cell in cells])


@pytest.mark.parametrize(
    "values",
    [["m", "f"], [*"NSY"], ["Yes", "yes", "No"], ["01", "1"], ["007", "07"], ["8:30", "08:30"]],
)
def test_values_that_could_be_two_stay_as_written(values):
    schema = schema_of({"c": values}, columns="category")
    later = [*values, "true", "0", "7", "8:30:00"]
    assert decoded(Rows(schema, whole({"c": later})).categories("c")) == later


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(["0123", "4567"], ["123", "45"]), (["Yes", "No"], ["1", "x"]), ([123, 45], ["0123", "4567"])],
)
def test_a_merge_keeps_apart_the_values_that_its_models_did(ours, theirs, plain):
    models = [model_of_values(values, plain=plain) for values in (ours, theirs)]
    values = [str(value) for value in ours + theirs]
    for order in models, models[::-1]:
        assert naively.merge(order).predict({"c": values}).tolist() == [f"is {v}" for v in values]


def test_a_merge_keeps_a_layout_that_fits_every_value():
    merged = naively.merge([model_of_values(v) for v in (["02134", "00501"], ["90210", "10001"])])
    assert merged.predict({"c": [2134, 90210]}).tolist() == ["is 02134", "is 90210"]


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(("ours", "theirs"), [(["0123", "4567"], "123"), ([123, 45], "0123")])
@pytest.mark.parametrize("how", ["learn", "like"])
def test_a_code_that_is_learned_as_text_stays_as_written(ours, theirs, plain, how):
    model, rows = model_of_values(ours, plain=plain), {"c": [theirs] * 10}
    labels = [f"is {ours[1]}"] * 10
    if how == "like":
        model = naively.merge([model, naively.NaiveBayes(like=model).fit(rows, labels)])
    else:
        with pytest.warns(naively.NaivelyWarning, match="takes them for two values"):
            model.partial_fit(rows, labels)
    assert model.predict({"c": [str(ours[0]), theirs]}).tolist() == [f"is {v}" for v in ours]


@pytest.mark.filterwarnings("ignore:.*two values")
def test_a_plain_model_of_codes_is_the_same_row_by_row():
    rows, labels = [{"c": code} for code in ("0123", "123", "12", "00123")], list("abab")
    model = naively.NaiveBayes(plain=True)
    for row, label in zip(rows, labels, strict=True):
        model.partial_fit([row], [label])
    expected = naively.NaiveBayes(plain=True).fit(rows, labels).predict_proba(rows)
    assert_array_equal(model.predict_proba(rows), expected)


def test_integers_that_are_learned_join_their_codes():
    model = model_of_values(["02134", "90210"], plain=True)
    model.partial_fit({"c": [2134] * 5 + [90210]}, ["is 02134"] * 5 + ["is 90210"])
    assert model.predict_one({"c": 2134}).probability == pytest.approx(36 / 37, abs=0.01)
    assert model.predict_one({"c": 2134}) == model.predict_one({"c": "02134"})


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("how", ["train", "learn"])
@pytest.mark.filterwarnings("ignore:The model was tuned without")
def test_a_code_with_other_zeros_stays_apart_however_late_it_comes(tmp_path, plain, how):
    path, padding = tmp_path / "codes.csv", "x" * 100
    rows = f"0123,{padding},a\n4567,{padding},b\n" * 70_000 + f"123,{padding},c\n" * 20
    path.write_text(f"c,note,y\n{rows}")
    first = [{"c": "0123", "note": "", "y": "a"}, {"c": "4567", "note": "", "y": "b"}] * 30
    first = path if how == "train" else first
    model = naively.train(first, "y", plain=plain, columns={"c": "category", "note": "ignore"})
    if how == "learn":
        model.partial_fit(path, again=True)
    assert model.predict({"c": ["0123", "123"]}).tolist() == ["a", "c"]

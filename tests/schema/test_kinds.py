import datetime
import pickle

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import naively
from naively.base.errors import NaivelyError, NaivelyWarning
from naively.io.batch import Batch, concatenate
from naively.io.memory import from_memory
from naively.schema import KindError, Rows, Schema, infer_schema
from tests.schema.reading import decoded, kinds, labelled, rows_of, schema_of, whole

AGES = [str(20 + n % 40) for n in range(100)]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["red red", "blue"], "text"),
        (["Chinese Beijing Chinese", "Chinese Macao", "Tokyo Japan Chinese"], "text"),
        (["今天天气很好", "送餐太慢了", "好吃"], "text"),
        ([f"order {n} came late again" for n in range(150)] * 3, "text"),
        (["北京", "上海", "广州"], "category"),
        (["New York", "Paris", "Rome"], "category"),
        (["Bank transfer (automatic)", "Mailed check"] * 20, "category"),
        (["DE", "NA", "FR"], "category"),
        (["02134", "90210", "10001"] * 9, "category"),
        (["1", "2", "3", "more"] * 9, "category"),
        (["yes", "no"], "category"),
        (["1.2.10", "1.3.11"], "category"),
        ([datetime.time(9), datetime.time(17)], "category"),
        (pd.Categorical([1, 2, 3]), "category"),
        (["TRUE", "false", " True", "", "NA"], "binary"),
        ([True, None, False], "binary"),
        (["0", "1.0", "1"], "binary"),
        (pd.Categorical([0, 1]), "binary"),
        ([5, 5, 5], "number"),
        (["1", "?", "NA", "n/a", "#DIV/0!", " 2.5 "], "number"),
        (["$1,200.50", "$3"], "number"),
        (["$1,200", "$3,500"], "number"),
        (["36 months", "60 months"] * 20, "category"),
        ([f"{age}k" for age in AGES], "category"),
        ([f"INV {age}" for age in AGES], "category"),
        ([f"0{age}A" for age in AGES], "category"),
        ([f"{age} {'kg' if n % 3 else 'lb'}" for n, age in enumerate(AGES)], "category"),
        ([1, "2", 3.5, None], "number"),
        ([0] * 3000 + [2] + [1] * 3000, "number"),
        ([None] * 3000 + [2] + [None] * 3000, "number"),
        (list(range(1950, 2020)), "number"),
        (["2024-01-31", "2024-02-01 10:30"], "date"),
        (["31/01/2024", "01/02/2024"], "date"),
        (["5 Jan 2024", "March 3rd, 2024"], "date"),
        ([datetime.date(2024, 1, 31), None], "date"),
        (pd.to_datetime(["2024-01-31", None], utc=True), "date"),
        (["", " ", None], "ignore"),
        (["NA", "NA"], "ignore"),
        ([[1, 2], [3]], "ignore"),
        ([f"u-{n}" for n in range(50)], "ignore"),
        (list(range(1000, 1050)), "ignore"),
        ([10**18 + 7919 * n for n in range(50)], "ignore"),
        ([str(10**18 + 7919 * n) for n in range(50)], "ignore"),
    ],
)
def test_kind_follows_the_cells(cells, kind):
    assert kinds({"c": cells, "other": ["u"] * len(cells)})["c"] == kind


def test_row_numbers_are_kept_when_plain_or_alone_unless_named_an_id():
    run = list(range(50))
    assert kinds({"n": run, "user_id": run}, plain=True) == {"n": "number", "user_id": "ignore"}
    assert kinds({"n": run}) == {"n": "number"}
    assert "identifier" in schema_of({"n": run, "m": run}).columns[0].reason


def test_an_all_zero_column_is_numeric_beside_numbers_and_binary_otherwise():
    assert kinds({"z": [0, 0], "c": [2, 3]})["z"] == "number"
    assert kinds({"z": [0, 0], "c": [0, 1]})["z"] == "binary"


def test_one_row_does_not_make_a_number_binary():
    assert kinds([{"children": 1, "owner": True}]) == {"children": "number", "owner": "binary"}


def test_one_row_infers_text_from_the_name_and_may_lack_a_key_whose_kind_is_set():
    found = kinds([{"message": "hi", "city": "Oslo"}], columns={"age": "number", "y": "category"})
    assert found == {"message": "text", "city": "category", "age": "number"}


def test_a_stray_word_is_reported_with_options_that_work():
    data = {"age": [*AGES[:50], "ask", *AGES[50:]]}
    with pytest.warns(NaivelyWarning, match=r"row 51: column 'age' .* 'ask'. Pass missing='ask'"):
        rows_of(data).check_kinds()
    assert np.isnan(rows_of(data).numbers("age")).sum() == 1
    rows_of(data, missing=["ask"]).check_kinds()
    assert kinds(data, columns={"AGE": "category"}) == {"age": "category"}


def test_a_long_stray_word_is_shortened_in_the_message():
    with pytest.warns(NaivelyWarning, match=r"missing='x+\.\.\.'") as caught:
        rows_of({"age": [*AGES[:50], "x" * 10_000, *AGES[50:]]}).check_kinds()
    assert len(str(caught[0].message)) < 350


def test_words_that_do_not_recur_are_not_levels_of_an_ordinal_scale():
    (column,) = schema_of({"size": ["1.5", "2.5", "3.5"] * 30 + ["ask", "tbd"]}).columns
    assert (column.kind, column.words, column.strays) == ("number", (), ("ask", "tbd"))


DAYS = [f"2024-03-{day:02}" for day in range(1, 29)]


@pytest.mark.parametrize(
    ("cells", "words", "kind"),
    [
        (AGES, ["<1", ">20"] * 15, "number"),
        (AGES, ["10+", "5-10", "none given", "refused", "≥ 99"] * 6, "number"),
        (AGES, ["<LOD"] * 300, "number"),
        ([f"{age} mg/L" for age in AGES], ["<5 mg/L", "trace"] * 2, "number"),
        (DAYS, ["never", "ongoing"] * 3, "date"),
    ],
)
@pytest.mark.parametrize("asked", [False, True])
def test_words_that_recur_among_numbers_or_dates_are_values(cells, words, kind, asked):
    rows = rows_of({"c": [*cells, *words, "n/a"]}, columns=kind if asked else None)
    rows.check_kinds()
    assert rows.schema.columns[0].words == tuple(sorted(set(words)))
    assert decoded(rows.categories("c")) == [f"({kind})"] * len(cells) + words + [None]
    assert np.isnan(rows.numbers("c")).tolist() == [False] * len(cells) + [True] * (len(words) + 1)


@pytest.mark.parametrize(
    ("cells", "mistakes"),
    [
        (AGES, ["inf"]),
        ([f"{age} kg" for age in AGES], ["150 lb"]),
        (DAYS, ["2024-02-30"]),
        (AGES * 4, [f"V{code}" for code in range(20)]),
    ],
)
def test_a_mistake_is_no_word_and_neither_are_many_codes(cells, mistakes):
    with pytest.raises(NaivelyError, match=f"this cell is '{mistakes[0]}'"):
        rows_of({"c": [*cells, *mistakes]}).numbers("c")


def test_a_stray_word_does_not_hide_an_identifier():
    assert kinds({"id": [*map(str, range(100)), "Total"]}) == {"id": "ignore"}


@pytest.mark.parametrize(
    "form",
    ["{} kg", "{}kg", "{}.0 °C", "{},0 km/h", "{} m²", "{}元", "USD {}", "R$ {},00", "{} Rs."],
)
def test_numbers_with_one_unit_are_numbers(form):
    rows = rows_of({"c": [*map(form.format, AGES), "n/a", "7"]})
    np.testing.assert_array_equal(rows.numbers("c"), [*map(float, AGES), np.nan, 7])


def test_a_unit_is_found_in_a_few_cells_when_asked_for_numbers():
    rows = rows_of({"c": ["1 day", "2 days"]}, columns="number")
    assert rows.numbers("c").tolist() == [1, 2]


def test_another_unit_is_never_read_as_the_trained_one():
    kilos, pounds = ({"c": [f"{age} {unit}" for age in AGES]} for unit in ("kg", "lb"))
    with pytest.raises(KindError, match=r"row 1: .* numbers in 'kg', but this cell is '20 lb'"):
        Rows(schema_of(kilos), whole(pounds)).numbers("c")
    assert "in 'kg' in the first" in schema_of(kilos).difference(schema_of(pounds))


def test_a_unit_does_not_hide_an_ambiguous_separator():
    with pytest.raises(NaivelyError, match=r"the separator in '1\.200 kg'"):
        schema_of({"c": ["1.200 kg", *(f"9{age} kg" for age in AGES)]})


def test_a_row_of_units_is_reported_with_all_its_values():
    with pytest.warns(NaivelyWarning, match=r"row 1: .*'(kg|cm)'.* units or totals") as caught:
        rows_of({"mass": ["kg", *AGES], "height": ["cm", *AGES]}).check_kinds()
    assert len(caught) == 2


def test_one_padded_cell_does_not_silently_turn_numbers_into_codes():
    with pytest.raises(NaivelyError, match=r"row 101: .*'007' looks like a code"):
        schema_of({"age": [*AGES, "007"]})


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [
        (["0", "1"], "2", "number"),
        (["true", "false"], "maybe", "category"),
        (["", ""], "7.5", "number"),
        (["90210", "10001"], "02134", "category"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_cell_after_the_sample_widens_the_kind(early, late, kind, order):
    sample = labelled({"c": early * 2000})
    rows = Rows(infer_schema(sample, label=None), labelled({"c": [*early, late]}))
    with pytest.raises(KindError, match="row 3") as caught:
        rows.check_kinds()
    error = pickle.loads(pickle.dumps(caught.value))
    assert infer_schema(concatenate([sample, error.batch][::order]), label=None).names(kind)


def test_a_dict_key_that_first_appears_late_is_not_lost():
    rows = Rows(schema_of([{"a": "u"}]), labelled([{"a": "u"}, {"b": 3}]))
    with pytest.raises(KindError, match="row 2: column 'b'"):
        rows.check_kinds()


def test_matrices():
    dense = np.array([[0, 2.5, np.nan], [1, 3, np.nan]])
    assert kinds(dense) == {"x0": "binary", "x1": "number", "x2": "ignore"}
    assert kinds(dense, columns="counts") == {"matrix": "counts"}
    assert kinds(scipy.sparse.eye(3, 10**6)) == {"matrix": "counts"}
    assert kinds(-scipy.sparse.eye(2)) == {"x0": "number", "x1": "number"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "tean"}, "no column 'tean' for the label. Did you mean 'team'"),
        ({"label": "team", "columns": {"prise": "number"}}, "Did you mean 'price'"),
        ({"label": "team", "columns": {"price": "money"}}, "'money' is not a kind"),
        ({"label": "team", "columns": {"team": "text"}}, "is the label"),
        ({"label": "team", "weight": "TEAM"}, "both the label and the weight"),
        ({"label": "team", "weight": "price"}, "no column to learn from"),
    ],
)
def test_names_that_cannot_apply_are_refused(options, message):
    with pytest.raises(NaivelyError, match=message):
        infer_schema(whole({"team": ["a"], "price": [3]}), **options)


def test_difference_says_why_schemas_cannot_be_merged():
    schema = schema_of({"a": [2, 3], "b": ["u", "v"]})
    assert schema.difference(schema_of({"b": ["w"], "gone": [""], "a": ["1,5"]})) is None
    assert "'a' is number in the first and category" in schema.difference(
        schema_of({"a": ["u"], "b": ["u"]})
    )
    assert schema.difference(schema_of({"a": [2]})) == "only the first uses column 'b'"


def test_a_schema_survives_json():
    schema = schema_of({"a": ["1,5"], "b": ["13/01/2024"]}, missing=["x"])
    assert msgspec.json.decode(msgspec.json.encode(schema), type=Schema) == schema


def test_public_tables_get_the_same_kinds_from_strings_or_typed_columns(public_data):
    for path in sorted((public_data / "tables").glob("*.csv.gz")):
        written = pd.read_csv(path, dtype=str, keep_default_na=False, nrows=3000)
        typed = pd.read_csv(path, keep_default_na=False, na_values=[""], nrows=3000)
        one, other = (infer_schema(whole(table), label="class") for table in (written, typed))
        assert one.difference(other) is None
        assert set(one.names("ignore")) <= {"TBG", "customerID", "PassengerId"}
        assert set(one.names("text")) <= {"Name"}
        assert set(one.names("number")) <= set(typed.select_dtypes("number")) | {"TotalCharges"}


def test_public_corpora_are_text(public_data):
    for path in sorted((public_data / "text").glob("*.csv.gz")):
        texts = pd.read_csv(path, nrows=200).text
        assert kinds({"c": texts, "other": ["u"] * 200})["c"] == "text", path.name


@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (pa.array(["u", "v", None], pa.string_view()), "category"),
        (pa.array([b"u", b"\xff", None]), "category"),
        (pa.array(np.array([0.5, 2, 3], np.float16)), "number"),
        (pa.array([1, 2, None]).cast(pa.decimal128(22, 2)), "number"),
        (pa.array([1, 2, None], pa.duration("ms")), "number"),
        (pa.array([1, 2, None], pa.date32()), "date"),
        (pa.RunEndEncodedArray.from_arrays([2, 3], ["u", "v"]), "category"),
        (pa.array([None] * 3, pa.list_(pa.int8())), "ignore"),
    ],
)
def test_arrow_types(array, kind):
    batch = Batch({"c": array, "y": ["a"] * 3}, 3)
    rows = Rows(infer_schema(batch, label="y"), batch.take([0, 1]))
    assert rows.schema.names(kind) == ("c",)
    assert (rows.categories("c").codes >= 0).all() == (kind != "ignore")
    if kind in ("number", "date"):
        assert np.isfinite(rows.numbers("c")).all()


def test_no_rows_are_refused():
    with pytest.raises(NaivelyError, match="0 sample"):
        infer_schema(next(from_memory(np.empty((0, 3))).batches()), label=None)


SALES = [{"shop": "ns"[n % 2], "price": n % 7, "sold": "ab"[n % 3 == 0]} for n in range(60)]


@pytest.mark.parametrize("verb", ["decide", "suggest"])
def test_a_models_answers_are_not_learned_from(verb):
    model = naively.train(SALES, "sold")
    if verb == "decide":
        table = model.decide(SALES, keep=[*SALES[0]], proba=True, top=2, explain=1).table
    else:
        table = model.suggest([row | {"sold": None} for row in SALES], 12).table
        table = table.drop_columns("sold").append_column("sold", [["a", "b"] * 6])
    with pytest.warns(NaivelyWarning, match="is left out|are doubtful"):
        again = naively.train(table, "sold")
    assert again._model.schema.used == ("shop", "price")
    assert kinds(table, columns={"probability": "number"})["probability"] == "number"


def test_columns_that_are_only_named_like_answers_are_used():
    names = ["position", "probability", "p_value", "prediction", "note"]
    assert set(kinds(dict.fromkeys(names, (2.5, 3.5))).values()) == {"number"}


def test_a_prediction_of_something_else_is_used_with_its_probability_and_note():
    forecast = {"prediction": "rain", "probability": 0.3, "note": "dry"}, {"prediction": "sun"}
    rows = [row | forecast[n % 2] for n, row in enumerate(SALES)]
    assert {*forecast[0]} <= {*naively.train(rows, "sold", plain=True)._model.schema.used}


def test_a_persons_notes_beside_a_models_answers_are_used():
    answer = {"prediction": "a", "probability": 0.9}
    rows = [row | answer | {"note": f"she asked for item{n} again"} for n, row in enumerate(SALES)]
    with pytest.warns(NaivelyWarning, match="is left out"):
        assert naively.train(rows, "sold")._model.schema.used == ("shop", "price", "note")


def test_a_ticked_checkbox_is_true():
    model = naively.train({"gift": [True, False] * 9, "y": ["a", "b"] * 9}, "y")
    assert model.predict_one({"gift": "on"}) == model.predict_one({"gift": True})

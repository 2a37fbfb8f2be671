"""Kinds that the first rows cannot settle: names as text, and columns that start empty."""

import pickle

import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from tests.training.corpora import names

NAMES, LANGUAGES = names(300)
AGES = np.random.default_rng(7).integers(18, 80, 300).tolist()


def table(values, name="value"):
    return [{name: value, "age": age} for value, age in zip(values, AGES, strict=True)]


def kind_of(model):
    return model.show().columns[0].kind


@pytest.mark.parametrize("distinct", [300, 240], ids=["all distinct", "some repeat"])
def test_names_beside_other_columns_are_read_by_their_characters(distinct):
    values, labels = ((each[:distinct] * 2)[:300] for each in (NAMES, LANGUAGES))
    model, (new, truth) = NaiveBayes().fit(table(values), labels), names(300, seed=1)
    assert kind_of(model) == "text"
    assert model.score(table(new), truth) > 0.95


def test_codes_are_read_in_each_fold_too():
    digits = np.random.default_rng(8).integers(10**6, size=300)
    rows = table(f"{of.upper()}{number}X" for of, number in zip(LANGUAGES, digits, strict=True))
    rows = [row | {"language": of} for row, of in zip(rows, LANGUAGES, strict=True)]
    assert naively.evaluate(rows, "language", folds=2).accuracy > 0.95


@pytest.mark.parametrize(
    ("values", "labels", "options"),
    [
        (NAMES, sorted(LANGUAGES), {}),
        (NAMES, LANGUAGES, {"char_ngrams": 0}),
        ([f"T-{1000 + row}" for row in range(300)], sorted(LANGUAGES), {}),
        ([f"5f{4099 * row:06x}k" for row in range(300)], sorted(LANGUAGES), {}),
    ],
    ids=["no relation", "not wanted", "serial numbers", "timestamps"],
)
def test_other_identifiers_stay_out_and_sql_still_works(values, labels, options):
    with pytest.warns(NaivelyWarning, match="identifier"):
        model = NaiveBayes(**options).fit(table(values), labels)
    assert kind_of(model) == "ignore"
    assert model.to_sql("sqlite", "people").startswith("SELECT")


ROWS = [
    {"fare": 7.5, "cabin": None, "age": None, "note": None},
    {"fare": 9.0, "cabin": None, "age": None, "note": None},
    {"fare": 71.0, "cabin": "C85", "age": None, "note": None},
    {"fare": 8.0, "cabin": "E4", "age": 35.5, "note": None},
    {"fare": 53.0, "cabin": "C85", "age": 2.5, "note": "asked twice for a window seat on deck"},
    {"fare": 9.5, "cabin": None, "age": 54.0, "note": "asked for a refund of the whole fare"},
]
LABELS = ["no", "yes", "yes", "no", "yes", "no"]
KINDS = {"fare": "number", "cabin": "category", "age": "number", "note": "text"}
FORMS = {
    "frame": lambda row: pd.DataFrame([row]),
    "dict": lambda row: [row],
    "dict without gaps": lambda row: [{k: v for k, v in row.items() if v is not None}],
}


def row_by_row(form=FORMS["dict"], **options):
    model = NaiveBayes(**options)
    for row, label in zip(ROWS, LABELS, strict=True):
        model.partial_fit(form(row), [label])
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("form", FORMS)
def test_row_by_row_equals_one_pass(form):
    whole = NaiveBayes(plain=True, columns=KINDS).fit(ROWS, LABELS)
    assert row_by_row(FORMS[form], plain=True)._model.tally == whole._model.tally


def test_rows_from_before_the_column_can_be_forgotten():
    model = row_by_row().forget(ROWS[:2], LABELS[:2])
    never = NaiveBayes(like=model).fit(ROWS[2:], LABELS[2:])
    assert model._model.tally == never._model.tally
    assert model.predict_one({"cabin": "E4"}).label == "no"


def test_a_tuned_model_weighs_a_late_column_at_the_next_tuning():
    y = np.arange(80) % 2
    X = np.column_stack([np.arange(80.0) % 7, np.where(np.arange(80) < 20, np.nan, y + 5)])
    model = NaiveBayes().fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert "empty when the model was tuned" in str(model.show())
    assert model.tune(X, y).score(X[20:], y[20:]) == 1


def test_a_refused_update_adds_no_column():
    model = NaiveBayes(plain=True).partial_fit(ROWS[:2], LABELS[:2])
    with pytest.raises(NaivelyError, match="fare"):
        model.partial_fit([ROWS[2] | {"fare": "ask"}], ["yes"])
    assert model._model.schema.used == ("fare",)


def test_a_model_of_a_whole_table_refuses_an_unknown_key():
    with pytest.raises(NaivelyError, match="cabbin"):
        NaiveBayes(plain=True).fit(ROWS, LABELS).partial_fit([{"cabbin": "E4"}], ["no"])


def test_no_rows_change_nothing_in_a_model_that_awaits_a_column():
    model = NaiveBayes().partial_fit([{"x": "a", "late": None}, {"x": "b"}], ["p", "q"])
    before = model.show().id
    assert model.partial_fit([], []).show().id == before

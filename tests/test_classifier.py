"""The estimator's own methods, and arguments that a Python caller may get wrong."""

import numpy as np
import pyarrow as pa
import pytest

import naively
from naively import NaiveBayes, NaivelyError

ROWS = [{"colour": "red", "kind": "a"}, {"colour": "blue", "kind": "b"}] * 3


@pytest.mark.parametrize(
    ("call", "role"),
    [
        (naively.train, "label"),
        (naively.train, "weight"),
        (naively.audit, "weight"),
        (naively.evaluate, "group"),
        (naively.evaluate, "time"),
    ],
)
def test_values_in_place_of_a_column_name_are_refused(call, role):
    with pytest.raises(NaivelyError, match=f"{role} is of type ndarray, but must be the name"):
        call(ROWS, **{"label": "kind", role: np.ones(6)})


@pytest.mark.parametrize("X", [ROWS, "rows.csv"])
def test_fit_given_a_column_name_points_to_train(X):
    with pytest.raises(NaivelyError, match=r"naively\.train"):
        NaiveBayes().fit(X, "kind")


@pytest.mark.parametrize("options", [{"smoothing": 10**400}, {"stop_words": iter(["the"])}])
def test_an_unusable_option_is_refused(options):
    with pytest.raises(NaivelyError, match=next(iter(options))):
        NaiveBayes(**options).fit(["red", "blue"], ["a", "b"])


@pytest.mark.parametrize(("keep", "first"), [(None, "prediction"), (7, "7"), ([7], "7")])
def test_keep_takes_no_name_or_a_number(keep, first):
    model = naively.train(ROWS, "kind", plain=True)
    assert model.decide([{"colour": "red", 7: "x"}], keep=keep).table.column_names[0] == first


def three_batches():
    batch = pa.RecordBatch.from_pylist(ROWS)
    return pa.RecordBatchReader.from_batches(batch.schema, [batch] * 3)


def test_the_batches_of_decisions_make_up_the_whole_table(monkeypatch):
    monkeypatch.setattr("naively.model.model._CELLS_AT_ONCE", 12)
    model, options = naively.train(ROWS, "kind", plain=True), {"keep": "colour", "top": 2}
    tables = [each.table for each in model.decide_batches(three_batches(), **options)]
    assert len(tables) == 3
    assert pa.concat_tables(tables) == model.decide(three_batches(), **options).table


def test_a_model_that_learns_between_batches_does_not_answer_with_mixed_counts():
    model = naively.train(ROWS, "kind", plain=True)
    batches = model.decide_batches(three_batches())
    next(batches)
    model.partial_fit(ROWS)
    with pytest.raises(NaivelyError, match="changed between two batches"):
        next(batches)


def test_a_compact_file_predicts_as_its_model_and_cannot_learn(tmp_path):
    model = naively.train(ROWS, "kind", plain=True)
    model.save_compact(tmp_path / "small", ROWS)
    small = naively.load(tmp_path / "small")
    np.testing.assert_array_equal(small.predict_proba(ROWS), model.predict_proba(ROWS))
    with pytest.raises(NaivelyError, match="compact"):
        small.partial_fit(ROWS)

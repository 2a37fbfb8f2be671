import datetime
import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import naively
from naively import NaiveBayes, NaivelyError
from naively.answer.decisions import Decider
from naively.io.memory import from_memory
from tests.tickets import KINDS, TEAMS, tickets

NEW = tickets(60, seed=1)


@pytest.fixture(scope="module", params=[True, False], ids=["plain", "tuned"])
def desk(request):
    return naively.train(tickets(300), "team", columns=KINDS, plain=request.param)


def colours(labels=("a", "b"), **options):
    """P(a | red) = 9/13 and P(a | blue) = 3/11."""
    return NaiveBayes(plain=True, **options).fit(["red red", "blue"], list(labels))


def test_without_options_it_is_predict(desk):
    decisions = desk.decide(NEW, proba=True)
    names = ["prediction", "probability", *(f"p_{team}" for team in TEAMS), "note"]
    assert decisions.table.column_names == names
    assert decisions.predictions == desk.predict(NEW).tolist()
    assert decisions.probabilities == desk.predict_proba(NEW).max(axis=1).tolist()
    assert decisions.table["p_shipping"].to_pylist() == desk.predict_proba(NEW)[:, 1].tolist()
    assert decisions.coverage == 1


def test_unsure_rows_have_a_note_instead_of_a_prediction():
    decisions = colours().decide(["red", "blue"], min_probability=0.7)
    assert decisions.predictions == [None, "b"]
    assert decisions.probabilities == pytest.approx([9 / 13, 8 / 11])
    assert decisions.notes == ["unsure; best guess: a", ""]
    assert "Answered 1 of 2 rows (50.0%)" in str(decisions)
    assert json.loads(json.dumps(decisions.to_dict()))["rows"][0]["prediction"] is None


def test_a_probability_equal_to_the_threshold_reaches_it():
    assert colours().decide(["red"], min_probability=9 / 13).predictions == ["a"]


def test_a_row_without_evidence_is_withheld():
    model = colours(prior={"a": 999, "b": 1})
    assert model.decide(["green"]).predictions == ["a"]
    decisions = model.decide(["green", ""], min_probability=0)
    assert decisions.predictions == [None, None]
    assert decisions.notes == ["no known evidence"] * 2


def test_a_row_that_rules_out_every_class_is_withheld():
    decisions = colours(smoothing=0).decide(["red blue"], min_probability=0.5)
    assert (decisions.predictions, decisions.notes) == ([None], ["every class has likelihood 0"])


def test_a_new_prior_reweighs_the_probabilities_and_leaves_the_model(desk):
    before = desk.predict_proba(NEW)
    seen = [sum(row["team"] == team for row in tickets(300)) for team in TEAMS]
    expected = before * [1, 1, 8] / seen
    table = desk.decide(NEW, prior=dict(zip(TEAMS, [1, 1, 8], strict=True)), proba=True).table
    assert table["p_technical"].to_pylist() == pytest.approx(expected[:, 2] / expected.sum(axis=1))
    assert (desk.predict_proba(NEW) == before).all()


def test_runners_up_follow_in_order_and_stop_at_the_last_class(desk):
    table = desk.decide(NEW, top=7).table
    ranked = np.array(TEAMS)[np.argsort(-desk.predict_log_proba(NEW), axis=1)]
    assert table["prediction_2"].to_pylist() == ranked[:, 1].tolist()
    assert table["prediction_3"].to_pylist() == ranked[:, 2].tolist()
    assert table["probability_3"].to_pylist() == desk.predict_proba(NEW).min(axis=1).tolist()
    assert table.column_names[-2:] == ["probability_3", "note"]


def test_classes_that_are_ruled_out_are_each_listed_once():
    model = NaiveBayes(plain=True, smoothing=0).fit(["x", "y", "z"], ["a", "b", "c"])
    (row,) = model.decide(["x"], top=3).table.to_pylist()
    assert [row["prediction"], row["prediction_2"], row["prediction_3"]] == ["a", "b", "c"]


def test_reasons_are_for_the_chosen_class():
    (row,) = colours().decide(["red blue red red"], explain=2).table.to_pylist()
    assert (row["reason_1"], row["reason_2"]) == (f"text=red (+{3 * np.log(9 / 4):.2f})", "")
    cheap = colours().decide(["red blue red red"], explain=1, costs={("b", "a"): 100})
    assert cheap.table["reason_1"].to_pylist() == [f"text=blue (+{np.log(8 / 3):.2f})"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [((1, 2), pa.int64()), ((False, True), pa.bool_()), ((0.5, 2.5), pa.float64())],
)
def test_predictions_keep_the_labels_type(labels, kind):
    decisions = colours(labels).decide(["red", "blue", ""], min_probability=0.5)
    assert decisions.table["prediction"].type == kind
    assert decisions.predictions == [*labels, None]


def test_kept_columns_are_as_written_and_renamed_on_a_clash(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("id,text,Note,input_note\n007,red, 1.0 ,x\n")
    table = colours().decide(path, keep=["ID", "Note", "input_note", "ID"]).table
    assert table.column_names[:4] == ["ID", "input_input_Note", "input_note", "prediction"]
    assert list(table.to_pylist()[0].values())[:3] == ["007", " 1.0 ", "x"]


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_an_absent_kept_column_is_refused(form):
    with pytest.raises(NaivelyError, match="Did you mean 'ticket'"):
        colours().decide(form([{"text": "red", "ticket": 1}]), keep="tickt")


def test_any_kept_value_goes_into_json():
    rows = pa.table({"text": ["red"], "day": [datetime.date(2024, 5, 1)], "size": [np.nan]})
    (row,) = colours().decide(rows, keep=["day", "size"]).to_dict()["rows"]
    assert (row["day"], row["size"]) == ("2024-05-01", None)


@given(st.integers(0, len(NEW)))
def test_a_pickled_decider_gives_its_schema_and_the_same_rows_in_any_batches(desk, cut):
    rows = pa.Table.from_pylist(NEW)
    options = {"keep": ["amount", "team"], "top": 2, "explain": 1, "min_probability": 0.9}
    decider = pickle.loads(pickle.dumps(Decider(desk._model, **options)))
    (batch,) = from_memory(rows).batches()
    tables = list(decider.tables([batch.slice(0, cut), batch.slice(cut)]))
    schema = decider.schema().set(0, rows.schema.field("amount"))
    assert [table.schema for table in tables] == [schema] * 2
    whole = desk.decide(rows, **options).table.to_pylist()
    assert pa.Table.from_batches(tables).to_pylist() == [pytest.approx(row) for row in whole]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_probability": 90}, "from 0 to 1"),
        ({"precision": float("nan")}, "from 0 to 1"),
        ({"top": 0}, "top is 0"),
        ({"explain": 1.5}, "explain is 1.5"),
        ({"precision": 0.9, "min_probability": 0.9}, "both set the threshold"),
        ({"precision": 0.9, "costs": {("a", "b"): 2}}, "costs chooses another"),
        ({"prior": {"a": 1}}, "no weight for class 'b'"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(NaivelyError, match=message):
        colours().decide(["red"], **options)


def test_deciding_loads_no_heavy_library(desk, tmp_path):
    desk.save(tmp_path / "desk.naively")
    code = (
        "import sys, naively;"
        "rows = [{'subject': 'late parcel', 'channel': 'chat', 'amount': 5}];"
        "model = naively.load(sys.argv[1]);"
        "model.decide(rows, precision=0.8, proba=True, top=2, explain=1, keep='channel');"
        "print([name for name in ('pandas', 'scipy', 'sklearn') if name in sys.modules])"
    )
    command = [sys.executable, "-c", code, tmp_path / "desk.naively"]
    assert subprocess.check_output(command, text=True).strip() == "[]"

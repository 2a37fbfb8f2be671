import asyncio
import csv
import datetime as dt
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

import naively
from naively import NaivelyError
from naively.apps.labelling import Session
from naively.classifier import task_of
from naively.io.memory import from_memory
from naively.schema.columns import LabelForm
from naively.training.data import Task

pytestmark = pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")

TEXTS = [
    "my card was charged twice",
    "=SUM(A1) is all that my invoice says",
    'the parcel is late,\n"very" late',
    "my card was charged twice",
    "where is the 📦 that I ordered",
    "",
]
ROWS = pd.DataFrame(
    {
        "text": TEXTS,
        "amount": [2.125, None, -3.0, 2.125, 1e-7, 4.0],
        "sent": pd.to_datetime(["2024-03-01 08:30"] * 6),
    }
)


class Sitting(Session):
    """A session as one tab uses it, whose view is never stale."""

    def answer(self, position, names):
        super().answer(
            self.ledger.state(position), position, list(names) if names is not None else None
        )

    def undo(self):
        return super().undo(self.ledger.state())["row"]["position"]

    def listed(self, which, **options):
        return asyncio.run(super().listed(which, **options))


def session(path, rows=ROWS, form=None, **options):
    task = task_of({"columns": {"text": "text"}} | options)
    return Sitting(from_memory(rows), Task("team", None, task.options, multilabel=form), path)


def settled(sitting):
    while fit := sitting.learner.refresh():
        fit.result()
    return sitting


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"])
def test_every_format_resumes_and_trains(tmp_path, suffix):
    path = tmp_path / f"labels.{suffix}"
    first = session(path, plain=True)
    for position, name in enumerate(["billing", "n/a", "parcel", "2", "parcel", "billing"]):
        first.answer(position, [name])
    again = session(path, plain=True)
    assert again.ledger.answers == first.ledger.answers
    assert again.view()["rows"] == len(ROWS)
    assert again.view()["row"] is None
    model = naively.train(path, "team", plain=True, columns={"text": "text"})
    assert model.show().classes == {"billing": 2, "n/a": 1, "parcel": 2, "2": 1}


@pytest.mark.parametrize(
    ("suffix", "separator"), [("csv", None), ("csv", ";"), ("jsonl", None), ("xlsx", None)]
)
def test_a_row_takes_any_number_of_labels(tmp_path, suffix, separator):
    path, form = tmp_path / f"labels.{suffix}", LabelForm(separator)
    first = session(path, form=form)
    for position, names in (5, []), (0, ["card", "billing"]), (2, ["parcel"]), (1, ["billing"]):
        first.answer(position, names)
        assert first.view()["problem"] is None
    assert {"billing", "card"} == {name for name, _ in first.view(3)["row"]["probabilities"][:2]}
    settled(first).listed("doubts")
    assert asyncio.run(first.save("predictions"))["file"].endswith(f"-predictions.{suffix}")
    assert session(path, form=form).ledger.answers == first.ledger.answers
    options = {"multilabel": "all", "label_separator": separator, "columns": {"text": "text"}}
    assert naively.train(path, "team", **options).classes_.tolist() == ["billing", "card", "parcel"]


def test_labels_follow_their_rows_when_the_data_changes(tmp_path):
    path = tmp_path / "labels.csv"
    first = session(path, plain=True)
    first.answer(1, ["billing"])
    first.answer(4, ["parcel"])
    second = session(path, ROWS.iloc[[5, 4, 0]], plain=True)
    assert second.ledger.answers == {1: ("parcel",), 3: ("billing",)}
    second.answer(0, ["other"])
    with path.open(encoding="utf-8") as file:
        assert [row["team"] for row in csv.DictReader(file)] == ["other", "parcel", "billing"]
    assert [second.undo() for _ in range(3)] == [0, 1, 3]
    assert second.ledger.answers == {}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_rows_that_differ_only_in_a_list_keep_their_own_labels(tmp_path, suffix):
    path = tmp_path / f"labels.{suffix}"
    rows = pd.DataFrame({"text": "same", "point": [[n / 3, n % 4] for n in range(20)]})
    first = session(path, rows)
    first.ledger.answer(17, ["a"])
    first.ledger.answer(9, ["b"])
    assert session(path, rows).ledger.answers == {9: ("b",), 17: ("a",)}


def test_a_row_that_the_data_lost_is_named_and_changes_no_other(tmp_path):
    path, rows = tmp_path / "labels.csv", ROWS.assign(paid=True)
    session(path, rows, plain=True).answer(1, ["billing"])
    with pytest.warns(naively.NaivelyWarning, match="rows that the data lacks"):
        second = session(path, rows[2:], plain=True)
    second.answer(0, ["parcel"])
    third = session(path, rows, plain=True)
    assert (third.ledger.answers, third.view()["rows"]) == ({1: ("billing",), 2: ("parcel",)}, 6)


def test_an_edit_by_another_program_is_not_overwritten(tmp_path):
    path = tmp_path / "labels.csv"
    first = session(path, plain=True)
    first.answer(0, ["biling"])
    path.write_bytes(path.read_bytes().replace(b"biling", b"billing"))
    with pytest.raises(NaivelyError, match="Another program"):
        first.answer(2, ["parcel"])
    again = session(path, plain=True)
    again.answer(2, ["parcel"])
    assert again.ledger.answers == {0: ("billing",), 2: ("parcel",)}


def test_text_like_a_formula_resumes_and_never_changes_a_class(tmp_path):
    path, rows = tmp_path / "labels.csv", ROWS.rename(columns={"sent": "@timestamp"})
    first, answers = session(path, rows, plain=True), {0: ("-1 star",), 1: ("'@home",)}
    for position, names in answers.items():
        first.answer(position, names)
    assert session(path, rows, plain=True).ledger.answers == answers
    model = naively.train(path, "team", plain=True, columns={"text": "text"})
    assert set(model.predict(rows)) == {"-1 star", "'@home"}


def test_times_and_quotes_as_an_older_file_holds_them_find_their_rows(saved):
    at, took = [dt.time(8), dt.time(9, 30)], pa.array([1000, 2000], pa.duration("ms"))
    rows = pa.table({"text": ["one", "'=two"], "at": at, "took": took})
    sitting = session(saved("text,at,took,team\n'=two,09:30:00.000000,2000,a\n"), rows)
    assert (sitting.ledger.answers, sitting.view()["rows"]) == ({1: ("a",)}, 2)


def test_rows_that_a_spreadsheet_respelt_are_not_asked_about_again(saved):
    cells = {
        "zip": ["02134", "02134", "10001", "10001"],
        "price": ["2.50", "25.0", "1.00", "1.00"],
        "sent": ["2024-03-01 08:30:00", "2024-03-01 08:30:00", "2024-01-02", "2024-02-01"],
    }
    rows = pa.table({"text": ["late"] * 4, "paid": ["true"] * 4} | cells)
    header, first = "text,paid,zip,price,sent,team\n", "late,TRUE,2134,2.5,3/1/2024 8:30,a\n"
    sitting = session(saved(header + first), rows)
    assert (sitting.ledger.answers, sitting.view()["rows"]) == ({0: ("a",)}, 4)
    # One row could be either of two, and the other has another price, so neither is guessed at.
    others = "late,TRUE,10001,1,1/2/2024,b\nlate,TRUE,2134,5.2,3/1/2024 8:30,c\n"
    with pytest.warns(naively.NaivelyWarning, match="rows that the data lacks"):
        sitting = session(saved(header + others), rows, columns={"sent": "category"})
    assert sitting.ledger.answers == {4: ("b",), 5: ("c",)}


def test_a_column_of_names_is_read_once_the_labels_show_that_it_helps(tmp_path):
    random, endings = np.random.default_rng(0), {"a": "owski", "b": "etti"}
    teams = random.choice([*endings], 200).tolist()
    names = ["".join(random.choice([*"bdklmaeiou"], 5)).title() + endings[each] for each in teams]
    rows = pd.DataFrame({"name": names, "age": random.integers(90, size=200)})
    labelled = rows.assign(team=teams[:40] + [None] * 160)
    sitting = settled(session(tmp_path / "labels.csv", labelled, columns=None))
    assert [sitting.view(n)["row"]["guess"][0] for n in range(40, 60)] == teams[40:60]
    assert names[50] in sitting.listed("search", query=names[50])["rows"][0]["text"]


def test_equal_rows_keep_their_own_labels(tmp_path):
    path, rows = tmp_path / "labels.csv", pd.DataFrame({"text": ["same", "other"] * 3})
    session(path, rows).answer(4, ["z"])
    second = session(path, rows)
    assert second.ledger.answers == {4: ("z",)}
    second.answer(2, ["z"])
    second.answer(4, ["a"])
    pd.read_csv(path).sort_values("team").to_csv(path, index=False)
    third = session(path, pd.concat([pd.DataFrame({"text": ["new"]}), rows]))
    assert third.ledger.answers == {3: ("z",), 5: ("a",)}
    assert (third.undo(), third.ledger.answers) == (5, {3: ("z",), 5: ("z",)})


def test_a_corrected_label_of_the_data_stays_on_its_row_without_the_history(tmp_path):
    path, rows = tmp_path / "labels.csv", pd.DataFrame({"text": "same", "team": [None, "a"]})
    session(path, rows).answer(1, ["b"])
    (tmp_path / ".labels.csv.history").unlink()
    assert session(path, rows).ledger.answers == {1: ("b",)}


@pytest.mark.parametrize("history", ["kept", "older", "deleted"])
@pytest.mark.parametrize(
    ("suffix", "separator", "fix"),
    [("csv", None, "multilabel"), ("jsonl", None, "multilabel"), ("csv", ";", "separator=';'")],
)
def test_several_labels_are_not_resumed_as_one(tmp_path, suffix, separator, fix, history):
    path, hidden = tmp_path / f"labels.{suffix}", tmp_path / f".labels.{suffix}.history"
    first = session(path, form=LabelForm(separator))
    for position, names in enumerate(["a", "b", "ab"]):
        first.answer(position, names)
    if history == "older":
        hidden.write_text(json.dumps(json.loads(hidden.read_text()) | {"form": None, "rows": {}}))
    elif history == "deleted":
        hidden.unlink()
    with pytest.raises(NaivelyError, match=fix):
        session(path)


def test_classes_that_only_look_like_several_resume(tmp_path):
    path, names = tmp_path / "labels.csv", ["a", "b", "a,b", '["a"]']
    first = session(path, plain=True)
    for position, name in enumerate(names):
        first.answer(position, [name])
    assert session(path, plain=True).ledger.classes == tuple(names)


def test_skipped_rows_are_listed_and_come_again_in_turn(tmp_path):
    sitting, seen = session(tmp_path / "labels.csv", plain=True), []
    for _ in range(2 * len(ROWS)):
        seen.append(sitting.view()["row"]["position"])
        sitting.answer(seen[-1], None)
    assert sorted(seen[:6]) == [*range(6)]
    assert seen[6:] == seen[:6] == [row["position"] for row in sitting.listed("skipped")["rows"]]


def test_every_cell_is_shown_whole(tmp_path):
    text = "my card " * 5000 + "the end"
    wide = {f"c{n}": [n, n + 1, n] for n in range(250)}
    sitting = session(tmp_path / "l.csv", pd.DataFrame({"text": [text, "card", "x"]} | wide))
    sitting.answer(1, ["a"])
    sitting.answer(2, ["b"])
    first, *others = sitting.view(0)["row"]["cells"]
    assert ("".join(piece for piece, _ in first["pieces"]), len(others)) == (text, 250)


def test_labels_in_the_data_count_as_answers(tmp_path):
    rows = ROWS.assign(Team=[1, None, 2, None, None, None])
    view = session(tmp_path / "labels.csv", rows, plain=True).view(3)
    assert (view["label"], view["classes"]) == ("Team", [("1", 1), ("2", 1)])
    assert view["row"]["guess"] == ("1",)
    assert "".join(text for text, _ in view["row"]["cells"][0]["pieces"]) == TEXTS[3]
    assert dict(view["row"]["cells"][0]["pieces"])["card"] > 0


def test_a_table_of_other_columns_is_not_overwritten(saved):
    with pytest.raises(NaivelyError, match="other data"):
        session(saved("name,team\nx,a\n"))


@pytest.mark.parametrize("locked", ["labels.csv", ".labels.csv.history"])
def test_an_answer_that_cannot_be_saved_does_not_count(tmp_path, locked):
    path = tmp_path / "labels.csv"
    sitting = session(path, plain=True)
    sitting.answer(0, ["a"])
    (tmp_path / locked).chmod(0o444)
    with pytest.raises(NaivelyError, match="read-only"):
        sitting.answer(1, ["b"])
    assert sitting.view()["classes"] == session(path, plain=True).view()["classes"] == [("a", 1)]


NAMES, POSITIONS = st.sampled_from("abc"), st.integers(0, len(ROWS) - 1)
ACTIONS = st.one_of(
    st.tuples(st.just("answer"), POSITIONS, NAMES),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.sampled_from(["undo", "skip", "restart"]), POSITIONS, NAMES),
)


@settings(max_examples=15)
@given(st.lists(ACTIONS, min_size=4, max_size=12))
def test_the_model_and_the_file_always_hold_the_answers(tmp_path_factory, actions):
    path, states = tmp_path_factory.mktemp("labels") / "labels.csv", [{}]
    rows = ROWS.iloc[[0, 1, 0, 0, 4, 1, 5]]
    sitting = session(path, rows, plain=True)
    for action, one, other in actions:
        if action == "answer":
            sitting.answer(one, [other])
            states.append(states[-1] | {one: (other,)})
        elif action == "skip":
            sitting.answer(one, None)
            states.append(states[-1])
        elif action == "undo" and len(states) > 1:
            sitting.ledger.undo()
            states.pop()
        elif action == "rename" and one in sitting.ledger.classes:
            sitting.ledger.rename(one, other)
            states.append({p: (other,) if a == (one,) else a for p, a in states[-1].items()})
        elif action == "restart":
            sitting = session(path, rows, plain=True)
        answers, learner = sitting.ledger.answers, sitting.learner
        assert answers == states[-1]
        model = learner.model(6)
        assert model.tally == learner.trained(answers).tally if answers else model is None


def test_the_accuracy_is_that_of_the_present_model(tmp_path):
    """Each class has its own word, so a guess is right once the class has another label."""
    truth = [f"c{n % 12}" for n in range(240)]
    rows = pd.DataFrame({"text": [f"word{name} shop{n}" for n, name in enumerate(truth)]})
    sitting, drawn, guessed = session(tmp_path / "labels.csv", rows, plain=True), 0, 0
    for _ in range(60):
        row = settled(sitting).view()["row"]
        name = truth[row["position"]]
        drawn, guessed = drawn + row["random"], guessed + row["random"] * (row["guess"] == (name,))
        sitting.answer(row["position"], [name])
        # The next row is then chosen once the fit has ended, whatever the threads' timing.
        sitting._next = None
    curve = settled(sitting).view()["accuracy"]["curve"]
    assert guessed < drawn == curve[-1]["rows"] < 15
    assert (curve[0]["accuracy"], curve[-1]["accuracy"], curve[-1]["labels"]) == (0, 1, 60)
    assert (
        settled(session(sitting.ledger.path, rows, plain=True)).view()["accuracy"]["curve"] == curve
    )


@pytest.mark.parametrize("options", [{}, {"max_terms": 50}])
def test_the_review_lists_mistakes_by_pages_and_agrees_with_each_row(tmp_path, options):
    words = ["apple pear plum", "hammer saw drill", "red green blue"]
    truth = ["fruit", "tool", "colour"] * 400
    wrong = range(0, 1200, 33)
    given = ["tool" if n in wrong else name for n, name in enumerate(truth)]
    rows = pd.DataFrame({"text": [f"{words[n % 3]} {n % 97}" for n in range(1200)], "team": given})
    sitting = settled(session(tmp_path / "labels.csv", rows, plain=True, **options))
    pages = [sitting.listed("mistakes", start=start)["rows"] for start in (0, 30)]
    assert sorted(row["position"] for page in pages for row in page) == [*wrong]
    for row in pages[1]:
        name, probability = sitting.view(row["position"])["row"]["probabilities"][0]
        assert ((name,), probability) == (row["guess"], pytest.approx(row["probability"]))
    sitting.answer(0, ["tool"])
    sitting.answer(33, ["fruit"])
    assert settled(sitting).listed("mistakes")["total"] == len(wrong) - 2


def test_labels_that_nothing_predicts_are_not_called_mistakes(tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.integers(50, size=6)) for _ in range(200)]
    rows = pd.DataFrame({"text": texts, "team": random.choice([*"abcd"], 200)})
    found = settled(session(tmp_path / "labels.csv", rows)).listed("mistakes")
    assert (found["total"], found["disputed"] > 100) == (0, True)


def named(path, classes, **changes):
    rows = pd.DataFrame({"text": [f"{text} number {n}" for n in range(8) for text in TEXTS[:5]]})
    task = Task("team", None, task_of({"columns": "text"}).options, classes=classes, **changes)
    return Sitting(from_memory(rows), task, path)


CLASSES = {"billing": "charged invoice", "shipping": "parcel ordered"}


def test_class_names_give_buttons_and_guesses_before_any_label(tmp_path):
    sitting = named(tmp_path / "labels.csv", CLASSES)
    assert sitting.view()["classes"] == [("billing", 0), ("shipping", 0)]
    for each in (sitting, settled(sitting)):
        assert [each.view(row)["row"]["guess"] for row in (0, 2)] == [("billing",), ("shipping",)]
    asyncio.run(sitting.save("model"))
    assert naively.load(tmp_path / "labels.naively").predict(["where is it"]) == ["shipping"]


def test_answers_outweigh_the_names_and_can_be_undone(tmp_path):
    sitting = settled(named(tmp_path / "labels.csv", CLASSES))
    for row in range(1, 30, 5):
        sitting.answer(row, ["formulas"])
    assert settled(sitting).view(36)["row"]["guess"] == ("formulas",)
    for _ in range(6):
        sitting.ledger.undo()
    assert settled(sitting).view(36)["row"]["guess"] == ("billing",)
    assert sitting.view()["problem"] is None


def test_a_renamed_class_stays_renamed_and_a_new_name_is_added(tmp_path):
    named(tmp_path / "labels.csv", CLASSES).ledger.rename("shipping", "parcel")
    sitting = settled(named(tmp_path / "labels.csv", CLASSES | {"login": ""}))
    assert sitting.ledger.classes == ("billing", "parcel", "login")
    assert sitting.view(2)["row"]["guess"] == ("parcel",)


def test_class_names_are_refused_with_several_labels(tmp_path):
    with pytest.raises(NaivelyError, match="classes does not apply"):
        named(tmp_path / "labels.csv", CLASSES, multilabel=LabelForm())

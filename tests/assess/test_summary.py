import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

import naively
from naively import NaiveBayes
from naively.assess.profiles import line_names
from naively.assess.summary import Overview
from naively.model.shapes import Axis, Lookup
from tests.model.measurements import measurements

WEATHER = Path(__file__).parents[2] / "examples" / "weather.csv"


def lines(result):
    return [" ".join(line.split()) for line in str(result).splitlines()]


def test_the_weather_table():
    summary = naively.train(WEATHER, label="play", plain=True, smoothing=0).show(full=True)
    assert (summary.rows, summary.classes) == (14, {"no": 5, "yes": 9})
    # Unsmoothed, these are the information gains that textbooks give for this table.
    bits = {each.title: round(each.bits, 3) for each in summary.evidence}
    assert bits == {"outlook": 0.247, "humidity": 0.152, "windy": 0.048, "temperature": 0.029}
    assert "overcast → yes ×1,000+; sunny → no ×2.7" in str(summary)
    assert "sunny 3 (0.600) 2 (0.222)" in lines(summary)
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["baseline"] == 9 / 14


def test_the_overview_has_the_kinds_and_the_accuracy_beside_the_baseline():
    model = naively.train(WEATHER, label="play", plain=True)
    printed = lines(Overview(model._model))
    assert printed[:2] == ["A plain model of play, from 14 rows.", "2 classes: yes (9), no (5)"]
    assert "windy binary true or false" in printed
    assert printed[-1] == (
        "Leave-one-out accuracy 50.0% on 14 rows; always answering the largest class gives 64.3%."
    )


def test_numbers_and_dates_have_their_means_and_standard_deviations():
    rows = [{"age": age, "on": f"2024-01-{age:02}"} for age in (1, 3, 10, 20)]
    printed = lines(NaiveBayes(plain=True).fit(rows, list("aabb")).show(full=True))
    assert {
        "mean 2 15",
        "standard deviation 1 5",
        "mean 2024-01-02 2024-01-15",
        "standard deviation in days 1 5",
    } <= {*printed}


@pytest.mark.parametrize("plain", [True, False])
def test_informative_terms(plain):
    texts = [f"{word} the thing{n}" for word in ("refund", "crashed") for n in range(30)]
    (words,) = NaiveBayes(plain=plain).fit(texts, ["pay"] * 30 + ["bug"] * 30).show().words
    for label, word in [("pay", "refund"), ("bug", "crashed")]:
        assert all(word in term.term.split() for term in words.telling[label])
        assert words.telling[label][0].count == 30


def test_a_tuned_model_shows_bins_crosses_what_was_dropped_and_what_changed():
    random = np.random.default_rng(0)
    a, b, size = random.integers(2, size=900), random.integers(2, size=900), random.random(900)
    rows = [
        {"a": "uv"[a[n]], "b": "uv"[b[n]], "size": size[n], "code": f"c{n}"} for n in range(900)
    ]
    labels = (a ^ b) + 2 * (size > 0.5)
    model = NaiveBayes(columns={"code": "category"}).fit(rows, labels)
    summary = model.show()
    forms = {frozenset(each.columns): each.form for each in summary.evidence}
    assert any({"a", "b"} <= columns for columns in forms)
    assert forms[frozenset(["size"])].endswith("bins")
    assert [column.name for column in summary.columns if column.dropped] == ["code"]

    changed = model.partial_fit(rows[:3], labels[:3]).forget(rows[:1], labels[:1]).show()
    assert changed.accuracy == summary.accuracy
    assert changed.notes == ("Since tuning: 3 rows learned and 1 forgotten.",)


def test_notes_on_a_model_that_is_untuned_or_pruned():
    texts = ["a b c d e f", "g h i j k l"]
    assert "not tuned yet" in str(NaiveBayes().partial_fit(texts, [0, 1]).show())
    pruned = NaiveBayes(plain=True, max_terms=2).fit(texts, [0, 1])
    assert "no longer exact" in pruned.show().notes[-1]


@pytest.mark.parametrize(("width", "height"), [(80, 24), (50, 30), (200, 60)])
def test_the_print_fits_the_terminal_and_the_rest_comes_on_request(monkeypatch, width, height):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("LINES", str(height))
    names = [f"很长的名字{number}很长的名字" for number in range(300)]
    tall = NaiveBayes(plain=True, columns={"x0": "text", "x1": "category"})
    tall.fit([[name, name] for name in names], names)
    wide = NaiveBayes(plain=True, columns="number").fit(
        np.eye(4, 300) + np.arange(4)[:, None], [0, 0, 1, 1]
    )
    for model in (tall, wide):
        printed = str(model.show()).splitlines()
        assert 0.6 * min(height, 40) < len(printed) < height
        assert (
            max(len(line) + len(re.findall("[\u4e00-\u9fff]", line)) for line in printed) <= width
        )
    assert names[-1] in str(tall.show(full=True))
    assert "x299" in str(wide.show(full=True))


def test_a_notebook_gets_escaped_html_or_the_plain_repr():
    row = {"<i>": "<u>", "<s>": "some words here"}
    model = NaiveBayes(plain=True, columns={"<i>": "category", "<s>": "text"})
    assert model._repr_html_() is None
    page = model.fit([row, row | {"<i>": "w"}], ["<script>", "b"])._repr_html_()
    for tag in ("i", "u", "s", "script"):
        assert f"<{tag}>" not in page
        assert f"&lt;{tag}&gt;" in page


@pytest.mark.parametrize(
    ("cells", "axis", "names"),
    [
        ([0, 1, 2, 3, 7], {"edges": np.array([0.5, 2.5])}, ["0", "1 to 2", "3 to 7"]),
        ([0, 2, 5], {"edges": np.array([1, 3, 4])}, ["0", "2", "2 to 5", "5"]),
        (["1970-01-01", "1970-01-03"], {"edges": np.array([9e4])}, ["1970-01-01", "1970-01-03"]),
        ([True, False], {"points": np.array([0.0, 1.0])}, ["false", "true"]),
        (["1970-01-01", "1970-01-03"], {"calendar": "weekday"}, ["Monday", "Tuesday"]),
        (["u", "v"], {}, ["(not empty)"]),
    ],
)
def test_the_names_of_a_tables_lines(cells, axis, names):
    rows = [{"x": cell} for cell in cells] * 2
    model = NaiveBayes().partial_fit(rows, np.arange(len(rows)) % 2)._model
    slots = np.array([*range(len(names)), -1])[:, None]
    table = Lookup((Axis("x", **axis),), slots, slots, slots)
    found = line_names(model, table, np.arange(len(slots)))
    assert found == [[name] for name in (*names, "(empty)")]


def test_a_summary_is_a_value_that_later_learning_leaves_alone():
    model = NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"])
    before, printed = model.show(full=True), str(model.show(full=True))
    assert before == model.show()
    assert before != model.partial_fit(["red rose"], ["a"]).show()
    assert str(before) == printed


def test_tied_terms_are_listed_by_name():
    model = naively.NaiveBayes(plain=True).fit(["zebra mango apple", "other words"], ["a", "b"])
    shown = str(model.show())
    assert shown.index("apple") < shown.index("mango") < shown.index("zebra")


@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")
@pytest.mark.parametrize("plain", [False, True])
def test_bits_are_the_information_in_a_column_alone(plain):
    dice = np.random.default_rng(0)
    y = dice.random(3000) < 0.3
    columns = {
        "refund": np.where(y, dice.random(3000), np.nan),
        "hint": np.where(y ^ (dice.random(3000) < 0.2), "p", "q"),
    }
    echo = np.where(dice.random(3000) < 0.9, columns["hint"], "p")

    def entropy(labels):
        return -sum(p * math.log2(p) for p in (labels.mean(), 1 - labels.mean()) if p)

    def gain(cells):
        return entropy(y) - sum(np.mean(cells == v) * entropy(y[cells == v]) for v in set(cells))

    def bits(table):
        return {s.title: s.bits for s in NaiveBayes(plain=plain).fit(table, y).show().evidence}

    assert max(bits(columns).values()) == pytest.approx(entropy(y), abs=0.01)
    found = bits({"hint": columns["hint"], "echo": echo})
    assert found["hint"] == pytest.approx(gain(columns["hint"]), abs=0.005)
    assert found.get("echo", gain(echo)) == pytest.approx(gain(echo), abs=0.005)


def test_a_constant_column_among_numbers_that_are_read_together():
    rows, labels = measurements(400, 0)
    model = NaiveBayes().fit([row | {"same": 9} for row in rows], labels)
    assert "same" in str(model.show(full=True))

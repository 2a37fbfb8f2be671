"""A word among a column's numbers is a value of its own, wherever the model goes."""

import random

import numpy as np
import pytest

import naively
from naively import NaivelyError, NaivelyWarning
from tests.export.node import assert_agrees


def made_up(size, seed=0):
    """Only the two words, and not the numbers, tell `new` from `old`."""
    dice, rows = random.Random(seed), []
    for _ in range(size):
        kind = dice.choice(["new", "old", "low", "low", "high", "high"])
        numbers = {"low": dice.randint(1, 10), "high": dice.randint(11, 20)}
        years = str(({"new": "<1", "old": ">20"} | numbers)[kind])
        rows.append({"years": years, "hours": dice.random(), "kind": kind})
    return rows


ROWS, NEW = made_up(400), made_up(100, seed=1)
STRAY = {"years": "ask", "hours": 0.5, "kind": "low"}
NUMBERS = [row for row in ROWS if row["years"].isdigit()]


@pytest.fixture(scope="module", params=[False, True], ids=["tuned", "plain"])
def model(request):
    return naively.train(ROWS, "kind", plain=request.param)


def test_each_word_is_evidence_and_is_explained(model, tmp_path):
    model.save(tmp_path / "model.naively")
    model = naively.load(tmp_path / "model.naively")
    assert model.score(NEW, [row["kind"] for row in NEW]) > 0.95
    reason = model.explain({"years": ">20", "hours": 0.5}).reasons[0]
    assert (reason.column, reason.value, reason.log_odds > 2) == ("years", ">20", True)
    assert "numbers, and '<1', '>20'" in str(model.show(full=True))


def test_a_plain_model_is_the_textbook_mixture():
    rows = [{"x": x, "y": "a"} for x in ("1", "3", "no", "no")]
    rows += [{"x": x, "y": "b"} for x in ("1", "3", "1", "3")]
    model = naively.train(rows, "y", plain=True, columns="number")
    # The classes have one normal, and P(no | class) is 3/6 and 1/6 with add-one smoothing.
    assert model.predict_proba([{"x": "no"}, {"x": 2}])[:, 0] == pytest.approx([3 / 4, 3 / 8])


def test_learning_merging_and_forgetting_are_exact(model):
    first, second = (naively.train(part, "kind", like=model) for part in (ROWS[:99], ROWS[99:]))
    expected = model.predict_proba(NEW)
    np.testing.assert_allclose(naively.merge([first, second]).predict_proba(NEW), expected)
    first.partial_fit(ROWS[99:] + NEW).forget(NEW)
    np.testing.assert_allclose(first.predict_proba(NEW), expected)


def test_an_unseen_word_is_a_warning_and_no_evidence(model):
    with pytest.warns(NaivelyWarning, match="row 1: column 'years' .* 'ask'"):
        found = model.predict_proba([STRAY])
    np.testing.assert_allclose(found, model.predict_proba([STRAY | {"years": ""}]), atol=0.05)


@pytest.mark.filterwarnings("ignore:.*holds numbers")
def test_javascript_agrees(model):
    cells = ["<1", " >20 ", "ask", "inf", "n/a", "", "7", 7.5]
    assert_agrees(model, [{"years": cell, "hours": 0.5} for cell in cells])


def test_the_report_charts_each_word(model, tmp_path):
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("&gt;20") > 2
    assert "Or &lt;1" in page


def test_several_labels_read_the_words():
    model = naively.train(ROWS, "kind", multilabel="all")
    assert model.predict([{"years": word, "hours": 0.5} for word in ("<1", ">20")]) == [
        ["new"],
        ["old"],
    ]


@pytest.mark.parametrize("plain", [False, True])
def test_a_word_that_the_first_look_misses_is_still_a_value(plain):
    rows = [{"x": str(n % 50), "y": "ab"[n % 2]} for n in range(9000)]
    for at in (4001, 4002, 4003):
        rows[at] = {"x": "none left", "y": "c"}
    model = naively.train(rows, "y", plain=plain)
    assert model._model.schema.columns[0].words == ("none left",)


@pytest.mark.parametrize("size", [3, 200])
def test_a_stray_word_does_not_stop_a_batch_though_training_had_none(size):
    model, others = naively.train(NUMBERS, "kind", plain=size > 3), NUMBERS[:size]
    expected = model.decide([*others, STRAY | {"years": ""}], explain=1).table
    with pytest.warns(NaivelyWarning, match=f"row {size + 1}: column 'years' .* 'ask'") as caught:
        assert model.decide([*others, STRAY], explain=1).table == expected
    assert len(caught) == 1
    with pytest.raises(NaivelyError, match="holds numbers"):
        model.predict(others + [STRAY] * size)


def test_a_stray_word_stops_neither_compare_nor_suggest():
    model, rows = naively.train(NUMBERS, "kind", plain=True), [*NUMBERS[:9], STRAY]
    with pytest.warns(NaivelyWarning, match="'ask'"):
        assert naively.compare(model, model, rows).difference == 0
    with pytest.warns(NaivelyWarning, match="'ask'"):
        table = model.suggest([row | {"kind": None} for row in rows], 10).table
    assert "ask" in table["years"].to_pylist()


def test_a_stray_word_can_be_learned_but_a_column_of_words_cannot():
    model = naively.train(NUMBERS, "kind")
    with pytest.raises(NaivelyError, match="holds numbers"):
        model.predict([STRAY])
    with pytest.raises(NaivelyError, match="holds numbers"):
        model.partial_fit([STRAY] * 20)
    more = [*(row for row in NEW if row["years"].isdigit()), STRAY]
    with pytest.warns(NaivelyWarning, match="'ask'"):
        model.partial_fit(more).forget(more)


def test_evaluating_like_a_model_takes_a_stray_word_as_training_does():
    like = naively.train(NUMBERS, "kind", plain=True)
    with pytest.warns(NaivelyWarning, match="'ask'"):
        assert naively.evaluate([*NUMBERS, STRAY], like=like).accuracy > 0.9


@pytest.mark.parametrize(
    ("form", "word"),
    [
        ("{} years", "30+ years"),
        ("{} years", "Less than 1 year"),
        ("{} kg", "30 kg or more"),
        ("2024-03-{:02}", "Before 1990"),
        ("2024-03-{:02}", "infinity"),
    ],
)
def test_a_bound_beside_a_unit_or_among_dates_is_a_word(form, word):
    cells = [form.format(n) for n in range(2, 29)]
    model = naively.train({"x": [*cells, *[word] * 9], "y": ["a"] * 27 + ["b"] * 9}, "y")
    assert model.predict({"x": [cells[3], word]}).tolist() == ["a", "b"]
    assert_agrees(model, [{"x": word}, {"x": cells[3]}, {"x": "5 miles"}])


@pytest.mark.parametrize("plain", [True, False])
def test_many_limits_leave_a_column_numbers(plain):
    dice = random.Random(0)
    rows = [{"x": f"{(x := dice.uniform(3, 9)):.2f}", "y": str(x > 6)} for _ in range(600)]
    rows += [{"x": f"<{dice.randint(1, 25) / 10}", "y": "under"} for _ in range(200)]
    model = naively.train(rows, "y", plain=plain)
    assert model.predict({"x": ["3.333", "8.888", "<0.3"]}).tolist() == ["False", "True", "under"]


def test_an_amount_in_another_currency_is_not_read_as_the_usual_one():
    rows = [{"price": f"${n}.50", "y": "dear" if n > 50 else "cheap"} for n in range(100)]
    model = naively.train(rows, "y", plain=True)
    with pytest.raises(NaivelyError, match=r"holds numbers in '\$', but this cell is '¥90'"):
        model.predict({"price": ["¥90"] * 20})
    assert_agrees(model, [{"price": cell} for cell in ("¥90", "$90", "90", "90%", "($90)")])
    model.read_as(columns={"price": "number:point"})
    assert model.predict({"price": ["¥90"]}).tolist() == ["dear"]
    assert_agrees(model, [{"price": "¥90"}])


@pytest.mark.parametrize("plain", [True, False])
def test_forgetting_a_row_removes_its_stray_word(plain):
    secret = STRAY | {"years": "ask Mallory"}
    with pytest.warns(NaivelyWarning, match="Mallory"):
        model = naively.train([*NUMBERS, secret], "kind", plain=plain)
    assert "Mallory" in repr(model._model.schema)
    with pytest.warns(NaivelyWarning, match="Mallory"):
        model.forget([secret])
    assert "Mallory" not in repr(model._model.schema)
    with pytest.warns(NaivelyWarning, match="holds numbers"):
        model.predict([STRAY])

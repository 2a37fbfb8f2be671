"""Exported modules in Node and Chromium, against `predict`."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.classifier import classifier_of
from naively.export import javascript
from naively.export.compact import compact
from naively.model import storage
from tests.export.node import PREDICT, assert_agrees, needs_node, run_source
from tests.kernel.strategies import PIECES
from tests.model.measurements import joint_shape, measurements
from tests.model.models import KINDS, ROWS, trained
from tests.recipes import recipes, split

pytestmark = [needs_node, pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")]

RELEASED = Path(__file__).parents[1] / "model" / "released" / "v2"
HOSTILE = ["__proto__", "</script><script>alert(1)//", "<!--", "constructor", "'\\\"`${x}\u2028"]


def hostile_model():
    rows = [{"__proto__": w, "toString": f"{w} {w} said {n}"} for n, w in enumerate(HOSTILE)]
    columns = {"__proto__": "category", "toString": "text"}
    return NaiveBayes(columns=columns).fit(rows * 4, HOSTILE * 4), [*rows, {}]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_saved_model_agrees_or_is_refused_by_name(kind):
    model, dice = classifier_of(trained(kind)), random.Random(0)
    if kind == "tuned-vectors":
        with pytest.raises(NaivelyError, match=r"encoder|vectors in 'corner'"):
            model.to_js()
        return
    rows = [{k: v for k, v in row.items() if dice.random() < 0.8} for row in ROWS[:40]]
    rows += [{}, dict.fromkeys(ROWS[0]), {name.upper(): str(v) for name, v in ROWS[0].items()}]
    odd = {
        "note": " ",
        "apples": -1,
        "size": "ask",
        "left": "maybe",
        "right": "?",
        "when": "5/6/24",
    }
    rows += [ROWS[1] | {name: cell} for name, cell in odd.items()]
    rows += [ROWS[1] | {"size": 1e300, "width": -1e300, "note": "zebra"}, {"note": ["a"]}]
    rows += ["a red parcel", {"text": "a red parcel"}]
    assert_agrees(model, rows)


@pytest.mark.parametrize(
    "options", [{"char_ngrams": 4}, {"plain": True, "ngrams": 2, "stop_words": ["The"]}]
)
def test_generated_unicode_text_agrees(options):
    dice, pieces = random.Random(0), [p for p in PIECES if p not in "\ud800\udfff"]
    labels = [dice.randrange(3) for _ in range(300)]
    texts = ["".join(dice.choices(pieces[c::3] + pieces + [" "] * 40, k=20)) for c in labels]
    model = NaiveBayes(**options).fit(texts[:200], labels[:200])
    assert model.score(texts[200:], labels[200:]) > 0.45
    assert_agrees(model, [*texts[200:], "", "\ud800", {"any name": texts[0]}])


def test_numbers_read_together_agree():
    model = NaiveBayes().fit(*measurements(400, 0, gaps=0.05))
    assert joint_shape(model).covariances.axes
    assert_agrees(model, measurements(40, 1, gaps=0.3)[0])


@pytest.mark.parametrize("options", [{}, {"plain": True, "columns": {"minutes": "ignore"}}])
def test_several_labels_agree(options):
    model, rows = NaiveBayes(**options).fit(*split(recipes(400))), split(recipes(40, seed=1))[0]
    rows += [{}, {"text": "zebra"}, {"text": "cod tuna salmon " * 9}, {"course": "main"}]
    assert {len(model.predict_one(row).labels) for row in rows} >= {0, 1, 2}
    assert_agrees(model, rows)


def test_zeros_ties_and_missing_values_agree():
    rows = [{"sky": "sun", "wind": "calm", "n": 1}, {"sky": "rain", "wind": "gale", "n": 1}] * 2
    model = NaiveBayes(plain=True, smoothing=0, tie=True, missing=["-9", "?"])
    model.fit(rows, [True, False] * 2)
    cases = [{"sky": s, "wind": w} for s in ("sun", "rain", "fog", "?") for w in ("gale", "")]
    assert len({model.predict_one(case).note for case in cases}) == 3
    assert_agrees(model, [*cases, {"n": -9}, {"n": "-9.0"}, ["sun", "calm", 1], ["sun"], "sun"])


@pytest.mark.parametrize("kind", ["number", "counts"])
def test_a_model_of_a_matrix_takes_arrays(kind):
    matrix = np.random.default_rng(0).poisson([[1, 2, 3], [3, 2, 1]] * 30)
    model = NaiveBayes(plain=True, columns=kind).fit(matrix, [0, 1] * 30)
    assert_agrees(model, [*matrix[:5].tolist(), {"x2": 4}])


def test_a_date_object_is_its_moment():
    model = naively.load(RELEASED / "tuned-table.naively")
    moments = [row["when"] for row in ROWS[:10]]
    body = "return given.map((when) => module.predict({ when: new Date(`${when}Z`) }));"
    rows = [{"when": when} for when in moments]
    assert_agrees(model, rows, run_source(model.to_js(), body, moments))


def test_a_bad_cell_is_an_error_that_names_it():
    model = naively.load(RELEASED / "plain-table.naively")
    [answer] = run_source(model.to_js(), PREDICT, [{"size": "ask"}])
    assert answer["message"] == 'Column "size" holds numbers, but this cell is "ask".'


def test_users_words_stay_data():
    model, rows = hostile_model()
    assert "</script" not in model.to_js()
    assert_agrees(model, rows)


@pytest.mark.slow
def test_the_module_runs_inside_a_script_element(chromium):
    (model, rows), page = hostile_model(), chromium.new_page()
    page.set_content(f'<script type="module">{model.to_js()}; window.predict = predict</script>')
    # Playwright's own way of passing objects would lose the key __proto__.
    call = "(rows) => JSON.stringify(JSON.parse(rows).map(window.predict))"
    assert_agrees(model, rows, json.loads(page.evaluate(call, json.dumps(rows))))


def test_a_large_model_is_cut_as_a_compact_one_is_and_says_so(monkeypatch, tmp_path):
    model = naively.load(RELEASED / "tuned.naively")
    monkeypatch.setattr(javascript, "ROOM", 100)
    with pytest.warns(NaivelyWarning, match=r"holds \d+ of the model's \d+ terms") as warned:
        source = model.to_js(ROWS)
    assert "// It holds " in source[:200]
    storage.save(compact(model._model, 100), path := tmp_path / "compact.naively")
    changed = np.sum(naively.load(path).predict(ROWS) != model.predict(ROWS))
    assert changed
    assert f"for {changed} of {len(ROWS)} test rows" in str(warned[0].message)
    assert_agrees(naively.load(path), ROWS[:20], run_source(source, PREDICT, ROWS[:20]))


def test_a_module_is_never_over_the_limit(monkeypatch):
    model = NaiveBayes(plain=True).fit([f"word{n} " * 2 for n in range(9000)], [0, 1] * 4500)
    limit = len(model.to_js().encode()) - 40_000
    monkeypatch.setattr(javascript, "ROOM", 50_000)
    monkeypatch.setattr(javascript, "MAX_BYTES", limit)
    with pytest.warns(NaivelyWarning, match="so some answers differ"):
        assert len(model.to_js().encode()) <= limit
    monkeypatch.setattr(javascript, "MAX_BYTES", 1000)
    with pytest.raises(NaivelyError, match="would be larger"):
        model.to_js()


def test_what_it_cannot_carry_is_refused_by_name():
    rows = [{"day": "05Mar2024", "v": [1.0, 2.0]}, {"day": "06Mar2024", "v": [2.0, 1.0]}] * 9
    for kinds, message in [
        ({"day": "date:%d%b%Y", "v": "ignore"}, "'day' holds dates in the pattern '%d%b%Y'"),
        ({"day": "ignore"}, "reads vectors in 'v'.*{'v': 'ignore'}"),
    ]:
        with pytest.raises(NaivelyError, match=message):
            NaiveBayes(columns=kinds).fit(rows, [0, 1] * 9).to_js()
    model = NaiveBayes(plain=True, text_model="bernoulli", smoothing=0).fit(["a b", "c"], [0, 1])
    with pytest.raises(NaivelyError, match="evidence from 'text' has no form"):
        model.to_js()
    options = replace(model._model.options, encoder="some/model")
    model._fitted = model._model.replace(options=options)
    with pytest.raises(NaivelyError, match="the encoder 'some/model'"):
        model.to_js()


def test_a_row_in_any_container_is_read_or_is_an_error():
    rows = [{"a": a, "b": a % 3} for a in range(12)]
    model = NaiveBayes(plain=True).fit(rows, [row["a"] > 5 for row in rows])
    body = """
    const form = new FormData();
    form.set("a", "7"), form.set("b", "1");
    class Row { get a() { return 7 } get b() { return 1 } }
    const read = [Float64Array.of(7, 1), BigInt64Array.of(7n, 1n), form, new Row()];
    read.push(new URLSearchParams("a=7&b=1"), Object.assign(Object.create(null), { a: 7, b: 1 }));
    const refused = [new URLSearchParams("a=7&a=1"), new Set([7, 1]), Promise.resolve({ a: 7 })];
    refused.push(new ArrayBuffer(16), new Date(), [7, 1].values(), Float64Array.of(7), null, 7);
    return [read, refused].map((given) => {PREDICT});
    """
    read, refused = run_source(model.to_js(), body.replace("PREDICT", PREDICT))
    assert_agrees(model, [{"a": 7, "b": 1}] * 6, read)
    assert [answer.get("error") for answer in refused] == ["TypeError"] * 9


def test_an_object_whose_keys_are_the_models_columns_is_refused_and_not_ignored():
    model = NaiveBayes().fit({"user.plan": ["pro", "free"] * 5}, ["a", "b"] * 5)
    with pytest.raises(NaivelyError, match=r"such as 'user\.plan'"):
        model.predict([{"user": {"plan": "pro"}}])
    assert_agrees(model, [{"user": {"plan": "pro"}}, {"user": None}, {"user.plan": "pro"}])

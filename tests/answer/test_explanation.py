import json
import math
import pickle
from fractions import Fraction as F
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively import NaiveBayes, NaivelyError
from naively.answer import reasons as effects, reasons as fast
from naively.io.labels import with_target
from naively.io.memory import from_memory
from naively.model.crosses import CrossLift, Discretizer, FeatureCross
from naively.model.model import Tuning
from naively.model.tally import Tally
from naively.model.target import runners_up
from naively.model.tokenizer import Tokenizer
from naively.schema import Rows
from naively.schema.labels import labelled

WORDS = ["refund", "charged", "crash", "login", "please", "parcel"]
KINDS = {"note": "text", "shop": "category", "price": "number", "gift": "binary"}
OPTIONS = {
    "multinomial": {"plain": True, "ngrams": 2},
    "characters": {"plain": True, "char_ngrams": 3},
    "bernoulli characters": {"plain": True, "char_ngrams": 3, "text_model": "bernoulli"},
    "unsmoothed": {"plain": True, "smoothing": 0},
    "binarized": {"plain": True, "text_model": "binarized", "smoothing": 0.1},
    "bernoulli": {"plain": True, "text_model": "bernoulli"},
    "complement": {"plain": True, "text_model": "complement", "prior": "uniform"},
    "tuned": {},
    "tuned bernoulli": {"text_model": "bernoulli"},
}


def tickets(size):
    """Made-up rows, whose class depends on a word, a number and a pair of columns."""
    random, rows, labels = np.random.default_rng(0), [], []
    for _ in range(size):
        note, shop = " ".join(random.choice(WORDS, 4)), str(random.choice(["n", "s"]))
        price, gift = int(random.integers(40)), bool(random.integers(2))
        rows.append({"note": note, "shop": shop, "price": price, "gift": gift})
        labels.append(("refund" in note) + ((shop == "n") != gift) + (price > 30))
    return rows, labels


@pytest.fixture(scope="module")
def models():
    data = tickets(600)
    return {name: NaiveBayes(columns=KINDS, **given).fit(*data) for name, given in OPTIONS.items()}


cells = {
    "note": st.lists(st.sampled_from([*WORDS, "new"]), max_size=8).map(" ".join),
    "shop": st.sampled_from(["n", "s", "w", ""]),
    "gift": st.sampled_from([True, False, None]),
}
rows = st.fixed_dictionaries({"price": st.none() | st.integers(-5, 60)}, optional=cells)


def fit(X, y, **options):
    return NaiveBayes(plain=True, **options).fit(X, y)


@pytest.mark.parametrize("name", OPTIONS)
@given(row=rows)
def test_the_parts_sum_to_the_score(models, name, row):
    found, answer = models[name].explain(row), models[name].predict_one(row)
    assert (found.label, found.note) == (answer.label, answer.note)
    assert found.posterior == answer.probabilities
    parts = [found.prior_log_odds, found.offset_log_odds, *(r.log_odds for r in found.reasons)]
    assert found.log_odds == math.fsum(parts)
    against = found.posterior[found.runner_up] / found.probability
    assert math.exp(-found.log_odds) == pytest.approx(against, rel=1e-9)

    scores = {c: found.prior[c] * found.likelihood[c] for c in found.prior}
    for label, score in scores.items():
        assert score / sum(scores.values()) == pytest.approx(found.posterior[label], rel=1e-9)
        product = found.coefficient * math.prod(found.factors[label].values())
        assert product == pytest.approx(found.likelihood[label], rel=1e-9)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["label"] == found.label


@pytest.mark.parametrize("name", [name for name in OPTIONS if "tuned" not in name])
@given(row=st.fixed_dictionaries(cells))
def test_fractions_agree_with_floats(models, name, row):
    exact, floats = models[name].explain(row, exact=True), models[name].explain(row)
    assert sum(exact.posterior.values()) == 1
    for label, likelihood in exact.likelihood.items():
        assert exact.coefficient * math.prod(exact.factors[label].values()) == likelihood
        assert float(likelihood) == pytest.approx(floats.likelihood[label], rel=1e-9)
        assert float(exact.posterior[label]) == pytest.approx(floats.posterior[label], rel=1e-9)


def every_reason(*arguments):
    """A ranker's lists, with those reasons too that it would not show to a person."""
    ranker = fast.Ranker(*arguments)
    ranker.is_text[:] = False
    with mock.patch.object(fast, "_VISIBLE", 1e-12):
        return ranker.lists()


@pytest.mark.parametrize("cells_at_once", [8, 2**21])
@pytest.mark.parametrize("name", [name for name in OPTIONS if "bernoulli" not in name])
def test_reasons_for_many_rows_are_those_of_each(models, name, cells_at_once, monkeypatch):
    monkeypatch.setattr(fast, "_CELLS_AT_ONCE", cells_at_once)
    monkeypatch.setattr(fast, "_BYTES_AT_ONCE", 64 * cells_at_once)
    asked, model = tickets(30)[0], models[name]._model
    (read,) = model.read(from_memory(asked).batches())
    posterior = model.posterior(read)
    (seconds,) = runners_up(posterior.log, posterior.winners)
    found = every_reason(model, read, 3, posterior.winners, seconds)
    for row, reasons in zip(asked, found, strict=True):
        odds = {(r.column, r.value): r.log_odds for r in models[name].explain(row).reasons}
        strongest = sorted((value for value in odds.values() if value > 1e-12), reverse=True)[:3]
        assert [r.log_odds for r in reasons] == pytest.approx(strongest)
        assert [odds[r.column, r.value] for r in reasons] == pytest.approx(strongest)
    ranker = fast.Ranker(model, read, 3, posterior.winners, seconds)
    written = zip(*(column.to_pylist() for column in ranker.texts()), strict=True)
    assert [*written] == [(*map(str, row), "", "", "")[:3] for row in ranker.lists()]


pieces = st.sampled_from([*WORDS, "refunds", "Charity", "^", "-", "<s>", "ab-", "天", "^\u0301"])


@given(texts=st.lists(st.lists(pieces, max_size=8).map(" ".join), min_size=1, max_size=3))
def test_reasons_are_words_and_phrases_of_the_text_and_lose_nothing(texts):
    model = NaiveBayes(columns="text").partial_fit(
        ["refund ^ - charged ab-", "<s> crash please 天 refund", "- ^ login"], ["a", "b", "b"]
    )
    (read,) = model._model.read(from_memory(texts).batches())
    first, second = np.zeros(len(texts), int), np.ones(len(texts), int)
    pro, contra = (
        every_reason(model._model, read, 99, *pair) for pair in [(first, second), (second, first)]
    )
    for text, ours, theirs, log in zip(
        texts, pro, contra, model.predict_log_proba(texts), strict=True
    ):
        found = model.explain(text)
        assert found.log_odds == pytest.approx(abs(log[0] - log[1]))
        sign = 1 if found.label == "a" else -1
        odds = {r.value: sign * r.log_odds for r in found.reasons if abs(r.log_odds) > 1e-12}
        assert odds.keys() <= set(Tokenizer(3, punctuation=True).terms(text))
        listed = {r.value: r.log_odds for r in ours} | {r.value: -r.log_odds for r in theirs}
        assert listed == pytest.approx(odds)


def test_new_words_share_the_stem_that_is_known():
    model = NaiveBayes(columns=KINDS, char_ngrams=0).fit(*tickets(600))
    found = model.explain({"note": "refunds refunded today"})
    one, other = (reason for reason in found.reasons if reason.column == "note")
    assert {one.value, other.value} == {"refunds", "refunded"}
    assert (one.log_odds, one.counts) == (other.log_odds, None)
    assert [unused.value for unused in found.unused if unused.column == "note"] == ["today"]


def test_a_bernoulli_reason_is_for_presence_instead_of_absence():
    model = fit(["red pink", "red", "blue", "blue pink"], list("aabb"), text_model="bernoulli")
    (read,) = model._model.read(from_memory(["red pink"]).batches())
    ((reason,),) = fast.Ranker(model._model, read, 1, np.array([0]), np.array([1])).lists()
    present, absent = (np.subtract(*log) for log in model.predict_log_proba(["red pink", "pink"]))
    assert (reason.value, reason.log_odds) == ("red", pytest.approx(present - absent))


def test_a_tuned_model_has_one_reason_for_a_cell_and_its_crosses_underneath(models):
    found = models["tuned"].explain({"shop": "n", "gift": True, "price": 35})
    assert sorted(reason.column for reason in found.reasons) == ["gift", "price", "shop"]
    assert any({"gift", "shop"} <= set(each.column.split(" × ")) for each in found.crosses)
    assert "parts of these feature crosses" in str(found)


def test_a_cross_is_credited_to_the_columns_that_make_the_difference():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(4000, 3))
    # The first column decides most, the second only beside it, and the third never.
    y = random.random(4000) < np.array([[0.1, 0.1], [0.6, 0.95]])[X[:, 0], X[:, 1]]
    model = NaiveBayes().fit(X, y)
    found = model.explain([1, 1, 1])
    odds = {reason.column: reason.log_odds for reason in found.reasons}
    assert found.crosses
    assert odds["x0"] > 2 * odds["x1"] > 0.5
    assert abs(odds.get("x2", 0)) < 0.1


def test_no_cell_is_blamed_for_taking_back_what_others_count_twice():
    random = np.random.default_rng(1)
    online, extras = random.random(5000) < 0.7, random.random((5000, 4)) < 0.5
    # Every extra is "none" for just the customers who are not online, and who seldom leave.
    X = np.where(online[:, None], np.where(extras, "yes", "no"), "none").tolist()
    y = random.random(5000) < np.where(online, 0.7 - 0.15 * extras @ [2, 1, 0.5, 0.2], 0.05)
    model = NaiveBayes(columns="category").fit(X, y)
    found = model.explain(["none"] * 4)
    assert found.label is False
    assert found.crosses
    assert min(reason.log_odds for reason in found.reasons) > -1e-9
    assert found.log_odds == pytest.approx(math.log(found.probability / found.posterior[True]))


@given(st.lists(st.tuples(*[st.integers(-9, 9).map(float)] * 3), min_size=1))
def test_passing_on_corrections_keeps_the_sum_and_only_shrinks_effects(columns):
    whole, shared, marginal = np.array(columns).T[:, :, None]
    result = effects._passed_on(whole, effects.double_counting(whole, shared, marginal))
    assert result.sum() == pytest.approx(whole.sum())
    assert (result * whole >= -1e-9).all()
    assert (np.abs(result) <= np.abs(whole) + 1e-9).all()


def test_reasons_in_a_table_are_whole_and_share_no_word():
    column, value = "a long name " * 5, "a long value " * 5
    X = [{"note": "refund my card", column: value}, {"note": "late parcel", column: "other"}]
    model = fit(X, ["a", "b"], ngrams=2, columns={"note": "text", column: "category"})
    (read,) = model._model.read(from_memory(X[:1]).batches())
    (found,) = fast.Ranker(model._model, read, 9, np.array([0]), np.array([1])).lists()
    words = [word for r in found if r.column == "note" for word in r.value.split()]
    assert sorted(words) == ["card", "my", "refund"]
    assert any(column.strip() in str(r) and value.strip() in str(r) for r in found)


def test_a_column_named_counts_is_not_the_bag_of_counts():
    X = [{"counts": "red", "red": 3, "blue": 0}, {"counts": "blue", "red": 0, "blue": 2}]
    model = fit(X, ["a", "b"], columns={"counts": "category", "red": "counts", "blue": "counts"})
    for found in model.explain(X[0]), model.explain(X[0], exact=True):
        assert found.factors["a"].keys() == {"counts=red", "(counts)=red"}
        assert {r.column: r.times for r in found.reasons} == {"counts": 1, "(counts)": 3}


@pytest.mark.parametrize(("cell", "unused"), [(2, ("2", "unseen")), (None, ("", "empty"))])
def test_a_third_value_in_a_binary_column_is_unseen(cell, unused):
    model = fit([{"gift": 0}, {"gift": 1}], ["a", "b"])
    assert [(each.value, each.why) for each in model.explain({"gift": cell}).unused] == [unused]


def test_a_reason_has_its_counts():
    (reason,) = fit(["red red", "blue"], ["a", "b"]).explain("red red red").reasons
    assert (reason.column, reason.value, reason.times, reason.counts) == ("text", "red", 3, (2, 0))
    assert reason.log_odds == pytest.approx(3 * math.log(9 / 4))
    assert str(reason) == "text=red (+2.43)"


def test_what_was_no_evidence_is_listed_with_the_cause(models):
    row = {"note": "refund today", "shop": "west", "price": "n/a", "colour": "red"}
    found = models["multinomial"].explain(row)
    assert {(unused.column, unused.value, unused.why) for unused in found.unused} == {
        ("note", "today", "unseen"),
        ("shop", "west", "unseen"),
        ("price", "", "empty"),
        ("gift", "", "absent"),
        ("colour", "", "not a column of the model"),
    }
    assert "No evidence (unseen): note=today, shop=west" in str(found)


def test_a_row_of_unknown_words_has_the_prior_and_a_note():
    found = fit(["x", "y " * 9], ["a", "b"]).explain("three new words")
    assert (found.posterior, found.reasons) == ({"a": 0.5, "b": 0.5}, ())
    assert "Note: no known evidence." in str(found)


def test_a_class_that_is_ruled_out_gives_infinite_odds():
    found = fit(["red", "blue"], ["a", "b"], smoothing=0).explain("red")
    assert (found.runner_up, found.log_odds, found.to_dict()["log_odds"]) == ("b", math.inf, "inf")


def test_one_class_has_no_runner_up():
    found = fit(["red"], ["a"]).explain("red")
    assert (found.runner_up, found.log_odds) == (None, 0)
    assert str(found) == "a, with probability 1.0000: the model has no other class."


def test_a_long_document_prints_its_strongest_parts():
    words = [f"w{number}" for number in range(3000)]
    found = fit([" ".join(words), "w7 " * 50], ["a", "b"]).explain(" ".join(words))
    assert len(found.reasons) == 3000
    assert len(str(found).splitlines()) < 25
    assert "w7" in str(found)
    assert "(2,985 weaker)" in str(found)


@pytest.mark.parametrize("exact", [False, True])
def test_users_text_stays_text(exact):
    hostile = "<img src=x>$\x1b[2J\n"
    model = fit([{f"{hostile}c": f"{hostile}v"}] * 2, [f"{hostile}a", "b"], columns="category")
    found = model.explain({f"{hostile}c": f"{hostile}v", f"{hostile}d": 1}, exact=exact)
    assert "\x1b" not in str(found)
    assert "<img" not in found._repr_html_()
    assert "&lt;img src=x&gt;<span>$</span>\\x1b[2J\\na" in found._repr_html_()


@pytest.mark.parametrize("options", [{"plain": True}, {}])
def test_an_explanation_can_be_pickled_and_outlasts_later_learning(options):
    rows, labels = tickets(200)
    model = NaiveBayes(columns=KINDS, **options).fit(rows[:100], labels[:100])
    expected, unread = model.explain(rows[0]).to_dict(), model.explain(rows[0])
    model.partial_fit(rows[100:], labels[100:])
    assert model.explain(rows[0]).to_dict() != expected
    assert pickle.loads(pickle.dumps(unread)).to_dict() == unread.to_dict() == expected


def test_the_working_is_written_out():
    found = fit(["red red blue", "blue green"], ["a", "b"]).explain("red red blue", exact=True)
    lines = [" ".join(line.split()) for line in str(found).splitlines()]
    assert lines[3:9] == [
        "P(a) 1/2",
        "P(text=red | a)^2 (2 + 1)/(3 + 3) (3/6)^2",
        "P(text=blue | a) (1 + 1)/(3 + 3) 2/6",
        "multinomial coefficient 3!/(2! 1!) 3",
        "P(row | a) 3 × (3/6)^2 × 2/6 1/4",
        "P(a) × P(row | a) 1/2 × 1/4 1/8",
    ]
    assert "P(a | row) (1/8) / (149/1000) 125/149 ≈ 0.8389" in lines
    assert found.to_dict()["posterior"] == {"a": "125/149", "b": "24/149"}


def test_settings_are_the_fractions_that_were_meant():
    model = NaiveBayes(plain=True, smoothing=0.1, prior={"a": 1 / 3, "b": 2 / 3})
    found = model.fit(["red red", "blue"], ["a", "b"], [0.25, 1]).explain("red", exact=True)
    assert found.prior == {"a": F(1, 3), "b": F(2, 3)}
    assert found.likelihood == {"a": F(6, 7), "b": F(1, 12)}


def test_a_long_document_is_exact_and_prints_rounded():
    found = fit(["red red", "blue"], ["a", "b"]).explain("red " * 5000, exact=True)
    assert found.posterior["a"] / found.posterior["b"] == F(9, 4) ** 5000
    assert found.log_odds == pytest.approx(5000 * math.log(9 / 4))
    assert len(str(found)) < 2000
    assert found.to_dict()["posterior"]["b"] == "≈1.223e-1761"


@pytest.mark.parametrize(
    ("options", "X", "weights", "row", "message"),
    [
        ({"plain": False}, ["red", "blue"], None, "red", "plain=True"),
        ({"columns": "number"}, [[1], [3]], None, [2], "density is not a fraction"),
        ({"columns": "counts"}, [[1, 0], [1, 2]], None, [0.5, 1], "not whole"),
        ({}, ["red", "blue"], [0.1, 1], "red", "kept rounded"),
        ({"text_model": "complement", "smoothing": 0}, ["red", "blue"], None, "red", "by 0"),
        ({"columns": "counts"}, [[1, 0], [1, 2]], None, [1e12, 1], "100,000 digits"),
    ],
)
def test_what_has_no_exact_working_is_refused(options, X, weights, row, message):
    model = NaiveBayes(**{"plain": True, **options}).fit(X, ["a", "b"], weights)
    with pytest.raises(NaivelyError, match=message):
        model.explain(row, exact=True)


def test_columns_that_are_crossed_twice_are_one_entry():
    rows = [{"a": a, "b": b} for a in "xy" for b in "uv"] * 30
    model = NaiveBayes().fit(rows, [(row["a"] == "x") == (row["b"] == "u") for row in rows])
    counted, cuts = model._model, [Discretizer(name, "value") for name in "ab"]
    crosses = [FeatureCross(tuple(cuts)), FeatureCross(tuple(cuts[::-1]))]
    tally = Tally(tuple(dict.fromkeys([*counted.tally.plan, *crosses])))
    source = with_target(from_memory(rows), model.predict(rows), None)
    tally.count(labelled(Rows(counted.schema, next(source.batches()))))
    tuning = Tuning(estimators=tuple(CrossLift(cross, 1) for cross in crosses))
    model._fitted = counted.replace(tally=tally, tuning=tuning)
    found = model.explain(rows[0])
    assert [(each.column, each.value) for each in found.crosses] == [("a × b", "x × u")]
    assert found.crosses[0].log_odds == pytest.approx(found.log_odds)
    assert list(found.factors[True]) == ["a × b=x × u"]


def test_reasons_for_a_person_are_words():
    texts = [f"# {n} : crash 💥 !" for n in range(30)] + [f"add {n} please" for n in range(30)]
    model = NaiveBayes().fit(texts, ["bug"] * 30 + ["idea"] * 30)
    assert "#" in {reason.value for reason in model.explain("# crash 💥 !").reasons}
    said = model.predict_one("# crash 💥 !", explain=5).reasons
    words = [word for each in said for word in each.removeprefix("text=").split()[:-1]]
    assert sorted(words) == ["crash", "💥"]

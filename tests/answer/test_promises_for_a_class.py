import re
from contextlib import suppress

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.apps.cli import main
from naively.base.statistics import exceeds
from naively.model.model import Model


def claims(size, seed):
    """Made-up rows, of which about 8% are fraud and 35% are errors."""
    random = np.random.default_rng(seed)
    y = random.choice(["fraud", "error", "fine"], size, p=[0.08, 0.35, 0.57])
    X = random.normal(size=(size, 2)) + np.column_stack([1.8 * (y == "fraud"), y == "error"])
    return X, y


@pytest.fixture(scope="module", params=[True, False], ids=["plain", "tuned"])
def model(request):
    return NaiveBayes(plain=request.param).fit(*claims(5000, 0))


X, Y = claims(20_000, 1)


def flagged(decisions):
    return np.array(decisions.predictions) == "fraud"


@pytest.mark.parametrize("recall", [0.5, 0.8])
def test_a_recall_holds_on_new_rows_without_flagging_many_more(model, recall):
    flags = flagged(model.decide(X, positive="fraud", recall=recall))
    scores = model.predict_proba(X)[:, 2]
    hindsight = np.mean(scores >= np.quantile(scores[Y == "fraud"], 1 - recall))
    assert flags[Y == "fraud"].mean() >= recall
    assert flags.mean() <= hindsight + 0.1


@pytest.mark.parametrize("precision", [0.3, 0.5])
def test_a_precision_holds_on_new_rows(model, precision):
    flags = flagged(model.decide(X, positive="fraud", precision=precision))
    assert precision <= np.mean(Y[flags] == "fraud") < precision + 0.2


def test_other_rows_get_the_best_other_class_and_all_get_the_probability(model):
    p = model.predict_proba(X)
    for least in 0.1, 0.9:
        decisions = model.decide(X, positive="fraud", min_probability=least)
        expected = np.where(p[:, 2] >= least, "fraud", model.classes_[p[:, :2].argmax(axis=1)])
        assert decisions.predictions == expected.tolist()
    assert decisions.table.column_names == ["prediction", "probability", "p_fraud", "note"]
    assert decisions.table["p_fraud"].to_numpy() == pytest.approx(p[:, 2])
    assert model.decide(X, positive="fraud").predictions == model.predict(X).tolist()


def test_the_printed_threshold_flags_the_same_rows(model):
    promised = model.decide(X, positive="fraud", recall=0.8)
    least = float(re.search(r"probability of ([\d.]+)\.", str(promised))[1])
    again = model.decide(X, positive="fraud", min_probability=least)
    assert again.predictions == promised.predictions


@pytest.mark.parametrize("target", ["recall", "precision"])
def test_a_refusal_names_a_level_that_is_granted(model, target):
    with pytest.raises(NaivelyError, match=f"cannot support a {target} of 0.999 for") as refusal:
        model.decide(X[:1], positive="fraud", **{target: 0.999})
    best = float(re.search(r"Ask for ([\d.]+) or less", str(refusal.value))[1])
    assert model.decide(X[:1], positive="fraud", **{target: best}).promise.level == best
    with pytest.raises(NaivelyError):
        model.decide(X[:1], positive="fraud", **{target: best + 0.001})


def test_a_refusal_advises_no_precision_below_the_share_of_the_class():
    rows, y = claims(600, 0)
    model = NaiveBayes(plain=True).fit(rows, y, np.where(np.arange(600) < 20, 100.5, 0.01))
    with pytest.raises(NaivelyError, match=r"worth only \d+ independent rows?\. Train on more"):
        model.decide(rows, positive="fraud", precision=0.5)


def test_heavy_weights_on_few_rows_add_no_confidence():
    rows, y = claims(600, 0)
    heavy = NaiveBayes(plain=True).fit(rows, y, np.where(y == "fraud", 20, 1))
    with pytest.raises(NaivelyError, match="cannot support"):
        heavy.decide(rows, positive="fraud", recall=0.95)


def test_nothing_is_promised_from_a_date_that_predicts_only_through_neighbours():
    days = np.datetime64("2024-01-01") + np.arange(900) // 3
    rows = [{"when": str(day), "x": np.cos(n), "y": n // 100 % 2} for n, day in enumerate(days)]
    with pytest.warns(NaivelyWarning):
        model = naively.train(rows, "y")
    with pytest.raises(NaivelyError, match=r"Train with columns=\{'when': 'ignore'\}"):
        model.decide(rows, positive=1, recall=0.5)
    assert naively.train(rows, "y", columns={"when": "ignore"}).decide(rows, positive=1, recall=0.5)


@pytest.mark.parametrize("confidence", [0.95, 0.9998])
@pytest.mark.parametrize("level", [0.2, 0.8, 0.95])
def test_the_test_of_a_share_is_near_the_exact_binomial_one(level, confidence):
    for rows in 60, 200, 1000:
        right = np.arange(rows + 1)
        exact = binom.sf(right - 1, rows, level) <= 1 - confidence
        assert np.count_nonzero(exceeds(right / rows, rows, level, confidence) != exact) <= 1


def test_a_precision_that_ignoring_the_rare_class_meets_is_warned_of(model):
    with pytest.warns(NaivelyWarning, match="add positive='fraud'"):
        model.decide(X[:1], precision=0.7)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"recall": 0.8}, "as in positive='fraud'"),
        ({"positive": "frad"}, "Did you mean 'fraud'"),
        ({"positive": ["fraud"]}, "Give one class"),
        ({"positive": "fraud", "recall": 80}, "from 0 to 1"),
        ({"positive": "fraud", "recall": 0.8, "precision": 0.2}, "both set the threshold"),
        ({"positive": "fraud", "recall": 0.8, "prior": "uniform"}, "recall was measured without"),
        ({"positive": "fraud", "recall": 0.8, "costs": {("fraud", "fine"): 5}}, "chooses another"),
    ],
)
def test_options_that_cannot_apply_are_refused(model, options, said):
    with pytest.raises(NaivelyError, match=said):
        model.decide(X[:1], **options)


def test_a_model_without_scores_is_told_to_tune_and_that_works():
    rows, y = claims(1000, 0)
    model = NaiveBayes(plain=True).fit(rows, y)
    inner = model._model
    released = msgspec.structs.replace(inner.held_out, by_class={})
    model._fitted = Model(inner.schema, inner.options, inner.tally, inner.tuning, released)
    for _ in range(2):
        with pytest.raises(NaivelyError, match=r"Run model\.tune"):
            model.decide(rows, positive="fraud", recall=0.5)
        model.partial_fit(rows[:9], y[:9])
    assert model.tune(rows, y).decide(rows, positive="fraud", recall=0.5).promise.recall > 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"min_probability": 0.7},
        {"positive": "fraud", "recall": 0.8, "explain": 2},
        {"costs": {("fraud", "fine"): 9}, "prior": "uniform"},
    ],
)
def test_one_row_is_decided_as_in_a_table(model, options):
    table = model.decide(X[:12], proba=True, **options).table.to_pylist()
    for row, cells in zip(X, table, strict=False):
        one = model.predict_one(row, **options)
        assert (one.label, one.note) == (cells["prediction"], cells["note"])
        assert one.probability == pytest.approx(cells["probability"])
        assert one.probabilities["fraud"] == pytest.approx(cells["p_fraud"])
        assert one.expected_cost == pytest.approx(cells.get("expected_cost"))
        assert list(one.reasons) == [cells[n] for n in ("reason_1", "reason_2") if cells.get(n)]
    with pytest.raises(NaivelyError, match="no option 'keep'"):
        model.predict_one(X[0], keep="x0")


def test_the_commands_lead_with_a_rare_class_and_their_advice_works(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows, y = claims(1500, 0)
    lines = [f"{x:.3f},{int(label == 'fraud')}" for x, label in zip(rows[:, 0], y, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(["amount,fraud", *lines]))
    for command in "train a.csv --label fraud -o m", "test m a.csv":
        assert main(command.split()) == 0
        printed = capsys.readouterr().out.lower()
        assert printed.index("average precision") < printed.rindex("accuracy")
        assert "--positive 1 and --recall" in printed
    assert main(["predict", "m", "a.csv", "--positive", "1", "--recall", "0.8"]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("prediction,probability,p_1,note")
    assert "For a recall of 80%" in printed.err
    assert naively.evaluate("a.csv", "fraud", plain=True, positive=0).positive == "0"


def test_reasons_are_for_the_positive_class_whatever_the_answer():
    model = NaiveBayes(plain=True).fit(["cash cash", *["hello there"] * 9], ["spam", *["ham"] * 9])
    (row,) = model.decide(["hello hello cash"], positive="spam", explain=2).table.to_pylist()
    assert (row["prediction"], row["reason_1"], row["reason_2"]) == ("ham", "text=cash (+2.53)", "")


def test_a_model_with_trees_is_granted_a_precision_that_it_keeps(public_data):
    """With held-out scores that understate the trees, half of these splits are refused."""
    rows, kept = pd.read_csv(public_data / "tables/bank.csv.gz", dtype=str), []
    for seed in range(1000, 1010):
        tested = np.random.RandomState(seed).permutation(len(rows)) < 0.3 * len(rows)
        model = naively.train(rows[~tested], "class")
        with suppress(NaivelyError):
            answers = model.decide(rows[tested], positive="yes", precision=0.5).predictions
            kept.append(np.mean(rows[tested]["class"][np.array(answers) == "yes"] == "yes"))
    assert len(kept) >= 7
    assert min(kept) >= 0.5

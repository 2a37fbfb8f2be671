import re

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import binomtest

import naively
from naively import NaiveBayes, NaivelyError
from naively.answer.promises import Aim, written_probability
from naively.base.statistics import interval
from naively.model.history import LeaveOneOutScores
from tests.tickets import KINDS, tickets

ROWS = tickets(600, clarity=0.5)


def trained(rows=ROWS, **options):
    return naively.train(rows, "team", columns=KINDS, **{"plain": True} | options)


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_is_wilsons(rows, share):
    right = round(rows * share)
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert interval(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("plain", [True, False])
def test_the_promise_holds_on_new_rows_without_giving_up_many(plain):
    new = tickets(3000, seed=99, clarity=0.5)
    truth = np.array([row["team"] for row in new], object)
    for seed in range(4):
        model = trained(tickets(1000, seed, clarity=0.5), plain=plain)
        decisions = model.decide(new, precision=0.95)
        right = np.mean(np.array(decisions.predictions, object) == truth)
        assert model.score(new) < 0.95 <= right / decisions.coverage
        assert decisions.coverage == pytest.approx(decisions.promise.coverage, abs=0.06)
        assert decisions.coverage > 0.5


def test_a_precision_out_of_reach_names_one_within_it():
    model = trained()
    with pytest.raises(NaivelyError, match=r"cannot support a precision of 0.999") as refusal:
        model.decide(ROWS, precision=0.999)
    best = float(re.search(r"Ask for ([\d.]+) or less", str(refusal.value))[1])
    assert model.decide(ROWS, precision=best).coverage > 0
    with pytest.raises(NaivelyError, match="cannot support"):
        model.decide(ROWS, precision=best + 0.001)


def test_a_threshold_with_low_coverage_needs_a_higher_confidence():
    def promised(rows, right):
        curve = ((9.0, 1000, right), (0.0, rows, 0.8 * rows))
        held_out = LeaveOneOutScores(rows=rows, accuracy=0.8, baseline=0.5, log_loss=1, curve=curve)
        return Aim(model.replace(scores=held_out), "precision", 0.95, None).promise()

    model = trained()._model
    assert promised(5000, 970).coverage == 0.2
    assert promised(50_000, 995).coverage == 0.02
    with pytest.raises(NaivelyError, match="cannot support"):
        promised(50_000, 970)


def test_neither_copies_nor_a_few_heavy_rows_add_certainty():
    def independent_rows(rows, **options):
        held_out = trained(rows, **options)._model.held_out
        return held_out.rows * held_out.independence

    assert independent_rows(ROWS * 3) == pytest.approx(600)
    weights = np.where(np.arange(600) < 50, 5, 0.01)
    weighted = [row | {"w": weight} for row, weight in zip(ROWS, weights, strict=True)]
    kish = weights.sum() ** 2 / (weights**2).sum()
    assert independent_rows(weighted, weight="w") == pytest.approx(kish)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.partial_fit(ROWS[:5]),
        lambda model: model.forget(ROWS[:5]),
        lambda model: naively.merge([model, model]),
    ],
    ids=["learn", "forget", "merge"],
)
def test_a_promise_outlives_a_change_of_the_counts(plain, change):
    before = trained(plain=plain).decide(ROWS, precision=0.9).coverage
    assert change(trained(plain=plain)).decide(ROWS, precision=0.9).coverage >= before - 0.05


def test_a_changed_prior_voids_the_promise():
    model = trained()
    assert model.decide(ROWS, precision=0.9, prior="empirical").coverage > 0.5
    with pytest.raises(NaivelyError, match="measured without prior"):
        model.decide(ROWS, precision=0.9, prior="uniform")


def test_a_large_plain_model_needs_tune_first():
    X, y = ["red", "blue"] * 30_000, ["a", "b"] * 30_000
    model = NaiveBayes(plain=True).fit(X, y)
    with pytest.raises(NaivelyError, match=r"one pass over a large input. Run model.tune"):
        model.decide(["red"], precision=0.99)
    assert "no leave-one-out scores" in str(model.show())
    assert model.tune(X, y).decide(["red", "x"], precision=0.99).predictions == ["a", None]
    assert "no leave-one-out scores" not in str(model.show())


@pytest.mark.parametrize(
    ("margin", "text"), [(0, "0.500"), (np.log(9), "0.900"), (46.0517, "1 - 1.0e-20"), (1e300, "1")]
)
def test_a_threshold_is_written_with_enough_digits_to_differ_from_one(margin, text):
    assert written_probability(margin) == text

import copy
import json

import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaiveBayes, NaivelyError
from tests.customers import TRAIN, customers, trained

FRESH = customers(600, 1)
either = pytest.mark.parametrize("plain", [False, True], ids=["tuned", "plain"])
THIRD = np.arange(len(FRESH)) % 3 == 0


def changes(drift):
    return {c.name: [change.kind for change in c.changes] for c in drift.columns if c.drifted}


@either
def test_fresh_rows_raise_few_false_alarms(plain):
    sizes = [5, 30, 100, 400] * 5
    drifts = [trained(plain).drift(customers(size, 10 + seed)) for seed, size in enumerate(sizes)]
    assert sum(drift.drifted for drift in drifts) <= 1


@either
@pytest.mark.parametrize(
    ("column", "cells", "kind", "words"),
    [
        ("plan", FRESH["plan"].mask(THIRD, "Team"), "new values", "0% → 33%, such as 'Team'"),
        ("region", FRESH["region"].mask(THIRD, "east"), "mix", "'east' 2"),
        ("spend", FRESH["spend"].mask(THIRD), "gaps", "0% → 33%"),
        ("spend", FRESH["spend"] + 8, "shift", "mean 4"),
        ("note", FRESH["note"].mask(THIRD, "kaputt schon wieder"), "new words", "'kaputt'"),
        ("note", FRESH["note"].mask(THIRD, ""), "gaps", "0% → 33%"),
        ("joined", FRESH["joined"].mask(THIRD), "gaps", "0% → 33%"),
    ],
)
def test_it_says_which_column_changed_and_how(plain, column, cells, kind, words):
    drift = trained(plain).drift(FRESH.assign(**{column: cells}))
    assert drift.drifted
    assert changes(drift).keys() == {column}
    assert kind in changes(drift)[column]
    assert words in repr(drift)


@either
def test_a_wider_spread_is_drift(plain):
    wider = FRESH.assign(spend=45 + 2.5 * (FRESH["spend"] - 45))
    assert changes(trained(plain).drift(wider)).keys() == {"spend"}


@either
def test_another_mix_of_classes_is_drift(plain):
    drift = trained(plain).drift(FRESH[(FRESH["churn"] == "yes") | THIRD])
    assert drift.predictions.description.startswith("'yes' ")


def test_columns_come_by_their_share_of_the_evidence():
    columns = trained().drift(FRESH).columns
    assert {column.name for column in columns[:3]} == {"plan", "spend", "note"}
    assert sum(column.importance for column in columns) == pytest.approx(1)


@either
def test_a_harmless_shift_in_a_huge_batch_is_no_alarm(plain):
    x = np.random.default_rng(0).normal(size=(220_000, 1))
    model = NaiveBayes(plain=plain).fit(x[:20_000], x[:20_000, 0] > 0)
    assert not model.drift(x[20_000:] + 0.1).drifted
    assert model.drift(x[20_000:21_000] + 0.5).drifted


def test_later_dates_are_an_alarm_only_if_the_model_relies_on_them():
    later = FRESH.assign(joined="2024-06-01")
    drift = trained().drift(later)
    assert not drift.drifted
    assert "(no alarm)" in repr(drift)
    dated = TRAIN[["joined", "region"]].assign(churn=TRAIN["joined"] > "2023-07")
    assert "joined" in changes(naively.train(dated, "churn").drift(later))


def test_learning_a_batch_ends_its_drift():
    new = customers(2000, 2).assign(plan="Team", churn="moved")
    with pytest.warns(naively.NaivelyWarning):
        model = copy.deepcopy(trained()).partial_fit(new)
    mixed = pd.concat([FRESH[:200], customers(400, 3).assign(plan="Team")])
    assert "plan" in changes(trained().drift(mixed))
    assert changes(model.drift(mixed)) == {}


def test_chunks_add_up_to_the_whole(monkeypatch):
    rows = FRESH.assign(spend=FRESH["spend"] + 8, plan=FRESH["plan"].mask(THIRD, "Team"))
    whole = repr(trained().drift(rows))
    monkeypatch.setattr("naively.model.model._CELLS_AT_ONCE", 200)
    assert repr(trained().drift(rows)) == whole


@either
@pytest.mark.parametrize("cell", [None, 1.7e308, -1.7e308, 0])
def test_extreme_batches_give_strict_json(plain, cell):
    drift = trained(plain).drift(FRESH.assign(spend=cell))
    assert json.loads(json.dumps(drift.to_dict(), allow_nan=False))["drifted"] is True


@either
@pytest.mark.parametrize("in_file", [False, True])
def test_rows_count_by_their_weights(plain, in_file, tmp_path):
    def survey(seed):
        """Half the rows are rural, and stand for a tenth of the people."""
        random = np.random.default_rng(seed)
        rural = random.random(1500) < 0.5
        age = random.normal(40 + 15 * rural, 10).round()
        place, votes = np.where(rural, "rural", "town"), age + random.normal(0, 9, 1500) > 48
        return pd.DataFrame({"place": place, "age": age, "votes": votes, "w": 9 - 8 * rural})

    def drift(rows):
        rows.to_csv(tmp_path / "new.csv", index=False)
        return model.drift(tmp_path / "new.csv" if in_file else rows)

    model = naively.train(survey(0), "votes", weight="w", plain=plain)
    assert (drift(survey(1)).drifted, drift(survey(1)).rows) == (False, 1500)
    for unweighted in (1, None):
        assert changes(drift(survey(1).assign(w=unweighted))).keys() == {"place", "age"}


def test_no_rows_is_an_error():
    with pytest.raises(NaivelyError, match="no rows"):
        trained().drift(FRESH[:0])


def skewed(size, seed, values, power):
    """Rows of many classes, with a column that gives half of them away and one of many codes."""
    random = np.random.default_rng(seed)
    chances = 1 / np.arange(3, values + 3) ** power
    label, code, noise = random.choice(values, (3, size), p=chances / chances.sum())
    hint = np.where(random.random(size) < 0.5, label, noise)
    return pd.DataFrame({"hint": hint, "code": code, "label": label % 300}).astype(str).radd("v")


@pytest.mark.parametrize(("values", "power"), [(300, 1), (400, 0), (5000, 0.7)])
def test_many_classes_or_values_raise_few_false_alarms(values, power):
    model = naively.train(skewed(2000, 0, values, power), "label", columns="category")
    sizes = [30, 300, 2000, 20_000] * 2
    drifts = [model.drift(skewed(size, 1 + n, values, power)) for n, size in enumerate(sizes)]
    assert not any(drift.drifted for drift in drifts)
    batch = skewed(2000, 9, values, power)
    moved = model.drift(batch.assign(code=batch["code"].mask(batch.index % 4 == 0, "v1")))
    assert changes(moved) == {"code": ["mix"]}
    assert moved.columns[-1].changes[0].description.startswith("'v1' ")
    assert model.drift(batch[batch["hint"].isin([f"v{n}" for n in range(20)])]).predictions

"""When trees are grown, and what they add."""

import copy
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import naively
from naively.model.trees import Forest, digest
from tests.export.node import assert_agrees


def rings(size, seed=0):
    """The class changes with the distance from a centre, which depends on a shop."""
    random = np.random.default_rng(seed)
    x, y, shop = (
        random.uniform(-1, 1, size),
        random.uniform(-1, 1, size),
        random.integers(6, size=size),
    )
    is_odd = (2.5 * np.hypot(x - 0.3 * (shop % 2), y)).astype(int) % 2 ^ (
        random.random(size) < 0.05
    )
    return pd.DataFrame({"x": x, "y": y, "shop": [f"shop {n}" for n in shop], "class": is_odd})


def forests(model):
    return Forest.among(model._model.tally.plan)


@pytest.fixture(scope="module")
def model():
    return naively.train(rings(4000), "class", n_jobs=1)


def test_trees_find_fine_structure_and_the_printed_accuracy_holds(model):
    new = rings(4000, seed=1)
    accuracy = np.mean(model.predict(new) == new["class"])
    assert forests(model)
    assert accuracy > 0.87
    assert accuracy - 0.025 < model._model.held_out.accuracy < accuracy + 0.01


def test_the_order_of_rows_and_columns_and_the_threads_play_no_part(model):
    shuffled = rings(4000).sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled["shop"] = pd.Categorical(shuffled["shop"], [f"shop {n}" for n in range(5, -1, -1)])
    other = naively.train(shuffled, "class", n_jobs=3)
    assert other._model.tally == model._model.tally
    np.testing.assert_array_equal(other.predict_proba(shuffled), model.predict_proba(shuffled))


def test_noise_gets_no_trees_and_prints_chance():
    rows = rings(4000).assign(**{"class": np.random.default_rng(5).integers(2, size=4000)})
    model = naively.train(rows, "class")
    assert not forests(model)
    assert model._model.held_out.accuracy < 0.525


def test_what_a_cross_says_as_well_gets_no_trees():
    rows = rings(4000)
    rows["class"] = (rows["x"] > 0) ^ (rows["shop"] < "shop 3") ^ (np.arange(4000) % 10 == 0)
    rows["x"] = rows["x"] > 0
    assert not forests(naively.train(rows, "class"))


def test_a_value_of_one_row_is_not_kept_in_the_plan():
    rows = rings(4000)
    rows.loc[0, "shop"] = "a private name"
    (forest,) = forests(naively.train(rows, "class"))
    listed = {value for each in forest.slottings for value in each.values}
    assert listed == set(map(digest, rows["shop"][1:]))


def unpacked(model, path):
    model.save(path)
    size, packed = struct.unpack_from("<QQ", content := path.read_bytes(), 24)
    return pa.decompress(content[40 : 40 + packed], size, "zstd", asbytes=True)


@pytest.fixture(scope="module", params=["category", "text"])
def forgetting(request):
    """A model, the rows of one customer, and a copy of the model that has forgotten those."""
    rows = rings(4000).replace({"shop 1": "lovelace"})
    whole = naively.train(rows, "class", columns={"shop": request.param}, n_jobs=1)
    assert "shop" in forests(whole)[0].columns
    gone = rows[rows["shop"] == "lovelace"]
    return whole, gone, copy.deepcopy(whole).forget(gone)


def test_a_forgotten_value_leaves_the_file_and_the_exports(forgetting, tmp_path):
    whole, _, rest = forgetting
    assert b"lovelace" in unpacked(whole, tmp_path / "whole")
    assert b"lovelace" not in unpacked(rest, tmp_path / "rest")
    assert "lovelace" in whole.to_js()
    assert "lovelace" not in rest.to_js()


def test_a_forgotten_value_is_no_evidence(forgetting):
    _, gone, rest = forgetting
    (trees,) = (e for feature, e in rest._model.by_feature if isinstance(feature, Forest))
    row = gone[["x", "y", "shop"]].iloc[0].to_dict()
    forgotten, new = (rest._model.read_one(each) for each in (row, row | {"shop": "new"}))
    np.testing.assert_array_equal(trees.score(forgotten)[0], trees.score(new)[0])
    assert not dict(trees.by_column(forgotten))["shop"].any()
    assert [(each.value, each.why) for each in rest.explain(row).unused] == [("lovelace", "unseen")]


def test_javascript_knows_only_the_values_that_have_rows(forgetting):
    whole, gone, rest = forgetting
    asked = [{"x": 0.3, "y": y, "shop": shop} for y in (0, 0.5) for shop in ("lovelace", "shop 2")]
    for model in (whole, rest, naively.train(gone, "class", like=whole)):
        assert_agrees(model, [*asked, {"shop": "lovelace"}, {"shop": digest("lovelace")}])


def test_nothing_is_hashed_once_every_listed_value_is_found(model, monkeypatch):
    monkeypatch.setattr("naively.model.trees.digest", None)
    assert len(model.predict(rings(50).replace({"shop 1": "a new shop"}))) == 50


def test_a_forgotten_value_returns_with_its_rows(forgetting, tmp_path):
    whole, gone, rest = forgetting
    rest.save(tmp_path / "rest")
    learned = naively.load(tmp_path / "rest").partial_fit(gone)
    merged = naively.merge([rest, naively.train(gone, "class", like=whole)])
    for again in (learned, merged):
        np.testing.assert_array_equal(again.predict_proba(gone), whole.predict_proba(gone))
        assert "lovelace" in again.to_js()


def test_an_unseen_value_is_no_evidence_and_is_named(model):
    row = {"x": 0.2, "y": 0.5}
    explanation = model.explain(row | {"shop": "new"})
    assert explanation.probability == pytest.approx(model.predict_one(row).probability)
    assert [(each.column, each.why) for each in explanation.unused] == [("shop", "unseen")]
    parts = explanation.prior_log_odds + explanation.offset_log_odds
    parts += sum(reason.log_odds for reason in explanation.reasons)
    p = explanation.probability
    assert parts == pytest.approx(np.log(p / (1 - p)))


def test_the_other_columns_still_count_when_a_value_is_unseen():
    rows, new = rings(4000), rings(2000, seed=1)
    rows["twin"], new["twin"] = (rows["x"] * 4).round().map("x{}".format), "unseen"
    model = naively.train(rows, "class")
    assert "twin" in forests(model)[0].columns
    assert np.mean(model.predict(new) == new["class"]) > 0.8


def test_trees_split_on_texts_that_repeat():
    rows = rings(4000)
    model = naively.train(rows, "class", columns={"shop": "text"})
    assert "shop" in forests(model)[0].columns

import numpy as np
import pytest
from sklearn.metrics import f1_score

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.assess.comparison import _paired_interval
from tests.tickets import KINDS, tickets

ROWS = tickets(600, 1)


@pytest.fixture(scope="module")
def models():
    """The first lacks a column and a class."""
    rows = tickets(500)
    few = [row for row in rows if row["team"] != "technical"]
    old = naively.train(few, "team", columns=KINDS | {"amount": "ignore"})
    return old, naively.train(rows, "team", columns=KINDS)


def test_its_figures_are_those_of_the_two_models_answers(models):
    (old, new), truth = models, np.array([row["team"] for row in ROWS])
    found, before, after = naively.compare(old, new, ROWS), old.predict(ROWS), new.predict(ROWS)
    assert (found.old, found.new) == pytest.approx((old.score(ROWS), new.score(ROWS)))
    assert 0 < found.interval[0] < found.difference < found.interval[1]
    assert not found.worse
    assert naively.compare(new, old, ROWS).worse
    flipped = np.flatnonzero(before != after)
    table = found.table.to_pydict()
    assert table["position"] == flipped.tolist()
    assert [table[c] for c in ("label", "old", "new")] == [
        each[flipped].tolist() for each in (truth, before, after)
    ]
    gained = table["change"].count("fixed") - table["change"].count("broken")
    assert gained == round(600 * found.difference)
    for each in found.classes:
        expected = [f1_score(truth == each.label, p == each.label) for p in (before, after)]
        assert [each.old, each.new] == pytest.approx(expected)


def test_labels_and_weights_may_come_beside_the_rows(models, tmp_path):
    weights, labels = np.arange(600) % 3, [row["team"] for row in ROWS]
    models[0].save(tmp_path / "old")
    found = naively.compare(tmp_path / "old", models[1], ROWS, labels, weights)
    assert found.new == pytest.approx(models[1].score(ROWS, labels, weights))
    assert all(weights[found.table["position"].to_numpy()])


def test_a_model_is_not_worse_than_itself(models):
    found = naively.compare(models[1], models[1], ROWS)
    assert (found.difference, found.worse, len(found.table)) == (0, False, 0)
    assert "not clearly better or worse" in str(found)


@pytest.mark.parametrize("rows", [30, 1000])
def test_the_interval_covers_the_true_difference(rows):
    draws = np.random.RandomState(0).multinomial(rows, [0.03, 0.08, 0.89], 2000) / rows
    low, high = np.array([_paired_interval(broken, fixed, rows) for broken, fixed, _ in draws]).T
    assert 0.94 <= ((low <= 0.05) & (high >= 0.05)).mean() <= 0.995


def test_rows_that_a_model_has_learned_get_a_warning(models):
    with pytest.warns(NaivelyWarning, match="The new model has learned rows"):
        naively.compare(*models, [row for row in tickets(500) if row["team"] == "technical"])


def test_several_labels():
    X, y = ["red", "blue", "red blue", "green"], [["r"], ["b"], ["r", "b"], []]
    old, new = (NaiveBayes(plain=True).fit(X[:n] * 5, y[:n] * 5) for n in (3, 4))
    found = naively.compare(old, new, X, y)
    assert (found.old, found.new) == (old.score(X, y), new.score(X, y))
    at = found.table["position"].to_pylist()
    assert at
    assert found.table["new"].to_pylist() == [sorted(new.predict(X)[n]) for n in at]
    with pytest.raises(NaivelyError, match="Only one of the models"):
        naively.compare(NaiveBayes().fit(X, [*"abab"]), new, X, y)

"""Scores that leave-one-out would overstate: after a search, and on later rows."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import naively


def promises(model, X):
    try:
        model.decide(X, precision=0.6)
    except naively.NaivelyError:
        return False
    return True


@pytest.mark.parametrize(
    ("shape", "kind", "seeds"),
    [
        ((60, 30), "category", 6),
        pytest.param((100, 200), "category", 6, marks=pytest.mark.slow),
        pytest.param((100, 10), "number", 12, marks=pytest.mark.slow),
    ],
)
def test_the_search_does_not_make_noise_look_like_signal(shape, kind, seeds):
    printed, granted = [], 0
    for dice in map(np.random.RandomState, range(seeds)):
        X = dice.randint(4, size=shape) if kind == "category" else dice.randn(*shape)
        model = naively.NaiveBayes(columns=kind).fit(X, dice.randint(2, size=len(X)))
        printed.append(model.show().accuracy)
        granted += promises(model, X)
    assert np.mean(printed) < 0.53
    assert not granted


@pytest.mark.parametrize("noise", [0, 2])
def test_a_real_interaction_keeps_its_figure(noise):
    dice = np.random.RandomState(0)
    X = np.column_stack([dice.randint(2, size=(300, 2)), dice.randn(300, noise)])
    model = naively.NaiveBayes().fit(X, X[:, 0] != X[:, 1])
    assert model.show().accuracy > 0.98
    assert promises(model, X)


EACH = np.arange(900)
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(EACH // 3, "D")
BLOCKS = EACH // 100 % 2
DICE = np.random.RandomState(0)


def table(when, labels):
    return pd.DataFrame({"when": when, "x": np.random.RandomState(1).randn(900), "y": labels})


@pytest.mark.parametrize(
    "rows",
    [
        table(DAYS, BLOCKS),
        table(EACH // 3, BLOCKS).sample(frac=1, random_state=0),
        table(np.sort(DICE.randint(300, size=900)), BLOCKS),
        table(DAYS.strftime("%G-W%V"), BLOCKS),
        table(np.cumsum(np.random.RandomState(2).rand(900)), BLOCKS),
    ],
    ids=["date", "shuffled counter", "uneven counter", "week", "odometer"],
)
def test_a_column_that_predicts_only_through_neighbours_is_named(rows):
    with pytest.warns(naively.NaivelyWarning, match="evaluate with time='when'") as caught:
        summary = naively.train(rows, "y").show()
    assert "naively evaluate with --time when" in caught[-1].message.text(flags=True)
    assert summary.accuracy > 0.9
    assert int(re.search(r"later rows are right about (\d+)%", str(summary))[1]) < 65
    assert int(re.search(r"on 900 rows, but about (\d+)% on later rows", str(summary))[1]) < 65
    assert naively.evaluate(rows, "y", time="when", folds=2).accuracy < 0.7


@pytest.mark.parametrize(
    "rows",
    [
        table(DAYS, DICE.rand(900) < EACH / 900),
        table(DAYS, DAYS.dayofweek > 4),
        table(DAYS, DICE.randint(2, size=900)),
        table(EACH / 7 + DICE.rand(900), BLOCKS),
    ],
    ids=["trend", "weekends", "noise", "a measurement"],
)
def test_an_effect_that_carries_over_is_not(rows):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*later rows")
        assert "later rows" not in str(naively.train(rows, "y").show())


def test_a_plain_model_gives_the_figure_for_later_rows_too():
    with pytest.warns(naively.NaivelyWarning, match="later rows"):
        summary = naively.train(table(DAYS.strftime("%G-W%V"), BLOCKS), "y", plain=True).show()
    assert int(re.search(r"but about (\d+)% on later rows", str(summary))[1]) < 65


def test_the_figure_for_later_rows_is_near_their_accuracy_under_a_slow_drift():
    dice, day = np.random.RandomState(0), np.arange(6000) // 5
    labels = np.where(dice.rand(6000) < 0.65, day // 100 % 3, dice.randint(3, size=6000))
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")
    rows = pd.DataFrame({"when": when, "x": dice.randn(6000) + 1.5 * labels, "y": labels})
    with pytest.warns(naively.NaivelyWarning, match="later rows"):
        model = naively.train(rows[:4500], "y")
    later = int(re.search(r"later rows are right about (\d+)%", str(model.show()))[1]) / 100
    with warnings.catch_warnings(action="ignore"):
        assert later == pytest.approx(model.score(rows[4500:]), abs=0.08)
    assert later < model.show().accuracy - 0.1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("plain", [True, False])
def test_a_precision_that_later_rows_would_break_is_refused_with_a_fix_that_works(plain):
    rows = table(DAYS.strftime("%G-W%V"), BLOCKS).assign(x=lambda rows: rows.x + 2 * rows.y)
    earlier, later = rows[:700], rows[700:]
    with pytest.raises(naively.NaivelyError, match=r"later rows.*columns=\{'when': 'ignore'\}"):
        naively.train(earlier, "y", plain=plain).decide(later, precision=0.9)
    model = naively.train(earlier, "y", plain=plain, columns={"when": "ignore"})
    decisions = model.decide(later, precision=0.9)
    assert (later.y == decisions.predictions).mean() >= 0.9 * decisions.coverage > 0.4


@pytest.mark.filterwarnings("ignore")
def test_a_plain_model_does_not_extend_a_run_of_labels_past_its_last_date(tmp_path):
    rows = table(DAYS, BLOCKS)
    naively.train(rows[:700], "y", plain=True).save(tmp_path / "model")
    model = naively.load(tmp_path / "model")
    assert model.decide(rows[:700], precision=0.9).coverage > 0.1
    assert model.decide(rows[700:], precision=0.9).coverage == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("plain", [True, False])
def test_a_date_that_only_describes_a_row_keeps_its_promise(plain):
    dice = np.random.RandomState(0)
    day = dice.randint(3000, size=4000)
    labels = np.where(dice.rand(4000) < 0.55, day // 500 % 3, dice.randint(3, size=4000))
    born = pd.Timestamp("1970-01-01") + pd.to_timedelta(day, "D")
    rows = pd.DataFrame({"born": born, "x": dice.randn(4000) + 1.5 * labels, "y": labels})
    model = naively.train(rows[:3000], "y", plain=plain)
    assert "on later rows" in str(model.show())
    decisions = model.decide(rows[3000:], precision=0.85)
    assert (rows.y[3000:] == decisions.predictions).mean() >= 0.85 * decisions.coverage > 0.1

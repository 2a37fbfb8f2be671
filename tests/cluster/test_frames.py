"""What holds for Dask and Spark alike."""

import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaivelyError, NaivelyWarning
from tests.cluster.frames import TEAMS, TEST, TRAIN, assert_alike


def by_class(rows):
    """One class a partition, and an empty one first."""
    return [rows[:0], *(part for _, part in rows.groupby("team"))]


def plain(data, **options):
    return naively.train(data, "team", plain=True, **options)


def test_plain_model_is_that_of_one_machine(engine):
    model = plain(engine.distribute(*by_class(TRAIN)), weight="visits")
    assert_alike(model, plain(TRAIN, weight="visits"))


def test_tuned_model_is_as_accurate_as_on_one_machine(engine):
    accuracy = naively.train(engine.distribute(*by_class(TRAIN)), "team").score(TEST)
    assert accuracy == pytest.approx(naively.train(TRAIN, "team").score(TEST), abs=0.005)
    assert accuracy > 0.6


def test_like_counts_new_rows_with_an_old_plan(engine):
    old = naively.train(TRAIN[:300], "team")
    model = naively.train(engine.distribute(TRAIN), "team", like=old)
    assert_alike(model, naively.train(TRAIN, "team", like=old))


def test_learning_tuning_and_forgetting(engine):
    kept, more = TRAIN[:500], engine.distribute(TRAIN[500:].rename(columns={"team": "desk"}))
    model = plain(kept).partial_fit(more, "desk")
    assert_alike(model, plain(TRAIN))
    with pytest.warns(naively.NaivelyWarning, match="holds only 44.4%"):
        assert model.tune(more, "desk")._model.held_out.rows == 400
    assert_alike(model.forget(more, "desk"), plain(kept))


def test_like_gives_the_label_and_weight_columns(engine):
    first = plain(TRAIN, weight="visits")
    assert_alike(naively.train(engine.distribute(TRAIN), like=first), first)


def test_a_late_cell_widens_its_column(engine, monkeypatch):
    monkeypatch.setattr("naively.cluster.frames.HEAD_ROWS", 150)
    rows = TRAIN.assign(zip=[str(10_000 + row) for row in range(899)] + ["02134"])
    model = plain(engine.distribute(rows[:450], rows[450:]))
    assert model._model.schema.by_name["zip"].kind != "number"
    assert model._model.tally.weights.sum() == 900


def test_a_workers_error_names_the_partition_and_the_row(engine):
    wrong = TRAIN[:300].copy()
    wrong.loc[249, "visits"] = -1
    model = plain(TRAIN, weight="visits")
    with pytest.raises(NaivelyError, match=r"^the \w+ DataFrame, partition 1, row 250: .*'-1'"):
        model.partial_fit(engine.distribute(TRAIN, wrong))
    assert_alike(model, plain(TRAIN, weight="visits"))


def test_unlabelled_rows_are_warned_of(engine):
    rows = TRAIN.assign(team=TRAIN["team"].mask(TRAIN.index < 7))
    with pytest.warns(NaivelyWarning, match="7 rows have no label"):
        plain(TRAIN).partial_fit(engine.distribute(rows[:4], rows[4:]))


def test_a_workers_warning_reaches_the_user(engine):
    rows = TRAIN[:20].assign(visits=[1.0] * 19 + [1e-12])
    with pytest.warns(NaivelyWarning, match="partition 1, row 10: the weight 1e-12 counts as zero"):
        plain(TRAIN, weight="visits").partial_fit(engine.distribute(rows[:10], rows[10:]))


def test_an_empty_frame_is_refused(engine):
    with pytest.raises(NaivelyError, match="no rows to learn from"):
        plain(engine.distribute(TRAIN[:0]))


def test_predictions_are_appended_to_the_input_columns(engine):
    model, rows = plain(TRAIN), TEST[:600].assign(Note="mine")
    frame = engine.distribute(rows[:450], rows[:0], rows[450:])
    lazy = model.predict_proba(frame)
    assert isinstance(lazy, type(frame))
    found, shares = engine.collect(lazy), [f"p_{team}" for team in TEAMS]
    added = ["prediction", "probability", *shares, "note"]
    assert list(found) == list(lazy.columns) == [*TEST, "input_Note", *added]
    pd.testing.assert_frame_equal(found[list(TEST)], TEST[:600], check_dtype=False)
    assert found["prediction"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(found[shares], model.predict_proba(rows), rtol=0, atol=1e-12)


def test_withheld_predictions_keep_the_type_of_the_labels(engine):
    model = plain(TRAIN.assign(team=TRAIN["team"].map(TEAMS.index)))
    options = {"min_probability": 0.8, "keep": "PLAN"}
    lazy = model.decide(engine.distribute(TEST[:300]), **options)
    expected = model.decide(TEST[:300], **options).predictions
    model.partial_fit(TEST.assign(team=0))
    found = engine.collect(lazy)
    assert list(found) == ["plan", "prediction", "probability", "note"]
    assert dict(lazy.dtypes)["prediction"] in ("Int64", "bigint")
    assert [None if pd.isna(label) else label for label in found["prediction"]] == expected
    assert set(expected) == {None, 0, 1, 2}


def test_mistakes_are_refused_before_any_work(engine):
    model, frame = plain(TRAIN), engine.distribute(TRAIN[:5])
    refusals = {
        "lacks the columns": lambda: model.predict(frame[["body"]]),
        "no column 'vists' for the weight": lambda: model.partial_fit(frame, None, None, "vists"),
        "Name them": lambda: model.fit(frame, frame["team"]),
        "column to predict": lambda: naively.train(frame),
        "encoding applies to files": lambda: plain(frame, encoding="latin-1"),
        "scheduler applies to files": lambda: plain(frame, scheduler="anywhere"),
    }
    for message, call in refusals.items():
        with pytest.raises(NaivelyError, match=message):
            call()


def test_calls_for_one_machine_do_not_collect_a_frame(engine):
    model, frame = plain(TRAIN), engine.distribute(TRAIN[:5])
    for call in (model.score, model.predict_log_proba, lambda y: model.fit(TRAIN, y)):
        with pytest.raises(NaivelyError, match=r"would have to collect.*frame\.sample"):
            call(frame)


def test_familiarity_and_drift_are_those_of_one_machine(engine):
    model, rows = plain(TRAIN), TEST[TEST["team"] != TEAMS[0]].sort_values("team")
    frame = engine.distribute(*by_class(rows))
    found = engine.collect(model.familiarity(frame))["familiarity"]
    np.testing.assert_allclose(sorted(found), sorted(model.familiarity(rows)))
    drift = model.drift(frame)
    assert drift.drifted
    assert (drift.rows, drift.predictions) == (len(rows), model.drift(rows).predictions)

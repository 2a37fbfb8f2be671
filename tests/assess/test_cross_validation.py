import csv
import json
import warnings

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st

import naively
from naively import NaivelyError, NaivelyWarning
from naively.assess import cross_validation
from naively.model.tally import Classes
from naively.training.grouping import RowIndex, assign_folds
from tests.tickets import KINDS, tickets

ROWS = tickets(120, clarity=0.4)
# A label of -1 is a row that does not count.
LABELS = st.lists(st.integers(-1, 3), min_size=8, max_size=60).filter(lambda x: max(x) >= 0)


def evaluate(rows=ROWS, **options):
    return naively.evaluate(rows, "team", **{"plain": True, "columns": KINDS} | options)


def with_column(name, values, rows=ROWS):
    return [row | {name: value} for row, value in zip(rows, values, strict=True)]


def index_of(labels):
    size = len(labels)
    hashes = np.arange(size, dtype=np.uint64)
    labels = np.array(labels, np.int32)
    ones = np.ones(size)
    return RowIndex(None, Classes(range(4)), labels, ones, hashes, np.full(size, -1), ones < 0)


@pytest.fixture
def models(monkeypatch):
    """The models that the folds train."""
    made, train = [], cross_validation.train
    monkeypatch.setattr(cross_validation, "train", lambda *a: made.append(train(*a)) or made[-1])
    return made


@given(LABELS, st.integers(2, 5))
def test_folds_are_stratified(labels, count):
    index = index_of(labels)
    assigned = index.folds(count)
    assert ((assigned >= 0) == index.usable).all()
    for rows in (index.usable, *(index.labels == label for label in range(4))):
        assert np.ptp(np.bincount(assigned[rows], minlength=count)) <= 1


@given(st.lists(st.integers(0, 9), min_size=5, max_size=60), st.integers(2, 5))
def test_no_group_is_split_and_no_fold_is_empty(names, count):
    groups = np.unique(names, return_inverse=True)[1]
    assume(groups.max() + 1 >= count)
    assigned = assign_folds(groups, np.arange(len(names)) % 4, count)
    for fold in range(count):
        assert fold in assigned
        assert set(groups[assigned != fold]).isdisjoint(groups[assigned == fold])


@given(st.lists(st.integers(0, 9), min_size=5, max_size=60), st.integers(1, 5))
def test_every_test_row_is_later_than_every_training_row(times, count):
    assume(len(set(times)) > count)
    times = np.array(times, float)
    periods = cross_validation._periods(times, count)
    for period in range(1, count + 1):
        assert times[periods < period].max() < times[periods == period].min()


def test_one_row_per_fold_equals_leave_one_out():
    rows, losses = ROWS[:25], []
    for at, row in enumerate(rows):
        model = naively.train(rows[:at] + rows[at + 1 :], "team", plain=True, columns=KINDS)
        losses.append(-np.log(model.predict_one(row).probabilities[row["team"]]))
    assert evaluate(rows, folds=25).log_loss == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("plain", [True, False])
def test_the_order_of_rows_changes_nothing(plain):
    in_order = sorted(ROWS, key=lambda row: row["team"])
    metrics = evaluate(plain=plain, folds=3)
    assert str(evaluate(in_order, plain=plain, folds=3)) == str(metrics)
    assert metrics.accuracy > metrics.baseline + 0.2
    assert json.loads(json.dumps(metrics.to_dict(), allow_nan=False))["rows"] == 120


def test_each_fold_is_tuned_on_its_own_rows(models):
    evaluate(plain=False, folds=3)
    assert [model.held_out.rows for model in models] == [80, 80, 80]
    assert models[0].tuning != models[1].tuning


def test_a_file_and_a_stream_give_the_same_metrics(tmp_path):
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(ROWS[0]))
        writer.writeheader()
        writer.writerows(ROWS)
    assert str(evaluate(tmp_path / "rows.csv")) == str(evaluate(iter(ROWS))) == str(evaluate())


def test_grouping_removes_leakage_through_the_customer(models):
    teams = np.random.RandomState(0).choice(["a", "b"], 40)
    rows = [
        {"customer": n, "subject": f"name{n} {words}", "team": team}
        for n, team in enumerate(teams)
        for words in (" ".join(f"w{n}x{k}{end}" for end in "abcdef") for k in range(5))
    ]
    assert evaluate(rows, columns={"subject": "text", "customer": "ignore"}).accuracy > 0.95
    assert evaluate(rows, columns="text", group="Customer").accuracy < 0.65
    assert models[-1].schema.used == ("subject",)


@pytest.mark.parametrize(
    ("written", "kinds"),
    [
        ("{}", {}),
        ("2024-{:02}", {}),
        ("2024/{}", {}),
        ("2024-W{}", {}),
        ("2024-{:02}-01", {}),
        ("01/{:02}/2024", {"when": "date:dmy"}),
    ],
)
def test_time_trains_on_the_past_alone(models, written, kinds):
    months = np.arange(120) * 7 % 12 + 1
    rows = with_column("when", map(written.format, months))
    rows = [r | {"team": "new"} if m > 10 else r for r, m in zip(rows, months, strict=True)]
    metrics = evaluate(rows, time="when", columns=KINDS | kinds)
    assert [model.tally.weights.sum() for model in models] == [20, 40, 60, 80, 100]
    assert (metrics.rows, metrics.unseen) == (100, 20)
    assert "when" not in models[0].schema.by_name


def test_time_with_groups_leaves_out_the_tested_groups_past(models):
    rows = with_column("who", np.arange(120) % 100, with_column("when", range(120)))
    evaluate(rows, time="when", group="who", folds=1)
    assert models[0].tally.weights.sum() == 40


def test_weights_count_in_training_and_in_the_metrics(models):
    weights = np.arange(120) % 3
    assert evaluate(with_column("w", weights), weight="w", folds=2).rows == 120
    assert sum(model.tally.weights.sum() for model in models) == 120


def test_a_class_of_one_row_is_a_mistake_even_if_options_name_it():
    rows = [*ROWS, ROWS[0] | {"team": "legal", "amount": 1}]
    prior = {"billing": 1, "shipping": 1, "technical": 1, "legal": 1}
    assert evaluate(rows, prior=prior, tie="legal").unseen == 1
    with pytest.raises(NaivelyError, match="Did you mean 'legal'"):
        evaluate(rows, tie="legla")


def test_a_cell_that_only_one_fold_has_still_fits_its_column():
    rows = with_column("flag", [2, *(np.arange(119) % 2)])
    assert evaluate(rows).rows == 120


@pytest.mark.parametrize("plain", [True, False])
def test_duplicates_do_not_inflate_the_metrics(plain):
    labels = np.random.RandomState(0).choice(["a", "b"], 200)
    rows = [{"subject": f"some word{n} code{n}", "team": team} for n, team in enumerate(labels)]
    with pytest.warns(NaivelyWarning, match="rows are duplicates"):
        metrics = evaluate(rows * 3, columns="text", plain=plain, folds=3)
    assert metrics.duplicates.share > 0.8
    assert metrics.duplicates.accuracy == metrics.accuracy < 0.65
    assert evaluate(rows * 3, columns="text", plain=plain, independent=True).accuracy > 0.9


def test_the_repeats_of_a_coarse_table_are_not_duplicates():
    rows = [{"channel": row["channel"], "team": row["team"]} for row in ROWS]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert evaluate(rows, columns=None).duplicates is None


def test_a_warning_is_given_once_for_all_folds():
    with pytest.warns(NaivelyWarning) as caught:
        evaluate([*ROWS, ROWS[0] | {"team": ""}, *(r | {"team": "Billing"} for r in tickets(9, 5))])
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {"folds": 1}, "folds is 1"),
        (ROWS[:4], {"folds": 5}, "4 labelled rows. Give 4 or less"),
        (ROWS[:1], {}, "has 1 labelled row"),
        (ROWS, {"group": "channel", "folds": 4}, "3 groups"),
        (ROWS, {"group": "chanel"}, "Did you mean 'channel'"),
        (ROWS, {"group": "Team"}, "both the label and the group"),
        (ROWS, {"time": "channel", "columns": None}, "needs dates or numbers"),
        (
            with_column("when", [None, *range(119)]),
            {"time": "when"},
            "row 1: column 'when' is empty",
        ),
        (with_column("when", [5] * 120), {"time": "when"}, "1 different time"),
    ],
)
def test_an_impossible_split_is_refused(rows, options, message):
    with pytest.raises(NaivelyError, match=message):
        evaluate(rows, **options)


def test_a_small_table_repeated_many_times_counts_as_duplicates():
    dice = np.random.default_rng(0)
    rows = [{"x": dice.random(), "code": f"v{n}", "y": n % 2} for n in range(40)]
    with pytest.warns(naively.NaivelyWarning, match="rows are duplicates"):
        metrics = naively.evaluate(rows * 20, "y", plain=True)
    assert metrics.duplicates.share == 1
    assert metrics.accuracy < 0.7

import json
import re
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaivelyError, NaivelyWarning
from naively.answer.display import as_text
from naively.apps.cli import main
from naively.classifier import model_of
from naively.training import sample
from tests.training.phrases import CHANGES, changed, phrases, with_noise

pytestmark = pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")

ROWS = phrases(300)
REPLIES = ROWS + changed(ROWS, "reply")
# No model of these rows can be right more often than this, on new ones.
BEST = 0.75


def assert_describes_new_rows(model):
    assert 0.5 < model.show().accuracy < BEST + 0.04
    with pytest.raises(NaivelyError, match="cannot support"):
        model.decide(ROWS, precision=0.9)


@pytest.mark.parametrize("change", CHANGES)
def test_the_accuracy_and_the_promise_are_for_rows_without_a_near_copy(change):
    with pytest.warns(NaivelyWarning, match="near copy"):
        model = naively.train(ROWS + changed(ROWS, change), "y")
    assert_describes_new_rows(model)
    assert "near copy in training is right" in model.show().notes[0]


@pytest.mark.parametrize("step", [1, 0.037])
def test_uneven_weights_do_not_hide_near_copies(step):
    weights = np.random.RandomState(0).randint(1, 100, len(REPLIES)) * step
    rows = [row | {"w": weight} for row, weight in zip(REPLIES, weights.tolist(), strict=True)]
    assert_describes_new_rows(naively.train(rows, "y", weight="w"))


def test_rows_with_a_near_copy_get_a_figure_of_their_own():
    copies = model_of(naively.train(REPLIES, "y", plain=True)).held_out.near_copies
    assert copies.share == 1
    assert copies.without < BEST < 0.95 < copies.with_copy


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"max_terms": 2500}])
def test_every_kind_of_model_is_measured_so_and_keeps_its_counts(options):
    rows = with_noise(ROWS * 2)
    model = naively.train(rows, "y", **options)
    assert model.show().accuracy < BEST + 0.04
    assert model_of(model).tally == model_of(naively.train(rows, "y", like=model)).tally


@pytest.mark.parametrize("plain", [False, True])
def test_tune_leaves_near_copies_out_too(plain):
    model = naively.train(ROWS, "y", plain=plain).partial_fit(REPLIES[300:]).tune(REPLIES)
    assert_describes_new_rows(model)
    assert model_of(model).tally == model_of(naively.train(REPLIES, "y", like=model)).tally


def test_copies_with_a_wrong_label_are_left_out_with_the_rest():
    copies = [row for seed in range(5) for row in changed(ROWS, "id", seed)]
    wrong = [row | {"y": "a" if row["y"] == "b" else "b"} for row in changed(ROWS[:150], "reply")]
    assert 0.6 < naively.train(copies + wrong, "y").show().accuracy < BEST


@pytest.mark.slow
def test_near_copies_outside_the_sample_are_found(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 250)
    model = naively.train(REPLIES, "y")
    assert model.show().accuracy < BEST + 0.06
    assert model_of(model).tally == model_of(naively.train(REPLIES, "y", like=model)).tally
    assert naively.evaluate(REPLIES, "y", folds=2).accuracy < BEST + 0.04


def test_near_copies_in_an_input_too_large_to_test_get_a_second_figure(monkeypatch):
    monkeypatch.setattr("naively.training.sample._MAX_ROWS", 800)
    rows = phrases(4000)
    model = naively.train(rows + changed(rows, "reply"), "y")
    assert model_of(model).held_out.near_copies.without < BEST + 0.1
    assert "near copy" in str(model.show())


def test_a_few_templates_are_taken_to_recur():
    rows = changed([ROWS[n] for n in np.random.default_rng(0).integers(30, size=300)], "id")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        summary = naively.train(rows, "y").show()
    assert summary.accuracy > 0.95
    assert "Without it, such a row is right about" in summary.notes[0]


@pytest.mark.slow
def test_groups_that_recur_are_still_learned():
    dice = np.random.default_rng(0)
    customers = [
        {
            "name": f"n{n}x",
            "age": dice.integers(50),
            "area": dice.integers(50),
            "y": dice.integers(3),
        }
        | {"year": dice.integers(50)}
        for n in range(150)
    ]
    model = naively.train(with_noise(customers * 8), "y", columns={"name": "category"})
    assert model.show().accuracy < 0.45
    assert model.test(with_noise(customers, seed=1)).accuracy > 0.95


def test_evaluate_keeps_near_copies_in_one_fold_and_gives_both_figures():
    metrics = naively.evaluate(REPLIES, "y", folds=3)
    assert 0.6 < metrics.accuracy < BEST + 0.04 < metrics.near_copies.accuracy
    assert metrics.near_copies.share > 0.97
    assert "near copy" in str(metrics)
    assert naively.evaluate(REPLIES[::-1], "y", folds=3).accuracy == metrics.accuracy
    assert naively.evaluate(ROWS, "y", folds=2).near_copies is None


def test_a_near_copy_does_not_vouch_for_a_wrong_label():
    rows = [row | {"text": f"hint{row['y']} {row['text'][6:]}"} for row in ROWS]
    rows[7] |= {"y": "a" if rows[7]["y"] == "b" else "b"}
    suspects = naively.audit(rows + changed(rows, "signature"), "y").suspects
    assert {suspect.position for suspect in suspects} == {7, 307}
    assert "hint" in suspects[0].reasons[0].value


def with_tags(rows):
    return [row | {"y": [row["y"], "any"][: 1 + (len(row["text"]) % 7 == 0)]} for row in rows]


@pytest.mark.parametrize("step", [1, 0.037])
def test_a_model_of_several_labels_is_tuned_and_measured_for_new_rows(step):
    rows = [row | {"w": step * (1 + n % 3)} for n, row in enumerate(with_tags(REPLIES))]
    with pytest.warns(NaivelyWarning, match="near copy"):
        model = naively.train(rows, "y", weight="w", multilabel="all")
    new = model.test(with_tags(phrases(1000, seed=1))).micro_f1
    assert new > 0.55
    assert model.show().micro_f1 == pytest.approx(new, abs=0.08)
    assert model.tune(rows).show().micro_f1 == pytest.approx(new, abs=0.08)
    assert model_of(model).tally == model_of(naively.train(rows, "y", weight="w", like=model)).tally


@pytest.mark.parametrize(("sampled", "max_terms"), [(400, None), (1000, 2500)])
def test_nor_do_several_labels_leak_past_a_small_sample_or_a_cap(sampled, max_terms, monkeypatch):
    monkeypatch.setattr("naively.training.sample._MAX_ROWS", sampled)
    rows = [*with_tags(REPLIES), *({"text": f"own{n}x", "y": [f"rare{n}"]} for n in range(9))]
    model = naively.train(rows, "y", multilabel="all", max_terms=max_terms)
    new = model.test(with_tags(phrases(1000, seed=1))).micro_f1
    assert 0.55 < model.show().micro_f1 < new + 0.08
    assert "tuned without" not in str(model.show())


def test_the_pilot_of_a_large_table_keeps_groups_whole(monkeypatch):
    monkeypatch.setattr("naively.training.near_copies._MIN_PILOT", 100)
    dice = np.random.default_rng(0)
    cells = dice.choice(["p", "q", "r"], (500, 7)).tolist()
    rows = [dict(zip("abcdefy", row, strict=True)) for row in cells]
    model = naively.train(with_noise(rows * 4), "y", plain=True)
    assert model_of(model).held_out.near_copies.share > 0.95


# Rows that recur by chance.


def merchants(count, seed=0, uniform=False):
    """Draws from 300 names of two words, each of which always has one of twelve classes."""
    fixed = np.random.default_rng(0)
    names = [f"shop{n // 40}x trade{n % 40}x" for n in fixed.permutation(1600)[:300]]
    classes, chances = fixed.integers(12, size=300), 1 / np.arange(5, 305) ** (not uniform)
    drawn = np.random.default_rng(seed).choice(300, count, p=chances / chances.sum())
    return [{"text": names[n], "y": int(classes[n])} for n in drawn]


def as_frequencies(rows):
    counts = Counter(tuple(row.items()) for row in rows)
    return [dict(row) | {"w": count} for row, count in counts.items()]


@pytest.mark.parametrize(
    "rows",
    [
        merchants(8000),
        merchants(8000, uniform=True),
        merchants(6000) * 2,
        with_noise(merchants(4000)),
    ],
    ids=["skewed", "uniform", "read twice", "with an amount"],
)
def test_merchants_that_recur_are_learned_and_measured_so(rows):
    model, new = naively.train(rows, "y"), with_noise(merchants(1000, seed=1))
    new = [{name: row[name] for name in rows[0]} for row in new]
    assert model.score(new) > 0.99
    assert model.show().accuracy > 0.98
    assert model.decide(new, precision=0.9).coverage > 0.97
    assert naively.audit(rows, "y", explain=0).disputed < 0.01 * len(rows)


def test_a_new_merchant_gets_a_second_line_with_the_options_that_settle_it():
    summary = naively.train(merchants(8000), "y").show()
    assert "on 8,000 rows" in str(summary)
    assert int(re.search(r"Without it, such a row is right about (\d+)%", summary.notes[0])[1]) < 25
    assert "--group" in as_text(summary, flags=True)
    assert not naively.train(merchants(8000), "y", independent=True).show().notes


def test_payees_that_come_every_month_recur():
    payees = list({row["text"]: row for row in merchants(3000)}.values())
    model = naively.train(payees * 12, "y")
    assert min(model.score(payees), model.show().accuracy) > 0.97
    assert naively.train(payees * 3, "y").show().accuracy < 0.3


def test_a_table_of_frequencies_is_measured_as_its_rows_are():
    rows = merchants(3000)
    counted = naively.train(as_frequencies(rows), "y", weight="w")
    assert counted.show().accuracy == naively.train(rows, "y").show().accuracy


def test_a_merchant_with_several_labels_is_not_disputed():
    rows = [row | {"y": [f"c{row['y']}", f"d{row['y'] % 5}"]} for row in merchants(4000)]
    assert naively.train(rows, "y", multilabel="all").show().micro_f1 > 0.97
    assert naively.audit(rows, "y", multilabel="all", explain=0).disputed < 0.02 * len(rows)


def test_evaluate_takes_no_recurring_codes_for_duplicates():
    rows = [dict(zip("ab", r["text"].split(), strict=True), y=r["y"]) for r in merchants(3000)]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*duplicates")
        metrics = naively.evaluate(rows, "y", plain=True, columns="category")
    assert metrics.duplicates is metrics.near_copies is None


@pytest.mark.parametrize("seed", range(3))
def test_a_catalogue_that_is_split_at_random_prints_its_accuracy(seed):
    dice = np.random.default_rng(seed)
    rows = [
        row | {"text": f"{row['text']} size {size}"}
        for row in phrases(600, seed)
        for size in ["S", "M", "L", "XL", "XXL"][: dice.integers(1, 6)]
    ]
    dice.shuffle(rows)
    model = naively.train(rows[500:], "y")
    assert model.show().accuracy == pytest.approx(model.score(rows[:500]), abs=0.03)


@pytest.mark.parametrize("plain", [False, True])
def test_threads_that_look_independent_do_not_mislead(plain, tmp_path):
    sizes = np.random.default_rng(0).geometric(0.4, 600)
    rows = changed(
        [r for r, size in zip(phrases(600), sizes, strict=True) for _ in range(size)], "id"
    )
    model, new = naively.train(rows, "y", plain=plain), changed(phrases(2000, seed=1), "id", seed=1)
    assert model.show().accuracy > BEST + 0.1
    model.report(tmp_path / "page.html")
    for text in (str(model.show()), (tmp_path / "page.html").read_text("utf-8")):
        figure = int(re.search(r"rows, but about (\d+)% without\stheir\snear\scopies", text)[1])
        assert figure / 100 == pytest.approx(model.score(new), abs=0.05)
    for asked in ({}, {"positive": "a"}):
        # No new row can be answered so surely, so it answers hardly any, or refuses.
        try:
            flagged = list(model.decide(new, precision=0.9, **asked).predictions).count("a")
        except NaivelyError as error:
            flagged = 0 if "without their near copies" in str(error) else len(new)
        assert flagged <= 3
    flagged = model.decide(new, positive="a", recall=0.9).predictions
    assert np.mean([a == "a" for a, r in zip(flagged, new, strict=True) if r["y"] == "a"]) > 0.85


def test_a_class_that_was_oversampled_does_not_inflate_the_accuracy():
    dice, rows = np.random.default_rng(0), phrases(900)
    many, few = [r for r in rows if r["y"] == "a"], [r for r in rows if r["y"] == "b"][:100]
    rows = many + [few[n] for n in dice.integers(100, size=len(many))]
    assert naively.train(rows, "y").show().accuracy < BEST + 0.04


# Groups that the user names.


def visits(patients, seed=0):
    """Ten visits of each patient, who has one class. Only `sign` says anything of a new patient."""
    dice = np.random.default_rng(seed)
    y, own = dice.integers(2, size=patients), dice.normal(size=(patients, 4))
    patient = np.arange(patients).repeat(10)
    cells = own[patient] + dice.normal(0, 0.25, (len(patient), 4))
    rows = pd.DataFrame(cells).add_prefix("x").assign(patient=patient, y=y[patient])
    return rows.assign(ward=[f"w{n % 150}" for n in patient], sign=dice.normal(y[patient]))


VISITS, NEW_VISITS = visits(200), visits(400, seed=1)


@pytest.mark.parametrize("plain", [False, True])
def test_named_groups_give_the_accuracy_on_new_groups(plain, tmp_path):
    model = naively.train(VISITS, "y", group="Patient", plain=plain)
    model.save(tmp_path / "model")
    model = naively.load(tmp_path / "model")
    assert model.show().accuracy == pytest.approx(model.score(NEW_VISITS), abs=0.07)
    assert model_of(model).held_out.independence < 0.8
    assert "patient" not in model_of(model).schema.used
    assert model_of(model).tally == model_of(naively.train(VISITS, "y", like=model)).tally
    with pytest.raises(NaivelyError, match="cannot support"):
        model.decide(NEW_VISITS, precision=0.9)


def test_named_groups_make_a_better_model_for_new_groups():
    X, y = VISITS.drop(columns=["y", "patient"]), VISITS["y"]
    grouped = naively.NaiveBayes().fit(X, y, groups=VISITS["patient"])
    alone = naively.NaiveBayes(independent=True).fit(X, y)
    new = NEW_VISITS[X.columns], NEW_VISITS["y"]
    assert grouped.score(*new) > max(0.66, alone.score(*new) + 0.05)
    by_name = naively.train(VISITS, "y", group="patient")
    assert by_name.show().accuracy == grouped.show().accuracy
    assert alone.tune(X, y, group=VISITS["patient"]).show().accuracy == pytest.approx(
        0.69, abs=0.05
    )


def test_tuning_without_the_column_of_groups_warns():
    model = naively.train(VISITS, "y", group="patient", plain=True)
    with pytest.warns(NaivelyWarning, match="no column 'patient', so no groups"):
        model.tune(VISITS.drop(columns="patient"))


def test_groups_are_named_on_the_command_line(tmp_path, capsys):
    data, model = str(tmp_path / "visits.csv"), str(tmp_path / "model")
    VISITS.to_csv(data, index=False)

    def printed(*arguments):
        assert not main([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    training = "--label", "y", "--column", "patient=ignore"
    assert printed("train", data, *training, "--independent", "-o", model)["accuracy"] > 0.8
    assert printed("tune", model, data, "--group", "patient")["accuracy"] < 0.75
    assert printed("tune", model, data)["accuracy"] < 0.75
    assert printed("train", data, *training, "--group", "patient", "-o", model)["accuracy"] < 0.75
    assert printed("audit", data, *training, "--group", "patient")["disputed"] > 0.25 * len(VISITS)


def test_several_labels_are_measured_on_new_groups():
    def tagged(rows):
        return rows.assign(y=[["ill", "seen"][1 - n :] for n in rows["y"]])

    model = naively.train(tagged(VISITS), "y", group="patient", multilabel="all")
    assert model.show().micro_f1 == pytest.approx(model.test(tagged(NEW_VISITS)).micro_f1, abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "doctor"}, "no column 'doctor'"),
        ({"group": "y"}, "both the label and the group"),
        ({"group": "patient", "independent": True}, "independent would leave"),
        ({"group": VISITS["patient"]}, "name of a column"),
    ],
)
def test_groups_that_cannot_apply_are_refused(options, message):
    with pytest.raises(NaivelyError, match=message):
        naively.train(VISITS, "y", **options)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_any_number_of_groups_gives_finite_probabilities(count, plain):
    # With few groups, some class is in one group only.
    rows = VISITS[:40].assign(g=np.arange(40) * count // 40, y=np.arange(40) // 14, text="a b c")
    model = naively.train(rows, "y", group="g", plain=plain)
    assert model.show().classes == {0: 14, 1: 14, 2: 12}
    assert np.isfinite(model.predict_proba(rows)).all()


def test_repeated_measurements_of_any_number_do_not_break_a_promise():
    random = np.random.RandomState(0)
    points = random.standard_normal((300, 5))
    labels = points[:, 0] + random.standard_normal(300) > 0
    rows = np.repeat(np.arange(300), random.randint(1, 9, 300))
    measured = points[rows] + 0.05 * random.standard_normal((len(rows), 5))
    model = naively.NaiveBayes().fit(measured, labels[rows])
    assert model_of(model).held_out.near_copies.without < 0.8
    with pytest.raises(NaivelyError, match="without their near copies"):
        model.decide(measured, precision=0.95)

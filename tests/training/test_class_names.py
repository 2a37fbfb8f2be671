"""`classes=`: a model from the names of the classes, with few labels or none."""

import copy
import pickle

import dask.dataframe
import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaivelyError, NaivelyWarning
from naively.apps.cli import main
from tests.model.tiny_encoder import build, messages

TOPICS = {
    "billing": "billing invoice refund charged price receipt payment subscription",
    "ParcelDelivery": "parcel delivery courier tracking warehouse lorry doorstep postcode",
    "user.account": "account password login locked username profile settings email",
}
COMMON = "please help with my the today again thanks hello problem"
NAMES = list(TOPICS)


def table(rows, seed, shares=(1, 1, 1)):
    """Two words of a topic among common ones, so that most rows lack the words of their name."""
    dice = np.random.default_rng(seed)
    labels = dice.choice(NAMES, rows, p=np.divide(shares, sum(shares)))
    words = ([*dice.choice(TOPICS[c].split(), 2), *dice.choice(COMMON.split(), 3)] for c in labels)
    return pd.DataFrame({"text": [" ".join(dice.permutation(w)) for w in words], "label": labels})


ROWS, NEW = table(600, 0), table(300, 1)
TEXTS = ROWS[["text"]]


def partly(labels):
    return ROWS.assign(label=ROWS.label.where(ROWS.index < labels))


def names_alone(rows, classes):
    """The names, with just one row to guess, which holds none of their words."""
    with pytest.warns(NaivelyWarning, match="nearly all of its words are new"):
        return naively.train(["zzz"], classes=classes, columns="text").score(rows)


@pytest.fixture(scope="module")
def model():
    return naively.train(TEXTS, classes=NAMES)


def test_the_rows_teach_words_that_no_name_has(model):
    assert names_alone(NEW, NAMES) < 0.7
    assert model.score(NEW) > 0.95
    assert model.classes_.tolist() == sorted(NAMES)


@pytest.mark.parametrize("shares", [(20, 2, 1), (1, 1, 15)])
def test_skewed_classes_are_not_evened_out(shares):
    rows, new = table(900, 2, shares), table(300, 3, shares)
    assert naively.train(rows[["text"]], classes=NAMES).score(new) > 0.9 > names_alone(new, NAMES)


def test_a_row_that_fits_no_class_goes_to_the_largest():
    model = naively.train(table(900, 2, (1, 1, 8))[["text"]], classes=NAMES)
    assert model.predict([COMMON, "please help", " "]).tolist() == ["user.account"] * 3
    assert model.show().rows == 0


@pytest.mark.parametrize("name", ["card_arrival", "CardArrival", "card.arrival", "ATMCardArrival"])
def test_a_name_is_split_as_people_write_it(name):
    options = {"classes": [name, "other"], "columns": "text", "char_ngrams": 0}
    model = naively.train(["nothing here"], **options)
    assert model.predict_proba(["card", "arrival"])[:, 0].min() > 0.5


def test_words_describe_a_class_in_a_dict_or_a_file(tmp_path):
    words = {"1": "invoice refund", "2": "courier", "3": "password"}
    path = tmp_path / "classes.txt"
    path.write_text("\ufeff# Ours\n1: invoice refund\r\n\r\n 2 :courier\r\n- 3: password", "utf-8")
    one, other = (naively.train(TEXTS, classes=each) for each in (words, path))
    assert one._model.tally == other._model.tally
    assert one.score(NEW.text, NEW.label.map(dict(zip(NAMES, words, strict=True)))) > 0.9


def test_the_form_and_the_order_of_the_rows_play_no_part(model, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(ROWS.text))
    for rows in (TEXTS[::-1], ROWS.text.tolist(), tmp_path / "texts.txt"):
        assert naively.train(rows, classes=NAMES)._model.tally == model._model.tally
    empty = naively.train(partly(0), "label", classes=NAMES)
    split = naively.train(TEXTS[:300], classes=NAMES, unlabelled=TEXTS[300:])
    assert empty._model.tally == split._model.tally == model._model.tally


def test_with_no_label_it_claims_no_accuracy_and_promises_nothing(model):
    shown = model.show()
    assert (shown.accuracy, shown.rows, set(shown.classes.values())) == (None, 0, {0})
    assert "label some rows picked at random" in shown.notes[0]
    assert "courier" in [term.term for term in shown.words[0].telling["ParcelDelivery"]]
    for promise in ({"precision": 0.5}, {"recall": 0.5, "positive": "billing"}):
        with pytest.raises(NaivelyError, match=r"needs labelled rows.*partial_fit.*tune"):
            model.decide(NEW, **promise)


@pytest.mark.filterwarnings("error")
def test_the_advice_leads_to_a_promise_with_no_false_warning(model):
    taught = copy.deepcopy(model).partial_fit(ROWS[:60]).tune(ROWS[:60])
    assert taught.show().rows == taught.show().rows_scored == 60
    assert len(taught.decide(NEW, precision=0.6).table) == len(NEW)
    assert taught.score(NEW) > 0.95


@pytest.mark.filterwarnings("ignore:The rows without labels were left out")
@pytest.mark.parametrize("labels", [1, 20, 200, 600])
def test_labelled_rows_count_as_usual(labels):
    trained = naively.train(partly(labels), "label", classes=NAMES)
    counts = ROWS.label[:labels].value_counts().reindex(NAMES, fill_value=0)
    assert trained.show().classes == counts.to_dict()
    assert trained.score(NEW) > 0.95


def test_labels_outweigh_wrong_descriptions():
    wrong = dict(zip(NAMES, np.roll([*TOPICS.values()], 1).tolist(), strict=True))
    model = naively.train(TEXTS, classes=wrong)
    assert model.score(NEW) < 0.2
    with pytest.warns(NaivelyWarning, match="guessing their labels did harm"):
        assert model.partial_fit(ROWS[:120]).tune(ROWS[:120]).score(NEW) > 0.95
    assert naively.train(partly(120), "label", classes=wrong).score(NEW) > 0.95


def test_it_saves_learns_forgets_and_merges(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, expected = naively.load(tmp_path / "model"), model.predict_proba(NEW)
    merged = naively.merge([model, naively.train(NEW, like=model)])
    assert merged._model.tally == loaded.partial_fit(NEW)._model.tally
    assert merged.show().rows == len(NEW)
    assert naively.merge([model, model]).show().rows == 0
    assert loaded.forget(NEW).predict_proba(NEW) == pytest.approx(expected)
    with pytest.raises(NaivelyError, match="cannot be forgotten"):
        loaded.forget(ROWS[:3])


def test_its_reasons_sum_to_the_score(model):
    log = np.sort(model.predict_log_proba(NEW[:1])[0])
    assert model.explain(NEW.text[0]).log_odds == pytest.approx(log[-1] - log[-2])


def test_guesses_reach_an_encoders_vectors(tmp_path):
    (texts, _), new = messages(90, 0), messages(60, 1)
    classes = {"money": "bill", "post": "parcel", "login": "password"}
    model = naively.train(texts, classes=classes, encoder=build(tmp_path), columns="text")
    assert pickle.loads(pickle.dumps(model)).score(*new) == 1
    tally = model._model.tally
    named, guessed = (part for f, part in tally.parts.items() if hasattr(f, "encoder"))
    assert named.weights.tolist() == [1, 1, 1]
    assert guessed.weights.min() > 5


def test_the_command_trains_and_every_verb_takes_its_model(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TEXTS.to_csv("inbox.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    train = ["train", "inbox.csv", "--classes", "classes.txt", "-o"]
    assert main([*train, "classes.txt"]) == 2
    assert main([*train, "m"]) == 0
    assert "courier" in capsys.readouterr().out
    assert naively.load("m")._model.tally == model._model.tally
    for command in (
        "export m --js -o m.mjs",
        "export m --compact -o small",
        "predict small inbox.csv",
        "show small",
        "show m --full",
        "predict m inbox.csv --explain 2",
        "test m new.csv",
        "suggest m inbox.csv",
        "report m -o m.html",
        "report m new.csv -o m.html",
        "compare m m new.csv",
        "learn m new.csv",
        "tune m new.csv",
    ):
        assert main(command.split()) == 0, command


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "label"), [(TEXTS, None), (partly(20), "label")])
def test_a_cluster_gives_the_same_model(rows, label):
    frame = dask.dataframe.from_pandas(rows, 3)
    there, here = (naively.train(each, label, classes=NAMES) for each in (frame, rows))
    assert there._model.tally == here._model.tally


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": []}, "names no class"),
        ({"classes": ["a", "a "]}, "'a ' twice"),
        ({"classes": ["a", None]}, "None as a class"),
        ({"classes": "billing,shipping"}, "a class on each line"),
        ({"plain": True}, "classes needs the tuned model"),
        ({"columns": "category"}, "classes applies to text columns"),
        ({"multilabel": "all"}, "classes does not apply"),
        ({"label": "team"}, "no column 'team'"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(NaivelyError, match=message):
        naively.train(TEXTS, **{"classes": NAMES} | options)


@pytest.mark.parametrize("text", ["name,words\nbilling,refund", "a, b", '{\n"a": "b"\n}'])
def test_a_table_or_json_is_not_taken_for_names(tmp_path, text):
    (tmp_path / "classes").write_text(text)
    with pytest.raises(NaivelyError, match=r"or JSON\. Give a UTF-8 file with a class on each"):
        naively.train(TEXTS, classes=tmp_path / "classes")


def test_like_is_refused(model):
    with pytest.raises(NaivelyError, match="classes would change the tuning"):
        naively.train(TEXTS, classes=NAMES, like=model)

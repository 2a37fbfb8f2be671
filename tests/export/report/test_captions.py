"""Each figure in `show` and the report, against what its caption says, computed the slow way."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import naively
from naively import NaiveBayes
from naively.answer.display import factor
from naively.export.report import what_if
from naively.export.report.markup import percent
from tests.export.report.test_page import Page
from tests.recipes import recipes

pytestmark = pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")

TICKETS = pd.read_csv(Path(__file__).parents[3] / "examples" / "tickets.csv")


@pytest.fixture
def report(tmp_path):
    def written(model, *data, **options):
        model.report(tmp_path / "report.html", *data, **options)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return written


def logit(p):
    return np.log(p) - np.log1p(-p)


def orders(size, seed):
    """Few are late. The shop matters most, then the size, and a code only by chance."""
    random = np.random.default_rng(seed)
    shop, weight = random.choice(["north", "south", "east"], size), random.normal(size=size)
    late = random.random(size) < 1 / (1 + np.exp(4 - 3 * (shop == "north") - 0.6 * weight))
    code = [f"c{n}" for n in random.integers(size // 3, size=size)]
    return pd.DataFrame({"code": code, "size": weight, "shop": shop}), np.where(late, "late", "ok")


def plain(X, y):
    return NaiveBayes(plain=True, columns={"code": "category"}).fit(X, y)


@pytest.fixture(scope="module")
def held_out():
    """A model, its rows' labels, and each row's explanation by a model that never saw it."""
    X, y = orders(150, 0)
    X["size"] = np.where(X["size"] > 0, "large", "small")
    y[np.flatnonzero(y == "late")[14:]] = "ok"
    left_out = [
        plain(X.drop(n), np.delete(y, n)).explain(dict(X.iloc[n]), positive="late")
        for n in range(len(X))
    ]
    return plain(X, y), y, left_out


def test_the_held_out_accuracy_and_ranking(held_out):
    model, y, left_out = held_out
    p, summary = np.array([each.probability for each in left_out]).round(12), model.show()
    assert summary.accuracy == pytest.approx(np.mean((p > 0.5) == (y == "late")))
    assert summary.baseline == pytest.approx(np.mean(y == "ok"))
    assert summary.rare.share == pytest.approx(np.mean(y == "late"))
    assert summary.rare.auc == pytest.approx(sk.roc_auc_score(y == "late", p), abs=0.003)
    expected = sk.average_precision_score(y == "late", p)
    assert summary.rare.average_precision == pytest.approx(expected, abs=0.01)


def test_a_columns_share_of_the_evidence(held_out, report):
    model, _, left_out = held_out
    odds = pd.DataFrame([{r.column: r.log_odds for r in each.reasons} for each in left_out])
    shares = odds.fillna(0).std() / odds.fillna(0).std().sum()
    assert model.show().importance == pytest.approx(dict(shares), abs=0.005)
    first, share = shares.idxmax(), model.show().importance[shares.idxmax()]
    assert f"most evidence on held-out rows: {first} ({share:.0%})," in report(model).text


def test_rare_values_set_neither_the_order_nor_a_lines_length(report):
    page = report(
        NaiveBayes(plain=True, smoothing=0.5, columns={"code": "category"}).fit(*orders(900, 0))
    )
    lines = re.findall(r"<li><strong>(\w+)</strong>(.*?)</li>", page.source)[:3]
    assert lines[0][0] == "shop"
    assert {name: "<circle" in line for name, line in lines} == {"shop": 1, "size": 1, "code": 0}


def test_a_values_factor():
    X, y = orders(900, 0)
    model = plain(X, y)
    odds = logit(model.predict_one({"shop": "north"}).probabilities["late"]) - logit(
        np.mean(y == "late")
    )
    assert f"north → late {factor(odds)}" in str(model.show(full=True))
    rows = (X["shop"] == "north") & (y == "late")
    smoothed = (rows.sum() + 1) / (np.sum(y == "late") + 3)
    assert re.search(rf"north +{rows.sum()} \({smoothed:.3f}\)", str(model.show(full=True)))


@pytest.mark.parametrize("kind", ["tuned", "plain", "bernoulli", "multilabel", "counts", "guesses"])
def test_a_words_factor_is_that_of_a_row_with_only_that_word(report, kind):
    options = {"plain": kind != "tuned", "text_model": kind if kind == "bernoulli" else None}
    if kind == "multilabel":
        model, column = naively.train(recipes(300), "tags", multilabel="all"), "text"
    elif kind == "counts":
        counts = TICKETS["subject"].str.get_dummies(" ")[["invoice", "refund", "parcel", "the"]]
        model, column = NaiveBayes(plain=True, columns="counts").fit(counts, TICKETS["team"]), None
    elif kind == "guesses":
        rows, more = TICKETS[["subject", "team"]][:60], TICKETS[["subject"]][60:]
        model, column = naively.train(rows, "team", unlabelled=more), "subject"
    else:
        model, column = naively.train(TICKETS, "team", **options), "subject"
    summary, text = model.show(), report(model).text
    assert len(summary.words[0].telling) >= 2
    for label, terms in summary.words[0].telling.items():
        assert terms
        for term in terms:
            row = {column: term.term} if column else {term.term: 1}
            odds = logit(model.predict_one(row).probabilities[label]) - logit(summary.prior[label])
            assert term.log_odds == pytest.approx(odds, abs=1e-4)
            assert f"{term.term} {factor(odds)} " in text
            assert factor(odds) != "×1"


def test_the_factor_of_a_part_of_a_word_is_that_in_the_counts():
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list("bdklmrstaeu"), 5)) for _ in range(600)]
    labels = np.array(["north", "south"])[random.integers(2, size=600)]
    is_ov = (labels == "north") ^ (random.random(600) < 0.2)
    names = [stem + ("ov" if ov else "ini") for stem, ov in zip(stems, is_ov, strict=True)]
    words = NaiveBayes(columns="text", char_ngrams=3).fit(names, labels).show().words[0]
    best = words.telling["north"][0]
    assert words.are_parts
    assert set(best.term) <= set("[ov_]")
    odds = logit(np.mean(labels[is_ov] == "north")) - logit(np.mean(labels == "north"))
    assert best.log_odds == pytest.approx(odds, abs=0.15)


def test_the_figures_on_tested_rows(report):
    model, test = naively.train(TICKETS[:150], "team"), TICKETS[150:]
    y, answers, p = test["team"], model.predict(test), model.predict_proba(test)
    text, right, largest = report(model, test).text, np.mean(answers == y), y.value_counts().max()
    fewer = 1 - np.sum(answers != y) / (len(y) - largest)
    assert f"right on {percent(right)} of rows. It makes {percent(fewer)} fewer mistakes" in text
    assert f"{percent(largest / len(y))} are right by always answering" in text
    for label, line in zip(model.classes_, sk.confusion_matrix(y, answers), strict=True):
        assert f"{label} {' '.join(str(count or '·') for count in line)}" in text
        found, correct = (
            np.mean(answers[y == label] == label),
            np.mean(y[answers == label] == label),
        )
        assert f"{label} {sum(line)} {percent(found)} {percent(correct)}" in text
    assert (
        f"log loss {sk.log_loss(y, p):.3f}, macro F1 {sk.f1_score(y, answers, average='macro'):.3f}"
        in text
    )
    gaps = pd.Series(p.max(axis=1) - (answers == y)).groupby(
        (p.max(axis=1) * 10).astype(int).clip(0, 9)
    )
    assert f"off by {100 * gaps.sum().abs().sum() / len(y):.1f} percentage points" in text


def test_the_figures_on_ranking_one_class(report):
    model, (X, y) = plain(*orders(900, 0)), orders(1000, 1)
    p, late = model.predict_proba(X)[:, 0], y == "late"
    text = report(model, X, y, positive="late").text
    for rows in range(100, 1001, 100):
        caught = late[np.argsort(-p)[:rows]].sum()
        lift = caught / rows / late.mean()
        assert f"{rows // 10}% {rows:,} {caught} {percent(caught / late.sum())} ×{lift:.1f}" in text
    assert f"{sk.average_precision_score(late, p):.2f} is the average precision" in text
    assert f"{sk.roc_auc_score(late, p):.2f} is the ROC AUC" in text


def test_the_figures_on_several_labels(report):
    model, test = naively.train(recipes(200), "tags", multilabel="all"), recipes(200, seed=1)
    pairs = [
        (set(row["tags"]), set(given)) for row, given in zip(test, model.predict(test), strict=True)
    ]
    both, text = sum(len(a & b) for a, b in pairs), report(model, test).text
    assert f"{percent(both / sum(len(a) for a, _ in pairs))} of the true labels are found" in text
    assert f"{percent(both / sum(len(b) for _, b in pairs))} of the labels given are right" in text
    assert f"{percent(np.mean([a == b for a, b in pairs]))} of rows get all their labels" in text


def test_every_stop_of_the_slider_is_a_flag_that_gives_its_counts(report):
    """Repeating a text makes a plain model surer than a probability can say."""
    model = naively.train(TICKETS[:300], "team", plain=True, columns={"id": "ignore"})
    test = TICKETS[300:].assign(subject=lambda rows: (rows["subject"] + " ") * (rows.index % 9 + 1))
    assert model.predict_proba(test).max() == 1
    for curve in json.loads(re.search('id="curves">(.*?)</script>', report(model, test).source)[1]):
        label = curve["flag"].removeprefix("--positive ")
        assert len(curve["least"]) > 10
        for least, flagged, caught in [
            *zip(curve["least"], curve["flagged"], curve["caught"], strict=True)
        ][::7]:
            decided = model.decide(test, positive=label, min_probability=float(least))
            hits = np.array(decided.predictions) == label
            assert (hits.sum(), np.sum(test["team"][hits] == label)) == (flagged, caught), least


def test_the_table_of_a_cross(report):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"gift": random.choice(["box", "bag"], 380), "sky": random.choice(["sun", "rain"], 380)}
    )
    y = np.where(
        ((X["gift"] == "box") == (X["sky"] == "sun")) ^ (random.random(380) < 0.1), "a", "b"
    )
    model = NaiveBayes().fit(X, y)
    text = report(model, positive="a").text
    assert f"Before any column is read, its chance is {percent(np.mean(y == 'a'))}" in text
    for (gift, sky), own in pd.Series(y == "a").groupby([X["gift"], X["sky"]]):
        assert re.search(rf"({gift} {sky}|{sky} {gift}) {len(own)} {percent(own.mean())}", text)
    assert sum(len(each.columns) == 2 for each in model.show().evidence) == 1


@pytest.mark.parametrize("streamed", [False, True])
def test_the_cut_form_counts_the_answers_that_it_changes(report, monkeypatch, streamed):
    monkeypatch.setattr(what_if, "_TERM_ROOM", 150)
    model, test = naively.train(TICKETS[:300], "team"), TICKETS[300:]
    cut = naively.classifier.classifier_of(what_if.compact(model._model, 150))
    changed = np.sum(cut.predict(test) != model.predict(test))
    assert changed
    rows = iter(test.to_dict("records")) if streamed else test
    assert f"changes the answer for {changed} of 300 test rows" in report(model, rows).text

"""The report as a file: what it says, what it leaves out, and how it is asked for."""

import math
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively import NaiveBayes, NaivelyError, Reason, train
from naively.answer.display import distinct, factor
from naively.apps.cli import main
from naively.assess.highlights import Highlights
from naively.export.report import markup, what_if
from naively.export.report.columns import word_evidence
from naively.export.report.markup import chance, percent, tag
from naively.model.tokenizer import Tokenizer
from tests.answer.test_promises_for_a_class import claims

SKIES = [{"sky": sky} for sky in ["sun"] * 6 + ["rain"] * 2 + ["sun"] + ["rain"] * 3]
PLAYS = ["yes"] * 8 + ["no"] * 4


class Page(HTMLParser):
    """The visible text of some HTML, and its elements with their attributes."""

    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.pieces = source, [], []
        self.feed(source)
        self.close()
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.pieces.append(data)

    def count(self, element):
        return sum(name == element for name, _ in self.elements)


@pytest.fixture
def report(tmp_path):
    def written(model, *data):
        model.report(tmp_path / "report.html", *data)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return written


@pytest.fixture
def weather():
    return NaiveBayes(plain=True, smoothing=0).fit(SKIES, PLAYS)


@given(st.text())
def test_any_string_stays_text(text):
    page = Page(tag("p", text, title=text))
    # Unicode's mark for isolating text is written as the element that means the same.
    assert page.elements == [("p", {"title": text})] + [("bdi", {})] * text.count("\u2068")
    assert "".join(page.pieces) == re.sub("[\u2068\u2069]", "", text)


def test_a_name_is_isolated_from_its_sentence_and_cannot_break_out():
    hostile = markup.name("<b>\u2069א")
    assert tag("p", f"of {hostile}.") == "<p>of <bdi>&lt;b&gt;\\u2069א</bdi>.</p>"


def test_wording_never_rounds_to_certainty():
    shares = [0, 1e-9, 0.5, 0.1234, 0.99996, 1]
    assert [*map(percent, shares)] == ["0%", "<0.1%", "50%", "12.3%", ">99.9%", "100%"]
    assert chance(1.0) == ">99.9%"
    odds = [math.log(3), -math.log(2.5), -0.001, math.log(12.4), -math.inf]
    assert [*map(factor, odds)] == ["×3", "÷2.5", "×1", "×12", "÷1,000+"]


def test_metrics_and_evidence_match_a_worked_example(report, weather):
    text = report(weather, SKIES * 2, PLAYS * 2).text
    assert "The model is right on 75% of rows. It is not clearly better than" in text
    assert "true ↓ no yes no 6 2 yes 4 12" in text
    assert "no 8 75% 60% yes 16 75% 85.7%" in text
    # P(sun | yes) = 3/4 against P(sun | no) = 1/4.
    assert "sky sun ×3 rain ÷3" in text
    assert "Answered yes , labelled no 85.7% sure · the data, row 9 sky : sun ÷3" in text
    assert "trained on" not in text


def test_testing_on_the_training_rows_is_pointed_out(report, weather):
    assert "rows that the model was trained on" in report(weather, SKIES, PLAYS).text


def test_a_part_of_the_training_rows_gets_both_figures(report):
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.integers(2000, size=9)) for _ in range(300)]
    labels = random.choice(["a", "b"], 300)
    model = NaiveBayes(plain=True).fit(texts, labels)
    tested, held_out = model.test(texts[:80], labels[:80]).accuracy, model.show().accuracy
    both = f"trained on. It gets {percent(tested)} of them right, and {percent(held_out)} held out"
    assert both in report(model, texts[:80], labels[:80]).text


def test_the_share_to_automate_is_that_of_the_flag(report):
    X, y = claims(1500, 0)
    model = NaiveBayes(plain=True).fit(X, y == "error")
    text = report(model).text
    share = percent(model.decide(X, precision=0.8).promise.coverage)
    assert f"At 80% precision, it can answer {share} of rows by itself" in text
    assert "The data cannot promise 99% precision" in text
    assert text.count("80% precision") == 1


@pytest.mark.parametrize("tested", [False, True])
def test_it_leads_with_the_ranking_of_a_rare_or_named_class(tmp_path, report, tested):
    model, data = NaiveBayes(plain=True).fit(*claims(2000, 0)), claims(2000, 1) if tested else ()
    gain = model.test(*data).lift[0].gain if tested else model.show().rare.gain
    lead = "are fraud . The model ranks them better than chance: the 10% of rows that it puts first"
    text = report(model, *data).text
    assert f"{lead} hold {percent(gain)} of them" in text
    assert "not clearly better" not in text
    model.report(tmp_path / "named.html", *data, positive="error")
    named = Page((tmp_path / "named.html").read_text("utf-8")).text
    assert "are error . The model ranks" in named
    assert re.search(r"What points to (\w+)", named)[1] == "error"


def test_a_random_ranking_is_not_called_better_than_chance(report):
    (X, y), (_, other) = claims(600, 0), claims(600, 1)
    text = report(NaiveBayes(plain=True).fit(X, y), X, other).text
    assert "ranks them not clearly better than chance" in text
    assert "What it promises below may not hold" in text


def test_the_scale_of_the_weights_does_not_change_the_verdict(tmp_path):
    X, y = claims(600, 0)
    rows = [{"x": x, "y": str(label), "w": 1 / 600} for x, label in zip(X[:, 0], y, strict=True)]
    train(rows, "y", weight="w", plain=True).report(tmp_path / "w.html", rows, positive="fraud")
    assert "ranks them better than chance" in Page((tmp_path / "w.html").read_text("utf-8")).text


def test_a_column_is_drawn_with_its_part_of_the_crosses():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(4000, 3))
    y = random.random(4000) < np.array([[0.1, 0.1], [0.6, 0.95]])[X[:, 0], X[:, 1]]
    model = NaiveBayes().fit(X, y)
    first, second, *_ = Highlights(model._model).profiles
    assert (first.title, second.title) == ("x0", "x1")
    # It is the mean, over the rows with a value, of the reason that `explain` gives them.
    reasons = [model.explain([1, other, 0]) for other in (0, 1)]
    assert all(why.crosses and why.label for why in reasons)
    odds = [next(r.log_odds for r in why.reasons if r.column == "x0") for why in reasons]
    assert first.log_odds(1)[first.names.index("true")] == pytest.approx(np.mean(odds), abs=0.05)


def test_a_plain_model_is_drawn_at_values_that_occur():
    random = np.random.default_rng(0)
    X = np.column_stack([random.choice([1, 2, 3], 200), random.exponential(20, 200).round()])
    model = NaiveBayes(plain=True).fit(X, X[:, 1] + 9 * X[:, 0] > 35)
    for profile in Highlights(model._model).profiles:
        drawn = {float(n) for name in profile.names for n in name.split(" to ")}
        assert len(drawn) > 2
        assert drawn <= set(X[:, int(profile.column[1])])
    changed = NaiveBayes(plain=True).partial_fit(X, X[:, 1] + 9 * X[:, 0] > 35)._model
    names = [name for each in Highlights(changed).profiles for name in each.names]
    assert len(names) == 4
    assert all(name.startswith("a mean of ") for name in names)


def test_bare_classes_are_named_with_their_column(report):
    rows = [row | {"Played": int(play == "yes")} for row, play in zip(SKIES, PLAYS, strict=True)]
    assert "What points to Played = 0" in report(train(rows, "Played", plain=True)).text


@given(st.lists(st.text("ab", max_size=3).map(lambda t: "-".join(c * 70 for c in t)), unique=True))
def test_names_that_start_alike_are_told_apart(texts):
    names = distinct(texts)
    assert len(set(names)) == len(texts)
    assert all(len(name) < 70 for name in names)
    long = "Support > Accounts and billing > Invoices and receipts > Europe > "
    assert [name[-5:] for name in distinct([long + "Spain", long + "Italy"])] == ["Spain", "Italy"]


def test_the_commonest_mix_up_is_stated_and_darkest(report):
    model = NaiveBayes(plain=True).fit(["red", "green", "blue"], ["r", "g", "b"])
    page = report(model, ["red"] * 11, ["g"] * 9 + ["b", "r"])
    assert "The most common mix-up is g taken for r : 9 of 10 mistakes" in page.text
    assert re.findall(r'wrong shade([1-5])">(\d)', page.source) == [("1", "1"), ("5", "9")]


def test_misleading_words_far_into_a_text_are_shown(report):
    model = NaiveBayes(plain=True).fit(["the jackpot jackpot", "the lunch"], ["spam", "ham"])
    page = report(model, ["of it " * 900 + "jackpot " + "of it " * 900], ["ham"])
    assert re.search(r'class="against[^>]*>jackpot<', page.source)
    assert len(re.search("<blockquote.*</blockquote>", page.source)[0]) < 1200


def test_informative_words_are_those_that_a_reader_would_pick(report):
    desk = train(Path(__file__).parents[3] / "examples" / "tickets.csv", "team")
    words = {
        label: [t.term for t in terms] for label, terms in desk.show().words[0].telling.items()
    }
    assert {"invoice", "refund"} <= set(words["billing"][:4])
    assert "did" not in words["billing"]
    assert all(term[0].isalpha() for terms in words.values() for term in terms)
    model = NaiveBayes(plain=True, ngrams=2).fit(["差评"] * 3 + ["好吃"] * 3, list("aaabbb"))
    assert " 差评 ×" in report(model).text


def test_without_data_it_shows_the_leave_one_out_scores(report):
    X = np.random.default_rng(0).normal(size=(40, 2))
    y = X.sum(axis=1) + np.cos(np.arange(40)) > 0
    answers = [
        NaiveBayes(plain=True).fit(np.delete(X, n, 0), np.delete(y, n)).predict_one(X[n])
        for n in range(40)
    ]
    right = np.array([answer.label for answer in answers]) == y
    text = report(NaiveBayes(plain=True).fit(X, y)).text
    assert f"right on {percent(right.mean())} of rows" in text
    assert "With labelled rows" in text
    assert "Worst mistakes" not in text


def test_a_model_that_was_never_measured_claims_no_quality(report):
    text = report(NaiveBayes(plain=True).partial_fit(SKIES, PLAYS)).text
    assert "holds no measure of its quality" in text
    assert "is right on" not in text


def test_a_label_that_training_never_had(report, weather):
    text = report(weather, [{"sky": "sun"}], ["maybe"]).text
    assert "1 row of a class not in training" in text
    assert "the answer is compared with no" in text


@pytest.mark.parametrize("plain", [True, False])
def test_a_column_sums_its_own_evidence(plain):
    random = np.random.default_rng(0)
    sizes = random.integers(0, 9, 600)
    labels = (sizes + 6 * (sizes == 2) + random.normal(0, 1.5, 600) > 5).astype(int)
    kind = {"size": "category" if plain else "number"}
    model = NaiveBayes(plain=plain, columns=kind).fit([{"size": int(s)} for s in sizes], labels)
    view = Highlights(model._model)
    (profile,) = view.profiles
    assert plain or len(view.shapes) > 1
    assert sorted(profile.names) == [*"012345678"]
    for name, odds in zip(profile.names, profile.log_odds(1), strict=True):
        why = model.explain({"size": name})
        assert odds == pytest.approx(why.reasons[0].log_odds * (1 if why.label else -1))


@given(st.lists(st.sampled_from(["a", "walking", "walked", "!", "é", "雨"]), max_size=12))
def test_a_terms_evidence_is_split_among_its_words(words):
    tokenizer = Tokenizer(ngrams=3, punctuation=True, markers=True, opening=2, stem=4)
    text = " ".join(words)
    terms = {term: len(term) / 4 - 1.1 for term in tokenizer.terms(text)}
    found = word_evidence(tokenizer, text, [Reason("x", *each) for each in terms.items()])
    assert "".join(piece for piece, _ in found) == text
    assert [piece for piece, _ in found[::2]] == words
    assert sum(odds for *_, odds in found) == pytest.approx(sum(terms.values()))


@pytest.mark.parametrize("smoothing", [0, 1])
def test_a_mistake_has_its_words_coloured_by_side(report, smoothing):
    texts = ["win cash now", "win prize lunch", "lunch now", "lunch win meeting"]
    model = NaiveBayes(plain=True, smoothing=smoothing, tie="spam")
    model.fit(texts, ["spam", "spam", "ham", "ham"])
    page = report(model, ["Cash, prize and cash for the Meeting now"], ["ham"])
    quoted = page.source[page.source.index("<blockquote") :]
    assert re.search(r'class="against[^>]*>prize<', quoted)
    assert re.search(r'class="for[^>]*>Meeting<', quoted)
    assert not re.search(r">and</mark>", quoted)


def test_a_huge_document_is_truncated(report):
    model = NaiveBayes(plain=True).fit(["win cash", "lunch soon"], ["spam", "ham"])
    page = report(model, ["win cash " * 100_000], ["ham"])
    assert "From 899,999 characters" in page.text
    assert len(page.source.partition('<script type="module')[0]) < 80_000


def test_many_classes_are_truncated(report):
    rows = [{"note": f"some word{n} here", "size": n % 97} for n in range(2000)]
    labels = [f"c{n}" for n in range(2000)]
    model = NaiveBayes(plain=True, columns={"note": "text"})
    page = report(model.fit(rows * 2, labels * 2), rows[:300], labels[1:301])
    assert "Drawn for the 30 largest of 2,000 classes" in page.text
    assert "Listed for the 30 largest of 2,000 classes" in page.text
    assert len(page.source) < 1_000_000


def test_many_columns_are_truncated_to_the_strongest(report):
    X = np.random.default_rng(0).normal(size=(60, 300))
    y = X[:, 277] > 0
    page = report(NaiveBayes(plain=True).fit(X, y), X, ~y)
    assert re.search(r"for \w+ → x277 ", page.text)
    assert re.search(r"Weaker, and not drawn: .* and 276 more", page.text)
    assert re.search(r"Not on the form.* and 252 more", page.text)
    assert sum(name == "input" and a.get("type") != "range" for name, a in page.elements) == 40


def test_many_categories_are_truncated(report, monkeypatch):
    rows = [{"town": f"t{n % 1000}", "sky": "sun" if n % 2 else "rain"} for n in range(3000)]
    model = NaiveBayes(plain=True, columns="category").fit(rows, [n % 2 for n in range(3000)])
    text = report(model).text
    assert "Not shown: 988 rarer or weaker values" in text
    assert "Top 200 of 1,000 values" in text
    monkeypatch.setattr(what_if, "_NUMBERS", 100)
    assert "left out of the row: town." in report(model).text
    monkeypatch.setattr("naively.assess.profiles._NUMBERS_AT_ONCE", 100)
    assert "too large or complex to lay out: town." in report(model).text


@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    ("X", "y", "columns"),
    [
        ([{"x": 1}, {"x": 2}], "aa", None),
        ([{"x": 5}] * 4, "abab", "number"),
        ([{"x": x} for x in (-1.7e308, 1.7e308, 1e-300, 0)], "abab", None),
        ([{"x": x} for x in (5e-324, 1e-323, 2e-323, 0)], "abab", None),
        ([{"x": x} for x in ("0001-01-01", "9999-12-31") * 2], "abba", "date"),
        *(([{"x": "", "y": y} for y in "uvuv"], "abab", {"x": k}) for k in ("number", "category")),
        ([{"x": "", "y": y} for y in "uvuv"], "abab", {"x": "text"}),
        ([{"x": True}] * 4, "abab", "binary"),
        (np.array([[1, 0, 3], [0, 2, 0], [2, 0, 0], [0, 1, 1]]), "abab", "counts"),
    ],
)
def test_odd_models_have_a_report(report, plain, X, y, columns):
    model = NaiveBayes(plain=plain, smoothing=0, columns=columns).fit(X, list(y))
    for page in report(model), report(model, X, list(y[::-1])):
        assert "Quality" in page.text
        assert not re.search(r"\b(nan|inf)\b", page.source.partition("<script")[0])


def test_a_feature_cross_names_its_values(report):
    random = np.random.default_rng(0)
    gifts, skies = random.random(400) < 0.5, random.choice(["sun", "rain"], 400)
    rows = [{"gift": bool(gift), "sky": str(sky)} for gift, sky in zip(gifts, skies, strict=True)]
    text = report(NaiveBayes().fit(rows, gifts == (skies == "sun"))).text
    assert re.search(r"(true sun|sun true) \d+ (100|0)% ", text)
    assert "or more" not in text


def test_labels_need_their_rows(report, weather):
    with pytest.raises(NaivelyError, match="y was given without X"):
        report(weather, None, PLAYS)


class TestCommand:
    @pytest.fixture(autouse=True)
    def files(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "a.csv").write_text("size,play\n1,no\n2,no\n8,yes\n9,yes\n")
        (tmp_path / "b.csv").write_text("size,went\n1,yes\nask,yes\n")
        assert main(["train", "a.csv", "--label", "play", "--plain", "-o", "m"]) == 0

    def test_it_reads_data_as_test_does(self, tmp_path):
        data = [str(tmp_path / "b.csv"), "--label", "went", "--missing", "ask"]
        assert main(["report", "m", *data, "-o", "r.html"]) == 0
        text = Page((tmp_path / "r.html").read_text("utf-8")).text
        assert "2 rows tested" in text
        assert "· b.csv, row" in text
        assert tmp_path.name not in text

    @pytest.mark.parametrize(("data", "said"), [([], "4 rows from"), (["-"], "1 row tested")])
    def test_only_a_dash_reads_standard_input(self, tmp_path, monkeypatch, data, said):
        (tmp_path / "piped").write_text("size,play\n1,no\n")
        with (tmp_path / "piped").open() as piped:
            monkeypatch.setattr("sys.stdin", piped)
            assert main(["report", "m", *data, "-o", "r.html"]) == 0
        assert said in Page((tmp_path / "r.html").read_text("utf-8")).text

    @pytest.mark.parametrize(
        ("arguments", "said"),
        [
            (["--label", "went", "-o", "r.html"], "need DATA"),
            (["--encoding", "cp1252", "-o", "r.html"], "need DATA"),
            (["a.csv", "-o", "a.csv"], "also an input"),
            (["b.csv", "--label", "went", "-o", "r.html"], "'ask'"),
        ],
    )
    def test_refusals_write_nothing(self, tmp_path, capsys, arguments, said):
        assert main(["report", "m", *arguments]) == 2
        assert said in capsys.readouterr().err
        assert not (tmp_path / "r.html").exists()


def test_charts_write_numbers_as_their_column_does(report):
    rows = [{"rate": f"{n % 4 + 1}5%", "mass": f"{n},5 kg"} for n in range(80)]
    text = report(NaiveBayes(plain=True).fit(rows, [n % 4 + n % 3 > 2 for n in range(80)])).text
    charts = text[text.index("What points to") : text.index("Change a value")]
    assert re.search(r"rate \(%\) 45% .* mass \(kg\) .*\d,5 ", charts)


def test_columns_that_start_alike_are_told_apart_everywhere(report):
    first, second = (f"{'How would you rate this part of our service? ' * 2}{end}" for end in "AB")
    rows = [{first: row["sky"], second: row["sky"]} for row in SKIES]
    page = report(NaiveBayes(plain=True).fit(rows, PLAYS), rows, PLAYS)
    assert {piece[-1] for piece in page.pieces if piece.startswith("How would")} == {"A", "B"}


def test_a_column_without_effect_is_named_and_not_drawn(report):
    rows = [row | {"coin": "ht"[at % 2]} for at, row in enumerate(SKIES)]
    assert "Weaker, and not drawn: coin." in report(NaiveBayes(plain=True).fit(rows, PLAYS)).text


def test_the_page_opens_on_a_precision_that_can_be_promised(report):
    page = report(NaiveBayes().fit(*claims(3000, 0)))
    assert "The data cannot promise 95% precision" in page.text
    shown = re.findall(r'<div class="panel"><p class="verdict">(.*?)</p>', page.source)
    assert re.match(r"At \d+% precision, it can flag", shown[0])


def test_it_has_the_whole_history_and_the_id(report, weather):
    for size in range(1, 8):
        weather.partial_fit(SKIES[:size], PLAYS[:size])
    text = report(weather).text
    assert re.findall(r"UTC learn (\d)", text) == list("1234567")
    assert f"id is {weather.show().id}" in text
    assert re.findall(r"UTC +learn +(\d)", str(weather.show())) == list("76543")

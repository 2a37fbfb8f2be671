"""Textbook examples, worked by hand. Each runs in fractions and through the floating-point path."""

import csv
from fractions import Fraction as F
from pathlib import Path

import pytest

import naively
from naively import NaiveBayes

WEATHER = Path(__file__).parents[2] / "examples" / "weather.csv"
BURGER = "the burger i ate was an awesome burger"


@pytest.fixture(params=[True, False], ids=["fractions", "floats"])
def exact(request):
    return request.param


def same(found, expected, exact):
    if exact:
        assert isinstance(found, F)
        assert found == expected
    else:
        assert isinstance(found, float)
        assert found == pytest.approx(float(expected), rel=1e-12, abs=0)


def explained(model, row, exact):
    """The explanation, once it is seen to agree with `predict` and `predict_proba`."""
    explanation = model.explain(row, exact=exact)
    assert model.predict([row]).tolist() == [explanation.label]
    posterior = [float(p) for p in explanation.posterior.values()]
    assert model.predict_proba([row])[0] == pytest.approx(posterior, rel=1e-12, abs=0)
    return explanation


def score(explanation, label):
    return explanation.prior[label] * explanation.likelihood[label]


def test_bayes_rule(exact):
    number = F if exact else float
    posterior = naively.bayes(
        prior=number(F(1, 50000)), likelihood=number(F(1, 2)), evidence=number(F(1, 20))
    )
    same(posterior, F(1, 5000), exact)


def test_several_hypotheses_are_normalised_by_total_probability(exact):
    number = F if exact else float
    posterior = naively.bayes(
        prior={"yes": number(F(9, 14)), "no": number(F(5, 14))},
        likelihood={"yes": number(F(2, 243)), "no": number(F(36, 625))},
    )
    same(posterior["yes"], F(125, 611), exact)
    same(posterior["no"], F(486, 611), exact)


def weather(outlook, smoothing, exact):
    model = naively.train(WEATHER, label="play", plain=True, smoothing=smoothing)
    row = {"outlook": outlook, "temperature": "cool", "humidity": "high", "windy": "true"}
    return explained(model, row, exact)


@pytest.mark.parametrize(
    ("outlook", "smoothing", "yes", "no", "p_yes", "label"),
    [
        ("sunny", 0, F(1, 189), F(18, 875), F(125, 611), "no"),
        ("sunny", 1, F(6, 847), F(25, 1372), F(1176, 4201), "no"),
        ("overcast", 0, F(2, 189), 0, 1, "yes"),
        ("overcast", 1, F(10, 847), F(25, 5488), F(1568, 2173), "yes"),
    ],
)
def test_weather(exact, outlook, smoothing, yes, no, p_yes, label):
    explanation = weather(outlook, smoothing, exact)
    same(explanation.prior["yes"], F(9, 14), exact)
    same(score(explanation, "yes"), yes, exact)
    same(score(explanation, "no"), no, exact)
    same(explanation.posterior["yes"], p_yes, exact)
    assert explanation.label == label


def test_weather_factors(exact):
    factors = weather("sunny", 0, exact).factors
    names = ["outlook=sunny", "temperature=cool", "humidity=high", "windy=true"]
    for label, counts, rows in [("yes", [2, 3, 3, 3], 9), ("no", [3, 1, 4, 3], 5)]:
        assert list(factors[label]) == names
        for name, count in zip(names, counts, strict=True):
            same(factors[label][name], F(count, rows), exact)


def test_the_weather_table_has_its_fourteen_days():
    with WEATHER.open(newline="") as file:
        plays = [row["play"] for row in csv.DictReader(file)]
    assert (plays.count("yes"), plays.count("no"), len(plays)) == (9, 5, 14)


def bits(text):
    return [int(bit) for bit in text]


@pytest.fixture(
    params=[{"columns": "binary"}, {"columns": "counts", "text_model": "bernoulli"}],
    ids=["columns", "bag"],
)
def binary(request):
    rows = [bits(row) for row in ["1010100", "0010110", "0101101", "0101101", "1101100"]]
    labels = ["POS", "POS", "NEG", "NEG", "NEG"]
    return lambda **options: NaiveBayes(plain=True, **request.param, **options).fit(rows, labels)


def test_binary_features(exact, binary):
    explanation = explained(binary(), bits("1011011"), exact)
    same(score(explanation, "POS"), F(9, 10240), exact)
    same(score(explanation, "NEG"), F(72, 390625), exact)
    same(explanation.posterior["POS"], F(78125, 94509), exact)


@pytest.mark.parametrize(("tie", "label"), [("POS", "POS"), (None, "NEG")])
def test_unsmoothed_binary_features_tie(exact, binary, tie, label):
    explanation = explained(binary(smoothing=0, tie=tie), bits("1011011"), exact)
    for name in ("POS", "NEG"):
        same(score(explanation, name), 0, exact)
        same(explanation.posterior[name], F(1, 2), exact)
    assert (explanation.label, explanation.note) == (label, "every class has likelihood 0")


@pytest.mark.parametrize("copies", [1, 2000])
def test_an_unsmoothed_class_needs_the_words_that_it_always_has(copies):
    model = NaiveBayes(plain=True, text_model="bernoulli", smoothing=0)
    model.fit(["x y", "x", "x y", "y", "x", "y"], [*"aabbbb"])
    # The joint probabilities are 1/3 × 1 × 1/2 and 2/3 × 1/2 × 3/4 for "x y".
    chances = model.predict_proba(["x y", "y", "x"] * copies)[:3, 0]
    assert chances.tolist() == pytest.approx([2 / 5, 0, 2 / 3])


@pytest.mark.parametrize(
    ("smoothing", "expected"),
    [(0, [F(9, 10), 0, F(1, 10)]), (1, [F(10, 13), F(1, 13), F(2, 13)])],
)
def test_laplace_smoothing(exact, smoothing, expected):
    counts = {"cat": 9, "dog": 0, "rabbit": 1}
    model = NaiveBayes(plain=True, columns="counts", smoothing=smoothing).fit([counts], ["pets"])
    for animal, probability in zip(counts, expected, strict=True):
        same(explained(model, {animal: 1}, exact).likelihood["pets"], probability, exact)


def burgers(**options):
    documents = ["burger " * 3 + "ate " * 3 + "awesome " * 4, "burger burger ate ate awesome"]
    return NaiveBayes(plain=True, **options).fit(documents, [+1, -1])


def test_the_sentence_has_eight_tokens():
    reasons = NaiveBayes(plain=True).fit([BURGER], ["a"]).explain(BURGER).reasons
    assert sum(reason.times for reason in reasons) == 8
    assert "i" in {reason.value for reason in reasons}


@pytest.mark.parametrize(
    ("smoothing", "plus", "minus", "p_plus"),
    [
        (0, F(81, 625), F(96, 625), F(27, 59)),
        (1, F(3840, 28561), F(81, 512), F(655360, 1426507)),
    ],
)
def test_word_counts(exact, smoothing, plus, minus, p_plus):
    model = burgers(smoothing=smoothing, stop_words=["the", "i", "was", "an"])
    explanation = explained(model, BURGER, exact)
    repeats = {reason.value: reason.times for reason in explanation.reasons}
    assert (repeats, explanation.unused) == ({"burger": 2, "ate": 1, "awesome": 1}, ())
    same(explanation.coefficient, 12, exact)
    same(explanation.prior[+1], F(1, 2), exact)
    same(explanation.likelihood[+1], plus, exact)
    same(explanation.likelihood[-1], minus, exact)
    same(explanation.posterior[+1], p_plus, exact)


@pytest.mark.parametrize(("label", "expected"), [(+1, F(27, 2500)), (-1, F(8, 625))])
def test_one_word_order(exact, label, expected):
    factors = explained(burgers(smoothing=0), BURGER, exact).factors[label]
    same(factors["text=burger"] * factors["text=ate"] * factors["text=awesome"], expected, exact)


@pytest.mark.parametrize(
    ("sequence", "expected"), [("red blue", F(1, 8)), ("orange orange orange", F(1, 64))]
)
def test_a_bag_of_colours(exact, sequence, expected):
    bag = "red " * 10 + "blue " * 5 + "orange " * 5
    model = NaiveBayes(plain=True, smoothing=0).fit([bag], ["bag"])
    explanation = explained(model, sequence, exact)
    same(explanation.likelihood["bag"] / explanation.coefficient, expected, exact)


@pytest.mark.parametrize(
    ("text_model", "china", "other", "label"),
    [
        (
            "multinomial",
            F(3, 4) * F(3, 7) ** 3 * F(1, 14) ** 2,
            F(1, 4) * F(2, 9) ** 5,
            "china",
        ),
        (
            "bernoulli",
            F(3, 4) * F(4, 5) * F(1, 5) ** 2 * F(3, 5) ** 3,
            F(1, 4) * F(2, 3) ** 6,
            "other",
        ),
    ],
)
def test_two_text_models_on_one_corpus(exact, text_model, china, other, label):
    """Manning, Raghavan and Schütze, Introduction to Information Retrieval, 13.1 and 13.2."""
    documents = [
        "Chinese Beijing Chinese",
        "Chinese Chinese Shanghai",
        "Chinese Macao",
        "Tokyo Japan Chinese",
    ]
    model = NaiveBayes(plain=True, text_model=text_model).fit(documents, ["china"] * 3 + ["other"])
    explanation = explained(model, "Chinese Chinese Chinese Tokyo Japan", exact)
    same(score(explanation, "china") / explanation.coefficient, china, exact)
    same(score(explanation, "other") / explanation.coefficient, other, exact)
    assert explanation.label == label

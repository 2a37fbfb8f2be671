"""Every released name, argument and attribute of the Python interface."""

import json
from fractions import Fraction
from inspect import Parameter, signature
from operator import attrgetter
from pathlib import Path

import pytest

import naively
from tests.release import pins

WEATHER = Path(__file__).parents[2] / "examples" / "weather.csv"

MODEL_OPTIONS = (
    "plain=False, columns=None, text_model=None, smoothing=None, prior='empirical', ngrams=None, "
    "stop_words=None, min_count=None, tie=None, missing=None, max_terms=None, like=None, "
    "n_jobs=None"
)
READ_OPTIONS = {"format": "csv", "encoding": "utf-8", "skip": 1, "delimiter": ",", "quotes": False}
READ_OPTIONS |= {"names": [*"abcd", "play"], "ragged": "fit", "sheet": None, "multilabel": None}
SIGNATURES = {
    "train": "data, label=None, *, weight=None, scheduler=None",
    "load": "path",
    "merge": "models",
    "evaluate": "data, label=None, *, folds=None, group=None, time=None, weight=None",
    "audit": "data, label=None, *, top=None, explain=3, weight=None",
    "bayes": "*, prior, likelihood, evidence=None",
    "NaiveBayes": f"*, {MODEL_OPTIONS}",
    "NaiveBayes.fit": "self, X, y, sample_weight=None",
    "NaiveBayes.partial_fit": "self, X, y=None, classes=None, sample_weight=None",
    "NaiveBayes.forget": "self, X, y=None, sample_weight=None",
    "NaiveBayes.tune": "self, X, y=None, sample_weight=None",
    "NaiveBayes.predict": "self, X",
    "NaiveBayes.predict_proba": "self, X",
    "NaiveBayes.predict_log_proba": "self, X",
    "NaiveBayes.predict_one": "self, row",
    "NaiveBayes.decide": "self, X, *, min_probability=None, precision=None, costs=None, "
    "prior=None, top=None, explain=None, proba=False, keep=None",
    "NaiveBayes.explain": "self, row, *, exact=False",
    "NaiveBayes.score": "self, X, y=None, sample_weight=None",
    "NaiveBayes.test": "self, X, y=None, sample_weight=None",
    "NaiveBayes.show": "self",
    "NaiveBayes.report": "self, path, X=None, y=None",
    "NaiveBayes.to_sql": "self, dialect, table",
    "NaiveBayes.save": "self, path",
    "NaiveBayes.get_params": "self, deep=True",
    "NaiveBayes.set_params": "self",
}


def parameters(text):
    return signature(eval(f"lambda {text}: None")).parameters


def broken(old, new):
    """The parameters for which a call that fitted `old` would fail, or change its meaning."""

    def kept(place, before):
        now = new.get(before.name)
        if now is None or before.default not in (Parameter.empty, now.default):
            return False
        if now.kind is Parameter.POSITIONAL_OR_KEYWORD:
            return before.kind is Parameter.KEYWORD_ONLY or list(new).index(now.name) == place
        return now.kind is before.kind

    lost = [each.name for place, each in enumerate(old.values()) if not kept(place, each)]
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    added = [each for name, each in new.items() if name not in old and each.kind not in variadic]
    return lost + [each.name for each in added if each.default is Parameter.empty]


@pytest.mark.parametrize(
    ("new", "names"),
    [
        ("a=0, b=1, d=3, *, e=4, c=2, **more", []),
        ("a, b=1", ["c"]),
        ("a, b=0, *, c", ["b", "c"]),
        ("a, d=3, b=1, *, c=2", ["b"]),
        ("a, /, *, b=1, c=2", ["a", "b"]),
        ("a, b=1, *, c=2, d", ["d"]),
    ],
)
def test_the_check_allows_additions_only(new, names):
    assert broken(parameters("a, b=1, *, c=2"), parameters(new)) == names


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    now = signature(attrgetter(name)(naively)).parameters
    assert broken(parameters(SIGNATURES[name]), now) == []


def test_exports():
    names = {name for name in SIGNATURES if "." not in name} | {"NaivelyError", "NaivelyWarning"}
    assert names <= set(naively.__all__)
    assert issubclass(naively.NaivelyError, ValueError)
    assert issubclass(naively.NaivelyWarning, UserWarning)


@pytest.mark.parametrize("function", ["train", "evaluate", "audit"])
def test_a_function_takes_every_model_option_and_reading_option(function):
    options = {name: each.default for name, each in parameters(MODEL_OPTIONS).items()}
    result = getattr(naively, function)(WEATHER, "play", **options | READ_OPTIONS | {"plain": True})
    assert (result.show() if function == "train" else result).rows == 14


@pytest.fixture(scope="module")
def model():
    return naively.train(WEATHER, "play", plain=True)


def test_a_models_attributes(model):
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.feature_names_in_.tolist() == ["outlook", "temperature", "humidity", "windy"]
    assert model.n_features_in_ == 4
    assert "<table" in model._repr_html_()
    options = {name: f"a {name}" for name in parameters(MODEL_OPTIONS)}
    changed = naively.NaiveBayes().set_params(**options)
    assert options.items() <= changed.get_params().items()
    assert {name: getattr(changed, name) for name in options} == options


def test_a_prediction(model):
    pins.assert_has(model.predict_one({}), pins.shape("label probability probabilities note"))


def assert_result(result, pinned, attributes="", keys=""):
    pins.assert_has(result, pinned | pins.shape(attributes))
    pins.assert_has(json.loads(json.dumps(result.to_dict())), pinned | pins.shape(keys))
    assert result._repr_html_().startswith("<")


def test_decisions(model):
    decisions = model.decide(WEATHER, precision=0)
    assert_result(decisions, pins.DECISIONS, "table predictions probabilities notes", "rows")
    pins.assert_has(decisions.to_dict()["rows"][0], pins.shape("prediction probability note"))


def test_an_explanation(model):
    explanation = model.explain({"outlook": "sunny"}, exact=True)
    assert_result(explanation, pins.EXPLANATION)
    assert explanation.posterior["yes"] == Fraction(9, 19)


def test_metrics(model):
    assert_result(model.test(WEATHER), pins.METRICS)
    rows = [{"text": f"word{n} and {n % 3} more", "odd": n % 2} for n in range(30)]
    with pytest.warns(naively.NaivelyWarning):
        metrics = naively.evaluate(rows * 2, "odd", plain=True, columns="text")
    assert_result(metrics, pins.METRICS | pins.DUPLICATES)


def test_an_audit():
    audit = naively.audit(WEATHER, "play", plain=True)
    assert_result(audit, pins.AUDIT, "table")
    pins.assert_has(audit.suspects[0].reasons[0], pins.REASON)


def test_a_summary(model):
    assert_result(model.show(), pins.SUMMARY)

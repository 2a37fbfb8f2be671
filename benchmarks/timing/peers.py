"""naively beside other libraries, on the same data. Every fit ends by predicting one row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from lightgbm import LGBMClassifier
from river import feature_extraction, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.svm import LinearSVC

from naively import NaiveBayes
from timing.inputs import Inputs
from timing.measure import Clock, Line, Trial, call, command, gain, megabytes, python, rise

# A single-threaded AVX2 counter in C, with ASCII rules only, counted the reviews in this time on
# another machine. It is the one figure that is quoted and not measured.
C_SKETCH_SECONDS = 0.14

_PANDAS_AND_PIPELINE = """
import pickle, sys
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
table = pd.read_csv(sys.argv[1])
model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(table["text"], table["label"])
with open(sys.argv[2], "wb") as file:
    pickle.dump(model, file)
"""

_MATRIX_GAINS = {
    "Plain `predict_proba`, sparse 20news": 1.5,
    "Plain fit, dense 10,000 × 1,000": 1.5,
}

plain = partial(NaiveBayes, plain=True)


def pipeline(**options: Any) -> Pipeline:
    return make_pipeline(CountVectorizer(**options), MultinomialNB())


def lists(corpus: pa.Table) -> tuple[list[str], list[str]]:
    """Texts and labels as new strings, with no UTF-8 form or hash cached by an earlier run."""
    return corpus["text"].to_pylist(), corpus["label"].to_pylist()


def fitting(make: Callable[[], Any], data: Callable[[], tuple[Any, Any]]) -> Trial:
    return call(lambda given: make().fit(*given).predict(given[0][:1]), data)


def predicting(make: Callable[[], Any], data: Callable[[], tuple[Any, Any]]) -> Trial:
    """A trial of a model's first `predict_proba`, including the tables that it builds."""
    return call(lambda g: g[0].predict_proba(g[1]), lambda: (make().fit(*data()), data()[0]))


def fit(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    data, work = partial(lists, inputs.reviews), "Plain fit, 50,000 reviews"
    makers = plain, partial(plain, n_jobs=1), pipeline
    ours, alone, theirs = (c.seconds for c in clock.medians(*(fitting(m, data) for m in makers)))
    yield gain(work, ours, "pipeline", theirs, 70)
    yield gain("… gain from threads", ours, "one thread", alone, 1.8)
    yield rise("… one thread, over the floor", alone, "C sketch (quoted)", C_SKETCH_SECONDS)


def bigrams(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    data, pairs = partial(lists, inputs.reviews), partial(plain, text_model="binarized", ngrams=2)
    makers = pairs, partial(pairs, n_jobs=1), partial(pipeline, binary=True, ngram_range=(1, 2))
    ours, alone, theirs = (c.seconds for c in clock.medians(*(fitting(m, data) for m in makers)))
    yield gain("Plain fit, binarized, with bigrams", ours, "pipeline", theirs, 30)
    yield gain("… gain from threads", ours, "one thread", alone)


def predict(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    data = partial(lists, inputs.reviews)
    peer = pipeline().fit(*data())
    ours, alone, theirs = clock.medians(
        predicting(plain, data),
        predicting(partial(plain, n_jobs=1), data),
        call(peer.predict_proba, lambda: data()[0]),
    )
    yield gain("Plain `predict_proba`, the reviews", ours.seconds, "pipeline", theirs.seconds, 70)
    yield gain("… gain from threads", ours.seconds, "one thread", alone.seconds, 1.8)


def chinese(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    data = partial(lists, pa.concat_tables([inputs.corpus("zh_hotel")] * 20))
    characters = partial(pipeline, analyzer="char")
    ours, theirs = clock.medians(fitting(plain, data), fitting(characters, data))
    yield gain("Plain fit, zh_hotel × 20", ours.seconds, "character pipeline", theirs.seconds, 20)


def train_command(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    path, peer = inputs.repeated_reviews(1), "pandas + pipeline"
    ours, theirs, floor, start = clock.medians(
        command("train", path, "--label", "label", "--plain", "-o", inputs.scratch / "model"),
        python("-c", _PANDAS_AND_PIPELINE, path, inputs.scratch / "pickle"),
        call(lambda _: pyarrow.csv.read_csv(path)),
        python("-c", "import numpy, pyarrow.csv"),
    )
    yield gain("`naively train --plain`, whole process", ours.seconds, peer, theirs.seconds, 12)
    yield gain("… peak memory", ours.peak, peer, theirs.peak, 2, megabytes)
    yield rise("… over the floor of reading", ours.seconds, "Arrow's CSV read", floor.seconds)
    yield rise("… over the floor of starting", ours.seconds, "import NumPy, Arrow", start.seconds)


def tuned_text(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    def svm() -> Pipeline:
        return make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())

    data = partial(lists, inputs.corpus("imdb_train"))
    ours, theirs = clock.medians(fitting(NaiveBayes, data), fitting(svm, data))
    yield gain("Default fit, imdb_train", ours.seconds, "TF-IDF + LinearSVC", theirs.seconds, 4)


def tables(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    X = inputs.adult(1_000_000)
    y, numbers = X.pop("class"), X.select_dtypes("number").columns
    words = X.columns.drop(numbers)

    def textbook(X: pd.DataFrame) -> None:
        codes = OrdinalEncoder(encoded_missing_value=-1).fit_transform(X[words]) + 1
        CategoricalNB().fit(codes, y).predict(codes[:1])
        GaussianNB().fit(X[numbers], y).predict(X[numbers][:1])

    def trees(X: pd.DataFrame) -> None:
        coded = X.astype(dict.fromkeys(words, "category"))
        LGBMClassifier(verbose=-1).fit(coded, y).predict(coded[:1])

    for strings, frame in (("", X), (", object dtype", X.astype(dict.fromkeys(words, object)))):
        ours, theirs, tuned, boosted = clock.medians(
            fitting(plain, lambda frame=frame: (frame, y)),
            call(textbook, frame.copy),
            fitting(NaiveBayes, lambda frame=frame: (frame, y)),
            call(trees, frame.copy),
        )
        work, peer = (
            f"fit, a million rows of adult{strings}",
            "encoder + CategoricalNB + GaussianNB",
        )
        yield gain(f"Plain {work}", ours.seconds, peer, theirs.seconds, 15)
        yield gain(f"Default {work}", tuned.seconds, "LightGBM", boosted.seconds, 1.5)


def matrices(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    texts, labels = lists(inputs.reviews)
    news, groups = lists(inputs.corpus("20news_train"))
    random = np.random.default_rng(0)
    dense, classes = random.normal(size=(200_000, 100)), random.integers(5, size=200_000)
    for name, peer, X, y in (
        ("sparse reviews", MultinomialNB, CountVectorizer().fit_transform(texts), labels),
        ("sparse 20news", MultinomialNB, CountVectorizer().fit_transform(news), groups),
        ("dense 200,000 × 100", GaussianNB, dense, classes),
        ("dense 10,000 × 1,000", GaussianNB, dense.reshape(-1, 1000)[:10_000], classes[:10_000]),
    ):
        data = partial(tuple, (X, np.unique(y, return_inverse=True)[1]))
        for work, trial in (("fit", fitting), ("`predict_proba`", predicting)):
            ours, theirs = clock.medians(trial(plain, data), trial(peer, data))
            what = f"Plain {work}, {name}"
            yield gain(
                what, ours.seconds, peer.__name__, theirs.seconds, _MATRIX_GAINS.get(what, 1)
            )


def one_row(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    texts, labels = lists(inputs.corpus("sms_spam"))
    asked, peer = texts[::3], pipeline().fit(texts, labels)
    stream = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
    for text, label in zip(texts, labels, strict=True):
        stream.learn_one(text, label)
    answerers = (
        lambda text: peer.predict_proba([text]),
        stream.predict_proba_one,
        plain().fit(texts, labels).predict_one,
        NaiveBayes().fit(texts, labels).predict_one,
    )
    costs = clock.medians(*(call(lambda _, f=f: list(map(f, asked))) for f in answerers))
    theirs, rivers, *ours = (cost.seconds / len(asked) for cost in costs)
    for kind, seconds in zip(("plain", "tuned"), ours, strict=True):
        yield gain(f"`predict_one`, an SMS, {kind}", seconds, "pipeline", theirs, 5)
        yield gain("… beside river", seconds, "river", rivers)


def start_up(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    messages, model = inputs.corpus("sms_spam"), inputs.scratch / "model"
    row, peer = inputs.csv("message", [messages.select(["text"])[:1]]), "import sklearn.naive_bayes"
    for kind, make in (("plain", plain), ("tuned", NaiveBayes)):
        make().fit(*lists(messages)).save(model)
        ours, theirs = clock.medians(command("predict", model, row), python("-c", peer))
        work = f"`naively predict`, one SMS, {kind}, whole process"
        yield gain(work, ours.seconds, peer, theirs.seconds, 3)


BENCHMARKS = {
    "fit": fit,
    "bigrams": bigrams,
    "predict": predict,
    "chinese": chinese,
    "train-command": train_command,
    "tuned-text": tuned_text,
    "tables": tables,
    "matrices": matrices,
    "one-row": one_row,
    "start-up": start_up,
}

"""The curves' shortcuts against their equations, and against really leaving a row out."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st
from msgspec.structs import replace

from naively import NaiveBayes
from naively.io.batch import concatenate
from naively.io.labels import with_target
from naively.io.memory import from_memory
from naively.model import term_curves, term_sums
from naively.model.evidence import LeftOut
from naively.model.term_curves import BANDS, KNOTS, STEPS
from naively.schema import Rows
from naively.training import words
from naively.training.data import sampler_of
from tests.training.corpora import corpus

WORDS = st.sampled_from(["red", "blue", "greenish", "greener", "天", "!"])
ROWS = st.lists(
    st.tuples(
        st.lists(WORDS, max_size=6).map(" ".join),
        st.sampled_from("abc"),
        st.sampled_from([1, 1, 30, 0.1]),
    ),
    min_size=2,
    max_size=10,
)
OPTIONS = st.fixed_dictionaries(
    {
        "text_model": st.sampled_from([None, "multinomial"]),
        "smoothing": st.sampled_from([None, 0, 2]),
        "min_count": st.sampled_from([None, 2]),
    }
)


def counted(rows, **options):
    texts, labels, weights = map(list, zip(*rows, strict=True))
    return (
        NaiveBayes(char_ngrams=0, **options)
        .partial_fit(texts, labels, sample_weight=weights)
        ._model
    )


def with_varied_slopes(model):
    """The model's curves, with a different slope everywhere."""
    (curves,) = model.tuning.estimators
    random = np.random.default_rng(0)
    slopes = {group: tuple(random.random(BANDS * STEPS)) for group in curves.slopes}
    return replace(curves, slopes=slopes)


def read(model, texts):
    return Rows(model.schema, concatenate(list(from_memory(texts).batches())))


def by_the_equations(curves, model, rows, text):
    """docs/methods/text.md, one term and class at a time."""

    def terms_of(text):
        found = Counter(curves.feature.tokenizer.terms(text))
        return dict.fromkeys(found, 1) if curves.feature.presence else found

    def group(term):
        return model.tally[curves.feature].groups(model.tally[curves.feature].find([term]))[0]

    def curve(slopes, odds):
        return np.interp(odds, KNOTS, np.append(0, np.cumsum(slopes * np.diff(KNOTS))))

    counts, totals, classes = Counter(), Counter(), list(model.classes)
    for document, label, weight in rows:
        for term, times in terms_of(document).items():
            counts[term, label] += weight * times
            totals[group(term), label] += weight * times
    sums, length, a = np.zeros(len(classes)), 0, max(curves.smoothing, 1e-300)
    for term, times in terms_of(text).items():
        frequency = sum(counts[term, c] for c in classes)
        if not frequency or frequency < curves.min_count:
            continue
        sizes = {c: totals[group(term), c] for c in classes if totals[group(term), c]}
        mean = sum(sizes.values()) / len(sizes)
        m = [counts[term, c] * mean / sizes.get(c, 1) for c in classes]
        blend = [np.interp(math.log10(frequency), range(BANDS), band) for band in np.eye(BANDS)]
        slopes = blend @ np.reshape(curves.slopes[group(term)], (BANDS, STEPS))
        odds = [math.log(each + a) - math.log(sum(m) - each + a) for each in [*m, 0]]
        sums += times * (curve(slopes, odds[:-1]) - curve(slopes, odds[-1]))
        length += times
    return sums / math.sqrt(length or 1)


@given(ROWS, OPTIONS, st.lists(WORDS | st.just("new"), max_size=6).map(" ".join))
def test_scores_parts_and_the_lexicon_follow_the_equations(rows, options, text):
    model = counted(rows, **options)
    curves, row = with_varied_slopes(model), read(model, [text])
    evidence = curves.estimate(model.tally)
    expected = pytest.approx(by_the_equations(curves, model, rows, text), abs=1e-6)

    assert evidence.score(row)[0][0] == expected
    logs = [part.log for part in evidence.parts(row) if part.log is not None]
    assert sum(logs, np.zeros(len(model.classes))) == expected
    lexicon = evidence.lexicon()
    matrix = lexicon.matrix(row)
    assert matrix.values @ lexicon.log(matrix.indices) == expected


@given(ROWS, OPTIONS)
def test_leave_one_out_equals_a_refit(rows, options):
    model = counted(rows, **options)
    curves, (texts, labels, weights) = with_varied_slopes(model), zip(*rows, strict=True)
    numbers = model.classes.find(labels)
    own = np.eye(len(model.classes))[numbers] * np.array(weights)[:, None]
    left_out = LeftOut(read(model, list(texts)), numbers, own)
    log, known = curves.estimate(model.tally).leave_one_out(left_out)

    for number, text in enumerate(texts):
        others = counted(rows[:number] + rows[number + 1 :], **options)
        (expected,), (had_any,) = curves.estimate(others.tally).score(read(others, [text]))
        assert log[number, model.classes.find(others.classes)] == pytest.approx(expected, abs=1e-6)
        assert known[number] == had_any


def test_every_route_to_a_sum_agrees(monkeypatch):
    texts, labels = corpus(200, shares=(0.6, 0.3, 0.1))
    model = NaiveBayes(min_count=2, char_ngrams=0).partial_fit(texts, labels)._model
    curves, rows = with_varied_slopes(model), read(model, corpus(50, seed=1)[0])

    monkeypatch.setattr(term_sums, "_LOOKUP_CELLS", 2**30)
    cached = curves.estimate(model.tally).score(rows)[0]
    monkeypatch.setattr(term_sums, "_CACHE_CELLS", 0)
    assert curves.estimate(model.tally).score(rows)[0] == pytest.approx(cached)
    monkeypatch.setattr(term_sums, "_WORKING_CELLS", 16)
    monkeypatch.setattr(term_curves, "_CELLS_AT_ONCE", 16)
    assert curves.estimate(model.tally).score(rows)[0] == pytest.approx(cached)


@pytest.mark.parametrize("text_model", [None, "multinomial", "bernoulli", "complement"])
def test_weighted_sources_sum_to_the_leave_one_out_evidence_of_the_built_family(text_model):
    texts, labels = corpus(300, shares=(0.6, 0.3, 0.1))
    model = NaiveBayes(text_model=text_model, char_ngrams=0).partial_fit(texts, labels)._model
    schema = replace(model.schema, label=None)
    sample = sampler_of(schema, with_target(from_memory(texts), labels, None).batches()).sample()
    (candidate,) = words.WordRecipe().offer(model, sample).candidates
    weights = np.random.default_rng(0).random(words.WordRecipe().size(model))

    (estimator,) = candidate.build(weights)
    log, known = estimator.estimate(model.tally).leave_one_out(sample.left_out)
    summed = np.einsum("s,scr->rc", weights, candidate.evidence)
    assert summed - summed[:, :1] == pytest.approx(log - log[:, :1], abs=1e-3)
    assert np.array_equal(known, candidate.known)

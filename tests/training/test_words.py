"""What a user of the tuned model can count on, for text and counts."""

import csv
import gzip

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.classifier import classifier_of
from naively.export.compact import compact
from naively.model.words import Words
from naively.training import sample, words
from tests.training.corpora import as_matrix, corpus, log_loss, names

TEXTS, LABELS = corpus(800)
NEW, TRUTH = corpus(1500, seed=1)


@pytest.fixture(scope="module")
def tuned():
    return NaiveBayes().fit(TEXTS, LABELS)


def confidence(model, X=NEW):
    return model.predict_proba(X).max(axis=1).mean()


def test_its_probabilities_are_calibrated(tuned):
    assert confidence(tuned) == pytest.approx(tuned.score(NEW, TRUTH), abs=0.03)
    plain = NaiveBayes(plain=True).fit(TEXTS, LABELS)
    assert log_loss(tuned, NEW, TRUTH) < log_loss(plain, NEW, TRUTH)


def test_ten_copies_of_a_column_count_as_one(tuned):
    def ten(texts):
        return [{f"copy{n}": text for n in range(10)} for text in texts]

    copied = NaiveBayes(columns="text").fit(ten(TEXTS), LABELS)
    assert np.abs(copied.predict_proba(ten(NEW)) - tuned.predict_proba(NEW)).mean() < 0.03


def test_repeating_every_document_changes_nothing(tuned):
    tripled = NaiveBayes().fit(TEXTS * 3, LABELS * 3)
    assert tripled.predict_proba(NEW) == pytest.approx(tuned.predict_proba(NEW), abs=1e-4)


@pytest.mark.parametrize("weight", [0.001, 1000])
def test_the_unit_of_row_weights_changes_nothing(tuned, weight):
    weighted = NaiveBayes().fit(TEXTS, LABELS, sample_weight=[weight] * len(TEXTS))
    assert weighted.predict_proba(NEW) == pytest.approx(tuned.predict_proba(NEW), abs=1e-3)


def test_a_weight_is_that_many_copies():
    times = np.arange(len(TEXTS)) % 3
    weighted = NaiveBayes().fit(TEXTS, LABELS, sample_weight=times)
    copied = NaiveBayes().fit(np.repeat(TEXTS, times).tolist(), np.repeat(LABELS, times))
    assert weighted.predict_proba(NEW) == pytest.approx(copied.predict_proba(NEW))


def test_a_sorted_file_larger_than_the_sample_does_as_well(tuned, monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 400)
    labels, texts = map(list, zip(*sorted(zip(LABELS, TEXTS, strict=True)), strict=True))
    model = NaiveBayes().fit(texts, labels)
    assert log_loss(model, NEW, TRUTH) < log_loss(tuned, NEW, TRUTH) + 0.02


def test_the_sample_is_cut_to_a_bounded_number_of_terms(monkeypatch):
    monkeypatch.setattr(words, "_MAX_TERMS", 15_000)
    assert 300 < NaiveBayes(char_ngrams=0).fit(TEXTS, LABELS)._model.held_out.rows < 450


@pytest.mark.parametrize(("shares", "length"), [((0.5, 0.5), 12), ((0.95, 0.05), 200)])
def test_random_labels_give_the_prior(shares, length):
    model = NaiveBayes().fit(*corpus(800, lean=0, shares=shares, length=length))
    first = model.predict_proba(corpus(300, seed=1, lean=0, length=length)[0])[:, 0]
    assert np.abs(first - shares[0]).mean() < 0.06


def test_a_text_is_weighted_together_with_other_columns(tuned):
    def table(texts, labels, seed):
        random = np.random.default_rng(seed)
        sizes = random.normal(2.0 * (np.array(labels) == "c1"))
        chatter = corpus(len(texts), seed=seed + 10, lean=0)[0]
        return {"note": texts, "chatter": chatter, "size": sizes}

    model = NaiveBayes().fit(table(TEXTS, LABELS, 2), LABELS)
    new = table(NEW, TRUTH, 3)
    assert log_loss(model, new, TRUTH) < log_loss(tuned, NEW, TRUTH) - 0.1
    other_chatter = new | {"chatter": new["chatter"][::-1]}
    assert np.abs(model.predict_proba(new) - model.predict_proba(other_chatter)).mean() < 0.03


def test_a_rare_class_is_found_and_not_overrated():
    settings = {"shares": (0.98, 0.02), "lean": 0.4}
    model = NaiveBayes().fit(*corpus(1500, **settings))
    texts, labels = corpus(3000, seed=1, **settings)
    rare = model.predict_proba(texts)[:, 1]
    assert rare.mean() == pytest.approx(0.02, abs=0.008)
    assert (rare[np.array(labels) == "c1"] > 0.5).mean() > 0.7


@pytest.mark.parametrize("text_model", [None, "multinomial", "bernoulli", "complement"])
@pytest.mark.parametrize("smoothing", [None, 0])
def test_two_rows_still_follow_the_evidence(text_model, smoothing):
    options = {"text_model": text_model, "smoothing": smoothing}
    model = NaiveBayes(**options).fit(["red red", "blue"], ["a", "b"])
    assert model.predict(["red", "blue"]).tolist() == ["a", "b"]


def test_one_class_is_certain():
    model = NaiveBayes().fit(["red", "blue"], ["a", "a"])
    assert model.predict_proba(["red", "green"]).tolist() == [[1], [1]]


def test_a_few_short_texts_in_other_languages():
    good = ["很好吃", "味道很好", "отличный фильм", "отличная книга", "बहुत अच्छी किताब", "👍", "好"]
    bad = ["太难吃了", "太慢了", "ужасный фильм", "ужасная книга", "बहुत खराब किताब", "👎", "太差"]
    model = NaiveBayes().fit(good + bad, ["good"] * 7 + ["bad"] * 7)
    asked = ["很好", "отличное кино", "अच्छी", "太咸了", "ужасное кино", "खराब"]
    assert model.predict(asked).tolist() == ["good"] * 3 + ["bad"] * 3


def test_unknown_words_are_no_evidence(tuned):
    answer = tuned.predict_one("never met before")
    assert answer.note
    assert answer.probabilities["c0"] == pytest.approx(LABELS.count("c0") / len(LABELS))


def test_an_untuned_model_is_sound():
    # The characters of made-up words would only repeat the words' own evidence.
    untuned = NaiveBayes(char_ngrams=0).partial_fit(TEXTS[:1], LABELS[:1])
    untuned.partial_fit(TEXTS[1:], LABELS[1:])
    assert untuned.score(NEW, TRUTH) > 0.72
    assert confidence(untuned) == pytest.approx(untuned.score(NEW, TRUTH), abs=0.06)


def test_a_new_class_comes_and_goes_under_the_same_tuning(tuned):
    model = NaiveBayes().fit(TEXTS, LABELS)
    later = [f"parcel {number} never arrived" for number in range(20)]
    model.partial_fit(later, ["lost"] * 20)
    assert model.predict_one("my parcel never arrived").label == "lost"
    assert model.score(NEW, TRUTH) > tuned.score(NEW, TRUTH) - 0.02
    model.forget(later, ["lost"] * 20)
    assert model.predict_proba(NEW) == pytest.approx(tuned.predict_proba(NEW))


def test_options_are_respected():
    options = {"ngrams": 1, "stop_words": ["w0"], "min_count": 5, "smoothing": 2, "char_ngrams": 0}
    model = NaiveBayes(**options).fit(TEXTS, LABELS)._model
    (curves,), (evidence,) = model.tuning.estimators, model.evidence
    lexicon = evidence.lexicon()
    scoring = lexicon.vocabulary.terms()
    assert curves.smoothing == 2
    assert lexicon.vocabulary.counts.dense(scoring).sum(axis=1).min() == 5
    assert not [term for term in lexicon.vocabulary.names(scoring) if " " in term or term == "w0"]


@pytest.mark.parametrize("text_model", ["bernoulli", "complement"])
def test_a_textbook_model_is_only_weighted(text_model, tmp_path):
    options = {"text_model": text_model, "smoothing": 1}
    NaiveBayes(**options).fit(TEXTS, LABELS).save(tmp_path / "model")
    model = naively.load(tmp_path / "model")._model
    plain = NaiveBayes(plain=True, **options).fit(TEXTS, LABELS)._model
    row = model.read_one(NEW[0])
    expected = model.tuning.estimators[0].weight * plain.evidence[0].score(row)[0][0]
    assert model.evidence[0].score(row)[0][0] == pytest.approx(expected)
    logs = [part.log for part in model.evidence[0].parts(row) if part.log is not None]
    assert sum(logs) == pytest.approx(expected)


def test_counts_do_as_well_as_text_in_any_unit(tuned):
    X, new = csr_array(as_matrix(TEXTS)), csr_array(as_matrix(NEW))
    model = NaiveBayes().fit(X, LABELS)
    assert log_loss(model, new, TRUTH) < log_loss(tuned, NEW, TRUTH) + 0.02
    for unit in (0.001, 1000):
        scaled = NaiveBayes().fit(X * unit, LABELS).predict_proba(new * unit)
        assert scaled == pytest.approx(model.predict_proba(new), abs=1e-3)


def test_counts_become_presence_only_where_amounts_mislead():
    random, labels = np.random.default_rng(0), np.array(LABELS)
    words = as_matrix(TEXTS)
    bursts = words * random.choice([1, 30], words.shape, p=[0.9, 0.1])
    amounts = random.poisson(np.where((labels == "c0")[:, None], [9, 6, 6], [6, 6, 9]))
    models = [NaiveBayes(columns="counts").fit(X, labels) for X in (bursts, amounts)]
    assert [model._model.tally.plan[0].presence for model in models] == [True, False]
    assert models[1].score(amounts, labels) > 0.7


def test_a_compact_model_drops_rare_terms_evenly(tmp_path):
    labels, texts = map(list, zip(*sorted(zip(LABELS, TEXTS, strict=True)), strict=True))
    full = NaiveBayes(char_ngrams=0).fit(texts, labels)
    before = full.predict_proba(NEW)
    classifier_of(compact(full._model, 32_000)).save(tmp_path / "small")
    small = naively.load(tmp_path / "small")

    (kept,) = small._model.tally.parts.values()
    assert 31_900 < kept._native.nonzeros() + 4 * len(kept) <= 32_000
    assert kept.totals()[2, 0] == pytest.approx(kept.totals()[2, 1], rel=0.2)
    assert small.score(NEW, TRUTH) > full.score(NEW, TRUTH) - 0.015
    assert np.array_equal(classifier_of(compact(full._model)).predict_proba(NEW), before)
    with pytest.raises(naively.NaivelyError, match="compact"):
        small.partial_fit(["w1"], ["c0"])


def test_real_questions_are_classified_well(public_data):
    with gzip.open(public_data / "text" / "trec_test.csv.gz", "rt", encoding="utf-8") as file:
        labels, texts = zip(*list(csv.reader(file))[1:], strict=True)
    model = naively.train(public_data / "text" / "trec_train.csv.gz", label="label")
    assert model.score(list(texts), list(labels)) > 0.87


MANY_TEXTS, MANY_LABELS = corpus(4000)


def fitted(texts=MANY_TEXTS, labels=MANY_LABELS, **options):
    """The tokenizer of a default model, and how many terms each of its groups has."""
    model = NaiveBayes(char_ngrams=0, **options).fit(texts, labels)
    ((feature, tally),) = model._model.tally.parts.items()
    return feature.tokenizer, tally.sizes()


@pytest.fixture(scope="module")
def sizes():
    return fitted()[1]


@pytest.fixture(autouse=True)
def sample_of_a_quarter(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 1000)


@pytest.mark.parametrize(("kept", "said"), [(2, "runs of up to 2"), (1, "single words")])
def test_the_longest_ngrams_are_dropped_until_the_terms_fit(monkeypatch, sizes, kept, said):
    monkeypatch.setattr(words, "MAX_TERMS", sizes.sum() - sizes[kept:3].sum() + sizes[kept] // 2)
    with pytest.warns(NaivelyWarning, match=f"counts {said}"):
        tokenizer, found = fitted()
    assert tokenizer.ngrams == kept
    np.testing.assert_array_equal(found[:kept], sizes[:kept])


def test_copies_of_rows_cost_no_terms(monkeypatch, sizes):
    monkeypatch.setattr(words, "MAX_TERMS", 1.3 * sizes.sum())
    assert fitted(MANY_TEXTS * 5, MANY_LABELS * 5)[0].ngrams == 3


@pytest.mark.parametrize("options", [{"ngrams": 3}, {"max_terms": 5000}])
def test_an_explicit_ngrams_or_max_terms_is_respected(monkeypatch, options):
    monkeypatch.setattr(words, "MAX_TERMS", 1)
    assert fitted(**options)[0].ngrams == 3


NAMES, LANGUAGES = names(300)
NEW_NAMES, NEW_LANGUAGES = names(300, seed=1)


def lengths(model):
    """The shortest and the longest character n-gram of each feature that counts them."""
    tokenizers = [feature.tokenizer for feature in Words.among(model._model.tally.plan)]
    return [(each.min_characters, each.characters) for each in tokenizers if each.characters]


@pytest.fixture(scope="module")
def model():
    return NaiveBayes().fit(NAMES, LANGUAGES)


def test_new_names_are_told_apart_by_their_endings(model):
    words = NaiveBayes(char_ngrams=0).fit(NAMES, LANGUAGES)
    assert (lengths(model), lengths(words)) == ([(2, 5)], [])
    assert (
        model.score(NEW_NAMES, NEW_LANGUAGES) > 0.97 > 0.6 > words.score(NEW_NAMES, NEW_LANGUAGES)
    )


@pytest.mark.parametrize(
    ("words", "options", "expected"),
    [
        (6, {}, [(3, 5)]),
        (6, {"char_ngrams": 2}, [(2, 2)]),
        (6, {"max_terms": 1000}, []),
        (6, {"text_model": "complement"}, []),
        (6, {"text_model": "bernoulli", "char_ngrams": 4}, [(3, 4)]),
        (41, {}, []),
        (41, {"char_ngrams": 3}, [(3, 3)]),
    ],
)
def test_the_lengths_follow_the_rows_and_the_options(words, options, expected):
    texts = [" ".join([name] * words) for name in NAMES[:20]]
    assert lengths(NaiveBayes(**options).fit(texts, LANGUAGES[:20])) == expected


def test_a_large_input_has_characters_only_where_they_pay(monkeypatch):
    monkeypatch.setattr(words, "_FREE_CHARACTERS", 0)
    assert lengths(NaiveBayes().fit(NAMES, LANGUAGES)) == [(2, 5)]
    shuffled = np.random.default_rng(0).permutation(LANGUAGES)
    assert lengths(NaiveBayes().fit(NAMES, shuffled)) == []
    monkeypatch.setattr(words, "MAX_TERMS", 1500)
    assert lengths(NaiveBayes().fit(NAMES, LANGUAGES)) == [(2, 3)]


@pytest.mark.parametrize("options", [{}, {"plain": True, "char_ngrams": 3, "ngrams": 1}])
def test_reasons_are_whole_words_in_one_row_and_in_bulk(options):
    model, text = NaiveBayes(**options).fit(NAMES, LANGUAGES), "Zolowski 中 Rukanski"
    found = model.explain(text)
    assert {reason.value for reason in found.reasons} == {"zolowski", "rukanski"}
    assert [unused.value for unused in found.unused] == ["中"]
    rest = found.prior_log_odds + found.offset_log_odds
    log = np.sort(model.predict_log_proba([text])[0])
    assert sum(r.log_odds for r in found.reasons) + rest == pytest.approx(log[-1] - log[-2])
    (row,) = model.decide([text], explain=3).table.to_pylist()
    assert [row[f"reason_{n}"] for n in (1, 2, 3)] == [*map(str, found.reasons), ""]


def test_pairs_of_stems_learn_what_no_phrase_says_and_are_credited_to_words():
    def rows(seed):
        picks = np.random.default_rng(seed).integers([2, 2, 10**6, 10**6, 10**6], size=(200, 5))
        things, events = ["cards", "parcels"], ["missing", "damaged"]
        texts = [f"{things[a]} {x} {y} {z} {events[b]}" for a, b, x, y, z in picks]
        return texts, (picks[:, 0] ^ picks[:, 1]).tolist()

    model = NaiveBayes().fit(*rows(0))
    assert model.score(*rows(1)) > 0.95
    found = model.explain("Missed my card, miss!")
    odds = {reason.value: reason.log_odds for reason in found.reasons}
    assert (found.label, set(odds)) == (0, {"missed", "miss", "card"})
    assert odds["card"] == pytest.approx(odds["missed"] + odds["miss"], rel=0.2)


def test_a_model_of_names_shows_their_parts(model):
    (listed,) = model.show().words
    assert listed.telling["pl"][0].term.strip("[]") in "ski_"


def test_characters_are_learned_forgotten_and_merged(model):
    first = NaiveBayes(like=model).fit(NAMES[:100], LANGUAGES[:100])
    rest = NaiveBayes(like=model).fit(NAMES[100:] + NEW_NAMES, LANGUAGES[100:] + NEW_LANGUAGES)
    assert (
        naively.merge([first, rest]).forget(NEW_NAMES, NEW_LANGUAGES)._model.tally
        == model._model.tally
    )


def test_a_plain_model_is_the_textbook_language_identifier():
    analyse = CountVectorizer(analyzer="char_wb", ngram_range=(1, 3)).build_analyzer()
    counter = CountVectorizer(analyzer=lambda text: [run for run in analyse(text) if run != " "])
    texts = [f"{one} {other}" for one, other in zip(NAMES, NEW_NAMES, strict=True)]
    peer = MultinomialNB().fit(counter.fit_transform(texts), LANGUAGES)
    model = NaiveBayes(plain=True, char_ngrams=3).fit(texts, LANGUAGES)
    assert model.predict_proba(NEW_NAMES) == pytest.approx(
        peer.predict_proba(counter.transform(NEW_NAMES))
    )


def test_a_model_of_characters_alone_knows_what_is_unfamiliar():
    model = NaiveBayes(plain=True, char_ngrams=3).fit(NAMES, LANGUAGES)
    assert np.median(model.familiarity(NEW_NAMES)) > 0.3 > 0.01 > model.familiarity(["Xyq Wucj"])[0]


def test_the_exact_working_has_a_factor_for_each_ngram():
    model = NaiveBayes(plain=True, char_ngrams=2).fit(["ab", "b"], ["x", "y"])
    found = model.explain("a", exact=True)
    # Of six terms, `a` and `_a` are known: (2/11)² against (1/9)².
    assert str(found.posterior["x"]) == "324/445"
    assert "P(text=[_a] | x)" in repr(found)


def test_the_option_needs_a_text_column():
    with pytest.raises(NaivelyError, match="char_ngrams applies to text columns"):
        NaiveBayes(char_ngrams=3).fit([[1.5], [2.5]], ["a", "b"])

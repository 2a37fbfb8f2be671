"""A model is a tally: the laws that follow, for every kind of column and of target."""

import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given, strategies as st

import naively
from naively import NaiveBayes
from naively.io.memory import from_memory
from naively.model import term_sums
from naively.model.evidence import LeftOut
from naively.model.vocabulary import TermTally
from naively.schema import Rows
from tests.tables import (
    CLASSES,
    KINDS,
    MULTILABELS,
    ORDINARY,
    TEXT_MODELS,
    cells,
    fitted,
    labelled,
    split,
)

text_models = st.sampled_from(TEXT_MODELS)
# All the rows of one example have the same target, and a text model that it allows.
targets = st.shared(st.sampled_from([CLASSES, MULTILABELS]))
labels = targets.flatmap(lambda target: target)
allowed_models = targets.flatmap(
    lambda target: text_models if target is CLASSES else st.sampled_from(TEXT_MODELS[:2])
)
smoothings = st.sampled_from([0, 0.3, 1])


def counts(model):
    return model._model.tally


@given(
    labelled(labels=labels),
    allowed_models,
    st.randoms(use_true_random=False),
    st.sampled_from([1, 2]),
)
def test_batches_in_any_order_count_like_one_pass(rows, text_model, random, n_jobs):
    whole = fitted(rows, text_model=text_model, ngrams=2)
    model = NaiveBayes(plain=True, columns=KINDS, text_model=text_model, ngrams=2, n_jobs=n_jobs)
    rest = random.sample(rows, len(rows))
    while rest:
        size = random.randint(1, len(rest))
        model.partial_fit(**split(rest[:size]))
        rest = rest[size:]
    assert counts(model) == counts(whole)


@given(st.lists(labelled(labels=labels), min_size=1, max_size=3), allowed_models)
def test_merged_shards_count_like_one_pass(shards, text_model):
    models = [fitted(shard, text_model=text_model) for shard in shards]
    merged = naively.merge(models)
    assert counts(merged) == counts(fitted(sum(shards, []), text_model=text_model))  # noqa: RUF017
    assert [counts(m) for m in models] == [counts(fitted(s, text_model=text_model)) for s in shards]


@given(labelled(labels=labels), labelled(labels=labels), allowed_models)
def test_forgetting_equals_never_seeing(kept, dropped, text_model):
    model = fitted(kept + dropped, text_model=text_model).forget(**split(dropped))
    never = fitted(kept, text_model=text_model)
    assert counts(model) == counts(never)
    X = split(kept + dropped)["X"]
    np.testing.assert_allclose(model.predict_proba(X), never.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    ("text_model", "min_count"),
    [("bernoulli", None), ("bernoulli", 2), ("multinomial", 2), ("complement", 3)],
)
@given(labelled(), st.lists(labelled(), min_size=1, max_size=3), smoothings)
def test_answering_between_updates_changes_no_answer(text_model, min_count, rows, later, smoothing):
    options = {"text_model": text_model, "min_count": min_count, "smoothing": smoothing}
    model, X = fitted(rows, **options), split(sum(later, rows))["X"]

    def check(batches):
        afresh = fitted(sum(batches, rows), **options)
        np.testing.assert_allclose(model.predict_proba(X), afresh.predict_proba(X), atol=1e-9)

    with mock.patch("naively.model.counts._SMALL_CHANGE", 1):
        for done, batch in enumerate(later):
            check(later[:done])
            model.partial_fit(**split(batch))
        for done, batch in enumerate(later):
            check(later[done:])
            model.forget(**split(batch))
    check([])


@pytest.mark.parametrize("options", [{"text_model": "bernoulli"}, {"min_count": 2}])
def test_a_small_update_reads_only_its_own_terms(options):
    texts = [f"w{n} w{n // 2} w{n // 3}" for n in range(1000)]
    model = NaiveBayes(plain=True, **options).fit(texts, ["a", "b"] * 500)
    # The first use of its leave-one-out scores reads every term, once.
    model.decide(["w1"], precision=0)
    with mock.patch.object(TermTally, "rows", autospec=True, side_effect=TermTally.rows) as read:
        model.partial_fit(["w1 new"], ["a"]).predict_one("w2")
        model.forget(["w1 new"], ["a"]).predict_one("w2")
    assert max(len(call.args[1]) for call in read.call_args_list) == 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": "counts"},
        {"columns": "number"},
        {"missing": ["3"]},
        {"min_count": 3},
        *({"text_model": name} for name in TEXT_MODELS),
    ],
)
@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("least", [0, -1])
def test_how_a_sparse_matrix_is_stored_changes_no_answer(options, plain, least):
    random, y = np.random.default_rng(0), np.arange(60) % 3
    # Each row stores three columns twice, and the two entries add up to a count.
    columns = np.tile(random.integers(6, size=(60, 3)) + y[:, None], 2)
    values = np.hstack([random.integers(1, 4, size=(60, 3)), np.full((60, 3), least or 1)])
    stored = scipy.sparse.csr_array((values.ravel(), columns.ravel(), np.arange(61) * 6))
    tidy = scipy.sparse.csr_array(stored.toarray().astype(float))
    ours, theirs = (NaiveBayes(plain=plain, **options).fit(X, y) for X in (stored, tidy))
    assert counts(ours) == counts(theirs)
    np.testing.assert_allclose(ours.predict_proba(stored), theirs.predict_proba(tidy), atol=1e-9)
    assert str(ours.explain(stored[[0]])) == str(theirs.explain(tidy[[0]]))
    assert stored.nnz == 360


@given(labelled(weights=[1, 2, 3], labels=labels))
def test_a_weight_is_that_many_copies(rows):
    copies = [(row, label, 1) for row, label, weight in rows for _ in range(weight)]
    assert counts(fitted(rows)) == counts(fitted(copies))


@given(labelled(), labelled(), text_models, smoothings)
def test_probabilities_are_finite_and_sum_to_one(rows, asked, text_model, smoothing):
    model, X = fitted(rows, text_model=text_model, smoothing=smoothing), split(asked)["X"]
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities >= 0).all()
    assert [model.predict_one(row).label for row in X] == model.predict(X).tolist()
    assert counts(model) == counts(fitted(rows, text_model=text_model))


@given(labelled(labels=labels), allowed_models)
def test_a_saved_model_is_the_same_model(rows, text_model):
    model, X = fitted(rows, text_model=text_model), split(rows)["X"]
    again = pickle.loads(pickle.dumps(model))
    assert counts(again) == counts(model)
    np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-12)


@given(labelled(ORDINARY), cells(ORDINARY), st.sampled_from([1e-250, 1e-3, 1e250]))
def test_a_unit_does_not_change_the_answer(rows, asked, unit):
    def converted(row):
        return row | {"price": None if row["price"] is None else row["price"] * unit}

    in_units = fitted([(converted(row), label, weight) for row, label, weight in rows])
    np.testing.assert_allclose(
        in_units.predict_proba([converted(asked)]), fitted(rows).predict_proba([asked]), atol=1e-9
    )


@given(labelled(ORDINARY), cells(ORDINARY), text_models, smoothings, st.sampled_from([None, 2]))
def test_parts_sum_to_the_score(rows, asked, text_model, smoothing, min_count):
    model = fitted(rows, text_model=text_model, smoothing=smoothing, min_count=min_count)._model
    row = model.read_one(asked)
    for evidence in model.evidence:
        logs = [part.log for part in evidence.parts(row) if part.log is not None]
        total = sum(logs, np.zeros(len(model.classes)))
        np.testing.assert_allclose(total, evidence.score(row)[0][0], atol=1e-9)


@pytest.mark.parametrize("text_model", TEXT_MODELS)
@given(labelled(ORDINARY, weights=[1, 2], min_size=4), smoothings, st.sampled_from([None, 2]))
def test_leaving_a_row_out_equals_training_without_it(text_model, rows, smoothing, min_count):
    (row, label, weight), others = rows[0], rows[1:]
    assume(label in split(others)["y"])
    options = {"text_model": text_model, "smoothing": smoothing, "min_count": min_count}
    model = fitted(rows, **options)._model
    labels = model.classes.find([label])
    own = weight * np.eye(len(model.classes))[labels]
    batch = next(from_memory([row]).batches())
    held_out = model.posterior_leave_one_out(LeftOut(Rows(model.schema, batch), labels, own))
    refitted = fitted(others, **options).predict_proba([row])
    np.testing.assert_allclose(held_out.probabilities, refitted, atol=1e-6)


@given(labelled(ORDINARY), text_models, smoothings, st.sampled_from([None, 2]))
def test_sparse_sums_equal_the_dense_table(rows, text_model, smoothing, min_count):
    options = {"text_model": text_model, "smoothing": smoothing, "min_count": min_count}
    X = split(rows)["X"]
    dense = fitted(rows, **options).predict_proba(X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(term_sums, "_CACHE_CELLS", 0)
        patch.setattr(term_sums, "_WORKING_CELLS", 3)
        np.testing.assert_allclose(fitted(rows, **options).predict_proba(X), dense, atol=1e-9)


@pytest.mark.parametrize("plain", [True, False])
def test_columns_counted_in_parallel_equal_those_counted_in_turn(plain):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(20_000, 4)).round(1), random.integers(3, size=20_000)
    one, two = (NaiveBayes(plain=plain, n_jobs=n).partial_fit(X, y) for n in (1, 2))
    assert counts(one) == counts(two)

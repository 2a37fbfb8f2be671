import copy
import io
import signal

import numpy as np
import pytest

import naively
from naively import NaiveBayes, NaivelyError
from naively.model import storage
from naively.model.storage import Container
from naively.model.vocabulary import TermTally


def fit(X, y, **options):
    return NaiveBayes(**{"plain": True} | options).fit(X, list(y))


def unpacked(model):
    """The header and arrays of the model's file, uncompressed."""
    return bytes(Container(io.BytesIO(storage.to_bytes(model._model)), "model").body)


@pytest.fixture
def colours():
    return fit(["red red", "blue"], "ab")


def test_a_new_class_and_word_may_arrive(colours):
    colours.partial_fit(["green"], ["c"])
    assert colours._model.tally == fit(["red red", "blue", "green"], "abc")._model.tally


def test_a_forgotten_word_and_class_leave_the_file(colours):
    colours.partial_fit(["green", "red"], ["a", "secret"])
    assert b"green" in unpacked(colours)
    colours.forget(["green", "red"], ["a", "secret"])
    assert colours.predict_one("red green").probability == pytest.approx(9 / 13)
    assert b"green" not in unpacked(colours)
    assert b"secret" not in unpacked(colours)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (["blue"], "a", "class 'a' does not have 'blue'"),
        (["red"], "z", "no class 'z'"),
        (["red", "red"], "aa", "fewer rows"),
        (["red"], "a", "no rows left, yet still have counts"),
        (["red red", "blue"], "ab", "leave the model with none"),
    ],
)
def test_forgetting_what_was_never_learned_changes_nothing(colours, X, y, message):
    before = storage.to_bytes(colours._model)
    with pytest.raises(NaivelyError, match=message):
        colours.forget(X, list(y))
    assert storage.to_bytes(colours._model) == before


def test_a_failed_update_changes_nothing():
    model = fit([{"x": 1.5}, {"x": 2.5}], "ab", prior={"a": 1, "b": 1})
    before = storage.to_bytes(model._model)
    with pytest.raises(NaivelyError, match="'ask'"):
        model.partial_fit([{"x": 3}, {"x": "ask"}], ["a", "b"])
    with pytest.raises(NaivelyError, match="no weight for class 'c'"):
        model.partial_fit([{"x": 3}], ["c"])
    assert storage.to_bytes(model._model) == before


@pytest.mark.parametrize("outlier", [1e9, 1e300])
def test_forgetting_a_huge_outlier_restores_the_variance(outlier):
    X, asked = [[1.0], [2.0], [3.0], [7.0], [9.0]], [[4.0], [5.0]]
    model = fit([*X, [outlier]], "aaabba").forget([[outlier]], ["a"])
    assert model.predict_proba(asked).tolist() == fit(X, "aaabb").predict_proba(asked).tolist()


def test_later_labels_match_by_canonical_text():
    model = fit(["x", "y"], [1, 2]).partial_fit(["x", "z"], ["1.0", "3"])
    assert model.classes_.tolist() == [1, 2, 3]
    assert model._model.tally.weights.tolist() == [2, 1, 1]


def test_merging_aligns_columns_by_name():
    one, other = [{"p": "u", "q": 1.5}, {"p": "v", "q": 4.0}], [{"q": 2.5, "p": "u"}]
    kinds = {"p": "category", "q": "number"}
    merged = naively.merge([fit(one, "ab", columns=kinds), fit(other, "c", columns=kinds)])
    assert merged._model.tally == fit(one + other, "abc", columns=kinds)._model.tally


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ngrams": 2}, "differ in ngrams"),
        ({"text_model": "binarized"}, "differ in text_model"),
        ({"columns": "category"}, "is text in the first and category in the second"),
        ({"plain": False}, "differ in plain"),
    ],
)
def test_models_that_do_not_add_are_refused(colours, options, message):
    with pytest.raises(NaivelyError, match=message):
        naively.merge([colours, fit(["red red", "blue"], "ab", **options)])


def made_up_rows(seed, size=300):
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, size)
    X = [
        {
            "note": " ".join(random.choice(list("pqrs" if label else "rstu"), 4)),
            "size": random.normal(label),
            "shop": random.choice(["north", "south"], p=[0.3, 0.7] if label else [0.7, 0.3]).item(),
        }
        for label in y
    ]
    return X, y.tolist()


def test_a_tuned_model_keeps_its_tuning_until_it_is_tuned_again():
    (X, y), (more_X, more_y) = made_up_rows(0), made_up_rows(1)
    first = NaiveBayes().fit(X, y)
    learned = copy.deepcopy(first).partial_fit(more_X, more_y)
    merged = naively.merge([first, NaiveBayes(like=first).fit(more_X, more_y)])
    for model in (learned, merged):
        assert model._model.tally == learned._model.tally
        assert model._model.tuning.estimators == first._model.tuning.estimators
        assert (model._model.tuning.learned, model.show().accuracy) == (300, first.show().accuracy)

    learned.forget(more_X, more_y)
    np.testing.assert_allclose(learned.predict_proba(X), first.predict_proba(X), atol=1e-9)
    merged.tune(X + more_X, y + more_y)
    assert (merged._model.tuning.learned, merged._model.held_out.rows) == (0, pytest.approx(600))


def test_row_by_row_learning_follows_the_evidence_before_any_tuning():
    (X, y), model = made_up_rows(0), NaiveBayes(columns={"note": "text", "size": "number"})
    for row, label in zip(X, y, strict=True):
        model.partial_fit([row], [label])
    assert model.score(*made_up_rows(1)) > 0.9


def test_tuning_on_rows_that_were_never_learned_is_refused(colours):
    with pytest.raises(NaivelyError, match="Learn them first"):
        colours.tune(["green"], ["a"])


def test_like_refuses_an_option_that_its_model_decides(colours):
    with pytest.raises(NaivelyError, match="ngrams cannot be set together with like"):
        NaiveBayes(like=colours, ngrams=2).fit(["red"], ["a"])


def test_max_terms_bounds_an_endless_vocabulary():
    model = NaiveBayes(plain=True, max_terms=20)
    for n in range(50):
        model.partial_fit([f"red a{n} b{n}", f"blue c{n}"], ["a", "b"])
    (words,) = model._model.tally.parts.values()
    assert 18 <= words.sizes().sum() <= 20
    assert model.predict(["red", "blue"]).tolist() == ["a", "b"]
    with pytest.raises(NaivelyError, match="max_terms"):
        model.forget(["red"], ["a"])


def test_a_missing_file_is_named(colours):
    with pytest.raises(NaivelyError, match=r"absent\.csv"):
        colours.predict("absent.csv")


def test_like_takes_the_label_and_weight_columns_of_its_model():
    rows = [{"colour": "red", "n": 3, "kind": "a"}, {"colour": "blue", "n": 1, "kind": "b"}]
    first = naively.train(rows, "kind", weight="n", plain=True)
    assert naively.train(rows, like=first).show().classes == {"a": 3, "b": 1}
    assert naively.audit(rows, like=first).rows == 2


def test_tuning_on_a_few_of_the_rows_warns():
    X, y = made_up_rows(0)
    with pytest.warns(naively.NaivelyWarning, match="holds only 10.0% of what"):
        fit(X, y).tune(X[:30], y[:30])


@pytest.mark.parametrize(("call", "rows"), [("partial_fit", 2), ("forget", 0)])
def test_ctrl_c_never_leaves_an_update_half_done(call, rows, monkeypatch):
    model = fit(["red red", "blue", "green"], "abc")
    expected = fit(["red red", "blue", *["green"] * rows], "ab" + "c" * rows)
    step = "add" if rows else "subtract"
    change = getattr(TermTally, step)

    def interrupted(*tallies):
        signal.raise_signal(signal.SIGINT)
        change(*tallies)

    monkeypatch.setattr(TermTally, step, interrupted)
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, call)(["green"], ["c"])
    assert signal.signal(signal.SIGINT, former) is signal.default_int_handler
    assert model._model.tally == expected._model.tally
    assert model.predict_one("green red") == expected.predict_one("green red")


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(("kept", "heavy"), [(["red", "blue"], ["green"]), ([[1], [5]], [[9]])])
def test_a_huge_weight_is_forgotten_exactly_or_not_at_all(plain, kept, heavy):
    def model():
        return NaiveBayes(plain=plain).fit(kept, ["a", "b"])

    exact = model().partial_fit(heavy, ["a"], sample_weight=[1e15])
    assert exact.forget(heavy, ["a"], sample_weight=[1e15])._model.tally == model()._model.tally
    rounded, same = (model().partial_fit(heavy, ["a"], sample_weight=[1e20]) for _ in range(2))
    with pytest.raises(NaivelyError, match="no rows left"):
        rounded.forget(heavy, ["a"], sample_weight=[1e20])
    assert rounded._model.tally == same._model.tally


def test_a_heavy_class_can_leave():
    model = NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"], sample_weight=[1e20, 1])
    assert model.forget(["red"], ["a"], sample_weight=[1e20]).classes_.tolist() == ["b"]


@pytest.mark.parametrize("weight", [2, np.int64(2), np.float32(2), np.array(2), [2, 2]])
def test_rows_that_hold_their_labels_take_weights(weight):
    rows = [{"size": "small", "team": "a"}, {"size": "large", "team": "b"}]
    model = naively.train(rows, "team", plain=True).partial_fit(rows, sample_weight=weight)
    assert model._model.tally == naively.train(rows * 3, "team", plain=True)._model.tally


def test_a_forgotten_number_leaves_the_file_of_a_plain_model():
    rows = [{"pay": pay, "y": n % 2} for n, pay in enumerate([*range(60), *[987654.25] * 9])]
    model = naively.train(rows, "y", plain=True)
    assert b"987654.25" in unpacked(model)
    assert b"987654" not in unpacked(model.forget(rows[60:]))

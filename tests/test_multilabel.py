"""Models that give a row any number of labels, through the Python interface."""

import inspect
import json
import pickle
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given, settings, strategies as st
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.export.compact import compact
from naively.model.evidence import LeftOut
from tests.model import tiny_encoder
from tests.recipes import recipes, split

TRAIN, TEST = recipes(400), recipes(300, seed=1)
(X, Y), (X_TEST, Y_TEST) = split(TRAIN), split(TEST)
TEXTS, TAGS = (
    ["red apple", "nothing here", "green apple", "red car"],
    [["a", "b"], [], ["b"], ["a"]],
)
KINDS = {"text": "text"}


@pytest.fixture(scope="module")
def tuned():
    return naively.train(TRAIN, "tags", multilabel="all")


@pytest.fixture(scope="module")
def plain():
    return naively.train(TRAIN, "tags", multilabel="all", plain=True)


@pytest.fixture(params=["tuned", "plain"])
def model(request):
    return request.getfixturevalue(request.param)


def copy_of(model):
    return pickle.loads(pickle.dumps(model))


def counts(model):
    return model._model.tally


@pytest.mark.parametrize("options", [{}, {"text_model": "binarized", "smoothing": 0.3}])
def test_a_plain_model_equals_one_textbook_model_for_each_label(options):
    rows = [row | {"minutes": None} if n % 9 == 0 else row for n, row in enumerate(X)]
    model = NaiveBayes(plain=True, **options).fit(rows, Y)
    new = [*X_TEST[:40], {"text": "unknown", "course": "snack", "minutes": None}]
    for label, p in zip(model.classes_, model.predict_proba(new).T, strict=True):
        binary = NaiveBayes(plain=True, **options).fit(rows, [label in tags for tags in Y])
        assert p == pytest.approx(binary.predict_proba(new)[:, 1], abs=1e-9)


def test_a_tuned_model_reads_words_and_cells_and_is_calibrated(tuned):
    metrics = tuned.test(TEST)
    assert min(each.f1 for each in metrics.labels) > 0.85
    assert metrics.ece < 0.05
    assert tuned.show().micro_f1 == pytest.approx(metrics.micro_f1, abs=0.03)


def test_labels_that_are_noise_get_their_prior():
    shuffled = [Y[n] for n in np.random.default_rng(0).permutation(len(Y))]
    p = NaiveBayes().fit(X, shuffled).predict_proba(X_TEST)
    assert np.abs(p - 0.29).mean() < 0.07


def test_only_a_common_label_has_its_own_cut():
    y = [tags + ["rare"] * (n < 8) for n, tags in enumerate(Y)]
    cuts = NaiveBayes().fit(X, y)._model.tuning.cuts
    assert "fish" in cuts
    assert "rare" not in cuts


def test_a_few_rows_are_enough():
    model = NaiveBayes().fit(TEXTS, TAGS)
    assert model.predict(TEXTS[1:]) == TAGS[1:]
    assert list(model.classes_) == ["a", "b"]
    unknown = model.predict_one("zzz")
    assert unknown.probabilities == pytest.approx({"a": 0.5, "b": 0.5})
    assert unknown.note == "no known evidence"


def test_leave_one_out_equals_forgetting_the_row(tuned):
    model = tuned._model
    for row in TRAIN[:3]:
        own = np.array([[label in (*row["tags"], "") for label in model.classes]], float)
        left_out, refit = LeftOut(model.read_one(row), np.zeros(1, np.int32), own), copy_of(tuned)
        pairs = zip(model.by_feature, refit.forget([row])._model.evidence, strict=True)
        for (feature, evidence), expected in pairs:
            if feature.name != "minutes":  # A number keeps its bins.
                log = expected.score(left_out.rows)[0]
                assert evidence.leave_one_out(left_out)[0] == pytest.approx(log)


def test_among_many_labels_a_row_is_still_left_out_of_its_own(tuned, monkeypatch):
    model, row = tuned._model, next(row for row in TRAIN if len(row["tags"]) == 1)
    own = np.array([[label in (*row["tags"], "") for label in model.classes]])
    left_out = LeftOut(model.read_one(row), np.zeros(1, np.int32), own.astype(float))
    exact = model.posterior_leave_one_out(left_out).log
    monkeypatch.setattr("naively.model.multilabel._LABELS_LEFT_OUT", 1)
    assert model.posterior_leave_one_out(left_out).log[own[:, :-1]] == exact[own[:, :-1]]
    assert exact[own[:, :-1]] < model.posterior(left_out.rows).log[own[:, :-1]]


def test_many_labels_score_as_a_few_rows_do(monkeypatch, model):
    expected = model.predict_proba(X_TEST)
    monkeypatch.setattr("naively.model.term_sums._CACHE_CELLS", 0)
    monkeypatch.setattr("naively.model.term_sums._WORKING_CELLS", 1)
    assert copy_of(model).predict_proba(X_TEST) == pytest.approx(expected)


MATRIX = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0], [1, 0, 0]])


@pytest.mark.parametrize(
    "y",
    [
        [{"a", "b"}, set(), {"b"}, {"a"}],
        (("b", "a", "a"), None, (" b ",), ("a", "")),
        iter(TAGS),
        pd.Series(TAGS),
        pa.array(TAGS),
        pa.array(TAGS, pa.large_list(pa.string_view())),
        [np.array(tags) for tags in TAGS],
    ],
)
def test_every_form_of_lists_gives_the_same_model(y):
    model = NaiveBayes(plain=True).fit(TEXTS, y)
    assert counts(model) == counts(NaiveBayes(plain=True).fit(TEXTS, TAGS))


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, scipy.sparse.csc_array, pd.DataFrame]
)
def test_a_matrix_is_answered_with_a_matrix(form):
    model = NaiveBayes(plain=True, smoothing=0.1).fit(TEXTS, form(MATRIX))
    assert model.predict(TEXTS).tolist() == MATRIX.tolist()
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(TEXTS)[:, 2].tolist() == [0] * 4
    assert model.score(TEXTS, form(MATRIX)) == 1
    assert model.partial_fit(["blue"], [[0, 0, 1]]).predict(["blue"]).tolist() == [[0, 0, 1]]
    with pytest.raises(NaivelyError, match="2 columns, but the model has 3"):
        model.partial_fit(["blue"], [[0, 1]])


def test_a_data_frame_names_its_labels_in_its_own_order():
    y = pd.DataFrame(MATRIX[:, :2] == 1, columns=["red", "apple"])
    model = copy_of(NaiveBayes(plain=True, smoothing=0.1).fit(TEXTS, y))
    assert model.classes_.tolist() == ["red", "apple"]
    assert model.predict(["red car"]).tolist() == [[1, 0]]
    assert model.predict_one("red car").labels == ("red",)


def test_lists_of_one_are_a_column_vector_unless_the_model_has_several_labels():
    with pytest.warns(NaivelyWarning, match="column-vector"):
        assert NaiveBayes(plain=True).fit(["x", "y"], [["a"], ["b"]]).predict(["x"]) == ["a"]
    model = NaiveBayes(plain=True).fit(TEXTS, TAGS).partial_fit(["x"], [["c"]])
    assert list(model.classes_) == ["a", "b", "c"]


def test_a_declared_label_has_a_column():
    model = NaiveBayes(plain=True).partial_fit(TEXTS, TAGS, classes=["z", "a"])
    assert list(model.classes_) == ["a", "b", "z"]
    assert (model.predict_proba(TEXTS) > 0).tolist() == [[True, True, False]] * 4


def test_labels_keep_their_type():
    model = NaiveBayes(plain=True, smoothing=0.1).fit(TEXTS, [[7, 10], [], [10], [7]])
    assert model.predict(["green apple"]) == [[10]]
    assert model.decide(["red car"]).predictions == [[7]]


@pytest.mark.parametrize("odd", [[["a"]], [float("inf")], {"a": 1}])
def test_a_cell_that_is_not_a_list_of_labels_is_refused(odd):
    with pytest.raises(NaivelyError, match="label"):
        NaiveBayes().fit(["x", "y"], [[1, 2], odd])


def written(folder, name):
    path, pairs = folder / name, list(zip(TEXTS, TAGS, strict=True))
    if name.endswith("parquet"):
        pq.write_table(pa.table({"text": TEXTS, "label": TAGS}), path)
    elif name.startswith("pandas"):
        pd.DataFrame({"text": TEXTS, "label": TAGS}).to_csv(path, index=False)
    else:
        lines = {
            "a.jsonl": [json.dumps({"text": text, "label": tags}) for text, tags in pairs],
            "a.csv": ["text,label", *(f"{text},{'; '.join(tags)}" for text, tags in pairs)],
            "a.ft": ["".join(f"__label__{t} " for t in tags) + text for text, tags in pairs],
        }[name]
        path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("name", ["a.parquet", "pandas.csv", "a.jsonl", "a.csv", "a.ft"])
def test_every_format_gives_the_same_model_and_is_read_alike_later(name, tmp_path):
    path = written(tmp_path, name)
    how = {"label_separator": ";"} if name == "a.csv" else {"multilabel": "all"}
    model = naively.train(path, "label", plain=True, columns=KINDS, **how)
    expected = NaiveBayes(plain=True).fit(TEXTS, TAGS)
    assert counts(model) == counts(expected)
    assert counts(copy_of(model).partial_fit(path)) == counts(expected.partial_fit(TEXTS, TAGS))


def test_svmlight_lines(saved):
    path = saved("1,2 0:1 1:1\n 2:1\n2 1:1\n1 0:1\n", "a.svm")
    for plain in (True, False):
        model = naively.train(path, multilabel="all", plain=plain)
        assert model.show().classes == {"1": 2, "2": 2}
        assert model.test(path).micro_f1 == 1


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("a.jsonl", {}, "multilabel='all'"),
        ("a.ft", {}, "multilabel='all'"),
        ("a.csv", {}, "label_separator=';'"),
        ("a.csv", {"multilabel": "all"}, "label_separator=';'"),
        ("a.csv", {"multilabel": "first", "label_separator": ";"}, "Leave one"),
    ],
)
def test_a_refusal_names_the_option_that_works(name, options, advice, tmp_path):
    with pytest.raises(NaivelyError, match=advice):
        naively.train(written(tmp_path, name), "label", **options)


def test_some_row_must_have_a_label():
    with pytest.raises(NaivelyError, match="No row has a label"):
        NaiveBayes().fit(["x", "y"], [[], []])


ROWS = st.lists(
    st.tuples(st.text("ab ", max_size=5), st.sets(st.sampled_from("xyz")), st.integers(0, 2)),
    max_size=5,
)


@settings(max_examples=12)
@given(ROWS, ROWS)
def test_counts_add_and_subtract(kept, others):
    def arguments(rows):
        return [list(column) for column in zip(("a b", {"x"}, 1), *rows, strict=True)]

    def fitted(*parts):
        columns = ([*chain(*same)] for same in zip(*map(arguments, parts), strict=True))
        return NaiveBayes(plain=True).fit(*columns)

    whole = fitted(kept, others)
    assert counts(naively.merge([fitted(kept), fitted(others)])) == counts(whole)
    assert counts(
        fitted(kept).partial_fit(*arguments(others)[:2], None, arguments(others)[2])
    ) == counts(whole)
    assert counts(whole.forget(*arguments(others))) == counts(fitted(kept))


def test_a_tuned_model_learns_forgets_merges_and_tunes_again(tuned):
    learned = copy_of(tuned).partial_fit(TEST)
    merged = naively.merge([tuned, naively.train(TEST, like=tuned)])
    assert merged.predict_proba(X[:9]) == pytest.approx(learned.predict_proba(X[:9]))
    assert learned.show().learned == len(TEST)
    assert learned.forget(TEST).predict_proba(X[:9]) == pytest.approx(tuned.predict_proba(X[:9]))
    assert learned.tune(TRAIN[::-1])._model.tuning == tuned._model.tuning


def noise(size, seed=0, telling=0.5):
    """Rows of rare words, of which one tells a label half the time."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(size):
        tags = [tag for tag in "abcd" if random.random() < 0.3]
        words = [f"w{n}" for n in random.integers(3000, size=12)]
        words += [f"{tag}{random.integers(40)}" for tag in tags if random.random() < telling]
        rows.append({"text": " ".join(words), "tags": tags})
    return rows


@pytest.mark.parametrize("telling", [0, 0.5])
def test_the_micro_f1_of_few_rows_is_that_of_new_ones(telling):
    new, gaps = noise(1000, seed=99, telling=telling), []
    for seed in range(8):
        model = naively.train(noise(200, seed, telling), "tags", multilabel="all")
        gaps.append(model.show().micro_f1 - model.test(new).micro_f1)
    assert abs(np.mean(gaps)) < 0.025
    assert max(gaps) < 0.08


def test_tuning_leaves_a_row_out_as_often_as_it_was_learned():
    rows = noise(300)
    model = naively.train(rows, "tags", multilabel="all")
    once = model.show().micro_f1
    with pytest.warns(NaivelyWarning, match="twice"):
        model.partial_fit(rows)
    assert model.tune(rows).show().micro_f1 == pytest.approx(once, abs=0.02)
    assert once < 0.7


def test_rows_with_near_copies_are_measured_with_them_and_without():
    rows = [row | {"text": f"{row['text']} id{n}"} for row in noise(400) for n in range(3)]
    with pytest.warns(NaivelyWarning, match="near copy"):
        model = naively.train(rows, "tags", multilabel="all")
    scores = model._model.held_out
    fresh = model.test([r | {"text": f"{r['text']} id0"} for r in noise(1500, seed=1)]).micro_f1
    assert f"{scores.near_copies.with_copy:.1%} of the time, by micro F1" in str(model.show())
    assert scores.near_copies.with_copy > fresh + 0.15
    assert scores.near_copies.without == pytest.approx(fresh, abs=0.1)
    assert scores.micro_f1 == pytest.approx(fresh, abs=0.1)


def test_named_groups_are_measured_on_new_groups():
    rows = [row | {"user": f"u{n}"} for n, row in enumerate(noise(150)) for _ in range(4)]
    model = naively.train(rows, "tags", multilabel="all", group="user")
    fresh = model.test(noise(1500, seed=1)).micro_f1
    assert model.show().micro_f1 == pytest.approx(fresh, abs=0.1)


def test_labels_that_follow_a_date_are_measured_on_later_rows():
    rows, days = noise(1600), pd.date_range("2020-01-01", periods=1600).astype(str)
    for n, row in enumerate(rows):
        row |= {"day": days[n], "tags": [f"a{n // 100 % 2}", f"b{n // 150 % 2}"]}
    with pytest.warns(NaivelyWarning, match="micro F1 on later rows"):
        model = naively.train(rows[:1000], "tags", multilabel="all")
    scores = model._model.held_out
    with pytest.warns(NaivelyWarning, match="out of range"):
        later = model.test(rows[1000:]).micro_f1
    assert scores.neighbours.later == pytest.approx(later, abs=0.1)
    assert scores.micro_f1 > scores.neighbours.later + 0.2
    assert f"{scores.neighbours.later:.0%} of the time, by micro F1" in str(model.show())


def test_labels_that_ignore_the_date_get_no_figure_for_later_rows():
    days = pd.date_range("2020-01-01", periods=len(TRAIN)).astype(str)
    rows = [row | {"day": day} for row, day in zip(TRAIN, days, strict=True)]
    assert naively.train(rows, "tags", multilabel="all")._model.held_out.neighbours is None


def test_a_plain_model_has_nothing_to_tune(plain):
    with pytest.raises(NaivelyError, match="tuning does not apply to a model of several labels"):
        plain.tune(TRAIN)


def test_a_label_that_arrives_after_tuning_is_given(tuned):
    with pytest.warns(NaivelyWarning, match="tune is due"):
        model = copy_of(tuned).partial_fit([{"text": "tofu w1x"}] * 5, as_="vegan")
    assert "vegan" in model.predict_one({"text": "tofu"}).labels


@pytest.mark.parametrize("plain", [False, True])
def test_a_column_can_start_in_a_later_batch(plain):
    model = NaiveBayes(plain=plain).partial_fit([{"course": "main", "note": None}] * 4, TAGS)
    notes = ["fresh salmon for a dinner", "some milk and a butter dish", "just a bowl of rice"]
    rows = [{"course": "main", "note": f"{notes[n % 3]} {n}"} for n in range(90)]
    model.partial_fit(rows, [{"a"}, {"b"}, set()] * 30)
    assert model.predict([{"course": "main", "note": note} for note in notes]) == [["a"], ["b"], []]


def test_a_stream_is_sound_before_it_is_tuned():
    model = NaiveBayes().partial_fit(X[:200], Y[:200]).partial_fit(X[200:], Y[200:])
    before = model.test(X_TEST, Y_TEST)
    assert before.precision_at_1 > 0.75
    assert model.tune(X, Y).test(X_TEST, Y_TEST).micro_f1 > max(before.micro_f1, 0.9)


def test_forgetting_a_row_without_its_labels_is_refused():
    model = NaiveBayes(plain=True).fit(TEXTS, TAGS)
    with pytest.raises(NaivelyError, match="learned them with the label 'a'"):
        model.forget(["red car"], [[]])
    with pytest.raises(NaivelyError, match="no label"):
        model.forget(TEXTS[:1] + TEXTS[2:], TAGS[:1] + TAGS[2:])
    assert counts(model) == counts(NaiveBayes(plain=True).fit(TEXTS, TAGS))


def test_the_two_kinds_of_model_do_not_mix():
    one, several = (NaiveBayes(plain=True).fit(TEXTS, y) for y in (list("abab"), TAGS))
    with pytest.raises(NaivelyError, match="only one of them gives a row several labels"):
        naively.merge([one, several])
    with pytest.raises(NaivelyError, match="cannot take several"):
        NaiveBayes(like=one).fit(TEXTS, TAGS)
    with pytest.raises(NaivelyError, match="multilabel='all'"):
        one.partial_fit(TEXTS, TAGS)


def test_saved_and_compact_models_answer_alike(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = naively.load(tmp_path / "m")
    assert loaded.decide(X_TEST).table == model.decide(X_TEST).table
    loaded._fitted = compact(loaded._model)
    assert copy_of(loaded).predict(X_TEST) == model.predict(X_TEST)


def test_top_and_min_probability_choose_the_labels(model):
    p, labels = model.predict_proba(X_TEST), model.classes_
    ranked = [[(labels[n], row[n]) for n in np.argsort(-row, kind="stable")] for row in p]

    def chosen(top, least):
        return [[label for label, chance in row[:top] if chance >= least] for row in ranked]

    assert model.decide(X_TEST).predictions == model.predict(X_TEST)
    assert model.decide(X_TEST, top=2).predictions == chosen(2, 0)
    assert model.decide(X_TEST, top=99).predictions == chosen(None, 0)
    assert model.decide(X_TEST, min_probability=0.8).predictions == chosen(None, 0.8)
    assert model.decide(X_TEST, top=1, min_probability=0.8).predictions == chosen(1, 0.8)
    assert model.decide(X_TEST, proba=True).table["p_fish"].to_numpy() == pytest.approx(p[:, 2])


def test_metrics_equal_those_of_scikit_learn(model):
    y = [tags + ["new"] * (n < 3) for n, tags in enumerate(Y_TEST)]
    weights = np.arange(len(y)) % 3
    metrics, encoder = model.test(X_TEST, y, weights), MultiLabelBinarizer().fit(y)
    pair = encoder.transform(y), encoder.transform(model.predict(X_TEST))
    for average in ("micro", "macro"):
        expected = f1_score(*pair, average=average, sample_weight=weights)
        assert getattr(metrics, f"{average}_f1") == pytest.approx(expected)
    assert metrics.accuracy == pytest.approx(accuracy_score(*pair, sample_weight=weights))
    for top in (1, 5):
        answers = zip(model.decide(X_TEST, top=top).predictions, y, strict=True)
        shares = [len({*given} & {*tags}) / top for given, tags in answers]
        expected = np.average(shares, weights=weights)
        assert getattr(metrics, f"precision_at_{top}") == pytest.approx(expected)
    assert metrics.unseen == 3
    assert json.dumps(metrics.to_dict())


def test_evaluate_tests_every_row_once():
    metrics = naively.evaluate(TRAIN, "tags", multilabel="all", folds=2)
    assert metrics.rows == len(TRAIN)
    assert sum(each.support for each in metrics.labels) == sum(map(len, Y))
    assert metrics.micro_f1 > 0.88


def test_an_explanation_sums_to_one_label_s_probability(model):
    row = {"text": "salmon w3x w4x", "course": "dessert", "minutes": 60}
    for label, p in model.predict_one(row).probabilities.items():
        why = model.explain(row, positive=label)
        assert (why.label, why.runner_up) == (label, f"not {label}")
        assert 1 / (1 + np.exp(-why.log_odds)) == pytest.approx(p) == why.probability
    assert model.explain(row, positive="fish").reasons[0].value == "salmon"
    assert model.explain(row, positive="sweet").reasons[0].value == "dessert"
    assert (
        "salmon" in model.decide([row | {"course": "main"}], explain=1).table["reason_1"][0].as_py()
    )


@pytest.mark.parametrize("plain", [False, True])
def test_audit_finds_a_wrong_label_and_a_missing_one(plain):
    rows = recipes(300, noise=0)
    rows[5] |= {"text": "w1x w2x w3x", "course": "main", "minutes": 50, "tags": ["sweet"]}
    rows[9] |= {"text": "salmon cod tuna", "course": "main", "minutes": 50, "tags": []}
    found = naively.audit(rows, "tags", multilabel="all", plain=plain, top=4).suspects
    by_position = {each.position: each for each in found}
    assert (by_position[5].label, by_position[5].likely) == ("sweet", "not sweet")
    assert (by_position[9].label, by_position[9].likely) == ("not fish", "fish")
    assert by_position[9].reasons[0].value in ("salmon", "cod", "tuna")


def test_vectors_are_evidence():
    random = np.random.default_rng(0)
    y = (random.random((400, 3)) < 0.3).astype(int)
    vectors = y @ random.normal(size=(3, 12)) + random.normal(size=(400, 12)) / 2
    rows = [{"v": vector.tolist()} for vector in vectors]
    assert NaiveBayes().fit(rows[:300], y[:300]).test(rows[300:], y[300:]).micro_f1 > 0.9


@pytest.mark.filterwarnings("ignore:Column 'text' is unlike")
def test_an_encoder_knows_words_that_training_lacked(tmp_path):
    random, topics = np.random.default_rng(0), list(tiny_encoder.TOPICS)[:3]

    def rows(words):
        y = [[topic for topic in topics if random.random() < 0.35] for _ in range(150)]
        said = ([random.choice(tiny_encoder.TOPICS[topic][words]) for topic in tags] for tags in y)
        return [" ".join([*each, random.choice(["rain", "sun", "wind"])]) for each in said], y

    model = NaiveBayes(encoder=tiny_encoder.build(tmp_path)).fit(*rows(slice(5)))
    texts, y = rows(slice(5, None))
    assert model.test(texts, y).precision_at_1 > 0.9 * np.mean([*map(bool, y)])


def test_suggest_skips_labelled_rows_and_prefers_unsure_ones(tuned):
    clear = [row | {"tags": None, "minutes": 80} for row in TEST[:30]]
    rows = [*TEST[30:60], *clear, clear[0] | {"minutes": 24.5, "text": "w1x"}]
    labelled = {n for n, row in enumerate(rows) if row["tags"]}
    found = tuned.suggest(rows, top=5).positions
    assert labelled.isdisjoint(found)
    assert 60 in found


def test_the_report_has_the_figures_and_escapes_labels(tmp_path):
    y = [[f"<b>{tag}" for tag in tags] for tags in Y]
    NaiveBayes(plain=True).fit(X, y).report(tmp_path / "r.html", X, y)
    page = (tmp_path / "r.html").read_text()
    assert all(text in page for text in ("micro F1", "precision at 5", "&lt;b&gt;fish", "salmon"))
    assert "<b>fish" not in page


REFUSED = "does not apply to a model of several labels"
WORKING = {
    "fit": lambda m, _: m.fit(X, Y),
    "report": lambda m, path: m.report(path) or path.exists(),
    "save": lambda m, path: m.save(path) or path.exists(),
    "decide_batches": lambda m, _: sum(map(len, m.decide_batches(X[:3]))) == 3,
    "save_compact": lambda m, path: m.save_compact(path) or path.exists(),
    "read_as": lambda m, _: m.read_as(missing="?"),
    "show": lambda m, _: "salmon" in str(m.show()),
    "to_js": lambda m, _: "salmon" in m.to_js(),
    **{n: lambda m, _, n=n: getattr(m, n)(TRAIN[:9]) for n in ("partial_fit", "forget", "test")},
    **{n: lambda m, _, n=n: getattr(m, n)(TRAIN) for n in ("tune", "score")},
    **{n: lambda m, _, n=n: str(getattr(m, n)(X[0])) for n in ("predict_one", "explain")},
    **{
        n: lambda m, _, n=n: len(getattr(m, n)(X[:3])) == 3
        for n in ("predict", "predict_proba", "predict_log_proba", "decide", "suggest")
    },
}
REFUSING = {"familiarity": (X,), "drift": (X,), "to_sql": ("sqlite", "t")}
METHODS = [n for n, _ in inspect.getmembers(NaiveBayes, inspect.isfunction) if n[0] != "_"]


@pytest.mark.parametrize("name", [n for n in METHODS if not n.startswith(("get_", "set_"))])
def test_every_method_works_or_is_refused_by_name(name, tuned, tmp_path):
    if name in WORKING:
        assert WORKING[name](copy_of(tuned), tmp_path / "out")
        return
    with pytest.raises(NaivelyError, match=f"{name}.* {REFUSED}"):
        getattr(tuned, name)(*REFUSING[name])


@pytest.mark.parametrize(
    "name", ["precision", "recall", "positive", "min_familiarity", "costs", "prior"]
)
def test_other_options_of_decide_are_refused_by_name(name, plain):
    with pytest.raises(NaivelyError, match=f"{name} {REFUSED}"):
        plain.decide(X, **{name: 0.5})


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "uniform"},
        {"tie": "fish"},
        {"min_count": 2},
        {"smoothing": 1},
        {"text_model": "binarized"},
        {"text_model": "bernoulli", "plain": True},
        {"smoothing": 0, "plain": True},
        {"unlabelled": X},
    ],
)
def test_other_options_of_training_are_refused_by_name(options):
    with pytest.raises(NaivelyError, match=f"{next(iter(options))}.* {REFUSED}"):
        naively.train(TRAIN[:50], "tags", multilabel="all", **options)


def test_a_label_has_one_unicode_form_whatever_the_order_of_the_rows():
    tags = [["cafe\u0301"], ["caf\u00e9", "tea"]]
    for step in (1, -1):
        model = NaiveBayes(plain=True).fit(TEXTS[:2], tags[::step])
        assert list(model.classes_) == ["caf\u00e9", "tea"]


def test_audit_takes_max_terms_when_a_fold_lacks_a_label():
    rows = [*TRAIN[:60], TRAIN[60] | {"tags": ["rare"]}]
    audit = naively.audit(rows, "tags", multilabel="all", max_terms=10, top=3)
    assert (audit.rows, len(audit.suspects)) == (61, 3)

"""The kind `vector`: every form that a vector comes in gives the same model."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import naively
from naively import NaiveBayes, NaivelyError
from naively.io.values import to_cells
from naively.schema.vectors import infer_vector


def embeddings(size, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(size) % 3
    vectors = (random.normal(size=(size, 4)) + 4 * np.eye(4)[labels]).round(0) / 4
    return vectors.tolist(), ["abc"[label] for label in labels]


VECTORS, LABELS = embeddings(45, 0)
VECTORS[7] = None


def spark(vector, sparse):
    if vector is None or not sparse:
        return vector and {"type": 1, "size": None, "indices": None, "values": vector}
    places = np.flatnonzero(vector).tolist()
    return {"type": 0, "size": 4, "indices": places, "values": [vector[p] for p in places]}


def each(convert):
    return [None if vector is None else convert(vector) for vector in VECTORS]


FORMS = {
    "dicts": [{"v": vector} for vector in VECTORS],
    "arrays": pd.DataFrame({"v": each(np.float32)}),
    "tuples": {"v": each(tuple)},
    "fixed": pa.table({"v": pa.array(VECTORS, pa.list_(pa.float32(), 4))}),
    "polars": pl.DataFrame({"v": VECTORS}),
    "spark": pa.table({"v": [spark(vector, row % 2) for row, vector in enumerate(VECTORS)]}),
    "json text": {"v": each(json.dumps)},
    "numpy text": {"v": each(lambda vector: str(np.array(vector)))},
}


@pytest.fixture(scope="module")
def model():
    return NaiveBayes().fit({"v": VECTORS}, LABELS)


def test_vectors_are_learned(model):
    vectors, labels = embeddings(200, 1)
    assert model.score({"v": vectors}, labels) > 0.95
    assert "lists of 4 numbers" in repr(model.show(full=True))
    assert model.explain({"v": [0, 1, 0, 0]}).reasons[0].value == "[0, 1, 0, …]"
    assert model.predict_one({"v": [0, 1, None, np.nan]}).label == "b"
    assert model.predict_one({"v": []}).note == "no known evidence"
    assert model.explain({"v": None}).unused[0].why == "empty"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(model, form):
    other = NaiveBayes().fit(FORMS[form], LABELS)
    assert other._model.tally == model._model.tally
    np.testing.assert_allclose(
        other.predict_proba(FORMS[form]), model.predict_proba({"v": VECTORS})
    )


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv", "rows.parquet"])
def test_every_file_gives_the_same_model(model, name, tmp_path):
    frame, path = pd.DataFrame({"v": VECTORS, "y": LABELS}), tmp_path / name
    if name.endswith("parquet"):
        pq.write_table(pa.table(frame), path, row_group_size=10)
    elif name.endswith("csv"):
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    assert naively.train(path, "y")._model.tally == model._model.tally


def test_models_of_like_vectors_merge(model):
    vectors, labels = embeddings(30, 2)
    merged = naively.merge([model, NaiveBayes().fit({"v": vectors}, labels)])
    whole = NaiveBayes(like=model).fit({"v": VECTORS + vectors}, LABELS + labels)
    assert merged._model.tally == whole._model.tally


@pytest.mark.parametrize(("offset", "has_gap"), [(0, True), (5, False), (5, True)])
def test_embeddings_merge_though_they_share_a_direction_or_have_a_gap(offset, has_gap):
    def trained(seed):
        dice = np.random.default_rng(seed)
        labels = dice.integers(2, size=100)
        vectors = offset + dice.normal(size=(100, 32)) + 4 * np.eye(32)[labels]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors[seed, 5] = np.nan if has_gap else vectors[seed, 5]
        return NaiveBayes().fit({"v": list(vectors)}, labels), {"v": list(vectors)}, labels

    one, other, (_, *unseen) = trained(0)[0], trained(1)[0], trained(2)
    assert naively.merge([one, other]).score(*unseen) > 0.95


@pytest.mark.parametrize("gaps_in_training", [0, 0.15])
def test_a_gap_among_measurements_is_not_taken_for_zero(gaps_in_training):
    def flowers(seed, gaps):
        dice = np.random.default_rng(seed)
        labels = dice.integers(3, size=300)
        vectors = [5, 3, 2, 1] + labels[:, None] * [1, 1, 2, 1] + dice.normal(0, 0.3, (300, 4))
        return {"v": list(np.where(dice.random((300, 4)) < gaps, np.nan, vectors))}, labels

    assert NaiveBayes().fit(*flowers(0, gaps_in_training)).score(*flowers(1, 0.15)) > 0.95


def test_components_may_differ_in_scale():
    def mixed(size, seed):
        vectors, labels = embeddings(size, seed)
        return {"v": list(np.array(vectors) * [1e-3, 1, 1e4, 1e6] + [0, 1e9, 0, 0])}, labels

    assert NaiveBayes().fit(*mixed(60, 0)).score(*mixed(200, 1)) > 0.95


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1, 2, 3], "row 2: column 'v' holds vectors of 4 numbers, but this one has 3"),
        ([1, 2, 3, np.inf], "row 2: .* infinite"),
        (["a", "b", "c", "d"], "row 2: column 'v' holds vectors, but this cell is"),
        ("soon", "row 2: column 'v' holds vectors, but this cell is 'soon'"),
    ],
)
def test_a_bad_cell_is_named(model, cell, message):
    with pytest.raises(NaivelyError, match=message):
        model.predict({"v": [VECTORS[0], cell]})


def test_one_odd_length_stops_training():
    with pytest.raises(NaivelyError, match=r"row 45: .* but this one has 2"):
        NaiveBayes().fit({"v": [*VECTORS[:-1], [1, 2]]}, LABELS)


@pytest.mark.parametrize(
    "cells",
    [
        [[1] * (2 + row % 3) for row in range(45)],
        [["a", "b"]] * 45,
        [[0] * 5000] * 45,
        ["1, 2", "2, 3", "1, 3"] * 15,
        [f"{row},5" for row in range(45)],
    ],
)
@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")
def test_other_lists_are_not_vectors(cells):
    model = NaiveBayes().fit({"v": cells, "k": LABELS}, LABELS)
    assert model._model.schema.by_name["v"].kind != "vector"


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"columns": "vector", "plain": True}, {"v": VECTORS}, "textbook"),
        ({"columns": "vector"}, {"v": [1.5] * 45}, "from 2 to 4,096"),
        ({"columns": "vector"}, np.ones((45, 3)), "single numbers"),
    ],
)
def test_the_kind_is_refused_where_it_cannot_apply(options, X, message):
    with pytest.raises(NaivelyError, match=message):
        NaiveBayes(**options).fit(X, LABELS)


@pytest.mark.parametrize("gap", ["", "NA", "null", None])
@pytest.mark.parametrize("form", [list, pa.array])
def test_vectors_as_text_are_found_after_many_empty_cells(gap, form):
    cells = form([gap] * 300 + [vector and json.dumps(vector) for vector in VECTORS])
    column = infer_vector("v", to_cells(cells), ())
    assert (column.kind, column.width) == ("vector", 4)
    assert infer_vector("v", to_cells(form([gap] * 300 + ["a word"])), ()) is None

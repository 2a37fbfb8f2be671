import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import naively
from tests.cluster.frames import TEST, TRAIN, assert_alike
from tests.recipes import recipes

dask = pytest.importorskip("dask", reason="the dask extra is not installed")
dd = pytest.importorskip("dask.dataframe")


def test_a_killed_worker_costs_no_row_and_doubles_none(client, tmp_path):
    killed = tmp_path / "killed"

    def die_once(rows, partition_info=None):
        if partition_info["number"] == 10 and not killed.exists():
            killed.touch()
            os._exit(1)
        return rows

    expected = naively.train(TRAIN, "team", plain=True)
    frame = dd.from_pandas(TRAIN, npartitions=20)
    # With like no kinds are inferred, so the worker dies while it counts.
    model = naively.train(frame.map_partitions(die_once, meta=frame), "team", like=expected)
    assert killed.exists()
    assert_alike(model, expected)
    client.wait_for_workers(2, timeout=60)


def test_a_retried_merge_gets_unmodified_arguments(client, tmp_path):
    from naively.cluster.dask import fold

    failed = tmp_path / "failed"

    def extend(one, other):
        one += other
        if not failed.exists():
            failed.touch()
            raise OSError("after the damage")
        return one

    with dask.annotate(retries=1):
        merged = fold(list, extend, lambda number, _: [number], range(20))
    assert failed.exists()
    assert merged == list(range(20))


def test_the_head_is_bounded_and_reads_only_the_first_partitions(monkeypatch):
    from naively.inputs import as_distributed

    read = set()

    def partition(number):
        read.add(number)
        return pd.DataFrame({"text": [f"{number:1000}"] * 60 * (number > 0)}, dtype="str")

    monkeypatch.setattr("naively.cluster.frames.HEAD_BYTES", 200_000)
    head = as_distributed(dd.from_map(partition, range(100), meta=partition(0)), None).head()
    assert 190 < head.size <= 201
    assert read == set(range(5))


def test_a_categorical_column_of_numbers_stays_a_category():
    rows = pd.DataFrame({"store": pd.Categorical(list(range(100)) * 3), "y": ["a", "b"] * 150})
    model = naively.train(dd.from_pandas(rows, npartitions=4), "y", plain=True)
    assert model._model.schema.by_name["store"].kind == "category"


def test_predicting_is_lazy_and_keeps_an_index_that_repeats():
    model, rows = naively.train(TRAIN, "team", plain=True), TEST[:4].set_axis([7, 7, 2, 2])
    read = []
    frame = dd.from_map(lambda number: read.append(number) or rows, [0], meta=rows[:0])
    lazy = model.predict(frame)
    assert not read
    found = lazy.compute()
    assert found.index.tolist() == [7, 7, 2, 2]
    assert found["prediction"].tolist() == model.predict(rows).tolist()


def test_overlapping_passes_leave_later_warnings_to_be_heard():
    from naively.cluster.dask import fold

    def run(started, until):
        def job(_):
            started.set()
            assert until.wait(10)

        fold(job, None, lambda *_: (), [0], "synchronous")

    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    with pytest.warns(UserWarning, match="later"), ThreadPoolExecutor(2) as pool:  # noqa: PT031
        first = pool.submit(run, first_in, second_in)
        assert first_in.wait(10)
        second = pool.submit(run, second_in, first_out)
        first.result()
        first_out.set()
        second.result()
        warnings.warn("later", stacklevel=1)


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_a_worker_in_this_process_warns_once(scheduler):
    model = naively.train(TRAIN, "team", weight="visits", plain=True)
    rows = dd.from_pandas(TRAIN[:20].assign(visits=[1.0] * 19 + [1e-12]), npartitions=2)
    with dask.config.set(scheduler=scheduler), pytest.warns(naively.NaivelyWarning) as heard:
        model.partial_fit(rows)
    assert sum("counts as zero" in str(each.message) for each in heard) == 1


def test_a_process_unpickles_the_model_once():
    from naively.cluster.frames import _unpickled

    _unpickled.cache_clear()
    model = naively.train(TRAIN, "team", plain=True)
    model.predict(dd.from_pandas(TEST, npartitions=6)).compute(scheduler="synchronous")
    assert (_unpickled.cache_info().misses, _unpickled.cache_info().hits) == (1, 5)


def test_a_frame_without_the_models_weights_is_warned_of():
    model = naively.train(TRAIN, "team", weight="visits", plain=True)
    with pytest.warns(naively.NaivelyWarning, match="Dask DataFrame has no column 'visits'"):
        model.partial_fit(dd.from_pandas(TEST.drop(columns="visits"), npartitions=2))
    assert model._model.tally.weights.sum() == TRAIN["visits"].sum() + len(TEST)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("tag.name", "be a path"),
        ("is_*", "be a path"),
        ("is_a,is_b", "be a path"),
        ("tag", "object"),
    ],
)
def test_labels_that_need_gathering_are_refused_by_name(label, message):
    rows = pd.DataFrame({"text": ["a b", "c d"], "is_a": [1, 0], "is_b": [0, 1]})
    frame = dd.from_pandas(rows.assign(tag=['{"name": "a"}', '{"name": "b"}']), npartitions=1)
    with pytest.raises(naively.NaivelyError, match=message):
        naively.train(frame, label, plain=True)


def test_a_series_is_not_collected():
    frame = dd.from_pandas(TRAIN, npartitions=2)
    with pytest.raises(naively.NaivelyError, match="Pass the whole Dask DataFrame"):
        naively.NaiveBayes().fit(frame["body"], frame["team"])


def test_no_engine_is_imported_for_other_data():
    code = (
        "import sys, naively;"
        "naively.train([{'a': 'x', 'y': 1}], 'y', plain=True).predict([{'a': 'x'}]);"
        "sys.exit(bool({'dask', 'distributed', 'pyspark'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(params=["from_pandas", "from_map", "read_parquet"])
def with_lists(request, tmp_path):
    """Makes a frame in each of the ways in which Dask treats a column of lists."""

    def distribute(rows):
        if request.param == "read_parquet":
            rows.to_parquet(tmp_path / "rows.parquet")
            return dd.read_parquet(tmp_path / "rows.parquet")
        if request.param == "from_map":
            return dd.from_map(lambda part: rows[part], [slice(20), slice(20, None)])
        return dd.from_pandas(rows, 3)[list(rows)].repartition(npartitions=2)

    with dask.config.set(scheduler="sync"):
        yield distribute


def test_long_vectors_are_not_read_as_their_printed_form(with_lists, tmp_path):
    vectors = np.random.default_rng(0).normal(np.arange(40)[:, None] % 2, 1, (40, 1001))
    rows = pd.DataFrame({"v": list(vectors), "y": np.arange(40) % 2})
    model = naively.train(with_lists(rows), "y")
    assert model.show().columns[0].kind == "vector"
    model.predict(with_lists(rows)).to_parquet(tmp_path / "out")
    saved = pd.read_parquet(tmp_path / "out")
    assert saved["prediction"].tolist() == rows["y"].tolist()
    np.testing.assert_array_equal(np.stack(saved["v"]), vectors)


def test_predictions_of_several_labels_can_be_saved_and_read(with_lists, tmp_path):
    rows = pd.DataFrame(recipes(60))
    model = naively.train(with_lists(rows), "tags", multilabel="all", plain=True)
    model.predict(with_lists(rows)).to_parquet(tmp_path / "out")
    saved = pd.read_parquet(tmp_path / "out")
    assert [*map(list, saved["prediction"])] == model.predict(rows)
    assert [*map(list, saved["tags"])] == [*map(list, rows["tags"])]


def test_vectors_that_dask_has_already_cut_short_are_refused():
    rows = pd.DataFrame({"v": [np.arange(1001.0) + n for n in range(4)], "y": list("abab")})
    with dask.config.set(scheduler="sync"), pytest.raises(naively.NaivelyError, match="printed"):
        naively.train(dd.from_pandas(rows, 2).persist(), "y")

"""Threads may share a model."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import naively
from naively.base.options import thread_count
from naively.io import files
from tests.model.models import COLUMNS, ROWS


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
def test_a_prediction_sees_an_update_whole_or_not_at_all():
    model = naively.train(ROWS, "kind", columns=COLUMNS, plain=True)
    extra = [ROWS[0] | {"kind": "0 sorts first", "note": "new words"}, ROWS[1]]
    uses = [
        lambda: model.predict_proba(ROWS[:3]).round(9).tolist(),
        lambda: round(model.predict_one(ROWS[0]).probability, 9),
        lambda: pickle.loads(pickle.dumps(model)).predict_proba(ROWS[:3]).round(9).tolist(),
        lambda: naively.merge([model]).predict_proba(ROWS[:3]).round(9).tolist(),
    ]
    before = [use() for use in uses]
    model.partial_fit(extra)
    after, done = [use() for use in uses], threading.Event()

    def read(number):
        answers = [uses[number]()]
        while not done.is_set():
            answers.append(uses[number]())
        return all(answer in (before[number], after[number]) for answer in answers)

    with ThreadPoolExecutor(len(uses)) as pool:
        readers = [pool.submit(read, number) for number in range(len(uses))]
        try:
            for _ in range(15):
                model.forget(extra).partial_fit(extra)
        finally:
            done.set()
        assert all(reader.result() for reader in readers)


@pytest.mark.usefixtures("frequent_switches")
def test_updates_from_many_threads_all_count():
    model = naively.NaiveBayes(plain=True, columns="text")
    texts, labels = [f"word{n} shared" for n in range(40)], [f"c{n % 7}" for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text, label: model.partial_fit([text], [label]), texts, labels))
    whole = naively.NaiveBayes(plain=True, columns="text").fit(texts, labels)
    assert model._model.tally == whole._model.tally


@pytest.mark.skipif(thread_count(2) < 2, reason="needs two cores")
@pytest.mark.parametrize("method", ["predict", "decide", "decide_batches"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_file_is_read_ahead_only_with_several_threads(tmp_path, monkeypatch, method, n_jobs):
    (path := tmp_path / "rows.csv").write_text("text\nwin cash\n")
    model = naively.NaiveBayes(plain=True, n_jobs=n_jobs).fit(["win", "lunch"], ["spam", "ham"])
    ahead = []
    monkeypatch.setattr(files, "_prefetched", lambda batches: ahead.append(1) or batches)
    answers = getattr(model, method)(path)
    if method == "decide_batches":
        list(answers)
    assert bool(ahead) == (n_jobs == 2)


def test_a_wrong_number_of_threads_is_refused_in_fit_and_not_before():
    model = pickle.loads(pickle.dumps(naively.NaiveBayes(n_jobs=0)))
    assert not hasattr(model, "classes_")
    with pytest.raises(naively.NaivelyError, match="n_jobs is 0"):
        model.fit(["win", "lunch"], ["spam", "ham"])

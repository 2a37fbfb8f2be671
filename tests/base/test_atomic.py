import errno
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest

import naively
from naively.base.atomic import ReadWriteLock, replacing
from naively.base.errors import NaivelyError
from naively.training import pipeline

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and named pipes")


def replace(path, contents, failure=None):
    with replacing(path) as file:
        file.write(contents)
        if failure:
            raise failure


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), NaivelyError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(saved, tmp_path, failure, raised):
    path = saved("old")
    with pytest.raises(raised):
        replace(path, b"new", failure)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


@posix
def test_the_next_write_removes_a_killed_writers_draft_and_no_other(tmp_path):
    script = "import os, sys, naively.base.atomic as a\nwith a.replacing(sys.argv[1]): os._exit(9)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with replacing(tmp_path / "out") as slow:
        replace(tmp_path / "out", b"quick")
        slow.write(b"slow")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"slow"]


@pytest.mark.parametrize("name", ["nowhere/out", "."])
def test_a_place_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(NaivelyError, match="Cannot write"):
        replace(tmp_path / name, b"new")


@posix
def test_a_link_and_the_mode_are_kept(saved, tmp_path):
    path = saved("old")
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    replace(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix
def test_a_new_file_has_the_ordinary_mode(saved, tmp_path):
    replace(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == saved("").stat().st_mode


@posix
def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reading = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    replace(tmp_path / "pipe", b"new")
    assert os.read(reading, 10) == b"new"
    os.close(reading)


@posix
def test_the_owner_is_kept(saved):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    path = saved("old")
    os.chown(path, 1234, 5678)
    replace(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_read_only_file_is_refused(saved):
    path = saved("old")
    path.chmod(0o444)
    with pytest.raises(NaivelyError, match="read-only"):
        replace(path, b"new")
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(("refusals", "content"), [(2, b"new"), (9, b"old")])
def test_a_rename_that_a_reader_blocks_is_tried_again(tmp_path, monkeypatch, refusals, content):
    path, rename, waiting = tmp_path / "file", Path.replace, iter(range(refusals))
    path.write_bytes(b"old")

    def as_on_windows(draft, target):
        if next(waiting, None) is not None:
            raise PermissionError(13, "Access is denied")
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr("naively.base.atomic._RETRIES", 3)
    with suppress(NaivelyError), replacing(path) as file:
        file.write(b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [content]


def test_readers_share_the_lock_and_never_meet_a_writer():
    lock, inside = ReadWriteLock(), []

    def work(role):
        for _ in range(200):
            with lock.writing() if role == "writer" else lock.reading(), lock.reading():
                inside.append(role)
                time.sleep(0)
                assert inside.count("writer") == (role == "writer")
                inside.remove(role)

    with ThreadPoolExecutor(4) as pool:
        with lock.reading():
            pool.submit(work, "reader").result(timeout=60)
        list(pool.map(work, ["reader", "writer"] * 2, timeout=60))


def test_models_are_locked_in_one_order_however_they_are_given(monkeypatch):
    """Otherwise two merges and two updates can all wait for each other."""
    models = [naively.NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"]) for _ in range(2)]
    taken, reading = [], ReadWriteLock.reading
    monkeypatch.setattr(ReadWriteLock, "reading", lambda lock: taken.append(lock) or reading(lock))
    naively.merge(models)
    naively.merge(models[::-1])
    assert len(set(taken)) == 2
    assert taken[:2] == taken[2:]


FORKS = """
import os, signal, sys, threading, time, naively
X, y = ["red red", "blue"] * 500, ["a", "b"] * 500
model, busy = naively.NaiveBayes(plain=True).fit(X, y), True
def work(call):
    while busy:
        call()
class Slow:
    def find_spec(self, name, *_):
        time.sleep(0.2 * (name == "naively.training.updates"))
sys.meta_path.insert(0, Slow())
calls = [lambda: model.predict(X), lambda: model.predict(X), lambda: model.partial_fit(X, y)]
threads = [threading.Thread(target=work, args=[call]) for call in calls]
for thread in threads:
    thread.start()
for _ in range(10):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(model.partial_fit(["green"], ["c"]).predict_one("green").probabilities["c"] == 0)
    if status := os.waitpid(child, 0)[1]:
        os._exit(1)
busy = False
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_learn_though_other_threads_were_using_the_model():
    subprocess.run([sys.executable, "-c", FORKS], check=True, timeout=100)


@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")
@pytest.mark.parametrize("verb", ["fit", "partial_fit", "train", "evaluate", "audit"])
def test_an_update_waits_for_a_call_that_has_the_model_as_like(monkeypatch, verb):
    rows = [{"x": x, "y": x} for x in "ab" * 10]
    model, updates = naively.train(rows, "y"), []

    def schema_like(*arguments, real=pipeline.schema_like):
        updates.append(pool.submit(model.partial_fit, [{"x": "c", "y": "c"}], again=True))
        assert not wait(updates, 0.05).done
        return real(*arguments)

    monkeypatch.setattr(pipeline, "schema_like", schema_like)
    with ThreadPoolExecutor(1) as pool:
        if hasattr(naively, verb):
            getattr(naively, verb)(rows, "y", like=model)
        else:
            getattr(naively.NaiveBayes(like=model), verb)([{"x": "a"}], ["a"])
    assert list(model.classes_) == ["a", "b", "c"]

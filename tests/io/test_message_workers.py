import subprocess
import sys

import pytest

from naively.io import message
from naively.io.memory import COLUMNS
from naively.io.message import message_row
from tests.threads import on_threads

JOBS = [
    ([b"Subject: %d\n\ncaf\xe9 %d" % (job, at) for at in range(3)], COLUMNS, "cp1252")
    for job in range(7)
]
ROWS = [[message_row(raw, *how) for raw in raws] for raws, *how in JOBS]


@pytest.fixture
def workers(monkeypatch):
    started, popen = [], subprocess.Popen

    def recorded(*arguments, **keywords):
        started.append(popen(*arguments, **keywords))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", recorded)
    monkeypatch.setattr(message, "_LARGE_BYTES", 1)
    return started


@on_threads(2)
def test_workers_give_the_same_rows_in_order(workers, monkeypatch):
    found = message.parsed(JOBS)
    first = next(found)
    monkeypatch.setattr(message, "message_row", None)
    assert [first, *found] == ROWS
    assert [worker.poll() is not None for worker in workers] == [True, True]


@on_threads(2)
def test_the_jobs_of_a_worker_that_dies_are_not_lost(workers):
    found = message.parsed(JOBS)
    first = [next(found), next(found)]
    workers[0].kill()
    assert [*first, *found] == ROWS


@on_threads(2)
def test_no_worker_outlives_a_reader_that_stops(workers):
    found = message.parsed(JOBS)
    assert [next(found), next(found)] == ROWS[:2]
    found.close()
    assert [worker.poll() is not None for worker in workers] == [True, True]


@on_threads(2)
def test_one_core_or_no_interpreter_means_no_worker(workers, monkeypatch, tmp_path):
    with on_threads(1):
        assert list(message.parsed(JOBS)) == ROWS
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    assert list(message.parsed(JOBS)) == ROWS
    assert not workers

"""Training from files on a running Dask cluster."""

import socket
import subprocess
import sys
import warnings

import pytest

import naively
from naively import NaivelyError, NaivelyWarning
from tests.cluster.frames import TEST, TRAIN, assert_alike


@pytest.fixture
def paths(tmp_path, monkeypatch):
    """One file a class, then one with only a header, by paths that only the driver can resolve."""
    monkeypatch.chdir(tmp_path)
    parts = {**dict(iter(TRAIN.groupby("team"))), "none": TRAIN[:0]}
    parts["bugs"] = parts["bugs"].rename(columns=str.upper)
    for name, part in parts.items():
        part.to_csv(f"{name}.csv", index=False)
    return [f"{name}.csv" for name in parts]


def test_plain_model_is_that_of_one_machine(cluster, paths):
    options = {"label": "team", "weight": "visits", "plain": True}
    model = naively.train(paths, scheduler=cluster.scheduler_address, **options)
    assert_alike(model, naively.train(paths, **options))


def test_the_command_trains_on_the_cluster(cluster, paths):
    flags = ["--label", "team", "--plain", "-o", "m.naively"]
    command = [sys.executable, "-m", "naively", "train", *paths, *flags]
    subprocess.run([*command, "--scheduler", cluster.scheduler_address], check=True)
    assert_alike(naively.load("m.naively"), naively.train(paths, "team", plain=True))


def test_tuned_model_is_as_accurate_as_on_one_machine(cluster, paths):
    accuracy = naively.train(paths, "team", scheduler=cluster.scheduler_address).score(TEST)
    assert accuracy == pytest.approx(naively.train(paths, "team").score(TEST), abs=0.005)


def test_a_workers_warnings_reach_the_user_once(cluster, paths, tmp_path, monkeypatch):
    monkeypatch.setattr("naively.training.data.HEAD_ROWS", 200)
    (tmp_path / "torn.csv").write_text(TRAIN[:40].to_csv(index=False) + "too,short\n")
    TRAIN[:5].assign(mood="calm").to_csv("wide.csv", index=False)
    paths = ["torn.csv", *paths, "wide.csv"]
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        naively.train(paths, "team", ragged="skip", scheduler=cluster.scheduler_address)
    torn, wide = (str(one.message) for one in heard if one.category is NaivelyWarning)
    assert "torn.csv: rows without 7 cells were left out" in torn
    assert "wide.csv does not have the same columns" in wide


def test_a_workers_error_names_the_file_and_the_row(cluster, paths):
    TRAIN[:3].assign(visits=[1, -1, 1]).to_csv("wrong.csv", index=False)
    model = naively.train(paths, "team", weight="visits", plain=True)
    options = {"weight": "visits", "like": model, "scheduler": cluster.scheduler_address}
    with pytest.raises(NaivelyError, match=r"wrong\.csv, row 2: column 'visits'"):
        naively.train([*paths, "wrong.csv"], "team", **options)


def test_a_file_that_a_worker_cannot_see(cluster, paths, tmp_path, monkeypatch):
    from naively.cluster import dask

    connect = dask._connect
    monkeypatch.setattr(dask, "_connect", lambda to: (tmp_path / paths[-1]).unlink() or connect(to))
    model = naively.train(TRAIN, "team", plain=True)
    with pytest.raises(NaivelyError, match=r"A worker has no file .*none\.csv"):
        naively.train(paths, "team", like=model, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_with_no_scheduler(paths, monkeypatch, listening):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    monkeypatch.setattr("naively.cluster.dask._CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(NaivelyError, match=f"Cannot reach a Dask scheduler at '{address}'"):
            naively.train(paths, "team", scheduler=address)


@pytest.mark.parametrize(
    ("data", "message"),
    [("-", "cannot read a pipe"), (TRAIN, "applies to files"), ("bugs.csv", "Give an address")],
    ids=["pipe", "frame", "no address"],
)
@pytest.mark.usefixtures("paths")
def test_what_cannot_be_distributed_is_refused(data, message):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    with pytest.raises(NaivelyError, match=message):
        naively.train(data, "team", scheduler="")


def test_a_missing_extra_is_named(paths, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(NaivelyError, match="needs the 'dask' extra"):
        naively.train(paths, "team", scheduler="")

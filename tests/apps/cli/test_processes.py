"""What only a real process shows: pipes, signals, locks and a full disk."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from naively import load

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def start(command, **more):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    words = [sys.executable, "-m", "naively", *command.split()]
    return subprocess.Popen(words, text=True, **pipes, **more)


def visible_files():
    return {path.name for path in Path().iterdir() if path.suffix != ".lock"}


def test_a_tuned_model_trains_on_standard_input_as_on_a_file(naively):
    naively("train tickets.csv --label team -o from_file")
    process = start("train --label team -o piped")
    process.communicate(Path("tickets.csv").read_text())
    assert load("piped")._model.tally == load("from_file")._model.tally


def test_predict_answers_each_line_before_the_next_comes(colours):
    with start("predict m --format lines") as process:
        print("blue", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("prediction")
        assert process.stdout.readline().startswith("b,")
        print("red", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("a,")


def test_a_closed_pipe_ends_predict_quietly(colours):
    Path("many.txt").write_text("red\n" * 300_000)
    with start("predict m many.txt") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_updates_at_the_same_time_all_count(colours):
    Path("more.csv").write_text("text,label\n" + "green,a\n" * 50_000)
    for process in [start("learn m more.csv") for _ in range(3)]:
        process.communicate()
    assert load("m")._model.tally.weights.tolist() == [150_001, 1]


@posix_only
@pytest.mark.parametrize("command", ["predict m -o out.csv", "learn m"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_partial_file(colours, command, stop):
    files, model = visible_files(), colours.read_bytes()
    with start(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        # This is more than a pipe holds, so the process is at work once it is written.
        print("text,label\n" + "red,a\n" * 100_000, end="", file=process.stdin, flush=True)
        process.send_signal(stop)
        assert (process.wait(30), process.stderr.read()) == (130, "")
    assert (visible_files(), colours.read_bytes()) == (files, model)


@posix_only
def test_a_full_disk_leaves_the_old_model_whole(colours):
    import resource

    files, model = visible_files(), colours.read_bytes()
    process = start(
        "learn m colours.csv",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)),
    )
    assert "error:" in process.communicate()[1]
    assert (process.returncode, visible_files(), colours.read_bytes()) == (2, files, model)


@pytest.mark.parametrize(
    "call",
    [
        "from naively.apps.cli import main; assert main(['predict', 'm', 'one.csv']) == 0",
        "import naively; naively.load('m').predict_one({'subject': 'card'})",
        "import naively; naively.load('m').predict_one({}, precision=0.9, explain=1)",
        "import naively; naively.load('m').predict_proba('one.csv')",
    ],
)
def test_a_prediction_imports_nothing_that_trains_assesses_or_exports(naively, call):
    naively("train tickets.csv --label team -o m")
    Path("one.csv").write_text("".join(Path("tickets.csv").read_text().splitlines(True)[:2]))
    script = f"{call}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "naively.model" in loaded
    assert not loaded & {f"naively.{name}" for name in ("training", "assess", "export", "cluster")}


@pytest.mark.parametrize("plain", ["--plain", ""])
def test_predict_loads_no_heavy_library(naively, plain):
    naively(f"train tickets.csv --label team {plain} -o m")
    words = [sys.executable, "-X", "importtime", "-m", "naively", "predict", "m", "tickets.csv"]
    log = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert loaded & {"numpy", "pandas", "scipy", "sklearn", "rich"} == {"numpy"}

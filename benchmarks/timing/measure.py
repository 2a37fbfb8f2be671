"""Medians of calls and of whole processes, and the lines that report them."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from naively import NaivelyError

_REFUSED = 2
# A child inherits its parent's peak memory, so it is launched from a small process.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""
_EVERY_IMPORT = """
import compileall, naively.api, naively.apps.cli.verbs, pyarrow.csv, pyarrow.parquet, scipy.optimize
compileall.compile_dir(naively.__path__[0], quiet=1)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: float = 0  # bytes; only a whole process has one

    def __str__(self) -> str:
        return duration(self.seconds) + (f", {megabytes(self.peak)}" if self.peak else "")

    def each(self, rows: int) -> Cost:
        return Cost(self.seconds / rows)


Trial = Callable[[], Cost]


def call(work: Callable[[Any], object], prepare: Callable[[], Any] = lambda: None) -> Trial:
    """A trial of `work(prepare())`, in which only the work is timed."""

    def trial() -> Cost:
        given = prepare()
        gc.collect()
        start = time.perf_counter()
        work(given)
        return Cost(time.perf_counter() - start)

    return trial


def process(*arguments: object) -> Trial:
    """A trial of a new process, from its start to its exit."""

    def trial() -> Cost:
        command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == _REFUSED:
            raise NaivelyError(done.stderr.rpartition("error: ")[2])
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
        return Cost(*map(float, done.stdout.split()))

    return trial


def python(*arguments: object) -> Trial:
    return process(sys.executable, *arguments)


def command(*arguments: object) -> Trial:
    return python("-m", "naively", *arguments)


def cache_bytecode(folder: Path) -> None:
    """Let later processes start from compiled bytecode, as they do after `pip install`."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    python("-c", _EVERY_IMPORT)()


@dataclass(frozen=True)
class Clock:
    repeats: int
    patience: float

    def medians(self, *trials: Trial) -> list[Cost]:
        """Run the trials in turn, each until it has its repeats or has used up the patience."""
        runs: list[list[Cost]] = [[] for _ in trials]
        for _ in range(self.repeats):
            for trial, costs in zip(trials, runs, strict=True):
                if not costs or sum(cost.seconds for cost in costs) < self.patience:
                    costs.append(trial())
        return [Cost(median(c.seconds for c in run), median(c.peak for c in run)) for run in runs]


@dataclass(frozen=True)
class Line:
    work: str
    figure: str
    beside: str = ""
    ratio: float = 0
    way: str = ""

    def __str__(self) -> str:
        ratio = f"{self.ratio:.1f}x {self.way}" if self.ratio else ""
        return f"| {self.work} | {self.figure} | {self.beside} | {ratio} |"


def print_header() -> None:
    print("\n| Work | naively | Beside | Ratio |\n|---|--:|---|--:|")


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.{int(size < 1e8)}f} MB"


def gain(work: str, ours: Cost, peer: str, theirs: Cost) -> Line:
    """The ratio of a peer's time to ours."""
    return Line(work, str(ours), f"{peer}: {theirs}", theirs.seconds / ours.seconds, "as fast")


def rise(work: str, ours: Cost, base: str, theirs: Cost) -> Line:
    """The ratio of our time to a baseline's."""
    return Line(work, str(ours), f"{base}: {theirs}", ours.seconds / theirs.seconds, "as long")

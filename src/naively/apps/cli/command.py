"""What the verbs share: opening inputs, checking the output, and showing progress and results."""

import json
import sys
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import naively
from naively.answer.display import Printable, as_text
from naively.apps.cli import flags
from naively.base.atomic import check_writable
from naively.base.errors import NaivelyError
from naively.base.keywords import Keywords
from naively.classifier import NaiveBayes
from naively.inputs import Input
from naively.io.batch import TEXT, Source
from naively.io.files import BY_SUFFIX, Progress, reads_file
from naively.io.memory import are_mail_columns
from naively.io.stream import plain_name
from naively.io.writers import check_format
from naively.model import storage

_DELAY = 1.0  # seconds of work before a progress bar appears


def data(given: Namespace, progress: Progress | None = None) -> Input:
    """DATA, with the flags that say how to read it."""
    if not given.data and (sys.stdin is None or sys.stdin.isatty()):
        raise NaivelyError("There is no data.", "Name a file, pipe one in, or give - to type rows.")
    named = getattr(given, "label", None), getattr(given, "weight", None)
    cells = flags.columns(given.columns), given.missing or ()
    return Input(given.data or ["-"], None, flags.reading(given), progress, *named, *cells)


def data_if_any(given: Namespace, progress: Progress | None = None) -> Input | None:
    """For a verb that works without DATA too, and so does not wait for standard input."""
    cells = any(map(vars(given).get, ("label", "weight", "missing", "columns")))
    if not given.data and (cells or flags.reading(given)):
        raise NaivelyError("The flags for reading need DATA.", "Name a file, or - for stdin.")
    return data(given, progress) if given.data else None


def training(given: Namespace, progress: Progress | None) -> dict[str, Any]:
    """The arguments that `train`, `evaluate` and `audit` share."""
    shared = {"data": data(given, progress), "label": given.label, "weight": given.weight}
    return shared | {"group": given.group} | flags.keywords(given, Keywords)


def load(given: Namespace, path: Path | None = None) -> NaiveBayes:
    """The model in MODEL or at `path`, reading cells as --column and --missing say."""
    model = naively.load(path or given.model).set_params(n_jobs=getattr(given, "n_jobs", 1))
    return model.read_as(columns=flags.columns(given.columns), missing=given.missing)


def to_label(given: Namespace, progress: Progress | None) -> Source:
    """Rows that may have a label column or not. A text file that is no table is plain lines."""
    wanted = {"label": given.label, "text_column": TEXT, "to_label": True}
    # Mail is read in the columns that its labels were saved with, if there are any.
    with suppress(NaivelyError, StopIteration):
        saved = next(Input([given.output]).open().batches()).columns
        if are_mail_columns(names := tuple(name for name in saved if name != given.label)):
            wanted |= {"mail": names, "expect": names}
    return data(given, progress).open(**wanted)


def inputs(given: Namespace) -> list[str | Path]:
    """The files that a verb reads."""
    single = map(vars(given).get, ("model", "old", "costs", "classes", "stop_words"))
    lists = (getattr(given, name, None) or () for name in ("data", "unlabelled"))
    return [*filter(None, single), *chain.from_iterable(lists)]


def check_output(given: Namespace, writes: str = "table", *, piped: bool = False) -> None:
    """Check -o, if it was given. With `piped`, `-` is standard output."""
    if given.output is not None and not (piped and str(given.output) == "-"):
        check_path(given.output, inputs(given), writes)


def check_path(output: Path, inputs: Iterable[str | Path], writes: str = "table") -> None:
    """Refuse, before any long work, an output that cannot be written or would destroy an input.

    `writes` is what the file will hold, such as "model".
    """
    if str(output) == "-":
        raise NaivelyError("-o is -, but this command writes a file.", "Give its name.")
    if output.is_dir() or not output.parent.is_dir():
        problem = "it is a folder" if output.is_dir() else "its folder does not exist"
        raise NaivelyError(f"{output} cannot be written: {problem}.", "Choose another path.")
    if output.exists() and any(reads_file(str(name), output) for name in inputs):
        raise NaivelyError(f"-o is {output}, which is also an input.", "Choose another name.")
    check_writable(output)
    if (held := _held(output)) not in (None, writes):
        raise NaivelyError(
            f"-o is {output}, which holds a {held}, and this command writes a {writes}.",
            "Choose another name, or delete that file first.",
        )
    if writes == "table":
        check_format(output)


def _held(path: Path) -> str | None:
    """Whether a file holds a "model" or a "table", which a slip of the hand must not replace."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(storage.MAGIC)) == storage.MAGIC:
            return "model"
    return "table" if plain_name(path).suffix.lower() in BY_SUFFIX else None


def show(result: Printable, given: Namespace) -> None:
    if given.json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        print(as_text(result, flags=True))


@contextmanager
def progress_bar(doing: str, *, wanted: bool = True) -> Iterator[Progress]:
    """Yield a callback that takes the work done and the total.

    The bar appears only on a terminal, and only if the work outlasts a short delay.
    """
    state: dict[str, Any] = {"done": 0, "total": None}
    finished = threading.Event()

    def draw() -> None:
        from rich import console, progress

        columns = (*progress.Progress.get_default_columns()[:-1], progress.TimeElapsedColumn())
        screen = console.Console(stderr=True)
        bar = progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False)
        task = bar.add_task(doing, total=None)
        with bar:
            while not finished.wait(0.1):
                done, total = state["done"], state["total"]
                # The work after reading, such as tuning, has no known length.
                bar.tasks[0].total = total if total and done < total else None
                bar.update(task, completed=done)

    painter = threading.Timer(_DELAY, draw)
    if wanted and sys.stderr.isatty():
        painter.start()
    try:
        yield lambda done, total: state.update(done=done, total=total)
    finally:
        painter.cancel()
        finished.set()
        if painter.is_alive():
            painter.join()

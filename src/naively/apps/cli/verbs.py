"""The verbs: the flags that each takes, and its call to the public API or to a web page."""

import json
import sys
import threading
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

import naively
from naively.answer.display import Printable, as_text
from naively.apps.cli import flags, say
from naively.apps.cli.flags import flag, takes
from naively.base.atomic import check_writable, replacing
from naively.base.errors import NaivelyError, NaivelyWarning, fold, missing_extra, suggestion
from naively.base.keywords import DecideKeywords, ModelKeywords, RowKeywords, TableKeywords
from naively.base.options import using_threads
from naively.classifier import NaiveBayes, model_of, rewriting, task_of
from naively.inputs import Input
from naively.io.files import Progress
from naively.io.writers import write_table
from naively.model import storage

_DELAY = 1.0  # seconds of work before a progress bar appears
_UNLABELLED = "also learn from this file, whose rows have no labels; repeat it for several"
_NEW_MODEL = flags.output("the model file to write", required=True)
_ELSEWHERE = flags.output("write here, and leave MODEL as it is")
_UPDATE = takes(flags.MODEL, flags.LABELS, flags.CELLS, _ELSEWHERE, flags.JSON, flags.DATA)
_AS = flag("--as", dest="as_", type=str.strip, metavar="CLASS", help="give every row this class")
_FILE = flags.output("a .csv, .tsv, .jsonl, .json, .parquet or .xlsx file")
_TABLE = takes(flags.MODEL, _FILE, flags.CELLS, flags.DATA)


@takes(flags.LABELS, flags.GROUP, _NEW_MODEL, flags.CLASSES)
@flag("--unlabelled", action="append", type=Path, metavar="DATA", help=_UNLABELLED)
@flag("--scheduler", metavar="ADDRESS", help="count on this Dask cluster")
@takes(flags.JSON, flags.OPTIONS, flags.DATA)
def _train(given: Namespace) -> None:
    """Train a model, and print the kind inferred for each column."""
    flags.check_output(given, writes="model")
    with progress_bar("Training") as progress:
        own = {"unlabelled": given.unlabelled, "scheduler": given.scheduler}
        model = naively.train(**flags.training(given, progress), classes=given.classes, **own)
        # No other command can be rewriting a file that does not exist.
        with storage.locked(given.output) if given.output.exists() else nullcontext():
            model.save(given.output)
    _describe(model, given)


@takes(_UPDATE, _AS)
@flag("--again", action="store_true", help="count rows that it already holds")
def _learn(given: Namespace) -> None:
    """Add rows to a model, and say how it did on them before it learned them."""
    with _updating(given, "Learning") as (model, data):
        model.partial_fit(data, as_=given.as_, again=given.again)


@takes(_UPDATE, _AS)
def _forget(given: Namespace) -> None:
    """Remove rows from a model, as if it had never learned them."""
    with _updating(given, "Forgetting") as (model, data):
        model.forget(data, as_=given.as_)


@takes(_UPDATE, flags.GROUP)
def _tune(given: Namespace) -> None:
    """Refit a model's tuning and leave-one-out scores, on rows that it has learned."""
    with _updating(given, "Tuning") as (model, data):
        model.tune(data, group=given.group)


@contextmanager
def _updating(given: Namespace, doing: str) -> Iterator[tuple[NaiveBayes, Input]]:
    flags.check_path(given.output or given.model, given.data, "model")
    with progress_bar(doing) as bar, rewriting(given.model, given.output, given.n_jobs) as model:
        yield model, flags.data(given, bar)
    _describe(model, given)


@flag("models", nargs="+", type=Path, metavar="MODEL", help="model files")
@takes(_NEW_MODEL, flags.JSON)
def _merge(given: Namespace) -> None:
    """Sum models that count the same features. The first one's tuning is kept."""
    flags.check_output(given, writes="model")
    with progress_bar("Merging"), storage.locked(given.output):
        model = naively.merge(given.models)
        model.save(given.output)
    _describe(model, given)


def _describe(model: NaiveBayes, given: Namespace) -> None:
    from naively.assess.summary import Overview

    show(Overview(model_of(model)), given)


@takes(_TABLE, flags.of(TableKeywords))
@flag("--passthrough", action="store_true", help="write a message back, its class in a header")
@takes(flags.of(RowKeywords), title="deciding")
def _predict(given: Namespace) -> None:
    """Write a prediction for each row, in order."""
    flags.check_output(given, piped=True)
    model, options = flags.load(given), flags.keywords(given, DecideKeywords)
    redirected = given.output is not None or not sys.stdout.isatty()
    with progress_bar("Predicting", wanted=redirected and bool(given.data)) as progress:
        batches = model.decide_batches(flags.data(given, progress), **options)
        if (first := next(batches)).promise:
            say(str(first.promise))
        _write(given.output, (each.table for each in chain([first], batches)))


@takes(_TABLE, flags.of(TableKeywords, only=["keep"]))
def _familiarity(given: Namespace) -> None:
    """Write how like the training rows each row is, from 0 to 1, beside its prediction."""
    # A model that has no familiarity is refused by that name, and not by the option's.
    flags.load(given).familiarity([])
    _predict(Namespace(**vars(given), min_familiarity=0))


@takes(flags.MODEL, flags.CELLS, flags.JSON, flags.DATA)
def _drift(given: Namespace) -> int:
    """Compare rows with the training rows, column by column, and exit with 1 if they differ."""
    with progress_bar("Comparing") as progress:
        found = flags.load(given).drift(flags.data(given, progress))
    show(found, given)
    return int(found.drifted)


@takes(flags.MODEL)
@flag("cells", nargs="*", metavar="COL=VALUE", help="the row; or its text, for a text model")
@flag("--data", action="append", metavar="DATA", help="take the row from this file")
@flag("--row", type=int, metavar="N", help="which row of --data; the first is 1")
@flag("--exact", action="store_true", help="show a plain model's calculation in fractions")
@flag("--positive", metavar="CLASS", help="the class or label to explain; by default the likeliest")
@takes(flags.CELLS, flags.JSON, flags.READING)
def _explain(given: Namespace) -> None:
    """Show how much each word and column adds to one row's prediction."""
    model = flags.load(given)
    from_file = given.data is not None
    if from_file == bool(given.cells) or from_file != (given.row is not None):
        raise NaivelyError("explain takes one row.", "Give COL=VALUE ..., or --data DATA --row N.")
    if not from_file and (unused := flags.reading(given)):
        raise NaivelyError(f"--{next(iter(unused))} applies to a file.", "Give one with --data.")
    row: Any = flags.data(given)._replace(row=given.row) if from_file else _row(given, model)
    show(model.explain(row, exact=given.exact, positive=given.positive), given)


def _row(given: Namespace, model: NaiveBayes) -> str | dict[str, str]:
    names = {fold(name): name for name in model_of(model).schema.by_name}
    cells: dict[str, str] = {}
    for argument in given.cells:
        # A column's own name may hold an equals sign.
        signs = [at for at, mark in enumerate(argument) if mark == "="]
        at = next((at for at in signs if fold(argument[:at]) in names), None)
        if at is None:
            if model_of(model).schema.only_text and not cells:
                return " ".join(given.cells)
            hint = suggestion(argument.partition("=")[0], list(names.values()))
            raise NaivelyError(f"{argument!r} is not COL=VALUE for a column of the model.", hint)
        name = names[fold(argument[:at])]
        if name in cells:
            raise NaivelyError(f"Column {name!r} is given twice.", "Give one value.")
        cells[name] = argument[at + 1 :]
    return cells


@takes(flags.MODEL)
@flag("--top", type=int, default=20, metavar="N", help="how many rows to list")
@flags.output("write the rows as a table to fill in, in this extension's format")
@takes(flags.CELLS, flags.JSON, flags.DATA)
def _suggest(given: Namespace) -> None:
    """List the rows whose labels would teach a model most."""
    flags.check_output(given, piped=not given.json)
    with progress_bar("Suggesting") as progress:
        found = flags.load(given).suggest(flags.data(given, progress), given.top)
    _list(found, found.form, given)


def _list(found: Printable, table: pa.Table, given: Namespace) -> None:
    if given.output:
        _write(given.output, [table])
    if given.json or not given.output:
        show(found, given)


def _write(path: Path | None, tables: Iterable[pa.Table]) -> None:
    # A table without rows has no batch, but still needs its header.
    batches = (t.to_batches() or [pa.RecordBatch.from_pylist([], t.schema)] for t in tables)
    write_table(path, chain.from_iterable(batches))


@takes(flags.MODEL)
@flag("--full", action="store_true", help="every column, class and count table")
@takes(flags.JSON)
def _show(given: Namespace) -> None:
    """Describe a model: its accuracy, and its strongest columns and words."""
    show(naively.load(given.model).show(full=given.full), given)


@takes(flags.LABELS)
@flag("--folds", type=int, metavar="K", help="how many folds (default: 5)")
@takes(flags.GROUP)
@flag("--time", metavar="COL", help="test only on rows later than those trained on")
@takes(flags.POSITIVE, flags.JSON, flags.OPTIONS, flags.DATA)
def _evaluate(given: Namespace) -> None:
    """Cross-validate the model that train would make."""
    own = {"folds": given.folds, "time": given.time, "positive": given.positive}
    with progress_bar("Evaluating") as progress:
        metrics = naively.evaluate(**flags.training(given, progress), **own)
    show(metrics, given)


@takes(flags.MODEL, flags.LABELS, flags.POSITIVE, flags.CELLS, flags.JSON, flags.DATA)
def _test(given: Namespace) -> None:
    """Measure a model on labelled rows that it has not seen."""
    with progress_bar("Testing") as progress:
        metrics = flags.load(given).test(flags.data(given, progress), positive=given.positive)
    show(metrics, given)


@flag("old", type=Path, metavar="OLD", help="the model in use")
@flag("model", type=Path, metavar="NEW", help="the model that would replace it")
@takes(flags.LABELS, flags.CELLS)
@flags.output("write the rows whose answer changed, in this extension's format")
@takes(flags.JSON, flags.DATA)
def _compare(given: Namespace) -> int:
    """Measure two models on the same labelled rows, and exit with 1 if NEW is clearly worse."""
    flags.check_output(given)
    old, new = flags.load(given, given.old), flags.load(given)
    with progress_bar("Comparing") as progress:
        found = naively.compare(old, new, flags.data(given, progress))
    if given.output:
        _write(given.output, [found.table])
    show(found, given)
    return int(found.worse)


@takes(flags.LABELS, flags.GROUP)
@flag("--top", type=int, metavar="N", help="how many rows to list")
@flag("--explain", type=int, default=3, metavar="N", help="reasons for each row")
@flags.output("write the list as a table, in the format of this extension")
@takes(flags.JSON, flags.OPTIONS, flags.DATA)
def _audit(given: Namespace) -> None:
    """Rank the rows whose label is probably wrong."""
    flags.check_output(given, piped=not given.json)
    with progress_bar("Auditing") as progress:
        arguments = flags.training(given, progress)
        found = naively.audit(**arguments, top=given.top, explain=given.explain)
    _list(found, found.table, given)


@takes(flags.MODEL, flags.output("the HTML file to write", required=True))
@takes(flags.LABELS, flags.POSITIVE, flags.CELLS)
@flags.files("labelled rows to test on, if any; - is standard input")
def _report(given: Namespace) -> None:
    """Write a page that shows a model's quality, evidence and mistakes."""
    flags.check_output(given, writes="page")
    with progress_bar("Testing") as progress:
        data = flags.data_if_any(given, progress)
        flags.load(given).report(given.output, data, positive=given.positive)


def _add_forms(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--sql", metavar="DIALECT", help="a query for sqlite, duckdb or postgres")
    add("--js", action="store_true", help="an ES module for Node and browsers")
    add("--compact", action="store_true", help="a small model file that can only predict")


@takes(flags.MODEL, flags.Flags(_add_forms))
@flag("--table", metavar="NAME", help="the table that the query scores")
@flags.output("the file to write; a query or a module goes to stdout without it")
@takes(flags.CELLS)
@flags.files("rows on which to count the answers that a cut vocabulary changes")
def _export(given: Namespace) -> None:
    """Write a model as a SQL query, a JavaScript module, or a small file that only predicts."""
    if (given.sql is None) != (given.table is None):
        raise NaivelyError("--sql and --table go together.", "Give both, or neither.")
    if given.compact and given.output is None:
        raise NaivelyError("--compact writes a model file.", "Name it with -o.")
    if given.data and given.sql:
        raise NaivelyError("--sql cuts nothing, and so takes no DATA.", "Leave it out.")
    data = flags.data_if_any(given)
    writes = "model" if given.compact else "module" if given.js else "query"
    flags.check_output(given, writes, piped=not given.compact)
    model = naively.load(given.model).set_params(n_jobs=given.n_jobs)
    if given.compact:
        model.save_compact(given.output, data)
        return
    source = model.to_js(data) if given.js else f"{model.to_sql(given.sql, given.table)}\n"
    if given.output is None or str(given.output) == "-":
        print(source, end="")
    else:
        with replacing(given.output) as file:
            file.write(source.encode())


def _address(port: int) -> flags.Flags:
    secret = "the secret that clients send; by default NAIVELY_TOKEN, or a random one if needed"
    return takes(
        flag("--host", default="127.0.0.1", help="the address to listen on; loopback by default"),
        flag("--port", type=int, default=port, help=f"{port} by default; 0 takes any free one"),
        flag("--token", help=secret),
        title="listening",
    )


def _check_installed(verb: str) -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise missing_extra("serve", f"`naively {verb}`")


@takes(flags.MODEL)
@flag("--learn", action="store_true", help="take corrections, and save them")
@_address(8000)
def _serve(given: Namespace) -> None:
    """Answer predictions over HTTP."""
    _check_installed("serve")
    from naively.apps import server, serving

    if given.learn:
        check_writable(given.model)
    service = serving.PredictionService(serving.ModelFile(given.model), learn=given.learn)
    server.run(service.endpoints, "serve.html", given.host, given.port, given.token, opens=False)


@flag("--label", required=True, metavar="COL", help="the column of classes; DATA may lack it")
@flags.output("the table of labelled rows, to write or to resume", required=True)
@takes(flags.CLASSES)
@flag("--no-browser", action="store_true", help="only print the page's address")
@takes(_address(0), flags.OPTIONS, flags.files("the rows to label"))
def _label(given: Namespace) -> None:
    """Label rows in the browser, with a model that learns from each answer."""
    _check_installed("label")
    from naively.apps import server
    from naively.apps.labelling import Session, outputs_of
    from naively.training.class_names import described

    labels: Path = given.output
    model, predictions = outputs_of(labels)
    for path, writes in (labels, "table"), (predictions, "table"), (model, "model"):
        flags.check_path(path, flags.inputs(given), writes)
    if given.like:
        raise NaivelyError("--like does not apply to `naively label`.", "Leave it out.")
    task = task_of(flags.keywords(given, ModelKeywords)).replace(
        label=given.label,
        classes=described(given.classes) if given.classes else {},
        multilabel=flags.data(given).label_form,
    )

    def refuse() -> None:
        cause = f"Another `naively label` is writing {labels}."
        raise NaivelyError(cause, "Use its page, or stop it first.")

    # Two commands would overwrite each other's answers.
    with storage.locked(labels, waiting=refuse):
        with progress_bar("Reading") as progress, using_threads(given.n_jobs):
            session = Session(flags.to_label(given, progress), task, labels)
        # The first few labels would raise every warning about too few rows and classes.
        warnings.simplefilter("ignore", NaivelyWarning)
        # An answer must not wait long for the thread that tunes.
        sys.setswitchinterval(1e-4)
        opens = sys.stderr.isatty() and not given.no_browser
        server.run(session.endpoints, "label.html", given.host, given.port, given.token, opens)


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

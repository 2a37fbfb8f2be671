"""The verbs that inspect a model or its data: from show and test to audit and export."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

import pyarrow as pa

import naively
from naively.apps.cli import flags, paths
from naively.apps.cli.flags import flag, takes
from naively.apps.cli.terminal import progress_bar, show
from naively.base.atomic import replacing
from naively.base.errors import NaivelyError, warn
from naively.classifier import classifier_of, model_of
from naively.inputs import rows_for
from naively.io.writers import write_table


@takes(flags.MODEL)
@flag("--full", action="store_true", help="every column, class and count table")
@takes(flags.JSON)
def _show(given: Namespace) -> None:
    """Describe a model: its accuracy, and its strongest columns and words."""
    show(naively.load(given.model).show(full=given.full), as_json=given.json)


@takes(flags.LABELS)
@flag("--folds", type=int, metavar="K", help="how many folds (default: 5)")
@takes(flags.GROUP)
@flag("--time", metavar="COL", help="test only on rows later than those trained on")
@takes(flags.POSITIVE, flags.JSON, flags.OPTIONS, flags.DATA)
def _evaluate(given: Namespace) -> None:
    """Cross-validate the model that train would make."""
    own = {name: getattr(given, name) for name in ("folds", "time", "positive")}
    with progress_bar("Evaluating") as progress:
        metrics = naively.evaluate(**paths.training(given, progress), **own)
    show(metrics, as_json=given.json)


@takes(flags.MODEL, flags.LABELS, flags.POSITIVE, flags.CELLS, flags.JSON, flags.DATA)
def _test(given: Namespace) -> None:
    """Measure a model on labelled rows that it has not seen."""
    with progress_bar("Testing") as progress:
        metrics = paths.load(given).test(paths.data(given, progress), positive=given.positive)
    show(metrics, as_json=given.json)


@flag("old", type=Path, metavar="OLD", help="the model in use")
@flag("model", type=Path, metavar="NEW", help="the model that would replace it")
@takes(flags.LABELS, flags.CELLS)
@flags.output("write the rows whose answer changed, in this extension's format")
@takes(flags.JSON, flags.DATA)
def _compare(given: Namespace) -> int:
    """Measure two models on the same labelled rows, and exit with 1 if NEW is clearly worse."""
    paths.check_output(given.output, [given.old, given.model, *given.data])
    old = paths.load(Namespace(**vars(given) | {"model": given.old}))
    with progress_bar("Comparing") as progress:
        found = naively.compare(old, paths.load(given), paths.data(given, progress))
    if given.output:
        write_table(given.output, [pa.record_batch(found.table.to_pydict())])
    show(found, as_json=given.json)
    return int(found.worse)


@takes(flags.LABELS, flags.GROUP)
@flag("--top", type=int, metavar="N", help="how many rows to list")
@flag("--explain", type=int, default=3, metavar="N", help="reasons for each row")
@flags.output("write the list as a table, in the format of this extension")
@takes(flags.JSON, flags.OPTIONS, flags.DATA)
def _audit(given: Namespace) -> None:
    """Rank the rows whose label is probably wrong."""
    paths.check_output(given.output, given.data, piped=not given.json)
    with progress_bar("Auditing") as progress:
        arguments = paths.training(given, progress)
        found = naively.audit(**arguments, top=given.top, explain=given.explain)
    if given.output:
        write_table(given.output, [pa.record_batch(found.table.to_pydict(), found.table.schema)])
    if given.json or not given.output:
        show(found, as_json=given.json)


@takes(flags.MODEL, flags.output("the HTML file to write", required=True))
@takes(flags.LABELS, flags.POSITIVE, flags.CELLS)
@flags.data("labelled rows to test on, if any; - is standard input")
def _report(given: Namespace) -> None:
    """Write a page that shows a model's quality, evidence and mistakes."""
    _check_reading(given)
    paths.check_output(given.output, [given.model, *given.data], writes="page")
    with progress_bar("Testing") as progress:
        data = paths.data(given, progress) if given.data else None
        paths.load(given).report(given.output, data, positive=given.positive)


def _check_reading(given: Namespace) -> None:
    cells = any(map(vars(given).get, ("label", "weight", "missing", "columns")))
    if not given.data and (cells or flags.reading(given)):
        raise NaivelyError("The flags for reading need DATA.", "Name a file, or - for stdin.")


def _add_forms(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--sql", metavar="DIALECT", help="a query for sqlite, duckdb or postgres")
    add("--js", action="store_true", help="an ES module for Node and browsers")
    add("--compact", action="store_true", help="a small model file that can only predict")


@takes(flags.MODEL, flags.Flags(_add_forms))
@flag("--table", metavar="NAME", help="the table that the query scores")
@flags.output("the file to write; a query or a module goes to stdout without it")
@takes(flags.CELLS)
@flags.data("rows on which to count the answers that a cut vocabulary changes")
def _export(given: Namespace) -> None:
    """Write a model as a SQL query, a JavaScript module, or a small file that only predicts."""
    if (given.sql is None) != (given.table is None):
        raise NaivelyError("--sql and --table go together.", "Give both, or neither.")
    if given.compact and given.output is None:
        raise NaivelyError("--compact writes a model file.", "Name it with -o.")
    if given.data and given.sql:
        raise NaivelyError("--sql cuts nothing, and so takes no DATA.", "Leave it out.")
    _check_reading(given)
    writes = "model" if given.compact else "module" if given.js else "query"
    paths.check_output(
        given.output, [given.model, *given.data], piped=not given.compact, writes=writes
    )
    model, data = naively.load(given.model), paths.data(given) if given.data else None
    if given.compact:
        from naively.export.compact import compact, cost_of_cut

        whole = model_of(model)
        classifier_of(smaller := compact(whole)).save(given.output)
        rows = rows_for(whole, data, given.n_jobs) if data else None
        if cost := cost_of_cut(whole, smaller, rows):
            warn("The compact model leaves out the weakest terms.", cost)
        return
    source = model.to_js(data) if given.js else f"{model.to_sql(given.sql, given.table)}\n"
    if given.output is None or str(given.output) == "-":
        print(source, end="")
    else:
        with replacing(given.output) as file:
            file.write(source.encode())

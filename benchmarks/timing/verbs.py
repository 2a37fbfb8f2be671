"""Every verb and public method on each kind of input, beside `train` or `predict` on the same."""

from __future__ import annotations

import copy
import gzip
import inspect
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

import naively
from naively.apps.cli import parsers
from timing.inputs import Inputs, as_text, many_classes
from timing.measure import Clock, Line, Trial, call, command, rise

SMALL = 300
KINDS: dict[str, Callable[[Inputs], pa.Table]] = {
    "table": lambda inputs: inputs.table("tables/adult_train"),
    "long text": lambda inputs: inputs.corpus("imdb_train")[::6],
    "short text": lambda inputs: inputs.table("short/clinc150_train"),
    "5,000 classes": lambda _: as_text(*many_classes(5_000, 25_000, 20)),
    "multilabel": lambda inputs: pyarrow.json.read_json(
        inputs.data / "tags/cooking_train.jsonl.gz"
    ).rename_columns({"labels": "label"}),
}

# The verbs that each baseline is set beside. A baseline runs first.
VERBS = {
    "train {data} {label} {form} -o {model}": [
        "train {data} {label} {form} --plain -o {out}",
        "learn {model} {data} --again -o {twice}",
        "forget {twice} {data} -o {out}",
        "tune {model} {data} -o {out}",
        "merge {model} {twice} -o {out}",
        "evaluate {data} {label} {form}",
        "audit {data} {label} {form}",
    ],
    "predict {model} {data}": [
        "predict {model} {data} --explain 3",
        "familiarity {model} {data}",
        "drift {model} {data}",
        "explain {model} --data {data} --row 1",
        "suggest {model} {unlabelled}",
        "show {model}",
        "test {model} {data}",
        "compare {model} {model} {data}",
        "report {model} {data} -o {out}.html",
        "export {model} --compact -o {out}",
        "export {model} --js -o {out}.mjs",
        "export {model} --sql duckdb --table rows -o {out}.sql",
    ],
}
# serving.py and labelling.py time these, which run until they are stopped.
SERVERS = {"serve", "label"}

# The same for methods. Each is given a copy of a trained model, its rows, their labels and a path.
Method = Callable[[naively.NaiveBayes, pa.Table, list[Any], Path], object]
METHODS: list[dict[str, Method]] = [
    {
        "fit": lambda model, X, y, _: model.fit(X, y),
        "partial_fit": lambda model, X, y, _: model.partial_fit(X, y, again=True),
        "forget": lambda model, X, y, _: model.forget(X[::2], y[::2]),
        "tune": lambda model, X, y, _: model.tune(X, y),
    },
    {
        "predict": lambda model, X, *_: model.predict(X),
        "predict_proba": lambda model, X, *_: model.predict_proba(X),
        "predict_log_proba": lambda model, X, *_: model.predict_log_proba(X),
        "predict_one": lambda model, X, *_: model.predict_one(X[:1].to_pylist()[0]),
        "explain": lambda model, X, *_: model.explain(X[:1].to_pylist()[0]),
        "decide": lambda model, X, *_: model.decide(X),
        "decide_batches": lambda model, X, *_: list(model.decide_batches(X)),
        "familiarity": lambda model, X, *_: model.familiarity(X),
        "drift": lambda model, X, *_: model.drift(X),
        "suggest": lambda model, X, *_: model.suggest(X),
        "score": lambda model, X, y, _: model.score(X, y),
        "test": lambda model, X, y, _: model.test(X, y),
        "show": lambda model, *_: model.show(),
        "report": lambda model, X, y, path: model.report(path.with_suffix(".html"), X, y),
        "save": lambda model, X, y, path: model.save(path),
        "save_compact": lambda model, X, y, path: model.save_compact(path),
        "to_js": lambda model, *_: model.to_js(),
        "to_sql": lambda model, *_: model.to_sql("duckdb", "rows"),
    },
]
# These only get or set options.
SETTINGS = "get_", "set_", "read_as"


def tables(inputs: Inputs) -> Iterator[tuple[str, pa.Table]]:
    for kind, read in KINDS.items():
        table = read(inputs)
        yield f"{kind}, {SMALL} rows", table.take(np.arange(SMALL) * (len(table) // SMALL))
        yield f"{kind}, {len(table):,} rows", table


def files(inputs: Inputs, name: str, table: pa.Table) -> dict[str, object]:
    """The arguments for a table as a CSV file, or as Parquet if its labels are lists."""
    parts = {"data": table, "unlabelled": table.drop_columns("label")}
    if not pa.types.is_list(table["label"].type):
        paths = {key: inputs.csv(f"{name} {key}", [part]) for key, part in parts.items()}
        return paths | {"label": "--label=label", "form": ""}
    paths = {key: inputs.scratch / f"{name} {key}.parquet" for key in parts}
    for key, part in parts.items():
        pyarrow.parquet.write_table(part, paths[key])
    return paths | {"label": "--label=label", "form": "--multilabel=all"}


def mailboxes(inputs: Inputs, most: int | None) -> dict[str, object]:
    """The arguments for a folder with a mailbox of up to `most` messages for each class."""
    (folder := inputs.scratch / f"mail{most}").mkdir()
    for label in ("ham", "spam"):
        mail = gzip.decompress((inputs.data / f"mail/train/{label}.mbox.gz").read_bytes())
        (folder / f"{label}.mbox").write_bytes(b"\n\nFrom ".join(mail.split(b"\n\nFrom ")[:most]))
    return {"data": folder, "unlabelled": folder / "ham.mbox", "label": "", "form": ""}


def beside_first(case: str, trials: dict[str, Trial], clock: Clock) -> Iterator[Line]:
    """Each trial's cost as a multiple of the first one's."""
    (baseline, trial), *others = trials.items()
    (base,) = clock.medians(trial)
    for name, trial in others:
        try:
            (cost,) = clock.medians(trial)
        except naively.NaivelyError as error:
            yield Line(f"`{name}`: {case}", "refused", str(error).partition(". ")[0].strip())
        else:
            yield rise(f"`{name}`: {case}", cost, f"`{baseline}`", base)


def time_verbs(
    inputs: Inputs, clock: Clock, case: str, given: dict[str, object], only: Collection[str] = ()
) -> Iterator[Line]:
    given = given | {name: inputs.scratch / name for name in ("model", "twice", "out")}

    def named(template: str) -> tuple[str, Trial]:
        words = template.partition(" -o ")[0].split()
        arguments = filter(None, (word.format_map(given) for word in template.split()))
        return " ".join(word for word in words if "{" not in word), command(*arguments)

    for baseline, verbs in VERBS.items():
        chosen = [each for each in map(named, verbs) if not only or each[0] in only]
        yield from beside_first(case, dict([named(baseline), *chosen]), clock)


def worst_first(lines: list[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: -line.ratio)


def verbs(inputs: Inputs, clock: Clock) -> list[Line]:
    timed = {each.split()[0] for first, others in VERBS.items() for each in (first, *others)}
    assert timed | SERVERS == parsers()[1].keys(), "a verb is missing from VERBS"
    cases = {name: files(inputs, name, table) for name, table in tables(inputs)}
    cases |= {"mail, 100 messages": mailboxes(inputs, 50), "mail": mailboxes(inputs, None)}
    return worst_first(
        [line for case in cases.items() for line in time_verbs(inputs, clock, *case)]
    )


def methods(inputs: Inputs, clock: Clock) -> list[Line]:
    public = (name for name, _ in inspect.getmembers(naively.NaiveBayes, inspect.isfunction))
    wanted = {name for name in public if not name.startswith(("_", *SETTINGS))}
    assert wanted == set().union(*METHODS), "a method is missing from METHODS"
    lines: list[Line] = []
    for case, table in tables(inputs):
        given = table.drop_columns("label"), table["label"].to_pylist(), inputs.scratch / "out"
        model = naively.NaiveBayes().fit(*given[:2])

        def trial(method: Method, model: Any = model, given: Any = given) -> Trial:
            return call(lambda fresh: method(fresh, *given), lambda: copy.deepcopy(model))

        for group in METHODS:
            lines += beside_first(case, {name: trial(each) for name, each in group.items()}, clock)
    return worst_first(lines)


def slow_verbs(inputs: Inputs, clock: Clock) -> Iterator[Line]:
    for kind, only in {
        "table": ["predict --explain 3", "evaluate"],
        "long text": ["predict --explain 3", "evaluate", "audit"],
        "5,000 classes": ["audit"],
    }.items():
        table = KINDS[kind](inputs)
        case = f"{kind}, {len(table):,} rows"
        yield from time_verbs(inputs, clock, case, files(inputs, case, table), only)


BENCHMARKS = {"slow-verbs": slow_verbs, "verbs": verbs, "methods": methods}

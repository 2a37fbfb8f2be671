"""A model as one ES module with no dependency, and the joining of JavaScript files into a script.

docs/guides/exports.md describes the module.
"""

import json
import posixpath
import re
from collections.abc import Iterable
from importlib import import_module
from importlib.resources import files

import msgspec
import numpy as np

from naively import _kernel
from naively.base.errors import Message, NaivelyError, Option, shown, warn
from naively.base.types import Array, Sparse
from naively.export import PREDICT, refuse_kinds, tables_for, too_large
from naively.export.compact import ROOM, compact, cost_of_cut, term_count
from naively.model import Model
from naively.model.shapes import Multivariate, Table, TermTable, Votes
from naively.schema import Rows
from naively.schema.dates import COUNTED_LAYOUTS

MAX_BYTES, _REMARK_BYTES = 32_000_000, 200
_MODULE = """\
// A Naive Bayes classifier, exported by naively. It imports nothing.
//
//   import {{ predict }} from "./model.mjs";
//   const {{ label, probability, probabilities }} = predict({{ column: "value" }});

{runtime}
const scorer = new Scorer(JSON.parse('{data}'));

export const labels = Object.freeze([...scorer.labels]);
export const predict = (row) => scorer.predict(row);
"""
_COLUMN_FIELDS = ("name", "kind", "spelling", "asked", "unit", "symbol", "minus", "layout")
# A vocabulary with more numbers than this has them in single precision, at half the size.
_DOUBLES = 100_000
_LARGEST_EXACT_INTEGER = 2**53

_IMPORT = re.compile(r'^import \{([\w\s,]+)\} from "(.+)";\n+', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
# Python's classes of characters take in all of Unicode, and JavaScript's only ASCII.
_UNICODE_CLASSES = {
    r"[^\W\d_]": r"[\p{L}\p{Nl}\p{No}]",
    r"[^\W\d]": r"[\p{L}\p{Nl}\p{No}_]",
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
}


def to_js(model: Model, rows: Iterable[Rows] = ()) -> str:
    """The module's source. A vocabulary too large for it is cut, and the cut is tried on `rows`."""
    _check_inputs(model)
    room = ROOM
    while True:
        source = _module(smaller := compact(model, room))
        if (size := len(source.encode()) + _REMARK_BYTES) <= MAX_BYTES:
            break
        if not term_count(smaller) or room < ROOM // 10:
            raise too_large(f"The module would be larger than {MAX_BYTES // 10**6} MB.")
        room = int(0.8 * room * MAX_BYTES / size)
    if cost := cost_of_cut(model, smaller, rows):
        warn("The model is large, so the module leaves out its weakest terms.", cost)
    return source.replace("\n", f"\n// {cost}\n", 1) if cost else source


def _module(model: Model) -> str:
    data = scorer_json(model, tables_for(model, "JavaScript")).decode()
    # An engine reads JSON faster than an object literal. With "<" escaped, users' text cannot
    # close a <script> element that the module is pasted into.
    quoted = data.replace("\\", "\\\\").replace("'", "\\'").replace("<", "\\x3c")
    return _MODULE.format(runtime=bundle("runtime/scorer.mjs"), data=quoted)


def _check_inputs(model: Model) -> None:
    """Refuse a model whose rows the module could not read."""
    if encoder := model.options.encoder:
        raise NaivelyError(
            f"The model reads text through the encoder {shown(encoder)}, which a JavaScript module "
            "cannot carry.",
            Message("Train without {encoder}, or use {}.", PREDICT),
        )
    refuse_kinds(model, "JavaScript", {"vector": "ignore"})
    for column in model.schema.columns:
        ignoring = Option("columns", {column.name: "ignore"})
        if column.kind == "date" and column.layout and column.layout not in COUNTED_LAYOUTS:
            raise NaivelyError(
                f"Column {shown(column.name)} holds dates in the pattern {shown(column.layout)}, "
                "which a JavaScript module cannot read.",
                Message("Train on dates written as 2024-12-31, or with {}.", ignoring),
            )


def scorer_json(model: Model, tables: Iterable[Table]) -> bytes:
    """What runtime/scorer.mjs reads. Users' text is only ever a value in it, and never a key."""
    schema, tables = model.schema, list(tables)
    has_words = any(isinstance(table, TermTable) and table.feature.tokenizer for table in tables)
    columns = [
        {field: value for field in _COLUMN_FIELDS if (value := getattr(column, field))}
        | {"hasWords": bool(column.all_words)}
        for column in schema.columns
    ]
    data = {
        "labels": [
            label if isinstance(label, str) or abs(label) <= _LARGEST_EXACT_INTEGER else str(label)
            for label in model.labels
        ],
        "schema": {
            "columns": columns,
            "missing": schema.missing,
            "isMatrix": schema.matrix_width is not None,
            "isNamed": schema.named,
        },
        "logPrior": model.log_prior,
        "offsets": model.offsets,
        "rules": {
            "tie": model.tie,
            "cuts": model.target.cuts(model),
            "calibration": model.tuning.calibration,
            "abstains": model.tuning.abstains,
        },
        "unicode": msgspec.Raw(shipped("runtime/unicode.json").strip()) if has_words else None,
        "tables": [{"type": type(table).__name__, **_fields(table)} for table in tables],
    }
    return msgspec.json.encode(data, enc_hook=_packed)


def _fields(table: Table) -> dict[str, object]:
    """A table's own fields, apart from those that scoring does not need or JSON cannot hold."""
    own = msgspec.structs.asdict(table) | {"counts": None}
    if isinstance(table, Multivariate):
        spread, none = table.covariances, np.empty((len(table.columns), 0))
        axes = [spread.axes.get(number, none).T for number in range(len(table.counts))]
        covariances = {"whitening": spread.whitening.T, "means": spread.means, "axes": axes}
        return own | {"covariances": covariances, "centres": None}
    if isinstance(table, Votes):
        cells = Sparse.of(table.counts).replace(values=table.short_counts[table.counts > 0])
        forest = *table.forest.arrays, table.forest.least_known
        return own | {"forest": forest, "counts": cells}
    if isinstance(table, TermTable):
        # The terms that share a row of `log` are listed together, and `rows` says how many.
        order, log = np.argsort(table.rows, kind="stable").tolist(), table.log
        terms = [table.terms[at].removeprefix(_kernel.CHARACTERS_SIGN) for at in order]
        if len(log.values) > _DOUBLES:
            log = log.replace(values=log.values.astype(np.float32))
        return own | {"terms": terms, "rows": np.bincount(table.rows), "log": log}
    return own


def _packed(numbers: Array | np.generic) -> object:
    """An array as base 64, which unlike JSON holds minus infinity, with its type and shape."""
    if isinstance(numbers, np.generic):
        return numbers.item()
    if numbers.dtype.kind == "i":
        numbers = numbers.astype(np.min_scalar_type(-int(np.abs(numbers).max(initial=0)) - 1))
    data = numbers.astype(numbers.dtype.newbyteorder("<")).tobytes()
    return {"packed": numbers.dtype.name, "shape": numbers.shape, "base64": data}


def bundle(entry: str) -> str:
    """The module at this path, after all that it imports.

    They then share one scope, so no two may declare the same name at their top level.
    `import { _A as A } from "python:schema.dates"` declares a constant of that Python module.
    """
    parts: dict[str, str] = {}

    def add(path: str) -> None:
        source = shipped(path)
        for names, origin in _IMPORT.findall(source):
            if origin.startswith("python:"):
                module = import_module(origin.replace("python:", "naively."))
                for name, alias in re.findall(r"(\w+)(?: as (\w+))?", names):
                    value = _literal(getattr(module, name))
                    parts[alias or name] = f"const {alias or name} = {value};"
            elif (other := posixpath.normpath(f"{path}/../{origin}")) not in parts:
                add(other)
        parts[path] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(parts.values())


def shipped(path: str) -> str:
    """The text of a file, by its path from this package."""
    return files("naively.export").joinpath(path).read_text("utf-8")


def _literal(value: object) -> str:
    """A pattern becomes the Pattern of runtime/pattern.mjs, and a dict becomes a Map."""
    if isinstance(value, re.Pattern):
        source = value.pattern.replace("(?P<", "(?<")
        for python, javascript in _UNICODE_CLASSES.items() if value.flags & re.UNICODE else ():
            source = source.replace(python, javascript)
        letters = {re.IGNORECASE: "i", re.DOTALL: "s", re.UNICODE: "u"}
        flags = "".join(letter for flag, letter in letters.items() if value.flags & flag)
        return f'new Pattern({json.dumps(source)}, "{flags}")'
    if isinstance(value, dict):
        return f"new Map({_literal([*value.items()])})"
    if isinstance(value, frozenset):
        return f"new Set({_literal(sorted(value))})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return json.dumps(value)

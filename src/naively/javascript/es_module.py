"""A model as one ES module with no dependency. docs/guides/javascript.md describes it."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from naively.compact import ROOM, compact, term_count
from naively.errors import Either, Message, NaivelyError, Option, warn
from naively.evidence.protocol import Table
from naively.evidence.shapes import has_evidence
from naively.evidence.term_table import TermTable
from naively.javascript.bundling import bundle
from naively.javascript.scorer_data import scorer_data
from naively.model import Model
from naively.names import shown
from naively.schema.dates import COUNTED_LAYOUTS
from naively.scorer import Scorer

MAX_BYTES = 32_000_000
_PREDICT = Either("model.predict", "'naively predict'")
_MODULE = """\
// A Naive Bayes classifier, exported by naively. It imports nothing.{remark}
//
//   import {{ predict }} from "./model.mjs";
//   const {{ label, probability, probabilities }} = predict({{ column: "value" }});

{runtime}
const scorer = new Scorer(JSON.parse('{data}'));

export const labels = Object.freeze([...scorer.labels]);
export const predict = (row) => scorer.predict(row);
"""


def to_js(model: Model) -> str:
    """The module's source. A vocabulary too large for it is cut, with a warning."""
    _check_inputs(model)
    room, whole = ROOM, term_count(model)
    while True:
        smaller = compact(model, room)
        kept = term_count(smaller)
        remark = f"It holds {kept:,} of the model's {whole:,} terms." if kept < whole else ""
        source = _module(smaller.scorer, remark)
        if (size := len(source.encode())) <= MAX_BYTES:
            break
        if not kept or room < ROOM // 10:
            raise NaivelyError(
                f"The module would be larger than {MAX_BYTES // 10**6} MB.",
                Message("Ignore the columns that have the most values, or use {}.", _PREDICT),
            )
        room = int(0.8 * room * MAX_BYTES / size)
    if remark:
        cause = f"The model is large, so the module leaves out its rarest terms. {remark}"
        same = ", and are those of the compact model" if room == ROOM else ""
        warn(cause, f"Its answers differ from the model's{same}.")
    return source


def _module(scorer: Scorer, remark: str) -> str:
    data = msgspec.json.encode(scorer_data(scorer, _tables(scorer))).decode()
    # An engine reads JSON faster than an object literal. With "<" escaped, users' text cannot
    # close a <script> element that the module is pasted into.
    quoted = data.replace("\\", "\\\\").replace("'", "\\'").replace("<", "\\x3c")
    runtime = bundle("javascript/runtime/scorer.mjs")
    return _MODULE.format(remark=remark and f"\n// {remark}", runtime=runtime, data=quoted)


def _tables(scorer: Scorer) -> Iterator[Table]:
    """The evidence that has weight. Refuses what the module cannot hold."""
    for feature, table in scorer.tables():
        if table is None:
            cause = f"The model's evidence from {shown(feature.name)} has no form in JavaScript."
            raise NaivelyError(cause, Message("Use {} instead.", _PREDICT))
        if isinstance(table, TermTable) or has_evidence(table):
            yield table


def _check_inputs(model: Model) -> None:
    """Refuse a model whose rows the module could not read."""
    if encoder := model.options.encoder:
        raise NaivelyError(
            f"The model reads text through the encoder {shown(encoder)}, which a JavaScript module "
            "cannot carry.",
            Message("Train without {encoder}, or use {}.", _PREDICT),
        )
    for column in model.schema.columns:
        ignoring = Option("columns", {column.name: "ignore"})
        if column.kind == "vector":
            raise NaivelyError(
                f"Column {shown(column.name)} holds vectors, which the module cannot read.",
                Message("Train with {}, or use {}.", ignoring, _PREDICT),
            )
        if column.kind == "date" and column.layout and column.layout not in COUNTED_LAYOUTS:
            raise NaivelyError(
                f"Column {shown(column.name)} holds dates in the pattern {shown(column.layout)}, "
                "which a JavaScript module cannot read.",
                Message("Train on dates written as 2024-12-31, or with {}.", ignoring),
            )

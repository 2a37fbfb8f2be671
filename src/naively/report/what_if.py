"""The what-if form: which columns it has, and the evidence that what_if.mjs scores them with.

A blank field is an empty cell. A column that has no field is one that the row leaves out, as a
row given to `predict_one` may.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from naively.arrays import Sparse
from naively.compact import compact, term_count
from naively.display.formatting import some
from naively.evidence.protocol import Table
from naively.evidence.shapes import EMPTY_SLOT, Lookup, Normal
from naively.evidence.term_table import TermTable
from naively.javascript.scorer_data import scorer_data
from naively.model import Model
from naively.report.fields import Field, text_field, value_field
from naively.report.groups import Group, values_of
from naively.report.markup import Content, data, note, tag
from naively.report.naming import Names, column_names
from naively.schema import Rows
from naively.sources import Batch
from naively.tally.bags import Bag
from naively.tally.feature import Distribution

_FIELDS = 40
_TEXT_FIELDS = 8
# At most 8 MB of the page.
_NUMBERS = 750_000
# The room that `compact` gives the vocabularies: about 3 MB of the page.
_TERM_ROOM = 1_000_000
_NAMED = 8


def what_if_section(
    model: Model,
    strongest: Sequence[str],
    groups: Sequence[Group],
    left_out: Sequence[str],
    names: Names,
) -> Iterator[Content]:
    """A form for the text columns and the `strongest` others, or nothing if it could hold none."""
    values, tables = _chosen(model, strongest, groups, left_out)
    smaller = compact(model, _TERM_ROOM) if model.schema.names("text") else model
    vocabularies = _vocabularies(smaller)
    if not values and not vocabularies:
        return
    columns, weight = model.schema.by_name, float(model.tally.weights.sum())
    titles = column_names(model.schema)
    fields = [text_field(column, titles[column]) for column in vocabularies]
    fields += [
        value_field(columns[c], titles[c], values[c], weight) for c in columns if c in values
    ]
    yield from _form(fields, has_values=bool(values))
    accounted = {*values, *vocabularies, *model.tuning.dropped}
    if rest := [titles[column] for column in model.schema.used if column not in accounted]:
        yield note(f"Not on the form, and so left out of the row: {some(rest, _NAMED)}.")
    if vocabularies and (kept := term_count(smaller)) < (whole := term_count(model)):
        yield note(
            f"To keep this page small, the form knows only {kept:,} of the model's {whole:,} "
            "words and phrases. Its answers to text can differ from the model's."
        )
    tables += [*_absent_counts(model), *(t for each in vocabularies.values() for t in each)]
    read = tuple(column for column in columns.values() if column.kind not in ("ignore", "counts"))
    scorer = replace(model.scorer, schema=msgspec.structs.replace(model.schema, columns=read))
    described = {
        "scorer": scorer_data(scorer, tables),
        "names": [str(names[label]) for label in model.labels],
        "several": model.schema.multilabel is not None,
        "fields": [field.data for field in fields],
    }
    yield data(described, id="model")


def _form(fields: Sequence[Field], *, has_values: bool) -> Iterator[Content]:
    start = "Change a value" if has_values else "Type some text"
    yield tag(
        "p",
        f"{start}, and see what the model answers.",
        " It starts from typical values." if has_values else None,
    )
    buttons = (
        tag("button", "Clear all", type="button", id="clear"),
        tag("button", "Typical values", type="reset") if has_values else None,
    )
    no_script = tag("noscript", "This form needs JavaScript.")
    answer = tag("div.card", no_script, id="answer", aria_live="polite")
    controls = (field.markup for field in fields)
    form = tag("form.card", controls, tag("p", buttons), id="row", autocomplete="off")
    yield tag("div.what-if", answer, form)


def _chosen(
    model: Model, strongest: Sequence[str], groups: Sequence[Group], left_out: Sequence[str]
) -> tuple[dict[str, Distribution], list[Table]]:
    """The strongest columns that fit in the page, and every source that reads only those."""
    fields: dict[str, Distribution] = {}
    tables: list[Table] = []
    left, barred = _NUMBERS, set(left_out)
    joint = next((group.joint for group in groups if group.joint), None)
    if joint and joint.size > left:
        barred.update(joint.columns)
    elif joint:
        left -= joint.size
    ranked = dict.fromkeys(column for column in strongest if column not in barred)
    for column in list(ranked)[:_FIELDS]:
        wider = fields | {column: values_of(model, column)}
        shapes = [
            shape if isinstance(shape, Normal) else _listed_only(shape, wider)
            for group in groups
            if column in group.columns and wider.keys() >= set(group.columns)
            for shape in group.shapes()
        ]
        if (size := sum(shape.counts.size for shape in shapes)) <= left:
            fields, left = wider, left - size
            tables += shapes
    if joint and not fields.keys().isdisjoint(joint.columns):
        tables.append(joint)
    return fields, tables


def _listed_only(shape: Lookup, fields: Mapping[str, Distribution]) -> Lookup:
    """The table without the categories that the form does not list."""
    axes, slots = list(shape.axes), shape.slots.copy()
    for at, axis in enumerate(shape.axes):
        if axis.values is not None:
            values = [axis.values[s] for s in axis.slots_of(fields[axis.column].values) if s >= 0]
            axes[at] = replace(axis, values=values)
            # The empty slot is -1, and so finds the empty text at the end.
            slots[:, at] = axes[at].slots_of([*axis.values, ""])[slots[:, at]]
    kept = (slots >= EMPTY_SLOT).all(axis=1)
    log, counts = shape.log[kept], shape.counts[kept]
    return replace(shape, axes=tuple(axes), slots=slots[kept], log=log, counts=counts)


def _vocabularies(model: Model) -> dict[str, list[TermTable]]:
    """The tables of the first text columns, of those whose evidence is all in terms and fits."""
    sources = defaultdict(list)
    for feature, evidence in model.sources():
        sources[feature.columns].append(evidence)
    found: dict[str, list[TermTable]] = {}
    for column in model.schema.names("text"):
        if len(found) < _TEXT_FIELDS and (evidences := sources[column,]):
            tables = (evidence.table() for evidence in evidences)
            fit = [t for t in tables if isinstance(t, TermTable) and t.log.values.size < _TERM_ROOM]
            if len(fit) == len(evidences):
                found[column] = fit
    return found


def _absent_counts(model: Model) -> Iterator[TermTable]:
    """Counts have no fields, and so are 0, which the Bernoulli model takes as evidence."""
    nothing, classes = Rows(model.schema, Batch({}, 1), partial=True), len(model.classes)
    no_rows, no_log = np.empty(0, np.int32), Sparse.of(np.empty((0, classes)))
    for feature, evidence in model.sources():
        if isinstance(feature, Bag):
            baseline = evidence.score(nothing, 1)[0][0]
            yield TermTable(feature, [], no_rows, no_log, np.zeros(classes), baseline)

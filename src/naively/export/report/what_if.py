"""The what-if form: its fields, and the evidence that what_if.mjs scores them with.

A blank field is an empty cell. A column without a field is one that the row leaves out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from naively.answer.display import as_cell, distinct, in_brackets, some
from naively.assess.highlights import Highlights
from naively.assess.profiles import Group, values_of
from naively.base.arrays import Sparse
from naively.export.compact import compact, cost_of_cut
from naively.export.javascript import scorer_json
from naively.export.report.markup import (
    Content,
    Html,
    Name,
    Names,
    data,
    name,
    note,
    tag,
    titles_of,
)
from naively.io.batch import Batch, Source
from naively.model.evidence import Table
from naively.model.feature import Distribution
from naively.model.model import Model
from naively.model.shapes import EMPTY_SLOT, Lookup, Normal, TermTable
from naively.model.words import Bag
from naively.schema import Rows
from naively.schema.columns import Column

# A column whose most common value is in a smaller share of rows has no typical one.
_TYPICAL = 0.05


_FIELDS, _SERVED_FIELDS = 40, 200
_TEXT_FIELDS = 8
# At most 8 MB of the page.
_NUMBERS = 750_000
# The room that `compact` gives the vocabularies: about 3 MB of the page.
_TERM_ROOM = 1_000_000
_NAMED = 8


def what_if_section(
    model: Model, view: Highlights, names: Names, tested: Source | None, threads: int
) -> Iterator[Content]:
    """A form for the text columns and the strongest others, or nothing if it could hold none."""
    strongest = [profile.column for profile in view.profiles]
    strongest = strongest or [column for group in view.groups for column in group.columns]
    values, tables = _chosen(model, strongest, view.groups, view.left_out)
    smaller = compact(model, _TERM_ROOM) if model.schema.names("text") else model
    vocabularies = _vocabularies(smaller)
    if not values and not vocabularies:
        return
    columns, weight = model.schema.by_name, float(model.tally.weights.sum())
    titles = titles_of(model.schema)
    fields = [_text_field(column, titles[column]) for column in vocabularies]
    fields += [
        _value_field(columns[c], titles[c], values[c], weight) for c in columns if c in values
    ]
    yield from _form(fields, has_values=bool(values))
    accounted = {*values, *vocabularies, *model.tuning.dropped}
    if rest := [titles[column] for column in model.schema.used if column not in accounted]:
        yield note(f"Not on the form, and so left out of the row: {some(rest, _NAMED)}.")
    if vocabularies and (cost := cost_of_cut(model, smaller, tested, threads)):
        yield note(f"To keep this page small, the form leaves out the weakest words. {cost}")
    tables += [*_absent_counts(model), *(t for each in vocabularies.values() for t in each)]
    yield _script_data(model, fields, tables, names)


def row_form(model: Model, names: Names) -> Iterator[Content]:
    """The form without any evidence, for a page that gets its answers from a server."""
    schema, weight = model.schema, float(model.tally.weights.sum())
    titles = titles_of(schema)
    read = [c for c in schema.used if c not in model.tuning.dropped and not schema.matrix_width]
    fields = [
        _text_field(column.name, titles[column.name])
        if column.kind in ("text", "vector", "counts")
        else _value_field(column, titles[column.name], values_of(model, column.name), weight)
        for column in map(schema.by_name.__getitem__, read[:_SERVED_FIELDS])
    ]
    yield from _form(fields, has_values=any(len(field.data) > 1 for field in fields))
    yield _script_data(model, fields, [], names)


def _script_data(model: Model, fields: list[_Field], tables: list[Table], names: Names) -> Html:
    columns = model.schema.by_name
    read = tuple(column for column in columns.values() if column.kind not in ("ignore", "counts"))
    reader = model.replace(schema=msgspec.structs.replace(model.schema, columns=read))
    described = {
        "scorer": msgspec.Raw(scorer_json(reader, tables)),
        "names": [str(names[label]) for label in model.labels],
        "several": model.schema.multilabel is not None,
        "fields": [field.data for field in fields],
    }
    return data(described, id="model")


def _form(fields: Sequence[_Field], *, has_values: bool) -> Iterator[Content]:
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


class _Field(NamedTuple):
    """A labelled control, and what what_if.mjs needs to read it."""

    markup: Html
    data: dict[str, Any]


def _text_field(column: str, title: Name) -> _Field:
    control = tag("textarea", rows=3, dir="auto", placeholder="(empty)")
    return _Field(_labelled("text", name(title), control), {"column": column})


def _value_field(column: Column, title: Name, values: Distribution, rows: float) -> _Field:
    """A field that starts from a typical value, if `values` has one among that many rows."""
    if isinstance(values.values, list):
        return _choice(column, title, values, values.values, rows)
    if column.kind == "binary":
        return _choice(column, title, values, ["false", "true"], rows)
    return _quantity(column, title, values)


def _choice(
    column: Column, title: Name, values: Distribution, cells: list[str], rows: float
) -> _Field:
    names = distinct(cells)
    usual = int(values.rows.argmax()) if values.rows.max(initial=0) >= _TYPICAL * rows else None
    options = [
        tag("option", "(empty)", value=""),
        *(
            tag("option", names[number], value=number, selected=number == usual)
            for number in sorted(range(len(names)), key=lambda number: names[number].casefold())
        ),
        None if column.kind == "binary" else tag("option", "(never seen)", value=len(names)),
    ]
    hint = f"Top {len(names)} of {len(names) + values.omitted:,} values" if values.omitted else None
    unseen = f"{max(cells, key=len, default='')} (never seen)"
    markup = _labelled("choice", name(title), tag("select", options), hint)
    return _Field(markup, {"column": column.name, "options": [*cells, unseen]})


def _quantity(column: Column, title: Name, values: Distribution) -> _Field:
    """A number or a date. It is typed as text, so that it is parsed as a cell of a file is."""
    numbers, typical = np.asarray(values.values), None
    described: dict[str, Any] = {"column": column.name, "percent": column.symbol == "%"}
    if len(numbers):
        median = numbers[np.searchsorted(np.cumsum(values.rows), values.rows.sum() / 2)]
        typical = as_cell(float(median), column)
        low, high = float(numbers[0]), float(numbers[-1])
        text = " to ".join(dict.fromkeys(as_cell(end, column) for end in (low, high)))
        described["range"] = {"low": low, "high": high, "text": text}
    unit = "UTC" if column.kind == "date" else column.unit or column.symbol
    control = tag("input", value=typical, placeholder="(empty)", spellcheck="false")
    hint = f"Or {some(distinct([*column.words]), _NAMED)}" if column.words else None
    return _Field(
        _labelled(column.kind, [name(title), in_brackets(unit)], control, hint), described
    )


def _labelled(kind: str, title: Content, control: Html, hint: str | None = None) -> Html:
    """The script fills in the .echo, which repeats the value whole, and the .remark."""
    return tag(
        f"div.field.{kind}",
        tag("label", tag("span", title), control),
        tag("div.echo", dir="auto"),
        tag("small.remark", aria_live="polite"),
        hint and tag("small", hint),
    )


def _chosen(
    model: Model, strongest: Sequence[str], groups: Sequence[Group], left_out: Sequence[str]
) -> tuple[dict[str, Distribution], list[Table]]:
    """The strongest columns that fit in the page, and all the evidence that reads only those."""
    fields: dict[str, Distribution] = {}
    tables: list[Table] = []
    left, barred = _NUMBERS, set(left_out)
    joints = {id(joint): joint for group in groups for joint in group.joint}.values()
    for joint in joints:
        if joint.size > left:
            barred.update(axis.column for axis in joint.axes)
        else:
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
    tables += [joint for joint in joints if any(axis.column in fields for axis in joint.axes)]
    return fields, tables


def _listed_only(shape: Lookup, fields: Mapping[str, Distribution]) -> Lookup:
    """The table without the categories that the form does not list."""
    axes, slots = list(shape.axes), shape.slots.copy()
    for at, axis in enumerate(shape.axes):
        if axis.values is not None and isinstance(listed := fields[axis.column].values, list):
            values = [axis.values[s] for s in axis.slots_of(listed) if s >= 0]
            axes[at] = replace(axis, values=values)
            # The empty slot is -1, and so finds the empty text at the end.
            slots[:, at] = axes[at].slots_of([*axis.values, ""])[slots[:, at]]
    kept = (slots >= EMPTY_SLOT).all(axis=1)
    log, counts = shape.log[kept], shape.counts[kept]
    return replace(shape, axes=tuple(axes), slots=slots[kept], log=log, counts=counts)


def _vocabularies(model: Model) -> dict[str, list[TermTable]]:
    """The tables of the first text columns, of those whose evidence is all in terms and fits."""
    by_columns = defaultdict(list)
    for feature, evidence in model.by_feature:
        by_columns[feature.columns].append(evidence)
    found: dict[str, list[TermTable]] = {}
    for column in model.schema.names("text"):
        if len(found) < _TEXT_FIELDS and (evidences := by_columns[column,]):
            tables = (evidence.table() for evidence in evidences)
            fit = [t for t in tables if isinstance(t, TermTable) and t.log.values.size < _TERM_ROOM]
            if len(fit) == len(evidences):
                found[column] = fit
    return found


def _absent_counts(model: Model) -> Iterator[TermTable]:
    """Counts have no fields, and so are 0, which the Bernoulli model takes as evidence."""
    nothing, classes = Rows(model.schema, Batch({}, 1), partial=True), len(model.classes)
    no_rows, no_log = np.empty(0, np.int32), Sparse.of(np.empty((0, classes)))
    for feature, evidence in model.by_feature:
        if isinstance(feature, Bag):
            baseline = evidence.score(nothing, 1)[0][0]
            yield TermTable(feature, [], no_rows, no_log, np.zeros(classes), baseline)

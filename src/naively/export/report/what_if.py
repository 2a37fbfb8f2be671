"""The what-if form: its fields, and the evidence that what_if.mjs scores them with.

A blank field is an empty cell. A column without a field is one that the row leaves out.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import msgspec
import numpy as np

from naively.answer.display import as_cell, column_names, distinct, in_brackets
from naively.assess.highlights import Highlights
from naively.assess.profiles import values_of
from naively.base.errors import some
from naively.base.types import Sparse
from naively.export.compact import compact, cost_of_cut
from naively.export.javascript import scorer_json
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, note, tag
from naively.io.batch import Batch
from naively.model import Model
from naively.model.shapes import EMPTY_SLOT, Lookup, Multivariate, Shape, Table, TermTable, Votes
from naively.model.tally import Distribution
from naively.model.words import Bag
from naively.schema import Column, Rows

# A column whose most common value is in a smaller share of rows has no typical one.
_TYPICAL = 0.05
_FIELDS, _SERVED_FIELDS = 40, 200
_TEXT_FIELDS = 8
# At most 8 MB of the page.
_NUMBERS = 750_000
# The room that `compact` gives the vocabularies: about 3 MB of the page.
_TERM_ROOM = 1_000_000
_NAMED = 8

# A field's CSS class, its control, a hint to go under it, and what what_if.mjs needs to read it.
_Control: TypeAlias = tuple[str, Html, str | None, dict[str, Any]]


def what_if_section(
    model: Model, view: Highlights, names: Names, tested: Iterable[Rows]
) -> Iterator[Content]:
    """A form for the text columns and the strongest others, or nothing if it could hold none."""
    chosen, tables = _chosen(model, view)
    smaller = compact(model, _TERM_ROOM) if model.schema.names("text") else model
    vocabularies = _vocabularies(smaller)
    if not (columns := [*vocabularies, *(name for name in model.schema.used if name in chosen)]):
        return
    tables += [*_absent_counts(model), *(t for each in vocabularies.values() for t in each)]
    yield _form(model, columns, tables, names)
    titles, accounted = column_names(model.schema), {*columns, *model.tuning.dropped}
    rest = [titles[column] for column in model.schema.used if column not in accounted]
    yield markup.listing("Not on the form, and so left out of the row", rest)
    if vocabularies and (cost := cost_of_cut(model, smaller, tested)):
        yield note(f"To keep this page small, the form leaves out the weakest words. {cost}")


def row_form(model: Model, names: Names) -> Content:
    """The form without any evidence, for a page that gets its answers from a server."""
    schema = model.schema
    read = [c for c in schema.used if c not in model.tuning.dropped and not schema.matrix_width]
    return _form(model, read[:_SERVED_FIELDS], [], names)


def _form(model: Model, columns: list[str], tables: list[Table], names: Names) -> Iterator[Html]:
    schema, titles, fields, described = model.schema, column_names(model.schema), [], []
    for column in map(schema.by_name.__getitem__, columns):
        kind, control, hint, data = _control(model, column)
        unit = "UTC" if kind == "date" else column.unit or column.symbol
        title = tag("span", markup.isolated(titles[column.name]), in_brackets(unit))
        # The script fills in the .echo, which repeats the value whole, and the .remark.
        below = tag("div.echo", dir="auto"), tag("small.remark", aria_live="polite")
        label = tag("label", title, control)
        fields.append(tag(f"div.field.{kind}", label, below, hint and tag("small", hint)))
        described.append({"column": column.name, **data})
    buttons = [tag("button", "Clear all", type="button", id="clear")]
    if any(len(data) > 1 for data in described):
        buttons.append(tag("button", "Typical values", type="reset"))
        lead = "Change a value, and see what the model answers. It starts from typical values."
        yield tag("p", lead)
    else:
        yield tag("p", "Type some text, and see what the model answers.")
    no_script = tag("noscript", "This form needs JavaScript.")
    answer = tag("div.card", no_script, id="answer", aria_live="polite")
    form = tag("form.card", fields, tag("p", buttons), id="row", autocomplete="off")
    yield tag("div.what-if", answer, form)

    read = tuple(column for column in schema.columns if column.kind not in ("ignore", "counts"))
    reader = model.replace(schema=schema.replace(columns=read))
    script = {
        "scorer": msgspec.Raw(scorer_json(reader, tables)),
        "names": [markup.bare(names[label]) for label in model.labels],
        "several": schema.multilabel is not None,
        "fields": described,
    }
    yield markup.data(script, id="model")


def _control(model: Model, column: Column) -> _Control:
    """It starts from a typical value, if the column has one."""
    if column.kind in ("text", "vector", "counts"):
        return "text", tag("textarea", rows=3, dir="auto", placeholder="(empty)"), None, {}
    values = values_of(model, column.name)
    cells = ["false", "true"] if column.kind == "binary" else values.values
    if not isinstance(cells, list):
        return _quantity(column, values)
    names = distinct(cells)
    has_usual = values.rows.max(initial=0) >= _TYPICAL * model.tally.weights.sum()
    usual, options = values.rows.argmax() if has_usual else -1, [tag("option", "(empty)", value="")]
    for number in sorted(range(len(names)), key=lambda number: names[number].casefold()):
        options.append(tag("option", names[number], value=number, selected=number == int(usual)))
    if column.kind != "binary":
        options.append(tag("option", "(never seen)", value=len(names)))
    hint = f"Top {len(names)} of {len(names) + values.omitted:,} values" if values.omitted else None
    unseen = f"{max(cells, key=len, default='')} (never seen)"
    return "choice", tag("select", options), hint, {"options": [*cells, unseen]}


def _quantity(column: Column, values: Distribution) -> _Control:
    """A number or a date. It is typed as text, so that it is parsed as a cell of a file is."""
    numbers, typical = np.asarray(values.values), None
    described: dict[str, Any] = {"percent": column.symbol == "%"}
    if len(numbers):
        median = numbers[np.searchsorted(np.cumsum(values.rows), values.rows.sum() / 2)]
        typical = as_cell(float(median), column)
        low, high = float(numbers[0]), float(numbers[-1])
        text = " to ".join(dict.fromkeys(as_cell(end, column) for end in (low, high)))
        described["range"] = {"low": low, "high": high, "text": text}
    control = tag("input", value=typical, placeholder="(empty)", spellcheck="false")
    hint = f"Or {some(distinct([*column.words]), _NAMED)}" if column.words else None
    return column.kind, control, hint, described


def _chosen(model: Model, view: Highlights) -> tuple[set[str], list[Table]]:
    """The strongest columns that fit in the page, and all the evidence that they can give."""
    ranked = [profile.column for profile in view.profiles]
    ranked += (axis.column for shape in view.shapes for axis in shape.axes)
    barred = {*view.left_out, *model.schema.names("text")}
    chosen, tables, left = set[str](), dict[int, Table](), _NUMBERS
    for column in [name for name in dict.fromkeys(ranked) if name not in barred][:_FIELDS]:
        more, size = dict[int, Table](), 0
        for number, shape in enumerate(view.shapes):
            read = {axis.column for axis in shape.axes}
            if column not in read or number in tables:
                continue
            # Trees and numbers read together give evidence from any one of their columns.
            if isinstance(shape, Multivariate | Votes):
                more[number], size = shape, size + shape.size
            elif read <= chosen | {column}:
                more[number] = shape = _listed_only(model, shape)
                size += shape.counts.size
        if size <= left:
            chosen, tables, left = chosen | {column}, tables | more, left - size
    return chosen, [*tables.values()]


def _listed_only(model: Model, shape: Shape) -> Shape:
    """A table without the categories that the form does not list."""
    if not isinstance(shape, Lookup):
        return shape
    axes, slots = list(shape.axes), shape.slots.copy()
    for at, axis in enumerate(shape.axes):
        if axis.values and isinstance(listed := values_of(model, axis.column).values, list):
            values = [axis.values[s] for s in axis.slots_of(listed) if s >= 0]
            axes[at] = axis.replace(values=values)
            # The empty slot is -1, and so finds the empty text at the end.
            slots[:, at] = axes[at].slots_of([*axis.values, ""])[slots[:, at]]
    kept = (slots >= EMPTY_SLOT).all(axis=1)
    log, counts = shape.log[kept], shape.counts[kept]
    return shape.replace(axes=tuple(axes), slots=slots[kept], log=log, counts=counts)


def _vocabularies(model: Model) -> dict[str, list[TermTable]]:
    """The tables of the first text columns, of those whose evidence is all in terms and fits."""
    found: dict[str, list[TermTable]] = {}
    for column in model.schema.names("text"):
        evidences = [each for feature, each in model.by_feature if feature.columns == (column,)]
        if evidences and len(found) < _TEXT_FIELDS:
            tables = (evidence.shape() for evidence in evidences)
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
            baseline = evidence.score(nothing)[0][0]
            yield TermTable(feature, [], no_rows, no_log, np.zeros(classes), baseline)

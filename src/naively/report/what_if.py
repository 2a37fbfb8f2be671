"""The what-if form, and the evidence that page.js scores it with.

A blank field is an empty cell. A column that has no field is one that the row leaves out, as a
row given to `predict_one` may.
"""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from naively.arrays import Floats
from naively.display.formatting import some
from naively.display.slot_names import number_name
from naively.evidence.shapes import EMPTY_SLOT, Axis, Lookup, Multivariate, Normal
from naively.model import IMPOSSIBLE, NO_EVIDENCE, TIE, Model
from naively.report.groups import Group, values_of
from naively.report.markup import Content, Html, clipped, data, name, note, tag
from naively.report.naming import Names
from naively.report.profiles import Profile
from naively.schema import Rows
from naively.schema.dates import date_readings
from naively.sources import Batch
from naively.tally.feature import Distribution

_FIELDS = 40
# At most 8 MB of the page.
_NUMBERS = 750_000
_NAMED = 8
# A column whose most common value is in a smaller share of rows has no typical one.
_TYPICAL = 0.05

# How many numbers a source holds, and the source as page.js reads it.
_Exported: TypeAlias = tuple[int, dict[str, Any]]


def what_if_section(
    model: Model,
    profiles: Sequence[Profile],
    groups: Sequence[Group],
    left_out: Sequence[str],
    names: Names,
) -> Iterator[Content]:
    """Nothing if the model has no column that a form could hold."""
    fields, sources = _chosen(model, [profile.column for profile in profiles], groups, left_out)
    if not fields:
        return
    yield tag("p", "Change a value, and see what the model answers. It starts from typical values.")
    controls = (
        _control(model, column, fields[column]) for column in model.schema.used if column in fields
    )
    buttons = (
        tag("button", "Clear all", type="button", id="clear"),
        tag("button", "Typical values", type="reset"),
    )
    no_script = tag("noscript", "This form needs JavaScript.")
    answer = tag("div.card", no_script, id="answer", aria_live="polite")
    form = tag("form.card", controls, tag("p", buttons), id="row", autocomplete="off")
    yield tag("div.what-if", answer, form)
    unused = model.tuning.dropped
    if rest := [clipped(c) for c in model.schema.used if c not in fields and c not in unused]:
        yield note(f"Not on the form, and so left out of the row: {some(rest, _NAMED)}.")
    yield data(_data(model, sources, names), id="model")


def _chosen(
    model: Model, strongest: Sequence[str], groups: Sequence[Group], left_out: Sequence[str]
) -> tuple[dict[str, Distribution], list[dict[str, Any]]]:
    """The strongest columns that fit in the page, and every source that reads only those."""
    fields: dict[str, Distribution] = {}
    sources: list[dict[str, Any]] = []
    left, barred = _NUMBERS, set(left_out)
    joint = next((group.joint for group in groups if group.joint), None)
    if joint and joint.size > left:
        barred.update(joint.columns)
    elif joint:
        left -= joint.size
    ranked = dict.fromkeys(column for column in strongest if column not in barred)
    for column in list(ranked)[:_FIELDS]:
        wider = fields | {column: values_of(model, column)}
        exported = [
            _normal(model, shape) if isinstance(shape, Normal) else _lookup(model, shape, wider)
            for group in groups
            if column in group.columns and wider.keys() >= set(group.columns)
            for shape in group.shapes()
        ]
        if (size := sum(numbers for numbers, _ in exported)) <= left:
            fields, left = wider, left - size
            sources += [source for _, source in exported]
    if joint and not fields.keys().isdisjoint(joint.columns):
        sources.append(_multivariate(model, joint, fields))
    return fields, sources


def _multivariate(model: Model, shape: Multivariate, fields: Container[str]) -> dict[str, Any]:
    grid, covariances, none = shape.grid, shape.covariances, np.empty(0)
    return {
        "fields": [_field(model, c) if c in fields else None for c in shape.columns],
        "bounds": [*map(_packed, grid.bounds)],
        "middle": grid.middle,
        "surrogates": grid.surrogates,
        "whitening": _packed(covariances.whitening.T),
        "means": _packed(covariances.means),
        "principal": [_packed(covariances.axes.get(n, none).T) for n in range(len(shape.counts))],
        "scales": _packed(shape.scales),
        "constants": _packed(shape.constants),
        "freedom": shape.freedom,
        "weight": shape.weight,
    }


def _normal(model: Model, shape: Normal) -> _Exported:
    return 2 * len(shape.means), {
        "field": _field(model, shape.column),
        "means": _packed(shape.means),
        "deviations": _packed(shape.deviations),
        "low": float(shape.low),
        "high": float(shape.high),
        "weight": float(shape.weight),
    }


def _lookup(model: Model, shape: Lookup, fields: Mapping[str, Distribution]) -> _Exported:
    """Leaves out the categories that the form does not list."""
    kept = np.ones(len(shape.slots), bool)
    for axis, slots in zip(shape.axes, shape.slots.T, strict=True):
        if axis.values is not None:
            listed = axis.slots_of(fields[axis.column].values)
            kept &= (slots == EMPTY_SLOT) | np.isin(slots, listed)
    slots, log = shape.slots[kept], shape.log[kept]
    axes = [_axis(model, axis, fields[axis.column]) for axis in shape.axes]
    return slots.size + log.size, {"axes": axes, "slots": slots.tolist(), "log": _packed(log)}


def _axis(model: Model, axis: Axis, values: Distribution) -> dict[str, Any]:
    described: dict[str, Any] = {"field": _field(model, axis.column), "calendar": axis.calendar}
    if axis.values is not None:
        described["options"] = axis.slots_of(values.values).tolist()
    elif axis.points is not None:
        described["points"] = axis.points.tolist()
    else:
        described["edges"] = [] if axis.edges is None else axis.edges.tolist()
    return described


def _data(model: Model, sources: list[dict[str, Any]], names: Names) -> dict[str, Any]:
    # Counts that are left out are 0, which the Bernoulli model takes as evidence.
    nothing = Rows(model.schema, Batch({}, 1), partial=True)
    start, known = model.log_prior, False
    for evidence in model.evidence:
        if evidence.lexicon():
            log, had_evidence = evidence.score(nothing, 1)
            start, known = start + log[0], known or bool(had_evidence[0])
    return {
        "classes": [str(names[label]) for label in model.classes],
        "prior": _packed(model.prior),
        "start": _packed(start),
        "known": known,
        "offsets": _packed(model.offsets),
        "tie": {"winner": model.tie, "within": TIE},
        "notes": {"unknown": NO_EVIDENCE, "impossible": IMPOSSIBLE},
        "missing": _missing(model.schema.missing),
        "sources": sources,
    }


def _missing(texts: Sequence[str]) -> dict[str, list[float]]:
    """The user's missing-value markers, by the type of the input field that could hold them."""
    numbers = []
    for text in texts:
        with contextlib.suppress(ValueError):
            numbers.append(float(text))
    dates = [seconds for text in texts for seconds in date_readings(text).values()]
    return {"number": numbers, "datetime-local": dates}


def _packed(numbers: Floats) -> str:
    """Floats as base 64, which unlike JSON holds minus infinity, and is half as long."""
    return base64.b64encode(numbers.astype("<f8").tobytes()).decode()


def _field(model: Model, column: str) -> str:
    return f"field{model.schema.used.index(column)}"


def _control(model: Model, column: str, values: Distribution) -> Html:
    kind, field, cells = model.schema.by_name[column].kind, _field(model, column), values.values
    if isinstance(cells, list) or kind == "binary":
        names = [*map(clipped, cells)] if isinstance(cells, list) else ["false", "true"]
        common = values.rows.max(initial=0) >= _TYPICAL * model.tally.weights.sum()
        usual = int(values.rows.argmax()) if common else None
        options = [
            tag("option", "(empty)", value=""),
            *(
                tag("option", names[number], value=number, selected=number == usual)
                for number in sorted(range(len(names)), key=lambda number: names[number].casefold())
            ),
            None if kind == "binary" else tag("option", "(never seen before)", value=len(names)),
        ]
        top = f"Top {len(names)} of {len(names) + values.omitted:,} values"
        hint = tag("small", top) if values.omitted else None
        return tag("label", tag("span", name(column)), tag("select", options, id=field), hint)
    typical = None
    if len(cells):
        median = float(cells[np.searchsorted(np.cumsum(values.rows), values.rows.sum() / 2)])
        typical = number_name(median, kind)
    if kind == "date":
        typical = typical and f"{typical} 00:00"[:16].replace(" ", "T")
        control = tag("input", type="datetime-local", step="any", value=typical, id=field)
        return tag("label.date", tag("span", name(column), " (UTC)"), control)
    control = tag(
        "input", type="number", step="any", value=typical, placeholder="(empty)", id=field
    )
    return tag("label", tag("span", name(column)), control)

"""The fields of the what-if form."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from naively.report.markup import Content, Html, Name, name, tag
from naively.report.naming import distinct, in_brackets, written
from naively.schema.columns import Column
from naively.tally.feature import Distribution

# A column whose most common value is in a smaller share of rows has no typical one.
_TYPICAL = 0.05


class Field(NamedTuple):
    """A labelled control, and what what_if.mjs needs to read it."""

    markup: Html
    data: dict[str, Any]


def text_field(column: str, title: Name) -> Field:
    control = tag("textarea", rows=3, dir="auto", placeholder="(empty)")
    return Field(_labelled("text", name(title), control), {"column": column})


def value_field(column: Column, title: Name, values: Distribution, rows: float) -> Field:
    """A field that starts from a typical value, if `values` has one among that many rows."""
    if isinstance(values.values, list):
        return _choice(column, title, values, values.values, rows)
    if column.kind == "binary":
        return _choice(column, title, values, ["false", "true"], rows)
    return _quantity(column, title, values)


def _choice(
    column: Column, title: Name, values: Distribution, cells: list[str], rows: float
) -> Field:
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
    return Field(markup, {"column": column.name, "options": [*cells, unseen]})


def _quantity(column: Column, title: Name, values: Distribution) -> Field:
    """A number or a date. It is typed as text, so that it is parsed as a cell of a file is."""
    numbers, typical = np.asarray(values.values), None
    described: dict[str, Any] = {"column": column.name, "percent": column.symbol == "%"}
    if len(numbers):
        median = numbers[np.searchsorted(np.cumsum(values.rows), values.rows.sum() / 2)]
        typical = written(float(median), column)
        low, high = float(numbers[0]), float(numbers[-1])
        text = " to ".join(dict.fromkeys(written(end, column) for end in (low, high)))
        described["range"] = {"low": low, "high": high, "text": text}
    unit = "UTC" if column.kind == "date" else column.unit or column.symbol
    control = tag("input", value=typical, placeholder="(empty)", spellcheck="false")
    return Field(_labelled(column.kind, [name(title), in_brackets(unit)], control), described)


def _labelled(kind: str, title: Content, control: Html, hint: str | None = None) -> Html:
    """The script fills in the .echo, which repeats the value whole, and the .remark."""
    return tag(
        f"div.field.{kind}",
        tag("label", tag("span", title), control),
        tag("div.echo", dir="auto"),
        tag("small.remark", aria_live="polite"),
        hint and tag("small", hint),
    )

"""The kinds and formats that the user sets, in training or for the data of a trained model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import get_args

from msgspec.structs import replace

from naively.errors import Message, NaivelyError
from naively.names import match, shown, suggestion
from naively.options import Kind
from naively.schema.coding import canonical
from naively.schema.columns import Column, Schema, ValueFormat
from naively.schema.dates import COUNTED_LAYOUTS, is_layout
from naively.schema.parsing import kind_option

_KINDS: dict[str, tuple[Kind, ValueFormat | None]] = {
    **{kind: (kind, None) for kind in get_args(Kind)},
    "number:point": ("number", "point"),
    "number:comma": ("number", "comma"),
    "date:dmy": ("date", "dmy"),
    "date:mdy": ("date", "mdy"),
}
# The values that the `columns` option accepts.
KINDS = (*_KINDS, *(f"date:{layout}" for layout in (*COUNTED_LAYOUTS, "PATTERN")))


def user_kinds(columns: str | Mapping[str, str] | None, names: list[str]) -> dict[str, Column]:
    """Those of the named columns to which the `columns` option gives a kind."""
    if columns is None:
        return {}
    kinds = dict.fromkeys(names, columns) if isinstance(columns, str) else columns
    found = match(kinds, dict.fromkeys(names))
    asked = {}
    for name, written in kinds.items():
        if name not in found:
            raise NaivelyError(
                f"There is no column {shown(name)} to read as {written}.", suggestion(name, names)
            )
        asked[found[name]] = _column(found[name], written)
    return asked


def read_as(
    schema: Schema, columns: str | Mapping[str, str] | None, missing: Iterable[str]
) -> Schema:
    """A trained schema, for data with other formats of numbers and dates or more missing values."""
    by_name = dict(schema.by_name)
    for name, asked in user_kinds(
        columns, list(schema.used if isinstance(columns, str) else by_name)
    ).items():
        trained = by_name[name]
        if asked.kind != trained.kind:
            raise NaivelyError(
                f"Column {shown(name)} has the kind {trained.kind}, and only the format of a "
                "trained model's numbers and dates can change.",
                Message("Train again with {}.", kind_option(name, asked.kind)),
            )
        if asked.spelling or asked.layout:
            by_name[name] = replace(
                trained, spelling=asked.spelling, layout=asked.layout, asked=True
            )
    gaps = {*schema.missing, *map(canonical, missing)} - {""}
    return replace(schema, columns=tuple(by_name.values()), missing=tuple(sorted(gaps)))


def _column(name: str, written: str) -> Column:
    if written in _KINDS:
        kind, value_format = _KINDS[written]
        return Column(name, kind, "as asked", value_format, asked=True)
    if written.startswith("date:") and is_layout(layout := written.removeprefix("date:")):
        return Column(name, "date", "as asked", asked=True, layout=layout)
    raise NaivelyError(
        f"{written!r} is not a kind.",
        f"The kinds are {', '.join(KINDS)}. A PATTERN is that of strptime, such as %y-%m-%d.",
    )

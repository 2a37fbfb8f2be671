"""Readable names for the slots of an axis: its categories, bins or calendar units."""

from __future__ import annotations

import calendar
import itertools
from datetime import datetime, timedelta

from naively.arrays import Offsets
from naively.evidence.shapes import Axis, Lookup
from naively.options import Kind
from naively.schema import Schema
from naively.tally.feature import EMPTY_CELL

_EPOCH = datetime(1970, 1, 1)
_CALENDARS = {
    "weekday": list(calendar.day_name),
    "hour": [f"{hour:02}:00" for hour in range(24)],
    "month": list(calendar.month_name),
}


def slot_names(axis: Axis, schema: Schema) -> list[str]:
    """A name for each slot. The last is that of an empty cell, whose slot is -1."""
    if axis.values is not None:
        return [*axis.values, EMPTY_CELL]
    if axis.calendar:
        return [*_CALENDARS[axis.calendar], EMPTY_CELL]
    kind = schema.by_name[axis.column].kind
    if axis.points is not None:
        return [*(number_name(point, kind) for point in axis.points.tolist()), EMPTY_CELL]
    if axis.edges is None or not len(axis.edges):
        return ["(not empty)", EMPTY_CELL]
    if kind == "binary":
        return ["false", "true", EMPTY_CELL]
    edges = [number_name(edge, kind) for edge in axis.edges.tolist()]
    below, above = ("before", "or later") if kind == "date" else ("under", "or more")
    between = (f"{low} to {below} {high}" for low, high in itertools.pairwise(edges))
    return [f"{below} {edges[0]}", *between, f"{edges[-1]} {above}", EMPTY_CELL]


def combination_names(shape: Lookup, lines: Offsets, schema: Schema) -> list[list[str]]:
    """For each of these lines of a lookup table, the name of its slot on each axis."""
    by_axis = [slot_names(axis, schema) for axis in shape.axes]
    return [[by_axis[n][slot] for n, slot in enumerate(line)] for line in shape.slots[lines]]


def axis_name(axis: Axis) -> str:
    return f"{axis.column} ({axis.calendar})" if axis.calendar else axis.column


def number_name(number: float, kind: Kind) -> str:
    """A number written as a boolean, a date or a number, according to its column's kind."""
    if kind == "binary":
        return "true" if number else "false"
    if kind == "date":
        moment = _EPOCH + timedelta(seconds=int(number))
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    return f"{number:.12g}" if number.is_integer() else f"{number:.6g}"

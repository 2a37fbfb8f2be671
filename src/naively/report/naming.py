"""Names for classes and values that a reader can tell apart, and understand out of context."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import TypeAlias

from naively.arrays import Floats
from naively.display.formatting import inert
from naively.display.slot_names import number_name
from naively.model import Model
from naively.options import Label
from naively.report.markup import NAME_WIDTH, Name, clipped
from naively.schema import Schema, canonical
from naively.schema.columns import Column
from naively.schema.numbers import ANSWERS, number_readings

Names: TypeAlias = Mapping[Label, Name]

# Of names that start alike, this many characters of the start are kept, and of the text before the
# first difference.
_START, _BEFORE = 20, 12
_FEW_NUMBERS = 12


def class_names(model: Model, others: Iterable[Label] = ()) -> Names:
    """A name for each class and other label. Bare ones, such as 1 or yes, follow their column's."""
    labels = list(dict.fromkeys([*model.classes, *others]))
    names, column = distinct([str(label) for label in labels]), model.schema.label
    texts = map(canonical, model.classes)
    if column and all(text.lower() in ANSWERS or number_readings(text) for text in texts):
        names = [f"{inert(column, NAME_WIDTH // 2)} = {name}" for name in names]
    return dict(zip(labels, map(Name, names), strict=True))


def column_names(schema: Schema) -> Mapping[str, Name]:
    return dict(zip(schema.by_name, map(Name, distinct([*schema.by_name])), strict=True))


def in_brackets(unit: str | None) -> str:
    """What follows a column's name to give its unit, if it has one."""
    return f" ({clipped(unit)})" if unit else ""


def distinct(texts: Sequence[str]) -> list[str]:
    """The texts clipped, in the middle where that keeps different ones apart."""
    names = [clipped(text) for text in texts]
    for alike in _alike(names):
        letters = zip(*(texts[at] for at in alike), strict=False)
        start = sum(1 for _ in takewhile(lambda each: len(set(each)) == 1, letters)) - _BEFORE
        for at in alike if start > _START else ():
            names[at] = clipped(f"{texts[at][:_START]}…{texts[at][start:]}")
    for alike in _alike(names):
        for number, at in enumerate(alike, 1):
            names[at] = f"({number}) {names[at]}"
    return names


def written(number: float, column: Column) -> str:
    """A number as the column's cells are written, so that it reads back as itself."""
    if column.kind in ("date", "binary"):
        return number_name(number, column.kind)
    scale, sign = (100, "%") if column.symbol == "%" else (1, "")
    text = number_name(scale * number, "number") + sign
    return text.replace(".", ",") if column.spelling == "comma" else text


def range_name(
    numbers: Floats, first: int, last: int, column: Column, *, rough: bool = False
) -> str:
    """A run of a column's ascending numbers, by its ends. Means and the like are `rough`."""
    ends = (_number(float(numbers[at]), numbers, column, rough=rough) for at in (first, last))
    return " to ".join(dict.fromkeys(ends))


def _number(number: float, among: Floats, column: Column, *, rough: bool) -> str:
    """A number as text, rounded if it is rough or one of many."""
    span = float(among[-1] / 2 - among[0] / 2)
    if column.kind == "date":
        text = written(number, column)
        return text[:10] if span > 15 * 86400 else text
    if span and (rough or (len(among) > _FEW_NUMBERS and not number.is_integer())):
        digits = (1 if rough else 3) - math.floor(math.log10(span))
        number = round(number, digits) + 0.0 if abs(number) < 1e300 else number
    return written(number, column)


def _alike(names: Sequence[str]) -> list[list[int]]:
    """The positions of each name that occurs more than once."""
    positions = defaultdict[str, list[int]](list)
    for at, name in enumerate(names):
        positions[name].append(at)
    return [found for found in positions.values() if len(found) > 1]

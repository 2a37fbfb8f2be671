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
from naively.options import Kind, Label
from naively.report.markup import NAME_WIDTH, Name, clipped
from naively.schema import canonical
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


def range_name(numbers: Floats, first: int, last: int, kind: Kind, *, rough: bool = False) -> str:
    """A run of a column's ascending numbers, by its ends. Means and the like are `rough`."""
    ends = (_number(float(numbers[at]), numbers, kind, rough=rough) for at in (first, last))
    return " to ".join(dict.fromkeys(ends))


def _number(number: float, among: Floats, kind: Kind, *, rough: bool) -> str:
    """A number as text, rounded if it is rough or one of many."""
    span = float(among[-1] / 2 - among[0] / 2)
    if kind == "date":
        written = number_name(number, kind)
        return written[:10] if span > 15 * 86400 else written
    if span and (rough or (len(among) > _FEW_NUMBERS and not number.is_integer())):
        digits = (1 if rough else 3) - math.floor(math.log10(span))
        number = round(number, digits) + 0.0 if abs(number) < 1e300 else number
    return number_name(number, kind)


def _alike(names: Sequence[str]) -> list[list[int]]:
    """The positions of each name that occurs more than once."""
    positions = defaultdict[str, list[int]](list)
    for at, name in enumerate(names):
        positions[name].append(at)
    return [found for found in positions.values() if len(found) > 1]

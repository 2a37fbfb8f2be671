"""Names for classes and values that a reader can tell apart, and understand out of context."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import TypeAlias

from naively.display.formatting import inert
from naively.model import Model
from naively.options import Label
from naively.report.markup import NAME_WIDTH, Name, clipped
from naively.schema import canonical
from naively.schema.numbers import ANSWERS, number_readings

Names: TypeAlias = Mapping[Label, Name]

# Of names that start alike, this many characters of the start are kept, and of the text before the
# first difference.
_START, _BEFORE = 20, 12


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


def _alike(names: Sequence[str]) -> list[list[int]]:
    """The positions of each name that occurs more than once."""
    positions = defaultdict[str, list[int]](list)
    for at, name in enumerate(names):
        positions[name].append(at)
    return [found for found in positions.values() if len(found) > 1]

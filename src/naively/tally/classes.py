"""The classes of a model: sorted, and matched by canonical text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from naively.arrays import Ids
from naively.errors import NaivelyError
from naively.limits import MAX_CLASSES
from naively.options import Label
from naively.schema import canonical

_NOT_FINITE = {"nan", "inf", "-inf"}


class Classes:
    """An immutable, sorted set of labels, in which 1, 1.0 and "1" are one class."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.labels = tuple(sorted(labels, key=_rank))
        self.texts = tuple(canonical(label) for label in self.labels)
        self._numbers = {text: number for number, text in enumerate(self.texts)}

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Label]:
        return iter(self.labels)

    def __getitem__(self, number: int) -> Label:
        return self.labels[number]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Classes) and self.texts == other.texts

    def find(self, labels: Iterable[Label]) -> Ids:
        """The number of each label's class, or -1."""
        return np.array([self._numbers.get(canonical(label), -1) for label in labels], np.int32)

    def including(self, labels: Iterable[Label]) -> Classes:
        """These classes and any new ones among `labels`. The same object if none is new."""
        arrivals = {canonical(label): label for label in labels}
        new = [self._coerced(v, text) for text, v in arrivals.items() if text not in self._numbers]
        if len(self) + len(new) > MAX_CLASSES:
            raise NaivelyError(
                f"The label has more than {MAX_CLASSES:,} different values, which is the limit "
                "on classes.",
                "Check that the label is the column to predict.",
            )
        return Classes([*self.labels, *new]) if new else self

    def _coerced(self, label: Label, text: str) -> Label:
        """A new label cast to the type of the others: beside 1 and 2, a file's "3" becomes 3."""
        kind = type(self.labels[0]) if self.labels and self.texts[0] else type(label)
        if kind is type(label) or kind is str:
            return kind(label)
        try:
            converted = text == "true" if kind is bool else kind(text)
        except ValueError:
            return label
        return converted if canonical(converted) == text and text not in _NOT_FINITE else label


def _rank(label: Label) -> tuple[bool, bool, Label]:
    """Numbers come first, then strings, and last the empty class that counts every row."""
    return label == "", isinstance(label, str), label

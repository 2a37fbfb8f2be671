"""The three shapes that evidence has, for code that shows or exports it without scoring."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from naively.arrays import Floats, Ids, Sparse
from naively.schema import Rows

Calendar: TypeAlias = Literal["weekday", "hour", "month"]


@dataclass(frozen=True, slots=True)
class Axis:
    """How the cells of a column are sorted into numbered slots. An empty cell is in slot -1.

    - With `values`, slot i is the canonical text `values[i]`, and other texts are in no slot.
    - With `points`, slot i is exactly the number `points[i]`, and other numbers are in no slot.
    - With `edges`, slot i holds the numbers with edges[i - 1] <= x < edges[i].
    - With none of them, every cell that is not empty is in slot 0.

    A binary column is the numbers 0 and 1. A date is its seconds since 1970 in UTC, or with
    `calendar` its weekday (Monday is 0), hour or month (January is 1).
    """

    column: str
    values: list[str] | None = None
    points: Floats | None = None
    edges: Floats | None = None
    calendar: Calendar | None = None


@dataclass(frozen=True, slots=True)
class Lookup:
    """Evidence for combinations of slots. A combination that is not listed is no evidence."""

    axes: tuple[Axis, ...]
    slots: Ids  # (combinations, axes)
    log: Floats  # (combinations, classes), weighted
    counts: Floats  # (combinations, classes)
    weight: float = 1


@dataclass(frozen=True, slots=True)
class Bell:
    """weight × log N(x; mean, spread) for each class, after x is clipped to [low, high].

    An empty cell is no evidence, and at weight 0 nor is any other.
    """

    column: str
    means: Floats
    spreads: Floats
    low: float
    high: float
    counts: Floats
    weight: float = 1


@dataclass(frozen=True, slots=True)
class Lexicon:
    """Evidence for terms, which are too many to lay out and so are asked for by number."""

    column: str
    size: int
    # The weight of every term number, over all classes. It is 0 for a number not in use.
    frequencies: Callable[[], Floats]
    names: Callable[[Ids], list[str]]
    counts: Callable[[Ids], Floats]  # (terms, classes)
    nonzeros: Callable[[Ids], Sparse]  # the same counts, for when classes are many
    log: Callable[[Ids], Floats]  # (terms, classes), for one occurrence, weighted
    # Given rows and threads: their terms, with what each term's `log` is multiplied by.
    matrix: Callable[[Rows, int], Sparse]


Shape: TypeAlias = Lookup | Bell | Lexicon

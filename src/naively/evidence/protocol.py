"""The one protocol behind which every family of evidence stands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from naively.arrays import Floats, Ids, Mask
from naively.evidence.ratio import Ratio
from naively.evidence.shapes import Shape
from naively.schema import Rows
from naively.tally.whole import Tally


@dataclass(frozen=True, slots=True)
class Part:
    """What one word or cell of a row adds to each class's score.

    `log` includes the weight and the repeats, and is None when the value is no evidence.
    """

    column: str
    value: str
    log: Floats | None = None
    times: float = 1
    # How often each class had this value.
    counts: Floats | None = None
    # For the textbook families: the fraction that the factor is, before any repeats.
    ratio: Ratio | None = None
    # For a part that stands for many: the parts that it sums.
    expand: Callable[[], list[Part]] | None = None


@dataclass(frozen=True, slots=True)
class LeftOut:
    """Rows that were counted, with the weight by class to take away before each is scored.

    That is a row's own weight, and that of its copies. `own` is (rows, classes).
    """

    rows: Rows
    labels: Ids
    own: Floats


class Evidence(Protocol):
    """Log evidence for each class, read from tallies that stay unchanged while it is in use.

    Making one must not cost in proportion to the model, since every update makes it anew.
    """

    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        """The weighted log evidence as (rows, classes), and which rows had any."""

    def held_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        """What `score` would give each row, had it never been counted."""

    def parts(self, row: Rows) -> list[Part]:
        """The parts of a single row, which sum to its score."""

    def shape(self) -> Shape:
        """The evidence laid out as data, to show, draw or export."""


class Estimator(Protocol):
    """The settings of one source of evidence, as an immutable value. A tuning is a list of them."""

    def estimate(self, tally: Tally) -> Evidence: ...

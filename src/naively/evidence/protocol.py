"""The protocol that every family of evidence follows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from naively.arrays import Floats, Ids, Mask, Offsets
from naively.evidence.ratio import Ratio
from naively.evidence.shapes import Lexicon, Shape
from naively.evidence.term_table import TermTable
from naively.options import Options
from naively.schema import Rows, Schema
from naively.tally.feature import Feature, Plan
from naively.tally.tally import Tally

Table: TypeAlias = Shape | TermTable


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
    """Training rows to score by leave-one-out.

    `own`, as (rows, classes), is the weight to subtract first: the row's and that of its copies.
    """

    rows: Rows
    labels: Ids
    own: Floats

    def take(self, positions: Offsets) -> LeftOut:
        rows = Rows(self.rows.schema, self.rows.batch.take(positions))
        return LeftOut(rows, self.labels[positions], self.own[positions])


class Evidence:
    """Log evidence for each class, read from tallies that stay unchanged while it is in use.

    Making one must not cost in proportion to the model, since every update makes it anew.
    """

    # Whether the parts are draws from one multinomial distribution, which has a coefficient.
    multinomial = False

    @abstractmethod
    def score(self, rows: Rows, threads: int) -> tuple[Floats, Mask]:
        """The weighted log evidence as (rows, classes), and which rows had any."""

    @abstractmethod
    def leave_one_out(self, left_out: LeftOut, threads: int) -> tuple[Floats, Mask]:
        """What `score` would give each row if its `own` weight had never been counted."""

    @abstractmethod
    def parts(self, row: Rows) -> list[Part]:
        """The parts of a single row, which sum to its score."""

    def by_column(self, rows: Rows, threads: int) -> Iterable[tuple[str, Floats]] | None:
        """Each column's part of the log evidence, if it reads several. None for equal parts."""
        return None

    def novelty(self, rows: Rows, own: Floats | None, threads: int) -> Floats | None:
        """How unlike the training rows each row is, if that takes more than its feature knows.

        It replaces `Feature.novelty`, and has the same scale. `own` is as in `LeftOut`.
        """
        return None

    def shape(self) -> Shape | None:
        """The evidence laid out as data, to show, draw or export. None if it cannot be."""
        return None

    def table(self) -> Table | None:
        """All the evidence as plain data, to export: the `shape`, or a whole vocabulary."""
        return self.shape()

    def lexicon(self) -> Lexicon | None:
        """The evidence term by term, if it is a sum over the terms of a row."""
        return None


class Family:
    """A way to turn a feature's tally into evidence. An instance holds its settings.

    A subclass is a frozen, tagged `msgspec.Struct`, and is listed in `registry.py`.
    """

    __slots__ = ()

    @property
    @abstractmethod
    def feature(self) -> Feature[Any]:
        """What it reads. Subclasses declare this as a field."""

    @abstractmethod
    def estimate(self, tally: Tally) -> Evidence: ...

    @property
    def plan(self) -> Plan:
        """Everything that must be counted for it."""
        return (self.feature,)

    @classmethod
    def offer(cls, schema: Schema, options: Options) -> Sequence[Family]:
        """The instances of this family that should read these columns.

        A plain model takes each as it is, and a tuned model fits one weight to each. A family
        with more to tune offers nothing here, and has a module in `tuning/` instead.
        """
        return ()

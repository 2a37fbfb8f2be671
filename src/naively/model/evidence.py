"""The protocol that every family of evidence follows, and any family's evidence times a weight."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from naively.base.types import Floats, Ids, Mask, Offsets, Record, combined
from naively.model.shapes import Lexicon, Table, times
from naively.model.tally import Feature, Plan, Tally
from naively.schema import Rows


class Ratio(NamedTuple):
    """((count + α) / (total + α × outcomes)) ** power, over arrays that broadcast."""

    counts: Floats
    totals: Floats
    smoothing: float
    outcomes: Floats | int
    power: int = 1

    def log(self) -> Floats:
        """The logarithm. 0/0 is taken as 1/outcomes, its limit as α falls to 0."""
        below = self.totals + self.smoothing * self.outcomes
        with np.errstate(divide="ignore", invalid="ignore"):
            log: Floats = np.log(self.counts + self.smoothing) - np.log(below)
            if not below.all():
                log = np.where(below > 0, log, -np.log(np.maximum(self.outcomes, 1)))
        return log if self.power == 1 else self.power * log


class Part(Record):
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
    expand: "Callable[[], list[Part]] | None" = None
    # For a part of several columns: those whose cells it knew, if that may not be all.
    read: tuple[str, ...] | None = None


class LeftOut(Record, eq=False, dict=True, weakref=True):
    """Training rows to score by leave-one-out.

    `own`, as (rows, classes), is the weight to subtract first: the row's and that of its copies.
    """

    rows: Rows
    labels: Ids
    own: Floats

    def take(self, positions: Offsets) -> "LeftOut":
        rows = Rows(self.rows.schema, self.rows.batch.take(positions))
        return LeftOut(rows, self.labels[positions], self.own[positions])

    def alike(self, cells: Offsets) -> tuple[Offsets, Offsets]:
        """Group the rows by cell, label and `own`: each row's group, and one row of each group."""
        return combined([cells, self._kinds])

    @cached_property
    def _kinds(self) -> Offsets:
        every, classes = np.arange(len(self.own)), self.own.shape[1]
        labels = self.labels.clip(0, classes - 1)
        weights = self.own[every, labels]
        kinds = np.unique(weights, return_inverse=True)[1] * classes + labels
        # A row that takes weight from other classes too is of a kind of its own.
        kinds = np.where(np.count_nonzero(self.own, axis=1) == (weights > 0), kinds, -1 - every)
        return np.unique(kinds, return_inverse=True)[1]


class Block:
    """The evidence of one feature, or of several that are scored at once."""

    @abstractmethod
    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        """The weighted log evidence as (rows, classes), and which rows had any."""

    def familiar(self, rows: Rows, picks: Offsets) -> set[str]:
        """Columns in which at most half of the picked values are `unseen`, if cheap to tell."""
        return set()


class Evidence(Block):
    """Log evidence for each class, read from tallies that stay unchanged while it is in use.

    Making one must not cost in proportion to the model, since every update makes it anew.
    """

    # Whether the parts are draws from one multinomial distribution, which has a coefficient.
    multinomial = False

    @classmethod
    def together(cls, run: Sequence[Self]) -> Sequence[Block]:
        """Blocks whose scores have the same sum as these, and may be quicker."""
        return run

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        """What `score` would give each row if its `own` weight had never been counted."""
        raise NotImplementedError("its family does not leave rows out")

    @abstractmethod
    def parts(self, row: Rows) -> list[Part]:
        """A single row's parts, which sum to its score. Terms come first, in `matrix` order."""

    def by_column(self, rows: Rows) -> Iterable[tuple[str, Floats]] | None:
        """Each column's part of the log evidence, if it reads several. None for equal parts."""
        return None

    def novelty(self, rows: Rows, own: Floats | None) -> Floats | None:
        """How unlike the training rows each row is, if its feature's tally alone cannot tell.

        It replaces `Feature.novelty`, and has the same scale. `own` is as in `LeftOut`.
        """
        return None

    def shape(self) -> Table | None:
        """All the evidence as plain data, to show or export. None if it has no such form."""
        return None

    def lexicon(self) -> Lexicon | None:
        """The evidence term by term, if it is a sum over the terms of a row."""
        return None


class Family:
    """A way to turn a feature's tally into evidence. An instance holds its settings.

    A subclass is a tagged `Record`, and is listed in `storage.REGISTRY`.
    """

    __slots__ = ()

    # Whether its evidence has a `leave_one_out`. Training measures a model only if all have one.
    leaves_out: ClassVar[bool] = True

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


class Weighted(Family, Record, tag="weighted"):
    """weight × the evidence of `inner`. The weight is above 0, since evidence may be infinite."""

    inner: Family
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e100)]

    @property
    def feature(self) -> Feature[Any]:
        return self.inner.feature

    @property
    def plan(self) -> Plan:
        return self.inner.plan

    def estimate(self, tally: Tally) -> "WeightedEvidence":
        return WeightedEvidence(self.inner.estimate(tally), self.weight)


class WeightedEvidence(Evidence):
    def __init__(self, inner: Evidence, weight: float) -> None:
        self._inner, self._weight = inner, weight

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        log, known = self._inner.score(rows)
        return self._weighted(log), known

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        log, known = self._inner.leave_one_out(left_out)
        return self._weighted(log), known

    def parts(self, row: Rows) -> list[Part]:
        return [self._weighted_part(part) for part in self._inner.parts(row)]

    def by_column(self, rows: Rows) -> Iterable[tuple[str, Floats]] | None:
        parts = self._inner.by_column(rows)
        return parts and ((column, self._weighted(log)) for column, log in parts)

    def novelty(self, rows: Rows, own: Floats | None) -> Floats | None:
        return self._inner.novelty(rows, own)

    def shape(self) -> Table | None:
        shape = self._inner.shape()
        return shape and times(shape, self._weight)

    def lexicon(self) -> Lexicon | None:
        if not (lexicon := self._inner.lexicon()):
            return None
        return lexicon.replace(log=lambda terms: self._weighted(lexicon.log(terms)))

    def _weighted(self, log: Floats) -> Floats:
        return self._weight * log

    def _weighted_part(self, part: Part) -> Part:
        if part.log is None:
            return part
        inner = part.expand
        expand = None if inner is None else lambda: [self._weighted_part(each) for each in inner()]
        return part.replace(log=self._weighted(part.log), ratio=None, expand=expand)

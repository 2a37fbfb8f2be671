"""What a model keeps of its held-out rows: how well it did on them, and what they looked like.

These are a few numbers for each column and class, and never a row.
"""

from typing import Annotated, TypeAlias

import msgspec

from naively.base.errors import Either, Message
from naively.base.options import Amount
from naively.base.types import Record

Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
Finite: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
Positive: TypeAlias = Annotated[float, msgspec.Meta(ge=1e-100, le=1e300)]

# With more classes than this, none has a `ClassRanking`.
MAX_RANKED_CLASSES = 300
# The fix for a model that has kept none of this.
TUNE = Either("model.tune", "'naively tune MODEL DATA'")
RUN_TUNE = Message("Run {} on rows that it has learned.", TUNE)


class Signal(Record, array_like=True):
    """The distribution of one novelty score over the held-out rows."""

    median: Finite
    deviation: Positive
    # The share of the rows that had no score, since their cell was empty.
    empty: Share
    # Of the other rows, the share `unusual` scored above `limit`.
    limit: Finite
    unusual: Share


class Reference(Record, kw_only=True, omit_defaults=True):
    """The scale of familiarity, and the baseline for drift: see docs/methods/familiarity.md."""

    # The weight of one row, and the effective number of held-out rows.
    unit: Positive
    rows: Positive
    signals: dict[str, Signal]
    # By ascending total novelty: the total, and the share of the rows that reached it.
    scale: Annotated[tuple[tuple[Finite, Share], ...], msgspec.Meta(min_length=1)]
    # A row is plainly unfamiliar above this total, taken over the columns that the model relies on.
    cutoff: Finite
    # Each column's share of the evidence.
    importance: dict[str, Share]
    # By class: its share of the predictions, less its share of the labels.
    bias: dict[str, Finite]
    # For a plain model, which keeps no range: each date's last value, if labels come in runs.
    ends: dict[str, Finite] = {}

    def relies_on(self, column: str) -> bool:
        """Whether a column gives at least a quarter as much evidence as the average one."""
        return self.importance.get(column, 0) * len(self.importance) >= 0.25


class ClassRanking(Record, kw_only=True):
    """How well the held-out scores rank one class above the rest."""

    # The points of a thinned `Curve`. The two figures are of the whole curve.
    curve: Annotated[tuple[tuple[Finite, Amount, Amount], ...], msgspec.Meta(min_length=1)]
    auc: Share
    average_precision: Share
    independence: Share

    def __post_init__(self) -> None:
        if not min(self.curve[-1][1:]) > 0:
            raise ValueError("a class's curve has no rows")


class NearCopyScores(Record):
    """The share of rows that have a near copy, and their accuracy with it and without it."""

    share: Share
    with_copy: Share
    without: Share
    # Only in formats 1 and 2: whether many lay outside the sample, and so were not left out.
    missed: bool = False
    # Whether they are taken to recur in new rows, and so were not left out together.
    recur: bool = False
    # If they may not recur after all: those rows' scores without their groups, to check promises.
    apart: "LeaveOneOutScores | None" = None

    @property
    def matters(self) -> bool:
        """Whether to tell the user: if they add 3 points to the accuracy, or most were copied."""
        gain = self.share * (self.with_copy - self.without)
        return gain >= 0.03 or (self.share >= 0.5 and not self.recur)


class NeighbourScores(Record):
    """The dates or counters along which the labels drift, and the accuracy on later rows."""

    columns: tuple[str, ...]
    later: Share
    # Whether labels come in runs, as in a log, whose new rows are later ones.
    in_runs: bool = False


class LeaveOneOutScores(Record, kw_only=True):
    """How the model does on a sample of its own rows, each scored without its own counts.

    `rows` is 0 if they are too few to measure it.
    """

    rows: Amount
    accuracy: Share
    baseline: Share
    log_loss: Amount
    # The points of a `Curve` of the right answers, by the log odds of each row's answer.
    curve: tuple[tuple[Finite, Amount, Amount], ...]
    # The effective sample size as a share of `rows`. It is below 1 when row weights are uneven.
    independence: Share = 1
    # By canonical text.
    by_class: dict[str, ClassRanking] = {}
    # A plain model's, which is measured only when these scores are.
    reference: Reference | None = None
    # Evenly spaced quantiles of each column whose counts keep only moments, for the report.
    quantiles: dict[str, tuple[float, ...]] = {}
    near_copies: NearCopyScores | None = None
    neighbours: NeighbourScores | None = None
    # With several labels a row. `accuracy` and `baseline` are then not measured, and are 0.
    micro_f1: Share | None = None

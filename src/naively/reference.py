"""What held-out training rows looked like: the scale of familiarity, and the baseline for drift.

It holds a few numbers for each column, and no row. docs/guides/familiarity.md has the method.
"""

from __future__ import annotations

from typing import Annotated, TypeAlias

import msgspec

Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
Finite: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
Positive: TypeAlias = Annotated[float, msgspec.Meta(ge=1e-100, le=1e300)]


class Signal(msgspec.Struct, frozen=True, array_like=True):
    """The distribution of one novelty score over the held-out rows."""

    median: Finite
    deviation: Positive
    # The share of the rows that had no score, since their cell was empty.
    empty: Share
    # Of the other rows, the share `unusual` scored above `limit`.
    limit: Finite
    unusual: Share


class Reference(msgspec.Struct, frozen=True, kw_only=True):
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

    def relies_on(self, column: str) -> bool:
        """Whether a column gives at least a quarter as much evidence as the average one."""
        return self.importance.get(column, 0) * len(self.importance) >= 0.25

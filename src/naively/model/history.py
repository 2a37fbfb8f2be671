"""What was done to a model, and how it did on each batch before learning it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from naively.base.options import Amount
from naively.base.types import Floats, Record

Action: TypeAlias = Literal["train", "learn", "forget", "merge", "tune"]

# A scored row, as model files hold it. Classes are named by `label_hashes`, since their numbers
# change. The log odds are of the row's own class, of the likeliest other, and of the next one.
SCORED = np.dtype(
    [
        ("key", "<u8"),
        ("weight", "<f4"),
        ("right", "?"),
        ("answerable", "?"),
        ("label", "<u4"),
        ("rival", "<u4"),
        ("own_odds", "<f8"),
        ("rival_odds", "<f8"),
        ("next_odds", "<f8"),
    ]
)
Scored: TypeAlias = NDArray[np.void]

MAX_SCORED = 10_000
_RECENT_ROWS = 1000
_MAX_EVENTS, _MAX_FILES, _MAX_DIGESTS = 50, 5, 1000


@dataclass(frozen=True, slots=True)
class Event:
    """One change to a model. `time` is in ISO 8601, and `files` are the first few base names.

    `accuracy` is that of the model on the rows just before it learned them, if they were scored.
    """

    action: Action
    time: str
    rows: Amount
    files: tuple[str, ...] = ()
    accuracy: Amount | None = None


class History(Record, omit_defaults=True):
    """A model's events and prequential scores. docs/methods/learning.md has the method."""

    # The first event, and then the latest ones.
    events: tuple[Event, ...] = ()
    # Of each batch that was learned since rows were last forgotten.
    digests: tuple[str, ...] = ()
    # Packed `SCORED` rows learned since tuning, oldest first. Those `pending` are a run that is all
    # right or all wrong so far, and so may yet prove to have been picked by their outcome.
    accepted: bytes = b""
    pending: bytes = b""
    # The share of the model that has changed in ways whose effect no row has measured.
    unchecked: Amount = 0
    # Set once that was too much, so that the scores from tuning no longer count.
    is_stale: bool = False

    def __post_init__(self) -> None:
        if len(self.accepted) % SCORED.itemsize or len(self.pending) % SCORED.itemsize:
            raise ValueError("a scored row is cut short")

    @property
    def scored(self) -> Scored:
        return np.frombuffer(self.accepted, SCORED)

    def after(
        self, action: Action, rows: float, files: Sequence[str], accuracy: float | None = None
    ) -> "History":
        """The history with one more event, which happens now."""
        time = datetime.now(UTC).isoformat()
        first, *rest = *self.events, Event(action, time, rows, (*files[:_MAX_FILES],), accuracy)
        return self.replace(events=(first, *rest[1 - _MAX_EVENTS :]))

    def with_digests(self, digests: Sequence[str]) -> "History":
        return self.replace(digests=(*self.digests, *digests)[-_MAX_DIGESTS:])

    def accepting(self, rows: Scored) -> "History":
        accepted = self.accepted + rows.tobytes()
        return self.replace(accepted=accepted[-MAX_SCORED * SCORED.itemsize :])

    def recent(self) -> tuple[float | None, int]:
        """The accuracy on the latest scored rows, and how many they are."""
        rows = np.frombuffer(self.accepted + self.pending, SCORED)
        rows = rows[::-1][rows["weight"][::-1].cumsum() - rows["weight"][::-1] < _RECENT_ROWS]
        return accuracy_of(rows), round(float(rows["weight"].sum()))

    def without_scores(self, *, is_stale: bool = False) -> "History":
        return History(self.events, self.digests, is_stale=is_stale)


def accuracy_of(rows: Scored) -> float | None:
    weights = rows["weight"].astype(float)
    return float(np.average(rows["right"], weights=weights)) if weights.any() else None


def margins_of(rows: Scored) -> Floats:
    """The log odds of each row's answer, or -inf if it could not be answered."""
    return np.where(rows["answerable"], np.maximum(rows["own_odds"], rows["rival_odds"]), -np.inf)

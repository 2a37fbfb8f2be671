"""What a model remembers of its rows: how it did on them, which it holds, and its changes.

It keeps hashes, and a few numbers for each column and class, and never a row.
"""

import hashlib
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively.base.errors import Either, Message
from naively.base.options import Amount, Label
from naively.base.types import Arrays, Floats, Hashes, Integers, Mask, Record, sums_by
from naively.model.counts import narrow, stored
from naively.schema import Labelled, canonical, row_hashes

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


# A row takes at most 16 bytes of the model file.
MAX_ROWS = 120_000
_ALL = np.iinfo(np.uint64).max
# A difference in weight below this share is rounding error.
_ROUNDING = 2.0**-48
# The significance level for the test that a batch repeats rows which were learned before.
_BY_CHANCE = 0.005
# From this share of repeats, a user is told of them.
MANY_REPEATS = 0.1
_VARIED = 10


def label_hashes(labels: Iterable[Label]) -> Integers:
    texts = (canonical(label).encode(errors="surrogatepass") for label in labels)
    return np.array([zlib.crc32(text) for text in texts], np.uint32)


def row_keys(data: Labelled) -> Hashes:
    """A hash of each row with its label's. Model files hold these, so they can never change.

    The label changes only the low bits, so the smallest keys are those of the tuning sample,
    unless numbers have more digits than a float32.
    """
    data = data.by_set()
    labels = label_hashes(data.values)[data.labels]
    return row_hashes(data.rows, rounded=True) ^ (labels >> 8).astype(np.uint64)


class HeldRows:
    """The weights of the rows whose key is at most `ceiling`, in ascending order of key.

    The ceiling falls to keep MAX_ROWS of them, and never rises. So they are a bottom-k sample,
    which does not depend on the order of the rows, and which adds and subtracts.
    """

    def __init__(self) -> None:
        self.keys: Hashes = np.empty(0, np.uint64)
        self.weights: Floats = np.empty(0)
        self.ceiling = _ALL

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HeldRows) and self.digest() == other.digest()

    def count(self, data: Labelled) -> None:
        self._put(row_keys(data), data.weights_or_ones)

    def add(self, other: "HeldRows") -> None:
        self.ceiling = min(self.ceiling, other.ceiling)
        self._put(other.keys, other.weights)

    def subtract(self, other: "HeldRows") -> None:
        """Take away rows, none of which it `lacks`."""
        self.ceiling = min(self.ceiling, other.ceiling)
        left = self.weights - other.weights_of(self.keys)
        kept = (left > _ROUNDING * self.weights) & (self.keys <= self.ceiling)
        self.keys, self.weights = self.keys[kept], left[kept]

    def weights_of(self, keys: Hashes) -> Floats:
        """The weight held for each key. It is 0 above the ceiling too."""
        if not len(self.keys):
            return np.zeros(len(keys))
        at = np.searchsorted(self.keys[:-1], keys)
        weights: Floats = self.weights[at] * (self.keys[at] == keys)
        return weights

    def lacks(self, other: "HeldRows") -> Mask:
        """Which rows of `other` are known to be held with less weight than they have there."""
        is_short = self.weights_of(other.keys) < other.weights * (1 - _ROUNDING)
        return is_short & (other.keys <= self.ceiling)

    def is_new(self, keys: Hashes) -> Mask:
        """Which keys are known not to be held."""
        return np.asarray((self.weights_of(keys) == 0) & (keys <= self.ceiling))

    def repeated(self, batch: "HeldRows | None") -> float:
        """The share of a batch's rare rows that it holds, or 0 if so many recur by chance.

        A row is rare if it is new, or is held with just its weight in the batch. By Good-Turing,
        with N₁ rows held once and N₂ twice, fresh rows are new or so held in the ratio N₁ : 2N₂.
        The rows of a batch that was learned before are never new.
        """
        same = np.count_nonzero(self.weights_of(batch.keys) == batch.weights) if batch else 0
        if not batch or not same:
            return 0
        new = np.count_nonzero(self.lacks(batch))
        once, twice = (np.count_nonzero(self.weights == times) for times in (1, 2))
        chance = (2 * twice + 1) / (once + 2 * twice + 2)
        # The Chernoff bound on the binomial tail.
        share = same / (same + new)
        surprise = same * math.log(share / chance)
        surprise += new * math.log((1 - share) / (1 - chance)) if new else 0
        return float(share) if share > chance and surprise > -math.log(_BY_CHANCE) else 0

    def digest(self) -> str:
        return hashlib.sha256(self.keys.tobytes() + self.weights.tobytes()).hexdigest()[:16]

    def arrays(self) -> Arrays:
        keys = np.append(self.keys, np.uint64(self.ceiling))
        return {"keys": keys, "weights": narrow(self.weights)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "HeldRows":
        held, keys = cls(), stored(arrays, "keys", np.uint64)
        held.keys, held.ceiling = keys[:-1], int(keys[-1])
        held.weights = arrays["weights"].astype(float)
        if len(held.weights) != len(held.keys) or (keys[1:] < keys[:-1]).any():
            raise ValueError("the rows' hashes are not in order, each with a weight")
        return held

    def _put(self, keys: Hashes, weights: Floats) -> None:
        """Arrays are replaced, and never written to, so that a copy may share them."""
        low = keys <= self.ceiling
        keys, places = np.unique(keys[low], return_inverse=True)
        weights = sums_by(places, weights[low], len(keys))
        at, is_new = np.searchsorted(self.keys, keys), self.weights_of(keys) == 0
        sums = self.weights.copy()
        sums[at[~is_new]] += weights[~is_new]
        self.keys = np.insert(self.keys, at[is_new], keys[is_new])
        if len(self.keys) > MAX_ROWS:
            self.ceiling = min(self.ceiling, int(self.keys[MAX_ROWS - 1]))
        size = np.searchsorted(self.keys, np.uint64(self.ceiling), "right")
        self.keys = self.keys[:size]
        self.weights = np.insert(sums, at[is_new], weights[is_new])[:size]


def digests_of(batch: HeldRows | None) -> list[str]:
    """The batch's digest, unless it has so few distinct rows that it could recur by chance."""
    return [batch.digest()] if batch and len(batch.keys) >= _VARIED else []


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

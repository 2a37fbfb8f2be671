"""The tuning sample, and what is left out with each of its rows.

It is a bottom-k sample, of the rows with the smallest content hashes. So it does not depend on the
order of the rows, two samples merge, and a row's copies stay together.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from naively.base.options import Label
from naively.base.types import Floats, Hashes, Ids, Mask, Offsets, Record, Sparse
from naively.io.batch import Batch, concatenate
from naively.model import Classes, LeftOut, Plan, Tally, Target, target_of
from naively.schema import Labelled, Rows, Schema
from naively.schema.rows import column_hashes, grouped_row_hashes
from naively.training.near_copies import too_common
from naively.training.weights import FitTargets

# Keeps the log prior finite for a class that is not among the rows.
_MIN_SHARE = 1e-30
# Brief rows have at most this many columns, characters in a text, and values of a number.
_BRIEF_COLUMNS, _BRIEF_TEXT, _MAX_LEVELS = 6, 40, 10
# Under this many rows, or distinct rows, their repeats are too few to test.
_MIN_ROWS, _MIN_DISTINCT = 50, 10
# Brief rows that repeat this often are taken for periodic events, such as rent, and not for copies.
_PERIODS = 6

_MAX_ROWS = 60_000
_MAX_BYTES = 16 * 2**20
_MAX_SCORES = 2**22
_MAX_PARTS = 64
_ENTRY = np.dtype(
    [("hash", "u8"), ("label", "i4"), ("weight", "f8"), ("rows", "i8"), ("bytes", "i8")]
)


class Sample(Record, dict=True):
    """Distinct labelled rows in hash order, so that any prefix of it is a sample too."""

    rows: Rows
    classes: Classes
    labels: Ids
    weights: Floats  # of each row together with its copies in the same class
    hashes: Hashes  # equal for rows that differ only in their label
    total: float  # the weight of the whole input
    sizes: Offsets  # how many rows of the input each stands for
    # How many equal rows make one independent draw: 1, unless they were copied.
    per_draw: float
    # False if the counts lack these rows, so that nothing is to be left out.
    is_counted: bool = True

    def __len__(self) -> int:
        return self.rows.size

    def first(self, size: int) -> "Sample":
        """About `size` rows: a few more where the last one has copies in other classes."""
        if size >= len(self):
            return self
        size = int(np.searchsorted(self.hashes, self.hashes[max(size, 1) - 1], "right"))
        return self._part(self.rows.batch.slice(0, size), slice(size))

    def affordable(self, classes: Classes, scale: int = 1) -> "Sample":
        """As many of the first rows as may have a score in each of these classes."""
        return self.first(scale * _MAX_SCORES // len(classes))

    def take(self, positions: Offsets) -> "Sample":
        """The rows at these ascending positions, as a sample of the same input."""
        return self._part(self.rows.batch.take(positions), positions)

    def _part(self, batch: Batch, at: Offsets | slice) -> "Sample":
        arrays = {n: getattr(self, n)[at] for n in ("labels", "weights", "hashes", "sizes")}
        return self.replace(rows=Rows(self.rows.schema, batch), **arrays)

    @property
    def fraction(self) -> float:
        """The share of the input's weight that is in the sample."""
        return min(float(self.weights.sum()) / self.total, 1)

    @property
    def labelled(self) -> Labelled:
        return Labelled(self.rows, self.labels, self.weights, self.classes.labels)

    @cached_property
    def contents(self) -> Offsets:
        """A number for each row, which only rows of the same content share."""
        return np.unique(self.hashes, return_inverse=True)[1]

    @cached_property
    def recurs(self) -> Mask:
        """The rows whose content was drawn more than once, so that only one draw is left out."""
        return np.asarray(np.bincount(self.contents, self.sizes)[self.contents] > self.per_draw)

    @cached_property
    def draws(self) -> Floats:
        """How many independent draws each row stands for."""
        return np.maximum(self.sizes / self.per_draw, 1)

    @cached_property
    def left_out(self) -> LeftOut:
        """What to subtract before scoring each row."""
        has = self.labels[:, None] == np.arange(len(self.classes))
        return LeftOut(self.rows, self.labels, self._own(has))

    def left_out_of(self, classes: Classes) -> LeftOut:
        """As `left_out`, from the counts of a model with these classes."""
        if classes == self.classes:
            return self.left_out
        has = self.label_sets.has(classes.find(self.label_sets.values), len(classes))
        has[np.arange(len(self)), classes.find(self.classes)[self.labels]] = True
        return LeftOut(self.rows, self.labels, self._own(has))

    @cached_property
    def label_sets(self) -> Labelled:
        """Each row's labels. With several a row, `self.labels` holds only the class EVERY_ROW."""
        return target_of(self.rows.schema).read(self.rows)

    def _own(self, has: Mask) -> Floats:
        """The weight left out with each row, by class, given the classes that count it.

        That is one draw of a row that recurs, and any other row with its copies in all classes.
        """
        own: Floats = has * (self.weights * self.is_counted / self.draws)[:, None]
        contents = self.contents
        copied = np.flatnonzero((np.bincount(contents)[contents] > 1) & ~self.recurs)
        _, starts, numbers = np.unique(contents[copied], return_index=True, return_inverse=True)
        if len(copied):
            own[copied] = np.add.reduceat(own[copied], starts)[numbers]
        return own

    @cached_property
    def scaled_weights(self) -> Floats:
        """Sample weights for a fit, scaled so that duplicating the data adds no confidence."""
        return self.weights / self.unit

    @cached_property
    def unit(self) -> float:
        """The mean weight of a draw: 3 if every row is there three times."""
        return float(self.weights.sum() / self.draws.sum())

    def effective_size(self, rows: Mask | slice = slice(None)) -> float:
        """Kish's effective sample size of these rows, which copies and uneven weights lower."""
        weights = self.weights[rows]
        return float(weights.sum() / np.average(weights / self.draws[rows], weights=weights))

    def micro_f1(self, marks: Floats) -> float:
        """The micro F1 of the rows' `Target.marks`. With one label a row, it is the accuracy."""
        wanted, given, right = marks @ self.weights
        return min(float(2 * right / (wanted + given or 1)), 1)

    def targets(self, tally: Tally) -> FitTargets:
        """The labels and weights to fit, with the class shares of `tally` as the prior.

        A row that is its whole class weighs nothing. It cannot be right when it is left out, and
        would teach the fit that all evidence misleads.
        """
        shares = np.maximum(tally.weights / tally.weights.sum(), _MIN_SHARE)
        weights = np.where(self.is_whole_class(tally.weights), 0, self.scaled_weights)
        return FitTargets(self.labels, weights, np.log(shares))

    def is_whole_class(self, class_weights: Floats) -> Mask:
        """The rows that take their whole class with them when left out, and so cannot be right."""
        own = self.left_out.own[np.arange(len(self)), self.labels]
        return np.asarray(own >= class_weights[self.labels] * (1 - 1e-9))

    def counted(self, plan: Plan, target: Target | None = None) -> Tally:
        """The tally of these rows alone, with every class of the sample, even an empty one."""
        tally = Tally(plan)
        tally.admit(self.classes)
        data = target.read(self.rows).replace(weights=self.weights) if target else self.labelled
        tally.count(data.to_count())
        return tally


def checked_rows(schema: Schema, batch: Batch) -> Labelled:
    """A batch's labelled rows. Raises KindError if a cell does not fit its column's kind."""
    rows = Rows(schema, batch)
    rows.check_kinds()
    return target_of(schema).read(rows)


def is_brief(rows: Rows) -> bool:
    """Whether rows hold so little, such as a name or a few codes, that they recur by chance."""
    schema = rows.schema
    if schema.names("counts") or schema.names("vector"):
        return False
    partitions = set()
    for name, cells in zip(schema.used, column_hashes(rows, schema.used), strict=True):
        _, firsts, numbers = np.unique(cells, return_index=True, return_inverse=True)
        # A copy of another column adds nothing.
        partitions.add(firsts[numbers].tobytes())
        is_measured = schema.by_name[name].kind == "number" and len(firsts) > _MAX_LEVELS
        if is_measured or len(partitions) > _BRIEF_COLUMNS:
            return False
    return all(_lengths(rows, name).mean() <= _BRIEF_TEXT for name in schema.names("text"))


def _repeats(rows: Rows, entries: NDArray[np.void]) -> tuple[Offsets, float]:
    """How many rows each distinct one stands for, and how many of those make one draw."""
    sizes, weights = entries["rows"].copy(), entries["weight"]
    # Whole weights on brief rows are frequencies. Any other weighted row is one draw.
    if (weights != sizes).any() and not (weights % 1).any() and is_brief(rows):
        sizes = weights.clip(max=2**53).astype(np.int64)
    if sizes.max() == 1:
        return sizes, 1
    is_untestable = sizes.sum() < _MIN_ROWS and (rows.schema.names("text") or not is_brief(rows))
    if is_untestable or _is_oversampled(sizes, entries["label"]):
        return sizes, np.inf
    # A file that was read twice has only even sizes, whether or not its rows also recur.
    factor = int(np.gcd.reduce(sizes)) if len(sizes) >= _MIN_DISTINCT else 1
    copies = int(sizes[too_common(sizes // factor)].max(initial=factor))
    is_periodic = _PERIODS <= copies <= entries["rows"].max() and is_brief(rows)
    return sizes, 1 if is_periodic else copies


def _is_oversampled(sizes: Offsets, labels: Ids) -> bool:
    """Whether the classes have equally many rows only because some classes' rows are repeated."""
    rows, distinct = np.bincount(labels, sizes), np.bincount(labels)
    shares = distinct / rows.max()
    return bool(rows.min() >= 0.98 * rows.max() and shares.max() >= 0.9 and shares.min() <= 0.7)


class _Part(NamedTuple):
    """Rows, an entry for each, and the labels that the entries number."""

    batch: Batch
    entries: NDArray[np.void]
    labels: Iterable[Label]


class Sampler:
    """Takes rows, or other samplers, and keeps a sample of them. `scale` multiplies its limits."""

    def __init__(self, schema: Schema, scale: int = 1) -> None:
        self._schema, self._scale = schema, scale
        self._classes = Classes()
        self._total = 0.0
        self._parts: list[_Part] = []
        # No row with a hash above this is kept, so every kept row has all its copies.
        self._ceiling = np.uint64(np.iinfo(np.uint64).max)

    def add(self, data: Labelled) -> None:
        data, entries = data.by_set(), np.empty(data.rows.size, _ENTRY)
        entries["hash"], entries["label"] = grouped_row_hashes(data.rows), data.labels
        entries["weight"], entries["rows"] = data.weights_or_ones, 1
        entries["bytes"] = _bytes(data.rows)
        self._total += float(entries["weight"].sum())
        self._put([_Part(data.rows.batch, entries, data.values)])

    def merge(self, other: "Sampler") -> "Sampler":
        self._classes = self._classes.including(other._classes)
        self._total, self._ceiling = self._total + other._total, min(self._ceiling, other._ceiling)
        self._put(other._parts)
        return self

    def sample(self, counted: Classes | None = None) -> Sample | None:
        """The sample, for a model of the `counted` classes if given. None if no row had a label."""
        parts = self._joined(self._parts) if len(self._parts) > 1 else self._parts
        if not parts:
            return None
        ((batch, entries, values),) = parts
        classes = Classes(counted[n] for n in counted.partition) if counted else self._classes
        # With several labels a row, every set of them is in the sample's one class.
        labels = classes.find(values).clip(0)[entries["label"]]
        rows, weights, hashes = Rows(self._schema, batch), entries["weight"], entries["hash"]
        repeats = _repeats(rows, entries)
        sample = Sample(rows, classes, labels, weights.copy(), hashes.copy(), self._total, *repeats)
        return sample.affordable(classes, self._scale)

    def _put(self, parts: list[_Part]) -> None:
        self._parts += self._joined(parts)
        # Joining all the parts after every batch would take longer than reading them did.
        rows = sum(len(part.entries) for part in self._parts)
        size = sum(part.entries["bytes"].sum() for part in self._parts)
        is_full = max(rows / _MAX_ROWS, size / _MAX_BYTES) > 2 * self._scale
        if is_full or len(self._parts) > _MAX_PARTS:
            self._parts = self._joined(self._parts)

    def _joined(self, parts: list[_Part]) -> list[_Part]:
        """At most one part, in hash order: the distinct rows with the smallest hashes that fit."""
        for part in parts:
            self._classes = self._classes.including(part.labels)
        entries = np.concatenate([np.empty(0, _ENTRY), *(part.entries for part in parts)])
        if not len(rows := np.flatnonzero(entries["hash"] <= self._ceiling)):
            return []
        numbers = [self._classes.find(part.labels)[part.entries["label"]] for part in parts]
        entries["label"] = np.concatenate(numbers)
        # Hashes almost surely differ by more than a label's number, so the sum sorts by both.
        keys = entries["hash"] + entries["label"].astype(np.uint64)
        rows = rows[np.argsort(keys[rows])]
        starts = np.flatnonzero(np.append(True, np.diff(keys[rows]) != 0))
        firsts = np.minimum.reduceat(rows, starts)
        distinct = entries[firsts]
        for field in ("weight", "rows"):
            distinct[field] = np.add.reduceat(entries[field][rows], starts)
        fitting = int(np.searchsorted(np.cumsum(distinct["bytes"]), self._scale * _MAX_BYTES))
        fitting = min(fitting, self._scale * _MAX_ROWS)
        if fitting < len(distinct):
            # The first row that does not fit is the last one kept, so there is always one.
            self._ceiling = distinct["hash"][fitting]
        kept = distinct["hash"] <= self._ceiling
        batch = concatenate([part.batch for part in parts]).take(firsts[kept])
        return [_Part(batch, distinct[kept], self._classes)]


def _bytes(rows: Rows) -> Offsets:
    """Roughly the memory that each row takes, whatever form it came in."""
    schema = rows.schema
    cells = sum(column.kind not in ("ignore", "counts") for column in schema.columns)
    sizes = np.full(rows.size, 8 * (cells + sum(column.width for column in schema.columns)))
    for name in schema.names("text"):
        sizes += _lengths(rows, name)
    if schema.names("counts"):
        bag = rows.bag()
        sizes += 12 * np.diff(bag.offsets) if isinstance(bag, Sparse) else 8 * bag.shape[1]
    return sizes


def _lengths(rows: Rows, name: str) -> Offsets:
    texts = rows.texts(name)
    if isinstance(texts, list):
        return np.fromiter((len(text or "") for text in texts), np.int64, rows.size)
    return np.array([n or 0 for n in pc.utf8_length(texts).to_pylist()], np.int64)

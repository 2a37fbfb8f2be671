"""Class counts in the nodes of decision trees, which cut rows into finer cells than a cross does.

The splits are part of the plan. The nodes hold only counts, so trees learn, forget and merge as
any other feature does. docs/methods/tables.md gives the method.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Annotated, ClassVar, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively import _kernel
from naively.base.options import Amount, threads
from naively.base.types import Bytes, Floats, Ids, Integers, Mask, Offsets, Record, runs, sums_by
from naively.model.categories import Categories
from naively.model.counts import Counts
from naively.model.evidence import Evidence, Family, LeftOut, Part
from naively.model.lift import MIN_SMOOTHING, shares, without
from naively.model.shapes import EMPTY_SLOT, NO_SLOT, Axis, Lookup, Votes
from naively.model.tally import ColumnFeature, Distribution, Feature, Tally
from naively.model.vocabulary import TermTally
from naively.schema import Labelled, Rows

# Each cell's slot, as (columns, rows).
Slots: TypeAlias = NDArray[np.uint16]

# The slots of an `Axis`, moved up so that none is negative.
UNKNOWN, EMPTY, FIRST = 0, EMPTY_SLOT - NO_SLOT, -NO_SLOT
# How many ranks a tree gives to the slots of a column, and the column of a leaf.
RANKS, LEAF = 256, 255
MAX_COLUMNS, MAX_VALUES, _MAX_TREES = 64, 4096, 128
# Added to both shares of a lift, so that a class that no leaf holds is not ruled out.
SHARE_SMOOTHING = 0.005

# Few enough to stay in the processor's cache.
_VOTES_AT_ONCE = 2**16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def digest(value: str) -> str:
    """A hash of a canonical text. It starts with a space, and so is not such a text itself."""
    return " " + hashlib.blake2b(value.encode(errors="surrogatepass"), digest_size=8).hexdigest()


class Slotting(
    ColumnFeature[TermTally], omit_defaults=True, dict=True, cache_hash=True, tag="listed"
):
    """Sorts a column's cells into slots: by their `values` if it lists any, or else by `edges`.

    Training lists each value by its `digest`, so that only counts name it, and forgetting removes
    the name. Those are the column's `Categories`, or for a text column the tally of this feature.
    """

    edges: Annotated[tuple[float, ...], msgspec.Meta(max_length=RANKS)] = ()
    values: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_VALUES)] = ()
    # Whether the sample had empty cells. If not, they are unknown too.
    gaps: bool = False

    tally_type: ClassVar = TermTally
    kinds: ClassVar = ("text",)

    def __post_init__(self) -> None:
        if (np.diff(self._edges) <= 0).any():
            raise ValueError("the edges of a column of the trees are not in order")

    @property
    def size(self) -> int:
        return FIRST + (len(self.values) or len(self.edges) + 1)

    @cached_property
    def _edges(self) -> Floats:
        return np.array(self.edges, float)

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {each: slot for slot, each in enumerate(self.values, FIRST)}

    def read(self, rows: Rows) -> Integers:
        # A column that the caller left out is unknown, whereas an empty cell can be evidence.
        if rows.partial and self.column in rows.absent:
            return np.full(rows.size, UNKNOWN)
        if not self.values:
            return _kernel.find_bins(self._edges, rows.numbers(self.column)) + FIRST
        cells = rows.categories(self.column)
        return np.array([*self._find(cells.values), EMPTY], np.uint16).take(cells.codes)

    def count(self, tally: TermTally, data: Labelled) -> None:
        cells = data.rows.categories(self.column)
        codes = np.where(self.read(data.rows) == UNKNOWN, -1, cells.codes)
        tally.count_values(cells.values, codes, data.labels, data.weights)

    def axis(self, counted: TermTally | None) -> Axis:
        """Its axis. A value that is no longer `counted` gets a placeholder that matches no cell."""
        if not self.values:
            return Axis(self.column, edges=self._edges)
        values = self.values if counted is None else counted.terms(counted.live())
        names = dict(zip(self._find(values), values, strict=True))
        return Axis(self.column, values=[names.get(s, f" {s}") for s in range(FIRST, self.size)])

    def _find(self, values: Sequence[str]) -> list[int]:
        slots = self._slots
        # Hashing is slow, so cache each value that matches a digest, and stop once all have one.
        if len(slots) < 2 * len(self.values):
            for value in values:
                if value not in slots and (slot := slots.get(digest(value))):
                    slots[value] = slot
        return [slots.get(value, UNKNOWN) for value in values]


def slots_of(slottings: tuple[Slotting, ...], rows: Rows) -> Slots:
    def read() -> Slots:
        return np.array([each.read(rows) for each in slottings], np.uint16)

    return rows.cached(("slots", hash(slottings)), read)


def starts_of(slottings: Sequence[Slotting]) -> Ids:
    """Where each column's slots start among those of all columns, and then where they end."""
    return np.cumsum([0, *(each.size for each in slottings)], dtype=np.int32)


def bags_of(slots: Slots, trees: int) -> Mask:
    """The rows that each tree may be grown on, as (trees, rows).

    A hash of its slots gives a row to one tree of each pair. So it is out of bag for half of
    them, together with its copies, and no model has to store which.
    """
    hashes = np.zeros(slots.shape[1], np.uint64)
    for column in slots:
        hashes += column
        hashes *= _GOLDEN_RATIO
        hashes ^= hashes >> np.uint64(32)
    octets = hashes.astype("<u8").view(np.uint8).reshape(-1, 8).T
    sides = np.unpackbits(octets, axis=0, count=trees // 2).view(bool)
    return np.stack([sides, ~sides], axis=1).reshape(trees, -1)


class Forest(Feature[Counts], Record, dict=True, cache_hash=True, tag="forest"):
    """How many rows of each class end at each node of some trees.

    A tree gives each slot of each column a rank, and a split sends the ranks above its threshold
    to its second child. An unknown cell has the rank of one training row's, which differs from
    tree to tree, so that the forest averages over what the cell might have been.

    Nodes are in breadth-first order across all the trees. So the roots come first, and the
    children of the k-th split are nodes `trees + 2k` and `trees + 2k + 1`.
    """

    slottings: Annotated[tuple[Slotting, ...], msgspec.Meta(min_length=2, max_length=MAX_COLUMNS)]
    trees: Annotated[int, msgspec.Meta(ge=2, le=_MAX_TREES, multiple_of=2)]
    ranks: bytes  # as (trees, slots)
    splits: bytes  # each node's place among the slottings, or `LEAF`
    thresholds: bytes

    tally_type: ClassVar = Counts
    kinds: ClassVar = ("category", "binary", "number", "date", "text")
    threaded: ClassVar = True

    def __post_init__(self) -> None:
        # The kernel refuses nodes that are not trees.
        self._native  # noqa: B018

    def __repr__(self) -> str:
        return f"Forest({self.name} of {', '.join(self.columns)})"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(each.column for each in self.slottings)

    @property
    def name(self) -> str:
        return f"{self.trees} trees"

    @cached_property
    def arrays(self) -> tuple[Ids, Bytes, Bytes, Bytes]:
        """The columns' starts among the slots, then the ranks, the splits and the thresholds."""
        fields = self.ranks, self.splits, self.thresholds
        ranks, splits, thresholds = (np.frombuffer(each, np.uint8) for each in fields)
        return starts_of(self.slottings), ranks.reshape(self.trees, -1), splits, thresholds

    @cached_property
    def _native(self) -> _kernel.Trees:
        return _kernel.Trees(*self.arrays)

    @cached_property
    def parents(self) -> Offsets:
        """Each node's parent. A root is its own."""
        inner = np.flatnonzero(self.arrays[2] != LEAF)
        return np.append(np.arange(self.trees), inner.repeat(2))

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth below the roots."""
        starts = [self.trees]
        while starts[-1] < len(self.splits):
            starts.append(self.trees + int(np.searchsorted(self.parents[self.trees :], starts[-1])))
        return [slice(*bounds) for bounds in pairwise(starts)]

    @cached_property
    def roots(self) -> Offsets:
        """Each node's tree."""
        roots = self.parents.copy()
        for level in self.levels:
            roots[level] = roots[roots[level]]
        return roots

    @cached_property
    def least_known(self) -> Ids:
        """For each column, the lowest slot that is not unknown."""
        return np.array([EMPTY if each.gaps else FIRST for each in self.slottings], np.int32)

    def descend(self, slots: Slots) -> Ids:
        """The node at which each row ends, as (trees, rows)."""
        return self._native.descend(slots, threads()).reshape(self.trees, -1)

    def ends(self, rows: Rows) -> Ids:
        """The nodes in which the rows are counted."""
        slots = slots_of(self.slottings, rows)
        return rows.cached(("ends", hash(self)), lambda: self.descend(slots))

    def count(self, tally: Counts, data: Labelled) -> None:
        for nodes in self.ends(data.rows):
            tally.count(nodes, data.labels, data.weights)


class ForestLift(Family, Record, tag="forest_lift"):
    """The lift of the mean class shares of a row's nodes, over those of all rows."""

    feature: Forest
    smoothing: Amount

    def estimate(self, tally: Tally) -> "_ForestEvidence":
        return _ForestEvidence(self, tally)


class _ForestEvidence(Evidence):
    """Arrays here have the classes first, as those of other lifts do."""

    def __init__(self, family: ForestLift, tally: Tally) -> None:
        self._forest, self._smoothing = family.feature, max(family.smoothing, MIN_SMOOTHING)
        self._tally, self._totals = tally[family.feature], tally.weights[:, None]
        # The counts of the listed values, by the place of their column.
        self._values: dict[int, TermTally] = {
            place: tally.parts[feature]
            for place, slotting in enumerate(self._forest.slottings)
            for feature in (slotting, Categories(slotting.column))
            if slotting.values and feature in tally.parts
        }

    @cached_property
    def _counts(self) -> Floats:
        """The rows that reach each node."""
        forest = self._forest
        counts = self._tally.dense(np.arange(len(forest.splits), dtype=np.int32)).T.copy()
        for level in reversed(forest.levels):
            children = counts[:, level]
            counts[:, forest.parents[level][::2]] += children[:, ::2] + children[:, 1::2]
        return counts

    @cached_property
    def _votes(self) -> Floats:
        return _vote(self._counts, shares(self._totals), self._smoothing)

    @cached_property
    def _steps(self) -> tuple[Floats, Bytes]:
        """Each node's vote less its parent's, and the column that its parent splits."""
        parents = self._forest.parents
        return self._votes - self._votes.take(parents, axis=1), self._forest.arrays[2][parents]

    def _walk(self, rows: Rows) -> tuple[Mask, list[tuple[slice, Ids]]]:
        """Which cells are known, as (columns, rows); and the rows' leaves, in chunks.

        A listed value is unknown while no counted row has it.
        """
        forest = self._forest
        listed = slots_of(forest.slottings, rows)
        slots = listed.copy()
        for place, counted in self._values.items():
            cells = rows.categories(forest.slottings[place].column)
            if (is_unseen := counted.find(cells.values) < 0).any():
                slots[place, np.append(is_unseen, False).take(cells.codes)] = UNKNOWN
        is_same = np.array_equal(slots, listed)
        ends = forest.ends(rows) if is_same else forest.descend(slots)
        step = max(_VOTES_AT_ONCE // (forest.trees * len(self._totals)), 1)
        known = slots >= forest.least_known.astype(np.uint16)[:, None]
        return known, [(run, ends[:, run]) for run in runs(rows.size, step)]

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        cells, chunks = self._walk(rows)
        means, known = np.empty((len(self._totals), rows.size)), np.asarray(cells.any(axis=0))
        for chunk, ends in chunks:
            means[:, chunk] = self._votes.take(ends, axis=1).mean(axis=1)
        return _log_lift(means, shares(self._totals)).T * known[:, None], known

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        """Out-of-bag evidence: only the trees that were grown without a row vote on it."""
        forest, own = self._forest, np.ascontiguousarray(left_out.own.T)
        first_saw = bags_of(slots_of(forest.slottings, left_out.rows), forest.trees)[::2]
        cells, chunks = self._walk(left_out.rows)
        means, prior = np.empty(own.shape), shares(without(self._totals, own))
        for chunk, ends in chunks:
            unseen = np.where(first_saw[:, chunk], ends[1::2], ends[::2])
            counts = without(self._counts.take(unseen, axis=1), own[:, None, chunk])
            means[:, chunk] = _vote(counts, prior[:, None, chunk], self._smoothing).mean(axis=1)
        known = np.asarray(cells.any(axis=0) & prior.any(axis=0))
        return np.where(known, _log_lift(means, prior), 0).T, known

    def parts(self, row: Rows) -> list[Part]:
        (log,), (known,) = self.score(row)
        read = tuple(compress(self._forest.columns, self._walk(row)[0][:, 0]))
        return [Part(self._forest.name, "this row's leaves", log if known else None, read=read)]

    def shape(self) -> Votes:
        forest, prior = self._forest, shares(self._totals)[:, 0]
        axes = tuple(each.axis(self._values.get(at)) for at, each in enumerate(forest.slottings))
        return Votes(forest, axes, self._counts.T, prior, self._smoothing)

    def by_column(self, rows: Rows) -> Iterator[tuple[str, Floats]]:
        """Each step of a path changes the vote, and the column that was split gets that change."""
        forest, prior = self._forest, shares(self._totals)
        (steps, columns), width = self._steps, len(forest.slottings)
        known, chunks = self._walk(rows)
        changes = np.zeros((len(prior), rows.size, width))
        for chunk, ends in chunks:
            nodes: Integers = ends.ravel()
            cells = np.tile(width * np.arange(ends.shape[1]), forest.trees)
            sums = changes[:, chunk].reshape(len(prior), -1)
            while (below_root := np.flatnonzero(nodes >= forest.trees)).size:
                nodes, cells = nodes.take(below_root), cells.take(below_root)
                places = cells + columns.take(nodes)
                for total, step in zip(sums, steps, strict=True):
                    total += sums_by(places, step.take(nodes), len(total))
                nodes = forest.parents.take(nodes)
        # The steps of unknown cells mostly cancel. The known cells share the rest, by their size.
        sizes = (np.abs(changes).sum(axis=0) + MIN_SMOOTHING) * known.T
        rest = changes.sum(axis=2, keepdims=True, where=~known.T)
        changes = changes * known.T + rest * shares(sizes.T).T
        changes /= forest.trees * (prior[:, None] + SHARE_SMOOTHING)
        # They sum to the lift less 1. Its log is shared in proportion, at slope 1 if they cancel.
        whole = changes.sum(axis=2, keepdims=True)
        changes *= np.divide(np.log1p(whole), whole, out=np.ones_like(whole), where=whole != 0)
        return zip(forest.columns, changes.T, strict=True)


def _vote(counts: Floats, prior: Floats, smoothing: float) -> Floats:
    """Class shares, smoothed towards the prior."""
    votes: Floats = counts + smoothing * prior
    votes /= np.maximum(votes.sum(axis=0), smoothing)
    return votes


def _log_lift(votes: Floats, prior: Floats) -> Floats:
    return np.log((votes + SHARE_SMOOTHING) / (prior + SHARE_SMOOTHING))


def mean_effects(shape: Votes, column: str, values: Distribution) -> Lookup:
    """A column's part of the evidence, averaged over the training rows in each of its slots.

    The counts do not say which slots the rows of a node have. They are taken to have those that
    can reach it, in the proportions of the column's `values`.
    """
    forest, place = shape.forest, shape.forest.columns.index(column)
    (starts, all_ranks, splits, thresholds), axis = forest.arrays, shape.axes[place]
    ranks = all_ranks[:, starts[place] : starts[place + 1]]
    rows = sums_by(axis.slots_of(values.values) + FIRST, values.rows, ranks.shape[1])
    if not values.omitted:
        rows[EMPTY] = max(round(shape.counts[0].sum() - rows.sum(), 6), 0)
    below = np.cumsum([sums_by(each + np.int64(1), rows, RANKS + 1) for each in ranks], axis=1)

    # The ranks that can reach a node are from `low` up to `high`.
    low, high = np.zeros(len(splits), np.int64), np.full(len(splits), RANKS)
    for level in forest.levels:
        parents = forest.parents[level]
        low[level], high[level] = low[parents], high[parents]
        cut, is_cut = thresholds[parents[::2]] + np.int64(1), splits[parents[::2]] == place
        np.copyto(high[level][::2], cut, where=is_cut)
        np.copyto(low[level][1::2], cut, where=is_cut)

    nodes = np.flatnonzero(splits[forest.parents] == place)
    trees, low, high, prior = forest.roots[nodes], low[nodes], high[nodes], shape.prior[:, None]
    after, before = (
        _vote(shape.counts[at].T, prior, shape.smoothing) for at in (nodes, forest.parents[nodes])
    )
    reached = shape.counts[nodes].sum(axis=1)
    could = np.maximum(below[trees, high] - below[trees, low], reached + MIN_SMOOTHING)
    steps, changes = ((after - before) * reached / could).T, np.zeros((*below.shape, len(prior)))
    np.add.at(changes, (trees, low), steps)
    np.subtract.at(changes, (trees, high), steps)
    by_slot = np.take_along_axis(changes.cumsum(axis=1), ranks[:, :, None], axis=1).mean(axis=0)
    log = shape.weight * _log_lift((shape.prior + by_slot).clip(0), shape.prior)
    used = np.flatnonzero(rows[EMPTY:]) + EMPTY
    slots = (used - FIRST).astype(np.int32)[:, None]
    return Lookup((axis,), slots, log[used], rows[used, None] * shape.prior, shape.weight)

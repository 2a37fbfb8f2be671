"""How counts add and subtract, and a table of them whose memory follows its non-zero counts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar, cast

import numpy as np

from naively import _kernel
from naively.base import types
from naively.base.options import threads
from naively.base.types import Array, Arrays, Floats, Ids, Sparse, offsets_of, runs, sums_by

Native = TypeVar("Native", bound="_kernel._Table")

# Aggregates are updated in place if at most this share of the keys change, and sums are exact.
_SMALL_CHANGE, _EXACT_SUMS = 0.25, 2.0**53
# Copies of this many keys stay in the processor's cache, and reuse their memory.
_KEYS_AT_ONCE = 2**15


def narrow(numbers: Array) -> Array:
    """Numbers that are not negative, in the smallest unsigned type if they are whole."""
    largest = numbers.max(initial=0)
    if largest >= 2**32:
        return numbers
    narrowed = numbers.astype(np.min_scalar_type(int(largest)))
    return narrowed if np.array_equal(narrowed, numbers) else numbers


def stored(arrays: Arrays, name: str, *dtypes: type) -> Array:
    """The named array, which must be flat and of one of the types."""
    array = arrays.get(name)
    if array is None or array.ndim != 1 or array.dtype not in dtypes:
        raise ValueError(f"the array '{name}' is missing or of the wrong type")
    return array


def stored_whole(arrays: Arrays, name: str) -> Array:
    """The named array of whole numbers, as `narrow` gives them."""
    return stored(arrays, name, np.uint8, np.uint16, np.uint32)


def stored_offsets(arrays: Arrays, name: str, total: int) -> types.Offsets:
    """Where each run starts, from the named array of lengths, which must sum to `total`."""
    offsets = offsets_of(stored_whole(arrays, name))
    if offsets[-1] != total:
        raise ValueError(f"the array '{name}' sums to {offsets[-1]}, not {total}")
    return offsets


class Totals:
    """How many keys there are, and their count in each class."""

    def __init__(self, classes: int) -> None:
        self.size, self.by_class = 0, np.zeros(classes)

    def change(self, rows: Sparse, sign: int) -> None:
        """Add these keys' counts, or subtract them if `sign` is -1."""
        self.size += sign * len(rows)
        self.by_class = self.by_class + sign * sums_by(rows.indices, rows.values, rows.width)


class CountsOfCounts:
    """For each class, the distinct counts above zero, and how many keys have each."""

    def __init__(self, classes: int) -> None:
        self.by_class: list[tuple[Floats, Floats]] = [(np.zeros(0), np.zeros(0))] * classes

    def change(self, rows: Sparse, sign: int) -> None:
        sizes = np.bincount(rows.indices, minlength=rows.width)
        values, ends = rows.values[np.argsort(rows.indices, kind="stable")], sizes.cumsum()
        for number in sizes.nonzero()[0]:
            counts, keys = self.by_class[number]
            more, times = np.unique(values[: ends[number]][-sizes[number] :], return_counts=True)
            counts, places = np.unique(np.append(counts, more), return_inverse=True)
            keys = sums_by(places, np.append(keys, sign * times))
            self.by_class[number] = counts[keys > 0], keys[keys > 0]


Aggregate = TypeVar("Aggregate", Totals, CountsOfCounts)


class Addable(Protocol):
    """Counts by class that add and subtract in place, in time proportional to the operand."""

    def __init__(self, classes: int) -> None: ...

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or other.totals().shape != self.totals().shape:
            return False
        theirs = other.arrays()
        return all(np.array_equal(array, theirs[name]) for name, array in self.arrays().items())

    def totals(self) -> Floats:
        """The weight counted, with the classes along the last axis."""

    def add(self, other: Self) -> None: ...

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        """A value, and its class, whose count subtracting `other` would take below zero."""

    def subtract(self, other: Self) -> None:
        """Undo `add`. A shortfall raises ValueError and changes nothing."""

    def move_classes(self, positions: Ids, classes: int) -> None:
        """Renumber class i as `positions[i]`. -1 drops an empty class, or raises ValueError."""

    def arrays(self) -> Arrays:
        """The counts in the form that is saved, which is equal for equal counts."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
        """The inverse of `arrays`. Raises ValueError on arrays that it cannot have given."""


class CountTable(Addable, Generic[Native]):
    """A table of keys by classes. A key is an integer, unless a subclass maps it to a value.

    Where keys are asked for, None means all of them, and -1 or a key past the end is an empty row.
    """

    _native: Native

    def __len__(self) -> int:
        return len(self._native)

    @property
    def classes(self) -> int:
        return self._native.classes()

    def rows(self, keys: Ids | None = None) -> Sparse:
        """The keys' non-zero counts, with each row's classes in ascending order."""
        return Sparse(*self._native.rows(self._chosen(keys)), self.classes)

    def dense(self, keys: Ids | None = None) -> Floats:
        """The keys' counts, as (keys, classes)."""
        keys = self._chosen(keys)
        return self._native.dense(keys).reshape(len(keys), self.classes)

    def key_totals(self, keys: Ids | None = None) -> Floats:
        """Each key's count over all classes."""
        return self._native.key_totals(self._chosen(keys))

    def totals(self) -> Floats:
        """Each class's count over all keys."""
        return self._native.totals()

    def sizes(self) -> types.Offsets:
        """How many live keys each group has, from group 0 to the last that has any."""
        sizes = self._native.sizes()
        return sizes[: sizes.nonzero()[0].max(initial=0) + 1]

    def live(self) -> Ids:
        """The keys that have any count."""
        return self.key_totals().nonzero()[0].astype(np.int32)

    def aggregate(self, kind: type[Aggregate], least: int) -> Aggregate:
        """A cached aggregate over the keys whose total count is at least `least`."""
        if (kind, least) not in self._aggregates:
            aggregate = kind(self.classes)
            aggregate.change(self._frequent(None, least), 1)
            self._aggregates[kind, least] = aggregate
        return cast("Aggregate", self._aggregates[kind, least])

    def add(self, other: Self) -> None:
        """Add a table that has the same classes."""
        live = other.live()
        # An empty table is one block too, so that the kernel checks its classes.
        for theirs in (live[run] for run in runs(len(live), _KEYS_AT_ONCE)):
            mine = self._matching(other, theirs, create=True)
            with self._writing(mine):
                self._native.add(mine, other.rows(theirs).parts)

    def shortfall(self, other: Self) -> tuple[str, int] | None:
        """The first key, as text, and class that `subtract` would take below zero."""
        theirs = other.live()
        mine = self._matching(other, theirs, create=False)
        found = self._native.shortfall(mine, other.rows(theirs).parts)
        return None if found is None else (other._name(int(theirs[found[0]])), found[1])

    def above_last(self, other: Self) -> int | None:
        """A class that `subtract` would leave with more of some key than the last class has."""
        theirs = other.live()
        mine = self._matching(other, theirs, create=False)
        for some in runs(len(theirs), 2**20 // self.classes + 1):
            held = self.dense(mine[some])
            left = held - other.dense(theirs[some])
            if (above := (left > left[:, -1:] + 1e-9 * held[:, -1:]).any(axis=0)).any():
                return int(above.argmax())
        return None

    def subtract(self, other: Self) -> None:
        """Undo `add`. A shortfall raises ValueError and changes nothing.

        A count that may have been rounded becomes zero if less than 2**-48 of it is left.
        """
        theirs = other.live()
        mine = self._matching(other, theirs, create=False)
        with self._writing(mine):
            self._native.subtract(mine, other.rows(theirs).parts)

    def move_classes(self, positions: Ids, classes: int) -> None:
        with self._writing():
            self._native.move_classes(positions, classes)

    def _matching(self, other: Self, keys: Ids, *, create: bool) -> Ids:
        """This table's keys for some of another's."""
        return keys

    def _name(self, key: int) -> str:
        """The key, for a message."""
        return str(key)

    @cached_property
    def _aggregates(self) -> dict[tuple[type, int], Totals | CountsOfCounts]:
        return {}

    @contextmanager
    def _writing(self, keys: Ids | None = None) -> Iterator[None]:
        """Every change to the counts happens in here, which keeps the cached aggregates right.

        They are updated if the change is confined to a few `keys`, and dropped otherwise.
        """
        is_small = self._aggregates and keys is not None and len(keys) <= _SMALL_CHANGE * len(self)
        is_incremental = is_small and self._native.totals().sum() < _EXACT_SUMS
        kept = dict(self._aggregates) if is_incremental else {}
        self._aggregates.clear()
        for (_, least), aggregate in kept.items():
            aggregate.change(self._frequent(keys, least), -1)
        yield
        for (_, least), aggregate in kept.items():
            aggregate.change(self._frequent(keys, least), 1)
        self._aggregates.update(kept)

    def _frequent(self, keys: Ids | None, least: int) -> Sparse:
        totals = self.key_totals(keys)
        return self.rows(self._chosen(keys)[(totals >= least) & (totals > 0)])

    def _chosen(self, keys: Ids | None) -> Ids:
        return np.arange(len(self), dtype=np.int32) if keys is None else keys

    def _pack(self, keys: Ids | None) -> Arrays:
        rows = self.rows(keys)
        return {
            "sizes": narrow(np.diff(rows.offsets)),
            "classes": narrow(rows.indices),
            "counts": narrow(rows.values),
        }

    def _unpack(self, arrays: Arrays) -> None:
        """Add packed rows to keys 0, 1, 2 and so on."""
        classes = stored_whole(arrays, "classes")
        counts = stored(arrays, "counts", np.uint8, np.uint16, np.uint32, np.float64)
        offsets = stored_offsets(arrays, "sizes", len(counts))
        if len(classes) != len(counts):
            raise ValueError("there is not one class for each count")
        with self._writing():
            for start in range(0, len(offsets) - 1, _KEYS_AT_ONCE):
                ends = offsets[start : start + _KEYS_AT_ONCE + 1]
                keys, entries = np.arange(start, start + len(ends) - 1), slice(ends[0], ends[-1])
                cells = classes[entries].astype(np.int32), counts[entries].astype(np.float64)
                self._native.add(keys.astype(np.int32), (ends - ends[0], *cells, self.classes))
        if not np.isfinite(self._native.totals()).all():
            raise ValueError("the counts are too large to sum")


class Counts(CountTable[_kernel.Counts]):
    """A table whose keys are the numbers from 0 up to the largest that was counted."""

    def __init__(self, classes: int) -> None:
        self._native = _kernel.Counts(classes)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self._pack(None), self.classes)

    def count(self, keys: Ids, labels: Ids, weights: Floats | None) -> None:
        """Add each row's weight to its key and class. A key of -1 is skipped."""
        with self._writing():
            self._native.count(keys, labels, weights)

    def count_matrix(
        self, matrix: Sparse | Floats, labels: Ids, weights: Floats | None, *, presence: bool
    ) -> None:
        """Add weight x value to the key of each column; with `presence`, the weight if value > 0.

        A value that is negative or not finite raises ValueError and changes nothing.
        """
        with self._writing():
            if isinstance(matrix, Sparse):
                self._native.count_sparse(matrix.parts, labels, weights, presence, threads())
            else:
                self._native.count_dense(matrix, labels, weights, presence, threads())

    def groups(self, keys: Ids) -> Ids:
        """As `TermTally.groups`. Every key is in group 0, and has a pattern of its own."""
        return np.zeros_like(keys)

    def patterns(self) -> int:
        return len(self)

    def pattern_keys(self, keys: Ids) -> Ids:
        return keys

    def alike(self, size: int) -> tuple[Ids, Ids]:
        """Group the first `size` keys by equal counts: each key's group, and one key of each."""
        return _kernel.number_rows(self.rows(np.arange(size, dtype=np.int32)).parts)

    def arrays(self) -> Arrays:
        """Flat arrays to save, without the empty keys at the end."""
        return self._pack(np.arange(self.live().max(initial=-1) + 1, dtype=np.int32))

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
        """The table that gave `arrays`. Raises ValueError if no table could have."""
        counts = cls(classes)
        counts._unpack(arrays)
        return counts


def sum_rows(matrix: Sparse | Floats, table: Sparse | Floats) -> Floats:
    """matrix @ table, where a zero in the matrix adds nothing, even against an infinity."""
    if not isinstance(matrix, Sparse):
        if not isinstance(table, Sparse) and np.isfinite(table).all():
            return matrix @ table
        matrix = Sparse.of(matrix)
    if isinstance(table, Sparse):
        sums = _kernel.sum_sparse_rows(matrix.parts, table.parts, threads())
        return sums.reshape(len(matrix), table.width)
    sums = _kernel.sum_dense_rows(matrix.parts, table, threads())
    return sums.reshape(len(matrix), table.shape[1])


def sum_shared_rows(matrix: Sparse | Floats, places: Ids, table: Floats) -> Floats:
    """`sum_rows` of the matrix and `table[places]`."""
    if not isinstance(matrix, Sparse):
        return sum_rows(matrix, table[places])
    sums = _kernel.sum_shared_rows(matrix.parts, places, table, threads())
    return sums.reshape(len(matrix), table.shape[1])


def rarity(counts: Floats, unit: float) -> Floats:
    """1 for a value that was never seen, 1/2 for one that one row had, 1/3 for two, and so on."""
    # Counts are in fixed point, so subtracting a fractional weight can leave a residue.
    rarities: Floats = 1 / (1 + np.where(counts > 1e-6 * unit, counts / unit, 0))
    return rarities

"""The types that the layers hand to each other: arrays, records and a sparse matrix."""

from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar, dataclass_transform

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ids: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Hashes: TypeAlias = NDArray[np.uint64]
Integers: TypeAlias = NDArray[np.integer]
Array: TypeAlias = NDArray[Any]
# Floats of either precision. A formula that takes them keeps the one that it is given.
Reals: TypeAlias = Array
# Named flat arrays, as a model file holds counts.
Arrays: TypeAlias = dict[str, Array]
Code = TypeVar("Code", bound=np.integer)

# Combinations of codes are renumbered when there could be more than this many.
_MAX_COMBINATIONS = 2**20


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, frozen=True):
    """Frozen data. It is far quicker than a dataclass to define and to make, and can be saved."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


def sums_by(keys: NDArray[np.integer], values: Floats, length: int = 0) -> Floats:
    """The sum of the values that have each key. It is floats even when there are no values."""
    return np.bincount(keys, values, length).astype(float, copy=False)


def sorted_unique(values: NDArray[Code]) -> NDArray[Code]:
    """As `np.unique`, which hashes integers, and takes ten times as long as sorting them does."""
    ascending, is_first = np.sort(values), np.ones(len(values), bool)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return ascending[is_first]


def places_in_runs(keys: NDArray[np.integer]) -> Offsets:
    """Each key's place, from 0, among those equal to it. The keys are in ascending order."""
    sizes = np.bincount(keys)
    return np.asarray(np.arange(len(keys)) - np.repeat(sizes.cumsum() - sizes, sizes))


def offsets_of(lengths: Integers | Mask) -> Offsets:
    """Where consecutive items of these lengths start, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def runs(size: int, step: int) -> Iterator[slice]:
    """Runs of up to `step` among `size` rows. No rows make one run, which has their columns."""
    return (slice(at, min(at + step, size)) for at in range(0, max(size, 1), step))


def renumbered(codes: NDArray[Code], size: int) -> tuple[NDArray[Code], NDArray[Code]]:
    """Codes below `size`, renumbered from 0 without gaps; and the code behind each new number."""
    # Sorting costs about 16 times as much for each code as a lookup table does for each entry.
    if size > 16 * len(codes) + 1024:
        used, places = np.unique(codes, return_inverse=True)
        return places.astype(codes.dtype, copy=False), used
    occurs, index = np.zeros(size, bool), np.empty(size, codes.dtype)
    occurs[codes] = True
    used = np.flatnonzero(occurs).astype(codes.dtype, copy=False)
    index[used] = np.arange(len(used))
    return index.take(codes), used


def combined(columns: Sequence[NDArray[np.integer]]) -> tuple[Offsets, Offsets]:
    """Group rows by their codes in these columns: each row's group, and one row of each group."""
    numbers, size = np.zeros(len(columns[0]), np.int64), 1
    for codes in columns:
        width = int(codes.max(initial=0)) + 1
        if size * width > _MAX_COMBINATIONS:
            numbers, used = renumbered(numbers, size)
            size = len(used)
        numbers *= width
        numbers += codes
        size *= width
    numbers, used = renumbered(numbers, size)
    examples = np.empty(len(used), np.int64)
    examples[numbers] = np.arange(len(numbers))
    return numbers, examples


class Sparse(Record):
    """Compressed sparse rows, so that counting and scoring need not import SciPy.

    Values are floats, except that a user's matrix of int64 is not copied unless it has to be.
    `io.batch.tidied` converts it, and sums the entries that share a row and a column.
    """

    offsets: Offsets
    indices: Ids
    values: Floats
    width: int
    # Whether a row may hold a column more than once.
    may_repeat: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def parts(self) -> tuple[Offsets, Ids, Floats, int]:
        """The matrix as the kernel takes it."""
        return self.offsets, self.indices, self.values, self.width

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.indices.nbytes + self.values.nbytes

    def __getitem__(self, rows: slice | Offsets) -> "Sparse":
        """A view of consecutive rows, or a copy of the rows at these indices."""
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            return self._with_entries(offsets - offsets[0], slice(offsets[0], offsets[-1]))
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = offsets_of(lengths)
        entries = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return self._with_entries(offsets, entries)

    def row_of_entries(self) -> Offsets:
        """The row that each stored entry is in."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def where(self, keep: Mask) -> "Sparse":
        """The same rows with only the entries that `keep` marks."""
        return self._with_entries(offsets_of(keep)[self.offsets], keep)

    def _with_entries(self, offsets: Offsets, entries: Mask | Offsets | slice) -> "Sparse":
        """New rows, made of some of the stored entries."""
        indices, values = self.indices[entries], self.values[entries]
        return Sparse(offsets, indices, values, self.width, self.may_repeat)

    @staticmethod
    def of(matrix: "Sparse | Floats") -> "Sparse":
        """A matrix in sparse form, whichever form it has."""
        if isinstance(matrix, Sparse):
            return matrix
        rows, columns = np.nonzero(matrix)
        offsets = np.searchsorted(rows, np.arange(len(matrix) + 1))
        return Sparse(offsets, columns.astype(np.int32), matrix[rows, columns], matrix.shape[1])


def fixed_point(x: Floats) -> Floats:
    """Round to multiples of 2**-32, whose sums are exact and so the same in any order."""
    # From 2**20 on a double has no finer bits, and scaling it could overflow.
    small = np.clip(x, -(2.0**20), 2.0**20)
    return np.where(small == x, np.rint(small * 2.0**32) * 2.0**-32, x)

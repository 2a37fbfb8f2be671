"""The evidence of tables: a row falls in a cell, whose counts give its log lift or log likelihood.

Arrays here have the classes first, since with few classes NumPy is far faster along the cells.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from naively.base.types import Floats, Ids, Mask, Offsets, Reals, Record
from naively.model.counts import CountTable
from naively.model.evidence import Evidence, Family, LeftOut, Part, Ratio
from naively.model.shapes import Axis, Lookup
from naively.model.tally import Tally
from naively.schema import Rows

# A table's axes, each cell's slot on each axis, and each cell's key.
Layout: TypeAlias = tuple[tuple[Axis, ...], Ids, Ids]

# The usual smoothing, in units of a distinct row's weight.
SMOOTHING = 0.4
# Stands in for a smoothing of 0, as no weight can be fitted to infinite evidence.
MIN_SMOOTHING = 1e-12
_CACHED_NUMBERS = 2**10


def lift(counts: Reals, expected_shares: Reals, smoothing: float) -> Reals:
    """(n_c + α) / (n × share_c + α), the observed over the expected count, as (classes, cells)."""
    smoothing = max(smoothing, MIN_SMOOTHING)
    expected: Reals = counts.sum(axis=0) * expected_shares
    expected += smoothing
    return np.divide(counts + smoothing, expected, out=expected)


def shares(counts: Reals) -> Reals:
    """Each class's share of each cell, or 0 where a cell is empty."""
    totals = counts.sum(axis=0)
    return counts / np.where(totals > 0, totals, 1)


def without(counts: Reals, own: Reals | None) -> Reals:
    """The leave-one-out counts: each cell's, less its `own` weight."""
    if own is None:
        return counts
    left: Reals = counts - own
    return np.maximum(left, 0, out=left)


def cross_logs(
    cell: Reals, first: Reals, last: Reals, prior: Reals, smoothing: float
) -> list[Reals]:
    """The two log lifts of a cross, from the counts of its cells and of their two marginals."""
    if_independent = shares(prior * lift(first, prior, smoothing) * lift(last, prior, smoothing))
    return [np.log(lift(cell, expected, smoothing)) for expected in (prior, if_independent)]


def counts_at(table: CountTable[Any], keys: Ids, own: Floats | None) -> Floats:
    return without(np.ascontiguousarray(table.dense(keys).T), own)


class Reading(NamedTuple):
    """The evidence and the counts of some cells."""

    logs: Sequence[Floats]  # one for each weight, as (classes, cells); 0 where unknown
    counts: Floats
    known: Mask


class CellFamily(Family, Record):
    """A family that sorts rows into cells. A cell's evidence is a weighted sum of its `logs`."""

    # Tells it apart, in a summary, from another family that reads the same feature.
    qualifier: ClassVar[str] = ""

    @property
    @abstractmethod
    def weights(self) -> Sequence[float]: ...

    @abstractmethod
    def locate(self, tally: Tally, rows: Rows) -> tuple[Offsets, Ids]:
        """Each row's index into the keys of some cells, and those keys."""

    @abstractmethod
    def read(self, tally: Tally, keys: Ids, own: Floats | None) -> Reading:
        """The evidence of the keys. `own`, as (classes, keys), is first taken from the counts."""

    @abstractmethod
    def layout(self, tally: Tally) -> Layout:
        """Every cell that can be evidence."""

    def ratio(self, tally: Tally, counts: Floats) -> Ratio | None:
        """The textbook's fraction for a cell with these counts, if that is its factor."""
        return None

    def read_left_out(self, tally: Tally, left_out: LeftOut) -> tuple[Reading, Offsets, Offsets]:
        """Leave-one-out evidence for each group of `LeftOut.alike`, followed by its two arrays."""
        codes, keys = self.locate(tally, left_out.rows)
        numbers, examples = left_out.alike(codes)
        own = np.ascontiguousarray(left_out.own[examples].T)
        return self.read(tally, keys[codes[examples]], own), numbers, examples

    def estimate(self, tally: Tally) -> "CellEvidence":
        return CellEvidence(self, tally)


class CellEvidence(Evidence):
    def __init__(self, family: CellFamily, tally: Tally) -> None:
        self._family, self._tally = family, tally
        # Keyed by the bytes of the cells' keys, which repeat for bins, and often for single rows.
        self._cache: dict[bytes, tuple[Floats, Mask]] = {}

    def score(self, rows: Rows) -> tuple[Floats, Mask]:
        codes, keys = self._family.locate(self._tally, rows)
        if found := self._cache.get(name := keys.tobytes()):
            log, known = found
        else:
            reading = self._family.read(self._tally, keys, None)
            log, known = self._sum(reading), reading.known
            if len(self._cache) * log.size < _CACHED_NUMBERS:
                self._cache[name] = log, known
        return log.take(codes, axis=1).T, known.take(codes)

    def leave_one_out(self, left_out: LeftOut) -> tuple[Floats, Mask]:
        reading, numbers, _ = self._family.read_left_out(self._tally, left_out)
        return self._sum(reading).take(numbers, axis=1).T, reading.known[numbers]

    def parts(self, row: Rows) -> list[Part]:
        family, tally = self._family, self._tally
        codes, keys = family.locate(tally, row)
        reading = family.read(tally, keys[codes], None)
        name, value = family.feature.name, family.feature.cell(row, 0)
        if not reading.known[0]:
            return [Part(name, value)]
        log, counts = self._sum(reading)[:, 0], reading.counts[:, 0]
        return [Part(name, value, log, counts=counts, ratio=family.ratio(tally, counts))]

    def shape(self) -> Lookup:
        return self._laid_out()[0]

    def _laid_out(self) -> tuple[Lookup, Ids]:
        """The shape, and the key of each of its lines."""
        family = self._family
        axes, slots, keys = family.layout(self._tally)
        reading = family.read(self._tally, keys, None)
        known = reading.known
        lines = slots[known], self._sum(reading).T[known], reading.counts.T[known]
        return Lookup(axes, *lines, sum(family.weights), family.qualifier), keys[known]

    def _sum(self, reading: Reading) -> Floats:
        terms = zip(self._family.weights, reading.logs, strict=True)
        return sum((weight * log for weight, log in terms), np.zeros(reading.counts.shape))

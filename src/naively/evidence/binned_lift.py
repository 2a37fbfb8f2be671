"""Numbers and dates in a tuned model: kernel-smoothed bins, and exact values."""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Offsets, renumbered
from naively.evidence.bins import Bins
from naively.evidence.lift import CellLifts, LiftFamily, Weight, lift, shares, without
from naively.evidence.shapes import Axis
from naively.options import Amount
from naively.schema import Rows
from naively.tally.histogram import Values
from naively.tally.tally import Tally

_NARROW, _WIDE = 0.05, 0.2  # kernel bandwidths
# Real data has heavier tails than a normal, so its log evidence against a class has this floor.
_MIN_LOG_NORMAL = -12
_MIN_VARIANCE = 1e-6


class BinnedLift(LiftFamily, msgspec.Struct, frozen=True, tag="binned"):
    """Three sources: bins under narrow and wide kernel smoothing, and pooled-variance normals."""

    feature: Values
    smoothing: Amount
    weights: tuple[Weight, Weight, Weight] = (1, 1, 1)

    def sources(self, tally: Tally) -> BinSources:
        return BinSources(self, tally)


class ExactValueLift(LiftFamily, msgspec.Struct, frozen=True, tag="spikes"):
    """How each exact value differs from the values around it, as a list price or a code does."""

    feature: Values
    smoothing: Amount
    weights: tuple[Weight] = (1,)

    qualifier: ClassVar = "exact value"

    def sources(self, tally: Tally) -> ExactValueSources:
        return ExactValueSources(self, tally)


def log_pooled_normals(
    z: Floats, weights: Floats, sums: Floats, squares: Floats, prior: float
) -> Floats:
    """log P(c|z) / P(c) for normal classes of one variance, from Σw, Σwz and Σwz² by class.

    `prior` is the weight of a pseudo-row with the whole column's mean and variance.
    """
    present = weights > 0
    means = sums / np.where(present, weights + prior, 1)
    scatter = (squares - sums * means).sum(axis=0) + prior
    total = weights.sum(axis=0) + prior
    variance = np.maximum(scatter / np.where(total > 0, total, 1), _MIN_VARIANCE)
    distances = np.square(z - means) / (2 * variance)
    log = np.where(present, distances, distances.max(axis=0)).min(axis=0) - distances
    log = np.where(present, log, 0)
    mixture = (shares(weights) * np.exp(log)).sum(axis=0)
    log -= np.log(np.where(mixture > 0, mixture, 1))
    return np.where(present, np.maximum(log, _MIN_LOG_NORMAL), 0)


class _Column:
    """A column of numbers with its bins, which are computed when first needed."""

    def __init__(self, settings: BinnedLift | ExactValueLift, tally: Tally) -> None:
        self._tally, self._smoothing = tally[settings.feature], settings.smoothing
        self._column = settings.feature.column

    @cached_property
    def _bins(self) -> Bins:
        return Bins(self._tally)

    @cached_property
    def _narrow(self) -> Floats:
        return self._bins.smoothed(_NARROW)


class BinSources(_Column):
    """A key is a bin, or -1 for an empty cell."""

    @cached_property
    def _wide(self) -> Floats:
        return self._bins.smoothed(_WIDE)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats, Floats]:
        z, counts = self._bins.standard_values(), self._bins.counts
        return z, (counts @ z)[:, None], (counts @ np.square(z))[:, None]

    def locate(self, rows: Rows) -> tuple[Offsets, Ids]:
        x = rows.numbers(self._column)
        codes = np.searchsorted(self._bins.edges, x, "right") + 1
        codes[np.isnan(x)] = 0
        return codes, np.arange(-1, len(self._bins), dtype=np.int32)

    def read(self, keys: Ids, own: Floats | None) -> CellLifts:
        bins, (z, sums, squares) = self._bins, self._moments
        z, totals = z[keys], without(bins.totals, own)
        known = (keys >= 0) & (len(bins) > 1) & totals.any(axis=0)
        if own is not None:
            sums, squares = sums - own * z, squares - own * np.square(z)
        logs = [
            np.log(lift(without(smooth.take(keys, axis=1), own), shares(totals), self._smoothing))
            for smooth in (self._narrow, self._wide)
        ]
        logs.append(log_pooled_normals(z, totals, sums, squares, self._smoothing))
        counts = without(bins.counts.take(keys, axis=1), own)
        return CellLifts([log * known for log in logs], counts, known)

    def layout(self) -> tuple[tuple[Axis, ...], Ids, Ids]:
        keys = np.arange(len(self._bins), dtype=np.int32)
        return (Axis(self._column, edges=self._bins.edges),), keys[:, None], keys


class ExactValueSources(_Column):
    """A key is one of the tally's runs of values, or -1."""

    def locate(self, rows: Rows) -> tuple[Offsets, Ids]:
        keys = self._tally.find(rows.numbers(self._column))
        codes, used = renumbered(np.add(keys, 1, dtype=np.int64), len(self._tally) + 1)
        return codes, (used - 1).astype(np.int32)

    def read(self, keys: Ids, own: Floats | None) -> CellLifts:
        counts = without(np.ascontiguousarray(self._tally.dense(keys).T), own)
        around = self._narrow.take(np.searchsorted(self._bins.cuts, keys, "right"), axis=1)
        log = np.log(lift(counts, shares(without(around, own)), self._smoothing))
        return CellLifts([log], counts, counts.sum(axis=0) > 0)

    def layout(self) -> tuple[tuple[Axis, ...], Ids, Ids]:
        lowest, highest = self._tally.bounds()
        keys = np.arange(len(lowest), dtype=np.int32)
        if not self._tally.level:
            return (Axis(self._column, points=lowest),), keys[:, None], keys
        beyond = np.nextafter(highest[highest < np.finfo(np.float64).max], np.inf)
        edges = np.union1d(lowest, beyond)
        slots = np.searchsorted(edges, lowest, "right").astype(np.int32)
        return (Axis(self._column, edges=edges),), slots[:, None], keys

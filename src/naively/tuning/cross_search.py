"""Greedy search for feature crosses: a discretizer, or an earlier cross, plus one discretizer.

A cheap screen looks for cells in which the model's residuals agree. The best few extensions get
their real leave-one-out evidence, and are proposed if its z-score passes a threshold.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Offsets, renumbered
from naively.evidence.cross_lift import cross_logs
from naively.evidence.lift import Reals, shares, without
from naively.tally.crosses import MAX_CROSSED, Discretizer, FeatureCross
from naively.tuning.sample import Sample
from naively.tuning.weights import FitTargets, systematic_sample, z_score

_SHORTLIST = 36
# Bounds a cross's tally, however many rows come.
_MAX_CELLS = 2**16
_MAX_RESIDUALS, _MAX_SCREENED = 2**13, 2**24
_MIN_RESIDUAL, _SCREEN_RIDGE = 0.03, 0.3
# The best of m independent, useless crosses reaches a z-score of about √(2 log m) by chance.
# Candidates are correlated, so the threshold is this share of that.
_THRESHOLD = 0.8
_MAX_SMOOTHING = 1e30


@dataclass
class Cross:
    """A candidate cross: indexes into the search's discretizers, and each row's cell."""

    members: tuple[int, ...]
    cells: Offsets
    # The best screen score of its extensions when it was last screened.
    best_score: float = math.inf


@dataclass(frozen=True, slots=True)
class Proposal:
    """One source of evidence from a candidate cross."""

    cross: Cross
    log: Reals
    # For each row: one over the count of its class in its cell, or 0 where it is alone there.
    leverage: Reals

    def z_score(self, p: Reals, targets: FitTargets) -> float:
        """The z-score of its gain over the probabilities `p`."""
        # The rows of a cell are each other's evidence, which adds variance for every cell.
        cells = targets.sample_weights @ (self.leverage * (1 - targets.at_labels(p)))
        return z_score(self.log, p, targets, extra_variance=2 * float(cells))


class CrossSearch:
    """The discretizers of a sample's columns, and the crosses that may yet be extended."""

    def __init__(
        self, discretizers: list[Discretizer], sample: Sample, smoothing: float, totals: Floats
    ) -> None:
        self._sample, self._smoothing = sample, min(smoothing / sample.unit, _MAX_SMOOTHING)
        # Single precision is twice as fast and enough to search. Scaled weights cannot overflow.
        self._own = np.ascontiguousarray(sample.left_out.own.T / sample.unit, np.float32)
        self._prior = shares(without((totals[:, None] / sample.unit).astype(np.float32), self._own))
        self.discretizers: list[Discretizer] = []
        self._codes: list[Offsets] = []
        for discretizer in discretizers:
            codes, slots = discretizer.read(sample.rows)
            codes, used = renumbered(codes, len(slots))
            if len(used) > 1:
                self.discretizers.append(discretizer)
                self._codes.append(codes)
        self._sizes = np.array([codes.max() + 1 for codes in self._codes], np.int64)
        self._columns = np.unique([d.column for d in self.discretizers], return_inverse=True)[1]
        self.threshold = _THRESHOLD * math.sqrt(2 * math.log(len(self._sizes) ** 2 / 2 + 20))
        root = Cross((), np.zeros(len(sample), np.int64))
        self._parents = [root, *(Cross((at,), codes) for at, codes in enumerate(self._codes))]

    def keep(self, cross: Cross) -> FeatureCross:
        """The feature of a cross, which is first in line to be extended from now on."""
        known = any(parent.members == cross.members for parent in self._parents)
        if len(cross.members) < MAX_CROSSED and not known:
            self._parents.insert(0, cross)
        return FeatureCross(tuple(self.discretizers[at] for at in cross.members))

    def has_seen_all(self) -> bool:
        return all(parent.best_score < math.inf for parent in self._parents)

    def proposals(self, p: Reals, targets: FitTargets) -> list[Proposal]:
        """The sources that pass the threshold, by descending z-score."""
        shortlist: dict[frozenset[int], tuple[Cross, int]] = {}
        for _, parent, added in sorted(self._screened(p), key=lambda entry: -entry[0]):
            if len(shortlist) < _SHORTLIST:
                shortlist.setdefault(frozenset((*parent.members, added)), (parent, added))
        passed = [
            (z, proposal)
            for parent, added in shortlist.values()
            for proposal in self._extended(parent, added)
            if (z := proposal.z_score(p, targets)) >= self.threshold
        ]
        return [proposal for _, proposal in sorted(passed, key=lambda entry: -entry[0])]

    def _screened(self, p: Reals) -> Iterator[tuple[float, Cross, int]]:
        """Extensions with Σ ((Σe)² - Σe²) / (Σe² + ridge) over their cells and classes.

        That is about 0 where the residuals e of different rows are unrelated.
        """
        rows, classes, residuals = self._residuals(p)
        # A pattern stands for many independent rows, so only one row's square is taken out.
        alone = self._own[self._sample.labels[rows], rows] / self._sample.scaled_weights[rows]
        starts = np.cumsum(self._sizes) - self._sizes
        slots = np.array([codes[rows] for codes in self._codes]) + starts[:, None]
        squared = np.tile(residuals**2 * alone, len(slots))
        residuals = np.tile(residuals, len(slots))
        width = int(self._sizes.sum())
        self._parents.sort(key=lambda parent: -parent.best_score)
        for parent in self._parents[: _MAX_SCREENED // max(slots.size, 1)]:
            pairs = parent.cells[rows] * len(p) + classes
            groups, used = renumbered(pairs, int(pairs.max(initial=0)) + 1)
            cells, size = (slots + groups * width).ravel(), len(used) * width
            sums, squares = np.bincount(cells, residuals, size), np.bincount(cells, squared, size)
            agreement = ((sums**2 - squares) / (squares + _SCREEN_RIDGE)).reshape(-1, width)
            scores = np.add.reduceat(agreement.sum(axis=0), starts) * self._allowed(parent)
            parent.best_score = scores.max()
            for added in np.argsort(-scores, kind="stable")[:_SHORTLIST].tolist():
                if scores[added] > 0:
                    yield scores[added], parent, added

    def _residuals(self, p: Reals) -> tuple[Offsets, Offsets, Floats]:
        """Rows, classes and values of a bounded sample of the residuals, drawn by their size."""
        sample = self._sample
        residuals = -p.astype(np.float64)
        residuals[sample.labels, np.arange(len(sample))] += 1
        residuals[np.abs(residuals) < _MIN_RESIDUAL] = 0
        # With two classes, the second's residuals are the first's, negated.
        residuals = (residuals[: 1 if len(p) == 2 else None] * sample.scaled_weights).ravel()
        drawn, scale = systematic_sample(np.abs(residuals), _MAX_RESIDUALS)
        classes, rows = np.divmod(drawn, len(sample))
        return rows, classes, residuals[drawn] * scale

    def _allowed(self, parent: Cross) -> Floats:
        """1 for each discretizer that may extend a cross, and otherwise 0."""
        taken = list(parent.members)
        fits = self._sizes * self._sizes[taken].prod() <= _MAX_CELLS
        # By itself, a category's value is a source already.
        new = True if taken else np.array([d.by != "value" for d in self.discretizers], bool)
        of_other_column = (self._columns != self._columns[taken, None]).all(axis=0)
        return np.where(fits & new & of_other_column, 1.0, 0.0)

    def _extended(self, parent: Cross, added: int) -> list[Proposal]:
        """The leave-one-out sources of a cross with one more discretizer."""
        last, size = self._codes[added], int(self._sizes[added])
        cells, _ = renumbered(parent.cells * size + last, (int(parent.cells.max()) + 1) * size)
        cell, first, second = map(self._leave_one_out_counts, (cells, parent.cells, last))
        logs = cross_logs(cell, first, second, self._prior, self._smoothing)
        leverage = cell.any(axis=0) / (cell[self._sample.labels, np.arange(len(cells))] + 1)
        cross = Cross((*parent.members, added), cells)
        return [Proposal(cross, log, leverage) for log in (logs if parent.members else logs[:1])]

    def _leave_one_out_counts(self, cells: Offsets) -> Reals:
        sample, size = self._sample, int(cells.max()) + 1
        pairs = sample.labels.astype(np.int64) * size + cells
        counts = np.bincount(pairs, sample.scaled_weights, len(self._own) * size).reshape(-1, size)
        return without(counts.astype(np.float32).take(cells, axis=1), self._own)

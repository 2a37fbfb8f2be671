"""Looking for the next join: one more cut on a single cut, or on a join found before.

A cheap screen looks for cells in which the model's errors agree. The best few extensions get their
real leave-one-out evidence, and are proposed if that corrects the errors beyond chance.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Offsets
from naively.evidence.cross_lift import cross_logs
from naively.evidence.lift import Reals, shares, without
from naively.tally.crosses import MAX_CROSSED, Discretizer, FeatureCross, renumbered
from naively.tuning.sample import Sample
from naively.tuning.weights import FitTargets, thinned, z_score

_SHORTLIST = 36
# Bounds a join's tally, however many rows come.
_MAX_CELLS = 2**16
_MAX_ERRORS, _MAX_SCREENED = 2**13, 2**24
_MIN_ERROR, _SCREEN_RIDGE = 0.03, 0.3
# The best of m idle joins reaches about √(2 log m) standard errors if they are independent.
# They overlap, and so the bar is this share of that.
_BAR = 0.8
_MAX_SMOOTHING = 1e30


@dataclass
class Cross:
    """Some cuts by number, and each row's cell."""

    cuts: tuple[int, ...]
    cells: Offsets
    # The best screen score of its extensions when it was last screened.
    outlook: float = math.inf


@dataclass(frozen=True, slots=True)
class Proposal:
    """One source of a join."""

    join: Cross
    log: Reals
    # For each row: one over the count of its class in its cell, or 0 where it is alone there.
    sway: Reals

    def sureness(self, p: Reals, targets: FitTargets) -> float:
        """In standard errors, how surely it would improve the probabilities `p`."""
        # Rows of a cell vouch for each other, which makes luck likelier the more cells there are.
        cells = targets.votes @ (self.sway * (1 - p[targets.labels, np.arange(len(self.sway))]))
        return z_score(self.log, p, targets, doubt=2 * float(cells))


class CrossSearch:
    """The cuts of a sample's columns, and the joins that may yet be extended."""

    def __init__(
        self, cuts: list[Discretizer], sample: Sample, smoothing: float, totals: Floats
    ) -> None:
        self._sample, self._smoothing = sample, min(smoothing / sample.unit, _MAX_SMOOTHING)
        # Single precision is twice as fast and enough for a search. In units of a row it has room.
        self._own = np.ascontiguousarray(sample.left_out.own.T / sample.unit, np.float32)
        self._prior = shares(without((totals[:, None] / sample.unit).astype(np.float32), self._own))
        self.cuts: list[Discretizer] = []
        self._codes: list[Offsets] = []
        sizes = []
        for cut in cuts:
            codes, slots = cut.read(sample.rows)
            codes, used = renumbered(codes, len(slots))
            if len(used) > 1:
                self.cuts.append(cut)
                self._codes.append(codes)
                sizes.append(len(used))
        self._sizes = np.array(sizes, np.int64)
        self._columns = np.unique([cut.column for cut in self.cuts], return_inverse=True)[1]
        self.bar = _BAR * math.sqrt(2 * math.log(len(self.cuts) ** 2 / 2 + 20))
        root = Cross((), np.zeros(len(sample), np.int64))
        self._parents = [root, *(Cross((cut,), codes) for cut, codes in enumerate(self._codes))]

    def keep(self, join: Cross) -> FeatureCross:
        """The feature of a join, which is first in line to be extended from now on."""
        known = any(parent.cuts == join.cuts for parent in self._parents)
        if len(join.cuts) < MAX_CROSSED and not known:
            self._parents.insert(0, join)
        return FeatureCross(tuple(self.cuts[cut] for cut in join.cuts))

    def has_seen_all(self) -> bool:
        return all(parent.outlook < math.inf for parent in self._parents)

    def proposals(self, p: Reals, targets: FitTargets) -> list[Proposal]:
        """The sources that clear the bar, from the surest down."""
        shortlist: dict[frozenset[int], tuple[Cross, int]] = {}
        for _, parent, cut in sorted(self._screened(p), key=lambda entry: -entry[0]):
            if len(shortlist) < _SHORTLIST:
                shortlist.setdefault(frozenset((*parent.cuts, cut)), (parent, cut))
        passed = [
            (sureness, proposal)
            for parent, cut in shortlist.values()
            for proposal in self._extended(parent, cut)
            if (sureness := proposal.sureness(p, targets)) >= self.bar
        ]
        return [proposal for _, proposal in sorted(passed, key=lambda entry: -entry[0])]

    def _screened(self, p: Reals) -> Iterator[tuple[float, Cross, int]]:
        """Extensions with Σ ((Σe)² - Σe²) / (Σe² + ridge) over their cells and classes.

        That is about 0 where the errors e of different rows are unrelated.
        """
        rows, classes, errors = self._errors(p)
        # A common pattern is many rows, which agree with each other as any others might.
        alone = self._own[self._sample.labels[rows], rows] / self._sample.votes[rows]
        starts = np.cumsum(self._sizes) - self._sizes
        slots = np.array([codes[rows] for codes in self._codes]) + starts[:, None]
        errors, squared = (np.tile(part, len(slots)) for part in (errors, errors**2 * alone))
        width = int(self._sizes.sum())
        self._parents.sort(key=lambda parent: -parent.outlook)
        for parent in self._parents[: _MAX_SCREENED // max(slots.size, 1)]:
            pairs = parent.cells[rows] * len(p) + classes
            groups, used = renumbered(pairs, int(pairs.max(initial=0)) + 1)
            cells, size = (slots + groups * width).ravel(), len(used) * width
            sums, squares = np.bincount(cells, errors, size), np.bincount(cells, squared, size)
            agreement = ((sums**2 - squares) / (squares + _SCREEN_RIDGE)).reshape(-1, width)
            scores = np.add.reduceat(agreement.sum(axis=0), starts) * self._allowed(parent)
            parent.outlook = scores.max()
            for cut in np.argsort(-scores, kind="stable")[:_SHORTLIST].tolist():
                if scores[cut] > 0:
                    yield scores[cut], parent, cut

    def _errors(self, p: Reals) -> tuple[Offsets, Offsets, Floats]:
        """The rows, classes and sizes of a bounded draw of the errors, which favours the large."""
        sample = self._sample
        errors = -p.astype(np.float64)
        errors[sample.labels, np.arange(len(sample))] += 1
        errors[np.abs(errors) < _MIN_ERROR] = 0
        # Of two classes, one has the other's errors.
        errors = (errors[: 1 if len(p) == 2 else None] * sample.votes).ravel()
        drawn, stands_for = thinned(np.abs(errors), _MAX_ERRORS)
        classes, rows = np.divmod(drawn, len(sample))
        return rows, classes, errors[drawn] * stands_for

    def _allowed(self, parent: Cross) -> Floats:
        """1 for each cut that may extend a join, and otherwise 0."""
        taken = list(parent.cuts)
        fits = self._sizes * self._sizes[taken].prod() <= _MAX_CELLS
        # By itself, a category's value is a source already.
        new = [bool(taken) or cut.by != "value" for cut in self.cuts]
        return np.where(fits & new & ~np.isin(self._columns, self._columns[taken]), 1.0, 0.0)

    def _extended(self, parent: Cross, cut: int) -> list[Proposal]:
        """The leave-one-out sources of a join with one more cut."""
        last, size = self._codes[cut], int(self._sizes[cut])
        cells, _ = renumbered(parent.cells * size + last, (int(parent.cells.max()) + 1) * size)
        cell, first, second = map(self._leave_one_out_counts, (cells, parent.cells, last))
        logs = cross_logs(cell, first, second, self._prior, self._smoothing)
        sway = cell.any(axis=0) / (cell[self._sample.labels, np.arange(len(cells))] + 1)
        join = Cross((*parent.cuts, cut), cells)
        return [Proposal(join, log, sway) for log in (logs if parent.cuts else logs[:1])]

    def _leave_one_out_counts(self, cells: Offsets) -> Reals:
        sample, size = self._sample, int(cells.max()) + 1
        pairs = sample.labels.astype(np.int64) * size + cells
        counts = np.bincount(pairs, sample.votes, len(self._own) * size).reshape(-1, size)
        return without(counts.astype(np.float32).take(cells, axis=1), self._own)

"""Finding the columns worth counting together, on a sample, before the full count.

Each round extends single cuts and the joins found so far by one more cut. A cheap screen looks for
cells in which the model's errors agree; the best few get their real leave-one-out evidence, and
stay if that corrects the errors beyond doubt.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from naively.arrays import Floats, Offsets
from naively.evidence.joint import joint_logs
from naively.evidence.lift import Reals, shares, without
from naively.options import Options
from naively.tally.joined import MOST_JOINED, Cut, Joined, renumbered
from naively.tally.plan import Plan
from naively.tuning import columns
from naively.tuning.cuts import cuts_of
from naively.tuning.sample import Sample
from naively.tuning.weights import (
    Targets,
    fit_weights,
    promise,
    stacked,
    step_towards,
    thinned,
)

_ROUNDS, _A_ROUND, _SHORTLIST = 6, 12, 36
_MOST_JOINS = _ROUNDS * _A_ROUND
# In standard errors. The best of thousands of idle joins seldom gets this far.
_LEAST_PROMISE = 3.2
_MOST_ROWS, _LEAST_ROWS_A_CLASS = 2**15, 5
_MOST_COLUMNS = 64
# Bounds a join's tally, however many rows come.
_MOST_CELLS = 2**16
_MOST_ERRORS, _MOST_SCREENED = 2**13, 2**24
_MOST_SMOOTHING = 1e30
_LEAST_ERROR, _SCREEN_RIDGE = 0.03, 0.3


@dataclass
class _Join:
    """Some cuts by number, and each row's cell."""

    cuts: tuple[int, ...]
    cells: Offsets
    # The best screen score of its extensions when it was last screened.
    outlook: float = math.inf


def find_joins(features: Plan, sample: Sample, options: Options, threads: int) -> list[Joined]:
    """The joins that add to the single columns in `features`."""
    classes = len(sample.classes)
    sample = sample.first(min(_MOST_ROWS, columns.most_rows(features, classes, _MOST_JOINS)))
    if not features or classes < 2 or sample.votes.sum() < _LEAST_ROWS_A_CLASS * classes:
        return []
    tally = sample.counted(features, threads)
    offer = columns.offer(tally, sample, options)
    strongest = sorted(offer.strengths, key=lambda name: -offer.strengths[name])[:_MOST_COLUMNS]
    cuts = [cut for name in strongest for cut in cuts_of(name, sample.rows, tally, sample.unit)]
    search = _Search(cuts, sample, columns.smoothing_of(options, sample.unit), tally.weights)
    if not search.cuts:
        return []

    targets, extra_ridge = sample.targets(tally), columns.ridge_of(sample, extra=True)
    evidence, default, ridge = stacked(offer.candidates, targets, spare=_MOST_JOINS)
    singles = len(default)
    default = np.pad(default, (0, _MOST_JOINS))
    ridge = np.pad(ridge, (0, _MOST_JOINS), constant_values=extra_ridge)
    fit = fit_weights(evidence[:singles], targets, default[:singles], ridge[:singles])
    found: list[Joined] = []
    for _ in range(_ROUNDS):
        p = np.exp(fit.log).astype(np.float32)
        starts: list[float] = []
        for join, log in search.proposals(p, targets):
            if len(starts) < _A_ROUND and promise(log, p, targets) >= _LEAST_PROMISE:
                # Taking part of the step at once keeps near-copies of this join out.
                starts.append(step_towards(log, p, targets, extra_ridge))
                p = shares(p * np.exp(starts[-1] * log))
                evidence[singles + len(found)] = log
                found.append(search.keep(join))
        if starts:
            used, start = slice(singles + len(found)), np.append(fit.weights, starts)
            fit = fit_weights(evidence[used], targets, default[used], ridge[used], start)
        elif search.has_seen_all():
            break
    return list(dict.fromkeys(compress(found, fit.weights[singles:] > 0)))


class _Search:
    """The cuts of a sample's columns, and the joins that may yet be extended."""

    def __init__(self, cuts: list[Cut], sample: Sample, smoothing: float, totals: Floats) -> None:
        self._sample, self._smoothing = sample, min(smoothing / sample.unit, _MOST_SMOOTHING)
        # Single precision is twice as fast and enough for a search. In units of a row it has room.
        self._own = np.ascontiguousarray(sample.left_out.own.T / sample.unit, np.float32)
        self._prior = shares(without((totals[:, None] / sample.unit).astype(np.float32), self._own))
        self.cuts: list[Cut] = []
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
        root = _Join((), np.zeros(len(sample), np.int64))
        self._parents = [root, *(_Join((cut,), codes) for cut, codes in enumerate(self._codes))]

    def keep(self, join: _Join) -> Joined:
        """The feature of a join, which is first in line to be extended from now on."""
        known = any(parent.cuts == join.cuts for parent in self._parents)
        if len(join.cuts) < MOST_JOINED and not known:
            self._parents.insert(0, join)
        return Joined(tuple(self.cuts[cut] for cut in join.cuts))

    def has_seen_all(self) -> bool:
        return all(parent.outlook < math.inf for parent in self._parents)

    def proposals(self, p: Reals, targets: Targets) -> list[tuple[_Join, Reals]]:
        """Joins, each with one of its sources, from the most promising down."""
        shortlist: dict[frozenset[int], tuple[_Join, int]] = {}
        for _, parent, cut in sorted(self._screened(p), key=lambda entry: -entry[0]):
            if len(shortlist) < _SHORTLIST:
                shortlist.setdefault(frozenset((*parent.cuts, cut)), (parent, cut))
        ranked = []
        for parent, cut in shortlist.values():
            join, logs = self._extended(parent, cut)
            for log in logs:
                if (score := promise(log, p, targets)) >= _LEAST_PROMISE:
                    ranked.append((score, join, log))
        return [(join, log) for _, join, log in sorted(ranked, key=lambda entry: -entry[0])]

    def _screened(self, p: Reals) -> Iterator[tuple[float, _Join, int]]:
        """Extensions with Σ ((Σe)² - Σe²) / (Σe² + ridge) over their cells and classes.

        That is about 0 where the errors e of different rows are unrelated.
        """
        rows, classes, errors = self._errors(p)
        starts = np.cumsum(self._sizes) - self._sizes
        slots = np.array([codes[rows] for codes in self._codes]) + starts[:, None]
        width = int(self._sizes.sum())
        self._parents.sort(key=lambda parent: -parent.outlook)
        for parent in self._parents[: _MOST_SCREENED // max(slots.size, 1)]:
            pairs = parent.cells[rows] * len(p) + classes
            groups, used = renumbered(pairs, int(pairs.max(initial=0)) + 1)
            cells, size = (slots + groups * width).ravel(), len(used) * width
            spread = np.tile(errors, len(slots))
            sums, squares = np.bincount(cells, spread, size), np.bincount(cells, spread**2, size)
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
        errors[np.abs(errors) < _LEAST_ERROR] = 0
        # Of two classes, one has the other's errors.
        errors = (errors[: 1 if len(p) == 2 else None] * sample.votes).ravel()
        drawn, stands_for = thinned(np.abs(errors), _MOST_ERRORS)
        classes, rows = np.divmod(drawn, len(sample))
        return rows, classes, errors[drawn] * stands_for

    def _allowed(self, parent: _Join) -> Floats:
        """1 for each cut that may extend a join, and otherwise 0."""
        taken = list(parent.cuts)
        fits = self._sizes * self._sizes[taken].prod() <= _MOST_CELLS
        # By itself, a category's value is a source already.
        new = [bool(taken) or cut.by != "value" for cut in self.cuts]
        return (fits & new & ~np.isin(self._columns, self._columns[taken])).astype(np.float64)

    def _extended(self, parent: _Join, cut: int) -> tuple[_Join, list[Reals]]:
        """A join with one more cut, and its leave-one-out sources."""
        last, size = self._codes[cut], int(self._sizes[cut])
        cells, _ = renumbered(parent.cells * size + last, (int(parent.cells.max()) + 1) * size)
        cell, first, second = map(self._held_out_counts, (cells, parent.cells, last))
        logs = joint_logs(cell, first, second, self._prior, self._smoothing)
        return _Join((*parent.cuts, cut), cells), logs if parent.cuts else logs[:1]

    def _held_out_counts(self, cells: Offsets) -> Reals:
        sample, size = self._sample, int(cells.max()) + 1
        pairs = sample.labels.astype(np.int64) * size + cells
        counts = np.bincount(pairs, sample.votes, len(self._own) * size).reshape(-1, size)
        return without(counts.astype(np.float32).take(cells, axis=1), self._own)

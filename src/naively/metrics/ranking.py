"""Each class's curve, from the scores of all rows or, past a bound on memory, of a sample."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from naively.arrays import Floats, Ids, sums_by
from naively.curves import Curve

_MAX_SCORES = 2**22


class RankingSample:
    """Keeps rows' scores. Whenever they outgrow the bound, the largest classes lose a random half.

    So a rare class stays whole. The rows that are kept weigh as much as all of their class did.
    """

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._random = np.random.default_rng(0)
        # By true class, with one more for all unknown labels: the share kept, and the total weight.
        self._shares, self._totals = np.ones(classes + 1), np.zeros(classes + 1)
        self._size = 0
        # Each part holds rows of: a random number, the true class, the weight, the scores.
        self._parts: list[Floats] = []

    def add(self, scores: Floats, truth: Ids, weights: Floats) -> None:
        truth = truth.clip(0, self._classes)
        self._totals += sums_by(truth, weights, len(self._totals))
        draws = self._random.random(len(truth))
        self._parts.append(self._kept(np.column_stack([draws, truth, weights, scores])))
        self._size += self._parts[-1].size
        while self._size > _MAX_SCORES:
            rows = np.concatenate(self._parts)
            sizes = np.bincount(rows[:, 1].astype(np.intp), minlength=len(self._shares))
            self._shares[sizes > sizes.max() / 2] /= 2
            self._parts = [self._kept(rows)]
            self._size = self._parts[0].size

    def curves(self) -> Iterator[tuple[int, Curve]]:
        """The number and the curve of each class that has rows."""
        _, classes, weights, *scores = np.concatenate(self._parts).T
        truth = classes.astype(np.intp)
        kept = sums_by(truth, weights, len(self._totals))
        weights = weights * np.where(self._shares < 1, self._totals / kept.clip(1e-300), 1)[truth]
        for number in np.flatnonzero(kept[:-1]).tolist():
            yield number, Curve.of(scores[number], truth == number, weights)

    def _kept(self, rows: Floats) -> Floats:
        kept: Floats = rows[rows[:, 0] < self._shares[rows[:, 1].astype(np.intp)]]
        return kept

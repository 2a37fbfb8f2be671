"""ROC AUC, from the scores of all rows or, past a bound on memory, of a uniform sample."""

from __future__ import annotations

import numpy as np

from naively.arrays import Floats, Ids, Mask
from naively.model import Posterior

_MAX_SCORES = 2**22


def log_odds(posterior: Posterior) -> Floats:
    """Each class against the rest. Unlike probabilities, these do not round to a tie at 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        odds: Floats = posterior.log - np.log1p(-posterior.probabilities)
    odds[np.arange(len(odds)), posterior.winners] = posterior.margins()
    return odds


def roc_auc(scores: Floats, positive: Mask, weights: Floats) -> float | None:
    """The chance that a positive row outscores a negative one, with a tie as half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(ranks, weights * positive)
    negatives = np.bincount(ranks, weights * ~positive)
    pairs = positives.sum() * negatives.sum()
    below = np.cumsum(negatives) - negatives / 2
    return min(float(positives @ below / pairs), 1) if pairs else None


class RankingSample:
    """Keeps rows' scores. Whenever they outgrow the bound, a random half is dropped."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._random = np.random.default_rng(0)
        self._share = 1.0
        self._size = 0
        # Each part holds rows of: a random number, the true class, the weight, the scores.
        self._parts: list[Floats] = []

    def add(self, scores: Floats, truth: Ids, weights: Floats) -> None:
        draws = self._random.random(len(truth))
        self._parts.append(np.column_stack([draws, truth, weights, scores])[draws < self._share])
        self._size += self._parts[-1].size
        while self._size > _MAX_SCORES:
            self._share /= 2
            self._parts = [np.concatenate([p[p[:, 0] < self._share] for p in self._parts])]
            self._size = self._parts[0].size

    def aucs(self) -> list[float | None]:
        """Each class against the rest. None for a class with none of the rows, or all of them."""
        _, truth, weights, *scores = np.concatenate(self._parts).T
        present = set(np.unique(truth).tolist())
        return [
            roc_auc(scores[number], truth == number, weights) if number in present else None
            for number in range(self._classes)
        ]

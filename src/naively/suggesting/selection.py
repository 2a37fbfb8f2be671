"""Choosing rows that are unsure, typical of the unsure ones, and unlike each other.

docs/guides/few-labels.md has the method.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from naively.arrays import Floats, Offsets
from naively.model import Model
from naively.options import checked_count
from naively.schema import Rows
from naively.sources import Batch
from naively.suggesting.similarity import content_vectors
from naively.suggesting.suggestions import Suggestions, suggestions_of
from naively.tally.bags import Words
from naively.training.pool import Pool, draw_pool

# No more rows than this are scored, unless many are wanted.
_POOL_ROWS = 20_000
# How many rows are compared for each one wanted, and how many of those are not the least sure.
_CANDIDATES, _SURER = 15, 3
# Comparing takes quadratic memory, so rows are chosen this many at a time.
_AT_ONCE = 200
# A shorter list is the start of one this long, since few rows cannot show what is typical.
_MIN_WANTED = 20
_FEW_LABELS = 20


def suggest(model: Model, batches: Iterable[Batch], top: int, threads: int) -> Suggestions:
    """The `top` rows whose labels would teach the model most, the best first."""
    top = checked_count("top", top, 1)
    # The sample changes with each label learned, so that every row of a large input gets a turn.
    seed = int(model.tally.weights.sum())
    pool = draw_pool(model.schema, batches, max(_POOL_ROWS, _CANDIDATES * top), seed)
    if len(pool.positions):
        chunks = model.read([pool.batch])
        doubts = np.concatenate([_doubts(model, rows, threads) for rows in chunks])
        unsure = np.argsort(-doubts, kind="stable")[_ranks(len(doubts), max(top, _MIN_WANTED))]
        pool = pool.take(unsure)
        pool = pool.take(_varied(model, pool, doubts[unsure], top, threads))
    return suggestions_of(model, pool, threads)


def _doubts(model: Model, rows: Rows, threads: int) -> Floats:
    """1 - the gap between the two largest probabilities, or 1 where the model knows nothing."""
    posterior = model.posterior(rows, threads)
    others = posterior.probabilities
    if model.schema.multilabel:
        # Each label is a choice of its own, and the doubt is that of the least sure.
        others = np.minimum(others, 1 - others).max(axis=1, keepdims=True)
    else:
        others[np.arange(rows.size), posterior.winners] = 0
    is_informed = posterior.known & ~posterior.impossible & (len(model.classes) > 1)
    # Summed from the small probabilities, since the largest can round to 1.
    doubts = np.where(is_informed, others.sum(axis=1) + others.max(axis=1), 1)
    # After few labels, a text of new words may be of a new class, however sure the model is.
    untrained = _FEW_LABELS / (_FEW_LABELS + model.tally.total)
    for words in Words.among(model.tally.plan)[:1]:
        novelty = words.novelty(model.tally[words], rows, np.zeros(rows.size), 1, threads)
        if novelty is not None:
            doubts += (1 - doubts) * untrained * np.nan_to_num(novelty) ** 2
    return doubts


def _ranks(size: int, top: int) -> Offsets:
    """The ranks of the least sure rows, and of a few others, in case those are all alike."""
    if size <= _CANDIDATES * top:
        return np.arange(size)
    least = (_CANDIDATES - _SURER) * top
    return np.union1d(
        np.arange(least), np.geomspace(least, size - 1, _SURER * top).astype(np.int64)
    )


def _varied(model: Model, pool: Pool, doubts: Floats, top: int, threads: int) -> Offsets:
    """The positions in the pool of the rows to label. The least sure rows come first in it."""
    vectors = content_vectors(Rows(model.schema, pool.batch), threads)
    chosen, left = np.empty(0, np.int64), np.arange(len(doubts))
    while wanted := min(top - len(chosen), len(left), _AT_ONCE):
        near, earlier = left[: _CANDIDATES * _AT_ONCE], chosen[-_AT_ONCE:]
        rows = np.append(near, earlier)
        # Rows are alike if they share content, and also the classes that they may belong to.
        posterior = model.posterior(Rows(model.schema, pool.batch.take(rows)), threads)
        roots = np.exp(posterior.log / 2)
        alike = (vectors[rows] @ vectors[near].T).toarray()
        alike *= roots @ roots[: len(near)].T
        covered = alike[len(near) :].max(axis=0, initial=0)
        picks = _cover(alike[: len(near)], covered, doubts[near], pool.copies[near], wanted)
        chosen, left = np.append(chosen, near[picks]), np.delete(left, picks)
    return chosen


def _cover(
    alike: Floats, covered: Floats, doubts: Floats, copies: Offsets, count: int
) -> list[int]:
    """Greedy facility location: each pick is like the most doubt that is not yet covered."""
    weights, picks = doubts * copies, list[int]()
    # A row's gain only falls, so an old one is a bound, and only the highest must be renewed.
    gains = doubts * (alike @ weights)
    while len(picks) < count:
        best = int(gains.argmax())
        gains[best] = doubts[best] * ((alike[best] - covered).clip(0) @ weights)
        if gains[best] >= gains.max():
            picks.append(best)
            covered, gains[best] = np.maximum(covered, alike[best]), -1
    return picks

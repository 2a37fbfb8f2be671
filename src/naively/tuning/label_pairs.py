"""What a model of several labels is tuned on: pairs of a held-out row and a label.

A row is paired with all its own labels, and with a weighted sample of the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from naively.arrays import Floats, Mask, Offsets
from naively.evidence.lift import Reals
from naively.evidence.protocol import LeftOut
from naively.model import Model
from naively.schema import Rows
from naively.schema.label_sets import tagged
from naively.tally.bags import term_features
from naively.tuning.sample import Sample

# A label that a row lacks is always taken up to this rank, and after it ever more rarely.
_SURE_RANKS, _DECAY = 3, 1.4
_CELLS_AT_ONCE, _MAX_ROWS_AT_ONCE = 2**22, 4096
# Bounds on a fit: rows × labels, the terms looked up for all pairs, and pairs × unknowns.
_MAX_SCORES, _MAX_LOOKUPS, _MAX_EVIDENCE = 2**25, 30_000_000, 2**25
_TRIAL_ROWS = 200


@dataclass(frozen=True, slots=True)
class Pairs:
    """Pairs in the order of their rows. A weight makes up for the pairs that were not taken."""

    rows: Offsets
    labels: Offsets
    truth: Mask
    weights: Floats


def affordable(sample: Sample, model: Model, unknowns: int, threads: int) -> Sample:
    """As much of the sample as can be fitted in a few seconds."""
    first, labels = sample.first(_TRIAL_ROWS), len(model.labels)
    pairs = _chances(labels).sum() + len(tagged(first.rows).sets.indices) / len(first)
    readers = (f.reader(model.tally.parts[f]) for f in term_features(model.tally.plan))
    terms = sum(len(each.matrix(first.rows, threads).indices) for each in readers) / len(first)
    loads = labels / _MAX_SCORES, pairs * terms / _MAX_LOOKUPS, pairs * unknowns / _MAX_EVIDENCE
    return sample.first(max(int(1 / max(loads)), _TRIAL_ROWS))


def held_out_pairs(sample: Sample, model: Model, threads: int) -> Iterator[tuple[LeftOut, Pairs]]:
    """For each chunk of rows: what to leave out, and its pairs, which `model` helps to choose."""
    start, random = 0, np.random.default_rng(0)
    step = min(max(_CELLS_AT_ONCE // len(model.classes), 1), _MAX_ROWS_AT_ONCE)
    while start < len(sample):
        # Copies have one hash, and stay in one chunk.
        last = sample.hashes[min(start + step, len(sample)) - 1]
        chunk = slice(start, start := int(np.searchsorted(sample.hashes, last, "right")))
        rows = Rows(model.schema, sample.rows.batch.slice(chunk.start, chunk.stop))
        data = tagged(rows)
        has = data.has(model.classes.find(data.values), len(model.classes))
        has[:, -1] = True
        own = _own(has, sample.weights[chunk], sample.groups[chunk], sample.is_pattern[chunk])
        scores = np.tile(model.log_prior.astype(np.float32), (rows.size, 1))
        for evidence in model.evidence:
            scores += evidence.score(rows, threads)[0]
        pairs = _pairs(scores[:, :-1], has[:, :-1], random)
        weights = pairs.weights * sample.scaled_weights[chunk][pairs.rows]
        yield LeftOut(rows, np.zeros(rows.size, np.int32), own), replace(pairs, weights=weights)


def _own(has: Mask, weights: Floats, groups: Offsets, is_pattern: Mask) -> Floats:
    """A row is left out with its copies, unless it is a pattern: see `copies.py`."""
    own = has * weights[:, None]
    groups = groups - groups[0]
    copied = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if len(copied):
        _, starts, numbers = np.unique(groups[copied], return_index=True, return_inverse=True)
        own[copied] = np.add.reduceat(own[copied], starts)[numbers]
    own[is_pattern] = has[is_pattern] * weights[is_pattern, None].clip(0, 1)
    return own


def _chances(labels: int) -> Floats:
    chances: Floats = np.minimum(_SURE_RANKS / np.arange(1, labels + 1), 1) ** _DECAY
    return chances


def _pairs(scores: Reals, has: Mask, random: np.random.Generator) -> Pairs:
    chances = _chances(has.shape[1])
    ranked = np.argsort(np.where(has, np.float32(np.inf), -scores), axis=1)
    rows, ranks = np.divmod(
        np.flatnonzero(random.random(has.shape, np.float32) < chances), has.shape[1]
    )
    labels = ranked[rows, ranks]
    lacks, own = ~has[rows, labels], np.divmod(np.flatnonzero(has), has.shape[1])
    rows, labels = np.append(rows[lacks], own[0]), np.append(labels[lacks], own[1])
    weights, order = (
        np.append(1 / chances[ranks[lacks]], np.ones(len(own[0]))),
        np.argsort(rows, kind="stable"),
    )
    return Pairs(rows[order], labels[order], has[rows, labels][order], weights[order])

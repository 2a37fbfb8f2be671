"""A bounded random sample of the distinct rows that have no label."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from naively.arrays import Mask, Offsets
from naively.names import match
from naively.schema import Rows, Schema, row_hashes
from naively.schema.coding import coded
from naively.schema.hashing import Hashes
from naively.schema.label_sets import tagged
from naively.sources.batch import Batch, concatenate
from naively.sources.label_forms import is_lists

_MAX_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Pool:
    """A random sample of distinct rows. Of identical rows, it holds the first."""

    batch: Batch
    # Counted from 0 in the whole input.
    positions: Offsets
    copies: Offsets
    keys: Hashes
    # How many rows it was drawn from.
    total: int

    def take(self, rows: Offsets) -> Pool:
        arrays = self.positions[rows], self.copies[rows], self.keys[rows]
        return Pool(self.batch.take(rows), *arrays, self.total)


def draw_pool(schema: Schema, batches: Iterable[Batch], most: int, seed: int = 0) -> Pool:
    """Up to `most` rows that have no label. The choice does not depend on the input's order."""
    none = np.empty(0, np.int64)
    pool, start = Pool(Batch({}, 0), none, none, none.astype(np.uint64), 0), 0
    # Multiplying by an odd number permutes the hashes, so that each seed has its own smallest.
    factor = np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)
    for batch in batches:
        keys, wanted = row_hashes(Rows(schema, batch)) * factor, _has_no_label(schema, batch)
        positions = np.arange(start, start + batch.size)
        more = Pool(batch, positions, wanted.astype(np.int64), keys, int(wanted.sum()))
        more, start = _smallest(more, most), start + batch.size
        pool = _smallest(_joined(pool, more), most) if pool.batch.columns or pool.total else more
    return pool


def _has_no_label(schema: Schema, batch: Batch) -> Mask:
    for name in match([schema.label] if schema.label else [], batch.columns).values():
        if schema.multilabel and is_lists(batch.columns[name]):
            unweighted = msgspec.structs.replace(schema, weight=None)
            return np.asarray(np.diff(tagged(Rows(unweighted, batch)).sets.offsets) == 0)
        return coded(batch.columns[name], schema.missing).codes < 0
    return np.ones(batch.size, bool)


def _smallest(pool: Pool, most: int) -> Pool:
    """The distinct rows with the smallest keys, in the order of those."""
    rows = np.flatnonzero(pool.copies)
    _, first, same = np.unique(pool.keys[rows], return_index=True, return_inverse=True)
    copies = np.bincount(same, pool.copies[rows]).astype(np.int64)
    most = min(most, _MAX_BYTES * pool.batch.size // max(pool.batch.nbytes, 1) + 1)
    return replace(pool.take(rows[first[:most]]), copies=copies[:most])


def _joined(one: Pool, other: Pool) -> Pool:
    return Pool(
        concatenate([one.batch, other.batch]),
        np.append(one.positions, other.positions),
        np.append(one.copies, other.copies),
        np.append(one.keys, other.keys),
        one.total + other.total,
    )

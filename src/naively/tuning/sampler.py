"""Drawing the tuning sample: a bottom-k sample, of the rows with the smallest content hashes.

It does not depend on the order of the rows, two samples merge, and a row's copies stay together.
"""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from naively.arrays import Offsets, Sparse
from naively.schema import Rows, Schema, row_hashes
from naively.schema.labels import Labelled
from naively.sources.batch import Batch, concatenate
from naively.tally.classes import Classes
from naively.tuning.sample import Sample

_MAX_ROWS = 60_000
_MAX_BYTES = 16 * 2**20
_MAX_SCORES = 2**22
_MAX_BATCHES = 64
_ENTRY = np.dtype(
    [("hash", "u8"), ("label", "i4"), ("weight", "f8"), ("bytes", "i8"), ("at", "i8")]
)


class Sampler:
    """Takes rows, or other samplers, and keeps the sample of all that it was given."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._classes = Classes()
        self._total = 0.0
        # An entry's row is `at` its position in these, end to end. They also hold dropped rows.
        self._batches: list[Batch] = []
        self._held_bytes = 0
        self._entries = np.empty(0, _ENTRY)
        # No row with a hash above this is kept, so every kept row has all its copies.
        self._ceiling = np.uint64(np.iinfo(np.uint64).max)

    def add(self, data: Labelled) -> None:
        if not data.rows.size:
            return
        other = Sampler(self._schema)
        other._classes = Classes().including(data.values)
        entries = np.empty(data.rows.size, _ENTRY)
        entries["hash"] = row_hashes(data.rows)
        entries["label"] = other._classes.find(data.values)[data.labels]
        entries["weight"] = 1 if data.weights is None else data.weights
        entries["bytes"] = _sizes(data.rows)
        other._total, other._ceiling = float(entries["weight"].sum()), self._ceiling
        entries["at"], other._batches = np.arange(len(entries)), [data.rows.batch]
        other._keep(entries, self._absorb(entries, other._classes))
        other._compact()
        self.merge(other)

    def merge(self, other: Sampler) -> Sampler:
        """Add the rows of another sampler, which is consumed."""
        classes = self._classes.including(other._classes)
        for side in (self, other):
            side._entries["label"] = classes.find(side._classes)[side._entries["label"]]
        self._classes, self._total = classes, self._total + other._total
        self._ceiling = min(self._ceiling, other._ceiling)
        other._entries["at"] += sum(batch.size for batch in self._batches)
        self._batches += other._batches
        self._held_bytes += other._held_bytes
        entries = np.concatenate([self._entries, other._entries])
        self._keep(entries, np.flatnonzero(entries["hash"] <= self._ceiling))
        # Copying the rows at every merge would take longer than reading them did.
        if self._held_bytes > 2 * self._entries["bytes"].sum() or len(self._batches) > _MAX_BATCHES:
            self._compact()
        return self

    def sample(self, classes: Classes | None = None) -> Sample | None:
        """The sample, numbered by `classes` if given. None if no row had a label."""
        if not len(self._entries):
            return None
        (batch,) = self._compact()._batches
        classes, entries = classes or self._classes, self._entries
        labels = classes.find(self._classes)[entries["label"]]
        rows, weights, hashes = Rows(self._schema, batch), entries["weight"], entries["hash"]
        sample = Sample(rows, classes, labels, weights.copy(), hashes.copy(), self._total)
        return sample.first(_MAX_SCORES // len(classes))

    def _absorb(self, entries: NDArray[np.void], classes: Classes) -> Offsets:
        """Add the weight of copies of rows that are held, and say which others may be kept."""
        rows, held = np.flatnonzero(entries["hash"] <= self._ceiling), self._entries
        if not len(held):
            return rows
        hashes, labels = entries["hash"][rows], self._classes.find(classes)[entries["label"][rows]]
        at = np.searchsorted(held["hash"][:-1], hashes)
        copies = (held["hash"][at] == hashes) & (held["label"][at] == labels)
        held["weight"] += np.bincount(at[copies], entries["weight"][rows[copies]], len(held))
        return np.asarray(rows[~copies])

    def _keep(self, entries: NDArray[np.void], rows: Offsets) -> None:
        """Of these rows, merge duplicates, and keep the smallest hashes that fit."""
        if not len(rows):
            self._entries = entries[:0]
            return
        rows = rows[np.lexsort((entries["label"][rows], entries["hash"][rows]))]
        hashes, labels = entries["hash"][rows], entries["label"][rows]
        starts = np.flatnonzero(np.append(True, (np.diff(hashes) != 0) | (np.diff(labels) != 0)))
        distinct = entries[rows[starts]]
        distinct["weight"] = np.add.reduceat(entries["weight"][rows], starts)
        fitting = min(_MAX_ROWS, int(np.searchsorted(np.cumsum(distinct["bytes"]), _MAX_BYTES)))
        if fitting < len(distinct):
            # The first row that does not fit is the last one kept, so there is always one.
            self._ceiling = distinct["hash"][fitting]
        self._entries = distinct[distinct["hash"] <= self._ceiling]

    def _compact(self) -> Sampler:
        """Hold the entries' rows alone, in their order."""
        at = self._entries["at"]
        self._batches = [concatenate(self._batches).take(at)] if len(at) else []
        self._held_bytes, at[:] = int(self._entries["bytes"].sum()), np.arange(len(at))
        return self


def _sizes(rows: Rows) -> Offsets:
    """Roughly the memory that each row takes, whatever form it came in."""
    schema = rows.schema
    cells = sum(column.kind not in ("ignore", "counts") for column in schema.columns)
    sizes = np.full(rows.size, 8 * (cells + sum(column.width for column in schema.columns)))
    for name in schema.names("text"):
        texts = rows.texts(name)
        if isinstance(texts, list):
            sizes += np.fromiter((len(text or "") for text in texts), np.int64, rows.size)
        else:
            sizes += np.array([n or 0 for n in pc.utf8_length(texts).to_pylist()], np.int64)
    if schema.names("counts"):
        bag = rows.bag()
        sizes += 12 * np.diff(bag.offsets) if isinstance(bag, Sparse) else 8 * bag.shape[1]
    return sizes

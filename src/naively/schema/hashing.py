"""A hash of each row's content, independent of the platform and of the input's format."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from naively.arrays import Floats, Sparse
from naively.names import fold
from naively.schema.rows import Rows
from naively.sources.matrices import Matrix

Hashes: TypeAlias = NDArray[np.uint64]


def row_hashes(rows: Rows) -> Hashes:
    """A 64-bit hash of each row's used cells. Labels, weights and column order play no part."""
    return rows.cached("hashes", "", lambda _: _hashed(rows))


def column_hashes(rows: Rows, names: Iterable[str]) -> Iterator[Hashes]:
    """A hash of each cell, for each of these columns but the counts, in the order of the names."""
    columns = [rows.schema.by_name[name] for name in names]
    seeds = _mixed(_checksums([fold(column.name) for column in columns]))
    for column, seed in zip(columns, seeds, strict=True):
        if column.kind == "text":
            yield _mixed(_checksums(rows.texts(column.name)) ^ seed)
        elif column.kind == "category":
            coded = rows.categories(column.name)
            yield _mixed(_checksums([*coded.values, ""]) ^ seed)[coded.codes]
        elif column.kind == "vector":
            places = _mixed(np.arange(1, column.width + 1, dtype=np.uint64))
            yield _mixed(_mixed(_bits(rows.vectors(column.name)) ^ places).sum(axis=1) ^ seed)
        elif column.kind != "counts":
            yield _mixed(_bits(rows.numbers(column.name)) ^ seed)


def _hashed(rows: Rows) -> Hashes:
    total = np.zeros(rows.size, np.uint64)
    for hashes in column_hashes(rows, sorted(rows.schema.used)):
        total += hashes
    if rows.schema.names("counts"):
        total += _bag_hashes(rows.bag())
    return _mixed(total)


def _mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64, in place: each input bit flips about half of the output."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def _bits(values: Floats) -> Hashes:
    # Adding 0 turns -0.0 into 0.0. NaN has many bit patterns, and no cell is infinite.
    return np.fmin(values + 0.0, np.inf).view(np.uint64)


def _checksums(texts: pa.Array | list[str]) -> Hashes:
    """The length and CRC-32 of each text, without the spaces around it."""
    if isinstance(texts, list):
        encoded = (text.encode(errors="surrogatepass").strip() for text in texts)
        return np.array([len(text) << 32 | zlib.crc32(text) for text in encoded], np.uint64)
    texts = pc.ascii_trim_whitespace(texts).cast(pa.large_string())
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    view = memoryview(data or b"")
    sums = [(b - a) << 32 | zlib.crc32(view[a:b]) for a, b in pairwise(ends.tolist())]
    return np.array(sums, np.uint64)


def _bag_hashes(bag: Matrix) -> Hashes:
    sparse = Sparse.of(bag)
    positions = _mixed(sparse.indices.astype(np.uint64) + np.uint64(1))
    entries = _mixed(_bits(sparse.values) ^ positions)
    entries[sparse.values == 0] = 0
    running = np.zeros(len(entries) + 1, np.uint64)
    np.cumsum(entries, out=running[1:])
    return np.diff(running[sparse.offsets])

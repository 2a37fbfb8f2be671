"""The native kernel, built from kernel/. Arrays come back flat."""

from typing import TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from naively.base.types import Floats, Ids, Offsets

Bytes: TypeAlias = NDArray[np.uint8]
# A list, or offsets, bytes and which strings are not null.
Texts: TypeAlias = list[str] | tuple[Offsets, Bytes, Bytes | None]
# Offsets, indices, values and width.
SparseParts: TypeAlias = tuple[Offsets, Ids, Floats, int]

MAX_NGRAMS: int
PAGE_SIZE: int
OPENING_GROUP: int
STEM_GROUP: int
START_MARKER: str
END_MARKER: str
CHARACTERS_SIGN: str

class Tokenizer:
    def __init__(
        self,
        ngrams: int,
        stop_words: list[str],
        punctuation: bool,
        markers: bool,
        opening: int,
        stem: int,
        fold_variants: bool,
        unaccented: bool,
        characters: int,
        min_characters: int,
        pair_window: int,
        /,
    ) -> None: ...
    def terms(self, text: str, /) -> list[str]: ...
    def spans(self, text: str, /) -> list[tuple[int, int, str]]: ...

class _Table:
    def __len__(self) -> int: ...
    def classes(self) -> int: ...
    def nonzeros(self) -> int: ...
    def sizes(self) -> NDArray[np.int64]: ...
    def totals(self) -> Floats: ...
    def rows(self, keys: Ids, /) -> tuple[Offsets, Ids, Floats]: ...
    def dense(self, keys: Ids, /) -> Floats: ...
    def key_totals(self, keys: Ids, /) -> Floats: ...
    def add(self, keys: Ids, amounts: SparseParts, /) -> None: ...
    def subtract(self, keys: Ids, amounts: SparseParts, /) -> None: ...
    def shortfall(self, keys: Ids, amounts: SparseParts, /) -> tuple[int, int] | None: ...
    def move_classes(self, positions: Ids, classes: int, /) -> None: ...
    def count(self, keys: Ids, labels: Ids, weights: Floats | None) -> None: ...

class Counts(_Table):
    def __init__(self, classes: int, /) -> None: ...
    def count_sparse(
        self, matrix: SparseParts, labels: Ids, weights: Floats | None, presence: bool, threads: int
    ) -> None: ...
    def count_dense(
        self, matrix: Floats, labels: Ids, weights: Floats | None, presence: bool, threads: int
    ) -> None: ...

class _TermTable(_Table):
    def patterns(self) -> int: ...
    def pattern_keys(self) -> Ids: ...
    def patterns_of(self, ids: Ids, /) -> Ids: ...
    def write_index(self, threads: int, /) -> Bytes: ...
    def spell(self, ids: Ids, /) -> tuple[Offsets, Bytes]: ...
    def groups(self, ids: Ids, /) -> Bytes: ...
    def sorted(self, ids: Ids, /) -> Ids: ...
    def intern(self, values: Texts, /) -> Ids: ...
    def find(self, values: Texts, /) -> Ids: ...
    def count_texts(
        self,
        tokenizer: Tokenizer,
        texts: Texts,
        labels: Ids,
        weights: Floats | None,
        presence: bool,
        threads: int,
    ) -> None: ...
    def encode(
        self, tokenizer: Tokenizer, texts: Texts, presence: bool, threads: int, /
    ) -> tuple[tuple[Offsets, Ids, Floats], Floats]: ...
    def sum(
        self, tokenizer: Tokenizer, texts: Texts, table: Floats, presence: bool, threads: int, /
    ) -> tuple[Floats, Floats, Floats]: ...

class Terms(_TermTable):
    def __init__(self, classes: int, /) -> None: ...

class StoredTerms(_TermTable):
    def __init__(self, pages: Pages, classes: int, /) -> None: ...

class Pages:
    @overload
    def __init__(self, content: Bytes, checksums: NDArray[np.uint64], name: bytes, /) -> None: ...
    @overload
    def __init__(
        self, descriptor: int, start: int, checksums: NDArray[np.uint64], name: bytes, /
    ) -> None: ...

def checksums(pages: Bytes, /) -> NDArray[np.uint64]: ...
def has_repeats(matrix: SparseParts, /) -> bool: ...
def sum_overlaps(
    rows: SparseParts,
    later_shares: Floats,
    starts: Floats,
    ends: SparseParts,
    knots: Floats,
    slots: Ids,
    scales: Floats,
    into: NDArray[np.floating],
    /,
) -> None:
    """Write Σ weight × the length of an interval in a step to `into`, as (slots, classes, rows).

    An entry of `rows` is a weight for a curve, whose later share goes to the next curve. It has one
    start, and a row of ends by class. Each curve's steps between the knots have a slot and a scale.
    """

def sum_sparse_rows(matrix: SparseParts, table: SparseParts, threads: int, /) -> Floats: ...
def sum_dense_rows(matrix: SparseParts, table: Floats, threads: int, /) -> Floats: ...
def sum_shared_rows(matrix: SparseParts, places: Ids, table: Floats, threads: int, /) -> Floats: ...
def number_rows(matrix: SparseParts, /) -> tuple[Ids, Ids]: ...
def sum_moments(
    matrix: Floats, positions: Ids, labels: Ids, weights: Floats | None, classes: int, threads: int
) -> list[tuple[int, int, bytes]]: ...
def sum_distances(
    matrix: Floats,
    positions: Ids,
    limits: Floats,
    centres: Floats,
    scales: Floats,
    offsets: Floats,
    threads: int,
    /,
) -> Floats: ...
def find_bins(edges: Floats, numbers: Floats, /) -> Ids: ...
def sum_agreement(
    groups: Ids,
    slots: NDArray[np.uint16],
    values: NDArray[np.float32],
    squares: NDArray[np.float32],
    slot_count: int,
    ridge: float,
    threads: int,
    /,
) -> NDArray[np.float32]: ...
def grow(
    slots: NDArray[np.uint16],
    starts: Ids,
    ranks: Bytes,
    bags: Bytes,
    labels: Ids,
    sums: NDArray[np.float32],
    tries: int,
    min_rows: int,
    max_depth: int,
    threads: int,
    /,
) -> tuple[bytes, bytes]: ...

class Trees:
    def __init__(self, starts: Ids, ranks: Bytes, columns: Bytes, thresholds: Bytes, /) -> None: ...
    def descend(self, slots: NDArray[np.uint16], threads: int, /) -> Ids: ...

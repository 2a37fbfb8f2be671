"""Groups of similar rows, and the test of whether they were copied or recur by chance.

docs/methods/held-out.md describes both, and `grouping.py` acts on the result.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from naively.base import types
from naively.base.options import Kind
from naively.base.types import Floats, Ids, Mask, Offsets, places_in_runs, sorted_unique, sums_by
from naively.model import TermTally, Tokenizer
from naively.schema import Rows, row_hashes
from naively.schema.rows import column_hashes

# The positions of the two rows of each pair, as (2, pairs).
_Pairs: TypeAlias = Offsets
# For each row, the position of the first row of its group; and whether their sizes show copying.
_Found: TypeAlias = tuple[Offsets, Literal["copies", "similar"]] | None

_MAX_COPIES = 1000
# Rows are grouped at each of these distances in turn.
_DISTANCES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.27, 0.35, 0.45, 0.55)
# Without signs of copying, rows within this distance are still near copies if their `closeness` is
# this many times log(rows). Cells need more than words do, since columns are more correlated.
_NEAR, _SHARED_WORDS, _SHARED_CELLS = 0.45, 2.5, 3.5
# Numeric rows need far less if most have a neighbour this close, as repeated measurements do.
_TIGHT, _SHARED_BY_MOST, _MOST, _SHARED_POINTS = 0.2, 2, 0.6, 1.5
# The least share of the rows in groups that is reported: for "copies", and for "similar" rows.
_MIN_COPIED, MIN_RECURRING = 0.05, 0.1
# A group of more rows than both of these is a chain of loose links, and is not formed.
_MAX_GROUP, _MAX_GROUP_SHARE = 50, 0.05

# A row's sketch is this many of its rarest words. The first `_KEYS` find its candidate pairs.
_SKETCH, _KEYS = 64, 3
# A word unique to a row, such as an id, counts for only this share in that row's distances.
_LONE_WORD = 0.25
# A column with over this share of distinct values is left out when cells are compared.
_MAX_DISTINCT = 0.6
# With fewer dimensions, or fewer values in a column, points are close by chance.
_MIN_DIMENSIONS, _MIN_VALUES = 3, 20
_ORDERS, _HYPERPLANES = 8, 24
# The columns' statistics are estimated from this many rows.
_HEAD = 500
# A large sample is searched only if a pilot of one part in eight, or of this many rows, has groups.
_PILOT_PARTS, _MIN_PILOT, _PILOT_KEYS = 8, 2000, 50


def too_common(sizes: Offsets) -> Mask:
    """Which of these groups have a size that shows copying. None do unless many do.

    If rows are drawn independently and n(k) groups have k rows, then whatever the groups'
    probabilities, the expected counts obey n(k)² ≤ (1 + 1/k) n(k - 1) n(k + 1).
    """
    counts = np.bincount(capped := sizes.clip(1, _MAX_COPIES + 1), minlength=_MAX_COPIES + 3)
    k = np.arange(1, _MAX_COPIES + 2)
    two_below, below, n, above = (counts[k + step] for step in (-2, -1, 0, 1))
    # Allow twice the bound, and two standard errors on each count: for Poisson n, SE(√n) ≈ 0.5.
    bound = np.sqrt(2 * (1 + 1 / k)) * (np.sqrt(below) + 1) * (np.sqrt(above) + 1)
    # A random split of fixed-size groups, such as a product's sizes, breaks the bound too. But it
    # leaves many groups one row short, and their missing rows will recur as new rows.
    is_split = (k > 2) & (n < below * np.clip(0.7 * below / two_below.clip(1), 0.7, 2))
    breaks = (k > 1) & (k <= _MAX_COPIES) & (np.sqrt(n) - 1 > np.sqrt(bound)) & ~is_split
    common = breaks[capped - 1]
    return np.asarray(common & (4 * sizes[common].sum() >= sizes[sizes > 1].sum()))


def near_copies(rows: Rows, labels: Ids, sizes: Offsets, fraction: float) -> _Found:
    """The groups among distinct rows that occur `sizes` times each. None if they are few.

    The rows are this `fraction` of the input, and so lack some of their near copies.
    """
    if rows.size >= 2 * _MIN_PILOT:
        pilot, kept = _pilot(rows, max(rows.size // _PILOT_PARTS, _MIN_PILOT))
        part = Rows(rows.schema, rows.batch.take(pilot))
        if _search(part, labels[pilot], sizes[pilot], fraction * kept) is None:
            return None
    return _search(rows, labels, sizes, fraction) if rows.size > 1 else None


class _Links(types.Record):
    """Pairs of rows, how far apart they are from 0 to 1, and the nats that they share."""

    pairs: _Pairs
    distances: Floats
    shared: Floats
    needed: float = _SHARED_CELLS
    of_words: bool = False

    @property
    def closeness(self) -> Floats:
        return self.shared * (1 - self.distances)


def _search(rows: Rows, labels: Ids, sizes: Offsets, fraction: float) -> _Found:
    _, firsts, contents = np.unique(row_hashes(rows), return_index=True, return_inverse=True)
    copies = near = same = firsts[contents]
    most = least = _MIN_COPIED * fraction * sizes.sum()
    for links in _links(rows):
        excess, groups = _most_copied(links, same, labels, sizes)
        if excess > most:
            most, copies = excess, groups
        is_close = links.closeness >= links.needed * math.log(rows.size)
        near = _connected(near, links.pairs[:, is_close & (links.distances <= _NEAR)])
    are_copies = most > least
    groups = copies if are_copies else near
    is_chain = np.bincount(groups)[groups] > max(_MAX_GROUP, _MAX_GROUP_SHARE * rows.size)
    groups = np.where(is_chain, same, groups)
    share = np.average(np.bincount(groups, groups != same)[groups] > 0, weights=sizes)
    is_enough = share > fraction * (_MIN_COPIED if are_copies else MIN_RECURRING)
    return (groups, "copies" if are_copies else "similar") if is_enough else None


def _most_copied(
    links: _Links, groups: Offsets, labels: Ids, sizes: Offsets
) -> tuple[float, Offsets]:
    """How many rows are in `too_common` groups at the best distance, and the groups found there."""
    # With as many rows in each class, the classes themselves would be groups of one size.
    half_class = np.bincount(labels, sizes)[labels] / 2
    sizes_at, excesses = [], []
    for level in _levels(links, groups, sizes, math.inf):
        totals = np.bincount(level, sizes, len(level)).astype(np.int64)
        totals, most = totals[totals > 0], half_class[totals > 0]
        sizes_at.append(common := totals[too_common(totals) & (totals <= most)])
        excesses.append(int(common.sum()))
    # Copies stand apart from other rows, and so show about equally at two successive distances.
    excess = max(min(two) if min(two) >= 0.75 * max(two) else 0 for two in pairwise(excesses))
    if not excess:
        return 0, groups
    best = int(np.argmax(excesses))
    # The rows of a balanced design, such as every combination of some values, share too little.
    shared = links.shared if links.of_words else links.closeness
    shared = shared[links.distances <= _DISTANCES[best]]
    if not len(shared) or np.median(shared) < math.log(len(groups) / 4):
        return 0, groups
    levels = list(_levels(links, groups, sizes, float(np.median(sizes_at[best]))))
    return excess, levels[min(best + 1, len(levels) - 1)]


def _levels(links: _Links, groups: Offsets, sizes: Offsets, whole: float) -> Iterator[Offsets]:
    """Single-linkage groups at each distance. Two that both have `whole` rows are not joined."""
    for low, high in pairwise((-1, *_DISTANCES)):
        pairs = links.pairs[:, (links.distances > low) & (links.distances <= high)]
        is_open = np.bincount(groups, sizes)[groups[pairs]].min(axis=0) < whole
        yield (groups := _connected(groups, pairs[:, is_open]))


def _connected(groups: Offsets, pairs: _Pairs) -> Offsets:
    """The groups, joined wherever a pair spans two of them."""
    groups = groups.copy()
    while (pairs := pairs[:, groups[pairs[0]] != groups[pairs[1]]]).size:
        ends = groups[pairs]
        np.minimum.at(groups, ends.max(axis=0), ends.min(axis=0))
        while (groups[groups] != groups).any():
            groups = groups[groups]
    return groups


def _links(rows: Rows) -> Iterator[_Links]:
    """Pairs that are alike in their text, their counts, their cells, their numbers or a vector."""
    schema = rows.schema
    if texts := sorted(schema.names("text")):
        yield _word_links(*_words(rows, texts), rows.size, of_words=True)
    if schema.names("counts"):
        bag = types.Sparse.of(rows.bag())
        bag = bag.where(bag.values > 0)
        words = np.unique(bag.indices, return_inverse=True)[1]
        yield _word_links(bag.row_of_entries(), words, rows.size, of_words=True)
    names = _table_columns(rows)
    names = names[:: len(names) // _SKETCH + 1]
    most = _MAX_DISTINCT * rows.size
    cells = [h for h in column_hashes(rows, names) if len(sorted_unique(h)) <= most]
    if len(cells) > 1:
        words = np.unique(np.concatenate(cells), return_inverse=True)[1]
        owners = np.tile(np.arange(rows.size), len(cells))
        yield _word_links(owners, words, rows.size, of_words=False)
    numbers = (rows.numbers(name) for name in names if schema.by_name[name].kind == "number")
    varied = np.array([x for x in numbers if _is_continuous(x[:_HEAD])]).reshape(-1, rows.size)
    for points in (varied.T, *map(rows.vectors, sorted(schema.names("vector")))):
        if points.shape[1] >= _MIN_DIMENSIONS:
            yield _point_links(points)


def _table_columns(rows: Rows) -> list[str]:
    kinds: tuple[Kind, ...] = "category", "binary", "date", "number"
    return [name for kind in kinds for name in sorted(rows.schema.names(kind))]


def _words(rows: Rows, names: list[str]) -> tuple[Offsets, Offsets]:
    """The row and the number of each word, in all these text columns together."""
    tally, tokenizer, keys = TermTally(1), Tokenizer(), []
    for texts in map(rows.texts, names):
        labels = np.zeros(rows.size, np.int32)
        tally.count_texts(tokenizer, texts, labels, None, presence=True)
        words = tally.encode(tokenizer, texts, presence=True)[0]
        keys.append(words.row_of_entries() << 32 | words.indices)
    return _halves(keys[0] if len(keys) == 1 else sorted_unique(np.concatenate(keys)))


def _word_links(owners: Offsets, words: Offsets, rows: int, *, of_words: bool) -> _Links:
    """Pairs of rows that share a rare word. One that k other rows have is worth log(rows / k)."""
    frequencies = np.bincount(words)
    is_lone, order = frequencies[words] == 1, np.argsort(frequencies, kind="stable")
    sketches = _sketches(owners[~is_lone], np.argsort(order)[words[~is_lone]], rows, len(order))
    others = np.append(frequencies[order] - 1, rows).clip(1)
    worth, chance = np.log(rows / others).astype(np.float32), math.log(rows)

    pairs = _sharing_a_key(sketches, others)
    sides = sketches[pairs]
    both = np.sort(np.hstack([*sides]), axis=1)
    pair, place = np.nonzero((both[:, 1:] == both[:, :-1]) & (both[:, 1:] < len(order)))
    shared = sums_by(pair, worth[both[pair, place]].astype(float), len(both))
    # Words that are commoner than the last in a full sketch cannot be compared.
    last = sides[:, :, _SKETCH - 1 :].min(axis=(0, 2), initial=len(order))
    wholes = worth[sides].sum(axis=2, where=sides <= last[:, None])
    lone = _LONE_WORD * chance * np.bincount(owners[is_lone], minlength=rows)
    shorter, longer = np.sort(wholes + lone[pairs], axis=0) - shared
    # The rest of the longer text costs little, so that a quotation is near its original.
    unshared = shorter + np.minimum(longer, chance)
    distances = 1 - shared / (shared + unshared).clip(1e-9)
    return _Links(pairs, distances, shared, _SHARED_WORDS if of_words else _SHARED_CELLS, of_words)


def _sketches(owners: Offsets, words: Offsets, rows: int, filler: int) -> Ids:
    """Each row's lowest-numbered words in order, and then `filler` at least once."""
    owners, words = _halves(np.sort(owners << 32 | words))
    places = places_in_runs(owners)
    longest = places.max(initial=-1) + 1
    sketches = np.full((rows, min(longest, _SKETCH) + 1), filler, np.int32)
    kept = places < _SKETCH
    sketches[owners[kept], places[kept]] = words[kept]
    return sketches


def _sharing_a_key(sketches: Ids, others: Offsets) -> _Pairs:
    """Candidate pairs: rows that share a key word, and are adjacent when sorted by the rest."""
    is_key = np.zeros(len(others), bool)
    is_key[sketches[:, :_KEYS]] = True
    # Past its own keys, a row is listed only under rare ones: those of a text that it may quote.
    listed = (is_key & (others < 8))[sketches]
    listed[:, :_KEYS] = True
    row, place = np.nonzero(listed & (sketches < len(others) - 1))
    salts = np.random.RandomState(0).randint(2**16, size=len(others), dtype=np.uint16)
    rest = np.cumsum(salts[sketches[:, ::-1]], axis=1, dtype=np.uint16)[:, ::-1]
    word, following = sketches[row, [place, place + 1]].astype(np.int64)
    order = np.argsort(word << 40 | following << 16 | rest[row, place], kind="stable")
    pairs = np.array([order[:-1], order[1:]])
    pairs = row[pairs[:, np.equal(*word[pairs]) & (place[pairs].min(axis=0) < _KEYS)]]
    return np.array(_halves(sorted_unique(pairs.min(axis=0) << 32 | pairs.max(axis=0))))


def _point_links(points: Floats) -> _Links:
    """Close pairs of points, by random-hyperplane hashing. Two typical points are 1 apart."""
    filled = np.flatnonzero(~np.isnan(points).any(axis=1))
    if len(filled) < _MIN_VALUES:
        return _Links(np.empty((2, 0), np.int64), np.empty(0), np.empty(0))
    points, width = points[filled], points.shape[1]
    low, middle, high = np.quantile(points[:_HEAD], [0.1, 0.5, 0.9], axis=0)
    # Those quantiles of a normal distribution are 2.56 standard deviations apart.
    scale = np.where(high > low, high - low, 1) / 2.56 * np.sqrt(2 * width)
    scaled = ((points - middle) / scale).clip(-1e3, 1e3).astype(np.float32)
    # The legacy generator's numbers are the same in every release of NumPy.
    random, pairs, distances = np.random.RandomState(0), [], []
    for _ in range(_ORDERS):
        places = scaled @ random.standard_normal((width, _HYPERPLANES)).astype(np.float32)
        sides = places > random.standard_normal(_HYPERPLANES) / 3
        order = np.argsort(sides @ 2.0 ** np.arange(_HYPERPLANES) + np.arctan(places[:, 0]) / 4)
        pairs.append(filled[[order[:-1], order[1:]]])
        distances.append(np.linalg.norm(np.diff(scaled[order], axis=0), axis=1))
    apart = np.concatenate(distances)
    # Columns are correlated, so that they span fewer dimensions than their number.
    shared = min(width, 2.5 * math.sqrt(width)) * -np.log(apart.clip(1e-9))
    links = _Links(np.hstack(pairs), apart, shared)
    is_tight = (apart <= _TIGHT) & (links.closeness >= _SHARED_BY_MOST * math.log(len(filled)))
    is_repeated = len(sorted_unique(links.pairs[:, is_tight].ravel())) > _MOST * len(filled)
    return links.replace(needed=_SHARED_POINTS) if is_repeated else links


def _is_continuous(values: Floats) -> bool:
    """Whether a column has many values, and is not mostly one value or empty."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(len(counts) >= _MIN_VALUES and counts.max() <= len(values) / 4)


def _pilot(rows: Rows, size: int) -> tuple[Offsets, float]:
    """About `size` rows, and the share of their near copies that are among them.

    A table is sampled by a hash of a few coarse columns, so that near copies tend to stay together.
    """
    keys = np.zeros(rows.size, np.uint64)
    for name in () if rows.schema.names("text") else _table_columns(rows):
        if rows.schema.by_name[name].kind in ("category", "binary"):
            (cells,) = column_hashes(rows, [name])
        else:
            octiles = np.sort(rows.numbers(name)[:_HEAD])[:: _HEAD // 8]
            cells = octiles.searchsorted(rows.numbers(name)).astype(np.uint64)
        if len(sorted_unique(cells[:_HEAD])) <= _MAX_DISTINCT * _HEAD:
            keys = (keys + cells + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        if len(sorted_unique(keys[:_HEAD])) >= _PILOT_KEYS:
            return np.flatnonzero(keys <= np.partition(keys, size)[size]), 0.5
    return np.arange(size), size / rows.size


def _halves(keys: Offsets) -> tuple[Offsets, Offsets]:
    return keys >> 32, keys & 0xFFFFFFFF

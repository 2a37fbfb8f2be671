"""The strongest reasons behind the answers for many rows at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from naively.arrays import Floats, Ids, Offsets, sums_by
from naively.display.formatting import short
from naively.evidence.protocol import Evidence
from naively.evidence.shapes import Lexicon
from naively.model import Model
from naively.schema import Rows
from naively.tally.feature import EMPTY_CELL, Feature

_CELLS_AT_ONCE = 2**21
# Smaller log odds are rounding error, from evidence that is equal for the two classes.
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True, slots=True)
class Reason:
    """What one word or cell adds to the log odds of one class against another.

    In an `Explanation`, `times` is how often a word occurs in the row (`log_odds` covers every
    occurrence), and `counts` is how often each of the two classes had the value in training.
    """

    column: str
    value: str
    log_odds: float
    times: float = 1
    counts: tuple[float, float] | None = None

    def __str__(self) -> str:
        return f"{short(self.column)}={short(self.value) or EMPTY_CELL} ({self.log_odds:+.2f})"


class _Found(NamedTuple):
    """Reasons as parallel arrays. Only those from a lexicon have `words`."""

    rows: Offsets
    sources: Offsets
    words: NDArray[np.object_]
    log_odds: Floats


def runners_up(log: Floats, first: Offsets | Ids, count: int = 1) -> list[Offsets]:
    """Each row's `count` most probable classes other than `first`, in order.

    A model with one class gives that class again.
    """
    # Clipping ranks a class of probability 0 above those that are already taken.
    remaining, ranked = log.clip(np.finfo(np.float64).min), list[Offsets]()
    for _ in range(count):
        remaining[np.arange(len(log)), ranked[-1] if ranked else first] = -np.inf
        ranked.append(remaining.argmax(axis=1))
    return ranked


def log_ratio(favoured: Floats, against: Floats) -> Floats:
    """The difference of two log likelihoods. It is 0 where both are minus infinity."""
    with np.errstate(invalid="ignore"):
        return np.where(favoured == against, 0, favoured - against)


def reasons(
    model: Model, rows: Rows, most: int, favoured: Offsets, against: Offsets, threads: int = 1
) -> list[list[Reason]]:
    """Each row's `most` strongest reasons for its class in `favoured` over that in `against`.

    Under the Bernoulli model, a word's reason compares its presence with its absence.
    """
    lexicons = model.lexicons()
    # Sources that read the same columns give one reason together.
    cells: dict[tuple[str, tuple[str, ...]], list[tuple[Feature[Any], Evidence]]] = {}
    for feature, evidence in model.sources():
        if not evidence.lexicon():
            cells.setdefault((feature.name, feature.columns), []).append((feature, evidence))
    groups = [[evidence for _, evidence in group] for group in cells.values()]
    kept: list[_Found] = []
    size, step = 0, max(_CELLS_AT_ONCE // len(model.classes), 1)
    for found in _candidates(lexicons, groups, step, rows, favoured, against, threads):
        kept.append(found)
        size += len(found.rows)
        if size > 2 * most * rows.size + _CELLS_AT_ONCE:
            kept = [_strongest(kept, most)]
            size = len(kept[0].rows)
    chosen: list[list[Reason]] = [[] for _ in range(rows.size)]
    if not kept:
        return chosen

    best, features = _strongest(kept, most), [group[0][0] for group in cells.values()]
    for row, source, word, odds in zip(*(array.tolist() for array in best), strict=True):
        if source < len(lexicons):
            chosen[row].append(Reason(lexicons[source].column, word, odds))
        else:
            feature = features[source - len(lexicons)]
            chosen[row].append(Reason(feature.name, feature.cell(rows, row), odds))
    return chosen


def _candidates(
    lexicons: list[Lexicon],
    groups: list[list[Evidence]],
    step: int,
    rows: Rows,
    favoured: Offsets,
    against: Offsets,
    threads: int,
) -> Iterator[_Found]:
    """Every reason in favour, estimating `step` terms at a time. Lexicons are numbered first."""
    for number, lexicon in enumerate(lexicons):
        matrix = lexicon.matrix(rows, threads)
        row = matrix.row_of_entries()
        terms, places = np.unique(matrix.indices, return_inverse=True)
        odds = np.empty(len(places))
        for start in range(0, len(terms), step):
            log = lexicon.log(terms[start : start + step])
            selected = np.flatnonzero(places // step == start // step)
            line, of = places[selected] - start, row[selected]
            odds[selected] = log_ratio(log[line, favoured[of]], log[line, against[of]])
        odds *= matrix.values
        entries, owners, fractions, names = lexicon.reader.attribute(rows, matrix)
        keys = row[entries] * len(names) + owners
        _, first, together = np.unique(keys, return_index=True, return_inverse=True)
        # Keep the order of the text, which breaks ties between equally strong words.
        order = np.argsort(first)
        odds = sums_by(together, odds[entries] * fractions)[order]
        row, places = np.divmod(keys[first[order]], len(names))
        selected = np.flatnonzero(odds > _NEGLIGIBLE)
        words = np.array(names, object)[places[selected]]
        yield _Found(row[selected], np.full(len(selected), number), words, odds[selected])

    every = np.arange(rows.size)
    for number, group in enumerate(groups, len(lexicons)):
        log = np.sum([evidence.score(rows, threads)[0] for evidence in group], axis=0)
        odds = log_ratio(log[every, favoured], log[every, against])
        selected = np.flatnonzero(odds > _NEGLIGIBLE)
        source = np.full(len(selected), number)
        yield _Found(selected, source, np.empty(len(selected), object), odds[selected])


def _strongest(found: list[_Found], most: int) -> _Found:
    """The strongest of each row, by row and then by strength."""
    whole = _Found._make(map(np.concatenate, zip(*found, strict=True)))
    order = np.lexsort((-whole.log_odds, whole.rows))
    rows = whole.rows[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    order = order[ranks < most]
    return _Found._make(array[order] for array in whole)

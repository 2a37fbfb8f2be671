"""Each column's whole effect, and the strongest reasons behind the answers for many rows.

An effect is its own evidence, and its part of what it gives with others: docs/methods/tables.md.
"""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.answer.display import as_written, is_words, text_array
from naively.base.errors import inert
from naively.base.options import threads
from naively.base.types import Floats, Ids, Mask, Offsets, places_in_runs, renumbered, runs, sums_by
from naively.io.cells import distinct, from_numpy, from_strings, numbered, take, to_numpy
from naively.model import Categories, Evidence, Family, Feature, Lexicon, Model
from naively.model.bins import BinnedLift, Values
from naively.model.categories import CategoryLift
from naively.model.lift import SMOOTHING
from naively.model.tally import EMPTY_CELL
from naively.schema import Rows, Schema

_CELLS_AT_ONCE = 2**19
# Rows are ranked in slices of this size. Character n-grams give many more terms for each byte.
_BYTES_AT_ONCE, _CHARACTERS_COST = 2**18, 6
# Smaller log odds would be written as +0.00.
_VISIBLE = 0.005
# For each distinct reason that is wanted, this many are ranked, since many are left out.
_OVERLAPS = 10
_NONE = np.zeros(0, np.int64)
_MARGINALS: WeakKeyDictionary[Model, dict[str, Evidence]] = WeakKeyDictionary()


def log_ratio(favoured: Floats, against: Floats) -> Floats:
    """The difference of two log likelihoods. It is 0 where both are minus infinity."""
    with np.errstate(invalid="ignore"):
        return np.where(favoured == against, 0, favoured - against)


def is_shared(feature: Feature[Any]) -> bool:
    """Whether its evidence is shared out among columns, and is not simply one column's own."""
    return feature.columns != (feature.name,)


def column_odds(model: Model, rows: Rows, favoured: Offsets, against: Offsets) -> dict[str, Floats]:
    """The log odds that each column's cells give. They sum to all the evidence but terms."""
    every = np.arange(rows.size)

    def odds_of(log: Floats) -> Floats:
        return log_ratio(log[every, favoured], log[every, against])

    whole, shared = (defaultdict[str, Floats](lambda: np.zeros(rows.size)) for _ in range(2))
    for feature, evidence in model.by_feature:
        if evidence.lexicon():
            continue
        # A family's score is split equally among its columns, unless it says how.
        if not (parts := is_shared(feature) and evidence.by_column(rows)):
            log = evidence.score(rows)[0] / len(feature.columns)
            parts = [(column, log) for column in feature.columns]
        for column, log in parts:
            whole[column] += (odds := odds_of(log))
            if is_shared(feature):
                shared[column] += odds
    if not shared:
        return whole
    corrections, alone = np.zeros((len(whole), rows.size)), marginals(model)
    for correction, column in zip(corrections, whole, strict=True):
        if column in shared and column in alone:
            marginal = odds_of(alone[column].score(rows)[0])
            correction[:] = double_counting(whole[column], shared[column], marginal)
    return dict(zip(whole, _passed_on(np.array([*whole.values()]), corrections), strict=True))


def double_counting(whole: Floats, shared: Floats, marginal: Floats) -> Floats:
    """The part of an effect that comes from crosses and opposes what its value says in the data.

    It only takes back evidence that correlated columns have counted twice.
    """
    size = np.minimum(np.abs(whole), np.minimum(np.abs(shared), np.abs(marginal)))
    return np.where((whole * marginal < 0) & (whole * shared > 0), np.copysign(size, whole), 0)


def marginals(model: Model) -> dict[str, Evidence]:
    """What each column of a tuned model says by itself, whatever weight it was given."""
    if model not in _MARGINALS:
        plan, smoothing = model.tally.plan, model.options.smoothing_or(SMOOTHING)
        # Each has only the lift of its values, or of narrow bins.
        lifts: list[Family] = [CategoryLift(f, smoothing, (1,)) for f in Categories.among(plan)]
        lifts += [BinnedLift(f, smoothing, (1, 0, 0)) for f in Values.among(plan)]
        _MARGINALS[model] = {each.feature.name: each.estimate(model.tally) for each in lifts}
    return _MARGINALS[model]


def terms_name(feature: Feature[Any], schema: Schema) -> str:
    """The name of a column of terms: in brackets, if it is also that of another column."""
    taken = feature.name in schema.by_name and feature.name not in feature.columns
    return f"({feature.name})" if taken else feature.name


def _passed_on(effects: Floats, corrections: Floats) -> Floats:
    """The effects, as (columns, rows), with each correction moved to the columns it opposes."""
    result = effects.copy()
    for sign in (1, -1):
        given = (sign * corrections).clip(0)
        room = (-sign * (effects - corrections)).clip(0)
        totals = given.sum(axis=0), room.sum(axis=0)
        moved = np.minimum(*totals)
        given_share, room_share = (moved / np.where(total > 0, total, 1) for total in totals)
        result += sign * (room * room_share - given * given_share)
    return result


@dataclass(frozen=True, slots=True)
class Reason:
    """What one word or cell adds to the log odds of one class against another.

    A cell's log odds include its part of any feature cross that reads its column.
    In an `Explanation`, `times` is how often a word occurs in the row (`log_odds` covers every
    occurrence), and `counts` is how often each of the two classes had the value in training.
    """

    column: str
    value: str
    log_odds: float
    times: float = 1
    counts: tuple[float, float] | None = None

    def __str__(self) -> str:
        return _named(self.column, self.value) + _signed(self.log_odds)


def _named(column: str, value: str) -> str:
    return f"{inert(column)}={inert(value) or EMPTY_CELL}"


def _signed(log_odds: float) -> str:
    return f" ({log_odds:+.2f})"


class _Found(NamedTuple):
    """Reasons as parallel arrays. `origins` index columns, and `words` names (0 for a cell)."""

    rows: Offsets
    origins: Offsets
    words: Offsets | Ids
    log_odds: Floats

    def take(self, which: Offsets | Mask) -> "_Found":
        return _Found._make(array[which] for array in self)


# A slice of the rows; its reasons by row and then by strength; and the column and value that each
# of their `words` now stands for.
_Ranked: TypeAlias = tuple[slice, _Found, list[tuple[str, str]]]


@dataclass
class Ranker:
    """Finds each row's `most` strongest reasons for its class in `favoured` over that in `against`.

    For readability, it skips punctuation, and any phrase that shares a word with a stronger reason.
    Under the Bernoulli model, a word's reason compares its presence with its absence.
    """

    model: Model
    rows: Rows
    most: int
    favoured: Offsets
    against: Offsets

    def __post_init__(self) -> None:
        model, self.lexicons = self.model, self.model.lexicons()
        self.terms = [terms_name(each.vocabulary.feature, model.schema) for each in self.lexicons]
        self.cells = column_odds(model, self.rows, self.favoured, self.against)
        self.columns = [*self.terms, *self.cells]
        self.is_text = np.isin(self.columns, model.schema.names("text"))
        self.is_text[len(self.terms) :] = False

    def lists(self) -> list[list[Reason]]:
        found: list[list[Reason]] = [[] for _ in range(self.rows.size)]
        for span, (rows, _, keys, log_odds), pairs in self._slices():
            for row, key, odds in zip(rows + span.start, keys, log_odds, strict=True):
                column, value = pairs[key]
                found[row].append(Reason(column, value, float(odds)))
        return found

    def texts(self) -> list[pa.Array]:
        """Each row's first reason as text, its second, and so on; empty where it has no more."""
        pieces, join = [], pc.binary_join_element_wise
        for span, (rows, _, keys, log_odds), pairs in self._slices():
            amounts, amount = np.unique(log_odds.round(2), return_inverse=True)
            places = np.zeros((self.most, 2, len(self.favoured[span])), np.int64)
            places[places_in_runs(rows), :, rows] = np.column_stack([keys, amount]) + 1
            names = text_array(["", *(_named(*pair) for pair in pairs)])
            signed = text_array(["", *map(_signed, amounts.tolist())])
            taken = ((names.take(from_numpy(a)), signed.take(from_numpy(b))) for a, b in places)
            pieces.append([join(name, odds, names[0]) for name, odds in taken])
        return list(map(pa.concat_arrays, zip(*pieces, strict=True)))

    def _slices(self) -> Iterator[_Ranked]:
        """The reasons of a slice of the rows at a time, which bounds the memory."""
        size = self.rows.size
        tokenizers = (each.vocabulary.feature.tokenizer for each in self.lexicons)
        cost = _CHARACTERS_COST if any(each and each.characters for each in tokenizers) else 1
        step = size * _BYTES_AT_ONCE // (cost * self.rows.batch.nbytes + 1) + 1
        with ThreadPoolExecutor(threads()) as pool:
            yield from pool.map(self._rank, runs(size, step))

    def _rank(self, span: slice) -> _Ranked:
        rows, size = self.rows, len(self.favoured[span])
        if self.lexicons and size < rows.size:
            rows = Rows(rows.schema, rows.batch.slice(span.start, span.stop), partial=rows.partial)
        terms, names = self._term_reasons(rows, self.favoured[span], self.against[span])
        odds = np.reshape([each[span] for each in self.cells.values()], (len(self.cells), size))
        column, row = np.nonzero(odds >= _VISIBLE)
        cells = row, column + len(self.terms), np.zeros_like(row), odds[column, row]
        found = _Found._make(map(np.append, terms, cells))
        if self.is_text.any():
            found = self._without_overlaps(_strongest(found, self.most * _OVERLAPS), names)
        found = _strongest(found, self.most)
        keys, pairs = np.empty(len(found.rows), np.int64), list[tuple[str, str]]()
        for origin in np.flatnonzero(np.bincount(found.origins)).tolist():
            name, own = self.columns[origin], np.flatnonzero(found.origins == origin)
            if origin < len(self.terms):
                codes, words = numbered(names.take(from_numpy(found.words[own])))
                values = list(map(as_written if self.is_text[origin] else str, words.to_pylist()))
            else:
                codes, values = self._cell_values(name, found.rows[own] + span.start)
            keys[own] = codes + len(pairs)
            pairs += ((name, value) for value in values)
        return span, found._replace(words=keys), pairs

    def _term_reasons(
        self, rows: Rows, favoured: Offsets, against: Offsets
    ) -> tuple[_Found, pa.Array]:
        """Every word and phrase in favour, and the names that their numbers stand for."""
        names, credits = [from_strings([""])], [(_NONE, _NONE, _NONE, np.zeros(0))]
        for column, lexicon in zip(self.terms, self.lexicons, strict=True):
            matrix = lexicon.matrix(rows)
            row = matrix.row_of_entries()
            odds = _term_odds(lexicon, matrix.indices, favoured[row], against[row]) * matrix.values
            entries, owners, fractions, own = lexicon.vocabulary.attribute(rows, matrix)
            origins, word = np.full(len(owners), self.terms.index(column)), owners.astype(np.int64)
            word += sum(map(len, names))
            credits.append((row[entries], origins, word, odds[entries] * fractions))
            names.append(own)
        found = _Found._make(map(np.concatenate, zip(*credits, strict=True)))
        numbers, words = numbered(pa.concat_arrays(names))
        found = found._replace(words=numbers[found.words])
        # Numbering keeps the order of the text, which breaks ties between equally strong words.
        together = self._alike(found, found.words, len(words))
        first = np.flatnonzero(np.diff(np.maximum.accumulate(together), prepend=-1))
        odds = sums_by(together, found.log_odds)
        kept = np.flatnonzero(odds >= _VISIBLE)
        return found.take(first[kept])._replace(log_odds=odds[kept]), words

    def _alike(self, found: _Found, codes: Offsets | Ids, size: int) -> Ids:
        """Numbers, by first occurrence, that are equal where the row, origin and code are."""
        keys = (found.rows * len(self.terms) + found.origins) * size + codes
        return numbered(from_numpy(keys))[0]

    def _without_overlaps(self, ranked: _Found, names: pa.Array) -> _Found:
        """Without the words of a text that are punctuation, or that a stronger reason has."""
        phrases = np.flatnonzero(self.is_text[ranked.origins])
        split = pc.split_pattern(names.take(from_numpy(ranked.words[phrases])), " ")
        owner = phrases[to_numpy(pc.list_parent_indices(split), np.int64, 0)]
        codes, tokens = numbered(split.flatten())
        alike = self._alike(ranked.take(owner), codes, len(tokens))
        free, chosen = np.ones(len(ranked.rows), bool), np.zeros(len(ranked.rows), bool)
        free[owner[~np.array([*map(is_words, tokens.to_pylist())], bool)[codes]]] = False
        for _ in range(self.most):
            left = np.flatnonzero(free & ~chosen)
            chosen[left[np.diff(ranked.rows[left], prepend=-1) > 0]] = True
            is_taken = np.bincount(alike[chosen[owner]], minlength=len(alike)) > 0
            free[owner[is_taken[alike]]] = False
        return ranked.take(chosen)

    def _cell_values(self, name: str, picks: Offsets) -> tuple[Ids, list[str]]:
        """The distinct values that some rows have in a column, and the number of each row's."""
        rows, column = self.rows, self.model.schema.by_name.get(name)
        is_flat = column and column.kind != "vector"
        codes = distinct(take(rows.cells(name), picks))[0] if is_flat else picks
        _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        named = (partial(f.cell, rows) for f, _ in self.model.by_feature[::-1] if f.name == name)
        cell = next(named, partial(rows.cell, name))
        return codes.astype(np.int32), list(map(cell, picks[first].tolist()))


def _term_odds(lexicon: Lexicon, terms: Ids, favoured: Offsets, against: Offsets) -> Floats:
    """The log odds of each term, from the evidence of a bounded number of them at a time."""
    places, met = renumbered(terms, lexicon.vocabulary.span)
    odds, step = np.empty(len(places)), max(_CELLS_AT_ONCE // lexicon.vocabulary.classes, 1)
    for start in range(0, len(met), step):
        log = lexicon.log(met[start : start + step])
        some = np.flatnonzero((start <= places) & (places < start + step))
        line = places[some] - start
        odds[some] = log_ratio(log[line, favoured[some]], log[line, against[some]])
    return odds


def _strongest(found: _Found, most: int) -> _Found:
    """The strongest of each row, by row and then by strength."""
    # One sort of these keys finds a few more than are wanted, far sooner than `lexsort` can.
    keys, sizes = found.rows + 1 / (2 + found.log_odds), np.bincount(found.rows)
    last = sizes.cumsum() - sizes + sizes.clip(max=most) - 1
    found = found.take(np.flatnonzero(keys <= np.sort(keys)[last][found.rows]))
    found = found.take(np.lexsort((-found.log_odds, found.rows)))
    return found.take(places_in_runs(found.rows) < most)

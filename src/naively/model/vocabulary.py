"""Counts of terms by classes, how new a row's terms are, and which words each term came from."""

from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively import _kernel
from naively.base.errors import squeeze
from naively.base.options import threads
from naively.base.types import Arrays, Bytes, Floats, Ids, Offsets, Sparse, offsets_of, sums_by
from naively.io.cells import Cells, from_numpy, numbered, to_mask, to_numpy
from naively.model.counts import CountTable, narrow, rarity, stored, stored_offsets
from naively.model.tokenizer import DERIVED_GROUPS, MARKERS, Tokenizer, compiled, in_place

# Fewer terms are rebuilt from compressed arrays in a few hundredths of a second.
_INDEX_FROM = 200_000

_FEW_TERMS, _MOSTLY_DISTINCT = 10, 0.7
# Comparing spellings takes a pass over the terms: at most this many, and this many for each value.
_RESPELLED_TERMS, _TERMS_PER_VALUE = 2000, 20
_RESPELLED_CODES, _MAX_ZEROS = 200, 10


class TermTally(CountTable["_kernel._TermTable"]):
    """A table whose keys are the ids of terms, numbered as they arrived.

    A term is *live* while it has any count. One that is not keeps its id, but reads as unknown.
    With `presence`, a term counts once in a document.

    A large tally that was loaded stays in its file's index, where ids follow no useful order. A
    look-up reads a few pages of it, and anything over all the keys reads them all.
    """

    def __init__(self, classes: int) -> None:
        self._native = _kernel.Terms(classes)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unlike `arrays`, this keeps the ids, which tables built from the tally rely on.
        return self._from_packed, (self._pack_terms(self._chosen(None)), self.classes)

    @classmethod
    def of(cls, tokenizer: Tokenizer, texts: Cells) -> Self:
        """A tally of one class, which says how many of the texts have each term."""
        tally, labels = cls(1), np.zeros(len(texts), np.int32)
        tally.count_texts(tokenizer, texts, labels, None, presence=True)
        return tally

    def count_texts(
        self,
        tokenizer: Tokenizer,
        texts: Cells,
        labels: Ids,
        weights: Floats | None,
        *,
        presence: bool,
    ) -> None:
        """Add each document's weight to each of its terms."""
        with self._writing():
            self._native.count_texts(
                compiled(tokenizer), in_place(texts), labels, weights, presence, threads()
            )

    def count_values(self, values: Cells, codes: Ids, labels: Ids, weights: Floats | None) -> None:
        """Add row i's weight to the term `values[codes[i]]`. A code of -1 is skipped."""
        if len(codes) and not -1 <= codes.min() <= codes.max() < len(values):
            raise ValueError("a code is not the position of a value")
        ids = np.append(self._native.intern(in_place(values)), np.int32(-1))
        with self._writing():
            self._native.count(ids.take(codes), labels, weights)

    def find(self, values: Cells) -> Ids:
        """The id of each value, taken whole, or -1."""
        return self._native.find(in_place(values))

    def terms(self, ids: Ids | None = None) -> list[str]:
        """The text of each id."""
        terms: list[str] = self.term_array(ids).to_pylist()
        return terms

    def term_array(self, ids: Ids | None = None) -> pa.Array:
        offsets, data = self._native.spell(self._chosen(ids))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)

    def groups(self, ids: Ids | None = None) -> Ids:
        """Each term's group: n - 1 for an n-gram, or OPENING_GROUP or STEM_GROUP."""
        return self._native.groups(self._chosen(ids)).astype(np.int32)

    def totals(self) -> Floats:
        """The counts of all terms, as (groups, classes), for the groups of `sizes`."""
        groups = len(self.sizes())
        return self._native.totals()[: groups * self.classes].reshape(groups, self.classes)

    def encode(
        self, tokenizer: Tokenizer, texts: Cells, *, presence: bool
    ) -> tuple[Sparse, Floats]:
        """Documents by ids, holding how often each known term occurs; and lengths in tokens.

        A row's ids are in the order of `Tokenizer.terms`, not ascending.
        """
        rows, lengths = self._native.encode(
            compiled(tokenizer), in_place(texts), presence, threads()
        )
        return Sparse(*rows, len(self)), lengths

    def patterns(self) -> int:
        """How many `pattern_keys` there are."""
        return self._native.patterns()

    def pattern_keys(self, ids: Ids | None = None) -> Ids:
        """A key for every *pattern*, or each id's: a group and counts, which terms may share.

        These keys give counts and groups, but no text. In memory, they are just the terms' ids.
        """
        return self._native.pattern_keys() if ids is None else self._native.patterns_of(ids)

    def sum(
        self, tokenizer: Tokenizer, texts: Cells, table: Floats, *, presence: bool
    ) -> tuple[Floats, Floats, Floats]:
        """For each document: the sum of its known terms' rows, their number, and its tokens'.

        The table has a row for each of `pattern_keys`.
        """
        sums, known, lengths = self._native.sum(
            compiled(tokenizer), in_place(texts), table, presence, threads()
        )
        return sums.reshape(len(known), table.shape[1]), known, lengths

    def select(self, ids: Ids) -> Self:
        """A new tally of these distinct terms, numbered in the order given."""
        return self._from_packed(self._pack_terms(ids), self.classes)

    def prune(self, keep: int) -> bool:
        """Keep the `keep` most frequent terms, ties going by text, and say whether any went.

        A tally with more than `keep` ids is renumbered, even if no live term goes.
        """
        if len(self) <= keep:
            return False
        totals, kept = self.key_totals(), self.live()
        too_many = len(kept) > keep
        if too_many:
            first_out = np.partition(totals, -keep - 1)[-keep - 1]
            above = kept[totals[kept] > first_out]
            tied = self._native.sorted(kept[totals[kept] == first_out])
            kept = np.concatenate([above, tied[: keep - len(above)]])
        with self._writing():
            self._native = self.select(kept)._native
        return too_many

    def arrays(self) -> Arrays:
        """Flat arrays to save: the live terms, sorted."""
        return self._pack_terms(self._native.sorted(self.live()))

    @classmethod
    def from_arrays(cls, arrays: Arrays, classes: int) -> Self:
        tally = cls._from_packed(arrays, classes)
        ids = tally._chosen(None)
        if not arrays["sizes"].all() or not np.array_equal(tally._native.sorted(ids), ids):
            raise ValueError("the terms are not the live ones in order")
        return tally

    def index(self) -> Bytes | None:
        """The live terms as a hash table of whole pages, if they are many, and fit in one."""
        if self.sizes().sum() < _INDEX_FROM:
            return None
        index = self._native.write_index(threads())
        return index if len(index) else None

    @classmethod
    def from_index(cls, pages: _kernel.Pages, classes: int) -> Self:
        """The inverse of `index`, in a time that does not grow with the tally."""
        tally = cls(classes)
        tally._native = _kernel.StoredTerms(pages, classes)
        return tally

    def read_for(self, other: Self) -> None:
        """Read the pages of its index that adding `other` will need."""
        if isinstance(self._native, _kernel.StoredTerms):
            self.key_totals(self._matching(other, other.live(), create=False))

    @classmethod
    def _from_packed(cls, arrays: Arrays, classes: int) -> Self:
        tally = cls(classes)
        text = stored(arrays, "text", np.uint8)
        ids = tally._native.intern((stored_offsets(arrays, "lengths", len(text)), text, None))
        tally._unpack(arrays)
        if not len(ids) == len(arrays["sizes"]) == len(tally) == ids.max(initial=-1) + 1:
            raise ValueError("there is not one distinct term for each row of counts")
        return tally

    def _pack_terms(self, ids: Ids) -> Arrays:
        offsets, text = self._native.spell(ids)
        return {"text": text, "lengths": narrow(np.diff(offsets)), **self._pack(ids)}

    def _matching(self, other: Self, keys: Ids, *, create: bool) -> Ids:
        terms = (*other._native.spell(keys), None)
        return self._native.intern(terms) if create else self._native.find(terms)

    def _name(self, key: int) -> str:
        return self.terms(np.array([key], np.int32))[0]


def mean_rarity(known: Sparse, counts: Floats, lengths: Floats, unit: float) -> Floats:
    """The mean rarity of each row's `lengths` terms. Those in `known` have these counts."""
    seen = sums_by(known.row_of_entries(), known.values * (1 - rarity(counts, unit)), len(known))
    return 1 - seen / np.where(lengths > 0, lengths, np.nan)


def unseen_terms(tally: TermTally, terms: list[str]) -> tuple[list[str], int]:
    """As `Feature.unseen`, for these words or values."""
    unseen = list(compress(terms, (tally.find(terms) < 0).tolist()))
    return ([], 0) if unseen and rarely_repeats(tally) else (unseen, len(terms))


def rarely_repeats(tally: TermTally) -> bool:
    """Whether most words or values were seen only once, as an identifier's are."""
    return bool(tally.sizes()[0] > max(_FEW_TERMS, _MOSTLY_DISTINCT * tally.totals()[0].sum()))


def respelled(tally: TermTally, values: list[str]) -> tuple[str, str] | None:
    """The first pair of an unknown and a known value that differ only in case, spaces or zeros."""
    unknown = list(compress(values, (tally.find(values) < 0).tolist()))
    pairs = [(value, other) for value in unknown[:_RESPELLED_CODES] for other in _repadded(value)]
    pairs = list(compress(pairs, (tally.find([other for _, other in pairs]) >= 0).tolist()))
    if unknown and not pairs and len(tally) <= _RESPELLED_TERMS + _TERMS_PER_VALUE * len(values):
        known = {squeeze(term): term for term in tally.terms(tally.live())}
        pairs = [(value, term) for value in unknown if (term := known.get(squeeze(value)))]
    return pairs[0] if pairs else None


def _repadded(value: str) -> list[str]:
    """The codes that equal this one once a spreadsheet or pandas has made numbers of them."""
    if not value.replace(".", "", 1).isdigit():
        return []
    bare = value.lstrip("0") or "0"
    leading = [bare.zfill(len(bare) + zeros) for zeros in range(_MAX_ZEROS)]
    return leading + [value.rstrip("0") + "0" * zeros for zeros in range(3) if "." in value]


class Attribution(NamedTuple):
    """Parallel arrays: a share `fractions[i]` of `entries[i]` is credited to `names[owners[i]]`.

    A name may be listed more than once.
    """

    entries: Offsets
    owners: Ids
    fractions: Floats
    names: pa.Array


def to_words(
    own: Attribution, matrix: Sparse, texts: Cells, tokenizer: Tokenizer, tally: TermTally
) -> Attribution:
    """Pass on to the words of `texts` the credit that `own` gives to their terms in `matrix`.

    A term derived from a word, such as its stem or a character n-gram, belongs in equal parts to
    the row's words that give it. An n-gram with the start or the end of a text goes to its phrase.
    """
    splitter = tokenizer.words_only()
    found, rows = TermTally.of(splitter, texts), matrix.row_of_entries()
    words, in_texts = found.term_array(), found.encode(splitter, texts, presence=True)[0]
    derived, _ = tally.encode(tokenizer, words, presence=True)
    if not tokenizer.characters:
        # Beside the word itself, the single words that it gives include its unaccented spelling.
        derived = derived.where(np.isin(tally.groups(derived.indices), (0, *DERIVED_GROUPS)))
    credits = [_shared_out(rows, matrix.indices, derived, in_texts)]
    if tokenizer.pair_window:
        numbers, stems = numbered(pc.utf8_slice_codeunits(words, 0, tokenizer.stem))
        stemmed = Sparse(np.arange(len(words) + 1), numbers, np.ones(len(words)), len(stems))
        sides = _sides_of_pairs(own.names, stems)[own.owners]
        pairs = np.nonzero(sides >= 0)[0]
        halves, word, fractions = _shared_out(rows[pairs], sides[sides >= 0], stemmed, in_texts)
        credits.append((pairs[halves], word, fractions / 2))
    entries, word, fractions = map(np.concatenate, zip(*credits, strict=True))
    whole = np.flatnonzero(np.bincount(entries, minlength=len(own.owners)) == 0)
    return Attribution(
        np.append(whole, entries),
        np.append(own.owners[whole], len(own.names) + word),
        np.append(np.ones(len(whole)), fractions),
        pa.concat_arrays([pc.replace_substring_regex(own.names, MARKERS, ""), words]),
    )


def _shared_out(
    rows: Offsets, pieces: Ids, by_word: Sparse, in_texts: Sparse
) -> tuple[Offsets, Ids, Floats]:
    """For each piece and each word of its row that gives it: its position, the word, and a share.

    `by_word` has the pieces that each word gives, and `in_texts` the words of each row.
    """
    given = by_word[in_texts.indices.astype(np.int64)]
    giver = given.row_of_entries()
    keys = np.append(in_texts.row_of_entries()[giver], rows) * given.width
    keys += np.append(given.indices, pieces)
    of_given, of_wanted = np.split(numbered(from_numpy(keys))[0], [len(giver)])
    offsets = offsets_of(np.bincount(of_given, minlength=len(keys)))
    words = in_texts.indices[giver[np.argsort(of_given, kind="stable")]]
    found = Sparse(offsets, words, np.ones(len(words)), len(by_word))[of_wanted.astype(np.int64)]
    positions = found.row_of_entries()
    return positions, found.indices, 1 / np.diff(found.offsets)[positions]


def _sides_of_pairs(terms: pa.Array, stems: pa.Array) -> Ids:
    """The positions in `stems` of the two sides of each term, or -1 if it is not a pair."""
    is_pair, sides = pc.match_substring(terms, " "), np.full((len(terms), 2), -1, np.int32)
    split = pc.split_pattern(pc.utf8_slice_codeunits(terms.filter(is_pair), 1), " ").flatten()
    sides[to_mask(is_pair)] = to_numpy(pc.index_in(split, stems), np.int32, -1).reshape(-1, 2)
    return sides

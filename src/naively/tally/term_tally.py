"""Counts of terms by classes. A term is a token, an n-gram, or the whole value of a category."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from naively import _kernel
from naively.arrays import Floats, Ids, Sparse
from naively.tally.counts import CountTable
from naively.tally.packing import Arrays, narrow, stored, stored_offsets
from naively.text.strings import Strings, in_place
from naively.text.tokenizer import Tokenizer, compiled

# Fewer terms are rebuilt from compressed arrays in a few hundredths of a second.
_INDEX_FROM = 200_000


class TermTally(CountTable["_kernel._TermTable"]):
    """A table whose keys are the ids of terms, numbered as they arrived.

    A term is *live* while it has any count. One that is not keeps its id, but reads as unknown.
    With `presence`, a term counts once in a document. No result depends on `threads`.

    A large tally that was loaded stays in its file's index, where ids follow no useful order. A
    look-up reads a few pages of it, and anything over all the keys reads them all.
    """

    def __init__(self, classes: int) -> None:
        self._native = _kernel.Terms(classes)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unlike `arrays`, this keeps the ids, which tables built from the tally rely on.
        return self._from_packed, (self._pack_terms(self._chosen(None)), self.classes)

    def count_texts(
        self,
        tokenizer: Tokenizer,
        texts: Strings,
        labels: Ids,
        weights: Floats | None,
        *,
        presence: bool,
        threads: int,
    ) -> None:
        """Add each document's weight to each of its terms."""
        with self._writing():
            self._native.count_texts(
                compiled(tokenizer), in_place(texts), labels, weights, presence, threads
            )

    def count_values(
        self, values: Strings, codes: Ids, labels: Ids, weights: Floats | None
    ) -> None:
        """Add row i's weight to the term `values[codes[i]]`. A code of -1 is skipped."""
        if len(codes) and not -1 <= codes.min() <= codes.max() < len(values):
            raise ValueError("a code is not the position of a value")
        ids = np.append(self._native.intern(in_place(values)), np.int32(-1))
        with self._writing():
            self._native.count(ids.take(codes), labels, weights)

    def find(self, values: Strings) -> Ids:
        """The id of each value, taken whole, or -1."""
        return self._native.find(in_place(values))

    def terms(self, ids: Ids | None = None) -> list[str]:
        """The text of each id."""
        offsets, data = self._native.spell(self._chosen(ids))
        text = data.tobytes()
        return [text[start:end].decode() for start, end in pairwise(offsets.tolist())]

    def groups(self, ids: Ids | None = None) -> NDArray[np.uint8]:
        """Each term's group: n - 1 for an n-gram, or OPENING_GROUP or STEM_GROUP."""
        return self._native.groups(self._chosen(ids))

    def sizes(self) -> NDArray[np.int64]:
        """How many live terms each group has, from group 0 to the last that has any."""
        sizes = self._native.sizes()
        return sizes[: sizes.nonzero()[0].max(initial=0) + 1]

    def totals(self) -> Floats:
        """The counts of all terms, as (groups, classes), for the groups of `sizes`."""
        groups = len(self.sizes())
        return self._native.totals()[: groups * self.classes].reshape(groups, self.classes)

    def encode(
        self, tokenizer: Tokenizer, texts: Strings, *, presence: bool, threads: int
    ) -> tuple[Sparse, Floats]:
        """Documents by ids, holding how often each known term occurs; and lengths in tokens.

        A row's ids are in the order of `Tokenizer.terms`, not ascending.
        """
        rows, lengths = self._native.encode(compiled(tokenizer), in_place(texts), presence, threads)
        return Sparse(*rows, len(self)), lengths

    def patterns(self) -> int:
        """How many `pattern_keys` there are."""
        return self._native.patterns()

    def pattern_keys(self) -> Ids:
        """A key for each *pattern*: a group with a row of counts, which many terms may share.

        These keys give counts and groups, but no text. In memory, they are just the terms' ids.
        """
        return self._native.pattern_keys()

    def sum(
        self, tokenizer: Tokenizer, texts: Strings, table: Floats, *, presence: bool, threads: int
    ) -> tuple[Floats, Floats, Floats]:
        """For each document: the sum of its known terms' rows, their number, and its tokens'.

        The table has a row for each of `pattern_keys`.
        """
        sums, known, lengths = self._native.sum(
            compiled(tokenizer), in_place(texts), table, presence, threads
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
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], classes: int) -> Self:
        """The tally that gave `arrays`. Raises ValueError if no tally could have."""
        tally = cls._from_packed(arrays, classes)
        ids = tally._chosen(None)
        if not arrays["sizes"].all() or not np.array_equal(tally._native.sorted(ids), ids):
            raise ValueError("the terms are not the live ones in order")
        return tally

    def index(self, threads: int) -> NDArray[np.uint8] | None:
        """The live terms as a hash table, if they are many, and fit in one."""
        if self.sizes().sum() < _INDEX_FROM:
            return None
        index = self._native.write_index(threads)
        return index if len(index) else None

    @classmethod
    def from_index(cls, pages: _kernel.Pages, classes: int) -> Self:
        tally = cls(classes)
        tally._native = _kernel.StoredTerms(pages, classes)
        return tally

    def read_for(self, other: Self) -> None:
        if isinstance(self._native, _kernel.StoredTerms):
            self.key_totals(self._matching(other, other.live(), create=False))

    @classmethod
    def _from_packed(cls, arrays: Mapping[str, NDArray[Any]], classes: int) -> Self:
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

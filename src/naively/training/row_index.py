"""An in-memory index of every row's label, weight and hash, for data too large to hold."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from naively.base.options import Label, Options
from naively.base.types import Floats, Hashes, Ids, Mask, Offsets, Record
from naively.io.batch import Batch, Source
from naively.model.evidence import LeftOut
from naively.model.feature import Classes
from naively.model.model import Model
from naively.schema import Rows, Schema
from naively.schema.rows import group_hashes, grouped_row_hashes
from naively.training.data import changed_error, nothing_to_learn, sampler_of, warn_of_unlabelled
from naively.training.grouping import Groups, assign_folds
from naively.training.sample import Sampler, checked_rows

# If the tuning sample has near copies, they are searched for in one this many times as large.
_SCALE = 12
# Repeats in a smaller share of the rows are too few to test, and are taken for copies.
_FEW_REPEATS = 0.03


class RowIndex(Record, dict=True):
    """Each row's class, weight and content hash. A row that does not count has class -1."""

    source: Source
    classes: Classes
    labels: Ids
    weights: Floats
    hashes: Hashes
    # A number that a row shares with its named group, its copies or its near copies; or -1.
    groups: Offsets
    # The rows that have an exact copy, and not by chance.
    is_copied: Mask
    # The most weight that leave-one-out subtracts for a row: 1 if weights are frequencies.
    most_weight: float = np.inf

    @classmethod
    def of(cls, schema: Schema, source: Source, options: Options) -> "RowIndex":
        values, parts, unlabelled, sampler = list[Label](), [], 0, Sampler(schema)
        for batch in source.batches():
            data = checked_rows(schema, batch).by_set()
            sampler.add(data)
            codes, weights = np.full(batch.size, -1), np.zeros(batch.size)
            hashes, named = np.zeros((2, batch.size), np.uint64)
            codes[data.kept], weights[data.kept] = len(values) + data.labels, data.weights_or_ones
            hashes[data.kept] = grouped_row_hashes(data.rows)
            if (own := group_hashes(data.rows)) is not None:
                named[data.kept] = own
            parts.append((codes, weights, hashes, named))
            values += data.values
            unlabelled += data.unlabelled
        if (sample := sampler.sample()) is None:
            raise nothing_to_learn(source.name)
        warn_of_unlabelled(source.name, unlabelled)
        codes, weights, hashes, named = map(np.concatenate, zip(*parts, strict=True))
        labels = np.append(sample.classes.find(values), np.int32(-1))[codes]
        found = Groups.among(sample, options)
        if found.kind == "copies" and hashes.max() > sample.hashes[-1]:
            larger = sampler_of(schema, source.batches(), _SCALE).sample() or sample
            found = Groups.among(larger, options)

        _, contents, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
        is_copied = (sizes[contents] > 1) & (labels >= 0)
        if options.independent or is_copied.mean() >= _FEW_REPEATS:
            is_copied &= sizes[contents] <= found.distinct.per_draw
        groups = np.where(is_copied, len(found.sample) + contents, -1)
        if found.kind == "copies":
            at = found.sample.hashes[:-1].searchsorted(hashes)
            has_copy = np.bincount(found.numbers)[found.numbers[at]] > 1
            is_sampled = found.sample.hashes[at] == hashes
            groups = np.where(has_copy & is_sampled, found.numbers[at], groups)
        elif named.any():
            groups[labels >= 0] = np.unique(named[labels >= 0], return_inverse=True)[1]
        are_counts = found.distinct.per_draw == 1 and (sample.sizes == sample.weights).all()
        most = 1 if are_counts else np.inf
        return cls(source, sample.classes, labels, weights, hashes, groups, is_copied, most)

    @cached_property
    def usable(self) -> Mask:
        return self.labels >= 0

    def units(self) -> Offsets:
        """For each usable row, the number of its group, or one of its own. Order plays no part."""
        keys = [array[self.usable] for array in (self.weights, self.labels, self.hashes)]
        ranks, groups = np.argsort(np.lexsort(keys)), self.groups[self.usable]
        return np.unique(np.where(groups < 0, ranks, len(ranks) + groups), return_inverse=True)[1]

    def spread(self, of_usable: Ids) -> Ids:
        """A value for every row, which is -1 for one that does not count."""
        every = np.full(len(self.labels), -1, np.int32)
        every[self.usable] = of_usable
        return every

    def folds(self, count: int) -> Ids:
        """Each row's fold, or -1 if it does not count."""
        return self.spread(assign_folds(self.units(), self.labels[self.usable], count))

    def subset(self, chosen: Mask) -> Source:
        """The rows that `chosen` marks, which keep their row numbers."""

        def batches() -> Iterator[Batch]:
            if not chosen.any():
                return
            start = 0
            for batch in self.source.batches():
                marked, start = chosen[start : start + batch.size], start + batch.size
                if len(marked) < batch.size:
                    break
                if marked.any():
                    yield batch if marked.all() else batch.take(np.flatnonzero(marked))
            if start != len(chosen):
                raise changed_error(self.source.name)

        return Source(batches, self.source.name)

    def read(self, model: Model, chosen: Mask) -> Iterator[tuple[Rows, Offsets]]:
        """Chunks of the chosen rows, each with its rows' positions in the whole source."""
        positions, start = np.flatnonzero(chosen), 0
        for rows in model.read(self.subset(chosen).batches()):
            yield rows, positions[start : start + rows.size]
            start += rows.size

    def left_out(self, model: Model, chosen: Mask) -> Iterator[tuple[LeftOut, Offsets]]:
        """As `read`, with what to subtract from the model to score each row without itself."""
        numbers = model.classes.find(self.classes)
        for rows, positions in self.read(model, chosen):
            labels, own = numbers[self.labels[positions]], np.zeros((rows.size, len(model.classes)))
            own[np.arange(rows.size), labels] = self.weights[positions].clip(max=self.most_weight)
            yield LeftOut(rows, labels, own), positions

"""Tuning and measuring a model whose rows come in groups: copies, near copies, or the user's own.

Rows are independent draws unless the user ties them together, or their groups' sizes show that they
were copied. Rows that have a near copy are also scored both with it in the counts and without it.
"""

import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from naively.base.errors import Message, NaivelyError, shown, warn
from naively.base.options import Label, Options
from naively.base.types import Floats, Hashes, Ids, Mask, Offsets, Record, sums_by
from naively.io.batch import Batch, Source
from naively.model import Classes, LeftOut, Model, Posterior, Tally, TermTally
from naively.model.history import NearCopyScores
from naively.schema import Rows, Schema
from naively.schema.rows import column_hashes, group_hashes, grouped_row_hashes
from naively.training import tuner
from naively.training.data import changed_error, nothing_to_learn, sampler_of, warn_of_unlabelled
from naively.training.held_out import counting_only, leave_one_out, marks_of
from naively.training.near_copies import MIN_RECURRING, near_copies
from naively.training.sample import Sample, Sampler, checked_rows, is_brief

# Named groups are split into folds. The first few tune the model, and the rest plan it.
_FOLDS, _TUNING_FOLDS, _GROUPS_FOR_TREES = 5, 2, 150
# About this many rows are scored with and without their groups, if there are this many groups.
_ROWS_COMPARED, _MIN_GROUPS = 1000, 20
# From this share of rows with a near copy, it is worth growing trees again without them.
_REGROWN_SHARE = 0.5
# Tune on every row if leaving groups out loses this much accuracy, and they are this large.
_MAX_LOSS, _LARGE_GROUP = 0.3, 5

Measure: TypeAlias = Callable[[Model, Sample], Model]


class Groups(Record, dict=True):
    """A sample, and the group number of each of its rows."""

    sample: Sample
    numbers: Offsets
    # "named": the user's groups. "copies": near copies, left out together. "similar": near copies
    # whose sizes show no copying, but which may not recur. "repeats": identical texts or rows.
    kind: Literal["named", "copies", "similar", "repeats"]
    # True while a model is first trained, when no other thread can be reading its counts.
    is_training: bool = False

    @classmethod
    def among(cls, sample: Sample, options: Options) -> "Groups":
        rows = sample.rows
        if (named := group_hashes(rows)) is not None:
            if (named != named[0]).any():
                return cls(sample, np.unique(named, return_inverse=True)[1], "named")
            warn("All the rows are in one group, so it cannot be held out.", "Check the groups.")
        elif rows.schema.group is not None:
            cause = f"There is no column {shown(rows.schema.group)}, so no groups are held out."
            warn(cause, "Add it, or the accuracy may be too high.")
        if options.independent:
            return cls(sample.replace(per_draw=1), np.arange(len(sample)), "repeats")
        if found := near_copies(rows, sample.labels, sample.sizes, sample.fraction):
            return cls(sample, *found)
        same = sample.contents
        if (texts := rows.schema.names("text")) and len(texts) < len(rows.schema.used):
            same = np.unique(sum(column_hashes(rows, texts)), return_inverse=True)[1]
        return cls(sample, same, "repeats")

    @cached_property
    def distinct(self) -> Sample:
        """The rows to plan on. Of near copies, one row stands for all of its group."""
        sample, groups = self.sample, self.numbers
        if self.kind == "named":
            return sample.take(np.flatnonzero(~self._folds[1]))
        if self.kind != "copies":
            return sample
        # The low bits of the hash choose that row. Were it the first one, large groups would crowd
        # the start of the result, and a prefix of that would be no fair sample.
        order = np.lexsort((sample.hashes.astype(np.uint32), groups))
        leaders = np.sort(order[np.unique(groups[order], return_index=True)[1]])
        weights = sums_by(groups, sample.weights)[groups[leaders]]
        return sample.take(leaders).replace(weights=weights, per_draw=np.inf)

    def measured(self, measure: Measure, model: Model) -> Model:
        """The model after `measure` tunes or scores it, with each group left out together."""
        if self.kind == "named":
            return self._on_other_groups(measure, model)
        if self.kind == "copies":
            measured = self._on_distinct(measure, model, self.distinct)
        else:
            measured = measure(model, self.sample)
        if model.options.independent or not (scores := self._copy_scores(measured)):
            return measured
        if self.kind == "copies" and self._groups_hold_signal(measured, scores):
            # Such groups may well recur, so tune on every row, and leave them out only to measure.
            tuned = measure(model, self.sample)
            measured = self._on_distinct(tuner.score_leave_one_out, tuned, self.distinct)
            scores = self._copy_scores(measured) or scores
        if self.kind == "copies" and scores.matters:
            warn(
                "Many rows have a near copy, such as a reply or the same text with another id, so "
                "the model is measured for new rows that have none.",
                Message("If new rows will have one too, pass {independent}.", independent=True),
            )
        return measured.with_scores(near_copies=scores)

    def _on_distinct(self, measure: Measure, model: Model, scored: Sample) -> Model:
        """Run `measure` on the counts of `distinct` alone, then restore the model's own counts."""
        measured = measure(counting_only(model, self.distinct), scored)
        return measured.replace(tally=model.tally)

    def _groups_hold_signal(self, model: Model, scores: NearCopyScores) -> bool:
        """Whether groups are large, and predict the label far better than the tuned model does."""
        groups, labels = self.numbers, self.sample.label_sets.by_set().labels
        is_large = np.median(np.bincount(groups)[groups]) >= _LARGE_GROUP
        is_lost = np.mean(labels == labels[groups]) - scores.with_copy > _MAX_LOSS
        return bool(model.tuning.fitted and is_large and is_lost)

    @cached_property
    def _folds(self) -> tuple[Ids, Mask]:
        """For named groups: each row's fold, and the rows that are held out to tune on."""
        folds = assign_folds(self.numbers, self.sample.labels, _FOLDS)
        return folds, folds < min(_TUNING_FOLDS, folds.max())

    def _on_other_groups(self, measure: Measure, model: Model) -> Model:
        """Unlike copies, a group's rows differ, so they are held out of the counts in folds."""
        sample, (folds, tunes), counted = self.sample, self._folds, self.distinct
        held, tally = sample.take(np.flatnonzero(tunes)), model.tally
        # Drop the trees if they come from an earlier plan, which has seen the held-out labels, or
        # if the groups are few, since trees can be measured only on the tuning folds.
        if model.tuning.fitted or model.schema.streamed or self.numbers.max() < _GROUPS_FOR_TREES:
            model = model.replace(tally=tally.without(tuner.remembering(tally.plan)))
        # Match the two parts' class shares, or the offsets would fit their chance difference.
        ours, theirs = (sums_by(s.labels, s.weights, len(s.classes)) for s in (held, counted))
        scale = (theirs / theirs.sum() * ours.sum())[held.labels] / ours[held.labels]
        held = held.replace(weights=held.weights * np.where(scale, scale, 1), is_counted=False)
        measured = self._on_distinct(measure, model, held).replace(tally=tally)
        # Measure on rows that grew no tree or, without trees, on rows that fitted no weight.
        unseen = tunes if tuner.remembers(measured) else ~tunes
        unseen = unseen & (np.arange(len(sample)) < len(sample.affordable(model.classes)))
        at = np.where(unseen, folds, -1)
        scored, posterior = _in_folds(counting_only, measured, sample, at, in_place=False)
        fitter = tuner.fitter_of(model.schema)
        scores = fitter.summarise(measured, posterior, scored, self.numbers[unseen])
        own = measured.held_out
        assert own is not None, "it was just measured"
        kept = {name: getattr(own, name) for name in ("reference", "quantiles", "neighbours")}
        return measured.replace(scores=scores.replace(**kept))

    def _copy_scores(self, model: Model) -> NearCopyScores | None:
        """The accuracy of rows that have a near copy, with it in the counts and without it."""
        sample, groups = self.sample, self.numbers
        sizes = np.bincount(groups, sample.sizes)
        redrawn = np.average(sizes[groups] > sample.per_draw, weights=sample.weights)
        recur = bool(self.kind != "copies" and redrawn >= MIN_RECURRING)
        per_draw = sample.per_draw if recur else 1
        # A group that is most of its class is not held out, since that would remove the class.
        is_class = 2 * sizes[groups] > np.bincount(sample.labels, sample.sizes)[sample.labels]
        has_copy = (sizes[groups] > per_draw) & ~(is_class & recur)
        shared = np.setdiff1d(groups[has_copy], groups[~has_copy])
        share = float(np.average(has_copy, weights=sample.weights))
        if self.kind != "repeats":
            # Scale up for the rows whose near copy lies outside the sample.
            share = min(share / sample.fraction, 1)
        if share < MIN_RECURRING or len(shared) < _MIN_GROUPS:
            return None
        # Groups are taken in a random order, and a fifth of the rows at most are out at a time.
        shared = np.random.RandomState(0).permutation(shared)
        rows, weights = np.bincount(groups)[shared], sums_by(groups, sample.weights)[shared]
        fifths = (np.cumsum(weights) - weights) * _FOLDS // sample.weights.sum()
        folds = np.full(len(sizes), -1)
        folds[shared] = np.where(np.cumsum(rows) - rows < _ROWS_COMPARED, fifths, -1)
        regrows = recur and share >= _REGROWN_SHARE and tuner.remembers(model)
        rebuild = tuner.retrained if regrows else counting_only
        is_exact = sample.fraction == 1 and not (model.tally.pruned or (sample.weights % 1).any())
        in_place = self.is_training and is_exact and not regrows
        scored, posterior = _in_folds(rebuild, model, sample, folds[groups], in_place)
        with_copy = scored.micro_f1(marks_of(model, scored.replace(per_draw=per_draw)))
        without = scored.micro_f1(model.target.marks(model, scored.label_sets, posterior))
        scores = NearCopyScores(share, with_copy, without, recur=recur)
        # Brief rows, such as names and codes, are sure to recur. Long ones may be threads.
        if recur and scores.matters and (self.kind == "similar" or not is_brief(sample.rows)):
            numbers = groups[folds[groups] >= 0]
            apart = tuner.fitter_of(model.schema).summarise(model, posterior, scored, numbers)
            return scores.replace(apart=apart)
        return scores


def assign_folds(groups: Offsets, labels: Ids, folds: int) -> Ids:
    """Each row's fold, so that each group is in one fold.

    A group goes to the fold with the fewest rows so far, in order of size and then class. When
    every row is its own group, that is stratification.
    """
    sizes = np.bincount(groups)
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    rarest = np.zeros(len(sizes), np.int64)
    np.maximum.at(rarest, groups, rarity[labels])
    # The legacy generator's numbers are the same in every release of NumPy.
    shuffled = np.random.RandomState(0).permutation(len(sizes))
    order = np.lexsort((shuffled, rarest, -sizes))

    loads = [(0, fold) for fold in range(folds)]
    assigned = np.empty(len(sizes), np.int32)
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, assigned[group] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return assigned[groups]


def _in_folds(
    rebuild: Measure, model: Model, sample: Sample, folds: Offsets, in_place: bool
) -> tuple[Sample, Posterior]:
    """The rows whose fold is not -1, and their posterior by a model rebuilt without their fold.

    With `in_place`, a fold is subtracted from the model's counts and added back, which is quicker.
    """
    rows, parts, tally = np.flatnonzero(folds >= 0), [], model.tally
    for fold in np.unique(folds[rows]):
        held = sample.take(np.flatnonzero(folds == fold)).replace(is_counted=False)
        gone = held.counted(tally.plan, model.target) if in_place else None
        if gone and not tally.shortfall(gone):
            tally.subtract(gone, tally.classes)
            parts.append(leave_one_out(model.replace(), held))
            tally.add(gone)
        else:
            rest = rebuild(model, sample.take(np.flatnonzero(folds != fold)))
            parts.append(leave_one_out(rest, held))
    order = np.argsort(np.argsort(folds[rows], kind="stable"))
    joined = (np.concatenate(field)[order] for field in zip(*parts, strict=True))
    return sample.take(rows), Posterior(*joined)


@contextmanager
def subtracted(model: Model, gone: Tally) -> Iterator[Model]:
    """The model with `gone` subtracted in place until the block ends, if it can be subtracted."""
    tally = model.tally
    for feature in tally.plan:
        if feature.prunable and tally.pruned:
            gone.parts[feature] = _still_counted(gone[feature], tally[feature])
    try:
        tally.subtract(gone)
    except NaivelyError:
        gone = Tally(tally.plan)
    yield model.replace()
    tally.add(gone)


def _still_counted(terms: TermTally, pruned: TermTally) -> TermTally:
    """Those of the terms whose counts `max_terms` did not throw away."""
    ids = pruned.find(terms.terms())
    kept = np.flatnonzero(ids >= 0).astype(np.int32)
    return terms.select(kept[(terms.dense(kept) <= pruned.dense(ids[kept])).all(axis=1)])


# If the tuning sample has near copies, they are searched for in one this many times as large.
_SCALE = 12
# Repeats in a smaller share of the rows are too few to test, and are taken for copies.
_FEW_REPEATS = 0.03


class RowIndex(Record, dict=True):
    """Each row's class, weight and hash, for data too large to hold. An unused row has class -1."""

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

"""Finding labels that are probably wrong, from each row's leave-one-out posterior."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from naively.arrays import Floats, Ids, Offsets
from naively.auditing.suspects import Audit, Suspect
from naively.auditing.tag_audit import audit_tags
from naively.deciding.rule import MAX_REASONS
from naively.errors import Message, NaivelyError
from naively.evidence.protocol import LeftOut
from naively.explaining.reasons import Reason, distinct_reasons, runners_up
from naively.model import Model
from naively.options import checked_count
from naively.schema import Rows
from naively.schema.hashing import Hashes
from naively.schema.labels import Labelled
from naively.scorer import TIE
from naively.sources import Source, concatenate
from naively.tally.tally import Tally
from naively.training.data import Local
from naively.training.deduplication import subtracted
from naively.training.passes import checked_rows
from naively.training.pipeline import Task, train
from naively.training.row_index import RowIndex, Subset, rereading

_MAX_SUSPECTS, _SHOWN = 1000, 20
# Groups of near copies, and suspects that need reasons, are subtracted from the counts in this
# many rounds and not one by one, since each round estimates the model again.
_ROUNDS = 8
_CELLS_AT_ONCE = 2**21


def audit(source: Source, task: Task, *, top: int | None = None, explain: int = 3) -> Audit:
    """The `top` rows whose labels are least probable, each with `explain` reasons.

    Without `top`, those for which another class is more probable, up to a thousand.
    """
    explain = checked_count("explain", explain, 0, MAX_REASONS)
    top = None if top is None else checked_count("top", top, 1)
    with rereading(source) as source:
        model = train(Local(source), task)
        if model.schema.multilabel:
            found_tags = audit_tags(model, source, task.threads, top, _MAX_SUSPECTS, explain)
            return Audit(*found_tags, top or _SHOWN)
        if len(model.classes) < 2:
            raise NaivelyError(
                f"{source.name} has the one class {model.classes[0]!r}, so no label can be wrong.",
                Message("Check that {label} names the column to predict."),
            )
        index = RowIndex.of(model.schema, source, task.threads)
        leave_out = index.leaving_out(index.usable, model.classes)
        usable = np.flatnonzero(index.usable)
        likely, log_likely, log_label = _leave_one_out(model, source, index, task.threads)
        disputed = log_likely > log_label + TIE
        order = np.lexsort((log_label, ~disputed))
        order = order[: top or min(int(disputed.sum()), _MAX_SUSPECTS)]
        if not len(order):
            return Audit(len(usable), 0, (), 0)
        chosen = np.zeros(len(index.labels), bool)
        chosen[usable[order]] = True
        batch = concatenate(list(Subset(source, chosen).batches()))
        batch = batch.take(np.argsort(np.argsort(order)))
        labels, rivals = index.labels[usable[order]], likely[order].astype(np.int64)

        found: list[list[Reason]] = [[] for _ in order]
        rounds = max(min(_ROUNDS, len(order)), len(order) * len(model.classes) // _CELLS_AT_ONCE)
        for first in range(rounds if explain else 0):
            some = np.arange(first, len(order), rounds)
            positions = usable[order[some]]
            left_out = leave_out(Rows(model.schema, batch.take(some)), positions)
            groups = index.groups[positions]
            copies = Subset(source, np.isin(index.groups, groups[groups >= 0]))
            gone, alone = _counted(model, copies, task.threads), np.flatnonzero(groups < 0)
            gone.add(
                _tally_of(model, left_out.take(alone), index.hashes[positions[alone]], task.threads)
            )
            found[first::rounds] = _reasons(
                model, left_out, gone, rivals[some], explain, task.threads
            )

    assert batch.row_numbers is not None, "rows that were taken remember their numbers"
    suspects = tuple(
        Suspect(
            origin=batch.origin if batch.origins is None else batch.origins[at],
            row=int(batch.row_numbers[at]),
            position=int(usable[row]),
            label=model.classes[labels[at]],
            label_probability=float(np.exp(log_label[row])),
            likely=model.classes[rivals[at]],
            probability=float(np.exp(log_likely[row])),
            reasons=tuple(found[at]),
        )
        for at, row in enumerate(order)
    )
    return Audit(len(usable), int(disputed.sum()), suspects, top or _SHOWN)


def _leave_one_out(model: Model, source: Source, index: RowIndex, threads: int) -> Floats:
    """For each usable row: its likeliest other class, and log P of that class and of its label."""
    scores, leave_out = (
        np.empty((3, len(index.labels))),
        index.leaving_out(index.usable, model.classes),
    )
    subset = Subset(source, index.usable & (index.groups < 0))
    for rows, positions in subset.numbered(model.read(subset.batches())):
        left_out = leave_out(rows, positions)
        log = model.posterior_leave_one_out(left_out, threads).log
        scores[:, positions] = _against_rivals(log, left_out.labels)
    rounds = np.where(index.groups < 0, -1, index.groups % _ROUNDS)
    # Inside a round, the model lacks any class whose rows are all in that round.
    classes = model.classes
    for number in np.unique(rounds[rounds >= 0]):
        subset = Subset(source, rounds == number)
        with _without(model, _counted(model, subset, threads)) as reduced:
            for rows, positions in subset.numbered(model.read(subset.batches())):
                log = np.full((rows.size, len(classes)), -np.inf)
                log[:, classes.find(reduced.classes)] = reduced.posterior(rows, threads).log
                scores[:, positions] = _against_rivals(log, index.labels[positions])
    return scores[:, index.usable]


def _against_rivals(log: Floats, labels: Ids) -> Floats:
    (rivals,), each = runners_up(log, labels), np.arange(len(log))
    return np.array([rivals, log[each, rivals], log[each, labels]])


def _counted(model: Model, subset: Subset, threads: int) -> Tally:
    tally = Tally(model.tally.plan)
    for batch in subset.batches() if subset.chosen.any() else ():
        tally.count(checked_rows(model.schema, batch), threads)
    return tally


def _reasons(
    model: Model, left_out: LeftOut, gone: Tally, rivals: Offsets, most: int, threads: int
) -> list[list[Reason]]:
    """Reasons for each row's rival against its label, from counts that lack these rows."""
    classes = model.classes
    with _without(model, gone) as reduced:
        numbers = reduced.classes.find(classes).astype(np.int64)
        rivals, labels = numbers[rivals], numbers[left_out.labels]
        # A class that had only these rows has no evidence left to compare.
        emptied = (rivals < 0) | (labels < 0)
        rivals[emptied] = labels[emptied] = 0
        return distinct_reasons(reduced, left_out.rows, most, rivals, labels, threads)


def _tally_of(model: Model, left_out: LeftOut, hashes: Hashes, threads: int) -> Tally:
    """The counts of the rows and their copies. Rows that are copies of each other count once."""
    _, first, groups = np.unique(hashes, return_index=True, return_inverse=True)
    own = np.zeros((len(first), len(model.classes)))
    np.maximum.at(own, groups, left_out.own)
    rows, classes = np.nonzero(own)
    counted = Rows(model.schema, left_out.rows.batch.take(first[rows]))
    present, labels = np.unique(classes, return_inverse=True)
    values = [model.classes[number] for number in present]
    tally = Tally(model.tally.plan)
    tally.count(Labelled(counted, labels.astype(np.int32), own[rows, classes], values), threads)
    return tally


@contextmanager
def _without(model: Model, gone: Tally) -> Iterator[Model]:
    """The model with these counts subtracted inside the block."""
    with subtracted(model.tally, gone):
        yield model.with_tally(model.tally)

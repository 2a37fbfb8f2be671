"""Finding labels that are probably wrong, from each row's leave-one-out posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from naively.arrays import Floats, Offsets
from naively.auditing.suspects import Audit, Suspect
from naively.deciding.rule import MAX_REASONS
from naively.errors import Message, NaivelyError
from naively.evidence.protocol import LeftOut
from naively.explaining.reasons import Reason, distinct_reasons, runners_up
from naively.model import TIE, Model
from naively.options import checked_count
from naively.schema import Rows
from naively.schema.hashing import Hashes
from naively.schema.labels import Labelled
from naively.sources import Source, concatenate
from naively.tally.tally import Tally
from naively.training.data import Local
from naively.training.pipeline import Task, train
from naively.training.row_index import RowIndex, Subset, rereading

_MAX_SUSPECTS, _SHOWN = 1000, 20
# To find reasons, suspects are subtracted from the counts in this many rounds and not one by one,
# since each round estimates the model again.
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
        if len(model.classes) < 2:
            raise NaivelyError(
                f"{source.name} has the one class {model.classes[0]!r}, so no label can be wrong.",
                Message("Check that {label} names the column to predict."),
            )
        index = RowIndex.of(model.schema, source.batches())
        leave_out = index.leaving_out(index.usable, model.classes)
        usable, subset = np.flatnonzero(index.usable), Subset(source, index.usable)
        likely, log_likely, log_label = _leave_one_out(model, subset, leave_out, task.threads)
        disputed = log_likely > log_label + TIE
        order = np.lexsort((log_label, ~disputed))
        order = order[: top or min(int(disputed.sum()), _MAX_SUSPECTS)]
        if not len(order):
            return Audit(len(usable), 0, (), 0)
        chosen = np.zeros(len(index.labels), bool)
        chosen[usable[order]] = True
        batch = concatenate(list(Subset(source, chosen).batches()))
    batch = batch.take(np.argsort(np.argsort(order)))
    labels, rivals = index.labels[usable[order]], likely[order]

    found: list[list[Reason]] = [[] for _ in order]
    rounds = max(min(_ROUNDS, len(order)), len(order) * len(model.classes) // _CELLS_AT_ONCE)
    for first in range(rounds if explain else 0):
        some = np.arange(first, len(order), rounds)
        left_out = leave_out(Rows(model.schema, batch.take(some)), usable[order[some]])
        hashes = index.hashes[usable[order[some]]]
        found[first::rounds] = _reasons(
            model, left_out, hashes, rivals[some], explain, task.threads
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


def _leave_one_out(
    model: Model, subset: Subset, leave_out: Callable[[Rows, Offsets], LeftOut], threads: int
) -> tuple[Offsets, Floats, Floats]:
    """Each row's likeliest class other than its label, and log P of that class and of the label."""
    parts = []
    for rows, positions in subset.numbered(model.read(subset.batches())):
        left_out, each = leave_out(rows, positions), np.arange(rows.size)
        log = model.posterior_leave_one_out(left_out, threads).log
        (rivals,) = runners_up(log, left_out.labels)
        parts.append((rivals, log[each, rivals], log[each, left_out.labels]))
    likely, log_likely, log_label = map(np.concatenate, zip(*parts, strict=True))
    return likely, log_likely, log_label


def _reasons(
    model: Model, left_out: LeftOut, hashes: Hashes, rivals: Offsets, most: int, threads: int
) -> list[list[Reason]]:
    """Reasons for each row's rival against its label, from counts that lack these rows."""
    classes = model.classes
    with _without(model, _tally_of(model, left_out, hashes, threads)) as reduced:
        numbers = reduced.classes.find(classes).astype(np.int64)
        rivals, labels = numbers[rivals], numbers[left_out.labels]
        # A class that had only these rows has no evidence left to compare.
        gone = (rivals < 0) | (labels < 0)
        rivals[gone] = labels[gone] = 0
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
    """The model with these counts subtracted inside the block, or unchanged if that fails."""
    tally = model.tally
    try:
        tally.subtract(gone)
    except NaivelyError:
        # max_terms threw some of these counts away, or they are all that the model has.
        yield model
        return
    yield Model(model.schema, model.options, tally, model.tuning)
    tally.add(gone)

"""Finding labels that are probably wrong: each row is scored as if it had never been counted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from naively.arrays import Floats, Offsets
from naively.auditing.suspects import Audit, Suspect
from naively.deciding.rule import MAX_REASONS
from naively.errors import NaivelyError
from naively.evidence.protocol import LeftOut
from naively.explaining.reasons import Reason, reasons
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
# Suspects are taken out of the counts in this many turns, since each turn estimates a model anew.
_TURNS = 8
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, slots=True)
class _Doubts:
    """Each row's likeliest class other than its label, and log P of that and of the label."""

    rivals: Offsets
    log_rival: Floats
    log_label: Floats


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
                f"{source.name} has the one class {model.classes[0]!r}, so no label is more "
                "likely than another. Check that the label is the column to predict."
            )
        index = RowIndex.of(model.schema, source.batches())
        leave_out, usable = (
            index.leaving_out(index.usable, model.classes),
            np.flatnonzero(index.usable),
        )
        doubts = _doubts(model, Subset(source, index.usable), leave_out, task.threads)
        disputed = doubts.log_rival > doubts.log_label + TIE
        order = np.lexsort((doubts.log_label, ~disputed))
        order = order[: top or min(int(disputed.sum()), _MAX_SUSPECTS)]
        if not len(order):
            return Audit(len(usable), 0, (), 0)
        chosen = np.zeros(len(index.labels), bool)
        chosen[usable[order]] = True
        batch = concatenate(list(Subset(source, chosen).batches()))
    batch = batch.take(np.argsort(np.argsort(order)))
    labels, rivals = index.labels[usable[order]], doubts.rivals[order]

    found: list[list[Reason]] = [[] for _ in order]
    turns = max(min(_TURNS, len(order)), len(order) * len(model.classes) // _CELLS_AT_ONCE)
    for turn in range(turns if explain else 0):
        some = np.arange(turn, len(order), turns)
        left_out = leave_out(Rows(model.schema, batch.take(some)), usable[order[some]])
        hashes = index.hashes[usable[order[some]]]
        found[turn::turns] = _reasons(model, left_out, hashes, rivals[some], explain, task.threads)

    assert batch.row_numbers is not None, "rows that were taken remember their numbers"
    suspects = tuple(
        Suspect(
            origin=batch.origin if batch.origins is None else batch.origins[at],
            row=int(batch.row_numbers[at]),
            position=int(usable[row]),
            label=model.classes[labels[at]],
            label_probability=float(np.exp(doubts.log_label[row])),
            likely=model.classes[rivals[at]],
            probability=float(np.exp(doubts.log_rival[row])),
            reasons=tuple(found[at]),
        )
        for at, row in enumerate(order)
    )
    return Audit(len(usable), int(disputed.sum()), suspects, top or _SHOWN)


def _doubts(
    model: Model, subset: Subset, leave_out: Callable[[Rows, Offsets], LeftOut], threads: int
) -> _Doubts:
    parts = []
    for rows, positions in subset.numbered(model.read(subset.batches())):
        left_out, each = leave_out(rows, positions), np.arange(rows.size)
        log = model.posterior_leave_one_out(left_out, threads).log
        # A class that is ruled out is still a rival before the label itself is.
        others = log.clip(-1e300)
        others[each, left_out.labels] = -np.inf
        rivals = others.argmax(axis=1)
        parts.append((rivals, log[each, rivals], log[each, left_out.labels]))
    return _Doubts(*map(np.concatenate, zip(*parts, strict=True)))


def _reasons(
    model: Model, left_out: LeftOut, hashes: Hashes, rivals: Offsets, most: int, threads: int
) -> list[list[Reason]]:
    """Reasons for each row's rival against its label, from counts that lack these rows."""
    classes = model.classes
    with _without(model, _tally_of(model, left_out, hashes, threads)) as blind:
        numbers = blind.classes.find(classes).astype(np.int64)
        rivals, labels = numbers[rivals], numbers[left_out.labels]
        # A class that these rows alone made up has no evidence left to compare.
        gone = (rivals < 0) | (labels < 0)
        rivals[gone] = labels[gone] = 0
        return reasons(blind, left_out.rows, most, rivals, labels, threads)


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
    """The model with these counts taken out for a while, or as it is if they cannot be."""
    tally = model.tally
    try:
        tally.subtract(gone)
    except NaivelyError:
        # max_terms threw some of these counts away, or they are all that the model has.
        yield model
        return
    yield Model(model.schema, model.options, tally, model.tuning)
    tally.add(gone)

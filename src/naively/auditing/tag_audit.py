"""Finding wrong and missing labels, where a row may have several.

A suspect is a row and one label. A wrong label has `likely` "not LABEL", and a missing one has
`label` "not LABEL". Each row is scored by the counts of the other folds, under the one tuning.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from naively.arrays import Floats, Mask, Offsets, sums_by
from naively.auditing.suspects import Suspect
from naively.display.formatting import negated
from naively.explaining.reasons import Reason, distinct_reasons
from naively.model import Model
from naively.schema import Rows
from naively.schema.label_sets import tagged
from naively.sources import Source
from naively.training.data import Local
from naively.training.passes import count
from naively.training.row_index import RowIndex, Subset

_FOLDS = 5
_DISPUTED = 0.5


def audit_tags(
    model: Model, source: Source, threads: int, top: int | None, most: int, explain: int
) -> tuple[int, int, tuple[Suspect, ...]]:
    """How many rows there are, how many are disputed, and the `top` or up to `most` suspects."""
    index = RowIndex.of(model.schema, source, threads)
    content = np.unique(index.hashes, return_inverse=True)[1]
    folds = np.where(index.usable, np.where(index.groups < 0, content, index.groups) % _FOLDS, -1)
    found = [
        _pairs(rest, model, rows, positions, threads)
        for rest, rows, positions in _held_out(model, source, folds, index.usable, threads)
    ]
    if not found:
        return int(index.usable.sum()), 0, ()
    positions, labels, has, p = map(np.concatenate, zip(*found, strict=True))
    # A label that the model seldom finds is not wrong just because it was not found here.
    size = len(model.labels)
    usual = sums_by(labels, p * has, size) / (sums_by(labels, has, size) + 1)
    doubts = np.where(has, usual[labels] - p, p)
    order = np.argsort(-doubts, kind="stable")
    order = order[np.sort(np.unique(positions[order], return_index=True)[1])]
    disputed = int(np.count_nonzero(doubts[order] > _DISPUTED))
    order = order[: top or min(disputed, most)]

    pair_at, suspects = dict(zip(positions[order].tolist(), order.tolist(), strict=True)), {}
    chosen = np.isin(np.arange(len(folds)), positions[order])
    for rest, rows, places in _held_out(model, source, folds, chosen, threads):
        pairs = np.array([pair_at[place] for place in places.tolist()])
        numbers = rest.labels.find(model.labels)[labels[pairs]].astype(np.int64)
        sides = (
            np.where(has[pairs], len(rest.labels), numbers),
            np.where(has[pairs], numbers, len(rest.labels)),
        )
        reasons: list[list[Reason]] = [[] for _ in pairs]
        if explain:
            reasons = distinct_reasons(rest, rows, explain, *sides, threads)
        for row, pair in enumerate(pairs.tolist()):
            origin, _, number = rows.batch.place(row).rpartition(", row ")
            label, chance = model.labels[labels[pair]], float(p[pair])
            with_it, without = (label, chance), (negated(label), 1 - chance)
            given, likely = (with_it, without) if has[pair] else (without, with_it)
            where = origin, int(number), int(places[row])
            suspects[pair] = Suspect(*where, *given, *likely, tuple(reasons[row]))
    return int(index.usable.sum()), disputed, tuple(suspects[pair] for pair in order.tolist())


def _held_out(
    model: Model, source: Source, folds: Offsets, wanted: Mask, threads: int
) -> Iterator[tuple[Model, Rows, Offsets]]:
    """Chunks of the wanted rows and their positions, each with the model of the other folds."""
    for fold in np.unique(folds[wanted]).tolist():
        others = Local(Subset(source, (folds >= 0) & (folds != fold)))
        tally = count(
            others, model.schema, model.tally.plan, model.options.max_terms, threads
        ).tally
        if len(tally.classes) > 1:
            rest, subset = model.with_tally(tally), Subset(source, wanted & (folds == fold))
            for rows, positions in subset.numbered(rest.read(subset.batches())):
                yield rest, rows, positions


def _pairs(
    rest: Model, model: Model, rows: Rows, positions: Offsets, threads: int
) -> tuple[Offsets, Offsets, Mask, Floats]:
    """Each row's own labels and its likeliest other: position, label, if it has it, and P."""
    data, p = tagged(rows), rest.posterior(rows, threads).probabilities
    has = data.has(rest.labels.find(data.values), p.shape[1])
    taken = has.copy()
    taken[np.arange(len(p)), np.where(has, -1, p).argmax(axis=1)] = True
    row, label = np.nonzero(taken)
    numbers = model.labels.find(rest.labels).astype(np.int64)
    return positions[row], numbers[label], has[row, label], p[row, label]

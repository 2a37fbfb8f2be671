"""Finding labels that are probably wrong or missing, from each row's leave-one-out posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from naively.answer import display
from naively.answer.display import Block, Printable, Table, counted, label_array, short, text_array
from naively.answer.reasons import Ranker, Reason
from naively.base.errors import Message, NaivelyError, collected_warnings
from naively.base.limits import MAX_REASONS
from naively.base.options import Label, checked_count
from naively.base.types import Floats, Ids, Mask, Offsets, Record, sums_by
from naively.io.batch import Batch, Source, concatenate
from naively.io.cells import from_numpy
from naively.model import LeftOut, Model, Tally
from naively.model.target import TIE, runners_up
from naively.schema import EVERY_ROW, Rows
from naively.training.data import Local, Task, spooled
from naively.training.grouping import RowIndex, subtracted
from naively.training.pipeline import train

_FOLDS = 5
_DISPUTED = 0.5

_MAX_SUSPECTS, _SHOWN = 1000, 20
# Groups, and suspects that need reasons, are subtracted from the counts in this
# many rounds and not one by one, since each round estimates the model again.
_ROUNDS = 8
# So are all rows past this many classes, since leave-one-out estimates every class for each row.
_MANY_CLASSES = 1000
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, slots=True)
class Suspect:
    """A row's label and its likeliest other class, with their leave-one-out probabilities.

    `row` counts from 1 in the file `origin`, as messages do, and `position` from 0 in the whole
    input. `reasons` are for `likely` against `label`, the strongest first.
    """

    origin: str
    row: int
    position: int
    label: Label
    label_probability: float
    likely: Label
    probability: float
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, repr=False)
class Audit(Printable):
    """What `naively.audit` returns. `suspects` is ranked, the most doubtful first.

    Of all `rows`, `disputed` is the number for which another class is more probable than the label.
    """

    rows: int
    disputed: int
    suspects: tuple[Suspect, ...]
    # How many of the suspects to print.
    _shown: int

    @property
    def table(self) -> pa.Table:
        """The suspects, with a column for each reason."""
        suspects = self.suspects
        columns = {
            "origin": text_array([s.origin for s in suspects]),
            "row": from_numpy(np.array([s.row for s in suspects], np.int64)),
            "label": label_array([s.label for s in suspects]),
            "label_probability": from_numpy(np.array([s.label_probability for s in suspects])),
            "likely": label_array([s.likely for s in suspects]),
            "probability": from_numpy(np.array([s.probability for s in suspects])),
        }
        by_place = zip_longest(*(s.reasons for s in suspects), fillvalue="")
        for place, reasons in enumerate(by_place, 1):
            columns[f"reason_{place}"] = text_array([*map(str, reasons)])
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def to_dict(self) -> dict[str, Any]:
        result = super().to_dict()
        for entry, suspect in zip(result["suspects"], self.suspects, strict=True):
            entry["reasons"] = [str(reason) for reason in suspect.reasons]
        return result

    def _blocks(self) -> Iterator[Block]:
        yield (
            f"For {self.disputed:,} of {counted(self.rows, 'row')}, the other rows point to "
            "another class than the label."
        )
        if not self.suspects:
            return
        several = len({suspect.origin for suspect in self.suspects}) > 1
        rows = [
            [
                f"{s.origin}, {s.row}" if several else str(s.row),
                short(s.label),
                short(s.likely),
                f"{s.probability:.4f}",
                "; ".join(map(str, s.reasons)),
            ]
            for s in self.suspects[: self._shown]
        ]
        header = ["row", "label", "likely", "probability", "reasons"]
        yield Table(header, rows, "><<><", "The most doubtful first")
        if len(rows) < self.disputed:
            rest = self.disputed - len(rows)
            yield Message("To see the other {:,}, pass {top}.", rest, top=self.disputed)


def audit_labels(source: Source, task: Task, *, top: int | None = None, explain: int = 3) -> Audit:
    """The `top` rows whose labels are least probable, each with `explain` reasons.

    Without `top`, those for which another class is more probable, up to a thousand.
    """
    explain = checked_count("explain", explain, 0, MAX_REASONS)
    top = None if top is None else checked_count("top", top, 1)
    with collected_warnings(), spooled(source) as source:
        model = train(Local(source), task)
        if len(classes := model.classes) < 2:
            raise NaivelyError(
                f"{source.name} has the one class {classes[0]!r}, so no label can be wrong.",
                Message("Check that {label} names the column to predict."),
            )
        index = RowIndex.of(model.schema, source, model.options)
        auditor = (_ByFolds if model.schema.multilabel else _Auditor)(model, index)
        positions, sides, chances, disputed = auditor.ranked()
        positions = positions[: top or min(disputed, _MAX_SUSPECTS)]
        wanted = index.subset(np.isin(np.arange(len(index.labels)), positions))
        batch = concatenate([*wanted.batches()] or [Batch({}, 0)])
        batch = batch.take(np.argsort(np.argsort(positions)))
        reasons = dict(auditor.reasons(batch, positions, sides, explain) if explain else ())
    suspects = []
    for rank, position in enumerate(positions.tolist()):
        (label, likely), (p, q) = (classes[n] for n in sides[:, rank]), chances[:, rank].tolist()
        answers = _named(label, likely), p, _named(likely, label), q
        why = tuple(reasons.get(rank, ()))
        suspects.append(Suspect(*batch.location(rank), position, *answers, why))
    return Audit(int(index.usable.sum()), disputed, tuple(suspects), top or _SHOWN)


def _named(side: Label, other: Label) -> Label:
    """With several labels a row, a wrong or a missing label is set against "not LABEL"."""
    return display.negated(other) if side == EVERY_ROW else side


class _Ranking(NamedTuple):
    """Rows, the most doubtful first, of which the first `disputed` favour another class."""

    positions: Offsets
    # The numbers of each row's label and its rival, and their probabilities, as (2, rows).
    sides: Offsets
    chances: Floats
    disputed: int


class _Auditor(Record):
    """Scores each row by leave-one-out, or without its group if it has one."""

    model: Model
    index: RowIndex

    def ranked(self) -> _Ranking:
        labels, usable = self.index.labels, np.flatnonzero(self.index.usable)
        rivals, logs = np.empty(len(labels), np.int64), np.empty((2, len(labels)))
        for at, log in self._posteriors():
            (rivals[at],) = runners_up(log, labels[at])
            logs[:, at] = log[np.arange(len(at)), np.array([labels[at], rivals[at]])]
        disputed = logs[1, usable] > logs[0, usable] + TIE
        order = usable[np.lexsort((logs[0, usable], ~disputed))]
        sides = np.array([labels[order], rivals[order]])
        return _Ranking(order, sides, np.exp(logs[:, order]), int(disputed.sum()))

    def reasons(
        self, batch: Batch, positions: Offsets, sides: Offsets, most: int
    ) -> Iterator[tuple[int, list[Reason]]]:
        """The rank and the reasons of each suspect, from counts that lack it and its group."""
        model, index, classes = self.model, self.index, self.model.classes
        rounds = max(min(_ROUNDS, batch.size), batch.size * len(classes) // _CELLS_AT_ONCE)
        for ranks in (np.arange(first, batch.size, rounds) for first in range(rounds)):
            groups = index.groups[positions[ranks]]
            gone = self._counted(np.isin(index.groups, groups[groups >= 0]))
            if len(alone := ranks[groups < 0]):
                own = model.target.read(Rows(model.schema, batch.take(alone))).to_count()
                weights = own.weights_or_ones.clip(max=index.most_weight)
                gone.count(own.replace(weights=weights))
            with subtracted(model, gone) as rest:
                numbers = rest.classes.find(classes).astype(np.int64)[sides[:, ranks]]
                # A class that had only these rows has no evidence left to compare.
                labels, rivals = numbers * (numbers >= 0).all(axis=0)
                rows = Rows(model.schema, batch.take(ranks))
                found = Ranker(rest, rows, most, rivals, labels).lists()
            yield from zip(ranks.tolist(), found, strict=True)

    def _posteriors(self) -> Iterator[tuple[Offsets, Floats]]:
        """The positions of some rows at a time, and their log P of every class."""
        model, index, classes = self.model, self.index, self.model.classes
        rounds = self._rounds()
        for left_out, positions in index.left_out(model, index.usable & (rounds < 0)):
            yield positions, model.posterior_leave_one_out(left_out).log
        for rest, rows, positions in self._in_rounds(rounds):
            # The counts lack these rows, but the trees may have seen them, so score out of bag.
            nothing = np.zeros((rows.size, len(rest.classes)))
            left_out = LeftOut(rows, np.zeros(rows.size, np.int32), nothing)
            posterior = rest.posterior_leave_one_out(left_out)
            yield positions, classes.spread(posterior.log, rest.classes, -np.inf)

    def _in_rounds(self, rounds: Offsets | Ids) -> Iterator[tuple[Model, Rows, Offsets]]:
        """Chunks of each round and their positions, with the model less that round's counts.

        It then lacks any class whose rows are all in that round.
        """
        for number in np.unique(rounds[rounds >= 0]):
            with subtracted(self.model, self._counted(rounds == number)) as rest:
                for rows, positions in self.index.read(rest, rounds == number):
                    yield rest, rows, positions

    def _rounds(self) -> Offsets:
        """The round in which each row is subtracted, or -1 if it is left out by itself."""
        index, rounds = self.index, np.full(len(self.index.labels), -1)
        if len(self.model.classes) > _MANY_CLASSES and not self.model.options.plain:
            # A class's rows take turns, and one that has a single row is never emptied.
            order = np.lexsort((index.hashes, index.labels))
            order = order[index.usable[order]]
            order = order[np.bincount(index.labels[order])[index.labels[order]] > 1]
            rounds[order] = np.arange(len(order)) % _ROUNDS
        return np.where(index.groups < 0, rounds, index.groups % _ROUNDS)

    def _counted(self, chosen: Mask) -> Tally:
        model, tally = self.model, Tally(self.model.tally.plan)
        tally.admit(model.classes)
        for batch in self.index.subset(chosen).batches():
            tally.count(model.target.read(Rows(model.schema, batch)).to_count())
        return tally


class _ByFolds(_Auditor):
    """For several labels: scores each row by the counts of the other folds, under the one tuning.

    A suspect is a row and one of its labels, or one that it lacks.
    """

    def ranked(self) -> _Ranking:
        every, size, found = self.model.labels, len(self.model.labels), []
        # Of each row, its own labels and its likeliest other: position, label, if it has it, and P.
        for rest, rows, at in self._in_rounds(self.index.folds(_FOLDS)):
            data, p = rest.target.read(rows), rest.posterior(rows).probabilities
            has = data.has(rest.labels.find(data.values), p.shape[1])
            taken = has.copy()
            taken[np.arange(len(p)), np.where(has, -1, p).argmax(axis=1)] = True
            row, label = np.nonzero(taken)
            numbers = every.find(rest.labels).astype(np.int64)
            found.append((at[row], numbers[label], has[row, label], p[row, label]))
        positions, labels, has, p = map(np.concatenate, zip(*found, strict=True))
        # A label that the model seldom finds is not wrong just because it was not found here.
        usual = sums_by(labels, p * has, size) / (np.bincount(labels, has, size) + 1)
        doubts = np.where(has, usual[labels] - p, p)
        order = np.argsort(-doubts, kind="stable")
        order = order[np.sort(np.unique(positions[order], return_index=True)[1])]
        sides = np.array([np.where(has, labels, size), np.where(has, size, labels)])
        chances = np.where([has, ~has], p, 1 - p)[:, order]
        disputed = int(np.count_nonzero(doubts[order] > _DISPUTED))
        return _Ranking(positions[order], sides[:, order], chances, disputed)

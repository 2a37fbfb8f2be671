"""Whether a new model is better than an old one, by their answers for the same labelled rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from naively.answer import display
from naively.answer.display import Block, Printable, Table, amount, counted, short
from naively.assess.metrics import precision_recall_f1
from naively.base.errors import NaivelyError, warn
from naively.base.options import Label
from naively.base.types import Mask, sums_by
from naively.io.batch import Source
from naively.io.cells import from_numpy
from naively.model import Classes, Model
from naively.model.history import MANY_REPEATS, HeldRows
from naively.schema import Rows
from naively.schema.inference import rows_to_score

_CLASSES = 15


@dataclass(frozen=True, slots=True)
class ClassChange:
    """The F1 of one class or label under each model, and the weight of the rows that have it."""

    label: Label
    support: float
    old: float
    new: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Printable):
    """What `naively.compare` returns. Rows count by their weights.

    Attributes:
        old, new: Each model's `score`, the share of rows that get exactly their labels.
        difference, interval: New less old, and its paired 95% interval.
        worse: Whether the whole interval is below 0.
        classes: Each one's `label`, `support`, and `old` and `new` F1, the largest loss first.
        table: The rows whose answer changed: their `position` from 0, `place`, `label`, the `old`
            and the `new` answer, and whether the `change` has "fixed" or "broken" it, or neither.
    """

    rows: float
    old: float
    new: float
    difference: float
    interval: tuple[float, float]
    worse: bool
    classes: tuple[ClassChange, ...]
    table: pa.Table

    def _blocks(self) -> Iterator[Block]:
        (low, high), changes = self.interval, self.table["change"].to_pylist()
        verdict = "clearly better" if low > 0 else "not clearly better or worse"
        yield (
            f"The new model is {'clearly worse' if self.worse else verdict}.\n"
            f"On {counted(self.rows, 'row')}, the old one gets {self.old:.2%} right, and the new "
            f"one {self.new:.2%}: {100 * self.difference:+.2f} points, with a 95% interval from "
            f"{100 * low:+.2f} to {100 * high:+.2f}.\n"
            f"{counted(len(changes), 'answer')} changed: {changes.count('fixed'):,} fixed, and "
            f"{changes.count('broken'):,} broken."
        )
        if moved := sorted(self.classes, key=lambda c: -abs(c.new - c.old) * c.support)[:_CLASSES]:
            lines = [
                [short(c.label), amount(c.support), f"{c.old:.1%}", f"{c.new:.1%}"]
                for c in self.classes
                if c in moved
            ]
            title = "The classes that changed most" if len(moved) < len(self.classes) else ""
            yield Table(["class", "rows", "old F1", "new F1"], lines, "<>", title)
        if changes:
            yield display.first_rows(self.table.drop_columns("position"))


def compare_models(old: Model, new: Model, source: Source) -> Comparison:
    """`new` says which columns hold the labels and the weights."""
    if type(old.target) is not type(new.target):
        cause = "Only one of the models gives a row several labels, so they cannot be compared."
        raise NaivelyError(cause, "Measure each with test.")
    classes = old.labels.including(new.labels)
    old_schema = old.schema.with_targets(new.schema.label, new.schema.weight)
    # The weight, and its square, of the rows that are right for neither, old, new and both.
    weights, squares = np.zeros(4), np.zeros(4)
    # By class: the weight of its rows and then, for each model, of its answers and the right ones.
    sums, held, start = np.zeros((5, len(classes))), (HeldRows(), HeldRows()), 0
    changed: list[tuple[Any, ...]] = []
    for rows in new.read(source.batches()):
        data = new.target.read(rows)
        positions, start = start + np.arange(rows.size)[data.kept], start + rows.size
        former, classes = classes, classes.including(data.values)
        sums = classes.spread(sums, former)
        has, weight = data.has(classes.find(data.values), len(classes)), data.weights_or_ones
        read = next(rows_to_score(old_schema, [data.rows.batch], old.tuning.dropped)), data.rows
        before = _answers(old, read[0], classes)
        after = _answers(new, read[1], classes)
        outcomes = (before == has).all(axis=1) + 2 * (after == has).all(axis=1)
        weights += sums_by(outcomes, weight, 4)
        squares += sums_by(outcomes, np.square(weight), 4)
        sums += [weight @ each for each in (has, before, before & has, after, after & has)]
        at = np.flatnonzero((before != after).any(axis=1))
        answers = (_written(each[at], classes, new) for each in (has, before, after))
        changes = np.array(["neither", "broken", "fixed", ""])[outcomes[at]].tolist()
        places = map(data.rows.batch.place, at.tolist())
        changed += zip(positions[at].tolist(), places, *answers, changes, strict=True)
        for model, own_rows, keys in zip((old, new), read, held, strict=True):
            if model.tally.held:
                keys.count(new.target.read(own_rows))
    if not (total := float(weights.sum())):
        raise NaivelyError(f"{source.name} has no row to compare on.", "Give rows with a label.")
    for name, model, keys in zip(("old", "new"), (old, new), held, strict=True):
        if model.tally.held and model.tally.held.repeated(keys) >= MANY_REPEATS:
            cause = f"The {name} model has learned rows of {source.name}, and so looks too good."
            warn(cause, "Compare on rows that neither has learned.")
    _, broken, fixed, both = (weights / total).tolist()
    interval = _paired_interval(broken, fixed, total**2 / float(squares.sum()))
    by_class = [
        ClassChange(label, n, *(precision_recall_f1(n, *x)[2] for x in (counts[:2], counts[2:])))
        for label, (n, *counts) in zip(classes, sums.T.tolist(), strict=True)
        if n or any(counts)
    ]
    names = "position", "place", "label", "old", "new", "change"
    return Comparison(
        rows=total,
        old=both + broken,
        new=both + fixed,
        difference=fixed - broken,
        interval=interval,
        worse=interval[1] < 0,
        classes=tuple(sorted(by_class, key=lambda c: c.new - c.old)),
        table=pa.table({name: [row[at] for row in changed] for at, name in enumerate(names)}),
    )


def _paired_interval(broken: float, fixed: float, rows: float) -> tuple[float, float]:
    """Bonett and Price's interval: Wald's, after adding one row that changed in each direction."""
    broken, fixed = ((share * rows + 1) / (rows + 2) for share in (broken, fixed))
    error = math.sqrt((broken + fixed - (fixed - broken) ** 2) / (rows + 2))
    margin = NormalDist().inv_cdf(0.975) * error
    return max(fixed - broken - margin, -1), min(fixed - broken + margin, 1)


def _answers(model: Model, rows: Rows, classes: Classes) -> Mask:
    """Which of the classes each row gets, as (rows, classes)."""
    answered, labels = model.target.answers(model, model.posterior(rows))
    given = np.zeros((rows.size, len(classes)), bool)
    given[answered, classes.find(model.labels)[labels]] = True
    return given


def _written(given: Mask, classes: Classes, model: Model) -> list[Any]:
    """Each row's class, or its list of labels."""
    rows, numbers = given.nonzero()
    labels = display.label_array(classes.labels).take(from_numpy(numbers))
    return list(model.target.cells(rows, labels, len(given)).to_pylist())

"""Cross-validation: a whole new model for each fold, tuning included."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from naively.answer.display import counted
from naively.assess.measuring import accumulator
from naively.assess.metrics import Metrics, MultilabelMetrics
from naively.base.errors import Message, NaivelyError, collected_warnings, match, shown
from naively.base.options import checked_count
from naively.base.types import Floats, Ids
from naively.io.batch import Batch, Source, concatenate, mapped
from naively.model import Classes, target_of
from naively.schema import Rows, Schema, find_column, infer_schema
from naively.schema.coding import coded
from naively.schema.inference import check_roles
from naively.training.data import Local, Task, spooled
from naively.training.grouping import RowIndex
from naively.training.held_out import periods_of
from naively.training.kinds import with_settled_kinds
from naively.training.pipeline import check_named_classes, train

_FOLDS = 5


def cross_validate(
    source: Source,
    task: Task,
    *,
    folds: int | None = None,
    time: str | None = None,
    positive: object = None,
    progress: Callable[[int, int], None] | None = None,
) -> Metrics | MultilabelMetrics:
    """The metrics of the out-of-fold predictions, pooled over all folds."""
    group = task.group
    check_roles({"label": task.label, "weight": task.weight, "group": group, "time": time})
    if folds is not None:
        checked_count("folds", folds, 2 if time is None else 1)
    split_by = [name for name in (group, time) if name is not None]
    task, kinds = _without_kinds(task, split_by)
    with collected_warnings(), spooled(source) as source:
        features = source if time is None else mapped(source, partial(_without, time))
        schema, head, index = _indexed(features, task)
        if time is None:
            units, noun = int(index.units().max()) + 1, "group" if group else "labelled row"
            folds = _fold_count(folds, 2, units, counted(units, noun))
            assigned, method = index.folds(folds) + 1, f"{folds}-fold cross-validation"
        else:
            timed = index.replace(source=source).subset(index.usable)
            times = _times(timed, time, kinds.get(time), task)
            moments = len(np.unique(times))
            folds = _fold_count(folds, 1, moments - 1, counted(moments, "different time"))
            assigned = index.spread(_periods(times, folds))
            method = f"{folds}-fold cross-validation in the order of {shown(time)}"
        target_of(schema).check_options(task.options)
        check_named_classes(task.options, index.classes)
        sums = accumulator(schema, index.classes, positive)
        for number in range(1, folds + 1):
            test = assigned == number
            training = index.usable & (~test if time is None else assigned < number)
            if group is not None and time is not None:
                training &= ~np.isin(index.groups, index.groups[test])
            if not training.any():
                raise NaivelyError(
                    f"Fold {number} has no rows to train on: every earlier row shares its groups.",
                    Message("Give {group} or {time} alone, or lower {folds}."),
                )
            classes = Classes(index.classes[n] for n in np.unique(index.labels[training]))
            # Column kinds come from all the data, so that test rows parse.
            model = train(Local(index.subset(training), head), _for_classes(task, classes))
            for rows in model.read(index.subset(test).batches()):
                sums.test(model, rows)
            # Where the user's columns divide the rows, no copies were kept together.
            if not split_by:
                sums.test_copies(model, index, training)
            if progress:
                progress(number, folds)
    return sums.result(method if group is None else f"{method}, grouped by {shown(group)}")


def _fold_count(wanted: int | None, least: int, most: int, has: str) -> int:
    if most < least:
        raise NaivelyError(f"Cross-validation needs two or more, and the data has {has}.")
    if wanted is not None and wanted > most:
        cause = Message("{folds} is {}, but the data has {}.", wanted, has)
        raise NaivelyError(cause, f"Give {most} or less.")
    return int(wanted or min(_FOLDS, most))


def _without_kinds(task: Task, names: list[str]) -> tuple[Task, dict[str | None, str]]:
    """The task without the kinds that the user gave these columns, and those kinds."""
    if task.like and (used := match(names, task.like.schema.used)):
        cause = "Column {!r} divides the rows, so it cannot be a feature, but {like} reads it."
        raise NaivelyError(Message(cause, min(used)), "Train that model without it.")
    columns = task.options.columns
    if not isinstance(columns, dict):
        return task, {}
    keys = match(names, columns)
    rest = {name: kind for name, kind in columns.items() if name not in keys.values()}
    options = task.options.replace(columns=rest or None)
    return task.replace(options=options), {name: columns[key] for name, key in keys.items()}


def _indexed(source: Source, task: Task) -> tuple[Schema, Batch, RowIndex]:
    """The schema, enough rows to infer it, and the index of all rows."""
    index = partial(RowIndex.of, source=source, options=(task.like or task).options)
    return with_settled_kinds(Local(source), task, lambda _, s, head: (s, head, index(s)))


def _for_classes(task: Task, classes: Classes) -> Task:
    """The task with no option that names a class which a fold happens to lack."""
    tie, prior = task.options.tie, task.options.prior
    if tie is not None and classes.find([tie])[0] < 0:
        tie = None
    if not isinstance(prior, str):
        prior = tuple(pair for pair in prior if classes.find(pair[:1])[0] >= 0)
    return task.replace(options=task.options.replace(tie=tie, prior=prior))


def _periods(times: Floats, folds: int) -> Ids:
    """Each row's period, from 0 to `folds`. Sizes are near equal, and equal times stay together."""
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    before = np.cumsum(sizes) - sizes
    starts: list[int] = []
    for period in range(1, folds + 1):
        even = int(np.searchsorted(before, len(times) * period / (folds + 1)))
        earliest, latest = starts[-1] + 1 if starts else 1, len(sizes) - 1 - (folds - period)
        starts.append(min(max(even, earliest), latest))
    return np.searchsorted(starts, moments, "right").astype(np.int32)


def _times(source: Source, name: str, kind: str | None, task: Task) -> Floats:
    """A number that orders each row. `kind` is any that the user gave, such as date:dmy."""
    batch, missing = _column(source, name), task.options.missing
    periods = periods_of(coded(batch.columns[name], missing))
    if periods is not None and not np.isnan(periods).any():
        return periods
    kind = None if kind == "ignore" else kind
    schema = infer_schema(batch, label=None, columns=kind, missing=missing)
    if kind is None and schema.columns[0].kind != "date":
        # Inference reads a counter as an id, and few distinct numbers as a category.
        with suppress(NaivelyError):
            numbers = infer_schema(batch, label=None, columns="number", missing=missing)
            Rows(numbers, batch).numbers(name)
            schema = numbers
    if schema.columns[0].kind not in ("date", "number"):
        cause = "{time} needs dates or numbers, but column {} holds values such as {}."
        example = shown(Rows(schema, batch).cell(name, 0))
        raise NaivelyError(Message(cause, shown(name), example), "Write them as in 2024-12-31.")
    times = Rows(schema, batch).numbers(name)
    if np.isnan(times).any():
        cause = "{}: column {} is empty, and {time} needs a time on every row."
        raise NaivelyError(
            Message(cause, batch.place(int(np.isnan(times).argmax())), shown(name)),
            "Fill it in, or delete the row.",
        )
    return times


def _column(source: Source, name: str) -> Batch:
    """The time column of every row. If the rows are dicts, some may lack it, but not all."""
    parts = []
    for batch in source.batches():
        is_absent = batch.ragged and batch.name_of(name) is None
        cells = {} if is_absent else {name: batch.columns[find_column(batch, name, "time")]}
        parts.append(batch.replace(columns=cells, matrix=None))
    if not any(part.columns for part in parts):
        find_column(batch, name, "time")
    return concatenate(parts)


def _without(name: str, batch: Batch) -> Batch:
    gone = batch.name_of(name)
    return batch.replace(columns={n: cells for n, cells in batch.columns.items() if n != gone})

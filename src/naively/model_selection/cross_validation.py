"""Cross-validation: a whole new model for each fold, tuning included."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from naively.arrays import Floats, Ids, Mask
from naively.errors import NaivelyError, warn
from naively.evidence.protocol import LeftOut
from naively.metrics.accumulator import MetricsAccumulator
from naively.metrics.results import Duplicates, Metrics
from naively.model import Model, Posterior
from naively.model_selection.splitting import Splitting, Without, check_roles
from naively.names import match
from naively.schema import Rows, Schema
from naively.sources import Batch, Source
from naively.tally.classes import Classes
from naively.training.data import Local
from naively.training.passes import nothing_to_learn, warn_of_unlabelled
from naively.training.pipeline import (
    Task,
    check_named_classes,
    first_look,
    train,
    with_settled_kinds,
)
from naively.training.row_index import RowIndex, Subset, rereading
from naively.tuning.leave_one_out import log_losses

# Copies are worth a warning from this share of rows, and this gain in accuracy or in log loss.
_COPIED, _MORE_ACCURATE, _LESS_LOSS = 0.01, 0.001, 0.95


def cross_validate(
    source: Source,
    task: Task,
    *,
    folds: int | None = None,
    group: str | None = None,
    time: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Metrics:
    """The pooled figures of rows that are each scored by a model which never saw them."""
    check_roles({"label": task.label, "weight": task.weight, "group": group, "time": time})
    dividers = [name for name in (group, time) if name is not None]
    task, kinds = _without_kinds(task, dividers)
    splitting = Splitting(folds, group, time, kinds.get(time), task.options.missing)
    with rereading(source) as source:
        features = Without(source, dividers)
        head, index = _indexed(features, task)
        warn_of_unlabelled(source.name, index.unlabelled)
        method, folds, splits = splitting.splits(source, index)
        pool = _Pool(features, index, task.threads)
        for number, (training, test) in enumerate(splits, 1):
            if not training.any():
                raise NaivelyError(
                    f"Fold {number} has no rows to train on: every earlier row shares a group "
                    "with it. Give group or time alone, or fewer folds."
                )
            classes = Classes(index.classes[n] for n in np.unique(index.labels[training]))
            model = train(_Fold(Subset(features, training), head), _for_classes(task, classes))
            pool.add(model, training, test)
            if progress:
                progress(number, folds)
    return pool.metrics(method)


class _Fold(Local):
    """Training rows, whose columns take their kinds from all the data so that test rows fit."""

    def __init__(self, source: Source, head: Batch) -> None:
        super().__init__(source)
        self._head = head

    def head(self) -> Batch:
        return self._head


class _Pool:
    """The scores of the folds' test rows, and what their copies in training added to them."""

    def __init__(self, source: Source, index: RowIndex, threads: int) -> None:
        self._source, self._index, self._threads = source, index, threads
        self._card = MetricsAccumulator(index.classes)
        self._copied = 0.0
        self._gains = np.zeros(2)

    def add(self, model: Model, training: Mask, test: Mask) -> None:
        index, subset = self._index, Subset(self._source, test)
        leave_out = index.leaving_out(training, model.classes)
        for rows, positions in subset.numbered(model.read(subset.batches())):
            truth, weights = index.labels[positions], index.weights[positions]
            posterior = model.posterior(rows, self._threads)
            self._card.add(rows.batch, model.classes, posterior, truth, weights)
            left_out = leave_out(rows, positions)
            if len(some := np.flatnonzero(left_out.own.any(axis=1))):
                rows = Rows(model.schema, rows.batch.take(some))
                left_out = LeftOut(rows, left_out.labels[some], left_out.own[some])
                alone = model.posterior_leave_one_out(left_out, self._threads)
                gains = self._marks(model, posterior, truth)[:, some]
                gains -= self._marks(model, alone, truth[some])
                self._gains += gains @ weights[some]
                self._copied += weights[some].sum()

    def metrics(self, method: str) -> Metrics:
        metrics = self._card.metrics(method)
        if not self._copied:
            return metrics
        accuracy, loss = np.array([metrics.accuracy, metrics.log_loss]) - self._gains / metrics.rows
        share = float(self._copied / metrics.rows)
        copies = Duplicates(share, float(np.clip(accuracy, 0, 1)), max(float(loss), 0))
        if share >= _COPIED and (
            metrics.accuracy - accuracy >= _MORE_ACCURATE or metrics.log_loss < _LESS_LOSS * loss
        ):
            warn(
                f"Duplicate rows inflate the figures. {copies} Remove the repeats, or keep them in "
                "one fold with group (--group)."
            )
        return replace(metrics, duplicates=copies)

    def _marks(self, model: Model, posterior: Posterior, truth: Ids) -> Floats:
        """Whether each row is right, and its loss."""
        posterior = self._card.widened(posterior, model.classes)
        return np.array([posterior.winners == truth, log_losses(posterior, truth)])


def _without_kinds(task: Task, names: list[str]) -> tuple[Task, dict[str | None, str]]:
    """The task without the kinds that the user gave these columns, and those kinds."""
    if task.like and (used := match(names, task.like.schema.used)):
        raise NaivelyError(
            f"Column {min(used)!r} divides the rows, so it cannot be a feature, but the model in "
            "like (--like) reads it. Train that model without it."
        )
    columns = task.options.columns
    if not isinstance(columns, dict):
        return task, {}
    keys = match(names, columns)
    rest = {name: kind for name, kind in columns.items() if name not in keys.values()}
    options = msgspec.structs.replace(task.options, columns=rest or None)
    return replace(task, options=options), {name: columns[key] for name, key in keys.items()}


def _indexed(source: Source, task: Task) -> tuple[Batch, RowIndex]:
    """Rows that show every column's kind, and the survey of all rows."""
    data = Local(source)

    def work(schema: Schema, seen: Batch) -> tuple[Batch, RowIndex]:
        return seen, RowIndex.of(schema, source.batches())

    head, index = with_settled_kinds(data, first_look(data), task, work)
    if not index.classes:
        raise nothing_to_learn(data)
    check_named_classes(task.options, index.classes)
    return head, index


def _for_classes(task: Task, classes: Classes) -> Task:
    """The task with no option that names a class which a fold happens to lack."""
    tie, prior = task.options.tie, task.options.prior
    if tie is not None and classes.find([tie])[0] < 0:
        tie = None
    if not isinstance(prior, str):
        prior = tuple(pair for pair in prior if classes.find(pair[:1])[0] >= 0)
    return replace(task, options=msgspec.structs.replace(task.options, tie=tie, prior=prior))

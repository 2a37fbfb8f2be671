"""Training and updating a model on a caller's `X` and `y`, here or on a cluster.

A prediction does not import this module, and so none of `training`.
"""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec

from naively.base.errors import Message, NaivelyError, Option
from naively.base.options import Label, thread_count
from naively.cluster.frames import target_columns
from naively.inputs import Input, as_distributed, having, labelled_for, refuse_distributed
from naively.io.cells import is_lists
from naively.io.labels import new_labels, with_groups, with_target
from naively.model.model import Model
from naively.schema import Schema
from naively.schema.columns import LabelForm
from naively.training.data import Data, Local
from naively.training.pipeline import Task, train, train_locally


def fit(task: Task, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Model:
    task, like = grouped(task, groups), task.like
    schema = like.schema if like else None
    if frame := as_distributed(X, schema):
        if task.classes and y is None:
            return train(frame, replace(task, weight=sample_weight))
        label, weight = target_columns(frame, schema, y, sample_weight, groups)
        return train(frame, replace(task, label=label, weight=weight))
    refuse_distributed(X, y, sample_weight)
    if isinstance(y, str):
        raise NaivelyError(
            f"y is {y!r:.40}, but should hold one label for each row.",
            "For a file or a table with its labels in a column, call naively.train(data, label).",
        )
    source = Input(data=X).open(task.threads, like)
    if y is not None:
        y, columns = new_labels(like.target.label_cells(like, y) if like else y)
        task = replace(task, multilabel=LabelForm(None, columns) if is_lists(y) else None)
    return train_locally(with_groups(with_target(source, y, sample_weight), groups), task)


def grouped(task: Task, groups: Any) -> Task:
    """The task for rows with these `groups`: the name of a column, or a value for each row."""
    if groups is not None and (task.like or task.options.independent):
        option = Option("like" if task.like else "independent")
        cause = Message("{} would leave the rows' groups unused.", option)
        raise NaivelyError(cause, "Leave one of them out.")
    return replace(task, group=groups if isinstance(groups, str) else None)


def update_of(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any,
    n_jobs: int | None,
    as_: Any = None,
    groups: Any = None,
) -> tuple[Model, Data, Schema, int, tuple[str, ...]]:
    """What each update takes: the model, the rows, a schema that reads them, threads and files."""
    named = groups if isinstance(groups, str) else None
    if named:
        model = model.replace(schema=msgspec.structs.replace(model.schema, group=named))
    if frame := as_distributed(X, model.schema):
        if as_ is not None:
            raise NaivelyError("as_ does not apply on a cluster.", "Add the class as a column.")
        label, weight = target_columns(frame, model.schema, y, sample_weight, groups)
        schema = msgspec.structs.replace(model.schema, label=label, weight=weight)
        return model, frame, schema, thread_count(n_jobs, distributed=True), ()
    given, threads = Input.of(X), thread_count(n_jobs)
    reader, source = labelled_for(model, given, y, sample_weight, threads, as_)
    source = with_groups(having(source, named, "group"), groups)
    return model, Local(source), reader.schema, threads, given.names


def weightless_classes(model: Model, y: Any, sample_weight: Any) -> tuple[Label, ...]:
    """The classes in `y` that the model lacks, because all their rows weigh nothing."""
    is_column = isinstance(y, Sized) and not isinstance(y, str)
    if sample_weight is None or not is_column:
        return ()
    labels = model.target.partition_of(y, model.schema)
    return tuple(compress(labels, model.classes.find(labels) < 0))

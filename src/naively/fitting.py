"""Training and updating from `X` and `y`, on this machine or on the cluster that holds `X`."""

from collections.abc import Sized
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from naively.engines.frames import as_distributed, refuse_distributed, target_columns
from naively.errors import NaivelyError
from naively.inputs import labelled_for, labels_for, reads_mail
from naively.model import Model
from naively.options import Label, thread_count
from naively.schema import Rows, Schema
from naively.schema.columns import LabelForm
from naively.schema.labels import distinct_labels
from naively.sources import Batch, from_memory, with_target
from naively.sources.cells import cut, simplified
from naively.sources.label_forms import is_lists, new_labels
from naively.sources.messages import as_mail_rows
from naively.sources.targets import as_column
from naively.training import updates
from naively.training.data import Data, Local
from naively.training.pipeline import Task, train, train_locally


def fit(task: Task, X: Any, y: Any, sample_weight: Any) -> Model:
    if frame := as_distributed(X):
        schema = task.like.schema if task.like else None
        label, weight = target_columns(frame, schema, y, sample_weight)
        return train(frame, replace(task, label=label, weight=weight))
    refuse_distributed(X, y, sample_weight)
    if isinstance(y, str):
        raise NaivelyError(
            f"y is {y!r:.40}, but should hold one label for each row.",
            "For a file or a table with its labels in a column, call naively.train(data, label).",
        )
    source = from_memory(as_mail_rows(X, reads_mail(task.like)))
    if task.like and task.like.schema.multilabel:
        y = labels_for(task.like, y)
    elif y is not None:
        y, columns = new_labels(y)
        task = replace(task, multilabel=LabelForm(None, columns) if is_lists(y) else None)
    return train_locally(with_target(source, y, sample_weight), task)


def weightless_classes(model: Model, y: Any, sample_weight: Any) -> tuple[Label, ...]:
    """The classes in `y` that the model lacks, because all their rows weigh nothing."""
    if (
        sample_weight is None
        or isinstance(y, str)
        or not isinstance(y, Sized)
        or model.schema.multilabel
    ):
        return ()
    flat = np.asarray(y).ravel() if getattr(y, "ndim", 1) > 1 else y
    labels = classes_in(flat, "y", model.schema.missing)
    return tuple(compress(labels, model.classes.find(labels) < 0))


def classes_in(labels: Any, name: str, missing: tuple[str, ...] = ()) -> list[Label]:
    """The distinct values of `labels`, read as the labels of rows are."""
    cells = as_column(labels, name)
    batch = Batch({}, len(cells), ragged=True, labels=simplified(cut(cells, 0, len(cells))))
    return distinct_labels(Rows(Schema((), None, missing=missing), batch))


def tune(model: Model, X: Any, y: Any, sample_weight: Any, n_jobs: int | None) -> Model:
    if as_distributed(X):
        return updates.retune(model, *update_data(model, X, y, sample_weight, n_jobs))
    source = labelled_for(model, X, y, sample_weight, n_jobs)
    return updates.retune_locally(model, source, model.schema, thread_count(n_jobs))


def update_data(
    model: Model, X: Any, y: Any, sample_weight: Any, n_jobs: int | None, as_: Any = None
) -> tuple[Data, Schema, int]:
    """The rows of an update, the schema that names their label and weight, and the threads."""
    if frame := as_distributed(X):
        if as_ is not None:
            raise NaivelyError("as_ does not apply on a cluster.", "Add the class as a column.")
        label, weight = target_columns(frame, model.schema, y, sample_weight)
        schema = msgspec.structs.replace(model.schema, label=label, weight=weight)
        return frame, schema, thread_count(n_jobs, distributed=True)
    source = labelled_for(model, X, y, sample_weight, n_jobs, as_)
    return Local(source), model.schema, thread_count(n_jobs)

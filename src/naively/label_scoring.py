"""A model of several labels' answers for `X`, in the form that its `y` had."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from naively.arrays import Floats
from naively.deciding.tagging import by_row, choose
from naively.familiarity.unseen import watched
from naively.inputs import rows_for
from naively.model import Model
from naively.options import Label, thread_count
from naively.tally.classes import Classes


def label_columns(model: Model, classes: Classes) -> tuple[Label, ...]:
    """The model's columns, and then those of `classes` that were only declared."""
    known = Classes(model.label_columns).including(model.classes)
    return (*model.label_columns, *compress(classes, known.find(classes) < 0))


def predict(model: Model, X: Any, n_jobs: int | None) -> Any:
    """A list of labels for each row, or a matrix of 0 and 1 if the model was given one."""
    form, lists = model.schema.multilabel, list[list[Label]]()
    is_matrix, numbers = bool(form and form.matrix), model.labels.find(model.label_columns)
    blocks = [np.empty((0, len(numbers)), np.int64)]
    for log in _logs(model, X, n_jobs):
        rows, labels = choose(np.exp(log), model.cuts)
        if is_matrix:
            chosen = np.zeros((len(log), log.shape[1] + 1), np.int64)
            chosen[rows, labels] = 1
            blocks.append(chosen[:, numbers])
        else:
            lists += by_row(rows, [model.labels[label] for label in labels.tolist()], len(log))
    return np.concatenate(blocks) if is_matrix else lists


def predict_log_proba(model: Model, X: Any, classes: Classes, n_jobs: int | None) -> Floats:
    """A column for each of `label_columns`. A label that no row has had is impossible."""
    numbers = model.labels.find(label_columns(model, classes))
    logs = [np.where(numbers < 0, -np.inf, log[:, numbers]) for log in _logs(model, X, n_jobs)]
    return np.concatenate([np.empty((0, len(numbers))), *logs])


def _logs(model: Model, X: Any, n_jobs: int | None) -> Iterator[Floats]:
    for rows in watched(model, model.read(rows_for(model, X, n_jobs).batches())):
        yield model.posterior(rows, thread_count(n_jobs)).log

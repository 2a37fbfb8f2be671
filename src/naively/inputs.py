"""A caller's `X` and `y`: opening them, and training on them here or on a cluster."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from naively.base.errors import Either, Message, NaivelyError, Option
from naively.base.options import Label, thread_count
from naively.cluster.frames import (
    as_distributed,
    is_distributed,
    refuse_distributed,
    target_columns,
)
from naively.io.batch import TEXT, Batch, Batches, Source, mapped
from naively.io.cells import cut, is_lists, simplified
from naively.io.label_paths import LabelPath
from naively.io.labels import (
    as_column,
    new_labels,
    with_groups,
    with_label,
    with_target,
    with_weights,
)
from naively.io.memory import are_mail_columns, as_mail_rows, from_memory
from naively.model.model import Model, Row
from naively.schema import Rows, Schema
from naively.schema.columns import LabelForm, find_column
from naively.schema.inference import read_as
from naively.schema.labels import distinct_labels
from naively.training import updates
from naively.training.data import Data, Local
from naively.training.pipeline import Task, train, train_locally

if TYPE_CHECKING:
    from naively.io.files import Files, Progress


@dataclass(frozen=True)
class Paths:
    """Files, and how to read them. The command line passes one wherever Python passes a path."""

    paths: Sequence[str | os.PathLike[str]]
    reading: dict[str, Any] = field(default_factory=dict)
    progress: Progress | None = None
    # For a trained model: other label and weight columns, and cell formats for these rows only.
    label: str | None = None
    weight: str | None = None
    columns: str | Mapping[str, str] | None = None
    missing: Sequence[str] = ()
    # Columns that are wanted beside the model's own.
    keep: Sequence[str] = ()

    def open(self, threads: int, model: Model | None = None, **wanted: Any) -> Files:
        """`wanted` holds the fields of `Request`, apart from those that follow from `model`."""
        from naively.io.files import open_files
        from naively.io.opened import ReadOptions

        several: dict[str, Any] = {"multilabel": model and model.target.keep}
        options = ReadOptions(**several | self.reading)
        wanted.setdefault("mail", reads_mail(model))
        wanted |= {"trained": model is not None, "threads": threads}
        return open_files(self.paths, options, progress=self.progress, **wanted)

    def rows(self, model: Model, threads: int, *, live: bool = False) -> Files:
        """Rows that need no label. With `live`, a pipe's lines are passed on as they arrive."""
        expect, text = [*model.schema.used, *self.keep], only_text_column(model)
        return self.open(threads, model, expect=expect, text_column=text, live=live)

    def labelled(self, threads: int, model: Model | None) -> tuple[Files, str | None]:
        """Rows that hold their labels, and that column: as named, the format's, or the model's."""
        label = self.label or (model.schema.label if model else None)
        # A header is found by the label's name, or by that of the first column on its path.
        expect = [*dict.fromkeys([label, re.split(r"[.,\[]", label)[0]])] if label else []
        files = self.open(threads, model, expect=expect, label=label)
        return files, self.label or files.label or label

    def schema(self, model: Model) -> Schema:
        """The model's schema, as it reads these rows."""
        schema = read_as(model.schema, self.columns, self.missing)
        return schema.with_label_form(label_form(self.reading))


def as_paths(data: Any, *, strings: bool = False) -> Paths | None:
    """The data as `Paths`, if it names files. With `strings`, no string is taken for a text."""
    if isinstance(data, Paths):
        return data
    if isinstance(data, os.PathLike) or (isinstance(data, str) and (strings or _is_path(data))):
        return Paths([data])
    kind = str | os.PathLike if strings else os.PathLike
    is_list = isinstance(data, list | tuple) and data and all(isinstance(x, kind) for x in data)
    return Paths(data) if is_list else None


def file_names(data: Any, *, strings: bool = False) -> tuple[str, ...]:
    """The base names of the files in the data, for a model's history."""
    paths = as_paths(data, strings=strings)
    return (
        tuple(Path(path).name.encode(errors="replace").decode() for path in paths.paths)
        if paths
        else ()
    )


def for_training(data: Any, task: Task, reading: dict[str, Any]) -> tuple[Source, Task]:
    """Data that holds its labels, and the task with its label and weight columns settled."""
    refuse_distributed(data)
    like = task.like
    source: Source
    if task.classes and task.label is None:
        return _without_labels(data, replace(task, multilabel=label_form(reading)), reading)
    if paths := as_paths(data, strings=True):
        paths = replace(paths, reading=reading, label=task.label)
        source, label = paths.labelled(task.threads, like)
    else:
        refuse_reading(reading)
        label = task.label or (like.schema.label if like else None)
        source = _gathered(from_memory(data), required(label), like, reading)
    weight = task.weight or (like.schema.weight if like else None)
    task = replace(task, label=required(label), weight=weight, multilabel=label_form(reading))
    return source, replace(task, files=file_names(data, strings=True))


def _without_labels(data: Any, task: Task, reading: dict[str, Any]) -> tuple[Source, Task]:
    """Rows that have no label. They may be a list of texts, or a file with one on each line."""
    are_texts = isinstance(data, list) and any(isinstance(x, str) and not _is_path(x) for x in data)
    if are_texts or not (paths := as_paths(data, strings=True)):
        refuse_reading(reading)
        return from_memory(data), task
    files = replace(paths, reading=reading).open(task.threads, text_column=TEXT, to_label=True)
    return files, replace(task, files=file_names(paths))


def _gathered(source: Source, label: str, model: Model | None, reading: dict[str, Any]) -> Source:
    """Rows in memory, with their labels gathered into one column as those of files are."""
    keep = reading.get("multilabel") or (model.target.keep if model else None)
    labels = LabelPath(source.name, label, keep, (label_form(reading) or LabelForm()).separator)
    return mapped(source, labels.gathered)


def refuse_reading(reading: dict[str, Any]) -> None:
    """Raise if any option for reading files is set. For data that is not a file."""
    general = "multilabel", "label_separator"
    if given := [n for n, value in reading.items() if value is not None and n not in general]:
        cause = Message("{} applies to files, and this data is not one.", Option(given[0]))
        raise NaivelyError(cause, "Leave it out.")


def required(label: str | None) -> str:
    if label is None:
        raise NaivelyError("The column to predict is not named.", Message("Name it with {label}."))
    return str(label)


def rows_for(model: Model, X: Any, n_jobs: int | None = 1, *, live: bool = False) -> Source:
    """The rows to predict. A list of strings is read as texts; a single string may be a path."""
    refuse_distributed(X)
    if paths := as_paths(X):
        return paths.rows(model, thread_count(n_jobs), live=live)
    return X if isinstance(X, Batches) else from_memory(as_mail_rows(X, reads_mail(model)))


def row_for(model: Model, row: Row | Batch) -> Rows:
    """One row, as a caller wrote it or as it was cut from a file."""
    return Rows(model.schema, row) if isinstance(row, Batch) else model.read_one(row)


def unlabelled_for(data: Any, reading: dict[str, Any], model: Model) -> Source:
    """The rows of the option `unlabelled`: files to read by `reading`, or as in `predict`."""
    if is_distributed(data):
        cause = Message("{unlabelled} is a distributed frame, but guessing runs on this machine.")
        raise NaivelyError(cause, "Give up to 50,000 of its rows as a pandas DataFrame.")
    paths = as_paths(data, strings=isinstance(data, str))
    return rows_for(model, replace(paths, reading=reading) if paths else data)


def labelled_for(
    model: Model, X: Any, y: Any, sample_weight: Any = None, n_jobs: int | None = 1, as_: Any = None
) -> tuple[Model, Source]:
    """The model as it reads these rows, and the rows with their labels.

    The labels are `as_` for all, those in `y`, or else those in the label column.
    """
    refuse_distributed(X, y, sample_weight)
    paths = as_paths(X)
    if as_ is not None and (y is not None or (paths and paths.label)):
        cause = Message("{} both give the labels.", Either("y and as_", "--label and --as"))
        raise NaivelyError(cause, "Leave one of them out.")
    label = model.schema.label
    if paths and as_ is None and y is None:
        files, label = paths.labelled(thread_count(n_jobs), model)
        source = with_weights(files, sample_weight)
        required(label)
    elif as_ is not None:
        source = with_label(rows_for(model, X, n_jobs), as_, sample_weight)
    elif y is None and label is not None:
        source = with_weights(_gathered(rows_for(model, X), label, model, {}), sample_weight)
    else:
        cells = model.target.label_cells(model, y)
        source = with_target(rows_for(model, X, n_jobs), cells, sample_weight)
    if paths is None:
        return model, source
    schema = paths.schema(model).with_targets(label, paths.weight)
    return model.replace(schema=schema), having(source, paths.weight, "weight")


def having(source: Source, column: str | None, role: str) -> Source:
    """A model's own weight or group column may be absent, but one that was named may not."""

    def checked(batch: Batch) -> Batch:
        find_column(batch, str(column), role)
        return batch

    return mapped(source, checked) if column else source


def label_form(reading: dict[str, Any]) -> LabelForm | None:
    """How rows give their labels, if the options for reading say that they have several."""
    keep, separator = reading.get("multilabel"), reading.get("label_separator")
    if keep is None and separator is None:
        return None
    from naively.io.opened import ReadOptions

    separator = ReadOptions(multilabel=keep, label_separator=separator).label_separator
    return LabelForm(separator) if keep in (None, "all") else None


def reads_mail(model: Model | None) -> tuple[str, ...] | None:
    """The columns of a model of mail, () for one that takes a message as a text, and else None."""
    if model is not None and are_mail_columns(model.schema.by_name):
        return tuple(model.schema.by_name)
    return () if model is not None and only_text_column(model) else None


def only_text_column(model: Model) -> str | None:
    """The name of the model's text column, if it reads that column and no other."""
    used = model.schema.used
    return used[0] if len(used) == 1 and used == model.schema.names("text") else None


def _is_path(text: str) -> bool:
    """Whether a string is an existing path, or looks like one: a word with a file extension."""
    return os.path.exists(text) or bool(re.fullmatch(r"\S+\.[a-z]{2,7}", text))  # noqa: PTH110


def grouped(task: Task, groups: Any) -> Task:
    """The task for rows with these `groups`: the name of a column, or a value for each row."""
    if groups is not None and (task.like or task.options.independent):
        cause = "{} would leave the rows' groups unused."
        raise NaivelyError(
            Message(cause, Option("like" if task.like else "independent")), "Leave one of them out."
        )
    return replace(task, group=groups if isinstance(groups, str) else None)


def fit(task: Task, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Model:
    task = grouped(task, groups)
    schema = task.like.schema if task.like else None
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
    source = from_memory(as_mail_rows(X, reads_mail(task.like)))
    if task.like and task.like.schema.multilabel:
        y = task.like.target.label_cells(task.like, y)
    elif y is not None:
        y, columns = new_labels(y)
        task = replace(task, multilabel=LabelForm(None, columns) if is_lists(y) else None)
    return train_locally(with_groups(with_target(source, y, sample_weight), groups), task)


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


def tune(
    model: Model, X: Any, y: Any, sample_weight: Any, groups: Any, n_jobs: int | None
) -> Model:
    named = groups if isinstance(groups, str) else None
    if named:
        model = model.replace(schema=msgspec.structs.replace(model.schema, group=named))
    if frame := as_distributed(X, model.schema):
        target_columns(frame, model.schema, y, sample_weight, groups)
        return updates.retune(model, *update_data(model, X, y, sample_weight, n_jobs))
    reader, source = labelled_for(model, X, y, sample_weight, n_jobs)
    source = with_groups(having(source, named, "group"), groups)
    return updates.retune(model, Local(source), reader.schema, thread_count(n_jobs), file_names(X))


def update_data(
    model: Model, X: Any, y: Any, sample_weight: Any, n_jobs: int | None, as_: Any = None
) -> tuple[Data, Schema, int, tuple[str, ...]]:
    """An update's rows, the schema that names their label and weight, its threads and files."""
    if frame := as_distributed(X, model.schema):
        if as_ is not None:
            raise NaivelyError("as_ does not apply on a cluster.", "Add the class as a column.")
        label, weight = target_columns(frame, model.schema, y, sample_weight)
        schema = msgspec.structs.replace(model.schema, label=label, weight=weight)
        return frame, schema, thread_count(n_jobs, distributed=True), ()
    reader, source = labelled_for(model, X, y, sample_weight, n_jobs, as_)
    return Local(source), reader.schema, thread_count(n_jobs), file_names(X)

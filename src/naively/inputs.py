"""A caller's `X` and `y`: files, rows in memory or a distributed frame, to score or to learn from.

`training` and `cluster` are imported where they are used, so that a prediction loads neither.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from naively.base.errors import Either, Message, NaivelyError, Option, invalid
from naively.base.options import FilePath, Label
from naively.io.batch import Batch, Source, mapped
from naively.io.cells import is_lists
from naively.io.label_paths import LabelPath
from naively.io.labels import new_labels, with_groups, with_label, with_target, with_weights
from naively.io.memory import are_mail_columns, as_mail_rows, from_memory
from naively.io.values import is_a
from naively.model import Model
from naively.model.model import Row
from naively.schema import LabelForm, Rows, Schema, find_column
from naively.schema.inference import read_as

if TYPE_CHECKING:
    from naively.cluster.frames import DistributedFrame
    from naively.io.files import Files, Progress
    from naively.training.data import Data, Task

# Each engine's module, its name, and the call that brings a part of a frame to this machine.
_ENGINES = (
    ("dask.dataframe", "Dask", "sample(frac=0.01).compute()"),
    ("pyspark.sql", "Spark", "sample(0.01).toArrow()"),
)


class Input(NamedTuple):
    """Files or other `data`, and how to read them. The command line passes one for each DATA."""

    paths: Sequence[FilePath] = ()
    data: Any = None
    reading: Mapping[str, Any] = {}
    progress: Progress | None = None
    # The columns that the caller named, in place of a format's or a model's own.
    label: str | None = None
    weight: str | None = None
    # For a trained model: cell formats for these rows only.
    columns: str | Mapping[str, str] | None = None
    missing: Sequence[str] = ()
    # The row to explain, numbered from 1.
    row: int = 1

    @classmethod
    def of(cls, X: Any, *, strings: bool = False) -> Input:
        """A lone string may be a path, and listed ones are texts. `strings` makes all paths."""
        if isinstance(X, Input):
            return X
        if isinstance(X, os.PathLike) or (isinstance(X, str) and (strings or is_path(X))):
            return cls([X])
        kind = str | os.PathLike if strings else os.PathLike
        is_list = isinstance(X, list | tuple) and X and all(isinstance(x, kind) for x in X)
        return cls(X) if is_list else cls(data=X)

    @property
    def names(self) -> tuple[str, ...]:
        """The files' base names, for a model's history."""
        return tuple(Path(path).name.encode(errors="replace").decode() for path in self.paths)

    @property
    def label_form(self) -> LabelForm | None:
        """How rows give their labels, if the options for reading say that they have several."""
        keep, separator = self.reading.get("multilabel"), self.reading.get("label_separator")
        if keep is None and separator is None:
            return None
        from naively.io.opened import read_options

        separator = read_options(multilabel=keep, label_separator=separator)["label_separator"]
        return LabelForm(separator) if keep in (None, "all") else None

    def open(self, model: Model | None = None, **wanted: Any) -> Source:
        """`wanted` holds the fields of a file's `Request`, apart from those that `model` sets."""
        if not self.paths:
            _refuse_distributed(self.data)
            refuse_reading(self.reading)
            return from_memory(as_mail_rows(self.data, reads_mail(model)))
        from naively.io.files import open_files
        from naively.io.opened import read_options

        reading: dict[str, Any] = {"multilabel": model and model.target.keep, **self.reading}
        wanted = {"mail": reads_mail(model), "trained": bool(model)} | wanted
        return open_files(self.paths, read_options(**reading), progress=self.progress, **wanted)

    def labelled(self, model: Model | None) -> tuple[Source, str]:
        """Rows that hold their labels, and that column: as named, the format's, or the model's."""
        label = self.label or (model.schema.label if model else None)
        # A header is found by the label's name, or by that of the first column on its path.
        expect = [*dict.fromkeys([label, re.split(r"[.,\[]", label)[0]])] if label else []
        source = self.open(model, expect=expect, label=label)
        if self.paths:
            return source, required(self.label or cast("Files", source).label or label)
        # The labels are gathered into one column, as the readers of files do.
        keep = self.reading.get("multilabel") or (model.target.keep if model else None)
        separator, label = (self.label_form or LabelForm()).separator, required(label)
        return mapped(source, LabelPath(source.name, label, keep, separator).gathered), label


def rows_for(model: Model, X: Any, keep: Sequence[str] = (), *, live: bool = False) -> Source:
    """Rows that need no label, with the columns to `keep`. A `live` pipe's come as they arrive."""
    expect, text = [*model.schema.used, *keep], model.schema.only_text
    return Input.of(X).open(model, expect=expect, text_column=text, live=live)


def chunks_for(model: Model, X: Any) -> Iterator[Rows]:
    """Those rows in chunks to score, with their cells read as the command line's flags say."""
    given = Input.of(X)
    if given.columns or given.missing:
        model = model.replace(schema=read_as(model.schema, given.columns, given.missing))
    return model.read(rows_for(model, given).batches())


def row_for(model: Model, given: Row | Input) -> Rows:
    """One row, as a caller wrote it or as the command line's --row picks it from a file."""
    if not isinstance(given, Input):
        return model.read_one(given)
    if given.row < 1:
        raise invalid("row", given.row, "Rows are numbered from 1.")
    source, before = rows_for(model, given, live=True), 0
    for batch in source.batches():
        if given.row <= before + batch.size:
            return Rows(model.schema, batch.slice(given.row - before - 1, given.row - before))
        before += batch.size
    cause = Message("{row} is {}, but {} has only {:,} rows.", given.row, source.name, before)
    raise NaivelyError(cause, "Give a smaller number.")


def labelled_for(
    model: Model, X: Any, y: Any, sample_weight: Any, as_: Any = None
) -> tuple[Model, Source]:
    """The model as it reads these rows, and the rows with their labels.

    The labels are `as_` for all, those in `y`, or else those in the label column.
    """
    _refuse_distributed(X, y, sample_weight)
    given, label = Input.of(X), model.schema.label
    if as_ is not None and (y is not None or given.label):
        cause = Message("{} both give the labels.", Either("y and as_", "--label and --as"))
        raise NaivelyError(cause, "Leave one of them out.")
    if as_ is not None:
        source = with_label(rows_for(model, given), as_)
    elif y is None and (given.paths or label is not None):
        source, label = given.labelled(model)
    else:
        source = with_target(rows_for(model, given), model.target.label_cells(model, y))
    if given.paths:
        schema = read_as(model.schema, given.columns, given.missing)
        schema = schema.with_label_form(given.label_form).with_targets(label, given.weight)
        model = model.replace(schema=schema)
    return model, having(with_weights(source, sample_weight), given.weight, "weight")


def fit(task: Task, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Model:
    """A new model, counted on this machine or on the cluster of a distributed `X`."""
    from naively.cluster.frames import target_columns
    from naively.training.pipeline import train, train_locally

    task, like = grouped(task, groups), task.like
    schema = like.schema if like else None
    if frame := as_distributed(X, schema):
        if task.classes and y is None:
            return train(frame, task.replace(weight=sample_weight))
        label, weight = target_columns(frame, schema, y, sample_weight, groups)
        return train(frame, task.replace(label=label, weight=weight))
    _refuse_distributed(X, y, sample_weight)
    if isinstance(y, str):
        raise NaivelyError(
            f"y is {y!r:.40}, but should hold one label for each row.",
            "For a file or a table with its labels in a column, call naively.train(data, label).",
        )
    source = Input(data=X).open(like)
    if y is not None:
        y, columns = new_labels(like.target.label_cells(like, y) if like else y)
        task = task.replace(multilabel=LabelForm(None, columns) if is_lists(y) else None)
    return train_locally(with_groups(with_target(source, y, sample_weight), groups), task)


def grouped(task: Task, groups: Any) -> Task:
    """The task for rows with these `groups`: the name of a column, or a value for each row."""
    if groups is not None and (task.like or task.options.independent):
        option = Option("like" if task.like else "independent")
        cause = Message("{} would leave the rows' groups unused.", option)
        raise NaivelyError(cause, "Leave one of them out.")
    return task.replace(group=groups if isinstance(groups, str) else None)


def update_of(
    model: Model, X: Any, y: Any, sample_weight: Any, as_: Any = None, groups: Any = None
) -> tuple[Model, Data, Schema, tuple[str, ...]]:
    """What each update takes: the model, the rows, a schema that reads them, and the files."""
    from naively.cluster.frames import target_columns
    from naively.training.data import Local

    named = groups if isinstance(groups, str) else None
    if named:
        model = model.replace(schema=model.schema.replace(group=named))
    if frame := as_distributed(X, model.schema):
        if as_ is not None:
            raise NaivelyError("as_ does not apply on a cluster.", "Add the class as a column.")
        label, weight = target_columns(frame, model.schema, y, sample_weight, groups)
        schema = model.schema.replace(label=label, weight=weight)
        return model, frame, schema, ()
    given = Input.of(X)
    reader, source = labelled_for(model, given, y, sample_weight, as_)
    source = with_groups(having(source, named, "group"), groups)
    return model, Local(source), reader.schema, given.names


def weightless_classes(model: Model, y: Any, sample_weight: Any) -> tuple[Label, ...]:
    """The classes in `y` that the model lacks, because all their rows weigh nothing."""
    is_column = isinstance(y, Sized) and not isinstance(y, str)
    if sample_weight is None or not is_column:
        return ()
    labels = model.target.partition_of(y, model.schema)
    return tuple(compress(labels, model.classes.find(labels) < 0))


def having(source: Source, column: str | None, role: str) -> Source:
    """A model's own weight or group column may be absent, but one that was named may not."""

    def checked(batch: Batch) -> Batch:
        find_column(batch, str(column), role)
        return batch

    return mapped(source, checked) if column else source


def required(label: str | None) -> str:
    if label is None:
        raise NaivelyError("The column to predict is not named.", Message("Name it with {label}."))
    return label


def refuse_reading(reading: Mapping[str, Any]) -> None:
    """Raise if any option for reading files is set. For data that is not a file."""
    for name, value in reading.items():
        if value is not None and name not in ("multilabel", "label_separator"):
            cause = Message("{} applies to files, and this data is not one.", Option(name))
            raise NaivelyError(cause, "Leave it out.")


def reads_mail(model: Model | None) -> tuple[str, ...] | None:
    """The columns of a model of mail, () for one that takes a message as a text, and else None."""
    if model and are_mail_columns(model.schema.by_name):
        return tuple(model.schema.by_name)
    return () if model and model.schema.only_text else None


def is_path(text: str) -> bool:
    """Whether a string is an existing path, or looks like one: a word with a file extension."""
    return os.path.exists(text) or bool(re.fullmatch(r"\S+\.[a-z]{2,7}", text))  # noqa: PTH110


def is_distributed(data: object) -> bool:
    return any(is_a(data, module, "DataFrame") for module, _, _ in _ENGINES)


def as_distributed(data: object, schema: Schema | None) -> DistributedFrame | None:
    """A Dask or a Spark DataFrame as rows for a model with this schema, or for a new one."""
    if is_a(data, "dask.dataframe", "DataFrame"):
        from naively.cluster.dask import DaskFrame

        return DaskFrame(data, schema)
    if is_a(data, "pyspark.sql", "DataFrame"):
        from naively.cluster.spark import SparkFrame

        return SparkFrame(data, schema)
    return None


def _refuse_distributed(*given: object) -> None:
    """Refuse distributed data, which a local call would silently collect onto this machine."""
    for data in given:
        if is_a(data, "pyspark.pandas", "DataFrame") or is_a(data, "pyspark.pandas", "Series"):
            raise NaivelyError("This is pandas on Spark.", "Pass frame.to_spark() instead.")
        if is_a(data, "dask.dataframe", "Series"):
            raise NaivelyError(
                "A Dask Series would have to be collected.",
                "Pass the whole Dask DataFrame, and the label and the weight as column names.",
            )
        for module, engine, sample in _ENGINES:
            if is_a(data, module, "DataFrame"):
                raise NaivelyError(
                    "This call runs on one machine, and would have to collect the whole "
                    f"{engine} DataFrame.",
                    f"Pass a part that fits, such as frame.{sample}. On the cluster, use "
                    "naively.train, fit, partial_fit, forget, tune, predict, predict_proba, "
                    "decide, familiarity or drift.",
                )

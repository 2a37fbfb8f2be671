"""Turning the data that a Python caller passes, in memory or as paths, into a `Source`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from naively.engines.frames import as_distributed, refuse_distributed
from naively.errors import Message, NaivelyError, Option
from naively.model import Model
from naively.options import thread_count
from naively.schema.columns import LabelForm
from naively.sources import Source, from_memory, with_target
from naively.sources.label_forms import label_sets
from naively.sources.messages import are_mail_columns, as_mail_rows
from naively.sources.targets import with_label, with_weights

if TYPE_CHECKING:
    from naively.sources.files import Files


def table_and_label(
    data: Any,
    label: str | None,
    reading: dict[str, Any],
    threads: int = 1,
    like: Model | None = None,
) -> tuple[Source | Files, str]:
    """A source that includes its labels, and their column's name. Strings in `data` are paths."""
    refuse_distributed(data)
    paths = [data] if isinstance(data, str | os.PathLike) else data
    source: Source
    if _is_list_of(paths, str | os.PathLike):
        source = files = _open(paths, [label] if label else [], reading, like=like, threads=threads)
        label = label or files.label
    else:
        refuse_reading(reading)
        source = from_memory(data)
    return source, required(label)


def refuse_reading(reading: dict[str, Any]) -> None:
    """Raise if any option for reading files is set. For data that is not a file."""
    general = ("multilabel", "label_separator") if label_form(reading) else ()
    if given := [n for n, value in reading.items() if value is not None and n not in general]:
        cause = Message("{} applies to files, and this data is not one.", Option(given[0]))
        raise NaivelyError(cause, "Leave it out.")


def required(label: str | None) -> str:
    if label is None:
        raise NaivelyError("The column to predict is not named.", Message("Name it with {label}."))
    return str(label)


def rows_for(model: Model, X: Any, n_jobs: int | None = 1) -> Source:
    """The rows to predict. A list of strings is read as texts; a single string may be a path."""
    return _source(model, X, model.schema.used, only_text_column(model), n_jobs)


def unlabelled_for(data: Any, reading: dict[str, Any], model: Model) -> Source:
    """The rows of the option `unlabelled`: files to read by `reading`, or as in `predict`."""
    if as_distributed(data):
        cause = Message("{unlabelled} is a distributed frame, but guessing runs on this machine.")
        raise NaivelyError(cause, "Give up to 50,000 of its rows as a pandas DataFrame.")
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if _is_list_of(paths, os.PathLike) or isinstance(data, str):
        return _open(paths, model.schema.used, reading, only_text_column(model), model)
    return rows_for(model, data)


def labelled_for(
    model: Model, X: Any, y: Any, sample_weight: Any = None, n_jobs: int | None = 1, as_: Any = None
) -> Source:
    """Rows with labels: `as_` for all, those in `y`, or else those in the model's label column."""
    refuse_distributed(y, sample_weight)
    if as_ is not None:
        if y is not None:
            raise NaivelyError("y and as_ both give the labels.", "Leave one of them out.")
        return with_label(rows_for(model, X, n_jobs), as_, sample_weight)
    if y is None and model.schema.label is not None:
        return with_weights(_source(model, X, [model.schema.label], None, n_jobs), sample_weight)
    return with_target(rows_for(model, X, n_jobs), labels_for(model, y), sample_weight)


def labels_for(model: Model, y: Any) -> Any:
    """`y`, with a list for each row if the model gives a row several labels."""
    if (form := model.schema.multilabel) is None:
        return y
    return label_sets(y, model.label_columns, is_matrix=bool(form.matrix))


def label_form(reading: dict[str, Any]) -> LabelForm | None:
    """How rows give their labels, if the options for reading say that they have several."""
    keep, separator = reading.get("multilabel"), reading.get("label_separator")
    if keep != "all" and separator is None:
        return None
    from naively.sources.files import ReadOptions

    return LabelForm(ReadOptions(multilabel=keep, label_separator=separator).label_separator)


def reading_for(model: Model | None, reading: dict[str, Any]) -> dict[str, Any]:
    """The options for reading a model's data. One of several labels keeps them all by default."""
    return {"multilabel": "all"} | reading if model and model.schema.multilabel else reading


def reads_mail(model: Model | None) -> bool | None:
    """True for a model of mail, False for one that takes a message as a text, and else None."""
    if model is not None and are_mail_columns(model.schema.by_name):
        return True
    return False if model is not None and only_text_column(model) else None


def only_text_column(model: Model) -> str | None:
    """The name of the model's text column, if it reads that column and no other."""
    used = model.schema.used
    return used[0] if len(used) == 1 and used == model.schema.names("text") else None


def _source(
    model: Model, X: Any, expect: Sequence[str], text_column: str | None, n_jobs: int | None
) -> Source:
    refuse_distributed(X)
    if isinstance(X, os.PathLike) or (isinstance(X, str) and _is_path(X)):
        X = [Path(X)]
    mail = reads_mail(model)
    if _is_list_of(X, os.PathLike):
        return _open(X, expect, {}, text_column, model, thread_count(n_jobs) if mail else 1)
    return from_memory(as_mail_rows(X, mail))


def _is_path(text: str) -> bool:
    """Whether a string is an existing path, or looks like one: a word with a file extension."""
    return os.path.exists(text) or bool(re.fullmatch(r"\S+\.[a-z]{2,7}", text))  # noqa: PTH110


def _is_list_of(data: Any, kind: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(x, kind) for x in data)


def _open(
    paths: Sequence[Any],
    expect: Sequence[str],
    reading: dict[str, Any],
    text_column: str | None = None,
    like: Model | None = None,
    threads: int = 1,
) -> Files:
    from naively.sources.files import ReadOptions, open_files

    return open_files(
        paths,
        ReadOptions(**reading_for(like, reading)),
        expect=expect,
        text_column=text_column,
        mail=reads_mail(like),
        trained=like is not None,
        threads=threads,
    )

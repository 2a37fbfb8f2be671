"""The package's functions: train, evaluate, audit, load, merge and compare."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from naively import inputs
from naively.base.errors import Message, NaivelyError, Option
from naively.base.keywords import Keywords, ModelKeywords, ReadKeywords, check_names, takes
from naively.base.options import thread_count
from naively.classifier import DEFAULTS, NaiveBayes, classifier_of, model_of, task_of
from naively.cluster.frames import is_distributed
from naively.io.batch import Source
from naively.model import storage
from naively.model.model import Model
from naively.training import updates
from naively.training.pipeline import Task, train_locally

if TYPE_CHECKING:
    from naively.assess.audit import Audit
    from naively.assess.comparison import Comparison
    from naively.assess.metrics import Metrics, MultilabelMetrics


@takes(ModelKeywords, ReadKeywords)
def train(
    data: Any,
    label: str | None = None,
    *,
    weight: str | None = None,
    group: str | None = None,
    classes: Any = None,
    unlabelled: Any = None,
    scheduler: str | None = None,
    **options: Unpack[Keywords],
) -> NaiveBayes:
    """Train a `NaiveBayes` on files or a table, to predict the column `label`.

    Parameters
    ----------
    data : path, list of paths or table
        Files, which are streamed; or a list of dicts, an Arrow table or stream, or a pandas,
        Polars, Dask or Spark DataFrame. Dask and Spark frames are counted on their cluster.
    label : str, optional
        The column to predict, a path into one such as "tags[].name", or columns of 0 and 1 such as
        "a,b" or "tag_*". It is needed unless the file's format or `like` defines it, or
        `classes` is given.
    weight : str, optional
        A column of row weights. By default each row weighs 1.
    group : str, optional
        A column that ties rows together, such as a customer id, and is not a feature. The model is
        then tuned and measured for rows of new groups.
    classes : list, dict or path, optional
        The classes' names, to learn from with few labels or none. A dict gives each name words that
        describe it, and so may each line of a file, as `name: words`. The rows of `data` that have
        no label are then learned from too, by guessing theirs.
    unlabelled : path, table or list of str, optional
        Rows without labels, to learn from by guessing theirs. They are left out, with a warning,
        if held-out labels show harm. None by default.
    scheduler : str, optional
        The address of a Dask cluster to count the files on. By default, this machine counts them.
    **options

    Returns
    -------
    NaiveBayes

    Examples
    --------
    >>> import naively
    >>> from pathlib import Path
    >>> _ = Path("days.csv").write_text("outlook,play\\nsunny,yes\\nsunny,yes\\nrainy,no\\n")
    >>> model = naively.train("days.csv", label="play", plain=True, prior="uniform")
    >>> model.predict_one({"outlook": "rainy"}).label
    'no'
    """
    (chosen, reading), group = _split(options, "train"), _name("group", group)
    more = None if unlabelled is None else partial(inputs.unlabelled_for, unlabelled, reading)
    task = task_of(chosen, distributed=is_distributed(data) or scheduler is not None)
    task = replace(task, unlabelled=more)
    if classes is not None:
        from naively.training.class_names import described

        task = replace(task, classes=described(classes))
    if is_distributed(data):
        inputs.refuse_reading(reading | {"scheduler": scheduler})
        task = replace(task, multilabel=inputs.label_form(reading))
        label = label if task.like or task.classes else inputs.required(label)
        model = inputs.fit(task, data, label, weight, group)
    elif scheduler is None:
        source, task = _job(data, label, weight, task, reading)
        model = train_locally(source, inputs.grouped(task, group))
    else:
        from naively.cluster.dask_files import anchored, train_on_cluster

        if paths := inputs.as_paths(data, strings=True):
            data = anchored(paths.paths)
        task = _with_columns(inputs.grouped(task, group), label, weight)
        model = train_on_cluster(*inputs.for_training(data, task, reading), scheduler)
    classifier = NaiveBayes(**chosen)
    classifier._fitted = model
    return classifier


@takes(ModelKeywords, ReadKeywords)
def evaluate(
    data: Any,
    label: str | None = None,
    *,
    folds: int | None = None,
    group: str | None = None,
    time: str | None = None,
    positive: Any = None,
    weight: str | None = None,
    **options: Unpack[Keywords],
) -> Metrics | MultilabelMetrics:
    """Cross-validate the model that `train` would make. Each fold is trained and tuned anew.

    Parameters
    ----------
    data, label, weight
        As in `train`.
    folds : int, optional
        The number of folds. 5 by default.
    group : str, optional
        A column such as a customer id. Rows with the same value stay in the same fold.
    time : str, optional
        A column of dates or numbers. Each fold is tested on rows later than its training rows.
        Neither this column nor `group` is used as a feature.
    positive : label, optional
        The class that matters, as in `NaiveBayes.test`. By default the rare class, if there is one.
    **options

    Returns
    -------
    Metrics
        Or `MultilabelMetrics`, with several labels a row.

    Examples
    --------
    >>> import naively
    >>> rows = [{"size": n, "large": n >= 50} for n in range(100)]
    >>> metrics = naively.evaluate(rows, "large", folds=2, plain=True, columns="number")
    >>> metrics.accuracy > 0.9, metrics.baseline
    (True, 0.5)
    """
    from naively.assess.cross_validation import cross_validate

    # Progress is counted in folds, since each reads the files again.
    progress = data.progress if isinstance(data, inputs.Paths) else None
    data = replace(data, progress=None) if progress else data
    chosen, reading = _split(options, "evaluate")
    source, task = _job(data, label, weight, task_of(chosen), reading)
    group, time = _name("group", group), _name("time", time)
    task = replace(task, group=group)
    return cross_validate(
        source, task, folds=folds, time=time, positive=positive, progress=progress
    )


@takes(ModelKeywords, ReadKeywords)
def audit(
    data: Any,
    label: str | None = None,
    *,
    top: int | None = None,
    explain: int = 3,
    weight: str | None = None,
    group: str | None = None,
    **options: Unpack[Keywords],
) -> Audit:
    """Rank the rows whose label is probably wrong, by their leave-one-out predictions.

    Parameters
    ----------
    data, label, weight
        As in `train`.
    group : str, optional
        A column such as a customer id. Each row is scored without the rows that share its value.
    top : int, optional
        How many rows to list. By default, up to 1,000 for which another class is more probable.
    explain : int, default 3
        How many reasons to give for each row.
    **options

    Returns
    -------
    Audit

    Examples
    --------
    >>> import naively
    >>> rows = [{"size": n, "large": n >= 50} for n in range(100)]
    >>> rows[3]["large"] = True
    >>> suspect = naively.audit(rows, "large", top=1, plain=True, columns="number").suspects[0]
    >>> suspect.position, suspect.label, suspect.likely
    (3, True, False)
    """
    from naively.assess.audit import audit_labels

    chosen, reading = _split(options, "audit")
    source, task = _job(data, label, weight, task_of(chosen), reading)
    task = inputs.grouped(task, _name("group", group))
    return audit_labels(source, task, top=top, explain=explain)


def load(path: str | os.PathLike[str]) -> NaiveBayes:
    """Open the model file at `path`. It holds only data, so loading it runs no code.

    Examples
    --------
    >>> import naively
    >>> naively.NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"]).save("colours.naively")
    >>> naively.load("colours.naively")
    NaiveBayes(plain=True)
    """
    return classifier_of(storage.load(Path(path)))


def merge(models: Iterable[NaiveBayes | str | os.PathLike[str]]) -> NaiveBayes:
    """A new model with the summed counts of `models`, and the tuning of the first.

    Each is a fitted `NaiveBayes` or a path. They must count the same features, which `like`
    ensures.

    Examples
    --------
    >>> import naively
    >>> first = naively.NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"])
    >>> second = naively.NaiveBayes(like=first).fit(["blue", "green"], ["b", "c"])
    >>> naively.merge([first, second]).classes_
    array(['a', 'b', 'c'], dtype=object)
    """
    given = [] if isinstance(models, str) or not isinstance(models, Iterable) else list(models)
    if not given:
        raise NaivelyError("There are no models to merge.", "Give a list of one or more models.")
    names = [
        f"model {number}" if isinstance(model, NaiveBayes) else str(model)
        for number, model in enumerate(given, 1)
    ]
    files = inputs.file_names([m for m in given if not isinstance(m, NaiveBayes)], strings=True)
    with _reading(given) as opened:
        return classifier_of(updates.merge(opened, names, files))


def compare(
    old: NaiveBayes | str | os.PathLike[str],
    new: NaiveBayes | str | os.PathLike[str],
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
) -> Comparison:
    """Whether the model `new` is better than `old`, on labelled rows that neither has learned.

    Each is a fitted `NaiveBayes` or a path. `X`, `y` and `sample_weight` are as in `score`.

    Examples
    --------
    >>> import naively
    >>> old = naively.NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"])
    >>> new = naively.NaiveBayes(plain=True).fit(["red", "blue green"], ["a", "b"])
    >>> result = naively.compare(old, new, ["red", "green"], ["a", "b"])
    >>> result.difference, result.worse
    (0.5, False)
    """
    from naively.assess.comparison import compare_models

    n_jobs = new.n_jobs if isinstance(new, NaiveBayes) else None
    with _reading([old, new]) as (former, model):
        model, source = inputs.labelled_for(model, X, y, sample_weight, n_jobs)
        return compare_models(former, model, source, thread_count(n_jobs))


@contextmanager
def _reading(models: Sequence[NaiveBayes | str | os.PathLike[str]]) -> Iterator[list[Model]]:
    """The models, which no other thread changes inside the block."""
    with ExitStack() as locks:
        for model in models:
            if isinstance(model, NaiveBayes):
                locks.enter_context(model._lock.reading())
        yield [model_of(model) for model in models]


def _job(
    data: Any, label: object, weight: object, task: Task, reading: dict[str, Any]
) -> tuple[Source, Task]:
    """The data and the task of training on this machine."""
    given = _with_columns(task, label, weight)
    source, task = inputs.for_training(data, given, reading)
    return inputs.having(source, given.weight if task.like else None, "weight"), task


def _with_columns(task: Task, label: object, weight: object) -> Task:
    return replace(task, label=_name("label", label), weight=_name("weight", weight))


def _name(role: str, column: object) -> str | None:
    if isinstance(column, Iterable) and not isinstance(column, str):
        cause = "{} is of type {}, but must be the name of a column of the data."
        fix = "Add it as a column, and give its name."
        raise NaivelyError(Message(cause, Option(role), type(column).__name__), fix)
    return None if column is None else str(column)


def _split(options: Mapping[str, Any], function: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the model, and those for reading files."""
    check_names(options, Keywords, function)
    reading = {name: value for name, value in options.items() if name not in DEFAULTS}
    return {name: value for name, value in options.items() if name in DEFAULTS}, reading

"""The package's functions: train, evaluate, audit, merge and compare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeAlias, Unpack

import naively
from naively import inputs
from naively.base.errors import Message, NaivelyError, Option, missing_extra
from naively.base.keywords import Keywords, ModelKeywords, ReadKeywords, check_names, takes
from naively.base.options import FilePath, using_threads
from naively.classifier import DEFAULTS, NaiveBayes, classifier_of, model_of, task_of, unchanging
from naively.inputs import Input, grouped, is_path
from naively.io.batch import TEXT, Source
from naively.model import Model
from naively.training import updates
from naively.training.data import Task
from naively.training.pipeline import train_locally

ModelOrPath: TypeAlias = NaiveBayes | FilePath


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
    if classes is not None and label is None and isinstance(data, list):
        # Rows that need no label may be a list of texts.
        data = Input.of(data, strings=all(is_path(each) for each in data if isinstance(each, str)))
    given, chosen = _split("train", data, label, weight, options)
    is_remote, group = inputs.is_distributed(data), _name("group", group)
    with _training(chosen, distributed=is_remote or scheduler is not None) as task:
        task = grouped(task.replace(multilabel=given.label_form), group)
        if unlabelled is not None:
            task = task.replace(unlabelled=partial(_unlabelled, unlabelled, given.reading))
        if classes is not None:
            from naively.training.class_names import described

            task = task.replace(classes=described(classes))
        if is_remote:
            inputs.refuse_reading({**given.reading, "scheduler": scheduler})
            label = given.label if task.like or task.classes else inputs.required(given.label)
            model = inputs.fit(task, data, label, given.weight, group)
        elif scheduler is None:
            model = train_locally(*_job(given, task))
        else:
            if not find_spec("distributed"):
                raise missing_extra("dask", "Training with a scheduler")
            from naively.cluster.dask import anchored, train_on_cluster

            given = given._replace(paths=anchored(given.paths))
            model = train_on_cluster(*_job(given, task, checks_weight=False), scheduler)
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
) -> naively.Metrics | naively.MultilabelMetrics:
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

    given, chosen = _split("evaluate", data, label, weight, options)
    group, time, progress = _name("group", group), _name("time", time), given.progress
    with _training(chosen) as task:
        # Progress is counted in folds, since each reads the files again.
        job = _job(given._replace(progress=None), task.replace(group=group))
        return cross_validate(*job, folds=folds, time=time, positive=positive, progress=progress)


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
) -> naively.Audit:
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

    given, chosen = _split("audit", data, label, weight, options)
    with _training(chosen) as task:
        job = _job(given, grouped(task, _name("group", group)))
        return audit_labels(*job, top=top, explain=explain)


def merge(models: Iterable[ModelOrPath]) -> NaiveBayes:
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
    with unchanging(*given):
        files = Input([model for model in given if not isinstance(model, NaiveBayes)]).names
        return classifier_of(updates.merge([*map(model_of, given)], names, files))


def compare(
    old: ModelOrPath, new: ModelOrPath, X: Any, y: Any = None, sample_weight: Any = None
) -> naively.Comparison:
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

    with unchanging(old, new), using_threads(new.n_jobs if isinstance(new, NaiveBayes) else None):
        former, model = model_of(old), model_of(new)
        model, source = inputs.labelled_for(model, X, y, sample_weight)
        return compare_models(former, model, source)


def _split(
    function: str, data: Any, label: object, weight: object, options: Mapping[str, Any]
) -> tuple[Input, dict[str, Any]]:
    """The data with all that says how to read it, and the options of the model."""
    check_names(options, Keywords, function)
    reading = {name: value for name, value in options.items() if name not in DEFAULTS}
    label, weight = _name("label", label), _name("weight", weight)
    given = Input.of(data, strings=True)._replace(reading=reading, label=label, weight=weight)
    return given, {name: value for name, value in options.items() if name in DEFAULTS}


@contextmanager
def _training(options: Mapping[str, Any], *, distributed: bool = False) -> Iterator[Task]:
    threads = using_threads(options.get("n_jobs"), distributed=distributed)
    with threads, unchanging(options.get("like")):
        yield task_of(options)


def _job(given: Input, task: Task, *, checks_weight: bool = True) -> tuple[Source, Task]:
    """The rows, and the task with their label and weight columns settled."""
    like, label = task.like, given.label
    if task.classes and label is None:
        source = given.open(text_column=TEXT, to_label=True)
    else:
        source, label = given.labelled(like)
    weight = given.weight or (like.schema.weight if like else None)
    task = task.replace(label=label, weight=weight, multilabel=given.label_form, files=given.names)
    return inputs.having(source, given.weight if like and checks_weight else None, "weight"), task


def _unlabelled(data: Any, reading: Mapping[str, Any], model: Model) -> Source:
    """The rows of the option `unlabelled`: files to read by `reading`, or as in `predict`."""
    if inputs.is_distributed(data):
        cause = Message("{unlabelled} is a distributed frame, but guessing runs on this machine.")
        raise NaivelyError(cause, "Give up to 50,000 of its rows as a pandas DataFrame.")
    given = Input.of(data, strings=isinstance(data, str))
    return inputs.rows_for(model, given._replace(reading=reading) if given.paths else given)


def _name(role: str, column: object) -> str | None:
    if isinstance(column, Iterable) and not isinstance(column, str):
        cause = "{} is of type {}, but must be the name of a column of the data."
        fix = "Add it as a column, and give its name."
        raise NaivelyError(Message(cause, Option(role), type(column).__name__), fix)
    return None if column is None else str(column)

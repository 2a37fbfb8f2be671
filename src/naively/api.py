"""The functions that make a NaiveBayes, or judge data with one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from naively import inputs, store
from naively.classifier import DEFAULTS, NaiveBayes, classifier_of, model_of, task_of
from naively.engines.frames import as_distributed
from naively.errors import NaivelyError
from naively.sources import Source
from naively.training import updates
from naively.training.pipeline import Task, train_locally

if TYPE_CHECKING:
    from naively.auditing.suspects import Audit
    from naively.metrics.results import Metrics


def train(
    data: Any,
    label: str | None = None,
    *,
    weight: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> NaiveBayes:
    """Train on a path, paths, a data frame, an Arrow stream or dicts, to predict `label`.

    `weight` names a column of row weights. `options` are those of `NaiveBayes`, and for files
    those that say how to read them, such as `encoding`. A Dask or a Spark DataFrame is counted
    where it lies, and files by the Dask cluster at `scheduler`, if that is given.
    """
    classifier, reading = _split(options)
    if as_distributed(data):
        inputs.refuse_reading(reading | {"scheduler": scheduler})
        return classifier.fit(data, label if classifier.like else inputs.required(label), weight)
    if scheduler is None:
        classifier._fitted = train_locally(*_job(data, label, weight, classifier, reading))
    else:
        from naively.engines.dask_files import anchored, train_on_cluster

        job = _job(anchored(data), label, weight, classifier, reading, distributed=True)
        classifier._fitted = train_on_cluster(*job, scheduler)
    return classifier


def evaluate(
    data: Any,
    label: str | None = None,
    *,
    folds: int | None = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    **options: Any,
) -> Metrics:
    """Cross-validate the model that `train` would make, in five folds unless `folds` is given.

    Rows with one value in the column `group` stay in one fold. With the column `time`, a fold is
    tested on rows that come after those it was trained on. Neither column is a feature.
    """
    from naively.model_selection.cross_validation import cross_validate

    source, task = _job(data, label, weight, *_split(options))
    group, time = _name("group", group), _name("time", time)
    return cross_validate(source, task, folds=folds, group=group, time=time)


def audit(
    data: Any,
    label: str | None = None,
    *,
    top: int | None = None,
    explain: int = 3,
    weight: str | None = None,
    **options: Any,
) -> Audit:
    """Rank the rows whose label is probably wrong, each with `explain` reasons.

    Without `top`, it lists those for which another class is more probable, up to a thousand.
    """
    from naively.auditing.label_audit import audit

    return audit(*_job(data, label, weight, *_split(options)), top=top, explain=explain)


def load(path: str | os.PathLike[str]) -> NaiveBayes:
    """Open a model file. It holds only data, so one from a stranger runs no code."""
    return classifier_of(store.load(Path(path)))


def merge(models: Iterable[NaiveBayes | str | os.PathLike[str]]) -> NaiveBayes:
    """A new model with the counts of all, and the tuning of the first. They need one plan."""
    given = [] if isinstance(models, str) or not isinstance(models, Iterable) else list(models)
    if not given:
        raise NaivelyError("merge takes a list of one or more models.")
    names = [
        f"model {number}" if isinstance(model, NaiveBayes) else str(model)
        for number, model in enumerate(given, 1)
    ]
    return classifier_of(updates.merge([model_of(model) for model in given], names))


def _job(
    data: Any,
    label: str | None,
    weight: str | None,
    classifier: NaiveBayes,
    reading: dict[str, Any],
    *,
    distributed: bool = False,
) -> tuple[Source, Task]:
    """The rows and the task. The model in `like` supplies the columns that are not named."""
    task = task_of(classifier.get_params(), distributed=distributed)
    label, weight = _name("label", label), _name("weight", weight)
    if task.like:
        schema = task.like.schema.with_targets(label, weight)
        label, weight = schema.label, schema.weight
    source, label = inputs.table_and_label(data, label, reading, task.threads)
    return source, replace(task, label=label, weight=weight)


def _name(role: str, column: object) -> str | None:
    if isinstance(column, Iterable) and not isinstance(column, str):
        raise NaivelyError(
            f"{role} is of type {type(column).__name__}, but must be the name of a column of the "
            "data. Add it as a column, and give its name."
        )
    return None if column is None else str(column)


def _split(options: dict[str, Any]) -> tuple[NaiveBayes, dict[str, Any]]:
    """A classifier with its options, and those that are left for reading files."""
    reading = {name: value for name, value in options.items() if name not in DEFAULTS}
    if reading:
        from naively.sources.files import ReadOptions

        for name in reading.keys() - ReadOptions.__dataclass_fields__.keys():
            known = ", ".join([*DEFAULTS, *ReadOptions.__dataclass_fields__])
            raise NaivelyError(f"There is no option {name!r}. The options are {known}.")
    return NaiveBayes(**{name: options[name] for name in options.keys() - reading}), reading

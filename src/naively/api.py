"""The functions that make a NaiveBayes, or judge data with one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from naively import inputs, store
from naively.classifier import NaiveBayes, model_of
from naively.engines.frames import spread
from naively.errors import NaivelyError
from naively.estimator import DEFAULTS
from naively.sources import TARGET
from naively.training import updates
from naively.training.pipeline import train_locally

if TYPE_CHECKING:
    from naively.analysis.figures import Figures
    from naively.analysis.suspects import Audit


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
    if spread(data):
        inputs.refuse_reading(reading | {"scheduler": scheduler})
        return classifier.fit(data, label if classifier.like else inputs.required(label), weight)
    label, weight = _targets(classifier, label, weight)
    if scheduler is not None:
        from naively.engines.dask_files import anchored, train_on_cluster

        files, label = inputs.table_and_label(anchored(data), label, reading)
        task = classifier._cluster_task(label, weight)
        classifier._fitted = train_on_cluster(files, task, scheduler)
        return classifier
    source, label = inputs.table_and_label(data, label, reading, classifier._threads)
    classifier._fitted = train_locally(source, classifier._task(label, weight))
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
) -> Figures:
    """Cross-validate the model that `train` would make, in five folds unless `folds` is given.

    Rows with one value in the column `group` stay in one fold. With the column `time`, a fold is
    tested on rows that come after those it was trained on. Neither column is a feature.
    """
    from naively.analysis.validation import cross_validate

    classifier, reading = _split(options)
    label, weight = _targets(classifier, label, weight)
    source, label = inputs.table_and_label(data, label, reading)
    task, group, time = classifier._task(label, weight), _name("group", group), _name("time", time)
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
    from naively.analysis.audit import audit

    classifier, reading = _split(options)
    label, weight = _targets(classifier, label, weight)
    source, label = inputs.table_and_label(data, label, reading)
    return audit(source, classifier._task(label, weight), top=top, explain=explain)


def load(path: str | os.PathLike[str]) -> NaiveBayes:
    """Open a model file. It holds only data, so one from a stranger runs no code."""
    return NaiveBayes._of(store.load(Path(path)))


def merge(models: Iterable[NaiveBayes | str | os.PathLike[str]]) -> NaiveBayes:
    """A new model with the counts of all, and the tuning of the first. They need one plan."""
    given = [] if isinstance(models, str) or not isinstance(models, Iterable) else list(models)
    if not given:
        raise NaivelyError("merge takes a list of one or more models.")
    names = [
        f"model {number}" if isinstance(model, NaiveBayes) else str(model)
        for number, model in enumerate(given, 1)
    ]
    return NaiveBayes._of(updates.merge([model_of(model) for model in given], names))


def _targets(classifier: NaiveBayes, label: object, weight: object) -> tuple[str | None, ...]:
    """The label and weight columns: those named, or else those of the model in `like`."""
    label, weight = _name("label", label), _name("weight", weight)
    if classifier.like is None:
        return label, weight
    schema = model_of(classifier.like).schema
    return label or (None if schema.label == TARGET else schema.label), weight or schema.weight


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
        from naively.sources.files import Reading

        for name in reading.keys() - Reading.__dataclass_fields__.keys():
            known = ", ".join([*DEFAULTS, *Reading.__dataclass_fields__])
            raise NaivelyError(f"There is no option {name!r}. The options are {known}.")
    return NaiveBayes(**{name: options[name] for name in options.keys() - reading}), reading

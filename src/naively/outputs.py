"""A model's predictions for `X`, as arrays, as result objects or as a lazy distributed frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from naively.answer.decisions import Decider
from naively.base.arrays import Floats
from naively.base.errors import NaivelyError
from naively.base.options import thread_count
from naively.cluster.frames import as_distributed, is_distributed, predict_lazily
from naively.inputs import rows_for
from naively.io.batch import Source
from naively.model.familiarity import judge, reference_for, watched
from naively.model.feature import Classes
from naively.model.model import Model
from naively.model.target import Posterior
from naively.training.data import Local

if TYPE_CHECKING:
    from naively.assess.drift import Drift


def predict(model: Model, X: Any, n_jobs: int | None) -> Any:
    if is_distributed(X):
        return decide(model, X, n_jobs)
    return model.target.predictions(model, _posteriors(model, X, n_jobs))


def predict_proba(model: Model, X: Any, classes: Classes, n_jobs: int | None) -> Any:
    if is_distributed(X):
        return decide(model, X, n_jobs, proba=True)
    log = predict_log_proba(model, X, classes, n_jobs)
    return np.exp(log, out=log)


def predict_log_proba(model: Model, X: Any, classes: Classes, n_jobs: int | None) -> Floats:
    """One column for each of `classes`. Those that the model has not learned are impossible."""
    logs = [posterior.log for posterior in _posteriors(model, X, n_jobs)]
    log = np.concatenate([np.empty((0, len(model.labels))), *logs])
    if (wanted := model.target.columns(model, classes)) == model.labels.labels:
        return log
    numbers = model.labels.find(wanted)
    return np.where(numbers < 0, -np.inf, log[:, numbers])


def familiarity(model: Model, X: Any, n_jobs: int | None) -> Any:
    reference, threads = reference_for(model, "familiarity"), thread_count(n_jobs)
    if is_distributed(X):
        return decide(model, X, n_jobs, min_familiarity=0)
    found = [
        judge(model, reference, rows, model.posterior(rows, threads), threads)[0]
        for rows in model.read(rows_for(model, X, n_jobs).batches())
    ]
    return np.concatenate([np.empty(0), *found])


def drift(model: Model, X: Any, n_jobs: int | None) -> Drift:
    from naively.assess.drift import compare

    if frame := as_distributed(X, model.schema):
        return compare(model, frame, thread_count(n_jobs, distributed=True), distributed=True)
    return compare(model, Local(rows_for(model, X, n_jobs)), thread_count(n_jobs))


def decide(model: Model, X: Any, n_jobs: int | None, keep: object = None, **options: Any) -> Any:
    if isinstance(keep, str) or not isinstance(keep, Iterable):
        keep = [] if keep is None else [keep]
    options["keep"] = [str(name) for name in keep]
    if frame := as_distributed(X, model.schema):
        return predict_lazily(frame, model, thread_count(n_jobs, distributed=True), **options)
    return Decider(model, **options).decide(
        rows_for(model, X, n_jobs).batches(), thread_count(n_jobs)
    )


def stream(
    model: Model, X: Any, n_jobs: int | None, **options: Any
) -> tuple[object, Iterator[pa.RecordBatch]]:
    """What `decide` promises, and its table a batch at a time, as the rows are read."""
    decider = Decider(model, **options)
    batches = rows_for(model, X, n_jobs, live=True).batches()
    return decider.promise, decider.tables(batches, thread_count(n_jobs))


def accuracy(model: Model, source: Source, threads: int) -> float:
    right = total = 0.0
    for rows in watched(model, model.read(source.batches())):
        is_right, weights = model.target.measure(model, rows, threads)
        right, total = right + float(weights @ is_right), total + float(weights.sum())
    if not total:
        raise NaivelyError("There is no row to score.", "Give rows with a label and a weight.")
    return right / total


def _posteriors(model: Model, X: Any, n_jobs: int | None) -> Iterator[Posterior]:
    threads = thread_count(n_jobs)
    for rows in watched(model, model.read(rows_for(model, X, n_jobs).batches())):
        yield model.posterior(rows, threads)

"""A model's predictions for `X`, as arrays, as result objects or as a lazy distributed frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from naively.base.arrays import Floats
from naively.base.errors import NaivelyError
from naively.base.options import Label, thread_count
from naively.cluster.frames import as_distributed, is_distributed, predict_lazily
from naively.inputs import rows_for
from naively.io.batch import Source
from naively.model.familiarity import check_spelling, judge, reference_for, watched
from naively.model.feature import Classes
from naively.model.model import Model, Row
from naively.model.target import Posterior
from naively.training.data import Local

if TYPE_CHECKING:
    from naively.assess.drift import Drift


@dataclass(frozen=True, slots=True)
class Prediction:
    """The result of `NaiveBayes.predict_one`.

    Attributes
    ----------
    label : str, bool, int, float or None
        The predicted class, or None if an option withheld it.
    probability : float
        That class's probability, also if it was withheld.
    probabilities : dict
        Every class's probability.
    note : str
        Empty, unless the prediction rests on no evidence or was withheld.
    reasons : tuple of str
        With `explain`, the strongest reasons, as `decide` writes them.
    expected_cost : float or None
        With `costs`, the expected cost of the prediction.
    labels : tuple or None
        For a model of several labels, all that the row gets. `label` is the first, if any.
    """

    label: Label | None
    probability: float
    probabilities: dict[Label, float]
    note: str
    reasons: tuple[str, ...] = ()
    expected_cost: float | None = None
    labels: tuple[Label, ...] | None = None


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


def predict_one(model: Model, row: Row) -> Prediction:
    rows = model.read_one(row)
    posterior = model.posterior(rows)
    check_spelling(model, rows, set())
    given = tuple(model.labels[number] for number in model.target.answers(model, posterior)[1])
    by_label = dict(zip(model.labels, posterior.probabilities[0].tolist(), strict=True))
    first = given[0] if given else None
    probability = max(by_label.values()) if first is None else by_label[first]
    labels = model.target.listed(given)
    return Prediction(first, probability, by_label, posterior.note(0), labels=labels)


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


def decide_one(model: Model, row: Row, **options: Any) -> Prediction:
    from naively.answer.decisions import Decider

    cells = Decider(model, proba=True, **options).one(model.read_one(row))
    answer, classes = cells["prediction"], model.labels
    answers = answer if isinstance(answer, list) else [] if answer is None else [answer]
    labels = tuple(classes[number] for number in classes.find(answers).tolist())
    probabilities = {label: cells[f"p_{label}"] for label in classes}
    probability = cells["probability"]
    if isinstance(probability, list):
        probability = probability[0] if labels else max(probabilities.values())
    return Prediction(
        labels[0] if labels else None,
        probability,
        probabilities,
        cells["note"],
        tuple(text for name, text in cells.items() if name.startswith("reason_") and text),
        cells.get("expected_cost"),
        model.target.listed(labels),
    )


def decide(model: Model, X: Any, n_jobs: int | None, keep: object = None, **options: Any) -> Any:
    from naively.answer import decisions

    if isinstance(keep, str) or not isinstance(keep, Iterable):
        keep = [] if keep is None else [keep]
    options["keep"] = [str(name) for name in keep]
    if frame := as_distributed(X, model.schema):
        return predict_lazily(frame, model, thread_count(n_jobs, distributed=True), **options)
    rule = decisions.Decider(model, **options)
    return decisions.decide(rule, rows_for(model, X, n_jobs).batches(), thread_count(n_jobs))


def stream(
    model: Model, X: Any, n_jobs: int | None, **options: Any
) -> tuple[object, Iterator[pa.RecordBatch]]:
    """What `decide` promises, and its table a batch at a time, as the rows are read."""
    from naively.answer.decisions import Decider

    decider = Decider(model, **options)
    batches = rows_for(model, X, n_jobs, live=True).batches()
    return decider.rule.promise, decider.tables(batches, thread_count(n_jobs))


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

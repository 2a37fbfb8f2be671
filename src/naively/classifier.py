"""NaiveBayes: the one class that users hold."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively import inputs, store
from naively.arrays import Floats
from naively.errors import NaivelyError
from naively.estimator import Estimator, not_fitted
from naively.model import Model, Posterior, Row
from naively.options import Label, Options, thread_count
from naively.schema import read_labels
from naively.sources import TARGET, from_memory, with_target
from naively.tally.counts import fixed
from naively.training import updates
from naively.training.data import Local
from naively.training.pipeline import Task, train_locally


@dataclass(frozen=True, slots=True)
class Prediction:
    """The answer for one row. `note` is empty unless the answer rests on no evidence."""

    label: Label
    probability: float
    probabilities: dict[Label, float]
    note: str


class NaiveBayes(Estimator):
    """A Naive Bayes classifier over any mix of text, categories, numbers, dates and counts.

    `X` is a list of strings (one text column), a list of dicts or of lists, a data frame, an
    Arrow table, an array, a sparse matrix, or the path of a file. docs/api.md lists the options.
    """

    _fitted: Model | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone, and tune unless `plain`."""
        source = with_target(from_memory(X), y, sample_weight)
        self._fitted = train_locally(source, self._task(TARGET))
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn these rows too. New classes may come at any time, so `classes` is never needed.

        The first call settles the columns and the plan, and leaves tuning to `tune`.
        """
        if self._fitted is None:
            source = with_target(from_memory(X), y, sample_weight)
            self._fitted = train_locally(source, self._task(TARGET, complete=False))
            return self
        model = self._fitted
        data = Local(inputs.labelled_for(model, X, y, sample_weight))
        self._fitted = updates.learn(model, data, model.schema, self._threads)
        return self

    def forget(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take away rows that were learned, leaving the counts of never having seen them."""
        model = self._model
        data = Local(inputs.labelled_for(model, X, y, sample_weight))
        self._fitted = updates.forget(model, data, model.schema, self._threads)
        return self

    def tune(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the tuning and the held-out scores again, on rows that were learned."""
        model = self._model
        source = inputs.labelled_for(model, X, y, sample_weight)
        self._fitted = updates.retune_locally(model, source, model.schema, self._threads)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        winners = [posterior.winners for posterior in self._posteriors(X)]
        return self.classes_[np.concatenate([np.empty(0, np.intp), *winners])]

    def predict_proba(self, X: Any) -> Floats:
        """P(class | row) as (rows, classes), in the order of `classes_`."""
        log = self.predict_log_proba(X)
        return np.exp(log, out=log)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, which still tells apart what that rounds to 0."""
        logs = [posterior.log for posterior in self._posteriors(X)]
        return np.concatenate([np.empty((0, len(self._model.classes))), *logs])

    def predict_one(self, row: Row) -> Prediction:
        """The answer for one row: a dict, a list, or a string for a model of one text column."""
        model = self._model
        posterior = model.posterior(model.read_one(row))
        labels, winner = model.classes.labels, posterior.winners[0]
        probabilities = posterior.probabilities[0].tolist()
        by_class = dict(zip(labels, probabilities, strict=True))
        return Prediction(labels[winner], probabilities[winner], by_class, posterior.note(0))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of labelled rows that are predicted right."""
        model, right, total = self._model, 0.0, 0.0
        for rows in model.read(inputs.labelled_for(model, X, y, sample_weight).batches()):
            labels = read_labels(rows)
            weights = (labels.codes >= 0) * (1 if labels.weights is None else fixed(labels.weights))
            truth = np.append(model.classes.find(labels.values), -1)[labels.codes]
            right += weights[model.posterior(rows, self._threads).winners == truth].sum()
            total += weights.sum()
        if not total:
            raise NaivelyError("There is no row to score: one needs a label and a weight.")
        return float(right / total)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file. An older file stays whole if that fails."""
        store.save(self._model, Path(path))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted, in the type that they came in."""
        labels = self._model.classes.labels
        kinds = set(map(type, labels))
        array = np.array(labels, object if len(kinds) > 1 or str in kinds else None)
        return array if array.tolist() == list(labels) else np.array(labels, object)

    @property
    def n_features_in_(self) -> int:
        """How many columns the training data had."""
        return self._model.schema.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The training data's column names, if it had names."""
        schema = self._model.schema
        if not schema.named or schema.matrix_width:
            raise AttributeError("The training data had no column names.")
        return np.array([column.name for column in schema.columns], object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds the model file, so that it opens in later releases too.
        saved = {} if self._fitted is None else {"_fitted": store.to_bytes(self._fitted)}
        return vars(self) | saved

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_fitted" in state:
            self._fitted = store.from_bytes(state["_fitted"])

    @classmethod
    def _of(cls, model: Model) -> Self:
        options = msgspec.structs.asdict(model.options)
        if not isinstance(options["prior"], str):
            options["prior"] = dict(options["prior"])
        classifier = cls(**{name: options[name] for name in model.options.chosen()})
        classifier._fitted = model
        return classifier

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise not_fitted()
        return self._fitted

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _task(self, label: str, weight: str | None = None, *, complete: bool = True) -> Task:
        options = self.get_params()
        like, _ = options.pop("like"), options.pop("n_jobs")
        like = None if like is None else model_of(like)
        return Task(label, weight, Options.checked(options), self._threads, like, complete)

    def _posteriors(self, X: Any) -> Iterator[Posterior]:
        model, threads = self._model, self._threads
        for rows in model.read(inputs.rows_for(model, X).batches()):
            yield model.posterior(rows, threads)


def model_of(given: NaiveBayes | str | os.PathLike[str]) -> Model:
    """The model inside a fitted classifier, or in a file."""
    if isinstance(given, NaiveBayes):
        return given._model
    if not isinstance(given, str | os.PathLike):
        raise NaivelyError(
            f"Expected a fitted NaiveBayes or a model's path, but got {given!r:.60}."
        )
    return store.load(Path(given))

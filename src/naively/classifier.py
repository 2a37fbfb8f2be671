"""NaiveBayes: the one class that users hold."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively import inputs, store
from naively.arrays import Floats
from naively.engines.frames import (
    DistributedFrame,
    as_distributed,
    refuse_distributed,
    target_columns,
)
from naively.errors import NaivelyError, not_fitted
from naively.model import Model, Posterior, Row
from naively.options import Label, Options, PriorRule, TextModel, thread_count
from naively.schema import Schema
from naively.schema.labels import labelled
from naively.sources import from_memory, with_target
from naively.training import updates
from naively.training.data import Data, Local
from naively.training.pipeline import Task, train, train_locally
from naively.training.updates import uninterrupted

if TYPE_CHECKING:
    from naively.deciding.costs import Costs
    from naively.deciding.decisions import Decisions
    from naively.explaining.explanation import Explanation
    from naively.metrics.results import Metrics
    from naively.summarising.summary import Summary


@dataclass(frozen=True, slots=True)
class Prediction:
    """The answer for one row. `note` is empty unless the answer rests on no evidence."""

    label: Label
    probability: float
    probabilities: dict[Label, float]
    note: str


class NaiveBayes:
    """A Naive Bayes classifier over any mix of text, categories, numbers, dates and counts.

    `X` is a list of strings (one text column), a list of dicts or of lists, a data frame, an
    Arrow table, an array or a sparse matrix; once fitted, also a path. docs/api.md has the options.
    For a Dask or a Spark DataFrame, `y` and `sample_weight` name its columns, and predictions
    come as a lazy frame of its kind: see docs/clusters.md.
    """

    _fitted: Model | None = None

    def __init__(
        self,
        *,
        plain: bool = False,
        columns: str | Mapping[Any, str] | None = None,
        text_model: TextModel | None = None,
        smoothing: float | None = None,
        prior: PriorRule | Mapping[Any, float] = "empirical",
        ngrams: int | None = None,
        stop_words: Collection[str] | str | os.PathLike[str] | None = None,
        min_count: int | None = None,
        tie: Any = None,
        missing: Collection[str] | str | None = None,
        max_terms: int | None = None,
        like: NaiveBayes | str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        # Options are kept as given and checked in `fit`, as scikit-learn's `clone` expects.
        self.plain = plain
        self.columns = columns
        self.text_model = text_model
        self.smoothing = smoothing
        self.prior = prior
        self.ngrams = ngrams
        self.stop_words = stop_words
        self.min_count = min_count
        self.tie = tie
        self.missing = missing
        self.max_terms = max_terms
        self.like = like
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone, and tune unless `plain`."""
        self._fitted = self._trained(X, y, sample_weight, complete=True)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn these rows too. New classes may come at any time, so `classes` is never needed.

        The first call settles the columns and the plan, and leaves tuning to `tune`.
        """
        if self._fitted is None:
            self._fitted = self._trained(X, y, sample_weight, complete=False)
            return self
        more = updates.to_learn(self._model, *self._labelled(X, y, sample_weight))
        with uninterrupted():
            self._fitted = updates.add(self._model, more)
        return self

    def forget(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take away rows that were learned, leaving the counts of never having seen them."""
        gone = updates.to_forget(self._model, *self._labelled(X, y, sample_weight))
        with uninterrupted():
            self._fitted = updates.subtract(self._model, gone)
        return self

    def tune(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the tuning and the held-out scores again, on rows that were learned."""
        model = self._model
        if as_distributed(X):
            self._fitted = updates.retune(model, *self._labelled(X, y, sample_weight))
            return self
        source = inputs.labelled_for(model, X, y, sample_weight)
        self._fitted = updates.retune_locally(model, source, model.schema, self._threads)
        return self

    def predict(self, X: Any) -> NDArray[Any] | Any:
        """The most probable class of each row."""
        if frame := as_distributed(X):
            return self._predict_lazily(frame)
        winners = [posterior.winners for posterior in self._posteriors(X)]
        return self.classes_[np.concatenate([np.empty(0, np.intp), *winners])]

    def predict_proba(self, X: Any) -> Floats | Any:
        """P(class | row) as (rows, classes), in the order of `classes_`."""
        if frame := as_distributed(X):
            return self._predict_lazily(frame, proba=True)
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
            data = labelled(rows)
            truth = model.classes.find(data.values)[data.labels]
            right += data.weights_or_ones @ (
                model.posterior(data.rows, self._threads).winners == truth
            )
            total += data.weights_or_ones.sum()
        if not total:
            raise NaivelyError("There is no row to score: one needs a label and a weight.")
        return float(right / total)

    def test(self, X: Any, y: Any = None, sample_weight: Any = None) -> Metrics:
        """Accuracy, log loss, the confusion matrix and more, on labelled rows."""
        from naively.metrics.accumulator import measure

        model = self._model
        return measure(model, inputs.labelled_for(model, X, y, sample_weight), self._threads)

    def decide(
        self,
        X: Any,
        *,
        min_probability: float | None = None,
        precision: float | None = None,
        costs: Costs | None = None,
        prior: PriorRule | Mapping[Any, float] | None = None,
        top: int | None = None,
        explain: int | None = None,
        proba: bool = False,
        keep: str | Sequence[str] | None = None,
    ) -> Decisions | Any:
        """Predictions that are withheld where unsure, or chosen by cost. See docs/decisions.md."""
        from naively.deciding.decider import Decider
        from naively.deciding.decisions import decide

        options: dict[str, Any] = {
            "keep": _names(keep),
            "proba": proba,
            "top": top,
            "explain": explain,
            "min_probability": min_probability,
            "precision": precision,
            "costs": costs,
            "prior": prior,
        }
        if frame := as_distributed(X):
            return self._predict_lazily(frame, **options)
        decider = Decider(self._model, **options)
        return decide(decider, inputs.rows_for(self._model, X).batches(), self._threads)

    def explain(self, row: Row, *, exact: bool = False) -> Explanation:
        """Why a row gets its answer. With `exact`, a plain model works it out in fractions."""
        from naively.explaining.explain import explain

        return explain(self._model, self._model.read_one(row), exact=exact)

    def show(self) -> Summary:
        """The model's columns, count tables, strongest evidence and telling words."""
        from naively.summarising.summary import summarise

        return summarise(self._model)

    def report(self, path: str | os.PathLike[str], X: Any = None, y: Any = None) -> None:
        """Write an HTML page on the model, tested on `X` if given. See docs/report.md."""
        from naively.report.page import write_report

        if X is None and y is not None:
            raise NaivelyError("y was given without X. Pass the rows too, or neither.")
        write_report(self._model, path, None if X is None else self.test(X, y), self._threads)

    def to_sql(self, dialect: str, table: str) -> str:
        """A query that scores `table` in sqlite, duckdb or postgres. See docs/sql.md."""
        from naively.sql.query import to_sql

        return to_sql(self._model, dialect, table)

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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name."""
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **options: Any) -> Self:
        """Change options. They take effect at the next `fit`."""
        for name in options.keys() - DEFAULTS.keys():
            raise NaivelyError(
                f"Invalid parameter {name!r}. The options are {', '.join(DEFAULTS)}."
            )
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        chosen = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(DEFAULTS[name])
        ]
        return f"{type(self).__name__}({', '.join(chosen)})"

    def __sklearn_clone__(self) -> Self:
        # The usual clone would also strip the model in `like` of what it has learned.
        options = self.get_params()
        like = options.pop("like")
        return type(self)(like=like, **copy.deepcopy(options))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(sparse=True, string=True, allow_nan=True),
        )

    def _repr_html_(self) -> str | None:
        # Given None, a notebook shows the plain repr.
        return None if self._fitted is None else self.show()._repr_html_()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds the model file, so that it opens in later releases too.
        saved = {} if self._fitted is None else {"_fitted": store.to_bytes(self._fitted)}
        return vars(self) | saved

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of an earlier release lacks the options that were added since.
        vars(self).update(DEFAULTS | state)
        if "_fitted" in state:
            self._fitted = store.from_bytes(state["_fitted"])

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise not_fitted()
        return self._fitted

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def _cluster_threads(self) -> int:
        return thread_count(self.n_jobs, distributed=True)

    def _trained(self, X: Any, y: Any, sample_weight: Any, *, complete: bool) -> Model:
        frame = as_distributed(X)
        task = replace(task_of(self.get_params(), distributed=bool(frame)), complete=complete)
        if frame:
            schema = task.like.schema if task.like else None
            label, weight = target_columns(frame, schema, y, sample_weight)
            return train(frame, replace(task, label=label, weight=weight))
        refuse_distributed(X, y, sample_weight)
        if isinstance(y, str):
            raise NaivelyError(
                f"y is {y!r:.40}, but should hold one label a row. For a file or a table with "
                "its labels in a column, call naively.train(data, label)."
            )
        return train_locally(with_target(from_memory(X), y, sample_weight), task)

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Data, Schema, int]:
        model = self._model
        if frame := as_distributed(X):
            label, weight = target_columns(frame, model.schema, y, sample_weight)
            schema = msgspec.structs.replace(model.schema, label=label, weight=weight)
            return frame, schema, self._cluster_threads
        return Local(inputs.labelled_for(model, X, y, sample_weight)), model.schema, self._threads

    def _predict_lazily(self, frame: DistributedFrame, **options: Any) -> Any:
        from naively.engines.partitions import predict_lazily

        return predict_lazily(frame, self._model, self._cluster_threads, **options)

    def _posteriors(self, X: Any) -> Iterator[Posterior]:
        model, threads = self._model, self._threads
        for rows in model.read(inputs.rows_for(model, X).batches()):
            yield model.posterior(rows, threads)


DEFAULTS = {name: p.default for name, p in inspect.signature(NaiveBayes).parameters.items()}


def _names(given: object) -> list[str]:
    """Column names, from none, one or several."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [str(name) for name in given]
    return [] if given is None else [str(given)]


def task_of(options: Mapping[str, Any], *, distributed: bool = False) -> Task:
    """The training task for options of `NaiveBayes`. It names no label or weight column yet."""
    rest = dict(options)
    like, threads = (
        rest.pop("like", None),
        thread_count(rest.pop("n_jobs", None), distributed=distributed),
    )
    return Task(
        None, None, Options.checked(rest), threads, None if like is None else model_of(like)
    )


def classifier_of(model: Model) -> NaiveBayes:
    """A fitted classifier that holds the model, and the options that it was trained with."""
    options = msgspec.structs.asdict(model.options)
    if not isinstance(options["prior"], str):
        options["prior"] = dict(options["prior"])
    classifier = NaiveBayes(**{name: options[name] for name in model.options.chosen()})
    classifier._fitted = model
    return classifier


def model_of(given: NaiveBayes | str | os.PathLike[str]) -> Model:
    """The model inside a fitted classifier, or in a file."""
    if isinstance(given, NaiveBayes):
        return given._model
    if not isinstance(given, str | os.PathLike):
        raise NaivelyError(
            f"Expected a fitted NaiveBayes or a model's path, but got {given!r:.60}."
        )
    return store.load(Path(given))

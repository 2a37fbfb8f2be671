"""NaiveBayes: the one class that users hold."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively import inputs, store
from naively.arrays import Floats
from naively.engines.frames import Frame, refuse_spread, schema_for, spread, targets
from naively.errors import NaivelyError
from naively.estimator import Estimator, not_fitted
from naively.model import Model, Posterior, Row
from naively.options import Label, Options, PriorRule, thread_count
from naively.schema import Schema, read_labels
from naively.sources import TARGET, from_memory, with_target
from naively.tally.counts import fixed
from naively.training import updates
from naively.training.data import Data, Local
from naively.training.interrupts import uninterrupted
from naively.training.pipeline import Task, train, train_locally

if TYPE_CHECKING:
    from naively.analysis.costs import Costs
    from naively.analysis.decisions import Decisions
    from naively.analysis.explanation import Explanation
    from naively.analysis.figures import Figures
    from naively.analysis.summary import Summary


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
    Arrow table, an array or a sparse matrix; once fitted, also a path. docs/api.md has the options.
    For a Dask or a Spark DataFrame, `y` and `sample_weight` name its columns, and predictions
    come as a lazy frame of its kind: see docs/clusters.md.
    """

    _fitted: Model | None = None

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
        if spread(X):
            self._fitted = updates.retune(model, *self._labelled(X, y, sample_weight))
            return self
        source = inputs.labelled_for(model, X, y, sample_weight)
        self._fitted = updates.retune_locally(model, source, model.schema, self._threads)
        return self

    def predict(self, X: Any) -> NDArray[Any] | Any:
        """The most probable class of each row."""
        if frame := spread(X):
            return self._predict_lazily(frame)
        winners = [posterior.winners for posterior in self._posteriors(X)]
        return self.classes_[np.concatenate([np.empty(0, np.intp), *winners])]

    def predict_proba(self, X: Any) -> Floats | Any:
        """P(class | row) as (rows, classes), in the order of `classes_`."""
        if frame := spread(X):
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
            labels = read_labels(rows)
            weights = (labels.codes >= 0) * (1 if labels.weights is None else fixed(labels.weights))
            truth = np.append(model.classes.find(labels.values), -1)[labels.codes]
            right += weights[model.posterior(rows, self._threads).winners == truth].sum()
            total += weights.sum()
        if not total:
            raise NaivelyError("There is no row to score: one needs a label and a weight.")
        return float(right / total)

    def test(self, X: Any, y: Any = None, sample_weight: Any = None) -> Figures:
        """Accuracy, log loss, the confusion matrix and more, on labelled rows."""
        from naively.analysis.scorecard import assess

        model = self._model
        return assess(model, inputs.labelled_for(model, X, y, sample_weight), self._threads)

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
        from naively.analysis.decide import Decider
        from naively.analysis.decisions import decide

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
        if frame := spread(X):
            return self._predict_lazily(frame, **options)
        decider = Decider(self._model, **options)
        return decide(decider, inputs.rows_for(self._model, X).batches(), self._threads)

    def explain(self, row: Row, *, exact: bool = False) -> Explanation:
        """Why a row gets its answer. With `exact`, a plain model works it out in fractions."""
        from naively.analysis.explain import explain

        return explain(self._model, self._model.read_one(row), exact=exact)

    def show(self) -> Summary:
        """The model's columns, count tables, strongest evidence and telling words."""
        from naively.analysis.summary import summarise

        return summarise(self._model)

    def report(self, path: str | os.PathLike[str], X: Any = None, y: Any = None) -> None:
        """Write an HTML page on the model, tested on `X` if given. See docs/report.md."""
        from naively.export.report import write_report

        if X is None and y is not None:
            raise NaivelyError("y was given without X. Pass the rows too, or neither.")
        write_report(self._model, path, None if X is None else self.test(X, y), self._threads)

    def to_sql(self, dialect: str, table: str) -> str:
        """A query that scores `table` in sqlite, duckdb or postgres. See docs/sql.md."""
        from naively.export.sql import to_sql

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

    @property
    def _cluster_threads(self) -> int:
        # An engine already runs a task on each core.
        return 1 if self.n_jobs is None else self._threads

    def _cluster_task(self, label: str, weight: str | None, *, complete: bool = True) -> Task:
        return replace(self._task(label, weight, complete=complete), threads=self._cluster_threads)

    def _trained(self, X: Any, y: Any, sample_weight: Any, *, complete: bool) -> Model:
        if frame := spread(X):
            if self.like is None:
                label, weight = targets(frame, y, sample_weight)
            else:
                schema = schema_for(frame, model_of(self.like).schema, y, sample_weight)
                label, weight = schema.label, schema.weight
            return train(frame, self._cluster_task(label, weight, complete=complete))
        refuse_spread(X, y, sample_weight)
        if isinstance(y, str):
            raise NaivelyError(
                f"y is {y!r:.40}, but should hold one label a row. For a file or a table with "
                "its labels in a column, call naively.train(data, label)."
            )
        source = with_target(from_memory(X), y, sample_weight)
        return train_locally(source, self._task(TARGET, complete=complete))

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Data, Schema, int]:
        model = self._model
        if frame := spread(X):
            return frame, schema_for(frame, model.schema, y, sample_weight), self._cluster_threads
        return Local(inputs.labelled_for(model, X, y, sample_weight)), model.schema, self._threads

    def _predict_lazily(self, frame: Frame, **options: Any) -> Any:
        from naively.engines.prediction import predict_lazily

        return predict_lazily(frame, self._model, self._cluster_threads, **options)

    def _posteriors(self, X: Any) -> Iterator[Posterior]:
        model, threads = self._model, self._threads
        for rows in model.read(inputs.rows_for(model, X).batches()):
            yield model.posterior(rows, threads)


def _names(given: object) -> list[str]:
    """Column names, from none, one or several."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [str(name) for name in given]
    return [] if given is None else [str(given)]


def model_of(given: NaiveBayes | str | os.PathLike[str]) -> Model:
    """The model inside a fitted classifier, or in a file."""
    if isinstance(given, NaiveBayes):
        return given._model
    if not isinstance(given, str | os.PathLike):
        raise NaivelyError(
            f"Expected a fitted NaiveBayes or a model's path, but got {given!r:.60}."
        )
    return store.load(Path(given))

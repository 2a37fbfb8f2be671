"""The `NaiveBayes` estimator, and `load`.

A method imports what only it needs, since a one-row prediction is mostly start-up time. It does
so under the lock, for which a fork waits: a child would hang on a module that was half imported.
"""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar, Unpack, cast, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import naively
from naively import inputs
from naively.answer.decisions import Decider, Decisions, Prediction, predict_one
from naively.base import keywords
from naively.base.atomic import ReadWriteLock, uninterrupted
from naively.base.errors import NaivelyError, not_fitted, warn
from naively.base.keywords import DecideKeywords, ModelKeywords, RowKeywords, TableKeywords, takes
from naively.base.options import FilePath, Label, Options, using_threads
from naively.base.types import Floats
from naively.model import Model, Posterior, storage
from naively.model.familiarity import judge, reference_for, watched
from naively.model.model import Row
from naively.model.target import class_array
from naively.schema.inference import read_as
from naively.schema.labels import classes_in

if TYPE_CHECKING:
    from naively.training.data import Task

# Whether a method wants `sample_weight`, or the name under which it does. None is an error.
Request: TypeAlias = bool | str | None


# Not Dask's and Spark's own classes: one that is not installed would be Any, and match every X.
class _Partitioned(Protocol):
    def repartition(self, *args: Any, **kwargs: Any) -> Any: ...


_Frame = TypeVar("_Frame", bound=_Partitioned)
_Method = TypeVar("_Method", bound=Callable[..., Any])
DEFAULTS = keywords.defaults(ModelKeywords)


def reads(method: _Method) -> _Method:
    """Run a method with its classifier's threads, while no other thread changes the model."""

    @functools.wraps(method)
    def locked(self: NaiveBayes, *arguments: Any, **named: Any) -> Any:
        with self._lock.reading(), self._threads(*arguments[:1], named.get("X")):
            return method(self, *arguments, **named)

    return cast("_Method", locked)


class NaiveBayes:
    """A Naive Bayes classifier for any mix of text, categories, numbers, dates and counts.

    By default it infers each column's kind, and tunes itself by leave-one-out validation. It
    follows scikit-learn's estimator interface. An option that no column can use is an error.

    Parameters
    ----------
    **options

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    n_features_in_ : int
        The number of columns in the training data.
    feature_names_in_ : ndarray
        Their names, if they had names.

    Examples
    --------
    >>> from naively import NaiveBayes
    >>> X = [
    ...     {"subject": "refund my card", "channel": "email"},
    ...     {"subject": "card charged twice", "channel": "email"},
    ...     {"subject": "parcel is late", "channel": "phone"},
    ... ]
    >>> model = NaiveBayes(plain=True, columns={"subject": "text"})
    >>> model = model.fit(X, ["billing", "billing", "shipping"])
    >>> model.predict([{"subject": "where is my parcel", "channel": "phone"}])
    array(['shipping'], dtype=object)
    """

    like: NaiveBayes | FilePath | None
    n_jobs: int | None
    _fitted: Model | None = None
    # Classes that keep their column in `predict_proba`, even while they have no rows.
    _declared: tuple[Label, ...] = ()
    _requests: Mapping[str, Request] = {}

    @takes(ModelKeywords)
    def __init__(self, **options: Unpack[ModelKeywords]) -> None:
        for name in options.keys() - DEFAULTS.keys():
            raise TypeError(f"NaiveBayes() got an unexpected keyword argument {name!r}")
        # Options are stored unchanged and validated in `fit`, as scikit-learn's `clone` requires.
        vars(self).update(DEFAULTS, **options)
        self._lock = ReadWriteLock()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Train on these rows, discarding anything learned before, and tune unless `plain`.

        Parameters
        ----------
        X : table or list of str
            A list of texts, of dicts or of lists; a pandas, Polars, Dask or Spark DataFrame; an
            Arrow table; an array; or a sparse matrix. The other methods also take a file's path.
        y : array-like or str
            One label for each row; or for several labels a row, a list or set for each, or a
            matrix of 0 and 1. For a Dask or Spark DataFrame, the name of the label column.
            The other methods do not need it if `X` has the column that `naively.train` was given.
        sample_weight : array-like or str, optional
            One weight for each row, or for Dask and Spark a column's name. By default, 1 each.
        groups : array-like or str, optional
            A group for each row, such as its customer, or the name of a column that holds them.
            The model is then tuned and measured for rows of new groups.
        """
        model = self._trained(X, y, sample_weight, groups, complete=True)
        weightless = inputs.weightless_classes(model, y, sample_weight)
        with self._lock.writing():
            self._fitted, self._declared = model, weightless
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        as_: Any = None,
        again: bool | None = None,
    ) -> Self:
        """Learn these rows too. `X`, `y` and `sample_weight` are as in `fit`.

        On an unfitted model, the first call fixes the columns, and leaves tuning to `tune`.
        A new class may come at any time. Those listed in `classes` are in `classes_` from now on,
        with probability 0 until they have rows.

        Parameters
        ----------
        as_ : label, optional
            One class for every row, in place of `y`. The model must be fitted.
        again : bool, optional
            Whether to count rows that a tuned model has already learned, as after a retried job,
            or to refuse them. By default they are counted, with a warning.
        """
        with self._lock.updating, self._threads(X):
            from naively.training.updates import to_learn

            listed = () if classes is None else classes_in(classes, "classes")
            if self._fitted is None and as_ is None:
                self._fitted = self._trained(X, y, sample_weight, None, complete=False)
            else:
                update = inputs.update_of(self._model, X, y, sample_weight, as_)
                self._apply(to_learn(*update, again))
            weightless = inputs.weightless_classes(self._model, y, sample_weight)
            self._declared = tuple(dict.fromkeys((*self._declared, *listed, *weightless)))
        return self

    def forget(self, X: Any, y: Any = None, sample_weight: Any = None, *, as_: Any = None) -> Self:
        """Subtract learned rows from the counts. `X`, `y` and `sample_weight` are as in `fit`.

        Parameters
        ----------
        as_ : label, optional
            The class that every row was learned as, in place of `y`.
        """
        with self._lock.updating, self._threads(X):
            from naively.training.updates import to_forget

            update = inputs.update_of(self._model, X, y, sample_weight, as_)
            self._apply(to_forget(*update))
        return self

    def tune(self, X: Any, y: Any = None, sample_weight: Any = None, *, group: Any = None) -> Self:
        """Refit the tuning and the leave-one-out scores, on rows that the model has learned.

        `X`, `y` and `sample_weight` are as in `fit`. The counts do not change.

        Parameters
        ----------
        group : str or array-like, optional
            As `groups` in `fit`. By default, the column that was last named, if `X` has it.
        """
        with self._lock.updating, self._threads(X):
            from naively.training.updates import retune

            update = inputs.update_of(self._model, X, y, sample_weight, groups=group)
            self._fitted = retune(*update)
        return self

    def read_as(
        self,
        *,
        columns: str | Mapping[Any, str] | None = None,
        missing: Collection[str] | str | None = None,
    ) -> Self:
        """From now on, read data that is written differently from the training rows.

        The counts do not change, and `save` keeps the new formats.

        Parameters
        ----------
        columns : str or mapping, optional
            Formats of numbers and dates, as {name: kind}: "number:point", "number:comma",
            "date:dmy", "date:mdy", "date:excel", "date:unix", or a pattern for `strptime` such as
            "date:%y-%m-%d". By default they stay as they are.
        missing : str or collection of str, optional
            More spellings of a missing value. None by default.
        """
        given = Options.checked({"columns": columns, "missing": missing})
        with self._lock.updating:
            schema = read_as(self._model.schema, given.columns, given.missing)
            self._fitted = self._model.replace(schema=schema)
        return self

    @overload
    def predict(self, X: _Frame) -> _Frame: ...
    @overload
    def predict(self, X: Any) -> NDArray[Any]: ...
    @reads
    def predict(self, X: Any) -> Any:
        """The most probable class of each row of `X`, as an array.

        A model of several labels gives a list of them for each row, or a matrix if `y` was one.
        A Dask or Spark DataFrame gives a lazy frame of its kind, with the prediction columns added.
        """
        if inputs.is_distributed(X):
            return self.decide(X)
        return self._model.target.predictions(self._model, self._posteriors(X))

    @overload
    def predict_proba(self, X: _Frame) -> _Frame: ...
    @overload
    def predict_proba(self, X: Any) -> Floats: ...
    def predict_proba(self, X: Any) -> Any:
        """P(class | row) for `X`, as an array of (rows, classes) in the order of `classes_`.

        A Dask or Spark DataFrame gives a lazy frame of its kind, with a column `p_CLASS` for each.
        """
        if inputs.is_distributed(X):
            return self.decide(X, proba=True)
        log = self.predict_log_proba(X)
        return np.exp(log, out=log)

    @reads
    def predict_log_proba(self, X: Any) -> Floats:
        """The natural logarithm of `predict_proba(X)`, computed without underflow."""
        labels, logs = self._model.labels, (posterior.log for posterior in self._posteriors(X))
        log = np.concatenate([np.empty((0, len(labels))), *logs])
        if (wanted := self._columns) == labels.labels:
            return log
        # A class that the model has not learned is impossible.
        numbers = labels.find(wanted)
        return np.where(numbers < 0, -np.inf, log[:, numbers])

    def predict_one(self, row: Row, **options: Unpack[RowKeywords]) -> Prediction:
        """The prediction for one `row`: a dict, a list, or a text for a model of one text column.

        A dict may leave columns out. `options` are those of `decide`, except for the ones that
        only lay out its table: `top`, `proba` and `keep`.
        """
        with self._lock.reading():
            if not options:
                return predict_one(self._model, row)
            keywords.check_names(options, RowKeywords, "predict_one")
            return Decider(self._model, proba=True, **options).one(row)

    @reads
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy on labelled rows. `X`, `y` and `sample_weight` are as in `fit`."""
        model, source = inputs.labelled_for(self._model, X, y, sample_weight)
        right = total = 0.0
        for rows in watched(model, model.read(source.batches())):
            is_right, weights = model.target.measure(model, rows)
            right, total = right + float(weights @ is_right), total + float(weights.sum())
        if not total:
            raise NaivelyError("There is no row to score.", "Give rows with a label and a weight.")
        return right / total

    @reads
    def test(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, positive: Any = None
    ) -> naively.Metrics | naively.MultilabelMetrics:
        """Accuracy, log loss, the confusion matrix and other metrics, on labelled rows.

        A model of several labels gives `MultilabelMetrics`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        positive : label, optional
            The class that matters, for average precision, lift, and precision and recall by
            threshold. By default the rare class, if there is one.
        """
        from naively.assess.measuring import metrics_of

        model, source = inputs.labelled_for(self._model, X, y, sample_weight)
        return metrics_of(model, source, positive)

    @overload
    def decide(self, X: _Frame, **options: Unpack[DecideKeywords]) -> _Frame: ...
    @overload
    def decide(self, X: Any, **options: Unpack[DecideKeywords]) -> Decisions: ...
    @reads
    @takes(RowKeywords, TableKeywords)
    def decide(self, X: Any, **options: Unpack[DecideKeywords]) -> Any:
        """A table of predictions, which can abstain when unsure or minimise a cost.

        Parameters
        ----------
        X : table, list of str or path
            As in `fit`.
        **options

        Returns
        -------
        Decisions
            Or, for a Dask or Spark DataFrame, a lazy frame of its kind.

        Examples
        --------
        >>> from naively import NaiveBayes
        >>> model = NaiveBayes(plain=True).fit(["win cash", "lunch today?"], ["spam", "ham"])
        >>> model.decide(["win cash", "cash today"], min_probability=0.7).predictions
        ['spam', None]
        """
        keywords.check_names(options, DecideKeywords, "decide")
        if frame := inputs.as_distributed(X, self._model.schema):
            from naively.cluster.frames import predict_lazily

            return predict_lazily(frame, self._model, **options)
        decider = Decider(self._model, **options)
        rows = inputs.rows_for(self._model, X, decider.keep)
        return decider.decide(rows.batches())

    @takes(RowKeywords, TableKeywords)
    def decide_batches(self, X: Any, **options: Unpack[DecideKeywords]) -> Iterator[Decisions]:
        """As `decide`, a batch at a time as `X` is read, so that it need not fit in memory.

        Parameters
        ----------
        X : table, list of str or path
            As in `fit`. The rows of a pipe are decided as they arrive.
        **options
        """
        keywords.check_names(options, DecideKeywords, "decide_batches")
        with self._lock.reading(), self._threads():
            model, decider = self._model, Decider(self._model, **options)
        with self._threads():
            tables = decider.tables(inputs.rows_for(model, X, decider.keep, live=True).batches())
        while True:
            # The caller runs between batches, and must not hold the lock then.
            with self._lock.reading(), self._threads():
                if self._fitted is not model:
                    raise NaivelyError("The model changed between two batches.", "Start again.")
                if (table := next(tables, None)) is None:
                    return
            yield Decisions(pa.Table.from_batches([table]), decider.promise)

    @overload
    def familiarity(self, X: _Frame) -> _Frame: ...
    @overload
    def familiarity(self, X: Any) -> Floats: ...
    @reads
    def familiarity(self, X: Any) -> Any:
        """How like the training rows each row of `X` is, whatever its class, from 0 to 1.

        It is the share of held-out training rows that were no more familiar. A Dask or Spark
        DataFrame gives a lazy frame of predictions, with a column `familiarity`.
        """
        model, reference = self._model, reference_for(self._model, "familiarity")
        if inputs.is_distributed(X):
            return self.decide(X, min_familiarity=0)
        found = [
            judge(model, reference, rows, model.posterior(rows))[0]
            for rows in inputs.chunks_for(model, X)
        ]
        return np.concatenate([np.empty(0), *found])

    @reads
    def drift(self, X: Any) -> naively.Drift:
        """How the rows of `X` differ from the training rows, column by column. No label is needed.

        Only a difference that is both significant and large counts as drift.
        """
        from naively.assess.drift import compare
        from naively.training.data import Local

        frame = inputs.as_distributed(X, self._model.schema)
        data = frame or Local(inputs.rows_for(self._model, X))
        return compare(self._model, data, distributed=bool(frame))

    @reads
    def explain(
        self, row: Row, *, exact: bool = False, positive: Any = None
    ) -> naively.Explanation:
        """How much each word and cell of one row adds to its prediction.

        Parameters
        ----------
        row : dict, list or str
            As in `predict_one`.
        exact : bool, default False
            Show the calculation in fractions. Only a plain model can.
        positive : label, optional
            The class or label to explain. By default, the most probable.

        Examples
        --------
        >>> from naively import NaiveBayes
        >>> model = NaiveBayes(plain=True).fit(["red red", "blue"], ["a", "b"])
        >>> model.explain("red", exact=True).posterior
        {'a': Fraction(9, 13), 'b': Fraction(4, 13)}
        """
        rows = inputs.row_for(self._model, row)
        return naively.Explanation(self._model, rows, exact=exact, positive=positive)

    @reads
    def suggest(self, X: Any, top: int = 20) -> naively.Suggestions:
        """The `top` rows of `X` to label next: unsure, typical, and unlike each other.

        `X` is as in `predict`. Rows that have a label in the model's label column are skipped.

        Examples
        --------
        >>> from naively import NaiveBayes
        >>> model = NaiveBayes().fit(["win cash", "lunch today?"], ["spam", "ham"])
        >>> model.suggest(["win more cash", "cheap pills", "lunch?"], top=1).positions
        [1]
        """
        from naively.answer.suggestions import suggest

        batches = inputs.rows_for(self._model, X).batches()
        return suggest(self._model, batches, top)

    @reads
    def show(self, *, full: bool = False) -> naively.Summary:
        """A summary of the model on one screen: its accuracy, and its strongest columns and words.

        Parameters
        ----------
        full : bool, default False
            Print everything instead: every column, class and part of the evidence, with its counts.
        """
        return naively.Summary(self._model, full=full)

    @reads
    def report(self, path: FilePath, X: Any = None, y: Any = None, *, positive: Any = None) -> None:
        """Write a self-contained HTML report on the model to `path`.

        Parameters
        ----------
        X, y
            Labelled rows, as in `fit`. With them, it also shows the model's metrics on them.
        positive : label, optional
            The class that matters, which it leads with. By default the rare class, if there is one.
        """
        from naively.export.report.page import write_report

        if X is None and y is not None:
            raise NaivelyError("y was given without X.", "Pass both, or neither.")
        tested = None if X is None else inputs.labelled_for(self._model, X, y, None)
        write_report(self._model, path, tested, positive)

    @reads
    def to_sql(self, dialect: str, table: str) -> str:
        """A query that scores the rows of `table`. `dialect` is sqlite, duckdb or postgres."""
        from naively.export.sql import to_sql

        return to_sql(self._model, dialect, table)

    @reads
    def to_js(self, X: Any = None) -> str:
        """The source of an ES module with no dependency, whose `predict(row)` scores a row.

        Parameters
        ----------
        X : optional
            Test rows. If the vocabulary must be cut, a warning counts the changed answers.
        """
        from naively.export.javascript import to_js

        rows = () if X is None else inputs.chunks_for(self._model, X)
        return to_js(self._model, rows)

    @reads
    def save(self, path: FilePath) -> None:
        """Write the model to `path` for `naively.load`. If that fails, an old file is unchanged."""
        storage.save(self._model, Path(path))

    @reads
    def save_compact(self, path: FilePath, X: Any = None) -> None:
        """Write a small model file to `path`, which `naively.load` opens only to predict.

        Parameters
        ----------
        X : optional
            Test rows. If the vocabulary must be cut, a warning counts the changed answers.
        """
        from naively.export.compact import compact, cost_of_cut

        rows = () if X is None else inputs.chunks_for(self._model, X)
        cost = cost_of_cut(self._model, smaller := compact(self._model), rows)
        storage.save(smaller, Path(path))
        if cost:
            warn("The compact model leaves out the weakest terms.", cost)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted, in the type that they were given in."""
        with self._lock.reading():
            return class_array(self._columns)

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training data."""
        return self._model.schema.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The training data's column names, if it had names."""
        schema = self._model.schema
        if not schema.named or schema.matrix_width:
            raise AttributeError("The training data had no column names.")
        return np.array([column.name for column in schema.columns], object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name. `deep` is only for scikit-learn's callers, and has no effect."""
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **options: Any) -> Self:
        """Change `options` of the constructor. They take effect at the next `fit`."""
        for name in options.keys() - DEFAULTS.keys():
            raise NaivelyError(f"Invalid parameter {name!r}.", f"Use one of {', '.join(DEFAULTS)}.")
        vars(self).update(options)
        return self

    def get_metadata_routing(self) -> Any:
        """For scikit-learn's metadata routing. By default, every method requests the weights."""
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "score"):
            alias = self._requests.get(method, True)
            getattr(routing, method).add_request(param="sample_weight", alias=alias)
        routing.partial_fit.add_request(param="classes", alias=True)
        return routing

    def set_fit_request(self, sample_weight: Request = True) -> Self:
        """Say whether metadata routing gives `sample_weight` to `fit`, or under which name."""
        return self._request("fit", sample_weight)

    def set_partial_fit_request(self, sample_weight: Request = True) -> Self:
        """As `set_fit_request`, for the `sample_weight` of `partial_fit`."""
        return self._request("partial_fit", sample_weight)

    def set_score_request(self, sample_weight: Request = True) -> Self:
        """As `set_fit_request`, for the `sample_weight` of `score`."""
        return self._request("score", sample_weight)

    def __repr__(self) -> str:
        changed = (f"{name}={value!r}" for name, value in self._changed().items())
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_clone__(self) -> Self:
        # The default clone would replace the model in `like` with an unfitted copy.
        options = self.get_params()
        like = options.pop("like")
        clone = type(self)(like=like, **copy.deepcopy(options))
        clone._requests = self._requests
        return clone

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(sparse=True, string=True, allow_nan=True),
        )

    def _repr_html_(self) -> str | None:
        # On None, a notebook falls back to the text repr.
        return None if self._fitted is None else self.show()._repr_html_()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __getstate__(self) -> dict[str, Any]:
        with self._lock.reading():
            state = vars(self).copy()
            del state["_lock"]
            # The model is pickled in its file format, so that later releases can load it.
            model = state.get("_fitted")
            return state if model is None else state | {"_fitted": storage.to_bytes(model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of an earlier release lacks the options that were added since.
        vars(self).update(DEFAULTS | state, _lock=ReadWriteLock())
        if "_fitted" in state:
            self._fitted = storage.from_bytes(state["_fitted"])

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise not_fitted()
        return self._fitted

    @property
    def _columns(self) -> tuple[Label, ...]:
        """The class of each column of `predict_proba`."""
        return self._model.target.columns(self._model, self._declared)

    def _threads(self, *data: object) -> AbstractContextManager[None]:
        return using_threads(self.n_jobs, distributed=any(map(inputs.is_distributed, data)))

    def _trained(self, X: Any, y: Any, weights: Any, groups: Any, *, complete: bool) -> Model:
        with unchanging(self, self.like), self._threads(X):
            task = task_of(self._changed())
            return inputs.fit(task.replace(complete=complete), X, y, weights, groups)

    def _posteriors(self, X: Any) -> Iterator[Posterior]:
        model = self._model
        for rows in watched(model, inputs.chunks_for(model, X)):
            yield model.posterior(rows)

    def _apply(self, update: Callable[[], Model]) -> None:
        """Make a change that has been checked. It alters the counts in place."""
        with self._lock.writing(), uninterrupted():
            self._fitted = update()

    def _request(self, method: str, alias: Request) -> Self:
        self._requests = {**self._requests, method: alias}
        return self

    def _changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        options = self.get_params().items()
        return {n: v for n, v in options if type(v) is not type(DEFAULTS[n]) or v != DEFAULTS[n]}


NaiveBayes.__doc__ = keywords.with_options(NaiveBayes.__doc__, ModelKeywords)


def load(path: FilePath) -> NaiveBayes:
    """Open the model file at `path`. It holds only data, so loading it runs no code.

    Examples
    --------
    >>> import naively
    >>> naively.NaiveBayes(plain=True).fit(["red", "blue"], ["a", "b"]).save("colours.naively")
    >>> naively.load("colours.naively")
    NaiveBayes(plain=True)
    """
    return classifier_of(storage.load(Path(path)))


def task_of(options: Mapping[str, Any]) -> Task:
    """The training task for options of `NaiveBayes`, with no label or weight column yet."""
    from naively.training.data import Task
    from naively.training.pipeline import check_like

    rest = {name: value for name, value in options.items() if name != "n_jobs"}
    like = rest.pop("like", None)
    checked = Options.checked(rest)
    if like is not None:
        like = model_of(like)
        check_like(like, checked, [n for n, v in rest.items() if v is not None and v is not False])
    return Task(None, None, checked, like)


def classifier_of(model: Model) -> NaiveBayes:
    """A fitted classifier that holds the model, and the options that it was trained with."""
    options = {name: getattr(model.options, name) for name in model.options.chosen()}
    if not isinstance(prior := model.options.prior, str):
        options["prior"] = dict(prior)
    classifier = NaiveBayes(**options)
    classifier._fitted = model
    return classifier


@contextmanager
def rewriting(
    path: Path, output: Path | None = None, n_jobs: int | None = None, **locking: Any
) -> Iterator[NaiveBayes]:
    """The model in a file, which is saved after the block, in place or to `output`.

    It is read under the file's lock, so that concurrent updates are not lost.
    """
    with storage.locked(output or path, **locking):
        classifier = load(path).set_params(n_jobs=n_jobs)
        yield classifier
        classifier.save(output or path)


@contextmanager
def unchanging(*given: object) -> Iterator[None]:
    """No other thread changes the classifiers among these, inside the block."""
    with ExitStack() as held:
        # Every thread takes locks in this order, so that no two wait for each other.
        for lock in sorted((each._lock for each in given if isinstance(each, NaiveBayes)), key=id):
            held.enter_context(lock.reading())
        yield


def model_of(given: NaiveBayes | FilePath) -> Model:
    """The model inside a fitted classifier, or in a file."""
    if isinstance(given, NaiveBayes):
        return given._model
    if not isinstance(given, str | os.PathLike):
        raise NaivelyError(f"{given!r:.60} is not a model.", "Give a fitted NaiveBayes or a path.")
    return storage.load(Path(given))

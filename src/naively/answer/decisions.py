"""Deciding rows: which class to answer, given the costs of mistakes, and whether to answer."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias, Unpack

import numpy as np
import pyarrow as pa

from naively.answer import display
from naively.answer.promises import Aim, ClassPromise, Metric, Promise
from naively.answer.reasons import Ranker
from naively.base import errors
from naively.base.errors import Message, NaivelyError, Option, fold, invalid, match, shown, warn
from naively.base.keywords import RowKeywords
from naively.base.limits import MAX_REASONS
from naively.base.options import Costs, FilePath, Label, checked_count, checked_prior, threads
from naively.base.statistics import ROUNDING, log_odds, rare_class
from naively.base.types import Floats, Mask, Offsets
from naively.io.batch import Batch, concatenate
from naively.io.cells import as_array, from_numpy, spell
from naively.io.values import joined
from naively.model import Classes, Model, Posterior
from naively.model.familiarity import check_spelling, judge, reference_for, watched
from naively.model.model import Row, check_named, positive_class
from naively.model.target import IMPOSSIBLE, NO_EVIDENCE, RELATIVE_ERROR, reaches, runners_up
from naively.schema import Rows, find_column
from naively.schema.numbers import is_ambiguous, number_readings

_THRESHOLDS = "min_probability", "precision", "recall"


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


@dataclass(frozen=True, repr=False)
class Decisions(display.Printable):
    """What `NaiveBayes.decide` returns. `table` has the columns that `naively predict` writes."""

    table: pa.Table
    promise: Promise | ClassPromise | None

    @property
    def predictions(self) -> list[Label | Any | None]:
        """Each row's class, or None where it was withheld; or each row's list of labels."""
        return list(self.table["prediction"].to_pylist())

    @property
    def probabilities(self) -> list[float]:
        """The probability of each row's class, also where it was withheld."""
        return list(self.table["probability"].to_pylist())

    @property
    def notes(self) -> list[str]:
        return list(self.table["note"].to_pylist())

    @property
    def coverage(self) -> float:
        """The share of rows that have a prediction."""
        return self._answered / len(self) if len(self) else 0.0

    def to_dict(self) -> dict[str, Any]:
        promise, rows = map(display.json_safe, (self.promise, self.table))
        return {"coverage": self.coverage, "promise": promise, "rows": rows}

    def __len__(self) -> int:
        return len(self.table)

    def _blocks(self) -> Iterator[display.Block]:
        yield display.first_rows(self.table)
        rows = display.counted(len(self), "row")
        yield f"Answered {self._answered:,} of {rows} ({self.coverage:.1%})."
        if self.promise:
            yield str(self.promise)

    @property
    def _answered(self) -> int:
        return len(self) - int(self.table["prediction"].null_count)


def predict_one(model: Model, row: Row) -> Prediction:
    """As `Decider.one` with no option, which needs no table."""
    rows = model.read_one(row)
    posterior = model.posterior(rows)
    check_spelling(model, rows, set())
    known, (_, chosen) = model.labels.labels, model.target.answers(model, posterior)
    given = tuple(map(known.__getitem__, chosen.tolist()))
    by_label = dict(zip(known, posterior.probabilities[0].tolist(), strict=True))
    first = given[0] if given else None
    probability = max(by_label.values()) if first is None else by_label[first]
    labels = model.target.listed(given)
    return Prediction(first, probability, by_label, posterior.note(0), labels=labels)


class Decider:
    """Turns batches into tables of predictions. Options are checked here, once. It pickles."""

    def __init__(
        self,
        model: Model,
        *,
        keep: object = None,
        proba: bool = False,
        top: int | None = None,
        **options: Unpack[RowKeywords],
    ) -> None:
        given = _checked(model, options)
        # For a cluster's workers, which have only this object.
        self.n_jobs = threads()
        promised = given.keys() & {"precision", "recall"}
        # A promise was measured on the labelled rows alone, and so only their model can keep it.
        self._model = model = model.without_guesses if promised else model
        if "prior" in given:
            self._model = model.with_prior(checked_prior(given["prior"]))
        if promised and not np.allclose(self._model.prior, model.prior, atol=0):
            cause = "{} was measured without {prior}, which would invalidate it."
            fix = Message("Train on rows with the new mix of classes, or set {min_probability}.")
            raise NaivelyError(Message(cause, Option(*promised)), fix)
        number = self._positive = positive_class(given.get("positive"), model.classes)
        self._costs = cost_matrix(given["costs"], model.classes) if "costs" in given else None
        self._least, self._familiarity = given.get("min_probability"), given.get("min_familiarity")
        self.promise = _promise(model, number, given) if promised else None
        # The rows of a rare class are often unfamiliar, so a promise about one withholds none.
        self._reference = model.reference if isinstance(self.promise, Promise) else None
        if self._familiarity is not None:
            self._reference = reference_for(model, "familiarity")
        if isinstance(keep, str) or not isinstance(keep, Iterable):
            keep = [] if keep is None else [keep]
        self.keep = tuple(dict.fromkeys(map(str, keep)))
        # The classes whose probabilities have columns of their own.
        self._proba = range(len(model.labels)) if proba else [] if number is None else [number]
        self._reasons = checked_count("explain", given.get("explain", 0), 0, MAX_REASONS)
        top = None if top is None else checked_count("top", top, 1)
        # How many classes and reasons these options list for each row.
        self.width = len(self._proba) + self._reasons + min(top or 0, len(model.labels))
        self._top, self._runners_up = top, min(top or 1, len(model.classes.partition)) - 1

    def schema(self) -> pa.Schema:
        """The columns of every table, with the kept ones as text."""
        return self._table(self._model.read_one({}), Batch({}, 1, ragged=True)).schema

    def tables(self, batches: Iterable[Batch]) -> Iterator[pa.RecordBatch]:
        """The table of each batch, or of each slice of one that is too large to score at once."""
        unseen, last = set(self.keep), None
        for rows in watched(self._model, self._model.read(batches)):
            last = rows.batch
            unseen -= match(unseen, last.columns).keys()
            yield self._table(rows, last)
        if unseen and last is not None:
            # Some dicts may lack a kept column, but if all do then its name is misspelt.
            find_column(last, min(unseen), "output")

    def decide(self, batches: Iterable[Batch]) -> Decisions:
        """The whole table."""
        tables = list(self.tables(batches))
        schema = tables[0].schema if tables else self.schema()
        if all(table.schema == schema for table in tables):
            return Decisions(pa.Table.from_batches(tables, schema), self.promise)
        # A kept column of Python values can have another type in each batch.
        by_column = zip(*(table.columns for table in tables), strict=True)
        columns = [as_array(joined(pieces)) for pieces in by_column]
        return Decisions(pa.Table.from_arrays(columns, schema.names), self.promise)

    def one(self, row: Row) -> Prediction:
        """The table's line for a single row. The decider must have been made with `proba`."""
        model = self._model
        (columns,) = (self._columns(rows) for rows in watched(model, [model.read_one(row)]))
        cells = {name: column[0].as_py() for name, column in columns.items()}
        answer, probability = cells["prediction"], cells["probability"]
        answers = answer if isinstance(answer, list) else [] if answer is None else [answer]
        labels = tuple(model.labels[number] for number in model.labels.find(answers).tolist())
        probabilities = {label: cells[f"p_{label}"] for label in model.labels}
        if isinstance(probability, list):
            probability = max(probability or probabilities.values())
        return Prediction(
            labels[0] if labels else None,
            probability,
            probabilities,
            cells["note"],
            tuple(text for name, text in cells.items() if name.startswith("reason_") and text),
            cells.get("expected_cost"),
            model.target.listed(labels),
        )

    @cached_property
    def _labels(self) -> pa.Array:
        return display.label_array(self._model.labels.labels)

    @cached_property
    def _notes(self) -> pa.Array:
        unsure = (f"unsure; best guess: {label}" for label in self._model.classes)
        unfamiliar = (f"unfamiliar; best guess: {label}" for label in self._model.classes)
        return display.text_array([IMPOSSIBLE, NO_EVIDENCE, "", *unsure, *unfamiliar])

    def _table(self, rows: Rows, batch: Batch) -> pa.RecordBatch:
        kept, ours = [_kept(batch, name) for name in self.keep], self._columns(rows)
        names = [*_renamed(self.keep, ours), *ours]
        return pa.RecordBatch.from_arrays([*kept, *ours.values()], names)

    def _choose(self, posterior: Posterior) -> tuple[Offsets, Mask, Floats | None]:
        """Each row's class, whether it is sure enough to answer, and any expected cost."""
        log, best, cost, positive = posterior.log, posterior.winners, None, self._positive
        is_sure = np.ones(len(log), bool)
        if self._costs is not None:
            expected = posterior.probabilities @ self._costs
            cost = expected.min(axis=1)
            # The most probable class wins a tie.
            is_tied = expected[np.arange(len(log)), best] - cost <= RELATIVE_ERROR * np.abs(cost)
            best = np.where(is_tied, best, expected.argmin(axis=1))
        if positive is not None and (self.promise or self._least is not None):
            # One class is flagged from the threshold on, and below it the best other is answered.
            if self.promise:
                flagged = log_odds(log)[:, positive] >= self.promise.margin - ROUNDING
            else:
                flagged = reaches(np.exp(log[:, positive]), self._least or 0)
            (others,) = runners_up(log, np.full(len(log), positive))
            best = np.where(flagged, positive, np.where(best == positive, others, best))
        elif self.promise:
            is_sure = posterior.margins() >= self.promise.margin
            is_sure &= posterior.known & ~posterior.impossible
        elif self._least is not None:
            probability = np.exp(log[np.arange(len(log)), best])
            is_sure = self._model.target.is_sure(posterior, probability, self._least)
        return best, is_sure, cost

    def _columns(self, rows: Rows) -> dict[str, pa.Array]:
        model, each = self._model, np.arange(rows.size)
        posterior = model.posterior(rows)
        log, (best, is_sure, cost) = posterior.log, self._choose(posterior)
        familiar, familiarity = np.ones(rows.size, bool), None
        if self._reference:
            found, is_strange = judge(model, self._reference, rows, posterior)
            familiar = ~(is_strange & isinstance(self.promise, Promise))
            if self._familiarity is not None:
                familiar, familiarity = familiar & (found >= self._familiarity), found
        answered = is_sure & familiar
        chosen = posterior._replace(winners=best)
        row, label = model.target.answers(model, chosen, self._least, self._top)
        predictions = self._labels.take(from_numpy(label, ~answered[row]))
        answers = {"prediction": predictions, "probability": from_numpy(np.exp(log[row, label]))}
        columns = {name: model.target.cells(row, x, rows.size) for name, x in answers.items()}
        numbers = {"familiarity": familiarity, "expected_cost": cost}
        numbers |= {f"p_{model.labels[number]}": np.exp(log[:, number]) for number in self._proba}
        columns |= {name: from_numpy(x) for name, x in numbers.items() if x is not None}
        others = runners_up(log, best, self._runners_up) if self._runners_up else ()
        for place, other in enumerate(others, 2):
            columns[f"prediction_{place}"] = self._labels.take(from_numpy(other))
            columns[f"probability_{place}"] = from_numpy(np.exp(log[each, other]))
        if self._reasons:
            favoured = best if self._positive is None else np.full(rows.size, self._positive)
            against = model.target.rivals(log, favoured)
            reasons = Ranker(model, rows, self._reasons, favoured, against).texts()
            columns |= {f"reason_{place}": texts for place, texts in enumerate(reasons, 1)}
        conditions = [posterior.impossible, ~posterior.known, answered, familiar]
        notes = np.select(conditions, [0, 1, 2, 3 + best], 3 + len(model.classes) + best)
        return columns | {"note": self._notes.take(from_numpy(notes))}


def _checked(model: Model, options: RowKeywords) -> dict[str, Any]:
    """The options that are set. Raises if one is out of range, or contradicts another."""
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in ("min_probability", "explain"):
            fix = Message("Leave it out. {min_probability} and {top} choose the labels.")
            model.target.require_one_label(Option(name), fix)
        if name in (*_THRESHOLDS, "min_familiarity"):
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise invalid(name, value, "Give a number from 0 to 1, such as 0.95.")
            given[name] = float(value)
    thresholds = [Option(name) for name in _THRESHOLDS if name in given]
    if len(thresholds) > 1:
        cause = Message("{1} and {0} both set the threshold.", *thresholds)
        raise NaivelyError(cause, "Give one.")
    if thresholds and "costs" in given and given.keys() & {"precision", "recall", "positive"}:
        raise NaivelyError(
            Message("{} is for one class, and {costs} chooses another.", *thresholds),
            Message("Give one of them, or use {min_probability} with {costs} and no {positive}."),
        )
    if given.get("min_familiarity") and "recall" in given:
        cause = Message("{min_familiarity} would withhold rows that {recall} promises to find.")
        raise NaivelyError(cause, "Give one of them.")
    return given


def _promise(model: Model, positive: int | None, given: dict[str, Any]) -> Promise | ClassPromise:
    target: Metric = "recall" if "recall" in given else "precision"
    if positive is not None:
        return Aim(model, target, given[target], model.classes[positive]).promise()
    rows = model.tally.weights
    if target == "recall":
        fix = Message("Name it, as in {positive}.", positive=model.classes[int(rows.argmin())])
        raise NaivelyError(Message("{recall} is the share of one class that is found."), fix)
    promise, rare = Aim(model, target, given[target], None).promise(), rare_class(rows)
    if rare is not None and 0 < given[target] <= 1 - rows[rare] / rows.sum():
        label = model.classes[rare]
        cause = "{precision} is over all answers, and can be met without ever answering {}."
        fix = Message("For a promise about that rare class, add {positive}.", positive=label)
        warn(Message(cause, display.short(label)), fix)
    return promise


def _kept(batch: Batch, name: str) -> pa.Array:
    if batch.ragged and batch.name_of(name) is None:
        return pa.nulls(batch.size, pa.string())
    cells = as_array(batch.columns[find_column(batch, name, "output")])
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    # One type for text, however each batch happens to store it.
    return cells.cast(pa.string()) if cells.type in (pa.large_string(), pa.string_view()) else cells


def _renamed(kept: Sequence[str], added: Iterable[str]) -> Iterator[str]:
    """The names of the kept columns, with a prefix for any that an added one has."""
    # Column names are case-insensitive in a spreadsheet, in SQL and in Spark.
    ours = set(map(fold, added if kept else ()))
    taken = ours.union(map(fold, kept))
    for name in kept:
        if fold(name) in ours:
            while fold(name) in taken:
                name = f"input_{name}"
            taken.add(fold(name))
        yield name


# Where a cost was given, the actual class, the predicted class, and the cost.
_Entry: TypeAlias = tuple[str, Any, Any, Any]

_MAX_CLASSES = 5_000
_PAIR_COLUMNS = ("actual", "predicted", "cost")
_LAYOUTS = (
    "Give the columns actual, predicted and cost; or a matrix with the actual classes in its "
    "first column and the predicted classes in its header."
)


def cost_matrix(costs: Costs, classes: Classes) -> Floats:
    """Costs as (actual, predicted). Unless given, a mistake costs 1 and a right answer 0."""
    if len(classes) > _MAX_CLASSES:
        cause = "{costs} applies to at most {:,} classes, and the model has {:,}."
        raise NaivelyError(Message(cause, _MAX_CLASSES, len(classes)), "Leave it out.")
    matrix = 1 - np.eye(len(classes))
    given = np.zeros(matrix.shape, bool)
    entries = _of_file(costs, classes) if isinstance(costs, str | os.PathLike) else _of_dict(costs)
    for place, actual, predicted, cost in entries:
        check_named(place, (actual, predicted), classes)
        pair = tuple(classes.find((actual, predicted)))
        what = f"{place}: the cost of predicting {predicted!r} for {actual!r}"
        if given[pair]:
            raise NaivelyError(f"{what} is given twice.", "Keep one.")
        matrix[pair], given[pair] = _number(what, cost), True
    if not given.any():
        raise NaivelyError(Message("{costs} holds no cost."), "Give at least one, or leave it out.")
    return matrix


def _number(what: str, cost: Any) -> float:
    text = spell(cost).strip()
    readings = number_readings(text)
    if not readings or ("," in text and is_ambiguous(readings)):
        raise NaivelyError(
            f"{what} is {shown(text) if text else 'empty'}.",
            "Give a finite number without a thousands separator, such as 5 or 0.5.",
        )
    return readings["point" if "point" in readings else "comma"]


def _of_dict(costs: object) -> Iterator[_Entry]:
    for key, value in costs.items() if isinstance(costs, Mapping) else [(None, None)]:
        if isinstance(value, Mapping):
            yield from (("costs", key, predicted, cost) for predicted, cost in value.items())
        elif isinstance(key, tuple) and len(key) == 2:
            yield "costs", key[0], key[1], value
        else:
            fix = "Give {actual: {predicted: cost}}, {(actual, predicted): cost}, or a file's path."
            raise invalid("costs", costs, fix)


def _of_file(path: FilePath, classes: Classes) -> Iterator[_Entry]:
    with errors.collected_warnings(quiet=True):
        # A matrix's top left cell is often empty, and the reader would warn of an unnamed column.
        table = _read(path)
    if len(found := match(_PAIR_COLUMNS, table.columns)) == len(_PAIR_COLUMNS):
        columns = (_values(table, found[name]) for name in _PAIR_COLUMNS)
        yield from zip(map(table.place, range(table.size)), *columns, strict=True)
        return
    names = list(table.columns)
    known = classes.find(names) >= 0
    unclear = NaivelyError(f"{table.origin} has the columns {errors.listed(names)}.", _LAYOUTS)
    if not known.any():
        raise unclear
    if known[0]:
        # The reader dropped the unnamed first column, so read the file again with a name for it.
        try:
            table = _read(path, skip=1, names=["\\", *names])
        except NaivelyError:
            raise unclear from None
    corner, *answers = table.columns
    check_named(f"The header of {table.origin}", answers, classes)
    for predicted in answers:
        pairs = zip(_values(table, corner), _values(table, predicted), strict=True)
        for row, (actual, cost) in enumerate(pairs):
            yield table.place(row), actual, predicted, cost


def _read(path: FilePath, **reading: Any) -> Batch:
    from naively.io.files import open_files
    from naively.io.opened import read_options

    try:
        return concatenate(list(open_files([path], read_options(**reading)).batches()))
    except NaivelyError as error:
        if not error.fix.options:
            raise
        # Options for reading apply to the data, and cannot be given for this file.
        raise NaivelyError(error.cause, "Save the costs as a plain UTF-8 CSV file.") from error


def _values(table: Batch, name: str) -> list[Any]:
    return list(as_array(table.columns[name]).to_pylist())

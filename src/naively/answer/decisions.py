"""The table of predictions, with one row for each input row, as batches or in memory."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from naively.answer.display import (
    Block,
    Printable,
    counted,
    first_rows,
    label_array,
    text_array,
)
from naively.answer.promises import ClassPromise, Promise
from naively.answer.reasons import Ranker
from naively.answer.rule import MAX_REASONS, MultilabelRule, checked_rule, checked_screen
from naively.base.errors import Message, NaivelyError, Option, fold, match
from naively.base.keywords import RowKeywords
from naively.base.options import Label, checked_count, checked_prior
from naively.io.batch import Batch
from naively.io.cells import as_array, from_numpy
from naively.io.values import joined
from naively.io.writers import as_json
from naively.model import storage
from naively.model.familiarity import watched
from naively.model.model import Model, positive_class
from naively.model.target import IMPOSSIBLE, NO_EVIDENCE, runners_up
from naively.schema import Rows
from naively.schema.columns import find_column


class Decider:
    """Turns batches into tables of predictions. Options are checked here, once. It pickles."""

    def __init__(
        self,
        model: Model,
        *,
        keep: Sequence[str] = (),
        proba: bool = False,
        top: int | None = None,
        **options: Unpack[RowKeywords],
    ) -> None:
        for name, value in options.items():
            if value is not None and name not in ("min_probability", "explain"):
                fix = Message("Leave it out. {min_probability} and {top} choose the labels.")
                model.target.require_one_label(Option(name), fix)
        promised = [name for name in ("recall", "precision") if options.get(name) is not None]
        # A promise was measured on the labelled rows alone, and so only their model can keep it.
        model, prior = model.without_guesses if promised else model, options.get("prior")
        self._model = model if prior is None else model.with_prior(checked_prior(prior))
        if promised and not np.allclose(self._model.prior, model.prior, atol=0):
            cause = "{} was measured without {prior}, which would invalidate it."
            fix = Message("Train on rows with the new mix of classes, or set {min_probability}.")
            raise NaivelyError(Message(cause, Option(promised[0])), fix)
        number = self._positive = positive_class(options.get("positive"), model.classes)
        top = None if top is None else checked_count("top", top, 1)
        self.rule = checked_rule(model, number, top, options)
        self._screen = checked_screen(model, self.rule, options)
        self._keep, explain = tuple(dict.fromkeys(keep)), options.get("explain")
        # The classes whose probabilities have columns of their own.
        self._proba = range(len(model.labels)) if proba else [] if number is None else [number]
        self._reasons = 0 if explain is None else checked_count("explain", explain, 0, MAX_REASONS)
        # A rule that lists the top labels itself leaves none for columns of their own.
        self._others = (
            0 if isinstance(self.rule, MultilabelRule) else min(top or 1, len(model.classes)) - 1
        )

    def schema(self) -> pa.Schema:
        """The columns of every table, with the kept ones as text."""
        return self._table(self._model.read_one({}), Batch({}, 1, ragged=True), 1).schema

    def tables(self, batches: Iterable[Batch], threads: int = 1) -> Iterator[pa.RecordBatch]:
        """The table of each batch, or of each slice of one that is too large to score at once."""
        unseen, last = set(self._keep), None
        for rows in watched(self._model, self._model.read(batches)):
            last = rows.batch
            unseen -= match(unseen, last.columns).keys()
            yield self._table(rows, last, threads)
        if unseen and last is not None:
            # Some dicts may lack a kept column, but if all do then its name is misspelt.
            find_column(last, min(unseen), "output")

    def one(self, row: Rows) -> dict[str, Any]:
        """The values for a single row, by column, without the kept columns."""
        (columns,) = (self._columns(each, 1) for each in watched(self._model, [row]))
        return {name: column[0].as_py() for name, column in columns.items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": storage.to_bytes(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _model=storage.from_bytes(state["_model"]))

    @cached_property
    def _labels(self) -> pa.Array:
        return label_array(self._model.labels.labels)

    @cached_property
    def _notes(self) -> pa.Array:
        unsure = (f"unsure; best guess: {label}" for label in self._model.classes)
        unfamiliar = (f"unfamiliar; best guess: {label}" for label in self._model.classes)
        return text_array([*unsure, *unfamiliar, "", NO_EVIDENCE, IMPOSSIBLE])

    def _table(self, rows: Rows, source: Batch, threads: int) -> pa.RecordBatch:
        kept, ours = [_kept(source, name) for name in self._keep], self._columns(rows, threads)
        names = [*_renamed(self._keep, ours), *ours]
        return pa.RecordBatch.from_arrays([*kept, *ours.values()], names)

    def _columns(self, rows: Rows, threads: int) -> dict[str, pa.Array]:
        model, each = self._model, np.arange(rows.size)
        posterior = model.posterior(rows, threads)
        log, (best, cost) = posterior.log, self.rule.choose(posterior)
        familiar, familiarity = np.ones(rows.size, bool), None
        if self._screen:
            familiar, familiarity = self._screen.passes(model, rows, posterior, threads)
        answered = self.rule.answers(posterior, np.exp(log[each, best])) & familiar
        row, label = self.rule.listed(model, posterior, best)
        answers = {
            "prediction": self._labels.take(from_numpy(label, ~answered[row])),
            "probability": from_numpy(np.exp(log[row, label])),
        }
        columns = {name: model.target.cells(row, x, rows.size) for name, x in answers.items()}
        numbers = {"familiarity": familiarity, "expected_cost": cost}
        numbers |= {f"p_{model.labels[number]}": np.exp(log[:, number]) for number in self._proba}
        columns |= {name: from_numpy(x) for name, x in numbers.items() if x is not None}
        for place, other in enumerate(
            runners_up(log, best, self._others) if self._others else (), 2
        ):
            columns[f"prediction_{place}"] = self._labels.take(from_numpy(other))
            columns[f"probability_{place}"] = from_numpy(np.exp(log[each, other]))
        if self._reasons:
            favoured = best if self._positive is None else np.full(rows.size, self._positive)
            against = model.target.rivals(log, favoured)
            reasons = Ranker(model, rows, self._reasons, favoured, against, threads).texts()
            columns |= {f"reason_{place}": texts for place, texts in enumerate(reasons, 1)}
        conditions, none = (
            [posterior.impossible, ~posterior.known, answered],
            2 * len(model.classes),
        )
        notes = np.select(conditions, [none + 2, none + 1, none], best + none // 2 * ~familiar)
        return columns | {"note": self._notes.take(from_numpy(notes))}


def _kept(batch: Batch, name: str) -> pa.Array:
    if batch.ragged and not match([name], batch.columns):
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


@dataclass(frozen=True, repr=False)
class Decisions(Printable):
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
        return {
            "coverage": self.coverage,
            "promise": self.promise and asdict(self.promise),
            "rows": json.loads(as_json(self.table.to_pylist())),
        }

    def __len__(self) -> int:
        return len(self.table)

    def _blocks(self) -> Iterator[Block]:
        yield first_rows(self.table)
        yield f"Answered {self._answered:,} of {counted(len(self), 'row')} ({self.coverage:.1%})."
        if self.promise:
            yield str(self.promise)

    @property
    def _answered(self) -> int:
        return len(self) - int(self.table["prediction"].null_count)


def decide(decider: Decider, batches: Iterable[Batch], threads: int) -> Decisions:
    tables = list(decider.tables(batches, threads))
    schema = tables[0].schema if tables else decider.schema()
    if all(table.schema == schema for table in tables):
        return Decisions(pa.Table.from_batches(tables, schema), decider.rule.promise)
    # A kept column of Python values can have another type in each batch.
    columns = [
        as_array(joined(pieces)) for pieces in zip(*(t.columns for t in tables), strict=True)
    ]
    return Decisions(pa.Table.from_arrays(columns, schema.names), decider.rule.promise)

"""The table of predictions: one row for each input row, with columns that are known in advance."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from naively import store
from naively.arrays import Mask, Offsets
from naively.deciding.costs import Costs
from naively.deciding.flagging import ClassPromise
from naively.deciding.precision import Promise
from naively.deciding.rule import MAX_REASONS, checked_rule
from naively.deciding.screen import checked_screen
from naively.display.result_tables import label_array, reason_arrays, text_array
from naively.errors import Message, NaivelyError, Option
from naively.explaining.reasons import distinct_reasons, runners_up
from naively.familiarity.unseen import watched
from naively.model import Model, positive_class
from naively.names import fold, match
from naively.options import checked_count, checked_prior
from naively.schema import Rows
from naively.schema.matching import find_column
from naively.scorer import IMPOSSIBLE, NO_EVIDENCE, Posterior
from naively.sources import Batch
from naively.sources.buffers import from_numpy
from naively.sources.cells import as_array


class Decider:
    """Turns batches into tables of predictions. Options are checked here, once. It pickles."""

    def __init__(
        self,
        model: Model,
        *,
        keep: Sequence[str] = (),
        proba: bool = False,
        top: int | None = None,
        explain: int | None = None,
        min_probability: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        positive: object = None,
        min_familiarity: float | None = None,
        costs: Costs | None = None,
        prior: object = None,
    ) -> None:
        is_promised = precision is not None or recall is not None
        # A promise was measured on the labelled rows alone, and so only their model can keep it.
        model = model.without_guesses if is_promised else model
        self._model = model if prior is None else model.with_prior(checked_prior(prior))
        if is_promised and not np.allclose(self._model.prior, model.prior, atol=0):
            target = Option("precision" if recall is None else "recall")
            raise NaivelyError(
                Message("{} was measured without {prior}, which would invalidate it.", target),
                Message("Train on rows with the new mix of classes, or set {min_probability}."),
            )
        number = self._positive = positive_class(positive, model.classes)
        levels = {"min_probability": min_probability, "precision": precision, "recall": recall}
        self._rule = checked_rule(model, number, costs, **levels)
        self._screen = checked_screen(model, self._rule, min_familiarity, recall)
        self._has_costs = costs is not None
        self._keep = tuple(dict.fromkeys(keep))
        # The classes whose probabilities have columns of their own.
        self._proba = range(len(model.classes)) if proba else [] if number is None else [number]
        self._top = min(1 if top is None else checked_count("top", top, 1), len(model.classes))
        self._reasons = 0 if explain is None else checked_count("explain", explain, 0, MAX_REASONS)

    @property
    def promise(self) -> Promise | ClassPromise | None:
        return self._rule.promise

    def schema(self, source: pa.Schema | None = None) -> pa.Schema:
        """The columns of every table. Kept ones take their types from `source`, or are text."""
        if source is None:
            source = pa.schema([(name, pa.string()) for name in self._keep])
        empty = Batch({field.name: pa.nulls(0, field.type) for field in source}, 0)
        return self._schema_with(self._kept(empty))

    def tables(self, batches: Iterable[Batch], threads: int = 1) -> Iterator[pa.RecordBatch]:
        """The table of each batch, or of each slice of one that is too large to score at once."""
        unseen, last = set(self._keep), None
        for rows in watched(self._model, self._model.read(batches)):
            last = rows.batch
            unseen -= match(unseen, last.columns).keys()
            kept = self._kept(rows.batch)
            columns = [*kept, *self._columns(rows, threads)]
            yield pa.RecordBatch.from_arrays(columns, schema=self._schema_with(kept))
        if unseen and last is not None:
            # Some dicts may lack a kept column, but if all do then its name is misspelt.
            find_column(last, min(unseen), "output")

    def one(self, row: Rows) -> dict[str, Any]:
        """The values for a single row, by column, without the kept columns."""
        (columns,) = (self._columns(each, 1) for each in watched(self._model, [row]))
        cells = zip(self._fields, columns, strict=True)
        return {name: column[0].as_py() for (name, _), column in cells}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": store.to_bytes(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _model=store.from_bytes(state["_model"]))

    @cached_property
    def _labels(self) -> pa.Array:
        return label_array(self._model.classes.labels)

    @cached_property
    def _notes(self) -> pa.Array:
        unsure = (f"unsure; best guess: {label}" for label in self._model.classes)
        unfamiliar = (f"unfamiliar; best guess: {label}" for label in self._model.classes)
        return text_array([*unsure, *unfamiliar, "", NO_EVIDENCE, IMPOSSIBLE])

    @cached_property
    def _fields(self) -> list[tuple[str, pa.DataType]]:
        label, number = self._labels.type, pa.float64()
        fields = [("prediction", label), ("probability", number)]
        if self._screen and self._screen.least is not None:
            fields.append(("familiarity", number))
        if self._has_costs:
            fields.append(("expected_cost", number))
        fields += [(f"p_{self._model.classes[each]}", number) for each in self._proba]
        for place in range(2, self._top + 1):
            fields += [(f"prediction_{place}", label), (f"probability_{place}", number)]
        fields += [(f"reason_{place + 1}", pa.string()) for place in range(self._reasons)]
        return [*fields, ("note", pa.string())]

    @cached_property
    def _kept_names(self) -> list[str]:
        # Column names are case-insensitive in a spreadsheet, in SQL and in Spark.
        ours = {fold(name) for name, _ in self._fields}
        taken = ours | {fold(name) for name in self._keep}
        names = []
        for name in self._keep:
            if fold(name) in ours:
                while fold(name) in taken:
                    name = f"input_{name}"
                taken.add(fold(name))
            names.append(name)
        return names

    def _schema_with(self, kept: list[pa.Array]) -> pa.Schema:
        types = (column.type for column in kept)
        return pa.schema([*zip(self._kept_names, types, strict=True), *self._fields])

    def _kept(self, batch: Batch) -> list[pa.Array]:
        columns = []
        for name in self._keep:
            if batch.ragged and not match([name], batch.columns):
                columns.append(pa.nulls(batch.size, pa.string()))
                continue
            cells = as_array(batch.columns[find_column(batch, name, "output")])
            if pa.types.is_dictionary(cells.type):
                cells = cells.dictionary_decode()
            # One type for text, however each batch happens to store it.
            is_text = cells.type in (pa.large_string(), pa.string_view())
            columns.append(cells.cast(pa.string()) if is_text else cells)
        return columns

    def _columns(self, rows: Rows, threads: int) -> list[pa.Array]:
        posterior, each = self._model.posterior(rows, threads), np.arange(rows.size)
        chosen, cost = self._rule.choose(posterior)
        probability = np.exp(posterior.log[each, chosen])
        familiar, familiarity = np.ones(rows.size, bool), None
        if self._screen:
            familiar, familiarity = self._screen.passes(self._model, rows, posterior, threads)
        answered = self._rule.answers(posterior, probability) & familiar
        columns = [self._labels.take(from_numpy(chosen, ~answered)), from_numpy(probability)]
        columns += (from_numpy(each) for each in (familiarity, cost) if each is not None)
        columns += (from_numpy(np.exp(posterior.log[:, each])) for each in self._proba)
        for other in runners_up(posterior.log, chosen, self._top - 1) if self._top > 1 else ():
            columns.append(self._labels.take(from_numpy(other)))
            columns.append(from_numpy(np.exp(posterior.log[each, other])))
        if self._reasons:
            favoured = chosen if self._positive is None else np.full(rows.size, self._positive)
            (against,) = runners_up(posterior.log, favoured)
            found = distinct_reasons(self._model, rows, self._reasons, favoured, against, threads)
            columns += reason_arrays(found, self._reasons)
        return [*columns, self._note_column(posterior, chosen, answered, familiar)]

    def _note_column(
        self, posterior: Posterior, chosen: Offsets, answered: Mask, familiar: Mask
    ) -> pa.Array:
        classes = len(self._model.classes)
        conditions, none = [posterior.impossible, ~posterior.known, answered], 2 * classes
        notes = np.select(conditions, [none + 2, none + 1, none], chosen + classes * ~familiar)
        return self._notes.take(from_numpy(notes))

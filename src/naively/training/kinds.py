"""The columns' kinds, where the first rows cannot settle them.

Later rows can widen a kind, show whether a column is an identifier, or fill an empty column.
"""

import copy
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from naively.base.errors import Message, shown, warn
from naively.base.options import Options
from naively.io.batch import Batch, concatenate
from naively.model import Classes, Family, Model, Plan, Tally, target_of
from naively.schema import Column, KindError, Labelled, Rows, Schema, infer_schema
from naively.schema.columns import CellError
from naively.schema.identifiers import ENOUGH_ROWS, Repeats, follows_file_order, is_id_name
from naively.schema.inference import read_as, widened
from naively.schema.kinds import infer_kind
from naively.schema.multilabel import with_label_form
from naively.schema.parsing import kind_option, with_formats
from naively.training import data as training_data, tuner, words
from naively.training.data import Data, Folded, Job, Merge, Task, fits_head, sampler_of

_ByColumn: TypeAlias = dict[str, Repeats]

_USUAL_LABEL = "label"
_TRIAL_ROWS = 3000
# The share of the log loss that its characters must remove for a column to be read as text.
# A category already gives evidence, and as text it would rule out SQL, so it must gain far more.
_MIN_GAIN = {"ignore": 0.04, "category": 0.2}


def with_settled_kinds(
    data: Data, task: Task, work: Callable[[Data, Schema, Batch], Folded]
) -> Folded:
    """Do `work` with a schema that every row fits, and with the rows that it was inferred from.

    Later rows can show that a column is of a wider kind than its first rows were, or that it is
    or is not an identifier. The work then starts again, if the data can be reread.
    """
    if (head := data.head()) is None or not head.size:
        raise training_data.nothing_to_learn(data.name)
    watched = _Watched(data, head, task)
    if not (task.like or task.classes):
        target_of(watched.schema).check_labels(Rows(watched.schema, head))
    while True:
        try:
            with suppress(_MisjudgedError):
                return work(watched, watched.schema, head)
        except KindError as error:
            former, head = watched.schema, concatenate([head, error.batch])
            watched = _Watched(data, head, task)
            if not data.repeatable or _read_alike(former, watched.schema):
                raise


def _read_alike(one: Schema, other: Schema) -> bool:
    ours, theirs = ([(bool(c.all_words), c.layout) for c in each.columns] for each in (one, other))
    return ours == theirs and not one.difference(other)


def _inferred(rows: Batch, task: Task, repeats: _ByColumn | None = None) -> Schema:
    if task.like:
        return widened(schema_like(task.like, task), rows)
    options = task.options
    schema = task.schema or infer_schema(
        rows,
        label=task.label,
        weight=task.weight,
        group=task.group,
        columns=options.columns,
        missing=options.missing,
        plain=options.plain,
        repeats=repeats,
    )
    if task.classes and schema.label is None:
        # The column in which the model will expect labels, unless that name is taken.
        label = None if rows.name_of(_USUAL_LABEL) else _USUAL_LABEL
        schema = schema.replace(label=label, multilabel=task.multilabel)
    elif task.multilabel:
        schema = with_label_form(schema, rows, task.multilabel)
    else:
        schema = _with_names_as_text(schema, rows, options)
    return schema.replace(streamed=not task.complete)


def schema_like(like: Model, task: Task) -> Schema:
    formats = None if task.options.columns == like.options.columns else formats_of(task.options)
    schema = read_as(like.schema, formats, task.options.missing).with_label_form(task.multilabel)
    roles = {"label": task.label, "weight": task.weight, "group": task.group or schema.group}
    return schema.replace(**roles)


def formats_of(options: Options) -> dict[str, str] | None:
    """The `columns` option, if it only says how cells are written, as "date:dmy" does."""
    kinds = options.columns
    return kinds if isinstance(kinds, dict) and all(":" in k for k in kinds.values()) else None


class _MisjudgedError(Exception):
    """A pass showed that its schema was wrong, so training must restart with the revised one."""


class _Watched:
    """Data with a `schema` from its first rows. Its first pass checks the suspected identifiers."""

    def __init__(self, data: Data, head: Batch, task: Task) -> None:
        self._data, self._infer = data, partial(_inferred, head, task)
        self.name, self.repeatable, self.head = data.name, data.repeatable, data.head
        self.schema = self._infer()
        # A small head is all the data. Twice its bytes allows for a cluster's estimate of them.
        columns = () if fits_head(head.size, 2 * head.nbytes) else self.schema.columns
        self._names = [column.name for column in columns if column.looks_like == "identifier"]

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        names, self._names = self._names, []
        if not names:
            return self._data.fold(job, merge)
        result: Folded
        watching = partial(_watch, job, self.schema, names)
        result, repeats = self._data.fold(watching, partial(_merge, merge))
        revised = self._infer(repeats)
        for name in names:
            first, later = self.schema.by_name[name].kind, revised.by_name[name].kind
            if first != later and self.repeatable:
                self.schema = revised
                raise _MisjudgedError
            if first != later:
                warn(
                    f"The first rows of {self.name} gave column {shown(name)} the kind {first}, "
                    "but later rows do not bear that out.",
                    Message("Train again with {}.", kind_option(name, later)),
                )
        return result


def _watch(
    job: Job[Folded], schema: Schema, names: list[str], batches: Iterable[Batch]
) -> tuple[Folded, _ByColumn]:
    repeats = {name: Repeats() for name in names}

    def counted(batch: Batch) -> Batch:
        rows = Rows(schema, batch)
        for name in names:
            repeats[name].add(rows.cells(name), schema.missing)
        return batch

    return job(map(counted, batches)), repeats


def _merge(
    merge: Merge[Folded], one: tuple[Folded, _ByColumn], other: tuple[Folded, _ByColumn]
) -> tuple[Folded, _ByColumn]:
    for name, repeats in one[1].items():
        repeats.merge(other[1][name])
    return merge(one[0], other[0]), one[1]


def _with_names_as_text(schema: Schema, head: Batch, options: Options) -> Schema:
    """The schema with each column of mostly distinct strings as text, if a trial bears that out."""
    doubtful = [c for c in schema.columns if _may_be_names(c)]
    if options.plain or not doubtful:
        return schema
    rows, texts = head.take(np.arange(0, head.size, head.size // _TRIAL_ROWS + 1)), []
    ignored = schema.with_columns(Column(name, "ignore", asked=True) for name in schema.by_name)
    for column in doubtful:
        if follows_file_order(column, Rows(schema, head).cells(column.name), schema.missing):
            continue
        text = Column(column.name, "text", "names or codes whose characters predict the label")
        sample = sampler_of(ignored.with_columns([text]), [rows]).sample()
        if sample and len(sample) >= ENOUGH_ROWS:
            with tuner.one_blas_thread():
                if words.gain(sample, options) >= _MIN_GAIN[column.kind]:
                    texts.append(text)
    return schema.with_columns(texts)


def _may_be_names(column: Column) -> bool:
    is_numeric = "number" in (column.kind, column.alternative)
    is_open = column.looks_like in ("varied", "identifier")
    return is_open and not is_numeric and not is_id_name(column.name)


def late_columns(schema: Schema, head: Batch) -> list[Column]:
    """The columns that have been empty so far, and have values in `head`, with their kinds."""
    rows = Rows(schema, head)
    cells = {c.name: rows.cells(c.name) for c in schema.columns if c.is_awaited}
    if schema.streamed and head.ragged:
        cells |= {name: head.columns[name] for name in rows.extra}
    try:
        found = [infer_kind(name, cells[name], schema.missing, alone=False) for name in cells]
        found = [column.replace(late=True) for column in found if not column.is_awaited]
        return with_formats(found, Batch(cells, head.size, head.origin), schema.missing)
    except CellError as error:
        raise rows.kind_error(error) from None


def extended(model: Model, schema: Schema, head: Batch) -> Model:
    """The model with the columns that only `schema` uses, empty in every row learned so far.

    It shares its counts with `model`, which does not change. A fitted tuning gives the new
    columns no weight until it is fitted again.
    """
    names = set(schema.used) - set(model.schema.used)
    families, plan = _offered(model, schema, head)
    plan = tuple(f for f in plan if len(f.columns) == 1 and f.columns[0] in names)
    empty, classes = Tally(plan), model.classes
    rows = Rows(schema, Batch({}, len(classes), ragged=True))
    labels = np.arange(len(classes), dtype=np.int32)
    empty.count(Labelled(rows, labels, model.tally.weights, classes.labels))
    tally = copy.copy(model.tally)
    tally.parts = model.tally.parts | empty.parts
    tuning = model.tuning
    if tuning.fitted:
        reasons = dict.fromkeys(sorted(names), "it was empty when the model was tuned")
        tuning = tuning.replace(dropped=tuning.dropped | reasons)
    else:
        added = (family for family in families if family.feature in plan)
        tuning = tuning.replace(estimators=(*tuning.estimators, *added))
    schema = model.schema.replace(columns=schema.columns)
    return model.replace(schema=schema, tally=tally, tuning=tuning, scores=model.held_out)


def _offered(model: Model, schema: Schema, head: Batch) -> tuple[list[Family], Plan]:
    """The untuned families and the plan that training would give these rows."""
    if model.options.plain:
        families = model.target.textbook(schema, model.options)
        return families, tuple(feature for family in families for feature in family.plan)
    classes = Classes().including(model.target.read(Rows(schema, head)).to_count().values)
    if (sample := sampler_of(schema, [head]).sample(classes)) is None:
        return [], ()
    plan = tuner.plan(sample, model.options)
    counted = model.replace(schema=schema, tally=sample.counted(plan, model.target))
    return list(tuner.defaults(counted, sample)), plan

"""Columns whose first value arrives after a model's plan was made."""

from __future__ import annotations

import copy

import numpy as np
from msgspec.structs import replace

from naively.evidence.protocol import Family
from naively.evidence.registry import offers
from naively.model import Model
from naively.schema import Column, Rows, Schema
from naively.schema.columns import CellError
from naively.schema.kinds import infer_kind
from naively.schema.labels import Labelled
from naively.schema.value_formats import with_formats
from naively.sources.batch import Batch
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.training.passes import sampler_of


def late_columns(schema: Schema, head: Batch) -> list[Column]:
    """The columns that have been empty so far, and have values in `head`, with their kinds."""
    rows = Rows(schema, head)
    cells = {c.name: rows.cells(c.name) for c in schema.columns if c.is_awaited}
    if schema.streamed and head.ragged:
        cells |= {name: head.columns[name] for name in rows.extra}
    try:
        found = [infer_kind(name, cells[name], schema.missing, alone=False) for name in cells]
    except CellError as error:
        raise rows.kind_error(error) from None
    found = [column for column in found if not column.is_awaited]
    return with_formats(found, Batch(cells, head.size, head.origin)) if found else []


def with_columns(schema: Schema, columns: list[Column]) -> Schema:
    by_name = schema.by_name | {column.name: column for column in columns}
    return replace(schema, columns=tuple(by_name.values()))


def extended(model: Model, schema: Schema, head: Batch, threads: int) -> Model:
    """The model with the columns that only `schema` uses, empty in every row learned so far.

    It shares its counts with `model`, which does not change. A fitted tuning gives the new
    columns no weight until it is fitted again.
    """
    names = set(schema.used) - set(model.schema.used)
    plan, families = _plan(model, schema, names, head, threads)
    empty, classes = Tally(plan), model.classes
    rows = Rows(schema, Batch({}, len(classes), ragged=True))
    labels = np.arange(len(classes), dtype=np.int32)
    empty.count(Labelled(rows, labels, model.tally.weights, classes.labels), threads)
    tally = copy.copy(model.tally)
    tally.parts = model.tally.parts | empty.parts
    tuning = model.tuning
    if tuning.fitted:
        reasons = dict.fromkeys(sorted(names), "it was empty when the model was tuned")
        tuning = replace(tuning, dropped=tuning.dropped | reasons)
    else:
        tuning = replace(tuning, estimators=(*tuning.estimators, *families))
    return Model(replace(model.schema, columns=schema.columns), model.options, tally, tuning)


def _plan(
    model: Model, schema: Schema, names: set[str], head: Batch, threads: int
) -> tuple[Plan, list[Family]]:
    """The features and the untuned families that read one of these columns, and no other."""
    options = model.options
    if options.plain:
        offered = offers(schema, options)
        plan = tuple(feature for family in offered for feature in family.plan)
    else:
        from naively.tuning import tuner

        sample = sampler_of(schema, [head]).sample(None)
        plan = tuner.plan(schema, options, sample, threads) if sample else ()
        offered = list(tuner.defaults(schema, options, plan).estimators)
    plan = tuple(f for f in plan if len(f.columns) == 1 and f.columns[0] in names)
    return plan, [family for family in offered if family.feature in plan]

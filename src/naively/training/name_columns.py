"""Reading a column of names or codes as text, if the spelling of a new value predicts its label."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from naively.options import Options
from naively.schema import Column, Rows, Schema
from naively.schema.identifiers import (
    ENOUGH_ROWS,
    IDENTIFIER,
    differ_in_a_number,
    is_id_name,
    unless_serial,
)
from naively.schema.string_kinds import VARIED
from naively.sources.batch import Batch
from naively.training.passes import sampler_of

SPELLED = "names or codes whose characters predict the label"

_TRIAL_ROWS = 3000
# A category already gives evidence, and as text it would rule out SQL, so it must gain far more.
_MIN_GAIN = {"ignore": 0.04, "category": 0.2}


def with_names_as_text(schema: Schema, head: Batch, options: Options, threads: int) -> Schema:
    """The schema with each column of mostly distinct strings as text, if a trial bears that out."""
    doubtful = [c for c in schema.columns if _may_be_names(c)]
    if options.plain or not doubtful:
        return schema
    # Imported late, to spare a prediction the time.
    from naively.tuning import characters
    from naively.tuning.tuner import one_blas_thread

    columns = dict(schema.by_name)
    unique = {column.name for column in doubtful if column.reason == IDENTIFIER}
    rows = head.take(np.arange(0, head.size, head.size // _TRIAL_ROWS + 1))
    for name in (column.name for column in doubtful):
        text = Column(name, "text", SPELLED)
        others = {other: Column(other, "ignore", asked=True) for other in columns}
        alone = replace(schema, columns=tuple((others | {name: text}).values()))
        if _is_serial(text, Rows(alone, head), Rows(alone, rows), unique=name in unique):
            continue
        sample = sampler_of(alone, [rows]).sample()
        if sample and len(sample) >= ENOUGH_ROWS:
            with one_blas_thread():
                gain = characters.gain(sample, options, threads)
            if gain >= _MIN_GAIN[schema.by_name[name].kind]:
                columns[name] = text
    return replace(schema, columns=tuple(columns.values()))


def _may_be_names(column: Column) -> bool:
    is_doubtful = (column.kind, column.alternative) == ("ignore", "text") or column.reason == VARIED
    return is_doubtful and not is_id_name(column.name)


def _is_serial(column: Column, head: Rows, some: Rows, *, unique: bool) -> bool:
    """Whether the values count the rows. Their digits would give away how the file was sorted."""
    if unless_serial(column, head.cells(column.name), head.schema.missing).kind != "text":
        return True
    values = [value for row in range(some.size) if (value := some.cell(column.name, row))]
    if unique and differ_in_a_number(values):
        return True
    # A number without leading zeros sorts by its length first.
    orders = sorted(values), sorted(values, key=lambda value: (len(value), value))
    is_sorted = values in orders or values[::-1] in orders
    return is_sorted and all(any(map(str.isdigit, value)) for value in values)

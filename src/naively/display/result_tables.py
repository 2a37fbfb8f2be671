"""Labels, text and reasons as the columns of a result's table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from naively.display.blocks import Table
from naively.display.formatting import inert
from naively.options import Label
from naively.sources.buffers import from_numpy, from_strings

_SHOWN_ROWS = 20


def text_array(texts: Sequence[str]) -> pa.Array:
    return from_strings(texts).cast(pa.string())


def label_array(labels: Sequence[Label]) -> pa.Array:
    """The labels in their own type, or as text if no one type holds them all exactly."""
    kinds = set(map(type, labels))
    if kinds == {bool} or (kinds and kinds <= {int, float}):
        values = np.array(labels)
        if values.dtype != object and values.tolist() == list(labels):
            return from_numpy(values)
    return text_array([str(label) for label in labels])


def reason_arrays(reasons: Sequence[Sequence[object]], count: int) -> list[pa.Array]:
    """Each row's first reason, its second, and so on; empty where a row has no more."""
    return [
        text_array([str(row[place]) if place < len(row) else "" for row in reasons])
        for place in range(count)
    ]


def first_rows(table: pa.Table) -> Table:
    """The top of a table, to print."""
    first = table.slice(0, _SHOWN_ROWS)
    rows = zip(*(map(_written, column.to_pylist()) for column in first.columns), strict=True)
    align = "".join(">" if pa.types.is_floating(kind) else "<" for kind in first.schema.types)
    title = f"The first {len(first)} of {len(table):,} rows" if len(first) < len(table) else ""
    return Table(first.column_names, list(rows), align, title)


def _written(value: object) -> str:
    if isinstance(value, list):
        return inert(", ".join(map(_written, value)), 60)
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else inert(value, 60)

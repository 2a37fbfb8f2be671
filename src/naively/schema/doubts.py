"""Telling the user of kinds that may be wrong, and refusing a schema that uses no column."""

from __future__ import annotations

from naively.errors import Message, NaivelyError, warn
from naively.names import shown
from naively.schema.columns import Column, Schema
from naively.schema.parsing import kind_option

_NAMED_COLUMNS = 5


def check_some_column(schema: Schema, origin: str) -> None:
    """Refuse a schema whose every column is left out."""
    if schema.used:
        return
    # Those that could be used come first.
    columns = sorted(schema.columns, key=lambda column: column.blank)
    reasons = "; ".join(f"{shown(c.name)} ({c.reason})" for c in columns[:_NAMED_COLUMNS])
    raise NaivelyError(
        f"{origin} has no column to learn from. Left out: {reasons}"
        f"{' and more' if len(columns) > _NAMED_COLUMNS else ''}.",
        _how_to_use(columns[0]),
    )


def warn_of_doubts(schema: Schema) -> None:
    """Warn of each column whose kind is doubtful, and count those past the first few."""
    doubtful = [column for column in schema.columns if column.alternative]
    for column in doubtful[:_NAMED_COLUMNS]:
        fate = "left out" if column.kind == "ignore" else f"read as {column.kind}"
        confirm = kind_option(column.name, column.kind)
        warn(
            f"Column {shown(column.name)} is {fate} ({column.reason}).",
            Message("{} If this is right, pass {}.", _how_to_use(column), confirm),
        )
    if len(doubtful) > _NAMED_COLUMNS:
        more = len(doubtful) - _NAMED_COLUMNS
        warn(f"The kinds of {more:,} more columns are doubtful.", "The model's summary lists them.")


def _how_to_use(column: Column) -> str | Message:
    if column.alternative == "ignore":
        return "To use it, give each cell one value, such as its items joined by spaces."
    if column.alternative is None:
        return "Add a column that says something about each row."
    option = kind_option(column.name, column.alternative)
    return Message("Pass {} to read it as {}.", option, column.alternative)

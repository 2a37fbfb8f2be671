"""Matching the columns of a batch to those of a schema."""

from __future__ import annotations

import re

from naively.errors import NaivelyError
from naively.limits import MAX_FEATURES
from naively.names import listed, match, shown, suggestion
from naively.schema.columns import Schema
from naively.sources import matrices
from naively.sources.batch import TEXT, Batch

# A column's name in the batch, or its position in the batch's matrix.
Key = str | int


def locate(schema: Schema, batch: Batch) -> dict[str, Key]:
    """Where each of the schema's columns is, for those that the batch has."""
    names = list(batch.columns)
    if batch.matrix is not None:
        # A sparse file is as wide as its highest index so far, and so has no width to check.
        if not batch.named:
            _check_width(schema, matrices.width(batch.matrix))
        return {
            name: position
            for position, name in enumerate(schema.by_name)
            if not batch.named or name == matrices.position_name(position)
        }
    if schema.matrix_width is not None:
        return {}
    if names == [TEXT] and (not batch.named or TEXT not in schema.by_name):
        only = schema.used if len(schema.used) == 1 else schema.names("text")
        if len(only) == 1:
            return {only[0]: TEXT}
        if not batch.named:
            raise NaivelyError(
                f"{batch.origin} is plain text, but the model reads the columns "
                f"{listed(schema.used)}.",
                "Give each row's cells by name, as in a dict or a table.",
            )
    if batch.named:
        found: dict[str, Key] = dict(match(schema.by_name, batch.columns))
        names = [name for name in names if name not in (schema.label, schema.weight)]
        in_order = not schema.named and (len(names) == 1 or not batch.ragged)
        if found or not in_order or len(names) != schema.width:
            return found
    _check_width(schema, len(names))
    return dict(zip(schema.by_name, names, strict=True))


def matrix_positions(schema: Schema, batch: Batch) -> dict[str, int]:
    """Where a table's columns are in the matrix that a model was trained on, from left to right.

    A dict gives only the counts that are not 0, as in {3: 1} or {"x3": 1}.
    """
    names = [name for name in batch.columns if name not in (schema.label, schema.weight)]
    if not batch.ragged:
        _check_width(schema, len(names))
        return {name: position for position, name in enumerate(names)}
    positions, most = {}, MAX_FEATURES if schema.named else schema.width
    for name in names:
        numbered = re.fullmatch(r"x?([0-9]{1,9})", name)
        if not numbered or int(numbered[1]) >= most:
            raise NaivelyError(
                f"The model was trained on a matrix, which has no column {shown(name)}.",
                f"Its columns are x0 to x{schema.width - 1}.",
            )
        positions[name] = int(numbered[1])
    return dict(sorted(positions.items(), key=lambda item: item[1]))


def absent_error(batch: Batch, absent: tuple[str, ...], extra: tuple[str, ...]) -> NaivelyError:
    """The error for a table that lacks columns the model was trained on."""
    lacks = "has no column" if len(absent) == 1 else "lacks the columns"
    hint = suggestion(absent[0], extra or batch.columns)
    return NaivelyError(
        f"{batch.origin} {lacks} {listed(absent)}, which the model was trained on.",
        f"{hint} To go without a column, add it with empty cells.",
    )


def _check_width(schema: Schema, width: int) -> None:
    if width != schema.width:
        raise NaivelyError(
            f"X has {width} features, but NaiveBayes is expecting {schema.width} features as input."
        )


def find_column(batch: Batch, name: str, role: str) -> str:
    """The batch's name for the column that the user calls `name`."""
    if found := match([name], batch.columns):
        return found[name]
    cause = f"{batch.origin} has no column {shown(name)} for the {role}."
    raise NaivelyError(cause, suggestion(name, batch.columns))

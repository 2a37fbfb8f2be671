"""A schema from a sample of rows and the kinds that the user set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from naively.arrays import Sparse
from naively.errors import Message, NaivelyError
from naively.limits import MAX_COLUMNS
from naively.names import match, shortened, shown
from naively.schema.coding import canonical, text_at
from naively.schema.columns import MATRIX, CellError, Column, Schema
from naively.schema.identifiers import (
    IDENTIFIER,
    NAMES,
    Repeats,
    confirmed,
    is_unnamed,
    numbers_or_ids,
    unless_serial,
)
from naively.schema.kinds import infer_float_kind, infer_kind, with_unit
from naively.schema.matching import find_column
from naively.schema.parsing import without_missing
from naively.schema.user_kinds import user_kinds
from naively.schema.value_formats import with_formats
from naively.schema.vector_cells import infer_vector, with_width
from naively.sources import matrices
from naively.sources.batch import TEXT, Batch
from naively.sources.cells import Cells
from naively.sources.matrices import Matrix, MatrixColumns, tidied
from naively.sources.messages import are_mail_columns


def infer_schema(
    sample: Batch,
    *,
    label: str | None,
    weight: str | None = None,
    columns: str | Mapping[str, str] | None = None,
    missing: Sequence[str] = (),
    plain: bool = False,
    repeats: Mapping[str, Repeats] | None = None,
) -> Schema:
    """Infer the kind of each column. `columns` overrides them: one for all, or some by name.

    With `plain`, a column of row numbers is kept, unless its name marks it as an id.
    `repeats` describes, for some columns, all the data of which this is a sample.
    """
    if sample.size == 0:
        raise NaivelyError(
            f"{sample.origin} has no rows: found 0 sample(s) while a minimum of 1 is required."
        )
    label = None if label is None else find_column(sample, label, "label")
    weight = None if weight is None else find_column(sample, weight, "weight")
    if label is not None and weight == label:
        raise NaivelyError(f"Column {shown(label)} cannot be both the label and the weight.")
    gaps = tuple(sorted({canonical(text) for text in missing} - {""}))
    if sample.ragged and sample.size == 1 and isinstance(columns, Mapping):
        # The first of a stream of dicts need not have every key that is to come.
        given = [str(name).strip() for name in columns]
        known = match(given, [*sample.columns, label or "y"])
        sample = sample.with_columns({name: [""] for name in given if name not in known})
    names = [name for name in sample.columns if name not in (label, weight)]
    columns, label_asked = _without_label(columns, label or "y", names)
    matrix = sample.matrix
    if matrix is None:
        found = _infer_table(sample, names, user_kinds(columns, names), gaps, plain, repeats or {})
    elif _is_bag(matrix, columns):
        bag = Column(MATRIX, "counts", "a matrix of counts", asked=columns is not None)
        return Schema(
            (bag,), label, weight, gaps, sample.named, matrices.width(matrix), label_asked
        )
    else:
        found = _infer_matrix(matrix, columns, gaps)
    if not found:
        raise NaivelyError(
            f"{sample.origin} has no column to learn from, only the label {shown(label or 'y')}."
        )
    if any(column.kind == "number" for column in found):
        # Beside numeric columns, an all-zero column is more likely numeric than an unset flag.
        found = [
            Column(c.name, "number", c.reason) if c.blank and c.kind == "binary" else c
            for c in found
        ]
    return Schema(tuple(found), label, weight, gaps, sample.named, None, label_asked)


def _without_label(
    columns: str | Mapping[str, str] | None, label: str, names: list[str]
) -> tuple[str | Mapping[str, str] | None, bool]:
    """The kinds of the other columns, and whether the label was said to be a category."""
    if columns is None or isinstance(columns, str):
        return columns, False
    kinds = {str(name): kind for name, kind in columns.items()}
    key = match([label], kinds).get(label)
    if key is None or key in names:
        return kinds or None, False
    if kinds.pop(key) != "category":
        raise NaivelyError(f"Column {shown(key)} is the label, so its kind can only be category.")
    return kinds or None, True


def _is_bag(matrix: Matrix, columns: str | Mapping[str, str] | None) -> bool:
    if columns is not None or not isinstance(matrix, Sparse):
        return columns == "counts"
    # A negative entry may have duplicates, with which it sums to a valid count.
    return not (matrix.values < 0).any() or not (Sparse.of(tidied(matrix)).values < 0).any()


def _infer_matrix(
    matrix: Matrix, columns: str | Mapping[str, str] | None, missing: tuple[str, ...]
) -> list[Column]:
    width = matrices.width(matrix)
    if width > MAX_COLUMNS:
        raise NaivelyError(
            f"The matrix has {width:,} columns, and only counts may have over {MAX_COLUMNS:,}.",
            Message("Pass {columns}, with no negative values.", columns="counts"),
        )
    names = [matrices.position_name(position) for position in range(width)]
    asked = user_kinds(columns, names)
    if any(column.kind == "vector" for column in asked.values()):
        raise NaivelyError(
            "The columns of a matrix hold single numbers, not vectors.",
            "To read each row as one vector, pass {'vector': list(X)} and no kind.",
        )
    if isinstance(matrix, Sparse):
        return [asked.get(name) or Column(name, "number", "0 where absent") for name in names]
    values = MatrixColumns(matrix)
    return [
        asked.get(name) or infer_float_kind(name, without_missing(values[position], missing))
        for position, name in enumerate(names)
    ]


def _known_texts(sample: Batch, names: list[str], asked: dict[str, Column]) -> str | None:
    """Why every column is text whatever its cells, if that is so."""
    if names == [TEXT] and not sample.named and not asked:
        return "a list of strings"
    return "a part of a message" if are_mail_columns(names) else None


def _infer_table(
    sample: Batch,
    names: list[str],
    asked: dict[str, Column],
    missing: tuple[str, ...],
    plain: bool,
    repeats: Mapping[str, Repeats],
) -> list[Column]:
    if texts := _known_texts(sample, names, asked):
        return [asked.get(name) or Column(name, "text", texts) for name in names]
    found: list[Column] = []
    errors: dict[str, CellError] = {}
    alone = len(names) == 1
    for name in names:
        cells = sample.columns[name]
        if name in asked:
            found.append(_as_asked(asked[name], sample, missing))
            continue
        if sample.named and not alone and is_unnamed(name):
            found.append(_unnamed(name, cells, missing))
            continue
        try:
            vector = None if plain else infer_vector(name, cells, missing)
            column = vector or infer_kind(name, cells, missing, alone=alone)
        except CellError as error:
            errors[name] = error
            continue
        if column.reason == IDENTIFIER:
            column = confirmed(column, cells, missing, repeats.get(name))
        elif column.reason == NAMES:
            column = unless_serial(column, cells, missing)
        elif column.kind == "number" and sample.named:
            tuned = not plain and not alone
            column = numbers_or_ids(column, cells, missing, repeats.get(name), tuned=tuned)
        found.append(column)
    if errors:
        raise _first_error(sample, errors)
    return with_formats(found, sample)


def _as_asked(column: Column, sample: Batch, missing: tuple[str, ...]) -> Column:
    """A column whose kind the user set, with what only its cells can tell."""
    cells = sample.columns[column.name]
    if column.kind != "vector":
        return with_unit(column, cells)
    try:
        return with_width(column, cells, missing)
    except CellError as error:
        raise NaivelyError(*error.located(sample)) from None


def _unnamed(name: str, cells: Cells, missing: tuple[str, ...]) -> Column:
    """A column without a header, which is left out as it is when read from a file."""
    try:
        kind = infer_kind(name, cells, missing, alone=True).kind
    except CellError:
        kind = "category"
    return Column(name, "ignore", "it has no name", alternative=None if kind == "ignore" else kind)


def _first_error(sample: Batch, errors: dict[str, CellError]) -> NaivelyError:
    """The error of the earliest row, with a hint if that row may hold units or totals."""
    first = min(errors.values(), key=lambda error: error.row)
    cause, fix = first.located(sample)
    names = [name for name, error in errors.items() if error.row == first.row]
    if len(names) > 1 or first.row in (0, sample.size - 1):
        texts = dict.fromkeys(shortened(text_at(sample.columns[n], first.row)) for n in names)
        other = Message(", or pass {missing}", missing=list(texts)) if len(texts) > 1 else ""
        fix = Message("{} If this is a row of units or totals, delete it{}.", fix, other)
    return NaivelyError(cause, fix)

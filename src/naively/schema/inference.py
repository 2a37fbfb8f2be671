"""A schema from a sample of rows and the kinds that the user set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import get_args

from naively.arrays import Sparse
from naively.errors import NaivelyError
from naively.limits import MAX_COLUMNS
from naively.names import flag, match, shown, suggestion
from naively.options import Kind
from naively.schema.coding import canonical, text_at
from naively.schema.columns import MATRIX, Column, Schema, Spelling
from naively.schema.kinds import infer_float_kind, infer_kind, is_row_id, with_unit
from naively.schema.matching import find_column
from naively.schema.parsing import Misfit, without_missing
from naively.schema.spelling import with_spellings
from naively.schema.string_kinds import IDENTIFIER
from naively.sources import matrices
from naively.sources.batch import TEXT, Batch
from naively.sources.matrices import Matrix, MatrixColumns, tidied

# What a user may say a column is.
KINDS: dict[str, tuple[Kind, Spelling | None]] = {
    **{kind: (kind, None) for kind in get_args(Kind)},
    "number:point": ("number", "point"),
    "number:comma": ("number", "comma"),
    "date:dmy": ("date", "dmy"),
    "date:mdy": ("date", "mdy"),
}


def infer_schema(
    sample: Batch,
    *,
    label: str | None,
    weight: str | None = None,
    columns: str | Mapping[str, str] | None = None,
    missing: Sequence[str] = (),
    plain: bool = False,
) -> Schema:
    """What each column of the sample holds. `columns` sets kinds: one for all, or some by name.

    A plain model keeps a column that only counts 1, 2, 3, ..., unless its name says it is an id.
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
        found = _judge_table(sample, names, _asked(columns, names), gaps, plain)
    elif _is_bag(matrix, columns):
        bag = Column(MATRIX, "counts", "a matrix of counts", asked=columns is not None)
        return Schema(
            (bag,), label, weight, gaps, sample.named, matrices.width(matrix), label_asked
        )
    else:
        found = _judge_matrix(matrix, columns, gaps)
    if not found:
        raise NaivelyError(
            f"{sample.origin} has no column to learn from, only the label {shown(label or 'y')}."
        )
    if any(column.kind == "number" for column in found):
        # Among measurements, a column of zeros is more likely one of them than a flag never set.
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


def _asked(columns: str | Mapping[str, str] | None, names: list[str]) -> dict[str, Column]:
    if columns is None:
        return {}
    kinds = dict.fromkeys(names, columns) if isinstance(columns, str) else columns
    found = match(kinds, dict.fromkeys(names))
    asked = {}
    for name, written in kinds.items():
        if name not in found:
            raise NaivelyError(
                f"There is no column {shown(name)} to read as {written}. {suggestion(name, names)}"
            )
        if written not in KINDS:
            raise NaivelyError(f"{written!r} is not a kind. The kinds are {', '.join(KINDS)}.")
        kind, spelling = KINDS[written]
        asked[found[name]] = Column(found[name], kind, "as asked", spelling, asked=True)
    return asked


def _is_bag(matrix: Matrix, columns: str | Mapping[str, str] | None) -> bool:
    if columns is not None or not isinstance(matrix, Sparse):
        return columns == "counts"
    # A negative entry may be one of several that add up to a count.
    return not (matrix.values < 0).any() or not (Sparse.of(tidied(matrix)).values < 0).any()


def _judge_matrix(
    matrix: Matrix, columns: str | Mapping[str, str] | None, missing: tuple[str, ...]
) -> list[Column]:
    width = matrices.width(matrix)
    if width > MAX_COLUMNS:
        raise NaivelyError(
            f"The matrix has {width:,} columns, and the limit is {MAX_COLUMNS:,} unless they are "
            "counts. Pass columns='counts', with no negative values."
        )
    names = [matrices.position_name(position) for position in range(width)]
    asked = _asked(columns, names)
    if isinstance(matrix, Sparse):
        return [asked.get(name) or Column(name, "number", "0 where absent") for name in names]
    values = MatrixColumns(matrix)
    return [
        asked.get(name) or infer_float_kind(name, without_missing(values[position], missing))
        for position, name in enumerate(names)
    ]


def _judge_table(
    sample: Batch, names: list[str], asked: dict[str, Column], missing: tuple[str, ...], plain: bool
) -> list[Column]:
    if names == [TEXT] and not sample.named and not asked:
        return [Column(TEXT, "text", "a list of strings")]
    found: list[Column] = []
    strays: dict[str, Misfit] = {}
    alone = len(names) == 1
    for name in names:
        cells = sample.columns[name]
        if name in asked:
            found.append(with_unit(asked[name], cells))
            continue
        try:
            column = infer_kind(name, cells, missing, alone=alone)
        except Misfit as stray:
            strays[name] = stray
            continue
        if column.kind == "number" and sample.named:
            by_run = not plain and not alone
            if is_row_id(name, cells, missing, by_run=by_run):
                column = Column(name, "ignore", IDENTIFIER)
        found.append(column)
    if strays:
        raise _stray_error(sample, strays)
    return with_spellings(found, sample)


def _stray_error(sample: Batch, strays: dict[str, Misfit]) -> NaivelyError:
    first = min(strays.values(), key=lambda stray: stray.row)
    message = f"{sample.place(first.row)}: {first}"
    beside = [name for name, stray in strays.items() if stray.row == first.row]
    if len(beside) > 1 or first.row in (0, sample.size - 1):
        message += " If this is a row of units or totals, delete it"
        texts = dict.fromkeys(text_at(sample.columns[name], first.row) for name in beside)
        flags = " ".join(flag("missing", text) for text in texts)
        message += f", or pass {flags}." if len(texts) > 1 else "."
    return NaivelyError(message)

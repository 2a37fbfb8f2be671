"""Checks for cells after the sample that contradict the inferred schema, and would be lost."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.arrays import Sparse
from naively.errors import Message, warn
from naively.names import shown
from naively.schema.amounts import BARE_SHARE
from naively.schema.coding import coded, text_at
from naively.schema.columns import CellError, Column
from naively.schema.identifiers import ENOUGH_ROWS
from naively.schema.numbers import GAPS, PADDED, without_unit
from naively.schema.parsing import kind_option, leading_zeros_error
from naively.schema.signs import split_sign
from naively.sources.buffers import from_numpy, to_floats, to_mask
from naively.sources.cells import Cells, as_array, is_nested, is_strings


def check_empty(name: str, cells: Cells, missing: Collection[str]) -> None:
    """Raises CellError for a value in a column that had none."""
    if is_nested(cells):
        return
    column = coded(cells, missing)
    for code, text in enumerate(column.values):
        if text.lower() not in GAPS:
            fix = "Train with {} to say what it holds, or {}."
            raise CellError(
                column.first_row(code),
                f"column {shown(name)} was empty in earlier rows, but this cell is {shown(text)}.",
                Message(fix, kind_option(name, "KIND"), kind_option(name, "ignore")),
            )


def check_numbers(column: Column, cells: Cells, missing: Collection[str]) -> None:
    """Raises CellError for a code such as 02134 among numbers, or for their first CR or DR."""
    if is_strings(cells):
        texts = as_array(cells)
        if not column.asked:
            _check_unpadded(column.name, texts, missing)
        if column.unit and not (column.asked or column.alternative):
            _warn_of_bare(column, texts)
        if column.minus is None:
            _check_unmarked(column, texts)


def _warn_of_bare(column: Column, texts: pa.Array) -> None:
    bare = pc.match_substring_regex(texts, r"^[-+(\s0.,]*[1-9][0-9.,)\s]*$").true_count
    if bare >= max(ENOUGH_ROWS, BARE_SHARE * len(texts)):
        warn(
            f"In earlier rows, column {shown(column.name)} has {shown(column.unit or '')} after "
            "or before every number. Later rows lack it, and are read as if they had it.",
            Message("If it tells rows apart, train with {}.", kind_option(column.name, "text")),
        )


def _check_unmarked(column: Column, texts: pa.Array) -> None:
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32 if texts.type == pa.string() else np.int64)
    start, stop = ends[texts.offset], ends[texts.offset + len(texts)]
    # Numbers seldom hold a letter, and this finds that far sooner than a search does.
    if np.frombuffer(data or b"", np.uint8)[start:stop].max(initial=0) < ord("A"):
        return
    for row in np.flatnonzero(to_mask(pc.match_substring_regex(texts, "(?i)[cd]r|de?b"))).tolist():
        sign = split_sign(text := text_at(texts, row)).sign
        if sign.isalpha() and without_unit(text, column.unit) == text:
            raise CellError(
                row,
                f"column {shown(column.name)} had no CR or DR in earlier rows, so the sign of "
                f"{shown(text)} is unknown.",
                "Write it as a positive or negative number, or train on all the rows from a file.",
            )


def _check_unpadded(name: str, texts: pa.Array, missing: Collection[str]) -> None:
    starts_with_zero = to_mask(pc.starts_with(texts, "0"))
    rows = np.flatnonzero(starts_with_zero & (to_floats(pc.binary_length(texts)) > 1))
    if len(rows) == 0:
        return
    for row in rows[to_mask(pc.match_substring_regex(texts.take(from_numpy(rows)), PADDED))]:
        if (text := text_at(texts, row)) not in missing:
            raise leading_zeros_error(int(row), name, text)


def check_width(matrix: Sparse, width: int) -> None:
    """Raises CellError for an entry past the last column that the schema has."""
    beyond = np.flatnonzero(matrix.indices >= width)
    if len(beyond):
        raise CellError(
            int(matrix.row_of_entries()[beyond[0]]),
            f"feature {matrix.indices[beyond[0]]} is not in the earlier rows.",
            "Train on all the rows from one file, or give that feature a 0 in the first row.",
        )

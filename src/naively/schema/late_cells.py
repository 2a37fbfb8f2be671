"""Checks for cells after the sample that contradict the inferred schema, and would be lost."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from naively.arrays import Sparse
from naively.errors import Message
from naively.names import shown
from naively.schema.coding import coded, text_at
from naively.schema.columns import CellError
from naively.schema.numbers import GAPS, PADDED
from naively.schema.parsing import kind_option, leading_zeros_error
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


def check_unpadded(name: str, cells: Cells, missing: Collection[str]) -> None:
    """Raises CellError for a code such as 02134 in a column of numbers."""
    if not is_strings(cells):
        return
    texts = as_array(cells)
    starts_with_zero = to_mask(pc.starts_with(texts, "0"))
    rows = np.flatnonzero(starts_with_zero & (to_floats(pc.binary_length(texts)) > 1))
    if len(rows) == 0:
        return
    for row in rows[to_mask(pc.match_substring_regex(texts.take(from_numpy(rows)), PADDED))]:
        if (text := text_at(cells, row)) not in missing:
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

"""Cells that training would lose or rewrite, because the sample had none like them."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from naively.arrays import Sparse
from naively.names import column_flag, shown
from naively.schema.coding import coded, text_at
from naively.schema.numbers import GAPS, PADDED
from naively.schema.parsing import Misfit, padded_misfit
from naively.sources.buffers import from_numpy, to_floats, to_mask
from naively.sources.cells import Cells, as_array, is_nested, is_strings


def check_empty(name: str, cells: Cells, missing: Collection[str]) -> None:
    """Raises Misfit for a value in a column that had none."""
    if is_nested(cells):
        return
    column = coded(cells, missing)
    for code, text in enumerate(column.values):
        if text.lower() not in GAPS:
            raise Misfit(
                column.first_row(code),
                f"column {shown(name)} was empty in the earlier rows, but this cell is "
                f"{shown(text)}. Train with {column_flag(name, 'KIND')} to say what it holds, "
                f"or {column_flag(name, 'ignore')}.",
            )


def check_unpadded(name: str, cells: Cells, missing: Collection[str]) -> None:
    """Raises Misfit for a code such as 02134 in a column of numbers."""
    if not is_strings(cells):
        return
    texts = as_array(cells)
    starts_with_zero = to_mask(pc.starts_with(texts, "0"))
    rows = np.flatnonzero(starts_with_zero & (to_floats(pc.binary_length(texts)) > 1))
    if len(rows) == 0:
        return
    for row in rows[to_mask(pc.match_substring_regex(texts.take(from_numpy(rows)), PADDED))]:
        if (text := text_at(cells, row)) not in missing:
            raise Misfit(int(row), padded_misfit(name, text))


def check_width(matrix: Sparse, width: int) -> None:
    """Raises Misfit for an entry past the last column that the schema has."""
    beyond = np.flatnonzero(matrix.indices >= width)
    if len(beyond):
        raise Misfit(
            int(matrix.row_of_entries()[beyond[0]]),
            f"feature {matrix.indices[beyond[0]]} is not in the earlier rows. "
            "Train on all the rows from one file, or give that feature a 0 in the first row.",
        )

"""Cells as strings for the tokenizer."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.arrays import Mask
from naively.schema.coding import coded
from naively.sources.buffers import from_numpy, from_strings, to_mask
from naively.sources.cells import Cells, is_strings


def as_texts(cells: Cells, missing: Collection[str]) -> Cells:
    """Strings without nulls, "" where empty. Raises ArrowInvalid if the buffers are damaged."""
    if isinstance(cells, list):
        return ["" if text.strip() in missing else text for text in cells] if missing else cells
    if not is_strings(cells):
        column = coded(cells, missing)
        cells = from_strings(column.values).take(from_numpy(column.codes, column.codes < 0))
    cells.validate(full=True)
    if missing or cells.null_count:
        empty = from_strings(["", *missing]).cast(cells.type)
        if missing:
            is_missing = pc.is_in(pc.utf8_trim_whitespace(cells), value_set=empty)
            cells = pc.if_else(is_missing, empty[0], cells)
        cells = cells.fill_null(empty[0])
    return cells


def not_blank(texts: Cells) -> Mask:
    """Which strings hold more than white space."""
    if isinstance(texts, list):
        return np.array([not (text or " ").isspace() for text in texts], np.bool_)
    filled = to_mask(pc.binary_length(texts).cast(pa.bool_())).copy()
    # Arrow's test for spaces reads each text to its end, so only those that start with one go in.
    doubtful = np.flatnonzero(to_mask(pc.utf8_is_space(pc.utf8_slice_codeunits(texts, 0, 1))))
    filled[doubtful] = ~to_mask(pc.utf8_is_space(texts.take(from_numpy(doubtful))))
    return filled

"""Columns of strings, handed to the kernel without copying their text."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

    from naively._kernel import Texts

# An Arrow array is of string or large_string. A null or a None is an empty string.
Strings: TypeAlias = "list[str] | pa.Array"

_OFFSET_TYPES = {"string": np.int32, "large_string": np.int64}


def in_place(strings: Strings) -> Texts:
    """The list itself, or views of the Arrow array's buffers, which the kernel checks."""
    if isinstance(strings, list):
        return strings
    offset_type = _OFFSET_TYPES.get(str(strings.type))
    if offset_type is None:
        raise TypeError(f"expected an array of strings, not of {strings.type}")
    if len(strings) == 0:
        return []
    validity, offsets, data = strings.buffers()
    start, stop = strings.offset, strings.offset + len(strings)
    valid = None
    if strings.null_count:
        bits = np.frombuffer(validity, np.uint8)[start // 8 : stop // 8 + 1]
        valid = np.unpackbits(bits, bitorder="little")[start % 8 :][: len(strings)]
    return (
        np.frombuffer(offsets, offset_type, stop + 1)[start:].astype(np.int64),
        np.frombuffer(data or b"", np.uint8),
        valid,
    )

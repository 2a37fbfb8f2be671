"""Packing numbers into the narrowest arrays for saving, and checking such arrays on loading."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from naively.arrays import Offsets

Arrays: TypeAlias = dict[str, NDArray[Any]]


def narrow(numbers: NDArray[Any]) -> NDArray[Any]:
    """Numbers that are not negative, in the smallest unsigned type if they are whole."""
    largest = numbers.max(initial=0)
    if largest >= 2**32:
        return numbers
    narrowed = numbers.astype(np.min_scalar_type(int(largest)))
    return narrowed if np.array_equal(narrowed, numbers) else numbers


def stored(arrays: Mapping[str, NDArray[Any]], name: str, *types: type) -> NDArray[Any]:
    """The named array, which must be flat and of one of the types."""
    array = arrays.get(name)
    if array is None or array.ndim != 1 or array.dtype not in types:
        raise ValueError(f"the array '{name}' is missing or of the wrong type")
    return array


def stored_whole(arrays: Mapping[str, NDArray[Any]], name: str) -> NDArray[Any]:
    """The named array of whole numbers, as `narrow` gives them."""
    return stored(arrays, name, np.uint8, np.uint16, np.uint32)


def stored_offsets(arrays: Mapping[str, NDArray[Any]], name: str, total: int) -> Offsets:
    """Where each run starts, from the named array of lengths, which must sum to `total`."""
    lengths = stored_whole(arrays, name)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    if offsets[-1] != total:
        raise ValueError(f"the array '{name}' sums to {offsets[-1]}, not {total}")
    return offsets


def same_arrays(first: Arrays, second: Arrays) -> bool:
    """Whether two tallies of one kind saved the same numbers."""
    return all(np.array_equal(array, second[name]) for name, array in first.items())

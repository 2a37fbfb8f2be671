"""The array types that the layers hand to each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ids: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Sparse:
    """Compressed sparse rows, so that counting and scoring need not import SciPy."""

    offsets: Offsets
    indices: Ids
    values: Floats
    width: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def row_of_entries(self) -> Offsets:
        """The row that each stored entry is in."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

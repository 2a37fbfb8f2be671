"""The feature that reads a text as a pretrained encoder's vector."""

from __future__ import annotations

from functools import cached_property
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from naively.errors import NaivelyError
from naively.limits import MAX_VECTOR_WIDTH
from naively.schema import Rows
from naively.tally.vectors import STEPS, Points, VectorFeature
from naively.text.encoder import Encoder, load
from naively.text.encoder_files import EncoderId, recorded

MEANING = "(meaning)"


class Embedding(VectorFeature, msgspec.Struct, frozen=True, dict=True, tag="embedding"):
    """The sentence vector of a text column. A blank text has none."""

    column: str
    encoder: EncoderId
    dimensions: Annotated[int, msgspec.Meta(ge=1, le=MAX_VECTOR_WIDTH)]
    kinds: ClassVar = ("text",)
    threaded: ClassVar = True

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return self.dimensions

    def cell(self, rows: Rows, row: int) -> str:
        return MEANING

    def points(self, rows: Rows, threads: int) -> Points:
        form = f"points by {self.encoder.sha256}"
        return rows.cached(form, self.column, lambda _: self._embedded(rows, threads))

    @cached_property
    def _loaded(self) -> Encoder:
        return load(self.encoder, recorded(self.encoder))

    def _embedded(self, rows: Rows, threads: int) -> Points:
        values = np.zeros((rows.size, self.width))
        if len(filled := np.flatnonzero(rows.has_text(self.column))):
            cells = rows.texts(self.column)
            texts = cells if isinstance(cells, list) else cells.to_pylist()
            vectors = self._loaded.embed([texts[r].strip() for r in filled], threads)
            if vectors.shape[1] != self.width:
                cause = "The model is damaged: its vectors are not as long as its encoder's."
                raise NaivelyError(cause, "Restore it from a copy, or train again.")
            # A vector of length 1 has components of about 1 / √width.
            values[filled] = np.rint(vectors * (STEPS * self.width**0.5))
        return Points(values, values.any(axis=1).astype(float))

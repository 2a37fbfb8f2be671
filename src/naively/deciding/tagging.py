"""The table of predictions for a model of several labels: each row's labels, as a list."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from naively.arrays import Floats, Offsets
from naively.deciding.decider import Decider
from naively.deciding.rule import checked_share
from naively.display.result_tables import label_array, reason_arrays, text_array
from naively.errors import Message, Option
from naively.explaining.reasons import distinct_reasons
from naively.model import Model, not_for_multilabel
from naively.options import checked_count
from naively.schema import Rows
from naively.scorer import NO_EVIDENCE
from naively.sources.buffers import from_numpy

# Values that are equal as fractions can have this relative error as floats.
_ROUNDING = 1e-12


def decider_for(model: Model, **options: Any) -> Decider:
    return Tagger(model, **options) if model.schema.multilabel else Decider(model, **options)


def choose(p: Floats, cuts: Floats | float, top: int | None = None) -> tuple[Offsets, Offsets]:
    """The rows and the labels that reach their cuts: at most `top` a row, most probable first."""
    reaches = p >= cuts * (1 - _ROUNDING)
    if top is not None and top < p.shape[1]:
        reaches &= p >= np.partition(p, -top, axis=1)[:, -top, None]
    rows, labels = np.nonzero(reaches)
    order = np.lexsort((-p[rows, labels], rows))
    if top is not None:
        order = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < top]
    return rows[order], labels[order]


def by_row(rows: Offsets, values: Sequence[Any], size: int) -> list[list[Any]]:
    """The values of each of `size` rows, given the ascending row of each value."""
    starts = np.searchsorted(rows, np.arange(size + 1)).tolist()
    return [list(values[start:stop]) for start, stop in pairwise(starts)]


class Tagger(Decider):
    """Gives the labels that reach their tuned cuts.

    `min_probability` replaces the cuts, and `top` keeps that many labels. With `top` alone, every
    row gets that many. Reasons are those for the most probable label.
    """

    def __init__(
        self,
        model: Model,
        *,
        keep: Sequence[str] = (),
        proba: bool = False,
        top: int | None = None,
        explain: int | None = None,
        min_probability: float | None = None,
        **others: object,
    ) -> None:
        for name in (name for name, value in others.items() if value is not None):
            fix = Message("Leave it out. {min_probability} and {top} choose the labels.")
            raise not_for_multilabel(Option(name), fix)
        super().__init__(model, keep=keep, explain=explain)
        self._proba = range(len(model.labels)) if proba else []
        self._most = None if top is None else checked_count("top", top, 1)
        self._cuts: Floats | float = model.cuts if top is None else 0.0
        if min_probability is not None:
            self._cuts = checked_share("min_probability", min_probability)

    @cached_property
    def _labels(self) -> pa.Array:
        return label_array(self._model.labels.labels)

    @cached_property
    def _fields(self) -> list[tuple[str, pa.DataType]]:
        number, labels = pa.float64(), self._model.labels
        return [
            ("prediction", pa.list_(self._labels.type)),
            ("probability", pa.list_(number)),
            *((f"p_{labels[each]}", number) for each in self._proba),
            *((f"reason_{place + 1}", pa.string()) for place in range(self._reasons)),
            ("note", pa.string()),
        ]

    def _columns(self, rows: Rows, threads: int) -> list[pa.Array]:
        posterior = self._model.posterior(rows, threads)
        p = posterior.probabilities
        row, label = choose(p, self._cuts, self._most)
        starts = from_numpy(np.searchsorted(row, np.arange(rows.size + 1)).astype(np.int32))
        lists = self._labels.take(from_numpy(label)), from_numpy(p[row, label])
        columns = [pa.ListArray.from_arrays(starts, values) for values in lists]
        columns += (from_numpy(np.ascontiguousarray(p[:, each])) for each in self._proba)
        if self._reasons:
            sides = posterior.winners, np.full(rows.size, p.shape[1])
            found = distinct_reasons(self._model, rows, self._reasons, *sides, threads)
            columns += reason_arrays(found, self._reasons)
        notes = text_array([NO_EVIDENCE, ""]).take(from_numpy(posterior.known.astype(np.int32)))
        return [*columns, notes]

"""Predictions for a Dask or a Spark DataFrame, as a lazy frame of the same kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from naively.analysis.decide import Decider
from naively.engines.frames import Frame, column_of
from naively.model import Model


def predict_lazily(
    frame: Frame, model: Model, threads: int, keep: Sequence[str] = (), **options: Any
) -> Any:
    """The frame's columns, or those in `keep`, then what a Decider with these options adds."""
    kept = list(dict.fromkeys(column_of(frame, name, "output") for name in keep))
    kept = kept or frame.columns
    # Kept columns never pass through the Decider, and so keep their types. It only names them.
    names = Decider(model, keep=kept, **options).schema().names
    renamed = dict(zip(kept, names, strict=False))
    return frame.with_predictions(Decider(model, **options), renamed, threads)

"""Telling a frame that is spread over a cluster from data on this machine."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from naively.errors import NaivelyError, NaivelyWarning
from naively.schema import Schema
from naively.schema.names import match, shown, suggestion
from naively.sources import TARGET
from naively.training.data import Data

if TYPE_CHECKING:
    from naively.analysis.decide import Decider


class Frame(Data, Protocol):
    """A Dask or Spark DataFrame."""

    @property
    def columns(self) -> list[str]: ...

    def with_predictions(self, decider: Decider, kept: dict[str, str], threads: int) -> Any:
        """A lazy frame of the `kept` columns, under their new names, and then the decider's.

        Raises at once if the frame lacks a column that the model reads.
        """


def spread(data: object) -> Frame | None:
    """The data as a Frame, if it is a Dask or a Spark DataFrame."""
    if _is(data, "dask.dataframe", "DataFrame"):
        from naively.engines.dask_frame import DaskFrame

        return DaskFrame(data)
    if _is(data, "pyspark.sql", "DataFrame"):
        from naively.engines.spark_frame import SparkFrame

        return SparkFrame(data)
    return None


def targets(frame: Frame, y: object, sample_weight: object) -> tuple[str, str | None]:
    """The frame's columns of labels and of weights, which a caller can only name."""
    if not isinstance(y, str) or not isinstance(sample_weight, str | None):
        raise NaivelyError(
            f"Labels and weights must be columns of {frame.name}. Give their names, as in "
            "y='team' and sample_weight='visits'."
        )
    weight = None if sample_weight is None else column_of(frame, sample_weight, "weight")
    return column_of(frame, y, "label").strip(), weight and weight.strip()


def schema_for(frame: Frame, schema: Schema, y: object, sample_weight: object) -> Schema:
    """A model's schema, with its own label and weight columns unless others are named."""
    label = schema.label if y is None and schema.label != TARGET else y
    label, weight = targets(frame, label, sample_weight)
    weight = weight or schema.weight
    if weight is not None and not match([weight], frame.columns):
        # Said here, since a worker would say it only to its log.
        message = f"{frame.name} has no column {shown(weight)} of weights, so each row weighs 1."
        warnings.warn(message, NaivelyWarning, stacklevel=4)
        weight = None
    return msgspec.structs.replace(schema, label=label, weight=weight)


def column_of(frame: Frame, name: str, role: str) -> str:
    """The frame's own spelling of a column's name."""
    if found := match([name], frame.columns):
        return found[name]
    raise NaivelyError(
        f"{frame.name} has no column {shown(name)} for the {role}. "
        f"{suggestion(name, frame.columns)}"
    )


def refuse_spread(*given: object) -> None:
    """Refuse what reading on this machine would silently collect from a cluster."""
    for data in given:
        if _is(data, "pyspark.pandas", "DataFrame") or _is(data, "pyspark.pandas", "Series"):
            raise NaivelyError("This is pandas on Spark. Pass frame.to_spark() instead.")
        if _is(data, "dask.dataframe", "Series"):
            raise NaivelyError(
                "A Dask Series would have to be collected. Pass the whole Dask DataFrame, and "
                "the label and the weight as the names of its columns."
            )
        if _is(data, "dask.dataframe", "DataFrame"):
            raise _runs_here("Dask", "sample(frac=0.01).compute()")
        if _is(data, "pyspark.sql", "DataFrame"):
            raise _runs_here("Spark", "sample(0.01).toArrow()")


def _runs_here(engine: str, sample: str) -> NaivelyError:
    return NaivelyError(
        f"This call runs on one machine, and would have to collect the whole {engine} DataFrame. "
        f"Pass a part that fits, such as frame.{sample}. On the cluster, use "
        "naively.train, fit, partial_fit, forget, tune, predict, predict_proba or decide."
    )


def _is(data: object, module: str, name: str) -> bool:
    # Nobody holds an instance of a class whose module is not loaded.
    return isinstance(data, getattr(sys.modules.get(module), name, ()))

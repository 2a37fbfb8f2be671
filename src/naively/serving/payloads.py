"""The bodies that `naively serve` takes and gives. They also make its OpenAPI description."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

from msgspec import Meta, Struct

from naively.options import Label, PriorRule

Row: TypeAlias = dict[str, Any] | str
_ROWS = "Objects of column names and values; or texts, if the model has one text column."
Rows: TypeAlias = Annotated[list[Row], Meta(max_length=10_000, description=_ROWS)]


class PredictBody(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Rows to predict, and the options of `decide`."""

    rows: Rows
    min_probability: float | None = None
    min_familiarity: float | None = None
    precision: float | None = None
    recall: float | None = None
    positive: Label | None = None
    # Never a path, which would let a client read the server's files.
    costs: dict[str, dict[str, float]] | None = None
    prior: PriorRule | dict[str, float] | None = None
    top: int | None = None
    explain: int | None = None
    proba: bool = False
    keep: str | list[str] | None = None


class ExplainBody(Struct, forbid_unknown_fields=True):
    """Rows to explain. With `exact`, a plain model's probabilities are fractions."""

    rows: Annotated[list[Row], Meta(max_length=100, description=_ROWS)]
    exact: bool = False
    positive: Label | None = None


class UpdateBody(Struct, forbid_unknown_fields=True):
    """Labelled rows. Without `labels`, each row has its label in the model's label column."""

    rows: Rows
    labels: list[Any] | None = None
    weights: list[float] | None = None


class RowsReply(Struct):
    """One object for each row, in order."""

    rows: list[dict[str, Any]]


class HealthReply(Struct):
    """`problem` says why the model's file is not the model in use, or is null."""

    status: str
    problem: str | None


class ErrorReply(Struct):
    """The cause of a refusal, and its fix."""

    error: str

"""A scorer's tables as the JSON that runtime/scorer.mjs reads.

Users' text is only ever a value in it, and never the key of an object.
"""

from __future__ import annotations

import base64
import contextlib
import math
from collections.abc import Iterable
from functools import singledispatch
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively import _kernel
from naively.arrays import Floats
from naively.evidence.protocol import Table
from naively.evidence.shapes import Axis, Lookup, Multivariate, Normal
from naively.evidence.term_table import TermTable
from naively.javascript.bundling import shipped
from naively.options import Label
from naively.schema import Schema
from naively.scorer import IMPOSSIBLE, NO_EVIDENCE, TIE, Scorer

Json: TypeAlias = dict[str, Any]

_COLUMN_FIELDS = ("name", "kind", "spelling", "asked", "unit", "minus", "layout")
# A vocabulary with more numbers than this has them in single precision, at half the size.
_DOUBLES = 100_000
_LARGEST_EXACT_INTEGER = 2**53


def scorer_data(scorer: Scorer, tables: Iterable[Table]) -> Json:
    """The scorer with these of its tables."""
    sources = [*map(_source, tables)]
    has_words = any(source["type"] == "words" for source in sources)
    labels = scorer.classes.labels if scorer.cuts is None else scorer.classes.labels[:-1]
    return {
        "labels": [*map(_label, labels)],
        "schema": _schema(scorer.schema),
        "logPrior": _floats(scorer.log_prior),
        "offsets": _floats(scorer.offsets),
        "rules": {
            "tie": {"winner": scorer.tie, "within": TIE},
            "cuts": None if scorer.cuts is None else scorer.cuts.tolist(),
            "calibration": scorer.calibration,
            "notes": {"unknown": NO_EVIDENCE, "impossible": IMPOSSIBLE},
        },
        "unicode": msgspec.Raw(shipped("javascript/unicode.json").strip()) if has_words else None,
        "sources": sources,
    }


def _label(label: Label) -> Label:
    """The label, or its text if no JavaScript number holds it."""
    is_exact = isinstance(label, str) or abs(label) <= _LARGEST_EXACT_INTEGER
    return label if is_exact else str(label)


def _schema(schema: Schema) -> Json:
    numbers = []
    for text in schema.missing:
        with contextlib.suppress(ValueError):
            numbers.append(float(text))
    columns = [
        {field: value for field in _COLUMN_FIELDS if (value := getattr(column, field)) is not None}
        for column in schema.columns
    ]
    return {
        "columns": columns,
        "missing": {"texts": schema.missing, "numbers": [*filter(math.isfinite, numbers)]},
        "isMatrix": schema.matrix_width is not None,
        "isNamed": schema.named,
    }


@singledispatch
def _source(table: Table) -> Json:
    raise NotImplementedError(f"runtime/ has no source for a {type(table).__name__}")


@_source.register
def _lookup(table: Lookup) -> Json:
    return {
        "type": "lookup",
        "axes": [*map(_axis, table.axes)],
        "slots": _integers(table.slots),
        "log": _floats(table.log),
    }


def _axis(axis: Axis) -> Json:
    return {
        "column": axis.column,
        "values": axis.values,
        "points": None if axis.points is None else axis.points.tolist(),
        "edges": None if axis.edges is None else axis.edges.tolist(),
        "calendar": axis.calendar,
    }


@_source.register
def _normal(table: Normal) -> Json:
    return {
        "type": "normal",
        "column": table.column,
        "means": _floats(table.means),
        "deviations": _floats(table.deviations),
        "bounds": _floats(np.array([table.low, table.high])),
        "weight": float(table.weight),
    }


@_source.register
def _multivariate(table: Multivariate) -> Json:
    grid, covariances, none = table.grid, table.covariances, np.empty(0)
    return {
        "type": "multivariate",
        "columns": table.columns,
        "bounds": [*map(_floats, grid.bounds)],
        "middle": grid.middle,
        "surrogates": grid.surrogates,
        "whitening": _floats(covariances.whitening.T),
        "means": _floats(covariances.means),
        "axes": [_floats(covariances.axes.get(n, none).T) for n in range(len(table.counts))],
        "scales": _floats(table.scales),
        "constants": _floats(table.constants),
        "freedom": float(table.freedom),
        "weight": float(table.weight),
    }


@_source.register
def _terms(table: TermTable) -> Json:
    feature, log = table.feature, table.log
    terms = [table.terms[at] for at in np.argsort(table.rows, kind="stable").tolist()]
    if feature.tokenizer and feature.tokenizer.characters:
        terms = [term.removeprefix(_kernel.CHARACTERS_SIGN) for term in terms]
    return {
        "type": "words" if feature.tokenizer else "counts",
        "column": feature.name,
        "tokenizer": feature.tokenizer,
        "presence": feature.presence,
        "damped": table.damped,
        "terms": terms,
        "sharing": _integers(np.bincount(table.rows)),
        "offsets": _integers(log.offsets),
        "indices": _integers(log.indices),
        "values": _packed(log.values, "float32" if len(log.values) > _DOUBLES else "float64"),
        "unlisted": _floats(table.unlisted),
        "baseline": _floats(table.baseline),
    }


def _floats(numbers: Floats) -> tuple[str, str]:
    return _packed(numbers, "float64")


def _integers(numbers: NDArray[np.integer]) -> tuple[str, str]:
    return _packed(numbers, np.min_scalar_type(-int(numbers.max(initial=0)) - 1).name)


def _packed(numbers: NDArray[Any], kind: str) -> tuple[str, str]:
    """The name of a type, and the numbers in that type as base 64."""
    little_endian = numbers.astype(np.dtype(kind).newbyteorder("<"))
    return kind, base64.b64encode(little_endian.tobytes()).decode()

"""Each column's whole effect: its own evidence, and its part of what it gives with others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from naively.arrays import Floats
from naively.evidence.protocol import Evidence
from naively.schema import Rows, Schema
from naively.tally.feature import Feature


def by_column(
    feature: Feature[Any], evidence: Evidence, rows: Rows, threads: int = 1
) -> Iterable[tuple[str, Floats]]:
    """A source's score as (rows, classes), split among its columns: equally, unless it says how."""
    return evidence.by_column(rows, threads) or _equally(feature, evidence, rows, threads)


def terms_name(feature: Feature[Any], schema: Schema) -> str:
    """The name of a source of terms: in brackets, if it is also that of another column."""
    taken = feature.name in schema.by_name and feature.name not in feature.columns
    return f"({feature.name})" if taken else feature.name


def _equally(
    feature: Feature[Any], evidence: Evidence, rows: Rows, threads: int
) -> Iterator[tuple[str, Floats]]:
    log = evidence.score(rows, threads)[0] / len(feature.columns)
    return ((column, log) for column in feature.columns)

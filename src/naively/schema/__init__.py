"""Inferring each column's kind, and parsing a batch's cells by those kinds."""

from naively.schema.coding import Coded, canonical
from naively.schema.columns import MATRIX, Column, KindError, Schema
from naively.schema.hashing import row_hashes
from naively.schema.inference import infer_schema
from naively.schema.labels import check_labels, near_twins
from naively.schema.rows import Rows
from naively.schema.user_kinds import KINDS

__all__ = [
    "KINDS",
    "MATRIX",
    "Coded",
    "Column",
    "KindError",
    "Rows",
    "Schema",
    "canonical",
    "check_labels",
    "infer_schema",
    "near_twins",
    "row_hashes",
]

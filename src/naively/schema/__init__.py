"""What each column holds, and a batch's cells read accordingly."""

from naively.schema.columns import MATRIX, Column, KindError, Schema
from naively.schema.hashing import row_hashes
from naively.schema.inference import KINDS, infer_schema
from naively.schema.labels import Labels, check_labels, near_twins, read_labels
from naively.schema.rows import Rows
from naively.schema.values import Coded, canonical

__all__ = [
    "KINDS",
    "MATRIX",
    "Coded",
    "Column",
    "KindError",
    "Labels",
    "Rows",
    "Schema",
    "canonical",
    "check_labels",
    "infer_schema",
    "near_twins",
    "read_labels",
    "row_hashes",
]

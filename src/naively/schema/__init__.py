"""Inferring each column's kind, and parsing a batch's cells by those kinds."""

from naively.schema.coding import canonical
from naively.schema.columns import Column, KindError, Schema
from naively.schema.inference import infer_schema
from naively.schema.rows import Rows, row_hashes

__all__ = ["Column", "KindError", "Rows", "Schema", "canonical", "infer_schema", "row_hashes"]

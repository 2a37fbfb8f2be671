"""Inferring each column's kind, and parsing a batch's cells by those kinds."""

from naively.schema.coding import canonical as canonical
from naively.schema.columns import Column as Column, LabelForm as LabelForm, Schema as Schema
from naively.schema.columns import KindError as KindError, find_column as find_column
from naively.schema.inference import infer_schema as infer_schema
from naively.schema.labels import Labelled as Labelled
from naively.schema.multilabel import EVERY_ROW as EVERY_ROW
from naively.schema.rows import Rows as Rows, row_hashes as row_hashes

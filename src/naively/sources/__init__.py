"""Inputs as batches of rows. Files are opened by `naively.sources.files`."""

from naively.sources.batch import TARGET, TEXT, WEIGHT, Batch, Source, concatenate
from naively.sources.memory import from_memory, one_row
from naively.sources.target import with_target

__all__ = [
    "TARGET",
    "TEXT",
    "WEIGHT",
    "Batch",
    "Source",
    "concatenate",
    "from_memory",
    "one_row",
    "with_target",
]

"""Inputs as batches of rows. Files are opened by `naively.sources.files`."""

from naively.sources.batch import TEXT, Batch, Source, concatenate
from naively.sources.memory import from_memory, one_row
from naively.sources.targets import with_target

__all__ = [
    "TEXT",
    "Batch",
    "Source",
    "concatenate",
    "from_memory",
    "one_row",
    "with_target",
]

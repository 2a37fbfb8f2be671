"""Inputs as batches of rows. Files are opened by `naively.sources.files`."""

from naively.sources.batch import Batch, Source, concatenate
from naively.sources.memory import from_memory, one_row
from naively.sources.targets import with_target

__all__ = ["Batch", "Source", "concatenate", "from_memory", "one_row", "with_target"]

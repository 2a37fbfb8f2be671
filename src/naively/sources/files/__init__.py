"""Files, folders and pipes as batches. Cells from a text format are strings, as written."""

from naively.sources.files.formats import FORMATS
from naively.sources.files.reading import Reading
from naively.sources.files.source import Files, open_files

__all__ = ["FORMATS", "Files", "Reading", "open_files"]

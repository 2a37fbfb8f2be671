"""Files, folders and pipes as batches. Cells from a text format are strings, as written."""

from naively.sources.files.file_source import Files, open_files
from naively.sources.files.formats import FORMATS
from naively.sources.files.read_options import ReadOptions

__all__ = ["FORMATS", "Files", "ReadOptions", "open_files"]

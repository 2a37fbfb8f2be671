"""Reads files back as plain lists, for the tests to compare."""

from contextlib import contextmanager
from importlib import import_module

import pytest

from naively.io.cells import as_array
from naively.io.files import FORMATS, open_files
from naively.io.opened import read_options


def batches(*paths, expect=(), text_column=None, **reading):
    # As in training, a lone name is that of the label.
    label = expect[0] if len(expect) == 1 and not text_column else None
    wanted = {"expect": expect, "label": label, "text_column": text_column}
    source = open_files(paths, read_options(**reading), **wanted)
    return list(source.batches())


def table(*paths, **options):
    """Every column's cells, over all batches."""
    columns = {}
    for batch in batches(*paths, **options):
        for name, cells in batch.columns.items():
            columns.setdefault(name, []).extend(as_array(cells).to_pylist())
    return columns


@contextmanager
def in_blocks_of(size):
    """Reads text a few bytes at a time, so that rows meet the cuts between blocks."""
    # A reader that was first imported under the patch would keep the small size for good.
    for format in FORMATS.values():
        import_module(f"naively.io.{format.reader.partition('.')[0]}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("naively.io.stream.BLOCK_BYTES", size)
        patch.setattr("naively.io.delimited.BLOCK_BYTES", size)
        yield

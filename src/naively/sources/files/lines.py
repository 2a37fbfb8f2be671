"""Plain lines: each is one row of text, even when it is blank."""

from __future__ import annotations

from collections.abc import Iterator

from naively.sources.batch import Batch
from naively.sources.files.opened import Opened
from naively.sources.files.utf8_columns import strings


def read_lines(file: Opened) -> Iterator[Batch]:
    name = file.request.text_name
    for _, lines in file.text.lines():
        yield file.batch({name: strings(lines)})
    if not file.rows:
        yield file.batch({name: strings([])})

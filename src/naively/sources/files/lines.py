"""One text per line: plain lines, or fastText's, with labels in words that start with __label__."""

from __future__ import annotations

import re
from collections.abc import Iterator

from naively.sources.batch import Batch
from naively.sources.buffers import from_utf8
from naively.sources.files.label_lists import LABEL, one_label, wants_label
from naively.sources.files.opened import OpenFile

# Text copied from a web page has no-break spaces.
_SPACE = rb"\s|\xc2\xa0"
# The check for a space before it comes last, so that the search can skip to the prefix.
_LABEL_WORD = re.compile(
    rb"__label__(?<![^\s\xa0]__label__)((?:(?!%s).)++)(?:%s)*" % (_SPACE, _SPACE)
)


def read_lines(file: OpenFile) -> Iterator[Batch]:
    """A row for each line, even a blank one."""
    name = file.request.text_name
    for _, lines in file.text.lines():
        yield file.batch({name: from_utf8(lines)})
    if not file.rows:
        yield file.batch({name: from_utf8([])})


def read_fasttext(file: OpenFile) -> Iterator[Batch]:
    strict = wants_label(file)
    name = file.request.text_name
    for first, lines in file.text.lines():
        labels: list[bytes | None] = []
        texts = []
        for number, line in enumerate(lines, first):
            if not line.strip():
                continue
            parts = _LABEL_WORD.split(line)
            texts.append(b"".join(parts[::2]))
            if strict and len(parts) > 3:
                labels.append(one_label(file, file.text.place(number), parts[1::2]))
            else:
                labels.append(b" ".join(parts[1::2]) or None)
        if texts:
            yield file.batch({LABEL: from_utf8(labels), name: from_utf8(texts)})

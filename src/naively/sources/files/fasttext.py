"""fastText's format: a line of text, with its class in a word that starts with __label__."""

from __future__ import annotations

import re
from collections.abc import Iterator

from naively.sources.batch import Batch
from naively.sources.files.label_lists import LABEL, one_label, wants_label
from naively.sources.files.opened import Opened
from naively.sources.files.utf8_columns import strings

# Text copied from a web page has no-break spaces.
_SPACE = rb"\s|\xc2\xa0"
# The check for a space before it comes last, so that the search can skip to the prefix.
_LABEL_WORD = re.compile(
    rb"__label__(?<![^\s\xa0]__label__)((?:(?!%s).)++)(?:%s)*" % (_SPACE, _SPACE)
)


def read_fasttext(file: Opened) -> Iterator[Batch]:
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
            yield file.batch({LABEL: strings(labels), name: strings(texts)})

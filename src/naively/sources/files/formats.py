"""The formats, and which of them a file is in."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from naively.errors import NaivelyError
from naively.sources.batch import Batch
from naively.sources.files.delimited import read_csv, read_tsv
from naively.sources.files.header import count_expected
from naively.sources.files.lines import read_lines
from naively.sources.files.opened import Opened
from naively.sources.files.stream import COMPRESSED_SUFFIXES


@dataclass(frozen=True, slots=True)
class Format:
    """A reader, the file endings that choose it, and the fields of `Reading` that it heeds."""

    read: Callable[[Opened], Iterator[Batch]]
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # The label column, where the format defines one.
    label: Callable[[Opened], str | None] = lambda file: None


_TEXT = ("encoding", "skip")
_DELIMITED = (*_TEXT, "names", "delimiter", "quotes", "ragged")

FORMATS = {
    "csv": Format(read_csv, (".csv",), _DELIMITED),
    "tsv": Format(read_tsv, (".tsv", ".tab"), _DELIMITED),
    "lines": Format(read_lines, (), _TEXT),
}


def format_of(file: Opened) -> Format:
    """The format that the user named, or that the file's ending or its first bytes show."""
    name = file.reading.format or _by_suffix(Path(file.request.path)) or _by_content(file)
    if name not in FORMATS:
        raise NaivelyError(f"--format is {name!r}. Give one of: {', '.join(FORMATS)}.")
    for option in file.reading.given():
        if option not in ("format", *FORMATS[name].options):
            raise NaivelyError(
                f"--{option} does not apply to {file.name}, which is read as {name}. "
                "Leave it out, or name another --format."
            )
    return FORMATS[name]


def _by_suffix(path: Path) -> str | None:
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        path = path.with_suffix("")
    suffix = path.suffix.lower()
    return next((name for name, format in FORMATS.items() if suffix in format.suffixes), None)


def _by_content(file: Opened) -> str:
    start = file.text.peek()
    return "lines" if _is_plain_lines(file, start) else "csv"


def _is_plain_lines(file: Opened, start: bytes) -> bool:
    """Whether one text is wanted of each row, and nothing says that the file is a table."""
    column = file.request.text_column
    if column is None or not set(file.reading.given()) <= set(_TEXT):
        return False
    first_line = start.partition(b"\n")[0].decode(errors="replace")
    return not count_expected(re.split(r'[,;\t|"]', first_line), [column])

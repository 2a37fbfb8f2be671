"""The formats, and which of them a file is in."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from naively.errors import NaivelyError
from naively.sources.batch import Batch
from naively.sources.files.arff import arff_label, read_arff
from naively.sources.files.columnar import read_arrow, read_parquet
from naively.sources.files.delimited import read_csv, read_tsv
from naively.sources.files.excel import read_excel
from naively.sources.files.fasttext import read_fasttext
from naively.sources.files.folder import read_folder
from naively.sources.files.header import count_expected
from naively.sources.files.json_rows import read_json
from naively.sources.files.label_lists import LABEL
from naively.sources.files.lines import read_lines
from naively.sources.files.opened import STANDARD_INPUT, Opened
from naively.sources.files.stream import COMPRESSED_SUFFIXES
from naively.sources.files.svmlight import read_svmlight


@dataclass(frozen=True, slots=True)
class Format:
    """A reader, the file endings that choose it, and the fields of `ReadOptions` that it heeds."""

    read: Callable[[Opened], Iterator[Batch]]
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # The label column, where the format defines one.
    label: Callable[[Opened], str | None] = lambda file: None


_TEXT = ("encoding", "skip")
_DELIMITED = (*_TEXT, "names", "delimiter", "quotes", "ragged")
_LABELLED = (*_TEXT, "multilabel")
_SHEET = ("sheet", "skip", "names")

FORMATS = {
    "csv": Format(read_csv, (".csv",), _DELIMITED),
    "tsv": Format(read_tsv, (".tsv", ".tab"), _DELIMITED),
    "parquet": Format(read_parquet, (".parquet", ".pq"), ("multilabel",)),
    "arrow": Format(read_arrow, (".arrow", ".arrows", ".feather", ".ipc"), ("multilabel",)),
    "json": Format(read_json, (".json",), _LABELLED),
    "jsonl": Format(read_json, (".jsonl", ".ndjson"), _LABELLED),
    "excel": Format(read_excel, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _SHEET),
    "arff": Format(read_arff, (".arff",), _TEXT, arff_label),
    "fasttext": Format(read_fasttext, (".ft",), _LABELLED, lambda file: LABEL),
    "svmlight": Format(
        read_svmlight, (".svm", ".svmlight", ".libsvm"), _LABELLED, lambda file: LABEL
    ),
    "folder": Format(read_folder, (), ("encoding",), lambda file: LABEL),
    "lines": Format(read_lines, (), _TEXT),
}

_SIGNATURES = {
    "parquet": (b"PAR1\x15",),
    "arrow": (b"ARROW1\0", b"\xff\xff\xff\xff"),
    "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
}
_OPENINGS = {
    "arff": re.compile(rb"(?:%.*\n\s*)*+@relation\s", re.IGNORECASE),
    "fasttext": re.compile(rb"(?:.*\s)?__label__\S"),
    "json": re.compile(
        rb'(?:\[\s*)?\{\s*(?:"[^"]*+"\s*:|\})|\[\s*"(?:[^"\\]|\\.)*+"\s*(?:,|\]\s*\Z)'
    ),
    "svmlight": re.compile(
        rb"(?:#.*\n\s*)*+[-+.,\d]++(?:[ \t]+(?:qid|\d+):[-+.\deE]*+)++[ \t]*(?:[#\n]|\d*\Z)"
    ),
}


def format_of(file: Opened) -> Format:
    """The format that the user named, or that the file's ending or its first bytes show."""
    name = file.reading.format or _by_signature(file) or _by_suffix(file) or _by_content(file)
    if name not in FORMATS:
        raise NaivelyError(f"--format is {name!r}. Give one of: {', '.join(FORMATS)}.")
    for option in file.reading.given():
        if option not in ("format", *FORMATS[name].options):
            flag = f"no-{option}" if getattr(file.reading, option) is False else option
            raise NaivelyError(
                f"--{flag} does not apply to {file.name}, which is read as {name}. "
                "Leave it out, or name another --format."
            )
    return FORMATS[name]


def _by_signature(file: Opened) -> str | None:
    if file.request.path != STANDARD_INPUT and Path(file.request.path).is_dir():
        return "folder"
    start = file.stream.peek(8)
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def _by_suffix(file: Opened) -> str | None:
    path = Path(file.request.path)
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        path = path.with_suffix("")
    suffix = path.suffix.lower()
    return next((name for name, format in FORMATS.items() if suffix in format.suffixes), None)


def _by_content(file: Opened) -> str:
    start = file.text.peek()
    for name, opening in _OPENINGS.items():
        if opening.match(start) and _heeds(name, file):
            return name
    return "lines" if _is_plain_lines(file, start) else "csv"


def _heeds(name: str, file: Opened) -> bool:
    return set(file.reading.given()) <= set(FORMATS[name].options)


def _is_plain_lines(file: Opened, start: bytes) -> bool:
    """Whether one text is wanted of each row, and nothing says that the file is a table."""
    column = file.request.text_column
    if column is None or not _heeds("lines", file):
        return False
    first_line = start.partition(b"\n")[0].decode(errors="replace")
    return not count_expected(re.split(r'[,;\t|"]', first_line), [column])

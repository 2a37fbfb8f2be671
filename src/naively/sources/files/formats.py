"""The table of file formats, and the detection of a file's format."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from naively.errors import Message, NaivelyError, Option
from naively.sources.batch import Batch
from naively.sources.files.arff import arff_label, read_arff
from naively.sources.files.columnar import read_arrow, read_parquet
from naively.sources.files.delimited import read_csv
from naively.sources.files.excel import read_excel
from naively.sources.files.folder import read_folder
from naively.sources.files.header import count_expected
from naively.sources.files.json_rows import read_json
from naively.sources.files.label_lists import LABEL
from naively.sources.files.lines import read_fasttext, read_lines
from naively.sources.files.mail import read_mail
from naively.sources.files.mailboxes import MAIL_SUFFIXES, holds_mail
from naively.sources.files.opened import OpenFile
from naively.sources.files.read_options import invalid_option
from naively.sources.files.svmlight import read_svmlight


@dataclass(frozen=True, slots=True)
class Format:
    """A reader, the extensions that select it, and the fields of `ReadOptions` that it accepts."""

    read: Callable[[OpenFile], Iterator[Batch]]
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # The label column, where the format defines one.
    label: Callable[[OpenFile], str | None] = lambda file: None


_TEXT = ("encoding", "skip")
_DELIMITED = (*_TEXT, "names", "header_rows", "delimiter", "quotes", "ragged")
_LABELLED = (*_TEXT, "multilabel")
_SHEET = ("sheet", "skip", "names", "header_rows")

FORMATS = {
    "csv": Format(read_csv, (".csv",), _DELIMITED),
    "tsv": Format(partial(read_csv, delimiters="\t,;|"), (".tsv", ".tab"), _DELIMITED),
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
    "mail": Format(read_mail, MAIL_SUFFIXES, ("encoding",), lambda file: LABEL),
    "lines": Format(read_lines, (), _TEXT),
}

_SIGNATURES = {
    "parquet": (b"PAR1\x15",),
    "arrow": (b"ARROW1\0", b"\xff\xff\xff\xff"),
    "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
}
_FIRST_LINES = {
    "arff": re.compile(rb"(?:%.*\n\s*)*+@relation\s", re.IGNORECASE),
    "fasttext": re.compile(rb"(?:.*\s)?__label__\S"),
    "json": re.compile(
        rb'(?:\[\s*)?\{\s*(?:"[^"]*+"\s*:|\})|\[\s*"(?:[^"\\]|\\.)*+"\s*(?:,|\]\s*\Z)'
    ),
    "svmlight": re.compile(
        rb"(?:#.*\n\s*)*+[-+.,\d]++(?:[ \t]+(?:qid|\d+):[-+.\deE]*+)++[ \t]*(?:[#\n]|\d*\Z)"
    ),
}


def format_of(file: OpenFile) -> Format:
    """The format that the user named, or else the one detected from the file's bytes or name."""
    name = file.options.format or _by_signature(file) or _by_suffix(file) or _by_content(file)
    if name not in FORMATS:
        raise invalid_option("format", name, f"Give one of: {', '.join(FORMATS)}.")
    for option in file.options.given():
        if option not in ("format", *FORMATS[name].options):
            given = Option(option, False if getattr(file.options, option) is False else None)
            raise NaivelyError(
                Message("{} does not apply to {}, which is read as {}.", given, file.name, name),
                Message("Leave it out, or pass another {format}."),
            )
    return FORMATS[name]


def _by_signature(file: OpenFile) -> str | None:
    if file.request.is_folder:
        return "mail" if holds_mail(file) else "folder"
    start = file.stream.peek(8)
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def _by_suffix(file: OpenFile) -> str | None:
    suffix = file.suffix
    return next((name for name, format in FORMATS.items() if suffix in format.suffixes), None)


def _by_content(file: OpenFile) -> str:
    if _accepts_options("mail", file) and holds_mail(file):
        return "mail"
    start = file.text.peek()
    for name, opening in _FIRST_LINES.items():
        if opening.match(start) and _accepts_options(name, file):
            return name
    return "lines" if _is_plain_lines(file, start) else "csv"


def _accepts_options(name: str, file: OpenFile) -> bool:
    return set(file.options.given()) <= set(FORMATS[name].options)


def _is_plain_lines(file: OpenFile, start: bytes) -> bool:
    """Whether the caller needs only a text column, and nothing suggests that this is a table."""
    column = file.request.text_column
    if column is None or not _accepts_options("lines", file):
        return False
    first_line = start.partition(b"\n")[0].decode(errors="replace")
    return not count_expected(re.split(r'[,;\t|"]', first_line), [column])

"""Files, folders and pipes as one source: the table of formats, and detecting each file's."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from naively.base.errors import Message, NaivelyError, Option, listed, match, warn
from naively.io.batch import Batch
from naively.io.folders import matching_paths, table_files
from naively.io.opened import (
    LABEL,
    MAIL_SUFFIXES,
    STANDARD_INPUT,
    OpenFile,
    ReadOptions,
    Request,
    invalid_option,
)
from naively.io.stream import BLOCK_BYTES


def _lazy(module: str, name: str) -> Callable[[OpenFile], Any]:
    """A function of another module here, which is imported only for a file of its format."""
    return lambda file: getattr(import_module(f"{__package__}.{module}"), name)(file)


@dataclass(frozen=True, slots=True)
class Format:
    """A reader, the extensions that select it, and the fields of `ReadOptions` that it accepts."""

    read: Callable[[OpenFile], Iterator[Batch]]
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # The label column, where the format defines one.
    label: Callable[[OpenFile], str | None] = lambda file: None


def _own_label(file: OpenFile) -> str:
    return LABEL


_TEXT = ("encoding", "skip")
_DELIMITED = (*_TEXT, "names", "header_rows", "delimiter", "quotes", "ragged")
_SHEET = ("sheet", "skip", "names", "header_rows")

FORMATS = {
    "csv": Format(_lazy("delimited", "read_csv"), (".csv",), _DELIMITED),
    "tsv": Format(_lazy("delimited", "read_tsv"), (".tsv", ".tab"), _DELIMITED),
    "parquet": Format(_lazy("columnar", "read_parquet"), (".parquet", ".pq")),
    "arrow": Format(_lazy("columnar", "read_arrow"), (".arrow", ".arrows", ".feather", ".ipc")),
    "json": Format(_lazy("json_rows", "read_json"), (".json",), _TEXT),
    "jsonl": Format(_lazy("json_rows", "read_json"), (".jsonl", ".ndjson"), _TEXT),
    "excel": Format(
        _lazy("excel", "read_excel"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _SHEET
    ),
    "arff": Format(_lazy("arff", "read_arff"), (".arff",), _TEXT, _lazy("arff", "arff_label")),
    "fasttext": Format(_lazy("lines", "read_fasttext"), (".ft",), _TEXT, _own_label),
    "svmlight": Format(
        _lazy("lines", "read_svmlight"), (".svm", ".svmlight", ".libsvm"), _TEXT, _own_label
    ),
    "folder": Format(_lazy("lines", "read_folder"), (), ("encoding",), _own_label),
    "mail": Format(_lazy("mailboxes", "read_mail"), MAIL_SUFFIXES, ("encoding",), _own_label),
    "lines": Format(_lazy("lines", "read_lines"), (), _TEXT),
}
BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}
_holds_mail, _holds_table = _lazy("mailboxes", "holds_mail"), _lazy("delimited", "holds_table")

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


def _format_of(file: OpenFile) -> Format:
    """The format that the user named, or else the one detected from the file's bytes or name."""
    name = file.options.format or _by_signature(file) or BY_SUFFIX.get(file.suffix)
    name = name or _by_content(file)
    if name not in FORMATS:
        raise invalid_option("format", name, f"Give one of: {', '.join(FORMATS)}.")
    for option in file.options.given():
        if option not in FORMATS[name].options:
            given = Option(option, False if getattr(file.options, option) is False else None)
            raise NaivelyError(
                Message("{} does not apply to {}, which is read as {}.", given, file.name, name),
                Message("Leave it out, or pass another {format}."),
            )
    return FORMATS[name]


def _by_signature(file: OpenFile) -> str | None:
    if file.request.is_folder:
        return "mail" if _holds_mail(file) else "folder"
    start = file.stream.peek(8)
    file.refuse_outlook()
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def _by_content(file: OpenFile) -> str:
    if _accepts_options("mail", file) and _is_mail(file):
        return "mail"
    start = file.text.peek()
    for name, opening in _FIRST_LINES.items():
        if opening.match(start) and _accepts_options(name, file):
            return name
    request = file.request
    if (
        not request.text_column
        or not _accepts_options("lines", file)
        or _names(start, [request.text_column])
    ):
        return "csv"
    return "csv" if request.to_label and (request.is_pipe or _holds_table(file)) else "lines"


def _is_mail(file: OpenFile) -> bool:
    """A model of mail takes for a message whatever is no table, even if it lacks headers."""
    from naively.io.mbox import is_mail

    if is_mail(start := file.stream.peek(1)):
        return True
    is_json = start.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"["))
    return bool(file.request.mail) and not is_json and not _names(start, file.request.expect)


def _names(start: bytes, columns: Sequence[str]) -> bool:
    """Whether the first line names one of these columns, under any usual delimiter."""
    line = start.decode("utf-8-sig", errors="replace").lstrip().partition("\n")[0]
    return bool(match(columns, re.split(r'[,;\t|"]', line)))


def _accepts_options(name: str, file: OpenFile) -> bool:
    return set(file.options.given()) <= set(FORMATS[name].options)


Progress = Callable[[int, int | None], None]
# The name and the columns of the first of several files.
_First = tuple[str, list[str]]


def open_files(
    paths: Sequence[str | os.PathLike[str]],
    options: ReadOptions,
    *,
    progress: Progress | None = None,
    **wanted: Any,
) -> Files:
    """A source over files, folders, patterns and pipes. "-", or no path at all, is standard input.

    `progress` is called with the bytes read so far and the total, which is None for pipes.
    `wanted` holds the other fields of `Request`.
    """
    names = [name for path in paths or [STANDARD_INPUT] for name in matching_paths(os.fspath(path))]
    if names.count(STANDARD_INPUT) > 1:
        raise NaivelyError("Standard input can be read only once.", "Give '-' once.")
    requests = [Request(name, options, is_only=len(names) == 1, **wanted) for name in names]
    return Files(table_files(requests), progress)


class Files:
    """Gives each file's batches in turn, with the columns named as in the first file."""

    def __init__(
        self, requests: Sequence[Request], progress: Progress | None, first: _First | None = None
    ) -> None:
        self._requests, self._progress, self._first = requests, progress, first
        self.name = requests[0].name + (f" and {len(requests) - 1} more" if requests[1:] else "")
        self.repeatable = not any(request.is_pipe for request in requests)
        # A pipe cannot be opened twice, so one that `label` has looked into is kept.
        self._started: OpenFile | None = None

    @property
    def label(self) -> str | None:
        """The label column, if the first file's format defines one."""
        file = self._started or OpenFile(self._requests[0])
        try:
            with file.naming_errors():
                return _format_of(file).label(file)
        finally:
            if file.request.is_pipe:
                self._started = file
            else:
                file.close()

    def parts(self) -> list[Files]:
        """A source for each file, which can be pickled and read in another process."""
        with closing(Files(self._requests[:1], None)._read()) as batches:
            first = self._requests[0].name, list(next(batches).columns)
        return [Files([replace(request, threads=1)], None, first) for request in self._requests]

    def batches(self) -> Iterator[Batch]:
        # A thread that is blocked on a pipe cannot be stopped, so pipes are not prefetched.
        is_ahead = self._requests[0].threads > 1 and self.repeatable
        return _prefetched(self._read()) if is_ahead else self._read()

    def _read(self) -> Generator[Batch]:
        _keep_freed_blocks()
        sizes = [0 if r.is_pipe else Path(r.path).stat().st_size for r in self._requests]
        total = sum(sizes) if self.repeatable else None
        before, first = 0, self._first
        for request, size in zip(self._requests, sizes, strict=True):
            file, self._started = self._started or OpenFile(request), None
            file.report = partial(self._report, before, total)
            with file, file.naming_errors():
                for batch in _with_rows(file):
                    batch = file.labels.gathered(batch) if request.label else batch
                    first = first or (file.name, list(batch.columns))
                    yield batch if file.name == first[0] else _matched(batch, *first)
            before += size

    def _report(self, before: int, total: int | None, done: int) -> None:
        if self._progress:
            self._progress(before + done, total)


def _with_rows(file: OpenFile) -> Iterator[Batch]:
    """The batches that have rows or, for a file that has none, one that has its columns."""
    batch = None
    for batch in _format_of(file).read(file):
        if batch.size:
            yield batch
    if batch is None:
        raise NaivelyError(f"{file.name} is empty.")
    if not file.rows:
        yield batch


def _prefetched(batches: Generator[Batch]) -> Iterator[Batch]:
    """The same batches, read one ahead on another thread."""
    with closing(batches), ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)
        while batch is not None:
            following = reader.submit(lambda: next(batches, None))
            yield batch
            batch = following.result()


def _keep_freed_blocks() -> None:
    # Freeing one large allocation raises glibc's threshold for returning memory to the system.
    # Otherwise page faults on each block are a third of the time to read CSV. No page is touched.
    bytes(8 * BLOCK_BYTES)


def _matched(batch: Batch, first: str, names: list[str]) -> Batch:
    """The batch with its columns spelt as are the `names` of the `first` file."""
    found = match(names, batch.columns)
    spelling = {own: name for name, own in found.items()}
    absent = [name for name in names if name not in found]
    extra = [name for name in batch.columns if name not in spelling]
    if (absent or extra) and batch.first_row == 1 and not batch.ragged:
        differences = [f"lacks {listed(absent)}"] if absent else []
        differences += [f"adds {listed(extra)}"] if extra else []
        warn(
            f"{batch.origin} does not have the same columns as {first}: "
            f"it {' and '.join(differences)}."
        )
    columns = {spelling.get(name, name): cells for name, cells in batch.columns.items()}
    numeric = frozenset(spelling.get(name, name) for name in batch.numeric)
    return replace(batch, columns=columns, numeric=numeric)

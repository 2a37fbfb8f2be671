"""Files, folders and pipes as one source: finding the files, and detecting each one's format."""

import glob
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from naively.base.errors import Message, NaivelyError, Option, fold, invalid, listed, match, warn
from naively.base.keywords import ReadKeywords, defaults
from naively.base.options import FilePath, threads
from naively.base.types import Record
from naively.io import opened
from naively.io.batch import Batch, Source
from naively.io.opened import LABEL, STANDARD_INPUT, OpenFile, Request
from naively.io.stream import BLOCK_BYTES, plain_name


def _call(function: str, file: OpenFile) -> Any:
    """Call a function of another module here, which is imported only for a file of its format."""
    module, name = function.split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)(file)


class Format(Record):
    """A reader, the extensions that select it, and the options for reading that it accepts."""

    reader: str
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # The label column, where the format defines one, or a function that finds it in a file.
    label: str | Callable[[OpenFile], str] | None = None


_TEXT = ("encoding", "skip")
_DELIMITED = (*_TEXT, "names", "header_rows", "delimiter", "quotes", "ragged")
_SHEET = ("sheet", "skip", "names", "header_rows")

FORMATS = {
    "csv": Format("delimited.read_csv", (".csv",), _DELIMITED),
    "tsv": Format("delimited.read_tsv", (".tsv", ".tab"), _DELIMITED),
    "parquet": Format("columnar.read_parquet", (".parquet", ".pq")),
    "arrow": Format("columnar.read_arrow", (".arrow", ".arrows", ".feather", ".ipc")),
    "json": Format("json_rows.read_json", (".json",), _TEXT),
    "jsonl": Format("json_rows.read_json", (".jsonl", ".ndjson"), _TEXT),
    "excel": Format("excel.read_excel", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _SHEET),
    "arff": Format("lines.read_arff", (".arff",), _TEXT, partial(_call, "lines.arff_label")),
    "fasttext": Format("lines.read_fasttext", (".ft",), _TEXT, LABEL),
    "svmlight": Format("lines.read_svmlight", (".svm", ".svmlight", ".libsvm"), _TEXT, LABEL),
    "folder": Format("lines.read_folder", (), ("encoding",), LABEL),
    "mail": Format("mailboxes.read_mail", opened.MAIL_SUFFIXES, ("encoding",), LABEL),
    "lines": Format("lines.read_lines", (), _TEXT),
}
BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}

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
    name = file.options["format"] or _by_signature(file) or BY_SUFFIX.get(file.suffix)
    name = name or _by_content(file)
    if name not in FORMATS:
        raise invalid("format", name, f"Give one of: {', '.join(FORMATS)}.")
    for option in _unsuited(name, file):
        cause = Message("{} does not apply to {}, which is read as {}.", option, file.name, name)
        raise NaivelyError(cause, Message("Leave it out, or pass another {format}."))
    return FORMATS[name]


def _by_signature(file: OpenFile) -> str | None:
    if file.request.is_folder:
        return "mail" if _call("mailboxes.holds_mail", file) else "folder"
    start = file.stream.peek(8)
    file.refuse_outlook()
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def _by_content(file: OpenFile) -> str:
    if not _unsuited("mail", file) and _is_mail(file):
        return "mail"
    start = file.text.peek()
    for name, opening in _FIRST_LINES.items():
        if opening.match(start) and not _unsuited(name, file):
            return name
    request, column = file.request, file.request.text_column
    if not column or _unsuited("lines", file) or _names(start, [column]):
        return "csv"
    is_table = request.to_label and (request.is_pipe or _call("delimited.holds_table", file))
    return "csv" if is_table else "lines"


def _is_mail(file: OpenFile) -> bool:
    """For a model of mail, any file that is no table is a message, even without headers."""
    from naively.io.mbox import is_mail

    if is_mail(start := file.stream.peek(1)):
        return True
    is_json = start.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"["))
    return bool(file.request.mail) and not is_json and not _names(start, file.request.expect)


def _names(start: bytes, columns: Sequence[str]) -> bool:
    """Whether the first line names one of these columns, under any usual delimiter."""
    line = start.decode("utf-8-sig", errors="replace").lstrip().partition("\n")[0]
    return bool(match(columns, re.split(r'[,;\t|"]', line)))


def _unsuited(format: str, file: OpenFile) -> list[Option]:
    """The options that are set, and do not apply to the format."""
    suited = ("format", "multilabel", "label_separator", *FORMATS[format].options)
    unset = defaults(ReadKeywords)
    given = ((n, v) for n, v in file.options.items() if n not in suited and v != unset[n])
    return [Option(name, False if value is False else None) for name, value in given]


Progress = Callable[[int, int | None], None]
# The name and the columns of the first of several files.
_First = tuple[str, list[str]]


def open_files(
    paths: Sequence[FilePath],
    options: ReadKeywords,
    *,
    progress: Progress | None = None,
    **wanted: Any,
) -> "Files":
    """A source over files, folders, patterns and pipes. "-", or no path at all, is standard input.

    `progress` is called with the bytes read so far and the total, which is None for pipes.
    `wanted` holds the other fields of `Request`.
    """
    names = [name for path in paths or [STANDARD_INPUT] for name in _matching(os.fspath(path))]
    if names.count(STANDARD_INPUT) > 1:
        raise NaivelyError("Standard input can be read only once.", "Give '-' once.")
    # A pattern such as `out/*` also matches markers and empty parts.
    with_rows = [name for name in names if not _is_filler(Path(name))] or names
    files = [(name, path) for name in with_rows for path in _parts(name, options["format"])]
    first, requests = Request(names[0], options, is_only=len(names) == 1, **wanted), []
    for (_, path), partition in zip(files, _partitions(files, first.expect), strict=True):
        is_part = len(files) > 1 and Path(path).name.startswith("part-")
        requests.append(first.replace(path=path, partition=partition, is_part=is_part))
    return Files(requests, progress)


class Files(Source):
    """Gives each file's batches in turn, with the columns named as in the first file."""

    def __init__(
        self, requests: Sequence[Request], progress: Progress | None, first: _First | None = None
    ) -> None:
        self._requests, self._progress, self._first = requests, progress, first
        name = requests[0].name + (f" and {len(requests) - 1} more" if requests[1:] else "")
        super().__init__(self._batches, name, not any(request.is_pipe for request in requests))
        # A pipe cannot be opened twice, so one that `label` has looked into is kept.
        self._started: OpenFile | None = None

    @property
    def label(self) -> str | None:
        """The label column, if the first file's format defines one."""
        file = self._started or OpenFile(self._requests[0])
        self._started = file if file.request.is_pipe else None
        with file.naming_errors() if self._started else file:
            label = _format_of(file).label
            return label(file) if callable(label) else label

    def parts(self) -> "list[Files]":
        """A source for each file, which can be pickled and read in another process."""
        with closing(Files(self._requests[:1], None)._read()) as batches:
            first = self._requests[0].name, list(next(batches).columns)
        return [Files([request], None, first) for request in self._requests]

    def _batches(self) -> Iterator[Batch]:
        # A thread that is blocked on a pipe cannot be stopped, so pipes are not prefetched.
        is_ahead = threads() > 1 and self.repeatable
        return _prefetched(self._read()) if is_ahead else self._read()

    def _read(self) -> Generator[Batch]:
        # Freeing one large allocation, of which no page is touched, raises glibc's threshold for
        # returning memory. Otherwise page faults on each block are a third of the time to read CSV.
        bytes(8 * BLOCK_BYTES)
        sizes = [0 if r.is_pipe else Path(r.path).stat().st_size for r in self._requests]
        total = sum(sizes) if self.repeatable else None
        before, first = 0, self._first
        for request, size in zip(self._requests, sizes, strict=True):
            file, self._started = self._started or OpenFile(request), None
            file.report = partial(self._report, before, total)
            with file:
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
    for batch in _call(_format_of(file).reader, file):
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
            following = reader.submit(copy_context().run, lambda: next(batches, None))
            yield batch
            batch = following.result()


def _matched(batch: Batch, first: str, names: list[str]) -> Batch:
    """The batch with its columns spelt as are the `names` of the `first` file."""
    found = match(names, batch.columns)
    spelling = {own: name for name, own in found.items()}
    absent = [name for name in names if name not in found]
    extra = [name for name in batch.columns if name not in spelling]
    if (absent or extra) and batch.first_row == 1 and not batch.ragged:
        differences = {"lacks": absent, "adds": extra}
        how = " and ".join(f"{verb} {listed(some)}" for verb, some in differences.items() if some)
        warn(f"{batch.origin} does not have the same columns as {first}: it {how}.")
    columns = {spelling.get(name, name): cells for name, cells in batch.columns.items()}
    numeric = frozenset(spelling.get(name, name) for name in batch.numeric)
    return batch.replace(columns=columns, numeric=numeric)


# Finding the files that a pattern or a folder stands for, such as the parts of one table.

_Partition = dict[str, str | None]
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These keep the files of deleted rows, and only their log says which files are current.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def _matching(name: str) -> list[str]:
    """The path itself if it exists, or else the paths that it matches as a glob pattern."""
    if name == STANDARD_INPUT or os.path.exists(name):  # noqa: PTH110 (never raises)
        return [name]
    if glob.escape(name) == name:
        raise NaivelyError(f"There is no file {name!r}.")
    if not (paths := sorted(glob.glob(name, recursive=True))):  # noqa: PTH207 (may be absolute)
        raise NaivelyError(f"There is no file {name!r}, and none matches it as a pattern.")
    return paths


def reads_file(name: str, file: Path) -> bool:
    """Whether a path or a pattern names this file, or a folder of which it is one table's part."""
    with suppress(NaivelyError):
        parts = (Path(part) for path in _matching(name) for part in _parts(path, None))
        return any(part.exists() and part.samefile(file) for part in parts)
    return False


def _partitions(files: list[tuple[str, str]], expect: Sequence[str]) -> list[_Partition]:
    """The columns that folders give each file, which is paired with the path that was named for it.

    A `key=value` folder gives a column if it is inside the folder that was named, if its value
    differs among the files, or if the caller expects it.
    """
    partitions = [_partition(Path(path).parent) for _, path in files]
    wanted = {fold(name) for name in expect}
    for (given, path), partition in zip(files, partitions, strict=True):
        named = partition if path == given else _partition(Path(given))
        for key, value in partition.items():
            if key not in named or partitions[0].get(key, value) != value:
                wanted.add(fold(key))
    return [{k: v for k, v in partition.items() if fold(k) in wanted} for partition in partitions]


def _is_filler(path: Path) -> bool:
    if path.name.startswith("part-") and path.is_file():
        return path.stat().st_size == 0
    return path.name in ("_SUCCESS", "_metadata", "_common_metadata")


def _parts(given: str, format: str | None) -> list[str]:
    """The data files of a folder that is one table. Any other path stands for itself."""
    root = Path(given)
    if given == STANDARD_INPUT or not root.is_dir() or format in ("folder", "mail"):
        return [given]
    for log, kind in _TABLE_LOGS.items():
        if (root / log).is_dir():
            raise NaivelyError(
                f"{root} is a {kind} table, whose files may include deleted rows.",
                "Save its current rows as Parquet, and pass that.",
            )
    parts = []
    for path in opened.files_under(root):
        *folders, name = path.relative_to(root).parts
        # Writers mark their own bookkeeping with an underscore.
        if any(each[0] == "_" and "=" not in each for each in (*folders, name)):
            continue
        is_table = name.startswith("part-") or format is not None or (root / "_SUCCESS").exists()
        is_table = is_table or plain_name(path).suffix.lower() in opened.TABLE_SUFFIXES
        is_other = not is_table and path.stem.lower() != "readme"
        if is_other or not all("=" in folder for folder in folders):
            return [given]
        if is_table and not _is_filler(path):
            parts.append(str(path))
    return parts or [given]


def _partition(folder: Path) -> _Partition:
    """The keys and values of the `key=value` folders with which a path ends."""
    folders = takewhile(lambda name: "=" in name[1:], reversed(folder.parts))
    pairs = (name.split("=", 1) for name in reversed(list(folders)))
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}

"""What the reader of a format is given: the open file or folder, and how to read it."""

import io
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from naively.base.errors import Message, NaivelyError, invalid, match, warn
from naively.base.keywords import ReadKeywords, defaults
from naively.base.types import Record, Sparse
from naively.io.batch import TEXT, Batch
from naively.io.cells import scalar
from naively.io.label_paths import LabelPath
from naively.io.stream import DecodedText, ProgressReader, decompressed, plain_name

FIX_OR_SET_FORMAT = Message("Fix the file, or pass another {format}.")


def read_options(**given: Any) -> ReadKeywords:
    """Every option for reading, checked. One that is None is inferred from each file."""
    options = defaults(ReadKeywords) | given
    if (names := options["names"]) is not None:
        options["names"] = tuple(map(str, names.split(",") if isinstance(names, str) else names))
    for name in ("delimiter", "label_separator"):
        if isinstance(mark := options[name], str):
            options[name] = _ESCAPES.get(mark, mark)
    for name, (is_valid, fix) in _CHECKS.items():
        if options[name] is not None and not is_valid(options[name]):
            raise invalid(name, options[name], fix)
    if options["label_separator"] is not None and options["multilabel"] not in (None, "all"):
        cause = "{label_separator} keeps all of a row's labels, and {multilabel} does not."
        raise NaivelyError(
            Message(cause, multilabel=options["multilabel"]), "Leave one of them out."
        )
    if options["header_rows"] is not None and names is not None:
        cause = "{names} is for a table with no header, so {header_rows} cannot apply."
        fix = Message("Pass {skip} to leave out the rows above the data.")
        raise NaivelyError(Message(cause), fix)
    return cast("ReadKeywords", options)


def _is_encoding(name: str) -> bool:
    with suppress(LookupError, UnicodeError):
        return bool("a".encode(name))
    return False


_ESCAPES = {"tab": "\t", r"\t": "\t", r"\n": "\n"}
_CHECKS: dict[str, tuple[Callable[[Any], object], str | Message]] = {
    "encoding": (_is_encoding, "Give a known text encoding, such as cp1252, latin-1 or utf-16."),
    "skip": (lambda n: isinstance(n, int) and n >= 0, "Give a number of lines, 0 or more."),
    "delimiter": (
        re.compile(r'(?![A-Za-z0-9"\r\n])[\x01-\x7f]').fullmatch,
        "Give one ASCII punctuation character, such as ';', or 'tab'.",
    ),
    "ragged": (lambda how: how in ("skip", "fit"), "Give 'skip' or 'fit'."),
    "multilabel": (lambda how: how in ("all", "first", "skip"), "Give 'all', 'first' or 'skip'."),
    "header_rows": (
        lambda n: isinstance(n, int) and n >= 1,
        Message("Give 1 or more. For a table without a header, pass {names}."),
    ),
    "label_separator": (
        lambda mark: isinstance(mark, str) and mark,
        "Give what stands between labels, such as ';'.",
    ),
}


STANDARD_INPUT = "-"
# The label column of the formats that define one.
LABEL = "label"
MESSAGE_SUFFIXES = (".eml", ".emlx")
MAIL_SUFFIXES = (*MESSAGE_SUFFIXES, ".mbox", ".mbx")
_OUTLOOK = {".msg": b"\xd0\xcf\x11\xe0", ".pst": b"!BDN", ".ost": b"!BDN", ".olm": b"PK"}
_TAR_HEADER = re.compile(rb"(?=.{0,256}\0).{257}ustar[\0 ]", re.DOTALL)
# Folders, and the metadata that macOS adds to an archive.
_NOT_DATA = re.compile(r"^__MACOSX/|/$|(?:^|/)\.(?:_[^/]*|DS_Store)$")
_UNPACK = "Unpack it, and pass the files or their folder."
# What reading raises when a disk fails or a compressed file is cut short or altered.
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class Request(Record):
    """A file, and what the caller wants from it."""

    path: str
    options: ReadKeywords
    # The names that the caller will look for, which help to find the header.
    expect: Sequence[str] = ()
    # The path to the labels, as `LabelPath` reads it.
    label: str | None = None
    # Set if the caller needs only this text column, so that a file of plain lines is accepted.
    text_column: str | None = None
    # True for rows that a person is to label: any table or plain lines, with labels or without.
    to_label: bool = False
    # Whether a pipe's rows are yielded as they arrive.
    live: bool = False
    # The columns of a model of mail; () for one that reads a message as one text; None to detect.
    mail: tuple[str, ...] | None = None
    # True if the rows are for a model that exists, and so has no use for another column.
    trained: bool = False
    # True if no other file or folder was named.
    is_only: bool = False
    # Columns that the file's `key=value` folders give, each with its value for every row.
    partition: Mapping[str, str | None] = {}
    # True for one of the several `part-` files that a cluster wrote.
    is_part: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @property
    def text_name(self) -> str:
        """The name of the text column, for formats that do not name it."""
        return self.text_column or TEXT

    @property
    def wants_label(self) -> bool:
        """Whether the caller will use the format's own label column. Prediction does not."""
        return LABEL in (self.label, *self.expect) or not (self.label or self.expect)

    @property
    def is_folder(self) -> bool:
        return self.path != STANDARD_INPUT and Path(self.path).is_dir()

    @property
    def is_pipe(self) -> bool:
        path = Path(self.path)
        return self.path == STANDARD_INPUT or not (path.is_file() or path.is_dir())


class OpenFile(ExitStack):
    """Gives a file as bytes, as text or as a seekable file, and numbers the rows read from it."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self.name = request.name
        self.options = request.options
        self.live = request.live and request.is_pipe
        # Called with the number of bytes read so far, before decompression.
        self.report: Callable[[int], None] = lambda done: None
        self.rows = 0
        how = self.options["multilabel"], self.options["label_separator"]
        self.labels = LabelPath(self.name, request.label or LABEL, *how)
        self._warned: set[str] = set()
        self.enter_context(self.naming_errors())

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn a failure to read into a message that names the file, as `with file` does."""
        try:
            yield
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise NaivelyError(f"Cannot read {self.name}: {cause}.") from error

    def member(self, path: Path) -> "OpenFile":
        """A file of this folder, to be read in the same way."""
        return OpenFile(self.request.replace(path=str(path)))

    @property
    def stream(self) -> io.BufferedReader:
        """The bytes, decompressed. For an archive, those of its one file."""
        return self._contents[1]

    @property
    def suffix(self) -> str:
        """The extension of the contents, in lower case."""
        return plain_name(self._contents[0]).suffix.lower()

    @cached_property
    def text(self) -> DecodedText:
        """The text, from the first line that the user has not asked to skip."""
        text = DecodedText(self.name, self.stream, self.options["encoding"], self.live)
        if self.options["skip"]:
            text.skip(self.options["skip"])
        return text

    def on_disk(self, stream: io.BufferedReader) -> Path:
        """A file of these bytes: a temporary copy, if they come from a pipe or are compressed."""
        if not self.request.is_pipe and stream is self._stored:
            return Path(self.request.path)
        path = Path(self.enter_context(tempfile.TemporaryDirectory()), "copy")
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def refuse_outlook(self) -> None:
        if (mark := _OUTLOOK.get(self.suffix)) and self.stream.peek(8).startswith(mark):
            cause = f"{self.name} is in Outlook's own {self.suffix} format, which is not read."
            fix = "Save the messages as .eml files, or convert them to an mbox."
            raise NaivelyError(cause, fix)

    def report_fraction(self, fraction: float) -> None:
        """Report progress for a format that is not read from front to back."""
        if not self.request.is_pipe:
            self.report(int(fraction * Path(self.request.path).stat().st_size))

    def batch(self, columns: Mapping[str, pa.Array], matrix: Sparse | None = None) -> Batch:
        """The file's next rows."""
        if not columns:
            raise NaivelyError(f"{self.name} has no named columns.")
        size = len(next(iter(columns.values())))
        if partition := self.request.partition:
            stored = match(partition, columns)
            added = {k: pa.repeat(scalar(v), size) for k, v in partition.items() if k not in stored}
            columns = {**columns, **added}
        self.rows += size
        return Batch(columns, size, self.name, self.rows - size + 1, matrix)

    def warn_once(self, topic: str, cause: str, fix: str | Message = "") -> None:
        """Warn, unless this file has already had a warning on this topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            warn(cause, fix)

    @cached_property
    def _contents(self) -> tuple[str, io.BufferedReader]:
        """The name and the bytes of what the file holds."""
        if (path := self.request.path).lower().endswith(".zip"):
            return self._unzipped(self.enter_context(zipfile.ZipFile(path)))
        stream = decompressed(self._stored)
        return self._untarred(stream) if _TAR_HEADER.match(stream.peek(512)) else (path, stream)

    def _unzipped(self, archive: zipfile.ZipFile) -> tuple[str, io.BufferedReader]:
        names = [name for name in archive.namelist() if not _NOT_DATA.search(name)]
        if len(names) != 1:
            raise NaivelyError(f"The zip archive {self.name} holds {len(names)} files.", _UNPACK)
        try:
            member: Any = self.enter_context(archive.open(names[0]))
        except RuntimeError as error:
            raise NaivelyError(f"Cannot read {self.name}: {error}.", _UNPACK) from error
        return self.name if plain_name(self.name).suffix else names[0], decompressed(member)

    def _untarred(self, stream: io.BufferedReader) -> tuple[str, io.BufferedReader]:
        """It is read in order, so that an archive of many files is refused at its second."""
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            files = (each for each in tar if each.isfile() and not _NOT_DATA.search(each.name))
            first = next(files, None)
            copy = first and self.on_disk(cast("io.BufferedReader", tar.extractfile(first)))
            if not (first and copy) or next(files, None):
                count = "several" if first else "no"
                raise NaivelyError(f"The tar archive {self.name} holds {count} files.", _UNPACK)
        # The compression's checksum comes after the end of the archive.
        while stream.read(io.DEFAULT_BUFFER_SIZE):
            pass
        return first.name, decompressed(self.enter_context(copy.open("rb")))

    @cached_property
    def _stored(self) -> io.BufferedReader:
        if self.request.path == STANDARD_INPUT:
            file = cast("io.BufferedIOBase", sys.stdin.buffer)
        else:
            file = self.enter_context(Path(self.request.path).open("rb"))  # noqa: SIM115
        return io.BufferedReader(ProgressReader(file, self.live, lambda done: self.report(done)))


# System files that, unlike most, do not start with a dot.
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".arrow", ".feather", ".jsonl", ".xlsx", ".arff")


def entries(folder: Path) -> list[Path]:
    """A folder's files and subfolders, in order, without hidden ones."""
    names = (path.name for path in folder.iterdir())
    shown = (name for name in names if name[0] != "." and name.lower() not in _SYSTEM_FILES)
    return [folder / name for name in sorted(shown)]


def files_under(folder: Path) -> Iterator[Path]:
    """The files at any depth, in order, without hidden ones."""
    for path in entries(folder):
        if path.is_file():
            yield path
        # A symbolic link to an ancestor would recurse forever.
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from files_under(path)


def utf8_name(name: str) -> bytes:
    return os.fsencode(name).decode(errors="backslashreplace").encode()

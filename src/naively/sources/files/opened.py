"""An open file, as it is passed to the reader of a format."""

from __future__ import annotations

import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import cast

import pyarrow as pa

from naively.arrays import Sparse
from naively.errors import Message, NaivelyError, warn
from naively.names import match
from naively.sources.batch import TEXT, Batch
from naively.sources.buffers import from_utf8
from naively.sources.files.decoding import DecodedText
from naively.sources.files.read_options import ReadOptions
from naively.sources.files.stream import (
    READ_ERRORS,
    ProgressReader,
    copy_tar_member,
    decompressed,
    is_tar,
    plain_name,
    zip_member,
)

STANDARD_INPUT = "-"


@dataclass(frozen=True, slots=True)
class Request:
    """A file, and what the caller wants from it."""

    path: str
    options: ReadOptions
    expect: tuple[str, ...]
    text_column: str | None
    live: bool
    # True for a model of mail, False for one that reads a message as one text, None to detect.
    mail: bool | None = None
    threads: int = 1
    # True if the rows are for a model that exists, and so has no use for another column.
    trained: bool = False
    # Columns that the file's `key=value` folders give, each with its value for every row.
    partition: Mapping[str, str | None] = field(default_factory=dict)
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
    def is_folder(self) -> bool:
        return self.path != STANDARD_INPUT and Path(self.path).is_dir()

    @property
    def is_pipe(self) -> bool:
        path = Path(self.path)
        return self.path == STANDARD_INPUT or not (path.is_file() or path.is_dir())


class OpenFile:
    """Gives a file as bytes, as text or as a seekable file, and numbers the rows read from it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.name = request.name
        self.options = request.options
        self.live = request.live and request.is_pipe
        # Called with the number of bytes read so far, before decompression.
        self.report: Callable[[int], None] = lambda done: None
        self.rows = 0
        self._warned: set[str] = set()
        self._resources = ExitStack()

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn a failure to read into a message that names the file."""
        try:
            yield
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise NaivelyError(f"Cannot read {self.name}: {cause}.") from error

    @contextmanager
    def member(self, path: Path) -> Iterator[OpenFile]:
        """A file of this folder, to be read in the same way."""
        with closing(OpenFile(replace(self.request, path=str(path)))) as file, file.naming_errors():
            yield file

    def close(self) -> None:
        self._resources.close()

    @property
    def stream(self) -> io.BufferedReader:
        """The bytes, decompressed. For an archive, those of its one file."""
        return self._contents[1]

    @property
    def suffix(self) -> str:
        """The extension of the contents, in lower case."""
        return self._contents[0].suffix.lower()

    @cached_property
    def seekable_path(self) -> Path:
        """A file of the bytes: a temporary copy, if they come from a pipe or are compressed."""
        if not self.request.is_pipe and self.stream is self._stored:
            return Path(self.request.path)
        path = Path(self._resources.enter_context(tempfile.TemporaryDirectory()), "copy")
        with path.open("wb") as copy:
            shutil.copyfileobj(self.stream, copy)
        return path

    @cached_property
    def text(self) -> DecodedText:
        """The text, from the first line that the user has not asked to skip."""
        text = DecodedText(self.name, self.stream, self.options.encoding, self.live)
        text.skip(self.options.skip)
        return text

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
            columns = dict(columns) | {
                key: pa.repeat(
                    from_utf8([None if value is None else value.encode(errors="replace")])[0], size
                )
                for key, value in partition.items()
                if key not in stored
            }
        self.rows += size
        return Batch(columns, size, self.name, self.rows - size + 1, matrix)

    def warn_once(self, topic: str, cause: str, fix: str | Message = "") -> None:
        """Warn, unless this file has already had a warning on this topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            warn(cause, fix)

    def _open(self) -> io.BufferedReader:
        return self._resources.enter_context(Path(self.request.path).open("rb"))

    @cached_property
    def _contents(self) -> tuple[PurePath, io.BufferedReader]:
        name = self.request.path
        if name.lower().endswith(".zip"):
            member, stream = zip_member(self._open(), self.name)
            name = name if plain_name(name).suffix else member
        elif is_tar(stream := decompressed(self._stored)):
            copy = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            name = copy_tar_member(stream, self.name, copy)
            copy.seek(0)
            stream = cast("io.BufferedReader", copy)
        else:
            return plain_name(name), stream
        return plain_name(name), decompressed(stream)

    @cached_property
    def _stored(self) -> io.BufferedReader:
        if self.request.path == STANDARD_INPUT:
            file = cast("io.BufferedIOBase", sys.stdin.buffer)
        else:
            file = self._open()
        return io.BufferedReader(ProgressReader(file, self.live, lambda done: self.report(done)))

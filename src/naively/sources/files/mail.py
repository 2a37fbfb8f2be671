"""Mail: a row for each message of an .eml file, an mbox, a Maildir or a folder of those."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from naively.errors import Either, Message, NaivelyError
from naively.mail.mbox import is_mail, is_mbox, messages
from naively.sources.batch import Batch
from naively.sources.buffers import from_utf8
from naively.sources.files.folder import utf8_name
from naively.sources.files.label_lists import LABEL, wants_label
from naively.sources.files.mailboxes import MAIL_SUFFIXES, MailFile, mail_files, mailbox_name
from naively.sources.files.opened import OpenFile
from naively.sources.messages import COLUMNS

# What one worker parses at a time.
_CHUNK_BYTES = 2**19


class _Message(NamedTuple):
    raw: bytes
    label: str | None
    file: str


def read_mail(file: OpenFile) -> Iterator[Batch]:
    # Importing the parser takes 20 ms, which a command that reads CSV should not pay.
    from naively.mail import workers
    from naively.mail.message import whole_text

    request = file.request
    found = _in_folder(file) if request.is_folder else _in_file(file)
    # The chunks that are being parsed, oldest first.
    waiting: deque[list[_Message]] = deque()

    def chunks() -> Iterator[list[bytes]]:
        for chunk in _chunks(found):
            waiting.append(chunk)
            yield [message.raw for message in chunk]

    charset = file.options.encoding
    parsed: Iterable[Sequence[tuple[bytes, ...]]]
    if request.mail is False:
        names: Sequence[str] = [request.text_name]
        parsed = ([(whole_text(raw, charset).encode(),) for raw in c] for c in chunks())
    else:
        names, parsed = COLUMNS, workers.parsed(chunks(), charset, request.threads)
    for rows in parsed:
        yield _batch(file, names, rows, waiting.popleft())
    if not file.rows:
        yield _batch(file, names, [], [])


def _batch(
    file: OpenFile, names: Sequence[str], rows: Sequence[tuple[bytes, ...]], found: list[_Message]
) -> Batch:
    columns = {name: from_utf8([row[at] for row in rows]) for at, name in enumerate(names)}
    if wants_label(file):
        if any(message.label is None for message in found):
            raise NaivelyError(
                f"{file.name} is mail without a class.",
                Message(
                    "Give a folder or a mailbox for each class or, to {}, pass {}.",
                    Either("partial_fit or forget", "learn or forget"),
                    Either("as_='spam'", "--as spam"),
                ),
            )
        columns = {LABEL: from_utf8([utf8_name(m.label or "") for m in found]), **columns}
    if "from" in file.request.expect and "headers" in columns:
        from naively.mail.message import sender

        columns["from"] = from_utf8([sender(row[names.index("headers")]) for row in rows])
    # Only on request, as when predictions keep it: the path would leak the label into training.
    if "file" in file.request.expect:
        columns["file"] = from_utf8([utf8_name(message.file) for message in found])
    return file.batch(columns)


def _chunks(found: Iterable[_Message]) -> Iterator[list[_Message]]:
    chunk, size = [], 0
    for message in found:
        chunk.append(message)
        size += len(message.raw) + 1
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _in_file(file: OpenFile) -> Iterator[_Message]:
    named = not file.request.is_pipe and _is_mailbox(file)
    label = mailbox_name(Path(file.request.path)) if named else None
    for raw in messages(file.stream, one=file.suffix == ".eml"):
        yield _Message(raw, label, file.name)


def _is_mailbox(file: OpenFile) -> bool:
    return file.suffix != ".eml" and (file.suffix in MAIL_SUFFIXES or is_mbox(file.stream.peek(1)))


def _in_folder(folder: OpenFile) -> Iterator[_Message]:
    root = Path(folder.request.path)
    files = [_with_own_label(folder, found) for found in mail_files(root)]
    # Where nothing else gives a class, the folder is itself a mailbox.
    default = None if any(found.label for found in files) else mailbox_name(root)
    left_out = []
    for done, found in enumerate(files, 1):
        name, label = found.path.relative_to(root).as_posix(), found.label or default
        with folder.member(_current(found)) as file:
            one = found.in_maildir or file.suffix == ".eml"
            is_known = one or file.suffix in MAIL_SUFFIXES or folder.options.format
            if (label or not wants_label(folder)) and (is_known or is_mail(file.stream.peek(1))):
                yield from (_Message(raw, label, name) for raw in messages(file.stream, one=one))
            elif file.stream.peek(1):
                left_out.append(name)
        folder.report_fraction(done / len(files))
    if left_out:
        folder.warn_once(
            "not mail",
            f"{root}: files that are not mail, or have no class, are left out: "
            f"{len(left_out):,}, such as {left_out[0]!r}.",
            Message("Pass {format} to read every file in a class's folder as mail.", format="mail"),
        )


def _with_own_label(folder: OpenFile, found: MailFile) -> MailFile:
    """A mailbox that is in no subfolder is a class.

    A file of one message may have an envelope line too, but then has a number or an extension.
    """
    if found.label is None:
        with folder.member(found.path) as file:
            is_named = file.suffix in MAIL_SUFFIXES or not (
                file.suffix or found.path.name[0].isdigit()
            )
            if is_named and _is_mailbox(file):
                return replace(found, label=mailbox_name(found.path))
    return found


def _current(found: MailFile) -> Path:
    """The file's path now: a mail program renames a Maildir's message when it is read."""
    if not found.in_maildir or found.path.exists():
        return found.path
    unique = found.path.name.partition(":")[0]
    now = (found.path.parents[1] / "cur").iterdir()
    return next((path for path in now if path.name.partition(":")[0] == unique), found.path)

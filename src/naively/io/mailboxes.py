"""Mail as a source: the messages of a file or folder, and the class that each one's place gives."""

import csv
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from naively.base.errors import Either, Message, NaivelyError, warn
from naively.base.limits import MAX_HEADER_CHARS
from naively.io.batch import Batch, in_groups
from naively.io.cells import from_utf8
from naively.io.mbox import head, is_deleted, is_mail, is_mbox, messages
from naively.io.memory import COLUMNS
from naively.io.message import header_text, parsed, whole_text
from naively.io.opened import LABEL, MAIL_SUFFIXES, MESSAGE_SUFFIXES, OpenFile, entries, utf8_name
from naively.io.stream import BLOCK_BYTES, plain_name

# Thunderbird keeps a mailbox's subfolders in NAME.sbd, and Apple Mail in NAME.mbox.
_PARENTS = (".sbd", ".mbox")
# Gmail puts its own folders under this, which is no folder itself.
_GMAIL = re.compile(r"\[(?:Gmail|Google Mail)\][./]")
# IMAP's form of UTF-7.
_ENCODED_NAME = re.compile(r"&([A-Za-z0-9+,]*)-")
# A Maildir's flag T, after a colon or whatever a disk made of it; or MH's mark before a number.
_TRASHED = re.compile(r".*[\W_]2,[A-Z]*T[A-Za-z]*|[,#]\d+")
_GMAIL_LABELS = re.compile(rb"\n(?:X-GM-THRID:.*\n)?X-Gmail-Labels:(.*(?:\n[ \t].*)*)")
_GMAIL_STATE = re.compile(r"Archived|Important|Opened|Unread|Starred|Category[ _].*|IMAP_.*|")
# A message's class is its Gmail label of lowest rank. The owner's own labels have rank 1.
_GMAIL_RANKS = {"Spam": -1, "Trash": 0, "Inbox": 2, "Sent": 3}
# What mail programs keep beside their mailboxes.
_INDEX = re.compile(r".*\.(?:msf|dat|plist|lock|emlxpart|wdseml|mozeml)|table_of_contents|cmds")
# A folder with one of these is a mailbox: of readpst, MH or Cyrus.
_MARKS = ("mbox", ".mh_sequences", "cyrus.index")
_MAILDIR = {"cur", "new", "tmp"}
# How many of a folder's first files may show that it holds mail.
_FILES_TO_TRY = 5


class _MailFile(NamedTuple):
    path: Path
    # None for a file that is directly in the folder, whose class depends on what it holds.
    label: str | None
    in_maildir: bool = False


def holds_mail(file: OpenFile) -> bool:
    """Whether a folder is mail, for a caller that did not name a format."""
    if file.request.mail:
        return True
    for found in islice(_mail_files(Path(file.request.path)), _FILES_TO_TRY):
        if found.in_maildir:
            return True
        with file.member(found.path) as each:
            start, suffix = each.stream.peek(1), each.suffix
            each.refuse_outlook()
        if suffix in (".mbox", ".mbx") or (not suffix and is_mbox(start) and is_mail(start)):
            return True
        is_delivered = suffix != ".txt" and is_mail(start, delivered=True)
        # A model of one text column reads a file for each message as it reads any other texts.
        if (suffix in MESSAGE_SUFFIXES or is_delivered) and file.request.mail is None:
            return True
    return False


def _mailbox_name(path: Path, above: str | None = None) -> str:
    """A mailbox as its owner sees it: `spam` for `spam.mbox.gz`, `A/B` for `A.sbd/B` or `A/.B`."""
    path = path.resolve() if path.name == ".." else path.absolute()
    file = plain_name(path.name.removeprefix(".") or "mail")
    name = file.stem if file.suffix.lower() in (*MAIL_SUFFIXES, *_PARENTS) else file.name
    with suppress(UnicodeError):
        name = _ENCODED_NAME.sub(_decoded_name, name)
    if above is None and path.parent.suffix in _PARENTS:
        above = _mailbox_name(path.parent)
    return _GMAIL.sub("", f"{above}/{name}" if above else name)


def _decoded_name(found: re.Match[str]) -> str:
    return f"+{found[1].replace(',', '/')}-".encode().decode("utf-7") if found[1] else "&"


def _mail_files(root: Path) -> Iterator[_MailFile]:
    """The files that may hold mail, in order. Each subfolder of `root` is a class."""
    if _is_maildir(root):
        folders = _maildir_folders(root)
        yield from _maildir_files(root, "INBOX" if folders else _mailbox_name(root))
        for folder in folders:
            yield from _files(folder, _mailbox_name(folder))
    elif (root / "Info.plist").exists() or (root / "table_of_contents").exists():
        yield from _files(root, _mailbox_name(root))
    else:
        for path in entries(root):
            yield from _files(path, _mailbox_name(path) if path.is_dir() else None)


def _files(path: Path, label: str | None) -> Iterator[_MailFile]:
    """The files of a class, and of any folders that a mail program has made inside it."""
    if path.is_file() and not _INDEX.fullmatch(path.name):
        yield _MailFile(path, label)
    # A symbolic link to an ancestor would recurse forever.
    elif not path.is_dir() or path.parent.resolve().is_relative_to(path.resolve()):
        return
    elif _is_maildir(path):
        yield from _maildir_files(path, label)
        # KMail keeps a Maildir's subfolders in a hidden folder beside it.
        beside = sorted(path.with_name(f".{path.name}.directory").glob("[!.]*"))
        for folder in _maildir_folders(path) + beside:
            yield from _files(folder, _mailbox_name(folder, label))
    else:
        # Apple Mail keeps attachments beside the messages.
        skipped = "Attachments" if (path / "Messages").is_dir() else None
        for each in (each for each in entries(path) if each.name != skipped):
            yield from _files(each, _mailbox_name(each, label) if _is_folder(each) else label)


def _is_folder(path: Path) -> bool:
    """Whether a mail program shows this as a folder, and not only as a part of the one above."""
    return (
        ".sbd" in (path.suffix, path.parent.suffix)
        or path.suffix == path.parent.suffix == ".mbox"
        or (path.suffix == ".mbox" and Path(f"{path.parent}.mbox").is_dir())
        or any(path.with_name(mark).exists() and (path / mark).exists() for mark in _MARKS)
        or bool(_GMAIL.search(f"{path.parent.name}/{path.name}/"))
        or os.path.exists(f"{path}.msf")  # noqa: PTH110 (never raises)
        or (path.suffix == ".mbox" and (path / "Info.plist").exists())
    )


def _is_maildir(path: Path) -> bool:
    """Archives and version control lose empty folders, so `cur` alone is enough."""
    if not path.is_dir():
        return False
    names = {each.name for each in entries(path) if each.is_dir() and not (each / "cur").is_dir()}
    return names >= _MAILDIR or (names <= _MAILDIR and names not in (set(), {"new"}, {"tmp"}))


def _maildir_folders(maildir: Path) -> list[Path]:
    """Those that are Maildirs, or that hold one, as `[Gmail]` does."""
    folders = (path for path in maildir.iterdir() if path.is_dir() and path.name not in _MAILDIR)
    return sorted(path for path in folders if any(map(_is_maildir, [path, *entries(path)])))


def _maildir_files(maildir: Path, label: str | None) -> Iterator[_MailFile]:
    # Files in `tmp` are still being delivered.
    for folder in filter(Path.is_dir, (maildir / "cur", maildir / "new")):
        yield from (_MailFile(path, label, True) for path in entries(folder) if not path.is_dir())


class _Message(NamedTuple):
    raw: bytes
    label: str | None
    file: str
    is_deleted: bool


def read_mail(file: OpenFile) -> Iterator[Batch]:
    names = COLUMNS if file.request.mail is None else file.request.mail
    waiting, deleted = deque[list[_Message]](), 0

    def jobs() -> Iterator[tuple[list[bytes], tuple[str, ...], str | None]]:
        nonlocal deleted
        found = _in_folder(file) if file.request.is_folder else _in_file(file)
        for group in in_groups(found, lambda message: len(message.raw) + 1, BLOCK_BYTES):
            if kept := [message for message in group if not message.is_deleted]:
                waiting.append(kept)
                yield [message.raw for message in kept if names], names, file.options["encoding"]
            deleted += len(group) - len(kept)

    for rows in parsed(jobs()):
        yield _batch(file, waiting.popleft(), names, rows)
    if deleted:
        warn(f"{file.name}: messages that are marked as deleted are left out: {deleted:,}.")
    yield _batch(file, [], names, [])


def _batch(
    file: OpenFile, found: list[_Message], names: tuple[str, ...], rows: list[dict[str, str]]
) -> Batch:
    request, charset = file.request, file.options["encoding"]
    texts = {name: [row[name] for row in rows] for name in names}
    if not names:
        texts = {request.text_name: [whole_text(message.raw, charset) for message in found]}
    elif "from" in request.expect:
        texts["from"] = [row["headers"].partition("\n")[0].removeprefix("from: ") for row in rows]
    columns = {
        name: from_utf8([cell.encode(errors="replace") for cell in cells])
        for name, cells in texts.items()
    }
    if request.wants_label and all(message.label is not None for message in found):
        columns = {LABEL: from_utf8([utf8_name(m.label or "") for m in found]), **columns}
    elif request.wants_label and not request.to_label:
        fix = Message(
            "Give a folder or a mailbox for each class or, to {}, pass {}.",
            Either("partial_fit or forget", "learn or forget"),
            Either("as_='spam'", "--as spam"),
        )
        raise NaivelyError(f"{file.name} is mail without a class.", fix)
    # Only on request, as when predictions keep it: the path would leak the label into training.
    if "file" in request.expect:
        columns["file"] = from_utf8([utf8_name(message.file) for message in found])
    return file.batch(columns)


def _in_file(file: OpenFile) -> Iterator[_Message]:
    request, is_mailbox = file.request, _is_mailbox(file)
    label = _mailbox_name(Path(request.path)) if is_mailbox and not request.is_pipe else None
    raws = messages(file.stream, one=file.suffix in MESSAGE_SUFFIXES)
    first = list(islice(raws, 2))
    # One message on a pipe is being delivered, so only its sender can have marked it.
    is_stored = is_mailbox and (label is not None or len(first) > 1)
    for raw in chain(first, raws):
        own = label and _class_of(raw, label, is_only=request.is_only and not request.trained)
        yield _Message(raw, own, file.name, is_stored and is_deleted(raw, in_mbox=True))


def _is_mailbox(file: OpenFile) -> bool:
    is_named = file.suffix in MAIL_SUFFIXES
    return file.suffix not in MESSAGE_SUFFIXES and (is_named or is_mbox(file.stream.peek(1)))


def _class_of(raw: bytes, mailbox: str, *, is_only: bool) -> str:
    """The mailbox's name or, in Google Takeout's one mailbox of all mail, the message's folder.

    Takeout's header is the first in the message, so a sender cannot forge it.
    """
    is_all = is_only or mailbox.lower().startswith("all mail")
    if not (found := is_all and _GMAIL_LABELS.match(head(raw))):
        return mailbox
    labels = next(csv.reader([header_text(found[1][:MAX_HEADER_CHARS])], skipinitialspace=True))
    folders = (label for label in labels if not _GMAIL_STATE.fullmatch(label))
    return min(folders, key=lambda label: _GMAIL_RANKS.get(label, 1), default="Archived")


def _in_folder(folder: OpenFile) -> Iterator[_Message]:
    request, root = folder.request, Path(folder.request.path)
    files = [_with_own_label(folder, found, by_name=True) for found in _mail_files(root)]
    if any(found.label for found in files):
        files = [_with_own_label(folder, found, by_name=False) for found in files]
    classes = {found.label for found in files} - {None}
    # Where nothing else gives a class, the folder is itself a mailbox.
    default = None if classes else _mailbox_name(root)
    is_only = request.is_only and not request.trained and len(classes) < 2
    left_out = []
    for done, found in enumerate(files, 1):
        name, label = found.path.relative_to(root).as_posix(), found.label or default
        is_trashed = bool(_TRASHED.fullmatch(found.path.name))
        with folder.member(_current(found)) as file:
            one = found.in_maildir or file.suffix in MESSAGE_SUFFIXES
            is_known = one or file.suffix in MAIL_SUFFIXES or folder.options["format"]
            in_mbox = not one and _is_mailbox(file)
            if (label or not request.wants_label) and (is_known or is_mail(file.stream.peek(1))):
                file.refuse_outlook()
                for raw in messages(file.stream, one=one):
                    own = _class_of(raw, label, is_only=is_only) if label and in_mbox else label
                    yield _Message(raw, own, name, is_trashed or is_deleted(raw, in_mbox=in_mbox))
            elif file.stream.peek(1):
                left_out.append(name)
        folder.report_fraction(done / len(files))
    if left_out:
        warn(
            f"{root}: files that are not mail, or have no class, are left out: "
            f"{len(left_out):,}, such as {left_out[0]!r}.",
            Message("Pass {format} to read every file in a class's folder as mail.", format="mail"),
        )


def _with_own_label(folder: OpenFile, found: _MailFile, *, by_name: bool) -> _MailFile:
    """A mailbox that is in no subfolder is a class, known by its name or by its several messages.

    A file of one message may have an envelope line too, but then has a number or an extension.
    """
    if found.label is None:
        with folder.member(found.path) as file:
            is_plain_name = not (file.suffix or found.path.name[0].isdigit())
            is_named = file.suffix in MAIL_SUFFIXES or is_plain_name or _is_folder(found.path)
            further = islice(messages(file.stream), 1, None)
            if _is_mailbox(file) and (is_named if by_name else any(further)):
                return found._replace(label=_mailbox_name(found.path))
    return found


def _current(found: _MailFile) -> Path:
    """The file's path now: a mail program renames a Maildir's message when it is read."""
    if not found.in_maildir or found.path.exists():
        return found.path
    unique = found.path.name.partition(":")[0]
    now = (found.path.parents[1] / "cur").iterdir()
    return next((path for path in now if path.name.partition(":")[0] == unique), found.path)

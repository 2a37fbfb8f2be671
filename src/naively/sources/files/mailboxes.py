"""Finding the messages in a file or folder, and the class that each one's place gives it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from naively.mail.mbox import is_mail, is_mbox
from naively.sources.files.folder import entries
from naively.sources.files.header import count_expected
from naively.sources.files.opened import OpenFile
from naively.sources.files.stream import plain_name

MAIL_SUFFIXES = (".eml", ".mbox", ".mbx")
# Thunderbird keeps a mailbox's subfolders in NAME.sbd.
_NOT_IN_A_LABEL = (*MAIL_SUFFIXES, ".sbd")
# The indexes that mail programs keep beside their mailboxes.
_INDEX = re.compile(r".*\.(?:msf|dat|plist|lock)|table_of_contents|cmds|dovecot.*")
_MAILDIR = {"cur", "new", "tmp"}
# How many of a folder's first files may show that it holds mail.
_FILES_TO_TRY = 5


@dataclass(frozen=True, slots=True)
class MailFile:
    path: Path
    # None for a file that is directly in the folder, whose class depends on what it holds.
    label: str | None
    in_maildir: bool = False


def holds_mail(file: OpenFile) -> bool:
    """Whether a file, pipe or folder is mail, for a caller that did not name a format."""
    request = file.request
    if not request.is_folder:
        start = file.stream.peek(1)
        return is_mail(start) or (bool(request.mail) and not _is_table(file, start))
    if request.mail:
        return True
    for _, found in zip(range(_FILES_TO_TRY), mail_files(Path(request.path)), strict=False):
        if found.in_maildir:
            return True
        with file.member(found.path) as each:
            start, suffix = each.stream.peek(1), each.suffix
        if suffix in (".mbox", ".mbx") or (not suffix and is_mbox(start) and is_mail(start)):
            return True
        # A model of one text column reads a file for each message as it reads any other texts.
        is_message = suffix == ".eml" or (suffix != ".txt" and is_mail(start, delivered=True))
        if is_message and request.mail is None:
            return True
    return False


def _is_table(file: OpenFile, start: bytes) -> bool:
    line = start.decode(errors="replace").lstrip("\ufeff \r\n").partition("\n")[0]
    names = re.split(r'[,;\t|"]', line)
    return line.startswith(("{", "[")) or count_expected(names, file.request.expect) > 0


def mailbox_name(path: Path) -> str:
    """The class of a mailbox or a folder: `spam` for `spam.mbox.gz`, and `Junk` for `.Junk`."""
    name = plain_name(path.absolute().name if path.name != ".." else path.resolve().name or "mail")
    return (name.stem if name.suffix.lower() in _NOT_IN_A_LABEL else name.name).removeprefix(".")


def mail_files(root: Path) -> Iterator[MailFile]:
    """The files that may hold mail, in order. Each subfolder of `root` is a class."""
    if _is_maildir(root):
        folders = _maildir_folders(root)
        yield from _maildir_files(root, "INBOX" if folders else mailbox_name(root))
        for folder in folders:
            yield from _maildir_files(folder, mailbox_name(folder))
        return
    for path in entries(root):
        yield from _files(path, mailbox_name(path) if path.is_dir() else None)


def _files(path: Path, label: str | None) -> Iterator[MailFile]:
    if _is_maildir(path):
        for folder in [path, *_maildir_folders(path)]:
            yield from _maildir_files(folder, label)
    elif path.is_file() and not _INDEX.fullmatch(path.name):
        yield MailFile(path, label)
    # A symbolic link to an ancestor would recurse forever.
    elif path.is_dir() and not path.parent.resolve().is_relative_to(path.resolve()):
        for each in entries(path):
            yield from _files(each, label)


def _is_maildir(path: Path) -> bool:
    """Archives and version control lose empty folders, so `cur` alone is enough."""
    if not path.is_dir():
        return False
    names = {each.name for each in entries(path) if each.is_dir()}
    return names >= _MAILDIR or (names <= _MAILDIR and names not in (set(), {"new"}, {"tmp"}))


def _maildir_folders(maildir: Path) -> list[Path]:
    return [path for path in sorted(maildir.iterdir()) if _is_maildir(path)]


def _maildir_files(maildir: Path, label: str | None) -> Iterator[MailFile]:
    # Files in `tmp` are still being delivered.
    for folder in filter(Path.is_dir, (maildir / "cur", maildir / "new")):
        yield from (MailFile(path, label, True) for path in entries(folder) if not path.is_dir())

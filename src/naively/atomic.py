"""Write a file whole or not at all."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from naively.errors import NaivelyError

_RETRIES, _PAUSE = (200 if os.name == "nt" else 0), 0.05


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once the block ends without an error.

    Until then the old file is untouched, and a failure leaves nothing else behind. The old
    file's owner and mode are kept, and a symbolic link goes on pointing at the new contents.
    """
    check_writable(Path(path))
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe has no contents to keep, and renaming would destroy it.
            with Path(path).open("wb") as stream:
                yield stream
        else:
            with _beside(Path(os.path.realpath(path))) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        fix = "Choose a path in a folder that exists, is writable and has room."
        raise NaivelyError(f"Cannot write {path}: {error.strerror or error}.", fix) from error


def check_writable(path: Path) -> None:
    """Refuse a read-only file, which a rename would replace regardless."""
    if os.path.isfile(path) and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):  # noqa: PTH113
        raise NaivelyError(f"{path} is read-only.", "Make it writable, or write to another path.")


@contextmanager
def _beside(target: Path) -> Iterator[BinaryIO]:
    # In the same folder, since a rename is only atomic within one file system.
    draft = target.with_name(f".naively-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_owner(target.stat(), draft)
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _rename(draft, target)
        _sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def _rename(draft: Path, target: Path) -> None:
    """Windows refuses while a reader has the target open, which a model does only as it loads."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(_PAUSE)
    draft.replace(target)


def _copy_owner(old: os.stat_result, draft: Path) -> None:
    """Only root may give a file to another user, but any member may give it to a group."""
    if sys.platform != "win32":
        for user, group in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.chown(draft, user, group)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, where the file system allows."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""Changes that happen whole or not at all: replacing a file, and updating a shared model."""

import functools
import os
import shutil
import signal
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

from naively.base.errors import NaivelyError
from naively.base.options import FilePath

_RETRIES, _PAUSE = (200 if os.name == "nt" else 0), 0.05


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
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
    prefix = f".naively-{zlib.crc32(os.fsencode(target.name)):08x}-"
    draft = target.with_name(f"{prefix}{os.urandom(8).hex()}.tmp")
    with _writing_in(target.parent, prefix):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    _copy_owner(target.stat(), draft)
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            _rename(draft, target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writing_in(folder: Path, prefix: str) -> Iterator[None]:
    """Remove the drafts that killed writers left, and afterwards make a rename durable.

    Writers share a lock on the folder, so one that can have it alone knows that no draft is in use.
    Each step is skipped where the system does not allow it.
    """
    if sys.platform == "win32" or not os.access(folder, os.R_OK):
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for left in folder.glob(f"{prefix}*.tmp"):
                left.unlink()
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield
        with suppress(OSError):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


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


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C during the block takes effect at its end."""
    former = signal.getsignal(signal.SIGINT)
    # Only a handler written in Python can raise here, and only in the main thread.
    if not callable(former) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, former)
        if pressed:
            signal.raise_signal(signal.SIGINT)


class ReadWriteLock:
    """Many threads may read, or one may write. A thread that holds it may read again.

    Readers enter by a gate, which a writer shuts while it waits for those inside to leave.
    """

    def __init__(self) -> None:
        self.reset()
        _LOCKS[id(self)] = self

    def reset(self) -> None:
        # Held for the whole of an update, of which only the last step shuts readers out.
        self.updating = threading.RLock()
        self._gate, self._left = threading.RLock(), threading.Condition()
        self._readers: set[int] = set()

    @contextmanager
    def reading(self) -> Iterator[None]:
        me = threading.get_ident()
        if me in self._readers:
            yield
            return
        try:
            with self._gate:
                self._readers.add(me)
            yield
        finally:
            with self._left:
                self._readers.discard(me)
                self._left.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.updating, self._gate:
            with self._left:
                self._left.wait_for(lambda: self._readers <= {threading.get_ident()})
            yield


_LOCKS: WeakValueDictionary[int, ReadWriteLock] = WeakValueDictionary()
_HELD_FOR_FORK, _FORKING = ExitStack(), threading.Lock()


def _before_fork() -> None:
    """Wait until no other thread is inside a model, where it may hold locks that a child needs."""
    _FORKING.acquire()
    # In the order in which a merge takes several.
    for lock in sorted(filter(None, (alive() for alive in _LOCKS.valuerefs())), key=id):
        _HELD_FOR_FORK.enter_context(lock.writing())


def _after_fork(*, in_child: bool) -> None:
    if in_child:
        # The threads that were waiting for a lock do not exist here.
        for lock in _LOCKS.values():
            lock.reset()
    _HELD_FOR_FORK.close()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=functools.partial(_after_fork, in_child=False),
        after_in_child=functools.partial(_after_fork, in_child=True),
    )

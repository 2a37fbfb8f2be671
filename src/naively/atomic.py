"""Write a file whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from naively.errors import NaivelyError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once the block ends without an error.

    Until then the old file is untouched, and a failure leaves nothing else behind. The old
    file's permissions are kept, and a symbolic link goes on pointing at the new contents.
    """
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


@contextmanager
def _beside(target: Path) -> Iterator[BinaryIO]:
    # In the same folder, since a rename is only atomic within one file system.
    draft = target.with_name(f".naively-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

"""Sharing a model between threads: many may predict while one prepares an update."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class ReadWriteLock:
    """Many threads may read, or one may write. A thread that holds it may read again.

    A waiting writer goes before new readers, and the readers that it held up go before the next
    writer, so that neither side starves.
    """

    def __init__(self) -> None:
        # Held for the whole of an update, of which only the last step shuts readers out.
        self.updating = threading.RLock()
        self._mutex = threading.Lock()
        self._changed = threading.Condition(self._mutex)
        self._readers: set[int] = set()
        self._writer: int | None = None
        self._held_up: set[int] = set()

    @contextmanager
    def reading(self) -> Iterator[None]:
        me = threading.get_ident()
        if me in self._readers or me == self._writer:
            yield
            return
        try:
            with self._mutex:
                if self._writer is None:
                    self._readers.add(me)
                else:
                    self._held_up.add(me)
                    self._changed.wait_for(lambda: me in self._readers)
            yield
        finally:
            with self._mutex:
                self._readers.discard(me)
                if self._writer is not None:
                    self._held_up.discard(me)
                    self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        me = threading.get_ident()
        with self.updating:
            try:
                with self._mutex:
                    self._writer = me
                    self._changed.wait_for(lambda: self._readers <= {me})
                yield
            finally:
                with self._mutex:
                    self._writer = None
                    self._readers |= self._held_up
                    self._held_up.clear()
                    self._changed.notify_all()


def reads(method: Method) -> Method:
    """Run a method as a reader of its object's `_lock`."""

    @functools.wraps(method)
    def locked(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with self._lock.reading():
            return method(self, *arguments, **keywords)

    return cast("Method", locked)

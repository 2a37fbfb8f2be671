"""The model that a server answers with, which follows its file."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from naively import store
from naively.errors import NaivelyError, warn
from naively.model import Model


class ModelFile:
    """A model that is replaced whole, and never changed, so a request sees one model throughout."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen = self._signature()
        self._model = self._read()
        self._loading = asyncio.Lock()
        # Why the file is not the model in use, if it is not.
        self.problem: str | None = None

    async def current(self) -> Model:
        """The file's model, or the last good one. A request that finds a new file waits for it."""
        if self._signature() != self._seen:
            async with self._loading:
                await run_in_threadpool(self._reload)
        return self._model

    def update(self, change: Callable[[Model], Model]) -> Model:
        """Change the file as `naively learn` does, under the same lock."""
        with store.locked(self.path):
            model = change(store.load(self.path))
            store.save(model, self.path)
        return model

    def _reload(self) -> None:
        # Taken before the read, so that a change during it is noticed by the next request.
        if (signature := self._signature()) == self._seen:
            return
        try:
            self._model, self.problem = self._read(), None
        except NaivelyError as error:
            self.problem = str(error)
            warn(error.cause, "The server keeps the model that it had.")
        self._seen = signature

    def _read(self) -> Model:
        # Read whole, since `cp` overwrites a file in place.
        try:
            model = store.from_bytes(self.path.read_bytes(), str(self.path))
        except OSError as error:
            cause = f"The model {self.path} cannot be read: {error.strerror}."
            raise NaivelyError(cause, "Check the path and its permissions.") from error
        # An encoder is loaded for the first text, and may be absent from this machine.
        model.posterior(model.read_one(dict.fromkeys(model.schema.names("text"), "text")))
        return model

    def _signature(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

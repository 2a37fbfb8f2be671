"""Files as training data, each read by a worker of a running Dask cluster."""

from __future__ import annotations

import asyncio
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from naively.errors import NaivelyError, NaivelyWarning, missing_extra, warn
from naively.model import Model
from naively.names import listed, match
from naively.sources import Batch, Source
from naively.sources.files import Files
from naively.sources.files.opened import STANDARD_INPUT
from naively.training.data import Folded, Local
from naively.training.pipeline import Task, train

_CONNECT_SECONDS = 5

# What the reader in this thread has warned of, which would otherwise stay in a worker's log.
_heard: ContextVar[list[Warning] | None] = ContextVar("heard", default=None)


def anchored(data: object) -> object:
    """The data with its paths made absolute, since a worker has another working directory."""
    if isinstance(data, list | tuple):
        return [anchored(path) for path in data]
    if isinstance(data, str | os.PathLike) and data != STANDARD_INPUT:
        return Path(data).absolute()
    return data


def train_on_cluster(files: Source, task: Task, address: str) -> Model:
    """Train through the scheduler at `address`, whose workers see the files at the same paths."""
    if not isinstance(files, Files):
        raise NaivelyError(
            "scheduler applies to files, and this data is not one. Leave it out: a Dask "
            "DataFrame runs on the current dask.distributed.Client."
        )
    if not files.repeatable:
        raise NaivelyError(
            "The workers of a cluster cannot read a pipe. Give files, or leave out --scheduler."
        )
    with _connect(address) as client:
        if not client.nthreads():
            message = f"The scheduler at {address} has no workers yet. Waiting for one."
            warn(message)
        return train(_SpreadFiles(files, client), task)


def _connect(address: str) -> Any:
    if not isinstance(address, str) or not address.strip():
        raise NaivelyError(
            f"scheduler (--scheduler) is {address!r:.60}. Give an address such as tcp://HOST:8786."
        )
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "Training with a scheduler") from None
    try:
        # In a thread of its own, since a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _greet(address)).result()
        return Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        cause = "nothing answers as one" if isinstance(error, OSError) else error
        raise NaivelyError(
            f"Cannot reach a Dask scheduler at {address!r}: {cause}. Give the address that "
            "'dask scheduler' prints, such as tcp://HOST:8786."
        ) from error


async def _greet(address: str) -> None:
    """Raise unless Dask answers in time. A Client waits for ever on a port that stays silent."""
    from distributed import Security, rpc

    security = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
    scheduler = rpc(address, connection_args=security)  # type: ignore[no-untyped-call]
    async with asyncio.timeout(_CONNECT_SECONDS), scheduler:
        await scheduler.identity()


class _SpreadFiles:
    """Each file is a shard. The first look is taken on this machine."""

    repeatable = True

    def __init__(self, files: Files, client: Any) -> None:
        self._files, self._client = files, client
        self.name = files.name
        self._warned: set[str] = set()

    def head(self) -> Batch | None:
        # The workers read these rows again, and give the same warnings.
        with warnings.catch_warnings(action="ignore", category=NaivelyWarning):
            return Local(self._files).head()

    def fold(
        self, job: Callable[[Iterable[Batch]], Folded], merge: Callable[[Folded, Folded], Folded]
    ) -> Folded:
        # Imported late, so that a missing Dask is reported as a missing extra.
        from naively.engines.dask_tree import fold_tree

        parts = self._files.parts()
        read = partial(_read, job, parts[0].name, _columns_of(parts[0]))
        shards = [(part,) for part in parts]
        result: Folded
        result, heard = fold_tree(read, partial(_merge, merge), shards, self._client)
        for message in heard:
            if str(message) not in self._warned:
                self._warned.add(str(message))
                warnings.warn(message, stacklevel=2)
        return result


def _columns_of(file: Files) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=NaivelyWarning):
        return list(next(file.batches()).columns)


def _read(
    job: Callable[[Iterable[Batch]], Folded], first: str, columns: list[str], file: Files
) -> tuple[Folded, list[Warning]]:
    if not Path(file.name).exists():
        raise NaivelyError(
            f"A worker has no file {file.name!r}. Put the files where every worker sees them "
            "under the same path."
        )
    # `catch_warnings` is not safe among a worker's threads, so one hook serves them all.
    warnings.showwarning = _hear
    warnings.simplefilter("always", NaivelyWarning)
    heard: list[Warning] = []
    token = _heard.set(heard)
    try:
        return job(_held_to(first, columns, batch) for batch in file.batches()), heard
    finally:
        _heard.reset(token)


def _held_to(first: str, columns: list[str], batch: Batch) -> Batch:
    """The batch with the first file's spelling of each name, so that samples join."""
    spelling = {own: name for name, own in match(columns, batch.columns).items()}
    if batch.first_row == 1 and (extra := [n for n in batch.columns if n not in spelling]):
        message = f"{batch.origin} does not have the same columns as {first}: it adds"
        warn(f"{message} {listed(extra)}.")
    return replace(batch, columns={spelling.get(n, n): cells for n, cells in batch.columns.items()})


def _merge(
    merge: Callable[[Folded, Folded], Folded],
    one: tuple[Folded, list[Warning]],
    other: tuple[Folded, list[Warning]],
) -> tuple[Folded, list[Warning]]:
    return merge(one[0], other[0]), one[1] + other[1]


def _hear(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: TextIO | None = None,
    line: str | None = None,
) -> None:
    heard = _heard.get()
    if heard is not None and isinstance(message, NaivelyWarning):
        heard.append(message)
    else:
        (file or sys.stderr).write(
            warnings.formatwarning(message, category, filename, lineno, line)
        )

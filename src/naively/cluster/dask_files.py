"""Files as training data, each read by a worker of a running Dask cluster."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from naively.base.errors import Message, NaivelyError, missing_extra, warn
from naively.io.batch import Batch, Source
from naively.io.files import Files
from naively.io.opened import STANDARD_INPUT
from naively.model.model import Model
from naively.training.data import Folded, Job, Local, Merge, warning_once
from naively.training.pipeline import Task, train

_CONNECT_SECONDS = 5


def anchored(paths: Sequence[str | os.PathLike[str]]) -> list[str | os.PathLike[str]]:
    """The paths made absolute, since a worker has another working directory."""
    return [path if path == STANDARD_INPUT else Path(path).absolute() for path in paths]


def train_on_cluster(files: Source, task: Task, address: str) -> Model:
    """Train through the scheduler at `address`, whose workers see the files at the same paths."""
    if not isinstance(files, Files):
        raise NaivelyError(
            Message("{scheduler} applies to files, and this data is not one."),
            "Leave it out: a Dask DataFrame runs on the current dask.distributed.Client.",
        )
    if not files.repeatable:
        fix = Message("Give files, or leave out {scheduler}.")
        raise NaivelyError("The workers of a cluster cannot read a pipe.", fix)
    with _connect(address) as client:
        if not client.nthreads():
            warn(f"The scheduler at {address} has no workers yet.", "Waiting for one.")
        with warning_once():
            return train(_DistributedFiles(files, client), task)


def _connect(address: str) -> Any:
    if not isinstance(address, str) or not address.strip():
        problem = Message("{scheduler} is {:.60}.", repr(address))
        raise NaivelyError(problem, "Give an address such as tcp://HOST:8786.")
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "Training with a scheduler") from None
    try:
        # In a thread of its own, since a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _ping(address)).result()
        return Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        cause = "nothing answers as one" if isinstance(error, OSError) else error
        raise NaivelyError(
            f"Cannot reach a Dask scheduler at {address!r}: {cause}.",
            "Give the address that 'dask scheduler' prints, such as tcp://HOST:8786.",
        ) from error


async def _ping(address: str) -> None:
    """Raise unless Dask answers in time. A Client waits for ever on a port that stays silent."""
    from distributed import Security, rpc

    security = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
    scheduler = rpc(address, connection_args=security)  # type: ignore[no-untyped-call]
    async with asyncio.timeout(_CONNECT_SECONDS), scheduler:
        await scheduler.identity()


class _DistributedFiles:
    """Each file is a shard. Column kinds are inferred on this machine."""

    def __init__(self, files: Files, client: Any) -> None:
        self._files, self._client = files, client
        self.name, self.repeatable, self.head = files.name, True, Local(files).head

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        # Imported late, so that a missing Dask is reported as a missing extra.
        from naively.cluster.dask import fold

        return fold(job, merge, _read, [*self._files.parts()], self._client)


def _read(_: int, file: Files) -> Iterator[Batch]:
    if not Path(file.name).exists():
        fix = "Put the files where every worker sees them under the same path."
        raise NaivelyError(f"A worker has no file {file.name!r}.", fix)
    return file.batches()

"""Parsing messages on every core.

The parser is pure Python, so that takes processes. They are started afresh and fed through pipes:
`multiprocessing` would either fork a process that has threads, or run the user's script again.
"""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, islice
from queue import Empty, SimpleQueue

from naively.mail.message import message_row

Rows = list[tuple[bytes, ...]]

# Starting the workers takes about as long as parsing this many chunks.
_CHUNKS_IN_PROCESS = 3
_START = "import sys; sys.path[:] = sys.argv[1:]; from naively.mail.workers import serve; serve()"


def parsed(chunks: Iterable[Sequence[bytes]], charset: str | None, workers: int) -> Iterator[Rows]:
    """The rows of each chunk of messages as UTF-8, in order."""
    chunks = iter(chunks)
    first = list(islice(chunks, _CHUNKS_IN_PROCESS + 1))
    chunks = chain(first, chunks)
    if workers == 1 or len(first) <= _CHUNKS_IN_PROCESS or getattr(sys, "frozen", False):
        yield from (_rows(chunk, charset) for chunk in chunks)
        return
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    with ExitStack() as processes, ThreadPoolExecutor(workers) as threads:

        def parse(chunk: Sequence[bytes]) -> Rows:
            try:
                worker = idle.get_nowait()
            except Empty:
                worker = _start(processes)
            rows = _ask(worker, chunk, charset)
            idle.put(worker)
            return rows

        pending: deque[Future[Rows]] = deque()
        for chunk in chunks:
            pending.append(threads.submit(parse, chunk))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def serve() -> None:
    """A worker's loop, until its input closes."""
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            pickle.dump(_rows(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _rows(chunk: Sequence[bytes], charset: str | None) -> Rows:
    return [tuple(map(str.encode, message_row(raw, charset))) for raw in chunk]


def _start(processes: ExitStack) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    worker = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    # This closes the worker's input and waits for it, even if it has died.
    processes.callback(worker.communicate)
    return worker


def _ask(worker: subprocess.Popen[bytes], chunk: Sequence[bytes], charset: str | None) -> Rows:
    assert worker.stdin
    assert worker.stdout
    try:
        pickle.dump((chunk, charset), worker.stdin)
        worker.stdin.flush()
        rows: Rows = pickle.load(worker.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        # The worker could not start, or was killed.
        return _rows(chunk, charset)
    return rows

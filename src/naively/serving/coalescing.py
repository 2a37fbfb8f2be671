"""Scoring the rows of concurrent requests in one batch, which costs little more than one row."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeAlias

from naively.errors import NaivelyError

Job: TypeAlias = Callable[[list[Any]], list[Any]]
_Waiting: TypeAlias = list[tuple[list[Any], "asyncio.Future[list[Any] | None]"]]


class Coalescer:
    """Joins the calls that are made in one turn of the event loop, so that none waits for more."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, _Waiting] = {}

    async def run(self, key: Hashable, job: Job, rows: list[Any]) -> list[Any]:
        """`job(rows)`. Calls with one `key` must have jobs that give each row the same result."""
        loop = asyncio.get_running_loop()
        if key not in self._waiting:
            loop.call_soon(self._flush, key, job)
        future: asyncio.Future[list[Any] | None] = loop.create_future()
        self._waiting.setdefault(key, []).append((rows, future))
        results = await future
        # After a joint failure each call runs alone, so that only the faulty one is refused.
        return job(rows) if results is None else results

    def _flush(self, key: Hashable, job: Job) -> None:
        waiting, results, start = self._waiting.pop(key), None, 0
        try:
            with suppress(NaivelyError):
                results = job([row for rows, _ in waiting for row in rows])
        finally:
            for rows, future in waiting:
                if not future.done():
                    future.set_result(results and results[start : start + len(rows)])
                start += len(rows)

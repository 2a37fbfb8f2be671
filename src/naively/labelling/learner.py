"""The model behind the labelling page. It learns each answer at once, and retunes on a thread."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from naively.errors import NaivelyError
from naively.labelling.worksheet import Answers, Worksheet
from naively.model import Model
from naively.suggesting.selection import suggest
from naively.training import updates
from naively.training.data import Local
from naively.training.pipeline import Task, train_locally

# Enough suggestions to last until the next fit is done.
_QUEUE = 20
# They come from a random sample of the rows, of at most this size.
_POOL_ROWS, _POOL_BYTES = 10_000, 2**22


@dataclass
class _Fit:
    model: Model | None
    # What the model has learned.
    answers: Answers
    suggestions: deque[int]


class Learner:
    """Only one thread at a time may call it. A model that is being fitted is not shared."""

    def __init__(self, sheet: Worksheet, task: Task) -> None:
        self._sheet, self._task = sheet, task
        self._fit, self._fitted_to = _Fit(None, {}, deque()), Answers()
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[_Fit] | None = None
        # Why the latest fit failed, if it did. Labelling goes on without it.
        self.problem: str | None = None

    def model(self, answers: Answers, skipped: Collection[int]) -> Model | None:
        """The model of exactly these answers. If its tuning is older, a new fit is started."""
        try:
            if self._pending and self._pending.done():
                pending, self._pending = self._pending, None
                self._fit, self.problem = pending.result(), None
            self._catch_up(answers)
        except NaivelyError as error:
            self._fit, self.problem = _Fit(None, {}, deque()), error.text(flags=True)
        is_stale = answers != self._fitted_to or self._is_dry()
        if is_stale and self._pending is None and any(answers.values()):
            self._fitted_to = dict(answers)
            self._pending = self._thread.submit(self._refit, dict(answers), {*answers, *skipped})
        return self._fit.model

    def suggestion(self, done: Collection[int]) -> int | None:
        """The best row to label that is not `done`, if the latest fit has one left."""
        queue = self._fit.suggestions
        while queue and queue[0] in done:
            queue.popleft()
        return queue[0] if queue else None

    def trained(self, answers: Answers, *, tuned: bool = True) -> Model:
        """A new model. Any thread may ask for one."""
        source = self._sheet.labelled(dict(sorted(answers.items())))
        return train_locally(source, replace(self._task, complete=tuned))

    def _is_dry(self) -> bool:
        return not self._fit.suggestions and not self.problem

    def _refit(self, answers: Answers, done: set[int]) -> _Fit:
        model, rows = self.trained(answers), self._sheet.rows
        left = np.setdiff1d(np.arange(rows.size), list(done))
        most = min(_POOL_ROWS, _POOL_BYTES * rows.size // max(rows.nbytes, 1) + _QUEUE)
        pool = np.random.default_rng(len(done)).permutation(left)[:most]
        found = suggest(model, [rows.take(pool)], _QUEUE, 1).positions if len(pool) else []
        return _Fit(model, answers, deque(pool[found].tolist()))

    def _catch_up(self, answers: Answers) -> None:
        fit, sheet = self._fit, self._sheet
        if fit.model is None or not any(answers.values()):
            if not self.problem:
                fit.model = self.trained(answers, tuned=False) if any(answers.values()) else None
                fit.answers = dict(answers)
            return
        schema = fit.model.schema
        # Learning comes first, since a model cannot forget all its rows.
        if new := dict(answers.items() - fit.answers.items()):
            data = Local(sheet.labelled(new))
            fit.model = updates.add(*updates.to_learn(fit.model, data, schema, 1))
        if gone := dict(fit.answers.items() - answers.items()):
            counts = updates.to_forget(fit.model, Local(sheet.labelled(gone)), schema, 1)
            fit.model = updates.subtract(fit.model, counts)
        fit.answers = dict(answers)

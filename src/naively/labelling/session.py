"""One sitting at the labelling page: which row comes next, and what each action does."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from naively import store
from naively.auditing.label_audit import audit
from naively.deciding.tagging import decider_for
from naively.errors import NaivelyError
from naively.labelling import cards
from naively.labelling.learner import Learner
from naively.labelling.ledger import Ledger
from naively.labelling.worksheet import Answers, Worksheet
from naively.schema import Rows, Schema, infer_schema
from naively.schema.doubts import check_some_column, warn_of_doubts
from naively.sources import Source
from naively.training.pipeline import Task
from naively.writers import open_writer

# Suggested rows are the hard ones, so one row in this many is random, to measure accuracy.
_CHECK_EVERY = 5
_LISTED = 30


class Session:
    """Only one thread at a time may call it, apart from the methods that take `answers`."""

    def __init__(self, source: Source, task: Task, labels: Path) -> None:
        assert task.label is not None, "the command line requires it"
        self._sheet = Worksheet(source, task.label, task.multilabel)
        self.ledger = Ledger(self._sheet, labels)
        self._schema = _schema_of(self._sheet, task)
        self.ledger.warn_of_quotes(self._schema.names("category"))
        self._task = replace(task, label=self._sheet.label, threads=1, schema=self._schema)
        self._learner = Learner(self._sheet, self._task)
        self._random_order = np.random.default_rng(0).permutation(self._sheet.rows.size).tolist()
        # The row on show, which stays until it is answered, and whether it is a random one.
        self._next: tuple[int, bool] | None = None

    def view(self, position: int | None = None) -> dict[str, Any]:
        """The progress, with the row at `position` or else the next row, if any is left."""
        ledger, skipped = self.ledger, self.ledger.skipped
        model = self._learner.model(ledger.answers, skipped)
        done = ledger.answers.keys() | skipped
        if self._next is None or self._next[0] in done:
            self._next = self._choose(done)
        if position is None and self._next:
            position = self._next[0]
        row = None
        if position is not None:
            row = cards.card(self._sheet, self._schema, model, self.checked(position))
            row |= {"answer": ledger.answers.get(position), "random": self._is_check(position)}
        names = {"label": self._sheet.label, "file": str(ledger.path)}
        progress = cards.progress(self._sheet, ledger)
        state = {"row": row, "multilabel": bool(self._sheet.form), "problem": self._learner.problem}
        return names | progress | state

    def answer(self, position: int, names: list[str]) -> None:
        ledger, was_right = self.ledger, None
        model = self._learner.model(ledger.answers, ledger.skipped)
        if model and self._is_check(self.checked(position)):
            row = Rows(model.schema, self._sheet.rows.slice(position, position + 1))
            was_right = set(cards.predict(model, row)[1]) == set(names)
        ledger.answer(self.checked(position), names, was_right)

    def undo(self) -> int:
        was_check = bool(self.ledger.steps) and self.ledger.steps[-1].was_right is not None
        position = self.ledger.undo()
        self._next = position, was_check
        return position

    def search(self, query: str) -> dict[str, Any]:
        """The first rows that match, with those that have no label before the others."""
        found, answers = self._sheet.search(query), self.ledger.answers
        first = found[np.argsort(np.isin(found, list(answers)), kind="stable")[:_LISTED]]
        return {"total": len(found), "rows": [self._line(p, answers) for p in first.tolist()]}

    def review(self, answers: Answers) -> dict[str, Any]:
        """The labels that `audit` doubts."""
        if len(set(answers.values())) < 2:
            return {"total": 0, "rows": []}
        found, positions = audit(self._sheet.labelled(answers), self._task, explain=0), [*answers]
        rows = [
            self._line(positions[each.position], answers)
            | {"likely": str(each.likely), "probability": each.probability}
            for each in found.suspects[:_LISTED]
        ]
        return {"total": len(found.suspects), "rows": rows}

    def save_model(self, answers: Answers, path: Path) -> None:
        store.save(self._learner.trained(_some(answers)), path)

    def save_predictions(self, answers: Answers, path: Path) -> None:
        """Write the rows that have no label, with all their columns and a prediction."""
        rows = self._sheet.rows
        decider = decider_for(self._learner.trained(_some(answers)), keep=list(rows.columns))
        rest = rows.take(np.setdiff1d(np.arange(rows.size), list(answers)))
        with open_writer(path) as writer:
            for table in decider.tables([rest]):
                writer.write(table)

    def checked(self, position: int) -> int:
        if not 0 <= position < self._sheet.rows.size:
            raise NaivelyError(f"There is no row at position {position}.")
        return position

    def _choose(self, done: set[int]) -> tuple[int, bool] | None:
        is_due = len(self.ledger.answers) % _CHECK_EVERY == _CHECK_EVERY - 1
        if not is_due and (suggested := self._learner.suggestion(done)) is not None:
            return suggested, False
        return next(((each, True) for each in self._random_order if each not in done), None)

    def _is_check(self, position: int) -> bool:
        return self._next == (position, True) and position not in self.ledger.answers

    def _line(self, position: int, answers: Answers) -> dict[str, Any]:
        text = cards.summary(self._sheet, self._schema, position)
        return {"position": position, "text": text, "answer": answers.get(position)}


def _schema_of(sheet: Worksheet, task: Task) -> Schema:
    """The columns' kinds, from all the rows, since the first few labelled ones would mislead."""
    options, rows = task.options, sheet.rows
    schema = infer_schema(
        rows, label=None, columns=options.columns, missing=options.missing, plain=options.plain
    )
    check_some_column(schema, rows.origin)
    warn_of_doubts(schema)
    everything = Rows(schema, rows)
    everything.check_kinds()
    for name in (*schema.names("number"), *schema.names("date")):
        everything.numbers(name)
    # The person chose these classes, so none is doubted as a total or an empty cell.
    return msgspec.structs.replace(schema, label=sheet.label, label_asked=True)


def _some(answers: Answers) -> Answers:
    if not any(answers.values()):
        raise NaivelyError("There is no model yet.", "Label some rows first.")
    return answers

"""The labelling page: which row comes next, what is shown of it, and what each action does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from naively.answer.decisions import Decider
from naively.answer.display import counted
from naively.answer.explanation import Explanation
from naively.answer.reasons import Reason
from naively.apps.learner import Learner, guesses
from naively.apps.server import Endpoint
from naively.apps.worksheet import Ledger, Worksheet
from naively.base.errors import NaivelyError, shown
from naively.export.report.columns import word_evidence, word_tokenizers
from naively.io.batch import Source
from naively.io.writers import write_table
from naively.model import Tokenizer, storage
from naively.schema import Rows, Schema, infer_schema
from naively.schema.inference import check_some_column, warn_of_doubts
from naively.training.data import Task
from naively.training.self_training import check_self_training

# Suggested rows are the hard ones, so one row in this many is random, to measure accuracy.
_CHECK_EVERY = 5
_LISTED, _SUMMARY, _SHOWN_CLASSES = 30, 240, 20
# A longer text is shown whole, but only this much of it is coloured.
_COLOURED = 20_000
_MAX_LOG_ODDS = 100


def outputs_of(labels: Path) -> tuple[Path, Path]:
    """Where the model and the predictions are saved, beside the file of labels."""
    return labels.with_suffix(".naively"), labels.with_stem(f"{labels.stem}-predictions")


class Session:
    """Actions run on the event loop, one at a time. Long ones get a thread, and a snapshot.

    Each change names the `state` of the view that it was made from, and a stale one is refused.
    It gives the view that follows, of the row at `position` if the page has one open.
    """

    def __init__(self, source: Source, task: Task, labels: Path) -> None:
        assert task.label is not None, "the command line requires it"
        self._sheet = Worksheet(source, task.label, task.multilabel)
        self.ledger = Ledger(self._sheet, labels, map(str, task.classes))
        self._schema = _schema_of(self._sheet, task)
        task = task.replace(label=self._sheet.label, schema=self._schema)
        self.learner = Learner(self.ledger, task)
        self._random_order = np.random.default_rng(1).permutation(self._sheet.rows.size).tolist()
        # The row on show, which stays until it is answered, and whether it is a random one.
        self._next: tuple[int, bool] | None = None
        # Even those that only read need the token, since they show the user's data.
        self.endpoints = {
            "/view": Endpoint(self.view, writes=True),
            "/answer": Endpoint(self.answer, writes=True),
            "/undo": Endpoint(self.undo, writes=True),
            "/class": Endpoint(self.rename, writes=True),
            "/list": Endpoint(self.listed, writes=True),
            "/save": Endpoint(self.save, writes=True),
            "/accuracy": Endpoint(self.accuracy, writes=True),
        }

    def view(self, position: int | None = None) -> dict[str, Any]:
        """The progress, with the row at `position` or else the next row, if any is left."""
        ledger, accuracy = self.ledger, self.learner.accuracy()
        if self._next is None or self._next[0] in ledger.answers:
            self._next = self._choose()
        if position is None or not 0 <= position < self._sheet.rows.size:
            position = self._next[0] if self._next else None
        counts = Counter(name for answer in ledger.answers.values() for name in answer)
        return {
            "label": self._sheet.label,
            "file": str(ledger.path),
            "multilabel": bool(self._sheet.form),
            "state": ledger.state(),
            "rows": self._sheet.rows.size,
            "labelled": len(ledger.answers),
            "skipped": len(ledger.skipped),
            "classes": [(name, counts[name]) for name in ledger.classes],
            "can_undo": bool(ledger.steps),
            "accuracy": accuracy,
            "row": None if position is None else self._card(position),
            "problem": self.learner.problem,
        }

    def answer(self, state: int, position: int, classes: list[str] | None) -> dict[str, Any]:
        """Label a row, or with None skip it."""
        self._check(state, position)
        if not 0 <= position < self._sheet.rows.size:
            raise NaivelyError(f"There is no row at position {position}.")
        if classes is None:
            self.ledger.skip(position)
        else:
            score = self.learner.score() if self._is_drawn(position) else None
            self.ledger.answer(position, classes, score)
        if self._next and self._next[0] == position:
            self._next = None
        return self.view()

    def undo(self, state: int, position: int | None = None) -> dict[str, Any]:
        """Take back the last step, and show its row if it has one."""
        self._check(state)
        if (step := self.ledger.undo()).position is not None:
            position, self._next = step.position, (step.position, step.drawn is not None)
        return self.view(position)

    def rename(
        self,
        state: int,
        former: str,
        name: str | None,
        merge: bool = False,
        position: int | None = None,
    ) -> dict[str, Any]:
        """Rename a class, or with None remove it. A name that is taken needs `merge`."""
        self._check(state)
        if name is None:
            self.ledger.remove(former)
            return self.view(position)
        name, rows = self.ledger.checked(name), counted(len(self.ledger.rows_of(former)), "row")
        if name != former and name in self.ledger.classes and not merge:
            question = f"Merge {shown(former)}, with its {rows}, into it?"
            raise HTTPException(409, f"There is a class {shown(name)} already. {question}")
        self.ledger.rename(former, name)
        return self.view(position)

    async def listed(
        self,
        which: Literal["search", "skipped", "mistakes", "doubts"],
        query: Annotated[str, Meta(max_length=200)] = "",
        start: Annotated[int, Meta(ge=0)] = 0,
    ) -> dict[str, Any]:
        """A page of rows, and how many labels the model disputes in all."""
        is_review = which in ("mistakes", "doubts")
        while is_review and (fit := self.learner.refresh()):
            await run_in_threadpool(wait, [fit])
        answers, doubts = self.ledger.answers, self.learner.doubts()
        if which == "search":
            found = sorted(self._sheet.search(query).tolist(), key=lambda each: each in answers)
        elif which == "skipped":
            found = self.ledger.skipped
        else:
            found = [each for each in doubts if which == "doubts" or doubts[each] > 1]
            found.sort(key=lambda each: (-doubts[each], each))
        start, rows = min(start, max(len(found) - 1, 0)) // _LISTED * _LISTED, []
        for each in found[start : start + _LISTED]:
            row = {"position": each, "text": self._summary(each), "answer": answers.get(each)}
            if is_review:
                guess = self.learner.fit.verdicts[each]
                row |= {"guess": guess.answer, "probability": float(guess.probabilities.max())}
            rows.append(row)
        page = {"start": start, "page": _LISTED, "rows": rows}
        return page | {"total": len(found), "disputed": len(doubts)}

    async def save(self, what: Literal["model", "predictions"]) -> dict[str, Any]:
        """Write the model, or the rows that have no label with their columns and a prediction."""
        answers, rows = dict(self.ledger.answers), self._sheet.rows
        model = await run_in_threadpool(self.learner.trained, answers)
        for_model, for_table = outputs_of(self.ledger.path)
        if what == "model":
            await run_in_threadpool(storage.save, model, for_model)
            return {"file": str(for_model)}
        rest = [rows.take(self._sheet.others(answers))]
        tables = Decider(model, keep=list(rows.columns)).tables(rest)
        await run_in_threadpool(write_table, for_table, tables)
        return {"file": str(for_table)}

    async def accuracy(self) -> dict[str, Any]:
        """The accuracy, once the fit that is under way has ended."""
        if fit := self.learner.refresh():
            await run_in_threadpool(wait, [fit])
        return self.learner.accuracy()

    def _check(self, state: int, position: int | None = None) -> None:
        if state != self.ledger.state(position):
            cause = "The labels were changed elsewhere, as in another tab, so this was not saved."
            raise HTTPException(412, f"{cause} The page now shows them as they are.")

    def _choose(self) -> tuple[int, bool] | None:
        """A suggested row or a random one. When none is left, the skipped rows come again."""
        skipped = self.ledger.skipped
        done = {*self.ledger.answers, *skipped}
        is_due = len(self.ledger.answers) % _CHECK_EVERY == _CHECK_EVERY - 1
        suggested = [each for each in self.learner.fit.suggestions if each not in done]
        if suggested and not is_due:
            return suggested[0], False
        again = (skipped[0], False) if skipped else None
        return next(((each, True) for each in self._random_order if each not in done), again)

    def _is_drawn(self, position: int) -> bool:
        return self._next == (position, True) and position not in self.ledger.answers

    def _card(self, position: int) -> dict[str, Any]:
        """The model's guess for a row, and its cells in pieces, with their log odds for it."""
        model = self.learner.model(position)
        batch = self._sheet.rows.slice(position, position + 1)
        row = Rows(model.schema if model else self._schema, batch)
        why = Explanation(model, row) if model else None
        guess = next(guesses(model, batch)) if model else None
        reasons, tokenizers = why.reasons if why else (), word_tokenizers(model) if model else {}
        cells = [
            {"name": c.name, "kind": c.kind, "pieces": _pieces(row, c.name, reasons, tokenizers)}
            for c in row.schema.columns
        ]
        chances = zip(guess.names, guess.probabilities.tolist(), strict=True) if guess else ()
        return {
            "position": position,
            "state": self.ledger.state(position),
            "answer": self.ledger.answers.get(position),
            "random": self._is_drawn(position),
            "skipped": position in self.ledger.skipped,
            "cells": cells,
            "guess": guess.answer if guess else None,
            "probabilities": Counter(dict(chances)).most_common(_SHOWN_CLASSES),
            "note": why.note if why else "",
        }

    def _summary(self, position: int) -> str:
        """A row on one line, with its texts first."""
        row = Rows(self._schema, self._sheet.rows.slice(position, position + 1))
        names = dict.fromkeys((*self._schema.names("text"), *self._schema.used, *row.batch.columns))
        line = " · ".join(filter(None, (row.cell(name, 0)[: _SUMMARY + 1] for name in names)))
        return line if len(line) <= _SUMMARY else f"{line[:_SUMMARY]}…"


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
    if task.guessing:
        labelled = schema.replace(multilabel=task.multilabel)
        check_self_training(task.guessing, labelled, options, "text")
    # The person chose these classes, so none is doubted as a total or an empty cell.
    return schema.replace(label=sheet.label, label_asked=True)


def _pieces(
    row: Rows, column: str, reasons: Sequence[Reason], tokenizers: Mapping[str, Tokenizer]
) -> list[tuple[str, float]]:
    text, own = row.cell(column, 0), [reason for reason in reasons if reason.column == column]
    if column not in tokenizers or not own:
        return [(text, float(np.clip(sum(r.log_odds for r in own), -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))]
    pieces = word_evidence(tokenizers[column], text[:_COLOURED], own)
    return [*pieces, (text[_COLOURED:], 0.0)] if len(text) > _COLOURED else pieces

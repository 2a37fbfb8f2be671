"""Everything that the person has said. A change is on disk before it takes effect."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from naively.atomic import replacing
from naively.errors import NaivelyError, warn
from naively.labelling.worksheet import Answer, Answers, Worksheet
from naively.names import shown
from naively.schema import canonical
from naively.writers.csv_writer import like_formulas

_MAX_NAME = 200


class Step(msgspec.Struct, frozen=True, array_like=True):
    """An answer or a skip, with what `undo` restores."""

    position: int
    before: Answer | None
    skipped: bool = False
    # For a row that was drawn at random: whether the model had guessed the answer.
    was_right: bool | None = None


class _History(msgspec.Struct, frozen=True):
    # Positions mean nothing for data with another checksum.
    checksum: int
    classes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()


class Ledger:
    """The labels file holds the answers. A hidden file beside it holds what is only convenient:
    the order of the classes, and the steps, which give undo, the skips and the learning curve.
    """

    def __init__(self, sheet: Worksheet, path: Path) -> None:
        self._sheet, self.path = sheet, path
        self._history_path = path.with_name(f".{path.name}.history")
        self._written = _checksum(path)
        self.answers = sheet.resume(path)
        history = _History(sheet.checksum)
        with suppress(OSError, msgspec.DecodeError):
            saved = msgspec.json.decode(self._history_path.read_bytes(), type=_History)
            is_current = saved.checksum == sheet.checksum and (
                path.exists() or all(step.skipped for step in saved.steps)
            )
            history = saved if is_current else replace(history, classes=saved.classes)
        used = sorted({name for answer in self.answers.values() for name in answer})
        self._history = replace(history, classes=_distinct(*history.classes, *used))

    @property
    def classes(self) -> tuple[str, ...]:
        return self._history.classes

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._history.steps

    @property
    def skipped(self) -> set[int]:
        return {step.position for step in self.steps if step.skipped} - self.answers.keys()

    def answer(self, position: int, names: Iterable[str], was_right: bool | None) -> None:
        answer = tuple(sorted({self._checked(name) for name in names}))
        if len(answer) != 1 and not self._sheet.form:
            raise NaivelyError("A row takes one class.")
        step = Step(position, self.answers.get(position), was_right=was_right)
        classes = _distinct(*self.classes, *answer)
        self._commit(self.answers | {position: answer}, classes, (*self.steps, step))

    def skip(self, position: int) -> None:
        step = Step(position, self.answers.get(position), skipped=True)
        self._commit(self.answers, self.classes, (*self.steps, step))

    def undo(self) -> int:
        """Take back the last step, and give its row."""
        if not self.steps:
            raise NaivelyError("There is nothing to undo.")
        step, answers = self.steps[-1], dict(self.answers)
        answers.pop(step.position, None)
        answers |= {} if step.before is None else {step.position: step.before}
        self._commit(answers, _distinct(*self.classes, *step.before or ()), self.steps[:-1])
        return step.position

    def add_class(self, name: str) -> None:
        self._commit(self.answers, _distinct(*self.classes, self._checked(name)), self.steps)

    def rename(self, old: str, new: str) -> None:
        """Rename a class. If the new name is taken, the two classes become one."""
        if old not in self.classes:
            raise NaivelyError(f"There is no class {shown(old)}.")
        new = self._checked(new)

        def renamed(answer: Answer) -> Answer:
            return tuple(sorted({new if name == old else name for name in answer}))

        self._commit(
            {position: renamed(answer) for position, answer in self.answers.items()},
            _distinct(*(new if name == old else name for name in self.classes)),
            tuple(replace(s, before=s.before and renamed(s.before)) for s in self.steps),
        )

    def _commit(self, answers: Answers, classes: tuple[str, ...], steps: tuple[Step, ...]) -> None:
        history = replace(self._history, classes=classes, steps=steps)
        if answers != self.answers:
            # A file that is gone holds nothing to lose, and is written again.
            if _checksum(self.path) not in (None, self._written):
                raise NaivelyError(
                    f"Another program has changed {self.path}, so this change was not saved.",
                    "Stop `naively label` and run it again, to go on from that file.",
                )
            self._sheet.save(self.path, answers)
            self.answers, self._written = answers, _checksum(self.path)
        with replacing(self._history_path) as file:
            file.write(msgspec.json.encode(history))
        self._history = history

    def _checked(self, name: str) -> str:
        text, form = canonical(" ".join(name.split())), self._sheet.form
        if not 0 < len(text) <= _MAX_NAME:
            raise NaivelyError(f"The name of a class takes 1 to {_MAX_NAME} characters.")
        if form and form.separator and form.separator in text:
            raise NaivelyError(f"The name of a class cannot hold the separator {form.separator!r}.")
        is_whole_cell = not form or form.separator
        if is_whole_cell and text not in self.classes and self._altered(pa.array([text])):
            raise NaivelyError(
                f"A spreadsheet would take the name {shown(text)} in {self.path} for a formula.",
                "Start it with another character, or save the labels as .jsonl or .xlsx.",
            )
        return text

    def warn_of_quotes(self, categories: Iterable[str]) -> None:
        """Warn if `train` would read a column's name, a category or a class with a quote."""
        texts = self._sheet.texts
        exact = pa.array([*texts.schema.names, *self.classes]), *map(texts.column, categories)
        if cell := next(filter(None, map(self._altered, exact)), None):
            warn(
                f"{self.path} will have a quote before {shown(cell)}, which a spreadsheet would "
                "take for a formula. `naively train` reads the quote as part of it.",
                "Save the labels as .jsonl or .xlsx instead.",
            )

    def _altered(self, cells: pa.Array) -> str | None:
        """The first of these that the labels file cannot hold as it is."""
        if self.path.suffix.lower() not in (".csv", ".tsv"):
            return None
        return next(iter(cells.filter(like_formulas(cells))[:1].to_pylist()), None)


def _checksum(path: Path) -> int | None:
    try:
        return zlib.crc32(path.read_bytes())
    except OSError:
        return None


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))

"""The rows to label, and everything that the person has said of them, which is kept on disk."""

import hashlib
import re
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base.atomic import replacing
from naively.base.errors import Message, NaivelyError, Option, listed, shown, warn
from naively.base.types import Offsets, Record
from naively.io.batch import Batch, Source, concatenate
from naively.io.cells import as_array, is_nested, to_mask
from naively.io.files import open_files
from naively.io.opened import read_options
from naively.io.writers import as_text, write_table
from naively.schema import LabelForm, Rows, Schema, canonical
from naively.schema.labels import joined_labels
from naively.schema.multilabel import multilabelled

# The classes of one row.
Answer: TypeAlias = tuple[str, ...]
# Answers by the position of their row.
Answers: TypeAlias = dict[int, Answer]
# The labels in a file, in its order, by the digest of their row's cells.
_Saved: TypeAlias = dict[str, list[Answer | None]]

MAX_BYTES = 2**30
_MAX_NAME = 200


class Worksheet:
    """The rows of the data without their label column. Nothing in it changes after `read`.

    A row's position holds for one run. Its identity, which outlasts a restart and changes to the
    other rows, is a digest of its cells and the number of equal rows above it.
    """

    def __init__(self, source: Source, label: str, form: LabelForm | None) -> None:
        # Set when a row may have any number of classes.
        self.form = form
        whole = _whole(source)
        if whole.matrix is not None or not whole.size:
            raise NaivelyError(f"{source.name} has no rows that a person could read and label.")
        self.label = whole.name_of(label) or label
        self.rows, given = self._split(whole)
        self._given = {row: answer for row, answer in given.items() if answer}
        self._digests = _digests(self.rows)
        self._copies: dict[str, list[int]] = defaultdict(list)
        for position, digest in enumerate(self._digests):
            self._copies[digest].append(position)

    def identity(self, position: int) -> tuple[str, int]:
        digest = self._digests[position]
        return digest, bisect_left(self._copies[digest], position)

    def position(self, digest: str, copy: int) -> int | None:
        copies = self._copies.get(digest, [])
        return copies[copy] if copy < len(copies) else None

    def read(self, path: Path) -> _Saved:
        """The labels saved at `path`. A row that the data no longer has is appended to it."""
        saved: _Saved = defaultdict(list)
        if not path.exists() or not path.stat().st_size:
            return saved
        options = read_options(multilabel="all" if self.form else None)
        source = open_files([path], options, expect=[self.label], label=self.label)
        rows, labels = self._split(_whole(source))
        names = list(self.rows.columns)
        if rows.size and set(rows.columns) != set(names):
            raise NaivelyError(
                f"{path} has the columns {listed(rows.columns)}, so it is for other data.",
                f"Give it the columns {listed(names)}, or choose another name for the labels.",
            )
        digests, lost = _digests(rows), []
        if not self._copies.keys() >= set(digests):
            digests = self._respelt(rows, digests)
        for row, digest in enumerate(digests):
            saved[digest].append(labels.get(row))
            if len(saved[digest]) > len(self._copies[digest]):
                lost.append(row)
                self._copies[digest].append(len(self._digests))
                self._digests.append(digest)
        if lost:
            warn(
                f"{path} has labelled rows that the data lacks, such as its row {lost[0] + 1}: "
                f"{len(lost):,} of {rows.size:,}. They are kept."
            )
            self.rows = concatenate([_as_texts(self.rows), _as_texts(rows.take(lost))])
        return saved

    def placed(self, saved: _Saved, remembered: Mapping[int, Answer | None]) -> Answers:
        """The labels in the data, overridden by the saved ones.

        The file cannot tell equal rows apart, so their labels go to those `remembered` to have one.
        """
        answers, known = dict(self._given), {**self._given, **remembered}
        for digest, labels in saved.items():
            places = sorted(self._copies[digest], key=lambda place: place not in known)
            places = sorted(places[: len(labels)])
            # Sorting the file may have reordered them.
            former = [known.get(place) for place in places]
            ordered = former if Counter(former) == Counter(labels) else labels
            pairs = zip(places, ordered, strict=True)
            answers |= {place: label for place, label in pairs if label is not None}
        return answers

    def labelled(self, answers: Mapping[int, Answer], *, then_the_rest: bool = False) -> Source:
        """The answered rows with their labels, in the order of `answers`."""
        labels = self._cells(answers.values())
        rows = self.rows.take(list(answers)).with_columns({self.label: labels})
        if then_the_rest:
            rows = concatenate([rows, self.rows.take(self.others(answers))])
        return Source(lambda: iter([rows]), "the labelled rows")

    def others(self, positions: Iterable[int]) -> Offsets:
        """The positions of all the rows but these."""
        return np.setdiff1d(np.arange(self.rows.size), list(positions))

    def save(self, path: Path, answers: Answers) -> None:
        """Replace the file of labelled rows. Cells are text, so that each format returns them."""
        if not answers:
            path.unlink(missing_ok=True)
            return
        rows = sorted(answers)
        labels = self._cells([answers[row] for row in rows])
        write_table(path, [self._texts.take(rows).append_column(self.label, labels)])

    def search(self, query: str) -> Offsets:
        """The positions of the rows that hold every word of the query, in any letter case."""
        found = np.ones(self.rows.size, bool)
        for word in query.split():
            found &= to_mask(pc.match_substring(self._lines, pc.utf8_lower(word).as_py()))
        return np.flatnonzero(found)

    @cached_property
    def _texts(self) -> pa.RecordBatch:
        return pa.record_batch(dict(_as_texts(self.rows).columns))

    @cached_property
    def checksum(self) -> int:
        """Of the rows and their order."""
        lines = self._lines
        return zlib.crc32(lines.buffers()[2], zlib.crc32(pc.binary_length(lines).buffers()[1]))

    @cached_property
    def _lines(self) -> pa.Array:
        blank = pa.nulls(self.rows.size, pa.large_string())
        texts = _as_texts(_with_arrow_times(self.rows)).columns.values()
        cells = [as_array(each).cast(blank.type) for each in texts]
        gap = pa.scalar(" ", blank.type)
        lines = pc.binary_join_element_wise(blank, *cells, gap, null_handling="replace")
        return pc.utf8_lower(lines)

    def _respelt(self, saved: Batch, digests: list[str]) -> list[str]:
        """The saved rows' digests. One that only respells a single row of the data gets that row's.

        A spreadsheet respells numbers and dates, and older files hold times as Arrow spells them.
        """
        alike, ours = defaultdict(set), _digests(_with_arrow_times(self.rows), _value_of)
        for values, digest in zip(ours, self._digests, strict=True):
            alike[values].add(digest)
        return [
            min(alike[values]) if len(alike[values]) == 1 and digest not in self._copies else digest
            for values, digest in zip(_digests(saved, _value_of), digests, strict=True)
        ]

    def _cells(self, answers: Collection[Answer]) -> pa.Array:
        if self.form is None:
            return pa.array([name for (name,) in answers], pa.string())
        if separator := self.form.separator:
            return pa.array([separator.join(each) or "[]" for each in answers], pa.string())
        return pa.array(list(answers), pa.list_(pa.string()))

    def _split(self, batch: Batch) -> tuple[Batch, Answers]:
        """The rows without their label column, and the answers that it holds."""
        columns, answers = dict(batch.columns), Answers()
        cells = columns.pop(self.label, None)
        if cells is not None and self.form:
            found = multilabelled(Rows(Schema((), self.label, multilabel=self.form), batch))
            names = np.array([canonical(value) for value in found.values], object)
            sets = np.split(names[found.sets.indices], found.sets.offsets[1:-1])
            answers = {row: tuple(sorted(each)) for row, each in enumerate(sets)}
        elif cells is not None:
            if is_nested(cells):
                cause = f"{batch.origin}: column {shown(self.label)} holds lists of labels."
                raise NaivelyError(cause, Message("Pass {multilabel}.", multilabel="all"))
            given = map(canonical, as_array(cells).to_pylist())
            answers = {row: (name,) for row, name in enumerate(given) if name}
        return Batch(columns, batch.size, batch.origin), answers


def _whole(source: Source) -> Batch:
    batches, size = [], 0
    for batch in source.batches():
        batches.append(batch)
        if (size := size + batch.nbytes) > MAX_BYTES:
            cause = f"{source.name} holds over {MAX_BYTES >> 30} GB, which is the limit to label."
            raise NaivelyError(cause, "Give a sample of its rows.")
    return concatenate(batches) if batches else Batch({}, 0)


def _as_texts(batch: Batch) -> Batch:
    """The cells as they are saved, with lists and objects as JSON."""
    texts = {name: as_text(as_array(cells)) for name, cells in batch.columns.items()}
    return Batch(texts, batch.size, batch.origin)


def _with_arrow_times(batch: Batch) -> Batch:
    arrays = {name: as_array(cells) for name, cells in batch.columns.items()}
    is_time = pa.types.is_time, pa.types.is_duration
    times = {name: each for name, each in arrays.items() if any(f(each.type) for f in is_time)}
    return batch.with_columns({name: each.cast(pa.string()) for name, each in times.items()})


def _text_of(cell: str) -> str:
    """A cell without the spaces and leading quotes that saving may change."""
    return " ".join(cell.lstrip("'").split())


def _value_of(cell: str) -> str:
    """What a spreadsheet keeps of a cell: a number's value, and a date's fields in any order."""
    text = _text_of(cell).casefold()
    with suppress(ArithmeticError):
        return str(Decimal(text.replace(",", ".")).normalize())
    if not re.fullmatch(r"\d+(?:[-/.: t]\d+){1,6}", text):
        return text
    return repr(sorted(filter(None, map(float, re.findall(r"\d+", text)))))


def _digests(batch: Batch, read: Callable[[str], str] = _text_of) -> list[str]:
    """A hash of what `read` makes of each row's cells."""
    columns = (as_text(as_array(batch.columns[name])).to_pylist() for name in sorted(batch.columns))
    cells = ([read(cell or "") for cell in each] for each in columns)
    lines = map("\n".join, zip(*cells, strict=True)) if batch.columns else [""] * batch.size
    return [hashlib.blake2b(line.encode(), digest_size=8).hexdigest() for line in lines]


class Score(Record, array_like=True):
    """With this many labels, the model was right on `right` of the `rows` drawn at random."""

    labels: int
    right: int
    rows: int


class Step(Record, array_like=True):
    """An answer, a skip or, with no position, a change to the classes; and what `undo` restores."""

    position: int | None
    before: Answer | None = None
    skipped: bool = False
    # Not None if the row was drawn at random. Older files hold False for some of those.
    drawn: bool | None = None
    score: Score | None = None
    # The former classes, if they changed, and the former answers of a renamed class's rows.
    classes: tuple[str, ...] | None = None
    renamed: Answers = {}

    @property
    def is_answer(self) -> bool:
        return self.position is not None and not self.skipped


class _History(Record):
    checksum: int
    classes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    form: LabelForm | None = None
    # The identity and the answer of each row that a step names. Older files lack them, and their
    # positions hold only for data with the same checksum.
    rows: dict[int, tuple[tuple[str, int], Answer | None]] = {}
    # The classes that were given at any start. One that was renamed since does not come back.
    given: tuple[str, ...] = ()

    def following(self, sheet: Worksheet) -> tuple[tuple[Step, ...], dict[int, Answer | None]]:
        """The steps and the answers that they left, at the positions that their rows now have."""
        if not self.rows:
            steps = self.steps if self.checksum == sheet.checksum else ()
            answered = (s.position for s in steps if s.position is not None and not s.skipped)
            return steps, dict.fromkeys(answered)
        found = {old: sheet.position(*identity) for old, (identity, _) in self.rows.items()}
        moved = {old: new for old, new in found.items() if new is not None}
        steps = tuple(
            step.replace(
                position=None if step.position is None else moved[step.position],
                renamed={moved[old]: was for old, was in step.renamed.items() if old in moved},
            )
            for step in self.steps
            if step.position is None or step.position in moved
        )
        answers = {new: self.rows[old][1] for old, new in moved.items()}
        return steps, {new: answer for new, answer in answers.items() if answer is not None}


class Ledger:
    """The labels file holds the answers. A hidden file beside it holds the order of the classes,
    and the steps, which give undo, the skips, the learning curve and the places of equal rows.
    """

    def __init__(self, sheet: Worksheet, path: Path, given: Iterable[str] = ()) -> None:
        self.sheet, self.path = sheet, path
        self._history_path = path.with_name(f".{path.name}.history")
        self._written = _checksum(path)
        history = _History(0)
        with suppress(OSError, msgspec.DecodeError):
            history = msgspec.json.decode(self._history_path.read_bytes(), type=_History)
        if not path.exists() and any(step.is_answer for step in history.steps):
            history = _History(0, history.classes, given=history.given)
        if history.form and history.form != sheet.form and path.exists():
            raise self._needs_form(history.form.separator)
        saved = sheet.read(path)
        self.steps, remembered = history.following(sheet)
        self.answers = sheet.placed(saved, remembered)
        new = [name for name in given if name not in history.given]
        self._given, typed = (*history.given, *new), _with_used((*history.classes, *new), {})
        self.classes = _with_used(typed, self.answers)
        if not sheet.form:
            self._check_single(len(typed))

    @property
    def skipped(self) -> list[int]:
        """The skipped rows that still have no label, the one skipped longest ago first."""
        latest = dict.fromkeys(step.position for step in reversed(self.steps) if step.skipped)
        return [each for each in reversed(latest) if each is not None and each not in self.answers]

    @property
    def drawn(self) -> set[int]:
        """The labelled rows that were drawn at random."""
        return self.answers.keys() & {s.position for s in self.steps if s.drawn is not None}

    def state(self, position: int | None = None) -> int:
        """A checksum of what an answer to this row rests on or, with none, of everything."""
        seen = (self.steps, len(self.answers)) if position is None else self.answers.get(position)
        return zlib.crc32(msgspec.json.encode((self.classes, seen)), self.sheet.checksum)

    def answer(self, position: int, names: Iterable[str], score: Score | None = None) -> None:
        """`score` is given for a row that was drawn at random."""
        answer = tuple(sorted({self.checked(name) for name in names}))
        if len(answer) != 1 and not self.sheet.form:
            raise NaivelyError("A row takes one class.")
        drawn = True if score else None
        step = Step(position, self.answers.get(position), drawn=drawn, score=score)
        self._take(step, {position: answer}, (*self.classes, *answer))

    def skip(self, position: int) -> None:
        self._take(Step(position, skipped=True), {}, self.classes)

    def rename(self, old: str, new: str) -> None:
        """Rename a class. If the new name is taken, the two classes become one."""
        rows, swap = self.rows_of(old), {old: self.checked(new)}
        changed = {row: tuple(sorted({swap.get(c, c) for c in was})) for row, was in rows.items()}
        self._take(Step(None, renamed=rows), changed, (swap.get(c, c) for c in self.classes))

    def remove(self, name: str) -> None:
        if self.rows_of(name):
            cause = f"Some rows have the class {shown(name)}."
            raise NaivelyError(cause, "Rename it to another class, to merge the two.")
        self._take(Step(None), {}, (each for each in self.classes if each != name))

    def undo(self) -> Step:
        """Take back the last step."""
        if not self.steps:
            raise NaivelyError("There is nothing to undo.")
        step = self.steps[-1]
        answers = self.answers | step.renamed
        if step.position is not None and step.is_answer:
            answers.pop(step.position, None)
            answers |= {} if step.before is None else {step.position: step.before}
        classes = self.classes if step.classes is None else step.classes
        self._commit(answers, _with_used(classes, answers), self.steps[:-1])
        return step

    def rows_of(self, name: str) -> Answers:
        if name not in self.classes:
            raise NaivelyError(f"There is no class {shown(name)}.")
        return {position: answer for position, answer in self.answers.items() if name in answer}

    def _take(self, step: Step, changed: Answers, names: Iterable[str]) -> None:
        classes = tuple(dict.fromkeys(names))
        step = step.replace(classes=None if classes == self.classes else self.classes)
        self._commit(self.answers | changed, classes, (*self.steps, step))

    def _commit(self, answers: Answers, classes: tuple[str, ...], steps: tuple[Step, ...]) -> None:
        """Save both files or, if either cannot be written, change nothing."""
        sheet = self.sheet
        named = (row for step in steps for row in (step.position, *step.renamed) if row is not None)
        rows = {row: (sheet.identity(row), answers.get(row)) for row in named}
        history = _History(sheet.checksum, classes, steps, sheet.form, rows, self._given)
        with replacing(self._history_path) as file:
            file.write(msgspec.json.encode(history))
            file.flush()
            if answers != self.answers:
                # A file that is gone holds nothing to lose, and is written again.
                if _checksum(self.path) not in (None, self._written):
                    raise NaivelyError(
                        f"Another program has changed {self.path}, so this change was not saved.",
                        "Stop `naively label` and run it again, to go on from that file.",
                    )
                sheet.save(self.path, answers)
                self.answers, self._written = answers, _checksum(self.path)
        self.classes, self.steps = classes, steps

    def _check_single(self, typed: int) -> None:
        """Refuse a class that is several labels, unless it is among the first `typed`."""
        if any(name.startswith(('["', "['", "[]")) for name in self.classes[typed:]):
            raise self._needs_form(None)
        code, mark, _ = joined_labels(list(self.classes)) or (-1, "", False)
        # Other marks also stand in names, unless the history shows that nobody typed this one.
        if code >= typed and (typed or mark in ",;|"):
            raise self._needs_form(mark)

    def _needs_form(self, separator: str | None) -> NaivelyError:
        flag = Option("label_separator", separator) if separator else Option("multilabel", "all")
        cause = f"So far, the column {shown(self.sheet.label)} holds several labels a row."
        return NaivelyError(cause, Message("Pass {}.", flag))

    def checked(self, name: str) -> str:
        """A typed name of a class, as it is saved."""
        text, form = canonical(" ".join(name.split())), self.sheet.form
        if not 0 < len(text) <= _MAX_NAME:
            raise NaivelyError(f"The name of a class takes 1 to {_MAX_NAME} characters.")
        if form and form.separator and form.separator in text:
            raise NaivelyError(f"The name of a class cannot hold the separator {form.separator!r}.")
        return text


def _checksum(path: Path) -> int | None:
    try:
        return zlib.crc32(path.read_bytes())
    except OSError:
        return None


def _with_used(classes: Iterable[str], answers: Answers) -> tuple[str, ...]:
    used = sorted({name for answer in answers.values() for name in answer})
    return tuple(dict.fromkeys((*classes, *used)))

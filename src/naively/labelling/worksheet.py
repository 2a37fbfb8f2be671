"""The rows to label, held in memory, and the file of those that have been."""

from __future__ import annotations

import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.arrays import Offsets
from naively.errors import Message, NaivelyError, warn
from naively.names import listed, match, shown
from naively.schema import Rows, Schema, canonical
from naively.schema.columns import LabelForm
from naively.schema.label_sets import tagged
from naively.sources import Batch, Source, concatenate
from naively.sources.buffers import to_mask
from naively.sources.cells import as_array, is_nested
from naively.sources.files import ReadOptions, open_files
from naively.writers import open_writer
from naively.writers.csv_writer import as_text, unescaped

# The classes of one row.
Answer: TypeAlias = tuple[str, ...]
# Answers by the position of their row.
Answers: TypeAlias = dict[int, Answer]

MAX_BYTES = 2**30


@dataclass(frozen=True)
class Held:
    """A batch as a source."""

    batch: Batch
    name: str = "the labelled rows"
    repeatable: bool = True

    def batches(self) -> Iterator[Batch]:
        yield self.batch


class Worksheet:
    """The rows of the data without their label column. Nothing in it changes after `resume`."""

    def __init__(self, source: Source, label: str, form: LabelForm | None) -> None:
        # Set when a row may have any number of classes.
        self.form = form
        whole = _whole(source)
        if whole.matrix is not None or not whole.size:
            raise NaivelyError(f"{source.name} has no rows that a person could read and label.")
        self.label = match([label], whole.columns).get(label, label)
        self.rows, given = self._split(whole)
        self._given = {row: answer for row, answer in given.items() if answer}

    def resume(self, path: Path) -> Answers:
        """The labels in the data, overridden by those saved at `path`.

        Saved rows are found by their cells, so either file may have been sorted or edited. One
        that the data no longer has is appended, and so is never lost.
        """
        if not path.exists() or not path.stat().st_size:
            return dict(self._given)
        options = ReadOptions(multilabel="all" if self.form else None)
        saved, labels = self._split(_whole(open_files([path], options, expect=[self.label])))
        names = list(self.rows.columns)
        cells = {unescaped(name): column for name, column in saved.columns.items()}
        if saved.size and set(cells) != set(names):
            raise NaivelyError(
                f"{path} has the columns {listed(cells)}, so it is for other data.",
                f"Give it the columns {listed(names)}, or choose another name for the labels.",
            )
        saved = Batch(cells, saved.size, saved.origin)
        places: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for position, key in enumerate(_keys(self.rows, names)):
            places[key].append(position)
        answers, lost = dict(self._given), list[int]()
        for row, key in enumerate(_keys(saved, names) if saved.size else ()):
            position = places[key].popleft() if places[key] else self.rows.size + len(lost)
            lost += [row] * (position >= self.rows.size)
            if row in labels:
                answers[position] = labels[row]
        if lost:
            warn(
                f"{path} has labelled rows that the data lacks, such as its row {lost[0] + 1}: "
                f"{len(lost):,} of {saved.size:,}. They are kept.",
                "If a spreadsheet changed their numbers or dates, they will be asked about again.",
            )
            self.rows = concatenate([_as_texts(self.rows), _as_texts(saved.take(lost))])
        return answers

    def labelled(self, answers: Mapping[int, Answer]) -> Held:
        """The answered rows with their labels, in the order of `answers`."""
        return Held(self.rows.take(list(answers)).with_columns({self.label: self._cells(answers)}))

    def save(self, path: Path, answers: Answers) -> None:
        """Replace the file of labelled rows. Cells are text, so that each format returns them."""
        if not answers:
            path.unlink(missing_ok=True)
            return
        answers = dict(sorted(answers.items()))
        table = self.texts.take(list(answers)).append_column(self.label, self._cells(answers))
        with open_writer(path) as writer:
            writer.write(table)

    def search(self, query: str) -> Offsets:
        """The positions of the rows that hold every word of the query, in any letter case."""
        found = np.ones(self.rows.size, bool)
        for word in query.split():
            found &= to_mask(pc.match_substring(self._lines, pc.utf8_lower(word).as_py()))
        return np.flatnonzero(found)

    @cached_property
    def texts(self) -> pa.RecordBatch:
        return pa.record_batch(dict(_as_texts(self.rows).columns))

    @cached_property
    def checksum(self) -> int:
        """Of the rows and their order."""
        lines = self._lines
        return zlib.crc32(lines.buffers()[2], zlib.crc32(pc.binary_length(lines).buffers()[1]))

    @cached_property
    def _lines(self) -> pa.Array:
        blank = pa.nulls(self.rows.size, pa.large_string())
        cells = [each.cast(blank.type) for each in self.texts.columns]
        gap = pa.scalar(" ", blank.type)
        return pc.utf8_lower(
            pc.binary_join_element_wise(blank, *cells, gap, null_handling="replace")
        )

    def _cells(self, answers: Mapping[int, Answer]) -> pa.Array:
        if self.form is None:
            return pa.array([name for (name,) in answers.values()], pa.string())
        if separator := self.form.separator:
            return pa.array(
                [separator.join(each) or "[]" for each in answers.values()], pa.string()
            )
        return pa.array(list(answers.values()), pa.list_(pa.string()))

    def _split(self, batch: Batch) -> tuple[Batch, Answers]:
        """The rows without their label column, and the answers that it holds."""
        columns, answers = dict(batch.columns), Answers()
        cells = columns.pop(self.label, None)
        if cells is not None and self.form:
            found = tagged(Rows(Schema((), self.label, multilabel=self.form), batch))
            names = np.array([_name(value) for value in found.values], object)
            sets = np.split(names[found.sets.indices], found.sets.offsets[1:-1])
            answers = {row: tuple(sorted(each)) for row, each in enumerate(sets)}
        elif cells is not None:
            if is_nested(cells):
                cause = f"{batch.origin}: column {shown(self.label)} holds lists of labels."
                raise NaivelyError(cause, Message("Pass {multilabel}.", multilabel="all"))
            given = map(_name, as_array(cells).to_pylist())
            answers = {row: (name,) for row, name in enumerate(given) if name}
        return Batch(columns, batch.size, batch.origin), answers


def _name(cell: object) -> str:
    return canonical(unescaped(cell) if isinstance(cell, str) else cell)


def _whole(source: Source) -> Batch:
    batches, size = [], 0
    for batch in source.batches():
        batches.append(batch)
        if (size := size + batch.nbytes) > MAX_BYTES:
            cause = (
                f"{source.name} holds over {MAX_BYTES // 2**30} GB, which is the limit to label."
            )
            raise NaivelyError(cause, "Give a sample of its rows.")
    return concatenate(batches) if batches else Batch({}, 0)


def _as_texts(batch: Batch) -> Batch:
    """The cells as they are saved, with lists and objects as JSON."""
    texts = {name: as_text(as_array(cells)) for name, cells in batch.columns.items()}
    return Batch(texts, batch.size, batch.origin)


def _keys(batch: Batch, names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each row's cells, in a form that survives being saved and read back."""
    columns = (as_text(as_array(batch.columns[name])).to_pylist() for name in names)
    cells = ([" ".join(unescaped(cell or "").split()) for cell in column] for column in columns)
    return zip(*cells, strict=True) if names else iter([()] * batch.size)

"""A batch's columns, parsed according to a schema."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from naively.arrays import Floats, Mask, Sparse
from naively.errors import Either, Message, NaivelyError
from naively.names import fold, shown
from naively.schema import late_cells as late
from naively.schema.coding import Coded, coded, text_at
from naively.schema.columns import MATRIX, CellError, Column, KindError, Schema
from naively.schema.count_matrix import as_counts, scattered
from naively.schema.matching import absent_error, locate, matrix_positions
from naively.schema.numbers import ANSWERS
from naively.schema.parsing import checked, kind_option, parse, without_missing
from naively.schema.texts import as_texts, not_blank
from naively.schema.vector_cells import as_vectors, vector_text
from naively.sources.batch import Batch
from naively.sources.buffers import from_numpy, to_mask
from naively.sources.cells import Cells, is_nested
from naively.sources.matrices import Matrix, MatrixColumns, position_name, tidied

_Read = TypeVar("_Read")
# Threads read a batch's columns in parallel, and only one of them should transpose its matrix.
_TRANSPOSE_LOCK = threading.Lock()


class Rows:
    """A batch's cells in the form that each kind of column is counted and scored in.

    Columns are parsed on first use, and cached. The results may be views of the user's data,
    and must not be written to. A cell that does not fit its column's kind raises KindError.
    """

    __slots__ = ("_columns", "_keys", "_read", "absent", "batch", "partial", "schema", "size")

    def __init__(self, schema: Schema, batch: Batch, *, partial: bool = False) -> None:
        self.schema = schema
        self.batch = batch
        self.size = batch.size
        self.partial = partial
        self._keys = locate(schema, batch)
        self._read: dict[tuple[str, str], Any] = {}
        self._columns: MatrixColumns | None = None
        self.absent: tuple[str, ...] = ()
        if len(self._keys) < len(schema.columns) and schema.matrix_width is None:
            self.absent = tuple(name for name in schema.used if name not in self._keys)
            if self.absent and not (partial or batch.ragged):
                raise absent_error(batch, self.absent, self.extra)

    @property
    def extra(self) -> tuple[str, ...]:
        """The batch's columns that the schema does not know."""
        if self.schema.matrix_width is not None:
            return ()
        known = set(self._keys.values())
        targets = {fold(name) for name in (self.schema.label, self.schema.weight) if name}
        names = self.batch.columns
        return tuple(name for name in names if name not in known and fold(name) not in targets)

    def texts(self, name: str) -> pa.Array | list[str]:
        """The cells as valid strings without nulls; "" where empty."""
        return self.cached("texts", name, self._texts)

    def has_text(self, name: str) -> Mask:
        """Which cells hold more than white space."""
        return self.cached("has_text", name, lambda _: not_blank(self.texts(name)))

    def numbers(self, name: str) -> Floats:
        """Finite floats, NaN where empty. Dates are seconds since 1970 UTC, and true is 1.

        In a column that was only inferred to be binary, any other value is unseen, and gives NaN.
        """
        return self.cached("numbers", name, self._numbers)

    def categories(self, name: str) -> Coded:
        return self.cached("categories", name, self._categories)

    def vectors(self, name: str) -> Floats:
        """The cells as (rows, width), with NaN for a gap and for all of an empty cell."""
        column, missing = self.schema.by_name[name], self.schema.missing
        return self.cached("vectors", name, lambda _: as_vectors(column, self.cells(name), missing))

    def bag(self) -> Matrix:
        """The matrix, or the counts columns in the order of their sorted names; 0 where empty."""
        return self.cached("bag", MATRIX, self._bag)

    def bag_to_add(self) -> Matrix:
        """`bag` for training. Non-negative sparse integers go to the kernel unconverted."""
        matrix, schema = self.batch.matrix, self.schema
        is_plain = schema.matrix_width is not None and not schema.missing
        if is_plain and isinstance(matrix, Sparse):
            is_whole = matrix.values.dtype.kind == "i"
            if is_whole and matrix.values.min(initial=0) >= 0:
                return matrix
        return self.bag()

    def cell(self, name: str, row: int) -> str:
        """A cell as text, for display."""
        if name in self.schema.by_name and self.schema.by_name[name].kind == "vector":
            return vector_text(self.vectors(name)[row])
        return text_at(self.cells(name), row)

    def check_kinds(self) -> None:
        """Raises KindError for a cell that scoring can ignore, but that training must not lose.

        That is a value in a column that seemed empty or was not there, a third value in one that
        seemed binary, and a code such as 02134 in one that seemed to hold numbers.
        """
        batch, missing = self.batch, self.schema.missing
        try:
            for column in self.schema.columns:
                if not column.asked or column.kind == "number":
                    self._check_inferred(column)
            for name in self.extra if batch.ragged and not batch.ignore_extra else ():
                late.check_empty(name, batch.columns[name], missing)
            if isinstance(batch.matrix, Sparse) and self.schema.matrix_width is None:
                late.check_width(batch.matrix, self.schema.width)
        except CellError as error:
            raise self.kind_error(error) from None

    def _check_inferred(self, column: Column) -> None:
        name, missing = column.name, self.schema.missing
        if column.is_awaited:
            late.check_empty(name, self.cells(name), missing)
        elif column.kind == "binary":
            self._read["numbers", name] = self._parse(column)
        elif column.kind == "number" and self.batch.matrix is None:
            late.check_numbers(column, self.cells(name), missing)

    def cached(self, form: str, name: str, read: Callable[[str], _Read]) -> _Read:
        """`read(name)`, computed once for each form and name."""
        if (form, name) not in self._read:
            try:
                self._read[form, name] = read(name)
            except CellError as error:
                raise self.kind_error(error) from None
        result: _Read = self._read[form, name]
        return result

    def kind_error(self, cell: CellError) -> KindError:
        cause, fix = cell.located(self.batch)
        if fix.options:
            how = " A trained model takes a format or a missing value through its method read_as."
            fix = Message("{}{}", fix, Either(how, ""))
        error = KindError(cause, fix)
        error.batch = self.batch.take([cell.row])
        return error

    def cells(self, name: str) -> Cells:
        key = self._keys.get(name)
        if key is None:
            return [""] * self.size
        return self.batch.columns[key] if isinstance(key, str) else from_numpy(self._column(key))

    def _column(self, position: int) -> Floats:
        assert self.batch.matrix is not None, "only a matrix has positions"
        with _TRANSPOSE_LOCK:
            self._columns = self._columns or MatrixColumns(self.batch.matrix)
        return self._columns[position]

    def _texts(self, name: str) -> Cells:
        try:
            return as_texts(_flat(name, self.cells(name)), self.schema.missing)
        except pa.ArrowInvalid as error:
            message = f"{self.batch.origin}: column {shown(name)} is damaged: {error}"
            raise NaivelyError(message) from None

    def _numbers(self, name: str) -> Floats:
        column = self.schema.by_name[name]
        try:
            return self._parse(column)
        except CellError:
            if column.kind != "binary" or column.asked:
                raise
        cells = self.categories(name)
        answers = [ANSWERS.get(text.lower(), np.nan) for text in cells.values]
        return np.array([*answers, np.nan])[cells.codes]

    def _parse(self, column: Column) -> Floats:
        key, missing = self._keys.get(column.name), self.schema.missing
        if isinstance(key, int):
            return checked(without_missing(self._column(key), missing), column)
        if key in self.batch.numeric and column.kind != "date":
            column = replace(column, spelling="point")
        return parse(_flat(column.name, self.cells(column.name)), column, missing)

    def _categories(self, name: str) -> Coded:
        return coded(_flat(name, self.cells(name)), self.schema.missing)

    def _bag(self, _: str) -> Matrix:
        schema, matrix = self.schema, self.batch.matrix
        if schema.matrix_width is None:
            names = sorted(schema.names("counts"))
            return as_counts(np.column_stack([*map(self.numbers, names)]), names.__getitem__, ())
        if matrix is None:
            positions = matrix_positions(schema, self.batch)
            columns = [
                parse(_flat(name, cells), Column(name, "counts", asked=True), schema.missing)
                for name, cells in ((name, self.batch.columns[name]) for name in positions)
            ]
            width = max([schema.width - 1, *positions.values()]) + 1
            matrix = scattered(columns, list(positions.values()), self.size, width)
        return as_counts(tidied(matrix), position_name, schema.missing)


def _flat(name: str, cells: Cells) -> Cells:
    """The cells, if none is a list or an object. Raises CellError."""
    if isinstance(cells, list) or not is_nested(cells):
        return cells
    raise CellError(
        int(to_mask(cells.is_valid()).argmax()),
        f"column {shown(name)} holds a list or an object.",
        Message("Give one value per cell, or train with {}.", kind_option(name, "ignore")),
    )

"""A batch read by a schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.arrays import Floats, Mask, Sparse
from naively.errors import NaivelyError
from naively.schema.columns import MATRIX, Column, KindError, Schema
from naively.schema.matching import absence, feature_names, locate
from naively.schema.names import column_flag, fold, shown
from naively.schema.numbers import GAPS, PADDED
from naively.schema.parsing import Misfit, checked, parse, without_missing
from naively.schema.values import Coded, canonical, coded
from naively.sources import matrices
from naively.sources.batch import Batch
from naively.sources.buffers import from_numpy, from_strings, to_mask
from naively.sources.cells import Cells, as_array, is_strings, spell
from naively.sources.matrices import Matrix, MatrixColumns

_Read = TypeVar("_Read")

# The reason of a column that is ignored only until it holds something.
EMPTY = "every cell is empty"


class Rows:
    """A batch's cells in the form that each kind of column is counted and scored in.

    Columns are read when first asked for, and kept. The results may be views of the user's data,
    and must not be written to. A cell that does not fit its column's kind raises KindError.
    """

    __slots__ = ("_columns", "_keys", "_read", "absent", "batch", "schema", "size")

    def __init__(self, schema: Schema, batch: Batch, *, partial: bool = False) -> None:
        self.schema = schema
        self.batch = batch
        self.size = batch.size
        self._keys = locate(schema, batch)
        self._read: dict[tuple[str, str], Any] = {}
        self._columns: MatrixColumns | None = None
        self.absent: tuple[str, ...] = ()
        if len(self._keys) < len(schema.columns) and schema.matrix_width is None:
            self.absent = tuple(name for name in schema.used if name not in self._keys)
            if self.absent and not (partial or batch.ragged):
                raise absence(batch, self.absent, self.extra)

    @property
    def extra(self) -> tuple[str, ...]:
        """The batch's columns that the schema does not know."""
        if self.schema.matrix_width is not None:
            return ()
        known = set(self._keys.values())
        targets = {fold(name) for name in (self.schema.label, self.schema.weight) if name}
        names = feature_names(self.batch)
        return tuple(name for name in names if name not in known and fold(name) not in targets)

    def texts(self, name: str) -> pa.Array | list[str]:
        """The cells as valid strings without nulls; "" where empty."""
        return self._once("texts", name, self._texts)

    def has_text(self, name: str) -> Mask:
        """Which cells hold more than white space."""
        return self._once("has_text", name, self._has_text)

    def numbers(self, name: str) -> Floats:
        """Finite floats, NaN where empty. Dates are seconds since 1970 UTC, and true is 1."""
        return self._once("numbers", name, self._numbers)

    def categories(self, name: str) -> Coded:
        return self._once("categories", name, self._categories)

    def bag(self) -> Matrix:
        """The matrix, or the counts columns in the order of their sorted names; 0 where empty."""
        return self._once("bag", MATRIX, self._bag)

    def cell(self, name: str, row: int) -> str:
        """A cell as text, for display."""
        cells = self._cells(name)
        value = cells[row] if isinstance(cells, list) else cells[row].as_py()
        return value.strip() if isinstance(value, str) else canonical(value)

    def check_ignored(self) -> None:
        """Raises KindError for what training would lose, because the sample did not show it.

        That is a value in a column that seemed empty, a code such as 02134 in one that seemed to
        hold numbers, and a column that was not there at all.
        """
        for column in self.schema.columns:
            if column.kind == "ignore" and column.reason == EMPTY:
                self._check_empty(column.name, self._cells(column.name))
            elif column.kind == "number" and not column.asked and self.batch.matrix is None:
                self._check_unpadded(column.name)
        if self.batch.ragged:
            for name in self.extra:
                self._check_empty(name, self.batch.columns[name])
        matrix = self.batch.matrix
        if isinstance(matrix, Sparse) and self.schema.matrix_width is None:
            beyond = np.flatnonzero(matrix.indices >= self.schema.width)
            if len(beyond):
                problem = f"feature {matrix.indices[beyond[0]]} is not in the earlier rows."
                raise self._error(int(matrix.row_of_entries()[beyond[0]]), problem)

    def _once(self, form: str, name: str, read: Callable[[str], _Read]) -> _Read:
        if (form, name) not in self._read:
            self._read[form, name] = read(name)
        result: _Read = self._read[form, name]
        return result

    def _error(self, row: int, problem: str) -> KindError:
        return KindError(f"{self.batch.place(row)}: {problem}", self.batch.take([row]))

    def _cells(self, name: str) -> Cells:
        key = self._keys.get(name)
        if key is None:
            return [""] * self.size
        return self.batch.columns[key] if isinstance(key, str) else from_numpy(self._column(key))

    def _flat_cells(self, name: str) -> Cells:
        return self._flat(name, self._cells(name))

    def _flat(self, name: str, cells: Cells) -> Cells:
        if isinstance(cells, list) or not pa.types.is_nested(cells.type):
            return cells
        if cells.null_count == len(cells):
            return [""] * self.size
        raise self._error(
            int(to_mask(cells.is_valid()).argmax()),
            f"column {shown(name)} holds a list or an object. Give one value a cell, or train "
            f"with {column_flag(name, 'ignore')}.",
        )

    def _column(self, position: int) -> Floats:
        if self._columns is None:
            assert self.batch.matrix is not None
            self._columns = MatrixColumns(self.batch.matrix)
        return self._columns[position]

    def _texts(self, name: str) -> pa.Array | list[str]:
        cells, missing = self._flat_cells(name), self.schema.missing
        if isinstance(cells, list):
            return ["" if text.strip() in missing else text for text in cells] if missing else cells
        if not is_strings(cells):
            column = self.categories(name)
            cells = from_strings(column.values).take(from_numpy(column.codes, column.codes < 0))
        try:
            cells.validate(full=True)
        except pa.ArrowInvalid as error:
            message = f"{self.batch.origin}: column {shown(name)} is damaged: {error}"
            raise NaivelyError(message) from None
        if missing or cells.null_count:
            empty = from_strings(["", *missing]).cast(cells.type)
            if missing:
                is_missing = pc.is_in(pc.utf8_trim_whitespace(cells), value_set=empty)
                cells = pc.if_else(is_missing, empty[0], cells)
            cells = cells.fill_null(empty[0])
        return cells

    def _has_text(self, name: str) -> Mask:
        texts = self.texts(name)
        if isinstance(texts, list):
            return np.array([text != "" and not text.isspace() for text in texts], np.bool_)
        filled = to_mask(pc.binary_length(texts).cast(pa.bool_()))
        # Arrow's test for spaces reads each text to its end, so only first letters are tested.
        first = pc.utf8_slice_codeunits(texts, 0, 1)
        doubtful = np.flatnonzero(to_mask(pc.utf8_is_space(first)))
        has_text = filled.copy()
        has_text[doubtful] = ~to_mask(pc.utf8_is_space(texts.take(from_numpy(doubtful))))
        return has_text

    def _numbers(self, name: str) -> Floats:
        column, key = self.schema.by_name[name], self._keys.get(name)
        try:
            if isinstance(key, int):
                return checked(without_missing(self._column(key), self.schema.missing), column)
            return parse(self._flat_cells(name), column, self.schema.missing)
        except Misfit as misfit:
            raise self._error(misfit.row, misfit.problem) from None

    def _categories(self, name: str) -> Coded:
        return coded(self._flat_cells(name), self.schema.missing)

    def _bag(self, _: str) -> Matrix:
        names = None if self.schema.matrix_width else sorted(self.schema.names("counts"))
        matrix = self.batch.matrix
        if names is not None:
            matrix = np.column_stack([self.numbers(name) for name in names])
        elif matrix is None:
            matrix = np.column_stack([self._counts(name) for name in feature_names(self.batch)])
        values = matrix.values if isinstance(matrix, Sparse) else matrix
        if names is None:
            values = without_missing(values, self.schema.missing)
        # NaN fails both comparisons, so clean counts cost two quick passes.
        if values.size and not (values.min() >= 0 and values.max() < np.inf):
            self._check_counts(matrix, (values < 0) | np.isinf(values), names)
            values = np.nan_to_num(values)
        if isinstance(matrix, Sparse):
            return Sparse(matrix.offsets, matrix.indices, values, matrix.width)
        return values

    def _counts(self, name: str) -> Floats:
        cells = self._flat(name, self.batch.columns[name])
        try:
            return parse(cells, Column(name, "counts", asked=True), self.schema.missing)
        except Misfit as misfit:
            raise self._error(misfit.row, misfit.problem) from None

    def _check_counts(self, matrix: Matrix, wrong: Mask, names: list[str] | None) -> None:
        if not wrong.any():
            return
        entry = int(wrong.argmax())
        if isinstance(matrix, Sparse):
            row, position = int(matrix.row_of_entries()[entry]), int(matrix.indices[entry])
            value = matrix.values[entry]
        else:
            row, position = divmod(entry, matrix.shape[1])
            value = matrix[row, position]
        name = matrices.position_name(position) if names is None else names[position]
        rule = "Negative values in data" if value < 0 else "Infinite values"
        raise self._error(
            row,
            f"column {shown(name)} holds counts, but this cell is {canonical(value)}. {rule} "
            "cannot be counts: correct it, or train with the kind 'number'.",
        )

    def _check_empty(self, name: str, cells: Cells) -> None:
        if not isinstance(cells, list) and pa.types.is_nested(cells.type):
            return
        column = coded(cells, self.schema.missing)
        for code, text in enumerate(column.values):
            if text.lower() not in GAPS:
                raise self._error(
                    int((column.codes == code).argmax()),
                    f"column {shown(name)} was empty in the earlier rows, but this cell is "
                    f"{shown(spell(text))}. Train with {column_flag(name, 'KIND')} to say what "
                    f"it holds, or {column_flag(name, 'ignore')}.",
                )

    def _check_unpadded(self, name: str) -> None:
        cells = self._cells(name)
        if not is_strings(cells):
            return
        texts = as_array(cells)
        zeros = np.flatnonzero(to_mask(pc.starts_with(texts, "0")))
        padded = zeros[to_mask(pc.match_substring_regex(texts.take(from_numpy(zeros)), PADDED))]
        for row in padded.tolist():
            if canonical(self.cell(name, row)) not in self.schema.missing:
                raise self._error(
                    row,
                    f"column {shown(name)} held numbers in the earlier rows, but "
                    f"{shown(self.cell(name, row))} looks like a code. Train with "
                    f"{column_flag(name, 'category')} or {column_flag(name, 'number')}.",
                )

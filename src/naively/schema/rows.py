"""A batch's columns parsed by a schema and checked against it, and a hash of each row's content."""

import threading
import zlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base import errors
from naively.base.errors import Either, Message, NaivelyError, fold, shown, warn
from naively.base.types import Floats, Hashes, Ids, Mask, Sparse
from naively.io.batch import Batch, Matrix, MatrixColumns, position_name, tidied
from naively.io.cells import Cells, from_numpy, is_nested, is_strings, take, to_mask
from naively.schema import parsing
from naively.schema.coding import Coded, as_texts, coded, in_layout, merged, text_at
from naively.schema.columns import CellError, Column, KindError, Schema
from naively.schema.kinds import check_empty, check_numbers
from naively.schema.numbers import ANSWERS
from naively.schema.parsing import parse, without_missing
from naively.schema.vectors import as_counts, as_vectors, scattered, vector_text

# A matrix, and the positions of some of its columns.
NumberBlock: TypeAlias = tuple[Floats, Ids]
_Read = TypeVar("_Read")
_Reader = TypeVar("_Reader", bound=Callable[..., Any])
# Threads read a batch's columns in parallel, and only one of them should transpose its matrix.
_TRANSPOSE_LOCK = threading.Lock()


def _once(read: _Reader) -> _Reader:
    """Cache a function of the rows, for each column that it is called with."""

    @wraps(read)
    def cached(rows: "Rows", *name: str) -> Any:
        return rows.cached((read.__name__, *name), partial(read, rows, *name))

    return cast("_Reader", cached)


class Rows:
    """A batch's cells in the form that each kind of column is counted and scored in.

    Columns are parsed on first use, and cached. The results may be views of the user's data,
    and must not be written to. A cell that does not fit its column's kind raises KindError.
    """

    __slots__ = ("_keys", "_read", "absent", "batch", "partial", "schema", "size")

    def __init__(self, schema: Schema, batch: Batch, *, partial: bool = False) -> None:
        self.schema = schema
        self.batch = batch
        self.size = batch.size
        self.partial = partial
        self._keys = schema.locate(batch)
        self._read: dict[Hashable, Any] = {}
        self.absent: tuple[str, ...] = ()
        if len(self._keys) < len(schema.columns) and schema.matrix_width is None:
            self.absent = tuple(name for name in schema.used if name not in self._keys)
            for name in self.absent:
                outer = name.partition(".")[0]
                if outer not in self._keys and is_nested(batch.columns.get(outer, [])):
                    cause = f"{batch.origin} has objects in {shown(outer)}."
                    raise NaivelyError(cause, f"Give each key as a column, such as {shown(name)}.")
            if self.absent and not (partial or batch.ragged):
                lacks = "has no column" if len(self.absent) == 1 else "lacks the columns"
                hint = errors.suggestion(self.absent[0], self.extra or batch.columns)
                raise NaivelyError(
                    f"{batch.origin} {lacks} {errors.listed(self.absent)}, which the model was "
                    "trained on.",
                    f"{hint} To go without a column, add it with empty cells.",
                )

    @property
    def extra(self) -> tuple[str, ...]:
        """The batch's columns that the schema does not know."""
        if self.schema.matrix_width is not None:
            return ()
        known = set(self._keys.values())
        targets = {fold(name) for name in (self.schema.label, self.schema.weight) if name}
        names = self.batch.columns
        return tuple(name for name in names if name not in known and fold(name) not in targets)

    @_once
    def texts(self, name: str) -> Cells:
        """The cells as valid strings without nulls; "" where empty."""
        try:
            return as_texts(_flat(name, self.cells(name)), self.schema.missing)
        except pa.ArrowInvalid as error:
            message = f"{self.batch.origin}: column {shown(name)} is damaged: {error}"
            raise NaivelyError(message) from None

    @_once
    def has_text(self, name: str) -> Mask:
        """Which cells hold more than white space."""
        texts = self.texts(name)
        if isinstance(texts, list):
            return np.array([not (text or " ").isspace() for text in texts], np.bool_)
        return to_mask(pc.binary_length(texts).cast(pa.bool_())) & ~to_mask(pc.utf8_is_space(texts))

    @_once
    def numbers(self, name: str) -> Floats:
        """Finite floats, NaN where empty. Dates are seconds since 1970 UTC, and true is 1.

        In a column that was only inferred to be binary, any other value is unseen, and gives NaN.
        """
        column = self.schema.by_name[name]
        try:
            return self._parse(column)
        except CellError:
            if column.kind != "binary" or column.asked:
                raise
        cells = self.categories(name)
        answers = [ANSWERS.get(text.lower(), np.nan) for text in cells.values]
        return np.array([*answers, np.nan])[cells.codes]

    def number_block(self, names: list[str]) -> NumberBlock:
        """The `numbers` of columns of numbers or dates. A dense matrix is used as it lies."""
        matrix = self._finite_matrix()
        if matrix is not None and not self.absent:
            return matrix, np.array([self._keys[name] for name in names], np.int32)
        return np.array([*map(self.numbers, names)]).T, np.arange(len(names), dtype=np.int32)

    @_once
    def categories(self, name: str) -> Coded:
        """The cells' values. Of numbers or dates, those are the words and `Column.non_word`."""
        column, cells = self.schema.by_name[name], _flat(name, self.cells(name))
        if not column.all_words:
            found = coded(cells, self.schema.missing)
            if column.kind != "category" or not column.layout:
                return found
            return merged(found.codes, [in_layout(v, column.layout) for v in found.values], ())
        others = np.flatnonzero(np.isnan(self.numbers(name)))
        found = coded(take(cells, others), self.schema.missing)
        codes = np.full(self.size, len(found.values), np.int32)
        codes[others] = found.codes
        words = [text if parsing.is_word(text, column) else "" for text in found.values]
        return merged(codes, [*words, column.non_word], ())

    @_once
    def vectors(self, name: str) -> Floats:
        """The cells as (rows, width), with NaN for a gap and for all of an empty cell."""
        return as_vectors(self.schema.by_name[name], self.cells(name), self.schema.missing)

    @_once
    def bag(self) -> Matrix:
        """The matrix, or the counts columns in the order of their sorted names; 0 where empty."""
        schema, matrix, missing = self.schema, self.batch.matrix, self.schema.missing
        if schema.matrix_width is None:
            names = sorted(schema.names("counts"))
            return as_counts(np.column_stack([*map(self.numbers, names)]), names.__getitem__, ())
        if matrix is None:
            positions = schema.matrix_positions(self.batch)
            cells = {name: _flat(name, self.batch.columns[name]) for name in positions}
            columns = [parse(cells[n], Column(n, "counts", asked=True), missing) for n in cells]
            width = max([schema.width - 1, *positions.values()]) + 1
            matrix = scattered(columns, list(positions.values()), self.size, width)
        return as_counts(tidied(matrix), position_name, missing)

    def bag_to_add(self) -> Matrix:
        """`bag` for training. Non-negative sparse integers go to the kernel unconverted."""
        matrix, schema = self.batch.matrix, self.schema
        if isinstance(matrix, Sparse) and schema.matrix_width is not None and not schema.missing:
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
        batch, schema = self.batch, self.schema
        try:
            for column in schema.columns:
                if column.is_awaited:
                    check_empty(column.name, self.cells(column.name), schema.missing)
                elif column.kind == "binary":
                    self._read["numbers", column.name] = self._parse(column)
                elif column.kind == "number" and batch.matrix is None:
                    check_numbers(column, self.cells(column.name), schema.missing)
            for name in self.extra if batch.ragged and not batch.ignore_extra else ():
                check_empty(name, batch.columns[name], schema.missing)
            if isinstance(batch.matrix, Sparse) and schema.matrix_width is None:
                _check_width(batch.matrix, schema.width)
        except CellError as error:
            raise self.kind_error(error) from None
        for column in schema.columns:
            self.warn_of_stray(column)

    def other_codes(self) -> Iterator[tuple[Column, str]]:
        """Each code that is text, and would lose or gain zeros by its column's layout."""
        for column in self.schema.columns:
            if (zeros := column.layout or "").isdigit() and column.name not in self.batch.numeric:
                cells = self.cells(column.name)
                texts = coded(cells, self.schema.missing).values if is_strings(cells) else []
                yield from ((column, text) for text in texts if in_layout(text, zeros) != text)

    def warn_of_stray(self, column: Column, learned: Container[str] = ()) -> bool:
        """Warn of the first word that is not among the column's `words`, if there is one."""
        if not column.all_words:
            return False
        cells = self.categories(column.name)
        for code, text in enumerate(cells.values):
            if text not in (*column.words, column.non_word) and text not in learned:
                error = parsing.mismatch_error(cells.first_row(code), column, text)
                cause, fix = error.located(self.batch)
                warn(cause, Message("{} If it is in a row of units or totals, delete that.", fix))
                return True
        return False

    def cached(self, key: Hashable, read: Callable[[], _Read]) -> _Read:
        """`read()`, computed once for each key."""
        if key not in self._read:
            try:
                self._read[key] = read()
            except CellError as error:
                raise self.kind_error(error) from None
        result: _Read = self._read[key]
        return result

    def kind_error(self, cell: CellError) -> KindError:
        cause, fix = cell.located(self.batch)
        if fix.options:
            how = " A trained model takes a format or a missing value through its method read_as."
            fix = Message("{}{}", fix, Either(how, ""))
        error = KindError(cause, fix)
        error.batch = self.batch.take(cell.rows)
        return error

    def cells(self, name: str) -> Cells:
        key = self._keys.get(name)
        if key is None:
            return [""] * self.size
        return self.batch.columns[key] if isinstance(key, str) else from_numpy(self._column(key))

    def _column(self, position: int) -> Floats:
        assert self.batch.matrix is not None, "only a matrix has positions"
        with _TRANSPOSE_LOCK:
            columns = self.cached("columns", partial(MatrixColumns, self.batch.matrix))
        return columns[position]

    @_once
    def _finite_matrix(self) -> Floats | None:
        """The dense matrix. None if it has an infinity, which is an error only in a used column."""
        if not isinstance(matrix := self.batch.matrix, np.ndarray):
            return None
        matrix = without_missing(matrix, self.schema.missing)
        return matrix if matrix.flags.aligned and not np.isinf(matrix).any() else None

    def _parse(self, column: Column) -> Floats:
        key, missing = self._keys.get(column.name), self.schema.missing
        if isinstance(key, int):
            return parsing.checked(without_missing(self._column(key), missing), column)
        if key in self.batch.numeric and column.kind != "date":
            column = column.replace(spelling="point")
        return parse(_flat(column.name, self.cells(column.name)), column, missing)


def _flat(name: str, cells: Cells) -> Cells:
    """The cells, if none is a list or an object. Raises CellError."""
    if isinstance(cells, list) or not is_nested(cells):
        return cells
    row, fix = int(to_mask(cells.is_valid()).argmax()), "Give one value per cell, or train with {}."
    raise parsing.column_error(row, name, "holds a list or an object", fix, "ignore")


def _check_width(matrix: Sparse, width: int) -> None:
    """Raises CellError for an entry past the last column that the schema has."""
    if len(beyond := np.flatnonzero(matrix.indices >= width)):
        cause = f"feature {matrix.indices[beyond[0]]} is not in the earlier rows."
        fix = "Train on all the rows from one file, or give that feature a 0 in the first row."
        raise CellError(int(matrix.row_of_entries()[beyond[0]]), cause, fix)


# By a float32's binary exponent, from -150: ten to the power of the decimals that it can hold.
_SCALES = np.array([float(10 ** min(max(3 * (24 - e) // 10, 0), 22)) for e in range(-150, 130)])


def row_hashes(rows: Rows, *, rounded: bool = False) -> Hashes:
    """A 64-bit hash of each row's used cells. Labels, weights and column order play no part.

    If `rounded`, a row has the hash of its float32 copy. Numbers of few digits keep theirs.
    """
    return rows.cached(("hashes", rounded), partial(_hashed, rows, rounded))


def group_hashes(rows: Rows) -> Hashes | None:
    """A hash of each row's group, if the user gave groups. A row that has none is its own."""
    if (cells := rows.batch.groups) is None:
        if (name := rows.batch.name_of(rows.schema.group)) is None:
            return None
        cells = rows.batch.columns[name]
    groups = coded(cells, rows.schema.missing)
    hashes = _mixed(_checksums([*groups.values, ""]))[groups.codes]
    return np.where(groups.codes < 0, row_hashes(rows), hashes)


def grouped_row_hashes(rows: Rows) -> Hashes:
    """`row_hashes`, except that equal rows of different groups differ."""
    groups = group_hashes(rows)
    return row_hashes(rows) if groups is None else _mixed(row_hashes(rows) + groups)


def column_hashes(rows: Rows, names: Iterable[str], rounded: bool = False) -> Iterator[Hashes]:
    """A hash of each cell, for each of these columns but the counts, in the order of the names."""
    columns = [rows.schema.by_name[name] for name in names]
    seeds = _mixed(_checksums([fold(column.name) for column in columns]))
    for column, seed in zip(columns, seeds, strict=True):
        name, kind = column.name, column.kind
        if kind in ("text", "category"):
            yield rows.cached(("strings", name), partial(_string_hashes, rows, seed, name))
        elif kind == "vector":
            places = _mixed(np.arange(1, column.width + 1, dtype=np.uint64))
            yield _mixed(_mixed(_bits(rows.vectors(name), rounded) ^ places).sum(axis=1) ^ seed)
        elif kind != "counts":
            bits = _bits(rows.numbers(name), rounded and kind == "number")
            yield _mixed(bits ^ (_string_hashes(rows, seed, name) if column.words else seed))


def _string_hashes(rows: Rows, seed: np.uint64, name: str) -> Hashes:
    if rows.schema.by_name[name].kind == "text":
        return _mixed(_checksums(rows.texts(name)) ^ seed)
    cells = rows.categories(name)
    return _mixed(_checksums([*cells.values, ""]) ^ seed)[cells.codes]


def _hashed(rows: Rows, rounded: bool) -> Hashes:
    total = np.zeros(rows.size, np.uint64)
    for hashes in column_hashes(rows, rows.schema.used, rounded):
        total += hashes
    if late := [column.name for column in rows.schema.columns if column.late]:
        # So that the rows learned before such a column joined keep their hashes.
        total -= sum(column_hashes(Rows(rows.schema, Batch({}, 1, ragged=True)), late))
    if rows.schema.names("counts"):
        total += _bag_hashes(rows.bag(), rounded)
    return _mixed(total)


def _mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64, in place: each input bit flips about half of the output."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def _bits(values: Floats, rounded: bool) -> Hashes:
    if rounded:
        single = values.clip(-3e38, 3e38).astype(np.float32)
        scales = _SCALES.take(np.frexp(single)[1] + 150, mode="clip")
        values = np.rint(single * scales) / scales
    # Adding 0 turns -0.0 into 0.0. NaN has many bit patterns, and no cell is infinite.
    return np.fmin(values + 0.0, np.inf).view(np.uint64)


def _checksums(texts: Cells) -> Hashes:
    """The length and CRC-32 of each text, without the spaces around it."""
    if isinstance(texts, list):
        encoded = (text.encode(errors="surrogatepass").strip() for text in texts)
    else:
        encoded = pc.ascii_trim_whitespace(texts).cast(pa.large_binary()).to_pylist()
    return np.array([len(text) << 32 | zlib.crc32(text) for text in encoded], np.uint64)


def _bag_hashes(bag: Matrix, rounded: bool) -> Hashes:
    sparse = Sparse.of(bag)
    positions = _mixed(sparse.indices.astype(np.uint64) + np.uint64(1))
    entries = _mixed(_bits(sparse.values, rounded) ^ positions)
    entries[sparse.values == 0] = 0
    running = np.zeros(len(entries) + 1, np.uint64)
    np.cumsum(entries, out=running[1:])
    return np.diff(running[sparse.offsets])

"""Many numbers a row: columns whose cells are vectors, and a batch's matrix of counts."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base.errors import NaivelyError, shown
from naively.base.limits import MAX_VECTOR_WIDTH
from naively.base.types import Floats, Offsets, Sparse, places_in_runs
from naively.io.batch import Matrix
from naively.io.cells import Cells, as_array, from_strings, is_nested, is_strings, to_floats
from naively.schema.coding import canonical, coded, text_at
from naively.schema.columns import CellError, Column
from naively.schema.numbers import GAPS
from naively.schema.parsing import column_error, without_missing

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# How a list starts in brackets, or as the items of a JSON list are joined.
_STARTS_A_LIST = re.compile(rf"\[\s*{_NUMBER}[,\s]|{_NUMBER}, {_NUMBER}(,|$)")
_CUT_SHORT = re.compile(rf"\[\s*(?:{_NUMBER}\s+){{3}}\.\.\.(?:\s+{_NUMBER}){{3}}\s*\]")
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_ROWS_TO_INFER, _ROWS_TO_GLANCE = 200, 20
# If this share of the lists has one length, the others are mistakes.
_NEARLY_ALL = 0.9
# Text with no more values than this, each repeated, is better read as categories.
_FEW_VALUES = 12
_SHOWN = 3
_INFINITY_BITS = np.float64(np.inf).view(np.uint64)


def infer_vector(name: str, cells: Cells, missing: Collection[str]) -> Column | None:
    """The column as vectors, if it holds lists of numbers of one length."""
    if not _may_be_lists(cells, missing):
        return None
    cells = _first_filled(cells, missing)
    if not _may_be_lists(cells, missing):
        return None
    if is_strings(cells) and len(cells) and _CUT_SHORT.fullmatch(text := text_at(cells, 0)):
        raise NaivelyError(
            f"Column {shown(name)} holds vectors as NumPy printed them, with most numbers left "
            f"out: {shown(text)}.",
            "Keep them as lists. In Dask, set dataframe.convert-string to False.",
        )
    if is_strings(cells) and len(coded(cells, ()).values) <= min(_FEW_VALUES, len(cells) / 2):
        return None
    try:
        width, share = _usual_width(_parsed(name, cells, missing)[0])
    except CellError:
        return None
    if width < 2 or share < _NEARLY_ALL:
        return None
    if width > MAX_VECTOR_WIDTH:
        return Column(name, "ignore", f"lists of over {MAX_VECTOR_WIDTH:,} numbers")
    return Column(name, "vector", f"lists of {width:,} numbers", width=width)


def with_width(column: Column, cells: Cells, missing: Collection[str]) -> Column:
    """A column that the user said holds vectors, with their length. Raises CellError."""
    lengths = _parsed(column.name, cells, missing)[0]
    width = _usual_width(lengths)[0]
    if not 1 < width <= MAX_VECTOR_WIDTH:
        other = "number" if width == 1 and not is_nested(cells) else "ignore"
        sizes = f"from 2 to {MAX_VECTOR_WIDTH:,} numbers, but this cell has {width:,}"
        row, fix = int((lengths == width).argmax()), "Give it such lists, or train with {}."
        raise column_error(row, column.name, f"holds vectors, which have {sizes}", fix, other)
    return column.replace(width=width)


def as_vectors(column: Column, cells: Cells, missing: Collection[str]) -> Floats:
    """The cells as (rows, width), with NaN for a gap or an empty cell. Raises CellError."""
    lengths, values, places = _parsed(column.name, cells, missing)
    if len(odd := np.flatnonzero((lengths > 0) & (lengths != column.width))):
        problem = f"holds vectors of {column.width:,} numbers, but this one has {lengths[odd[0]]:,}"
        fix = "Give every row a vector of the same length, or an empty cell."
        raise column_error(int(odd[0]), column.name, problem, fix)
    vectors = np.full((len(lengths), column.width), np.nan)
    if places is None:
        vectors[lengths > 0] = values.reshape(-1, column.width)
    else:
        vectors[lengths > 0] = 0
        vectors[places] = values
    if len(rows := np.flatnonzero(np.isinf(vectors).any(axis=1))):
        fix = "Make it a finite number, or NaN for a gap."
        raise column_error(int(rows[0]), column.name, "has an infinite number in this vector", fix)
    return vectors


def vector_text(vector: Floats) -> str:
    """The start of a vector, for display."""
    if np.isnan(vector).all():
        return ""
    numbers = [f"{x:.3g}" for x in vector[:_SHOWN].tolist()]
    return f"[{', '.join(numbers + ['…'] * (len(vector) > _SHOWN))}]"


def _may_be_lists(cells: Cells, missing: Collection[str]) -> bool:
    """Whether they are nested, one of the first texts starts a list, or those are all empty."""
    if not is_strings(cells):
        return is_nested(cells)
    texts = (text_at(cells, row) for row in range(min(len(cells), _ROWS_TO_GLANCE)))
    filled = [text for text in texts if not _is_gap(text, missing)]
    return not filled or any(map(_STARTS_A_LIST.match, filled))


def _is_gap(text: str, missing: Collection[str]) -> bool:
    return text in missing or text.lower() in GAPS


def _first_filled(cells: Cells, missing: Collection[str]) -> Cells:
    array = as_array(cells)
    filled = array.is_valid()
    if is_strings(array):
        gaps = from_strings([*GAPS, *map(str.lower, missing)]).cast(array.type)
        filled = pc.and_not(filled, pc.is_in(pc.ascii_lower(array), value_set=gaps))
    return array.take(pc.indices_nonzero(filled)[:_ROWS_TO_INFER])


def _usual_width(lengths: Offsets) -> tuple[int, float]:
    """The commonest length of the lists that are not empty, and their share that has it."""
    widths, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return (int(widths[counts.argmax()]), counts.max() / counts.sum()) if len(widths) else (0, 0)


def _parsed(
    name: str, cells: Cells, missing: Collection[str]
) -> tuple[Offsets, Floats, tuple[Offsets, Offsets] | None]:
    """Each cell's length, all the numbers and, if some are left out as 0, their rows and places."""
    if is_nested(cells) and not isinstance(cells, list):
        kind = cells.type
        if pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_FIELDS:
            return _from_spark(name, cells)
        item = getattr(kind, "value_type", pa.string())
        is_number = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
        if any(test(item) for test in is_number):
            return (*_flattened(cells), None)
        # Lists that came mixed with other values were kept as their text.
        if pa.types.is_struct(kind) and kind.num_fields == 1:
            cells = cells.flatten()[0]
    return (*_from_texts(name, cells, missing), None)


def _flattened(lists: pa.Array) -> tuple[Offsets, Floats]:
    lengths = np.nan_to_num(to_floats(pc.list_value_length(lists))).astype(np.int64)
    return lengths, to_floats(pc.list_flatten(lists))


def _from_spark(name: str, cells: pa.Array) -> tuple[Offsets, Floats, tuple[Offsets, Offsets]]:
    """A sparse vector has a size and indices, and a dense one only its values."""
    sizes, indices, lists = (pc.struct_field(cells, n) for n in ("size", "indices", "values"))
    stored, values = _flattened(lists)
    listed, positions = _flattened(indices)
    is_sparse = ~np.isnan(sizes := to_floats(sizes))
    lengths = np.where(is_sparse, sizes, stored).astype(np.int64)
    rows = np.repeat(np.arange(len(cells)), stored)
    places = places_in_runs(rows)
    damaged = listed != stored * is_sparse
    if not damaged.any():
        places[is_sparse[rows]] = np.nan_to_num(positions, nan=-1)
        damaged[rows[(places < 0) | (places >= lengths[rows])]] = True
    if damaged.any():
        row, fix = int(damaged.argmax()), "Give one index below its size for each value."
        raise column_error(row, name, "has a sparse vector whose indices do not fit it", fix)
    return lengths, values, (rows, places)


def _from_texts(name: str, cells: Cells, missing: Collection[str]) -> tuple[Offsets, Floats]:
    vectors = []
    for row in range(len(cells)):
        text = text_at(cells, row)
        inner = text.strip("[](){}").replace("null", "nan").replace("None", "nan")
        items = [] if _is_gap(text, missing) else inner.split("," if "," in inner else None)
        try:
            vectors.append(np.array(items, np.float64))
        except ValueError:
            problem = f"holds vectors, but this cell is {shown(text)}"
            fix = "Write every number of the vector, as in [0.1, 0.2], or leave the cell empty."
            raise column_error(row, name, problem, fix) from None
    return np.array([*map(len, vectors)], np.int64), np.concatenate([[], *vectors])


def scattered(columns: Sequence[Floats], positions: Sequence[int], rows: int, width: int) -> Sparse:
    """A matrix that has these columns at these positions, and zeros elsewhere."""
    stacked = Sparse.of(np.column_stack(columns) if columns else np.zeros((rows, 0)))
    indices = np.array(positions, np.int32)[stacked.indices]
    return Sparse(stacked.offsets, indices, stacked.values, width)


def as_counts(matrix: Matrix, name_of: Callable[[int], str], missing: Collection[str]) -> Matrix:
    """The matrix with 0 for its empty cells. Raises CellError for a negative or infinite count."""
    values = without_missing(matrix.values if isinstance(matrix, Sparse) else matrix, missing)
    # As unsigned integers, NaN and negative floats exceed infinity, so one max finds all three.
    if values.view(np.uint64).max(initial=0) >= _INFINITY_BITS:
        wrong = (values < 0) | np.isinf(values)
        if wrong.any():
            raise _count_error(matrix, int(wrong.argmax()), name_of)
        values = np.nan_to_num(values)
    return matrix.replace(values=values) if isinstance(matrix, Sparse) else values


def _count_error(matrix: Matrix, entry: int, name_of: Callable[[int], str]) -> CellError:
    if isinstance(matrix, Sparse):
        row, position = int(matrix.row_of_entries()[entry]), int(matrix.indices[entry])
        value = matrix.values[entry]
    else:
        row, position = divmod(entry, matrix.shape[1])
        value = matrix[row, position]
    what = "Negative values in data" if value < 0 else "Infinite values"
    problem = f"holds counts, but this cell is {canonical(value)}. {what} cannot be counts"
    fix = "Correct the cell, or train with the kind 'number'."
    return column_error(row, name_of(position), problem, fix)

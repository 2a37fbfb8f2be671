"""Whether a column only identifies its rows, decided so that their order plays no part."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from naively.base.options import Kind
from naively.base.types import Floats
from naively.io.cells import Cells, as_array, from_strings, is_nested
from naively.schema.coding import as_texts, probe
from naively.schema.columns import Column
from naively.schema.parsing import quick_floats

# With fewer rows than this, cells may all differ by chance.
ENOUGH_ROWS = 20

_SAMPLED_VALUES = 1024
# Serial numbers have gaps, but not this many for each row.
_SERIAL_SPREAD = 10
# Unique numbers are no random draws, if chance would have given this many repeats among them.
_CHANCE_REPEATS = 10
_DIGITS = re.compile(r"\d+")
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|key))$|[a-z]I[dD]$")
# Names that ids often have, and a quantity sometimes has.
_SERIAL_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:ref|reference|serial|code|no|nr|num|number)\.?|#)$|[a-z](?:No|Number|Ref)$"
)
_INDEX_NAME = re.compile(r"(?:^|[\W_])index$", re.IGNORECASE)


def is_id_name(name: str) -> bool:
    return bool(_KEY_NAME.search(name) or _INDEX_NAME.search(name))


def are_unique(values: int, rows: int) -> bool:
    """Whether nearly every row has its own value, allowing for a few duplicate rows."""
    return rows >= ENOUGH_ROWS and values >= 0.98 * rows


def identifier(name: str, *, numeric: bool = False) -> Column:
    """A column left out as an identifier. That is doubtful unless its name says so too."""
    other: Kind | None = None if is_id_name(name) else "number" if numeric else "text"
    reason = "an identifier: every row has its own value"
    return Column(name, "ignore", reason, alternative=other, looks_like="identifier")


@dataclass
class Repeats:
    """How often a column's values repeat in all the data, in bounded memory.

    It counts the values that sort first when written backwards. Which those are does not depend
    on the order of the rows or on their shards, and they are spread over a counter's whole range.
    """

    rows: int = 0
    low: float = np.inf
    high: float = -np.inf
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, cells: Cells, missing: Collection[str]) -> None:
        if is_nested(cells):
            return
        values = pc.utf8_reverse(_filled(cells, missing))
        more = Repeats(len(values))
        if (numbers := _integers(cells, missing)) is not None:
            more.low, more.high = numbers.min(), numbers.max()
        if len(self.counts) == _SAMPLED_VALUES:
            last = from_strings([max(self.counts)]).cast(values.type)[0]
            values = values.filter(pc.less_equal(values, last))
        if len(values):
            found = values.value_counts()
            found = found.take(pc.bottom_k_unstable(found.field(0), _SAMPLED_VALUES))
            more.counts = Counter({each["values"]: each["counts"] for each in found.to_pylist()})
        self.merge(more)

    def merge(self, other: "Repeats") -> None:
        self.rows += other.rows
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.counts = Counter(dict(sorted((self.counts + other.counts).items())[:_SAMPLED_VALUES]))


def judged(
    column: Column, cells: Cells, missing: Collection[str], whole: Repeats | None, *, tuned: bool
) -> Column:
    """The column, checked for being an identifier on all its `cells` and the `whole` data.

    Unique integers are an identifier under a name such as `id`. In a `tuned` model, they are also
    one if they look like serial numbers, and ids that repeat are categories, since their order
    says no more than how the file was sorted.
    """
    name = column.name
    repeats_later = whole and not are_unique(len(whole.counts), whole.counts.total())
    # Read as text, the digits of `AB-1001` would give away how the file was sorted.
    if column.looks_like == "names" and are_serial(cells, missing, words=1):
        return identifier(name)
    if column.looks_like == "identifier":
        filled = _filled(cells, missing)
        if repeats_later or not are_unique(pc.count_distinct(filled).as_py(), len(filled)):
            return Column(name, "category", "values that repeat")
    if column.kind == "number" and (tuned or is_id_name(name)):
        missing = (*missing, *column.strays)
        values = _unique_integers(cells, missing)
        if values is not None and not repeats_later:
            span = whole or Repeats(len(values), values.min(), values.max())
            if is_id_name(name) or _SERIAL_NAME.search(name) or _count_rows(values, span):
                return identifier(name, numeric=True)
            # Later rows may yet fill the gaps between them.
            return column.replace(looks_like="identifier")
        if tuned and _KEY_NAME.search(name) and _integers(cells, missing) is not None:
            return Column(name, "category", "ids that repeat")
    return column


def are_serial(cells: Cells, missing: Collection[str], *, words: int) -> bool:
    """Whether the values have at most so many words, and end in serial numbers."""
    pattern = rf"^(?:\S+\s+){{0,{words - 1}}}(?:\S*[^\s0-9])?(?P<number>[0-9]{{1,15}})[^\s0-9]*$"
    # A few cells settle most columns, and long texts are then not searched.
    for part in (cells[:ENOUGH_ROWS], cells):
        found = pc.extract_regex(_filled(part, missing).unique(), pattern)
        if found.null_count:
            return False
    numbers = _unique_integers(found.field(0), ())
    return numbers is not None and bool(np.ptp(numbers) <= _SERIAL_SPREAD * len(numbers))


def follows_file_order(column: Column, cells: Cells, missing: Collection[str]) -> bool:
    """Whether codes follow the rows' order, and so would leak how the file was sorted."""
    if are_serial(cells, missing, words=1):
        return True
    values = _filled(probe(cells), missing).to_pylist()
    if column.looks_like == "identifier" and differ_in_a_number(values):
        return True
    # A number without leading zeros sorts by its length first.
    orders = sorted(values), sorted(values, key=lambda value: (len(value), value))
    is_sorted = values in orders or values[::-1] in orders
    return is_sorted and all(map(_DIGITS.search, values))


def differ_in_a_number(values: Iterable[str]) -> bool:
    """Whether the values are the same but for one number, as in `Support case 1001`."""
    return len({_DIGITS.sub("", value, 1) for value in values}) == 1


def _count_rows(values: Floats, span: Repeats) -> bool:
    """Whether unique integers are nearly consecutive, or too dense to be unique by chance."""
    if 1800 <= span.low <= span.high <= 2200:
        return False  # They could be years.
    spread = (span.high - span.low) / span.rows
    if spread < 2:
        return True
    is_dense = spread <= min(_SERIAL_SPREAD, span.rows / (2 * _CHANCE_REPEATS))
    # Multiples of one step are the settings of an experiment as often as they are ids.
    return bool(is_dense and np.gcd.reduce((values - values.min()).astype(np.int64)) == 1)


def _filled(cells: Cells, missing: Collection[str]) -> pa.Array:
    """The cells that are not empty, as trimmed text."""
    if not isinstance(cells, list) and pa.types.is_integer(cells.type):
        cells = cells.cast(pa.string())
    texts = pc.utf8_trim_whitespace(as_array(as_texts(cells, missing)))
    return texts.filter(pc.binary_length(texts).cast(pa.bool_()))


def _integers(cells: Cells, missing: Collection[str]) -> Floats | None:
    """The cells that are not empty, if there are some and they are all whole numbers."""
    values = quick_floats(cells, Column("", "number"), missing)
    if values is None:
        return None
    values = values[~np.isnan(values)]
    are_whole = len(values) and (np.isfinite(values) & (values == np.floor(values))).all()
    return values if are_whole else None


def _unique_integers(cells: Cells, missing: Collection[str]) -> Floats | None:
    # Most columns are settled by the few rows of the probe.
    for part in (probe(cells), cells):
        values = _integers(part, missing)
        if values is None or not are_unique(len(np.unique(values)), len(values)):
            return None
    return values

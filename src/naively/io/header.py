"""Finding and checking the header of a CSV file or a spreadsheet, which may take several rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc

from naively.base.errors import Message, NaivelyError, Option, fold, listed, shown, warn
from naively.io.batch import Batch
from naively.io.cells import from_utf8, to_mask
from naively.io.memory import check_width
from naively.io.opened import OpenFile

Row = Sequence[str]

# Including the row of names.
MOST_HEADER_ROWS = 4
_FEWEST_DATA_ROWS = 3
_QUALTRICS = re.compile(r"""\{\s*["']ImportId["']""")
_SURVEY_MONKEY = frozenset(["Response", "Open-Ended Response"])
_ORANGE_TYPE = re.compile(r"c|continuous|d|discrete|s|string|text|t|time|basket")
_ORANGE_ROLE = re.compile(r"(?:(?:c|class|m|meta|i|ignore|w|weight|\S+=\S*)(?: +|$))*")
_NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£]?\d[-+\d.,:/ TZeE%)]*")
_NO_ANSWER = re.compile(r"\W*|#?n/?a|nan|null|none|missing|unknown|-?inf", re.IGNORECASE)


def _known_second_row(row: Row) -> int:
    """SurveyMonkey's row of answer types, or the dashes with which SQL clients underline names."""
    is_survey = not row[0] and not _SURVEY_MONKEY.isdisjoint(row)
    is_rule = all(set(cell) == {"-"} for cell in row) and max(map(len, row)) > 2
    return int(is_survey or is_rule)


def _qualtrics(rows: Sequence[Row]) -> int:
    """Up to the row that has an import id for each question."""
    marked = (at for at, row in enumerate(rows[:2], 1) if all(map(_QUALTRICS.match, row[:2])))
    return next(marked, 0)


def _orange(rows: Sequence[Row], tab_file: bool) -> int:
    """A row of types, where a category may list its values instead, and a row of roles."""
    if not all(_ORANGE_TYPE.fullmatch(c) or " " in c or not c for c in rows[0]):
        return 0
    roles = rows[1] if len(rows) > 1 and all(map(_ORANGE_ROLE.fullmatch, rows[1])) else []
    # A single letter may well be a value, so some cell must be a whole keyword.
    if {"class", "meta", "ignore"}.intersection(" ".join(roles).split()):
        return 2 if tab_file or any(map(_ORANGE_TYPE.fullmatch, rows[0])) else 0
    if tab_file and {"continuous", "discrete", "string"}.intersection(rows[0]):
        return 2 if roles else 1
    return 0


def _unlike_the_data(rows: Sequence[Row]) -> int:
    for count in range(min(MOST_HEADER_ROWS - 1, len(rows) - _FEWEST_DATA_ROWS), 0, -1):
        if all(_describes(row, rows[count:]) for row in rows[:count]):
            return count
    return 0


def _describes(row: Row, data: Sequence[Row]) -> bool:
    """Whether a row fits none of the columns that hold numbers, dates or a few recurring values.

    One cell must be a word above numbers, or a question, and another must be unfit or blank.
    """
    misfits, clear = 0, False
    for at, cell in enumerate(row):
        if _NO_ANSWER.fullmatch(cell):
            continue
        if _NUMBER_OR_DATE.fullmatch(cell):
            return False
        below = [r[at] for r in data if at < len(r) and not _NO_ANSWER.fullmatch(r[at])]
        if cell in below:
            return False
        if len(below) >= _FEWEST_DATA_ROWS:
            numeric = all(map(_NUMBER_OR_DATE.fullmatch, below))
            misfits += numeric or 2 * len(set(below)) <= len(below)
            # A cell such as "<5" or "12 kg" is a value that is written another way.
            clear |= numeric and not re.match(r"\W*\d", cell)
            clear |= cell.endswith("?") and len(set(below)) <= len(below) // 3 and misfits > 2
    return clear and (misfits > 1 or (len(row) > 2 and sum(map(bool, row)) == 1))


# The first non-blank rows of a table, as pairs of a line number and cells.
TopRows = Sequence[tuple[int, Sequence[str]]]
TOP_ROWS = 30

_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*")


def count_expected(cells: Sequence[str], expect: Sequence[str]) -> int:
    """How many of the expected names are among these cells."""
    return len({fold(name) for name in expect} & {fold(cell) for cell in cells})


def checked_names(file: OpenFile, names: Sequence[str]) -> list[str]:
    """The trimmed names, with repeats numbered as pandas does: a, a.1, a.2. Refuses too many."""
    check_width(file.name, len(names))
    unique = [name.strip() for name in names]
    keys = [unicodedata.normalize("NFC", name) for name in unique]
    taken, uses, numbered = set(keys), Counter[str](), []
    for at, key in enumerate(keys):
        if key and uses[key]:
            while f"{key}.{uses[key]}" in taken:
                uses[key] += 1
            unique[at] = f"{key}.{uses[key]}"
            numbered.append(unique[at])
        uses[key] += 1
    if numbered := [name for name in numbered if not file.labels.is_repeated_by(name)]:
        cause = f"{file.name}: columns that repeat a name are read as {listed(numbered)}."
        file.warn_once("repeated names", cause)
    return unique


def _given_names(file: OpenFile, given: Sequence[str], top: TopRows) -> list[str]:
    """The trimmed names. Refuses a repeat, and too few or too many for rows of one width."""
    check_width(Option("names"), len(given))
    names = [name.strip() for name in given]
    for name, count in Counter(unicodedata.normalize("NFC", name) for name in names).items():
        if name and count > 1:
            cause = Message("{names}: {} columns are named {}.", count, shown(name))
            raise NaivelyError(cause, "Rename one.")
    widths = {len(cells) for _, cells in top}
    misfits = (len(cells) < len(names) or any(cells[len(names) :]) for _, cells in top)
    if len(widths) == 1 and any(misfits) and not file.options["ragged"]:
        raise name_count_error(file, len(names), widths.pop())
    return names


def name_count_error(file: OpenFile, names: int, width: int) -> NaivelyError:
    return NaivelyError(
        Message("{names} has {} names, but rows of {} have {} cells.", names, file.name, width),
        "Give one name for each. An empty name leaves its column out.",
    )


def header_names(file: OpenFile, top: TopRows, unit: str) -> list[str]:
    """The names that the user gave, or else those in the first row, if it is a header."""
    if file.options["names"] is not None:
        return _given_names(file, file.options["names"], top)
    if not top:
        raise NaivelyError(f"{file.name} is empty.")
    line, cells = top[0]
    place = f"{file.name}, {unit} {line}"
    check_width(place, len(cells))
    expect = file.request.expect
    if not count_expected(cells, expect):
        if header_line := _later_header(top, expect):
            raise NaivelyError(
                f"{place}: {shown(' '.join(cells).strip())} looks like a title, with the header "
                f"on {unit} {header_line}.",
                Message("Pass {skip} to start there.", skip=header_line - 1),
            )
        keys = [fold(cell[:100]) for cell in cells]
        # A name that is nearly right is misspelt, and the row is a header after all.
        if expect and _is_data(top) and not get_close_matches(fold(expect[0]), keys, cutoff=0.75):
            advice = "If the file has no header, name its {} columns in order, as in {names}."
            raise NaivelyError(
                f"{place}: there is no column {expect[0]!r}, and this {unit} looks like data, "
                f"not a header: {shown(', '.join(cells))}.",
                Message(advice, len(cells), names="a,b,c"),
            )
    return checked_names(file, cells)


def last_header_rows(file: OpenFile, top: TopRows, unit: str) -> tuple[int, int]:
    """A line where a row of the header starts, and how many rows it has from there on.

    Warns if rows below the names are taken for a part of it.
    """
    below = [[cell.strip() for cell in cells] for _, cells in top[1:]]
    if file.options["header_rows"] or not below:
        return top[0][0], file.options["header_rows"] or 1
    known = (
        _qualtrics(below) or _orange(below, file.suffix == ".tab") or _known_second_row(below[0])
    )
    if extra := known or _unlike_the_data(below):
        line, cells = top[1]
        rows = "the row below the header is" if extra == 1 else f"{extra} rows below the header are"
        warn(
            f"{file.name}, {unit} {line}: {rows} taken to describe the columns, and left out: "
            f"{shown(', '.join(cells))}.",
            Message("If that is data, pass {header_rows}.", header_rows=1),
        )
    return top[extra][0], 1


def _later_header(top: TopRows, expect: Sequence[str]) -> int | None:
    """The line of a later row that has an expected name, or that follows a one-cell title."""
    for line, cells in top[1:]:
        if count_expected(cells, expect):
            return line
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    if widths[0] == 1 and min(widths[1:], default=0) > 2:
        return top[1][0]
    return None


def _is_data(top: TopRows) -> bool:
    """Whether the first row has a number, a sentence, or a value that recurs below it."""
    first, *others = (cells for _, cells in top)
    return any(
        _NUMBER.fullmatch(cell)
        or len(cell.split()) > 7
        or any(cell in row[at : at + 1] for row in others)
        for at, cell in enumerate(first)
        if cell.strip()
    )


def table_batch(
    file: OpenFile,
    names: Sequence[str],
    columns: Sequence[pa.Array],
    typed: Sequence[pa.Array] = (),
) -> Batch:
    """Columns of text as a batch, without blank rows, repeated headers and unnamed columns.

    `typed` says of each column which of its cells the file stores as numbers.
    """
    # Smallest columns first: the checks stop as soon as one shows that no row is dropped.
    pairs = sorted(zip(names, columns, strict=True), key=lambda p: p[1].get_total_buffer_size())
    # A blank row is how a spreadsheet saves an empty cell of a table with one column.
    drop = _in_all(_is_blank(column) for _, column in pairs) if pairs[1:] else columns[0].is_null()
    if sum(map(bool, names)) > 1:
        headers = _in_all(_is_name(name, column) for name, column in pairs if name)
        if headers.true_count:
            file.warn_once("header", f"{file.name}: rows that repeat the header are left out.")
            drop = pc.or_(drop, headers)
    if drop.true_count:
        keep = pc.invert(drop)
        columns, typed = ([each.filter(keep) for each in some] for some in (columns, typed))
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        if not name and _is_blank(column).false_count and not file.options["names"]:
            file.warn_once(
                "unnamed",
                f"{file.name}: column {at + 1} has values but no name, so it is left out.",
                Message("To use it, name it in the header, or pass {skip} and {names}."),
            )
    named = {name: column for name, column in zip(names, columns, strict=True) if name}
    numbers = {name: to_mask(each) for name, each in zip(names, typed, strict=False) if name}
    return file.batch(named).with_stored_numbers(numbers)


def _is_blank(column: pa.Array) -> pa.Array:
    return pc.invert(pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))


def _is_name(name: str, column: pa.Array) -> pa.Array:
    spellings = from_utf8([name.encode(), re.sub(r"\.\d+$", "", name).encode()])
    # In concatenated files, each repeated header may start with a byte-order mark.
    return pc.is_in(pc.utf8_trim(column, characters=" \ufeff"), spellings)


def _in_all(masks: Iterator[pa.Array]) -> pa.Array:
    """The rows that every mask has. It takes no further mask once there are none."""
    rows = next(masks)
    while rows.true_count and (mask := next(masks, None)) is not None:
        rows = pc.and_(rows, mask)
    return rows

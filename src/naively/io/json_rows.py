"""JSON Lines and JSON arrays: an object for each row, a column for each key."""

import itertools
import json
import pickle
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, cast

import numpy as np

from naively.base.errors import NaivelyError, fold, listed, shown
from naively.base.limits import MAX_NESTING
from naively.base.types import runs
from naively.io.batch import Batch
from naively.io.cells import from_utf8, spell
from naively.io.header import checked_names, count_expected
from naively.io.label_paths import Steps
from naively.io.memory import check_width
from naively.io.opened import FIX_OR_SET_FORMAT, OpenFile
from naively.io.stream import BLOCK_BYTES, CELLS_PER_BATCH, DecodedText

_BETWEEN = re.compile(r"[\s,\ufeff]*")


class _RepeatedKeyError(Exception):
    """An object has one key twice, and a dict would keep only the last value."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        uses = Counter(key for key, _ in pairs)
        raise _RepeatedKeyError(uses.most_common(1)[0][0])
    return members


# Numbers stay as they are written, so that no id is rounded. A fraction is a bytearray, which tells
# it from a string at far less cost than a subclass of `str` would.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=partial(bytearray, encoding="ascii"),
    parse_constant=str,
    object_pairs_hook=_object,
)


def _too_deep(place: str) -> NaivelyError:
    cause = f"{place}: this row is nested past the limit of {MAX_NESTING} levels."
    return NaivelyError(cause, "Flatten it.")


def _values(text: DecodedText) -> Iterator[list[Any]]:
    """For each block of text, the values that end in it."""
    in_array = text.peek().startswith(b"[")
    if in_array:
        text.unread(next(text.blocks(b"["))[1].partition(b"[")[2])
    # An array is often one line, so it is cut at any comma.
    for line, block in text.blocks(b"," if in_array else b"\n"):
        values, rest = _decode(text, block.decode(), line)
        if values:
            yield values
        if in_array and rest.rstrip() == "]":
            return
        text.unread(rest.encode())
        if rest.startswith("]"):
            fault = "more follows the end of the JSON array" if in_array else "']' closes no array"
            fix = "Write the rows as objects, either in one array or one on each line."
            raise NaivelyError(f"{text.place(text.line)}: {fault}.", fix)
    if in_array:
        raise NaivelyError(f"{text.name} is cut short: its JSON array is never closed.")


def _decode(text: DecodedText, source: str, line: int) -> tuple[list[Any], str]:
    """The complete values of a block that starts on this line, and the rest of it."""
    values = []
    at = 0

    def place(position: int) -> str:
        return text.place(line + source.count("\n", 0, position))

    try:
        while (gap := _BETWEEN.match(source, at)) and (at := gap.end()) < len(source):
            if source[at] == "]":
                break
            value, at = _DECODER.raw_decode(source, at)
            values.append(value)
    except json.JSONDecodeError as error:
        unfinished = error.pos >= len(source.rstrip()) or error.msg.startswith("Unterminated")
        if not (unfinished and text.more):
            fault = "it is cut short" if unfinished else error.msg.removesuffix(" at").lower()
            where = at if unfinished else error.pos
            raise NaivelyError(
                f"{place(where)}: this is not valid JSON ({fault}), at "
                f"{shown(source[where : where + 80].strip())}.",
                FIX_OR_SET_FORMAT,
            ) from None
    except RecursionError:
        raise _too_deep(place(at)) from None
    except _RepeatedKeyError as error:
        cause = f"{place(at)}: this row has the key {shown(str(error))} twice."
        raise NaivelyError(cause, "Rename one.") from None
    return values, source[at:]


# A number that is not an integer stays a bytearray, as the decoder gives it.
FlatRow = dict[str, bytes | None]


# A table of more cells than this, in which under one cell in `_RARE` is filled, loses its rare
# keys. They are usually ids, and their columns would make the work quadratic in the rows.
_SMALL_TABLE_CELLS = 2**19
_RARE = 100


def read_json(file: OpenFile) -> Iterator[Batch]:
    """Every batch has a column for every key in the file, unless it is read live."""
    flattener = _Flattener(file)
    blocks = map(flattener.flat_rows, _row_values(file))
    names: list[str] = []
    for rows in blocks if file.live else _spooled(blocks):
        if file.live or not names:
            # Rows that are all {} still need a column, to carry the row count.
            names = _column_keys(file, flattener.uses, flattener.rows) or [""]
        unseen = _unseen_keys(file, names) if file.live else []
        for some in (rows[run] for run in runs(len(rows), CELLS_PER_BATCH // len(names))):
            batch = _batch(file, {k: [row.get(k) for row in some] for k in names + unseen})
            # Spark omits null values, so one of its parts may lack a key that the others have.
            yield batch.replace(ragged=file.request.is_part, ignore_extra=file.request.trained)


def _batch(file: OpenFile, columns: dict[str, list[Any]]) -> Batch:
    fractions = {
        name: np.array([type(cell) is bytearray for cell in cells])
        for name, cells in columns.items()
        if bytearray in set(map(type, cells))
    }
    batch = file.batch({name: from_utf8(cells) for name, cells in columns.items()})
    return batch.with_stored_numbers(fractions)


def _spooled(blocks: Iterable[list[FlatRow]]) -> Iterator[list[FlatRow]]:
    """The same blocks, spooled to disk until every key and the total of rows are known."""
    with tempfile.SpooledTemporaryFile(4 * BLOCK_BYTES) as spool:
        for rows in blocks:
            pickle.dump(rows, spool, pickle.HIGHEST_PROTOCOL)
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)


def _column_keys(file: OpenFile, uses: Counter[str], rows: int) -> list[str]:
    """The keys that become columns."""
    if rows * len(uses) <= max(_SMALL_TABLE_CELLS, _RARE * uses.total()):
        return list(uses)
    expected = {fold(name) for name in file.request.expect}
    rare = {key: n for key, n in uses.items() if n * _RARE < rows and fold(key) not in expected}
    if rare:
        file.warn_once(
            "rare keys",
            f"{file.name} has {len(uses):,} keys, and those in under 1 row in {_RARE} are left "
            f"out: {listed(rare)}.",
            "To use them, write them as words of a text, or as features of an svmlight file.",
        )
    return [key for key in uses if key not in rare]


def _unseen_keys(file: OpenFile, names: list[str]) -> list[str]:
    """The expected keys that no row has had yet, provided that at least one has appeared."""
    expect = file.request.expect
    if not 0 < count_expected(names, expect) < len(expect):
        return []
    unseen = [name for name in expect if name not in names and not count_expected(names, [name])]
    for name in unseen:
        file.warn_once(name, f"{file.name}: no row so far has the key {name!r}, so it is empty.")
    return unseen


def _row_values(file: OpenFile) -> Iterator[list[Any]]:
    """Blocks of each row's value."""
    may_be_one_object = not file.live and file.text.peek().startswith(b"{")
    blocks = _values(file.text)
    start = list(itertools.islice(blocks, 2 if may_be_one_object else 0))
    if len(start) == 1 and len(start[0]) == 1:
        start = [_rows_inside(file, start[0][0])]
    yield from itertools.chain(start, blocks)
    file.labels.check_reached()


def _rows_inside(file: OpenFile, whole: dict[str, Any]) -> list[Any]:
    """The rows of a file that is one object: a wrapped array, a layout of pandas, or one row."""
    expect = file.request.expect
    named = count_expected(list(whole), expect)
    tables = [value for value in whole.values() if _is_list_of(value, dict)]
    if len(tables) != 1:
        tables = [rows for rows in _tables_in(whole) if count_expected(list(rows[0]), expect)]
    if len(tables) == 1 and not named:
        # pandas' "table" layout adds the row numbers as a column.
        schema = whole.get("schema")
        if isinstance(schema, dict) and schema.get("primaryKey") == ["index"]:
            return [{k: cell for k, cell in row.items() if k != "index"} for row in tables[0]]
        return list(tables[0])
    # pandas' "split" layout has the names, and then a list of cells for each row.
    names, rows = whole.get("columns"), whole.get("data", [])
    if isinstance(names, list) and _is_list_of(rows, list) and {*map(len, rows)} == {len(names)}:
        names = checked_names(file, [*map(spell, names)])
        return [dict(zip(names, row, strict=True)) for row in rows]
    columns = list(whole.values())
    if _is_list_of(columns, dict):
        # Keyed by column and then by row, or the other way round. Failing names, rows have numbers.
        inner = list(dict.fromkeys(key for column in columns for key in column))
        if not named and (
            count_expected(inner, expect) or (_are_numbers(whole) and not _are_numbers(inner))
        ):
            return columns
        if _are_numbers(inner) or (named and all(len(column) == len(inner) for column in columns)):
            columns = [[column.get(key) for key in inner] for column in columns]
    if _is_list_of(columns, list) and len(set(map(len, columns))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True)]
    return [whole]


def _tables_in(whole: dict[str, Any], depth: int = 1) -> Iterator[list[Any]]:
    """The arrays of objects in an object, and in the objects that it holds."""
    for value in whole.values():
        if _is_list_of(value, dict):
            yield value
        elif isinstance(value, dict) and depth < MAX_NESTING:
            yield from _tables_in(value, depth + 1)


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _are_numbers(keys: Iterable[str]) -> bool:
    return all(map(str.isdigit, keys))


class _Flattener:
    """Turns each row's value into cells of text."""

    def __init__(self, file: OpenFile) -> None:
        self._file, self.rows = file, 0
        # How many rows have had each key.
        self.uses = Counter[str]()
        self._column = cache(self._column_of)

    def flat_rows(self, values: list[Any]) -> list[FlatRow]:
        rows = [*map(self._row, values)]
        self.uses.update(itertools.chain.from_iterable(rows))
        check_width(f"{self._file.name}, up to row {self.rows:,},", len(self.uses))
        return rows

    def _column_of(self, prefix: str, key: str) -> tuple[str, Steps | None]:
        """A key's column and, if it is on the label's path, the rest of that path."""
        name = prefix + _utf8(key).decode().strip()
        return name, self._file.labels.steps_within(name) if self._file.request.label else None

    @property
    def _place(self) -> str:
        return f"{self._file.name}, row {self.rows}"

    def _row(self, value: Any) -> FlatRow:
        """Nested keys are joined with dots. A bare string is a text."""
        self.rows += 1
        if isinstance(value, str):
            value = {self._file.request.text_name: value}
        if not isinstance(value, dict):
            raise NaivelyError(
                f"{self._place} is {shown(self._text(value, 1) or 'null')}, not a JSON object.",
                'Write each row with its column names, as in {"text": "hello", "label": "a"}.',
            )
        cells: FlatRow = {}
        self._add(cells, "", value, 1)
        return cells

    def _add(self, cells: FlatRow, prefix: str, members: dict[str, Any], depth: int) -> None:
        if depth > MAX_NESTING:
            raise _too_deep(self._place)
        path = self._file.labels.path
        for key, value in members.items():
            name, steps = self._column(prefix, key)
            if name in cells:
                raise NaivelyError(f"{self._place} has the key {shown(name)} twice.", "Rename one.")
            if steps is not None and not (steps and (isinstance(value, dict) or path in members)):
                cells[name if fold(name) == fold(path) else path] = self._label(name, value, steps)
            elif isinstance(value, str):
                cells[name] = _utf8(value)
            elif isinstance(value, bytearray):
                cells[name] = cast("bytes", value)
            elif isinstance(value, dict):
                self._add(cells, f"{name}.", value, depth + 1)
            else:
                cells[name] = self._text(value, depth)

    def _label(self, name: str, value: Any, steps: Steps) -> bytes | None:
        """The label cell, for a key that is on the label's path."""
        labels = self._file.labels
        if not steps and not isinstance(value, list | dict):
            labels.reached = True
            return self._text(value, 1)
        texts = [
            str(x).lower() if isinstance(x, bool) else spell(x)
            for x in labels.labels_in(name, value, steps)
        ]
        return self._text(labels.cell(self._place, texts), 1)

    def _text(self, value: Any, depth: int) -> bytes | None:
        """A value as one cell. The items of a list are joined with commas."""
        if value is None or isinstance(value, str):
            return value if value is None else _utf8(value)
        if isinstance(value, bytearray):
            return bytes(value)
        if isinstance(value, bool):
            return b"true" if value else b"false"
        if depth >= MAX_NESTING:
            raise _too_deep(self._place)
        items = value.values() if isinstance(value, dict) else value
        return b", ".join(filter(None, (self._text(item, depth + 1) for item in items)))


def _utf8(text: str) -> bytes:
    # Truncated text may end in an unpaired surrogate, which UTF-8 cannot encode.
    return text.encode(errors="replace")

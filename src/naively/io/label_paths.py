"""Gathering each row's labels into one column, from wherever the label's path points.

A path names a column, or leads into the lists and objects that it holds, as `tags[].name` does.
It may also name several columns of 0 and 1, as `a,b` or `tag_*`, which are then the labels' names.
"""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from naively.base.errors import Message, NaivelyError, Option, fold, match, shown
from naively.base.types import Ids
from naively.io.batch import Batch
from naively.io.cells import Cells, as_array, distinct, is_lists, is_nested, is_strings, spell
from naively.io.values import NESTED, to_cells

# Python's parser is slow on a long cell, and deep nesting can exhaust it.
_MAX_LITERAL = 10_000
# Numbers stay as they are written, as in any cell of a text file.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|set)?\((.*)\)", re.DOTALL)
# NumPy prints an array with no commas, and Python would join its strings. It names a scalar's type.
_NO_COMMA = re.compile(r"(?<=\S')\s+(?='\S)")
_NUMBERS = re.compile(r"\s*+(?:(?:\d++\.?+\d*+|True|False)(?:\s++|\Z))++")
_SCALAR = re.compile(r"""np\.\w++\(('[^']*+'|"[^"]*+"|[\d.]++)\)""")
_ITEM = re.compile(r'"([^"]*+)"|([^,"\[\]{}]++)')
_ITEMS = re.compile(rf"(?:{_ITEM.pattern})(?:,(?:{_ITEM.pattern}))*")
_TAG = re.compile(r"<([^<>]++)>")


def written_list(text: str, *, unquoted: bool = True) -> list[Any] | None:
    """The items of a list as JSON, Python or R writes it, or None if a trimmed text is no list.

    With `unquoted`, also Spark's `[a, b]`, PostgreSQL's `{a,b}` and Stack Exchange's `<a><b>`.
    """
    if not (found := _BRACKETED.fullmatch(text)):
        return _TAG.findall(text) if unquoted and text and not _TAG.sub("", text) else None
    inside = _SCALAR.sub(r"\1", "".join(found.groups("")))
    inside = ",".join(inside.split()) if _NUMBERS.fullmatch(inside) else inside
    with suppress(ValueError, RecursionError):
        return list(_JSON.decode(f"[{inside}]"))
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if len(text) <= _MAX_LITERAL:
            items = ast.literal_eval(f"[{_NO_COMMA.sub(', ', inside)}]")
            if isinstance(items, list):
                return [str(item) if isinstance(item, int | float) else item for item in items]
    if unquoted and not text.endswith(")") and _ITEMS.fullmatch(inside):
        return [quoted or bare for quoted, bare in _ITEM.findall(inside)]
    return None


# The keys of objects and the positions in lists. A list without a position is read whole.
Steps = Sequence[str | int]
# A column's labels: each row's index into some lists of them, or -1; and those lists.
_Lists = tuple[Ids, list[list[Any]]]
_STEP = re.compile(r"\[(\d*)\*?\]|\.([^.\[\]*,]+)|\.\*$")
HAS_OBJECT = re.compile(r"""[\[\s]*\{\s*["'][^"']*["']\s*:""")
_FLAG = re.compile(r"(?P<on>1(?:\.0*)?|true|yes)|0(?:\.0*)?|false|no|", re.IGNORECASE)
# These could be labels too, so they count as flags only where the columns hold nothing else.
_MARK = re.compile(rf"(?P<ticked>[tyx✓✔]|checked)|[fn-]|unchecked|{_FLAG.pattern}", re.I)


class LabelPath:
    """Finds the labels in one pass over one input. `keep` is as the option `multilabel`."""

    def __init__(self, origin: str, path: str, keep: str | None, separator: str | None) -> None:
        self._origin, self.path = origin, path
        self._keep, self._separator = "all" if separator else keep, separator
        # Whether any row has had the path's last key, and the last value that was looked into.
        self.reached = False
        self._example: tuple[str, Any] | None = None

    def steps_within(self, name: str) -> Steps | None:
        """The rest of the path after this column or key, or None if it does not start so."""
        rest = fold(self.path).removeprefix(fold(name))
        if rest == fold(self.path) or _STEP.sub("", rest):
            return None
        return [key or int(index) for index, key in _STEP.findall(rest) if key or index]

    def is_repeated_by(self, name: str) -> bool:
        """Whether a column such as `Labels.1` holds more labels, as issue trackers export them."""
        numbered = re.fullmatch(r"(.+)\.\d+", name) if self._keep == "all" else None
        return numbered is not None and fold(numbered[1]) == fold(self.path)

    def labels_in(self, name: str, value: Any, steps: Steps) -> list[Any]:
        """The labels that `steps` lead to, in a value of the column or key of this name."""
        self.reached |= not steps
        if isinstance(value, str) and value.startswith(("[", "{")):
            (value, *_) = written_list(f"[{value}]", unquoted=False) or [value]
        if value and (not self._example or isinstance(value, dict | list)):
            self._example = name, value
        if isinstance(value, str) and self._separator:
            value = value.split(self._separator)
        try:
            return list(self._walk(value, steps))
        except RecursionError:
            raise NaivelyError(f"{self._origin}: {shown(name)} is nested too deeply.") from None

    def check_reached(self) -> None:
        """Refuse a path that no row has had, which is most likely misspelt."""
        if self._example and not self.reached:
            raise self._error(f"{self._origin} has nothing at {shown(self.path)}.")

    def _walk(self, value: Any, steps: Steps) -> Iterator[Any]:
        if isinstance(value, list):
            if steps and isinstance(at := steps[0], int):
                value, steps = value[at : at + 1], steps[1:]
                self.reached |= not steps
            for item in value:
                yield from self._walk(item, steps)
        elif isinstance(value, dict) and steps:
            for key in (key for key in value if fold(str(key)) == steps[0]):
                self.reached |= len(steps) == 1
                yield from self._walk(value[key], steps[1:])
        elif isinstance(value, dict):
            flags = {key: _FLAG.fullmatch(spell(flag)) for key, flag in value.items()}
            if not all(flags.values()):
                raise self._error(f"{self._origin}: {shown(self.path)} holds objects, not labels.")
            yield from (key for key, flag in flags.items() if flag and flag["on"])
        # Tools write a lone label bare, where several would be in an object.
        elif spell(value).strip():
            yield value

    def cell(self, place: str, labels: Sequence[Any]) -> Any:
        """A row's labels as a list in text, if all are kept. Otherwise its one label, or None."""
        if self._keep == "all":
            return json.dumps([*map(spell, labels)])
        if len(set(labels)) <= 1:
            return labels[0] if labels else None
        if len(labels) > 2 and all(_FLAG.fullmatch(spell(label)) for label in labels):
            cause = f"{place}: this row has a 0 or a 1 for each of several labels."
            raise NaivelyError(cause, Message("Pass {multilabel}.", multilabel="all"))
        if self._keep is None:
            fix = "Pass {} to train on them all, {} to keep the first, or {} to skip such rows."
            raise NaivelyError(
                f"{place}: this row has several labels, {shown(', '.join(map(spell, labels)))}, "
                "but needs one.",
                Message(fix, *(Option("multilabel", each) for each in ("all", "first", "skip"))),
            )
        return labels[0] if self._keep == "first" else None

    def gathered(self, batch: Batch) -> Batch:
        """The batch with a column named as the path, in place of those that hold its labels."""
        found = self._by_column(batch)
        if not found:
            return batch
        lists: list[list[Any]] = [[] for _ in range(batch.size)]
        for codes, labels in found.values():
            for row in np.flatnonzero(np.array([*map(bool, labels), False])[codes]).tolist():
                lists[row] += labels[codes[row]]
        cells = to_cells([self.cell(batch.place(row), each) for row, each in enumerate(lists)])
        others = {name: column for name, column in batch.columns.items() if name not in found}
        return batch.replace(columns=others).with_columns({self.path: cells})

    def _by_column(self, batch: Batch) -> dict[str, _Lists]:
        """The labels in each column that is to be gathered."""
        exact = batch.name_of(self.path)
        if not exact and (flagged := self._flag_columns(batch)):
            return _flags(batch, flagged)
        roots = (name for name in batch.columns if self.steps_within(name) is not None)
        if (root := exact or max(roots, key=len, default=None)) is None:
            return {}
        names = [root, *filter(self.is_repeated_by, batch.columns)]
        if names == [exact] and not self._needs_reading(batch.columns[root]):
            return {}
        steps, found = self.steps_within(root) or [], {}
        for name in names:
            codes, values = _values(batch.columns[name])
            found[name] = codes, [self.labels_in(name, value, steps) for value in values]
        self.check_reached()
        return found

    def _needs_reading(self, cells: Cells) -> bool:
        """Whether the label's own column holds more than labels, or lists that are all kept."""
        if is_strings(cells):
            # A bare list, such as [0, 5], may be the name of a class.
            lists = "[" if self._keep in ("first", "skip") else ()
            return any(t.startswith(lists) or HAS_OBJECT.match(t) for t in distinct(cells)[1])
        is_flat = is_lists(cells) and not pa.types.is_nested(as_array(cells).type.value_type)
        return is_nested(cells) and not (is_flat and self._keep == "all")

    def _flag_columns(self, batch: Batch) -> dict[str, str]:
        """The columns that the path lists or matches, each with the label that it stands for."""
        names = self.path.split(",")
        # A dict need not have the keys of the labels that it lacks.
        if (found := match(names, batch.columns)) and (batch.ragged or len(found) == len(names)):
            return {name: name for name in found.values()}
        start, star, end = self.path.partition("*")
        start += "" if star else "."
        pattern = re.compile(rf"{re.escape(start)}(.+){re.escape(end)}", re.IGNORECASE)
        return {name: hit[1] for name in batch.columns if (hit := pattern.fullmatch(name))}

    def _error(self, cause: str) -> NaivelyError:
        assert self._example, "a value was looked into"
        paths = ", ".join(dict.fromkeys(_paths(*self._example)))
        return NaivelyError(cause, Message("Set {label} to one of: {}.", paths[:1000]))


def _values(cells: Cells) -> tuple[Ids, list[Any]]:
    """Each row's index into a column's values, which may be lists and objects."""
    if not isinstance(cells, list) and cells.type == NESTED:
        cells = cells.flatten()[0]
    elif not isinstance(cells, list) and is_nested(cells):
        return np.arange(len(cells), dtype=np.int32), cells.to_pylist(maps_as_pydicts="lossy")
    return distinct(cells)


def _flags(batch: Batch, flagged: dict[str, str]) -> dict[str, _Lists]:
    """Each column's cells as labels: its own for a 1, none for a 0, and any word as it is."""
    columns = {name: _values(batch.columns[name]) for name in flagged}
    texts = {spell(value).strip() for _, values in columns.values() for value in values}
    pattern = _MARK if all(map(_MARK.fullmatch, texts)) else _FLAG
    # Two words that fill every cell are another language's yes and no.
    is_full = "" not in texts and all((codes >= 0).all() for codes, _ in columns.values())
    are_answers = is_full and len(texts) == 2 == max(len(each) for _, each in columns.values())

    def labels(name: str, code: int, value: Any) -> list[str]:
        if flag := pattern.fullmatch(text := spell(value).strip()):
            return [flagged[name]] if flag.lastgroup else []
        if isinstance(value, str) and any(map(str.isalpha, text)) and not are_answers:
            return [text]
        raise NaivelyError(
            f"{batch.place(int((columns[name][0] == code).argmax()))}: column {shown(name)} stands "
            f"for a label, but this cell is {shown(text)}.",
            "Write 1 where a row has the label, and 0 where it has not.",
        )

    return {
        name: (codes, [labels(name, *each) for each in enumerate(values)])
        for name, (codes, values) in columns.items()
    }


def _paths(name: str, value: Any) -> Iterator[str]:
    """The path of each value that is in no further list or object."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(f"{name}.{key}", item)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _paths(f"{name}[]", item)
    else:
        yield repr(name)

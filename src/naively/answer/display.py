"""How names and numbers are written, and results laid out for a terminal, a notebook or a table.

Control characters are always escaped.
"""

import html
import itertools
import json
import math
import os
import shutil
import textwrap
import unicodedata
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from naively.base.errors import Message, inert
from naively.base.options import Kind, Label
from naively.base.types import Floats, Record
from naively.io.cells import from_numpy, from_strings
from naively.io.writers import as_json
from naively.model import Tokenizer
from naively.schema import Column, Schema

# Users' names and values are truncated to this many characters.
_NAME_WIDTH, PAGE_WIDTH = 40, 60
# To tell apart long names with a common prefix, keep this many characters of the start, and this
# many before the first difference.
_START, _BEFORE = 20, 12
_FEW_NUMBERS = 12
# Evidence beyond a factor of 1,000 is clipped to that, in charts and in text.
DECISIVE = math.log(1000)
_READABLE = 10**40
_WORDS = Tokenizer()
_EPOCH = datetime(1970, 1, 1)
_FIRST_DATE, _LAST_DATE = ((end - _EPOCH).total_seconds() for end in (datetime.min, datetime.max))
# Python refuses to convert an integer of more than 4,300 digits to a string.
_WRITABLE = 10**4000
_SHOWN_ROWS = 20


def written(number: Fraction, longest: int = _READABLE) -> str:
    """A fraction in lowest terms, or rounded if its numerator or denominator reaches `longest`."""
    if max(number.numerator, number.denominator) < longest:
        return str(number)
    return f"≈{rounded(number)}"


def rounded(number: Fraction) -> str:
    # A float would round the product for a long document to 0.
    with localcontext(prec=4):
        return f"{Decimal(number.numerator) / Decimal(number.denominator):g}"


def short(value: object) -> str:
    return inert(value, _NAME_WIDTH)


def clipped(value: object) -> str:
    """A user's label, column or value as one line of bounded length."""
    return inert(value, PAGE_WIDTH)


def negated(label: object) -> str:
    """What to call the rows that lack a label, where a row may have several."""
    return f"not {label}"


def amount(count: float) -> str:
    """A count, which has a fraction only if rows were weighted."""
    if not 0.01 <= count < 1e15:
        return f"{count:.3g}"
    return f"{count:,.2f}".rstrip("0").rstrip(".")


def whole(rows: float) -> str:
    """A number of rows, rounded unless weights make it less than one."""
    return amount(round(rows) if rows >= 1 else rows)


def factor(log_odds: float) -> str:
    """What evidence does to the odds: ×3 triples them, and ÷3 cuts them to a third."""
    times = math.exp(min(abs(log_odds), DECISIVE))
    size = f"{times:,.0f}" if times >= 9.95 else f"{times:.1f}".removesuffix(".0")
    sign = "÷" if log_odds < 0 and size != "1" else "×"
    return f"{sign}{size}{'+' if abs(log_odds) > DECISIVE else ''}"


def counted(count: float, one: str, many: str = "") -> str:
    return f"{amount(count)} {one if count == 1 else many or one + 's'}"


def as_written(term: str) -> str:
    """An n-gram without the spaces between tokens that need none, as Chinese characters do."""
    tokens = term.split(" ")
    pairs = itertools.pairwise(tokens)
    return tokens[0] + "".join(b if _WORDS.terms(a + b) == [a, b] else f" {b}" for a, b in pairs)


def is_words(term: str) -> bool:
    """Whether each token is a word, a number or an emoji, and so means something by itself."""
    return all(
        any(char.isalnum() or unicodedata.category(char) == "So" for char in token)
        for token in term.split()
    )


def number_name(number: float, kind: Kind) -> str:
    """A number written as a boolean, a date or a number, according to its column's kind."""
    if kind == "binary":
        return "true" if number else "false"
    if kind == "date" and _FIRST_DATE <= number < _LAST_DATE:
        moment = _EPOCH + timedelta(seconds=int(number))
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    return f"{number:.12g}" if number.is_integer() else f"{number:.6g}"


def column_names(schema: Schema) -> dict[str, str]:
    return dict(zip(schema.by_name, distinct([*schema.by_name]), strict=True))


def in_brackets(unit: str | None) -> str:
    """What follows a column's name to give its unit, if it has one."""
    return f" ({clipped(unit)})" if unit else ""


def distinct(texts: Sequence[str]) -> list[str]:
    """The texts clipped, in the middle where that keeps different ones apart."""
    names = [clipped(text) for text in texts]
    for alike in _alike(names):
        start = len(os.path.commonprefix([texts[at] for at in alike])) - _BEFORE  # noqa: RUF071
        for at in alike if start > _START else ():
            names[at] = clipped(f"{texts[at][:_START]}…{texts[at][start:]}")
    for alike in _alike(names):
        for number, at in enumerate(alike, 1):
            names[at] = f"({number}) {names[at]}"
    return names


def as_cell(number: float, column: Column) -> str:
    """A number as the column's cells are written, so that it reads back as itself."""
    if column.kind in ("date", "binary"):
        return number_name(number, column.kind)
    scale, sign = (100, "%") if column.symbol == "%" else (1, "")
    text = number_name(scale * number, "number") + sign
    return text.replace(".", ",") if column.spelling == "comma" else text


def range_name(
    numbers: Floats, first: int, last: int, column: Column, *, rough: bool = False
) -> str:
    """A run of a column's ascending numbers by its ends, rounded if they are many or `rough`."""
    span, names = float(numbers[-1] / 2 - numbers[0] / 2), []
    for number in numbers[[first, last]].tolist():
        is_rounded = rough or (len(numbers) > _FEW_NUMBERS and not number.is_integer())
        if span and is_rounded and column.kind != "date" and abs(number) < 1e300:
            number = round(number, (1 if rough else 3) - math.floor(math.log10(span))) + 0.0
        is_day = column.kind == "date" and span > 15 * 86400
        names.append(as_cell(number, column)[: 10 if is_day else None])
    return " to ".join(dict.fromkeys(names))


def _alike(names: Sequence[str]) -> list[list[int]]:
    """The positions of each name that occurs more than once."""
    positions = defaultdict[str, list[int]](list)
    for at, name in enumerate(names):
        positions[name].append(at)
    return [found for found in positions.values() if len(found) > 1]


class Table(Record):
    """Cells under a title. `align` has < or > for each column; the last one repeats."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    title: str = ""

    def first(self, most: int) -> "Table":
        """The table in at most this many rows, of which the last says how many are left out."""
        if len(self.rows) <= most:
            return self
        rest = [f"({len(self.rows) - most + 1:,} more)", *[""] * (len(self.header) - 1)]
        return self.replace(rows=[*self.rows[: most - 1], rest])


Block: TypeAlias = str | Message | Table


class Printable:
    """A result that prints as its blocks, in a terminal and in a notebook."""

    # Whether its text is cut to the size of the terminal.
    _fits_screen = False

    @abstractmethod
    def _blocks(self) -> Iterable[Block]: ...

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. A fraction is a string such as "125/611", and infinity is "inf"."""
        return _public(vars(self))

    def __repr__(self) -> str:
        return as_text(self, flags=False)

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_html, _worded(self, flags=False)))}</div>"


def as_text(result: Printable, *, flags: bool) -> str:
    """The result for a terminal. With `flags`, options are written as on the command line."""
    blocks, width = _worded(result, flags=flags), None
    if result._fits_screen:
        width, height = shutil.get_terminal_size()
        blocks = _fitted(blocks, width, height)
    return "\n\n".join(_text(block, width) for block in blocks)


def _fitted(blocks: list[str | Table], width: int, height: int) -> list[str | Table]:
    """The blocks with their prose wrapped, and their tables cut to the lines that it leaves."""
    blocks = [_wrapped(block, width) if isinstance(block, str) else block for block in blocks]
    # Each block has a first line, and a blank one after it.
    left = height - 2 * len(blocks) - sum(b.count("\n") for b in blocks if isinstance(b, str))
    most = _cap([len(block.rows) for block in blocks if isinstance(block, Table)], left, 2)
    return [block if isinstance(block, str) else block.first(most) for block in blocks]


def _cap(sizes: Sequence[int], room: int, least: int) -> int:
    """The largest size, down to `least`, to which these can be cut and fit in the room together."""
    most = min(max(sizes, default=0), room)
    while most > least and sum(min(size, most) for size in sizes) > room:
        most -= 1
    return max(most, least)


def _wrapped(text: str, width: int) -> str:
    # A line with wide characters has room for fewer of them.
    lines = ((line, width // 2 if _width(line) > len(line) else width) for line in text.split("\n"))
    return "\n".join(textwrap.fill(inert(line), room, max_lines=4) for line, room in lines)


def _cut(cell: str, most: int) -> str:
    while _width(cell) > most:
        # A list loses its last item, and anything else its last characters.
        start = cell[: min(len(cell) - 2, most - 1)]
        end = max(start.rfind(", "), start.rfind("; "))
        cell = f"{start[:end] if end > 0 else start}…"
    return cell


def json_safe(value: object) -> object:
    """The value in types that strict JSON can hold."""
    if is_dataclass(value):
        return _public({field.name: getattr(value, field.name) for field in fields(value)})
    if isinstance(value, dict):
        return {str(key): json_safe(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [json_safe(each) for each in value]
    if isinstance(value, pa.Table):
        return json.loads(as_json(value.to_pylist()))
    if isinstance(value, Fraction):
        return written(value, _WRITABLE)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _public(attributes: dict[str, object]) -> dict[str, Any]:
    return {name: json_safe(value) for name, value in attributes.items() if name[0] != "_"}


def _worded(result: Printable, *, flags: bool) -> list[str | Table]:
    return [b.text(flags=flags) if isinstance(b, Message) else b for b in result._blocks()]


def _text(block: str | Table, width: int | None) -> str:
    if isinstance(block, str):
        return "\n".join(map(inert, block.split("\n")))
    lines = [[inert(cell) for cell in row] for row in (block.header, *block.rows)]
    if width:
        most = _cap(_widths(lines), width - 2 * (len(block.header) - 1), 4)
        lines = [[_cut(cell, most) for cell in line] for line in lines]
    widths = _widths(lines)
    sides = block.align.ljust(len(widths), block.align[-1])
    cells = "\n".join("  ".join(map(_padded, line, widths, sides)).rstrip() for line in lines)
    return f"{inert(block.title)}\n{cells}" if block.title else cells


def _html(block: str | Table) -> str:
    if isinstance(block, str):
        return "<p>" + "<br>".join(map(_escaped, block.split("\n"))) + "</p>"
    sides = block.align.ljust(len(block.header), block.align[-1])
    styles = [f'style="text-align:{"left" if side == "<" else "right"}"' for side in sides]

    def line(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(styles, map(_escaped, cells), strict=True)
        return "<tr>" + "".join(f"<{tag} {style}>{cell}</{tag}>" for style, cell in pairs) + "</tr>"

    title = f"<p><b>{_escaped(block.title)}</b></p>" if block.title else ""
    body = "".join(line("td", row) for row in block.rows)
    return f"{title}<table><thead>{line('th', block.header)}</thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    # A notebook renders text between dollar signs as maths, unless an element separates them.
    return html.escape(inert(text)).replace("$", "<span>$</span>")


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*lines, strict=True)]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) in ("Mn", "Cf") for char in text)


def _padded(text: str, width: int, side: str) -> str:
    space = " " * (width - _width(text))
    return text + space if side == "<" else space + text


def text_array(texts: Sequence[str]) -> pa.Array:
    return from_strings(texts).cast(pa.string())


def label_array(labels: Sequence[Label]) -> pa.Array:
    """The labels in their own type, or as text if no one type holds them all exactly."""
    kinds = set(map(type, labels))
    if kinds == {bool} or (kinds and kinds <= {int, float}):
        values = np.array(labels)
        if values.dtype != object and values.tolist() == list(labels):
            return from_numpy(values)
    return text_array([str(label) for label in labels])


def first_rows(table: pa.Table) -> Table:
    """The top of a table, to print."""
    first = table.slice(0, _SHOWN_ROWS)
    rows = zip(*(map(_written, column.to_pylist()) for column in first.columns), strict=True)
    align = "".join(">" if pa.types.is_floating(kind) else "<" for kind in first.schema.types)
    title = f"The first {len(first)} of {len(table):,} rows" if len(first) < len(table) else ""
    return Table(first.column_names, list(rows), align, title)


def _written(value: object) -> str:
    if isinstance(value, list):
        return clipped(", ".join(map(_written, value)))
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else clipped(value)

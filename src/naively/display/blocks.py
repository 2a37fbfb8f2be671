"""A result laid out once, as sentences and tables, for a terminal or a notebook."""

from __future__ import annotations

import html
import math
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from naively.display.formatting import inert, written
from naively.errors import Message

# Python refuses to convert an integer of more than 4,300 digits to a string.
_WRITABLE = 10**4000


@dataclass(frozen=True, slots=True)
class Table:
    """Cells under a title. `align` has < or > for each column; the last one repeats."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    title: str = ""


Block: TypeAlias = str | Message | Table


class Printable:
    """A result that prints as its blocks, in a terminal and in a notebook."""

    @abstractmethod
    def _blocks(self) -> Iterable[Block]: ...

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. A fraction is a string such as "125/611", and infinity is "inf"."""
        return _public_fields(self)

    def __repr__(self) -> str:
        return as_text(self, flags=False)

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_html, _worded(self, flags=False)))}</div>"


def as_text(result: Printable, *, flags: bool) -> str:
    """The result for a terminal. With `flags`, options are written as on the command line."""
    return "\n\n".join(map(_text, _worded(result, flags=flags)))


def json_safe(value: object) -> object:
    """The value in types that strict JSON can hold."""
    if is_dataclass(value):
        return _public_fields(value)
    if isinstance(value, dict):
        return {str(key): json_safe(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return [json_safe(each) for each in value]
    if isinstance(value, Fraction):
        return written(value, _WRITABLE)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _public_fields(value: Any) -> dict[str, Any]:
    return {f.name: json_safe(getattr(value, f.name)) for f in fields(value) if f.name[0] != "_"}


def _worded(result: Printable, *, flags: bool) -> list[str | Table]:
    return [b.text(flags=flags) if isinstance(b, Message) else b for b in result._blocks()]


def _text(block: str | Table) -> str:
    if isinstance(block, str):
        return "\n".join(map(inert, block.split("\n")))
    lines = [[inert(cell) for cell in row] for row in (block.header, *block.rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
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


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) in ("Mn", "Cf") for char in text)


def _padded(text: str, width: int, side: str) -> str:
    space = " " * (width - _width(text))
    return text + space if side == "<" else space + text

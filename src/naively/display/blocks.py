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

from naively.display.formatting import (
    inert,
    written,
)

# Python refuses to write out a whole number of more than 4,300 digits.
_WRITABLE = 10**4000


@dataclass(frozen=True, slots=True)
class Table:
    """Cells under a title. `align` has < or > for each column; its last holds for the rest."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    title: str = ""


Block: TypeAlias = str | Table


class Printable:
    """A result that prints as its blocks, in a terminal and in a notebook."""

    @abstractmethod
    def _blocks(self) -> Iterable[Block]: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

    def __repr__(self) -> str:
        return "\n\n".join(map(_text, self._blocks()))

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_html, self._blocks()))}</div>"


def as_json(value: object) -> object:
    """As strict JSON can hold it: a fraction is text such as "125/611", and an infinity "inf"."""
    if is_dataclass(value):
        return {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return [as_json(each) for each in value]
    if isinstance(value, Fraction):
        return written(value, _WRITABLE)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _text(block: Block) -> str:
    if isinstance(block, str):
        return "\n".join(map(inert, block.split("\n")))
    cells = table(block.header, block.rows, block.align)
    return f"{inert(block.title)}\n{cells}" if block.title else cells


def _html(block: Block) -> str:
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
    # A notebook typesets what stands between dollar signs, unless an element parts them.
    return html.escape(inert(text)).replace("$", "<span>$</span>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]], align: str) -> str:
    """Aligned columns. `align` has < or > for each column; its last holds for the rest."""
    lines = [[inert(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    sides = align.ljust(len(widths), align[-1])
    return "\n".join("  ".join(map(_padded, line, widths, sides)).rstrip() for line in lines)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) in ("Mn", "Cf") for char in text)


def _padded(text: str, width: int, side: str) -> str:
    space = " " * (width - _width(text))
    return text + space if side == "<" else space + text

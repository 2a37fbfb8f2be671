"""A result laid out once, as sentences and tables, for a terminal or a notebook."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import TypeAlias

from naively.analysis.display import inert, table

# Users' names and values are cut to this many characters.
_NAME_WIDTH = 40
_READABLE = 10**40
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


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_text, blocks))


def as_html(blocks: Iterable[Block]) -> str:
    return f"<div>{''.join(map(_html, blocks))}</div>"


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


def written(number: Fraction, longest: int = _READABLE) -> str:
    """A fraction in lowest terms, or rounded if a term would reach `longest`."""
    if max(number.numerator, number.denominator) < longest:
        return str(number)
    return f"≈{rounded(number)}"


def rounded(number: Fraction) -> str:
    # A float would round the product for a long document to 0.
    with localcontext(prec=4):
        return f"{Decimal(number.numerator) / Decimal(number.denominator):g}"


def short(value: object) -> str:
    return inert(value, _NAME_WIDTH)


def amount(count: float) -> str:
    """A count, which has a fraction only if rows were weighted."""
    if not 0.01 <= count < 1e15:
        return f"{count:.3g}"
    return f"{count:,.2f}".rstrip("0").rstrip(".")


def counted(count: float, one: str, many: str = "") -> str:
    return f"{amount(count)} {one if count == 1 else many or one + 's'}"


def some(names: Sequence[str], most: int) -> str:
    """The first names, and how many more there are."""
    first = ", ".join(names[:most])
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"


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

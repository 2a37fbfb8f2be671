"""Results as plain text, in which users' own text can never act on a terminal."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence

# Controls, line breaks, and the marks that reverse the direction of the text after them.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


def inert(value: object, most: int | None = None) -> str:
    """A value as one line of text with controls escaped, cut to `most` characters."""
    text = str(value)
    if most is not None and len(text) > most:
        text = text[: most - 1] + "…"
    return text.translate(_ESCAPES)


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

"""Lists that a program wrote into a cell of text."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from typing import Any

# Python's parser is slow on a long cell, and deep nesting can exhaust it.
_MAX_LITERAL = 10_000
# Numbers stay as they are written, as in any cell of a text file.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|set)?\((.*)\)", re.DOTALL)
# NumPy prints an array's strings with no commas, and Python would join them.
_NO_COMMA = re.compile(r"(?<=\S')\s+(?='\S)")
_ITEM = re.compile(r'"([^"]*+)"|([^,"\[\]{}]++)')
_ITEMS = re.compile(rf"(?:{_ITEM.pattern})(?:,(?:{_ITEM.pattern}))*")
_TAG = re.compile(r"<([^<>]++)>")


def written_list(text: str, *, unquoted: bool = True) -> list[Any] | None:
    """The items of a list as JSON, Python or R writes it, or None if a trimmed text is no list.

    With `unquoted`, also Spark's `[a, b]`, PostgreSQL's `{a,b}` and Stack Exchange's `<a><b>`.
    """
    if not (found := _BRACKETED.fullmatch(text)):
        return _TAG.findall(text) if unquoted and text and not _TAG.sub("", text) else None
    inside = "".join(found.groups(""))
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

"""The top-level values of JSON text: its lines, or the items of its one array."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from naively.errors import NaivelyError
from naively.limits import MAX_NESTING
from naively.names import shown
from naively.sources.files.decoding import DecodedText
from naively.sources.files.read_options import FIX_OR_SET_FORMAT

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


def too_deep(place: str) -> NaivelyError:
    """The error for a row that is nested past the limit."""
    cause = f"{place}: this row is nested past the limit of {MAX_NESTING} levels."
    return NaivelyError(cause, "Flatten it.")


def json_values(text: DecodedText) -> Iterator[list[Any]]:
    """For each block of text, the values that end in it."""
    in_array = text.peek().startswith(b"[")
    if in_array:
        text.unread(text.read(until=b"[").partition(b"[")[2])
    # An array is often one line, so it is cut at any comma.
    for values, rest, line in _blocks(text, b"," if in_array else b"\n"):
        if values:
            yield values
        if in_array and rest.startswith("]"):
            if not rest[1:].strip() and not text.peek():
                return
            raise NaivelyError(
                f"{text.place(line)}: more follows the end of the JSON array.",
                "Write the rows as objects, either in one array or one on each line.",
            )
        if rest.startswith("]"):
            raise NaivelyError(f"{text.place(line)}: this ']' closes no array.", "Remove it.")
    if in_array:
        raise NaivelyError(f"{text.name} is cut short: its JSON array is never closed.")


def _blocks(text: DecodedText, until: bytes) -> Iterator[tuple[list[Any], str, int]]:
    """For each block: its complete values, the unparsed rest, and the line where that starts."""
    left = 0
    more = True
    while more:
        line = text.line
        block, more = text.read_past(left, until)
        source = block.decode()
        values, at = _decode(text, source, line, more)
        rest = source[at:]
        yield values, rest, line + source.count("\n", 0, at)
        left = text.keep(rest.encode())


def _decode(text: DecodedText, source: str, line: int, more: bool) -> tuple[list[Any], int]:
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
        if not (unfinished and more):
            fault = "it is cut short" if unfinished else error.msg.removesuffix(" at").lower()
            where = at if unfinished else error.pos
            raise NaivelyError(
                f"{place(where)}: this is not valid JSON ({fault}), at "
                f"{shown(source[where : where + 80].strip())}.",
                FIX_OR_SET_FORMAT,
            ) from None
    except RecursionError:
        raise too_deep(place(at)) from None
    except _RepeatedKeyError as error:
        cause = f"{place(at)}: this row has the key {shown(str(error))} twice."
        raise NaivelyError(cause, "Rename one.") from None
    return values, at

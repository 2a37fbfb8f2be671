"""Weka's ARFF, dense or sparse. Numeric and nominal attributes keep their declared types."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from naively.base.errors import Message, NaivelyError, shown
from naively.base.limits import MAX_COLUMNS
from naively.base.types import runs
from naively.io.batch import Batch
from naively.io.cells import from_numpy, from_utf8, spell
from naively.io.header import checked_names
from naively.io.opened import FIX_OR_SET_FORMAT, OpenFile
from naively.io.stream import CELLS_PER_BATCH, DecodedText

# As in Weka, commas and spaces both separate words, and % starts a comment.
_WORD = re.compile(rb"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|[{}]|%.*|[^\s,{}%]+""")
_LONG_LINE = 2**20
_ESCAPE = re.compile(rb"\\(.)")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_DATA_LINE = re.compile(rb"^[ \t]*@data\b.*\n", re.IGNORECASE | re.MULTILINE)


class _Attribute(NamedTuple):
    name: str
    # Gives a word's value, and raises for one that is not what is `expected`.
    read: Callable[[bytes], Any] = bytes
    expected: str = "a text"
    # Makes a column of values, with None for those that are missing.
    column: Callable[[list[Any]], pa.Array] = from_utf8
    # The word for this attribute in a sparse row that omits it.
    zero: bytes = b"?"


def arff_label(file: OpenFile) -> str:
    """The last attribute, which is the class by Weka's convention."""
    return _header(file)[0][-1].name


def read_arff(file: OpenFile) -> Iterator[Batch]:
    text = file.text
    attributes, header_lines = _header(file)
    text.skip(header_lines)
    zeros = [attribute.zero for attribute in attributes]
    for lines in text.lines():
        for some in runs(len(lines), CELLS_PER_BATCH // len(attributes)):
            worded = ((number, _words(line)) for number, line in lines[some])
            rows = {n: _row(text.place(n), words, zeros) for n, words in worded if words}
            cells = zip(*rows.values(), strict=True)
            yield file.batch({a.name: _column(text, a, rows, next(cells, ())) for a in attributes})


def _header(file: OpenFile) -> tuple[list[_Attribute], int]:
    """The attributes, and how many lines the header takes. It is not consumed."""
    text = file.text
    start = text.peek_until(_DATA_LINE.search)
    if not (data_line := _DATA_LINE.search(start)):
        raise NaivelyError(f"{text.name} has no @data line, so it is not a complete ARFF file.")
    lines = start[: data_line.start()].split(b"\n")
    attributes = [
        _attribute(text.place(number), words)
        for number, words in enumerate(map(_words, lines), text.line)
        if words and words[0].lower() != b"@relation"
    ]
    if not attributes:
        raise NaivelyError(f"{text.name} declares no @attribute before its @data line.")
    names = checked_names(file, [attribute.name for attribute in attributes])
    return [a._replace(name=name) for a, name in zip(attributes, names, strict=True)], len(lines)


def _attribute(place: str, words: list[bytes]) -> _Attribute:
    if words[0].lower() == b"@attribute" and len(words) > 2:
        name, kind = _unquoted(words[1]).decode().strip(), words[2].lower()
        if kind == b"{" and words[-1] == b"}":
            return _nominal(name, words[3:-1])
        if kind in (b"numeric", b"real", b"integer"):
            return _Attribute(name, float, "a number", _numbers, b"0")
        if kind == b"date":
            pattern = b" ".join(map(_unquoted, words[3:])).decode()
            return _Attribute(name, _date_reader(pattern), f"a date in its pattern, {pattern!r}")
        if kind == b"string":
            return _Attribute(name)
    raise NaivelyError(
        f"{place}: {shown(b' '.join(words))} is not a numeric, nominal, string or date @attribute.",
        FIX_OR_SET_FORMAT,
    )


def _nominal(name: str, words: list[bytes]) -> _Attribute:
    values = list(dict.fromkeys(map(_unquoted, words)))
    codes = {value: code for code, value in enumerate(values)}

    def column(cells: list[int | None]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(_numbers(cells).cast(pa.int32()), from_utf8(values))

    return _Attribute(name, codes.__getitem__, "one of its declared values", column, *words[:1])


def _numbers(cells: Sequence[float | None]) -> pa.Array:
    numbers = np.array(cells, np.float64)
    return from_numpy(numbers, empty=np.isnan(numbers))


def _words(line: bytes) -> list[bytes]:
    words: list[bytes]
    if len(line) < _LONG_LINE or line.lstrip()[:1] == b"@":
        words = _WORD.findall(line)
    else:
        # Enough for the widest sparse row, so that an endless one is refused at once.
        words = [word[0] for word in islice(_WORD.finditer(line), 2 * MAX_COLUMNS + 4)]
    return words[:-1] if words and words[-1].startswith(b"%") else words


def _unquoted(word: bytes) -> bytes:
    if len(word) < 2 or word[0] not in b"'\"" or word[-1] != word[0]:
        return word
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), word[1:-1])


def _row(place: str, words: list[bytes], zeros: list[bytes]) -> list[bytes]:
    """A word for each attribute."""
    if len(words) > 3 and (words[-3], words[-1]) == (b"{", b"}"):
        raise NaivelyError(
            f"{place}: this row has a weight in braces.",
            Message("Make the weights a numeric attribute, and pass {weight}.", weight="NAME"),
        )
    if words[0] == b"{":
        return _sparse_row(place, words, zeros)
    if len(words) != len(zeros):
        count = len(words) if len(words) <= MAX_COLUMNS else f"over {MAX_COLUMNS:,}"
        raise NaivelyError(
            f"{place}: there are {len(zeros)} attributes, but this row has {count} values.",
            "Write ? for a missing value, and quote any value that has a space, a comma or a %.",
        )
    return words


def _sparse_row(place: str, words: list[bytes], zeros: list[bytes]) -> list[bytes]:
    indices, values = words[1:-1:2], words[2:-1:2]
    known = all(at.isdigit() and len(at) < 10 and int(at) < len(zeros) for at in indices)
    if words[-1] != b"}" or len(indices) != len(values) or not known:
        raise NaivelyError(
            f"{place}: {shown(b' '.join(words))} is not a sparse row.",
            f"Write pairs of an index from 0 to {len(zeros) - 1} and a value, in braces.",
        )
    row = zeros.copy()
    for at, value in zip(indices, values, strict=True):
        row[int(at)] = value
    return row


def _column(
    text: DecodedText, attribute: _Attribute, lines: Iterable[int], words: Sequence[bytes]
) -> pa.Array:
    meanings: dict[bytes, Any] = {}
    for word in dict.fromkeys(words):
        try:
            meanings[word] = None if word == b"?" else attribute.read(_unquoted(word))
        except (KeyError, ValueError, OverflowError, re.error):
            raise NaivelyError(
                f"{text.place([*lines][words.index(word)])}: attribute {shown(attribute.name)} "
                f"is {shown(word)}, which is not {attribute.expected}.",
                "Correct it, or write ? for a missing value.",
            ) from None
    return attribute.column([*map(meanings.get, words)])


# Dates are declared by a pattern of Java's SimpleDateFormat.
_TOKEN = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
# For each letter, the directives of `strptime` that it may stand for, by its length from 1.
_DIRECTIVES = {
    "y": "YyY",
    "M": "mmbB",
    "E": "aaaA",
    **dict(zip("dDHhmsSaZXz", "djHIMSfpzzz", strict=True)),
}
_ZONE_NAME = re.compile(r"\b(?:(?:GMT|UTC)(?=[-+])|GMT|UTC|[ECMP][SD]T)")


def _date_reader(pattern: str) -> Callable[[bytes], bytes]:
    """A function from a date to its ISO form in UTC. It raises ValueError for one that differs.

    A date stays as written if its pattern has no year, or has a letter for weeks or eras.
    """
    pieces = []
    for token in _TOKEN.finditer(pattern):
        if not token[2]:
            pieces.append((token[0] if token[1] is None else token[1] or "'").replace("%", "%%"))
        elif choices := _DIRECTIVES.get(token[2]):
            pieces.append("%" + choices[: len(token[0])][-1])
        else:
            return bytes
    if not {"%y", "%Y"}.intersection(pieces):
        return bytes
    form = "".join(pieces)

    def read(word: bytes) -> bytes:
        text = _ZONE_NAME.sub(_offset, word.decode()) if "%z" in pieces else word.decode()
        with suppress(ValueError):
            return spell(datetime.strptime(text, form)).encode()
        # As in Java, a year in full also fits yy.
        return spell(datetime.strptime(text, form.replace("%y", "%Y"))).encode()

    return read


def _offset(zone: re.Match[str]) -> str:
    from email.utils import parsedate_to_datetime

    if zone.string.startswith(("+", "-"), zone.end()):
        return ""
    return f"{parsedate_to_datetime(f'1 Jan 2000 00:00 {zone[0]}'):%z}"

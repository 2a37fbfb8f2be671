"""Dates in a pattern of Java's SimpleDateFormat, which is how ARFF declares them."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from naively.sources.cells import spell

_TOKEN = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
# For each letter, the directives of `strptime` that it may stand for, by its length from 1.
_DIRECTIVES = {
    "y": "YyY",
    "M": "mmbB",
    "E": "aaaA",
    **dict(zip("dDHhmsSaZXz", "djHIMSfpzzz", strict=True)),
}
_ZONE_NAME = re.compile(r"\b(?:(?:GMT|UTC)(?=[-+])|GMT|UTC|[ECMP][SD]T)")


def date_reader(pattern: str) -> Callable[[str], str | None] | None:
    """A function from a date to its ISO form in UTC, or to None if it does not fit the pattern.

    There is none for a pattern without a year, or with a letter for weeks or eras.
    """
    pieces = []
    for token in _TOKEN.finditer(pattern):
        if not token[2]:
            pieces.append((token[0] if token[1] is None else token[1] or "'").replace("%", "%%"))
        elif choices := _DIRECTIVES.get(token[2]):
            pieces.append("%" + choices[: len(token[0])][-1])
        else:
            return None
    if not {"%y", "%Y"}.intersection(pieces):
        return None
    form = "".join(pieces)

    def read(text: str) -> str | None:
        text = _ZONE_NAME.sub(_offset, text) if "%z" in pieces else text
        # As in Java, a year in full also fits yy.
        for each in (form, form.replace("%y", "%Y")):
            with suppress(ValueError, OverflowError, re.error):
                return spell(datetime.strptime(text, each))
        return None

    return read


def _offset(zone: re.Match[str]) -> str:
    from email.utils import parsedate_to_datetime

    if zone.string.startswith(("+", "-"), zone.end()):
        return ""
    return f"{parsedate_to_datetime(f'1 Jan 2000 00:00 {zone[0]}'):%z}"

"""Matching names regardless of case and spacing, and quoting names and cells in messages."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable
from difflib import get_close_matches

_LISTED = 12


def fold(name: str) -> str:
    """A key for comparing names: trimmed, case-folded and in Unicode normal form NFC."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def squeeze(value: str) -> str:
    """A key for comparing values: `fold`, with no white space at all."""
    return "".join(fold(value).split())


def listed(names: Collection[str]) -> str:
    first = ", ".join(shown(name) for name in list(names)[:_LISTED])
    return first if len(names) <= _LISTED else f"{first} and {len(names) - _LISTED:,} more"


def shown(text: str | bytes) -> str:
    """A name or a cell for a message: quoted, short, and with control characters escaped."""
    start = text[:244].decode(errors="ignore") if isinstance(text, bytes) else text
    return repr(shortened(start))


def shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def match(wanted: Collection[str], present: Collection[str]) -> dict[str, str]:
    """Maps wanted names to present ones: exactly where possible, or else after `fold`."""
    found = {name: name for name in wanted if name in present}
    if len(found) < len(wanted):
        spare = {fold(name): name for name in present if name not in found}
        for name in wanted:
            if name not in found and fold(name) in spare:
                found[name] = spare.pop(fold(name))
    return found


def suggestion(name: str, present: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or else lists the names."""
    names = {fold(other): other for other in present}
    if near := get_close_matches(fold(name), names, n=1):
        return f"Did you mean {shown(names[near[0]])}?"
    return f"The columns are {listed(names.values())}." if names else "It has no named columns."

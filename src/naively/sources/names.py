"""Names and cells: compared loosely, and quoted in messages."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection

_LISTED = 12


def fold(name: str) -> str:
    """What two names share when they differ only in case, spaces around or composed accents."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def listed(names: Collection[str]) -> str:
    first = ", ".join(shown(name) for name in list(names)[:_LISTED])
    return first if len(names) <= _LISTED else f"{first} and {len(names) - _LISTED:,} more"


def shown(text: str | bytes) -> str:
    """A name or a cell for a message: quoted, short, and with control characters escaped."""
    start = text[:244].decode(errors="ignore") if isinstance(text, bytes) else text
    return repr(start if len(start) <= 60 else start[:57] + "...")

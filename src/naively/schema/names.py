"""Column names: matched to those that a user gives, with the flags that name them."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from naively.sources.names import fold, listed, shown

__all__ = ["column_flag", "flag", "fold", "listed", "match", "shown", "suggestion"]


def match(wanted: Collection[str], present: Collection[str]) -> dict[str, str]:
    """The present name of each wanted name that has one. An exact match wins."""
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


def flag(option: str, value: str) -> str:
    """An option as it can be typed into a shell."""
    if not value.isprintable() or len(value) > 60:
        return f"--{option} {shown(value)}"
    return f"--{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def column_flag(name: str, kind: str) -> str:
    return flag("column", f"{name}={kind}")

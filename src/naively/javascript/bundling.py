"""Joining the package's ES modules into one script, so that there is no build step."""

from __future__ import annotations

import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[\w\s,]+\} from "(.+)";\n+', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def bundle(entry: str) -> str:
    """The module at this path in the package, after all that it imports.

    They then share one scope, so no two may declare the same name at their top level.
    """
    joined: dict[str, str] = {}

    def add(path: str) -> None:
        if path in joined:
            return
        source = shipped(path)
        for imported in _IMPORT.findall(source):
            add(posixpath.normpath(posixpath.join(posixpath.dirname(path), imported)))
        joined[path] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(joined.values())


def shipped(path: str) -> str:
    """The text of a file in the package."""
    return files("naively").joinpath(path).read_text("utf-8")

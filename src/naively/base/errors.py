"""Errors and warnings, which keep cause and fix apart, and how they quote names and cells.

Advice names an option as data, so that Python shows a keyword and the command line a flag:

>>> error = NaivelyError("The header is on line 4.", Message("Pass {skip}.", skip=3))
>>> str(error), error.text(flags=True)
('The header is on line 4. Pass skip=3.', 'The header is on line 4. Pass --skip 3.')
"""

import functools
import shlex
import string
import sys
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import NamedTuple

_FLAG_NAMES = {"n_jobs": "jobs", "columns": "column"}
_collected: "ContextVar[tuple[dict[str, NaivelyWarning], bool]]" = ContextVar("collected")
# Controls, line breaks, and the marks that reverse the direction of the text after them.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


class Option(NamedTuple):
    """An option that a message names, and the value to give it, if any."""

    name: str
    value: object = None

    def text(self, *, flags: bool) -> str:
        name, value = self
        if not flags:
            return name if value is None else f"{name}={value!r}"
        name = _FLAG_NAMES.get(name, name).replace("_", "-")
        if value is None or isinstance(value, bool):
            return f"--no-{name}" if value is False else f"--{name}"
        if isinstance(value, dict):
            value = [f"{key}={each}" for key, each in value.items()]
        words = map(str, value if isinstance(value, list) else [value])
        return " ".join(f"--{name}{'=' if w[:1] == '-' else ' '}{shlex.quote(w)}" for w in words)


class Either(NamedTuple):
    """Words that differ between Python and the command line, such as a method and its verb."""

    python: str
    shell: str

    def text(self, *, flags: bool) -> str:
        return self.shell if flags else self.python


class Message:
    """A `str.format` template whose named fields are options, with or without a value.

    The template must be a literal. Users' text goes in `values`, and so is never interpreted.
    """

    def __init__(self, template: str, /, *values: object, **options: object) -> None:
        self._template, self._values = template, values
        names = (name for _, name, _, _ in string.Formatter().parse(template) if name)
        self._named = {n: Option(n, options.get(n)) for n in names if n.isidentifier()}

    @property
    def options(self) -> list[Option]:
        """Every option that is named, so that a program can follow the advice."""
        nested = [o for value in self._values if isinstance(value, Message) for o in value.options]
        return [*self._named.values(), *(v for v in self._values if isinstance(v, Option)), *nested]

    def text(self, *, flags: bool) -> str:
        values = (
            value.text(flags=flags) if isinstance(value, Message | Option | Either) else value
            for value in self._values
        )
        named = {name: option.text(flags=flags) for name, option in self._named.items()}
        return self._template.format(*values, **named)


class Notice(Exception):
    """What is wrong, and what to do about it. `str` gives the wording for Python."""

    def __init__(self, cause: str | Message = "", fix: str | Message = "") -> None:
        self.cause, self.fix = (
            part if isinstance(part, Message) else Message("{}", part) for part in (cause, fix)
        )
        super().__init__(self.text(flags=False))

    def text(self, *, flags: bool) -> str:
        """The cause and the fix. With `flags`, options are written as on the command line."""
        return " ".join(filter(None, (part.text(flags=flags) for part in (self.cause, self.fix))))


class NaivelyError(Notice, ValueError):
    """A mistake in the data, the options or a model file. The message says how to fix it."""


class DamagedError(NaivelyError):
    """A model file fails a check. The kernel raises this too, for a page that it reads late."""

    @classmethod
    def of(cls, name: str, reason: str) -> NaivelyError:
        return cls(f"{name} is damaged: {reason}.", "Restore it from a copy, or train again.")


class NaivelyWarning(Notice, UserWarning):
    """Something that was handled, but may not be what the user meant."""


class NotFittedError(NaivelyError, AttributeError):
    """A model was used before it was fitted."""


def warn(cause: str | Message, fix: str | Message = "") -> None:
    warning = NaivelyWarning(cause, fix)
    given, quiet = _collected.get(({}, False))
    if given.setdefault(str(warning), warning) is warning and not quiet:
        warnings.warn(warning, stacklevel=3)


@contextmanager
def collected_warnings(*, quiet: bool = False) -> Iterator[dict[str, NaivelyWarning]]:
    """This task's warnings by their text. Each is given once, or not at all if `quiet`.

    `catch_warnings` would take those of every thread.
    """
    token = _collected.set(({}, quiet))
    try:
        yield _collected.get()[0]
    finally:
        _collected.reset(token)


def missing_extra(extra: str, need: str) -> NaivelyError:
    """The error for an optional dependency that is not installed."""
    fix = f'In a checkout of naively, run: pip install ".[{extra}]"'
    return NaivelyError(f"{need} needs the '{extra}' extra.", fix)


def invalid(option: str | Message | Either, value: object, fix: str | Message) -> NaivelyError:
    """The error for a value that an option, or something else, cannot have."""
    subject = Option(option) if isinstance(option, str) else option
    return NaivelyError(Message("{} is {}.", subject, shortened(repr(value))), fix)


def not_fitted() -> NotFittedError:
    """The error for a model that is not fitted. It is also scikit-learn's, where that is loaded."""
    theirs = sys.modules.get("sklearn.exceptions")
    kind = NotFittedError if theirs is None else _not_fitted_subclass(theirs.NotFittedError)
    return kind("This NaiveBayes is not fitted yet.", "Call fit or partial_fit first.")


@functools.cache
def _not_fitted_subclass(base: type) -> type[NotFittedError]:
    # It pickles as the plain class, since a class made here cannot be imported by name.
    reduce = {"__reduce__": lambda error: (NotFittedError, (error.cause, error.fix))}
    return type("NotFittedError", (NotFittedError, base), reduce)


def inert(value: object, most: int | None = None) -> str:
    """A value as one line of text with controls escaped, truncated to `most` characters."""
    text = str(value)
    if most is not None and len(text) > most:
        text = text[: most - 1] + "…"
    return text.translate(_ESCAPES)


def fold(name: str) -> str:
    """A key for comparing names: trimmed, case-folded and in Unicode normal form NFC."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def squeeze(value: str) -> str:
    """A key for comparing values: `fold`, with no white space at all."""
    return "".join(fold(value).split())


def some(names: Sequence[str], most: int) -> str:
    """The first names, and how many more there are."""
    first = ", ".join(names[:most])
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"


def listed(names: Iterable[str], most: int = 12) -> str:
    return some([*map(shown, names)], most)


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

"""Errors and warnings. Each keeps its cause and its fix apart.

Advice names an option as data, so that Python shows a keyword and the command line a flag:

>>> error = NaivelyError("The header is on line 4.", Message("Pass {skip}.", skip=3))
>>> str(error), error.text(flags=True)
('The header is on line 4. Pass skip=3.', 'The header is on line 4. Pass --skip 3.')
"""

from __future__ import annotations

import functools
import shlex
import string
import sys
import warnings
from typing import NamedTuple

_FLAG_NAMES = {"n_jobs": "jobs", "columns": "column"}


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
    warnings.warn(NaivelyWarning(cause, fix), stacklevel=3)


def missing_extra(extra: str, need: str) -> NaivelyError:
    """The error for an optional dependency that is not installed."""
    fix = f'In a checkout of naively, run: pip install ".[{extra}]"'
    return NaivelyError(f"{need} needs the '{extra}' extra.", fix)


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

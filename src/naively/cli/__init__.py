"""The command line: arguments and printing only.

It is built on argparse, whose start-up is a small part of that of the other parsers, and each
verb imports what it needs when it runs.
"""

from __future__ import annotations

import argparse
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from naively.cli.terminal import say
from naively.errors import NaivelyError, NaivelyWarning, Notice

_MISTAKE, _INTERRUPTED = 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NaivelyError(f"{message}. See `{self.prog} --help`.")


def parsers(
    only: str | None = None,
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of the whole command line, and that of each verb, or of `only` that verb."""
    from naively.cli import changing, inspecting, predicting

    root = _Parser(prog="naively", description="A Naive Bayes classifier for text and tables.")
    root.add_argument("--version", action="store_true", help="print the version")
    verbs = root.add_subparsers(title="verbs", metavar="VERB")
    known = changing.VERBS | predicting.VERBS | inspecting.VERBS
    for name in [only] if only in known else known:
        declare, run = known[name]
        # Abbreviated flags would stop working whenever a release adds a flag.
        verb = verbs.add_parser(name, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        declare(verb)
        verb.set_defaults(run=run)
    return root, dict(verbs.choices)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Being told to stop is then like Ctrl-C, which leaves no partial file.
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NaivelyWarning)
            warnings.showwarning = _WarningPrinter()
            if arguments is None:
                _load_verbs()
            _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again on its way out, when it flushes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (NaivelyError, OSError) as error:
        say(f"error: {_for_terminal(error)}")
        return _MISTAKE
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, former)
    return 0


def _load_verbs() -> None:
    """Modules last as long as the process, so they are kept from the slow search for garbage."""
    # NumPy's threads would spin through the start-up, and no verb has work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    import_module("naively.cli.changing")
    gc.freeze()
    gc.enable()


def _run(arguments: list[str]) -> None:
    root, verbs = parsers(arguments[0] if arguments else None)
    if arguments and arguments[0] in verbs:
        # Only a verb's own parser lets flags stand between its files.
        given = verbs[arguments[0]].parse_intermixed_args(arguments[1:])
        given.run(given)
    elif root.parse_args(arguments).version:
        from importlib.metadata import version

        print(f"naively {version('naively')}")
    else:
        root.print_help()


def _for_terminal(problem: object) -> str:
    return problem.text(flags=True) if isinstance(problem, Notice) else str(problem)


class _WarningPrinter:
    """Says each warning once, though data may be read twice or trained on in several folds."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: Warning | str, *place: object, **more: object) -> None:
        if str(message) not in self._said:
            self._said.add(str(message))
            say(f"warning: {_for_terminal(message)}")

"""The command line: arguments and printing only.

To start quickly, it uses argparse, and each verb imports what it needs only when it runs.
"""

import gc
import io
import os
import signal
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NoReturn

import naively
from naively.base.errors import NaivelyError, NaivelyWarning, Notice, inert

_USER_ERROR, _INTERRUPTED = 2, 130


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NaivelyError(f"{message}.", f"See `{self.prog} --help`.")


def say(message: str) -> None:
    """Messages go to stderr, which leaves stdout to the results."""
    print("\n".join(map(inert, message.split("\n"))), file=sys.stderr)


def parsers(only: str | None = None) -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """The root parser, and each verb's parser by name. With `only`, just that verb is built."""
    from naively.apps.cli import verbs

    root = _Parser(prog="naively", description="A Naive Bayes classifier for text and tables.")
    root.add_argument("--version", action="store_true", help="print the version")
    added = root.add_subparsers(title="verbs", metavar="VERB")
    known = {name[1:]: run for name, run in vars(verbs).items() if hasattr(run, "declared")}
    for name in [only] if only in known else known:
        run = known[name]
        # Abbreviated flags would stop working whenever a release adds a flag.
        verb = added.add_parser(name, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        run.declared.add(verb)
        verb.set_defaults(run=run)
    return root, dict(added.choices)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    # With stderr closed, `print` would put messages on stdout, among the results or in the mail.
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # SIGTERM then raises KeyboardInterrupt, so that partial files are removed.
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A second pass over the data, or another fold, would repeat each warning.
    once = lru_cache(maxsize=1024)(say)
    words = list(sys.argv[1:] if arguments is None else arguments)
    parse = partial(_parse, words, fresh=arguments is None)
    is_filter = words[:1] == ["predict"] and "--passthrough" in words
    # A closed pipe is normal for a table, as with `head`, but for the mail filter it is a loss.
    status = _USER_ERROR if is_filter else 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NaivelyWarning)
            warnings.showwarning = lambda what, *_, **__: once(f"warning: {_for_terminal(what)}")
            if is_filter:
                from naively.apps.cli.passthrough import pass_through

                pass_through(words, parse)
                status = 0
            else:
                given = parse()
                status = given.run(given) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise Python reports the broken pipe again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (NaivelyError, OSError) as error:
        say(f"error: {_for_terminal(error)}")
        return _USER_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, former)
    return status


def _parse(arguments: list[str], *, fresh: bool) -> Namespace:
    """The arguments, with the function to `run`. A `fresh` process has not loaded the verbs."""
    if fresh:
        # OpenBLAS's threads would busy-wait during start-up, and no verb needs them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Collecting garbage is slow, and modules are never freed.
        gc.disable()
    root, verbs = parsers(arguments[0] if arguments else None)
    if fresh:
        gc.freeze()
        gc.enable()
    if arguments and arguments[0] in verbs:
        # Flags may come between file names, which argparse allows only without subparsers.
        return verbs[arguments[0]].parse_intermixed_args(arguments[1:])
    if root.parse_args(arguments).version:
        return Namespace(run=lambda _: print(f"naively {naively.__version__}"))
    return Namespace(run=lambda _: root.print_help())


def _for_terminal(problem: object) -> str:
    return problem.text(flags=True) if isinstance(problem, Notice) else str(problem)

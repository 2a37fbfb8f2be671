"""The verb that picks the rows to label next."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

from naively.cli import flags, paths
from naively.cli.terminal import progress_bar, show
from naively.options import thread_count


def _declare_suggest(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("--top", type=int, default=20, metavar="N", help="how many rows to list")
    flags.add_output(parser, "write the rows as a table to fill in, in this extension's format")
    flags.add_cell_formats(parser.add_argument)
    flags.add_json(parser)
    flags.add_data(parser)


def _suggest(given: Namespace) -> None:
    """List the rows whose labels would teach a model most."""
    from naively.suggesting.selection import suggest
    from naively.suggesting.suggestions import form_of
    from naively.writers import open_writer

    paths.check_output(given.output, [*given.data, given.model], piped=not given.json)
    model, threads = paths.load_model(given), thread_count(given.n_jobs)
    # Opened first, so that an unknown output format fails before the rows are read.
    with open_writer(given.output) if given.output else nullcontext() as writer:
        with progress_bar("Suggesting") as progress:
            source = paths.unlabelled(given, model, progress, threads=threads)
            found = suggest(model, source.batches(), given.top, threads)
        if writer:
            writer.write(form_of(found))
    if given.json or not given.output:
        show(found, as_json=given.json)


VERBS: dict[str, flags.Verb] = {"suggest": (_declare_suggest, _suggest)}

"""The verbs that write a model: train, learn, forget, tune and merge."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import naively
from naively.apps.cli import flags, paths
from naively.apps.cli.flags import flag, takes
from naively.apps.cli.terminal import progress_bar, show
from naively.classifier import NaiveBayes, model_of, rewriting
from naively.inputs import Paths
from naively.model import storage

_UNLABELLED = "also learn from this file, whose rows have no labels; repeat it for several"
_NEW_MODEL = flags.output("the model file to write", required=True)
_ELSEWHERE = flags.output("write here, and leave MODEL as it is")
_UPDATE = takes(flags.MODEL, flags.LABELS, flags.CELLS, _ELSEWHERE, flags.JSON, flags.DATA)
_AS = flag("--as", dest="as_", type=str.strip, metavar="CLASS", help="give every row this class")


@takes(flags.LABELS, flags.GROUP, _NEW_MODEL, flags.CLASSES)
@flag("--unlabelled", action="append", type=Path, metavar="DATA", help=_UNLABELLED)
@flag("--scheduler", metavar="ADDRESS", help="count on this Dask cluster")
@takes(flags.JSON, flags.OPTIONS, flags.DATA)
def _train(given: Namespace) -> None:
    """Train a model, and print the kind inferred for each column."""
    read = [*given.data, *(given.unlabelled or ()), *filter(None, [given.classes])]
    paths.check_output(given.output, read, writes="model")
    with progress_bar("Training") as progress:
        own = {"unlabelled": given.unlabelled, "scheduler": given.scheduler}
        model = naively.train(**paths.training(given, progress), classes=given.classes, **own)
        # No other command can be rewriting a file that does not exist.
        with storage.locked(given.output) if given.output.exists() else nullcontext():
            model.save(given.output)
    _describe(model, given)


@takes(_UPDATE, _AS)
@flag("--again", action="store_true", help="count rows that it already holds")
def _learn(given: Namespace) -> None:
    """Add rows to a model, and say how it did on them before it learned them."""
    with _updating(given, "Learning") as (model, data):
        model.partial_fit(data, as_=given.as_, again=given.again)


@takes(_UPDATE, _AS)
def _forget(given: Namespace) -> None:
    """Remove rows from a model, as if it had never learned them."""
    with _updating(given, "Forgetting") as (model, data):
        model.forget(data, as_=given.as_)


@takes(_UPDATE, flags.GROUP)
def _tune(given: Namespace) -> None:
    """Refit a model's tuning and leave-one-out scores, on rows that it has learned."""
    with _updating(given, "Tuning") as (model, data):
        model.tune(data, group=given.group)


@contextmanager
def _updating(given: Namespace, doing: str) -> Iterator[tuple[NaiveBayes, Paths]]:
    paths.check_output(given.output or given.model, given.data, writes="model")
    with progress_bar(doing) as bar, rewriting(given.model, given.output, given.n_jobs) as model:
        yield model, paths.data(given, bar)
    _describe(model, given)


@flag("models", nargs="+", type=Path, metavar="MODEL", help="model files")
@takes(_NEW_MODEL, flags.JSON)
def _merge(given: Namespace) -> None:
    """Sum models that count the same features. The first one's tuning is kept."""
    paths.check_output(given.output, [], writes="model")
    with progress_bar("Merging"), storage.locked(given.output):
        model = naively.merge(given.models)
        model.save(given.output)
    _describe(model, given)


def _describe(model: NaiveBayes, given: Namespace) -> None:
    from naively.assess.summary import Overview

    show(Overview(model_of(model)), as_json=given.json)

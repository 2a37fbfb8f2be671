"""The verbs that run a web server: serve and label."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from naively.apps.cli import flags, paths
from naively.apps.cli.flags import flag, takes
from naively.apps.cli.terminal import progress_bar
from naively.base.errors import NaivelyError, NaivelyWarning, missing_extra
from naively.base.keywords import ModelKeywords
from naively.classifier import task_of
from naively.model import storage


def _address(port: int) -> flags.Flags:
    secret = "the secret that clients send; by default NAIVELY_TOKEN, or a random one if needed"
    return takes(
        flag("--host", default="127.0.0.1", help="the address to listen on; loopback by default"),
        flag("--port", type=int, default=port, help=f"{port} by default; 0 takes any free one"),
        flag("--token", help=secret),
        title="listening",
    )


def _check_installed(verb: str) -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise missing_extra("serve", f"`naively {verb}`")


@takes(flags.MODEL)
@flag("--learn", action="store_true", help="take corrections, and save them")
@_address(8000)
def _serve(given: Namespace) -> None:
    """Answer predictions over HTTP."""
    _check_installed("serve")
    from naively.apps import server
    from naively.apps.serving import ModelFile, PredictionService
    from naively.base.atomic import check_writable

    if given.learn:
        check_writable(given.model)
    service = PredictionService(ModelFile(given.model), learn=given.learn)
    server.run(service.endpoints, "serve.html", given.host, given.port, given.token, opens=False)


@flag("--label", required=True, metavar="COL", help="the column of classes; DATA may lack it")
@flags.output("the table of labelled rows, to write or to resume", required=True)
@takes(flags.CLASSES)
@flag("--no-browser", action="store_true", help="only print the page's address")
@takes(_address(0), flags.OPTIONS, flags.data("the rows to label"))
def _label(given: Namespace) -> None:
    """Label rows in the browser, with a model that learns from each answer."""
    _check_installed("label")
    from naively.apps import server
    from naively.apps.labelling import Session, outputs_of
    from naively.training.class_names import described

    labels: Path = given.output
    model, predictions = outputs_of(labels)
    for path, writes in (labels, "table"), (predictions, "table"), (model, "model"):
        paths.check_output(path, [*given.data, *filter(None, [given.classes])], writes=writes)
    if given.like:
        raise NaivelyError("--like does not apply to `naively label`.", "Leave it out.")
    task = replace(
        task_of(flags.keywords(given, ModelKeywords)),
        label=given.label,
        classes=described(given.classes) if given.classes else {},
        multilabel=paths.data(given).label_form,
    )

    def refuse() -> None:
        cause = f"Another `naively label` is writing {labels}."
        raise NaivelyError(cause, "Use its page, or stop it first.")

    # Two commands would overwrite each other's answers.
    with storage.locked(labels, waiting=refuse):
        with progress_bar("Reading") as progress:
            session = Session(paths.to_label(given, progress), task, labels)
        # The first few labels would raise every warning about too few rows and classes.
        warnings.simplefilter("ignore", NaivelyWarning)
        # An answer must not wait long for the thread that tunes.
        sys.setswitchinterval(1e-4)
        opens = sys.stderr.isatty() and not given.no_browser
        server.run(session.endpoints, "label.html", given.host, given.port, given.token, opens)

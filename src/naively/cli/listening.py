"""The verbs that run a web server."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from urllib.parse import quote

from naively.cli import flags
from naively.cli.terminal import say
from naively.errors import missing_extra


def _add_address(parser: ArgumentParser, port: int) -> None:
    add = parser.add_argument_group("listening").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on; loopback by default")
    add("--port", type=int, default=port, help=f"{port} by default; 0 takes any free one")
    add(
        "--token",
        default=os.environ.get("NAIVELY_TOKEN"),
        help="the secret that clients send; by default NAIVELY_TOKEN, or a random one if needed",
    )


def _check_installed(verb: str) -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise missing_extra("serve", f"`naively {verb}`")


def _announce(given: Namespace, url: str, token: str | None) -> str:
    """Say where the server is, and give its page's address. A user's own token is not shown."""
    page = url if token is None else f"{url}#token={quote(token, safe='')}"
    say(f"Listening on {page if given.token is None else url}")
    if token != given.token:
        say(f"The token is {token}")
    say("Press Ctrl-C to stop.")
    return page


def _declare_serve(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("--learn", action="store_true", help="take corrections, and save them")
    _add_address(parser, 8000)


def _serve(given: Namespace) -> None:
    """Answer predictions over HTTP."""
    _check_installed("serve")
    from naively.atomic import check_writable
    from naively.serving import server
    from naively.serving.model_file import ModelFile
    from naively.serving.prediction_service import PredictionService

    if given.learn:
        check_writable(given.model)
    service = PredictionService(ModelFile(given.model), learn=given.learn)
    server.run(
        service.endpoints,
        page="serve.html",
        host=given.host,
        port=given.port,
        token=given.token,
        on_start=lambda url, token: _announce(given, url, token),
    )


VERBS: dict[str, flags.Verb] = {"serve": (_declare_serve, _serve)}

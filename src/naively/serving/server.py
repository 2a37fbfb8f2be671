"""The Starlette application that both verbs fill with their routes, and running it."""

from __future__ import annotations

import re
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import closing
from importlib.resources import files
from pathlib import PurePath

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from naively.errors import Message, NaivelyError
from naively.options import checked_count
from naively.serving.access import Access, Guard, is_loopback
from naively.serving.bodies import RequestError, refusal
from naively.serving.openapi import Endpoint

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def run(
    endpoints: Mapping[str, Endpoint],
    *,
    page: str,
    host: str,
    port: int,
    token: str | None,
    on_start: Callable[[str, str | None], object],
) -> None:
    """Serve `endpoints`, and the file `page` of static/ as the front page, until interrupted.

    Those that write need a token. On an address that is not loopback, so do all the others but
    /health. A token is made if one is needed and none is given; one that nothing else would
    need guards them all.
    `on_start` gets the front page's address, and the token.
    """
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        cause = "The token is empty, or has a space or a character that is not ASCII."
        raise NaivelyError(cause, "Choose another.")
    with closing(_listen(host, port)) as listener:
        address, port = listener.getsockname()[:2]
        loopback, static = is_loopback(address), _static_routes(page)
        public = {"/health", *(route.path for route in static)}
        writing = {path for path, endpoint in endpoints.items() if endpoint.writes}
        if loopback and (writing or token is None):
            public |= endpoints.keys() - writing
        if token is None and (writing or not loopback):
            token = secrets.token_urlsafe(24)
        application = Starlette(
            routes=[*(each.route(path) for path, each in endpoints.items()), *static],
            middleware=[Middleware(Guard, Access(loopback, token, public))],
            exception_handlers={NaivelyError: _refuse, HTTPException: _refuse},
        )
        config = uvicorn.Config(
            application,
            log_level="error",
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        on_start(f"http://{f'[{address}]' if ':' in address else address}:{port}/", token)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = host, checked_count("port", port, 0, 65535)
    try:
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = f"Cannot listen on {host}, port {port}: {error.strerror or error}."
        fix = Message("Check {host}, or pass {port} to take any free port.", port=0)
        raise NaivelyError(cause, fix) from error
    # Otherwise each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _static_routes(page: str) -> list[Route]:
    """The pages' files hold no user data, and share the report's style sheet."""
    folder = files("naively.serving") / "static"
    found = {f"/static/{file.name}": file for file in folder.iterdir()}
    found |= {"/": folder / page, "/static/page.css": files("naively.report") / "page.css"}
    return [
        Route(path, Response(file.read_bytes(), 200, _PAGE_HEADERS, kind), methods=["GET"])
        for path, file in found.items()
        if (kind := _TYPES.get(PurePath(file.name).suffix))
    ]


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        cause = f"{error.detail}: {request.method} {request.url.path:.80}."
        response = refusal(RequestError(error.status_code, cause))
        response.headers.update(error.headers or {})
        return response
    assert isinstance(error, NaivelyError), "only these two kinds are handled"
    return refusal(error)

"""The web application behind `serve` and `label`: access, JSON bodies, routes and running it."""

import asyncio
import hmac
import inspect
import ipaddress
import os
import re
import secrets
import signal
import socket
import threading
import webbrowser
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from importlib.metadata import version
from importlib.resources import files
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import msgspec
import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from naively.apps.cli import say
from naively.base.errors import Message, NaivelyError, collected_warnings
from naively.base.limits import MAX_BODY_BYTES, MAX_IDLE_SECONDS, MIN_BYTES_A_SECOND
from naively.base.options import checked_count
from naively.base.types import Record
from naively.export.javascript import bundle, shipped
from naively.io.writers import as_json
from naively.schema import KindError

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_FOR_PROXIES = "A proxy must send this server's address as Host, and its own as X-Forwarded-Host."
_running: list[uvicorn.Server] = []


def refuse_if_stopping() -> None:
    """For a request that waits on another process, and would otherwise keep this one alive."""
    if any(server.should_exit for server in _running):
        raise HTTPException(503, "The server is stopping, and made no change. Send it again.")


class Endpoint:
    """A POST whose body has the arguments of `answer`, or a GET if it takes none.

    `takes` lists them, if its signature does not. Its docstring describes it.
    """

    def __init__(
        self,
        answer: Callable[..., object],
        takes: type[msgspec.Struct] | None = None,
        gives: Any = dict[str, Any],
        writes: bool = False,
    ) -> None:
        self.answer, self.takes, self.gives, self.writes = answer, takes, gives, writes
        fields = [
            (p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in inspect.signature(answer, eval_str=True).parameters.values()
        ]
        if fields and takes is None:
            name = f"{answer.__name__.title()}Body"
            self.takes = msgspec.defstruct(name, fields, forbid_unknown_fields=True)
        self.method = "post" if self.takes else "get"

    async def respond(self, request: Request) -> Response:
        arguments = await _read(request, self.takes) if self.takes else {}
        with collected_warnings() as warned:
            content = self.answer(**arguments)
            if inspect.isawaitable(content):
                content = await content
        if warned and isinstance(content, dict):
            content |= {"warnings": list(warned)}
        return _reply(content)


async def _read(request: Request, shape: type[msgspec.Struct]) -> dict[str, Any]:
    """The request's body, checked against `shape`."""
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(len(body))
        return msgspec.structs.asdict(msgspec.json.decode(body.removeprefix(BOM_UTF8), type=shape))
    except (ClientDisconnect, asyncio.CancelledError):
        refuse_if_stopping()
        raise HTTPException(400, "The body was cut short.") from None
    except msgspec.ValidationError as error:
        fix = f"Send an object whose keys are among: {', '.join(shape.__struct_fields__)}."
        raise NaivelyError(f"The body does not fit: {error!s:.300}.", fix) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"The body is not valid JSON: {error!s:.300}.") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        cause = f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MB."
        raise HTTPException(413, f"{cause} Send fewer rows at a time.")


def _reply(content: object, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(as_json(content), status, {**_HEADERS, **headers}, "application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    """An HTTPException has a status of its own, and any NaivelyError is a 422."""
    if isinstance(error, HTTPException):
        asked = f": {request.method} {request.url.path:.80}." * (error.status_code in (404, 405))
        return _reply({"error": error.detail + asked}, error.status_code, error.headers or {})
    if isinstance(error, KindError) and error.fix.options:
        # Its own fix names options for reading files, which a request cannot give.
        error = NaivelyError(error.cause, "Correct the cell, or leave it empty.")
    return _reply({"error": str(error)}, 422)


def _barred(headers: Headers, token: str | None, *, loopback: bool) -> Response | None:
    """The refusal of a request from another site's page, or of one without the `token`."""
    # Another site's page cannot set these: a browser forbids it, or its preflight is refused.
    names = "host", "origin", "x-forwarded-host", "sec-fetch-site"
    host, origin, site, relation = (headers.get(name, "").lower() for name in names)
    without_port = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    # DNS rebinding: another site can point its name at 127.0.0.1, where no token may be required.
    if loopback and host and not _is_loopback(without_port):
        cause = f"The Host header is {host!r:.80}, which is not a name of this machine."
        return _reply({"error": f"{cause} Use localhost or 127.0.0.1. {_FOR_PROXIES}"}, 403)
    is_own = relation == "same-origin" or origin.partition("://")[2] in (host, site or host)
    if origin and not is_own:
        cause = f"The Origin header is {origin!r:.80}, and another site may not use this one."
        return _reply({"error": f"{cause} Call it from your own server. {_FOR_PROXIES}"}, 403)
    scheme, _, sent = headers.get("authorization", "").encode().partition(b" ")
    if token and not (scheme.lower() == b"bearer" and hmac.compare_digest(sent, token.encode())):
        cause = "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`."
        return _reply({"error": cause}, 401, {"www-authenticate": "Bearer"})
    return None


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


class ErrorReply(Record):
    """The cause of a refusal, and its fix."""

    error: str


def describe(endpoints: Mapping[str, Endpoint]) -> dict[str, Any]:
    types = [ErrorReply, *(t for e in endpoints.values() for t in (e.takes, e.gives) if t)]
    found, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    content = {t: {"application/json": {"schema": s}} for t, s in zip(types, found, strict=True)}
    paths = {}
    for path, endpoint in endpoints.items():
        operation: dict[str, Any] = {
            "operationId": path.strip("/"),
            "summary": endpoint.answer.__doc__,
            "security": [{"token": []}] if endpoint.writes else [{}, {"token": []}],
            "responses": {
                "200": {"description": "The answer.", "content": content[endpoint.gives]},
                "4XX": {"description": "A refusal.", "content": content[ErrorReply]},
            },
        }
        if endpoint.takes:
            operation["requestBody"] = {"required": True, "content": content[endpoint.takes]}
        paths[path] = {endpoint.method: operation}
    token = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "naively", "version": version("naively")},
        # Relative to this description, since a proxy may put the server under a path.
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": token},
    }


def run(
    endpoints: Mapping[str, Endpoint],
    page: str,
    host: str,
    port: int,
    token: str | None,
    opens: bool,
) -> None:
    """Serve `endpoints`, and the file `page` of static/ as the front page, until interrupted.

    A `token` of the user's own guards all but /health, and is not shown. Otherwise one is made if
    it is needed: on loopback for the endpoints that write, and on any other address for all but
    /health. With `opens`, a browser is sent to the page.
    """
    own = os.environ.get("NAIVELY_TOKEN") if token is None else token
    if own is not None and not re.fullmatch(r"[!-~]+", own):
        cause = "The token is empty, or has a space or a character that is not ASCII."
        raise NaivelyError(cause, "Choose another.")
    static, refusals = _static_routes(page), {NaivelyError: _refusal, HTTPException: _refusal}
    routes = [Route(path, each.respond, methods=[each.method]) for path, each in endpoints.items()]
    application = Starlette(routes=[*routes, *static], exception_handlers=refusals)
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        loopback, public = _is_loopback(address), {"/health", *(each.path for each in static)}
        if loopback and not own:
            public |= {path for path, each in endpoints.items() if not each.writes}
        token = own or (secrets.token_urlsafe(24) if endpoints.keys() - public else None)

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            """The guard comes before routing, so that it covers every path and method."""
            needed = None if scope["path"] in public else token
            refusal = _barred(Headers(scope=scope), needed, loopback=loopback)
            await (refusal or application)(scope, receive, send)

        config = uvicorn.Config(
            guarded,
            http=_Connection,
            log_level="error",
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        _running.append(server)
        # Uvicorn raises the signal again once it has stopped, which would make this stop a failure.
        signal.signal(signal.SIGTERM, server.handle_exit)
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}/"
        link = f"{url}#token={quote(token, safe='')}" if token else url
        say(f"Listening on {url if own else link}")
        if token != own:
            say(f"The token is {token}")
        say("Press Ctrl-C to stop.")
        if opens:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        server.run([listener])


class _Connection(HttpToolsProtocol):
    """Uvicorn's fast protocol, which by itself mishandles `Upgrade` and waits for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._seconds_left: float = MAX_IDLE_SECONDS
        self.loop.call_later(1, self._tick)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        earned = len(data) / MIN_BYTES_A_SECOND
        self._seconds_left = min(self._seconds_left + earned, MAX_IDLE_SECONDS)
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserError:
                return self.send_400_response("The request is not valid HTTP.")
            except HttpParserUpgrade as upgrade:
                # The parser skips the body of such a request, so it is read again as a plain one.
                lines = [b"%s %s HTTP/1.1" % (self.parser.get_method(), self.url)]
                lines += [b"%s: %s" % pair for pair in self.headers if pair[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
                self.parser = HttpRequestParser(self)

    def on_headers_complete(self) -> None:
        if self.parser.get_method() == b"CONNECT":
            raise ValueError("The parser takes it for an upgrade, whatever its headers.")
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._seconds_left = MAX_IDLE_SECONDS
            super().on_message_complete()

    def _tick(self) -> None:
        """Only the time spent waiting for the client counts."""
        if not self.cycle or self.cycle.more_body or self.cycle.response_complete:
            self._seconds_left -= 1
        if self._seconds_left <= 0:
            self.transport.close()
        elif not self.transport.is_closing():
            self.loop.call_later(1, self._tick)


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
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Drop a client that stops reading its reply. Closing would wait for that to be sent.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, MAX_IDLE_SECONDS * 1000)
    return listener


def _static_routes(page: str) -> list[Route]:
    """The pages' files hold no user data, and share the report's style sheet and form."""
    folder = files("naively.apps") / "static"
    found = {f"/static/{file.name}": file.read_bytes() for file in folder.iterdir()}
    form = bundle("report/what_if.mjs") + "export { answerCard, ranked, startForm };"
    found["/static/form.js"] = form.encode()
    found["/static/page.css"] = shipped("report/page.css").encode()
    found["/"] = found[f"/static/{page}"]
    return [
        Route(path, Response(content, 200, _HEADERS, kind), methods=["GET"])
        for path, content in found.items()
        if (kind := _TYPES.get(PurePath(path).suffix or ".html"))
    ]

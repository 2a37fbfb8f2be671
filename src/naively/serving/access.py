"""Who may talk to the server: its address, its token, and the checks on every request."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from naively.serving.bodies import RequestError, refusal


@dataclass(frozen=True, slots=True)
class Access:
    """`token` guards the paths that are not `public`."""

    loopback: bool
    token: str | None
    public: Collection[str]


class Guard:
    """ASGI middleware that refuses other sites' pages, and requests without a needed token."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                self._check(scope["path"], dict(scope["headers"]))
        except RequestError as error:
            await refusal(error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check(self, path: str, headers: dict[bytes, bytes]) -> None:
        access, host = self._access, headers.get(b"host", b"").decode("latin-1").lower()
        # Another site can point its own name at 127.0.0.1. Elsewhere, the token stops that.
        if access.loopback and not is_loopback(_without_port(host)):
            cause = f"The Host header is {host!r:.80}, which is not a name of this machine."
            raise RequestError(403, cause, "Use localhost or 127.0.0.1.")
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        if origin and origin not in (f"http://{host}", f"https://{host}"):
            cause = f"The Origin header is {origin!r:.80}, and another site may not use this one."
            raise RequestError(403, cause, "Call it from your own server.")
        if access.token is not None and path not in access.public:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token, access.token.encode()):
                fix = "Send the header `Authorization: Bearer TOKEN`."
                raise RequestError(401, "The token is missing or wrong.", fix)


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]

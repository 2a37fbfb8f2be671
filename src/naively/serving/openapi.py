"""A table of endpoints, and the OpenAPI description that follows from it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from naively.serving.bodies import read, reply
from naively.serving.payloads import ErrorReply


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A POST of the body `takes`, or a GET if there is none. `answer`'s docstring describes it."""

    answer: Callable[..., Awaitable[object]]
    takes: type | None = None
    gives: Any = dict[str, Any]
    writes: bool = False

    def route(self, path: str) -> Route:
        async def respond(request: Request) -> Response:
            body: list[object] = [] if self.takes is None else [await read(request, self.takes)]
            return reply(await self.answer(*body))

        return Route(path, respond, methods=["POST" if self.takes else "GET"])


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
        paths[path] = {"post" if endpoint.takes else "get": operation}
    token = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "naively", "version": version("naively")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": token},
    }

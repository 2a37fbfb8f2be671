"""The JSON bodies of requests, replies and refusals."""

from __future__ import annotations

from typing import TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from naively.errors import NaivelyError
from naively.limits import MAX_BODY_BYTES
from naively.schema import KindError
from naively.writers.json_writer import as_json

_Body = TypeVar("_Body", bound=msgspec.Struct)
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class RequestError(NaivelyError):
    """A refusal with an HTTP status of its own. Any other NaivelyError is a 422."""

    def __init__(self, status: int, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.status = status


async def read(request: Request, shape: type[_Body]) -> _Body:
    """The request's body, checked against `shape`."""
    stated, body = int(request.headers.get("content-length", 0)), bytearray()
    _check_size(stated)
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(len(body))
    except ClientDisconnect:
        raise RequestError(400, "The body was cut short.") from None
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as error:
        raise RequestError(422, f"The body does not fit: {error!s:.300}.", _keys(shape)) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RequestError(400, f"The body is not valid JSON: {error!s:.300}.") from None


def reply(content: object, status: int = 200) -> Response:
    return Response(as_json(content), status, _HEADERS, "application/json")


def refusal(error: NaivelyError) -> Response:
    if isinstance(error, KindError) and error.fix.options:
        # Its own fix names options for reading files, which a request cannot give.
        error = NaivelyError(error.cause, "Correct the cell, or leave it empty.")
    response = reply({"error": str(error)}, getattr(error, "status", 422))
    if response.status_code == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def _keys(shape: type[msgspec.Struct]) -> str:
    return f"Send an object whose keys are among: {', '.join(shape.__struct_fields__)}."


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        cause = f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MB."
        raise RequestError(413, cause, "Send fewer rows at a time.")

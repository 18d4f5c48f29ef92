"""Requests' bodies in, and answers and typed errors out."""

import functools
import logging
from typing import Any, TypeVar

from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response

from drover.api.errors import ApiError, ApiTag
from drover.host.sparing import storage_log
from drover_effect import (
    ConfigError,
    ConversationBusyError,
    ForeignConversationError,
    InputValidationError,
    Invalid,
    NotFoundError,
    OverloadedError,
    ResumeError,
    StorageError,
    dump_json,
    validated,
    well_formed_json,
)

T = TypeVar("T")

log = logging.getLogger("drover")

_TAGS: dict[type[Exception], ApiTag] = {
    ConfigError: "RequestError",
    ConversationBusyError: "ConversationBusyError",
    ForeignConversationError: "ForbiddenError",
    InputValidationError: "InputValidationError",
    NotFoundError: "NotFoundError",
    OverloadedError: "OverloadedError",
    ResumeError: "ResumeError",
}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}
_adapter = functools.cache(TypeAdapter)


async def bytes_of(request: Request, limit: int) -> bytes:
    too_large = ApiError("TooLargeError", f"A request's body has at most {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limit:
            raise too_large
    return bytes(data)


async def body_of(request: Request, shape: type[T], limit: int) -> T:
    """An empty body is an empty object."""
    data = await bytes_of(request, limit)
    try:
        text = well_formed_json(data.decode("utf-8-sig")) or "{}"
        body: T = validated(_adapter(shape).validate_json, text)  # type: ignore[arg-type]
    except (Invalid, UnicodeDecodeError) as error:
        raise ApiError("RequestError", f"The body does not fit: {error}") from None
    return body


def reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dump_json(value), status, headers, "application/json")


def api_error(error: Exception) -> ApiError:
    """What a caller is told. A fault's own text is for the log: it may name the host's files."""
    match error:
        case ApiError():
            return error
        case HTTPException(status_code=405):
            return ApiError("MethodError", "This path does not take that method.")
        case HTTPException(status_code=404):
            return ApiError("NotFoundError", "There is no such path. See /openapi.json.")
        case ClientDisconnect():
            return ApiError("RequestError", "The body was cut off.")
        case StorageError():
            storage_log.error("A request failed: %s", error, exc_info=error.__cause__)
            return ApiError("StorageError", "The host's storage failed. Try again.")
    for kind in type(error).__mro__:
        if kind in _TAGS:
            return ApiError(_TAGS[kind], str(error))
    log.error("A request failed", exc_info=error)
    return ApiError("InternalError", "The host failed. Its log has the cause.")


async def refuse(_: HTTPConnection, error: Exception) -> Response:
    told = api_error(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(told.status)
    body = {"error": {"tag": told.tag, "message": told.message}}
    return reply(body, told.status, dict(headers or {}))

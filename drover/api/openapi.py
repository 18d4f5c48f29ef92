"""The OpenAPI document of the HTTP API."""

import re
from http import HTTPStatus
from importlib.metadata import version

from drover.api.errors import STATUS, ApiTag
from drover.api.operations import Operation, operations
from drover.api.schemas import ErrorBody, Json, json_content, schemas

_ALWAYS: tuple[ApiTag, ...] = (
    "RequestError",
    "AuthenticationError",
    "ForbiddenError",
    "InternalError",
    "UnavailableError",
    "StorageError",
)


def document(served: list[Operation] | None = None) -> Json:
    """The OpenAPI 3.1 document, as plain JSON. By default, of the operations of `Host`."""
    paths: dict[str, Json] = {}
    for operation in served or operations():
        method, path = operation.route.split()
        paths.setdefault(path, {})[method] = _described(operation)
    return {
        "openapi": "3.1.0",
        "info": {"title": "drover host", "version": version("drover-agents")},
        "servers": [{"url": "."}],  # Relative, so that it holds under any mount.
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": schemas(),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(operation: Operation) -> Json:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", operation.route)
    ]
    responses: dict[int, Json] = {
        status: {"description": HTTPStatus(status).phrase}
        | ({"content": content} if content else {})
        for status, content in operation.answers.items()
    }
    described: Json = {
        "operationId": operation.name,
        "description": operation.description,
        "parameters": [*in_path, *operation.parameters],
    }
    tags = [*operation.refusals, *(() if operation.is_open else _ALWAYS)]
    if operation.is_open:
        described["security"] = []
    if operation.body:
        described["requestBody"] = {"required": True, "content": json_content(operation.body)}
        tags.append("TooLargeError")
    for status in {STATUS[tag] for tag in tags}:
        responses[status] = _refusal(status, [tag for tag in tags if STATUS[tag] == status])
    return described | {"responses": {str(code): responses[code] for code in sorted(responses)}}


def _refusal(status: int, tags: list[ApiTag]) -> Json:
    response: Json = {"description": " or ".join(tags), "content": json_content(ErrorBody)}
    if status in (429, 503):
        seconds = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
        response["headers"] = {"Retry-After": seconds}
    return response

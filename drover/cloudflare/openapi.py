"""The host's OpenAPI document, with what differs where each conversation is on its own."""

import functools
from dataclasses import replace

from drover.api.openapi import document
from drover.api.operations import CONVERSATION, TENANT, Operation, operations
from drover.api.schemas import Json, json_content

_BACKUP = "/v1/conversations/{conversation_id}/backup"
_OBJECT = json_content({"type": "object"})
_LEFT_OUT = ("metrics", "overview", "list_actions", "get_caller")  # No object knows them all.
_ADDED = [
    Operation(
        f"get {_BACKUP}",
        "back_up_conversation",
        "Copy all that a conversation's object stores. Needs the admin role.",
        {200: _OBJECT},
        ("NotFoundError", "TooLargeError"),
        (TENANT,),
    ),
    Operation(
        f"put {_BACKUP}",
        "restore_conversation",
        "Put a backup in the conversation's place, as a new generation. Needs the admin role.",
        {200: _OBJECT},
        (),
        (TENANT,),
        {"type": "object"},
    ),
]


@functools.cache
def served_document() -> Json:
    return document(
        [*(_as_served(one) for one in operations() if one.name not in _LEFT_OUT), *_ADDED]
    )


def _as_served(operation: Operation) -> Operation:
    match operation.name:
        case "list_runs" | "get_safety_stop" | "set_safety_stop":
            others = [one for one in operation.parameters if one not in (CONVERSATION, TENANT)]
            required = CONVERSATION | {"required": True}
            return replace(operation, parameters=(required, TENANT, *others))
        case "readyz":
            return replace(operation, parameters=(), refusals=())
    return operation

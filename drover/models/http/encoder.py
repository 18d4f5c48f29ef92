"""Encoding requests so that nothing is encoded twice in a run."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast

from drover_effect import (
    AssistantMessage,
    ConfigError,
    Message,
    ModelRequest,
    ToolCall,
    ToolMessage,
    UserMessage,
    dump_json,
    merged,
)

Json = dict[str, Any]

EMPTY = "(empty)"
"""Stands for blank text, which providers refuse, where leaving it out would break the order."""


class Encoder(ABC):
    """The requests of one run. A protocol says what the fields and the messages look like.

    Each of the three methods for messages gives any number of items for the list `list_name`.
    """

    list_name: ClassVar[str] = "messages"

    def __init__(self, model: str, name: str) -> None:
        self.model = model
        self.name = name
        self._wire_ids: dict[str, str] = {}
        self._head_of: object = None
        self._head = b""
        self._seen: list[Message] = []
        self._items: list[bytes] = []

    @abstractmethod
    def fields(self, request: ModelRequest) -> Json:
        """The body. Under `list_name` it may have items that come before the messages."""

    @abstractmethod
    def user(self, message: UserMessage) -> Sequence[Json]: ...

    @abstractmethod
    def assistant(self, message: AssistantMessage, own: bool) -> Sequence[Json]:
        """`own` says that this model wrote it, and so may have its `native` parts back."""

    @abstractmethod
    def results(self, messages: Sequence[ToolMessage]) -> Sequence[Json]:
        """All the results of the calls in the message before, in order."""

    def start_over(self) -> None:  # noqa: B027
        """The next message is the first. Forget whatever was noted about others."""

    def wire_id(self, call_id: str) -> str:
        """The id by which the provider knows a call of the last assistant message."""
        return self._wire_ids.get(call_id, call_id)

    def stand_in_id(self, call: ToolCall) -> str:
        """The id for a call that this model did not give a usable one."""
        return call.call_id

    def encode(self, request: ModelRequest) -> bytes:
        key = (request.system_prompt, request.tools, request.settings)
        if (shape := (key, request.output_schema, request.force_output)) != self._head_of:
            self._head_of, self._head = shape, self._encode_head(request)
        self._catch_up(request.messages)
        return b"".join((self._head, b",".join(self._items), b"]}"))

    def _encode_head(self, request: ModelRequest) -> bytes:
        body, extra = self.fields(request), request.settings.extra_body
        first = body.pop(self.list_name, ())
        body = {name: value for name, value in body.items() if value is not None}
        if extra:
            if self.list_name in extra:
                raise ConfigError(f"extra_body cannot hold {self.list_name!r}: pass history=.")
            body = _without_removed(merged(body, extra), extra)
        opening = dump_json({**body, self.list_name: []}).removesuffix(b"]}")
        return opening + b"".join(dump_json(item) + b"," for item in first)

    def _catch_up(self, messages: Sequence[Message]) -> None:
        # Comparing lists checks identity first, so an unchanged history costs next to nothing.
        if not self._seen or list(messages[: len(self._seen)]) != self._seen:
            self._seen, self._items = [], []
            self.start_over()
        for are_results, group in itertools.groupby(messages[len(self._seen) :], _is_result):
            added = list(group)
            if are_results:
                items = self.results(cast(list[ToolMessage], added))
            else:
                items = [item for message in added for item in self._message(message)]
            self._items += map(dump_json, items)
            self._seen += added

    def _message(self, message: Message) -> Sequence[Json]:
        if message.role != "assistant":
            return self.user(cast(UserMessage, message))
        calls, own = message.calls, message.model == self.name
        distinct = own and len({call.wire_id for call in calls}) == len(calls)
        self._wire_ids = {
            call.call_id: (distinct and call.wire_id) or self.stand_in_id(call) for call in calls
        }
        return self.assistant(message, own)


def _is_result(message: Message) -> bool:
    return message.role == "tool"


def _without_removed(body: Json, extra: Mapping[str, Any]) -> Json:
    for name, value in extra.items():
        if value is None:
            del body[name]
        elif isinstance(value, Mapping):
            body[name] = _without_removed(dict(body[name]), value)
    return body

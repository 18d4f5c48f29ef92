"""A model that says what a test tells it to."""

import dataclasses
import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import anyio.lowlevel
from pydantic import BaseModel

from drover_effect import (
    Deltas,
    ModelError,
    ModelRequest,
    ModelResponse,
    Part,
    Text,
    Thinking,
    ToolCall,
    Usage,
    dump_json,
)

Reply: TypeAlias = Any
"""Text; a `call(...)`; a list of calls, text and `Thinking`; a `ModelResponse`; an exception to
raise; a function, sync or async, from the request to a reply; or any other value, said as JSON."""


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A reply that calls a tool."""
    return ToolCall(name, dump_json(arguments).decode())


class ScriptedModel:
    """Gives its replies in order, one per request, streaming their text word by word.

    ```python
    model = ScriptedModel([call("find_order", order_id="17"), "It ships today."])
    ```

    Give it one function in place of the list to answer every request, from any number of runs.
    Each response reports one token for each message read, and one for each part written.

    Attributes:
        requests: What the model was asked, oldest first.
    """

    def __init__(
        self,
        replies: Iterable[Reply] | Callable[[ModelRequest], Reply],
        name: str = "scripted:test",
    ) -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        if callable(replies):
            replies = itertools.repeat(replies)
        elif isinstance(replies, str | Mapping | BaseModel) or not isinstance(replies, Iterable):
            replies = [replies]
        self._replies = iter(replies)

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        request = dataclasses.replace(request, messages=list(request.messages), memo={})
        self.requests.append(request)
        await anyio.lowlevel.checkpoint()
        try:
            reply = next(self._replies)
        except StopIteration:
            raise ModelError(f"The script has no reply for request {len(self.requests)}.") from None
        if callable(reply):
            reply = reply(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        if not isinstance(reply, ModelResponse):
            parts = _parts(reply)
            reply = ModelResponse(parts, usage=Usage(len(request.messages), len(parts)))
        for part in reply.parts:
            if part.kind == "text" or part.kind == "thinking":
                for word in re.findall(r"\s*\S+|\s+", part.text):
                    (deltas.text if part.kind == "text" else deltas.thinking)(word)
        return reply


def _parts(reply: Reply) -> list[Part]:
    if isinstance(reply, list | tuple) and any(isinstance(item, Part) for item in reply):
        return [part for item in reply for part in _parts(item)]
    if isinstance(reply, Text | Thinking | ToolCall):
        return [reply]
    return [Text(reply if isinstance(reply, str) else dump_json(reply).decode())]

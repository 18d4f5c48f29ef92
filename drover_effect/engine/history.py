"""A caller's `history`, made fit to send."""

import functools
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Discriminator, TypeAdapter

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.media import Media
from drover_effect.domain.messages import AssistantMessage, Message, Part, ToolCall, ToolMessage
from drover_effect.domain.validation import Invalid, validated
from drover_effect.engine.endings import MAY_HAVE_RUN


@functools.cache
def message_list() -> TypeAdapter[list[Message]]:
    return TypeAdapter(list[Annotated[Message, Discriminator("role")]])


def usable_history(history: Iterable[Any]) -> list[Message]:
    """Messages, or their JSON forms, with each call followed by one result, in call order."""
    given = list(history)
    if not all(isinstance(message, Message) for message in given):
        try:
            given = validated(message_list().validate_python, list(map(_with_parts, given)))
        except Invalid as reason:
            raise ConfigError(f"history must be a list of messages: {reason}") from None
    messages: list[Message] = []
    results: dict[str, ToolMessage] = {}
    for message in given:
        if not _is_sound(message):
            raise ConfigError(
                "In history, a message's content is text, and an AssistantMessage holds parts: "
                "AssistantMessage((Text(...),))."
            )
        if message.role != "tool":
            messages += [*results.values(), message]
            calls = message.calls if message.role == "assistant" else []
            results = {call.call_id: _lost(call) for call in calls}
            if len(results) < len(calls) or "" in results:
                raise ConfigError("Each call in history needs a call_id of its own.")
        elif message.call_id in results:
            results[message.call_id] = message
        else:
            raise ConfigError(f"history has a result without its call, {message.call_id!r}.")
    return messages + list(results.values())


def _is_sound(message: Message) -> bool:
    if isinstance(message, AssistantMessage):
        return all(isinstance(part, Part) for part in message.parts)
    return isinstance(message.content, str) and all(isinstance(m, Media) for m in message.media)


def _with_parts(message: Any) -> Any:
    """Chat logs everywhere keep an answer as `{"role": "assistant", "content": text}`."""
    match message:
        case {"role": "assistant", "content": str(text), **rest} if not rest.get("tool_calls"):
            return {"role": "assistant", "parts": [{"kind": "text", "text": text}]}
    return message


def _lost(call: ToolCall) -> ToolMessage:
    return ToolMessage(call.call_id, call.name, f"This call has no result. {MAY_HAVE_RUN}", True)

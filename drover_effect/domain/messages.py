"""What a model is shown: the messages of a conversation, the same for every provider."""

from typing import Any, Literal

from drover_effect.domain.frozen import frozen
from drover_effect.domain.media import Media
from drover_effect.domain.text import parse_json

StopReason = Literal["end", "length", "refusal"]


@frozen
class Text:
    """Part of a model's answer. `native` is what its provider needs back with it, as JSON."""

    text: str
    native: dict[str, Any] | None = None
    kind: Literal["text"] = "text"


@frozen
class Thinking:
    """A model's reasoning. `native` is what its provider needs back with it, as plain JSON."""

    text: str
    native: dict[str, Any] | None = None
    kind: Literal["thinking"] = "thinking"


@frozen
class ToolCall:
    """A model's request to run a tool.

    `arguments` is JSON text as the model wrote it, which need not be valid. The engine mints
    `call_id`. `wire_id` and `native` are the provider's, and only travel back to it.
    """

    name: str
    arguments: str = "{}"
    call_id: str = ""
    wire_id: str | None = None
    native: dict[str, Any] | None = None
    kind: Literal["tool_call"] = "tool_call"

    @property
    def input(self) -> dict[str, Any]:
        """The arguments as a new dict, which is empty if they are not a JSON object."""
        try:
            parsed = parse_json(self.arguments)
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


@frozen
class Opaque:
    """Something that only its provider can read, such as a search that it ran by itself."""

    native: dict[str, Any]
    kind: Literal["opaque"] = "opaque"


Part = Text | Thinking | ToolCall | Opaque


@frozen
class UserMessage:
    """A run's input, or the reason why an answer was sent back."""

    content: str
    media: tuple[Media, ...] = ()
    role: Literal["user"] = "user"


@frozen
class AssistantMessage:
    """One response, and the name of the model that gave it."""

    parts: tuple[Part, ...]
    model: str = ""
    role: Literal["assistant"] = "assistant"

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if part.kind == "text"])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if part.kind == "tool_call"]


@frozen
class ToolMessage:
    """The result of one call, as the model sees it."""

    call_id: str
    tool_name: str
    content: str
    is_error: bool = False
    media: tuple[Media, ...] = ()
    role: Literal["tool"] = "tool"


Message = UserMessage | AssistantMessage | ToolMessage

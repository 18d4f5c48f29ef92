"""Requests, in the Chat Completions format."""

from collections.abc import Sequence
from typing import Any

from drover.models.http.encoder import Encoder, Json
from drover_effect import AssistantMessage, ModelRequest, ToolCall, ToolMessage, UserMessage


class ChatEncoder(Encoder):
    def fields(self, request: ModelRequest) -> Json:
        body: Json = {
            "model": self.model,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.output_schema and request.force_output:
            named = {"name": "answer", "schema": request.output_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        if request.system_prompt:
            body["messages"] = [{"role": "system", "content": request.system_prompt}]
        return body

    def user(self, message: UserMessage) -> list[Json]:
        return [{"role": "user", "content": message.content}]

    def results(self, messages: Sequence[ToolMessage]) -> list[Json]:
        return [
            {
                "role": "tool",
                "tool_call_id": self.wire_id(message.call_id),
                "content": f"Error: {message.content}" if message.is_error else message.content,
            }
            for message in messages
        ]

    def assistant(self, message: AssistantMessage, own: bool) -> list[Json]:
        calls = message.calls
        if not calls:
            return [{"role": "assistant", "content": message.text}]
        encoded: Json = {
            "role": "assistant",
            "content": message.text or None,
            "tool_calls": [self._call(call, own) for call in calls],
        }
        # Reasoning goes back with the calls that it led to, under the field that it came in.
        for part in message.parts:
            if own and part.kind == "thinking" and part.native:
                if field := part.native.get("field"):
                    encoded[field] = part.text
                if details := part.native.get("details"):
                    encoded["reasoning_details"] = details
        return [encoded]

    def _call(self, call: ToolCall, own: bool) -> dict[str, Any]:
        # Servers parse the calls in a history, and refuse the request if one is not an object.
        function = {"name": call.name, "arguments": call.arguments if call.input else "{}"}
        encoded = {"id": self.wire_id(call.call_id), "type": "function", "function": function}
        return encoded | call.native if own and call.native else encoded

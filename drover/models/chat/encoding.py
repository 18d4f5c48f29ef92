"""Requests, in the Chat Completions format."""

from typing import Any

from drover.models.http.transcript import Transcript
from drover_effect import AssistantMessage, Message, ModelRequest, ToolCall, dump_json


class ChatEncoder:
    """Encodes the requests of one run. `name` marks the messages that this model wrote."""

    def __init__(self, model: str, name: str) -> None:
        self._model = model
        self._name = name
        self._transcript = Transcript(self._message)
        self._wire_ids: dict[str, str] = {}
        self._head_of: object = None
        self._head = b""

    def encode(self, request: ModelRequest) -> bytes:
        key = (request.system_prompt, request.tools, request.output_schema, request.force_output)
        if key != self._head_of:
            self._head_of, self._head = key, self._encode_head(request)
        return b"".join((self._head, b",".join(self._transcript.items(request.messages)), b"]}"))

    def _encode_head(self, request: ModelRequest) -> bytes:
        """All that comes before the first message of the conversation."""
        body: dict[str, Any] = {
            "model": self._model,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.output_schema and request.force_output:
            named = {"name": "answer", "schema": request.output_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        head = dump_json(body)[:-1] + b',"messages":['
        if request.system_prompt:
            head += dump_json({"role": "system", "content": request.system_prompt}) + b","
        return head

    def _message(self, message: Message) -> list[Any]:
        if message.role == "user":
            return [{"role": "user", "content": message.content}]
        if message.role == "tool":
            call_id = self._wire_ids.get(message.call_id, message.call_id)
            content = f"Error: {message.content}" if message.is_error else message.content
            return [{"role": "tool", "tool_call_id": call_id, "content": content}]
        return [self._assistant(message)]

    def _assistant(self, message: AssistantMessage) -> dict[str, Any]:
        calls, own = message.calls, message.model == self._name
        if not calls:
            return {"role": "assistant", "content": message.text}
        wire_ids = [call.wire_id or call.call_id for call in calls]
        if not own or len(set(wire_ids)) < len(calls):
            wire_ids = [call.call_id for call in calls]
        self._wire_ids = {call.call_id: id for call, id in zip(calls, wire_ids, strict=True)}
        encoded: dict[str, Any] = {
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
        return encoded

    def _call(self, call: ToolCall, own: bool) -> dict[str, Any]:
        # Servers parse the calls in a history, and refuse the request if one is not an object.
        function = {"name": call.name, "arguments": call.arguments if call.input else "{}"}
        encoded = {"id": self._wire_ids[call.call_id], "type": "function", "function": function}
        return encoded | call.native if own and call.native else encoded

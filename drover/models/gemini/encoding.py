"""Requests, in Gemini's format."""

from collections.abc import Sequence

from drover.models.gemini.families import family_of
from drover.models.gemini.schemas import answer_schema, tool_schema
from drover.models.gemini.tool_names import wire_name
from drover.models.http.encoder import EMPTY, Encoder, Json
from drover_effect import (
    AssistantMessage,
    ConfigError,
    Media,
    ModelRequest,
    ModelSettings,
    Part,
    Schema,
    ToolCall,
    ToolDefinition,
    ToolMessage,
    UserMessage,
)

_MOST_STOPS = 5
_STAND_IN_SIGNATURE = "skip_thought_signature_validator"  # Google's, for calls made elsewhere.
_NOTHING_SAID = {"role": "user", "parts": [{"text": EMPTY}]}


class GeminiEncoder(Encoder):
    list_name = "contents"

    def __init__(self, model: str, name: str) -> None:
        super().__init__(model, name)
        self._family = family_of(model)

    def start_over(self) -> None:
        self._models_turn = False

    def fields(self, request: ModelRequest) -> Json:
        body: Json = {}
        config, schema = self._config(request.settings), self._forced_schema(request)
        if request.system_prompt.strip():
            body["systemInstruction"] = {"parts": [{"text": request.system_prompt}]}
        if schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        if request.tools and not (schema and self._family.before_3):
            body["tools"] = [{"functionDeclarations": list(map(_declaration, request.tools))}]
            if choice := request.settings.tool_choice:
                body["toolConfig"] = {"functionCallingConfig": _calling(choice)}
        return {**body, "generationConfig": config or None}

    def _config(self, settings: ModelSettings) -> Json:
        if len(settings.stop or ()) > _MOST_STOPS:
            raise ConfigError(f"Gemini takes at most {_MOST_STOPS} stop sequences.")
        config = {
            "temperature": settings.temperature,
            "maxOutputTokens": settings.max_output_tokens,
            "stopSequences": settings.stop or None,
            "thinkingConfig": self._family.thinking(settings.reasoning_effort),
        }
        return {name: value for name, value in config.items() if value is not None}

    def _forced_schema(self, request: ModelRequest) -> Schema | None:
        """No model takes one with a forced call, and older ones take none once calls are about."""
        if not request.output_schema or request.settings.tool_choice not in (None, "auto", "none"):
            return None
        if self._family.before_3 and (
            not request.force_output or any(message.role == "tool" for message in request.messages)
        ):
            return None
        return answer_schema(request.output_schema)

    def user(self, message: UserMessage) -> list[Json]:
        self._models_turn = True
        parts = list(map(_media, message.media))
        if message.content.strip():
            parts.append({"text": message.content})
        return [{"role": "user", "parts": parts} if parts else _NOTHING_SAID]

    def assistant(self, message: AssistantMessage, own: bool) -> list[Json]:
        parts = [encoded for part in message.parts if (encoded := self._part(part, own))]
        if not any(map(_says_something, parts)):
            return []
        first_call = next((part for part in parts if "functionCall" in part), None)
        if first_call and not self._family.before_3:
            first_call.setdefault("thoughtSignature", _STAND_IN_SIGNATURE)
        before = [] if self._models_turn else [_NOTHING_SAID]
        self._models_turn = False
        return [*before, {"role": "model", "parts": parts}]

    def _part(self, part: Part, own: bool) -> Json | None:
        native = part.native if own and part.native else {}
        if part.kind == "tool_call":
            call = self._naming(part.call_id, part.name)
            return {"functionCall": {**call, "args": part.input}, **native}
        if part.kind == "opaque":
            return dict(native)
        if part.kind == "thinking":  # A summary: only its signature means anything to the model.
            return {"text": part.text, "thought": True, **native} if native else None
        return {"text": part.text, **native} if native or part.text.strip() else None

    def results(self, messages: Sequence[ToolMessage]) -> list[Json]:
        self._models_turn = True
        responses: list[Json] = []
        shown_after: list[Json] = []
        for message in messages:
            response = self._naming(message.call_id, message.tool_name)
            # Always text: in an object, Gemini would take any "$ref" for the name of a file.
            response["response"] = {"error" if message.is_error else "output": message.content}
            if media := list(map(_media, message.media)):
                if self._family.before_3 or not all(map(_fits_in_response, message.media)):
                    shown_after += [{"text": f"From the call to {response['name']}:"}, *media]
                else:
                    response["parts"] = media
            responses.append({"functionResponse": response})
        return [{"role": "user", "parts": parts} for parts in (responses, shown_after) if parts]

    def stand_in_id(self, call: ToolCall) -> str:
        """Calls that came without ids are matched to their results by order."""
        return call.call_id if call.wire_id else ""

    def _naming(self, call_id: str, name: str) -> Json:
        id = self.wire_id(call_id)
        return {"id": id, "name": wire_name(name)} if id else {"name": wire_name(name)}


def _declaration(tool: ToolDefinition) -> Json:
    return {
        "name": wire_name(tool.name),
        "description": tool.description or tool.name,
        "parametersJsonSchema": tool_schema(tool.parameters),
    }


def _calling(choice: str) -> Json:
    if choice in ("auto", "none"):
        return {"mode": choice.upper()}
    if choice == "required":
        return {"mode": "ANY"}
    return {"mode": "ANY", "allowedFunctionNames": [wire_name(choice)]}


def _says_something(part: Json) -> bool:
    return "text" not in part or bool(part["text"].strip() and not part.get("thought"))


def _media(media: Media) -> Json:
    if media.url:
        return {"fileData": {"mimeType": media.media_type, "fileUri": media.url}}
    return {"inlineData": {"mimeType": media.media_type, "data": media.data}}


def _fits_in_response(media: Media) -> bool:
    return not media.url and media.media_type != "image/gif"

"""The model, and the two cases in which one response takes more than one request."""

from dataclasses import replace

from drover.models.anthropic.decoding import MessagesDecoder, Paused
from drover.models.anthropic.encoding import MessagesEncoder
from drover.models.anthropic.traits import traits_of
from drover.models.http.model import HttpModel
from drover.models.provider import Provider
from drover_effect import (
    AssistantMessage,
    Deltas,
    ModelError,
    ModelRequest,
    ModelResponse,
    ModelSettings,
)

_VERSION = "2023-06-01"  # The next has no temperature, and not every gateway knows it.
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_MOST_PAUSES = 10


class AnthropicModel(HttpModel):
    """`anthropic:`, for when the key or the base URL is not in the environment."""

    provider = Provider(
        name="anthropic",
        base_url="https://api.anthropic.com",
        base_url_variable="ANTHROPIC_BASE_URL",
        key_variable="ANTHROPIC_API_KEY",
        price_list="anthropic",
    )

    def path(self) -> str:
        return "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        headers = {"anthropic-version": _VERSION}
        if traits_of(self.model).binds_thinking:
            headers["anthropic-beta"] = _BINDING_BETA
        return headers | {"x-api-key": key} if key else headers

    def encoder(self) -> MessagesEncoder:
        return MessagesEncoder(self.model, self.name)

    def decoder(self, deltas: Deltas) -> MessagesDecoder:
        return MessagesDecoder(deltas)

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        """A turn that the server pauses goes on when what it has so far is sent back."""
        betas = (request.settings.extra_headers or {}).get("anthropic-beta")
        if betas and traits_of(self.model).binds_thinking:
            both = ModelSettings(extra_headers={"anthropic-beta": f"{betas},{_BINDING_BETA}"})
            request = replace(request, settings=both.over(request.settings))
        response, pauses = await super().respond(request, deltas), 0
        while isinstance(response, Paused):
            if (pauses := pauses + 1) > _MOST_PAUSES:
                raise ModelError(f"{self.name}: The turn was paused {pauses} times (pause_turn).")
            so_far = AssistantMessage(tuple(response.parts), self.name)
            rest = await super().respond(
                replace(request, messages=[*request.messages, so_far]), deltas
            )
            parts, usage = [*response.parts, *rest.parts], response.usage + rest.usage
            response = replace(rest, parts=parts, usage=usage)
        return response

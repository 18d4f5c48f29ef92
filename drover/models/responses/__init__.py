"""OpenAI's Responses protocol, used so that the provider stores nothing."""

import dataclasses

from drover.models.http.model import HttpModel
from drover.models.openai_dialect.families import AT_OPENAI
from drover.models.provider import Provider
from drover.models.responses.decoding import ResponsesDecoder
from drover.models.responses.encoding import ResponsesEncoder
from drover_effect import Deltas, ModelRequest, ModelResponse

__all__ = ["OpenAIResponsesModel"]


class OpenAIResponsesModel(HttpModel):
    """`openai:`, for when the key or the base URL is not in the environment."""

    provider = Provider(
        name="openai",
        base_url="https://api.openai.com/v1",
        base_url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
        price_list="openai",
    )

    def path(self) -> str:
        return "/responses"

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def encoder(self) -> ResponsesEncoder:
        at_openai = bool(AT_OPENAI.match(self._sender.endpoint.origin))
        return ResponsesEncoder(self.model, self.name, at_openai)

    def decoder(self, deltas: Deltas) -> ResponsesDecoder:
        return ResponsesDecoder(deltas)

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        response = await super().respond(request, deltas)
        # llama-server calls a response completed even when the limit cut it off.
        limit = request.settings.max_output_tokens
        if limit and response.stop == "end" and response.usage.output_tokens >= limit:
            return dataclasses.replace(response, stop="length")
        return response

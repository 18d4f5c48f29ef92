"""Google's Gemini API, by `streamGenerateContent`."""

import re
from dataclasses import replace
from urllib.parse import quote

from drover.models.gemini.decoding import GeminiDecoder, Unfinished
from drover.models.gemini.encoding import GeminiEncoder
from drover.models.http.model import HttpModel
from drover.models.prices import listed_price
from drover.models.provider import Provider
from drover_effect import Deltas, ModelRequest, ModelResponse, ModelSettings, Usage

__all__ = ["GeminiModel"]

_MOST_CONTINUATIONS = 32  # Twice what it takes to fill the context window.


class GeminiModel(HttpModel):
    """`google:`, for when the key or the base URL is not in the environment.

    The model's name may begin with `models/`.
    """

    provider = Provider(
        name="google",
        base_url="https://generativelanguage.googleapis.com",
        base_url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variable="GEMINI_API_KEY",
        price_list="google",
    )

    # From Gemini 3 on, the refusal says only "Request contains an invalid argument".
    schema_refusal = re.compile(r"HTTP 400: .*(schema|an invalid argument)", re.I)

    def path(self) -> str:
        return f"/v1beta/models/{quote(self._bare_name, safe='')}:streamGenerateContent?alt=sse"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def encoder(self) -> GeminiEncoder:
        return GeminiEncoder(self._bare_name, self.name)

    def decoder(self, deltas: Deltas) -> GeminiDecoder:
        return GeminiDecoder(deltas)

    async def respond(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        """A response of over 65,536 tokens takes several requests."""
        response = await super().respond(request, deltas)
        for _ in range(_MOST_CONTINUATIONS):
            if not isinstance(response, Unfinished):
                break
            onward = ModelSettings(extra_body={"continuationToken": response.token})
            rest = await super().respond(
                replace(request, settings=onward.over(request.settings)), deltas
            )
            parts = rest.parts if rest.stop == "refusal" else [*response.parts, *rest.parts]
            response = replace(rest, parts=parts, usage=response.usage + rest.usage)
        return response

    def price(self, usage: Usage) -> float | None:
        return listed_price(self.provider.name, self._bare_name, usage)

    @property
    def _bare_name(self) -> str:
        return self.model.removeprefix("models/")

"""Google's Gemini API, by `streamGenerateContent`."""

import re
from dataclasses import replace
from urllib.parse import quote

from drover.models.gemini.decoding import GeminiDecoder, Unfinished
from drover.models.gemini.encoding import GeminiEncoder
from drover.models.http.model import HttpModel
from drover.models.prices import listed_price
from drover.models.provider import Provider
from drover_effect import Deltas, ModelError, ModelRequest, ModelResponse, ModelSettings, Usage

__all__ = ["GeminiModel"]

# From Gemini 3 on, the refusal says only "Request contains an invalid argument".
_SCHEMA_REFUSED = re.compile(r"HTTP 400: .*(schema|an invalid argument)", re.I)
_MOST_CONTINUATIONS = 32  # Twice what it takes to fill the context window.


class GeminiModel(HttpModel):
    """`google:`, for when the key or the base URL is not in the environment.

    The base URL has no version. The model's name may begin with `models/`.
    """

    provider = Provider(
        name="google",
        base_url="https://generativelanguage.googleapis.com",
        base_url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variable="GEMINI_API_KEY",
        price_list="google",
    )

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
        response = await self._ask(request, deltas)
        for _ in range(_MOST_CONTINUATIONS):
            if not isinstance(response, Unfinished):
                break
            onward = ModelSettings(extra_body={"continuationToken": response.token})
            rest = await self._ask(replace(request, settings=onward.over(request.settings)), deltas)
            parts = rest.parts if rest.stop == "refusal" else [*response.parts, *rest.parts]
            response = replace(rest, parts=parts, usage=response.usage + rest.usage)
        return response

    async def _ask(self, request: ModelRequest, deltas: Deltas) -> ModelResponse:
        """Only the server knows whether a schema is too complex. If so, the run goes without."""
        refused = (self, "refused the schema")
        if refused not in request.memo:
            try:
                return await super().respond(request, deltas)
            except ModelError as error:
                if not (request.output_schema and _SCHEMA_REFUSED.search(str(error))):
                    raise
            request.memo[refused] = True
        return await super().respond(replace(request, output_schema=None), deltas)

    def price(self, usage: Usage) -> float | None:
        return listed_price(self.provider.name, self._bare_name, usage)

    @property
    def _bare_name(self) -> str:
        return self.model.removeprefix("models/")

"""Google's Gemini API, by `streamGenerateContent`."""

from urllib.parse import quote

from drover.models.gemini.decoding import GeminiDecoder
from drover.models.gemini.encoding import GeminiEncoder
from drover.models.http.model import HttpModel
from drover.models.prices import listed_price
from drover.models.provider import Provider
from drover_effect import Deltas, Usage

__all__ = ["GeminiModel"]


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

    def price(self, usage: Usage) -> float | None:
        return listed_price(self.provider.name, self._bare_name, usage)

    @property
    def _bare_name(self) -> str:
        return self.model.removeprefix("models/")

"""OpenAI's Chat Completions protocol, and the many servers that speak it."""

from drover.models.chat.decoding import ChatDecoder
from drover.models.chat.encoding import ChatEncoder
from drover.models.http.model import HttpModel
from drover.models.provider import Provider
from drover_effect import Deltas

__all__ = ["OpenAIChatModel"]


class OpenAIChatModel(HttpModel):
    """`openai-chat:`, for when the key or the base URL is not in the environment."""

    provider = Provider(
        name="openai-chat",
        base_url="https://api.openai.com/v1",
        base_url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
        price_list="openai",
    )

    def path(self) -> str:
        return "/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def encoder(self) -> ChatEncoder:
        return ChatEncoder(self.model, self.name)

    def decoder(self, deltas: Deltas) -> ChatDecoder:
        return ChatDecoder(deltas)

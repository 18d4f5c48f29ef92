"""OpenAI's Chat Completions protocol, and the many servers that speak it."""

from drover.models.chat.decoding import ChatDecoder
from drover.models.chat.encoding import ChatEncoder
from drover.models.http.endpoint import Provider
from drover.models.http.model import HttpModel
from drover_effect import Deltas, ModelRequest

__all__ = ["OpenAIChatModel"]


class OpenAIChatModel(HttpModel):
    """`openai-chat:`, for when the key or the base URL is not in the environment."""

    provider = Provider(
        "openai-chat", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"
    )

    def path(self) -> str:
        return "/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def encode(self, request: ModelRequest) -> bytes:
        if (encoder := request.memo.get(self)) is None:
            encoder = request.memo[self] = ChatEncoder(self.model, self.name)
        return encoder.encode(request)

    def decoder(self, deltas: Deltas) -> ChatDecoder:
        return ChatDecoder(deltas)

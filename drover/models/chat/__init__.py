"""OpenAI's Chat Completions protocol, and the many servers that speak it."""

import httpx

from drover.models.chat.addresses import completed, with_host_variable
from drover.models.chat.decoding import ChatDecoder
from drover.models.chat.encoding import ChatEncoder
from drover.models.http.connecting import TransportName
from drover.models.http.model import HttpModel
from drover.models.openai_dialect.families import AT_OPENAI
from drover.models.presets import COMPATIBLE, OPENAI, PRESETS, Preset
from drover_effect import ConfigError, Deltas

__all__ = ["OpenAIChatModel"]


class OpenAIChatModel(HttpModel):
    """`openai-chat:` or a preset, for when the key or the base URL is not in the environment.

    `preset` is a name such as `groq`. It chooses the service's variables and its dialect.
    """

    provider: Preset = COMPATIBLE

    def __init__(
        self,
        model: str,
        *,
        preset: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        client: httpx.AsyncClient | None = None,
        transport: TransportName | None = None,
        idle_timeout: float = 300.0,
    ) -> None:
        if preset is not None and preset not in PRESETS:
            raise ConfigError(f"A preset is one of {', '.join(PRESETS)}; not {preset!r:.80}.")
        service = with_host_variable(PRESETS[preset]) if preset else COMPATIBLE
        url, key = service.locate(base_url, api_key)
        if not preset and AT_OPENAI.match(url):
            service = OPENAI
        self.provider = service.for_model(model)
        super().__init__(
            model,
            base_url=completed(url, service.api_path),
            api_key=key,
            client=client,
            transport=transport,
            idle_timeout=idle_timeout,
        )

    def path(self) -> str:
        return "/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        name = self.provider.key_header
        return {name: f"Bearer {key}" if name == "authorization" else key} if key else {}

    def encoder(self) -> ChatEncoder:
        return ChatEncoder(self.model, self.name, self.provider)

    def decoder(self, deltas: Deltas) -> ChatDecoder:
        return ChatDecoder(deltas)

"""A service that hosts models: where it is, and its key."""

import os
from dataclasses import dataclass

from drover_effect import ConfigError


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A row of facts about one service.

    Attributes:
        name: What comes before the colon in a model's name.
        base_url: Empty if each user has their own.
        needs_key: At `base_url`. Another server may do without.
        price_list: Its id in genai-prices.
        reports_cost: Each response says what it cost.
    """

    name: str
    base_url: str
    base_url_variable: str
    key_variable: str
    needs_key: bool = True
    price_list: str | None = None
    reports_cost: bool = False

    def locate(self, base_url: str | None, api_key: str | None) -> tuple[str, str]:
        """The base URL and the key. The environment's key goes only to the environment's URL."""
        own_url = (os.environ.get(self.base_url_variable, "").strip() or self.base_url).rstrip("/")
        url = own_url if base_url is None else base_url.strip().rstrip("/")
        if not url:
            raise ConfigError(f"{self.name}: needs a base URL. Set {self.base_url_variable}.")
        if api_key is None and url == own_url:
            api_key = os.environ.get(self.key_variable)
        key = (api_key or "").strip()
        if self.needs_key and not key and url == self.base_url:
            remedy = f"Set {self.key_variable}" if url == own_url else "Pass api_key="
            raise ConfigError(f"{self.name}: needs a key. {remedy}.")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"The key for {self.name}: has characters that a header cannot hold.")
        return url, key

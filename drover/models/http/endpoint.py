"""Where a model's requests go, and with which key."""

import functools
import os
from dataclasses import dataclass, field

import httpx

from drover_effect import ConfigError


@dataclass(frozen=True, slots=True)
class Provider:
    """A service's address, and the environment variables that configure it."""

    name: str
    base_url: str
    base_url_variable: str
    key_variable: str

    def locate(self, base_url: str | None, api_key: str | None) -> tuple[str, str]:
        """The base URL and the key. The environment's key goes only to the environment's URL."""
        own_url = (os.environ.get(self.base_url_variable, "").strip() or self.base_url).rstrip("/")
        url = own_url if base_url is None else base_url.strip().rstrip("/")
        if api_key is None and url == own_url:
            api_key = os.environ.get(self.key_variable)
        key = (api_key or "").strip()
        if not key and url == self.base_url:
            remedy = f"Set {self.key_variable}" if url == own_url else "Pass api_key="
            raise ConfigError(f"{self.name}: needs a key. {remedy}.")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"The key for {self.name}: has characters that a header cannot hold.")
        return url, key


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A URL to post to. Only `origin` is safe to show."""

    url: httpx.URL = field(repr=False)
    origin: str


@functools.lru_cache(maxsize=256)
def endpoint(base_url: str, path: str) -> Endpoint:
    """`path` under `base_url`, which keeps any query that it has."""
    base, _, query = base_url.partition("?")
    joiner = "&" if "?" in path else "?"
    try:
        url = httpx.URL(base.rstrip("/") + path + (joiner + query if query else ""))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65536:
        raise ConfigError("A base URL must look like https://host/v1 or http://127.0.0.1:8080/v1.")
    if url.userinfo:
        raise ConfigError("A base URL cannot hold a password. Pass a key, or a client with auth.")
    return Endpoint(url, f"{url.scheme}://{url.netloc.decode()}")

"""Where a model's requests go."""

import functools
from dataclasses import dataclass, field

import httpx

from drover_effect import ConfigError


@dataclass(frozen=True, slots=True, eq=False)
class Endpoint:
    """A URL to post to. Only `origin` is safe to show."""

    url: httpx.URL = field(repr=False)
    origin: str


@functools.lru_cache(maxsize=256)
def endpoint(base_url: str, path: str) -> Endpoint:
    """`path` under `base_url`, which keeps any query that it has."""
    base, _, query = base_url.partition("?")
    if path.startswith("/v"):  # The base may already end in the version.
        base = base.rstrip("/").removesuffix("/" + path.split("/")[1])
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

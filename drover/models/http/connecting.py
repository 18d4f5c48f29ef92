"""Making a transport to one origin, through the environment's proxy if it names one."""

import functools
import importlib.util
import os
import ssl
import urllib.request
from typing import Literal

import httpx

from drover_effect import ConfigError

TransportName = Literal["httpx", "aiohttp"]

KEEP_IDLE_SECONDS = 60.0

_ONE_CONNECTION = httpx.Limits(
    max_connections=1, max_keepalive_connections=1, keepalive_expiry=KEEP_IDLE_SECONDS
)
_ANY_NUMBER = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_IDLE_SECONDS)


def chosen_transport(given: str | None) -> TransportName:
    """The one that was given, or else the environment's."""
    name = given or os.environ.get("DROVER_HTTP_TRANSPORT", "").strip().lower() or "httpx"
    if name == "httpx":
        return "httpx"
    if name != "aiohttp":
        raise ConfigError(f"The HTTP transport is 'httpx' or 'aiohttp', not {name!r:.80}.")
    if not _has_aiohttp():
        raise ConfigError('The aiohttp transport is an extra: pip install "drover-agents[aiohttp]"')
    return "aiohttp"


def connect(origin: str, name: TransportName) -> httpx.AsyncBaseTransport:
    """httpx's has one connection. aiohttp's has as many as it needs."""
    scheme, _, host = origin.partition("://")
    proxies = urllib.request.getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    tls = _tls(scheme)
    try:
        proxy = None
        if address and not urllib.request.proxy_bypass(host):
            proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
        if name == "httpx":
            return httpx.AsyncHTTPTransport(verify=tls, limits=_ONE_CONNECTION, proxy=proxy)
    except (ValueError, ImportError, httpx.InvalidURL):  # Their text may quote its password.
        raise ConfigError(
            f"The proxy in {scheme.upper()}_PROXY or ALL_PROXY must look like http://host:port. "
            "For SOCKS, install httpx[socks]."
        ) from None
    from drover.models.http.on_aiohttp import Transport

    return Transport(verify=tls, limits=_ANY_NUMBER, proxy=proxy)


@functools.cache
def _has_aiohttp() -> bool:
    return importlib.util.find_spec("httpx_aiohttp") is not None


@functools.cache
def _tls(scheme: str) -> ssl.SSLContext:
    # Loading the certificates takes 20 ms, which plain HTTP need not pay.
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

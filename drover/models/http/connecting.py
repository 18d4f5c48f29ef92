"""Making a transport to one origin, through the environment's proxy if it names one."""

import functools
import importlib.util
import os
import ssl
import urllib.parse
import urllib.request
from typing import Literal

import httpx

from drover_effect import ConfigError, missing_extra

TransportName = Literal["httpx", "aiohttp"]

CONNECT_SECONDS = 15.0
KEEP_IDLE_SECONDS = 60.0

_ONE_CONNECTION = httpx.Limits(
    max_connections=1, max_keepalive_connections=1, keepalive_expiry=KEEP_IDLE_SECONDS
)


def chosen_transport(given: str | None) -> TransportName:
    """The one that was given, or else the environment's."""
    name = given or os.environ.get("DROVER_HTTP_TRANSPORT", "").strip().lower() or "httpx"
    if name == "httpx":
        return "httpx"
    if name != "aiohttp":
        raise ConfigError(f"The HTTP transport is 'httpx' or 'aiohttp', not {name!r:.80}.")
    if not _has_aiohttp():
        raise missing_extra("The aiohttp transport", "aiohttp")
    return "aiohttp"


def connect(origin: str) -> httpx.AsyncBaseTransport:
    """A transport with one connection."""
    tls, proxy = tls_for(origin), proxy_for(origin)
    try:
        return httpx.AsyncHTTPTransport(verify=tls, limits=_ONE_CONNECTION, proxy=proxy)
    except ImportError:
        raise unusable_proxy(origin) from None


def proxy_for(origin: str) -> str | None:
    scheme, _, host = origin.partition("://")
    proxies = urllib.request.getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(host):
        return None
    try:
        httpx.Proxy(address := address if "://" in address else f"http://{address}")
        urllib.parse.urlsplit(address)  # httpx takes an unclosed bracket as part of a name.
    except (ValueError, httpx.InvalidURL):  # Their text may quote its password.
        raise unusable_proxy(origin) from None
    return address


def unusable_proxy(origin: str) -> ConfigError:
    return ConfigError(
        f"The proxy in {origin.partition(':')[0].upper()}_PROXY or ALL_PROXY must look like "
        "http://host:port. For SOCKS, install httpx[socks] and use the httpx transport."
    )


def tls_for(origin: str) -> ssl.SSLContext:
    return _tls(origin.partition(":")[0])


@functools.cache
def _has_aiohttp() -> bool:
    return importlib.util.find_spec("aiohttp") is not None


@functools.cache
def _tls(scheme: str) -> ssl.SSLContext:
    # Loading the certificates takes 20 ms, which plain HTTP need not pay.
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

"""A preset's base URL, from the ways in which people write it."""

import dataclasses
import os
import re

from drover.models.presets import Preset

_URL = re.compile(r"(\w+://[^/?]*)([^?]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(\w+://)?(\[.*\]|[^:/]*)(:\d+)?(/.*)?")
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


def with_host_variable(preset: Preset) -> Preset:
    """The variable also tells the server where to listen, so it may be `0.0.0.0` or `:8080`."""
    given = os.environ.get(preset.host_variable, "").strip(" \"'") if preset.host_variable else ""
    if not given:
        return preset
    if parts := _HOST.fullmatch(given) or _HOST.fullmatch(f"[{given}]"):
        scheme, host, port, path = parts.groups("")
        if not (scheme or port):
            port = ":" + preset.base_url.removesuffix(preset.api_path).rpartition(":")[2]
        path = path.rstrip("/").removesuffix(preset.api_path) + preset.api_path
        given = f"{scheme or 'http://'}{_EVERY_INTERFACE.get(host, host)}{port}{path}"
    return dataclasses.replace(preset, base_url=given)


def completed(url: str, api_path: str) -> str:
    """Vendors' own clients take a bare origin, and add the path of the API to it."""
    if (parts := _URL.fullmatch(url)) and f"{api_path}/".startswith(f"{parts[2].rstrip('/')}/"):
        return parts[1] + api_path + parts[3]
    return url

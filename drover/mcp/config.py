"""Reading the `mcpServers` JSON of Claude Desktop, Claude Code, Cursor and VS Code."""

import difflib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drover.mcp.servers import HttpServer, McpServer, StdioServer
from drover_effect import ConfigError, limits

FILE_BYTES = 16 * limits.MIB

_OPTIONS = ("tools", "idempotent", "needs_approval", "idle_timeout")
_GUARDS = ("tools", "needs_approval", "disabled")
_HTTP = ("http", "streamablehttp")
_UNSUPPORTED = {  # To ignore one of these would change what the server is given, or may do.
    "envFile": "Load the file yourself, pass it as variables=, and name them in env",
    "headersHelper": "Use headers",
    "disabledTools": "List the others in tools",
    "excludeTools": "List the others in tools",
    "includeTools": "List them in tools",
    "allowedTools": "List them in tools",
}
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.S)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_REFERENCE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")


def read(path: Path) -> Any:
    """A file's JSON, which may have comments and trailing commas, as editors allow."""
    try:
        with path.open("rb") as file:
            content = file.read(FILE_BYTES + 1)
        if len(content) > FILE_BYTES:
            raise ValueError(f"it is over {FILE_BYTES // limits.MIB} MiB")
        text = content.decode(json.detect_encoding(content))
        for extra in (_COMMENT, _LAST_COMMA):  # Blanked, so that an error's position is right.
            text = extra.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"The MCP config {str(path)!r} cannot be read: {error}.") from None


def servers_in(
    config: Any, options: Mapping[str, Mapping[str, Any]], variables: Mapping[str, str], root: Path
) -> dict[str, McpServer | str]:
    """Each server, or why it cannot be used. One such must not keep a run from the others."""
    entries = _entries(config)
    for name, given in options.items():
        if name not in entries:
            raise ConfigError(f"options names {name!r}, but the servers are {list(entries)}.")
        if not (isinstance(given, Mapping) and given.keys() <= set(_OPTIONS)):
            raise ConfigError(f"The options of {name!r} must be a dict of {', '.join(_OPTIONS)}.")
    known = {
        **os.environ,
        "workspaceFolder": str(root),
        "workspaceFolderBasename": root.name,
        "userHome": os.path.expanduser("~"),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        **variables,
    }
    servers: dict[str, McpServer | str] = {}
    for name, entry in entries.items():
        try:
            servers[name] = _server(entry, options.get(name, {}), known)
        except ConfigError as error:
            servers[name] = str(error)
    return servers


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key!r:.80} has two values")
        found[key] = value
    return found


def _entries(config: Any) -> Mapping[str, Any]:
    match config:
        case {"mcpServers": {**entries}} | {"servers": {**entries}}:
            return {str(name): entry for name, entry in entries.items()}
        case {"mcp": {"servers": _} as settings}:
            return _entries(settings)
    raise ConfigError('An MCP config must be an object with "mcpServers" or "servers" by name.')


def _server(entry: Any, options: Mapping[str, Any], variables: Mapping[str, str]) -> McpServer:
    if not isinstance(entry, Mapping):
        raise ConfigError("Its entry must be an object.")
    given = {key: value for key, value in entry.items() if value is not None}
    if given.get("disabled", False) is not False or given.get("enabled", True) is not True:
        raise ConfigError("It is disabled in its config.")
    _refuse_lost_settings(given)
    if given.get("tools") == ["*"]:
        del given["tools"]
    given |= {key: given[key].strip() for key in ("command", "url") if type(given.get(key)) is str}
    if re.fullmatch(r"\d+(\.\d+)?", seconds := str(given.get("idle_timeout"))):
        given["idle_timeout"] = float(seconds)

    def fields(*names: str) -> dict[str, Any]:
        reach = {name: _expanded(given[name], variables) for name in names if name in given}
        return {**reach, **{name: given[name] for name in _OPTIONS if name in given}, **options}

    usual = "stdio" if "command" in given else "http"
    kind = re.sub(r"[\W_]", "", str(given.get("type") or given.get("transport") or usual).lower())
    if kind not in ("stdio", *_HTTP):
        raise ConfigError(f"Its type is {kind!r:.40}. drover speaks stdio and streamable http.")
    if kind == "stdio" and "command" in given:
        return StdioServer(**fields("command", "args", "env", "cwd"))
    if kind in _HTTP and "url" in given:
        return HttpServer(**fields("url", "headers"))
    raise ConfigError("It needs a command for stdio, or a url for http.")


def _refuse_lost_settings(entry: Mapping[str, Any]) -> None:
    """Editors add keys of their own, so most unknown ones pass. A misspelt guard must not."""
    for key, value in entry.items():
        if key in _UNSUPPORTED:
            if value:
                raise ConfigError(f"{key} is not supported. {_UNSUPPORTED[key]}.")
        elif key not in _GUARDS and (near := difflib.get_close_matches(key, _GUARDS, 1, 0.8)):
            raise ConfigError(f"It has the key {key!r}. Write {near[0]!r}.")


def _expanded(value: Any, variables: Mapping[str, str]) -> Any:
    def look_up(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if (found := variables.get(name)) is None and default is None:
            raise ConfigError(f"{name:.80} is not set. Set it, or pass it in variables=.")
        return str(found or default or "")

    def text(item: Any) -> Any:
        if isinstance(item, int | float):  # People write a port or a flag without quotes.
            return json.dumps(item)
        return _REFERENCE.sub(look_up, item) if isinstance(item, str) else item

    if isinstance(value, Mapping):
        return {key: text(item) for key, item in value.items() if item is not None}
    return [text(item) for item in value] if isinstance(value, list) else text(value)

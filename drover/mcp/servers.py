"""How to reach an MCP server, and how far to trust its tools."""

import json
import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from drover.mcp.keys import keys_in_arguments, keys_in_url
from drover_effect import ConfigError, limits

_URL = re.compile(r"https?://[^\s/]\S*", re.I)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_HEADER_VALUE = re.compile(r"[\t -~]*")


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """What `StdioServer` and `HttpServer` share. Tool names here are the server's own.

    Attributes:
        tools: The only tools that the model gets. By default, all.
        idempotent: `True`, or the tools that do no harm if a call runs twice.
        needs_approval: `True`, or the tools whose calls need approval.
        idle_timeout: Seconds to wait for the server. Progress on a call starts the wait afresh.
    """

    tools: Collection[str] | None = None
    idempotent: bool | Collection[str] = False
    needs_approval: bool | Collection[str] = False
    idle_timeout: float = 120

    def __post_init__(self) -> None:
        if self.tools is not None:
            self._freeze_list("tools", "a list of tool names")
        for flag in ("idempotent", "needs_approval"):
            if not isinstance(getattr(self, flag), bool):
                self._freeze_list(flag, "True, False or a list of tool names")
        if type(self.idle_timeout) not in (int, float) or not 0 < self.idle_timeout < math.inf:
            raise ConfigError("idle_timeout must be a number of seconds above 0.")

    def without_secrets(self, text: str) -> str:
        """`text`, with a name in place of each long value of `env` or `headers`, and of a key."""
        secrets = {
            form: name
            for value, name in self._secrets().items()
            if len(value) >= limits.SHORTEST_SECRET
            for form in _forms(value)
        }
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= limits.SHORTEST_SECRET:
                text = text.replace(secret, secrets[secret])
        return text

    def _secrets(self) -> dict[str, str]:
        return {}

    def _freeze_list(self, name: str, expected: str) -> None:
        items = getattr(self, name)
        if not (isinstance(items, list | tuple | set | frozenset) and all(map(_is_text, items))):
            raise ConfigError(f"{name} must be {expected}.")
        vars(self)[name] = tuple(map(os.fspath, items))

    def _freeze_mapping(self, name: str) -> None:
        given = getattr(self, name)
        if not isinstance(given, Mapping):
            raise ConfigError(f"{name} must map names to text.")
        for key, value in given.items():
            if not (isinstance(key, str) and _is_text(value)):
                raise ConfigError(f"In {name}, the value of {key!r:.80} must be text.")
        vars(self)[name] = MappingProxyType({key: os.fspath(given[key]) for key in given})


@dataclass(frozen=True)
class StdioServer(McpServer):
    """A program that drover starts. It runs with no shell, and outside the run's sandbox.

    Attributes:
        env: All that it gets of an environment, besides `PATH`, `HOME` and the like.
        cwd: Where it starts. By default, the current folder.
    """

    command: str | os.PathLike[str]
    args: Sequence[str | os.PathLike[str]] = field(default=(), repr=False)  # Often hold keys.
    env: Mapping[str, str] = field(default_factory=dict, repr=False, kw_only=True)
    cwd: str | os.PathLike[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.command and _is_text(self.command)):
            raise ConfigError("command must be the name or path of a program.")
        if not (self.cwd is None or _is_text(self.cwd)):
            raise ConfigError("cwd must be a path.")
        self._freeze_list("args", "a list of strings")
        self._freeze_mapping("env")

    def _secrets(self) -> dict[str, str]:
        keys = dict.fromkeys(keys_in_arguments(list(map(str, self.args))), "[key]")
        return keys | {value: f"[env:{name}]" for name, value in self.env.items()}


@dataclass(frozen=True)
class HttpServer(McpServer):
    """A server on streamable HTTP. `headers` go with each request, and only to this origin."""

    url: str = field(repr=False)  # Often holds a key.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.url, str) and _URL.fullmatch(self.url)):
            raise ConfigError("url must begin with https:// or http://, and have no spaces.")
        self._freeze_mapping("headers")
        # A pasted token often brings a no-break space, or a line's end.
        tidy = {name: value.replace("\xa0", " ").strip() for name, value in self.headers.items()}
        vars(self)["headers"] = MappingProxyType(tidy)
        for name, value in tidy.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError("A header's name must be one word, such as Authorization.")
            if not _HEADER_VALUE.fullmatch(value):
                raise ConfigError(f"The header {name!r} must be one line of ASCII.")

    def _secrets(self) -> dict[str, str]:
        headers = self.headers.items()  # A server may quote a token without its "Bearer".
        words = {word: f"[header:{name}]" for name, value in headers for word in value.split()}
        return dict.fromkeys(keys_in_url(self.url), "[key]") | words


def _forms(value: str) -> set[str]:
    """As it is, inside JSON or a repr, and by the line, which is how stderr comes."""
    quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    return {value, *(form[1:-1] for form in quoted), *map(str.strip, value.splitlines())}


def _is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in str(value)

"""A server's tools as drover's: chosen, flagged, named and cached."""

import hashlib
import json
import logging
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from drover.mcp import loop
from drover.mcp.link import Link
from drover.mcp.results import Listing, NotSent
from drover_effect import ConfigError, Media, Tool, ToolError

log = logging.getLogger("drover.mcp")

_REFUSED = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64


class Catalogue:
    """Makes the tools once for each list that the server gives."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._listing: Listing | None = None
        self._tools: dict[str, Tool[..., Any]] = {}

    def tools(self, listing: Listing, taken: set[str]) -> list[Tool[..., Any]]:
        """Its tools, under names that are not in `taken`. Their names are added to it."""
        if listing is not self._listing:
            self._tools, self._listing = self._made(listing), listing
        tools = []
        for name, tool in self._tools.items():
            while tool.name in taken:
                tool = replace(tool, name=_marked(tool.name, self.link.name, name))
            taken.add(tool.name)
            tools.append(tool)
        return tools

    def _made(self, listing: Listing) -> dict[str, Tool[..., Any]]:
        server, tools = self.link.server, {}
        for option in ("tools", "idempotent", "needs_approval"):
            named = getattr(server, option)
            if isinstance(named, tuple) and (unknown := sorted(set(named) - listing.keys())):
                raise ConfigError(
                    f"MCP server {self.link.name!r} lacks {unknown}, named in {option}. "
                    f"Its tools are {list(listing)!s:.2000}."
                )
        for name in listing:
            if server.tools is None or name in server.tools:
                try:
                    tools[name] = self._tool(name, listing)
                except ConfigError as error:
                    log.warning("Left out %r of MCP server %r: %s", name, self.link.name, error)
        return tools

    def _tool(self, name: str, listing: Listing) -> Tool[..., Any]:
        link = self.link

        async def call(arguments: dict[str, Any]) -> str | list[str | Media]:
            try:
                reply = await loop.call(link.call(name, arguments))
            except NotSent as error:
                raise ToolError(
                    f"The call did not reach MCP server {link.name!r}. {error}"
                ) from None
            if not reply.is_error:
                return [*filter(None, [reply.text]), *reply.media] if reply.media else reply.text
            # A server reports a crash halfway just as it reports a refusal.
            raise ToolError(reply.text or "The tool failed.", in_doubt=True)

        return Tool.from_schema(
            _name(link.name, name),
            *listing[name],
            call,
            idempotent=_covers(link.server.idempotent, name),
            needs_approval=_covers(link.server.needs_approval, name),
        )


def _covers(flag: bool | Collection[str], name: str) -> bool:
    return flag if isinstance(flag, bool) else name in flag


def _name(server: str, tool: str) -> str:
    """It does not depend on the other tools, so a stored approval keeps its meaning."""
    name = _REFUSED.sub("_", f"{server}__{tool}")
    name = name if name[0].isalpha() else f"_{name}"  # Gemini refuses a leading digit or dash.
    is_faithful = len(name) <= _LONGEST_NAME and not _REFUSED.search(tool)
    return name if is_faithful else _marked(name, server, tool)


def _marked(name: str, server: str, tool: str) -> str:
    return f"{name[: _LONGEST_NAME - 9]}_{_digest(name, server, tool).hex()[:8]}"


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()

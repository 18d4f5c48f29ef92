"""What a server answers, in forms that need no `mcp` import."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from drover.mcp.servers import McpServer
from drover_effect import ConfigError, Media, Schema, dump_json, parse_json

if TYPE_CHECKING:
    from mcp import types

Listing = dict[str, tuple[str, Schema]]
"""The description and schema of each tool, by the server's name for it."""


class NotSent(Exception):
    """No call reached the server's tool."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    media: tuple[Media, ...] = ()
    is_error: bool = False


def reply_of(result: "types.CallToolResult", server: McpServer) -> Reply:
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if (data := result.structured_content) is not None and not _is_told(data, texts):
        texts.append(dump_json(data).decode())
    media = tuple(part for part in parts if isinstance(part, Media))
    return Reply(server.without_secrets("\n".join(texts)), media, result.is_error)


def _part(block: "types.ContentBlock") -> str | Media:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        about = " ".join(filter(None, [block.name, block.description]))
        return f"[Resource {block.uri}: {about}]"
    if block.type != "resource":
        return _media(block.mime_type, block.data, block.type)
    resource: Any = block.resource
    if hasattr(resource, "text"):
        return f"[Resource {resource.uri}]\n{resource.text}"
    return _media(resource.mime_type, resource.blob, f"resource {resource.uri}")


def _media(media_type: str | None, data: str, what: str) -> str | Media:
    try:
        return Media(media_type or "", data)
    except ConfigError as error:
        return f"[The {what} was left out. {error}]"


def _is_told(data: Any, texts: list[str]) -> bool:
    """Servers repeat structured content as text, and wrap a plain value or a list as `result`."""
    told = [_parsed(text) for text in texts]
    if isinstance(data, dict) and data.keys() == {"result"}:
        return data["result"] in (*told, *texts, told, texts) or data in told
    return data in told


def _parsed(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text

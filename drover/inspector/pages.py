"""Serving the files in `static`. They hold no data, so they need no credentials."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

_FOLDER = Path(__file__).with_name("static")
# Not left to `mimetypes`: on some systems it gives scripts a type that browsers refuse.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",  # Or another site could put Approve under someone's pointer.
    "require-trusted-types-for 'script'",  # The browser refuses to parse a string as markup.
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def page_routes() -> list[BaseRoute]:
    """`/ui/` and its files."""
    return [Route("/ui", to_pages), Route("/ui/", _file), Route("/ui/{name}", _file)]


async def to_pages(_: Request) -> Response:
    return RedirectResponse("ui/")  # Relative, so that it holds under any mount or proxy.


async def _file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for path in _FOLDER.iterdir():
        if path.name == name and path.suffix in _TYPES:
            return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])
    raise HTTPException(404)

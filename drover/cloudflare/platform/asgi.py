"""Answering a JavaScript `Request` with an ASGI application."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import unquote, urlsplit

from drover.cloudflare.platform.bodies import Chunks, headers_from_js, headers_to_js
from drover.cloudflare.platform.interop import JsError, ffi, js, settled, to_js
from drover.cloudflare.platform.loop import this_loop

Message = MutableMapping[str, Any]
App = Callable[..., Awaitable[None]]

log = logging.getLogger("drover.cloudflare")

_WITHOUT_BODY = (204, 205, 304)
_serving: set[asyncio.Task[None]] = set()  # A loop keeps only weak references.


async def respond(app: App, request: Any, **extras: object) -> Any:
    """The `Response`, as soon as it begins. `extras` are added to the scope."""
    exchange = _Exchange(request)
    task = asyncio.create_task(exchange.serve(app, scope_of(request) | extras))
    _serving.add(task)
    task.add_done_callback(_serving.discard)
    return await exchange.response


def scope_of(request: Any) -> dict[str, Any]:
    url = urlsplit(request.url)
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": url.scheme,
        "path": unquote(url.path),
        "raw_path": url.path.encode(),
        "root_path": "",
        "query_string": url.query.encode(),
        "headers": headers_from_js(request.headers),
        "client": None,
        "server": None,
    }


class _Exchange:
    def __init__(self, request: Any) -> None:
        self.response: asyncio.Future[Any] = this_loop().create_future()
        self._request = request
        self._body: Chunks | None = Chunks(request)
        self._start: Message = {}
        self._writer: Any = None
        self._is_over = asyncio.Event()  # The response is complete, or its client has gone.

    async def serve(self, app: App, scope: Message) -> None:
        try:
            await app(scope, self._receive, self._send)
        except Exception:
            log.exception("A request failed")
        finally:
            if not this_loop().is_dead:
                self._cut_off()

    def _cut_off(self) -> None:
        """A response that is not complete must not look so."""
        if not self.response.done():
            self.response.set_result(js.Response.new(None, to_js({"status": 500})))
        elif self._writer and not self._is_over.is_set():
            self._end_with(self._writer.abort("The response was cut off."))

    async def _receive(self) -> Message:
        if self._body:
            try:
                chunk = await self._body.next()
            except JsError:
                self._is_over.set()
            else:
                self._body = None if chunk is None else self._body
                return {"type": "http.request", "body": chunk or b"", "more_body": bool(self._body)}
        await self._is_over.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
            return
        if self._is_over.is_set() or this_loop().is_dead:
            return
        body, goes_on = message.get("body", b""), message.get("more_body", False)
        if not (self._writer or goes_on):
            self._begin(body)
            self._is_over.set()
            return
        if not self._writer:
            stream = js.IdentityTransformStream.new()
            self._writer = stream.writable.getWriter()
            self._end_with(self._writer.closed)
            self._begin(stream.readable)
        try:
            if body:
                await settled(self._writer.write(to_js(body)))
            if not goes_on:
                await settled(self._writer.close())
                self._is_over.set()
        except (JsError, ffi.JsException):
            self._is_over.set()

    def _begin(self, body: Any) -> None:
        status = self._start["status"]
        options = {"status": status, "headers": headers_to_js(self._start.get("headers", ()))}
        if not self.response.done():
            content = to_js(None if status in _WITHOUT_BODY else body)
            self.response.set_result(js.Response.new(content, to_js(options)))

    def _end_with(self, promise: Any) -> None:
        def end(done: asyncio.Future[Any]) -> None:
            _ = done.cancelled() or done.exception()  # Either way, there is no more to send.
            self._is_over.set()

        asyncio.ensure_future(promise).add_done_callback(end)

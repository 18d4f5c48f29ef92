"""The Worker: it recognises the caller, and hands the request to the conversation's object."""

import logging
from typing import Any

from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive

from drover.api.errors import ApiError
from drover.cloudflare.backups import BACKUP_BYTES
from drover.cloudflare.openapi import served_document
from drover.cloudflare.passes import HEADER, Address, Pass
from drover.cloudflare.platform.asgi import respond, scope_of
from drover.cloudflare.platform.bodies import Chunks
from drover.cloudflare.platform.interop import JsError, js, settled, to_js
from drover.cloudflare.refusals import refuse_request, refuse_socket
from drover.cloudflare.sockets import is_upgrade
from drover.host.access import Access, Caller
from drover.host.replies import bytes_of
from drover.host.routes import EXCEPTION_HANDLERS, id_in
from drover.host.service import tenant_for
from drover.host.state_sockets import with_bearer
from drover_effect import StoragePorts, home_of_conversation, home_of_run

log = logging.getLogger("drover.host")

_CREDENTIALS = ("authorization", "cookie", "origin")  # The ingress has judged these.


class Ingress:
    """It keeps nothing between requests. One that it refuses wakes no object."""

    def __init__(self, access: Access, max_body_bytes: int) -> None:
        self._access = access
        self._max_body_bytes = max_body_bytes
        routes = [Route("/livez", _livez), Route("/readyz", _readyz)]
        routes.append(Route("/openapi.json", _openapi))
        self._for_anyone = Starlette(routes=routes, exception_handlers=EXCEPTION_HANDLERS)

    async def fetch(self, request: Any, env: Any) -> Any:
        scope = scope_of(request)
        if not scope["path"].startswith("/v1/"):
            return await respond(self._for_anyone, request)
        asked = Request(scope, _receiver_of(request))
        try:
            if is_upgrade(asked):
                return await self._pass_socket(request, env, asked)
            return await self._pass_request(request, env, asked)
        except Exception as error:
            return await refuse_request(asked, error)

    async def _pass_request(self, request: Any, env: Any, asked: Request) -> Any:
        """The body is read here, so that a slow sender keeps no object awake."""
        caller = await self._access.caller(asked)
        home, address = _destination(asked, caller)
        is_restore = caller.has("admin") and asked.scope["path"].endswith("/backup")
        body = await bytes_of(asked, BACKUP_BYTES if is_restore else self._max_body_bytes)
        return await _forward(request, env, home, Pass(caller, address), body)

    async def _pass_socket(self, request: Any, env: Any, asked: Request) -> Any:
        self._access.require_known_origin(asked)
        try:
            caller = await self._access.caller(with_bearer(asked))
            home, address = _destination(asked, caller)
            return await _forward(request, env, home, Pass(caller, address), b"")
        except Exception as error:
            return await refuse_socket(request, error)


def _receiver_of(request: Any) -> Receive:
    chunks = Chunks(request)

    async def receive() -> dict[str, Any]:
        try:
            chunk = await chunks.next()
        except JsError:
            return {"type": "http.disconnect"}
        return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

    return receive


def _destination(connection: HTTPConnection, caller: Caller) -> tuple[str, Address | None]:
    """The object's name. The tenant is found by the rule of the route that will serve it."""
    query = connection.query_params
    match connection.scope["path"].split("/")[2:]:
        case ["runs", run_id, *_]:
            if not (home := home_of_run(run_id)):
                raise StoragePorts.missing(run_id)
            return home, None
        case ["conversations", name, *rest]:
            connection.scope["path_params"] = {"id": name}
            named = None if rest == ["submissions"] else query.get("tenant")
            address = Address(tenant_for(caller, named), id_in(connection))
        case ["runs" | "safety-stop"]:
            if not (wanted := query.get("conversation_id")):
                raise ApiError("RequestError", "Give conversation_id: here, each is on its own.")
            address = Address(tenant_for(caller, query.get("tenant")), wanted)
        case _:
            raise ApiError("NotFoundError", "There is no such path. See /openapi.json.")
    return home_of_conversation(address.stored_id), address


async def _forward(request: Any, env: Any, home: str, given: Pass, body: bytes) -> Any:
    """The answer, a stream or a socket too, goes to the client without entering Python again."""
    headers = js.Headers.new(request.headers)
    for name in _CREDENTIALS:
        headers.delete(name)
    headers.set(HEADER, given.encoded())
    content = None if request.method in ("GET", "HEAD") else body
    options = {"method": request.method, "headers": headers, "body": content, "redirect": "manual"}
    stub = env.CONVERSATIONS.get(env.CONVERSATIONS.idFromName(home))
    try:
        return await settled(stub.fetch(request.url, to_js(options)))
    except JsError as error:
        log.warning("The object %s did not answer: %s", home, error)
        raise ApiError(
            "UnavailableError",
            "The conversation's object did not answer, and may have acted. Try again.",
        ) from None


async def _livez(_: Request) -> Response:
    return JSONResponse({"live": True})


async def _readyz(_: Request) -> Response:
    """To get this far, the agents have loaded and the settings are valid."""
    return JSONResponse({"ready": True, "class": "DC"})


async def _openapi(_: Request) -> Response:
    return JSONResponse(served_document())

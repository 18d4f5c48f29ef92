"""The Worker: it recognises the caller, and hands the request to the conversation's object."""

import logging
from typing import Any

from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from drover.api.errors import ApiError
from drover.cloudflare.openapi import served_document
from drover.cloudflare.passes import HEADER, Address, Pass
from drover.cloudflare.platform.asgi import respond, scope_of
from drover.cloudflare.platform.interop import JsError, js, settled, to_js
from drover.cloudflare.sockets import is_upgrade, turn_away
from drover.host.access import Access, Caller
from drover.host.replies import refuse
from drover.host.routes import EXCEPTION_HANDLERS, id_in
from drover.host.service import tenant_for
from drover.host.state_sockets import with_bearer
from drover_effect import StoragePorts, home_of_conversation, home_of_run

log = logging.getLogger("drover.host")

_CREDENTIALS = ("authorization", "cookie", "origin")  # The ingress has judged these.


class Ingress:
    """It keeps nothing between requests. A caller who is refused wakes no object."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._open = Starlette(routes=_OPEN_ROUTES, exception_handlers=EXCEPTION_HANDLERS)

    async def fetch(self, request: Any, env: Any) -> Any:
        connection = HTTPConnection(scope_of(request))
        if not connection.scope["path"].startswith("/v1/"):
            return await respond(self._open, request)
        try:
            if not is_upgrade(connection):
                return await _forward(
                    request, env, connection, await self._access.caller(connection)
                )
            self._access.require_known_origin(connection)
        except Exception as error:
            return await respond(await refuse(connection, error), request)
        try:
            caller = await self._access.caller(with_bearer(connection))
            return await _forward(request, env, connection, caller)
        except Exception as error:
            return await turn_away(request, error)


async def _forward(request: Any, env: Any, connection: HTTPConnection, caller: Caller) -> Any:
    """The bodies pass between the client and the object without entering Python here."""
    home, address = _destination(connection, caller)
    headers = js.Headers.new(request.headers)
    for name in _CREDENTIALS:
        headers.delete(name)
    headers.set(HEADER, Pass(caller, address).encoded())
    stub = env.CONVERSATIONS.get(env.CONVERSATIONS.idFromName(home))
    try:
        return await settled(stub.fetch(js.Request.new(request, to_js({"headers": headers}))))
    except JsError as error:
        log.warning("The object %s did not answer: %s", home, error)
        raise ApiError(
            "UnavailableError",
            "The conversation's object did not answer, and may have acted. Try again.",
        ) from None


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


async def _livez(_: Request) -> Response:
    return JSONResponse({"live": True})


async def _readyz(_: Request) -> Response:
    """To get this far, the agents have loaded and the settings are valid."""
    return JSONResponse({"ready": True, "class": "DC"})


async def _openapi(_: Request) -> Response:
    return JSONResponse(served_document())


_OPEN_ROUTES = [
    Route("/livez", _livez),
    Route("/readyz", _readyz),
    Route("/openapi.json", _openapi),
]

"""The ASGI app of one object: the host's routes, and those for backups."""

import contextlib
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from drover.api.errors import ApiError
from drover.cloudflare.alarms import Shifts
from drover.cloudflare.backups import BACKUP_BYTES, Backup, back_up, restore
from drover.cloudflare.passes import Address, Pass
from drover.cloudflare.platform.inline import Inline
from drover.cloudflare.platform.storage import ObjectDatabase
from drover.cloudflare.settings import Settings
from drover.host.access import Access, Caller
from drover.host.application import Application
from drover.host.live import Live
from drover.host.replies import body_of, refuse, reply
from drover.host.routes import EXCEPTION_HANDLERS, api_routes, guarded
from drover.host.service import Service
from drover.host.state_hub import StateHub
from drover.host.state_sockets import StateSockets
from drover.storage.sql.database import Database
from drover.storage.storage import Storage
from drover_effect import Context


async def _as_the_ingress_says(connection: HTTPConnection) -> Caller:
    return Pass.of(connection).caller


_ACCESS = Access(None, _as_the_ingress_says)


@contextlib.asynccontextmanager
async def serving(built: Context, address: Address) -> AsyncIterator[ASGIApp]:
    application, settings, storage = built[Application], built[Settings], built[Storage]
    service = Service(storage, application.agents, settings.quotas, application.open_to_users())
    live, most = built[Live], settings.max_body_bytes
    routes = [
        *api_routes(service, _ACCESS, live, max_body_bytes=most, for_one_conversation=True),
        *_backup_routes(built[Database], address),
    ]
    async with contextlib.AsyncExitStack() as stack:
        if application.state:
            hub = StateHub(application.state.definition, storage.ports.states, Inline())
            await stack.enter_async_context(hub.running())
            sockets = StateSockets(hub, service, _ACCESS, application.may_write_state)
            routes.append(WebSocketRoute("/v1/conversations/{id}/state", sockets.serve))
        app = Starlette(routes=routes, exception_handlers=EXCEPTION_HANDLERS)
        yield _under_an_alarm(_wiping(app, built[Database]), built[Shifts])


def _wiping(app: ASGIApp, database: Database) -> ASGIApp:
    """A deletion is confirmed once its text has left the object's file."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_when_wiped(message: Message) -> None:
            if message.get("status") == 204 and isinstance(database, ObjectDatabase):
                await database.wipe_if_unused()
            await send(message)

        await app(scope, receive, send_when_wiped if scope.get("method") == "DELETE" else send)

    return serve


def _under_an_alarm(app: ASGIApp, shifts: Shifts) -> ASGIApp:
    """Any request but a read may make work. If no alarm can be set, it is not served."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                if scope["type"] == "http" and scope["method"] not in ("GET", "HEAD"):
                    await stack.enter_async_context(shifts.changing())
            except Exception as error:
                answer: ASGIApp = await refuse(HTTPConnection(scope), error)
            else:
                answer = app
            await answer(scope, receive, send)

    return serve


def _backup_routes(database: Database, address: Address) -> list[BaseRoute]:
    async def get_backup(_: Request, caller: Caller) -> Response:
        caller.require("admin")
        answer = reply(await back_up(database, address.stored_id))
        if len(answer.body) > BACKUP_BYTES:  # It could not be put back.
            raise ApiError(
                "TooLargeError", f"A backup has at most {BACKUP_BYTES:,} bytes. Copy the folder."
            )
        return answer

    async def put_backup(request: Request, caller: Caller) -> Response:
        caller.require("admin")
        backup = await body_of(request, Backup, BACKUP_BYTES)
        return reply(await restore(database, address.stored_id, backup))

    path = "/v1/conversations/{id}/backup"
    return [guarded("GET", path, get_backup, _ACCESS), guarded("PUT", path, put_backup, _ACCESS)]

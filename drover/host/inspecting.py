"""The inspector on its own: a database's runs over HTTP, on loopback, with no agents."""

import secrets
from collections.abc import Callable

import anyio
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Route

from drover.facade.registry import static_registry
from drover.host.access import Access, Caller
from drover.host.listening import Server, listen, stop_signals, url_of
from drover.host.live import Live
from drover.host.routes import EXCEPTION_HANDLERS, api_routes
from drover.host.service import Service
from drover.inspector.pages import page_routes, to_pages
from drover.storage.storage import Storage
from drover_effect import AdmissionQuotas

_BODY_BYTES = 2**20
# A site that points its own name at this machine still sends that name.
_OWN_NAMES = ["127.0.0.1", "localhost"]


def inspect(storage: Storage, port: int, user: str, announce: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `announce` gets the link, whose holder acts as `user`."""
    token, live = secrets.token_urlsafe(32), Live()
    server = Server(_app(storage, live, token, Caller(None, user, "admin")), ws="none")

    async def serve() -> None:
        await storage.ports.ledger.deployment()  # No link to a file that cannot be read.
        with stop_signals() as signals:
            # No browser sends a fragment, so the token reaches no log.
            announce(f"{url_of(listener)}/ui/#token={token}")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(server.serve, [listener])
                await anext(signals)
                live.close()
                server.should_exit = True

    with listen("127.0.0.1", port) as listener:
        anyio.run(serve)


def _app(storage: Storage, live: Live, token: str, holder: Caller) -> Starlette:
    service = Service(storage, static_registry({}), AdmissionQuotas())
    access = Access(token, token_holder=holder)
    api = api_routes(service, access, live, max_body_bytes=_BODY_BYTES, admission=False)
    return Starlette(
        routes=[*api, *page_routes(), Route("/", to_pages)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=_OWN_NAMES)],
        exception_handlers=EXCEPTION_HANDLERS,
    )

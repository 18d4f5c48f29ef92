"""One incarnation of a conversation's Durable Object. All that it keeps in memory is a cache."""

import asyncio
import functools
import logging
import secrets
import time
from dataclasses import dataclass
from typing import Any

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp

from drover.cloudflare.adapters import ObjectAlarm
from drover.cloudflare.alarms import WATCH_SECONDS, Shifts
from drover.cloudflare.api import serving
from drover.cloudflare.assembly import assembled
from drover.cloudflare.backups import catch_up_with_restore
from drover.cloudflare.passes import Address, Pass
from drover.cloudflare.platform.asgi import respond, scope_of
from drover.cloudflare.platform.interop import abort
from drover.cloudflare.platform.storage import ObjectStorage
from drover.cloudflare.ports import Bindings, Incarnation
from drover.cloudflare.refusals import refuse_request, refuse_socket
from drover.cloudflare.settings import Settings
from drover.cloudflare.sockets import is_upgrade, upgrade
from drover.host.application import Application
from drover.storage.sql.database import Database
from drover_effect import ConfigError, StoragePorts, conversation_name

log = logging.getLogger("drover.host")

_LONGEST_RETRY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class _Opened:
    app: ASGIApp
    shifts: Shifts


class Conversation:
    """It opens at its first event, and if that fails, again at the next."""

    def __init__(
        self, application: Application, bindings: Bindings, settings: Settings, state: Any, env: Any
    ) -> None:
        self._assembled = functools.partial(assembled, application, bindings, settings)
        self._settings = settings
        self._state = state
        self._env = env
        self._producer_id = f"producer_{secrets.token_hex(12)}"
        self._opening: asyncio.Future[_Opened] | None = None
        self._retry_seconds = WATCH_SECONDS

    async def fetch(self, request: Any) -> Any:
        connection = HTTPConnection(scope_of(request))
        try:
            if not (opened := await self._open(Pass.of(connection).address)):
                raise StoragePorts.missing(connection.scope["path"].split("/")[3])
        except Exception as error:
            if is_upgrade(connection):
                return await refuse_socket(request, error)
            return await refuse_request(connection, error)
        return await (upgrade if is_upgrade(connection) else respond)(opened.app, request)

    async def alarm(self, info: Any = None) -> None:
        try:
            if opened := await self._open(None):
                await opened.shifts.work()
        except Exception:
            # workerd gives an alarm up after six retries. The layers may be what has failed.
            await ObjectAlarm(self._state.storage).set(time.time() + self._retry_seconds)
            self._retry_seconds = min(self._retry_seconds * 2, _LONGEST_RETRY_SECONDS)
            raise
        self._retry_seconds = WATCH_SECONDS

    async def _open(self, address: Address | None) -> _Opened | None:
        """`None` if the request does not name the conversation, and no stored run does."""
        if not (self._opening or address):
            address = await self._stored_address()
        if not self._opening and address:
            self._opening = asyncio.get_running_loop().create_future()
            self._life = asyncio.create_task(self._live(address, self._opening))
        return await asyncio.shield(self._opening) if self._opening else None

    async def _stored_address(self) -> Address | None:
        for last in await ObjectStorage(self._state.storage).ports.ledger.scan(None, limit=1):
            return Address(last.run.tenant, conversation_name(last.run))
        return None

    async def _live(self, address: Address, opening: asyncio.Future[_Opened]) -> None:
        """Holds the layers open. An object is given no notice of its end."""
        here = Incarnation(self._state, self._env, address.tenant, address.name, self._producer_id)
        try:
            async with self._assembled(here) as built, serving(built, address) as app:
                await catch_up_with_restore(built[Database], self._settings.restored_at)
                await built[Shifts].ensure_alarm()
                opening.set_result(_Opened(app, built[Shifts]))
                await asyncio.Event().wait()
        except Exception as error:
            if opening.done():
                log.exception("A layer failed, so its object starts again.")
                await abort(self._state, "A layer failed.")
            self._opening = None
            opening.set_exception(_as_the_hosts_fault(error))


def _as_the_hosts_fault(error: Exception) -> Exception:
    """A `ConfigError` would otherwise be shown to the caller, as a fault of the request."""
    if not isinstance(error, ConfigError):
        return error
    fault = RuntimeError("The conversation's layers could not be built.")
    fault.__cause__ = error
    return fault

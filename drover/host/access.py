"""Who is calling, and what they may reach."""

import hmac
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Literal, get_args

from starlette.requests import HTTPConnection

from drover.api.errors import ApiError
from drover.host.hooks import call_hook
from drover_effect import NAME_CHARS, Blocking, ConfigError, DroverError, is_id

Role = Literal["user", "operator", "admin"]

_RANKS: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True, slots=True)
class Caller:
    """Someone whom the host has recognised.

    A `user` reaches their own runs. An `operator` reaches all of the tenant's, and may decide on
    calls and accept drift. An `admin` reaches every tenant, and need not have one.
    """

    tenant: str | None
    principal: str
    role: Role = "user"

    def __post_init__(self) -> None:
        if self.role not in _RANKS:
            raise ConfigError(f"A role is one of {', '.join(_RANKS)}; not {self.role!r:.40}.")
        is_above_tenants = self.tenant is None and self.role == "admin"
        for name in ("principal",) if is_above_tenants else ("tenant", "principal"):
            value = getattr(self, name)
            if not (is_id(value) and len(value) <= NAME_CHARS):
                raise ConfigError(f"A caller's {name} is 1 to {NAME_CHARS} printable characters.")

    def has(self, role: Role) -> bool:
        return _RANKS.index(self.role) >= _RANKS.index(role)

    def require(self, role: Role) -> None:
        if not self.has(role):
            raise ApiError("ForbiddenError", f"This needs the {role} role; yours is {self.role}.")

    def reaches(self, tenant: str | None, principal: str | None) -> bool:
        if self.has("admin"):
            return True
        return tenant == self.tenant and (self.has("operator") or principal == self.principal)


Authenticate = Callable[[HTTPConnection], Caller | Awaitable[Caller | None] | None]
"""From a request to its caller. `None` is a 401."""

TOKEN_HOLDER = Caller(None, "api-token", "admin")


class Access:
    """The token is tried first, and then `authenticate`. With neither, there is no host.

    `origins` are the other sites whose pages may call with a browser's own credentials.
    """

    def __init__(
        self,
        token: str | None,
        authenticate: Authenticate | None = None,
        *,
        origins: Collection[str] = (),
        blocking: Blocking | None = None,
        token_holder: Caller = TOKEN_HOLDER,
    ) -> None:
        if not (token or authenticate):
            raise ConfigError(
                "A host is never open: set DROVER_API_TOKEN, or give it an authenticate function."
            )
        self._token = token.encode() if token else None
        self._token_holder = token_holder
        self._authenticate = authenticate
        self._origins = origins
        self._blocking = blocking

    async def caller(self, connection: HTTPConnection) -> Caller:
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":  # A page on another site cannot make a browser send that.
            self.require_known_origin(connection)
        elif self._token and hmac.compare_digest(bearer.strip().encode("latin-1"), self._token):
            return self._token_holder
        try:
            found = self._authenticate and await call_hook(
                self._blocking, self._authenticate, connection
            )
        except DroverError as error:  # The host's own fault, and not one of the request.
            raise RuntimeError("authenticate failed.") from error
        if found is None:
            raise ApiError(
                "AuthenticationError",
                "The credentials are missing or wrong. Send `Authorization: Bearer TOKEN`.",
            )
        if not isinstance(found, Caller):
            raise TypeError(f"authenticate must give a Caller or None, not {type(found).__name__}.")
        return found

    def require_known_origin(self, connection: HTTPConnection) -> None:
        origin = connection.headers.get("origin")
        if origin is None or origin in self._origins:
            return
        if origin.partition("://")[2] != connection.headers.get("host"):
            raise ApiError("ForbiddenError", f"Pages at {origin!r:.100} may not call this host.")

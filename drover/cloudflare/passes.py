"""What the ingress tells an object about a request. Nothing else can reach the namespace."""

import json
from dataclasses import asdict, dataclass

from starlette.requests import HTTPConnection

from drover.host.access import Caller
from drover_effect import conversation_id_of

HEADER = "drover-pass"


@dataclass(frozen=True, slots=True)
class Address:
    """A conversation, as its tenant calls it."""

    tenant: str | None
    name: str

    @property
    def stored_id(self) -> str:
        return conversation_id_of(self.tenant, self.name)


@dataclass(frozen=True, slots=True)
class Pass:
    """A request about a run has no `address`: the run's id gives only the object."""

    caller: Caller
    address: Address | None

    def encoded(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def of(cls, connection: HTTPConnection) -> "Pass":
        told = json.loads(connection.headers[HEADER])
        return cls(Caller(**told["caller"]), told["address"] and Address(**told["address"]))

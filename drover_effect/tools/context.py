"""What a tool can ask for besides the model's arguments."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

from drover_effect.domain.frozen import frozen
from drover_effect.layers import Context
from drover_effect.ports.sandbox import Sandbox

T = TypeVar("T")

SERVICE_MARK = "drover.Service"

Service: TypeAlias = Annotated[T, SERVICE_MARK]
"""A parameter `db: Service[Database]` gets the run's `Database`, and is hidden from the model."""


@frozen
class RunContext:
    """The run, as its tools see it. Annotate any parameter with this type to get it.

    Attributes:
        meta: The run's `meta`.
        env: The run's `env`.
        services: The run's `services`, by type: `context.services[Database]`.
        sandbox: Where file and shell tools do their work.
        off_limits: Files that no tool may open, such as the storage's.
        tenant: Whose run this is, if it was submitted to a host.
        principal: Who submitted it.
        call_id: The call under way. It is empty in a `system_prompt` function.
        idempotency_key: Unique to this call, and the same each time that it runs. Pass it to
            payment APIs. A repeat of a call whose effect is in doubt has that call's key.
    """

    run_id: str
    agent_id: str
    conversation_id: str | None
    meta: Mapping[str, Any]
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    services: Context
    sandbox: Sandbox
    off_limits: tuple[str, ...] = ()
    tenant: str | None = None
    principal: str | None = None
    call_id: str = ""
    idempotency_key: str = ""

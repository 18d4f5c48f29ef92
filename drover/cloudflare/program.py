"""What the shim loads: an agents' module, as an ingress and a class of objects."""

import os
from types import ModuleType
from typing import Any

from drover.cloudflare.assembly import stack_of
from drover.cloudflare.conversation import Conversation
from drover.cloudflare.ingress import Ingress
from drover.cloudflare.platform.inline import Inline
from drover.cloudflare.settings import Settings
from drover.host.access import Access
from drover.host.application import Application, defined_in
from drover.host.worker import require_run_options


class Program:
    """One for each isolate. A mistake in the module or the settings is raised here."""

    def __init__(self, module: ModuleType, agents: object) -> None:
        self._settings = settings = Settings.read(os.environ)
        self._application = given = Application(**defined_in(module, agents))
        self._bindings = getattr(module, "bindings", {})
        if not callable(self._bindings):
            stack_of(self._bindings)
        if not callable(given.run_options):
            require_run_options(given.run_options or {})
        access = Access(
            settings.api_token, given.authenticate, origins=settings.origins, blocking=Inline()
        )
        self._ingress = Ingress(access, settings.max_body_bytes)

    async def fetch(self, request: Any, env: Any, ctx: Any) -> Any:
        return await self._ingress.fetch(request, env)

    def incarnate(self, ctx: Any, env: Any) -> Conversation:
        return Conversation(self._application, self._bindings, self._settings, ctx, env)

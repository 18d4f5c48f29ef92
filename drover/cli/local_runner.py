"""Running a module's agent in this process, with what the module would give a host."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic import TypeAdapter, ValidationError

from drover.cli.loading import load
from drover.cli.prompts import value_of
from drover.facade.handle import RunHandle
from drover.facade.resume import resume_agent
from drover.facade.start import run_agent
from drover.host.application import Application, defined_in, opened, with_state
from drover.host.hooks import call_hook
from drover.host.worker import Submitted, find_agent, require_run_options
from drover.storage.storage import Storage
from drover_effect import AgentSpec, ConfigError, Context, Decision, DroverError, mint


class LocalRunner:
    """Runs and services share a loop in a thread, so that a prompt holds up neither."""

    def __init__(self, target: str, agent_id: str | None, storage: Storage, by: str) -> None:
        module, agents = load(target)
        if not isinstance(agents, AgentSpec | Mapping) and not hasattr(agents, "resolve"):
            raise ConfigError(f"{target!r} is a {type(agents).__name__}, not an AgentSpec.")
        self._app = Application(**defined_in(module, agents))
        self._target, self._storage, self._by = target, storage, by
        self._agent_id = agent_id or _only_id(agents)
        self._portal: BlockingPortal
        self._services: Context
        self._attempt: ExitStack

    @contextmanager
    def open(self) -> Iterator["LocalRunner"]:
        with start_blocking_portal() as self._portal, ExitStack() as stack:
            self._services = self._open(stack, self._app.services)
            self._attempt = stack.enter_context(ExitStack())
            yield self

    def require_agent(self) -> AgentSpec[Any, Any]:
        if self._agent_id is None:
            raise ConfigError(f"{self._target!r} is a registry: choose from it with --agent ID.")
        return self._spec(self._agent_id)

    def start(self, text: str, run_id: str | None, conversation_id: str | None) -> RunHandle[Any]:
        spec = self.require_agent()
        ids = {
            "run_id": mint("run") if run_id is None else run_id,
            "conversation_id": mint("conversation") if conversation_id is None else conversation_id,
        }
        about = Submitted(**ids, agent_id=spec.id, tenant=None, principal=None)
        return self._launch(about, run_agent, spec, _input_of(spec, text), **ids)

    def resume(
        self, run_id: str, decisions: Mapping[str, Decision], *, accept_drift: bool = False
    ) -> RunHandle[Any]:
        run = self._portal.call(self._storage.ports.find, run_id).run
        about = Submitted(run_id, run.conversation_id, run.agent_id, run.tenant, run.principal)
        spec = self._spec(run.agent_id)
        asked = {"decisions": decisions, "decided_by": self._by, "accept_drift": accept_drift}
        return self._launch(about, resume_agent, spec, run_id, **asked)

    def _spec(self, agent_id: str) -> AgentSpec[Any, Any]:
        spec = self._portal.call(find_agent, self._app.agents, agent_id)
        if not isinstance(spec, AgentSpec):
            raise ConfigError(f"{self._target!r} has no agent {agent_id!r}.")
        return spec

    def _launch(
        self, about: Submitted, launch: Callable[..., RunHandle[Any]], *args: Any, **kwargs: Any
    ) -> RunHandle[Any]:
        given = self._app.run_options or {}
        if callable(given):
            with _blaming("run_options"):
                given = self._portal.call(call_hook, None, given, about)
        options: dict[str, Any] = {"agent_registry": self._app.agents, **require_run_options(given)}
        self._attempt.close()  # What the one before had opened.
        own = self._open(self._attempt, options.get("services"))
        options["services"] = with_state(self._services, self._app.state) | own
        bound = functools.partial(launch, *args, storage=self._storage, **options, **kwargs)
        return self._portal.call(bound)

    def _open(self, stack: ExitStack, services: Any) -> Context:
        with _blaming("A service"):
            return stack.enter_context(self._portal.wrap_async_context_manager(opened(services)))


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except DroverError:
        raise
    except Exception as error:
        raise ConfigError(f"{what} raised {type(error).__name__}: {error}") from error


def _only_id(agents: object) -> str | None:
    if isinstance(agents, AgentSpec):
        return agents.id
    return next(iter(agents)) if isinstance(agents, Mapping) and len(agents) == 1 else None


def _input_of(spec: AgentSpec[Any, Any], text: str) -> Any:
    if spec.input_type is str:
        return text
    try:
        return TypeAdapter(spec.input_type).validate_json(text)
    except ValidationError:
        return value_of(text)  # It may fit as text. If not, the run says why.

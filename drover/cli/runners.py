"""Starting and resuming runs, here or at a host, through one interface."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from drover.api.errors import ApiError
from drover.cli.prompts import value_of
from drover.cli.stored import Runs, user_name
from drover.cli.terminal import Terminal
from drover.facade.handle import RunHandle
from drover.storage.storage import Storage
from drover_effect import ConfigError, Decision

if TYPE_CHECKING:
    from drover.client import Client

_CALLERS = ("drover", "drover_effect", "anyio")


class Runner(Protocol):
    def require_agent(self) -> object:
        """Raise now if it is already plain that `start` would find no agent."""

    def start(
        self, text: str, run_id: str | None, conversation_id: str | None
    ) -> RunHandle[Any]: ...

    def resume(
        self, run_id: str, decisions: Mapping[str, Decision], *, accept_drift: bool = False
    ) -> RunHandle[Any]: ...


class HostRunner:
    """Only the host knows an agent's input type, so input is offered as text, then as JSON."""

    def __init__(self, client: "Client", agent_id: str) -> None:
        self._client, self._agent_id = client, agent_id

    def require_agent(self) -> None:
        """A host tells only when it is given a submission."""

    def start(self, text: str, run_id: str | None, conversation_id: str | None) -> RunHandle[Any]:
        if run_id is not None:
            raise ConfigError("A host chooses its runs' ids: leave out --run-id.")
        try:
            return self._client.submit(self._agent_id, text, conversation_id=conversation_id)
        except ApiError as error:
            if error.tag != "InputValidationError":
                raise
        return self._client.submit(self._agent_id, value_of(text), conversation_id=conversation_id)

    def resume(
        self, run_id: str, decisions: Mapping[str, Decision], *, accept_drift: bool = False
    ) -> RunHandle[Any]:
        return self._client.resume(
            run_id, decisions, accept_drift=accept_drift, on_behalf_of=user_name()
        )


@contextmanager
def runner_on(
    runs: Runs, target: str, agent_id: str | None, terminal: Terminal
) -> Iterator[Runner]:
    """At a host, `target` is an agent's id."""
    with terminal.catching_prints():
        if not isinstance(runs, Storage):
            yield HostRunner(runs, agent_id or target)
        else:
            from drover.cli.local_runner import LocalRunner

            logging.getLogger("drover").addFilter(_says_more_than_the_result)
            logging.getLogger("drover").addFilter(_start_at_the_agents_code)
            with LocalRunner(target, agent_id, runs, user_name()).open() as runner:
                yield runner


def _says_more_than_the_result(record: logging.LogRecord) -> bool:
    """A failed run is logged so that it cannot pass unseen, but here its error is shown anyway."""
    return record.msg != "Run %r failed: %s" or "'drover' logger" in record.getMessage()


def _start_at_the_agents_code(record: logging.LogRecord) -> bool:
    """Drops the frames that only call a tool. A traceback with no others is kept whole."""
    if record.exc_info and record.exc_info[1]:
        _, error, trace = record.exc_info
        while trace and trace.tb_frame.f_globals.get("__name__", "").split(".")[0] in _CALLERS:
            trace = trace.tb_next
        if trace:
            record.exc_info = (type(error), error, trace)
    return True

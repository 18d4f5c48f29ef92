"""`run_agent`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from drover.facade.handle import RunHandle
from drover.facade.launch import Launch
from drover.facade.options import Options, Services, require
from drover.facade.signal import AbortSignal
from drover.storage.storage import Storage
from drover_effect import (
    AgentSpec,
    ConfigError,
    Message,
    OnApproval,
    begin,
    begin_stored,
    mint,
    require_id,
    usable_history,
)

In = TypeVar("In")
Out = TypeVar("Out")


def run_agent(
    spec: AgentSpec[In, Out],
    input: In,
    *,
    run_id: str | None = None,
    storage: Storage | None = None,
    conversation_id: str | None = None,
    history: Iterable[Message | Mapping[str, Any]] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    meta: Mapping[str, Any] | None = None,
    services: Services | None = None,
    signal: AbortSignal | None = None,
    on_approval: OnApproval | None = None,
) -> RunHandle[Out]:
    """Start a run and return its handle at once. Every failure is reported in its result.

    Args:
        spec: The agent.
        input: A value of the spec's `input_type`.
        run_id: The run's id. By default, a random one.
        storage: Where to record the run, so that it can pause and be resumed.
        conversation_id: Carries the history from run to run, one at a time. Needs `storage`.
        history: Earlier messages, such as another result's `messages`, or their JSON forms.
        cwd: The folder that tools work in. By default, the current one.
        env: Variables for tools. Their values are kept out of results, events and storage.
        meta: Anything that tools and a `system_prompt` function should know. With
            storage it must be JSON.
        services: What tools ask for by type: `{type: value}`, an open `Context`, or a `Stack`
            to open for this run.
        signal: Aborts the run.
        on_approval: A function, sync or async, from a `PendingCall` to `Approve()` or `Deny()`.
    """
    launch = Launch(mint("run") if run_id is None else run_id, can_pause=storage is not None)
    try:
        require_id("run_id", launch.run_id)
        require("history", history, Iterable, "a list of messages")
        may_continue = conversation_id is not None
        if conversation_id is None:
            conversation_id = None if storage is None else mint("conversation")
        elif storage is None:
            raise ConfigError("conversation_id needs storage=. Without storage, pass history=.")
        else:
            require_id("conversation_id", conversation_id)
        options = Options.checked(
            spec,
            launch.run_id,
            conversation_id=conversation_id,
            cwd=cwd,
            env=env,
            meta=meta,
            services=services,
            on_approval=on_approval,
            signal=signal,
            storage=storage,
        )
        text, messages = spec.derived.input.render(input), usable_history(history or ())
        options.start(
            launch,
            lambda run, log: (
                begin_stored(run, log, text, messages, may_continue)
                if log
                else begin(run, text, messages)
            ),
        )
    except Exception as error:
        launch.fail(error)
    return RunHandle(launch)

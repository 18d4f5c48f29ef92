"""`run_agent`."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from drover.facade.handle import RunHandle
from drover.facade.launch import Launch
from drover.facade.options import Options, Services, require
from drover.facade.placement import Place
from drover.facade.signal import AbortSignal
from drover_effect import (
    AgentSpec,
    Message,
    OnApproval,
    RunResult,
    RunState,
    begin,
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
        history: Earlier messages, such as another result's `messages`, or their JSON forms.
        cwd: The folder that tools work in. By default, the current one.
        env: Variables for tools. Their values are kept out of results, events and storage.
        meta: Anything that tools and a `system_prompt` function should know.
        services: What tools ask for by type: `{type: value}`, an open `Context`, or a `Stack`
            to open for this run.
        signal: Aborts the run.
        on_approval: A function, sync or async, from a `PendingCall` to `Approve()` or `Deny()`.
    """
    launch = Launch(mint("run") if run_id is None else run_id, can_pause=False)
    try:
        require_id("run_id", launch.run_id)
        require("signal", signal, AbortSignal, "an AbortSignal")
        require("history", history, Iterable, "a list of messages")
        options = Options.checked(
            spec,
            launch.run_id,
            cwd=cwd,
            env=env,
            meta=meta,
            services=services,
            on_approval=on_approval,
        )
        opening = functools.partial(
            begin, input=spec.derived.input.render(input), history=usable_history(history or ())
        )

        async def work(launch: Launch, place: Place) -> RunResult[Any]:
            return await options.attempt(launch, place, RunState(launch.run_id), None, opening)

        launch.start(work, signal)
    except Exception as error:
        launch.fail(error)
    return RunHandle(launch)

"""`run_agent`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from drover.facade.handle import RunHandle
from drover.facade.launch import Launch
from drover.facade.options import Options, Services, require
from drover.facade.signal import AbortSignal
from drover.models.aliases import AliasEntry
from drover.storage.storage import Storage
from drover_effect import (
    AgentRegistry,
    AgentSpec,
    ConfigError,
    InputValidationError,
    Media,
    Message,
    OnApproval,
    Plugin,
    Sandbox,
    Supplier,
    UserMessage,
    begin,
    begin_stored,
    limits,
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
    attachments: Sequence[Media] = (),
    run_id: str | None = None,
    storage: Storage | None = None,
    conversation_id: str | None = None,
    history: Iterable[Message | Mapping[str, Any]] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    meta: Mapping[str, Any] | None = None,
    services: Services | None = None,
    sandbox: Sandbox | None = None,
    model_aliases: Mapping[str, AliasEntry] | None = None,
    agent_registry: AgentRegistry | None = None,
    skills: Supplier | None = None,
    mcp_runtime: Supplier | None = None,
    plugins: Sequence[Plugin] = (),
    signal: AbortSignal | None = None,
    on_approval: OnApproval | None = None,
) -> RunHandle[Out]:
    """Start a run and return its handle at once. Every failure is reported in its result.

    Args:
        spec: The agent.
        input: A value of the spec's `input_type`.
        attachments: Images and PDFs that go with the input.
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
        model_aliases: Names that `spec.model` may use. Each stands for a model, an `Alias` with
            settings, or a list of them to fall back through.
        sandbox: Where file and shell tools work. By default, files under `cwd`, and no shell.
        agent_registry: Has the agents that `spec.subagents` names.
        skills: A `SkillRegistry`, which has those that `spec.skills` names.
        mcp_runtime: An `McpRuntime`, which has the servers that `spec.mcp_servers` names.
        plugins: Added after the spec's. Subagents get both.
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
        options = Options(
            spec=spec,
            cwd=cwd,
            env=env,
            meta=meta,
            services=services,
            sandbox=sandbox,
            model_aliases=model_aliases,
            agent_registry=agent_registry,
            skills=skills,
            mcp_runtime=mcp_runtime,
            plugins=plugins,
            on_approval=on_approval,
            signal=signal,
            storage=storage,
        )
        message = UserMessage(spec.derived.input.render(input), _checked(attachments))
        earlier = usable_history(history or ())
        options.start(
            launch,
            conversation_id,
            lambda run, log: (
                begin_stored(run, log, message, earlier, may_continue=may_continue)
                if log
                else begin(run, message, earlier)
            ),
        )
    except Exception as error:
        launch.fail(error)
    return RunHandle(launch)


def _checked(attachments: Sequence[Media]) -> tuple[Media, ...]:
    if not (
        isinstance(attachments, list | tuple) and all(isinstance(a, Media) for a in attachments)
    ):
        raise InputValidationError("attachments must be a list such as [Media.from_path(path)].")
    if len(attachments) > limits.MEDIA_ITEMS:
        raise InputValidationError(f"A run takes at most {limits.MEDIA_ITEMS} attachments.")
    return tuple(attachments)

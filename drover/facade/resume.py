"""`resume_agent`."""

import os
from collections.abc import Mapping, Sequence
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
    Decision,
    OnApproval,
    Plugin,
    Resumption,
    Sandbox,
    Supplier,
    require_id,
    resume,
)

Out = TypeVar("Out")


def resume_agent(
    spec: AgentSpec[Any, Out],
    run_id: str,
    *,
    storage: Storage,
    decisions: Mapping[str, Decision] | None = None,
    decided_by: str | None = None,
    accept_drift: bool = False,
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
    """Carry on with a paused run, or one whose process died, and return its handle at once.

    The result is a `ResumeError`, and nothing is changed, if the run does not exist, is not
    paused, is another agent's or has drifted, or if a decision fits no pending call.

    Args:
        spec: The agent, as it was when the run began.
        run_id: The run.
        storage: Where it was recorded.
        decisions: Answers to any of its pending calls, by `call_id`.
        decided_by: Who made those decisions, for the record.
        accept_drift: Go on though the run has drifted.
        cwd: By default, the run's own. Another is drift.
        env: Values are never stored, so pass them again. A missing name is drift.
        meta: Keys to add for this attempt. The run's stored keys keep their values.
        services: As for `run_agent`.
        model_aliases: As for `run_agent`.
        sandbox: Another kind of sandbox is drift.
        agent_registry: As for `run_agent`. A paused subagent whose spec has changed is drift.
        skills: As for `run_agent`.
        mcp_runtime: As for `run_agent`.
        plugins: A missing one is drift.
        signal: As for `run_agent`.
        on_approval: As for `run_agent`. It also gets the approvals that are still pending.
    """
    launch = Launch(run_id, can_pause=True)
    try:
        if storage is None:
            raise ConfigError("resume_agent needs the storage that the run was recorded in.")
        require("decisions", decisions, Mapping, "a mapping from call_id to decision")
        if decided_by is not None:
            require_id("decided_by", decided_by)
        require("accept_drift", accept_drift, bool, "True or False")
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
        asked = Resumption(dict(decisions or {}), decided_by, accept_drift, cwd is not None)
        options.start(launch, None, lambda run, log: resume(run, log, asked))
    except Exception as error:
        launch.fail(error)
    return RunHandle(launch)

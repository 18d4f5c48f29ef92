"""What the HTTP API does, for a caller who has been recognised."""

from collections.abc import Collection, Sequence
from typing import Any

from drover.api.errors import ApiError
from drover.api.shapes import (
    Decided,
    DecideRequest,
    Overview,
    Resumed,
    ResumeRequest,
    RunList,
    RunListing,
    RunView,
    SafetyStop,
    SubmitRequest,
)
from drover.host import views
from drover.host.access import Caller
from drover.host.worker import find_agent
from drover.storage.storage import Storage
from drover_effect import (
    ActionPage,
    AdmissionQuotas,
    AgentRegistry,
    Decision,
    InputValidationError,
    NotFoundError,
    RunIdTakenError,
    RunReader,
    Snapshot,
    Submission,
    conversation_id_of,
    message_in,
    require_cursor,
    submission_of,
)

_OPERATORS_ONLY = ("system_prompt", "setup", "meta")  # The host's own, though in a caller's log.


class Service:
    """What a caller may not reach does not exist for them.

    Attributes:
        refusal: Why nothing is admitted just now, if that is so.
    """

    def __init__(
        self,
        storage: Storage,
        agents: AgentRegistry,
        quotas: AdmissionQuotas,
        public_agents: Collection[str] | None = None,
    ) -> None:
        self.refusal: str | None = None
        self._ports = storage.ports
        self._runs = storage.aio
        self._agents = agents
        self._quotas = quotas
        self._public_agents = public_agents

    async def submit(
        self, caller: Caller, conversation: str, key: str, asked: SubmitRequest
    ) -> RunListing:
        """Returns only once the submission is committed."""
        if self.refusal:
            raise ApiError("UnavailableError", self.refusal)
        submission = submission_of(
            conversation_id_of(caller.tenant, conversation),
            *(asked.agent, asked.input, asked.attachments),
            key=key,
            tenant=caller.tenant,
            principal=caller.principal,
        )
        await self._require_runnable(caller, submission)
        try:
            stored = await self._ports.ledger.admit(
                submission, self._quotas, owner_only=not caller.has("operator")
            )
        except RunIdTakenError:
            raise ApiError(
                "IdempotencyError",
                f"This Idempotency-Key began run {submission.run_id!r}, with another body. "
                "Use a new key for new work.",
            ) from None
        await self._ports.wake.notify()
        return views.listing(stored.run)

    async def _require_runnable(self, caller: Caller, submission: Submission) -> None:
        """A repeat gets its first answer, though the agent may have changed since."""
        name, public = submission.agent_id, self._public_agents
        try:
            if (spec := await find_agent(self._agents, name)) is None:
                raise ApiError("UnknownAgentError", f"This host has no agent {name!r:.100}.")
            if not (public is None or name in public or caller.has("operator")):
                raise ApiError(
                    "ForbiddenError",
                    f"Agent {name!r} needs the operator role, unless the host lists it in "
                    "public_agents.",
                )
            message_in(submission.payload or b"", spec)
        except (ApiError, InputValidationError):
            if not await self._ports.ledger.snapshot(submission.run_id):
                raise

    async def list_runs(
        self,
        caller: Caller,
        statuses: Sequence[Any] | None,
        conversation: str | None,
        tenant: str | None,
        **page: Any,
    ) -> RunList:
        tenant = tenant_for(caller, tenant)
        found = await self._runs.list_runs(
            statuses,
            conversation_id=conversation and conversation_id_of(tenant, conversation),
            tenant=tenant,
            principal=None if caller.has("operator") else caller.principal,
            **page,
        )
        return RunList([views.listing(run) for run in found.runs], found.cursor)

    async def overview(self, caller: Caller, *filters: Any, **named: Any) -> Overview:
        """Takes what `list_runs` does."""
        return await views.overview(self._ports, await self.list_runs(caller, *filters, **named))

    async def get_run(self, caller: Caller, run_id: str, *, messages: bool) -> RunView:
        stored = await self._reach(caller, run_id)
        return views.view(await self._runs.get_run(run_id), stored, messages=messages)

    async def follow(self, caller: Caller, run_id: str, after: int) -> RunReader:
        await self._reach(caller, run_id)
        return RunReader(self._ports, run_id, require_cursor(after))

    async def abort(self, caller: Caller, run_id: str) -> RunListing:
        await self._reach(caller, run_id)
        return views.listing(await self._runs.cancel_run(run_id, by=caller.principal))

    async def pause(self, caller: Caller, run_id: str) -> RunListing:
        stored = await self._reach(caller, run_id)
        await self._runs.pause_run(run_id, by=caller.principal)
        return views.listing(stored.run)

    async def resume(self, caller: Caller, run_id: str, asked: ResumeRequest) -> Resumed:
        await self._reach(caller, run_id)
        if asked.decisions or asked.accept_drift:
            caller.require("operator")
        cursor = await self._runs.requeue(
            run_id, _decisions(asked), by=_author(caller, asked), accept_drift=asked.accept_drift
        )
        return Resumed(run_id, cursor)

    async def decide(self, caller: Caller, run_id: str, asked: DecideRequest) -> Decided:
        """Only its caller has what a caller's run needs, so that stays paused."""
        stored = await self._reach(caller, run_id)
        caller.require("operator")
        record = self._runs.requeue if stored.is_scheduled else self._runs.decide
        await record(run_id, _decisions(asked), by=_author(caller, asked))
        return Decided(run_id, stored.is_scheduled)

    async def audit(
        self, caller: Caller, run_id: str | None, tenant: str | None = None, **page: Any
    ) -> ActionPage:
        if run_id is None:
            caller.require("operator")
        else:
            await self._reach(caller, run_id)
        scope = tenant_for(caller, tenant) if run_id is None else None
        return await self._runs.list_actions(run_id, tenant=scope, **page)

    async def export(self, caller: Caller, conversation: str, tenant: str | None) -> dict[str, Any]:
        stored_id = await self._reach_conversation(caller, conversation, tenant)
        export = await self._runs.export_conversation(stored_id)
        if not caller.has("operator"):
            _withhold(export)
        return export | {"conversation_id": conversation}

    async def delete(self, caller: Caller, conversation: str, tenant: str | None) -> None:
        caller.require("operator")
        # An operator reaches all of the tenant's, also one that has a state and no run.
        stored_id = conversation_id_of(tenant_for(caller, tenant), conversation)
        if not await self._ports.states.stamps([stored_id]):
            await self._reach_conversation(caller, conversation, tenant)
        await self._runs.delete_conversation(stored_id)

    async def safety_stop(self, caller: Caller, wanted: SafetyStop | None = None) -> SafetyStop:
        caller.require("admin")
        if wanted:
            await self._ports.ledger.set_safety_stop(wanted.reason)
        return SafetyStop((await self._ports.ledger.deployment()).safety_stop)

    async def _reach(self, caller: Caller, run_id: str) -> Snapshot:
        """A subagent is whose the run at the top is."""
        stored = top = await self._ports.find(run_id)
        while top.run.parent_run_id:
            top = await self._ports.find(top.run.parent_run_id)
        if not caller.reaches(top.run.tenant, top.run.principal):
            raise self._ports.missing(run_id)
        return stored

    async def _reach_conversation(self, caller: Caller, name: str, tenant: str | None) -> str:
        tenant = tenant_for(caller, tenant)
        stored_id = conversation_id_of(tenant, name)
        runs = await self._ports.ledger.scan(None, conversation_id=stored_id, limit=1)
        if not (runs and caller.reaches(tenant, runs[0].owner)):
            raise NotFoundError(f"There is no conversation {name!r}.")
        return stored_id


def tenant_for(caller: Caller, named: str | None) -> str | None:
    if named not in (None, caller.tenant):
        caller.require("admin")
    return named or caller.tenant


def _decisions(asked: ResumeRequest | DecideRequest) -> dict[str, Decision]:
    return {call_id: verdict.decision() for call_id, verdict in asked.decisions.items()}


def _author(caller: Caller, asked: ResumeRequest | DecideRequest) -> str:
    return " for ".join(filter(None, (caller.principal, asked.on_behalf_of)))


def _withhold(export: dict[str, Any]) -> None:
    for record in export["records"]:
        for name in _OPERATORS_ONLY:
            record.pop(name, None)
    for below in export.get("subagents", ()):
        _withhold(below)

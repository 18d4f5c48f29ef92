"""What a client can ask of a host."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from types import NoneType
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
    Verdict,
)
from drover.client.connection import Connection, require_header, segment
from drover.client.remote_run import Background, RemoteRun
from drover.facade.handle import RunHandle
from drover_effect import (
    ActionPage,
    ConfigError,
    Decision,
    Media,
    RunStatus,
    conversation_id_of,
    mint,
    require_cursor,
)


class HostOperations:
    """The async forms, as `client.aio`. A refusal is an `ApiError`."""

    def __init__(self, connection: Connection, followers: Background) -> None:
        self._connection = connection
        self._followers = followers
        self._ask = connection.ask

    async def submit(
        self,
        agent: str,
        input: Any,
        *,
        conversation_id: str | None = None,
        idempotency_key: str | None = None,
        attachments: Iterable[Media] = (),
    ) -> RunHandle[Any]:
        """Have a run admitted. Once this returns, the host has stored it.

        The same `idempotency_key` gives the same run, so pass one if your program may repeat
        this call. With no `conversation_id`, the key names a conversation of its own.
        """
        key = mint("key") if idempotency_key is None else idempotency_key
        require_header("idempotency_key", key)
        if conversation_id is None:  # A key counts only within its conversation.
            conversation_id = f"conv_{hashlib.sha256(key.encode()).hexdigest()[:24]}"
        try:
            run = await self._ask(
                "POST",
                f"{_conversation(conversation_id)}/submissions",
                RunListing,
                headers={"idempotency-key": key},
                body=SubmitRequest(agent, input, tuple(attachments)),
            )
        except ApiError as error:
            if error.status < 500:
                raise
            advice = f"In case it was admitted, submit again only with idempotency_key={key!r}."
            raise ApiError(error.tag, f"{error.message} {advice}") from None
        return self.attach(run.run_id)

    def attach(self, run_id: str, after: int = 0) -> RunHandle[Any]:
        """A handle on any run, with its events past a cursor. It asks nothing until it is read."""
        after = require_cursor(after)
        return RunHandle(RemoteRun(self._connection, self._followers, run_id, after))

    async def resume(
        self,
        run_id: str,
        decisions: Mapping[str, Decision] | None = None,
        *,
        accept_drift: bool = False,
        on_behalf_of: str | None = None,
    ) -> RunHandle[Any]:
        """Queue a paused run again. The handle has the events from here on.

        `decisions` are by `call_id`. They and `accept_drift` need the operator role. The record
        names the caller, and `on_behalf_of` beside them.
        """
        verdicts = _verdicts({} if decisions is None else decisions)
        body = ResumeRequest(verdicts, accept_drift, on_behalf_of)
        path = f"{_run(run_id)}/resume"
        resumed = await self._ask("POST", path, Resumed, body=body, is_idempotent=False)
        return self.attach(run_id, resumed.cursor)

    async def decide(
        self, run_id: str, decisions: Mapping[str, Decision], *, on_behalf_of: str | None = None
    ) -> Decided:
        """Decide on pending calls. A hosted run is queued again, and any other stays paused."""
        path, body = f"{_run(run_id)}/decisions", DecideRequest(_verdicts(decisions), on_behalf_of)
        return await self._ask("POST", path, Decided, body=body, is_idempotent=False)

    async def get_run(self, run_id: str, *, messages: bool = False) -> RunView:
        """A run with its output, its pending calls and its decisions."""
        return await self._ask("GET", _run(run_id), RunView, query={"messages": messages or None})

    async def list_runs(
        self,
        status: RunStatus | Sequence[RunStatus] | None = None,
        *,
        conversation_id: str | None = None,
        agent_id: str | None = None,
        tenant: str | None = None,
        cursor: int | None = None,
        limit: int = 100,
    ) -> RunList:
        """One page of the runs with a status, or with any of several. `tenant` is for an admin."""
        if not (status is None or status):  # On the wire, no status means any.
            return RunList([], None)
        query = {"status": status, "conversation_id": conversation_id, "agent_id": agent_id}
        page = {"tenant": tenant, "cursor": cursor, "limit": limit}
        return await self._ask("GET", "/v1/runs", RunList, query={**query, **page})

    async def overview(
        self, /, status: RunStatus | Sequence[RunStatus] | None = None, **filters: str | int | None
    ) -> Overview:
        """Like `list_runs`, with each run's usage and pending calls. Not on Cloudflare."""
        if not (status is None or status):
            return Overview([], None)
        return await self._ask("GET", "/v1/overview", Overview, query={"status": status, **filters})

    async def list_actions(
        self,
        run_id: str | None = None,
        *,
        tenant: str | None = None,
        cursor: int | None = None,
        limit: int = 100,
    ) -> ActionPage:
        """One page of the audit trail, of one run or of all. Not on Cloudflare."""
        query = {"run_id": run_id, "tenant": tenant, "cursor": cursor, "limit": limit}
        return await self._ask("GET", "/v1/audit", ActionPage, query=query)

    async def cancel_run(self, run_id: str) -> RunListing:
        """Abort a run. Does nothing to one that has settled."""
        return await self._ask("POST", f"{_run(run_id)}/abort", RunListing)

    async def pause_run(self, run_id: str) -> None:
        """Ask a run to pause. Does not wait for that."""
        await self._ask("POST", f"{_run(run_id)}/pause", RunListing)

    async def export_conversation(
        self, conversation_id: str, *, tenant: str | None = None
    ) -> dict[str, Any]:
        """Every record of a conversation, as plain JSON."""
        path = f"{_conversation(conversation_id)}/export"
        return await self._ask("GET", path, dict[str, Any], query={"tenant": tenant})

    async def delete_conversation(self, conversation_id: str, *, tenant: str | None = None) -> bool:
        """Remove a conversation whose runs have settled, and say whether there was one."""
        path = _conversation(conversation_id)
        try:
            await self._ask("DELETE", path, NoneType, query={"tenant": tenant})
        except ApiError as error:
            if error.tag != "NotFoundError":
                raise
            return False
        return True

    async def get_safety_stop(
        self, *, conversation_id: str | None = None, tenant: str | None = None
    ) -> str | None:
        """Why no run may be worked on, or `None`. On Cloudflare, name the conversation."""
        query = {"conversation_id": conversation_id, "tenant": tenant}
        return (await self._ask("GET", "/v1/safety-stop", SafetyStop, query=query)).reason

    async def set_safety_stop(
        self, reason: str | None, *, conversation_id: str | None = None, tenant: str | None = None
    ) -> None:
        """Stop all work for this reason. `None` lifts the stop.

        On Cloudflare each conversation has its own, so name it. A host refuses a name.
        """
        query = {"conversation_id": conversation_id, "tenant": tenant}
        await self._ask("PUT", "/v1/safety-stop", SafetyStop, query=query, body=SafetyStop(reason))


def _verdicts(decisions: Mapping[str, Decision]) -> dict[str, Verdict]:
    if not (
        isinstance(decisions, Mapping)
        and all(isinstance(decision, Decision) for decision in decisions.values())
    ):
        raise ConfigError("decisions must map each call_id to a decision, such as Approve().")
    return {call_id: Verdict.of(decision) for call_id, decision in decisions.items()}


def _run(run_id: str) -> str:
    return f"/v1/runs/{segment('run_id', run_id)}"


def _conversation(conversation_id: str) -> str:
    conversation_id_of(None, conversation_id)  # An id with a slash would match no route.
    return f"/v1/conversations/{segment('conversation_id', conversation_id)}"

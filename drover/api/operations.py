"""Each operation of the HTTP API: what it takes, what it answers and how it refuses."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from drover.api.errors import ApiTag
from drover.api.schemas import Json, json_content, reference
from drover.api.shapes import (
    Decided,
    DecideRequest,
    Identity,
    Overview,
    Resumed,
    ResumeRequest,
    RunList,
    RunListing,
    RunView,
    SafetyStop,
    SubmitRequest,
)
from drover_effect import ActionPage, RunStatus, limits

_ID = {"type": "string", "minLength": 1, "maxLength": limits.ID_CHARS}
_CURSOR = {"type": "integer", "minimum": 0}
_TEXT = {"text/plain": {"schema": {"type": "string"}}}


def _parameter(name: str, schema: Json, description: str, where: str = "query") -> Json:
    return {"name": name, "in": where, "schema": schema, "description": description}


CONVERSATION = _parameter("conversation_id", _ID, "Only this conversation's.")
TENANT = _parameter("tenant", _ID, "For an admin: the tenant to act on.")


@dataclass(frozen=True, slots=True)
class Operation:
    """`answers` has the content of each status that is no refusal."""

    route: str
    name: str
    description: str
    answers: dict[int, Json | None]
    refusals: tuple[ApiTag, ...] = ()
    parameters: tuple[Json, ...] = ()
    body: type | Json | None = None
    is_open: bool = False


def operations() -> list[Operation]:
    key = _parameter("Idempotency-Key", _ID, "Scoped to the conversation and principal.", "header")
    statuses = {"type": "array", "items": TypeAdapter(RunStatus).json_schema()}
    page = (
        TENANT,
        _parameter("cursor", _CURSOR, "From the page before."),
        _parameter("limit", {"type": "integer", "minimum": 1, "maximum": 1000}, "Of the page."),
    )
    filters = (
        _parameter("status", statuses, "Any of these."),
        CONVERSATION,
        _parameter("agent_id", _ID, "Only this agent's."),
        *page,
    )
    stream = {"schema": {"type": "string"}, "x-itemSchema": reference("Event")}
    return [
        Operation(
            "post /v1/conversations/{conversation_id}/submissions",
            "submit",
            "Admit a run. The answer follows the commit. The same key gives the same run.",
            {202: json_content(RunListing)},
            (
                "IdempotencyError",
                "ConversationBusyError",
                "UnknownAgentError",
                "InputValidationError",
                "OverloadedError",
            ),
            (key | {"required": True},),
            SubmitRequest,
        ),
        Operation(
            "get /v1/runs",
            "list_runs",
            "List the runs that the caller can reach, newest first.",
            {200: json_content(RunList)},
            (),
            filters,
        ),
        Operation(
            "get /v1/overview",
            "overview",
            "The same list, with each run's usage and pending calls. It reads their logs.",
            {200: json_content(Overview)},
            (),
            filters,
        ),
        Operation(
            "get /v1/audit",
            "list_actions",
            "Read who decided, paused, aborted, resumed or accepted drift, newest first. "
            "Without `run_id`, it needs the operator role.",
            {200: json_content(ActionPage)},
            ("NotFoundError",),
            (_parameter("run_id", _ID, "Only this run's, with its subagents'."), *page),
        ),
        Operation(
            "get /v1/caller",
            "get_caller",
            "Read the caller's own name and role.",
            {200: json_content(Identity)},
        ),
        Operation(
            "get /v1/runs/{run_id}",
            "get_run",
            "Read a run's status, output and pending calls.",
            {200: json_content(RunView)},
            ("NotFoundError",),
            (_parameter("messages", {"type": "boolean"}, "Include the run's messages."),),
        ),
        Operation(
            "get /v1/runs/{run_id}/events",
            "follow",
            "Follow a run until it ends or pauses. Each `data` is an Event, and a stored one has "
            "an `id`. 204 means that the run is at rest, with nothing after the cursor.",
            {200: {"text/event-stream": stream}, 204: None},
            ("NotFoundError",),
            (
                _parameter("Last-Event-ID", _CURSOR, "The last `id` received.", "header"),
                _parameter("after", _CURSOR, "The same, for a client that cannot set the header."),
            ),
        ),
        Operation(
            "post /v1/runs/{run_id}/abort",
            "abort",
            "Cancel a queued, running or paused run. A settled one stays as it is.",
            {200: json_content(RunListing)},
            ("NotFoundError", "ResumeError"),
        ),
        Operation(
            "post /v1/runs/{run_id}/pause",
            "pause",
            "Ask a run to pause. The answer does not wait for that.",
            {202: json_content(RunListing)},
            ("NotFoundError", "ResumeError"),
        ),
        Operation(
            "post /v1/runs/{run_id}/resume",
            "resume",
            "Queue a paused run again. `decisions` and `accept_drift` need the operator role.",
            {202: json_content(Resumed)},
            ("NotFoundError", "ResumeError"),
            body=ResumeRequest,
        ),
        Operation(
            "post /v1/runs/{run_id}/decisions",
            "decide",
            "Decide on pending calls, and queue a hosted run again. Needs the operator role.",
            {200: json_content(Decided)},
            ("NotFoundError", "ResumeError"),
            body=DecideRequest,
        ),
        Operation(
            "get /v1/conversations/{conversation_id}/export",
            "export_conversation",
            "Read every record of a conversation.",
            {
                200: json_content(
                    {"type": "object", "required": ["format", "conversation_id", "records"]}
                )
            },
            ("NotFoundError",),
            (TENANT,),
        ),
        Operation(
            "delete /v1/conversations/{conversation_id}",
            "delete_conversation",
            "Remove a conversation whose runs have all settled. Needs the operator role.",
            {204: None},
            ("NotFoundError", "ConversationBusyError"),
            (TENANT,),
        ),
        Operation(
            "get /v1/safety-stop",
            "get_safety_stop",
            "Read the safety stop. Needs the admin role.",
            {200: json_content(SafetyStop)},
        ),
        Operation(
            "put /v1/safety-stop",
            "set_safety_stop",
            "Set or lift the safety stop. Needs the admin role.",
            {200: json_content(SafetyStop)},
            body=SafetyStop,
        ),
        Operation(
            "get /metrics",
            "metrics",
            "Read Prometheus metrics. Needs the admin role.",
            {200: _TEXT},
        ),
        Operation(
            "get /livez",
            "livez",
            "Whether the process is alive.",
            {200: json_content({}), 503: json_content({})},
            is_open=True,
        ),
        Operation(
            "get /readyz",
            "readyz",
            "Whether the process can serve its roles.",
            {200: json_content({}), 503: json_content({})},
            ("RequestError",),
            (_parameter("role", {"type": "string"}, "Ask about this role alone."),),
            is_open=True,
        ),
        Operation(
            "get /openapi.json",
            "openapi",
            "Read this document.",
            {200: json_content({})},
            is_open=True,
        ),
    ]

"""The paths of the HTTP API."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from drover.api.errors import ApiError
from drover.api.shapes import DecideRequest, Identity, ResumeRequest, SafetyStop, SubmitRequest
from drover.host.access import Access, Caller
from drover.host.live import Live
from drover.host.replies import body_of, refuse, reply
from drover.host.service import Service
from drover.host.streaming import EventStream
from drover_effect import DroverError

Endpoint = Callable[[Request, Caller], Awaitable[Response]]

EXCEPTION_HANDLERS: dict[Any, Any] = dict.fromkeys((ApiError, DroverError, HTTPException), refuse)


def guarded(method: str, path: str, endpoint: Endpoint, access: Access) -> Route:
    """A route for recognised callers only, whose every failure is a typed error."""

    async def serve(request: Request) -> Response:
        try:
            return await endpoint(request, await access.caller(request))
        except Exception as error:
            return await refuse(request, error)

    return Route(path, serve, methods=[method], name=endpoint.__name__)


def api_routes(
    service: Service,
    access: Access,
    live: Live,
    *,
    max_body_bytes: int,
    admission: bool = True,
    operator: bool = True,
    for_one_conversation: bool = False,
) -> list[BaseRoute]:
    """The routes of the API role, the operator role, or both. Each of the two can read runs."""
    api = _Endpoints(service, live, max_body_bytes, may_decide=operator)
    either = admission or operator
    across = either and not for_one_conversation
    get_stop: Endpoint = api.safety_stop
    set_stop: Endpoint = api.set_safety_stop
    if not for_one_conversation:
        get_stop, set_stop = _for_all(get_stop), _for_all(set_stop)
    table: list[tuple[bool, str, str, Endpoint]] = [
        (admission, "POST", "/v1/conversations/{id}/submissions", api.submit),
        (either, "GET", "/v1/runs/{id}", api.get_run),
        (either, "GET", "/v1/runs/{id}/events", api.events),
        (either, "GET", "/v1/runs", api.list_runs),
        (across, "GET", "/v1/overview", api.overview),
        (across, "GET", "/v1/audit", api.audit),
        (across, "GET", "/v1/caller", api.identity),
        (operator, "POST", "/v1/runs/{id}/decisions", api.decide),
        (either, "POST", "/v1/runs/{id}/abort", api.abort),
        (either, "POST", "/v1/runs/{id}/pause", api.pause),
        (either, "POST", "/v1/runs/{id}/resume", api.resume),
        (either, "GET", "/v1/conversations/{id}/export", api.export),
        (operator, "DELETE", "/v1/conversations/{id}", api.delete),
        (operator, "GET", "/v1/safety-stop", get_stop),
        (operator, "PUT", "/v1/safety-stop", set_stop),
    ]
    return [guarded(method, path, call, access) for is_on, method, path, call in table if is_on]


def _for_all(endpoint: Endpoint) -> Endpoint:
    """Whoever means to stop one conversation must not stop every one."""

    async def serve(request: Request, caller: Caller) -> Response:
        if request.query_params.keys() & {"conversation_id", "tenant"}:
            raise ApiError("RequestError", "A host has one safety stop, for all conversations.")
        return await endpoint(request, caller)

    return serve


class _Endpoints:
    def __init__(self, service: Service, live: Live, body_bytes: int, *, may_decide: bool) -> None:
        self._service = service
        self._live = live
        self._body_bytes = body_bytes
        self._may_decide = may_decide

    async def submit(self, request: Request, caller: Caller) -> Response:
        if not (key := request.headers.get("idempotency-key")):
            raise ApiError(
                "RequestError",
                "Send an Idempotency-Key header, so that a repeat of this request is harmless.",
            )
        asked = await body_of(request, SubmitRequest, self._body_bytes)
        return reply(await self._service.submit(caller, id_in(request), key, asked), 202)

    async def list_runs(self, request: Request, caller: Caller) -> Response:
        return reply(await self._service.list_runs(caller, **_filters(request)))

    async def overview(self, request: Request, caller: Caller) -> Response:
        return reply(await self._service.overview(caller, **_filters(request)))

    async def audit(self, request: Request, caller: Caller) -> Response:
        run_id = request.query_params.get("run_id")
        return reply(await self._service.audit(caller, run_id, **_page(request)))

    async def identity(self, _: Request, caller: Caller) -> Response:
        return reply(Identity(caller.tenant, caller.principal, caller.role))

    async def get_run(self, request: Request, caller: Caller) -> Response:
        wanted = request.query_params.get("messages", "false").lower()
        if wanted not in ("true", "false"):
            raise ApiError("RequestError", f"messages must be true or false, not {wanted!r:.40}.")
        messages = wanted == "true"
        return reply(await self._service.get_run(caller, id_in(request), messages=messages))

    async def events(self, request: Request, caller: Caller) -> Response:
        given = request.headers.get("last-event-id") or request.query_params.get("after")
        after = _number("Last-Event-ID or after", given) or 0
        reader = await self._service.follow(caller, id_in(request), after)
        return EventStream(self._live, id_in(request), reader, after)

    async def abort(self, request: Request, caller: Caller) -> Response:
        return reply(await self._service.abort(caller, id_in(request)))

    async def pause(self, request: Request, caller: Caller) -> Response:
        return reply(await self._service.pause(caller, id_in(request)), 202)

    async def resume(self, request: Request, caller: Caller) -> Response:
        asked = await body_of(request, ResumeRequest, self._body_bytes)
        if (asked.decisions or asked.accept_drift) and not self._may_decide:
            raise ApiError("ForbiddenError", "Send decisions to a host with the operator role.")
        return reply(await self._service.resume(caller, id_in(request), asked), 202)

    async def decide(self, request: Request, caller: Caller) -> Response:
        asked = await body_of(request, DecideRequest, self._body_bytes)
        return reply(await self._service.decide(caller, id_in(request), asked))

    async def export(self, request: Request, caller: Caller) -> Response:
        tenant = request.query_params.get("tenant")
        return reply(await self._service.export(caller, id_in(request), tenant))

    async def delete(self, request: Request, caller: Caller) -> Response:
        await self._service.delete(caller, id_in(request), request.query_params.get("tenant"))
        return Response(status_code=204)

    async def safety_stop(self, _: Request, caller: Caller) -> Response:
        return reply(await self._service.safety_stop(caller))

    async def set_safety_stop(self, request: Request, caller: Caller) -> Response:
        wanted = await body_of(request, SafetyStop, self._body_bytes)
        return reply(await self._service.safety_stop(caller, wanted))


def id_in(request: HTTPConnection) -> str:
    given = str(request.path_params["id"])
    if "\N{REPLACEMENT CHARACTER}" in given:  # The server's doing, which makes two ids into one.
        raise ApiError("RequestError", "An id in a path must be percent-encoded UTF-8.")
    return given


def _filters(request: Request) -> dict[str, Any]:
    query = request.query_params
    return _page(request) | {
        "statuses": query.getlist("status") or None,
        "conversation": query.get("conversation_id"),
        "agent_id": query.get("agent_id"),
    }


def _page(request: Request) -> dict[str, Any]:
    query = request.query_params
    return {
        "tenant": query.get("tenant"),
        "cursor": _number("cursor", query.get("cursor")),
        "limit": _number("limit", query.get("limit", "100")),
    }


def _number(name: str, text: str | None) -> int | None:
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ApiError("RequestError", f"{name} must be a whole number, not {text!r:.40}.")
    return int(text)

"""`/livez` and `/readyz`. Anyone may ask, so no answer names a path, a tenant or a reason given."""

import time

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from drover.api.errors import ApiError
from drover.concurrency import bridge
from drover.host.classes import class_of
from drover.host.lifecycle import REFUSALS, Lifecycle, try_writing
from drover.host.settings import HostRole
from drover.host.sparing import storage_log
from drover_effect import Deployment, StorageError

_STORAGE_SECONDS = 2
_OLDEST_SCAN_SECONDS = 15


def health_routes(life: Lifecycle) -> list[Route]:
    async def livez(_: Request) -> Response:
        if life.phase in ("new", "failed"):
            return JSONResponse({"live": False, "reason": REFUSALS[life.phase]}, 503)
        return JSONResponse({"live": True})

    async def readyz(request: Request) -> Response:
        enabled = sorted(life.blueprint.settings.roles)
        asked = request.query_params.get("role")
        if not (roles := [role for role in enabled if asked in (None, role)]):
            raise ApiError("RequestError", f"role must be one of: {', '.join(enabled)}.")
        obstacles = await _obstacles(life, roles)
        ready = not any(obstacles.values())
        report = {
            "ready": ready,
            "class": class_of(life.blueprint.storage),
            "roles": {role: obstacle or "ready" for role, obstacle in obstacles.items()},
            "scheduler": life.scheduler and ("active" if life.scheduler.is_leading else "standby"),
        }
        return JSONResponse(report, 200 if ready else 503)

    return [Route("/livez", livez), Route("/readyz", readyz)]


async def _obstacles(life: Lifecycle, roles: list[HostRole]) -> dict[HostRole, str | None]:
    if life.phase != "ready":
        return dict.fromkeys(roles, REFUSALS[life.phase])
    ports = life.blueprint.storage.ports
    try:
        with anyio.fail_after(_STORAGE_SECONDS):
            deployment = await ports.ledger.deployment()
            if deployment.generation != life.generation:
                return dict.fromkeys(roles, "The storage was restored. Restart this host.")
            if "api" in roles:
                await bridge.call(try_writing(ports))  # A write itself cannot be given up on.
    except (StorageError, TimeoutError) as error:
        storage_log.warning("Not ready: %s", str(error) or "the storage is slow to answer.")
        return dict.fromkeys(roles, "The storage cannot be used.")
    return {role: _of_worker(life, deployment) if role == "worker" else None for role in roles}


def _of_worker(life: Lifecycle, deployment: Deployment) -> str | None:
    if deployment.safety_stop is not None:
        return "There is a safety stop."
    scanned_at = life.scheduler.scanned_at if life.scheduler else None
    if time.time() - (scanned_at or 0) > _OLDEST_SCAN_SECONDS:
        return "The scheduler has not scanned lately."
    return None

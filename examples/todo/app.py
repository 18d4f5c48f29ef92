"""A to-do list that an agent and several browsers edit together.

    python examples/todo/app.py [--model NAME] [--port 8000] [--data FOLDER]

Requires: drover-agents[server]==0.1.0
Deployment class DN, on SqliteStorage.
"""

import argparse
import contextlib
import hmac
import os
import secrets
import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from todos import agent, state

from drover.host import Caller, Host, HostSettings

CONVERSATION = "list"
COOKIE = "todo_key"
HOUSEHOLD = Caller(tenant="home", principal="household")


def load_key(file: Path) -> str:
    """Kept on disk, so that open pages are still signed in after a restart."""
    if not file.exists():
        draft = file.with_suffix(".new")
        draft.write_text(secrets.token_urlsafe())
        draft.replace(file)
    return file.read_text().strip()


def create_app(data: Path, key: str, model: str | None) -> Starlette:
    def is_key(given: str) -> bool:
        return bool(given) and hmac.compare_digest(given.encode(), key.encode())

    async def sign_in(request: Request) -> Response:
        """A browser's WebSocket can send no header of ours, so the key becomes a cookie."""
        if not is_key(request.headers.get("authorization", "").removeprefix("Bearer ")):
            return Response(status_code=401)
        response = Response(status_code=204)
        is_tls = request.url.scheme == "https"
        response.set_cookie(COOKIE, key, httponly=True, samesite="strict", secure=is_tls)
        return response

    async def authenticate(connection: HTTPConnection) -> Caller | None:
        return HOUSEHOLD if is_key(connection.cookies.get(COOKIE, "")) else None

    host = Host(
        {"todo": agent(model)},
        settings=HostSettings(db=data / "todo.db", deployment_class="DN"),
        authenticate=authenticate,
        state=state,
        may_write_state=lambda caller, conversation_id: conversation_id == CONVERSATION,
    )
    routes = [
        Route("/session", sign_in, methods=["POST"]),
        Mount("/agents", host.app),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
    ]
    return Starlette(routes=routes, lifespan=host.lifespan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", help="such as anthropic:claude-sonnet-4-6; by default, a script")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any")
    parser.add_argument("--data", type=Path, default=Path("todo-data"), help="the list's folder")
    given = parser.parse_args()

    os.umask(0o077)  # The key and the list are for this account alone.
    given.data.mkdir(parents=True, exist_ok=True)
    key = load_key(given.data / "key")
    app = create_app(given.data, key, given.model)
    try:
        listener = socket.create_server(("127.0.0.1", given.port))
    except (OSError, OverflowError) as error:
        parser.error(f"{error}. Choose another --port.")
    with listener, contextlib.suppress(KeyboardInterrupt):  # uvicorn shuts down, then raises it.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A browser never sends what follows the #, so no access log gets the key.
        print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/#{key}", flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()

"""`Client`: a host's operations, as methods that block."""

import functools
import os
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from drover.client.connection import Connection
from drover.client.operations import HostOperations
from drover.client.remote_run import Background
from drover.concurrency import bridge
from drover.facade.handle import RunHandle

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    operation: Callable[Concatenate[HostOperations, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(operation)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        answer = bridge.submit(operation(self.aio, *args, **kwargs))
        try:
            return answer.result()
        finally:
            answer.cancel()  # After Ctrl-C, it must not go on trying.

    return method


class Client:
    """A drover host at `url`. Share one between threads and event loops.

    Its methods block. Each has an async form on `aio`: `await client.aio.submit(agent, input)`.

    Args:
        token: The bearer token. By default, `DROVER_API_TOKEN`.
        patience: For how many seconds a request is tried again, while the host is out of reach
            or overloaded. A handle keeps trying for as long as the client is open.
    """

    def __init__(self, url: str, token: str | None = None, *, patience: float = 30.0) -> None:
        token = os.environ.get("DROVER_API_TOKEN") if token is None else token
        connection = Connection(url, token, patience)
        self._followers = Background()
        self.url = connection.url
        self.aio = HostOperations(connection, self._followers)

    submit = _blocking(HostOperations.submit)
    resume = _blocking(HostOperations.resume)
    get_run = _blocking(HostOperations.get_run)
    list_runs = _blocking(HostOperations.list_runs)
    overview = _blocking(HostOperations.overview)
    list_actions = _blocking(HostOperations.list_actions)
    decide = _blocking(HostOperations.decide)
    cancel_run = _blocking(HostOperations.cancel_run)
    pause_run = _blocking(HostOperations.pause_run)
    export_conversation = _blocking(HostOperations.export_conversation)
    delete_conversation = _blocking(HostOperations.delete_conversation)
    get_safety_stop = _blocking(HostOperations.get_safety_stop)
    set_safety_stop = _blocking(HostOperations.set_safety_stop)

    def attach(self, run_id: str, after: int = 0) -> RunHandle[Any]:
        """A handle on any run, with its events past a cursor. It asks nothing until it is read."""
        return self.aio.attach(run_id, after)

    def close(self) -> None:
        """Stop following runs, which go on at the host. Never required."""
        for following in self._followers.futures.copy():
            following.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

"""What the shim calls: it loads the program once, and hands each event to its context's loop."""

import asyncio
import importlib
import json.scanner
import logging
import os
import pkgutil
from collections.abc import Awaitable, Callable
from typing import Any

from drover.cloudflare.platform.fetch import FetchTransport
from drover.cloudflare.platform.inline import Inline
from drover.cloudflare.platform.interop import js
from drover.cloudflare.platform.loop import ContextLoop
from drover.facade import threads
from drover.models.http.pool import Pool

log = logging.getLogger("drover.cloudflare")


class Context:
    """One request to the Worker, or one incarnation of an object."""

    def __init__(self, pump: Any, make_handler: Callable[[], Any], *, lasts: bool) -> None:
        self._loop = ContextLoop(pump)
        self._make_handler = make_handler
        self._handler: Any = None
        self._lasts = lasts
        self._events: set[asyncio.Task[None]] = set()

    def handle(self, name: str, resolve: Any, reject: Any, *args: Any) -> None:
        """Settle the shim's promise with what the handler's method of that name gives."""

        async def call() -> Any:
            if self._handler is None:
                (await Pool.of_this_loop()).use(FetchTransport())
                threads.substitute.set(Inline())
                self._handler = self._make_handler()
            return await getattr(self._handler, name)(*args)

        task = self._loop.create_task(self._settle(name, call, resolve, reject))
        self._events.add(task)
        task.add_done_callback(self._events.discard)

    async def _settle(
        self, name: str, call: Callable[[], Awaitable[Any]], resolve: Any, reject: Any
    ) -> None:
        try:
            resolve(await call())
        except BaseException as error:
            if not self._loop.is_dead:
                log.error("The handler of %s failed", name, exc_info=error)
                # Only the type, since the text may hold secrets and travels to the caller.
                reject(js.Error.new(f"{name} raised {type(error).__name__}"))

    def step(self) -> float | None:
        return self._loop.step()

    def is_over(self) -> bool:
        return not (self._lasts or asyncio.all_tasks(self._loop))

    def close(self) -> None:
        self._loop.bury()


class Isolate:
    """`target` names the user's agents, and `program` the class that serves them."""

    def __init__(self, target: str, program: str, env: Any) -> None:
        asyncio._set_running_loop(None)  # Pyodide's own loop belongs to no context.
        os.environ.update({k: v for k, v in js.Object.entries(env) if isinstance(v, str)})
        logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
        _guard_json()
        module = importlib.import_module(target.partition(":")[0])
        self._program = pkgutil.resolve_name(program)(module, pkgutil.resolve_name(target))

    def request(self, pump: Any) -> Context:
        return Context(pump, lambda: self._program, lasts=False)

    def incarnation(self, pump: Any, ctx: Any, env: Any) -> Context:
        return Context(pump, lambda: self._program.incarnate(ctx, env), lasts=True)


def _guard_json() -> None:
    """Deep nesting takes `json`'s C parser past V8's stack, which ends the interpreter.

    Its Python parser raises `RecursionError`, and tools hand it text from anywhere.
    """
    vars(json.scanner)["make_scanner"] = vars(json.scanner)["py_make_scanner"]
    vars(json)["_default_decoder"] = json.JSONDecoder()

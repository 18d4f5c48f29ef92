"""Values, promises and callbacks, between Python and JavaScript."""

import asyncio
import importlib
from collections.abc import Callable
from typing import Any, NoReturn

from drover.cloudflare.platform.loop import this_loop


class _Lazy:
    """A module that only Pyodide has. This way, the code that uses it can be imported anywhere."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(importlib.import_module(self._name), name)
        setattr(self, name, value)
        return value


js: Any = _Lazy("js")
ffi: Any = _Lazy("pyodide.ffi")
shim: Any = _Lazy("drover_shim")


class JsError(Exception):
    """A promise was rejected."""


def to_js(value: object) -> Any:
    """A copy: a dict becomes an object, a list an array, bytes a `Uint8Array`, and `None` null."""
    match value:
        case None:
            return ffi.jsnull
        case str() | int() | float():
            return value
        case dict():
            return js.Object.fromEntries(to_js(list(value.items())))
        case list() | tuple():
            return ffi.to_js([to_js(item) for item in value])
    return ffi.to_js(value)


def from_js(value: Any) -> Any:
    """Null becomes `None`, and a buffer bytes. Anything else stays as it is."""
    if value is ffi.jsnull:
        return None
    return value.to_bytes() if isinstance(value, ffi.JsBuffer) else value


async def settled(promise: Any) -> Any:
    """The value of a promise. Cancelling this stops the wait, and not the work."""
    try:
        return await promise
    except ffi.JsException as error:
        raise JsError(str(error)) from error


def callback(function: Callable[..., object]) -> Any:
    """A JavaScript function that has this loop call `function`, for as long as the loop lasts."""
    loop = this_loop()

    def soon(*args: object) -> None:
        if not loop.is_closed():
            loop.call_soon(function, *args)

    # The shim's wrapper outlives the proxy, and does nothing once the loop has closed.
    proxy = ffi.create_proxy(soon)
    loop.on_close.callback(proxy.destroy)
    return loop.pump.guarded(proxy)


async def abort(ctx: Any, reason: str) -> NoReturn:
    """End this incarnation, as a crash would.

    `ctx.abort()` unwinds the whole stack, which the interpreter that all objects share would not
    survive. So the shim calls it, once Python has returned.
    """
    this_loop().pump.abort(ctx, reason)
    await asyncio.Event().wait()
    raise AssertionError

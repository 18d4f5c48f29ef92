"""One program in one Monty process, and the values that cross between them."""

import asyncio
import io
import re
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal

import pydantic_monty as monty

from drover_effect import (
    CodeLimits,
    CodeOutcome,
    Signature,
    ToolError,
    dump_json,
    limits,
    parse_json,
)

Ask = Callable[[str, str], Awaitable[str]]

# Monty can count CPU time only on Linux.
_CLOCK: Literal["cpu", "wall"] = "cpu" if sys.platform == "linux" else "wall"
# Monty hands over what it cannot convert as its repr, which would pass for text.
_UNAWAITED = re.compile(r"<coroutine external_future\(|<coroutine object \w+>|<gather\(\d+\)>")
_LAZY = re.compile(r"<(map|filter|zip|enumerate) object>|dict_(keys|values|items)\(\[.*\]\)")
_NO_AWAIT = "A call lacks its `await`."
_ITEM_CHARS = 8  # What each item counts as, besides its text.


async def interpret(
    code: str, signatures: Sequence[Signature], ask: Ask, allowed: CodeLimits
) -> CodeOutcome:
    """Runs on asyncio. No call outlives it, though Monty would leave their tasks running."""
    waiting: set[asyncio.Task[Any]] = set()
    is_over = False

    async def ask_until_over(name: str, arguments: str) -> str:
        if is_over or not (task := asyncio.current_task()):
            raise asyncio.CancelledError
        waiting.add(task)
        try:
            return await ask(name, arguments)
        except ToolError as error:
            raise RuntimeError(f"{name}: {error}") from None
        finally:
            waiting.remove(task)

    functions = {signature.name: _function(signature, ask_until_over) for signature in signatures}
    try:
        return await _outcome(code, functions, allowed)
    finally:
        is_over = True
        for task in waiting:
            task.cancel()


async def _outcome(code: str, functions: dict[str, Any], allowed: CodeLimits) -> CodeOutcome:
    printed = io.StringIO()
    resources = monty.ResourceLimits(
        max_feed_duration_secs=allowed.cpu_seconds,
        max_memory=allowed.memory_bytes,
        max_suspensions=10_000 + 4 * allowed.calls,  # The broker's limit comes first.
    )

    def keep(_: str, text: str) -> None:
        if printed.tell() <= allowed.output_chars + 1:
            printed.write(text[: allowed.output_chars + 2])

    try:
        async with (
            monty.AsyncMonty(execution_clock=_CLOCK, request_timeout=allowed.seconds) as pool,
            pool.checkout(limits=resources) as session,
        ):
            # As inputs too, or a builtin would win over a tool of the same name.
            value = await session.feed_run(
                code, inputs=functions, external_lookup=functions, print_callback=keep
            )
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        line = frames[-1].line if (frames := error.traceback()) else None
        return CodeOutcome(None, printed.getvalue(), error.display("type-msg"), line)
    except monty.MontyError as error:
        return CodeOutcome(None, printed.getvalue(), f"The program was stopped: {error}")
    try:
        written = _json(value)
        if _UNAWAITED.search(written + printed.getvalue()):
            return CodeOutcome(None, printed.getvalue(), _NO_AWAIT)
        return CodeOutcome(parse_json(written), printed.getvalue())
    except ValueError as error:
        return CodeOutcome(None, printed.getvalue(), f"The program's value is unusable: {error}")


def _function(signature: Signature, ask: Ask) -> Callable[..., Awaitable[Any]]:
    names = list(signature.parameters.get("properties", ()))

    async def function(*given: Any, **named: Any) -> Any:
        placed = dict(zip(names, given, strict=False))
        if len(given) > len(names) or placed.keys() & named.keys():
            raise TypeError(f"{signature.name}() takes each of these once: {', '.join(names)}")
        if _UNAWAITED.search(arguments := _json(placed | named)):
            raise TypeError(f"{signature.name}() did not run. {_NO_AWAIT}")
        return parse_json(await ask(signature.name, arguments))

    function.__name__ = signature.name
    return function


def _json(value: Any) -> str:
    """Measured first: a list that holds another twice, 60 deep, is small until it is written."""
    room, unseen = limits.CODE_VALUE_CHARS, [value]
    while unseen:
        match item := unseen.pop():
            case str() if _LAZY.fullmatch(item):
                raise ValueError(f"{item:.40} has no JSON form: put list() around it")
            case str() | bytes():
                room -= len(item)
            case int():
                room -= item.bit_length() // 3
            case dict() | list() | tuple() | set() | frozenset():
                room -= _ITEM_CHARS * len(item)
                if room >= 0:
                    unseen += item.items() if isinstance(item, dict) else item
            case monty.MontyClassProxy():
                raise ValueError(f"a {item.name} has no JSON form: use a dict")
        if room < 0:
            raise ValueError("it is too large")
    return dump_json(value).decode()

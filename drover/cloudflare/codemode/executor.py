"""The executor: it starts a Worker, answers its calls, and disposes of it."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import anyio

from drover.cloudflare.codemode.envelope import failed, opened
from drover.cloudflare.codemode.typescript import declarations
from drover.cloudflare.platform.interop import settled, shim, to_js
from drover.cloudflare.settings import COMPATIBILITY_DATE
from drover_effect import Broker, CodeLimits, CodeOutcome, ConfigError, Signature, ToolError

_RULES = """\
Write JavaScript, without types, as the body of an async function: `await` each call, and `return` \
the result. You also see what it gives to `console.log`. `Promise.all` makes calls at the same \
time, and a call that fails throws an `Error`. An integer beyond 2**53 arrives as a `bigint`. \
There are no modules, files or network, and no variable outlives the program."""

_MOST = 2**31 - 2  # JavaScript's timers and workerd's limits take 32 bits.


class DynamicWorkerExecutor:
    """Runs JavaScript in a fresh Worker with no network. It needs `drover bundle --code-mode`.

    Args:
        values: JSON that each program can read, as `values`. The model is told only its keys.
    """

    language = "JavaScript"

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        try:
            self._values = json.dumps(dict(values or {}), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"values must be a mapping that JSON can hold: {error}") from error
        if sys.platform == "emscripten":  # Elsewhere the module may only be imported for its specs.
            _require_loader()

    def describe(self, signatures: Sequence[Signature]) -> str:
        return f"{_RULES}\n\n{declarations(signatures, list(json.loads(self._values)))}"

    async def run(self, code: str, broker: Broker, limits: CodeLimits) -> CodeOutcome:
        _require_loader()
        worker = shim.DynamicWorker.new(to_js(self._options(code, broker, limits)))
        try:
            async with anyio.create_task_group() as calls:
                while (event := await settled(worker.next())).kind == "call":
                    calls.start_soon(_answer, broker, event)
                calls.cancel_scope.cancel()
        finally:
            worker.dispose()
        return (opened if event.kind == "envelope" else failed)(event.text, code)

    def _options(self, code: str, broker: Broker, limits: CodeLimits) -> dict[str, object]:
        # Each limit that the engine has too is a little wider here, so that it gets to report it.
        return {
            # On the program's first line, so that line numbers are the model's.
            "program": f"export default (tools, values) => async () => {{{code}\n}}",
            "names": [signature.name for signature in broker.signatures],
            "values": self._values,
            "room": min(2 * limits.output_chars + 4, _MOST),  # A character may be two of UTF-16.
            "calls": min(limits.calls + 1, _MOST),
            "cpuMs": _milliseconds(limits.cpu_seconds),
            "deadlineMs": _milliseconds(limits.seconds + 1),
            "compatibilityDate": COMPATIBILITY_DATE,
        }


async def _answer(broker: Broker, call: Any) -> None:
    try:
        reply = {"result": await broker.call(call.name, call.text)}
    except ToolError as error:
        reply = {"error": str(error)}
    call.answer(to_js(reply))


def _milliseconds(seconds: float) -> int:
    return max(1, int(min(seconds * 1000, _MOST)))


def _require_loader() -> None:
    if sys.platform != "emscripten" or not shim.hasLoader():
        raise ConfigError(
            "DynamicWorkerExecutor runs only in a bundle made with `drover bundle --code-mode`."
        )

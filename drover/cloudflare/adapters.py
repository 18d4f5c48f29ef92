"""The ports, as workerd supplies them."""

import json
import time
from typing import Any

from drover.cloudflare.platform.interop import settled
from drover.cloudflare.ports import Incarnation
from drover_effect import RunResult


class ObjectAlarm:
    def __init__(self, storage: Any) -> None:
        self._storage = storage

    async def set(self, at: float) -> None:
        await self._confirmed(self._storage.setAlarm(at * 1000))

    async def clear(self) -> None:
        await self._confirmed(self._storage.deleteAlarm())

    async def _confirmed(self, write: Any) -> None:
        await settled(write)
        await settled(self._storage.sync())


class WorkerClock:
    def now(self) -> float:
        return time.time()


class ConsoleObserver:
    """Its lines have no text from users, models or tools."""

    def __init__(self, incarnation: Incarnation) -> None:
        self._producer_id = incarnation.producer_id

    def attempt_ended(self, result: RunResult[Any]) -> None:
        line = {
            "event": "attempt_ended",
            "producer_id": self._producer_id,
            "run_id": result.run_id,
            "status": result.status,
            "error": result.error and result.error.tag,
            "turns": result.turns,
            "input_tokens": result.usage.input_tokens,
            "output_tokens": result.usage.output_tokens,
        }
        print(json.dumps(line), flush=True)

"""Stop sequences, which mistral.rs misses when one is a token and occurs inside another."""

import re
from collections.abc import Sequence
from typing import Any


class Stops:
    """Cuts the worker's chunks at the first stop. Only the last has usage, so all must come."""

    def __init__(self, sequences: Sequence[str]) -> None:
        self._any = re.compile("|".join(map(re.escape, sequences)))
        self._longest = max(map(len, sequences))
        self._held = ""  # It may be the start of a sequence.
        self._stopped = False

    def cut(self, chunk: dict[str, Any]) -> dict[str, Any]:
        text = "" if self._stopped else self._held + (chunk["text"] or "")
        if found := self._any.search(text):
            text, self._stopped = text[: found.start()], True
        if self._stopped:
            return {"text": text, "finish": chunk["finish"] and "stop", "usage": chunk["usage"]}
        safe = len(text) if chunk["finish"] else max(0, len(text) - self._longest + 1)
        self._held = text[safe:]
        return chunk | {"text": text[:safe]}

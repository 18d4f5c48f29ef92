"""Encoding each message once per run, however many requests carry it."""

from collections.abc import Callable, Sequence
from typing import Any

from drover_effect import Message, dump_json


class Transcript:
    """The wire form of a growing list of messages. `encode` gives one message's JSON items."""

    def __init__(self, encode: Callable[[Message], Sequence[Any]]) -> None:
        self._encode = encode
        self._seen: list[Message] = []
        self._items: list[bytes] = []

    def items(self, messages: Sequence[Message]) -> list[bytes]:
        # Comparing lists checks identity first, so an unchanged history costs next to nothing.
        if list(messages[: len(self._seen)]) != self._seen:
            self._seen, self._items = [], []
        for message in messages[len(self._seen) :]:
            self._items += map(dump_json, self._encode(message))
            self._seen.append(message)
        return self._items

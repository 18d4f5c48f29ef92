"""Stopping a model that goes round in circles."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from drover_effect import Call, ConfigError, Deny, Message, Plugin, ToolMessage

_LONGEST_CYCLE = 3
_MOST_MESSAGES = 1000
_TOLD = (
    "You have made this same call again and again, with the same result each time. "
    "Use that result, try something else, or tell the user what is in the way."
)

_Turn = list[tuple[str, dict[str, Any], Any]]  # Each call's name, arguments and result.


class RepeatedCalls(Plugin):
    """Denies a call that has had the same result `limit` times, with nothing new in between.

    That is one turn repeated, or a cycle of up to three. It keeps no state: it reads the messages.

    Args:
        limit: How many times such a call runs.
        ignore: The names of tools that it never denies.
    """

    def __init__(self, limit: int = 3, *, ignore: Collection[str] = ()) -> None:
        if not (type(limit) is int and 2 <= limit <= 100):
            raise ConfigError("RepeatedCalls' limit must be a whole number from 2 to 100.")
        if not (
            isinstance(ignore, list | tuple | set | frozenset)
            and all(isinstance(name, str) for name in ignore)
        ):
            raise ConfigError("RepeatedCalls' ignore must be a list of tool names.")
        self._limit = limit
        self._ignore = frozenset(ignore)

    async def check_call(self, call: Call) -> Deny | None:
        *earlier, response = call.messages[-_MOST_MESSAGES:]
        if call.tool.name in self._ignore or response.role != "assistant":
            return None
        # As the model wrote it, like the earlier ones: another plugin may have changed it.
        written = next((c for c in response.calls if c.call_id == call.context.call_id), None)
        if written is None:  # A program made it, and has its own limit on calls.
            return None
        this = written.name, written.input
        turns = list(itertools.islice(_latest_first(earlier), self._limit * _LONGEST_CYCLE))
        for length in range(1, _LONGEST_CYCLE + 1):
            cycle = turns[:length]
            is_in_it = any(made[:2] == this for turn in cycle for made in turn)
            if is_in_it and turns[: length * self._limit] == cycle * self._limit:
                return Deny(_TOLD)
        return None


def _latest_first(messages: Sequence[Message]) -> Iterator[_Turn]:
    """The turns since the user last spoke. Calls that were denied as repeats are nothing new."""
    results: dict[str, ToolMessage] = {}
    for message in reversed(messages):
        if message.role == "user":
            return
        if message.role == "tool":
            if not (message.is_error and message.content.endswith(_TOLD)):
                results[message.call_id] = message
        elif turn := [
            (call.name, call.input, (result.content, result.media))
            for call in message.calls
            if (result := results.get(call.call_id))
        ]:
            yield sorted(turn, key=lambda made: (made[0], made[2][0]))

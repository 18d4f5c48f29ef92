"""Joining streamed fragments into tool calls.

The protocol says that `index` tells calls apart. Real servers leave it out, give every call the
same one, repeat the id or the name in each fragment, or change the id in each. Some send `{}`
ahead of the arguments, the whole of them again at the end, or them under another index.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from drover_effect import ToolCall, dump_json, parse_json


@dataclass(slots=True)
class _Draft:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None

    def extend(self, piece: str) -> None:
        if piece[0] == "{" and self.has_whole_arguments():
            if self.arguments == ["{}"]:
                self.arguments.clear()
            elif piece in ("{}", "".join(self.arguments)):
                return
        self.arguments.append(piece)

    def has_whole_arguments(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            parse_json("".join(self.arguments))
        except ValueError:
            return False
        return True


class CallFragments:
    """The calls of one response."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._at_index: dict[Any, _Draft] = {}
        self._by_id: dict[tuple[Any, str], _Draft] = {}

    def add(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        if arguments is not None and not isinstance(arguments, str):
            arguments = dump_json(arguments).decode()
        draft = self._draft_for(fragment.get("index"), fragment.get("id"), name, arguments)
        if name and name != draft.name:
            draft.name += name
        if arguments:
            draft.extend(arguments)
        draft.extra = fragment.get("extra_content") or draft.extra

    def _draft_for(self, index: Any, id: Any, name: str | None, arguments: str | None) -> _Draft:
        id = str(id) if id else None
        draft = (self._by_id.get((index, id)) if id else None) or self._at_index.get(index)
        if draft is None and not name and not id and self._drafts and index is None:
            draft = self._drafts[-1]
        if draft is None or (name and draft.name and _begins_another(draft, id, name, arguments)):
            draft = _Draft(id)
            self._drafts.append(draft)
        draft.id = draft.id or id
        self._at_index[index] = draft
        if id:
            self._by_id[index, id] = draft
        return draft

    def finish(self) -> list[ToolCall]:
        for named, stray in pairwise(self._drafts):
            if not (named.arguments or stray.name or stray.id):
                named.arguments, stray.arguments = stray.arguments, []
        calls = []
        for draft in self._drafts:
            arguments = "".join(draft.arguments)
            if draft.name or arguments:
                native = {"extra_content": draft.extra} if draft.extra else None
                arguments = "{}" if arguments == "null" else arguments
                calls.append(ToolCall(draft.name or "unnamed", arguments, "", draft.id, native))
        return calls


def _begins_another(draft: _Draft, id: str | None, name: str, arguments: str | None) -> bool:
    """Whether a fragment with a name is a new call, though `draft` has its index."""
    if id and draft.id and id != draft.id:
        return True
    repeats_itself = name == draft.name and (id or not arguments)
    return not repeats_itself and draft.has_whole_arguments()

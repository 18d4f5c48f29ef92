"""Cutting a host's event stream into events, each with its cursor if it has one."""

from drover.client.connection import require_within_limit


class Frames:
    """A host ends each line with LF, and puts an event's JSON on one line.

    An event counts only once the blank line after it has come, so a cut stream loses no cursor.
    """

    def __init__(self) -> None:
        self._rest = bytearray()
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> list[tuple[int | None, bytes]]:
        self._rest += chunk
        require_within_limit(len(self._rest))
        if b"\n" not in chunk:
            return []
        *lines, self._rest = self._rest.split(b"\n")
        frames: list[tuple[int | None, bytes]] = []
        for line in lines:
            name, _, value = bytes(line).rstrip(b"\r").partition(b":")
            if name in (b"id", b"data"):
                self._fields[name] = value
            elif not line.strip():
                fields, self._fields = self._fields, {}
                if b"data" in fields:
                    frames.append((int(fields.get(b"id", 0)) or None, fields[b"data"]))
        return frames

"""Reading server-sent events from bytes that may be split anywhere."""

from drover_effect import ModelError, limits

_BOM = b"\xef\xbb\xbf"


class EventReader:
    """Gives the data of each event. Every protocol names its events inside their data too.

    Only CR and LF end a line. Splitting decoded text would also break at U+2028 and U+0085.
    """

    def __init__(self) -> None:
        self._line: list[bytes] = []  # Pieces of an unfinished line.
        self._data: list[bytes] = []  # Data lines of an unfinished event.
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if not chunk:
            return []
        # Searching for a byte is many times faster than splitting, which a long line can skip.
        lines = chunk.splitlines() if 10 in chunk or 13 in chunk else [chunk]
        last = chunk[-1]
        self._after_cr = last == 13
        rest = None if last == 10 or last == 13 else lines.pop()
        if self._line and lines:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line = []
        events = []
        data = self._data
        for line in lines:
            if line[:6] == b"data: ":
                data.append(line[6:])
            elif not line:
                self._size = 0
                if data:
                    events.append(data[0] if len(data) == 1 else b"\n".join(data))
                    data.clear()
            elif (line := line.removeprefix(_BOM))[:5] == b"data:":
                data.append(line[5:].removeprefix(b" "))
            elif line[:8] == b"error: {":  # llama.cpp's own field.
                data.append(b'{"error":%b}' % line[7:])
        if rest is not None:
            self._line.append(rest)
        if data or self._line:
            self._size += len(chunk)
            if self._size > limits.STREAM_EVENT_BYTES:
                raise too_large("An event in the response", limits.STREAM_EVENT_BYTES)
        return events

    def end(self) -> list[bytes]:
        """The last event, from a server that left off the blank line after it."""
        return self.feed(b"\n\n\n")


def too_large(what: str, limit: int) -> ModelError:
    return ModelError(f"{what} is larger than the limit of {limit // limits.MIB} MiB.")

"""What a Dynamic Worker sends back, or fails with, as an outcome."""

import re

from pydantic import BaseModel, JsonValue, ValidationError

from drover_effect import CodeOutcome

_PLACE = re.compile(r"program\.js:(\d+)")
_UNPARSED = re.compile(r"Failed to start Worker:\s+Uncaught (.*)")


class _Envelope(BaseModel, strict=True, extra="forbid"):
    printed: str
    value: JsonValue = None
    error: str | None = None
    frame: str = ""


def opened(text: str, code: str) -> CodeOutcome:
    """The program can forge an envelope, so it is checked like any input."""
    try:
        sent = _Envelope.model_validate_json(text)
    except ValidationError:
        return CodeOutcome(error="The program's result is malformed, or is nested too deeply.")
    if sent.error is None:
        return CodeOutcome(sent.value, sent.printed)
    return CodeOutcome(printed=sent.printed, error=sent.error, line=_line(sent.frame, code))


def failed(reason: str, code: str) -> CodeOutcome:
    """There is no envelope if the program does not parse, or is stopped at a limit."""
    if unparsed := _UNPARSED.match(reason):
        return CodeOutcome(error=unparsed[1], line=_line(reason, code))
    return CodeOutcome(error=f"The program was stopped: {reason}")


def _line(frame: str, code: str) -> int | None:
    """An unclosed bracket is noticed after the program's end, and is put on its last line."""
    place = _PLACE.search(frame)
    return max(1, min(int(place[1]), len(code.splitlines()))) if place else None

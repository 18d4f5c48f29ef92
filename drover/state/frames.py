"""The WebSocket frames of Cloudflare's `agents` package that concern state."""

import json

from pydantic_core import from_json

from drover_effect import InputValidationError, limits

MAX_FRAME_BYTES = limits.STATE_BYTES + 1024


def identity(conversation_id: str) -> str:
    """What a client's `ready` waits for. With `stateFollows`, it waits for the state too."""
    names = {"name": conversation_id, "agent": "drover"}
    return json.dumps({"type": "cf_agent_identity", **names, "stateFollows": True})


def state(body: bytes) -> str:
    return f'{{"type":"cf_agent_state","state":{body.decode()}}}'


def error(reason: str) -> str:
    return json.dumps({"type": "cf_agent_state_error", "error": reason})


def wanted_in(frame: str | bytes) -> bytes | None:
    """The JSON that a client wants stored, or `None` for a frame of another type."""
    try:
        message = from_json(frame, allow_inf_nan=False)
    except ValueError:
        raise InputValidationError("The frame is not JSON.") from None
    if not isinstance(message, dict) or message.get("type") != "cf_agent_state":
        return None
    if "state" not in message:
        raise InputValidationError("The frame has no state.")
    return json.dumps(message["state"]).encode()

"""Checking a model's response before it is recorded, since a log must always read back."""

import dataclasses

from drover_effect.domain.errors import ModelError
from drover_effect.domain.messages import Part
from drover_effect.domain.text import dump_json, parse_json
from drover_effect.domain.usage import Usage

_MOST = 2**53
_RECORD_DEPTH = 8  # What a record puts around `native` counts towards JSON's depth limit.


def require_storable(part: Part, model: str) -> None:
    texts: tuple[object, ...] = ()
    if part.kind == "tool_call":
        texts = (part.name, part.arguments, "" if part.wire_id is None else part.wire_id)
    elif part.kind != "opaque":
        texts = (part.text,)
    try:
        for text in texts:
            if not isinstance(text, str):
                raise ValueError(f"its {part.kind} has {type(text).__name__} in place of text")
        if part.native:
            parse_json(b"[" * _RECORD_DEPTH + dump_json(part.native) + b"]" * _RECORD_DEPTH)
    except ValueError as error:
        raise ModelError(f"{model}: The response is malformed ({error}).", retryable=True) from None


def believable(usage: Usage) -> Usage:
    """A figure that cannot be true, such as -1, counts as not given, and so frees no quota."""
    counts = (
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
    )
    if not 0 <= (usage.cost_usd or 0) < _MOST:
        usage = dataclasses.replace(usage, cost_usd=None)
    if min(counts) < 0 or max(counts) >= _MOST:
        return Usage(cost_usd=usage.cost_usd)
    return usage

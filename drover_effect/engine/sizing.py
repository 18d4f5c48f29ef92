"""Estimating how many tokens a conversation takes, with no tokenizer."""

from collections.abc import Iterable

from drover_effect.domain.messages import Message
from drover_effect.engine.state import RunState

CHARS_PER_TOKEN = 3.5
_TOKENS_PER_MEDIA = 1500


def tokens_in(messages: Iterable[Message]) -> float:
    chars = media = 0
    for message in messages:
        if message.role == "assistant":
            chars += _length(message.text) + sum(_length(call.arguments) for call in message.calls)
        else:
            chars, media = chars + _length(message.content), media + len(message.media)
    return chars / CHARS_PER_TOKEN + media * _TOKENS_PER_MEDIA


def tokens_in_next_request(state: RunState) -> float:
    """The provider's last count, and an estimate for what has come since."""
    messages, tokens = state.counted
    prompt = 0 if tokens else _length(state.system_prompt) / CHARS_PER_TOKEN
    return tokens + prompt + tokens_in(state.messages[messages:])


def _length(text: str) -> int:
    """In bytes, since other scripts take more tokens for a character, as they take more bytes."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))

"""A tool's result, as the text that the model and the store get."""

from collections.abc import Mapping
from typing import Any

from drover_effect.domain import limits
from drover_effect.domain.media import Media
from drover_effect.domain.text import dump_json, well_formed
from drover_effect.domain.validation import log

_SHORTEST_SECRET = 8  # Hiding values such as "1" or "true" would garble every result.


def rendered(value: Any) -> tuple[str, tuple[Media, ...]]:
    """The text and the media of a value. `Media` counts alone, or as an item of a list."""
    if type(value) is str:
        return value, ()
    items = value if isinstance(value, list | tuple) else [value]
    if not (media := tuple(item for item in items if isinstance(item, Media))):
        return _text(value), ()
    rest = [_text(item) for item in items if not isinstance(item, Media)]
    if len(media) > limits.MEDIA_ITEMS:
        rest.append(f"[Cut: these are the first {limits.MEDIA_ITEMS} of {len(media)} files.]")
    return "\n".join(rest) or "The result is attached.", media[: limits.MEDIA_ITEMS]


def _text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return str.__str__(value)
    try:
        return dump_json(value).decode()
    except Exception as error:
        name = type(value).__name__
        log.error("A tool returned a %s, which has no JSON form", name, exc_info=error)
        return f"The call ran, but its result (a {name}) has no JSON form. Do not call it again."


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    """`text` with each of the run's `env` values, plain or inside JSON, replaced by its name."""
    for name, value in sorted(env.items(), key=lambda item: -len(item[1])):
        if len(value) >= _SHORTEST_SECRET:
            for form in {value, dump_json(value).decode()[1:-1]}:
                text = text.replace(form, f"[env:{name}]")
    return text


def bounded(text: str) -> str:
    """`text`, cut to the limit with a note for the model."""
    if len(text) > limits.TOOL_RESULT_CHARS:
        note = (
            f"\n[Cut: this is the first {limits.TOOL_RESULT_CHARS:,} of {len(text):,} characters.]"
        )
        text = text[: limits.TOOL_RESULT_CHARS] + note
    return well_formed(text)

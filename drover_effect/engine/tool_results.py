"""A tool's result, as the text that the model and the store get."""

from collections.abc import Mapping
from typing import Any

from drover_effect.domain import limits
from drover_effect.domain.media import Media
from drover_effect.domain.text import dump_json, parse_json, well_formed
from drover_effect.domain.validation import Invalid, log


def rendered(value: Any) -> tuple[str, tuple[Media, ...]]:
    """The text and the media of a value. `Media` counts alone, and inside lists and dicts."""
    if type(value) is str:
        return value, ()
    if not isinstance(value, Media) and '"media_type":' not in (text := _text(value)):
        return text, ()
    media: list[Media] = []
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Media) for item in items):
        rest = [(item, _without_media(item, media)) for item in items]
        text = "\n".join(_text(kept) for item, kept in rest if not isinstance(item, Media))
    else:
        text = _text(_without_media(value, media))
    if len(media) > limits.MEDIA_ITEMS:
        text += f"\n[Cut: these are the first {limits.MEDIA_ITEMS} of {len(media)} files.]"
    return text or "The result is attached.", tuple(media[: limits.MEDIA_ITEMS])


def _without_media(value: Any, found: list[Media]) -> Any:
    match value:
        case Media():
            found.append(value)
            return f"[attachment {len(found)}]"
        case dict():
            return {key: _without_media(item, found) for key, item in value.items()}
        case list() | tuple():
            return [_without_media(item, found) for item in value]
    return value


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


def as_json(value: Any, env: Mapping[str, str]) -> str:
    """A result for a program: whole, since a part of JSON is of no use. Raises `Invalid`."""
    try:
        text = without_secrets(dump_json(value).decode(), env)
        parse_json(text)  # It may be too deep, or have had a secret as a number.
    except Exception:
        raise Invalid(f"(a {type(value).__name__}) has no JSON form") from None
    if len(text) > limits.CODE_VALUE_CHARS:
        raise Invalid(f"has over {limits.CODE_VALUE_CHARS:,} characters")
    return text


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    """`text` with each of the run's `env` values, plain or inside JSON, replaced by its name."""
    for name, value in sorted(env.items(), key=lambda item: -len(item[1])):
        if len(value) >= limits.SHORTEST_SECRET:
            escaped = dump_json(value).decode()[1:-1]
            for form in (dump_json(escaped).decode()[1:-1], escaped, value):
                text = text.replace(form, f"[env:{name}]")
    return text


def bounded(text: str, most: int = limits.TOOL_RESULT_CHARS) -> str:
    """`text`, cut to the limit with a note for the model."""
    if len(text) > most:
        text = f"{text[:most]}\n[Cut: this is the first {most:,} of {len(text):,} characters.]"
    return well_formed(text)

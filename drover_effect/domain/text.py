"""Text and JSON that can always be sent and stored.

Python strings may hold lone surrogates, which UTF-8 cannot, and `pydantic_core` raises on one.
"""

import dataclasses
import itertools
import json
import re
from collections.abc import Mapping, MappingView
from typing import Any

import pydantic_core
from pydantic import BaseModel

from drover_effect.domain import limits

_SURROGATE_ESCAPE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
# An escaped backslash and a whole pair are matched only so as to be passed over.
_LONE_ESCAPE = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


def well_formed(text: str) -> str:
    """`text` with its surrogate pairs joined, and U+FFFD for each lone one."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dump_json(value: Any) -> bytes:
    """Compact JSON. Raises `ValueError` for a value that has none."""
    try:
        return pydantic_core.to_json(value, inf_nan_mode="strings", fallback=_plain)
    except ValueError as error:
        if "surrogates not allowed" not in str(error):
            raise
        return pydantic_core.to_json(_mended(value), inf_nan_mode="strings", fallback=_plain)


def is_json(data: str | bytes) -> bool:
    """As a browser reads it, so with no NaN."""
    try:
        pydantic_core.from_json(data, allow_inf_nan=False)
    except (ValueError, TypeError):
        return False
    return True


def parse_json(data: str | bytes) -> Any:
    """Parse JSON up to 200 levels deep, or raise `ValueError`.

    Half of a surrogate pair is kept, since the other half may be in the next piece of a stream.
    """
    try:
        return pydantic_core.from_json(data, cache_strings="keys")
    except (ValueError, TypeError) as error:  # A str that holds a surrogate is a TypeError.
        if isinstance(error, ValueError) and not re.search("surrogate|hex escape", str(error)):
            raise
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


def well_formed_json(text: str) -> str:
    """JSON text with no lone surrogate, escaped or not. All else stays as it was written."""
    text = well_formed(text)
    if _SURROGATE_ESCAPE.search(text):
        return _LONE_ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    return text


def printable(text: str, limit: int = 1000) -> str:
    """One bounded line with no control characters, for quoting foreign text in a message."""
    line = "".join(c if c.isprintable() else " " for c in text[:limit])
    return " ".join(line.split()) + ("..." if len(text) > limit else "")


def _plain(value: Any) -> Any:
    """The JSON form of what pydantic does not know: mappings, views, ranges, NumPy's values."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, MappingView | range):
        return list(itertools.islice(value, limits.TOOL_RESULT_CHARS))  # type: ignore[arg-type]
    if hasattr(type(value), "tolist"):
        return value.tolist()
    raise ValueError(f"a {type(value).__name__} has no JSON form")


def _mended(value: Any) -> Any:
    match value:
        case str():
            return well_formed(value)
        case Mapping():
            return {_mended(key): _mended(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_mended(item) for item in value]
        case BaseModel():
            return _mended(value.model_dump(by_alias=True))
        case _ if dataclasses.is_dataclass(value):
            return {f.name: _mended(getattr(value, f.name)) for f in dataclasses.fields(value)}
    plain = pydantic_core.to_jsonable_python(value, fallback=_plain)
    return _mended(plain) if isinstance(plain, str | dict | list) else plain

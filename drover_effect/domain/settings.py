"""How a model is asked, in the same words for every provider."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.text import dump_json, parse_json
from drover_effect.domain.usage import Price

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: ([!-~]([ -~]*[!-~])?)?", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    """`None` leaves a setting to the provider. A dict with these keys does as well.

    Attributes:
        temperature: From 0 to 2.
        max_output_tokens: The most tokens in one response, reasoning included.
        reasoning_effort: How hard to think. Each protocol maps it to the nearest that it has.
        tool_choice: `auto`, `none`, `required`, or a tool's name. The last two hold until the
            run has made a call, since it could otherwise never answer.
        stop: Sequences that end a response.
        prompt_cache: `False` stops drover asking for caching, where it must be asked for.
        extra_headers: Added to each request. Their values are kept out of errors.
        extra_body: Merged into each request's JSON, at any depth. A `None` removes a field.
        max_retries: How often a failure that waiting can mend is retried. By default, 4.
        price: For a model whose price drover does not know, or knows wrongly.
    """

    temperature: float | None = None
    max_output_tokens: int | None = None
    reasoning_effort: Effort | None = None
    tool_choice: str | None = None
    stop: Sequence[str] | None = None
    prompt_cache: bool | None = None
    extra_headers: Mapping[str, str] | None = field(default=None, repr=False)
    extra_body: Mapping[str, Any] | None = field(default=None, repr=False)
    max_retries: int | None = None
    price: Price | None = None

    def __post_init__(self) -> None:
        for name, (holds, expected) in _RULES.items():
            if (value := getattr(self, name)) is not None and not holds(value):
                raise ConfigError(f"The setting {name} must be {expected}.")
        headers = self.extra_headers and {k.lower(): v for k, v in self.extra_headers.items()}
        body = self.extra_body and parse_json(dump_json(dict(self.extra_body)))
        object.__setattr__(self, "stop", self.stop and tuple(self.stop))
        object.__setattr__(self, "extra_headers", headers)
        object.__setattr__(self, "extra_body", body)

    @classmethod
    def of(cls, given: "ModelSettings | Mapping[str, Any] | None") -> "ModelSettings":
        if isinstance(given, ModelSettings):
            return given
        if not isinstance(given, Mapping | None):
            raise ConfigError(f"settings must be ModelSettings, not {type(given).__name__}.")
        for unknown in (given or {}).keys() - _RULES.keys():
            raise ConfigError(f"There is no setting {unknown!r}. They are: {', '.join(_RULES)}.")
        return cls(**given) if given else NO_SETTINGS

    def over(self, base: "ModelSettings") -> "ModelSettings":
        """These settings, and those of `base` where these have none."""
        if self is NO_SETTINGS:
            return base
        mine, theirs = ({f.name: getattr(s, f.name) for f in fields(s)} for s in (self, base))
        chosen = {name: theirs[name] if value is None else value for name, value in mine.items()}
        for name in ("extra_headers", "extra_body"):
            chosen[name] = merged(theirs[name] or {}, mine[name] or {})
        return ModelSettings(**chosen)


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `extra` laid over it, at any depth."""
    both = {**base, **extra}
    for key in base.keys() & extra.keys():
        if isinstance(base[key], Mapping) and isinstance(extra[key], Mapping):
            both[key] = merged(base[key], extra[key])
    return both


def _are_headers(headers: Any) -> bool:
    return isinstance(headers, Mapping) and all(
        isinstance(value, str) and _HEADER.fullmatch(f"{name}: {value}") and isinstance(name, str)
        for name, value in headers.items()
    )


def _is_json_object(value: Any) -> bool:
    try:
        return isinstance(value, Mapping) and parse_json(dump_json(dict(value))) is not None
    except ValueError:
        return False


def _are_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(s, str) and s for s in value)


_RULES: dict[str, tuple[Any, str]] = {
    "temperature": (lambda v: type(v) in (int, float) and 0 <= v <= 2, "a number from 0 to 2"),
    "max_output_tokens": (lambda v: type(v) is int and v > 0, "a whole number above zero"),
    "reasoning_effort": (lambda v: v in get_args(Effort), f"one of {', '.join(get_args(Effort))}"),
    "tool_choice": (lambda v: isinstance(v, str), "auto, none, required or a tool's name"),
    "stop": (_are_texts, "a list of texts, none of them empty"),
    "prompt_cache": (lambda v: isinstance(v, bool), "True or False"),
    "extra_headers": (_are_headers, "a mapping of header names to one line of ASCII each"),
    "extra_body": (_is_json_object, "a mapping that is JSON"),
    "max_retries": (lambda v: type(v) is int and v >= 0, "a whole number from 0 up"),
    "price": (lambda v: isinstance(v, Price), "a Price"),
}

NO_SETTINGS = ModelSettings()

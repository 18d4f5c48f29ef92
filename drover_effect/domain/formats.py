"""A spec's input and output types, as the text that a model reads and writes."""

import contextlib
import re
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from drover_effect.domain import limits
from drover_effect.domain.errors import ConfigError, InputValidationError
from drover_effect.domain.schemas import Schema, adapter_of, schema_of
from drover_effect.domain.text import dump_json, parse_json, well_formed, well_formed_json
from drover_effect.domain.validation import Invalid, validated

_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)


def _derive(field: str, annotation: Any) -> tuple[TypeAdapter[Any], Schema]:
    if isinstance(annotation, dict):  # pydantic would take it for a schema of its own kind.
        raise ConfigError(f"{field} must be a type, such as a dataclass, not a dict.")
    try:
        adapter = adapter_of(annotation)
        return adapter, schema_of(adapter)
    except (PydanticUserError, TypeError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{field} {annotation!r} has no JSON Schema: {cause}") from error


class InputFormat:
    """Checks a run's input. Text is sent as it is, and anything else as JSON."""

    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        self.schema: Schema | None = None
        if annotation is not str:
            self._adapter, self.schema = _derive("input_type", annotation)

    def render(self, value: Any) -> str:
        try:
            text = self._text(value)
        except (Invalid, ValueError) as error:
            raise InputValidationError(f"The input does not fit input_type: {error}") from None
        if len(text) > limits.INPUT_CHARS:
            raise InputValidationError(
                f"The input has {len(text):,} characters; the limit is {limits.INPUT_CHARS:,}."
            )
        return well_formed(text)

    def render_json(self, value: Any) -> str:
        """For input that a model wrote, which may also have put its JSON into a string."""
        if self._adapter is None:
            return self.render(value)
        try:
            return self.render(validated(self._adapter.validate_json, dump_json(value)))
        except Invalid as error:
            with contextlib.suppress(Invalid):
                if isinstance(value, str):
                    return self.render(validated(self._adapter.validate_json, value))
            raise InputValidationError(f"The input does not fit input_type: {error}") from None

    def _text(self, value: Any) -> str:
        if self._adapter is None:
            if not isinstance(value, str):
                raise Invalid(f"expected str, not {type(value).__name__}")
            return value
        valid = validated(self._adapter.validate_python, value)
        try:
            plain = self._adapter.dump_python(valid, mode="json", by_alias=True, warnings=False)
        except UnicodeEncodeError:  # It holds a lone surrogate, which `dump_json` mends.
            plain = self._adapter.dump_python(valid, by_alias=True, warnings=False)
        return plain if isinstance(plain, str) else dump_json(plain).decode()


class OutputFormat:
    """Asks a model for a typed answer, and reads it.

    Providers want an object at the root, so any other type is asked for as `{"value": ...}`.
    """

    def __init__(self, annotation: Any) -> None:
        self._adapter, schema = _derive("output_type", annotation)
        self._wrapped = schema.get("type") != "object"
        self.schema = _wrap(schema) if self._wrapped else schema
        self.instructions = (
            "Your final answer must be one JSON object that fits this JSON Schema, "
            f"with no other text:\n{dump_json(self.schema).decode()}"
        )

    def read(self, text: str) -> tuple[Any, str]:
        """The value in a model's answer, and its JSON. Raises `Invalid`."""
        source, parsed = _find_json(text)
        source = well_formed_json(source)
        if self._wrapped and isinstance(parsed, dict) and parsed.keys() == {"value"}:
            inner = source[source.index(":") + 1 : source.rindex("}")].strip()
            try:
                return validated(self._adapter.validate_json, inner), inner
            except Invalid:
                with contextlib.suppress(Invalid):  # The type may itself have a field `value`.
                    return validated(self._adapter.validate_json, source), source
                raise
        return validated(self._adapter.validate_json, source), source


def _wrap(schema: Schema) -> Schema:
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"type": "object", "properties": {"value": schema}, "required": ["value"], **definitions}


def _find_json(text: str) -> tuple[str, Any]:
    """The answer itself or, as models like to write it, its only fenced block."""
    with contextlib.suppress(ValueError):
        return text, parse_json(text)
    if opening := _FENCE.search(text):  # To the last fence, since a string may hold others.
        text = text[opening.end() :].rpartition("```")[0].strip()
    try:
        return text, parse_json(text)
    except ValueError as error:
        raise Invalid(f"it is not JSON ({error})") from None

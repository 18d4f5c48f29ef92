"""Between a state's values and the JSON that is stored."""

from typing import Any, Generic, TypeVar

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import PydanticSerializationError

from drover_effect import ConfigError, InputValidationError, Invalid, is_json, limits, validated

T = TypeVar("T")


class Codec(Generic[T]):
    def __init__(self, type: Any) -> None:
        try:
            self._adapter: TypeAdapter[T] = TypeAdapter(type)
        except PydanticUserError as error:
            raise ConfigError(f"pydantic cannot validate a state of type {type!r:.100}.") from error

    def decode(self, body: bytes) -> T:
        """A new value each time. Raises `Invalid`."""
        return validated(self._adapter.validate_json, body)

    def encode(self, value: object) -> bytes:
        """Only what reads back as it is: JSON would mask a secret, and make `null` of a NaN."""
        try:
            value = validated(lambda v: self._adapter.validate_python(v, by_name=True), value)
            body = self._adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
            if len(body) > limits.STATE_BYTES:
                raise Invalid(f"it has {len(body):,} bytes of JSON, over {limits.STATE_BYTES:,}")
            self._require_same(value, self.decode(body))
            if (b"NaN" in body or b"Infinity" in body) and not is_json(body):
                raise Invalid("it has a number that is infinite or NaN")
        except (Invalid, PydanticSerializationError) as reason:
            raise misfit(reason) from None
        return body

    def _require_same(self, value: T, read_back: T) -> None:
        if value == read_back:
            return
        # What is private or excluded is meant to be left out.
        given, kept = (
            self._adapter.dump_python(each, serialize_as_any=True, round_trip=True, warnings=False)
            for each in (value, read_back)
        )
        if given != kept:
            where = ".".join(_path_to_difference(given, kept)) or "it"
            raise Invalid(
                f"{where:.200} would not read back from JSON as it is. "
                "Declare its exact type, or use a plain JSON value"
            )


def _path_to_difference(given: object, kept: object) -> list[str]:
    if isinstance(given, list) and isinstance(kept, list):
        given, kept = dict(enumerate(given)), dict(enumerate(kept))
    if isinstance(given, dict) and isinstance(kept, dict) and given.keys() == kept.keys():
        for key in given:
            if given[key] != kept[key]:
                return [str(key), *_path_to_difference(given[key], kept[key])]
    return []


def misfit(reason: Exception) -> InputValidationError:
    return InputValidationError(f"The state does not fit: {reason}")

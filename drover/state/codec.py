"""Between a state's values and the JSON that is stored."""

from typing import Any, Generic, TypeVar

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import PydanticSerializationError

from drover_effect import ConfigError, InputValidationError, Invalid, limits, validated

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
        """Only what can be read back, since a model is not checked as its fields are assigned."""
        try:
            body = self._adapter.dump_json(
                validated(lambda v: self._adapter.validate_python(v, by_name=True), value),
                by_alias=True,
                round_trip=True,
                warnings=False,
            )
            if len(body) > limits.STATE_BYTES:
                raise Invalid(f"it has {len(body):,} bytes of JSON, over {limits.STATE_BYTES:,}")
            self.decode(body)
        except (Invalid, PydanticSerializationError) as reason:
            raise misfit(reason) from None
        return body


def misfit(reason: Exception) -> InputValidationError:
    return InputValidationError(f"The state does not fit: {reason}")

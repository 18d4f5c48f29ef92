"""Records as the bytes of an entry: a JSON array of objects, each with its `kind`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Discriminator, TypeAdapter

from drover_effect.domain import limits
from drover_effect.domain.errors import ConfigError
from drover_effect.domain.records import Record
from drover_effect.domain.text import dump_json, parse_json
from drover_effect.domain.validation import validated

_RECORD_DEPTH = 2  # The array and the record around `meta` count towards JSON's depth limit.


@functools.cache
def _records() -> TypeAdapter[list[Record]]:
    return TypeAdapter(list[Annotated[Record, Discriminator("kind")]])


def encode(records: Sequence[Record]) -> bytes:
    return dump_json(records)


def decode(body: bytes) -> list[Record]:
    """Raises `Invalid`."""
    return validated(_records().validate_json, body)


def storable_meta(meta: Mapping[str, Any]) -> dict[str, Any]:
    """`meta` as it will read back, so that tools see the same before and after a resume."""
    try:
        data = dump_json(dict(meta))
        if len(data) > limits.META_BYTES:
            raise ValueError(f"it has {len(data):,} bytes; the limit is {limits.META_BYTES:,}")
        nested = parse_json(b"[" * _RECORD_DEPTH + data + b"]" * _RECORD_DEPTH)
        stored: dict[str, Any] = nested[0][0]
    except ValueError as error:
        raise ConfigError(f"meta is stored, so it must be JSON: {error}.") from None
    return stored

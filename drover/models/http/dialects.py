"""Putting a schema into a provider's dialect once, however many runs send it."""

import functools
from collections.abc import Callable
from typing import TypeVar

from drover_effect import Schema, dump_json, parse_json

T = TypeVar("T")


def dialect(translate: Callable[[Schema], T]) -> Callable[[Schema], T]:
    """`translate` gets a copy that it may change. Callers must not change what it gives."""

    @functools.lru_cache(maxsize=2048)
    def cached(source: bytes) -> T:
        return translate(parse_json(source))

    return functools.wraps(translate)(lambda schema: cached(dump_json(schema)))

"""The immutable set of built services, looked up by type."""

from collections.abc import ItemsView, Mapping
from typing import Any, TypeVar, cast

from typing_extensions import TypeForm

from drover_effect.domain.errors import ConfigError

T = TypeVar("T")


class Context:
    """Services by type: `Context({Db: db})[Db]` is `db`.

    A key is any type expression, such as a class, a protocol or `list[str]`. It matches only
    itself, never a subclass or a base class.
    """

    __slots__ = ("_services",)

    def __init__(self, services: Mapping[Any, object] | None = None) -> None:
        self._services = dict(services or {})

    def __getitem__(self, key: TypeForm[T]) -> T:
        if key not in self._services:
            raise ConfigError(f"There is no service of type {name_of(key)}. Pass it in services=.")
        return cast(T, self._services[key])

    def __contains__(self, key: object) -> bool:
        return key in self._services

    def items(self) -> ItemsView[Any, object]:
        """Each key, with its service."""
        return self._services.items()

    def __or__(self, other: "Context") -> "Context":
        """The services of both. Where both have a key, `other` wins."""
        return Context(self._services | other._services)

    def __repr__(self) -> str:
        # Keys only, since a service may hold secrets.
        return f"Context({', '.join(map(name_of, self._services))})"


def name_of(key: object) -> str:
    """A key as messages show it."""
    return key.__name__ if isinstance(key, type) else repr(key)

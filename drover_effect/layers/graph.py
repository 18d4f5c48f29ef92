"""The dependency check, which runs before anything opens."""

from collections.abc import Mapping

from drover_effect.domain.errors import ConfigError
from drover_effect.layers.context import name_of
from drover_effect.layers.recipe import Recipe


def build_order(recipes: Mapping[object, Recipe]) -> list[Recipe]:
    """Each recipe after those that it needs, and otherwise in the order given."""
    ordered: dict[object, Recipe] = {}

    def visit(key: object, *path: object) -> None:
        if key in ordered:
            return
        if key in path:
            raise ConfigError(f"Layers need each other: {_show(*path, key)} (cycle).")
        if key not in recipes:
            raise ConfigError(
                f"A layer cannot be built: {_show(*path, key)} (missing). "
                f"Add a layer that provides {name_of(key)}."
            )
        for need in recipes[key].needs:
            visit(need, *path, key)
        ordered[key] = recipes[key]

    for key in recipes:
        visit(key)
    return list(ordered.values())


def _show(*path: object) -> str:
    return " -> ".join(map(name_of, path))

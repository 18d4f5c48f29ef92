"""`model_aliases`: a name for a model with settings, or for a list to fall back through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from drover.models import names
from drover_effect import ConfigError, Model, ModelSettings, Route


@dataclass(frozen=True, slots=True)
class Alias:
    """A model, or a list of them, with settings that win over the spec's."""

    model: "AliasEntry"
    settings: ModelSettings | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", ModelSettings.of(self.settings))


AliasEntry: TypeAlias = "str | Model | Alias | Sequence[AliasEntry]"


def routes_for(
    entry: AliasEntry,
    settings: ModelSettings,
    aliases: Mapping[str, AliasEntry],
    through: tuple[str, ...] = (),
) -> list[Route]:
    """The models that `entry` stands for, in the order to try them."""
    match entry:
        case str() if entry in aliases and entry not in through:
            return routes_for(aliases[entry], settings, aliases, (*through, entry))
        case str() if entry in through and ":" not in entry:
            raise ConfigError(f"model_aliases go round in a circle: {' -> '.join(through)}.")
        case str():
            return [Route(names.resolve_model(entry), settings)]
        case Alias(model, own):
            return routes_for(model, ModelSettings.of(own).over(settings), aliases, through)
        case [_, *_]:
            return [
                route for item in entry for route in routes_for(item, settings, aliases, through)
            ]
        case Model():
            return [Route(entry, settings)]
    given = "an empty list" if entry in ([], ()) else f"this {type(entry).__name__}"
    raise ConfigError(
        f"The alias {through[-1]!r} must be a model's name, a Model, an Alias, or a list of "
        f"at least one of those; not {given}."
    )

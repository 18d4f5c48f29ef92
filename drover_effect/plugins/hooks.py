"""A run's plugins, by the hooks that they override. A hook that none overrides costs nothing."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.events import Event
from drover_effect.domain.validation import log
from drover_effect.plugins.plugin import Plugin

Proceed = Callable[..., Awaitable[Any]]


def require_plugins(name: str, given: Any) -> tuple[Plugin, ...]:
    if not (isinstance(given, list | tuple) and all(isinstance(p, Plugin) for p in given)):
        raise ConfigError(f"{name} must be a list of instances of Plugin.")
    for plugin in given:
        kind = type(plugin).__name__
        if not (isinstance(plugin.name, str) and plugin.name):
            raise ConfigError(f"The name of plugin {kind} must be text.")
        if not isinstance(plugin.tools, list | tuple):
            raise ConfigError(f"The tools of plugin {kind} must be a list.")
        if inspect.iscoroutinefunction(plugin.on_event):
            raise ConfigError(f"on_event of plugin {kind} cannot be async: no run waits for it.")
    return tuple(given)


class Hooks:
    def __init__(self, plugins: Iterable[Plugin]) -> None:
        self.plugins = list({id(plugin): plugin for plugin in plugins}.values())
        self.observers = self._overriding("on_event")
        self.guards = self._overriding("check_call")
        self.around_run = self._overriding("around_run")
        self.around_model = self._overriding("around_model")
        self.around_tool = self._overriding("around_tool")

    def _overriding(self, hook: str) -> list[Plugin]:
        default = getattr(Plugin, hook)
        return [
            p for p in self.plugins if getattr(getattr(p, hook), "__func__", None) is not default
        ]

    def and_those_of(self, plugins: Sequence[Plugin]) -> "Hooks":
        return Hooks([*self.plugins, *plugins]) if plugins else self

    def observe(self, event: Event) -> None:
        for plugin in self.observers:
            try:
                plugin.on_event(event)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # It cannot await, so no cancellation is the run's.
                log.error("on_event of plugin %r raised", plugin.name, exc_info=error)


NO_HOOKS = Hooks(())


def nested(
    plugins: Sequence[Plugin], layer: Callable[..., Awaitable[Any]], innermost: Proceed
) -> Proceed:
    """`innermost` inside `layer(plugin, proceed, ...)` for each plugin, the first outermost."""
    for plugin in reversed(plugins):
        innermost = functools.partial(layer, plugin, innermost)
    return innermost

"""Reading factories, checking the graph, and building in order."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import pytest

from drover_effect.domain.errors import ConfigError
from drover_effect.layers import Layer, Stack

pytestmark = pytest.mark.anyio


@dataclass
class Config:
    host: str


@dataclass
class Smtp:
    config: Config


@dataclass
class Mailer:
    smtp: Smtp


config = Layer.value(Config, Config("real"))


@Layer.of
async def smtp(config: Config) -> Smtp:
    return Smtp(config)


@Layer.of
def mailer(smtp: Smtp) -> Mailer:
    return Mailer(smtp)


async def test_layers_in_any_order_are_built_once_from_their_needs():
    @Layer.of
    async def both(mailer: Mailer, /, *, smtp: Smtp) -> AsyncIterator[list[Smtp]]:
        yield [mailer.smtp, smtp]

    async with Stack.of(both, mailer, smtp, config).open() as context:
        first, second = context[list[Smtp]]
        assert first is second is context[Smtp]


async def test_a_later_layer_replaces_an_earlier_one_in_the_new_stack_only():
    real = Stack().add(config).add(smtp)
    async with real.add(Layer.value(Config, Config("fake"))).open() as context:
        assert context[Smtp].config.host == "fake"
    async with real.open() as context:
        assert context[Smtp].config.host == "real"


async def test_a_replaced_layers_needs_go_with_it():
    fake = Smtp(Config("fake"))
    async with Stack.of(mailer, smtp, Layer.value(Smtp, fake)).open() as context:
        assert context[Mailer].smtp is fake


async def test_a_missing_need_is_reported_with_its_path_before_anything_is_built():
    @Layer.of
    def first() -> int:
        pytest.fail("built")

    with pytest.raises(ConfigError, match=r"Mailer -> Smtp -> Config \(missing\)"):
        async with Stack.of(first, mailer, smtp).open():
            pass


async def test_a_cycle_is_reported_with_its_path():
    @Layer.of
    def circular(mailer: Mailer) -> Config: ...

    with pytest.raises(ConfigError, match=r"Mailer -> Smtp -> Config -> Mailer \(cycle\)"):
        async with Stack.of(mailer, smtp, circular).open():
            pass


async def test_a_stack_without_resources_opens_no_task_group(monkeypatch):
    monkeypatch.setattr(anyio, "create_task_group", lambda: pytest.fail("opened"))
    async with Stack.of(config, smtp, mailer).open() as context:
        assert Mailer in context


@pytest.mark.parametrize(("times", "message"), [(0, "without yielding"), (2, "only once")])
async def test_a_generator_must_yield_exactly_once(times, message):
    @Layer.of
    async def wrong() -> AsyncIterator[Config]:
        for _ in range(times):
            yield Config("")

    with pytest.raises(ConfigError, match=f"Config.*{message}"):
        async with Stack.of(wrong).open():
            pass


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
async def test_the_release_timeout_must_be_positive(seconds):
    with pytest.raises(ConfigError, match="release_timeout"):
        async with Stack().open(release_timeout=seconds):
            pass


def no_return(): ...
def returns_none() -> None: ...
def bare_parameter(config) -> Smtp: ...
def variadic(*configs: Config) -> Smtp: ...
def unresolved() -> Nowhere: ...  # noqa: F821


def sync_generator() -> Iterator[Smtp]:
    yield


async def mislabelled_generator() -> Smtp:
    yield


@asynccontextmanager
async def decorated() -> AsyncIterator[Smtp]:
    yield


@pytest.mark.parametrize(
    "factory",
    [
        no_return,
        returns_none,
        bare_parameter,
        variadic,
        unresolved,
        sync_generator,
        mislabelled_generator,
        decorated,
        Smtp,
    ],
)
def test_a_malformed_factory_is_refused_by_name(factory):
    with pytest.raises(ConfigError, match=factory.__name__):
        Layer.of(factory)


def test_a_stack_takes_only_layers():
    with pytest.raises(ConfigError, match=r"Layer\.of"):
        Stack().add(no_return)

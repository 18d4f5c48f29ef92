"""What type checkers infer for layers, and what they refuse. Checked, never run."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, Never, Protocol, assert_type

from drover_effect.layers import Context, Layer, Stack


class Config: ...


class Db: ...


class Smtp: ...


class Mailer: ...


class Clock(Protocol):
    def now(self) -> float: ...


class FakeClock:
    def now(self) -> float:
        return 0.0


@Layer.of
def config() -> Config:
    return Config()


@Layer.of
async def smtp(config: Config) -> Smtp:
    return Smtp()


@Layer.of
async def db(config: Config) -> AsyncIterator[Db]:
    yield Db()


@Layer.of
async def mailer(smtp: Smtp, db: Db) -> AsyncGenerator[Mailer, None]:
    yield Mailer()


@Layer.of
def three(config: Config, db: Db, clock: Clock | None = None) -> list[str]:
    return []


@Layer.of
async def four(config: Config, db: Db, smtp: Smtp, clock: Clock) -> Clock:
    return clock


@Layer.of
async def five(config: Config, db: Db, smtp: Smtp, clock: Clock, mailer: Mailer) -> int:
    return 5


def lookups_have_the_type_of_their_key(context: Context) -> None:
    assert_type(context[Db], Db)
    assert_type(context[Clock], Clock)
    assert_type(context[list[str]], list[str])
    context[3]  # type: ignore[index]  # pyright: ignore[reportArgumentType]


def a_context_takes_mixed_keys() -> None:
    services = {Db: Db(), Clock: FakeClock()}
    Context(services)


def layers_are_typed_by_their_factory() -> None:
    assert_type(config, Layer[Config, Never])
    assert_type(smtp, Layer[Smtp, Config])
    assert_type(db, Layer[Db, Config])
    assert_type(mailer, Layer[Mailer, Smtp | Db])
    assert_type(three, Layer[list[str], Config | Db | Clock | None])
    assert_type(four, Layer[Clock, Config | Db | Smtp | Clock])
    assert_type(five, Layer[int, Any])


def a_value_is_typed_by_its_key() -> None:
    assert_type(Layer.value(Db, Db()), Layer[Db, Never])
    assert_type(Layer.value(Clock, FakeClock()), Layer[Clock, Never])


def a_stack_gathers_what_it_has() -> None:
    assert_type(Stack(), Stack[Never])
    assert_type(Stack().add(config), Stack[Config])
    full = Stack().add(config).add(db).add(smtp).add(mailer)
    assert_type(full, Stack[Config | Db | Smtp | Mailer])
    assert_type(Stack.of(mailer, config), Stack[Any])


def a_missing_need_is_refused() -> None:
    Stack().add(db)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    some = Stack().add(config).add(db)
    some.add(mailer)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


def more_services_fit_where_fewer_are_asked_for(stack: Stack[Config | Db]) -> None:
    _any: Stack = stack
    _fewer: Stack[Db] = stack
    _other: Stack[Smtp] = stack  # type: ignore[assignment]  # pyright: ignore[reportAssignmentType]


async def opening_gives_a_context() -> None:
    async with Stack().add(config).open(release_timeout=1) as context:
        assert_type(context, Context)

"""Resources are released in reverse order, whatever ends the stack."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import pytest
from anyio.lowlevel import checkpoint

from drover_effect.layers import Layer, Stack

pytestmark = pytest.mark.anyio


class Pool: ...


class Db: ...


class Cache: ...


def resource(key, log, *, build=checkpoint, release=checkpoint):
    """A layer that logs its key once `release` has returned."""

    @Layer.of
    async def layer() -> AsyncIterator[key]:
        await build()
        yield key()
        await release()
        log.append(key)

    return layer


def with_worker(key, log, work):
    """A layer that runs `work` in a task group of its own."""

    @Layer.of
    async def layer() -> AsyncIterator[key]:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(work)
                yield key()
                tasks.cancel_scope.cancel()
        finally:
            await checkpoint()
            log.append(key)

    return layer


def raising(error):
    async def fail():
        raise error

    return fail


async def test_release_is_in_reverse_dependency_order():
    log = []

    @Layer.of
    async def db(pool: Pool) -> AsyncIterator[Db]:
        yield Db()
        await checkpoint()
        log.append(Db)

    async with Stack.of(db, resource(Pool, log)).open():
        assert log == []
    assert log == [Db, Pool]


@pytest.mark.parametrize("error", [KeyError(), SystemExit(), ExceptionGroup("", [KeyError()])])
async def test_the_bodys_exception_comes_out_as_itself(error):
    log = []
    with pytest.raises(type(error)) as caught:
        async with Stack.of(resource(Pool, log), resource(Db, log)).open():
            raise error
    assert caught.value is error
    assert log == [Db, Pool]


@pytest.mark.parametrize("owns_resource", [True, False])
async def test_a_failing_build_releases_what_was_built(owns_resource):
    log, error = [], OSError()

    def plain() -> Db:
        raise error

    db = resource(Db, log, build=raising(error)) if owns_resource else Layer.of(plain)
    with pytest.raises(OSError) as caught:
        async with Stack.of(resource(Pool, log), db, resource(Cache, log)).open():
            pytest.fail("opened")
    assert caught.value is error
    assert log == [Pool]


async def test_failed_releases_are_raised_in_a_chain_and_stop_no_others():
    log, body, first, second = [], KeyError(), ValueError(), OSError()
    stack = Stack.of(
        resource(Pool, log),
        resource(Db, log, release=raising(second)),
        resource(Cache, log, release=raising(first)),
    )
    with pytest.raises(OSError) as caught:
        async with stack.open():
            raise body
    assert (caught.value, second.__context__, first.__context__) == (second, first, body)
    assert log == [Pool]


async def test_a_release_that_hangs_is_cut_off():
    log = []

    @Layer.of
    async def pool() -> AsyncIterator[Pool]:
        yield Pool()
        log.append(Pool)

    stack = Stack.of(pool, resource(Db, log, release=anyio.sleep_forever))
    with pytest.raises(TimeoutError, match="Db"):
        async with stack.open(release_timeout=0.01):
            pass
    assert log == [Pool]


async def test_release_survives_a_cancelled_scope():
    log = []
    stack = Stack.of(resource(Pool, log), with_worker(Db, log, anyio.sleep_forever))
    with anyio.CancelScope() as scope:
        async with stack.open():
            scope.cancel()
            await anyio.sleep_forever()
    assert scope.cancelled_caught
    assert log == [Db, Pool]


async def test_a_failed_release_is_raised_under_cancellation_too():
    with pytest.raises(OSError), anyio.CancelScope() as scope:
        async with Stack.of(resource(Db, [], release=raising(OSError()))).open():
            scope.cancel()
            await anyio.sleep_forever()


@pytest.mark.parametrize("completes", [False, True])
async def test_a_build_can_be_cancelled_and_is_released_if_it_completes_anyway(completes):
    log = []

    async def build():
        scope.cancel()
        with suppress(anyio.get_cancelled_exc_class() if completes else ()):
            await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        async with Stack.of(resource(Pool, log), resource(Db, log, build=build)).open():
            pytest.fail("opened")
    assert scope.cancelled_caught
    assert log == ([Db, Pool] if completes else [Pool])


async def test_a_layers_failing_task_cancels_the_body_and_is_raised():
    log, opened = [], anyio.Event()

    async def work():
        await opened.wait()
        raise OSError

    stack = Stack.of(resource(Pool, log), with_worker(Db, log, work), resource(Cache, log))
    with pytest.RaisesGroup(OSError):
        async with stack.open():
            opened.set()
            await anyio.sleep_forever()
    assert log == [Cache, Db, Pool]


async def test_a_layer_that_cancels_itself_does_not_end_the_body_silently():
    @Layer.of
    async def fickle() -> AsyncIterator[anyio.CancelScope]:
        with anyio.CancelScope() as scope:
            yield scope

    with pytest.raises(RuntimeError, match="in use"):
        async with Stack.of(fickle).open() as context:
            context[anyio.CancelScope].cancel()
            await anyio.sleep_forever()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("steps", range(1, 25))
async def test_release_survives_repeated_native_cancels_from_any_point(steps):
    built, log = [], []

    def tracked(key):
        async def build():
            await checkpoint()
            built.append(key)

        return resource(key, log, build=build)

    async def use():
        async with Stack.of(tracked(Pool), tracked(Db)).open():
            await anyio.sleep_forever()

    opener = asyncio.create_task(use())
    for _ in range(steps):
        await checkpoint()
    while opener.cancel():
        await checkpoint()
    assert opener.cancelled()
    assert log == built[::-1]


def test_services_outlast_the_teardown_of_asyncio_run():
    log, openers = [], []
    stack = Stack.of(resource(Pool, log), with_worker(Db, log, anyio.sleep_forever))

    async def use(opened):
        async with stack.open():
            opened.set()
            with suppress(asyncio.CancelledError):
                await anyio.sleep_forever()
            await anyio.wait_all_tasks_blocked()
            log.append("used")

    async def main():
        opened = asyncio.Event()
        openers.append(asyncio.create_task(use(opened)))
        await opened.wait()

    asyncio.run(main())
    assert openers[0].result() is None
    assert log == ["used", Db, Pool]

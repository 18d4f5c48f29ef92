"""Checks that `python -O` keeps, and that say what they found."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import anyio

from drover_effect import DroverError

PATIENCE = 20.0
"""Seconds for what should be prompt. Only a faulty adapter uses them up."""

FOREVER = 3600.0


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r:.500}, found {found!r:.500}")


async def refused(what: str, kind: type[DroverError], call: Awaitable[object]) -> None:
    try:
        await call
    except kind:
        return
    except Exception as error:
        raise AssertionError(f"{what}: expected {kind.__name__}, found {error!r}") from error
    raise AssertionError(f"{what}: expected {kind.__name__}, but it was accepted")


@contextlib.contextmanager
def promptly(what: str) -> Iterator[None]:
    with anyio.move_on_after(PATIENCE) as scope:
        yield
    if scope.cancelled_caught:
        raise AssertionError(f"{what}: still waiting after {PATIENCE:g} seconds")


async def together(*calls: Awaitable[object]) -> list[Any]:
    """Await all at once. Gives each one's value, or the error that it raised."""
    outcomes: list[Any] = [None] * len(calls)

    async def settle(place: int) -> None:
        try:
            outcomes[place] = await calls[place]
        except Exception as error:
            outcomes[place] = error

    async with anyio.create_task_group() as group:
        for place in range(len(calls)):
            group.start_soon(settle, place)
    return outcomes


def sole_winner(outcomes: list[Any], refusal: type[DroverError]) -> int:
    """The place of the one racer that was not refused."""
    winners = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, refusal)]
    expect(f"racers not refused with {refusal.__name__}", [outcomes[n] for n in winners], [None])
    return winners[0]


async def eventually(what: str, look: Callable[[], Awaitable[object]], wanted: object) -> None:
    with promptly(what):
        while await look() != wanted:
            await anyio.sleep(0.01)

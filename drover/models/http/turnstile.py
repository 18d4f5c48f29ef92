"""Staggering the requests of a crowd of runs."""

import anyio.lowlevel

_CROWD = 128
_AT_A_TIME = 4


class Turnstile:
    """Entered for the length of each request on one loop. It limits their pace, not their number.

    A crowd that moves in lockstep sends nothing until all of it is ready, and then all of it
    waits. Letting a few through each time round the loop overlaps the two.
    """

    def __init__(self) -> None:
        self._inside = 0
        self._passing = anyio.Semaphore(_AT_A_TIME, fast_acquire=True)

    async def __aenter__(self) -> None:
        if self._inside >= _CROWD:
            async with self._passing:
                await anyio.lowlevel.checkpoint()
        self._inside += 1

    async def __aexit__(self, *_: object) -> None:
        self._inside -= 1

"""Telling whether the holder of a claim is still there."""

from typing import Protocol


class Owners(Protocol):
    """A token is held from before its claim is written until after the claim has ended."""

    def hold(self, token: int) -> None: ...

    def drop(self, token: int) -> None:
        """Does nothing if this process does not hold the token."""

    def is_held(self, token: int) -> bool: ...

    def lead(self) -> bool:
        """Take the place of the active scheduler, if it is free."""

    def resign(self) -> None: ...


class LocalOwners:
    """For a database that only this process can reach."""

    def __init__(self) -> None:
        self._held: set[int] = set()
        self._has_leader = False

    def hold(self, token: int) -> None:
        self._held.add(token)

    def drop(self, token: int) -> None:
        self._held.discard(token)

    def is_held(self, token: int) -> bool:
        return token in self._held

    def lead(self) -> bool:
        was_free, self._has_leader = not self._has_leader, True
        return was_free

    def resign(self) -> None:
        self._has_leader = False


class LeasedOwners:
    """For a database that machines share. Only a lease tells of a death, and all may schedule."""

    def hold(self, token: int) -> None: ...

    def drop(self, token: int) -> None: ...

    def is_held(self, token: int) -> bool:
        return True

    def lead(self) -> bool:
        return True

    def resign(self) -> None: ...

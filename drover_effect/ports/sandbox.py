"""The port through which tools reach files and a shell."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Sandbox(Protocol):
    @property
    def kind(self) -> str:
        """Stored with a run. A resume in another kind of sandbox has drifted."""

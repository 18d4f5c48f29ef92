"""The port that runs a model's program, and the broker through which that reaches tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from drover_effect.domain.errors import ConfigError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.limits import MIB
from drover_effect.domain.quota import require_positive
from drover_effect.domain.schemas import Schema

_MOST_OUTPUT = 100_000  # Twice this leaves room in a result for the calls that took effect.


@dataclass(frozen=True, slots=True, kw_only=True)
class CodeLimits:
    """Limits on one pass, which is one run of one program.

    Attributes:
        seconds: By the clock, with the time that its calls take.
        cpu_seconds: Spent computing.
        memory_bytes: Where the executor can set it.
        calls: Calls to tools.
        output_chars: Of each of its value, what it prints and its error. The rest is cut.
    """

    seconds: float = 300
    cpu_seconds: float = 2
    memory_bytes: int = 256 * MIB
    calls: int = 200
    output_chars: int = 20_000

    def __post_init__(self) -> None:
        for name in ("seconds", "cpu_seconds"):
            require_positive(f"CodeLimits.{name}", getattr(self, name) or 0)
        for name in ("memory_bytes", "calls", "output_chars"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise ConfigError(f"CodeLimits.{name} must be a whole number from 1 up.")
        if self.output_chars > _MOST_OUTPUT:
            raise ConfigError(f"CodeLimits.output_chars can be at most {_MOST_OUTPUT:,}.")


@frozen
class Signature:
    """A tool, as a program sees it. `name` is an identifier, and `returns` is `{}` if unknown."""

    name: str
    description: str
    parameters: Schema
    returns: Schema


@frozen
class CodeOutcome:
    """How a program ended: with a JSON `value`, or with an `error` at a `line`, counted from 1."""

    value: Any = None
    printed: str = ""
    error: str | None = None
    line: int | None = None


class Broker(Protocol):
    """A program's only way out. It serves one pass, and refuses every call after that."""

    @property
    def signatures(self) -> Sequence[Signature]: ...

    async def call(self, name: str, arguments: str) -> str:
        """Call a tool with a JSON object, for its result as JSON. Raises `ToolError`.

        Call it from any task on the run's loop. Cancelling that task leaves the tool running.
        """


@runtime_checkable
class CodeExecutor(Protocol):
    """Runs programs in isolation. One serves many runs at once."""

    @property
    def language(self) -> str:
        """Such as `Python`. It is part of the spec's hash."""

    def describe(self, signatures: Sequence[Signature]) -> str:
        """For the model: how to write a program, and these functions in its language."""

    async def run(self, code: str, broker: Broker, limits: CodeLimits) -> CodeOutcome:
        """Run a program from a clean slate. Whatever it does wrong is an outcome.

        This is cancelled on abort, after `limits.seconds` and beyond `limits.calls`, and must
        then stop the program.
        """

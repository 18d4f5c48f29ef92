"""How a run ended."""

from dataclasses import field
from typing import Generic, Literal, cast

from typing_extensions import TypeVar

from drover_effect.domain.decisions import PendingCall
from drover_effect.domain.errors import RunError, RunPausedError
from drover_effect.domain.frozen import frozen
from drover_effect.domain.messages import Message
from drover_effect.domain.usage import Usage

Status = Literal["success", "error", "cancelled", "paused", "quota"]

Out_co = TypeVar("Out_co", covariant=True, default=str)


@frozen
class RunResult(Generic[Out_co]):
    """The outcome of a run.

    `output` is set on success, and `error` unless the run succeeded or paused. `final_text` is
    the text of the last response. `turns` and `usage` count the whole run. `messages` is the
    conversation as the model last saw it, and can be the `history` of another run.
    """

    run_id: str
    status: Status
    output: Out_co | None
    final_text: str
    error: RunError | None
    pending: list[PendingCall]
    turns: int
    usage: Usage
    messages: list[Message] = field(repr=False)

    def unwrap(self) -> Out_co:
        """The output of a run that succeeded. Otherwise, raise its error."""
        if self.error:
            raise self.error.to_exception()
        if self.status == "paused":
            raise RunPausedError(f"Run {self.run_id!r} is paused: resume it to get its output.")
        return cast(Out_co, self.output)

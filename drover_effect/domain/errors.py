"""What can go wrong: as exceptions inside drover, and as a value in a run's result."""

from typing import ClassVar, Literal

from drover_effect.domain.frozen import frozen

ErrorTag = Literal[
    "ResumeError",
    "InputValidationError",
    "OutputValidationError",
    "ModelError",
    "QuotaExceededError",
    "CancelledError",
    "StorageError",
    "ConfigError",
    "PluginError",
    "ConversationBusyError",
    "InternalError",
]


@frozen
class RunError:
    """Why a run did not succeed. `message` names the cause and what to do about it."""

    tag: ErrorTag
    message: str

    def __str__(self) -> str:
        return f"{self.tag}: {self.message}"

    def to_exception(self) -> "DroverError":
        """The exception with this tag."""
        kinds = {kind.tag: kind for kind in DroverError.__subclasses__()}
        return kinds[self.tag](self.message)


class DroverError(Exception):
    """The base of drover's exceptions. Their text is safe to store and to show."""

    tag: ClassVar[ErrorTag] = "InternalError"


class ConfigError(DroverError, ValueError):
    """A spec, a tool or a run's options cannot work as given."""

    tag = "ConfigError"


class RunIdTakenError(ConfigError):
    """Another submission has this `run_id`."""


class InputValidationError(DroverError):
    """The input does not fit the spec's `input_type`."""

    tag = "InputValidationError"


class OutputValidationError(DroverError):
    """The model's answer did not fit the spec's `output_type`, after every retry."""

    tag = "OutputValidationError"


class ModelError(DroverError):
    """A model request failed.

    A `Model` sets `retryable` if waiting may mend it, and `retry_after` to the seconds that
    the provider asked for. It sets `context_exceeded` if the request was too long.
    """

    tag = "ModelError"

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        context_exceeded: bool = False,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.context_exceeded = context_exceeded


class QuotaExceededError(DroverError):
    """The run reached a limit of its `Quota`."""

    tag = "QuotaExceededError"


class OverloadedError(QuotaExceededError):
    """Too many submissions are unsettled to admit another."""


class CancelledError(DroverError):
    """The run was aborted."""

    tag = "CancelledError"


class StorageError(DroverError):
    """The storage did not confirm a write, or cannot be read."""

    tag = "StorageError"


class StaleGenerationError(StorageError):
    """The storage was restored after this host joined it."""


class ResumeError(DroverError):
    """The run cannot be resumed, decided on or cancelled as asked. Nothing was changed."""

    tag = "ResumeError"


class DriftError(ResumeError):
    """What the run depends on has changed, and nobody has accepted that."""


class NotFoundError(ResumeError, LookupError):
    """The storage has no such run or conversation."""


class ConversationBusyError(DroverError):
    """Another run holds the conversation."""

    tag = "ConversationBusyError"


class ForeignConversationError(ConversationBusyError):
    """Another principal began the conversation."""


class PluginError(DroverError):
    """A plugin's hook failed."""

    tag = "PluginError"

    @classmethod
    def of(cls, plugin: str, hook: str, error: BaseException) -> "PluginError":
        """One that a plugin raised itself keeps its text. Of any other, only the type is safe."""
        if isinstance(error, PluginError):
            return cls(str(error))
        name = type(error).__name__
        return cls(f"{hook} of plugin {plugin!r} raised {name}. See the 'drover' logger.")


class InternalError(DroverError):
    """A fault in drover itself. The `drover` logger has the traceback."""


class RunPausedError(Exception):
    """Raised by `RunResult.unwrap()` for a run that paused, and so has no output yet."""


class ToolError(Exception):
    """Raise this in a tool to tell the model that the call failed and had no effect.

    The model sees the text. Of any other exception it sees only the type. With `in_doubt`, it
    sees the text too, but the call may have taken effect, and is not simply repeated.
    """

    def __init__(self, *message: object, in_doubt: bool = False) -> None:
        super().__init__(*message)
        self.in_doubt = in_doubt

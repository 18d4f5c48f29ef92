"""The refusals of the HTTP API."""

from typing import Literal

ApiTag = Literal[
    "RequestError",
    "AuthenticationError",
    "ForbiddenError",
    "NotFoundError",
    "MethodError",
    "IdempotencyError",
    "ResumeError",
    "ConversationBusyError",
    "TooLargeError",
    "UnknownAgentError",
    "InputValidationError",
    "OverloadedError",
    "InternalError",
    "UnavailableError",
    "StorageError",
]

STATUS: dict[ApiTag, int] = {
    "RequestError": 400,
    "AuthenticationError": 401,
    "ForbiddenError": 403,
    "NotFoundError": 404,
    "MethodError": 405,
    "IdempotencyError": 409,
    "ResumeError": 409,
    "ConversationBusyError": 409,
    "TooLargeError": 413,
    "UnknownAgentError": 422,
    "InputValidationError": 422,
    "OverloadedError": 429,
    "InternalError": 500,
    "UnavailableError": 503,
    "StorageError": 503,
}


class ApiError(Exception):
    """A host refused a request. On the wire: `{"error": {"tag": ..., "message": ...}}`."""

    def __init__(self, tag: ApiTag, message: str) -> None:
        super().__init__(tag, message)
        self.tag = tag
        self.message = message

    @property
    def status(self) -> int:
        """The HTTP status."""
        return STATUS[self.tag]

    def __str__(self) -> str:
        return f"{self.tag}: {self.message}"

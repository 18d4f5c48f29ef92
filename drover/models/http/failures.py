"""What a provider's failure says, and whether waiting can mend it."""

import email.utils
import math
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any

import httpx

from drover.models.http.reply import Reply
from drover_effect import ModelError, dump_json, parse_json, printable

_PASSING_STATUSES = frozenset({408, 409, 425, 429, *range(500, 600)} - {501, 505})
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|billing_(hard_limit|not_active|error)"
    r"|credit balance|out of credits|credits are depleted|exceeded its (monthly )?spending cap",
    re.IGNORECASE,
)
_ZERO_QUOTA = re.compile(r"Quota exceeded for metric: \S+ limit: 0\b")
_CALLERS_FAULT = re.compile(
    r"invalid|authentication|permission|not_found|too_large|context|policy|filter|image"
    r"|residency",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|input) (is )?too long|too many tokens"
    r"|maximum ((prompt|model|allowed input) length|number of tokens)|model token limit"
    r"|reduce the length of the messages|range of input length|prompt token count of"
    r"|request_too_large|HTTP 413",
    re.IGNORECASE,
)
_THROTTLED = re.compile(r"HTTP 429|rate[_ ]limit|throttl|please wait|per min", re.IGNORECASE)
_ADVICE = {
    401: "Check the API key.",
    402: "Check the account's credit.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name and the base URL.",
}
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id")


def refused(reply: Reply, body: bytes) -> ModelError:
    """The error for a response that is not a success."""
    status, headers = reply.status, reply.headers
    try:
        error = parse_json(body)
    except ValueError:
        error = body.decode(errors="replace")
    said = _describe(error)
    lasting = _lasting_quota(error, said)
    advice = lasting or _ADVICE.get(status, "")
    if 300 <= status < 400:
        advice = "Redirects are not followed, so that the key stays here: correct the base URL."
    retryable = status in _PASSING_STATUSES and not (lasting or _NO_CREDIT.search(said))
    if headers.get("x-should-retry") in ("true", "false"):
        retryable = headers["x-should-retry"] == "true"
    message = f"HTTP {status}: {_sentence(said or reply.reason)} {advice}".rstrip()
    wait = _retry_delay(error) or retry_after(headers)
    return ModelError(message, retryable=retryable, retry_after=wait)


def reported(error: Any) -> ModelError:
    """The error for a failure that a provider reports inside a stream."""
    said = _describe(error)
    fields = error if isinstance(error, dict) else {}
    codes = [str(fields.get(key)) for key in ("code", "status_code", "status", "type")]
    if status := next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), None):
        retryable = status in _PASSING_STATUSES
    else:
        retryable = not _CALLERS_FAULT.search(" ".join(codes))
    lasting = _lasting_quota(error, said)
    retryable = retryable and not (lasting or _NO_CREDIT.search(said))
    message = f"The provider reported: {_sentence(said)} {lasting}".rstrip()
    return ModelError(message, retryable=retryable, retry_after=_retry_delay(error))


def unreachable(error: Exception, origin: str, idle_timeout: float) -> ModelError:
    """The error for a connection that failed."""
    if isinstance(error, httpx.ReadTimeout):
        return ModelError(f"{origin} sent nothing for {idle_timeout:g} s.", retryable=True)
    causes: list[BaseException] = [error]
    while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    hopeless = (ssl.SSLCertVerificationError, httpx.LocalProtocolError, httpx.UnsupportedProtocol)
    said = f"{type(error).__name__}: {error}".removesuffix(": ")
    return ModelError(
        f"The connection to {origin} failed: {_sentence(said)}",
        retryable=not any(isinstance(cause, hopeless) for cause in causes),
    )


def is_overflow(said: str, error: ModelError) -> bool:
    """Whether the provider says that the request is too long. A rate limit may speak of tokens."""
    is_throttled = error.retry_after is not None or _THROTTLED.search(said)
    return bool(_OVERFLOW.search(said)) and not is_throttled


def request_id(headers: Mapping[str, str]) -> str | None:
    return next((printable(headers[name], 100) for name in _REQUEST_IDS if name in headers), None)


def _describe(error: Any) -> str:
    """The message and code in any of the shapes that servers give their errors."""
    match error:
        case [only]:
            return _describe(only)
        case {"error": dict() as inner}:
            return _describe(inner)
        case {"message": str(message)} | {"error": str(message)} | {"detail": str(message)}:
            match error:
                case {"metadata": {"raw": str(upstream)}}:  # A router passes on its provider's.
                    message = f"{message}: {upstream}"
            codes = [error.get(key) for key in ("code", "type", "status")]
            named = dict.fromkeys(code for code in codes if isinstance(code, str) and code)
            return f"{message} ({', '.join(named)})" if named else message
        case str():
            return error
    return dump_json(error).decode()


def _details(error: Any) -> list[dict[str, Any]]:
    """The typed details that Google adds to an error."""
    match error:
        case [inner] | {"error": inner}:
            return _details(inner)
        case {"details": list(details)}:
            return [detail for detail in details if isinstance(detail, dict)]
    return []


def _lasting_quota(error: Any, said: str) -> str:
    """Advice, if Google names a quota that outlasts any retry. It suggests a short wait even so."""
    broken = dump_json([detail.get("violations") for detail in _details(error)])
    if _ZERO_QUOTA.search(said) or re.search(rb'"quotaValue":"?0[",}]', broken):
        return "The key's plan has no quota for this model."
    if re.search(rb'"quotaId":"[^"]*(PerDay|Daily)', broken):
        return "The quota for the day is used up."
    return ""


def _retry_delay(error: Any) -> float | None:
    for detail in _details(error):
        if found := re.fullmatch(r"([0-9]{1,12}(\.[0-9]+)?)s", str(detail.get("retryDelay"))):
            return float(found[1])
    return None


def _sentence(text: str) -> str:
    line = printable(text)
    return line if line.endswith(".") else f"{line}."


def retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in (value := headers.get("retry-after", "")):
            seconds = email.utils.parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except (ValueError, OverflowError):
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None

"""Validating foreign values, with a reason that is safe to show when they do not fit."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import ValidationError

from drover_effect.domain.text import printable

T = TypeVar("T")

_MOST_PROBLEMS = 10

log = logging.getLogger("drover")


class Invalid(Exception):
    """A value does not fit its type. The text says why, by field, without quoting the value."""


def validated(validate: Callable[[Any], T], value: Any) -> T:
    """`validate(value)`, or `Invalid`, whatever a user's validator raises."""
    try:
        return validate(value)
    except ValidationError as error:
        raise Invalid(_problems(error)) from None
    except Exception as error:
        log.error("A validator raised %s", type(error).__name__, exc_info=error)
        raise Invalid(f"a validator raised {type(error).__name__}") from None


def _problems(error: ValidationError) -> str:
    found = error.errors(include_url=False, include_input=False, include_context=False)
    lines = [
        ": ".join(filter(None, (".".join(map(str, problem["loc"])), problem["msg"])))
        for problem in found[:_MOST_PROBLEMS]
    ]
    if len(found) > len(lines):
        lines.append(f"and {len(found) - len(lines)} more")
    return printable("; ".join(lines), 4000)

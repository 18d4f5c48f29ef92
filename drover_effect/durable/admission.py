"""Submissions for a scheduler: their ids, and what is stored of them until they run."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any

from drover_effect.domain.errors import ConfigError, InputValidationError
from drover_effect.domain.media import Media
from drover_effect.domain.messages import UserMessage
from drover_effect.domain.names import require_id
from drover_effect.domain.spec import AgentSpec
from drover_effect.domain.submissions import RunSummary, Submission
from drover_effect.domain.text import parse_json, well_formed

NAME_CHARS = 120
"""Of a tenant, a principal or a conversation's name. Any two fit in one id."""


def conversation_id_of(tenant: str | None, name: str) -> str:
    """The stored id of a conversation. No two tenants share one, since a name has no slash."""
    require_id("A conversation's id", name)
    if len(name) > NAME_CHARS or "/" in name or name in (".", ".."):
        raise ConfigError(
            f"A conversation's id has at most {NAME_CHARS} characters, none a slash, "
            f"and is not '.' or '..'; not {name!r:.80}."
        )
    return name if tenant is None else f"@{tenant}/{name}"


def conversation_name(run: RunSummary) -> str:
    """The conversation as its tenant calls it."""
    return run.conversation_id.removeprefix(f"@{run.tenant}/" if run.tenant else "")


def home_of_conversation(conversation_id: str) -> str:
    """What `home_of_run` gives for each of its submissions."""
    return _digest(conversation_id)


def submission_of(
    conversation_id: str,
    agent_id: str,
    input: Any,
    attachments: Sequence[Media] = (),
    *,
    key: str,
    tenant: str | None,
    principal: str,
) -> Submission:
    """The same key gives the same run id, and the same JSON gives the same payload."""
    require_id("An idempotency key", key)
    run_id = f"run_{home_of_conversation(conversation_id)}_{_digest(json.dumps([principal, key]))}"
    body = {"input": input, "attachments": [dataclasses.asdict(item) for item in attachments]}
    try:
        text = json.dumps(
            body, sort_keys=True, ensure_ascii=False, allow_nan=False, separators=(",", ":")
        )
    except ValueError:
        raise InputValidationError("The input has a NaN or an infinite number.") from None
    payload = well_formed(text).encode()
    return Submission(run_id, conversation_id, agent_id, payload, None, tenant, principal)


def message_in(payload: bytes, spec: AgentSpec[Any, Any]) -> UserMessage:
    """Raises `InputValidationError`."""
    body = parse_json(payload)
    media = tuple(Media(**item) for item in body["attachments"])
    return UserMessage(spec.derived.input.render_json(body["input"]), media)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]

"""The settings, from the Worker's text bindings."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from drover_effect import AdmissionQuotas, ConfigError

COMPATIBILITY_DATE = "2026-01-01"

VARIABLES = (
    "DROVER_API_TOKEN",
    "DROVER_ORIGINS",
    "DROVER_MAX_BODY_BYTES",
    "DROVER_QUOTAS__CONVERSATION",
    "DROVER_SAFETY_STOP",
    "DROVER_RESTORED_AT",
)


@dataclass(frozen=True, slots=True)
class Settings:
    api_token: str | None = field(repr=False)
    origins: frozenset[str]
    max_body_bytes: int
    quotas: AdmissionQuotas
    is_stopped: bool
    restored_at: int

    @classmethod
    def read(cls, variables: Mapping[str, str]) -> "Settings":
        def text(name: str) -> str:
            return variables.get(f"DROVER_{name}", "").strip()

        def count(name: str, default: int) -> int:
            if not (given := text(name)):
                return default
            if not (given.isascii() and given.isdigit() and len(given) < 16 and int(given)):
                raise ConfigError(f"DROVER_{name} must be a whole number from 1.")
            return int(given)

        if (restored_at := count("RESTORED_AT", 0)) > time.time():  # It would hold new runs too.
            raise ConfigError("DROVER_RESTORED_AT is in the future. Give seconds since the epoch.")
        return cls(
            text("API_TOKEN") or None,
            frozenset(text("ORIGINS").replace(",", " ").split()),
            count("MAX_BODY_BYTES", 4 * 2**20),
            AdmissionQuotas(
                conversation=count("QUOTAS__CONVERSATION", AdmissionQuotas().conversation)
            ),
            bool(text("SAFETY_STOP")),
            restored_at,
        )

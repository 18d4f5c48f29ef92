"""`HostSettings`: from arguments, the environment and a TOML file, validated once."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from drover_effect import AdmissionQuotas, ConfigError, limits, printable

DeploymentClass = Literal["E", "DN", "DP"]
HostRole = Literal["api", "worker", "reconciler", "operator"]

_PREFIX = "DROVER_"
_DEFAULT_QUOTAS = AdmissionQuotas()


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_no_flag)]
Span = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_flag)]


class QuotaSettings(BaseModel):
    """How many submissions may be unsettled at once."""

    model_config = ConfigDict(extra="forbid", frozen=True, from_attributes=True)

    total: Count = _DEFAULT_QUOTAS.total
    tenant: Count = _DEFAULT_QUOTAS.tenant
    principal: Count = _DEFAULT_QUOTAS.principal
    conversation: Count = _DEFAULT_QUOTAS.conversation


class HostSettings(BaseSettings):
    """Each setting comes from an argument, else `DROVER_<NAME>`, else the TOML file `config`.

    A mistake is a `ConfigError`, which names the setting and never shows its value.
    """

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
    )

    config: Path | None = None
    db: SecretStr | None = None  # A URL may hold a password.
    db_schema: str | None = None
    lease_seconds: Annotated[Span, Field(ge=1, le=86_400)] | None = None
    api_token: SecretStr | None = None
    deployment_class: DeploymentClass | None = None
    deployment_name: Annotated[str, Field(min_length=1, max_length=limits.ID_CHARS)] | None = None
    roles: Annotated[frozenset[HostRole], NoDecode, Field(min_length=1)] = frozenset(
        get_args(HostRole)
    )
    origins: Annotated[frozenset[str], NoDecode] = frozenset()
    bind: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_no_flag)] = 8000
    workers: Annotated[Count, Field(le=10_000)] = 100
    drain_seconds: Annotated[Span, Field(ge=0)] = 20
    max_body_bytes: Count = 4 * 2**20
    retention_days: Annotated[Span, Field(gt=0)] | None = None
    reconcile_seconds: Annotated[Span, Field(gt=0)] = 5
    quotas: QuotaSettings = QuotaSettings()

    def __init__(self, **values: Any) -> None:
        _refuse_misspelt_variables()
        try:
            super().__init__(**values)
            return
        except ValidationError as error:
            problems = "; ".join(map(_describe, error.errors()[:10]))
        except SettingsError as error:
            problems = str(error)
        # Raised out here, since the error that it would be chained to holds the values.
        raise ConfigError(f"The host's settings are invalid: {printable(problems)}.")

    @field_validator("roles", "origins", mode="before")
    @classmethod
    def _split(cls, several: object) -> object:
        return several.replace(",", " ").split() if isinstance(several, str) else several

    @field_validator("api_token")
    @classmethod
    def _as_sent(cls, token: SecretStr | None) -> SecretStr | None:
        """A secret read from a file ends in a newline, which no header can carry."""
        return token and SecretStr(token.get_secret_value().strip())

    @field_validator("db", mode="before")
    @classmethod
    def _as_text(cls, db: object) -> object:
        return os.fspath(db) if isinstance(db, os.PathLike) else db

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        config = init_settings().get("config") or env_settings().get("config")
        stored = _read(Path(config).expanduser()) if isinstance(config, str | Path) else {}
        return init_settings, env_settings, InitSettingsSource(settings_cls, stored)


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{str(path)!r} is not UTF-8. Save it as that.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{str(path)!r} is not valid TOML: {error}.") from None
    if "config" in stored:
        raise ConfigError(f"{str(path)!r} sets config, but one file cannot name another.")
    # Otherwise a host started in another folder would begin an empty database.
    if isinstance(db := stored.get("db"), str) and db and "://" not in db:
        stored["db"] = str(path.absolute().parent / os.path.expanduser(db))
    return stored


_NAMES = [
    *HostSettings.model_fields,
    *(f"quotas__{name}" for name in QuotaSettings.model_fields),
]


def _nearest(name: str, cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), _NAMES, 1, cutoff)), None)


def _refuse_misspelt_variables() -> None:
    """Only near misses: the prefix is shared with the rest of drover, and with platforms."""
    for variable in os.environ:
        name = variable.removeprefix(_PREFIX)
        if name != variable and name.lower() not in _NAMES and (meant := _nearest(name, 0.85)):
            raise ConfigError(
                f"{printable(variable)} is not a setting. Did you mean {_PREFIX}{meant.upper()}?"
            )


def _describe(problem: ErrorDetails) -> str:
    name = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] != "extra_forbidden":
        return f"{name}: {problem['msg'].removeprefix('Value error, ')}"
    meant = _nearest(name.replace(".", "__"), 0.6)
    hint = f" (did you mean {meant.replace('__', '.')}?)" if meant else ""
    return f"{name:.100} is not a setting{hint}"

"""Telling a user how to install an optional part."""

from drover_effect.domain.errors import ConfigError


def install_command(extra: str) -> str:
    """pip finds drover itself installed, from wherever, and fetches only what the extra adds."""
    return f'pip install "drover-agents[{extra}]"'


def missing_extra(feature: str, extra: str) -> ConfigError:
    """The error for a feature whose packages are not installed."""
    return ConfigError(f"{feature} needs the extra {extra!r}. Run: {install_command(extra)}")

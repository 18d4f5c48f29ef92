"""What OpenAI's own server, and each family of its models, accepts."""

import re

from drover.models.efforts import EFFORTS
from drover_effect import ConfigError

AT_OPENAI = re.compile(r"https://(\w+\.)?api\.openai\.com(/|$)")
OPENAI_NAME = re.compile(r"^(ft:)?(gpt-(\d|chat)|o\d|codex-mini)")

# The first match holds. The last row is for future models, and for those of other servers.
_EFFORTS = [
    (re.compile(names), efforts.split())
    for names, efforts in [
        (r"gpt-[34]|chatgpt-|gpt-5-chat", ""),
        (r"gpt-5\.\d-chat|.*-deep-research", "medium"),
        (r"gpt-5-pro", "high"),
        (r"gpt-5\.[2-5]-pro", "medium high xhigh"),
        (r"gpt-5\.1-codex-max|gpt-5\.2-codex", "low medium high xhigh"),
        (r"o[134]\b|gpt-oss|codex-mini|gpt-5(\.1)?-codex", "low medium high"),
        (r"gpt-5(-|:|$)", "minimal low medium high"),
        (r"gpt-5\.1\b", "none low medium high"),
        (r"gpt-5\.[2-5]\b", "none low medium high xhigh"),
        (r"gpt-6-astra|gpt-6\.\d+-(astra|sol)", "low medium high xhigh max"),
        (r"gpt-(5\.6|6)\b", "none low medium high xhigh max"),
        (r"", " ".join(EFFORTS)),
    ]
]
# Fine-tuned models do take a schema, but refuse most constraints in it.
_WITHOUT_SCHEMAS = re.compile(
    r"ft:|chatgpt-|gpt-3|gpt-4(-|$)|gpt-4o-2024-05-13|gpt-5\.[24]-pro|.*-deep-research"
)


def efforts_of(model: str) -> list[str]:
    """Its levels of reasoning effort, lowest first. A model that cannot reason has none."""
    return next(efforts for names, efforts in _EFFORTS if names.match(model.removeprefix("ft:")))


def refuse_reasoning(wanted: str | None) -> dict[str, object]:
    """The reasoning fields for a model that has no levels."""
    if wanted not in (None, "none"):
        raise ConfigError("This model does not reason: leave out reasoning_effort.")
    return {}


def takes_schemas(model: str) -> bool:
    return not _WITHOUT_SCHEMAS.match(model)
